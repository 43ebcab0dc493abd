"""Typed columns as one matrix of numbers, which every fold's encoder then learns from.

Each kind of column says what its features are. Blanks are NaN. Nothing here is scaled: that is
learned per fold.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from snugfit.data.columns.base import UNLISTED, Bag, Column
from snugfit.data.columns.date import Date
from snugfit.data.columns.kinds import AnyColumn
from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.errors import counted, listing
from snugfit.records.summary import Notice

FAR = 3.0
"""A value is far outside the training range when it lies this many ranges beyond an end."""

_MOVED_ROWS, _MOVED_SHARE = 10, 0.5
_OTHER_UNIT = 3.0
"""Values this many times larger or smaller than all the usual ones suggest another unit."""


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Some rows' features. A bag's feature is a row number in its matrix, so that picking or
    shuffling rows needs no change to the matrix."""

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
    """The columns that a model uses, and where each one's features are in the matrix."""

    inputs: tuple[AnyColumn, ...]
    keys: tuple[int, ...] = ()
    """The features that name an entity, and so are expected to be new. The first is its key."""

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
        return np.array([flag for one in self.inputs for flag in one.is_category])

    @cached_property
    def held(self) -> list[int]:
        """The trends that are held at their last training value."""
        return [at for at, one in self.placed if isinstance(one, Date) and one.is_held]

    @cached_property
    def calendars(self) -> list[int]:
        """The trends of the dates that have the calendar's categories."""
        return [at for at, one in self.placed if isinstance(one, Date) and one.has_calendar]

    @cached_property
    def names(self) -> list[str]:
        return [one.name for one in self.inputs]

    @cached_property
    def placed(self) -> list[tuple[int, Column]]:
        """Each input with the position of its first feature."""
        return list(zip(self.firsts.tolist(), self.inputs, strict=True))

    @cached_property
    def parts(self) -> list[tuple[int, Column]]:
        """The position of each feature that is read from cells, with the column that reads it."""
        plain = [(first, one) for first, one in self.placed if not one.is_bag]
        return [pair for first, one in plain for pair in enumerate(one.parts, first)]

    def keyed(self, key: str, identifiers: Collection[str]) -> "Features":
        """With `keys`, if the column `key` is a listed input. `identifiers` only name entities."""
        if not (listed := [at for at, one in self.placed if one.name == key and one.is_listed]):
            return self
        named = [
            at for at, one in enumerate(self.inputs) if one.name in identifiers and not one.is_bag
        ]
        others = np.flatnonzero(np.isin(self.owners, named)).tolist()
        return replace(self, keys=tuple(dict.fromkeys(listed + others)))

    def with_inputs(self, inputs: tuple[AnyColumn, ...]) -> "Features":
        """The same columns, some of which may have gained features."""
        moves = Features(inputs).firsts - self.firsts
        return Features(inputs, tuple(at + int(moves[self.owners[at]]) for at in self.keys))

    def is_known(self, features: FeatureMatrix) -> Mask:
        """Which rows have a key that training saw."""
        return np.asarray(features.values[:, self.keys[0]] >= 0)

    def matrix(self, frame: pl.DataFrame) -> FeatureMatrix:
        """From typed columns."""
        values = np.empty((frame.height, len(self.owners)), order="F")
        for at, part in self.parts:
            values[:, at] = part.feature(frame.get_column(part.name)).to_numpy()
        return self.completed(values, frame.get_column)

    def completed(self, values: Floats, cells_of: Callable[[str], Any]) -> FeatureMatrix:
        """Add the derived features and the bags to `values`, in which the `parts` are filled in.

        `cells_of` gives the cells of a column by its name.
        """
        bags = []
        for at, one in self._incomplete:
            if one.is_bag:
                values[:, at] = np.arange(len(values))
                bags.append(one.bag(at, cells_of(one.name)))
            else:
                values[:, at + 1 : at + 1 + one.derived_count] = one.derived(values[None, :, at]).T
        return FeatureMatrix(values, tuple(bags))

    def surprises(self, features: FeatureMatrix) -> Ints:
        """`[6, inputs]`: how many cells are unlike the training rows', for `notices`.

        The counts are of new blanks, unlisted categories, far values, values below and above the
        usual range, and values of another size. The last three are counted only if they can matter.
        """
        values, (ends, unlisted, never_blank) = features.values[:, self.firsts], self._limits
        counts = np.zeros((6, len(self.inputs)), np.int64)
        found = [np.isnan(values), values == unlisted, (values < ends[0]) | (values > ends[1])]
        if len(values) >= _MOVED_ROWS or found[2].any():
            sizes = np.abs(values)
            found += [values < ends[2], values > ends[3], (sizes < ends[4]) | (sizes > ends[5])]
        # Packed, the cells are counted eight at a time.
        packed = np.packbits([cells.T for cells in found], axis=2)
        counts[: len(found)] = np.bitwise_count(packed).sum(axis=2)
        for bag in features.bags:
            counts[0, self.owners[bag.feature]] = bag.blanks
        counts[0] *= never_blank
        return counts

    @cached_property
    def _incomplete(self) -> list[tuple[int, Column]]:
        return [(at, one) for at, one in self.placed if one.is_bag or one.derived_count]

    @cached_property
    def _limits(self) -> tuple[Floats, Floats, Mask]:
        """For each input: `[6]` bounds of the values that are not far, the usual values and their
        sizes; the feature that means an unlisted category; and whether training had no blanks."""
        ends = np.tile([[-np.inf], [np.inf]], (3, len(self.inputs)))
        for at, one in enumerate(self.inputs):
            if not one.is_listed and not one.is_bag:
                reach = FAR * (one.high - one.low)
                ends[:2, at] = one.low - reach, one.high + reach
            if one.is_amount:
                ends[2:4, at] = low, high = one.usual or (one.low, one.high)
                ends[4:, at] = max(low, -high, 0) / _OTHER_UNIT, max(high, -low) * _OTHER_UNIT
        unlisted = np.where([one.is_listed for one in self.inputs], UNLISTED, np.nan)
        never_blank = ~np.array([one.had_blanks for one in self.inputs])
        named = self.owners[list(self.keys)]
        unlisted[named], never_blank[named] = np.nan, False
        return ends, unlisted, never_blank

    def notices(self, surprises: Ints, rows: int) -> Iterator[Notice]:
        """What to tell the user of so many rows, from the sum of their `surprises`."""
        for one, (blank, unlisted) in zip(self.inputs, surprises[:2].T.tolist(), strict=True):
            column = f"Column {one.name!r}"
            if blank:
                yield Notice(
                    "new-blanks",
                    f"{column} is blank in {counted(blank, 'row')}, and never was in training. "
                    "Those rows were predicted without it.",
                )
            if unlisted:
                yield Notice(
                    "new-categories",
                    f"{column} has, in {counted(unlisted, 'row')}, a category that training "
                    "never saw. Those rows were predicted as 'any other value'.",
                )
        if surprises[2:].any():
            yield from self._out_of_range(surprises, rows)

    def _out_of_range(self, surprises: Ints, rows: int) -> Iterator[Notice]:
        """One notice for all the columns that have moved or have far values, or none."""
        far, below, above, other_size = surprises[2:]
        outside, names = np.maximum(below, above), np.array(self.names, object)
        moved = (outside > _MOVED_SHARE * rows) & (rows >= _MOVED_ROWS)
        sentences = []
        if moved.any():
            at = outside.argmax()
            low, high = self._limits[0][2:4, at]
            side = f"below {low:g}" if below[at] > above[at] else f"above {high:g}"
            sentences.append(
                f"Column {names[at]!r} has moved: {outside[at] / rows:.0%} of these rows are "
                f"{side}, where at most 5% of the training rows were.{_also(names, moved, at)}"
            )
        if far.any():
            at = far.argmax()
            sentences.append(
                f"Column {names[at]!r} is far outside its training range in "
                f"{counted(int(far[at]), 'row')}.{_also(names, far > 0, at)} "
                "Such values are clipped."
            )
        resized = np.where(moved, other_size > _MOVED_SHARE * rows, (far > 0) & (other_size >= far))
        if resized.any():
            sentences.append(f"Check the unit of {listing(names[resized])}: the size has changed.")
        if sentences:
            yield Notice("moved" if moved.any() else "far-values", " ".join(sentences))


def _also(names: NDArray[np.object_], chosen: Mask, named: np.intp) -> str:
    others = [name for name in names[chosen] if name != names[named]]
    return f" The same goes for {listing(others)}." if others else ""
