"""The task of predicting one class for each row."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import SnugfitError, suggestion
from snugfit.records.recipe import LossName
from snugfit.records.summary import Label, Scores
from snugfit.tasks.class_metrics import class_scores, recalls
from snugfit.tasks.task import SMALLEST_PREDICTION, Scored, Task

if TYPE_CHECKING:
    import polars as pl

_BALANCING_POWERS = (1.0, 0.75, 1.25, 0.5)


@dataclass(frozen=True)
class Classification(Task):
    """Targets are `[rows]` class indices. Two classes share one output, the second's logit.

    Training, `row_losses` and the constant guess also take soft labels: `[rows, classes]`
    probabilities.
    """

    metric_name = "accuracy"
    classes: tuple[Label, ...]
    factors: tuple[float, ...] | None = None
    """Each class's probability is multiplied by its factor before the largest wins."""
    are_costs: bool = False
    """Whether the factors come from `with_costs`, and not from `balanced`."""
    is_one_hot: bool = False
    """Whether the user wrote each class as a row of zeros with one 1, and gets it back so."""
    loss: LossName = field(default="cross-entropy", kw_only=True)

    @property
    def description(self) -> str:
        return f"{len(self.classes)} classes"

    @property
    def kind(self) -> str:
        return "exactly two classes" if self.outputs == 1 else "more"

    @property
    def outputs(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    @property
    def output_shapes(self) -> list[tuple[int, ...]]:
        return [*(super().output_shapes if self.outputs == 1 else ()), (len(self.classes),)]

    def as_numbers(self, targets: Floats, most: int) -> Floats:
        """Whether each row is of the second of two classes, or of each of the commonest."""
        counts = np.bincount(targets.astype(np.intp), minlength=len(self.classes))
        shown = [1] if self.outputs == 1 else np.argsort(-counts, kind="stable")[:most]
        return np.asarray(targets[:, None] == shown, float)

    def predictions(self, outputs: Floats) -> Floats:
        values = outputs.astype(np.float64)
        # A diverged run's outputs stay NaN, quietly.
        with np.errstate(invalid="ignore", over="ignore"):
            if self.outputs == 1:
                against: Floats = np.exp(np.concatenate([values, values * -1], axis=1))
                return 1 / (against + 1)
            odds = np.exp(values - values.max(axis=1, keepdims=True))
        probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
        return probabilities

    def outputs_of(self, predictions: Floats) -> Floats:
        logits = np.log(np.maximum(predictions, SMALLEST_PREDICTION))
        return logits[:, 1:] - logits[:, :1] if self.outputs == 1 else logits

    def constant_guess(self, targets: Floats, weights: Floats) -> Floats:
        if self.loss == "mae":  # Here the shares lose to always naming the commoner class.
            return np.eye(len(self.classes))[[self._totals(targets, weights).argmax()]]
        return self.starting_guess(targets, weights)

    def starting_guess(self, targets: Floats, weights: Floats) -> Floats:
        """The classes' shares. No gradient would move a network that started from a certainty."""
        totals = self._totals(targets, weights)
        # A class that these rows lack counts as half a row, so meeting it costs a finite loss.
        totals = np.where(totals > 0, totals, weights.astype(np.float64).mean() / 2)
        return np.asarray(totals / totals.sum())[None]

    def _totals(self, targets: Floats, weights: Floats) -> Floats:
        """The summed weight of each class."""
        if targets.ndim == 2:
            return weights.astype(np.float64) @ targets
        return np.asarray(np.bincount(targets.astype(np.intp), weights, len(self.classes)), float)

    def terms(self, predictions: Floats, targets: Floats) -> Floats:
        """The probability of the true class under cross-entropy, and else of the second class."""
        if self.loss != "cross-entropy":
            return predictions[:, -1]
        return predictions[np.arange(len(targets)), targets.astype(np.intp)]

    def term_losses(self, terms: Floats, targets: Floats) -> Floats:
        floored = np.maximum(terms, SMALLEST_PREDICTION)
        losses: Floats = self.definition.formula(np, floored, targets, self.quantile)
        return losses

    def row_losses(self, predictions: Floats, targets: Floats) -> Floats:
        if targets.ndim == 1:
            return super().row_losses(predictions, targets)
        by_class = self.term_losses(predictions, targets)
        return (targets * by_class).sum(axis=1) if self.loss == "cross-entropy" else by_class[:, -1]

    def metric(self, predictions: Floats, targets: Floats, weights: Floats) -> float:
        return float(np.average(self.decisions(predictions) == targets, weights=weights))

    def scores(self, scored: Scored, constant: Floats) -> Scores:
        costs = np.array(self.factors) if self.are_costs else None
        decisions = self.decisions(scored.predictions)
        return class_scores(scored, self.classes, decisions, self.rarest(constant), costs)

    def rarest(self, constant: Floats) -> int:
        """The index of the class that a constant guess thinks rarest; of equals, the last."""
        return len(self.classes) - 1 - int(constant[0, ::-1].round(3).argmin())

    def with_costs(self, given: Mapping[str, float]) -> Self:
        """This task, deciding for the lowest cost. `given` is what missing a class costs, or 1."""
        places = {str(label): at for at, label in enumerate(self.classes)}
        alike = {text.casefold().removesuffix(".0"): at for text, at in places.items()}
        costs = [1.0] * len(self.classes)
        for name, cost in given.items():
            if (at := places.get(name, alike.get(name.casefold().removesuffix(".0")))) is None:
                raise SnugfitError(
                    f"--cost names a class, and there is no {name!r}. {suggestion(name, places)}"
                )
            costs[at] = cost
        return replace(self, factors=tuple(costs), are_costs=True)

    def balanced(self, probabilities: Floats, targets: Floats, weights: Floats) -> Self:
        """This task, deciding for the best mean recall on these rows.

        For calibrated probabilities the factors are one over the class shares. Only the exponent
        of that ratio is chosen here, since a rare class has too few rows to place a free cutoff.
        """
        shares = np.maximum(self._totals(targets, weights), weights.mean()) / weights.sum()

        def mean_recall(task: Self) -> float:
            decisions, actual = task.decisions(probabilities), targets.astype(np.intp)
            return float(np.nanmean(recalls(decisions, actual, weights, len(self.classes))))

        options = (tuple((shares**-power).tolist()) for power in _BALANCING_POWERS)
        return max((replace(self, factors=factors) for factors in options), key=mean_recall)

    @property
    def cutoff(self) -> float | None:
        return self.factors[0] / sum(self.factors) if self.factors and self.outputs == 1 else None

    def decisions(self, predictions: Floats) -> Ints:
        return np.asarray((predictions * (self.factors or 1.0)).argmax(axis=1))

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The classes as an array, in which a number beside text stays a number."""
        is_text = any(isinstance(label, str) for label in self.classes)
        return np.array(self.classes, dtype=object if is_text else None)

    def decode(self, predictions: Floats) -> NDArray[Any]:
        decided = self.decisions(predictions)
        if self.is_one_hot:
            return np.asarray(decided[:, None] == np.arange(len(self.classes)), np.int64)
        return self.labels[decided]

    def as_given(self, name: str, targets: Floats | Ints) -> "pl.Series":
        import polars as pl  # Slow to import, and training needs none.

        return pl.Series(name, self.classes, strict=False).gather(targets.astype(np.int64))

    def columns(self, predictions: Floats) -> "list[pl.Series]":
        import polars as pl

        names = (f"probability_{label}" for label in self.classes)
        decided = self.as_given("prediction", self.decisions(predictions))
        return [decided, *map(pl.Series, names, predictions.T)]
