"""Typed columns as one matrix of numbers, which every fold's encoder then learns from.

A number or boolean is one feature, a date is several, and a category is the position of its value
in a sorted list. Whole numbers that act as codes are both a category and a number. Free text is a
bag of n-grams. Blanks are NaN. Nothing here is scaled: that is learned per fold.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from snugfit.data.ngrams import count_ngrams, sparse_from_text
from snugfit.data.read.schema import Column
from snugfit.data.read.text import is_slip, spelling_key
from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.errors import counted
from snugfit.records.summary import Notice

UNLISTED = -1.0
"""The feature of a category that is not in the list."""
FAR = 3.0
"""A value is far outside the training range when it lies this many ranges beyond an end."""

_DAY = 86_400e6
_CYCLES_IN_DAYS = (365.2425, 7.0, 1.0)
_DATE_FEATURES = 1 + 2 * len(_CYCLES_IN_DAYS)
_CELLS_AT_ONCE = 4_000_000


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

    @property
    def owners(self) -> Ints:
        """For each feature, the position of its input."""
        return np.repeat(np.arange(len(self.inputs)), [one.width for one in self.inputs])

    @property
    def is_category(self) -> Mask:
        return np.array(
            [one.is_listed and not at for one in self.inputs for at in range(one.width)]
        )

    def matrix(self, frame: pl.DataFrame) -> FeatureMatrix:
        firsts = np.searchsorted(self.owners, np.arange(len(self.inputs))).tolist()
        bags = [
            _bag(at, one, frame) for at, one in zip(firsts, self.inputs, strict=True) if one.is_bag
        ]
        features = FeatureMatrix(matrix := np.empty((frame.height, len(self.owners))), tuple(bags))
        matrix[:, features.is_bag] = np.arange(frame.height)[:, None]
        listed = [one for one in self.inputs if one.is_listed]
        for at, one in zip(np.flatnonzero(self.is_category), listed, strict=True):
            matrix[:, at] = _positions(one.categories, as_text(frame[one.column.name])).to_numpy()
        parts = [part for one in self.inputs for part in _numbers_of(one.column)]
        named = [part.alias(str(at)) for at, part in enumerate(parts)]
        numbers = ~self.is_category & ~features.is_bag
        step = max(1, _CELLS_AT_ONCE // matrix.shape[1])
        for start in range(0, frame.height if parts else 0, step):
            matrix[start : start + step, numbers] = (
                frame.slice(start, step).select(named).to_numpy()
            )
        return features

    def surprises(self, frame: pl.DataFrame, matrix: Floats) -> Ints:
        """`[3, inputs]`: counts of new blanks, unlisted categories and far values."""
        values = matrix[:, np.searchsorted(self.owners, np.arange(len(self.inputs)))]
        low, high = np.array([(one.low, one.high) for one in self.inputs]).T
        listed = np.array([one.is_listed for one in self.inputs])
        far = np.maximum(low - values, values - high) > FAR * (high - low)
        found = (
            np.array(frame.null_count().rows()) * [not one.had_blanks for one in self.inputs],
            (values == UNLISTED) & listed,
            far & ~listed & [not one.is_bag for one in self.inputs],
        )
        return np.array([kind.sum(axis=0) for kind in found])

    def notices(self, surprises: Ints) -> Iterator[Notice]:
        for one, (blank, unlisted, far) in zip(self.inputs, surprises.T.tolist(), strict=True):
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


def as_number(column: Column) -> pl.Expr:
    """A number or boolean as a float, and a date as days since 1970."""
    values = pl.col(column.name)
    return values.dt.epoch("us") / _DAY if column.kind == "date" else values.cast(pl.Float64)


def _numbers_of(column: Column) -> list[pl.Expr]:
    if column.kind == "category":
        return []
    number = as_number(column)
    if column.kind != "date":
        return [number]
    angles = [number % days * (math.tau / days) for days in _CYCLES_IN_DAYS]
    # Rounded, so that dates a whole cycle apart give a constant, not magnified rounding error.
    return [number, *(wave.round(6) for angle in angles for wave in (angle.sin(), angle.cos()))]


def _bag(feature: int, one: Input, frame: pl.DataFrame) -> Bag:
    texts = frame[one.column.name]
    if one.ngrams:
        return Bag(feature, count_ngrams(texts, one.ngrams), is_text=True)
    return Bag(feature, sparse_from_text(texts, one.sparse_width), is_text=False)


def as_text(values: pl.Series) -> pl.Series:
    return values if values.dtype == pl.String else values.cast(pl.String).str.strip_suffix(".0")


def _positions(categories: tuple[str, ...], values: pl.Series) -> pl.Series:
    """`PARIS` finds a listed `Paris`, as it would have been merged with it in training."""
    listed = pl.Series(categories, dtype=pl.String)
    places = pl.int_range(len(listed), eager=True).cast(pl.Float64)
    positions = values.replace_strict(listed, places, default=UNLISTED, return_dtype=pl.Float64)
    unlisted = values.filter(positions == UNLISTED).drop_nulls().unique()
    if len(unlisted):
        alike = dict(zip(spelling_key(listed), places, strict=True))
        keys = zip(unlisted, spelling_key(unlisted), strict=True)
        if slips := {text: alike[key] for text, key in keys if key in alike and is_slip([text])}:
            found = values.replace_strict(slips, default=None, return_dtype=pl.Float64)
            positions = found.fill_null(positions)
    return positions.set(values.is_null(), None)
