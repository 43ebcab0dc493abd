"""One chunk of rows through the network: in, forward and backward.

`columns` is the number of rows in the chunk, rounded up to suit the products. The extra columns
repeat a row with a weight of 0.
"""

import numpy as np

from snugfit.records.arrays import Floats, Ints
from snugfit.training.compiled import activations, matmul
from snugfit.training.compiled.floats import ZERO
from snugfit.training.compiled.layout import PITCH, Net, RowArrays, RowBuffers, Settings
from snugfit.training.compiled.matmul import COLUMN_MULTIPLE, Matrix, flipped, matrix
from snugfit.training.jit import kernel

NO_STEP = -1
_TURN_FROM = 160 * 160
"""A larger matrix is transposed before use, because its columns no longer stay in the cache."""


@kernel
def _block(buffer: Floats, offset: int) -> Matrix:
    return matrix(buffer, offset, np.int64(PITCH))


@kernel
def forward(
    net: Net, settings: Settings, columns: int, looked_up: bool, step: int, first: int
) -> None:
    """Fill `net.values` from its first block. With `looked_up`, the second holds the lookups' sums.

    Each hidden unit has a dropout draw of its own at each step, and the chunk starts at row `first`
    of its batch. So a mask depends neither on the padding nor on how a batch is cut into chunks.
    A `step` of `NO_STEP` only predicts.
    """
    extras = activations.SLOPES_AND_DROPOUT if settings.dropout else activations.SLOPES
    how = settings.activation, extras if step >= 0 else activations.NO_SLOPES
    last, draw = len(net.widths) - 2, 0
    for layer in range(last):
        draw += step * net.widths[layer + 1]
    for layer in range(last + 1):
        inputs, units = net.widths[layer] + 1, net.widths[layer + 1]
        stored = matrix(net.parameters, net.starts[layer], units)
        weights = flipped(stored)
        if inputs * units >= _TURN_FROM:
            weights = matrix(net.turned, np.int64(0), inputs)
            matmul.transpose(stored, weights, inputs, units)
        below = _block(net.values, net.offsets[layer])
        above = _block(net.values, net.offsets[layer + 1])
        slopes = _block(net.slopes, net.offsets[layer + 1]).start
        shape, adds = (units, columns, inputs), looked_up and layer == 0
        if layer == last:
            ending = matmul.ADD if adds else matmul.STORE
            matmul.multiply(weights, below, above, shape, ending, slopes)
        else:
            mask = activations.mask_for(
                net.keys, units, settings.dropout, settings.seed, draw, first
            )
            matmul.multiply_and_activate(weights, below, above, shape, adds, how, slopes, mask)
            draw += units


@kernel
def backward(net: Net, columns: int, looked_up: bool) -> None:
    """From the last block of `net.deltas`, fill the others and add to the matrices' gradient.

    With `looked_up`, the first layer's deltas are left in `net.turned`.
    """
    turned = matrix(net.turned, np.int64(0), net.turned_pitch)
    for layer in range(len(net.widths) - 2, -1, -1):
        inputs, units = net.widths[layer], net.widths[layer + 1]
        values = _block(net.values, net.offsets[layer])
        slopes = _block(net.slopes, net.offsets[layer]).start
        above = _block(net.deltas, net.offsets[layer + 1])
        gradient = matrix(net.gradient, net.starts[layer], units)
        # Tiles that run along the units need no sums across lanes, but they must fit exactly.
        along_units, shape = units % COLUMN_MULTIPLE == 0, (inputs + 1, units, columns)
        if along_units or (looked_up and layer == 0):
            matmul.transpose(above, turned, units, columns)
        if along_units:
            matmul.multiply(values, turned, gradient, shape, np.int64(matmul.ADD), slopes)
        else:
            matmul.add_row_products(values, above, gradient, shape)
        if layer:
            weights = matrix(net.parameters, net.starts[layer], units)
            below, ending = _block(net.deltas, net.offsets[layer]), np.int64(matmul.TIMES_SLOPES)
            matmul.multiply(weights, above, below, (inputs, columns, units), ending, slopes)


@kernel
def gather(source: RowArrays, rows: Ints, columns: int, chunk: RowBuffers, net: Net) -> None:
    """Fill `chunk` with the rows' indices, targets and weights, and `net` with their inputs."""
    for column in range(columns):
        row = rows[column if column < len(rows) else 0]
        chunk.rows[column] = row
        chunk.weights[column] = source.weights[row] if column < len(rows) else ZERO
    for part in range(source.targets.shape[1]):
        targets = chunk.targets[part * PITCH :]
        for column in range(columns):
            targets[column] = source.targets[np.uint64(chunk.rows[column]), part]
    # A few columns at a time. Unsigned indices spare the check for negative ones.
    for first in range(0, columns, COLUMN_MULTIPLE):
        for unit in range(net.widths[0]):
            scale = net.parameters[net.starts[-1] + unit]
            for at in range(COLUMN_MULTIPLE):
                value = source.dense[np.uint64(chunk.rows[np.uint64(first + at)]), unit]
                net.values[np.uint64(unit * PITCH + first + at)] = scale * value
