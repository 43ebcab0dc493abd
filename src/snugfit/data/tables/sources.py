"""Opening whatever the user gave, and finding columns in it by name."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from snugfit.data.tables import sheets
from snugfit.data.tables.cells import Block, Cells
from snugfit.data.tables.delimited import open_delimited
from snugfit.data.tables.frames import open_memory, open_parquet
from snugfit.data.tables.headers import folded
from snugfit.data.tables.schema import ReadOptions
from snugfit.records.errors import SnugfitError, counted, listing, suggestion


def open_source(source: Any, options: ReadOptions, expected: Sequence[str]) -> Cells:
    """`expected` names help to find the sheet, the delimiter and the header."""
    if not isinstance(source, str | os.PathLike):
        return open_memory(source)
    path = Path(source)
    try:
        if path.is_dir():
            raise SnugfitError(f"{path} is a folder. Give a CSV, TSV, xlsx or Parquet file.")
        if not path.is_file():
            raise SnugfitError(f"There is no file {path}. Check the name and the folder.")
        if path.suffix.lower() in (".parquet", ".pq"):
            return open_parquet(path)
        if path.suffix.lower() in sheets.SUFFIXES:
            return sheets.open_sheet(path, options.sheet, expected)
        return open_delimited(path, options.encoding, expected)
    except OSError as error:
        raise SnugfitError(f"Could not read {path}: {error.strerror or error}.") from error


def locate(cells: Cells, wanted: Sequence[str], *, trained: bool) -> dict[str, str]:
    """The source's own name for each wanted one. Case and spacing may differ, if that is clear.

    `trained` names come from a training table, and the others from the user's keyboard.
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
    return found


def by_position(cells: Cells, names: Sequence[str]) -> dict[str, str]:
    """An array's made-up name for each of the names that it stands for."""
    if len(cells.names) != len(names):
        raise SnugfitError(
            f"An array needs the {counted(len(names), 'column')} of the training table, in order "
            f"({listing(names)}); this one has {len(cells.names):,}."
        )
    return dict(zip(names, cells.names, strict=True))


def renamed(cells: Cells, own_names: Mapping[str, str]) -> Cells:
    """The same cells under the names that `locate` or `by_position` looked for."""
    new = {own: name for name, own in own_names.items()}
    names = tuple(new.get(name, name) for name in cells.names)
    if names == cells.names:
        return cells

    def blocks() -> Iterator[Block]:
        for block in cells.blocks():
            yield replace(block, frame=pl.DataFrame(dict(zip(names, block.frame, strict=True))))

    categorical = tuple(new.get(name, name) for name in cells.categorical)
    return replace(cells, names=names, blocks=blocks, categorical=categorical)
