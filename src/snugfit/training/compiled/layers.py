"""One chunk of rows through the network: in, forward and backward.

`columns` is the number of rows in flight, rounded up to suit the products. The extra columns
repeat a row with a weight of 0.
"""

import numpy as np
from numpy.typing import ArrayLike

from snugfit.records import rules
from snugfit.records.arrays import Floats, Ints
from snugfit.training.compiled.floats import ONE, ZERO, exp
from snugfit.training.compiled.layout import RELU, SIGMOID, Net, RowArrays, RowBuffers, Table
from snugfit.training.compiled.matmul import COLUMN_MULTIPLE, add_scaled, multiply, multiply_rows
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
def _apply_dropout(
    values: Floats, slopes: Floats, columns: int, rate: float, seed: int, draw: int, first: int
) -> None:
    """Zero a share of `values[units, columns]` and scale up the rest; do the same to `slopes`.

    Unit `u` has the draw `draw + u`, and its columns are that draw's places from `first` on. A mask
    is a pure function of those and the seed. Runs that are compared therefore see the same random
    numbers, on any thread, and a higher rate drops a superset of the units.
    """
    threshold = U(rate * 2.0**32)
    scale = np.float32(1 / (1 - rate))
    for unit in range(len(values) // columns):
        key = U(_mix(U(_mix(U(seed)) + U(draw + unit))) + U(first))
        for column in range(columns):
            at = np.uint64(unit * columns + column)
            factor = scale if _mix(U(key + U(column))) >= threshold else ZERO
            values[at] *= factor
            slopes[at] *= factor


def drop_out(
    activations: ArrayLike, rate: float, seed: int = 0, draw: int = 0
) -> tuple[Floats, Floats]:
    """The engine's dropout on a 1-D array: the result, and the factor on each gradient."""
    values = np.array(activations, np.float32)
    slopes = np.ones_like(values)
    rate = rules.check("dropout", rate, rules.Fraction)
    _apply_dropout(values, slopes, len(values), rate, seed, draw, 0)
    return values, slopes


@kernel
def _layer_forward(net: Net, layer: int | np.int64, columns: int) -> None:
    """Fill the block of `net.values` above a layer with its matrix times the block below."""
    inputs, outputs = net.widths[layer], net.widths[layer + 1]
    below, above = net.values[net.offsets[layer] :], net.values[net.offsets[layer + 1] :]
    ones = below[inputs * columns :]
    for column in range(columns):
        ones[column] = ONE
    multiply(net.parameters[net.starts[layer] :], below, above, outputs, columns, inputs + 1, True)


@kernel
def forward(
    net: Net, columns: int, activation: int, dropout: float, seed: int, step: int, first: int
) -> None:
    """From the second block of `net.values`, which `inputs_forward` fills, fill the rest.

    Each hidden unit has a dropout draw of its own at each step, and the chunk starts at row `first`
    of its batch. So a mask depends neither on the padding nor on how a batch is cut into chunks.
    """
    draw = 0
    for layer in range(1, len(net.widths) - 1):
        draw += step * net.widths[layer]
    for layer in range(1, len(net.widths) - 1):
        units, start = net.widths[layer], net.offsets[layer]
        values, slopes = net.values[start : start + units * columns], net.slopes[start:]
        _activate(activation, values, slopes)
        if dropout:
            _apply_dropout(values, slopes, columns, dropout, seed, draw, first)
        draw += units
        _layer_forward(net, layer, columns)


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
def gather(source: RowArrays, rows: Ints, columns: int, chunk: RowBuffers) -> None:
    """Fill `chunk` with the rows' numbers, targets and weights."""
    for column in range(columns):
        row = rows[column if column < len(rows) else 0]
        chunk.rows[column], chunk.targets[column] = row, source.targets[row]
        chunk.weights[column] = source.weights[row] if column < len(rows) else ZERO


@kernel
def _clear(matrix: Floats) -> None:
    for row in range(len(matrix)):
        for at in range(matrix.shape[1]):
            matrix[row, at] = ZERO


@kernel
def _sum_ramps(table: Table) -> None:
    """Fill `table.knots` with running sums of each number's weights, less what the means take."""
    knots, starts = table.knots, table.ramp_starts
    _clear(knots)
    for number in range(len(starts) - 1):
        lowest = knots[starts[number] + number]
        for ramp in range(starts[number], starts[number + 1]):
            add_scaled(
                lowest, (-table.ramp_means[ramp] * table.scales[ramp],), (table.weights[ramp],)
            )
        for ramp in range(starts[number], starts[number + 1]):
            knot = ramp + number
            add_scaled(
                knots[knot + 1], (ONE, table.scales[ramp]), (knots[knot], table.weights[ramp])
            )


@kernel
def _sum_ramps_backward(table: Table) -> None:
    """Add to the ramps' gradient, from that of the knots in `table.knots`."""
    knots, starts = table.knots, table.ramp_starts
    for number in range(len(starts) - 1):
        for ramp in range(starts[number + 1] - 1, starts[number] - 1, -1):
            add_scaled(knots[ramp + number], (ONE,), (knots[ramp + number + 1],))
        total = knots[starts[number] + number]
        for ramp in range(starts[number], starts[number + 1]):
            scale, later = table.scales[ramp], knots[ramp + number + 1]
            add_scaled(
                table.gradient[ramp], (scale, -table.ramp_means[ramp] * scale), (later, total)
            )


@kernel
def inputs_forward(source: RowArrays, rows: Ints, net: Net, table: Table) -> None:
    """Fill the first two blocks of `net.values`: the dense inputs, and the first layer's sums.

    `rows` has a row's number for each column.
    """
    columns, scales = len(rows), net.parameters[net.starts[-1] :]
    # A cache line of columns at a time. Unsigned indices spare the check for negative ones.
    for first in range(0, columns, COLUMN_MULTIPLE):
        these = rows[first:]
        for unit in range(net.widths[0]):
            scale, start = scales[unit], unit * columns + first
            for at in range(COLUMN_MULTIPLE):
                net.values[np.uint64(start + at)] = scale * source.dense[np.uint64(these[at]), unit]
    _layer_forward(net, np.int64(0), columns)  # For a literal 0, numba would compile it again.
    if not len(table.weights):
        return

    _sum_ramps(table)
    knots, sums, ramps = table.knots, table.sums, len(table.ramp_means)
    for first in range(0, columns, COLUMN_MULTIPLE):
        _clear(sums)
        for at in range(COLUMN_MULTIPLE):
            row, total = rows[first + at], sums[at]
            for number in range(source.bins.shape[1]):
                knot, fraction = source.bins[row, number] + number, source.fractions[row, number]
                add_scaled(total, (ONE - fraction, fraction), (knots[knot], knots[knot + 1]))
            for place in range(source.sparse_starts[row], source.sparse_starts[row + 1]):
                lookup = ramps + source.sparse_columns[place]
                factor = source.sparse_values[place] * table.scales[lookup]
                add_scaled(total, (factor,), (table.weights[lookup],))
        for unit in range(sums.shape[1]):
            start = net.offsets[1] + unit * columns + first
            for at in range(COLUMN_MULTIPLE):
                net.values[np.uint64(start + at)] += sums[at, unit]


@kernel
def inputs_backward(source: RowArrays, rows: Ints, columns: int, net: Net, table: Table) -> None:
    """Add to `table.gradient`, from the second block of `net.deltas`. `rows` has no padding."""
    knots, sums, ramps = table.knots, table.sums, len(table.ramp_means)
    _clear(knots)
    for first in range(0, len(rows), COLUMN_MULTIPLE):
        for unit in range(sums.shape[1]):
            start = net.offsets[1] + unit * columns + first
            for at in range(COLUMN_MULTIPLE):
                sums[at, unit] = net.deltas[np.uint64(start + at)]
        for at in range(min(COLUMN_MULTIPLE, len(rows) - first)):
            row, delta = rows[first + at], sums[at]
            for number in range(source.bins.shape[1]):
                knot, fraction = source.bins[row, number] + number, source.fractions[row, number]
                add_scaled(knots[knot], (ONE - fraction,), (delta,))
                add_scaled(knots[knot + 1], (fraction,), (delta,))
            for place in range(source.sparse_starts[row], source.sparse_starts[row + 1]):
                lookup = ramps + source.sparse_columns[place]
                factor = source.sparse_values[place] * table.scales[lookup]
                add_scaled(table.gradient[lookup], (factor,), (delta,))
    _sum_ramps_backward(table)


@kernel
def scales_backward(net: Net, table: Table, lazy_rows: int, touched: Ints) -> None:
    """The input scales' gradient, read off the first layer's: both act through `scale * weight`.

    Of the table's last `lazy_rows`, only those `touched` have one.
    """
    dense, width, scales = net.widths[0], net.widths[1], net.starts[-1]
    swept = dense + len(table.weights) - lazy_rows
    lookups = len(net.parameters) - (dense + len(table.weights)) * width
    for index in range(swept + len(touched)):
        unit = index if index < swept else swept + touched[index - swept]
        start = unit * width + (0 if unit < dense else lookups)
        weights, gradient = net.parameters[start:], net.gradient[start:]
        total = ZERO
        for at in range(width):
            total += weights[at] * gradient[at]
        scale = net.parameters[scales + unit]
        net.gradient[scales + unit] = total / scale if scale else ZERO
