"""Prediction intervals: the out-of-fold errors, scaled by how hard each row is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from snugfit.data.features import FeatureMatrix
from snugfit.model.ensemble import Ensemble
from snugfit.records import rules
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError

_EASIEST = 0.05
"""No row is expected to err by less than this share of the mean error."""


@dataclass(frozen=True)
class ErrorQuantiles:
    quantiles: tuple[float, ...]
    """Evenly spaced quantiles of `(actual - predicted) / expected error` on out-of-fold rows."""
    units: int
    """How many rows or groups they were computed from."""
    floor: float | None
    """The lowest bound that an interval may have: 0 if the target was never negative."""


@dataclass(frozen=True, eq=False)
class Conformal:
    difficulty: Ensemble
    """Predicts the size of a row's error, from `difficulty_inputs`."""
    errors: ErrorQuantiles

    def reaches(self, level: float) -> bool:
        """Whether there were enough errors to give an interval of this level."""
        return (1 - level) / 2 * (self.errors.units + 1) >= 1 - 1e-9

    def interval(self, inputs: Any, predictions: Floats, level: float) -> Floats:
        """`[rows, 2]`, with the same chance of a miss on either side."""
        level, units = rules.check("level", level, rules.Share), self.errors.units
        if not self.reaches(level):
            raise SnugfitError(
                f"A level of {level:g} needs {2 / (1 - level) - 1:,.0f} validation rows or groups, "
                f"and this model had {units:,}. Ask for a lower level."
            )
        # The k-th lowest of n errors has a new one below it with a chance of k / (n + 1).
        tail = ((1 - level) / 2 * (units + 1) - 1) / max(units - 1, 1)
        quantiles = self.errors.quantiles
        ends = np.interp([tail, 1 - tail], np.linspace(0, 1, len(quantiles)), quantiles)
        sizes = self.difficulty.predictions(difficulty_inputs(inputs, predictions))
        found: Floats = predictions + at_least_easiest(sizes, self.difficulty.constant) * ends
        return found if self.errors.floor is None else np.maximum(found, self.errors.floor)


def difficulty_inputs(inputs: Any, predictions: Floats) -> FeatureMatrix:
    """A table's features, if there are any, and then the prediction."""
    parts = [inputs.without_bags()] if isinstance(inputs, FeatureMatrix) else []
    return FeatureMatrix(np.hstack([*parts, predictions]))


def at_least_easiest(sizes: Floats, mean: Floats) -> Floats:
    return sizes + _EASIEST * mean
