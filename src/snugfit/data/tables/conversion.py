"""The second pass: a block's cells become values of their columns' kinds."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from snugfit.data.tables import words
from snugfit.data.tables.cells import Block
from snugfit.data.tables.census import Cell
from snugfit.data.tables.dates import parse_dates
from snugfit.data.tables.kinds import native_kind
from snugfit.data.tables.numbers import parse_numbers
from snugfit.data.tables.schema import Column
from snugfit.records.errors import SnugfitError, counted
from snugfit.records.summary import Notice

_WANTED = {"number": "numbers", "date": "dates such as 2024-01-31", "boolean": "true or false"}


class Converter:
    """Converts one source's blocks, and counts the cells that it had to leave blank."""

    def __init__(self, source: str, columns: Sequence[Column]) -> None:
        self._source = source
        self._names = [column.name for column in columns]
        self._alike = defaultdict(list)
        for column in columns:
            self._alike[replace(column, name="")].append(column.name)
        self._blanked: Counter[tuple[str, str]] = Counter()

    def convert(self, block: Block) -> pl.DataFrame:
        """Columns that are read alike are stacked and converted as one."""
        height = block.frame.height
        typed: dict[str, pl.Series] = {}
        for column, alike in self._alike.items():
            by_dtype = defaultdict(list)
            for name in alike:
                by_dtype[block.frame.get_column(name).dtype].append(name)
            for names in by_dtype.values():
                stacked = pl.concat([block.frame.get_column(name) for name in names], rechunk=True)
                values = self._values(stacked, column, names, block.rows)
                typed |= {name: values.slice(i * height, height) for i, name in enumerate(names)}
        return pl.DataFrame({name: typed[name] for name in self._names} or None, height=height)

    def take_notices(self) -> list[Notice]:
        """What was blanked since the last call."""
        blanked, self._blanked = self._blanked, Counter()
        return [
            Notice(why, f"Column {name!r} has {counted(count, f'{why} value')}, read as blank.")
            for (name, why), count in blanked.items()
        ]

    def _values(
        self, given: pl.Series, column: Column, names: list[str], rows: pl.Series
    ) -> pl.Series:
        if column.kind == "empty":
            return pl.repeat(None, given.len(), dtype=pl.Float64, eager=True)
        if given.dtype.is_nested() or given.dtype in (pl.Binary, pl.Object):
            raise SnugfitError(
                f"A cell must hold one number, date or text, and column {names[0]!r} of "
                f"{self._source} holds {given.dtype}. Leave it out with --ignore."
            )
        if given.dtype == pl.Duration:
            given = given.dt.total_microseconds() / 1e6
        if column.kind == "category":
            return _categories(words.trimmed(given), column)
        if native_kind(given.dtype) == column.kind:
            values = _native(given)
        else:
            values = self._parsed(words.trimmed(given), column, names, rows)
        if column.kind == "number" and not (finite := values.is_finite()).all():
            self._count(values.is_infinite(), "infinite", names)
            return values.set(~finite.fill_null(True), None)
        return values

    def _parsed(
        self, text: pl.Series, column: Column, names: list[str], rows: pl.Series
    ) -> pl.Series:
        if column.kind == "number":
            values = parse_numbers(text, column.style)
        elif column.kind == "date":
            values = parse_dates(text, column.style)
        else:
            values = words.parse_truths(text)
        if values.null_count() == text.null_count():
            return values
        if column.kind == "number":
            truths = text.str.to_lowercase().is_in(list(words.TRUTH_WORDS))
            values = words.parse_truths(text).cast(pl.Float64).zip_with(truths, values)
        unread = values.is_null() & ~words.is_blank_word(text).fill_null(True)
        if column.lenient:
            self._count(unread, "non-numeric", names)
        elif unread.any():
            index = unread.arg_true()[0]
            place, row = divmod(index, rows.len())
            raise SnugfitError(
                f"Column {names[place]!r} of {self._source} must hold {_WANTED[column.kind]}, "
                f"but has {Cell(rows[row], text[index])}. Mend or empty the cell."
            )
        return values

    def _count(self, blanked: pl.Series, why: str, names: list[str]) -> None:
        places = blanked.arg_true() // (blanked.len() // len(names))
        for place, count in places.alias("place").value_counts().sort("place").iter_rows():
            self._blanked[names[place], why] += count


def _native(given: pl.Series) -> pl.Series:
    if isinstance(given.dtype, pl.Datetime) and given.dtype.time_zone:
        given = given.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if given.dtype.is_temporal():
        return given.cast(pl.Datetime("us"))
    return given.cast(pl.Float64) if given.dtype.is_numeric() else given


def _categories(text: pl.Series, column: Column) -> pl.Series:
    text = words.as_category(text)
    if column.coded:
        text = text.set(words.is_blank_word(text).fill_null(False), None)
        text = text.str.replace(r"^(-?[0-9]+),([0-9]{1,2})$", "${1}.${2}")
    if column.digits:
        text = text.str.zfill(column.digits).zip_with(text.str.contains("^[0-9]+$"), text)
    return words.respelt(text, column.spellings) if column.spellings else text
