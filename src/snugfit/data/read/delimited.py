"""CSV and its relatives, as blocks of text cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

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
    row_numbers,
)
from snugfit.records.errors import SnugfitError, counted

_DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
_ENCODINGS = {"ascii": "UTF-8", "utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
_SAMPLE_BYTES = 1 << 16
_REMARKS = ("# ", "```")


def open_delimited(path: Path, encoding: str | None, expected: Sequence[str]) -> Cells:
    encoding = encoding or _encoding(path)
    with _lines(path, encoding) as lines:
        sample = list(islice(lines, HEAD_ROWS))
    if sample and sample[0].count("\0") > 1:
        raise _undecodable(path, encoding)
    delimiter = _delimiter(sample, expected)
    head = _head(sample, delimiter)
    header = find_header(head, expected, path.name)
    file = _File(path, encoding, delimiter, header, len(head[header.row - 1]))
    return Cells(
        source=path.name,
        names=tuple(header.places),
        blocks=lambda: body(file.blocks()),
        reading=f"{encoding} text, split at {_DELIMITERS[delimiter]}, header in row {header.row}",
        delimiter=delimiter,
        typed_by_hand=True,
        unnamed=header.unnamed,
    )


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        pieces = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(), b"")
        sample = next((piece for piece in pieces if not piece.isascii()), b"ascii")
    if len(sample) % 2 and b"\0" in sample:
        sample += b"\0"  # In UTF-16 a line end has two bytes, and readline stopped between them.
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=list(_ENCODINGS), threshold=100, preemptive_behaviour=False
    )
    fitting = {name for match in matches for name in match.could_be_from_charset}
    return next((shown for name, shown in _ENCODINGS.items() if name in fitting), "UTF-8")


@contextmanager
def _lines(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        file = path.open(encoding=encoding)
    except LookupError:
        raise SnugfitError(
            f"--encoding takes a name such as utf-8, cp1250 or shift_jis; got {encoding!r}."
        ) from None
    with file:
        try:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
        except UnicodeError:
            raise _undecodable(path, encoding) from None


def _undecodable(path: Path, encoding: str) -> SnugfitError:
    return SnugfitError(
        f"{path.name} is not {encoding} text. Give its encoding with --encoding (such as cp1250 "
        "or utf-16-le), or save it as UTF-8 CSV, xlsx or Parquet."
    )


def _head(sample: Sequence[str], delimiter: str) -> list[list[str]]:
    rows = []
    try:
        for row in csv.reader(sample, delimiter=delimiter, skipinitialspace=True):
            rows.append(row)
    except csv.Error:
        pass  # Under the right delimiter, the body's reader meets this row again and names it.
    return rows


def _delimiter(sample: Sequence[str], expected: Sequence[str]) -> str:
    """The delimiter that brings out the expected names, or else the likeliest."""
    found = {mark: names_found(_head(sample, mark), expected) for mark in _DELIMITERS}
    best = [mark for mark, count in found.items() if count == max(found.values())]
    if found[best[0]] and len(best) in (1, len(_DELIMITERS)):
        return best[0]
    from clevercsv import Detector  # Slow to import, and seldom needed.

    dialect = Detector().detect("".join(line[:500] for line in sample[:30]), delimiters=best)
    return str(dialect.delimiter) if dialect and dialect.delimiter in best else best[0]


@dataclass(frozen=True)
class _File:
    path: Path
    encoding: str
    delimiter: str
    header: Header
    width: int

    def blocks(self) -> Iterator[Block]:
        with _lines(self.path, self.encoding) as file:
            titles = csv.reader(file, delimiter=self.delimiter, skipinitialspace=True)
            first = len(list(islice(titles, self.header.row))) + 1
            while lines := list(islice(file, block_height(self.width))):
                if self._is_regular(lines):
                    frame = self._split_regular(lines)
                else:
                    frame = self._split_irregular(lines, file, first)
                yield self._named(frame, first)
                first += frame.height

    @property
    def _schema(self) -> pl.Schema:
        return pl.Schema({str(place): pl.String() for place in range(self.width)})

    def _is_regular(self, lines: list[str]) -> bool:
        """Whether each line is one whole row, with quotes only around whole cells."""
        mark = re.escape(self.delimiter)
        cell = rf'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
        text = pl.Series(lines)
        if not text.str.contains(rf"^{cell}(?:{mark}{cell})*\n?$").all():
            return False
        marks = text.str.replace_all('"[^"]*"', "").str.count_matches(self.delimiter, literal=True)
        return (marks == self.width - 1).all()

    def _split_regular(self, lines: list[str]) -> pl.DataFrame:
        text = "".join([self.delimiter.join(self._schema), "\n", *lines])
        return pl.read_csv(io.StringIO(text), separator=self.delimiter, infer_schema=False)

    def _split_irregular(self, lines: list[str], rest: TextIO, first: int) -> pl.DataFrame:
        """Slower, but takes inch marks, line breaks in cells and spaces by quotes."""
        pending = iter(lines)
        rows: list[list[str]] = []
        try:
            for line in pending:
                record = chain([self._trim(line)], pending, rest)
                reader = csv.reader(
                    record, delimiter=self.delimiter, skipinitialspace=True, strict=True
                )
                rows.append(self._fitted(next(reader), first + len(rows)))
        except csv.Error as error:
            raise SnugfitError(
                f"Row {first + len(rows)} of {self.path.name} has a quote that is not closed at "
                f'the end of its cell ({error}). Close it, and write a quote inside a cell as "".'
            ) from None
        return pl.DataFrame(rows, schema=self._schema, orient="row")

    def _trim(self, line: str) -> str:
        """Without the spaces that follow a closing quote."""
        if '" ' not in line:
            return line
        quoted = '"(?:[^"]|"")*+"?'
        return re.sub(rf"({quoted})(?: +(?={re.escape(self.delimiter)}|$))?", r"\1", line)

    def _fitted(self, row: list[str], number: int) -> list[str]:
        if len(row) == self.width:
            return row
        if not "".join(row).strip() or (len(row) < self.width and row[0].startswith(_REMARKS)):
            return [""] * self.width
        if len(row) <= max(self.header.places.values()) or "".join(row[self.width :]).strip():
            raise SnugfitError(
                f"Row {number} of {self.path.name} has {counted(len(row), 'cell')} and the header "
                f"has {self.width}: {self.delimiter.join(row)[:80]!r}. Mend or remove the row; a "
                f"cell that holds {_DELIMITERS[self.delimiter]} needs quotes around it."
            )
        return (row + [""] * self.width)[: self.width]

    def _named(self, frame: pl.DataFrame, first: int) -> Block:
        columns = frame.get_columns()
        for place in set(range(self.width)).difference(self.header.places.values()):
            if (stray := (columns[place].str.strip_chars() != "").arg_true()).len():
                raise SnugfitError(
                    f"Row {first + stray[0]} of {self.path.name} has {columns[place][stray[0]]!r} "
                    f"in column {place + 1}, which has no name. Name the column or mend the row."
                )
        named = pl.DataFrame({name: columns[place] for name, place in self.header.places.items()})
        return Block(named.select(pl.all().replace("", None)), row_numbers(first, frame.height))
