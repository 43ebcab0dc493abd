"""A whole ensemble as a hundred array operations, in place of a thousand.

Each input that any encoder makes is computed once, and the networks of one shape are multiplied as
one stack. Arrays have a column per row, so that picking inputs copies whole runs of memory. The
same code is traced into an ONNX graph, so it keeps to the NumPy calls that `tracing.py` knows.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from snugfit.data.encoding import clip_components, soft_clip
from snugfit.data.target_encoding import TargetEncoder
from snugfit.records.arrays import Floats, Ints
from snugfit.records.network import Layer, Network, activate
from snugfit.records.recipe import Activation
from snugfit.tasks import Regression

if TYPE_CHECKING:
    from snugfit.model.ensemble import Ensemble, Preprocessor

_BLANK = 1e300
"""Stands for NaN, so that a blank's flag is one more value to compare with."""
_NARROW_RAMP = 1e-3
"""Relative to where it starts. A narrower ramp needs float64."""
_CACHED_VALUES = 1_000_000


class _Distinct:
    """Numbers the distinct rows of settings that it is given."""

    def __init__(self, width: int) -> None:
        self._width, self._places = width, dict[Hashable, int]()

    def __len__(self) -> int:
        return len(self._places)

    def add(self, *columns: Any) -> Ints:
        rows = zip(*(column.tolist() for column in np.broadcast_arrays(*columns)), strict=True)
        return np.array([self._places.setdefault(row, len(self)) for row in rows], np.int64)

    def columns(self) -> list[Any]:
        """The first is a position to take from. Each other is `[rows, 1]`."""
        first, *rest = np.array(list(self._places), float).reshape(-1, self._width).T
        return [first.astype(np.int64), *(column[:, None].copy() for column in rest)]


@dataclass(frozen=True, eq=False)
class _Stack:
    inputs: Ints
    """`[networks, inputs]`: where each is among all the inputs. Spare ones have no weight."""
    layers: list[Layer]
    """`[networks, outputs, inputs]` and `[networks, outputs, 1]`"""
    activation: Activation


