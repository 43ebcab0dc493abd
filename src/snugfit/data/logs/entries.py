"""Finds the epoch, the step and the two losses among a log's columns, and reads them as numbers."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from snugfit.data.columns.number import fits, parse_numbers
from snugfit.data.columns.profile import Style
from snugfit.data.columns.values import is_blank_word
from snugfit.data.logs.formats import unknown_form
from snugfit.data.read.schema import ReadOptions
from snugfit.records.errors import SnugfitError, listing, suggestion

# Likeliest first. Lightning adds _epoch and _step to a value that it logs both ways.
_TRAIN = (
    *("train_loss_epoch", "loss_epoch", "train_epoch_loss", "train_loss", "training_loss"),
    *("loss_train", "loss_training", "training_vs_validation_loss_training", "loss"),
    *("train_loss_step", "loss_step"),
)
_VALIDATION = (
    *("val_loss_epoch", "valid_loss_epoch", "validation_loss_epoch"),
    *("val_loss", "valid_loss", "validation_loss", "eval_loss", "validation_epoch_loss"),
    *("loss_val", "loss_valid", "loss_validation", "training_vs_validation_loss_validation"),
    *("test_loss", "loss_test"),
)
_ACCURACY = [
    f"{side}_{name}"
    for side in ("val", "valid", "validation", "validation_epoch", "eval", "metrics")
    for name in ("accuracy", "acc", "accuracy_top1")
]
FAR_ABOVE_ZERO = 0.02
"""No real loss jumps between this and exactly 0."""
_EPOCH = ("epoch", "epochs", "train_epoch")
# The plain `_step` of Weights & Biases only counts the calls to `log`.
_STEP = ("train_global_step", "trainer_global_step", "global_step", "step", "iteration")
_PANDAS_INDEX = ("column_1", "unnamed_0")
_SCORE = re.compile(r"(?!.*loss).*(^|_)(acc|accuracy|auc|auroc|f1|r2|precision|recall)(_|$)")


@dataclass(frozen=True)
class Entry:
    """One row of a log. `None` is a value that the row does not give; NaN is a diverged loss."""

    epoch: float | None
    step: float | None
    train_loss: float | None
    validation_loss: float | None
    accuracy: float | None = None
    """The validation accuracy, from 0 to 1."""
    ends_training: bool = False
    """Whether this is the summary that Hugging Face logs when training is over."""
    original: "Entry | None" = None
    """The row as the log numbers it, if it has been `moved`."""

    @property
    def place(self) -> tuple[float, float]:
        """The epoch and the step, by which rows sort into training order."""
        return self.epoch or 0.0, self.step or 0.0

    def moved(self, epoch: float | None, step: float | None) -> "Entry":
        return replace(self, epoch=epoch, step=step, original=self.original or self)


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """What the user said about a log."""

    train: str | None = None
    """The columns of the two losses. `None` looks for the names that known trainers use."""
    validation: str | None = None
    validation_freq: int | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    @property
    def expected(self) -> list[str]:
        """The names that a log's columns are likely to have."""
        return [
            *filter(None, [self.train, self.validation]),
            *_TRAIN,
            *_VALIDATION,
            *_EPOCH,
            *_STEP,
        ]


@dataclass(frozen=True)
class Entries:
    """A log's rows in the order of the file, and the columns that their losses came from."""

    rows: list[Entry]
    train_column: str | None
    """`None` for a Hugging Face run that ended before it logged a training loss."""
    validation_column: str


def read_entries(cells: pl.DataFrame, source: str, options: LogOptions) -> Entries:
    """Read one run's text cells. `source` names the run in messages."""
    cells = _with_sums(cells)
    is_hugging_face = any(re.fullmatch("eval_.*loss", _plain(name)) for name in cells.columns)
    runtime = _find(cells, ["train_runtime", "train_train_runtime"]) if is_hugging_face else None
    runtime = runtime if runtime and cells[runtime].has_nulls() else None
    if is_hugging_face and not options.train and "train_loss" in cells:
        # In Hugging Face's closing summary, `train_loss` is a mean over the whole run.
        summaries = cells[runtime].count() if runtime else 1
        cells = cells.drop("train_loss") if cells["train_loss"].count() <= summaries else cells
    train = None
    if options.train or not is_hugging_face or _find(cells, _TRAIN):
        train = _loss_column(cells, source, "--train", options.train, _TRAIN)
    validation = _loss_column(cells, source, "--validation", options.validation, _VALIDATION)
    if train == validation:
        raise SnugfitError(
            f"The training and validation losses need a column each; both are {train!r}. "
            "Name the other with --train or --validation."
        )
    epoch, step = _find(cells, _EPOCH), _find(cells, _STEP)
    if not (epoch or step) and (index := _find(cells, _PANDAS_INDEX)):
        epoch = index if cells[index].to_list() == list(map(str, range(cells.height))) else None
    cells = cells.filter(cells[validation].ne_missing(validation))  # fastai repeats its header.
    texts = cells[train] if train else cells[validation].clear(cells.height), cells[validation]
    style = _decimal_mark(pl.concat(texts), source)
    trained, validated = (_losses(text, style, source) for text in texts)
    if is_hugging_face:
        trained = _with_hidden_nans(trained)
    places = (_counts(cells, name, style, source) for name in (epoch, step))
    ends = cells[runtime].is_not_null() if runtime else [False] * cells.height
    columns = zip(*places, trained, validated, _accuracies(cells, style), ends, strict=True)
    return Entries([Entry(*row) for row in columns], train, validation)


