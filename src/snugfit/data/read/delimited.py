"""Reading CSV, TSV and other delimited text files, a block of rows at a time.

polars parses the body. It would misread a row that is not standard CSV, or pad it in silence, so
such a row is first rewritten, or refused.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, count, islice
from pathlib import Path

import numpy as np
import polars as pl

from snugfit.data.formulas import unguard, unguard_cell
from snugfit.data.read.cells import (
    HEAD_ROWS,
    Block,
    Cells,
    Header,
    block_height,
    body,
    find_header,
    names_found,
)
from snugfit.data.read.decoding import byte_order_mark, detect_encoding, read_lines
from snugfit.data.read.schema import Dialect, ReadOptions
from snugfit.records.errors import SnugfitError, counted

_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
"""A tie goes to the earlier one, which is less likely to stand inside a cell."""
_COMMENTS = ("# ", "```")

# The default limit of 131,072 characters would refuse a long cell. It can only be set globally.
csv.field_size_limit(2**31 - 1)


def open_delimited(
    path: Path,
    options: ReadOptions,
    expected: Sequence[str],
    lines: Sequence[str] | None = None,
    every_row: bool = False,
) -> Cells:
    """Open a text file, or its `lines`. `expected` names help to find the delimiter and header."""
    encoding = options.encoding or detect_encoding(path)
    sample = list(islice(lines or read_lines(path, encoding), HEAD_ROWS))
    delimiter = max(_DELIMITERS, key=lambda mark: _merit(mark, sample, expected, options.names))
    header = find_header(_head(sample, delimiter), expected, path.name, options.names)
    decimals: set[int] = set()

    def blocks() -> Iterator[Block]:
        rows = _standard_rows(lines or read_lines(path, encoding), delimiter, header, path.name)
        return body(_blocks(rows, delimiter, header, path.name, decimals), every_row)

    where = f"header in row {header.row}" if header.row else "no header"
    return Cells(
        source=path.name,
        names=tuple(header.places),
        blocks=blocks,
        decimals=decimals,
        reading=f"{encoding} text, split at {_DELIMITERS[delimiter]}, {where}",
        dialect=Dialect(delimiter, encoding, byte_order_mark(path, encoding)),
        typed_by_hand=True,
        unnamed=header.unnamed,
    )


def _head(sample: Sequence[str], delimiter: str) -> list[list[str]]:
    """The first rows, read leniently: the delimiter may be wrong, and a title may hold anything."""
    rows = csv.reader(_aligned(sample, delimiter), delimiter=delimiter, skipinitialspace=True)
    return [[unguard_cell(cell) if "'" in cell else cell for cell in row] for row in rows]


def _aligned(lines: Iterable[str], delimiter: str) -> Iterator[str]:
    """Strip the lines if spaces are the delimiter, as lined-up columns are padded with them."""
    return map(str.strip, lines) if delimiter == " " else iter(lines)


def _merit(
    delimiter: str, sample: Sequence[str], expected: Sequence[str], names: Sequence[str]
) -> tuple[int, bool, float]:
    """A key that is highest for the file's real delimiter.

    That one brings out the `expected` names or, without a header, a cell for each of the `names`.
    Among equals, it gives the most rows of one width.
    """
    head = _head(sample, delimiter)
    widths = Counter(len(row) for row in head if row)
    found = widths[len(names)] if names else names_found(head, expected)
    alike = max((rows for width, rows in widths.items() if width > 1 or found), default=0)
    evenness = alike / max(widths.total(), 1)
    # Titles, names and cells hold spaces too, so those must split nearly all rows alike.
    if delimiter == " " and evenness < 0.9:
        found = 0
    return found, delimiter != " ", evenness


def _standard_rows(
    text: Iterable[str], delimiter: str, header: Header, source: str
) -> Iterator[str]:
    """The rows below the header as standard CSV of the header's width; `""` for a blank line."""
    lines, marks = _aligned(text, delimiter), header.width - 1
    # Skip the titles and the header.
    list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), header.row))
    mark = re.escape(delimiter)
    # Atomic groups, since possessive ones match wrongly before Python 3.11.5.
    cell = f'(?>(?:"[^"]*+")+|[^"{mark}\n]*+)'
    is_standard = re.compile(f"(?:{cell}{mark}){{{marks}}}{cell}\n?").fullmatch
    may_pass = delimiter != " " and marks > 0
    for number, line in enumerate(lines, header.row + 1):
        if may_pass and (is_standard(line) if '"' in line else line.count(delimiter) == marks):
            yield line
            continue
        if not line.strip() and delimiter not in line:
            yield ""
            continue
        try:
            row = _next_row(chain([line], lines), delimiter)
        except csv.Error as error:
            raise SnugfitError(
                f"Row {number} of {source} has a quote that is not closed at the end of its "
                f'cell ({error}). Close it, and write a quote inside a cell as "".'
            ) from None
        if len(row) < header.width and row[0].lstrip().startswith(_COMMENTS):
            yield ""
            continue
        row = row if len(row) == header.width else _fit(row, number, delimiter, header, source)
        yield _quoted(row, delimiter)


