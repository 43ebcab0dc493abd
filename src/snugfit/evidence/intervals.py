"""Intervals for a weighted mean over rows that may depend on each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.summary import Finding, Interval

_WIDEST_LOGARITHM = 30


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that a claim rests on."""

    weights: Floats
    clusterings: Sequence[Ints]
    """Labels under which rows depend on each other: groups, or stretches of time."""

    def mean(self, values: Floats | Mask) -> float:
        return float(np.average(values, weights=self.weights))

    def interval(self, values: Floats, comparisons: int = 1) -> Interval:
        """A 95% interval for the mean; with several `comparisons`, 95% for all of them at once.

        Student's t on a cluster jackknife, under whichever clustering gives the widest interval.
        """
        mean = self.mean(values)
        tail = 0.025 / comparisons
        reach = max(self._reach(values - mean, labels, tail) for labels in self.clusterings)
        if not np.isfinite(reach):
            return Interval(mean, None, None)
        return Interval(mean, mean - reach, mean + reach)

    def loss_interval(self, losses: Floats, folds: int = 1) -> Interval:
        """For a mean loss. Losses have a long upper tail, so it is symmetric in the logarithm.

        Across folds, each row also trains the models that score the others, which can double the
        variance of their mean.
        """
        mean = self.mean(losses)
        plain = self.interval(mean + (losses - mean) * math.sqrt(min(folds, 2)))
        if plain.high is None or losses.min() < 0 or not plain.estimate:
            return plain
        factor = math.exp(min(plain.high / plain.estimate - 1, _WIDEST_LOGARITHM))
        return Interval(plain.estimate, plain.estimate / factor, plain.estimate * factor)

    def _reach(self, deviations: Floats, labels: Ints, tail: float) -> float:
        shares = np.bincount(labels, self.weights / self.weights.sum())
        pulls = np.bincount(labels, self.weights * deviations / self.weights.sum())[shares > 0]
        shares = shares[shares > 0]
        if len(shares) < 2:
            return np.inf
        variance = np.sum((pulls / (1 - shares)) ** 2) * (len(shares) - 1) / len(shares)
        # A few heavy clusters among many light ones count as few.
        freedom = max(1.0, 1 / np.sum(shares**2) - 1)
        return float(stdtrit(freedom, 1 - tail) * np.sqrt(variance))


def finding(change: Interval) -> Finding:
    """What an interval for a change in loss allows one to say."""
    if change.high is not None and change.high < 0:
        return "helped"
    if change.low is not None and change.low > 0:
        return "hurt"
    return "no detectable difference"
