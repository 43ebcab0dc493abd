"""The flat buffers of one training, allocated once. Kernels take these and nothing else."""

import math
from itertools import pairwise
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from snugfit.records.arrays import Floats, Ints
from snugfit.records.inputs import Inputs, Ramps
from snugfit.records.network import Layer
from snugfit.records.recipe import ADAM_EPSILON, Activation, Recipe
from snugfit.training.compiled.matmul import pitch_for
from snugfit.training.protocol import Examples

CHUNK_ROWS = 256
"""Rows go through the network this many at a time, so that any batch size fits in the cache."""
PITCH = pitch_for(CHUNK_ROWS)
"""The distance between two units in a block of `Net.values`, `slopes` or `deltas`."""

_CACHE_LINE = 64

LONGEST_BACKLOG = 256
"""A lazy table, whose rows are updated only when read, catches up within this many steps."""
_LEAST_LAZY_WEIGHTS = 2**17
_LAZY_COST, _LAZY_ROW_COST = 2, 32
"""Updating a row lazily costs about as much as sweeping twice its weights and 32 more."""

SEGMENT = np.dtype(
    [
        *((name, np.int64) for name in ("start", "stop", "columns", "muon")),
        *((name, np.float64) for name in ("pace", "l2", "decay", "l1")),
    ]
)
"""How the matrix `parameters[start:stop]` learns: at `pace` times the rate, with penalties."""

_NOTHING_MISSED = {
    **dict.fromkeys(("mean", "square", "fade", "kept", "average", "epsilon"), 1.0),
    **dict.fromkeys(("moved", "pulled", "average_kept", "average_moved"), 0.0),
}
MISSED = np.dtype([(name, np.float64) for name in _NOTHING_MISSED])
"""What a run of steps without a gradient does to a weight `w`, with moments `m` and `v`.

With `d = m / (sqrt(v) + epsilon)`, `w` becomes `kept * w - moved * d`, and its moving average `a`
becomes `average * a + average_kept * w - average_moved * d`. `mean`, `square` and `fade` are the
factors on `m`, `v` and `d`, and `pulled` sums the step sizes that L2 has acted with.
"""
STEPS, TOUCHED = range(2)


class Settings(NamedTuple):
    """A recipe as plain numbers of fixed types, so that one compilation serves every recipe."""

    seed: int
    activation: int
    loss: int
    """From `losses.code_of`."""
    quantile: float
    smoothing: float
    batch_size: int
    steps: int
    adam: bool
    beta1: float
    """Adam's first beta, or SGD's momentum."""
    beta2: float
    lr: float
    warmup: float
    cosine: bool
    average_steps: float
    """The length of the moving average; 0 for none."""
    dropout: float
    learns_scales: bool


class RowArrays(NamedTuple):
    """`Examples`, with the parts of their `Inputs` as plain arrays."""

    dense: Floats
    bins: Ints
    fractions: Floats
    sparse_starts: Ints
    sparse_columns: Ints
    sparse_values: Floats
    targets: Floats
    """`[rows, 1]`, or `[rows, classes]` for soft labels."""
    weights: Floats


class Net(NamedTuple):
    widths: Ints
    """The widths of the dense inputs, each hidden layer and the outputs."""
    starts: Ints
    """Where each layer's matrix starts in `parameters`. The scales and the lookups follow."""
    parameters: Floats
    offsets: Ints
    """Where each width's block starts in `values`, `slopes` and `deltas`."""
    values: Floats
    slopes: Floats
    """The derivative of each activation, dropout included."""
    deltas: Floats
    """The derivative of the batch's loss by each unit's input."""
    gradient: Floats
    """The gradient of the batch so far, laid out like `parameters`."""
    turned: Floats
    """Room for the transpose of a layer's matrix, or of a block, with an example in each row."""
    turned_pitch: int
    keys: Ints
    """Room for a layer's dropout keys."""


class Table(NamedTuple):
    """The first layer's weights for lookups: a row for each ramp, then for each sparse column."""

    weights: Floats
    """`[lookups, units]`, a view of the end of `Net.parameters`, as `gradient` is of `Net`'s."""
    gradient: Floats
    scales: Floats
    """`[lookups]`, a view of their input scales."""
    ramp_starts: Ints
    ramp_means: Floats
    knots: Floats
    """`[ramps + numbers, units]`: what each number adds to the units at each edge of its bins."""
    knots_gradient: Floats
    offset: Floats
    """`[units]`: what the ramps' means take from every example."""


class RowBuffers(NamedTuple):
    """A value for each row of the current chunk."""

    rows: Ints
    targets: Floats
    """`[columns of the targets, PITCH]`"""
    weights: Floats
    losses: Floats
    scratch: Floats


