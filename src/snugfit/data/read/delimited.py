"""Reading CSV, TSV and other delimited text files as blocks of text cells.

The `csv` module parses the body, once. The blocks are kept in a temporary file for later passes.
"""

import csv
import io
import re
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir

import charset_normalizer
import polars as pl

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
from snugfit.data.read.schema import ReadOptions
from snugfit.records.errors import SnugfitError, counted

_DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars", " ": "spaces"}
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
_FORMULA_START = r"\s*[-+=@\t\uff0b\uff0d\uff1d\uff20]"
_UNDEFUSED = re.compile(f"^'(?={_FORMULA_START})")
"""The apostrophe that keeps a spreadsheet from running a cell, as snugfit writes it."""
_COMMENTS = ("# ", "```")
_SPOOL_IN_MEMORY = 1 << 24
"""Bytes of parsed blocks that are kept in memory before they go to disk."""

# The default limit of 131,072 characters would refuse a long cell. It can only be set globally.
csv.field_size_limit(2**31 - 1)


def open_delimited(
    path: Path, options: ReadOptions, expected: Sequence[str], lines: Iterable[str] | None = None
) -> Cells:
    """Open a text file, or its `lines`. The `expected` names help to find the delimiter and header."""
    encoding = options.encoding or _detect_encoding(path)
    rest = read_lines(path, encoding) if lines is None else iter(lines)
    sample = list(islice(rest, HEAD_ROWS))
    delimiter = _detect_delimiter(sample, expected, len(options.names))
    header = find_header(_head(sample, delimiter), expected, path.name, options.names)
    blocks = _parse(chain(sample, rest), delimiter, header, path.name)
    where = f"header in row {header.row}" if header.row else "no header"
    return Cells(
        source=path.name,
        names=tuple(header.places),
        blocks=_Spool(body(blocks)).blocks,
        reading=f"{encoding} text, split at {_DELIMITERS[delimiter]}, {where}",
        delimiter=delimiter,
        typed_by_hand=True,
        unnamed=header.unnamed,
    )


def _detect_encoding(path: Path) -> str:
    """The first of the supported encodings that decodes the whole file."""
    # These settings turn off the scoring of text as prose, which a table is not.
    match = charset_normalizer.from_path(
        path,
        cp_isolation=list(_ENCODINGS),
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise _undecodable(path, "UTF-8")
    return _ENCODINGS[match.encoding]


def read_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """The file's lines, without a byte order mark. An empty file has one empty line."""
    encoding = encoding or _detect_encoding(path)
    try:
        with path.open(encoding=encoding) as file:
            if (first := file.readline()).count("\0") > 1:
                raise UnicodeError
            yield first.removeprefix("\ufeff")
            yield from file
    except LookupError:
        raise SnugfitError(
            f"--encoding takes a name such as utf-8, cp1250 or shift_jis; got {encoding!r}."
        ) from None
    except UnicodeError:
        raise _undecodable(path, encoding) from None


def _undecodable(path: Path, encoding: str) -> SnugfitError:
    return SnugfitError(
        f"{path.name} is not {encoding} text. Give its encoding with --encoding (such as cp1250 "
        "or utf-16-le), or save it as UTF-8 CSV, xlsx or Parquet."
    )


def _head(sample: Sequence[str], delimiter: str) -> list[list[str]]:
    """The first rows, read leniently: the delimiter may be wrong, and a title may hold anything."""
    rows = csv.reader(_aligned(sample, delimiter), delimiter=delimiter, skipinitialspace=True)
    return [[_UNDEFUSED.sub("", cell) for cell in row] for row in rows]


def _aligned(lines: Iterable[str], delimiter: str) -> Iterator[str]:
    """Columns that are lined up by spaces have spare ones around them."""
    return map(str.strip, lines) if delimiter == " " else iter(lines)


def _detect_delimiter(sample: Sequence[str], expected: Sequence[str], columns: int) -> str:
    """The delimiter that brings out the expected names or so many `columns`, or the likeliest."""
    heads = {mark: _head(sample, mark) for mark in _DELIMITERS}
    found = {mark: names_found(head, expected) for mark, head in heads.items()}
    if columns:
        found = {mark: sum(len(row) == columns for row in head) for mark, head in heads.items()}
    # Spaces are inside titles, names and cells too, so they count only if they split rows evenly.
    widths = Counter(map(len, filter(None, heads[" "])))
    is_even = max(widths.values(), default=0) >= 0.9 * widths.total() > 0
    if found.pop(" ") * is_even > max(found.values()):
        return " "
    best = [mark for mark, count in found.items() if count == max(found.values())]
    if found[best[0]] and len(best) in (1, len(found)):
        return best[0]
    from clevercsv import Detector  # Slow to import, and seldom needed.

    dialect = Detector().detect("".join(line[:500] for line in sample[:30]), delimiters=best)
    return str(dialect.delimiter) if dialect and dialect.delimiter in best else best[0]


def _parse(lines: Iterator[str], delimiter: str, header: Header, source: str) -> Iterator[Block]:
    """The rows below the header, as blocks of text with null for an empty cell."""
    lines = _aligned(lines, delimiter)
    list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), header.row))
    width, number, position = header.width, header.row, -1
    records = _records(lines, delimiter)
    while True:
        cells, positions = [], []
        try:
            for row in islice(records, block_height(width)):
                number += 1
                position += bool(row)  # A blank line is not one of the user's rows.
                positions.append(position)
                cells += row if len(row) == width else _fit(row, number, delimiter, header, source)
        except csv.Error as error:
            raise SnugfitError(
                f"Row {number + 1} of {source} has a quote that is not closed at the end of its "
                f'cell ({error}). Close it, and write a quote inside a cell as "".'
            ) from None
        if not positions:
            return
        rows = pl.int_range(number + 1 - len(positions), number + 1, eager=True)
        frame = _columns(pl.Series(cells, dtype=pl.String), rows, header, source)
        yield Block(frame, rows, pl.Series(positions))