class StackedEnsemble:
    """For built-in networks on `features` features, none of them a bag."""

    def __init__(self, ensemble: "Ensemble", features: int) -> None:
        self._task, groups = ensemble.task, ensemble.by_preprocessor()
        sources = self._plan_effects([one.effects for one in groups], features)
        inputs = self._plan_inputs(list(groups), sources)
        alike = defaultdict(list)
        for member in ensemble.members:
            alike[
                member.recipe.hidden, member.recipe.activation, _kind(member.preprocessor)
            ].append(member)
        self._stacks = [
            _stack([(member.fitted, *inputs[member.preprocessor]) for member in members])
            for members in alike.values()
        ]
        settings = [
            (member.share, *vars(member.preprocessor.target_scale).values())
            for members in alike.values()
            for member in members
        ]
        self._shares, *self._units = np.array(settings).T[:, :, None, None]
        self._rest = max(0.0, 1 - self._shares.sum()) * ensemble.constant.T
        widest = max(stack.inputs.size for stack in self._stacks)
        self.rows_at_once = int(np.clip(_CACHED_VALUES // max(widest, 1), 32, 512))

    def predictions(self, features: Floats, precise: bool = False) -> Floats:
        """`[features, rows]` to `[classes or 1, rows]`; in float64 if `precise`."""
        inputs, outputs = self._inputs(features), []
        if precise:
            inputs = inputs.astype(np.float64)
        for stack in self._stacks:
            values = inputs.take(stack.inputs, axis=0)
            for depth, (weight, bias) in enumerate(stack.layers):
                values = weight @ (activate(values, stack.activation) if depth else values)
                values += bias
            outputs.append(values)
        own = self._task.predictions(np.concatenate(outputs))
        if isinstance(self._task, Regression):
            centre, scale, low, high = self._units
            own = np.minimum(np.maximum(own * scale + centre, low), high)
        total: Floats = (own * self._shares).sum(axis=0) + self._rest
        return total

    def _inputs(self, features: Floats) -> Floats:
        """float32 `[inputs, rows]`: the numbers, the ones, the ramps and the components."""
        is_blank = np.isnan(features)
        hot, value = self._ones
        ones = np.where(is_blank, _BLANK, features).take(hot, axis=0) == value
        if self._effects:
            known = np.where(features >= 0, features, _BLANK)
            found = [_looked_up(table, known.take(at, axis=0)) for at, table in self._effects]
            features = np.concatenate([features, *found])
        sources, centre, factor, lowest, highest = self._numbers
        scaled = features.take(sources, axis=0)
        scaled -= centre
        scaled *= factor
        scaled = np.where(np.isnan(scaled), 0.0, np.minimum(np.maximum(scaled, lowest), highest))
        short = np.minimum(np.maximum(scaled, -1e18), 1e18).astype(np.float32)
        parts = [soft_clip(short), ones.astype(np.float32)]

        binned, start, width = self._ramps
        if len(binned):
            ramps = (short if start.dtype == np.float32 else scaled).take(binned, axis=0)
            ramps -= start
            ramps = np.minimum(np.maximum(ramps, 0, out=ramps), width, out=ramps)
            parts.append(ramps.astype(np.float32, copy=False))
        if self._whitening:
            whitened, projection, offset = self._whitening
            components = clip_components(projection @ scaled.take(whitened, axis=0) + offset)
            parts.append(components.reshape(offset.size, -1).astype(np.float32))
        return np.concatenate(parts)

    def _plan_effects(
        self, all_effects: Iterable[TargetEncoder | None], features: int
    ) -> dict[TargetEncoder | None, Ints]:
        """Makes a table for each category. Returns where each encoder's features then are."""
        rows: dict[int, list[tuple[tuple[TargetEncoder, int, int], Floats]]] = defaultdict(list)
        distinct = list(dict.fromkeys(filter(None, all_effects)))
        for effects in distinct:
            for at, feature in enumerate(effects.categories.tolist()):
                own = slice(*effects.starts[at : at + 2])
                rows[feature] += [((effects, 0, at), row) for row in effects.weights[own].T]
                rows[feature].append(((effects, 1, at), effects.scales[own]))
        self._effects = [
            # The last column, which is all 0, serves any other value.
            (
                np.array(feature),
                np.pad(_padded([row.astype(float) for _, row in own]), ((0, 0), (0, 1))),
            )
            for feature, own in rows.items()
        ]
        keys = [key for own in rows.values() for key, _ in own]
        places: dict[TargetEncoder | None, Ints] = {None: np.arange(features)}
        for effects in distinct:
            ranked = sorted((key[1:], at) for at, key in enumerate(keys) if key[0] is effects)
            places[effects] = np.array([*range(features), *(features + at for _, at in ranked)])
        return places

    def _plan_inputs(
        self, preprocessors: Sequence["Preprocessor"], sources: dict[TargetEncoder | None, Ints]
    ) -> dict["Preprocessor", tuple[Ints, Floats]]:
        """For each, where its inputs are, and `[2, inputs]`: a factor and a shift for each."""
        numbers, ones, ramps = _Distinct(5), _Distinct(2), _Distinct(3)
        own, whitened = {}, []
        for one in preprocessors:
            encoder = one.encoder
            assert encoder
            centre, scale, lowest, highest = encoder.scaling
            source = sources[one.effects]
            scaled = numbers.add(source[encoder.numbers], centre, 1 / scale, lowest, highest)
            flags = ones.add(encoder.flagged, _BLANK)
            hot = np.concatenate([flags, ones.add(encoder.hot_features, encoder.hot_values)])
            own[one] = encoder, scaled, ramps.add(scaled[encoder.binned], *encoder.ramps[:2]), hot
            whitened += [one] if encoder.projection.shape[1] else []
        self._numbers, self._ones = numbers.columns(), ones.columns()
        binned, start, width = ramps.columns()
        exact = np.float64 if (width < _NARROW_RAMP * abs(start)).any() else np.float32
        self._ramps = binned, start.astype(exact), width.astype(exact)

        self._whitening, first_ramp = None, len(numbers) + len(ones)
        if whitened:
            projections = [own[one][0].projection.T for one in whitened]
            self._whitening = (
                _padded([own[one][1] for one in whitened]),
                _padded([matrix[:, :-1] for matrix in projections]),
                _padded([matrix[:, -1:] for matrix in projections]),
            )
        found = {}
        for one, (encoder, scaled, climbed, hot) in own.items():
            if self._whitening and one in whitened:
                first = first_ramp + len(ramps) + whitened.index(one) * self._whitening[2].shape[1]
                scaled = first + np.arange(encoder.projection.shape[1])
            places = np.concatenate([scaled, first_ramp + climbed, len(numbers) + hot])
            linear = np.repeat([[1.0], [0.0]], len(places), axis=1)
            linear[:, len(scaled) :][:, : len(climbed)] = 1 / encoder.ramps[1], -encoder.ramps[2]
            found[one] = places, linear
        return found


def _looked_up(table: Floats, positions: Any) -> Any:
    places = np.minimum(positions, table.shape[1] - 1).astype(np.int64)
    return table.take(places, 1) if isinstance(places, np.ndarray) else places.pick_from(table, 1)


def _kind(preprocessor: "Preprocessor") -> bool:
    """Networks with bins have many more inputs, which the others would be padded to."""
    return bool(preprocessor.encoder and len(preprocessor.encoder.binned))


def _stack(members: Sequence[tuple[Any, Ints, Floats]]) -> _Stack:
    networks: list[Network] = []
    for network, _, (factor, shift) in members:
        (weight, bias), *later = network.layers
        first = factor[:, None] * weight, bias + shift @ weight
        networks.append(Network([first, *later], network.activation))
    layers: list[Layer] = [
        (
            _padded([weight.T for weight, _ in same]).astype(np.float32),
            np.array([bias[:, None] for _, bias in same], np.float32),
        )
        for same in zip(*(network.layers for network in networks), strict=True)
    ]
    return _Stack(_padded([places for _, places, _ in members]), layers, networks[0].activation)


def _padded(arrays: Sequence[Any]) -> Any:
    """Stacked, with zeros after those that are smaller."""
    whole = np.zeros((len(arrays), *np.max([one.shape for one in arrays], axis=0)), arrays[0].dtype)
    for room, array in zip(whole, arrays, strict=True):
        room[tuple(map(slice, array.shape))] = array
    return whole
