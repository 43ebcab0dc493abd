"""Reading a log, saved as a table or as JSON, into rows of epoch, step and the two losses."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from snugfit.data.read.schema import ReadOptions, Style
from snugfit.data.read.table import read_cells
from snugfit.data.read.text import fits, is_blank_word, parse_numbers
from snugfit.records.errors import SnugfitError, listing, suggestion

Row = dict[str, Any]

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


def read_entries(
    path: Path, train: str | None, validation: str | None, options: ReadOptions
) -> tuple[list[Entry], str, str]:
    """A log's rows, and the names of its training and validation loss columns.

    `train` and `validation` give those names, where they are not a known trainer's.
    """
    if path.suffix.lower() == ".json":
        cells = _json_cells(path)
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
    return [Entry(*row) for row in zip(*columns, strict=True)], train, validation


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


def _places(cells: pl.DataFrame, name: str | None, style: Style, path: Path) -> list[float | None]:
    if name is None:
        return [None] * cells.height
    text = cells[name].str.replace(r"^([0-9]+) ?/ ?[0-9]+$", "${1}")  # Epoch 3/20 is epoch 3.
    values = _numbers(text, style, path)
    return [value if value is not None and math.isfinite(value) else None for value in values]


def _losses(text: pl.Series, style: Style, path: Path) -> list[float | None]:
    """The losses as numbers. NaN means divergence, unless the loss recovers from it twice."""
    values = _numbers(text, style, path)
    finite = [at for at, value in enumerate(values) if value is not None and math.isfinite(value)]
    is_nan = [value is not None and math.isnan(value) for value in values]
    recoveries = sum(is_nan[at - 1] for at in finite if at)
    if recoveries < 2:
        return values
    return [None if nan else value for value, nan in zip(values, is_nan, strict=True)]


def _json_cells(path: Path) -> pl.DataFrame:
    """As text cells: Hugging Face's `trainer_state.json`, a list of rows, or a Keras history."""
    match _parsed(path):
        case {"log_history": list(rows)} | list(rows) if all(isinstance(r, dict) for r in rows):
            rows = _during_training(rows)
        case {"history": dict(history)} | dict(history):
            rows = _history_rows(history, path)
        case _:
            rows = []
    names = dict.fromkeys(name for row in rows for name in row)
    if not names:
        raise SnugfitError(
            f"{path.name} holds no losses. Give a Keras history, which has a list of values "
            "under each name, or Hugging Face's trainer_state.json."
        )
    cells = {name: [_text(row.get(name)) for row in rows] for name in names}
    return pl.DataFrame(cells, schema=dict.fromkeys(names, pl.String))


def _parsed(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise SnugfitError(f"Could not read {path}: {error.strerror or error}.") from error
    except (ValueError, RecursionError) as error:
        raise SnugfitError(
            f"{path.name} is not valid JSON ({error}). Save the log with json.dump, or as CSV."
        ) from error


def _during_training(rows: list[Row]) -> list[Row]:
    """Without Hugging Face's closing summary and what follows it, unless training resumed.

    The summary's `train_loss` is a mean over the whole run, and a later evaluation may be of the
    best checkpoint rather than the last.
    """
    kept, training = [], True
    for row in rows:
        training = "train_runtime" not in row and (training or "loss" in row)
        if training:
            kept.append(row)
    return kept


def _history_rows(history: Row, path: Path) -> list[Row]:
    # pandas writes each list as an object, keyed by the row's number.
    columns = {
        name: list(values.values()) if isinstance(values, dict) else values
        for name, values in history.items()
        if values and isinstance(values, list | dict)
    }
    epochs = max(map(len, columns.values()), default=0)
    rows: list[Row] = [{} for _ in range(epochs)]
    for name, values in columns.items():
        # With Keras's validation_freq, a list holds a value for every so many epochs.
        every = epochs // len(values)
        if epochs // every == len(values):
            for row, value in zip(rows[every - 1 :: every], values, strict=True):
                row[name] = value
        elif "loss" in name:
            raise SnugfitError(
                f"{path.name} has {epochs:,} epochs but {len(values):,} values of {name!r}, so "
                "their epochs are unknown. Put null in its list for each epoch without a value."
            )
    return rows


def _text(value: object) -> str | None:
    return None if value is None else str(value)
