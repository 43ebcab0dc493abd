"""Reading a log, in any of its forms, into rows of epoch, step and the two losses."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from snugfit.data.columns.number import fits, parse_numbers
from snugfit.data.columns.profile import Style
from snugfit.data.columns.values import is_blank_word
from snugfit.data.logs.formats import read_cells, unknown_form
from snugfit.data.read.schema import ReadOptions
from snugfit.records.errors import SnugfitError, listing, suggestion

# Likeliest first. Lightning adds _epoch and _step to a value that it logs both ways.
_TRAIN = (
    *("train_loss_epoch", "loss_epoch", "train_epoch_loss", "train_loss", "training_loss"),
    *("loss_train", "loss_training", "loss"),
)
_TRAIN_BY_STEP = ("train_loss_step", "loss_step")
_VALIDATION = (
    *("val_loss_epoch", "valid_loss_epoch", "validation_loss_epoch"),
    *("val_loss", "valid_loss", "validation_loss", "eval_loss", "validation_epoch_loss"),
    *("loss_val", "loss_valid", "loss_validation", "test_loss", "loss_test"),
)
_ACCURACY = [
    f"{side}_{name}"
    for side in ("val", "valid", "validation", "validation_epoch", "eval", "metrics")
    for name in ("accuracy", "acc", "accuracy_top1")
]
_FAR_ABOVE_ZERO = 0.02
_EPOCH = ("epoch", "epochs")
_STEP = ("step", "global_step", "iteration")
_PANDAS_INDEX = ("column_1", "unnamed_0")
_SCORE = re.compile(r"(?!.*loss).*(^|_)(acc|accuracy|auc|auroc|f1|r2|precision|recall)(_|$)")


@dataclass(frozen=True)
class Entry:
    """One row of a log. `None` is a value that the row does not give; NaN is a diverged loss."""

    epoch: float | None
    step: float | None
    train_loss: float | None
    validation_loss: float | None

    @property
    def place(self) -> tuple[float, float]:
        """The epoch and the step, by which rows sort into training order."""
        return self.epoch or 0.0, self.step or 0.0


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """What the user said about a log."""

    train: str | None = None
    """The columns of the two losses. `None` looks for the names that known trainers use."""
    validation: str | None = None
    validation_freq: int | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)


@dataclass(frozen=True)
class Entries:
    """A log's rows in the order of the file, and the columns that their losses came from."""

    rows: list[Entry]
    train_column: str | None
    """`None` for a Hugging Face run that ended before it logged a training loss."""
    validation_column: str
    validation_accuracy: float | None
    """The last validation accuracy that was logged, from 0 to 1."""


def read_entries(path: Path, options: LogOptions) -> Entries:
    named = [name for name in (options.train, options.validation) if name]
    expected = [*named, *_TRAIN, *_VALIDATION, *_EPOCH, *_STEP]
    cells = _with_sums(read_cells(path, options.reading, expected, options.validation_freq))
    is_hugging_face = _find(cells, ["eval_loss"]) is not None
    train = None
    # Hugging Face's lone `train_loss` is a mean over the whole run.
    logged = [name for name in cells.columns if name != "train_loss" or cells[name].count() > 1]
    if options.train or not is_hugging_face or _find(cells.select(logged), _TRAIN):
        train = _loss_column(cells, path, "--train", options.train, _TRAIN + _TRAIN_BY_STEP)
    validation = _loss_column(cells, path, "--validation", options.validation, _VALIDATION)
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
    style = _decimal_mark(pl.concat(texts), path)
    trained, validated = (_losses(text, style, path) for text in texts)
    if is_hugging_face:
        trained = _with_hidden_nans(trained)
    places = (_counts(cells, name, style, path) for name in (epoch, step))
    rows = [Entry(*row) for row in zip(*places, trained, validated, strict=True)]
    return Entries(rows, train, validation, _last_accuracy(cells, style))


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
    if last is not None and (losses[last] or 0) < _FAR_ABOVE_ZERO:
        return losses
    start = -1 if last is None else last
    return [math.nan if at > start and loss == 0 else loss for at, loss in enumerate(losses)]


def _last_accuracy(cells: pl.DataFrame, style: Style) -> float | None:
    # Keras's bare `accuracy` is of the training rows, and fastai's of the validation rows.
    is_fastai = {"valid_loss", "time"} <= {*cells.columns}
    if not (name := _find(cells, (*_ACCURACY, *["accuracy"] * is_fastai))):
        return None
    values = parse_numbers(cells[name], style).drop_nulls().drop_nans().to_list()
    return None if not values else abs(values[-1]) / (100 if max(values) > 1 else 1)


def _plain(name: str) -> str:
    """A name in its plainest form: `Train Loss` and `train/loss` become `train_loss`."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def _find(cells: pl.DataFrame, usual: Sequence[str]) -> str | None:
    """The first column with a `usual` name. One with a single value, a summary, comes last."""
    found = [name for plain in usual for name in cells.columns if _plain(name) == plain]
    return min(found, key=lambda name: cells[name].count() < 2, default=None)


def _loss_column(
    cells: pl.DataFrame, path: Path, option: str, named: str | None, usual: Sequence[str]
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
        raise SnugfitError(f"There is no column {named!r} in {path.name}. {remedy}")
    if not any(parse_numbers(column, None).count() for column in cells) and cells.height:
        raise unknown_form(path)
    kind = "training" if option == "--train" else "validation"
    raise SnugfitError(
        f"Found no {kind} loss in {path.name}, whose columns are "
        f"{listing(cells.columns, most=20)}. Name it with {option}, or log it if it is not there."
    )


def _decimal_mark(losses: pl.Series, path: Path) -> Style:
    marked = losses.filter(losses.str.contains("[.,]"))
    if marked.is_empty() or not fits(marked, "comma").all():
        return "point"
    if not fits(marked, "point").all():
        return "comma"
    if (doubtful := marked.filter(marked.str.contains(","))).len():
        raise SnugfitError(
            f"{path.name} has the loss {doubtful[0]}, and nothing shows whether that comma is for "
            "decimals or thousands. Remove the thousands marks, or add a zero to the decimals."
        )
    return "point"


def _numbers(text: pl.Series, style: Style, path: Path) -> list[float | None]:
    values = parse_numbers(text, style)
    if (strays := text.filter(values.is_null() & ~is_blank_word(text))).len():
        raise SnugfitError(
            f"Column {text.name!r} of {path.name} must hold numbers; found {strays[0][:80]!r}. "
            "Mend that cell, or name other columns with --train and --validation."
        )
    return values.to_list()


def _counts(cells: pl.DataFrame, name: str | None, style: Style, path: Path) -> list[float | None]:
    """A column of epochs or steps as numbers, or all `None` if the log has no such column."""
    if name is None:
        return [None] * cells.height
    text = cells[name].str.replace(r"^([0-9]+) ?/ ?[0-9]+$", "${1}")  # Epoch 3/20 is epoch 3.
    values = _numbers(text, style, path)
    return [value if value is not None and math.isfinite(value) else None for value in values]


def _losses(text: pl.Series, style: Style, path: Path) -> list[float | None]:
    """The losses as numbers. NaN means divergence; if numbers follow it twice, it is a blank."""
    values = _numbers(text, style, path)
    finite = [at for at, value in enumerate(values) if value is not None and math.isfinite(value)]
    is_nan = [value is not None and math.isnan(value) for value in values]
    recoveries = sum(is_nan[at - 1] for at in finite if at)
    if recoveries < 2:
        return values
    return [None if nan else value for value, nan in zip(values, is_nan, strict=True)]
