"""The noisy circle's points and starting weights, drawn as the classic C program draws them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.records.network import Layer

CLASSIC_SEED = 42
HALF_SIDE = 2.0
RADIUS_SQUARED = 1.44
_LARGEST_START = 0.2


class Draws:
    """The stream of Microsoft C's `rand()`, as float32 values from 0 to 1."""

    def __init__(self, seed: int) -> None:
        self._state = seed

    def take(self, count: int) -> Floats:
        drawn = np.empty(count, np.float32)
        for at in range(count):
            self._state = (214013 * self._state + 2531011) % 2**32
            drawn[at] = (self._state >> 16) & 32767
        return drawn / np.float32(32767)


def points(draws: Draws, rows: int, noise: float) -> tuple[Floats, Floats]:
    """`[rows, 2]` inputs, and `[rows]` labels that are 1 inside the blurred circle."""
    drawn = draws.take(3 * rows).reshape(rows, 3)
    inputs = _spread(drawn[:, :2], HALF_SIDE)
    inside = (inputs**2).sum(axis=1) + _spread(drawn[:, 2], noise) < RADIUS_SQUARED
    return inputs, inside.astype(np.float32)


def starting_weights(draws: Draws, hidden: Sequence[int]) -> list[Layer]:
    """Layer by layer: each unit's weights in turn, then the biases."""
    layers: list[Layer] = []
    for inputs, units in pairwise((2, *hidden, 1)):
        weight = _spread(draws.take(units * inputs), _LARGEST_START).reshape(units, inputs)
        layers.append((weight.T.copy(), _spread(draws.take(units), _LARGEST_START)))
    return layers


def _spread(drawn: Floats, reach: float) -> Floats:
    return (drawn * 2 - 1) * np.float32(reach)
