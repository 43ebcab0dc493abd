"""The order of the rows and the learning rate over time: the same in both trainers."""

import math

import numpy as np

from snugfit.records.arrays import Ints
from snugfit.training.jit import entry
from snugfit.training.protocol import TRAIN_CURVE_ROWS


@entry
def shuffle(order: Ints, seed: int, epoch: int) -> None:
    """Fill `order` with a permutation that depends on the seed and the epoch alone."""
    state = (np.uint64(seed) << np.uint64(32)) + np.uint64(epoch)
    for row in range(len(order)):
        # SplitMix64 draws, placed by the inside-out form of the Fisher-Yates shuffle.
        state += np.uint64(0x9E3779B97F4A7C15)
        draw = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        draw = (draw ^ (draw >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        other = ((draw >> np.uint64(32)) * np.uint64(row + 1)) >> np.uint64(32)
        order[row] = order[other]
        order[other] = row


@entry
def rate_factor(step: int, steps: int, warmup: float, cosine: bool) -> float:
    """What `lr` is multiplied by at `step`, counted from 0, of `steps`."""
    factor = (step + 1) / (warmup * steps) if step + 1 < warmup * steps else 1.0
    return factor * (1 + math.cos(math.pi * step / steps)) / 2 if cosine else factor


def curve_rows(rows: int, seed: int) -> Ints:
    """The training rows that the training curve is measured on."""
    if rows <= TRAIN_CURVE_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng(seed).choice(rows, TRAIN_CURVE_ROWS, replace=False))
