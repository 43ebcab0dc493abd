"""Finds a column that gives the target away."""

import numpy as np

from snugfit.records.arrays import Floats

GIVEAWAY = 0.03
"""A column that leaves less than this share of the target unexplained gives it away."""
SAMPLE_ROWS = 2_000


def unexplained(features: Floats, targets: Floats, classes: int) -> Floats:
    """For each feature alone, about the share of the target's variation that it leaves.

    Sorted by a feature that decides the target, neighbouring rows agree. Their disagreement, over
    that of rows in random order, needs no model and suits numbers, categories and blanks alike.
    The rows must come shuffled, so that ties fall in random order.
    """
    steps = np.diff(targets[np.argsort(features, axis=0, kind="stable")], axis=0)
    if classes:
        shares = np.bincount(targets.astype(np.intp)) / len(targets)
        found, by_chance = np.mean(steps != 0, axis=0), 1 - np.sum(shares**2)
    else:
        found, by_chance = np.mean(steps**2, axis=0), 2 * np.var(targets)
    return np.asarray(found / by_chance if by_chance else np.ones(features.shape[1]))
