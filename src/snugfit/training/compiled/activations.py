"""The activations and dropout, as formulas that a product applies before it stores its sums."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from snugfit.records import rules
from snugfit.records.arrays import Floats, Ints
from snugfit.training.compiled.floats import exponential
from snugfit.training.compiled.vectors import WORD, Value, blocks, emitted, when
from snugfit.training.jit import LANES, entry, kernel

RELU, SIGMOID, SILU = range(3)
"""In the order of `Activation`."""
NO_SLOPES, SLOPES, SLOPES_AND_DROPOUT = range(3)


class Mask(NamedTuple):
    """Dropout on a block. A unit is dropped where the hash of its key plus the column is low."""

    keys: Any
    threshold: Any
    scale: Any


def _mix(x: Value) -> Value:
    """MurmurHash3's finalizer: each bit of `x` flips each bit of the result half of the time."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        x = (x ^ (x >> shift)) * factor
    return x ^ (x >> 16)


def _counting(first: Value, lanes: int) -> Value:
    """`first`, `first + 1` and so on, as 32-bit words."""
    words = first.cast("trunc", WORD).spread(lanes)
    return words + words.new(words.raw.type(list(range(lanes)))) if lanes > 1 else words


@emitted
def _fill_keys(keys: Value, units: Value, seed: Value, draw: Value, first: Value) -> None:
    for unit, lanes in blocks(units, (LANES, 1)):
        key = _mix(_mix(_counting(seed, 1)) + _counting(draw + unit, lanes))
        (keys + unit).store(key + _counting(first, 1))


@kernel
def mask_for(keys: Ints, units: int, rate: float, seed: int, draw: int, first: int) -> Mask:
    """Unit `u` has the draw `draw + u`, and its columns are that draw's places from `first` on.

    A mask is a pure function of those and the seed. Runs that are compared therefore see the same
    random numbers, on any thread, and a higher rate drops a superset of the units.
    """
    _fill_keys(keys, units, seed, draw, first)
    return Mask(keys, np.uint32(rate * 2.0**32), np.float32(1 / (1 - rate)))


def dropout_factors(mask: Mask, unit: Value, column: Value, lanes: int) -> Value:
    """0 or `mask.scale`, for a unit in `lanes` columns from `column` on."""
    places = (mask.keys + unit).load(1, WORD) + _counting(column, lanes)
    # Flipping the top bits compares the two as unsigned numbers.
    dropped: Value = (_mix(places) ^ 2**31) < (mask.threshold ^ 2**31)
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
def _fill_factors(factors: Floats, key: Ints, rate: float, seed: int, draw: int) -> None:
    _emit_factors(factors, len(factors), mask_for(key, 1, rate, seed, draw, 0))


def drop_out(
    activations: ArrayLike, rate: float, seed: int = 0, draw: int = 0
) -> tuple[Floats, Floats]:
    """The engine's dropout on a 1-D array: the result, and the factor on each gradient."""
    values = np.array(activations, np.float32)
    factors = np.empty(len(values), np.float32)
    rate = rules.check("dropout", rate, rules.Fraction)
    _fill_factors(factors, np.empty(1, np.int32), rate, seed, draw)
    return values * factors, factors
