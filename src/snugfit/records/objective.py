"""What is predicted and how it is scored, in NumPy.

*Outputs* are a network's raw values, `[rows, outputs]`: logits, or the number itself. Two classes
use one output. *Predictions* are `[rows, classes]` probabilities, or `[rows, 1]` numbers.
*Targets* are `[rows]` class indices or numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError

Task = Literal["classification", "regression"]
LossName = Literal["cross-entropy", "mse", "mae"]

SMALLEST_PROBABILITY = 1e-300
"""Keeps a loss finite, without hiding how wrong a confident prediction was."""


@dataclass(frozen=True)
class Loss:
    """A row's loss is `of_term(term(predictions, targets))`.

    The term is linear in the predictions, so a blend's term is the average of its members'.
    """

    title: str
    term: Callable[[Floats, Floats], Floats]
    of_term: Callable[[Floats], Floats]
    power: int
    """The loss is in the target's unit to this power."""


def _true_class_probability(predictions: Floats, targets: Floats) -> Floats:
    return predictions[np.arange(len(targets)), targets.astype(np.intp)]


def _negative_log(probabilities: Floats) -> Floats:
    return -np.log(np.maximum(probabilities, SMALLEST_PROBABILITY))


def _error(predictions: Floats, targets: Floats) -> Floats:
    return predictions[:, -1] - targets


LOSSES: dict[LossName, Loss] = {
    "cross-entropy": Loss("log loss", _true_class_probability, _negative_log, power=0),
    "mse": Loss("mean squared error", _error, np.square, power=2),
    "mae": Loss("mean absolute error", _error, np.abs, power=1),
}


class Scorer(Protocol):
    """The part of an `Objective` that a user's loss function replaces."""

    def row_losses(self, predictions: Floats, targets: Floats) -> Floats: ...

    def constant_guess(self, targets: Floats, weights: Floats) -> Floats: ...


@dataclass(frozen=True)
class Objective:
    """A task with its loss: turns outputs into predictions, and scores those."""

    classes: int
    """0 for regression."""
    loss: LossName

    @staticmethod
    def of(classes: int, loss: LossName | None = None) -> "Objective":
        """The objective for a recipe's `loss`, where `None` is the task's usual one."""
        usual: LossName = "cross-entropy" if classes else "mse"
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
        loss = LOSSES[self.loss]
        return loss.of_term(loss.term(predictions, targets))

    def loss_unit(self, target_scale: float) -> float:
        """What turns a loss on the target divided by `target_scale` into one in its own units."""
        return target_scale ** LOSSES[self.loss].power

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
