"""Counting how each column's cells are written.

The counts settle a column's decimal mark, date order and unit; what stays ambiguous is refused.
All columns of a block are stacked and classified together, so a wide table costs no more than a
long one with as many cells.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import Literal

import polars as pl

from snugfit.data.read.cells import TEXT_DTYPES, Block
from snugfit.data.read.schema import BIRTH, Column, Span, Style, largest_share
from snugfit.data.read.text import (
    CURRENCIES,
    NO_LABEL,
    NOT_AVAILABLE,
    TRUTH_WORDS,
    bare,
    fits,
    is_blank_word,
    may_be_date,
    parse_dates,
    parse_durations,
    parse_times_of_day,
    short_years,
    trimmed,
    unit_of,
)
from snugfit.records.errors import SnugfitError
from snugfit.records.summary import Notice

Shape = Literal[
    "whole",  # 12
    "code",  # 0012
    "point",  # 1.5
    "comma",  # 1,5
    "1.234",  # Either mark fits, and the two disagree.
    "1,234",
    "date",  # 2024-02-01
    "day-first",  # 13/02/2024
    "month-first",  # 02/13/2024
    "either-first",  # 01/02/2024
    "clock",  # 14:30, which is a time of day unless durations stand beside it.
    "duration",  # 2 days 14:30:00
    "truth",
    "blank-or-name",  # None
    "text",
]
NUMBERS: tuple[Shape, ...] = ("whole", "code", "point", "comma", "1.234", "1,234")
DATES: tuple[Shape, ...] = ("date", "day-first", "month-first", "either-first")
_SURE_BLANKS = (*NO_LABEL, *NOT_AVAILABLE)
_CODE = "^0[0-9]+$|^[0-9]{17,}$"
"""A float would drop the leading zeros, or the last digits."""
_WHOLE = "^-?(?:0|[1-9][0-9]{0,15})$"
_WORDS = r"^[^0-9]*$|^[A-Za-z_]{4,}[0-9]*$"
_WORTH_A_LOOK = 1_000
"""In shorter blocks, a call for each column costs more than it saves."""
_MARKS: tuple[Style, Style] = ("point", "comma")
_ORDERS: tuple[Style, Style] = ("day-first", "month-first")
_DOUBTS = {"number": (("1.234", "1,234"), _MARKS), "date": (("either-first",), _ORDERS)}
_YEARS_AHEAD = 2


@dataclass(frozen=True, order=True)
class Cell:
    """A cell to quote in a message."""

    row: int
    text: str

    def __str__(self) -> str:
        return f"{self.text[:60]!r} in row {self.row}"


@dataclass
class Tally:
    """How many of a column's filled cells have each shape, and the first cell of each."""

    dtype: pl.DataType
    counts: dict[Shape, int] = field(default_factory=dict)
    firsts: dict[Shape, Cell] = field(default_factory=dict)
    units: dict[str, Cell] = field(default_factory=dict)
    lengths: set[int] = field(default_factory=set)
    short_years: set[int] = field(default_factory=set)
    has_long_codes: bool = False
    named_blanks: bool = False
    """Some cells, such as `None`, are blanks among numbers but values among words."""

    def count(self, shapes: Collection[Shape]) -> int:
        return sum(self.counts.get(shape, 0) for shape in shapes)

    def first_besides(self, shapes: Collection[Shape]) -> Cell:
        return min(cell for shape, cell in self.firsts.items() if shape not in shapes)

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def has_decimals(self) -> bool:
        """Whether a plain number can change nothing more about the column than its count."""
        return "point" in self.counts and "" in self.units

    def add_plain(self, cells: pl.Series) -> bool:
        """Count the cells at once, if they are plain numbers or words, as the column had before.

        Returns whether they were counted.
        """
        if self.has_decimals:
            values = cells if cells.dtype.is_float() else cells.cast(pl.Float64, strict=False)
            shape: Shape = "point"
            if values.null_count() > cells.null_count() or not math.isfinite(values.sum()):
                return False
        elif self.counts.keys() == {"whole"} and self.units.keys() == {""}:
            shape, lengths = "whole", cells.str.len_bytes().drop_nulls().to_numpy()
            if not len(lengths) or not cells.str.contains(_WHOLE).all():
                return False
            self.lengths.update((int(lengths.min()), int(lengths.max())))
        elif self.counts.keys() == {"text"} and cells.len() >= _WORTH_A_LOOK:
            shape, distinct = "text", trimmed(cells.unique().drop_nulls())
            if not (~is_blank_word(distinct) & distinct.str.contains(_WORDS)).all(
                ignore_nulls=False
            ):
                return False
        else:
            return False
        self.counts[shape] += cells.count()
        return True


