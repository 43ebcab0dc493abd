"""Opening a file by its suffix, choosing a workbook's sheet, and matching column names."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from snugfit.data.read.cells import (
    HEAD_ROWS,
    Block,
    Cells,
    body,
    check_size,
    find_header,
    folded,
    names_found,
)
from snugfit.data.read.delimited import open_delimited
from snugfit.data.read.forks import require_polars
from snugfit.data.read.frames import open_memory, open_parquet, series_of
from snugfit.data.read.schema import ReadOptions
from snugfit.records.errors import SnugfitError, counted, listing, suggestion
from snugfit.records.summary import Notice

_SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_EXACT_WHOLE = 2**53


def open_source(source: Any, options: ReadOptions, expected: Sequence[str]) -> Cells:
    """Open a path, a data frame or an array.

    The `expected` column names help to find a file's sheet, delimiter and header.
    """
    if not isinstance(source, str | os.PathLike):
        return open_memory(source)
    require_polars()
    path = Path(source)
    try:
        if path.is_dir():
            raise SnugfitError(f"{path} is a folder. Give a CSV, TSV, xlsx or Parquet file.")
        if not path.is_file():
            raise SnugfitError(f"There is no file {path}. Check the name and the folder.")
        if path.suffix.lower() in (".parquet", ".pq"):
            return open_parquet(path)
        if path.suffix.lower() in _SHEET_SUFFIXES:
            return _open_sheet(path, options.sheet, expected)
        return open_delimited(path, options.encoding, expected)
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


def _open_sheet(path: Path, name: str | None, expected: Sequence[str]) -> Cells:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet, *rivals = _best_sheets(book, name, expected, path.name)
    except CalamineError as error:
        raise SnugfitError(
            f"{path.name} could not be opened as a spreadsheet ({error}). "
            "Save it again, without a password."
        ) from error
    check_size(sheet.height, sheet.width)
    header = find_header(_head(sheet), expected, f"Sheet {sheet.name!r} of {path.name}")
    rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)[header.row :]
    columns = {
        column: _whole_as_integers(series_of([row[place] for row in rows]))
        for column, place in header.places.items()
    }
    block = Block.at(0, pl.DataFrame(columns), header.row)
    return Cells(
        source=path.name,
        names=tuple(columns),
        blocks=lambda: body([block]),
        reading=f"sheet {sheet.name!r}, header in row {header.row}",
        typed_by_hand=True,
        unnamed=header.unnamed,
        notices=(_passed_over(sheet, rivals),) if rivals else (),
    )


def _best_sheets(
    book: CalamineWorkbook, name: str | None, expected: Sequence[str], source: str
) -> list[CalamineSheet]:
    """The sheet asked for, or else the visible ones that hold the most expected names."""
    if name is not None:
        if name not in book.sheet_names:
            raise SnugfitError(
                f"{source} has no sheet {name!r}. {suggestion(name, book.sheet_names)}"
            )
        return [book.get_sheet_by_name(name, load_merged_cells=False)]
    sheets = [
        book.get_sheet_by_name(about.name, load_merged_cells=False)
        for about in book.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    if not sheets:
        raise SnugfitError(f"{source} has no visible sheet of cells. Name one with --sheet.")
    # A sheet of notes may list the names too, but it is narrower than the table.
    scores = [(names_found(_head(sheet), expected), sheet.width) for sheet in sheets]
    ranked = sorted(zip(scores, sheets, strict=True), key=lambda pair: pair[0], reverse=True)
    most = ranked[0][0][0]
    return [sheet for (found, _), sheet in ranked if found == most][: None if most else 1]


def _head(sheet: CalamineSheet) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=HEAD_ROWS)
    return [
        [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
        for row in rows
    ]


def _whole_as_integers(series: pl.Series) -> pl.Series:
    """A sheet stores every number as a float, also those that it shows as 1 or 2."""
    if series.dtype.is_float() and ((series % 1 == 0) & (series.abs() < _EXACT_WHOLE)).all():
        return series.cast(pl.Int64)
    return series


def _passed_over(sheet: CalamineSheet, rivals: Sequence[CalamineSheet]) -> Notice:
    return Notice(
        "other-sheets",
        f"Only sheet {sheet.name!r} was read, though {listing(rival.name for rival in rivals)} "
        "could be meant too. Choose with --sheet.",
    )
