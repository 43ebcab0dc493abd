"""What every kind of target provides. These words are used throughout:

*Targets* are `[rows, ...]`, as they are learned: class indices, soft labels, or numbers.
*Outputs* are a network's raw values, `[rows, outputs]`, such as logits.
*Predictions* are outputs after the link: `[rows, classes]` probabilities, or `[rows, 1]` numbers.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import LossName, Recipe
from snugfit.records.summary import Scores
from snugfit.tasks.losses import LOSSES, Loss

if TYPE_CHECKING:
    import polars as pl

SMALLEST_PREDICTION = 1e-300
"""The floor under a logarithm. It keeps a loss finite, yet a confident mistake still costs much."""


@dataclass(frozen=True)
class TargetScale:
    """Networks learn a standardized number; their predictions are scaled back and bounded.

    The defaults leave classes and their probabilities as they are.
    """

    centre: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 1.0

    def apply(self, targets: Floats) -> Floats:
        return (targets - self.centre) / self.scale

    def undo(self, predictions: Floats) -> Floats:
        return np.clip(predictions * self.scale + self.centre, self.low, self.high)


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows to score: a model's predictions, the constant guess's, and the truth."""

    predictions: Floats
    constant: Floats
    targets: Floats
    weights: Floats
    positions: Ints | None = None
    """The rows' places in the user's data, by which the worst are listed."""


class Scorer(Protocol):
    """The part of a `Task` that a user's loss function replaces."""

    def row_losses(self, predictions: Floats, targets: Floats) -> Floats: ...

    def constant_guess(self, targets: Floats, weights: Floats) -> Floats: ...


@dataclass(frozen=True)
class Task(ABC):
    """A kind of target, with the loss that it is learned and judged by."""

    loss: LossName = field(default="mse", kw_only=True)
    """Each kind of task has its usual loss as the default."""
    quantile: float = field(default=0.5, kw_only=True)
    """What the `quantile` loss aims at."""

    def under(self, recipe: Recipe) -> Self:
        """This task with the recipe's loss. A recipe that does not suit the task is refused."""
        usual = type(self).loss
        task = replace(self, loss=recipe.loss or usual, quantile=recipe.quantile)
        if self.kind not in task.definition.suits:
            raise SnugfitError(
                f"loss={task.loss} needs {' or '.join(task.definition.suits)}, and this is "
                f"{self.description}. Leave loss unset to use {usual}."
            )
        if recipe.label_smoothing and task.loss != "cross-entropy":
            raise SnugfitError(
                f"label_smoothing is for classes under cross-entropy, and the loss here is "
                f"{task.loss}. Leave it out."
            )
        return task

    @property
    def definition(self) -> Loss:
        return LOSSES[self.loss]

    @property
    def loss_title(self) -> str:
        return self.definition.title + f" at {self.quantile:g}" * (self.loss == "quantile")

    @property
    @abstractmethod
    def description(self) -> str:
        """The task as a message names it, such as "3 classes"."""

    @property
    def kind(self) -> str:
        """The task as `Loss.suits` names it."""
        return self.description

    # Learning

    @property
    def outputs(self) -> int:
        """The number of values that the built-in network gives for each row."""
        return 1

    @property
    def kept_values(self) -> int:
        """The number of values that a run keeps for each validation row."""
        return self.outputs

    @property
    def output_shapes(self) -> list[tuple[int, ...]]:
        """The shapes that a user's module may give for each row."""
        return [(), (1,)]

    def targets(self, values: Floats, name: str) -> Floats:
        """The targets to learn, from the column `name`. Values that do not suit are refused."""
        return values

    def target_scale(self, targets: Floats, weights: Floats) -> TargetScale:
        """How to standardize the targets, learned from training rows."""
        return TargetScale()

    def as_numbers(self, targets: Floats, most: int) -> Floats:
        """The targets as at most so many columns of numbers, for a linear model to fit."""
        return targets[:, None]

    @abstractmethod
    def predictions(self, outputs: Floats) -> Floats:
        """Apply the link, in float64. The outputs lie along axis 1; further axes are kept."""

    @abstractmethod
    def outputs_of(self, predictions: Floats) -> Floats:
        """The inverse of `predictions`."""

    @abstractmethod
    def constant_guess(self, targets: Floats, weights: Floats) -> Floats:
        """The one row of predictions that does best without the inputs."""

    def starting_guess(self, targets: Floats, weights: Floats) -> Floats:
        """The constant that a network may start from."""
        return self.constant_guess(targets, weights)

    # Judging

    def terms(self, predictions: Floats, targets: Floats) -> Floats:
        """The one value per row that its loss depends on. A blend's is the mean of its members'."""
        return predictions[:, -1]

    @abstractmethod
    def term_losses(self, terms: Floats, targets: Floats) -> Floats:
        """Each row's loss, from `[..., rows]` terms."""

    def row_losses(self, predictions: Floats, targets: Floats) -> Floats:
        return self.term_losses(self.terms(predictions, targets), targets)

    def guesses(self, predictions: Floats, constant: Floats) -> Floats:
        """The constant guess's predictions for the rows that a model has predicted."""
        return constant.repeat(len(predictions), axis=0)

    def loss_unit(self, scale: float) -> float:
        """The factor that turns a loss on the target divided by `scale` into one on the target."""
        return scale**self.definition.power

    @property
    @abstractmethod
    def metric_name(self) -> Literal["accuracy", "RMSE", "loss"]: ...

    @abstractmethod
    def metric(self, predictions: Floats, targets: Floats, weights: Floats) -> float:
        """The figure that `metric_name` names, in the user's units."""

    @abstractmethod
    def scores(self, scored: Scored, constant: Floats) -> Scores:
        """All the metrics and their curves. `constant` is the guess that the model stores."""

    # Answering

    def in_units(self, values: Floats) -> Floats:
        """Predictions or targets in the user's units."""
        return values

    @property
    def cutoff(self) -> float | None:
        """The probability above which the second of two classes is predicted, if one was set."""
        return None

    def decisions(self, predictions: Floats) -> Ints:
        """For each row, the column of `predictions` that `decode` answers with."""
        return np.zeros(len(predictions), np.intp)

    @abstractmethod
    def decode(self, predictions: Floats) -> NDArray[Any]:
        """What `predict` returns: a label or a number for each row."""

    @abstractmethod
    def as_given(self, name: str, targets: Floats) -> "pl.Series":
        """The targets as the user wrote them."""

    @abstractmethod
    def columns(self, predictions: Floats) -> "list[pl.Series]":
        """The columns that are written beside predicted rows, `prediction` first."""