def _with_sums(cells: pl.DataFrame) -> pl.DataFrame:
    """Add total losses to an Ultralytics log, which has only parts such as `val/box_loss`."""
    parts = [name[6:] for name in cells.columns if re.fullmatch("train/.+_loss", name)]
    if not (shared := [part for part in parts if f"val/{part}" in cells.columns]):
        return cells
    sums = {
        f"{side}/loss": pl.sum_horizontal(
            pl.col([f"{side}/{part}" for part in shared]).cast(pl.Float64, strict=False),
            ignore_nulls=False,
        ).cast(pl.String)
        for side in ("train", "val")
    }
    return cells if sums.keys() & cells.columns else cells.with_columns(**sums)


def _with_hidden_nans(losses: list[float | None]) -> list[float | None]:
    """Read closing zeros as NaN, as Hugging Face logs it, unless the loss was already near 0."""
    logged = [at for at, loss in enumerate(losses) if loss is not None]
    last = max((at for at in logged if losses[at] != 0), default=None)
    if last is not None and (losses[last] or 0) < FAR_ABOVE_ZERO:
        return losses
    start = -1 if last is None else last
    return [math.nan if at > start and loss == 0 else loss for at, loss in enumerate(losses)]


def _accuracies(cells: pl.DataFrame, style: Style) -> list[float | None]:
    # Keras's bare `accuracy` is of the training rows, and fastai's of the validation rows.
    is_fastai = {"valid_loss", "time"} <= {*cells.columns}
    if not (name := _find(cells, (*_ACCURACY, *["accuracy"] * is_fastai))):
        return [None] * cells.height
    values = parse_numbers(cells[name], style).fill_nan(None).abs()
    return (values / (100 if (values > 1).any() else 1)).to_list()


def _plain(name: str) -> str:
    """A name in its plainest form: `Train Loss` and `train/loss` become `train_loss`."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def _find(cells: pl.DataFrame, usual: Sequence[str]) -> str | None:
    """The first column with a `usual` name. One with a single value, a summary, comes last."""
    found = [name for plain in usual for name in cells.columns if _plain(name) == plain]
    return min(found, key=lambda name: cells[name].count() < 2, default=None)


def _loss_column(
    cells: pl.DataFrame, source: str, option: str, named: str | None, usual: Sequence[str]
) -> str:
    if named and _SCORE.match(_plain(named)):
        raise SnugfitError(
            f"{option} takes a loss, which falls as a network learns; {named!r} is a score, which "
            "rises. Name the column of the loss or of an error rate."
        )
    if named in cells.columns:
        return named
    if found := _find(cells, [_plain(named)] if named else usual):
        return found
    if named:
        remedy = suggestion(named, cells.columns)
        raise SnugfitError(f"There is no column {named!r} in {source}. {remedy}")
    has_numbers = any(parse_numbers(column, None).count() for column in cells)
    if not cells.width or (cells.height and not has_numbers):
        raise unknown_form(source)
    kind = "training" if option == "--train" else "validation"
    raise SnugfitError(
        f"Found no {kind} loss in {source}, whose columns are "
        f"{listing(cells.columns, most=20)}. Name it with {option}, or log it if it is not there."
    )


def _decimal_mark(losses: pl.Series, source: str) -> Style:
    marked = losses.filter(losses.str.contains("[.,]"))
    if marked.is_empty() or not fits(marked, "comma").all():
        return "point"
    if not fits(marked, "point").all():
        return "comma"
    if (doubtful := marked.filter(marked.str.contains(","))).len():
        raise SnugfitError(
            f"{source} has the loss {doubtful[0]}, and nothing shows whether that comma is for "
            "decimals or thousands. Remove the thousands marks, or add a zero to the decimals."
        )
    return "point"


def _numbers(text: pl.Series, style: Style, source: str) -> list[float | None]:
    values = parse_numbers(text, style)
    if (strays := text.filter(values.is_null() & ~is_blank_word(text))).len():
        raise SnugfitError(
            f"Column {text.name!r} of {source} must hold numbers; found {strays[0][:80]!r}. "
            "Mend that cell, or name other columns with --train and --validation."
        )
    return values.to_list()


def _counts(cells: pl.DataFrame, name: str | None, style: Style, source: str) -> list[float | None]:
    """A column of epochs or steps as numbers, or all `None` if the log has no such column."""
    if name is None:
        return [None] * cells.height
    text = cells[name].str.replace(r"^([0-9]+) ?/ ?[0-9]+$", "${1}")  # Epoch 3/20 is epoch 3.
    values = _numbers(text, style, source)
    return [value if value is not None and math.isfinite(value) else None for value in values]


def _losses(text: pl.Series, style: Style, source: str) -> list[float | None]:
    """The losses as numbers. NaN means divergence; if numbers follow it twice, it is a blank."""
    values = _numbers(text, style, source)
    finite = [at for at, value in enumerate(values) if value is not None and math.isfinite(value)]
    is_nan = [value is not None and math.isnan(value) for value in values]
    recoveries = sum(is_nan[at - 1] for at in finite if at)
    if recoveries < 2:
        return values
    return [None if nan else value for value, nan in zip(values, is_nan, strict=True)]