@dataclass(frozen=True)
class Census:
    """The tallies of all columns of one source, and the styles that follow from them."""

    source: str
    delimiter: str
    tallies: dict[str, Tally] = field(default_factory=dict)

    def add(self, block: Block) -> list[int]:
        """Tally a block's columns of text. Returns the places of those with plain decimals."""
        vars(self).pop("_shown", None)
        texts, decimals = [], []
        for place, column in enumerate(block.frame):
            if (tally := self.tallies.get(column.name)) is None:
                tally = self.tallies[column.name] = Tally(column.dtype)
            if column.dtype in (pl.Int64, pl.UInt64) and (column >= 10**16).any():
                tally.has_long_codes = True
            if tally.dtype == pl.String and tally.add_plain(column):
                decimals += [place] * tally.has_decimals
            elif tally.dtype in TEXT_DTYPES:
                texts.append(column)
        shapes = _shapes(texts, block.rows).rows() if texts else []
        for place, shape, unit, count, row, text, *lengths in shapes:
            tally, cell = self.tallies[texts[place].name], Cell(row, text)
            if shape == "blank-or-name":
                tally.named_blanks = True
                continue
            tally.counts[shape] = tally.counts.get(shape, 0) + count
            tally.firsts[shape] = min(cell, tally.firsts.get(shape, cell))
            tally.lengths.update(lengths)
            if shape in NUMBERS:
                tally.units.setdefault(unit, cell)
            elif shape in DATES and unit.isdigit():
                tally.short_years.add(int(unit))
        return decimals

    def is_settled(self, columns: Iterable[Column]) -> bool:
        """Whether later rows cannot change how these columns' cells so far are read."""
        for column in columns:
            if column.kind in _DOUBTS:
                (doubts, proofs), seen = _DOUBTS[column.kind], self.tallies[column.name].counts
                if seen.keys() & doubts and not seen.keys() & proofs:
                    return False
        return True

    def styled(self, column: Column) -> Column:
        """`column` with the style and unit that this source uses. Its own style settles doubts."""
        tally = self.tallies[column.name]
        if column.kind == "date":
            style, first_year = self._order(column, tally), _first_year(column, tally)
            return replace(column, style=style, first_year=first_year)
        if column.kind != "number" or not tally.total:
            return column
        style, unit = self._mark(column, tally), self._unit(column, tally)
        return replace(column, style=style, unit=unit, delimiter=self.delimiter)

    def styled_like(self, trained: Column, span: Span | None = None) -> Column:
        """As `styled`, so that the values mean what they did in the `trained` column."""
        now, tally = self.styled(trained), self.tallies[trained.name]
        largest = max(map(abs, span)) if span else 0.0
        if now.kind == "date" and span:
            return replace(now, first_year=round(1970 + sum(span) / 2 / 365.25) - 50)
        if trained.unit == "%" and "%" not in tally.units and span:
            now = replace(now, most=largest_share(span))
        # Training had plain shares up to 1, or percentage points. Between 1 and 2 it may be either.
        harmless = ["", trained.unit] if trained.unit else ["", *CURRENCIES]
        if now.unit == "%" and not trained.unit and not 1 < largest <= 2:
            return replace(now, in_points=largest > 2)
        if now.unit not in harmless:
            raise SnugfitError(
                f"Column {now.name!r} was {f'in {trained.unit}' if trained.unit else 'plain'} in "
                f"training, but {self.source} has {tally.units[now.unit]}. "
                "Write it as the training table did."
            )
        return now

    def assumptions(self, trained: Iterable[Column]) -> list[Notice]:
        """Notices of the dates whose order this source leaves open, so that training's stands."""
        return [
            Notice(
                "date-order",
                f"Column {column.name!r} has {cell}, which could be read in two ways. It was read "
                f"{column.style}, as in training.",
            )
            for column in trained
            if column.kind == "date"
            and (cell := self.tallies[column.name].firsts.get("either-first"))
            if not self._proven(column, self.tallies[column.name], _ORDERS)
        ]

    @cached_property
    def _shown(self) -> set[Style]:
        """The styles that some column of numbers or dates leaves no doubt about."""
        return {
            style
            for tally in self.tallies.values()
            for styles, shapes in ((_MARKS, NUMBERS), (_ORDERS, DATES))
            for style in styles
            if style in tally.counts and tally.count(shapes) == tally.total
        }

    def _proven(self, column: Column, tally: Tally, styles: tuple[Style, Style]) -> Style | None:
        """The style that the column itself shows, or else the rest of the source."""
        own = [style for style in styles if style in tally.counts]
        if len(own) == 2:
            raise SnugfitError(
                f"Column {column.name!r} of {self.source} is written in two ways: "
                f"{tally.firsts[own[0]]} and {tally.firsts[own[1]]}. Use one way throughout."
            )
        shown = own or [style for style in styles if style in self._shown]
        return shown[0] if len(shown) == 1 else None

    def _mark(self, column: Column, tally: Tally) -> Style | None:
        if proven := self._proven(column, tally, _MARKS):
            return proven
        doubtful = tally.firsts.get("1,234") or tally.firsts.get("1.234")
        if doubtful is None:
            return None
        if column.style and column.delimiter == self.delimiter:
            return column.style
        # Where the comma is the decimal mark, files are split at semicolons.
        if self.delimiter == "," or (self.delimiter != ";" and "1,234" not in tally.counts):
            return "point"
        raise SnugfitError(
            f"Column {column.name!r} of {self.source} has {doubtful}, and nothing shows whether "
            "that mark is for decimals or thousands. Remove the thousands marks, or add a zero "
            "to the decimals."
        )

    def _order(self, column: Column, tally: Tally) -> Style | None:
        order = self._proven(column, tally, _ORDERS) or column.style
        if order is None and (doubtful := tally.firsts.get("either-first")):
            raise SnugfitError(
                f"Column {column.name!r} of {self.source} has {doubtful}, and nothing shows "
                "whether the day or the month comes first. Write its dates as 2024-01-31, or "
                "leave it out."
            )
        return order

    def _unit(self, column: Column, tally: Tally) -> str:
        # A bare number beside percentages might be a share or a percentage.
        units = [unit for unit in tally.units if unit or "%" in tally.units]
        if len(units) > 1:
            raise SnugfitError(
                f"Column {column.name!r} of {self.source} mixes units: {tally.units[units[0]]} "
                f"and {tally.units[units[1]]}. Use one unit throughout."
            )
        return units[0] if units else ""


