"""The one test: is a cheap model clearly worse on rows held out one way than another?

The model is made to profit from any leak that a network could find. It is a ridge regression, to
which it adds the errors of the training rows that are nearest, share a key, or are close in time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from snugfit.records.arrays import Floats, Ints, Mask

Folds = list[tuple[Mask, Mask]]
"""For each fold, the rows that train and the rows that are held out."""

STANDARD_ERRORS = 3.0
_NEGLIGIBLE = 0.01
"""A gap below this share of the target's variance is a ratio of two tiny losses, and no finding."""
_GROUP_FOLDS = 10
_PENALTIES = np.geomspace(0.3, 3_000, 9)
_NEAREST, _ADJACENT, _SHRINKAGES = (2, 8), (2, 16), (0.1, 3)


@dataclass(frozen=True, eq=False)
class Axis:
    """Something that the model can see, along which rows may be alike: a key, or the time."""

    values: Floats | Ints
    is_ordered: bool
    """Whether the next value may say something about this one."""


@dataclass(frozen=True)
class Gap:
    """How much worse the held-out rows are one way than the other, as shares of the variance."""

    loss: float
    """Of the harder way."""
    size: float
    standard_error: float

    def is_clear(self, margin: float) -> bool:
        """Whether it is no luck, and at least this share of the loss or half the seeming skill."""
        seeming_skill = 1 - (self.loss - self.size)
        enough = min(margin * self.loss, max(seeming_skill / 2, _NEGLIGIBLE))
        is_real = self.size > max(_NEGLIGIBLE, STANDARD_ERRORS * self.standard_error)
        return is_real and self.size - 2 * self.standard_error > enough


class CheapModel:
    def __init__(self, features: Floats, neighbours: Sequence[Ints], goals: Floats) -> None:
        """`goals` is the target, `[rows, outputs]`. Each of `neighbours` is from `nearest`."""
        ones = np.full((len(goals), 1), 100.0)  # So large that its weight is hardly penalized.
        self._features = np.hstack([features, ones], dtype=np.float64)
        self._neighbours, self._goals = neighbours, goals - goals.mean(axis=0)
        self._gram = self._features.T @ self._features
        self._penalty = self._best_penalty()

    def gap(self, harder: Folds, easier: Folds, axes: Sequence[Axis], clusters: Ints) -> Gap:
        """On the rows that `harder` holds out. Rows of one cluster count as one for the error."""
        judged = np.any([held_out for _, held_out in harder], axis=0)
        worse, better = (self._losses(folds, axes, judged) for folds in (harder, easier))
        change = worse - better
        pulls = np.bincount(clusters[judged], change - change.mean()) / len(change)
        variance = np.sum(self._goals**2) / len(self._goals) or 1.0
        return Gap(
            *(float(one / variance) for one in (worse.mean(), change.mean(), np.linalg.norm(pulls)))
        )

    def _losses(self, folds: Folds, axes: Sequence[Axis], judged: Mask) -> Floats:
        """The squared error of each judged row, when it is held out as `folds` say."""
        rows, errors, clues = [], [], []
        orders = [np.argsort(axis.values, kind="stable") for axis in axes]
        for train, held_out in folds:
            rows.append(own := np.flatnonzero(held_out & judged))
            left = self._goals - self._features @ self._fit(train)
            found = [clue for near in self._neighbours for clue in _nearby(near[own], train, left)]
            for axis, order in zip(axes, orders, strict=True):
                found += _along(axis, order[train[order]], own, left)
            errors.append(left[own])
            clues.append(np.stack(found, axis=-1))
        error, clue = np.vstack(errors), np.vstack(clues)
        # The same few weights for all rows say how far each clue is to be trusted.
        flat = clue.reshape(error.size, -1)
        trust = np.linalg.lstsq(flat.T @ flat, flat.T @ error.ravel(), rcond=1e-8)[0]
        losses = np.sum((error - clue @ trust) ** 2, axis=1)
        return np.asarray(losses[np.argsort(np.concatenate(rows))])

    def _fit(self, train: Mask) -> Floats:
        rest = self._features[~train]
        gram = self._gram - rest.T @ rest + self._penalty * np.eye(len(self._gram))
        return np.linalg.solve(gram, self._features.T @ (self._goals * train[:, None]))

    def _best_penalty(self) -> float:
        """By generalized cross-validation, which needs no further fits."""
        sizes, directions = np.linalg.eigh(self._gram)
        reach = np.sum((directions.T @ (self._features.T @ self._goals)) ** 2, axis=1)
        shrunk = 1 / (sizes + _PENALTIES[:, None])
        errors = np.sum(self._goals**2) - (2 * shrunk - sizes * shrunk**2) @ reach
        return float(_PENALTIES[np.argmin(errors / (len(self._goals) - shrunk @ sizes) ** 2)])


def by_group(groups: Ints, count: int = _GROUP_FOLDS) -> Folds:
    """Folds of whole groups. Each goes where its first row would, so few rows move with them."""
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    folds = np.random.default_rng(0).permutation(len(groups))[firsts][places] % count
    return [(folds != fold, folds == fold) for fold in range(count)]


def forward(times: Floats) -> Folds:
    """The last two quarters of the time, each after the half of the rows that precedes it."""
    starts = [*np.quantile(times, [0, 0.25, 0.5, 0.75], method="nearest"), np.inf]
    return [
        (
            (times >= starts[at - 2]) & (times < starts[at]),
            (times >= starts[at]) & (times < starts[at + 1]),
        )
        for at in (2, 3)
    ]


def _nearby(neighbours: Ints, train: Mask, errors: Floats) -> Iterator[Floats]:
    """The mean error of the nearest few training rows."""
    rank = np.where(train[neighbours], train[neighbours].cumsum(axis=1), np.inf)
    theirs = errors[neighbours]
    for count in _NEAREST:
        yield np.einsum("rn,rno->ro", (rank <= count) / count, theirs)


def _along(axis: Axis, train: Ints, rows: Ints, errors: Floats) -> Iterator[Floats]:
    """The mean error of the training rows with each row's value, and of those on either side.

    `train` is in the order of the axis.
    """
    sums = np.vstack([np.zeros(errors.shape[1]), errors[train].cumsum(axis=0)])
    known, own = axis.values[train], axis.values[rows]
    first, stop = np.searchsorted(known, own), np.searchsorted(known, own, side="right")
    for shrinkage in _SHRINKAGES:
        yield (sums[stop] - sums[first]) / (stop - first + shrinkage)[:, None]
    # Beyond the ends, all rows would get one clue, and its weight could then fit any shift.
    is_inside = (stop > 0) & (first < len(train))
    for reach in _ADJACENT if axis.is_ordered else ():
        low, high = np.maximum(first - reach, 0), np.minimum(stop + reach, len(train))
        yield (sums[high] - sums[low]) * (is_inside / np.maximum(high - low, 1))[:, None]
