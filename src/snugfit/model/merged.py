"""The encoders of all an ensemble's folds as one, which computes each distinct input once.

The formulas are those of `data/encoding.py`. This file only lays their settings side by side.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from snugfit.data.encoding import clip_components, ramp, robust_scale, soft_clip
from snugfit.data.target_encoding import TargetEncoder
from snugfit.model.member import Preprocessor
from snugfit.records.arrays import Floats, Ints

_BLANK = 1.7320508075e300
"""Stands for NaN, so that a blank's flag is one more value to compare with. Nobody types it."""
_NARROW_RAMP = 1e-3
"""A ramp that is narrower than this share of its start needs float64."""


class _Distinct:
    """Collects the inputs of one sort, each as a row of settings, and keeps one of equal rows."""

    def __init__(self, width: int) -> None:
        self._width, self._places = width, dict[Hashable, int]()

    def __len__(self) -> int:
        return len(self._places)

    def add(self, *columns: Any) -> Ints:
        """Returns each row's position among the distinct ones."""
        rows = zip(*(column.tolist() for column in np.broadcast_arrays(*columns)), strict=True)
        return np.array([self._places.setdefault(row, len(self)) for row in rows], np.int64)

    def columns(self) -> list[Any]:
        """Where each input takes its value from, and then each setting as `[inputs, 1]`."""
        first, *rest = np.array(list(self._places), float).reshape(-1, self._width).T
        return [first.astype(np.int64), *(column[:, None].copy() for column in rest)]


class MergedEncoders:
    """For preprocessors of `features` features, none of them a bag."""

    inputs_of: dict[Preprocessor, tuple[Ints, Floats, Floats]]
    """Where each one's inputs are in `encode`'s result, and a factor and a shift that each still
    needs. A network's first layer takes those in, so that they cost nothing per row."""

    def __init__(self, preprocessors: Iterable[Preprocessor], features: int) -> None:
        encoders = {one: one.encoder for one in preprocessors if one.encoder}
        sources = self._merge_effects([one.effects for one in encoders], features)
        numbers, ones, ramps = _Distinct(5), _Distinct(2), _Distinct(3)
        own = {}
        for one, encoder in encoders.items():
            scaled = numbers.add(sources[one.effects][encoder.numbers], *encoder.scaling)
            flags = ones.add(encoder.flagged, _BLANK)
            hot = np.concatenate([flags, ones.add(encoder.hot_features, encoder.hot_values)])
            own[one] = scaled, ramps.add(scaled[encoder.binned], *encoder.ramps[:2]), hot
        self._numbers, self._ones = numbers.columns(), ones.columns()
        binned, start, width = ramps.columns()
        exact = np.float64 if (width < _NARROW_RAMP * abs(start)).any() else np.float32
        self._ramps = binned, start.astype(exact), width.astype(exact)

        whitened = {one: e.projection.T for one, e in encoders.items() if e.projection.shape[1]}
        parts = [(own[one][0], matrix[:, :-1], matrix[:, -1:]) for one, matrix in whitened.items()]
        self._whitening = [padded(same) for same in zip(*parts, strict=True)]
        first_ramp, self.inputs_of = len(numbers) + len(ones), {}
        for one, (scaled, climbed, hot) in own.items():
            if one in whitened:
                first = list(whitened).index(one) * self._whitening[2].shape[1]
                scaled = first_ramp + len(ramps) + first + np.arange(len(whitened[one]))
            places = np.concatenate([scaled, first_ramp + climbed, len(numbers) + hot])
            (_, width, mean), around = encoders[one].ramps, (len(scaled), len(hot))
            factor = np.pad(1 / width, around, constant_values=1)
            self.inputs_of[one] = places, factor, np.pad(-mean, around)

    def encode(self, features: Floats) -> Floats:
        """`[features, rows]` to float32 `[inputs, rows]`: numbers, ones, ramps and components."""
        hot, value = self._ones
        ones = np.where(np.isnan(features), _BLANK, features).take(hot, axis=0) == value
        if len(self._effects[0]):
            features = np.concatenate([features, self._looked_up(features)])
        sources, *scaling = self._numbers
        scaled = robust_scale(features.take(sources, axis=0), *scaling)
        short = np.minimum(np.maximum(scaled, -1e18), 1e18).astype(np.float32)
        parts = [soft_clip(short), ones.astype(np.float32)]

        binned, start, width = self._ramps
        if len(binned):
            values = (short if start.dtype == np.float32 else scaled).take(binned, axis=0)
            parts.append(ramp(values, start, width, values).astype(np.float32, copy=False))
        if self._whitening:
            whitened, projection, offset = self._whitening
            components = clip_components(projection @ scaled.take(whitened, axis=0) + offset)
            parts.append(components.reshape(offset.size, -1).astype(np.float32))
        return np.concatenate(parts)

    def _merge_effects(
        self, all_effects: Iterable[TargetEncoder | None], features: int
    ) -> dict[TargetEncoder | None, Ints]:
        """Put all their tables end to end. Returns where each encoder's features then are."""
        columns, table = _Distinct(3), list[float]()
        sources: dict[TargetEncoder | None, Ints] = {}
        for effects in dict.fromkeys(all_effects):
            sources[effects] = np.arange(features)
            for feature, values in effects.tables() if effects else ():
                at = columns.add([feature], len(table), len(values))
                sources[effects] = np.append(sources[effects], features + at)
                table += [*values.tolist(), 0]  # The 0 serves blanks and unlisted values.
        self._effects, self._table = columns.columns(), np.array(table, float)
        return sources

    def _looked_up(self, features: Floats) -> Any:
        """`[effects, rows]`: what the target encoders make of the categories."""
        sources, first, count = self._effects
        known = np.where(features >= 0, features, _BLANK).take(sources, axis=0)
        at: Any = (np.minimum(known, count) + first).astype(np.int64)
        return self._table.take(at) if isinstance(at, np.ndarray) else at.pick_from(self._table, 0)


def padded(arrays: Sequence[Any]) -> Any:
    """Stacked, with zeros after those that are smaller."""
    whole = np.zeros((len(arrays), *np.max([one.shape for one in arrays], axis=0)), arrays[0].dtype)
    for room, array in zip(whole, arrays, strict=True):
        room[tuple(map(slice, array.shape))] = array
    return whole
