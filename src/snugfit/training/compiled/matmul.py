"""The two matrix products of training, on flat row-major buffers: BLAS if large, tiles if small.

The dimension that runs along the batch is always a multiple of `COLUMN_MULTIPLE`.

BLAS copies both matrices before it multiplies, which costs as much as the product itself when a
layer is small or thin. A tile is a block of the result that stays in vector registers. numba cannot
ask for those, so the tiles are written as LLVM instructions. A tile that hangs over the edge of its
matrix repeats the last row.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from snugfit.records.arrays import Floats
from snugfit.training.jit import intrinsic, kernel

LANES = 8
SUM_ROWS, SUM_COLUMNS = 5, 2 * LANES
DOT_ROWS, DOT_COLUMNS = 3, 4
COLUMN_MULTIPLE = SUM_COLUMNS
BLAS_FROM = 128
"""BLAS takes over when both sides of a layer have at least this many units."""

# Cached code finds SciPy's sgemm by this name, since its address differs in each process.
_SGEMM = "snugfit_sgemm"
llvmlite.binding.add_symbol(
    _SGEMM, get_cython_function_address("scipy.linalg.cython_blas", "sgemm")
)

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDEX = cgutils.intp_t


class _Tile:
    """The few vector instructions that the tiles are written in."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        self._fused = cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v8f32")

    def at(self, pointer: Any, index: Any, stride: Any = None) -> Any:
        offset = index if stride is None else self.builder.mul(index, stride)
        return self.builder.gep(pointer, [offset])

    def indices(self, first: Any, count: int, limit: Any) -> list[Any]:
        """`first`, `first + 1` and so on, but none beyond `limit - 1`."""
        builder = self.builder
        last = builder.sub(limit, _INDEX(1))
        wanted = [builder.add(first, _INDEX(offset)) for offset in range(count)]
        return [builder.select(builder.icmp_signed("<", one, last), one, last) for one in wanted]

    def vector_at(self, pointer: Any) -> Any:
        return self.builder.bitcast(pointer, _VECTOR.as_pointer())

    def load(self, pointer: Any) -> Any:
        return self.builder.load(self.vector_at(pointer), align=4)

    def pick(self, left: Any, right: Any, lanes: Sequence[int]) -> Any:
        mask = ir.Constant(ir.VectorType(cgutils.int32_t, len(lanes)), list(lanes))
        return self.builder.shuffle_vector(left, right, mask)

    def broadcast(self, pointer: Any) -> Any:
        return self.spread(self.builder.load(pointer), LANES)

    def spread(self, value: Any, lanes: int) -> Any:
        vector = self.builder.insert_element(_VECTOR(None), value, cgutils.int32_t(0))
        return self.pick(vector, vector, [0] * lanes)

    def accumulate(
        self, steps: Any, shape: tuple[int, int], operands: Callable[[Any], tuple[Any, Any]]
    ) -> list[list[Any]]:
        """Sum `left[i] * right[j]` over the steps, where `left, right = operands(step)`.

        `left` is read lazily: AVX2's 16 registers hold the sums, all of `right` and one more.
        """
        builder = self.builder
        sums = [
            [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(shape[1])]
            for _ in range(shape[0])
        ]
        with cgutils.for_range(builder, steps) as loop:
            lefts, rights = operands(loop.index)
            for row, left in zip(sums, lefts, strict=True):
                for total, right in zip(row, rights, strict=True):
                    added = builder.call(self._fused, [left, right, builder.load(total)])
                    builder.store(added, total)
        return [[builder.load(total) for total in row] for row in sums]

    def lane_sums(self, four: Sequence[Any]) -> Any:
        """The sum of each of four vectors' lanes, as a vector of four."""

        def add(left: Any, right: Any, these: Sequence[int], those: Sequence[int]) -> Any:
            return self.builder.fadd(self.pick(left, right, these), self.pick(left, right, those))

        even, odd = (0, 2, 8, 10, 4, 6, 12, 14), (1, 3, 9, 11, 5, 7, 13, 15)
        halves = add(add(four[0], four[1], even, odd), add(four[2], four[3], even, odd), even, odd)
        return add(halves, halves, range(4), range(4, 8))


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """An intrinsic's arguments, with each array as the address of its data."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


@intrinsic
def _sum_tile(_: Any, a: Any, b: Any, out: Any, strides: Any, shape: Any, corner: Any) -> Any:
    """One tile of `out[m, n] = a[m, k] @ b[k, n]`, with `shape = (m, n, k)` and `a`'s strides."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, out, *tuples = _addresses(context, builder, signature, arguments)
        (down, across), (m, n, k), (top, left) = (cgutils.unpack_tuple(builder, t) for t in tuples)
        tile = _Tile(builder)
        rows = tile.indices(top, SUM_ROWS, m)
        columns = [builder.add(left, _INDEX(lane)) for lane in range(0, SUM_COLUMNS, LANES)]

        def operands(step: Any) -> tuple[Any, Any]:
            scales = (tile.broadcast(tile.at(tile.at(a, row, down), step, across)) for row in rows)
            return scales, [tile.load(tile.at(tile.at(b, column), step, n)) for column in columns]

        for row, sums in zip(rows, tile.accumulate(k, (SUM_ROWS, 2), operands), strict=True):
            for column, total in zip(columns, sums, strict=True):
                builder.store(total, tile.vector_at(tile.at(tile.at(out, row, n), column)), align=4)

    return types.void(a, b, out, strides, shape, corner), emit


