"""The built-in network's weights, and its forward pass in plain NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.records.inputs import Inputs
from snugfit.records.recipe import Activation

Layer = tuple[Floats, Floats]
"""`(weight[inputs, outputs], bias[outputs])`"""

_ROWS_AT_ONCE = 8192


class Fitted(Protocol):
    """Trained weights that predict and save themselves: a `Network`, or a user's module."""

    def outputs(self, inputs: Any) -> Floats: ...

    def tensors(self) -> Mapping[str, Any]:
        """NumPy arrays by name, from which its trainer can restore it."""
        ...


@dataclass(frozen=True, eq=False)
class Network:
    """A multilayer perceptron: `activation` follows each layer but the last."""

    layers: list[Layer]
    activation: Activation

    def outputs(self, inputs: Floats | Inputs) -> Floats:
        """`[rows, inputs]`, which may also be a SciPy sparse matrix, to `[rows, outputs]`."""
        if hasattr(inputs, "tocsr"):
            inputs = Inputs.of(inputs)
        starts = range(0, max(len(inputs), 1), _ROWS_AT_ONCE)
        return np.vstack([self._forward(inputs[at : at + _ROWS_AT_ONCE]) for at in starts])

    def tensors(self) -> dict[str, Floats]:
        return {
            f"{depth}.{part}": values
            for depth, layer in enumerate(self.layers)
            for part, values in zip(("weight", "bias"), layer, strict=True)
        }

    @staticmethod
    def from_tensors(tensors: Mapping[str, Floats], activation: Activation) -> "Network":
        depths = range(len(tensors) // 2)
        return Network([(tensors[f"{d}.weight"], tensors[f"{d}.bias"]) for d in depths], activation)

    def _forward(self, inputs: Floats | Inputs) -> Floats:
        (weight, bias), *later = self.layers
        with np.errstate(over="ignore", invalid="ignore"):
            values: Floats = inputs @ weight + bias
            for weight, bias in later:
                values = activate(values, self.activation) @ weight + bias
        return values


def activate(values: Floats, activation: Activation) -> Floats:
    """Apply the activation. This may overwrite `values`."""
    if activation == "relu":
        return np.maximum(values, 0, out=values)
    values *= 0.5
    bent = np.tanh(values)  # Twice as fast as exp and a division, and it cannot overflow.
    bent += 1
    bent *= values if activation == "silu" else 0.5
    return bent
