"""The two matrix products of training, on flat row-major buffers: BLAS if large, tiles if small.

The dimension that runs along the batch is always a multiple of `COLUMN_MULTIPLE`.
"""

from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from snugfit.records.arrays import Floats
from snugfit.training.compiled import tiles
from snugfit.training.jit import intrinsic, kernel

COLUMN_MULTIPLE = tiles.SUM_COLUMNS
BLAS_FROM = 128
"""BLAS takes over when both sides of a layer have at least this many units."""

# Cached code finds SciPy's sgemm by this name, since its address differs in each process.
_SGEMM = "snugfit_sgemm"
llvmlite.binding.add_symbol(
    _SGEMM, get_cython_function_address("scipy.linalg.cython_blas", "sgemm")
)


@intrinsic
def _sgemm(_: Any, a: Any, b: Any, out: Any, transposed: Any, shape: Any, strides: Any) -> Any:
    """Row-major `out[m, n] = a @ b`, which to column-major BLAS is `out.T = b.T @ a.T`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, out, *tuples = tiles.addresses(context, builder, signature, arguments)
        flips, sizes, steps = (cgutils.unpack_tuple(builder, values) for values in tuples)
        letter, number = cgutils.int8_t, ir.FloatType()
        flip_a, flip_b = (builder.select(f, letter(ord("T")), letter(ord("N"))) for f in flips)
        m, n, k, lda, ldb = (builder.trunc(size, cgutils.int32_t) for size in (*sizes, *steps))
        by_reference = [
            value if value.type.is_pointer else cgutils.alloca_once_value(builder, value)
            for value in (flip_b, flip_a, n, m, k, number(1), b, ldb, a, lda, number(0), out, n)
        ]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in by_reference])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _SGEMM), by_reference)

    return types.void(a, b, out, transposed, shape, strides), emit


@kernel
def multiply(a: Floats, b: Floats, out: Floats, m: int, n: int, k: int, flip: bool) -> None:
    """`out[m, n] = a[m, k] @ b[k, n]`; with `flip`, `a` is stored as `[k, m]`."""
    if m >= BLAS_FROM and k >= BLAS_FROM:
        _sgemm(a, b, out, (flip, False), (m, n, k), (m if flip else k, n))
        return
    strides = (1, m) if flip else (k, 1)
    for left in range(0, n, tiles.SUM_COLUMNS):
        for top in range(0, m, tiles.SUM_ROWS):
            tiles.sum_tile(a, b, out, strides, (m, n, k), (top, left))


@kernel
def multiply_rows(a: Floats, b: Floats, out: Floats, m: int, n: int, k: int) -> None:
    """`out[m, n] = a[m, k] @ b[n, k].T`"""
    if m >= BLAS_FROM and n >= BLAS_FROM:
        _sgemm(a, b, out, (False, True), (m, n, k), (k, k))
        return
    for top in range(0, m, tiles.DOT_ROWS):
        for left in range(0, n, tiles.DOT_COLUMNS):
            tiles.dot_tile(a, b, out, (m, n, k), (top, left))
