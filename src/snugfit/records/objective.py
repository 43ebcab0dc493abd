"""What is predicted and how it is scored, in NumPy.

*Outputs* are a network's raw values, `[rows, outputs]`: logits, the number itself, or under the
Poisson loss its logarithm. Two classes use one output. *Predictions* are `[rows, classes]`
probabilities, or `[rows, 1]` numbers. *Targets* are `[rows]` class indices or numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError

Task = Literal["classification", "regression"]
LossName = Literal["cross-entropy", "mse", "mae", "quantile", "poisson"]

SMALLEST_PROBABILITY = 1e-300
"""Keeps a loss finite, without hiding how wrong a confident prediction was."""
LARGEST_LOGARITHM = 80
"""Of a rate: what float32 can still raise e to."""


@dataclass(frozen=True)
class Loss:
    title: str
    formula: Callable[[Floats, Floats, float], Floats]
    """Of `Objective.terms`, the targets and the quantile."""
    power: int
    """The loss is in the target's unit to this power."""
    classes: tuple[int, ...]
    """The numbers of classes that it suits, where 0 is a regression and 3 stands for more too."""


def _log_loss(probabilities: Floats, _: Floats, __: float) -> Floats:
    return -np.log(np.maximum(probabilities, SMALLEST_PROBABILITY))


def _pinball(predicted: Floats, targets: Floats, quantile: float) -> Floats:
    return np.asarray((targets - predicted) * (quantile - (targets < predicted)))


def _deviance(rates: Floats, targets: Floats, _: float) -> Floats:
    own, predicted = (np.log(np.maximum(of, SMALLEST_PROBABILITY)) for of in (targets, rates))
    return np.asarray(2 * (targets * (own - predicted) - targets + rates))


LOSSES: dict[LossName, Loss] = {
    "cross-entropy": Loss("log loss", _log_loss, power=0, classes=(2, 3)),
    "mse": Loss("mean squared error", lambda p, y, _: (p - y) ** 2, power=2, classes=(0, 2)),
    "mae": Loss("mean absolute error", lambda p, y, _: abs(p - y), power=1, classes=(0, 2)),
    "quantile": Loss("pinball loss", _pinball, power=1, classes=(0,)),
    "poisson": Loss("Poisson deviance", _deviance, power=1, classes=(0,)),
}


def weighted_quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    return np.asarray(np.quantile(values, shares, weights=weights, method="inverted_cdf"))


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
    quantile: float = 0.5
    """What the `quantile` loss aims at."""

    @staticmethod
    def of(classes: int, loss: LossName | None = None, quantile: float = 0.5) -> "Objective":
        """The objective for a recipe's `loss`, where `None` is the task's usual one."""
        usual: LossName = "cross-entropy" if classes else "mse"
        if min(classes, 3) not in LOSSES[loss or usual].classes:
            found = f"{classes} classes" if classes else "a regression"
            kinds = {0: "a regression", 2: "exactly two classes", 3: "more"}
            suits = " or ".join(kinds[count] for count in LOSSES[loss or usual].classes)
            raise SnugfitError(
                f"loss={loss} needs {suits}, and this is {found}. Leave loss unset to use {usual}."
            )
        return Objective(classes, loss or usual, quantile)

    @property
    def title(self) -> str:
        return LOSSES[self.loss].title + f" at {self.quantile:g}" * (self.loss == "quantile")

    @property
    def outputs(self) -> int:
        return self.classes if self.classes > 2 else 1

    def predictions(self, outputs: Floats) -> Floats:
        """The outputs lie along axis 1. Any further axes are kept."""
        values = outputs.astype(np.float64)
        if self.loss == "poisson":
            return np.exp(np.minimum(values, LARGEST_LOGARITHM))
        if not self.classes:
            return values
        with np.errstate(invalid="ignore"):  # A diverged run's outputs stay NaN, quietly.
            if self.classes == 2:
                values = np.concatenate([values * 0, values], axis=1)
            odds = np.exp(values - values.max(axis=1, keepdims=True))
        probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
        return probabilities

    def outputs_of(self, predictions: Floats) -> Floats:
        """Outputs that give these predictions."""
        if not self.classes and self.loss != "poisson":
            return predictions
        logits = np.log(np.maximum(predictions, SMALLEST_PROBABILITY))
        return logits[:, 1:] - logits[:, :1] if self.classes == 2 else logits

    def terms(self, predictions: Floats, targets: Floats) -> Floats:
        """The one value per row that its loss depends on. A blend's is the mean of its members'."""
        if self.loss == "cross-entropy":
            return predictions[np.arange(len(targets)), targets.astype(np.intp)]
        return predictions[:, -1]

    def term_losses(self, terms: Floats, targets: Floats) -> Floats:
        return LOSSES[self.loss].formula(terms, targets, self.quantile)

    def row_losses(self, predictions: Floats, targets: Floats) -> Floats:
        """The data loss of each row."""
        return self.term_losses(self.terms(predictions, targets), targets)

    def loss_unit(self, target_scale: float) -> float:
        """What turns a loss on the target divided by `target_scale` into one in its own units."""
        return target_scale ** LOSSES[self.loss].power

    def constant_guess(self, targets: Floats, weights: Floats) -> Floats:
        """The one prediction, `[1, classes or 1]`, that does best without the inputs."""
        weights = weights.astype(np.float64)
        if not self.classes and self.loss in ("mae", "quantile"):
            return weighted_quantiles(targets, weights, np.array([[self.quantile]])) * 1.0
        if not self.classes:
            return np.array([[np.average(targets, weights=weights)]])
        totals = np.bincount(targets.astype(np.intp), weights, minlength=self.classes)
        if self.loss == "mae":  # Here the shares lose to always naming the commoner class.
            return np.eye(self.classes)[[totals.argmax()]]
        # A class that these rows lack counts as half a row, so meeting it costs a finite loss.
        totals = np.where(totals > 0, totals, weights.mean() / 2)
        return np.asarray(totals / totals.sum())[None]
