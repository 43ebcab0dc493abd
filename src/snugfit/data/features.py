"""Typed columns as one matrix of numbers, which every fold's encoder then learns from.

A number or boolean is one feature, a date is several, and a category is the position of its value
in a sorted list. Blanks are NaN. Nothing here is scaled: that is learned per fold.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from snugfit.data.tables import words
from snugfit.data.tables.schema import Column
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

    @property
    def width(self) -> int:
        return _DATE_FEATURES if self.column.kind == "date" else 1


@dataclass(frozen=True)
class Features:
    inputs: tuple[Input, ...]

    @property
    def owners(self) -> Ints:
        """For each feature, the position of its input."""
        return np.repeat(np.arange(len(self.inputs)), [one.width for one in self.inputs])

    @property
    def is_category(self) -> Mask:
        return np.array([one.column.kind == "category" for one in self.inputs])[self.owners]

    def matrix(self, frame: pl.DataFrame) -> Floats:
        """`[rows, features]`"""
        matrix = np.empty((frame.height, len(self.owners)))
        listed = [one for one in self.inputs if one.column.kind == "category"]
        for at, one in zip(np.flatnonzero(self.is_category), listed, strict=True):
            matrix[:, at] = _positions(one.categories, frame[one.column.name]).to_numpy()
        parts = [part for one in self.inputs for part in _numbers_of(one.column)]
        named = [part.alias(str(at)) for at, part in enumerate(parts)]
        numbers, step = ~self.is_category, max(1, _CELLS_AT_ONCE // matrix.shape[1])
        for start in range(0, frame.height if parts else 0, step):
            matrix[start : start + step, numbers] = (
                frame.slice(start, step).select(named).to_numpy()
            )
        return matrix

    def surprises(self, matrix: Floats) -> Ints:
        """`[3, inputs]`: counts of new blanks, unlisted categories and far values."""
        values = matrix[:, np.searchsorted(self.owners, np.arange(len(self.inputs)))]
        low, high = np.array([(one.low, one.high) for one in self.inputs]).T
        listed = np.array([one.column.kind == "category" for one in self.inputs])
        far = np.maximum(low - values, values - high) > FAR * (high - low)
        new_blanks = np.isnan(values) & [not one.had_blanks for one in self.inputs]
        found = (new_blanks, (values == UNLISTED) & listed, far & ~listed)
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


def _positions(categories: tuple[str, ...], values: pl.Series) -> pl.Series:
    """`PARIS` finds a listed `Paris`, as it would have been merged with it in training."""
    listed, distinct = pl.Series(categories, dtype=pl.String), values.drop_nulls().unique()
    exact = {text: float(at) for at, text in enumerate(categories)}
    alike = dict(zip(words.spelling_key(listed), exact.values(), strict=True))
    found = [
        exact.get(text, alike.get(key, UNLISTED) if words.is_slip([text]) else UNLISTED)
        for text, key in zip(distinct, words.spelling_key(distinct), strict=True)
    ]
    return values.replace_strict(distinct, found, default=None, return_dtype=pl.Float64)
