"""Predictions as the user wants them: the labels as given, and numbers in their own units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from snugfit.records.arrays import Floats, Ints
from snugfit.records.summary import Label


@dataclass(frozen=True)
class Answers:
    classes: tuple[Label, ...]
    """Empty for a regression."""
    log_target: bool = False
    factors: tuple[float, ...] | None = None
    """With `balance`, what each class's probability is multiplied by before the largest wins."""

    @property
    def labels(self) -> NDArray[Any]:
        """The classes as an array that turns none of them into text."""
        is_text = any(isinstance(label, str) for label in self.classes)
        return np.array(self.classes, dtype=object if is_text else None)

    @property
    def cutoff(self) -> float | None:
        if self.factors is None or len(self.factors) != 2:
            return None
        return self.factors[0] / sum(self.factors)

    def decisions(self, probabilities: Floats) -> Ints:
        """The predicted classes' indices."""
        return np.asarray((probabilities * (self.factors or 1.0)).argmax(axis=1))

    def in_units(self, numbers: Floats) -> Floats:
        return np.exp(numbers) if self.log_target else numbers

    def of(self, predictions: Floats) -> NDArray[Any]:
        if self.classes:
            return self.labels[self.decisions(predictions)]
        return self.in_units(predictions[:, 0])
