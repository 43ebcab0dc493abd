"""Reading a workbook: choosing its sheet, and the cells as the sheet shows them."""

import re
import zipfile
import zlib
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
from xlsxwriter.utility import xl_cell_to_rowcol

from snugfit.data.read.cells import (
    HEAD_ROWS,
    Block,
    Cells,
    body,
    check_size,
    find_header,
    names_found,
)
from snugfit.data.read.frames import series_of
from snugfit.data.read.schema import ReadOptions
from snugfit.records.errors import SnugfitError, listing, suggestion
from snugfit.records.summary import Notice

_EXACT_WHOLE = 2**53
_FEW_CELLS = 1_000_000
_DIMENSION = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+[0-9]+)"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+[0-9]+)"[^>]*(?<!/)>(?!</c>)')


def open_sheet(path: Path, options: ReadOptions, expected: Sequence[str], every_row: bool) -> Cells:
    """Open a workbook. The `expected` names help to find the sheet and its header."""
    try:
        _refuse_far_cells(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheet, *rivals = _best_sheets(book, options.sheet, expected, path)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise SnugfitError(
            f"{path.name} could not be opened as a spreadsheet ({error}). "
            "Save it again, without a password."
        ) from error
    check_size(sheet.height, sheet.width)
    header = find_header(
        _head(sheet), expected, f"Sheet {sheet.name!r} of {path.name}", options.names
    )
    rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        # A cell that is merged downwards shows its value on each of its rows.
        for row in rows[top + 1 : bottom + 1] if top >= header.row and left < len(rows[0]) else ():
            row[left] = rows[top][left]
    rows = rows[header.row :]
    columns = {
        column: _whole_as_integers(series_of([row[place] for row in rows]))
        for column, place in header.places.items()
    }
    passed_over = Notice(
        "other-sheets",
        f"Only sheet {sheet.name!r} was read, though {listing(rival.name for rival in rivals)} "
        "could be meant too. Choose with --sheet.",
    )
    block = Block.at(0, pl.DataFrame(columns), header.row)
    return Cells(
        source=path.name,
        names=tuple(columns),
        blocks=lambda: body([block], every_row),
        reading=f"sheet {sheet.name!r}, header in row {header.row}",
        typed_by_hand=True,
        unnamed=header.unnamed,
        notices=(passed_over,) if rivals else (),
    )


def _best_sheets(
    book: CalamineWorkbook, name: str | None, expected: Sequence[str], path: Path
) -> list[CalamineSheet]:
    """The sheet asked for, or else the visible ones with the most expected names, widest first."""
    source, merges = path.name, path.suffix.lower() != ".ods"
    if name is not None:
        if name not in book.sheet_names:
            raise SnugfitError(
                f"{source} has no sheet {name!r}. {suggestion(name, book.sheet_names)}"
            )
        return [book.get_sheet_by_name(name, load_merged_cells=merges)]
    sheets = [
        book.get_sheet_by_name(about.name, load_merged_cells=merges)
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


def _refuse_far_cells(path: Path) -> None:
    """Refuse a lone cell far from the table: loading the rectangle up to it takes gigabytes."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as book:
        for part in (
            one for one in book.infolist() if re.search(r"worksheets/[^/]+xml$", one.filename)
        ):
            most = max(_FEW_CELLS, part.file_size)  # A filled cell takes twenty bytes or more.
            with book.open(part) as xml:
                stated = _DIMENSION.search(start := xml.read(4096))
                if stated and _area([stated[1]]) <= most:
                    continue
                cells = _FILLED_CELL.findall(start + xml.read())
            if cells and _area(cells) > most:
                farthest = max(cells, key=lambda cell: _area([cell])).decode()
                raise SnugfitError(
                    f"A sheet must hold one table, and {path.name} has a value in {farthest}, far "
                    "from the rest. Delete that cell and save the file again."
                )


def _area(cells: Sequence[bytes]) -> int:
    """The size of the rectangle from A1 that holds these cells, which are named like `C7`."""
    rows, columns = zip(*(xl_cell_to_rowcol(cell.decode()) for cell in cells), strict=True)
    return int((max(rows) + 1) * (max(columns) + 1))


def _head(sheet: CalamineSheet) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=HEAD_ROWS)
    return [
        [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
        for row in rows
    ]


def _whole_as_integers(series: pl.Series) -> pl.Series:
    """Make integers of a column of whole numbers, as a sheet stores every number as a float."""
    if series.dtype.is_float() and ((series % 1 == 0) & (series.abs() < _EXACT_WHOLE)).all():
        return series.cast(pl.Int64)
    return series