class Backlog(NamedTuple):
    """The updates that a lazy table's rows have missed since it was last all up to date."""

    taken: Ints
    """For each row, how many of the steps it has had. Empty if the table is not lazy."""
    missed: NDArray[np.void]
    """At `i`, the `MISSED` of a row that has had `i` steps. The last stays blank, to copy from."""
    touched: Ints
    """The rows that the current batch reads, with a spare place at the end."""
    listed: NDArray[np.bool_]
    """For each row, whether it is in `touched`."""
    counts: Ints
    """The number of steps, at index `STEPS`, and of `touched` rows, at index `TOUCHED`."""


class Optimizer(NamedTuple):
    segments: NDArray[np.void]
    """A `SEGMENT` for each stretch of the parameters that is trained; last, the lazy table."""
    mean: Floats
    """Adam's first moment, or SGD's velocity."""
    square: Floats
    average: Floats
    """The moving average of the parameters; empty for none."""
    scratch: Floats
    """For Muon: `[4, longest side, pitch]`."""
    backlog: Backlog


def settings_for(recipe: Recipe, loss: int, rows: int, seed: int) -> Settings:
    batch_size = min(recipe.batch_size or rows, rows)
    batches = -(-rows // batch_size)
    return Settings(
        seed=int(seed),
        activation=get_args(Activation).index(recipe.activation),
        loss=loss,
        quantile=recipe.quantile,
        smoothing=recipe.label_smoothing,
        batch_size=batch_size,
        steps=recipe.epochs * batches,
        adam=recipe.optimizer != "sgd",
        beta1=recipe.momentum if recipe.optimizer == "sgd" else recipe.betas[0],
        beta2=recipe.betas[1],
        lr=recipe.lr,
        warmup=recipe.warmup,
        cosine=recipe.schedule == "cosine",
        average_steps=float(recipe.ema * batches),
        dropout=recipe.dropout,
        learns_scales=recipe.input_scale > 0,
    )


def rows_for(examples: Examples) -> RowArrays:
    """Read-only views of fixed types, because numba would compile again for any that differ."""
    inputs, rows = examples.inputs, len(examples)
    if isinstance(inputs, Inputs):
        dense, ramps = inputs.dense, inputs.ramps
        sparse = inputs.sparse.indptr, inputs.sparse.indices, inputs.sparse.data
    else:
        dense, ramps, sparse = inputs, Ramps.none(rows), (np.zeros(rows + 1, np.int64), [], [])
    targets = examples.targets if examples.targets.ndim == 2 else examples.targets[:, None]
    if targets.shape[1] == 2:  # Two classes share one output, which is about the second.
        targets = targets[:, 1:]
    parts = (dense, ramps.bins, ramps.fractions, *sparse, targets, examples.weights)
    kinds = ("f4", "i4", "f4", "i8", "i4", "f4", "f4", "f4")
    views = [
        np.require(part, kind, ["C", "A"]).view() for part, kind in zip(parts, kinds, strict=True)
    ]
    for view in views:
        view.flags.writeable = False
    return RowArrays(*views)


def net_for(layers: list[Layer], inputs: Floats | Inputs) -> tuple[Net, Table]:
    """Buffers that hold these starting weights, laid out for inputs like these."""
    dense, ramps = (
        (inputs.dense, inputs.ramps) if isinstance(inputs, Inputs) else (inputs, Ramps.none(0))
    )
    widths = np.array([dense.shape[1], *(len(bias) for _, bias in layers)], np.int64)
    starts = np.cumsum([0, *((widths[:-1] + 1) * widths[1:])])
    offsets = np.cumsum([0, *((widths + 1) * PITCH)])
    first, lookups = np.split(layers[0][0], widths[:1])
    scales_end = starts[-1] + inputs.shape[1]
    table = scales_end + -scales_end % (_CACHE_LINE // 4)
    parameters, gradient = zeros(table + lookups.size), zeros(table + lookups.size)
    matrices = [first, *[part for layer in layers for part in layer][1:]]
    np.concatenate([part.ravel() for part in matrices], out=parameters[: starts[-1]])
    parameters[starts[-1] : scales_end] = 1
    parameters[table:] = lookups.ravel()
    values, slopes, deltas = (zeros(offsets[-1]) for _ in range(3))
    for end in offsets[1:]:
        values[end - PITCH : end] = 1
    pitch = pitch_for(int(widths[1:].max()))
    turned = zeros(max(CHUNK_ROWS * pitch, np.diff(starts).max()))
    scratch = turned, pitch, np.zeros(pitch, np.int32)
    net = Net(widths, starts, parameters, offsets, values, slopes, deltas, gradient, *scratch)
    knots = (len(ramps.means) + len(ramps.starts) - 1) * widths[1]
    return net, Table(
        weights=parameters[table:].reshape(lookups.shape),
        gradient=gradient[table:].reshape(lookups.shape),
        scales=parameters[starts[-1] + widths[0] : scales_end],
        ramp_starts=ramps.starts.astype(np.int64),
        ramp_means=ramps.means.astype(np.float32),
        knots=zeros(knots),
        knots_gradient=zeros(knots),
        offset=zeros(widths[1]),
    )


def optimizer_for(recipe: Recipe, net: Net, table: Table, lazy_rows: int) -> Optimizer:
    """Zeroed moments, and the segments. The table's last `lazy_rows` are updated lazily."""
    inputs, units, size = net.widths[0] + len(table.weights), net.widths[1], len(net.parameters)
    penalized = recipe.penalized_values(int(inputs), int(net.widths[-1]))
    l2 = recipe.l2 / penalized if recipe.l2_reduction == "mean" else recipe.l2
    as_weights = (1.0, l2, recipe.weight_decay, 0.0)
    as_biases = as_weights if recipe.penalize_bias else (1.0, 0.0, 0.0, 0.0)
    as_scales = (recipe.input_scale, 0.0, recipe.weight_decay, recipe.input_l1)

    segments = []
    for layer, width in enumerate(net.widths[1:]):
        start, stop = net.starts[layer : layer + 2]
        muon = recipe.optimizer == "muon" and 0 < layer < len(recipe.hidden)
        segments.append((start, stop - width, width, muon, *as_weights))
        segments.append((stop - width, stop, width, False, *as_biases))
    if recipe.input_scale:
        segments.append((net.starts[-1], net.starts[-1] + inputs, 1, False, *as_scales))
    lazy = size - lazy_rows * units
    segments.append((size - table.weights.size, lazy, units, False, *as_weights))
    segments.append((lazy, size, units, False, *as_weights))

    sides = list(pairwise(recipe.hidden)) if recipe.optimizer == "muon" else []
    scratch = 4, max(map(max, sides), default=0), pitch_for(max(map(min, sides), default=0))
    average = zeros(size if recipe.ema else 0)
    average[:] = net.parameters[: len(average)]
    # SGD has no second moment: left at 0, with an epsilon of 1, it divides by 1.
    blank = _NOTHING_MISSED | {"epsilon": 1.0 if recipe.optimizer == "sgd" else ADAM_EPSILON}
    return Optimizer(
        segments=np.array(segments, SEGMENT),
        mean=zeros(size),
        square=zeros(size),
        average=average,
        scratch=zeros(math.prod(scratch)).reshape(scratch),
        backlog=Backlog(
            taken=np.zeros(lazy_rows, np.int32),
            missed=np.array([tuple(blank.values())] * (LONGEST_BACKLOG + 2), MISSED),
            touched=np.zeros(lazy_rows + 1, np.int64),
            listed=np.zeros(lazy_rows, np.bool_),
            counts=np.zeros(2, np.int64),
        ),
    )


def lazy_rows(settings: Settings, table: Table, train: RowArrays) -> int:
    """The number of sparse columns if it pays to update their weights lazily, and otherwise 0."""
    columns, units = len(table.weights) - len(table.ramp_means), table.weights.shape[1]
    # With such betas, Adam's steps grow without bound while a row waits.
    unstable = settings.adam and settings.beta1**2 >= settings.beta2
    if columns * units < _LEAST_LAZY_WEIGHTS or unstable:
        return 0
    uses_per_batch = np.bincount(train.sparse_columns) * settings.batch_size / len(train.targets)
    touched = -np.expm1(-uses_per_batch).sum()
    return columns if touched * (_LAZY_COST * units + _LAZY_ROW_COST) < columns * units else 0


def new_chunk(outputs: int) -> RowBuffers:
    rows, targets = np.zeros(CHUNK_ROWS, np.int64), zeros(outputs * PITCH)
    return RowBuffers(rows, targets, *(zeros(CHUNK_ROWS) for _ in range(3)))


def layers_of(net: Net, table: Table, parameters: Floats) -> list[Layer]:
    """A copy of `parameters` as layers, with the lookups and the input scales in the first."""
    *matrices, rest = np.split(parameters, net.starts[1:])
    shaped = [flat.reshape(-1, width) for flat, width in zip(matrices, net.widths[1:], strict=True)]
    lookups = rest[len(rest) - table.weights.size :].reshape(table.weights.shape)
    first = np.vstack([shaped[0][:-1], lookups])
    with np.errstate(over="ignore", invalid="ignore"):
        first *= rest[: len(first), None]
    weights = [first, *(matrix[:-1].copy() for matrix in shaped[1:])]
    return [(weight, matrix[-1].copy()) for weight, matrix in zip(weights, shaped, strict=True)]


def zeros(count: int) -> Floats:
    """float32 zeros that start on a cache line, so that no vector load straddles two."""
    spare = np.zeros(count + _CACHE_LINE, np.float32)
    skip = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
    return spare[skip : skip + count]