def _records(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    """The cells of each row, with none for a blank line. Spaces around quotes are allowed."""
    mark = re.escape(delimiter)
    padded = re.compile(rf'(?<![^{mark}]) *("(?:[^"]++|"")*+"?)(?: +(?={mark}|$))?')
    finished = 0

    def unpadded() -> Iterator[str]:
        for index, line in enumerate(lines):
            # A row that goes on from the line before is inside a quoted cell.
            opening = '"' if index > finished else ""
            if '"' in line and ('" ' in line or ' "' in line):
                yield padded.sub(r"\1", opening + line).removeprefix(opening)
            elif line.isspace() and not opening and delimiter not in line:
                yield ""
            else:
                yield line

    # Unless it is strict, the reader lets an unclosed quote swallow the rows that follow.
    reader = csv.reader(
        unpadded(), delimiter=delimiter, strict=True, skipinitialspace=delimiter == " "
    )
    for row in reader:
        finished = reader.line_num
        yield row


def _fit(row: list[str], number: int, delimiter: str, header: Header, source: str) -> list[str]:
    """Pad or cut a row to the header's width, if that loses no value and invents none."""
    width = header.width
    if not "".join(row).strip() or (len(row) < width and row[0].lstrip().startswith(_COMMENTS)):
        return [""] * width
    if len(row) <= max(header.places.values()) or "".join(row[width:]).strip():
        raise SnugfitError(
            f"Row {number} of {source} has {counted(len(row), 'cell')} and the header "
            f"has {width}: {delimiter.join(row)[:80]!r}. Mend or remove the row; a "
            f"cell that holds {_DELIMITERS[delimiter]} needs quotes around it."
        )
    return (row + [""] * width)[:width]


def _columns(cells: pl.Series, rows: pl.Series, header: Header, source: str) -> pl.DataFrame:
    """Arrange cells, given row by row, into the header's columns."""
    cells = cells.replace("", None)
    if cells.str.starts_with("'").any():
        cells = cells.str.replace(f"^'({_FORMULA_START})", "${1}")
    columns = cells.reshape((-1, header.width)).arr.to_struct().struct.unnest().get_columns()
    for place in set(range(header.width)).difference(header.places.values()):
        if (stray := (columns[place].str.strip_chars() != "").arg_true()).len():
            raise SnugfitError(
                f"Row {rows[stray[0]]} of {source} has {columns[place][stray[0]]!r} "
                f"in column {place + 1}, which has no name. Name the column or mend the row."
            )
    return pl.DataFrame({name: columns[place] for name, place in header.places.items()})


class _Spool:
    """Lets blocks be read many times, one pass after another, though they are parsed once."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self._unread = blocks
        self._saved: list[tuple[Block, int]] = []
        """Each block without its frame, and the frame's size in the file."""
        self._file = SpooledTemporaryFile(_SPOOL_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def blocks(self) -> Iterator[Block]:
        self._file.seek(0)
        for block, size in self._saved:
            yield replace(block, frame=pl.read_ipc(self._file.read(size)))
        for block in self._unread:
            self._save(block)
            yield block

    def _save(self, block: Block) -> None:
        arrow = io.BytesIO()
        # The older layout of text is smaller and quicker to load.
        block.frame.write_ipc(arrow, compat_level=pl.CompatLevel.oldest())
        try:
            size = self._file.write(arrow.getbuffer())
            self._file.flush()
        except OSError as error:
            raise SnugfitError(
                f"Could not write a temporary file in {gettempdir()}: {error.strerror or error}. "
                "Free some space there, or set TMPDIR to another folder."
            ) from error
        self._saved.append((replace(block, frame=pl.DataFrame()), size))
