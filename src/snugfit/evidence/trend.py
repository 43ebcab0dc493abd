"""The course of a loss curve, told apart from its epoch-to-epoch noise."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from snugfit.records.arrays import Floats

_STRETCH = 0.9
"""A stretch that ends at epoch `n` starts after epoch `0.9 * n`: early turns are quick ones."""
_STANDARD_ERRORS = 2.75
_NOISE_SAMPLE = 12
_CUBIC = 3
_ZIGZAG_PER_DEVIATION = 0.47
"""What `_noise` would measure, before scaling, on Gaussian noise of standard deviation 1."""


@dataclass(frozen=True, eq=False)
class Trend:
    """A curve as its median over each stretch of epochs."""

    levels: Floats
    margins: Floats
    """How far noise alone may have moved each level."""
    ends: Floats
    """The share of the run that is done at the end of each stretch."""

    @staticmethod
    def of(losses: Floats) -> "Trend":
        ends = [len(losses)]
        while ends[0] > 1:
            ends.insert(0, int(ends[0] * _STRETCH))
        spans = list(pairwise([0, *ends]))
        levels = np.array([np.median(losses[start:end]) for start, end in spans])
        late_noise = _noise(losses[len(losses) // 2 :])
        noises = [max(_noise(_around(losses, *span)), late_noise) for span in spans]
        errors = noises / np.sqrt(np.diff([0, *ends]))
        margins = _STANDARD_ERRORS * np.maximum(errors, _wobble(levels))
        return Trend(levels, margins, np.array(ends) / len(losses))

    @property
    def first(self) -> float:
        return float(self.levels[0])

    @property
    def last(self) -> float:
        return float(self.levels[-1])

    def lowest(self, by: float = 1.0) -> int:
        """The stretch that is most surely low, of those within that first share of the run."""
        return int(np.argmin((self.levels + self.margins)[self.ends <= by]))

    def change_since(self, stretch: int) -> float:
        """From that stretch to the last; 0 if noise could explain it."""
        change = self.last - float(self.levels[stretch])
        return change if abs(change) > np.hypot(self.margins[stretch], self.margins[-1]) else 0.0

    def fall_after(self, share: float) -> float:
        """How far the end is below the lowest level within that first share of the run."""
        return -self.change_since(self.lowest(by=share))


def _around(losses: Floats, start: int, end: int) -> Floats:
    """A stretch and enough of its neighbours to measure noise, which changes as training goes."""
    return losses[max(min(start, len(losses) - _NOISE_SAMPLE), 0) : 2 * end + _NOISE_SAMPLE]


def _wobble(levels: Floats) -> float:
    """Slow noise, which survives the medians: the late levels' scatter about a smooth curve."""
    late = levels[len(levels) // 4 :][-_NOISE_SAMPLE:]
    if len(late) <= _CUBIC + 3:
        return 0.0
    places = np.arange(len(late))
    residuals = late - np.polynomial.Polynomial.fit(places, late, _CUBIC)(places)
    return float(np.sqrt(np.sum(residuals**2) / (len(late) - _CUBIC - 1)))


def _noise(values: Floats) -> float:
    """A standard deviation, from how far values stick out beyond both of their neighbours.

    A steady fall scores 0 however steep it is. The largest zigzags are left out: one is the
    curve's real turn, and others may be spikes.
    """
    if len(values) < 4:
        return 0.0
    middles = np.median([values[:-2], values[1:-1], values[2:]], axis=0)
    zigzags = np.sort(np.abs(values[1:-1] - middles))
    return float(zigzags[: int(0.95 * len(zigzags))].mean()) / _ZIGZAG_PER_DEVIATION
