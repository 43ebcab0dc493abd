"""What is predicted and how it is scored, in NumPy.

*Outputs* are a network's raw values, `[rows, outputs]`: logits, or the number itself. Two classes
use one output. *Predictions* are `[rows, classes]` probabilities, or `[rows, 1]` numbers.
*Targets* are `[rows]` class indices or numbers.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import Loss

Task = Literal["classification", "regression"]

SMALLEST_PROBABILITY = 1e-300
"""Keeps a loss finite, without hiding how wrong a confident prediction was."""


@dataclass(frozen=True)
class Objective:
    classes: int
    """0 for regression."""
    loss: Loss

    @staticmethod
    def of(classes: int, loss: Loss | None = None) -> "Objective":
        """The objective for a recipe's `loss`, where `None` is the task's usual one."""
        usual: Loss = "cross-entropy" if classes else "mse"
        if classes != 2 and loss not in (None, usual):
            found = f"{classes} classes" if classes else "a regression"
            raise SnugfitError(
                f"loss={loss} needs exactly two classes, and this is {found}. "
                f"Leave loss unset to use {usual}."
            )
        return Objective(classes, loss or usual)

    @property
    def outputs(self) -> int:
        return self.classes if self.classes > 2 else 1

    def predictions(self, outputs: Floats) -> Floats:
        values = outputs.astype(np.float64)
        if not self.classes:
            return values
        if self.classes == 2:
            values = np.hstack([np.zeros_like(values), values])
        with np.errstate(invalid="ignore"):  # A diverged run's outputs stay NaN, quietly.
            odds = np.exp(values - values.max(axis=1, keepdims=True))
        probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
        return probabilities

    def outputs_of(self, predictions: Floats) -> Floats:
        """Outputs that give these predictions."""
        if not self.classes:
            return predictions
        logits = np.log(np.maximum(predictions, SMALLEST_PROBABILITY))
        return logits[:, 1:] - logits[:, :1] if self.classes == 2 else logits

    def row_losses(self, predictions: Floats, targets: Floats) -> Floats:
        """The data loss of each row."""
        if self.loss == "cross-entropy":
            truth = predictions[np.arange(len(targets)), targets.astype(np.intp)]
            return -np.log(np.maximum(truth, SMALLEST_PROBABILITY))
        errors = predictions[:, -1] - targets
        return np.abs(errors) if self.loss == "mae" else errors**2

    def constant_guess(self, targets: Floats, weights: Floats) -> Floats:
        """The one prediction, `[1, classes or 1]`, that does best without the inputs."""
        weights = weights.astype(np.float64)
        if not self.classes:
            return np.array([[np.average(targets, weights=weights)]])
        totals = np.bincount(targets.astype(np.intp), weights, minlength=self.classes)
        if self.loss == "mae":  # Here the shares lose to always naming the commoner class.
            return np.eye(self.classes)[[totals.argmax()]]
        # A class that these rows lack counts as half a row, so meeting it costs a finite loss.
        totals = np.where(totals > 0, totals, weights.mean() / 2)
        return np.asarray(totals / totals.sum())[None]
