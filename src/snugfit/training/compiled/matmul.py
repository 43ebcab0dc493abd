"""The matrix products of training, in tiles: blocks of the result that stay in vector registers.

BLAS copies both matrices before it multiplies, which costs as much as the product itself when a
layer is small or thin, and it leaves the activation to a second pass. A matrix here is a pointer
and a pitch, the distance between its rows. A tile that hangs over the edge repeats the last row.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from snugfit.records.arrays import Floats
from snugfit.training.compiled import activations
from snugfit.training.compiled.activations import NO_SLOPES, SLOPES_AND_DROPOUT, Mask, each_case
from snugfit.training.compiled.vectors import (
    FLOAT,
    LINE,
    Pointer,
    Value,
    Variable,
    address,
    blocks,
    emitted,
    lane_sums,
    loop,
    when,
)
from snugfit.training.jit import LANES, REGISTERS, kernel

# The registers hold a tile's sums, a row of one factor and a number from the other.
TILE_VECTORS = 4 if (LANES, REGISTERS) == (4, 32) else 2
TILE_ROWS = 8 if LANES == 16 else 6
COLUMN_MULTIPLE = TILE_VECTORS * LANES
_DOT_ROWS = 3 if REGISTERS == 16 else 4
_TURN = min(LANES, 8)

STORE, ADD, TIMES_SLOPES = range(3)
"""What `multiply` does with a sum: store it, add it to `out`, or store it times its slope."""


class Matrix(NamedTuple):
    """Element `[i, j]` is at `start + i * pitch + j * step`. Only a left factor has other steps."""

    start: Pointer
    pitch: Any
    step: Any


@kernel
def matrix(array: Floats, offset: Any, pitch: Any) -> Matrix:
    return Matrix(address(array, offset), pitch, 1)


@kernel
def flipped(of: Matrix) -> Matrix:
    """The transpose, without a copy."""
    return Matrix(of.start, of.step, of.pitch)


def pitch_for(columns: int) -> int:
    """Room for whole tiles, in an odd number of cache lines, so that rows spread over the cache."""
    return (-(-(columns + -columns % COLUMN_MULTIPLE) // LINE) | 1) * LINE


def _rows(of: Matrix, first: Value, count: int, limit: Value) -> list[Value]:
    """Pointers to rows `first`, `first + 1` and so on, but to none beyond `limit - 1`."""
    return [of.start + (first + row).at_most(limit - 1) * of.pitch for row in range(count)]


def _accumulate(sums: list[list[Variable]], lefts: Iterable[Value], rights: list[Value]) -> None:
    """`sums[i][j] += lefts[i] * rights[j]`. `lefts` is read lazily, to spare the registers."""
    for row, left in zip(sums, lefts, strict=True):
        for total, right in zip(row, rights, strict=True):
            total.add(left * right)


def _zeroed(anchor: Value, rows: int, vectors: int) -> list[list[Variable]]:
    return [[Variable(anchor.zeros(LANES)) for _ in range(vectors)] for _ in range(rows)]


_Finish = Callable[[Value, Value, Value], None]
"""Emits the store of a vector of sums, given its row and first column."""


class _Tile:
    """The sums of up to `TILE_ROWS` rows from `top`, in `COLUMN_MULTIPLE` columns from `left`."""

    def __init__(self, top: Value, left: Value, height: Value) -> None:
        self.top, self.left, self.height = top, left, height
        self.sums = _zeroed(top, TILE_ROWS, TILE_VECTORS)

    def store(self, finish: _Finish) -> None:
        """Finish the sums straight from the registers."""
        for row, sums in enumerate(self.sums):
            with when(self.height > row):
                for at, total in enumerate(sums):
                    finish(self.top + row, self.left + at * LANES, total.get())

    def store_in_a_loop(self, finish: _Finish) -> None:
        """Finish the sums by way of the stack. A copy of a long formula per row compiles slowly."""
        room = ir.ArrayType(ir.VectorType(FLOAT, LANES), TILE_ROWS * TILE_VECTORS)
        builder = self.top.builder
        stack = self.top.new(
            builder.bitcast(cgutils.alloca_once(builder, room), FLOAT.as_pointer())
        )
        for at, total in enumerate(total for sums in self.sums for total in sums):
            (stack + at * LANES).store(total.get())
        with loop(0, self.height) as row:
            for at in range(0, COLUMN_MULTIPLE, LANES):
                total_there = (stack + row * COLUMN_MULTIPLE + at).load(LANES)
                finish(self.top + row, self.left + at, total_there)


def _tiles(a: Matrix, b: Matrix, out: Matrix, shape: list[Value], adds: Value) -> Iterator[_Tile]:
    """Emit the loops over the tiles of `a[m, k] @ b[k, n]`, plus `out` if it `adds`."""
    m, n, k = shape
    offsets = range(0, COLUMN_MULTIPLE, LANES)
    with loop(0, m, TILE_ROWS) as top, loop(0, n, COLUMN_MULTIPLE) as left:
        tile = _Tile(top, left, (m - top).at_most(TILE_ROWS))
        with when(adds):
            for sums, row in zip(tile.sums, _rows(out, top, TILE_ROWS, m), strict=True):
                for total, at in zip(sums, offsets, strict=True):
                    total.set((row + left + at).load(LANES))
        for lower, upper in pairwise((0, 2, 4, TILE_ROWS)):
            with when((tile.height > lower) & (tile.height < upper + 1)):
                rows = _rows(a, top, upper, m)
                with loop(0, k) as step:
                    line = b.start + left + step * b.pitch
                    numbers = ((row + step * a.step).load() for row in rows)
                    vectors = [(line + at).load(LANES) for at in offsets]
                    _accumulate(tile.sums[:upper], numbers, vectors)
        yield tile


@emitted
def _multiply(
    a: Matrix, b: Matrix, out: Matrix, shape: list[Value], ending: Value, slopes: Value
) -> None:
    def finish(sloped: int, row: Value, column: Value, total: Value) -> None:
        at = row * out.pitch + column
        (out.start + at).store(total * (slopes + at).load(LANES) if sloped else total)

    for tile in _tiles(a, b, out, shape, ending.equals(ADD)):
        for sloped in each_case(ending.equals(TIMES_SLOPES), 2):
            tile.store(partial(finish, sloped))


@kernel
def multiply(
    a: Matrix, b: Matrix, out: Matrix, shape: tuple[Any, Any, Any], ending: Any, slopes: Pointer
) -> None:
    """`out[m, n] = a[m, k] @ b[k, n]`, with `shape = (m, n, k)` and `n` rounded up to whole tiles.

    `slopes` is laid out like `out`.
    """
    _multiply(a, b, out, shape, ending, slopes)


@emitted
def multiply_and_activate(
    a: Matrix,
    b: Matrix,
    out: Matrix,
    shape: list[Value],
    adds: Value,
    how: list[Value],
    slopes: Value,
    mask: Mask,
) -> None:
    """As `multiply`, but store the sums' activations. With `adds`, `out` holds part of the sums.

    `how` is the kind of activation, and whether to store its slopes and to apply dropout.
    """

    def finish(kind: int, extras: int, unit: Value, column: Value, total: Value) -> None:
        at = unit * out.pitch + column
        value, slope = activations.activated(kind, total)
        if extras == SLOPES_AND_DROPOUT:
            factors = activations.dropout_factors(mask, unit, column, LANES)
            value, slope = value * factors, slope * factors
        (out.start + at).store(value)
        if extras != NO_SLOPES:
            (slopes + at).store(slope)

    for tile in _tiles(a, b, out, shape, adds):
        for kind in each_case(how[0], 3):
            for extras in each_case(how[1], 3):
                short = kind == activations.RELU and extras != SLOPES_AND_DROPOUT
                (tile.store if short else tile.store_in_a_loop)(partial(finish, kind, extras))


@emitted
def add_row_products(a: Matrix, b: Matrix, out: Matrix, shape: list[Value]) -> None:
    """`out[m, n] += a[m, k] @ b[n, k].T`, for any `n`, and a `k` of whole vectors."""
    m, n, k = shape
    for left, width in blocks(n, (4, 1)):
        height = _DOT_ROWS if width == 4 else 4
        with loop(0, m, height) as top:
            rows, columns = _rows(a, top, height, m), _rows(b, left, width, n)
            sums = _zeroed(m, width, height)
            with loop(0, k, LANES) as at:
                rights = [(row + at).load(LANES) for row in rows]
                _accumulate(sums, ((column + at).load(LANES) for column in columns), rights)
            for row, across in enumerate(zip(*sums, strict=True)):
                with when(top + row < m):
                    place = out.start + (top + row) * out.pitch + left
                    place.store(place.load(width) + lane_sums([total.get() for total in across]))


def _turned(rows: list[Value]) -> list[Value]:
    """The transpose of a square of vectors. Each round interleaves the first half with the last."""
    size, half = len(rows), len(rows) // 2
    low = [lane + way for lane in range(half) for way in (0, size)]
    for _ in range(size.bit_length() - 1):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [a.pick(b, [lane + by for lane in low]) for a, b in pairs for by in (0, half)]
    return rows


@emitted
def _transpose(source: Matrix, out: Matrix, rows: Value, columns: Value) -> None:
    for top, height in blocks(rows, (_TURN, 1)):
        for left, width in blocks(columns, (_TURN, 1) if height > 1 else (1,)):
            corner = source.start + top * source.pitch + left
            block = [(corner + source.pitch * row).load(width) for row in range(height)]
            corner = out.start + left * out.pitch + top
            for at, value in enumerate(_turned(block) if width > 1 else block):
                (corner + (out.pitch * at if width > 1 else at)).store(value)


@kernel
def transpose(source: Matrix, out: Matrix, rows: Any, columns: Any) -> None:
    """`out[columns, rows] = source[rows, columns].T`"""
    _transpose(source, out, rows, columns)
