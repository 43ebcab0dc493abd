"""Typed columns as one matrix of numbers, which every fold's encoder then learns from.

A number or boolean is one feature, a date is several, and a category is the position of its value
in a sorted list. Whole numbers that act as codes are both a category and a number. Free text is a
bag of n-grams. Blanks are NaN. Nothing here is scaled: that is learned per fold.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from snugfit.data.ngrams import count_ngrams, sparse_from_text
from snugfit.data.read.schema import Column
from snugfit.data.read.text import TRUTH_MARKS, as_number, is_slip, spelling_key
from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.errors import counted
from snugfit.records.summary import Notice

UNLISTED = -1.0
"""The feature of a category that is not in the list."""
FAR = 3.0
"""A value is far outside the training range when it lies this many ranges beyond an end."""

_MOVED_ROWS, _MOVED_SHARE = 10, 0.5
_CYCLES = np.repeat([365.2425, 7.0, 1.0], 2)[:, None]
_PHASES = np.tile([0, math.pi / 2], 3)[:, None]
_DATE_FEATURES = 1 + len(_CYCLES)


@dataclass(frozen=True)
class Input:
    """A column that the model uses, and what the rows that it was fitted on held."""

    column: Column
    had_blanks: bool
    categories: tuple[str, ...] = ()
    low: float = 0.0
    high: float = 0.0
    ngrams: tuple[str, ...] = ()
    """Of free text."""
    sparse_width: int = 0
    """Of a sparse matrix."""
    usual: tuple[float, float] | None = None
    """What holds nine in ten of a number's values."""

    @cached_property
    def places(self) -> dict[str, int]:
        """Of each category or n-gram in its list."""
        return {text: at for at, text in enumerate(self.categories or self.ngrams)}

    @cached_property
    def truths(self) -> dict[str, int]:
        """For categories such as `Y` and `N`, the place of each lower-case way to write them."""
        places = {TRUTH_MARKS.get(text.lower()): at for at, text in enumerate(self.categories)}
        if len(self.categories) > 3 or not {True, False} <= places.keys():
            return {}
        return {text: places[truth] for text, truth in TRUTH_MARKS.items()}

    def bag(self, feature: int, texts: pl.Series | Sequence[str | None]) -> "Bag":
        if self.sparse_width:
            matrix = sparse_from_text(pl.Series(texts), self.sparse_width)
            return Bag(feature, matrix, is_text=False)
        listed = list(texts)
        return Bag(feature, count_ngrams(listed, self.places), True, listed.count(None))

    @property
    def is_bag(self) -> bool:
        return bool(self.ngrams or self.sparse_width)

    @property
    def width(self) -> int:
        numbers = {"category": 0, "date": _DATE_FEATURES}.get(self.column.kind, 1)
        return self.is_listed + self.is_bag + numbers

    @property
    def is_listed(self) -> bool:
        """Whether its first feature is a category's position."""
        return (self.column.kind == "category" and not self.is_bag) or bool(self.categories)


class Bag(NamedTuple):
    """A text's n-grams, or a sparse matrix."""

    feature: int
    matrix: Any
    """A `csr_array`."""
    is_text: bool
    blanks: int = 0


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Some rows' features. A bag's feature is a row of its matrix, so it moves like any other."""

    values: Floats
    """`[rows, features]`"""
    bags: tuple[Bag, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Ints | slice) -> "FeatureMatrix":
        return replace(self, values=self.values[rows])

    @property
    def is_bag(self) -> Mask:
        return np.isin(np.arange(self.values.shape[1]), [bag.feature for bag in self.bags])

    def without_bags(self) -> Floats:
        """The values, with 0 for each bag's feature."""
        return np.where(self.is_bag, 0, self.values) if self.bags else self.values

    def bags_of_rows(self) -> list[Bag]:
        """The bags, each with a row of its matrix for each of these rows."""
        places = (self.values[:, bag.feature].astype(np.intp) for bag in self.bags)
        return [
            bag._replace(matrix=bag.matrix[rows])
            for bag, rows in zip(self.bags, places, strict=True)
        ]