def _first_year(column: Column, tally: Tally) -> int:
    """The century for two-digit years: they lie close together, and not all in the future."""
    if not (years := sorted(tally.short_years)):
        return column.first_year
    last, first = max(pairwise([*years, years[0] + 100]), key=lambda gap: gap[1] - gap[0])
    length, now = (last - first) % 100, date.today().year
    latest_start = now - length if BIRTH.search(column.name) else now + _YEARS_AHEAD
    return latest_start - (latest_start - first) % 100


def _shapes(columns: list[pl.Series], rows: pl.Series) -> pl.DataFrame:
    """For each column, shape and unit: the count, the first cell and the range of lengths."""
    text = trimmed(pl.concat([column.cast(pl.String) for column in columns], rechunk=True))
    index = pl.int_range(text.len(), eager=True)
    stacked = pl.DataFrame({"place": index // rows.len(), "index": index, "text": text})
    # Most cells are plain numbers, which need none of the slower patterns.
    plain = text.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    plain &= ~text.str.contains(rf"{_CODE}|^[-+]?[1-9][0-9]{{0,2}}\.[0-9]{{3}}$")
    point = pl.col("text").str.contains(".", literal=True)
    quick = _grouped(stacked.filter(plain).with_columns(point=point), "point")
    quick = quick.with_columns(
        shape=pl.when("point").then(pl.lit("point")).otherwise(pl.lit("whole")), unit=pl.lit("")
    )
    slow = _grouped(stacked.filter(~plain).drop_nulls(), "text")
    slow = _classified(slow.filter(~pl.col("text").str.to_lowercase().is_in(_SURE_BLANKS)))
    found = (
        pl.concat([quick, slow], how="diagonal")
        .group_by("place", "shape", "unit")
        .agg(pl.sum("count"), pl.min("index"), pl.min("shortest"), pl.max("longest"))
        .sort("index")
    )
    first = found["index"]
    return found.select(
        *("place", "shape", "unit", "count"),
        rows.gather(first % rows.len()).alias("row"),
        text.gather(first).alias("text"),
        *("shortest", "longest"),
    )


def _grouped(stacked: pl.DataFrame, key: str) -> pl.DataFrame:
    return (
        stacked.with_columns(length=pl.col("text").str.len_bytes())
        .group_by("place", key)
        .agg(pl.min("index"), count=pl.len(), shortest=pl.min("length"), longest=pl.max("length"))
    )


def _classified(distinct: pl.DataFrame) -> pl.DataFrame:
    """Add the shape of each distinct text, and a number's unit or a date's two-digit year."""
    text = distinct["text"]
    digits = bare(text)
    point, comma = fits(digits, "point"), fits(digits, "comma")
    infinite = text.cast(pl.Float64, strict=False).is_not_null() & ~point
    tests: dict[Shape, pl.Series] = {
        "blank-or-name": is_blank_word(text),
        "code": text.str.contains(_CODE),
        "1.234": point & comma & digits.str.contains(".", literal=True),
        "1,234": point & comma & digits.str.contains(",", literal=True),
        "whole": (point & comma) | infinite,
        "point": point,
        "comma": comma,
        "truth": text.str.to_lowercase().is_in(list(TRUTH_WORDS)),
        **_date_tests(text),
    }
    units = unit_of(text)
    if "date" in tests:
        units = short_years(text).fill_null(units)
    if text.str.contains(":", literal=True).any():
        tests["clock"] = parse_times_of_day(text).is_not_null()
        tests["duration"] = parse_durations(text).is_not_null()
    shapes = [pl.when(test).then(pl.lit(shape)) for shape, test in tests.items()]
    return distinct.with_columns(shape=pl.coalesce(*shapes, pl.lit("text")), unit=units)


def _date_tests(text: pl.Series) -> dict[Shape, pl.Series]:
    candidates = may_be_date(text)
    if not candidates.any():
        return {}
    text = text.set(~candidates, None)
    day_first, month_first = parse_dates(text, "day-first"), parse_dates(text, "month-first")
    return {
        "date": day_first == month_first,
        "either-first": day_first != month_first,
        "day-first": day_first.is_not_null(),
        "month-first": month_first.is_not_null(),
    }
