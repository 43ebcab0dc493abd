"""The course of a loss curve, told apart from its epoch-to-epoch noise."""

from dataclasses import dataclass

import numpy as np

from snugfit.records.arrays import Floats

_STRETCH = 0.9
"""A stretch that ends at epoch `n` starts after epoch `0.9 * n`: early turns are quick ones."""
_STANDARD_ERRORS = 2.5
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
        stretches = np.split(losses, ends[:-1])
        levels = np.array([np.median(stretch) for stretch in stretches])
        errors = _noise(losses) / np.sqrt([len(stretch) for stretch in stretches])
        # Slow wobbles survive the medians, so the levels' own zigzag counts as noise too.
        margins = _STANDARD_ERRORS * np.maximum(errors, _noise(levels[len(levels) // 2 :]))
        return Trend(levels, margins, np.array(ends) / len(losses))

    @property
    def first(self) -> float:
        return float(self.levels[0])

    @property
    def last(self) -> float:
        return float(self.levels[-1])

    @property
    def lowest(self) -> int:
        """The stretch that is most surely low."""
        return int(np.argmin(self.levels + self.margins))

    def stretch_at(self, share: float) -> int:
        """The last stretch that is over when that share of the run is done."""
        return int(np.flatnonzero(self.ends <= share)[-1])

    def change_since(self, stretch: int) -> float:
        """From that stretch to the last; 0 if noise could explain it."""
        change = self.last - float(self.levels[stretch])
        return change if abs(change) > np.hypot(self.margins[stretch], self.margins[-1]) else 0.0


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
