"""Logs kept as JSON, as the same text cells that a CSV log gives."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from snugfit.records.errors import SnugfitError

Row = dict[str, Any]


def json_cells(path: Path) -> pl.DataFrame:
    """Hugging Face's `trainer_state.json`, a list of rows, or a Keras history of lists."""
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
