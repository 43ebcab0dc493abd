"""Spreadsheets: choosing the sheet, and its cells."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from snugfit.data.tables.cells import Block, Cells, check_size, row_numbers
from snugfit.data.tables.headers import HEAD_ROWS, body, find_header, names_found
from snugfit.data.tables.values import series_of, whole_as_integers
from snugfit.records.errors import SnugfitError, listing, suggestion
from snugfit.records.summary import Notice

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
