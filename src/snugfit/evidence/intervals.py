"""Intervals for a weighted mean over rows that may depend on each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy  # It loads `special` on first use, which spares `diagnose` a slow import.

from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.summary import Finding, Interval

FEWEST_PERIODS = 5
"""Fewer periods than this cannot show how a figure moves from one period to the next."""
_WIDEST_LOGARITHM = 30
_PERIOD_DEVIATIONS = np.array([-2.0, 4.5])
"""A random walk's next period lies within so many standard deviations nine times in ten. The future
is more often harder than the past than easier."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that a claim rests on."""

    weights: Floats
    clusterings: Sequence[Ints]
    """Labels under which rows depend on each other: groups, and then any stretches of time."""

    def within_periods(self) -> "Sample":
        """The same rows. If they cover few periods, its intervals hold for those periods alone."""
        groups, *stretches = self.clusterings
        enough = [labels for labels in stretches if len(np.unique(labels)) >= FEWEST_PERIODS]
        return replace(self, clusterings=[groups, *enough])

    def mean(self, values: Floats | Mask) -> float:
        return float(np.average(values, weights=self.weights))

    def interval(self, values: Floats, comparisons: int = 1) -> Interval:
        """A 95% interval for the mean; with several `comparisons`, 95% for all of them at once.

        Student's t on a cluster jackknife, under whichever clustering gives the widest interval.
        """
        mean = self.mean(values)
        return around(mean, self._reach(values - mean, self.weights, 0.025 / comparisons))

    def change(self, losses: Floats, reference: Floats) -> Interval:
        """The change in mean loss from `reference`, with the 95% interval of their ratio.

        A few extreme rows can leave the size of both losses in doubt, and yet not their ratio. So
        each end, divided by the mean of `reference`, bounds the change as a share.
        """
        before, after = self.mean(reference), self.mean(losses)
        if min(losses.min(), reference.min()) < 0 or not before:
            return self.interval(losses - reference)
        deviations = losses - reference * after / before
        return around(after - before, self._reach(deviations, self.weights * reference, 0.025))

    def period_losses(self, losses: Floats) -> list[float]:
        """The mean loss in each long stretch of time; none if the rows have no order."""
        if len(self.clusterings) < 2:
            return []
        labels = np.unique(self.clusterings[-1], return_inverse=True)[1]
        totals, weights = (np.bincount(labels, self.weights * each) for each in (losses, 1.0))
        return [float(mean) for mean in totals / weights]

    def gains_steadily(self, losses: Floats, reference: Floats) -> bool:
        """Whether a new stretch of time would show a gain too, with 99% confidence.

        That is strict because a random walk's periods resemble each other more than its next one.
        """
        after, before = (np.array(self.period_losses(each)) for each in (losses, reference))
        if len(after) < FEWEST_PERIODS or min(after.min(), before.min()) <= 0:
            return False
        ratios = np.log(after / before)
        spread = ratios.std(ddof=1) * math.sqrt(1 + 1 / len(ratios))
        return bool(ratios.mean() + scipy.special.stdtrit(len(ratios) - 1, 0.99) * spread < 0)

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

    def _reach(self, deviations: Floats, sizes: Floats, tail: float) -> float:
        """Half an interval's width. `sizes` are the rows' parts in the estimate's denominator."""
        weights, reaches = self.weights / self.weights.sum(), []
        for labels in self.clusterings:
            shares = np.bincount(labels, weights)
            pulls = np.bincount(labels, weights * deviations)[shares > 0]
            rest = 1 - np.bincount(labels, sizes)[shares > 0] / sizes.sum()
            if len(pulls) < 2 or rest.min() <= 0:
                return np.inf
            variance = np.sum((pulls / rest) ** 2) * (len(pulls) - 1) / len(pulls)
            # A few heavy clusters among many light ones count as few.
            freedom = max(1.0, 1 / np.sum(shares**2) - 1)
            reaches.append(float(scipy.special.stdtrit(freedom, 1 - tail) * np.sqrt(variance)))
        return max(reaches)


def for_the_future(interval: Interval, period_losses: Sequence[float]) -> Interval:
    """Widens a loss's interval to where the next period's may lie, by how far past ones differ.

    More rows narrow the interval of their own mean, but do not make the future more like the past.
    """
    if interval.low is None or interval.high is None or len(period_losses) < 2:
        return interval
    if min(period_losses) <= 0:
        return interval
    reach = _PERIOD_DEVIATIONS * np.std(np.log(period_losses), ddof=1)
    low, high = (interval.estimate * np.exp(reach.clip(max=_WIDEST_LOGARITHM))).tolist()
    return Interval(interval.estimate, min(interval.low, low), max(interval.high, high))


def around(estimate: float, reach: float) -> Interval:
    """The interval that reaches so far on each side. It has no ends if that is not finite."""
    if not np.isfinite(reach):
        return Interval(estimate, None, None)
    return Interval(estimate, estimate - reach, estimate + reach)


def with_seeds(change: Interval, by_seed: Sequence[float]) -> Interval:
    """Widens an interval over rows by the spread of its estimate between seeds, as Welch does."""
    if change.high is None or len(by_seed) < 2 or not np.ptp(by_seed):
        return change
    seeds = float(np.var(by_seed, ddof=1)) / len(by_seed)
    total = seeds + ((change.high - change.estimate) / scipy.special.ndtri(0.975)) ** 2
    freedom = (len(by_seed) - 1) * (total / seeds) ** 2
    return around(change.estimate, float(scipy.special.stdtrit(freedom, 0.975)) * math.sqrt(total))


def finding(change: Interval) -> Finding:
    """What an interval for a change in loss allows one to say."""
    if change.high is not None and change.high < 0:
        return "helped"
    if change.low is not None and change.low > 0:
        return "hurt"
    return "no detectable difference"
