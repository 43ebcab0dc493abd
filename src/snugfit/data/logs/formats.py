"""The forms that logs are saved in, each read into a table of text cells."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from snugfit.data.logs.trackers import (
    Row,
    charted_runs,
    database_cells,
    downloaded_runs,
    event_runs,
    stored_runs,
)
from snugfit.data.read.decoding import detect_encoding, read_lines
from snugfit.data.read.delimited import open_delimited
from snugfit.data.read.files import BINARY_SUFFIXES, open_source, opening
from snugfit.data.read.schema import ReadOptions
from snugfit.data.read.table import as_text_table
from snugfit.records.errors import SnugfitError

READABLE = (
    "snugfit reads a table (CSV, TSV, xlsx, Parquet), JSON, JSON lines, TensorBoard's event files, "
    "MLflow's mlflow.db or mlruns folder, and text with lines such as "
    "'epoch 3, train loss 0.52, val loss 0.61'."
)
# A name and its number, as in `val loss: 0.61` or `'loss': tensor(0.5)`.
_PAIR = re.compile(
    r"""(?ix) ( (?: \b(?:train|val|eval|test)[a-z]* [\ :.]+ )? \b[a-z][\w/.@]* ) ['"]?
    (?: \s*[:=]\s* | \s+ ) ['"\[]? (?:(?:tensor|(?:np\.)?float\d+)\()?
    ( [-+]? (?: \d+\.?\d* | \.\d+ ) (?:e[-+]?\d+)? | nan\b | inf\b )"""
)
_BEST_SO_FAR = re.compile(r"(?i)\b(best|lowest|min(imum)?)\b[a-z _.]*loss[^\w,;|(]*[\d.]+(e-?\d+)?")
"""Matches words such as `best loss 0.3`, which report an earlier epoch."""
_HELD_OUT = re.compile(r"(?i)\W*(test|val|valid|validation|eval|evaluation)\b[a-z ]*:(?! *[-\d])")
"""A heading such as `Test set:`, under which a plain loss is a validation loss."""
_SHORT_NAMES = {"train": "loss", "train epoch": "epoch", "val": "val_loss", "valid": "val_loss"}
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def read_runs(
    path: Path, options: ReadOptions, expected: Sequence[str], validation_freq: int | None
) -> dict[str, pl.DataFrame]:
    """The text cells of each run in a log of any form, by the run's name.

    The `expected` column names help to find a table's header.
    """
    if path.is_dir() or "tfevents" in path.name:
        if not (runs := stored_runs(path) or event_runs(path)):
            raise SnugfitError(
                f"{path} is a folder without TensorBoard's event files or MLflow's runs. Give the "
                f"log itself, such as metrics.csv. {READABLE}"
            )
    else:
        cells = _read_file(path, options, expected, validation_freq)
        if not (runs := downloaded_runs(cells)):
            return charted_runs(cells, expected) or {"": cells}
    return {name: _table(rows) for name, rows in runs.items()}


def _read_file(
    path: Path, options: ReadOptions, expected: Sequence[str], validation_freq: int | None
) -> pl.DataFrame:
    if path.suffix.lower() in BINARY_SUFFIXES:
        return as_text_table(open_source(path, options, expected))
    with opening(path):
        if path.suffix.lower() in (".db", ".sqlite"):
            return database_cells(path)
        encoding = options.encoding or detect_encoding(path)
        lines = list(read_lines(path, encoding))
        if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or lines[0].startswith('{"'):
            return _table(_json_rows(lines, path, validation_freq))
        if path.suffix.lower() not in (".csv", ".tsv") and (rows := _text_rows(lines)):
            return _table(rows)
        if lines[0].startswith("epoch,train_loss,valid_loss"):
            # fastai's lr_find leaves rows that are short or hold #na#, and are no part of the run.
            commas = lines[0].count(",")
            lines = [one if one.count(",") >= commas and "#na#" not in one else "" for one in lines]
        try:
            return as_text_table(
                open_delimited(path, replace(options, encoding=encoding), expected, lines)
            )
        except SnugfitError:
            if path.suffix.lower() in (".csv", ".tsv"):
                raise
        raise unknown_form(path.name)


def unknown_form(source: str) -> SnugfitError:
    return SnugfitError(f"{source} holds no losses in a form that is known. {READABLE}")


def _table(rows: Sequence[Row]) -> pl.DataFrame:
    names = dict.fromkeys(name for row in rows for name in row)
    cells = {
        name: [None if row.get(name) is None else str(row[name]) for row in rows] for name in names
    }
    return pl.DataFrame(cells, schema=dict.fromkeys(names, pl.String))


def _json_rows(lines: list[str], path: Path, validation_freq: int | None) -> list[Row]:
    """Hugging Face's `trainer_state.json`, a Keras history, a list of rows, or a row a line."""
    try:
        whole = [line for line in map(str.strip, lines) if line]
        is_lines = len(whole) > 1 and all(one[0] + one[-1] == "{}" for one in whole[:-1])
        # A run that is still going may have written half a line.
        parsed = (
            [json.loads(one) for one in whole if one[-1] == "}"]
            if is_lines
            else json.loads("".join(lines))
        )
    except (ValueError, RecursionError) as error:
        raise SnugfitError(f"{path.name} is not valid JSON ({error}). {READABLE}") from error
    match parsed:
        case {"log_history": list(rows)} | list(rows) if all(isinstance(r, dict) for r in rows):
            return rows
        case {"history": dict(history)} | dict(history):
            return _history_rows(history, path, validation_freq)
    return []


def _history_rows(history: Row, path: Path, validation_freq: int | None) -> list[Row]:
    """Turn a Keras history, which has a list of values for each name, into a row per epoch."""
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
        fitting = [every for every in range(1, epochs + 1) if epochs // every == len(values)]
        fitting = [validation_freq] if validation_freq in fitting else fitting
        if len(fitting) == 1 and (every := fitting[0]):
            for row, value in zip(rows[every - 1 :: every], values, strict=True):
                row[name] = value
        elif "loss" in name:
            remedy = "Put null in its list for each epoch without a value."
            if fitting:
                remedy = f"Say which with --validation-freq, from {fitting[0]} to {fitting[-1]}."
            raise SnugfitError(
                f"{path.name} has {epochs:,} epochs but {len(values):,} values of {name!r}, so "
                f"their epochs are unknown. {remedy}"
            )
    return rows


def _text_rows(lines: Iterable[str]) -> list[Row]:
    """The names and values on each line that has a loss, under the last epoch that was named."""
    rows: list[Row] = []
    epoch: Row = {}
    under_heading = False
    for line in (_BEST_SO_FAR.sub("", _COLOURS.sub("", line)) for line in lines):
        pairs = {name.lower(): value for name, value in _PAIR.findall(line)}
        pairs = {_SHORT_NAMES.get(name, name): value for name, value in pairs.items()}
        epoch = {"epoch": pairs["epoch"]} if "epoch" in pairs else epoch
        if (under_heading or _HELD_OUT.match(line)) and "loss" in pairs and "val_loss" not in pairs:
            pairs = {"val_loss": pairs["loss"]}
        under_heading = not pairs and bool(_HELD_OUT.match(line))
        if not any("loss" in name for name in pairs):
            continue
        if "s/step" in line and rows and rows[-1].get("epoch") == epoch.get("epoch"):
            # A progress bar repeats its names, and its last state stands for the epoch. A bar
            # after the validation comes from a call to `evaluate`, and is skipped.
            if "val_loss" in rows[-1] and "val_loss" not in pairs:
                continue
            rows.pop()
        rows.append(pairs | epoch)
    return rows
