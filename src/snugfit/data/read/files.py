"""Opening a file by its suffix, and matching column names."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from snugfit.data.forks import require_polars
from snugfit.data.read.cells import Block, Cells, folded
from snugfit.data.read.decoding import detect_encoding
from snugfit.data.read.delimited import open_delimited
from snugfit.data.read.frames import open_memory, open_parquet
from snugfit.data.read.schema import ReadOptions
from snugfit.data.read.sheets import open_sheet
from snugfit.records.errors import SnugfitError, counted, listing, suggestion

_PARQUET_SUFFIXES = (".parquet", ".pq")
BINARY_SUFFIXES = (*_PARQUET_SUFFIXES, ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def open_source(
    source: Any,
    options: ReadOptions,
    expected: Sequence[str],
    *,
    every_row: bool = False,
    usual_encoding: str = "",
) -> Cells:
    """Open a path, a data frame or an array.

    The `expected` column names help to find a file's sheet, delimiter and header.
    `every_row` keeps a file's empty rows and totals. `usual_encoding` is the training file's.
    """
    if not isinstance(source, str | os.PathLike):
        return open_memory(source)
    require_polars()
    with opening(path := Path(source)):
        if path.suffix.lower() in _PARQUET_SUFFIXES:
            return open_parquet(path)
        if path.suffix.lower() in BINARY_SUFFIXES:
            return open_sheet(path, options, expected, every_row)
        options = replace(
            options, encoding=options.encoding or detect_encoding(path, usual_encoding)
        )
        return open_delimited(path, options, expected, every_row=every_row)


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Turn a missing or unreadable file into one clear message."""
    try:
        if path.is_dir():
            raise SnugfitError(f"{path} is a folder. Give a CSV, TSV, xlsx or Parquet file.")
        if not path.is_file():
            raise SnugfitError(f"There is no file {path}. Check the name and the folder.")
        yield
    except OSError as error:
        raise SnugfitError(f"Could not read {path}: {error.strerror or error}.") from error


def match_names(cells: Cells, wanted: Sequence[str], *, trained: bool) -> Cells:
    """Rename columns to the `wanted` names, from which they may differ in case and spacing.

    A missing column is an error, whose advice depends on whether a model was `trained` on it.
    """
    present = set(cells.names)
    alike = defaultdict(list)
    for name in present.difference(wanted):
        alike[folded(name)].append(name)
    found = {}
    for name in wanted:
        if name in present:
            found[name] = name
        elif len(alike[folded(name)]) == 1:
            found[name] = alike[folded(name)].pop()
    if missing := [name for name in wanted if name not in found]:
        taken = set(found.values())
        spare = [name for name in cells.names if name not in taken]
        remedy = suggestion(missing[0], spare) if spare else ""
        if trained and not remedy.endswith("?"):
            remedy = "Every column that training used is needed, though its cells may be blank."
        raise SnugfitError(f"There is no column {listing(missing)} in {cells.source}. {remedy}")
    return renamed(cells, found)


def match_positions(cells: Cells, names: Sequence[str]) -> Cells:
    """Give an array's columns these names, in order."""
    if len(cells.names) != len(names):
        raise SnugfitError(
            f"An array needs the {counted(len(names), 'column')} of the training table, in order "
            f"({listing(names)}); this one has {len(cells.names):,}."
        )
    return renamed(cells, dict(zip(names, cells.names, strict=True)))


def renamed(cells: Cells, own_names: Mapping[str, str]) -> Cells:
    """Rename columns. `own_names` maps each new name to the source's own."""
    new = {own: name for name, own in own_names.items()}
    names = tuple(new.get(name, name) for name in cells.names)
    if names == cells.names:
        return cells

    def blocks() -> Iterator[Block]:
        for block in cells.blocks():
            yield replace(block, frame=pl.DataFrame(dict(zip(names, block.frame, strict=True))))

    categorical = tuple(new.get(name, name) for name in cells.categorical)
    return replace(cells, names=names, blocks=blocks, categorical=categorical)
