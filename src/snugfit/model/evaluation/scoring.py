"""Scores predictions against the truth, in the same way for validation, test and new rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from snugfit.evidence.intervals import Sample
from snugfit.records.arrays import Floats, Ints
from snugfit.records.summary import Coverage, Periods, Scores, TestResult
from snugfit.tasks import Arrays, Classification, Scored, Scorer, Task

LEVEL = 0.9
"""Of the prediction intervals whose coverage is reported."""
Bounds = Callable[[Any, Floats, float], Floats]
"""Gives prediction intervals from inputs, their predictions and a level."""


@dataclass(frozen=True, eq=False)
class Truth:
    """Some rows' targets, with all else that judging a prediction for them takes."""

    scorer: Scorer
    targets: Floats
    sample: Sample
    times: Floats | None
    positions: Ints | None
    """The rows' places in the user's data."""

    def losses(self, predictions: Floats) -> Floats:
        """Each row's loss. `predictions` has one for each row, or one for them all."""
        each = np.broadcast_to(predictions, (len(self.targets), *predictions.shape[1:]))
        return self.scorer.row_losses(each, self.targets)

    def against_periods(self, losses: Floats) -> Periods | None:
        """The rows' losses against the best constant for each long stretch of time, if any."""
        if self.times is None or isinstance(self.scorer, Arrays):
            return None
        sample, own = self.sample, np.empty(len(losses))
        for stretch in np.unique(sample.clusterings[-1]):
            inside = sample.clusterings[-1] == stretch
            guess = self.scorer.constant_guess(self.targets[inside], sample.weights[inside])
            own[inside] = self.losses(guess)[inside]
        change = sample.within_periods().change(losses, own)
        return Periods(len(np.unique(self.times)), change, sample.mean(own))


def scores(
    truth: Truth, task: Task, predictions: Floats, guesses: Floats, constant: Floats, folds: int = 1
) -> Scores:
    """All the metrics. `guesses` has each row's constant guess, and `constant` the model's."""
    weights = truth.sample.weights
    if task.loss == "mae" and isinstance(task, Classification):
        # Its constant guess is certain, and so has no log loss.
        guesses = task.starting_guess(truth.targets, weights).repeat(len(weights), axis=0)
    scored = Scored(predictions, guesses, truth.targets, weights, truth.positions)
    periods = truth.against_periods(truth.losses(predictions))
    found = replace(task.scores(scored, constant), periods=periods)
    if not found.prices:
        return found
    actual = truth.targets.astype(np.intp)
    costs = np.array(found.prices)[actual] * (task.decisions(predictions) != actual)
    return replace(found, cost_interval=truth.sample.loss_interval(costs, folds))


def held_out_scores(
    truth: Truth,
    task: Task,
    predictions: Floats,
    constant: Floats,
    bounds: Bounds | None,
    inputs: Any,
) -> TestResult:
    """`scores`, with the loss and its intervals. The `inputs` are only passed to `bounds`."""
    sample, guesses = truth.sample, task.guesses(predictions, constant)
    losses, constant_losses, coverage = truth.losses(predictions), truth.losses(guesses), None
    if bounds:
        low, high = bounds(inputs, predictions, LEVEL).T
        actual = task.in_units(truth.targets)
        covered = sample.mean((low <= actual) & (actual <= high))
        coverage = Coverage(LEVEL, covered, sample.mean(high - low))
    return TestResult(
        **vars(scores(truth, task, predictions, guesses, constant)),
        loss=sample.mean(losses),
        interval=sample.loss_interval(losses),
        constant_loss=sample.mean(constant_losses),
        against_constant=sample.change(losses, constant_losses),
        opened_before=False,
        coverage=coverage,
    )
