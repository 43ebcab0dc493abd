"""One chunk of rows through the network: in, forward and backward.

`columns` is the number of rows in flight, rounded up to suit the products. The extra columns
repeat a row with a weight of 0.
"""

import numpy as np

from snugfit.records.arrays import Floats, Ints
from snugfit.training.compiled.dropout import apply_dropout
from snugfit.training.compiled.floats import ONE, ZERO, exp
from snugfit.training.compiled.products import COLUMN_MULTIPLE, multiply, multiply_rows
from snugfit.training.compiled.state import RELU, SIGMOID, Chunk, Net, Rows
from snugfit.training.jit import kernel


@kernel
def gather(source: Rows, rows: Ints, columns: int, net: Net, chunk: Chunk) -> None:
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
def forward(net: Net, columns: int, activation: int, dropout: float, seed: int, draw: int) -> None:
    """Fill every block of `net.values` from the first. Hidden layer `i` uses dropout `draw + i`."""
    layers = len(net.widths) - 1
    for layer in range(layers):
        inputs, outputs = net.widths[layer], net.widths[layer + 1]
        below, start = net.values[net.offsets[layer] :], net.offsets[layer + 1]
        above, ones = net.values[start : start + outputs * columns], below[inputs * columns :]
        for column in range(columns):
            ones[column] = ONE
        matrix = net.parameters[net.starts[layer] :]
        multiply(matrix, below, above, outputs, columns, inputs + 1, True)
        if layer < layers - 1:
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
def scale_gradient(net: Net, input_l1: float) -> None:
    """The input scales' gradient, read off the first layer's: both act through `scale * weight`."""
    width, scales = net.widths[1], net.starts[-1]
    for unit in range(net.widths[0]):
        weights, gradient = net.parameters[unit * width :], net.gradient[unit * width :]
        total = ZERO
        for at in range(width):
            total += weights[at] * gradient[at]
        scale = net.parameters[scales + unit]
        penalty = input_l1 if scale > ZERO else -input_l1
        net.gradient[scales + unit] = total / scale + penalty if scale else ZERO
