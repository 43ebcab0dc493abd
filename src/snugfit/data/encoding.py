"""Turns features into a network's inputs, by what one fold's training rows show.

Every encoding one-hots the categories and flags the blanks. They differ in the numbers:

- `plain`: centred on the median, divided by the interquartile range, and softly clipped.
- `bins`: those, and a ramp from 0 to 1 across each quantile bin, so that steps are easy to learn.
  Where a small tree finds a threshold, a ramp spans just the gap between two training values.
- `whitened`: their principal components at equal scale, so that the small differences between
  nearly identical columns are easy to learn.

`lookups` is `plain`, to which the `Preprocessor` adds an input for every value and every n-gram.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from snugfit.data.columns.category import FEW_VALUES
from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.inputs import Inputs, Ramps, sparse_rows

Encoding = Literal["plain", "bins", "whitened", "lookups"]

MOST_ONE_HOT = 128
_ROWS_FOR_ONE_HOT = 50
"""In a category with many values, a value needs this many rows to get an input of its own. Rarer
ones would overfit, and are left to the target encoder."""
_FEW_ROWS_BINS, _MOST_BINS = 16, 32
_USUAL_NUMBERS = 24
"""More numbers get fewer bins each, down to two, so that the inputs hardly grow."""
_MOST_NUMBERS_TO_BIN = 1_000
_MOST_THRESHOLDS, _ROWS_FOR_TREE, _CELLS_FOR_TREE = 48, 25_000, 500_000
_BEYOND_CHANCE = 8
"""A threshold must explain as much of the target as so many average rows vary."""
_COMPONENTS = 24
_MOST_NUMBERS_TO_WHITEN = 5_000
_SOFT_CLIP = 3.0
_ROWS_TO_LEARN_FROM = 50_000
_CELLS_AT_ONCE, _LEAST_ROWS_AT_ONCE = 200_000, 256
"""So many cells stay in the processor's cache."""
_LOOKUP_OVERHEAD, _NUMBER_COST, _CATEGORY_COST = 24, 6, 4
"""The time that the compiled trainer takes for lookups, in units of one dense column: a fixed
part, and a part for each number or category."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """What one fold learned about the features. It holds only arrays, which a model file stores."""

    numbers: Ints
    """The features that are numbers and vary."""
    scaling: Floats
    """`[4, numbers]`: centre and scale, then the lowest and highest scaled value to let through."""
    flagged: Ints
    """The features that had blanks."""
    hot_features: Ints
    hot_values: Floats
    """For each one-hot input, its feature and the value at which it is 1."""
    binned: Ints
    """For each ramp, the position in `numbers` of the number that it rises with."""
    ramps: Floats
    """`[3, ramps]`: where each starts, its width and its mean."""
    projection: Floats
    """`[numbers + 1, components]`, the last row an offset; no components unless whitened."""

    def encode(self, features: Floats) -> Floats | Inputs:
        """`[rows, features]` to float32 `[rows, inputs]`, with lookups where those are faster.

        The columns are the numbers, the ramps, the flags and the categories. Which of them are
        lookups depends on the encoder alone, so it is the same for any rows.
        """
        blank = self._encode(features[:0])
        parts = [np.empty((len(features), part.shape[1]), part.dtype) for part in blank]
        step = max(_LEAST_ROWS_AT_ONCE, _CELLS_AT_ONCE // max(blank[0].shape[1], features.shape[1]))
        for start in range(0, len(features), step):
            rows = slice(start, start + step)
            for whole, part in zip(parts, self._encode(features[rows]), strict=True):
                whole[rows] = part

        dense, *lookups = parts
        if not lookups:
            return dense
        sparse = sparse_rows(lookups[0], len(self.flagged) + len(self.hot_values))
        if not lookups[1:]:
            return Inputs.of(sparse, dense)
        means = self.ramps[2].astype(np.float32)
        return Inputs(dense, Ramps(lookups[1], lookups[2], _run_starts(self.binned), means), sparse)

    def _encode(self, features: Floats) -> list[NDArray[Any]]:
        """The dense columns, followed by `_ones` and `_bins` if those are faster as lookups."""
        scaled = robust_scale(features[:, self.numbers], *self.scaling)
        if self.projection.shape[1]:
            numbers = clip_components(scaled @ self.projection[:-1] + self.projection[-1])
        else:
            numbers = soft_clip(scaled)
        if _pays_to_look_up(self.binned, _NUMBER_COST):
            return [numbers.astype(np.float32), self._ones(features), *self._bins(scaled)]
        start, width, mean = self.ramps
        dense = [numbers, ramp(scaled[:, self.binned], start, width) / width - mean]
        if _pays_to_look_up(self.hot_features, _CATEGORY_COST):
            return [np.concatenate(dense, axis=1, dtype=np.float32), self._ones(features)]
        flags, hot = np.isnan(features[:, self.flagged]), features[:, self.hot_features]
        return [np.concatenate([*dense, flags, hot == self.hot_values], axis=1, dtype=np.float32)]

    def _ones(self, features: Floats) -> Ints:
        """`[rows, flags + categories]`: the sparse column in which each has its 1, or else -1."""
        flags = len(self.flagged)
        columns = [np.where(np.isnan(features[:, self.flagged]), np.arange(flags), -1)]
        for first, stop in pairwise(_run_starts(self.hot_features)):
            listed, values = self.hot_values[first:stop], features[:, self.hot_features[first]]
            nearest = np.searchsorted(listed[:-1], values)
            columns.append(np.where(listed[nearest] == values, flags + first + nearest, -1))
        return np.column_stack(columns).astype(np.int32)

    def _bins(self, scaled: Floats) -> tuple[Ints, Floats]:
        """`[rows, binned numbers]` twice: the ramp that each value is on, and how far up it."""
        start, width, _ = self.ramps
        firsts = _run_starts(self.binned)
        values = scaled.T[self.binned[firsts[:-1]]]
        bins = np.empty(values.shape, np.intp)
        for at, (first, stop) in enumerate(pairwise(firsts)):
            # Among so few edges, counting is five times faster than a binary search.
            is_beyond = values[at] > start[first + 1 : stop, None]
            bins[at] = first + is_beyond.view(np.uint8).sum(axis=0, dtype=np.uint8)
        widths = width.take(bins)
        fractions = ramp(values, start.take(bins), widths, values) / widths
        return bins.T.astype(np.int32), fractions.T.astype(np.float32)


def learn_encoder(
    features: Floats,
    is_category: Mask,
    encoding: Encoding,
    held: Sequence[int] = (),
    goals: Floats | None = None,
) -> Encoder:
    """Learn from training rows. Features beyond the length of `is_category` are numbers.

    New values may lie half a range beyond the training range, but the `held` ones not above it.
    `goals` are the rows' targets as numbers, from which `bins` learns its thresholds.
    """
    sample = _sample(features)
    seen, is_category = (
        features[sample],
        np.pad(is_category, (0, features.shape[1] - len(is_category))),
    )
    lowest, lower, median, upper, highest = _quantiles(seen, 4)
    numbers = np.flatnonzero((highest > lowest) & ~is_category)
    span = highest - lowest
    # A column that is mostly one value has no interquartile range, so its other values set it.
    scale, flat = upper - lower, upper - lower <= 1e-9 * span
    away = np.abs(seen[:, flat] - median[flat])
    scale[flat] = _quantiles(np.where(away > 1e-9 * span[flat], away, np.nan), 2)[1]
    limits = np.array([lowest - span / 2, highest + span / 2]) - median
    limits[1, held] = (highest - median)[list(held)]
    scaling = np.array([median, scale, *limits])[:, numbers]
    scaling[2:] /= scaling[1]
    scaled = robust_scale(seen[:, numbers], *scaling)

    hot = [(at, value) for at in np.flatnonzero(is_category) for value in _repeated(seen[:, at])]
    to_bin = scaled if encoding == "bins" else scaled[:, :0]
    cuts: Floats = np.zeros((2, 0))
    if to_bin.size and goals is not None:
        cuts = _thresholds(np.hstack([scaled, np.nan_to_num(seen[:, is_category])]), goals[sample])
    binned, ramps = _ramps(to_bin, cuts)
    whiten = encoding == "whitened" and len(numbers) > 0
    return Encoder(
        numbers=numbers,
        scaling=scaling,
        flagged=np.flatnonzero(np.isnan(seen).any(axis=0) & ~np.isnan(seen).all(axis=0)),
        hot_features=np.array([at for at, _ in hot], np.int64),
        hot_values=np.array([value for _, value in hot], np.float64),
        binned=binned,
        ramps=ramps,
        projection=_whitening(scaled) if whiten else np.zeros((len(numbers) + 1, 0)),
    )


def extra_inputs(encoding: Encoding, numbers: int) -> int | None:
    """The most inputs that it has beyond those of `plain`; `None` if it is not worth trying."""
    if encoding == "bins":
        most = numbers * _bins(_ROWS_TO_LEARN_FROM, numbers) + 2 * _MOST_THRESHOLDS
        return most if 0 < numbers <= _MOST_NUMBERS_TO_BIN else None
    return 0 if 1 < numbers <= _MOST_NUMBERS_TO_WHITEN else None


# Training, the stacked ensemble and ONNX share the next four formulas, so they keep to the NumPy
# calls that `tracing.py` knows.


def robust_scale(
    values: Floats, centre: Floats, scale: Floats, low: Floats, high: Floats
) -> Floats:
    """`(values - centre) / scale`, kept between `low` and `high`, with 0 for a blank."""
    with np.errstate(over="ignore"):
        scaled = values - centre
        scaled /= scale
    scaled = np.minimum(np.maximum(scaled, low, out=scaled), high, out=scaled)
    return np.where(np.isnan(scaled), 0.0, scaled)


def ramp(values: Floats, start: Floats, width: Floats, out: Floats | None = None) -> Floats:
    """How far each value lies beyond `start`, from 0 to `width`. `out` is as in NumPy."""
    beyond = np.subtract(values, start, out=out)
    capped: Floats = np.minimum(np.maximum(beyond, 0, out=beyond), width, out=beyond)
    return capped


def soft_clip(values: Floats, widening: float = 1) -> Floats:
    """Nearly the value itself near 0, and never beyond 3 times `widening` on either side."""
    clipped: Floats = values / np.sqrt(values * values * (widening * _SOFT_CLIP) ** -2 + 1)
    return clipped


def clip_components(values: Floats) -> Floats:
    """A gentler `soft_clip` for whitened numbers."""
    return soft_clip(values, widening=2) * 0.75


def _run_starts(owners: Ints) -> Ints:
    """Where each run of equal values starts, and then where the last one ends."""
    return np.flatnonzero(np.diff(owners, prepend=-1, append=-1))


def _pays_to_look_up(owners: Ints, cost: int) -> bool:
    """Whether these columns, given by the feature that each comes from, are faster as lookups."""
    return len(owners) > _LOOKUP_OVERHEAD + cost * len(np.unique(owners))


def _sample(features: Floats) -> Ints | slice:
    """Enough rows for quantiles, among them each feature's lowest and highest."""
    if len(features) <= _ROWS_TO_LEARN_FROM:
        return slice(None)
    drawn = np.random.default_rng(0).choice(len(features), _ROWS_TO_LEARN_FROM, replace=False)
    ends = [(features == end.reduce(features)).argmax(axis=0) for end in (np.fmin, np.fmax)]
    return np.unique(np.concatenate([drawn, *ends]))