def _quoted(row: Sequence[str], delimiter: str) -> str:
    return (
        delimiter.join(['"' + cell.replace('"', '""') + '"' if cell else "" for cell in row]) + "\n"
    )


def _next_row(lines: Iterator[str], delimiter: str) -> list[str]:
    """The cells of one row, which may take several lines. Spaces around quotes are allowed."""

    def unpadded(line: str, index: int) -> str:
        if '" ' not in line and ' "' not in line:
            return line
        mark = re.escape(delimiter)
        padded = rf'(?<![^{mark}]) *("(?>(?:[^"]++|"")*)"?)(?: +(?={mark}|$))?'
        opening = '"' if index else ""  # A row's later lines start inside a quoted cell.
        return re.sub(padded, r"\1", opening + line).removeprefix(opening)

    # Unless it is strict, the reader lets an unclosed quote swallow the rows that follow.
    spaced, tidy = delimiter == " ", map(unpadded, lines, count())
    return next(csv.reader(tidy, delimiter=delimiter, strict=True, skipinitialspace=spaced))


def _fit(row: list[str], number: int, delimiter: str, header: Header, source: str) -> list[str]:
    """Pad or cut a row to the header's width, if that loses no value and invents none."""
    width = header.width
    if not "".join(row).strip():
        return [""] * width
    if len(row) <= max(header.places.values()) or "".join(row[width:]).strip():
        raise SnugfitError(
            f"Row {number} of {source} has {counted(len(row), 'cell')} and the header "
            f"has {width}: {delimiter.join(row)[:80]!r}. Mend or remove the row; a "
            f"cell that holds {_DELIMITERS[delimiter]} needs quotes around it."
        )
    return (row + [""] * width)[:width]


def _blocks(
    rows: Iterator[str], delimiter: str, header: Header, source: str, decimals: Collection[int]
) -> Iterator[Block]:
    """Parse standard rows, a block at a time. A value in a column without a name is refused."""
    places, empty = list(header.places.values()), _quoted([""] * header.width, delimiter)
    number, position = header.row, -1
    while lines := list(islice(rows, block_height(header.width, number == header.row))):
        numbers = pl.int_range(number + 1, number + 1 + len(lines), eager=True)
        # A blank line is not one of the user's rows.
        positions = position + np.fromiter(map(bool, lines), bool, len(lines)).cumsum()
        number, position = numbers[-1], positions[-1]
        text = "".join(lines if all(lines) else (line or empty for line in lines))
        columns = _parse(text, delimiter, header.width, {places[at] for at in decimals})
        for place in set(range(header.width)).difference(places):
            if (stray := (columns[place].str.strip_chars() != "").arg_true()).len():
                raise SnugfitError(
                    f"Row {numbers[stray[0]]} of {source} has {columns[place][stray[0]]!r} "
                    f"in column {place + 1}, which has no name. Name the column or mend the row."
                )
        frame = pl.DataFrame({name: columns[place] for name, place in header.places.items()})
        yield Block(frame, numbers, pl.Series(positions))


def _parse(text: str, delimiter: str, width: int, decimals: Collection[int]) -> list[pl.Series]:
    """The columns, with null for an empty cell: `decimals` as floats if they all are, else text."""
    schema = {str(at): pl.Float64 if at in decimals else pl.String for at in range(width)}
    # Without a header line, polars could take a first cell such as x^2 for compressed data.
    content = f"{delimiter.join(schema)}\n{text}".encode()
    blanks = dict.fromkeys(map(str, decimals), "NA") or None
    try:
        frame = pl.read_csv(content, separator=delimiter, schema=schema, null_values=blanks)
    except pl.exceptions.ComputeError:
        if not decimals:
            raise
        return _parse(text, delimiter, width, ())
    if '"' in text and '""' in text:
        frame = frame.with_columns(pl.col(pl.String).replace("", None))
    if "'" in text:
        frame = unguard(frame)
    return frame.get_columns()
