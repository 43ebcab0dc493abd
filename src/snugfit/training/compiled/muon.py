"""Muon's step: a matrix's momentum, with its singular values brought near 1."""

import math

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.training.compiled.floats import F
from snugfit.training.compiled.matmul import (
    COLUMN_MULTIPLE,
    STORE,
    flipped,
    matrix,
    multiply,
    transpose,
)
from snugfit.training.compiled.vectors import Value, address, dot, elementwise
from snugfit.training.jit import kernel
from snugfit.training.schedule import NEWTON_SCHULZ


@elementwise
def _scaled(_: Value, source: Value, factor: Value) -> list[Value]:
    return [source * factor]


@elementwise
def _combine(square: Value, gram: Value, of_square: Value, of_gram: Value) -> list[Value]:
    return [square * of_square + gram * of_gram]


@kernel
def _gram(scratch: Floats, source: int, out: int, rows: int, side: int) -> None:
    """`X.T @ X` for `X[rows, side]` at an offset. It is symmetric, so half is a mirror image."""
    pitch = scratch.shape[2]
    for left in range(0, side, COLUMN_MULTIPLE):
        width = min(COLUMN_MULTIPLE, side - left)
        whole, strip = matrix(scratch, source, pitch), matrix(scratch, source + left, pitch)
        upper, shape = matrix(scratch, out + left, pitch), (left + width, width, rows)
        multiply(flipped(whole), strip, upper, shape, np.int64(STORE), upper.start)
        transpose(upper, matrix(scratch, out + left * pitch, pitch), left, width)


@kernel
def orthogonalize(values: Floats, start: int, rows: int, columns: int, scratch: Floats) -> None:
    """Bring the singular values of the matrix at `values[start:]` near 1.

    Each round is `X = X (a + b G + c G G)`, where `G = X.T X`, and `X` is turned to be tall. Whole
    tiles spill into the scratch matrices' spare columns, which reach no other column.
    """
    long, side, pitch = max(rows, columns), min(rows, columns), scratch.shape[2]
    size = scratch.shape[1] * pitch
    x, spare, gram, factor = 0 * size, size, 2 * size, 3 * size
    given = matrix(values, start, columns)
    norm = math.sqrt(dot(rows * columns, given.start, given.start))
    shrink = (F(1 / (norm + 1e-20)),)
    if rows < columns:
        _scaled(rows * columns, (given.start, given.start), shrink)
        transpose(given, matrix(scratch, x, pitch), rows, columns)
    for row in range(0 if rows < columns else rows):
        pair = address(scratch, row * pitch), address(values, start + row * columns)
        _scaled(columns, pair, shrink)

    for turn in range(len(NEWTON_SCHULZ)):
        _gram(scratch, x, gram, long, side)
        _gram(scratch, gram, factor, side, side)
        # The first round divides X by a close upper bound on its largest singular value.
        total = 0.0
        for row in range(0 if turn else side):
            line = address(scratch, factor + row * pitch)
            total += dot(side, line, line)
        top = 1.0 if turn else total ** (1 / 8) + 1e-3
        a, b, c = NEWTON_SCHULZ[turn]
        factors = F(c / top**5), F(b / top**3)
        for row in range(side):
            pair = address(scratch, factor + row * pitch), address(scratch, gram + row * pitch)
            _combine(side, pair, factors)
            scratch[3, row, row] += F(a / top)
        left, right = matrix(scratch, x, pitch), matrix(scratch, factor, pitch)
        out = matrix(scratch, spare, pitch)
        multiply(left, right, out, (long, side, side), np.int64(STORE), out.start)
        x, spare = spare, x

    if rows < columns:
        transpose(matrix(scratch, x, pitch), given, long, side)
    for row in range(0 if rows < columns else rows):
        pair = address(values, start + row * columns), address(scratch, x + row * pitch)
        _scaled(columns, pair, (F(1),))
