"""Opening whatever the user gave, and finding columns in it by name."""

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
    row_numbers,
)
from snugfit.data.read.delimited import open_delimited
from snugfit.data.read.frames import open_memory, open_parquet, series_of, whole_as_integers
from snugfit.data.read.schema import ReadOptions
from snugfit.records.errors import SnugfitError, counted, listing, suggestion
from snugfit.records.summary import Notice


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
        if path.suffix.lower() in SUFFIXES:
            return open_sheet(path, options.sheet, expected)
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


SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def open_sheet(path: Path, name: str | None, expected: Sequence[str]) -> Cells:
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
        column: whole_as_integers(series_of([row[place] for row in rows]))
        for column, place in header.places.items()
    }
    block = Block(pl.DataFrame(columns), row_numbers(header.row + 1, len(rows)))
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


def _passed_over(sheet: CalamineSheet, rivals: Sequence[CalamineSheet]) -> Notice:
    return Notice(
        "other-sheets",
        f"Only sheet {sheet.name!r} was read, though {listing(rival.name for rival in rivals)} "
        "could be meant too. Choose with --sheet.",
    )
