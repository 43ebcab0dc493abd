"""A first pass over a source, which counts the shapes of each column's cells.

All columns of a block are stacked and classified together, so a wide table costs no more than a
long one with as many cells.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from snugfit.data.tables import numbers
from snugfit.data.tables.cells import TEXT_DTYPES, Block
from snugfit.data.tables.dates import may_be_date, parse_dates
from snugfit.data.tables.words import NO_LABEL, NOT_AVAILABLE, TRUTH_WORDS, is_blank_word, trimmed
from snugfit.records.errors import SnugfitError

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
    "truth",
    "blank-or-name",  # None
    "text",
]
NUMBERS: tuple[Shape, ...] = ("whole", "code", "point", "comma", "1.234", "1,234")
DATES: tuple[Shape, ...] = ("date", "day-first", "month-first", "either-first")
_SURE_BLANKS = (*NO_LABEL, *NOT_AVAILABLE)


@dataclass(frozen=True, order=True)
class Cell:
    row: int
    text: str

    def __str__(self) -> str:
        return f"{self.text[:60]!r} in row {self.row}"


@dataclass
class Tally:
    """One column's cells, without its blanks."""

    dtype: pl.DataType
    counts: dict[Shape, int] = field(default_factory=dict)
    firsts: dict[Shape, Cell] = field(default_factory=dict)
    units: dict[str, Cell] = field(default_factory=dict)
    lengths: set[int] = field(default_factory=set)
    named_blanks: bool = False
    """Some cells, such as `None`, are blanks among numbers but values among words."""

    def count(self, shapes: Collection[Shape]) -> int:
        return sum(self.counts.get(shape, 0) for shape in shapes)

    def first_besides(self, shapes: Collection[Shape]) -> Cell:
        return min(cell for shape, cell in self.firsts.items() if shape not in shapes)

    @property
    def total(self) -> int:
        return sum(self.counts.values())


def take_census(source: str, blocks: Iterator[Block]) -> dict[str, Tally]:
    """Only text is counted; another dtype speaks for itself."""
    tallies: dict[str, Tally] = {}
    for block in blocks:
        tallies = tallies or {column.name: Tally(column.dtype) for column in block.frame}
        texts = [column for column in block.frame if column.dtype in TEXT_DTYPES]
        if not texts:
            continue
        for place, shape, unit, count, row, text, *lengths in _shapes(texts, block.rows).rows():
            tally, cell = tallies[texts[place].name], Cell(row, text)
            if shape == "blank-or-name":
                tally.named_blanks = True
                continue
            tally.counts[shape] = tally.counts.get(shape, 0) + count
            tally.firsts[shape] = min(cell, tally.firsts.get(shape, cell))
            tally.lengths.update(lengths)
            if shape in NUMBERS:
                tally.units.setdefault(unit, cell)
    if not tallies:
        raise SnugfitError(f"There are no rows in {source}. A table needs at least one.")
    return tallies


def _shapes(columns: list[pl.Series], rows: pl.Series) -> pl.DataFrame:
    """For each column, shape and unit: the count, the first cell and the range of lengths."""
    text = trimmed(pl.concat([column.cast(pl.String) for column in columns], rechunk=True))
    index = pl.int_range(text.len(), eager=True)
    stacked = pl.DataFrame({"place": index // rows.len(), "index": index, "text": text})
    # Most cells are plain numbers, which need none of the slower patterns.
    plain = text.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    plain &= ~text.str.contains(r"^0[0-9]+$|^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$")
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
    text = distinct["text"]
    digits = numbers.bare(text)
    point, comma = numbers.fits(digits, "point"), numbers.fits(digits, "comma")
    infinite = text.cast(pl.Float64, strict=False).is_not_null() & ~point
    tests: dict[Shape, pl.Series] = {
        "blank-or-name": is_blank_word(text),
        "code": text.str.contains("^0[0-9]+$"),
        "1.234": point & comma & digits.str.contains(".", literal=True),
        "1,234": point & comma & digits.str.contains(",", literal=True),
        "whole": (point & comma) | infinite,
        "point": point,
        "comma": comma,
        "truth": text.str.to_lowercase().is_in(list(TRUTH_WORDS)),
        **_date_tests(text),
    }
    shapes = [pl.when(test).then(pl.lit(shape)) for shape, test in tests.items()]
    return distinct.with_columns(
        shape=pl.coalesce(*shapes, pl.lit("text")), unit=numbers.unit_of(text)
    )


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
