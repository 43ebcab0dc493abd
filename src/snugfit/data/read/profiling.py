"""The first pass over a source: counting the shapes of each column's cells.

All columns of a block are stacked and classified together, so a wide table costs no more than a
long one with as many cells.
"""

import math
from collections import Counter

import polars as pl

from snugfit.data.columns.date import short_years
from snugfit.data.columns.kinds import KINDS
from snugfit.data.columns.number import CODE, MOST_UNITS, is_word, unit_of
from snugfit.data.columns.profile import DATES, NUMBERS, Cell, ColumnProfile, Shape, TableProfile
from snugfit.data.columns.values import NO_LABEL, NOT_AVAILABLE, TEXT_DTYPES, is_blank_word, trimmed
from snugfit.data.read.cells import Block

_SURE_BLANKS = (*NO_LABEL, *NOT_AVAILABLE)
_WHOLE = "^-?(?:0|[1-9][0-9]{0,15})$"
_WORDS = r"^[^0-9]*$|^[A-Za-z_]{4,}[0-9]*$"
_LONG_BLOCK = 1_000
"""In a block of fewer rows, checking a column of words by itself costs more than it saves."""


def add_block(table: TableProfile, block: Block) -> dict[int, pl.Series]:
    """Count a block's cells. Returns the columns of plain decimals alone as floats, by place."""
    table.forget_styles()
    texts, decimals = [], dict[int, pl.Series]()
    for place, column in enumerate(block.frame):
        if (cells := table.columns.get(column.name)) is None:
            cells = table.columns[column.name] = ColumnProfile(column.dtype)
        if column.dtype in (pl.Int64, pl.UInt64) and (column >= 10**16).any():
            cells.has_long_codes = True
        if column.name in table.labels:
            continue
        if cells.dtype == pl.String and (plain := _add_plain(cells, column)) is not None:
            decimals |= {place: plain} if cells.has_decimals else {}
        elif cells.dtype in TEXT_DTYPES:
            texts.append(column)
    shapes = _shapes(texts, block.rows).rows() if texts else []
    worded_texts: Counter[int] = Counter()
    for place, shape, unit, count, texts_seen, row, text, *lengths in shapes:
        cells, cell = table.columns[texts[place].name], Cell(row, text)
        if shape == "blank-or-name":
            cells.named_blanks = True
            continue
        cells.counts[shape] = cells.counts.get(shape, 0) + count
        cells.firsts[shape] = min(cell, cells.firsts.get(shape, cell))
        cells.lengths.update(lengths)
        if shape in NUMBERS:
            cells.units.setdefault(unit, cell)
            if unit and is_word(unit):
                cells.worded[shape] += count
                worded_texts[place] += texts_seen
                cells.worded_texts = max(cells.worded_texts, worded_texts[place])
        elif shape in DATES and unit.isdigit():
            cells.short_years.add(int(unit))
    return decimals


def _add_plain(cells: ColumnProfile, column: pl.Series) -> pl.Series | None:
    """Count the column in one step if it goes on with plain numbers or words, and return it.

    Decimals are returned as floats.
    """
    if cells.has_decimals:
        shape: Shape = "point"
        blanks, column = column.null_count(), column.cast(pl.Float64, strict=False)
        if column.null_count() > blanks or not math.isfinite(column.sum()):
            return None
    elif cells.counts.keys() == {"whole"} and cells.units.keys() == {""}:
        shape, lengths = "whole", column.str.len_bytes().drop_nulls().to_numpy()
        if not len(lengths) or not column.str.contains(_WHOLE).all():
            return None
        cells.lengths.update((int(lengths.min()), int(lengths.max())))
    elif cells.counts.keys() == {"text"} and column.len() >= _LONG_BLOCK:
        shape, distinct = "text", trimmed(column.unique().drop_nulls())
        if not (~is_blank_word(distinct) & distinct.str.contains(_WORDS)).all(ignore_nulls=False):
            return None
    else:
        return None
    cells.counts[shape] += column.count()
    return column


def _shapes(columns: list[pl.Series], rows: pl.Series) -> pl.DataFrame:
    """For each column, shape and unit: the cells, distinct texts, first cell and lengths."""
    text = trimmed(pl.concat([column.cast(pl.String) for column in columns], rechunk=True))
    index = pl.int_range(text.len(), eager=True)
    stacked = pl.DataFrame({"place": index // rows.len(), "index": index, "text": text})
    # Most cells are plain numbers, which need none of the slower patterns.
    plain = text.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    plain &= ~text.str.contains(rf"{CODE}|^[-+]?[1-9][0-9]{{0,2}}\.[0-9]{{3}}$")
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
        .agg(pl.sum("count"), pl.len(), pl.min("index"), pl.min("shortest"), pl.max("longest"))
        .sort("index")
    )
    first = found["index"]
    return found.select(
        *("place", "shape", "unit", "count", "len"),
        rows.gather(first % rows.len()).alias("row"),
        text.gather(first).alias("text"),
        *("shortest", "longest"),
    )


def _grouped(stacked: pl.DataFrame, key: str) -> pl.DataFrame:
    """For each column and value of `key`: the count, the first index and the range of lengths."""
    return (
        stacked.with_columns(length=pl.col("text").str.len_bytes())
        .group_by("place", key)
        .agg(pl.min("index"), count=pl.len(), shortest=pl.min("length"), longest=pl.max("length"))
    )


def _classified(distinct: pl.DataFrame) -> pl.DataFrame:
    """Add each distinct text's `shape`, and its `unit`: a number's, or a date's two-digit year."""
    text = distinct["text"]
    tests: dict[Shape, pl.Series] = {"blank-or-name": is_blank_word(text)}
    for kind in KINDS:
        tests |= kind.shape_tests(text)
    units = unit_of(text)
    if "date" in tests:  # The search for years is slow, so it gets the dates alone.
        units = short_years(text.set(~(tests["day-first"] | tests["month-first"]), None)).fill_null(
            units
        )
    shapes = [pl.when(test).then(pl.lit(shape)) for shape, test in tests.items()]
    found = distinct.with_columns(shape=pl.coalesce(*shapes, pl.lit("text")), unit=units)
    shape, unit = pl.col("shape"), pl.col("unit")
    is_number = shape.is_in(NUMBERS)
    # Addresses and the like would otherwise be counted street by street.
    too_many = unit.filter(is_number).n_unique().over("place") > MOST_UNITS
    is_text = (shape == "text") | (is_number & (unit != "") & too_many)
    return found.with_columns(
        shape=pl.when(is_text).then(pl.lit("text")).otherwise(shape),
        unit=pl.when(is_text).then(pl.lit("")).otherwise(unit),
    )
