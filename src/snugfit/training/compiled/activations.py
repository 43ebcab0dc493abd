"""The activations and dropout, as formulas that a product applies before it stores its sums."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from snugfit.records import rules
from snugfit.records.arrays import Floats
from snugfit.training.compiled.floats import exponential
from snugfit.training.compiled.vectors import WORD, Value, blocks, emitted, when
from snugfit.training.jit import LANES, entry, kernel

RELU, SIGMOID, SILU = range(3)
"""In the order of `Activation`."""
NO_SLOPES, SLOPES, SLOPES_AND_DROPOUT = range(3)


class Mask(NamedTuple):
    """Dropout on a block. Unit `u` has the draw `draw + u`, and that draw's places from `first` on.

    A mask is a pure function of those and the seed. Runs that are compared therefore see the same
    random numbers, on any thread, and a higher rate drops a superset of the units.
    """

    seed: Any
    draw: Any
    first: Any
    threshold: Any
    scale: Any


@kernel
def mask_for(rate: float, seed: int, draw: int, first: int) -> Mask:
    return Mask(seed, draw, first, np.int64(rate * 2.0**32), np.float32(1 / (1 - rate)))


def _mix(x: Value) -> Value:
    """MurmurHash3's finalizer: each bit of `x` flips each bit of the result half of the time."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        x = (x ^ (x >> shift)) * factor
    return x ^ (x >> 16)


def dropout_factors(mask: Mask, unit: Value, column: Value, lanes: int) -> Value:
    """0 or `mask.scale`, for a unit in `lanes` columns from `column` on."""
    seed, draw, first, threshold = (
        part.cast("trunc", WORD)
        for part in (mask.seed, mask.draw + unit, mask.first + column, mask.threshold)
    )
    places = (_mix(_mix(seed) + draw) + first).spread(lanes)
    if lanes > 1:
        places += places.new(places.raw.type(list(range(lanes))))
    # Flipping the top bits compares the two as unsigned numbers.
    dropped: Value = (_mix(places) ^ 2**31) < (threshold ^ 2**31)
    return dropped.where(unit.zeros(lanes), mask.scale)


def activated(kind: int, x: Value) -> tuple[Value, Value]:
    """The activation, and its slope."""
    if kind == RELU:
        return x.at_least(0), (x > 0).where(x.like(1), 0)
    sigmoid = x.like(1) / (exponential(x * -1) + 1)
    slope = sigmoid - sigmoid * sigmoid
    return (sigmoid, slope) if kind == SIGMOID else (x * sigmoid, x * slope + sigmoid)


def each_case(choice: Value, cases: int) -> Iterator[int]:
    """Emit a branch for each value of `choice`, so that no loop inside has to test it."""
    for case in range(cases):
        with when(choice.equals(case)):
            yield case


@emitted
def _emit_factors(factors: Value, count: Value, mask: Mask) -> None:
    for at, lanes in blocks(count, (LANES, 1)):
        (factors + at).store(dropout_factors(mask, count.like(0), at, lanes))


@entry
def _fill_factors(factors: Floats, rate: float, seed: int, draw: int) -> None:
    _emit_factors(factors, len(factors), mask_for(rate, seed, draw, 0))


def drop_out(
    activations: ArrayLike, rate: float, seed: int = 0, draw: int = 0
) -> tuple[Floats, Floats]:
    """The engine's dropout on a 1-D array: the result, and the factor on each gradient."""
    values = np.array(activations, np.float32)
    factors = np.empty(len(values), np.float32)
    _fill_factors(factors, rules.check("dropout", rate, rules.Fraction), seed, draw)
    return values * factors, factors
