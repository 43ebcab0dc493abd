"""The task of predicting one number for each row."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.records.summary import Point, RowError, Scores
from snugfit.tasks.task import SMALLEST_PREDICTION, Scored, TargetScale, Task

if TYPE_CHECKING:
    import polars as pl

_LARGEST_LOGARITHM = 80
"""`exp` of much more than this overflows float32."""
_RESIDUALS, _WORST = 500, 10


@dataclass(frozen=True)
class Regression(Task):
    """Targets are `[rows]` numbers."""

    metric_name = "RMSE"
    log_target: bool = False
    """Whether the logarithm of the user's number is what is learned and judged."""

    @property
    def description(self) -> str:
        return "a regression"

    def targets(self, values: Floats, name: str) -> Floats:
        if self.definition.log_link and self.log_target:
            raise SnugfitError(f"loss={self.loss} already learns a logarithm. Drop --log-target.")
        if self.definition.log_link and values.min() < 0:
            raise SnugfitError(
                f"loss={self.loss} needs every {name!r} to be 0 or more; found {values.min():g}. "
                "Drop the setting or those rows."
            )
        if self.log_target and values.min() <= 0:
            raise SnugfitError(
                f"--log-target needs every {name!r} above 0; found {values.min():g}. "
                "Drop the option or those rows."
            )
        return np.log(values) if self.log_target else values

    def target_scale(self, targets: Floats, weights: Floats) -> TargetScale:
        centre = float(np.average(targets, weights=weights))
        spread = float(np.sqrt(np.average((targets - centre) ** 2, weights=weights)))
        if self.definition.log_link:  # A rate may be scaled, but not shifted.
            centre, spread = 0.0, centre
        low, high = float(targets.min()), float(targets.max())
        floor = 0.0 if low == 0 else 2 * low - high  # Counts and amounts stop at 0.
        scale = spread if spread and self.definition.power else 1.0
        return TargetScale(centre, scale, floor, 2 * high - low)

    def predictions(self, outputs: Floats) -> Floats:
        values = outputs.astype(np.float64)
        if self.definition.log_link:
            return np.exp(np.minimum(values, _LARGEST_LOGARITHM))
        return values

    def outputs_of(self, predictions: Floats) -> Floats:
        if self.definition.log_link:
            return np.log(np.maximum(predictions, SMALLEST_PREDICTION))
        return predictions

    def constant_guess(self, targets: Floats, weights: Floats) -> Floats:
        best = self.definition.best_constant(targets, weights.astype(np.float64), self.quantile)
        return np.array([[best]])

    def term_losses(self, terms: Floats, targets: Floats) -> Floats:
        losses: Floats = self.definition.formula(np, self.outputs_of(terms), targets, self.quantile)
        return losses

    def metric(self, predictions: Floats, targets: Floats, weights: Floats) -> float:
        errors = self.decode(predictions) - self.in_units(targets)
        return float(np.sqrt(np.average(errors**2, weights=weights)))

    def scores(self, scored: Scored, constant: Floats) -> Scores:
        predicted, actual = self.decode(scored.predictions), self.in_units(scored.targets)
        residuals, rows = actual - predicted, len(actual)
        worst = np.argsort(-np.abs(residuals), kind="stable")[:_WORST]
        shown = np.union1d(np.linspace(0, rows - 1, min(rows, _RESIDUALS)).astype(int), worst)
        return Scores(
            rows=rows,
            metrics=_metrics(predicted, actual, scored.weights),
            constant_metrics=_metrics(self.decode(scored.constant), actual, scored.weights),
            residuals=[Point(float(predicted[at]), float(residuals[at])) for at in shown],
            worst=[
                RowError(int(scored.positions[at]), float(actual[at]), float(predicted[at]))
                for at in worst
                if scored.positions is not None
            ],
        )

    def in_units(self, values: Floats) -> Floats:
        return np.exp(values) if self.log_target else values

    def decode(self, predictions: Floats) -> Floats:
        return self.in_units(predictions[:, 0])

    def as_given(self, name: str, targets: Floats) -> "pl.Series":
        import polars as pl  # Slow to import, and training needs none.

        return pl.Series(name, self.in_units(targets))

    def columns(self, predictions: Floats) -> "list[pl.Series]":
        return [self.as_given("prediction", predictions[:, 0])]


def _metrics(predicted: Floats, actual: Floats, weights: Floats) -> dict[str, float | None]:
    def mean(values: Floats) -> float:
        return float(np.average(values, weights=weights))

    squared_error, varies = mean((actual - predicted) ** 2), np.ptp(actual[weights > 0]) > 0
    # A total means little where values of both signs cancel.
    has_total = actual.any() and not actual.min() < 0 < actual.max()
    return {
        "rmse": math.sqrt(squared_error),
        "mae": mean(np.abs(actual - predicted)),
        "r2": 1 - squared_error / mean((actual - mean(actual)) ** 2) if varies else None,
        "total_ratio": mean(predicted) / mean(actual) if has_total else None,
    }
