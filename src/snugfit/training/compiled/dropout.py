"""Inverted dropout, with masks from a counter-based generator.

A mask is a pure function of the seed and the draw's number. Runs that are compared therefore see
the same random numbers, on any thread, and a higher rate drops a superset of the units.
"""

import numpy as np
from numpy.typing import ArrayLike

from snugfit.records import rules
from snugfit.records.arrays import Floats
from snugfit.training.jit import entry, kernel

U = np.uint32


@kernel
def _mix(x: np.uint32) -> np.uint32:
    """MurmurHash3's finalizer: each bit of `x` flips each bit of the result half of the time."""
    x = U(U(x ^ (x >> U(16))) * U(0x85EBCA6B))
    x = U(U(x ^ (x >> U(13))) * U(0xC2B2AE35))
    return U(x ^ (x >> U(16)))


@entry
def apply_dropout(values: Floats, slopes: Floats, rate: float, seed: int, draw: int) -> None:
    """Zero a share of `values` and scale up the rest; do the same to the backward pass's slopes."""
    key = _mix(U(_mix(U(seed)) + U(draw)))
    threshold = U(rate * 2.0**32)
    scale = np.float32(1 / (1 - rate))
    for at in range(len(values)):
        factor = scale if _mix(U(key + U(at))) >= threshold else np.float32(0)
        values[at] *= factor
        slopes[at] *= factor


def drop_out(
    activations: ArrayLike, rate: float, seed: int = 0, draw: int = 0
) -> tuple[Floats, Floats]:
    """The engine's dropout on a 1-D array: the result, and the factor on each gradient."""
    values = np.array(activations, np.float32)
    slopes = np.ones_like(values)
    apply_dropout(values, slopes, rules.FRACTION.check("dropout", rate), seed, draw)
    return values, slopes
