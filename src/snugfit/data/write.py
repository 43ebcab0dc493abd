"""Writing a table a chunk at a time. A failure leaves any earlier file as it was."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from snugfit.data.formulas import guard
from snugfit.data.read.schema import Dialect
from snugfit.records.errors import SnugfitError, counted
from snugfit.records.limits import Limit
from snugfit.records.storage import writing_output
from snugfit.records.summary import Notice

_OTHER_FORMAT = "Write to .csv or .parquet instead."
_SHEET_ROWS = Limit("rows in an xlsx file", 1_048_575, _OTHER_FORMAT)
_SHEET_COLUMNS = Limit("columns in an xlsx file", 16_384, _OTHER_FORMAT)
_SHEET_TEXT = Limit("characters in an xlsx cell", 32_767, _OTHER_FORMAT)
_SHEET_WHOLE = 10**15
"""A spreadsheet rounds whole numbers from here up."""


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".parquet", ".xlsx"):
        raise SnugfitError(
            f"A table is written as .csv, .tsv, .parquet or .xlsx; got {path.name!r}. "
            "End the name with one of those."
        )


def write_table(
    chunks: Iterable[pl.DataFrame],
    path: Path,
    dialect: Dialect,
    tell: Callable[[Notice], None],
) -> int:
    """Write CSV, TSV, Parquet or xlsx, by the suffix, and return the number of rows.

    A text file is written in the `dialect`. `tell` gets a notice of the cells that were guarded.
    """
    tabs = replace(dialect, delimiter="\t")
    writers: dict[str, Callable[[Iterator[pl.DataFrame], Path], None]] = {
        ".csv": lambda frames, partial: _write_text(frames, partial, dialect, tell),
        ".tsv": lambda frames, partial: _write_text(frames, partial, tabs, tell),
        ".parquet": _write_parquet,
        ".xlsx": _write_sheet,
    }
    check_suffix(path)
    heights = []

    def counting() -> Iterator[pl.DataFrame]:
        for chunk in chunks:
            heights.append(chunk.height)
            yield chunk

    frames = counting()
    first = next(frames, pl.DataFrame())
    with writing_output(path) as partial:
        writers[path.suffix.lower()](chain([first], frames), partial)
    return sum(heights)


def _write_text(
    frames: Iterator[pl.DataFrame], path: Path, dialect: Dialect, tell: Callable[[Notice], None]
) -> None:
    delimiter, guarded = dialect.delimiter.strip(" ") or ",", 0
    with path.open("w", encoding=dialect.encoding, newline="") as file:
        file.write(dialect.byte_order_mark)
        for index, frame in enumerate(frames):
            header = [pl.DataFrame([frame.columns], orient="row")] if index == 0 else []
            for part in (*header, frame):
                safe, count = guard(pl.DataFrame([_flat(column) for column in part]))
                file.write(
                    safe.write_csv(
                        separator=delimiter,
                        decimal_comma=dialect.decimal_comma,
                        include_header=False,
                    )
                )
                guarded += count
    if guarded:
        message = (
            f"A spreadsheet could run {counted(guarded, 'cell')} as a formula, so each got a "
            "leading '. In .xlsx and .parquet files, all text stays as it is."
        )
        tell(Notice("guarded-cells", message))


def _flat(column: pl.Series) -> pl.Series:
    """The column as text, unless it holds numbers, truth values or dates without a time zone."""
    dtype = column.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object, pl.Duration):
        texts = [None if value is None else str(value) for value in column.to_list()]
        return pl.Series(column.name, texts, pl.String)
    zoned = isinstance(dtype, pl.Datetime) and dtype.time_zone
    if zoned or dtype in (pl.Categorical, pl.Enum, pl.Time):
        return column.cast(pl.String)
    return column


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    # polars cannot append to a Parquet file, but can stream several into one.
    with TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        parts = []
        for index, frame in enumerate(frames):
            parts.append(Path(folder, f"{index}.parquet").absolute())
            _sink(frame.lazy(), parts[-1])
        _sink(pl.scan_parquet(parts, glob=False, hive_partitioning=False), path)


def _sink(frame: pl.LazyFrame, path: Path) -> None:
    try:
        with path.open("wb") as file:
            frame.sink_parquet(file)
    except pl.exceptions.ComputeError as error:  # How polars reports a full disk.
        raise OSError(str(error)) from error


def _write_sheet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    parts, rows = [], 0
    for frame in frames:
        rows += frame.height
        _SHEET_COLUMNS.check(frame.width)
        _SHEET_ROWS.check(rows)
        parts.append(pl.DataFrame([_flat(column) for column in frame]).fill_nan(None))
    # On a full disk, a half-written zip file would complain again when it is collected.
    zipped = io.BytesIO()
    options = {"nan_inf_to_errors": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    try:
        with Workbook(zipped, options) as book:
            sheet = book.add_worksheet()
            for kind in (str, int, date, datetime):
                sheet.add_write_handler(kind, _write_as_text)
            for at, row in enumerate(chain([parts[0].columns], *(p.iter_rows() for p in parts))):
                sheet.write_row(at, 0, row)
    except FileCreateError as error:
        raise OSError(str(error)) from error
    path.write_bytes(zipped.getbuffer())


def _write_as_text(sheet: Any, row: int, place: int, value: object, *style: Any) -> Any:
    """Write text as text, and so too a number or date that a spreadsheet would alter.

    For any other value, returning `None` lets xlsxwriter write it in the usual way.
    """
    too_long = isinstance(value, int) and abs(value) >= _SHEET_WHOLE
    too_early = isinstance(value, date) and value.year <= 1900
    if not (isinstance(value, str) or too_long or too_early):
        return None
    text = str(value)
    _SHEET_TEXT.check(len(text))
    if text.startswith("<r>") and text.endswith("</r>"):
        # xlsxwriter would copy this into the file as markup, unless it comes in pieces.
        return sheet.write_rich_string(row, place, text[:1], text[1:2], text[2:])
    return sheet.write_string(row, place, text)