@intrinsic
def _dot_tile(_: Any, a: Any, b: Any, out: Any, shape: Any, corner: Any) -> Any:
    """One tile of `out[m, n] = a[m, k] @ b[n, k].T`, with `shape = (m, n, k)`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, out, *tuples = _addresses(context, builder, signature, arguments)
        (m, n, k), (top, left) = (cgutils.unpack_tuple(builder, t) for t in tuples)
        tile = _Tile(builder)
        rows, columns = tile.indices(top, DOT_ROWS, m), tile.indices(left, DOT_COLUMNS, n)

        def operands(step: Any) -> tuple[Any, Any]:
            def vectors(matrix: Any, which: list[Any]) -> Iterator[Any]:
                for row in which:
                    yield tile.load(tile.at(tile.at(matrix, row, k), step, _INDEX(LANES)))

            return vectors(b, columns), list(vectors(a, rows))

        sums = tile.accumulate(builder.udiv(k, _INDEX(LANES)), (DOT_COLUMNS, DOT_ROWS), operands)
        is_inside = builder.icmp_signed("<=", builder.add(left, _INDEX(DOT_COLUMNS)), n)
        for row, *four in zip(rows, *sums, strict=True):
            totals, start = tile.lane_sums(four), tile.at(out, row, n)
            with builder.if_else(is_inside, likely=True) as (inside, at_the_edge):
                with inside:
                    place = builder.bitcast(tile.at(start, left), totals.type.as_pointer())
                    builder.store(totals, place, align=4)
                with at_the_edge:
                    for lane, column in enumerate(columns):
                        total = builder.extract_element(totals, cgutils.int32_t(lane))
                        builder.store(total, tile.at(start, column))

    return types.void(a, b, out, shape, corner), emit


@intrinsic
def add_scaled(_: Any, total: Any, factors: Any, rows: Any) -> Any:
    """`total += factors[0] * rows[0] + ...`, for tuples of float32s and of rows as long as `total`.

    On rows this short, a loop in numba spends as long checking that they do not overlap.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, *sources = (
            context.make_array(total)(context, builder, row)
            for row in (arguments[0], *cgutils.unpack_tuple(builder, arguments[2]))
        )
        scalars, tile = cgutils.unpack_tuple(builder, arguments[1]), _Tile(builder)
        start = _INDEX(0)
        for lanes in (4 * LANES, LANES, 1):
            pointer = ir.VectorType(ir.FloatType(), lanes).as_pointer()
            stop = builder.and_(out.nitems, _INDEX(-lanes))
            with cgutils.for_range_slice(builder, start, stop, _INDEX(lanes)) as (at, _):
                place, *others = (
                    builder.bitcast(tile.at(row.data, at), pointer) for row in (out, *sources)
                )
                value = builder.load(place, align=4)
                for scalar, other in zip(scalars, others, strict=True):
                    term = builder.fmul(
                        tile.spread(scalar, lanes), builder.load(other, align=4), flags=["contract"]
                    )
                    value = builder.fadd(value, term, flags=["contract"])
                builder.store(value, place, align=4)
            start = stop

    return types.void(total, factors, rows), emit


@intrinsic
def sgemm(_: Any, a: Any, b: Any, out: Any, transposed: Any, shape: Any) -> Any:
    """`out[m, n] = a[m, k] @ b[k, n]`; `transposed` says of `a` and `b` which are stored so.

    BLAS is column-major, so to it this is `out.T = b.T @ a.T`.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, out, *tuples = _addresses(context, builder, signature, arguments)
        flips, sizes = (cgutils.unpack_tuple(builder, values) for values in tuples)
        letter, number = cgutils.int8_t, ir.FloatType()
        flip_a, flip_b = (builder.select(f, letter(ord("T")), letter(ord("N"))) for f in flips)
        m, n, k = (builder.trunc(size, cgutils.int32_t) for size in sizes)
        lda, ldb = builder.select(flips[0], m, k), builder.select(flips[1], k, n)
        by_reference = [
            value if value.type.is_pointer else cgutils.alloca_once_value(builder, value)
            for value in (flip_b, flip_a, n, m, k, number(1), b, ldb, a, lda, number(0), out, n)
        ]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in by_reference])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _SGEMM), by_reference)

    return types.void(a, b, out, transposed, shape), emit


@kernel
def multiply(a: Floats, b: Floats, out: Floats, m: int, n: int, k: int, flip: bool) -> None:
    """`out[m, n] = a[m, k] @ b[k, n]`; with `flip`, `a` is stored as `[k, m]`."""
    if m >= BLAS_FROM and k >= BLAS_FROM:
        sgemm(a, b, out, (flip, False), (m, n, k))
        return
    strides = (1, m) if flip else (k, 1)
    for left in range(0, n, SUM_COLUMNS):
        for top in range(0, m, SUM_ROWS):
            _sum_tile(a, b, out, strides, (m, n, k), (top, left))


@kernel
def multiply_rows(a: Floats, b: Floats, out: Floats, m: int, n: int, k: int) -> None:
    """`out[m, n] = a[m, k] @ b[n, k].T`"""
    if m >= BLAS_FROM and n >= BLAS_FROM:
        sgemm(a, b, out, (False, True), (m, n, k))
        return
    for top in range(0, m, DOT_ROWS):
        for left in range(0, n, DOT_COLUMNS):
            _dot_tile(a, b, out, (m, n, k), (top, left))