def _bins(rows: int, numbers: int) -> int:
    """How many bins each of so many numbers gets. More rows can fill finer ones."""
    most = min(max(math.isqrt(rows) // 2, _FEW_ROWS_BINS), _MOST_BINS)
    return min(max(most * _USUAL_NUMBERS // max(numbers, 1), 2), most)


def _quantiles(values: Floats, parts: int) -> Floats:
    """`[parts + 1, columns]`, ignoring blanks. NumPy's `nanquantile` goes a column at a time."""
    last = np.maximum(np.sum(~np.isnan(values), axis=0) - 1, 0)
    positions = np.linspace(0, 1, parts + 1)[:, None] * last
    ordered = np.sort(values, axis=0)
    below, above = (
        np.take_along_axis(ordered, rounded(positions).astype(np.intp), axis=0)
        for rounded in (np.floor, np.ceil)
    )
    return np.asarray(below + (above - below) * (positions % 1))


def _repeated(codes: Floats) -> Ints:
    """The listed categories that get an input each: the commonest of those that repeat."""
    counts = np.bincount(codes[codes >= 0].astype(np.intp))
    least = _ROWS_FOR_ONE_HOT if np.count_nonzero(counts) > FEW_VALUES else 2
    commonest = np.argsort(-counts, kind="stable")[:MOST_ONE_HOT]
    return np.sort(commonest[counts[commonest] >= least])


def _thresholds(values: Floats, goals: Floats) -> Floats:
    """`[2, thresholds]`: the columns and values at which a small tree parts the rows.

    A quantile bin would blur a sharp rule, such as a limit on age, across all of its rows.
    """
    from sklearn.tree import DecisionTreeRegressor  # Slow to import, and predicting needs none.

    step = math.ceil(max(len(values) / _ROWS_FOR_TREE, values.size / _CELLS_FOR_TREE))
    values, goals = values[::step].clip(-1e30, 1e30), goals[::step]
    goals = (goals - goals.mean(axis=0)) / (np.sqrt(goals.var(axis=0).sum()) or 1)
    tree = DecisionTreeRegressor(
        max_leaf_nodes=_MOST_THRESHOLDS + 1,
        min_samples_leaf=5,
        min_impurity_decrease=_BEYOND_CHANCE / goals.size,
        random_state=0,
    )
    nodes = tree.fit(values, goals).tree_
    return np.array([nodes.feature, nodes.threshold])


def _ramps(scaled: Floats, cuts: Floats) -> tuple[Ints, Floats]:
    """For each ramp, its column; and `[3, ramps]`: where it starts, its width and its mean."""
    bins, columns, ramps = _bins(*scaled.shape), [np.zeros(0, np.int64)], [np.zeros((3, 0))]
    for column, values in enumerate(scaled.T):
        distinct, counts = np.unique(values, return_counts=True)
        # A common value, such as 0, takes up one bin and leaves the others to the rest.
        capped = counts.clip(max=max(1, (len(values) - counts.max()) // bins))
        reached = np.cumsum(capped)
        places = np.searchsorted(reached, np.linspace(0, reached[-1], bins + 1))
        above = np.searchsorted(distinct, cuts[1, cuts[0] == column]).clip(1, len(distinct) - 1)
        edges = distinct[np.sort(np.concatenate([places, above - 1, above]))]
        edges = edges[np.diff(edges, prepend=-np.inf) > 1e-9]
        if len(edges) > 2:
            start, width = edges[:-1], np.diff(edges)
            mean = counts @ (ramp(distinct[:, None], start, width) / width) / len(values)
            columns.append(np.full(len(start), column))
            ramps.append(np.array([start, width, mean]))
    return np.concatenate(columns), np.hstack(ramps)


def _whitening(scaled: Floats) -> Floats:
    """`Encoder.projection`: onto the largest principal components, each with a variance of 1."""
    mean, spread = scaled.mean(axis=0), scaled.std(axis=0)
    standard = (scaled - mean) / (spread * np.sqrt(len(scaled)))
    _, sizes, directions = np.linalg.svd(standard, full_matrices=False)
    kept = min(_COMPONENTS, int(np.sum(sizes > 1e-5 * sizes[0])))
    projection = directions[:kept].T / sizes[:kept] / spread[:, None]
    return np.vstack([projection, -mean @ projection])
