"""The flat buffers of one training, allocated once. Kernels take these and nothing else."""

from itertools import pairwise
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from snugfit.records.arrays import Floats, Ints
from snugfit.records.network import Layer
from snugfit.records.objective import Objective
from snugfit.records.recipe import Activation, Recipe
from snugfit.training.protocol import Examples

CHUNK_ROWS = 272
"""Rows go through the network this many at a time, so that any batch size fits in the cache.

That is 17 cache lines. With 16, a block's rows would all compete for the same few cache sets.
"""

RELU, SIGMOID, SILU = range(3)
SQUARED_ERROR, SOFTMAX, LOGISTIC, SIGMOID_SQUARED, SIGMOID_ABSOLUTE = range(5)
_TWO_CLASS_LOSSES = {"cross-entropy": LOGISTIC, "mse": SIGMOID_SQUARED, "mae": SIGMOID_ABSOLUTE}
_CACHE_LINE = 64

SEGMENT = np.dtype(
    [("start", "i8"), ("stop", "i8"), ("pace", "f8"), ("l2", "f8"), ("decay", "f8"), ("l1", "f8")]
)
"""How `parameters[start:stop]` learn: at `pace` times the rate, and with these regularizers."""


class Settings(NamedTuple):
    """A recipe as plain numbers of fixed types, so that one compilation serves every recipe."""

    seed: int
    activation: int
    loss: int
    batch_size: int
    steps: int
    adam: bool
    beta1: float
    """Or SGD's momentum."""
    beta2: float
    lr: float
    warmup: float
    cosine: bool
    dropout: float
    learns_scales: bool


class RowArrays(NamedTuple):
    inputs: Floats
    targets: Floats
    weights: Floats


class Net(NamedTuple):
    widths: Ints
    """Of the inputs, each hidden layer and the outputs."""
    starts: Ints
    """Where each layer's matrix starts in `parameters`; the input scales follow the last."""
    parameters: Floats
    offsets: Ints
    """Where each width's block starts in `values`, `slopes` and `deltas`."""
    values: Floats
    slopes: Floats
    """The derivative of each activation, dropout included."""
    deltas: Floats
    """The derivative of the batch's loss by each unit's input."""
    gradient: Floats
    """Of the current chunk, laid out like `parameters`."""


class RowBuffers(NamedTuple):
    """A value per row in flight."""

    rows: Ints
    targets: Floats
    weights: Floats
    losses: Floats
    scratch: Floats


class Optimizer(NamedTuple):
    segments: NDArray[np.void]
    """A `SEGMENT` for each stretch of the parameters that is trained."""
    earlier: Floats
    """The summed gradient of the batch's earlier chunks."""
    mean: Floats
    """Adam's first moment, or SGD's velocity."""
    square: Floats


def settings_for(recipe: Recipe, objective: Objective, rows: int, seed: int) -> Settings:
    batch_size = min(recipe.batch_size or rows, rows)
    many_or_none = SOFTMAX if objective.classes else SQUARED_ERROR
    return Settings(
        seed=int(seed),
        activation=get_args(Activation).index(recipe.activation),
        loss=_TWO_CLASS_LOSSES[objective.loss] if objective.classes == 2 else many_or_none,
        batch_size=batch_size,
        steps=recipe.epochs * -(-rows // batch_size),
        adam=recipe.optimizer == "adam",
        beta1=recipe.betas[0] if recipe.optimizer == "adam" else recipe.momentum,
        beta2=recipe.betas[1],
        lr=recipe.lr,
        warmup=recipe.warmup,
        cosine=recipe.schedule == "cosine",
        dropout=recipe.dropout,
        learns_scales=recipe.input_scale > 0,
    )


def rows_for(examples: Examples) -> RowArrays:
    """Read-only views, because numba would compile again for arrays that differ in that."""
    parts = (examples.inputs, examples.targets, examples.weights)
    views = [np.require(part, np.float32, ["C", "A"]).view() for part in parts]
    for view in views:
        view.flags.writeable = False
    return RowArrays(*views)


def net_for(layers: list[Layer]) -> Net:
    widths = np.array([len(layers[0][0]), *(len(bias) for _, bias in layers)], np.int64)
    starts = np.cumsum([0, *((widths[:-1] + 1) * widths[1:])])
    offsets = np.cumsum([0, *((widths + 1) * CHUNK_ROWS)])
    parameters = zeros(starts[-1] + widths[0])
    np.concatenate(
        [part.ravel() for layer in layers for part in layer], out=parameters[: starts[-1]]
    )
    parameters[starts[-1] :] = 1
    values, slopes, deltas = (zeros(offsets[-1]) for _ in range(3))
    return Net(widths, starts, parameters, offsets, values, slopes, deltas, zeros(len(parameters)))


def optimizer_for(recipe: Recipe, net: Net) -> Optimizer:
    """Zeroed moments, and segments for each layer's weights and biases and for the input scales."""
    penalized = recipe.penalized_values(int(net.widths[0]), int(net.widths[-1]))
    l2 = recipe.l2 / penalized if recipe.l2_reduction == "mean" else recipe.l2
    as_weights = (1.0, l2, recipe.weight_decay, 0.0)
    as_biases = as_weights if recipe.penalize_bias else (1.0, 0.0, 0.0, 0.0)
    as_scales = (recipe.input_scale, 0.0, recipe.weight_decay, recipe.input_l1)
    segments = []
    for (start, stop), width in zip(pairwise(net.starts), net.widths[1:], strict=True):
        segments += [(start, stop - width, *as_weights), (stop - width, stop, *as_biases)]
    if recipe.input_scale:
        segments.append((net.starts[-1], len(net.parameters), *as_scales))
    return Optimizer(np.array(segments, SEGMENT), *(zeros(len(net.parameters)) for _ in range(3)))


def new_chunk() -> RowBuffers:
    return RowBuffers(np.zeros(CHUNK_ROWS, np.int64), *(zeros(CHUNK_ROWS) for _ in range(4)))


def layers_of(net: Net, parameters: Floats) -> list[Layer]:
    """A copy of `parameters` as layers, with the input scales folded into the first."""
    *matrices, scales = np.split(parameters.copy(), net.starts[1:])
    shaped = [flat.reshape(-1, width) for flat, width in zip(matrices, net.widths[1:], strict=True)]
    with np.errstate(over="ignore", invalid="ignore"):
        shaped[0][:-1] *= scales[:, None]
    return [(matrix[:-1], matrix[-1]) for matrix in shaped]


def zeros(count: int) -> Floats:
    """float32 zeros that start on a cache line, so that no vector load straddles two."""
    spare = np.zeros(count + _CACHE_LINE, np.float32)
    skip = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
    return spare[skip : skip + count]
