"""One chunk of rows through the network: in, forward and backward.

`columns` is the number of rows in flight, rounded up to suit the products. The extra columns
repeat a row with a weight of 0.
"""

import numpy as np
from numpy.typing import ArrayLike

from snugfit.records import rules
from snugfit.records.arrays import Floats, Ints
from snugfit.training.compiled.floats import ONE, ZERO, exp
from snugfit.training.compiled.layout import RELU, SIGMOID, Net, RowArrays, RowBuffers
from snugfit.training.compiled.matmul import COLUMN_MULTIPLE, multiply, multiply_rows
from snugfit.training.jit import entry, kernel

U = np.uint32


@kernel
def _activate(kind: int, values: Floats, slopes: Floats) -> None:
    if kind == RELU:
        for at in range(len(values)):
            value = values[at]
            slopes[at] = ONE if value > ZERO else ZERO
            values[at] = ZERO if value < ZERO else value
    else:
        for at in range(len(values)):
            value = values[at]
            sigmoid = ONE / (ONE + exp(-value))
            slope = sigmoid * (ONE - sigmoid)
            slopes[at] = slope if kind == SIGMOID else sigmoid + value * slope
            values[at] = sigmoid if kind == SIGMOID else value * sigmoid


@kernel
def _mix(x: np.uint32) -> np.uint32:
    """MurmurHash3's finalizer: each bit of `x` flips each bit of the result half of the time."""
    x = U(U(x ^ (x >> U(16))) * U(0x85EBCA6B))
    x = U(U(x ^ (x >> U(13))) * U(0xC2B2AE35))
    return U(x ^ (x >> U(16)))


@entry
def apply_dropout(values: Floats, slopes: Floats, rate: float, seed: int, draw: int) -> None:
    """Zero a share of `values` and scale up the rest; do the same to the backward pass's slopes.

    The mask is a pure function of the seed and the draw's number. Runs that are compared therefore
    see the same random numbers, on any thread, and a higher rate drops a superset of the units.
    """
    key = _mix(U(_mix(U(seed)) + U(draw)))
    threshold = U(rate * 2.0**32)
    scale = np.float32(1 / (1 - rate))
    for at in range(len(values)):
        factor = scale if _mix(U(key + U(at))) >= threshold else np.float32(0)
        values[at] *= factor
        slopes[at] *= factor


def drop_out(
    activations: ArrayLike, rate: float, seed: int = 0, draw: int = 0
) -> tuple[Floats, Floats]:
    """The engine's dropout on a 1-D array: the result, and the factor on each gradient."""
    values = np.array(activations, np.float32)
    slopes = np.ones_like(values)
    apply_dropout(values, slopes, rules.check("dropout", rate, rules.Fraction), seed, draw)
    return values, slopes


@kernel
def _layer_forward(net: Net, layer: int, columns: int) -> None:
    """Fill the block of `net.values` above a layer with its matrix times the block below."""
    inputs, outputs = net.widths[layer], net.widths[layer + 1]
    below, above = net.values[net.offsets[layer] :], net.values[net.offsets[layer + 1] :]
    ones = below[inputs * columns :]
    for column in range(columns):
        ones[column] = ONE
    multiply(net.parameters[net.starts[layer] :], below, above, outputs, columns, inputs + 1, True)


@kernel
def forward(net: Net, columns: int, activation: int, dropout: float, seed: int, draw: int) -> None:
    """Fill every block of `net.values` from the first. Hidden layer `i` uses dropout `draw + i`."""
    layers = len(net.widths) - 1
    for layer in range(layers):
        _layer_forward(net, layer, columns)
        if layer < layers - 1:
            start = net.offsets[layer + 1]
            above = net.values[start : start + net.widths[layer + 1] * columns]
            _activate(activation, above, net.slopes[start:])
            if dropout:
                apply_dropout(above, net.slopes[start:], dropout, seed, draw + layer)


@kernel
def backward(net: Net, columns: int) -> None:
    """From the last block of `net.deltas`, fill the others and the matrices' `net.gradient`."""
    for layer in range(len(net.widths) - 2, -1, -1):
        inputs, outputs = net.widths[layer], net.widths[layer + 1]
        start, block = net.starts[layer], net.offsets[layer]
        above = net.deltas[net.offsets[layer + 1] :]
        multiply_rows(net.values[block:], above, net.gradient[start:], inputs + 1, outputs, columns)
        if layer:
            below, slopes = net.deltas[block:], net.slopes[block:]
            multiply(net.parameters[start:], above, below, inputs, columns, outputs, False)
            for at in range(inputs * columns):
                below[at] *= slopes[at]


@kernel
def inputs_forward(
    source: RowArrays, rows: Ints, columns: int, net: Net, chunk: RowBuffers
) -> None:
    """Copy the rows into the first block of `net.values`, transposed and scaled."""
    for column in range(columns):
        row = rows[column if column < len(rows) else 0]
        chunk.rows[column], chunk.targets[column] = row, source.targets[row]
        chunk.weights[column] = source.weights[row] if column < len(rows) else ZERO
    scales = net.parameters[net.starts[-1] :]
    # A cache line of columns at a time. Unsigned indices spare the check for negative ones.
    for first in range(0, columns, COLUMN_MULTIPLE):
        these = chunk.rows[first:]
        for unit in range(len(scales)):
            scale, start = scales[unit], unit * columns + first
            for at in range(COLUMN_MULTIPLE):
                net.values[np.uint64(start + at)] = (
                    scale * source.inputs[np.uint64(these[at]), unit]
                )


@kernel
def inputs_backward(net: Net) -> None:
    """The input scales' gradient, read off the first layer's: both act through `scale * weight`."""
    width, scales = net.widths[1], net.starts[-1]
    for unit in range(net.widths[0]):
        weights, gradient = net.parameters[unit * width :], net.gradient[unit * width :]
        total = ZERO
        for at in range(width):
            total += weights[at] * gradient[at]
        scale = net.parameters[scales + unit]
        net.gradient[scales + unit] = total / scale if scale else ZERO
