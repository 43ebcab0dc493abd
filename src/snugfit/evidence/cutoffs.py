"""Moves the boundary between classes, leaving the probabilities alone."""

import numpy as np

from snugfit.evidence.scores import recalls
from snugfit.records.arrays import Floats

_STRENGTHS = (1.0, 0.75, 1.25, 0.5)


def balancing_factors(probabilities: Floats, targets: Floats, weights: Floats) -> Floats:
    """Factors on the classes' probabilities, before the largest is taken, for the best mean recall.

    For calibrated probabilities these are one over the class shares. Only that ratio's exponent is
    chosen on the given rows, since a rare class has too few of them to place a free cutoff.
    """
    actual, classes = targets.astype(np.intp), probabilities.shape[1]
    shares = np.maximum(np.bincount(actual, weights, classes), weights.mean()) / weights.sum()

    def mean_recall(factors: Floats) -> float:
        decisions = (probabilities * factors).argmax(axis=1)
        return float(np.nanmean(recalls(decisions, actual, weights, classes)))

    options: list[Floats] = [shares**-strength for strength in _STRENGTHS]
    return max(options, key=mean_recall)
