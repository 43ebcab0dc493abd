"""Turns features into a network's inputs, by what one fold's training rows show.

Every encoding one-hots the categories and flags the blanks. They differ in the numbers:

- `plain`: centred on the median, divided by the interquartile range, and softly clipped.
- `bins`: those, and a ramp from 0 to 1 across each quantile bin, so that steps are easy to learn.
- `whitened`: their principal components at equal scale, so that the small differences between
  nearly identical columns are easy to learn.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from snugfit.records.arrays import Floats, Ints, Mask

Encoding = Literal["plain", "bins", "whitened"]

_MOST_BINS = 16
_USUAL_RAMPS = 384
"""Many numbers get fewer bins each, down to two, to stay near this many inputs."""
_MOST_NUMBERS_TO_BIN = 1_000
_COMPONENTS = 24
_MOST_NUMBERS_TO_WHITEN = 5_000
_SOFT_CLIP = 3.0
_ROWS_TO_LEARN_FROM = 50_000
_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True, eq=False)
class Encoder:
    """Flat arrays only, so that it is stored as it is."""

    numbers: Ints
    """The features that are numbers and vary."""
    scaling: Floats
    """`[4, numbers]`: centre and scale, then the lowest and highest scaled value to let through."""
    flagged: Ints
    """The features that had blanks."""
    hot_features: Ints
    hot_values: Floats
    binned: Ints
    """For each ramp, a position in `numbers`."""
    ramps: Floats
    """`[3, ramps]`: where each starts, its width and its mean."""
    projection: Floats
    """`[numbers + 1, components]`, the last row an offset; no components unless whitened."""

    def encode(self, features: Floats) -> Floats:
        """`[rows, features]` to float32 `[rows, inputs]`."""
        width = self._encode(features[:0]).shape[1]
        inputs = np.empty((len(features), width), np.float32)
        step = max(1, _CELLS_AT_ONCE // max(width, features.shape[1]))
        for start in range(0, len(features), step):
            inputs[start : start + step] = self._encode(features[start : start + step])
        return inputs

    def _encode(self, features: Floats) -> Floats:
        scaled = _scaled(features[:, self.numbers], self.scaling)
        if self.projection.shape[1]:
            numbers = 0.75 * _soft_clip(scaled @ self.projection[:-1] + self.projection[-1], 6.0)
        else:
            numbers = _soft_clip(scaled, _SOFT_CLIP)
        start, width, mean = self.ramps
        parts = (
            numbers,
            np.clip((scaled[:, self.binned] - start) / width, 0, 1) - mean,
            np.isnan(features[:, self.flagged]),
            features[:, self.hot_features] == self.hot_values,
        )
        return np.concatenate(parts, axis=1, dtype=np.float32)


def learn_encoder(features: Floats, is_category: Mask, rows: Ints, encoding: Encoding) -> Encoder:
    """Learn from `features[rows]` alone."""
    seen = _sample(features[rows])
    lowest, lower, median, upper, highest = _quantiles(seen, 4)
    numbers = np.flatnonzero((highest > lowest) & ~is_category)
    span = highest - lowest
    # A column that is mostly one value has no interquartile range.
    scale = np.where(upper - lower > 1e-9 * span, upper - lower, span / 2)
    limits = np.array([lowest - span / 2, highest + span / 2]) - median
    scaling = np.array([median, scale, *limits])[:, numbers]
    scaling[2:] /= scaling[1]
    scaled = _scaled(seen[:, numbers], scaling)

    hot = [(at, value) for at in np.flatnonzero(is_category) for value in _repeated(seen[:, at])]
    binned, ramps = _ramps(scaled if encoding == "bins" else scaled[:, :0])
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
    """At most how many inputs it adds to `plain`'s; `None` if it does not suit so many numbers."""
    if encoding == "bins":
        return numbers * _bins(numbers) if 0 < numbers <= _MOST_NUMBERS_TO_BIN else None
    return 0 if 1 < numbers <= _MOST_NUMBERS_TO_WHITEN else None


def _sample(features: Floats) -> Floats:
    """Enough rows for quantiles, among them each feature's lowest and highest."""
    if len(features) <= _ROWS_TO_LEARN_FROM:
        return features
    drawn = np.random.default_rng(0).choice(len(features), _ROWS_TO_LEARN_FROM, replace=False)
    ends = [(features == end.reduce(features)).argmax(axis=0) for end in (np.fmin, np.fmax)]
    return features.take(np.unique(np.concatenate([drawn, *ends])), axis=0)


def _bins(numbers: int) -> int:
    return min(max(_USUAL_RAMPS // max(numbers, 1), 2), _MOST_BINS)


def _scaled(numbers: Floats, scaling: Floats) -> Floats:
    """A blank becomes the median."""
    centre, scale, lowest, highest = scaling
    with np.errstate(over="ignore"):
        scaled: Floats = np.clip((numbers - centre) / scale, lowest, highest)
    scaled[np.isnan(scaled)] = 0
    return scaled


def _soft_clip(values: Floats, limit: float) -> Floats:
    return np.asarray(values / np.sqrt(1 + (values / limit) ** 2))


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
    """The listed categories that more than one row holds."""
    return np.flatnonzero(np.bincount(codes[codes >= 0].astype(np.intp)) > 1)


def _ramps(scaled: Floats) -> tuple[Ints, Floats]:
    edges = _quantiles(scaled, _bins(scaled.shape[1]))
    widths = np.diff(edges, axis=0)
    has_between = ((scaled > edges[0]) & (scaled < edges[-1])).any(axis=0)
    real = widths > 1e-9
    columns, bins = np.nonzero((real & has_between & (real.sum(axis=0) > 1)).T)
    start, width = edges[bins, columns], widths[bins, columns]
    mean = np.clip((scaled[:, columns] - start) / width, 0, 1).mean(axis=0)
    return columns, np.array([start, width, mean])


def _whitening(scaled: Floats) -> Floats:
    mean, spread = scaled.mean(axis=0), scaled.std(axis=0)
    standard = (scaled - mean) / (spread * np.sqrt(len(scaled)))
    _, sizes, directions = np.linalg.svd(standard, full_matrices=False)
    kept = min(_COMPONENTS, int(np.sum(sizes > 1e-5 * sizes[0])))
    projection = directions[:kept].T / sizes[:kept] / spread[:, None]
    return np.vstack([projection, -mean @ projection])
