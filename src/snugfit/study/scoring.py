"""Scores predictions for some rows, and the sealed test rows once."""

import numpy as np

from snugfit.evidence.scores import Outcome, class_scores, number_scores
from snugfit.model.answers import Answers
from snugfit.model.predictor import Model
from snugfit.records.arrays import Floats, Ints
from snugfit.records.summary import Scores, TestResult
from snugfit.study.problem import Problem


def scores(
    problem: Problem, answers: Answers, rows: Ints, predictions: Floats, constant: Floats
) -> Scores:
    targets, weights = problem.targets[rows], problem.weights[rows]
    if answers.classes:
        outcome = Outcome(predictions, constant, targets, weights)
        return class_scores(outcome, answers.classes, answers.decisions(predictions))
    units = answers.in_units
    return number_scores(Outcome(units(predictions), units(constant), units(targets), weights))


def headline_metric(problem: Problem, answers: Answers, rows: Ints, predictions: Floats) -> float:
    """Accuracy, or RMSE in the user's units."""
    targets, weights = problem.targets[rows], problem.weights[rows]
    if answers.classes:
        return float(np.average(answers.decisions(predictions) == targets, weights=weights))
    errors = answers.of(predictions) - answers.in_units(targets)
    return float(np.sqrt(np.average(errors**2, weights=weights)))


def score_test_rows(problem: Problem, model: Model, opened_before: bool) -> TestResult:
    rows, predictions = problem.split.test, problem.sealed
    if predictions is None:
        predictions = model.ensemble.predictions(problem.inputs[rows])
    constant = model.ensemble.constant.repeat(len(rows), axis=0)
    losses, constant_losses = (problem.row_losses(of, rows) for of in (predictions, constant))
    sample = problem.sample(rows)
    return TestResult(
        **vars(scores(problem, model.answers, rows, predictions, constant)),
        loss=sample.mean(losses),
        interval=sample.loss_interval(losses),
        constant_loss=sample.mean(constant_losses),
        against_constant=sample.interval(losses - constant_losses),
        opened_before=opened_before,
    )
