"""Finding a log's columns, and reading its rows as numbers."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from snugfit.data.logs.json_logs import json_cells
from snugfit.data.tables import numbers, words
from snugfit.data.tables.reading import read_cells
from snugfit.data.tables.schema import ReadOptions, Style
from snugfit.records.errors import SnugfitError, listing, suggestion

# Likeliest first. Lightning adds _epoch and _step to a value that it logs both ways.
_TRAIN = ("train_loss_epoch", "loss_epoch", "train_loss", "training_loss", "loss")
_TRAIN_BY_STEP = ("train_loss_step", "loss_step")
_VALIDATION = (
    *("val_loss_epoch", "valid_loss_epoch", "validation_loss_epoch"),
    *("val_loss", "valid_loss", "validation_loss", "eval_loss"),
)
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


@dataclass(frozen=True)
class Entries:
    rows: list[Entry]
    train_column: str
    validation_column: str


def read_entries(
    path: Path, train: str | None, validation: str | None, options: ReadOptions
) -> Entries:
    """`train` and `validation` name the columns, where they are not a known trainer's."""
    if path.suffix.lower() == ".json":
        cells = json_cells(path)
    else:
        named = [name for name in (train, validation) if name]
        cells = read_cells(path, options, [*named, *_TRAIN, *_VALIDATION, *_EPOCH, *_STEP])
    train = _loss_column(cells, path, "--train", train, _TRAIN + _TRAIN_BY_STEP)
    validation = _loss_column(cells, path, "--validation", validation, _VALIDATION)
    if train == validation:
        raise SnugfitError(
            f"The training and validation losses need a column each; both are {train!r}. "
            "Name the other with --train or --validation."
        )
    epoch, step = _find(cells, _EPOCH), _find(cells, _STEP)
    if not (epoch or step) and _is_row_count(cells, index := _find(cells, _PANDAS_INDEX)):
        epoch = index
    cells = cells.filter(cells[train].ne_missing(train))  # fastai repeats its header on appending.
    style = _decimal_mark(pl.concat([cells[train], cells[validation]]), path)
    columns = [
        *(_places(cells, name, style, path) for name in (epoch, step)),
        *(_losses(cells[name], style, path) for name in (train, validation)),
    ]
    return Entries([Entry(*row) for row in zip(*columns, strict=True)], train, validation)


def _plain(name: str) -> str:
    """`Train Loss` and `train/loss` are `train_loss`."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def _find(cells: pl.DataFrame, usual: Sequence[str]) -> str | None:
    """The likeliest of these columns. One with a lone value is a summary, and comes last."""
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
    kind = "training" if option == "--train" else "validation"
    raise SnugfitError(
        f"Found no {kind} loss in {path.name}, whose columns are "
        f"{listing(cells.columns, most=20)}. Name it with {option}, or log it if it is not there."
    )


def _is_row_count(cells: pl.DataFrame, name: str | None) -> bool:
    return name is not None and cells[name].to_list() == list(map(str, range(cells.height)))


def _decimal_mark(losses: pl.Series, path: Path) -> Style:
    marked = losses.filter(losses.str.contains("[.,]"))
    if marked.is_empty() or not numbers.fits(marked, "comma").all():
        return "point"
    if not numbers.fits(marked, "point").all():
        return "comma"
    if (doubtful := marked.filter(marked.str.contains(","))).len():
        raise SnugfitError(
            f"{path.name} has the loss {doubtful[0]}, and nothing shows whether that comma is for "
            "decimals or thousands. Remove the thousands marks, or add a zero to the decimals."
        )
    return "point"


def _numbers(text: pl.Series, style: Style, path: Path) -> list[float | None]:
    values = numbers.parse_numbers(text, style)
    if (strays := text.filter(values.is_null() & ~words.is_blank_word(text))).len():
        raise SnugfitError(
            f"Column {text.name!r} of {path.name} must hold numbers; found {strays[0][:80]!r}. "
            "Mend that cell, or name other columns with --train and --validation."
        )
    return values.to_list()


def _places(cells: pl.DataFrame, name: str | None, style: Style, path: Path) -> list[float | None]:
    if name is None:
        return [None] * cells.height
    text = cells[name].str.replace(r"^([0-9]+) ?/ ?[0-9]+$", "${1}")  # Epoch 3/20 is epoch 3.
    values = _numbers(text, style, path)
    return [value if value is not None and math.isfinite(value) else None for value in values]


def _losses(text: pl.Series, style: Style, path: Path) -> list[float | None]:
    """A diverged loss stays NaN, so a NaN that keeps recovering only marks a blank."""
    values = _numbers(text, style, path)
    finite = [at for at, value in enumerate(values) if value is not None and math.isfinite(value)]
    is_nan = [value is not None and math.isnan(value) for value in values]
    recoveries = sum(is_nan[at - 1] for at in finite if at)
    if recoveries < 2:
        return values
    return [None if nan else value for value, nan in zip(values, is_nan, strict=True)]
