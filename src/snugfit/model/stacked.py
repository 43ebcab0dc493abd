"""A whole ensemble as a hundred array operations, in place of a thousand.

The networks of one shape are multiplied as one stack. Arrays have a column per row, so that picking
inputs copies whole runs of memory. The same code is traced into an ONNX graph, so it keeps to the
NumPy calls that `data/tracing.py` knows.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from snugfit.model.member import EnsembleMember
from snugfit.model.merged import MergedEncoders, padded
from snugfit.records.arrays import Floats, Ints
from snugfit.records.network import Layer, Network, activate
from snugfit.records.recipe import Activation
from snugfit.tasks import Regression, Task

_CACHED_VALUES = 1_000_000
"""Rows are taken in steps of about this many inputs, which stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class _Stack:
    """Networks with the same hidden layers."""

    inputs: Ints
    """`[networks, inputs]`: where each is among all the inputs. Padding has weights of 0."""
    layers: list[Layer]
    """`[networks, outputs, inputs]` and `[networks, outputs, 1]`"""
    activation: Activation


class StackedEnsemble:
    """For built-in networks on `features` features, none of them a bag."""

    def __init__(
        self, task: Task, members: Sequence[EnsembleMember], constant: Floats, features: int
    ) -> None:
        self._task = task
        self._encoders = MergedEncoders([member.preprocessor for member in members], features)
        alike = defaultdict(list)
        for member in members:
            # Networks with bins have many more inputs, which the others would be padded to.
            has_bins = bool(member.preprocessor.encoder and len(member.preprocessor.encoder.binned))
            alike[member.recipe.hidden, member.recipe.activation, has_bins].append(member)
        self._stacks = [_stack(group, self._encoders) for group in alike.values()]
        settings = [
            (member.share, *vars(member.preprocessor.target_scale).values())
            for group in alike.values()
            for member in group
        ]
        self._shares, *self._units = np.array(settings).T[:, :, None, None]
        self._rest = max(0.0, 1 - self._shares.sum()) * constant.T
        widest = max(stack.inputs.size for stack in self._stacks)
        self.rows_at_once = int(np.clip(_CACHED_VALUES // max(widest, 1), 32, 512))

    def predictions(self, features: Floats, precise: bool = False) -> Floats:
        """`[features, rows]` to `[classes or 1, rows]`; in float64 if `precise`."""
        inputs, outputs = self._encoders.encode(features), []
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


def _stack(members: Sequence[EnsembleMember], encoders: MergedEncoders) -> _Stack:
    networks, inputs = [], []
    for member in members:
        assert isinstance(member.fitted, Network)
        places, factor, shift = encoders.inputs_of[member.preprocessor]
        (weight, bias), *later = member.fitted.layers
        networks.append([(factor[:, None] * weight, bias + shift @ weight), *later])
        inputs.append(places)
    layers: list[Layer] = [
        (
            padded([weight.T for weight, _ in same]).astype(np.float32),
            np.array([bias[:, None] for _, bias in same], np.float32),
        )
        for same in zip(*networks, strict=True)
    ]
    return _Stack(padded(inputs), layers, members[0].recipe.activation)