@dataclass(frozen=True)
class Features:
    inputs: tuple[Input, ...]

    @cached_property
    def owners(self) -> Ints:
        """For each feature, the position of its input."""
        return np.repeat(np.arange(len(self.inputs)), [one.width for one in self.inputs])

    @cached_property
    def firsts(self) -> Ints:
        """For each input, the position of its first feature."""
        return np.searchsorted(self.owners, np.arange(len(self.inputs)))

    @cached_property
    def is_category(self) -> Mask:
        return np.array(
            [one.is_listed and not at for one in self.inputs for at in range(one.width)]
        )

    @cached_property
    def names(self) -> list[str]:
        return [one.column.name for one in self.inputs]

    def matrix(self, frame: pl.DataFrame) -> FeatureMatrix:
        """From typed columns."""
        values, bags = np.empty((frame.height, len(self.owners)), order="F"), []
        for at, one in zip(self.firsts.tolist(), self.inputs, strict=True):
            column = frame.get_column(one.column.name)
            if one.is_bag:
                bags.append(one.bag(at, column))
            elif one.is_listed:
                values[:, at] = _positions(one, as_text(column)).to_numpy()
            if one.column.kind != "category":
                values[:, at + one.is_listed] = as_number(column).to_numpy()
        return self.completed(values, bags)

    def completed(self, values: Floats, bags: Sequence[Bag] = ()) -> FeatureMatrix:
        """Fills in the features that follow from the rest: the dates' cycles and the bags' rows."""
        for at in self._dates:
            values[:, at + 1 : at + _DATE_FEATURES] = date_cycles(values[None, :, at]).T
        for bag in bags:
            values[:, bag.feature] = np.arange(len(values))
        return FeatureMatrix(values, tuple(bags))

    def surprises(self, features: FeatureMatrix) -> Ints:
        """`[5, inputs]`: counts of new blanks, unlisted categories, far values, and of values below
        and above the usual ones. The last two are 0 among a few rows."""
        values, (ends, unlisted, never_blank) = features.values[:, self.firsts], self._limits
        counts = np.zeros((5, len(self.inputs)), np.int64)
        found = [np.isnan(values), values == unlisted, (values < ends[0]) | (values > ends[1])]
        if len(values) >= _MOVED_ROWS:
            found += [values < ends[2], values > ends[3]]
        counts[: len(found)] = np.array(found).sum(axis=1)
        for bag in features.bags:
            counts[0, self.owners[bag.feature]] = bag.blanks
        counts[0] *= never_blank
        return counts

    @cached_property
    def _dates(self) -> list[int]:
        pairs = zip(self.firsts.tolist(), self.inputs, strict=True)
        return [at for at, one in pairs if one.column.kind == "date"]

    @cached_property
    def _limits(self) -> tuple[Floats, Floats, Mask]:
        """For each input: where far and unusual values begin, its unlisted value, and if it had no
        blanks."""
        ends = np.tile([[-np.inf], [np.inf]], (2, len(self.inputs)))
        for at, one in enumerate(self.inputs):
            if not one.is_listed and not one.is_bag:
                reach = FAR * (one.high - one.low)
                ends[:2, at] = one.low - reach, one.high + reach
            if not one.is_listed and one.column.kind == "number":  # Dates are meant to move on.
                ends[2:, at] = one.usual or (one.low, one.high)
        unlisted = np.where([one.is_listed for one in self.inputs], UNLISTED, np.nan)
        return ends, unlisted, ~np.array([one.had_blanks for one in self.inputs])

    def notices(self, surprises: Ints, rows: int) -> Iterator[Notice]:
        for one, counts in zip(self.inputs, surprises.T.tolist(), strict=True):
            blank, unlisted, far, below, above = counts
            column = f"Column {one.column.name!r}"
            if blank:
                yield Notice(
                    "new-blanks",
                    f"{column} is blank in {counted(blank, 'row')}, and never was in training. "
                    "Those rows were predicted without it.",
                )
            if unlisted:
                yield Notice(
                    "new-categories",
                    f"{column} has, in {counted(unlisted, 'row')}, a category that was new or "
                    "rare in training. Those rows were predicted as 'any other value'.",
                )
            if far:
                yield Notice(
                    "far-values",
                    f"{column} is far outside its training range in {counted(far, 'row')}. "
                    "Such values are clipped; check their unit.",
                )
            elif max(below, above) > _MOVED_SHARE * rows:
                low, high = one.usual or (one.low, one.high)
                side = f"below {low:g}" if below > above else f"above {high:g}"
                yield Notice(
                    "moved",
                    f"{column} has moved: {max(below, above) / rows:.0%} of these rows are {side}, "
                    "where at most 5% of the training rows were. Check its unit.",
                )


def date_cycles(days: Floats) -> Floats:
    """`[1, rows]` to `[6, rows]`: the sine and cosine of the time of year, week and day."""
    angles = days % _CYCLES * (math.tau / _CYCLES) + _PHASES
    # Rounded, so that dates a whole cycle apart give a constant, not magnified rounding error.
    cycles: Floats = np.rint(np.sin(angles) * 1e6) / 1e6
    return cycles


def as_text(values: pl.Series) -> pl.Series:
    return values if values.dtype == pl.String else values.cast(pl.String).str.strip_suffix(".0")


def _positions(one: Input, values: pl.Series) -> pl.Series:
    """`PARIS` finds a listed `Paris`, as it would have been merged with it in training."""
    listed = pl.Series(one.categories, dtype=pl.String)
    places = pl.int_range(len(listed), eager=True).cast(pl.Float64)
    positions = values.replace_strict(listed, places, default=UNLISTED, return_dtype=pl.Float64)
    unlisted = values.filter(positions == UNLISTED).drop_nulls().unique()
    if len(unlisted):
        alike = dict(zip(spelling_key(listed), places, strict=True))
        keys = dict(zip(unlisted, spelling_key(unlisted), strict=True))
        slips = {text: alike[key] for text, key in keys.items() if key in alike and is_slip([text])}
        slips |= {text: float(one.truths[key]) for text, key in keys.items() if key in one.truths}
        if slips:
            found = values.replace_strict(slips, default=None, return_dtype=pl.Float64)
            positions = found.fill_null(positions)
    return positions.set(values.is_null(), None)
