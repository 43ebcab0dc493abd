"""The first layer's sums over ramps and sparse columns, which read a few rows of `Table` each.

Here an example's units lie side by side, as a lookup's weights do, so the sums are turned on their
way to and from the network's blocks.
"""

from collections.abc import Callable

import numpy as np

from snugfit.records.arrays import Ints
from snugfit.training.compiled.floats import ZERO
from snugfit.training.compiled.layout import PITCH, Net, RowArrays, Table
from snugfit.training.compiled.matmul import COLUMN_MULTIPLE, matrix, transpose
from snugfit.training.compiled.vectors import (
    INDEX,
    WORD,
    Value,
    Variable,
    address,
    blocks,
    dot,
    elementwise,
    emitted,
    loop,
    prefetch,
)
from snugfit.training.jit import LANES, kernel

AHEAD = 4
"""A large table is prefetched this many rows ahead, since few of its rows are in the cache."""
_BLOCKS = (8 * LANES, 2 * LANES, 1)

_Terms = Callable[[Value, list[Value]], list[tuple[Value, Value]]]
"""The rows of a table that an example's entry reads, each with its factor."""


def _ramp_terms(number: Value, entries: list[Value]) -> list[tuple[Value, Value]]:
    """A binned number reads the knots at both edges of its bin, weighted by how near each is."""
    bins, fractions, first = entries
    knot = (bins + first + number).load(1, WORD).cast("sext", INDEX) + number
    fraction = (fractions + first + number).load()
    return [(knot, fraction.like(1) - fraction), (knot + 1, fraction)]


def _sparse_terms(entry: Value, entries: list[Value]) -> list[tuple[Value, Value]]:
    columns, values, first, scales, ramps = entries
    lookup = (columns + first + entry).load(1, WORD).cast("sext", INDEX) + ramps
    return [(lookup, (values + first + entry).load() * (scales + lookup).load())]


def _reader(terms: _Terms) -> Callable[..., None]:
    def read(
        out: Value, base: Value, table: Value, units: Value, count: Value, entries: list[Value]
    ) -> None:
        """`out = base +` the sum of the terms of `count` entries."""
        for at, lanes in blocks(units, _BLOCKS):
            total = Variable((base + at).load(lanes))
            with loop(0, count) as entry:
                for row, factor in terms(entry, entries):
                    total.add((table + row * units + at).load(lanes) * factor)
            (out + at).store(total.get())

    return emitted(read)


def _writer(terms: _Terms) -> Callable[..., None]:
    def write(
        deltas: Value, table: Value, units: Value, count: Value, entries: list[Value]
    ) -> None:
        """Add `deltas`, times the factor, to the row of each term of `count` entries."""
        for at, lanes in blocks(units, (_BLOCKS[0] // 2, *_BLOCKS[1:])):  # Rows need registers too.
            delta = (deltas + at).load(lanes)
            with loop(0, count) as entry:
                for row, factor in terms(entry, entries):
                    place = table + row * units + at
                    place.store(delta * factor + place.load(lanes))

    return emitted(write)


_read_ramps, _read_sparse = _reader(_ramp_terms), _reader(_sparse_terms)
_write_ramps, _write_sparse = _writer(_ramp_terms), _writer(_sparse_terms)


@elementwise
def _clear(value: Value) -> list[Value]:
    return [value.like(0)]


@elementwise
def _climb(
    _: Value, offset: Value, knot: Value, weight: Value, scale: Value, mean: Value
) -> list[Value]:
    return [weight * scale + knot, offset - weight * (scale * mean)]


@elementwise
def _descend(
    _: Value, lower: Value, gradient: Value, upper: Value, total: Value, scale: Value, mean: Value
) -> list[Value]:
    return [upper.like(0), lower + upper, (upper - total * mean) * scale + gradient]


@kernel
def sum_ramps(table: Table) -> None:
    """Fill `table.knots` and `table.offset` from the weights. A number's first knot stays 0."""
    starts, units, offset = table.ramp_starts, len(table.offset), address(table.offset, 0)
    _clear(units, (offset,), ())
    for number in range(len(starts) - 1):
        for ramp in range(starts[number], starts[number + 1]):
            lower = (ramp + number) * units
            knots = address(table.knots, lower + units), address(table.knots, lower)
            rows = knots[0], offset, knots[1], address(table.weights, ramp * units)
            _climb(units, rows, (table.scales[ramp], table.ramp_means[ramp]))


@kernel
def sum_ramps_backward(net: Net, table: Table) -> None:
    """After a batch, move `table.knots_gradient` to the ramps' gradient."""
    starts, units, knots = table.ramp_starts, len(table.offset), table.knots_gradient
    total = address(net.gradient, net.starts[1] - units)  # The offset acts as the biases do.
    for number in range(len(starts) - 1):
        for ramp in range(starts[number + 1] - 1, starts[number] - 1, -1):
            lower, upper = (ramp + number) * units, address(knots, (ramp + number + 1) * units)
            rows = upper, address(knots, lower), address(table.gradient, ramp * units), upper, total
            _descend(units, rows, (table.scales[ramp], table.ramp_means[ramp]))
        _clear(units, (address(knots, (starts[number] + number) * units),), ())


@kernel
def forward(source: RowArrays, rows: Ints, net: Net, table: Table) -> None:
    """Fill the second block of `net.values` with the lookups' sums, for a row in each column."""
    units, numbers, ramps = len(table.offset), source.bins.shape[1], len(table.ramp_means)
    turned = matrix(net.turned, np.int64(0), net.turned_pitch)
    for first in range(0, len(rows), COLUMN_MULTIPLE):
        for at in range(COLUMN_MULTIPLE):
            row, sums = rows[first + at], address(net.turned, at * turned.pitch)
            binned = source.bins, source.fractions, row * numbers
            _read_ramps(sums, table.offset, table.knots, units, numbers, binned)
            start, stop = source.sparse_starts[row], source.sparse_starts[row + 1]
            sparse = source.sparse_columns, source.sparse_values, start, table.scales, ramps
            _read_sparse(sums, sums, table.weights, units, stop - start, sparse)
        block = matrix(net.values, net.offsets[1] + first, np.int64(PITCH))
        transpose(turned, block, np.int64(COLUMN_MULTIPLE), units)


@kernel
def backward(source: RowArrays, rows: Ints, net: Net, table: Table) -> None:
    """Add to the table's gradients, from the deltas in `net.turned`. `rows` has no padding."""
    units, numbers, ramps = len(table.offset), source.bins.shape[1], len(table.ramp_means)
    for at in range(len(rows)):
        row, deltas = rows[at], address(net.turned, at * net.turned_pitch)
        binned = source.bins, source.fractions, row * numbers
        _write_ramps(deltas, table.knots_gradient, units, numbers, binned)
        start, stop = source.sparse_starts[row], source.sparse_starts[row + 1]
        sparse = source.sparse_columns, source.sparse_values, start, table.scales, ramps
        _write_sparse(deltas, table.gradient, units, stop - start, sparse)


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
        if 0 <= index + AHEAD - swept < len(touched):
            soon = (swept + touched[index + AHEAD - swept]) * width + lookups
            prefetch(width, (address(net.parameters, soon), address(net.gradient, soon)))
        start = unit * width + (0 if unit < dense else lookups)
        total = dot(width, address(net.parameters, start), address(net.gradient, start))
        scale = net.parameters[scales + unit]
        net.gradient[scales + unit] = total / scale if scale else ZERO
