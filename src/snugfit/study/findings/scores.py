"""Scores a model's predictions: for the validation rows, and once for the test rows."""

from dataclasses import replace

import numpy as np
import polars as pl

from snugfit.data.read.cells import free_name
from snugfit.model.model import Model
from snugfit.records.arrays import Floats, Ints
from snugfit.records.summary import (
    Coverage,
    Scores,
    TestResult,
)
from snugfit.study.dataset import Dataset
from snugfit.study.selection import Selection, against_periods
from snugfit.tasks import Classification, Scored

_LEVEL = 0.9
_MOST_PROBABILITIES = 100


def scores(
    dataset: Dataset, model: Model, rows: Ints, predictions: Floats, constant: Floats
) -> Scores:
    task, pool, positions = model.task, dataset.split.pool, dataset.split.positions
    if task.loss == "mae" and isinstance(task, Classification):
        # Its constant guess is certain, and so has no log loss.
        shares = task.starting_guess(dataset.targets[pool], dataset.weights[pool])
        constant = shares.repeat(len(rows), axis=0)
    places = None if positions is None else positions[rows]
    scored = Scored(predictions, constant, dataset.targets[rows], dataset.weights[rows], places)
    periods = against_periods(dataset, rows, dataset.row_losses(predictions, rows))
    return replace(task.scores(scored, model.ensemble.constant), periods=periods)


def score_test(dataset: Dataset, model: Model, predictions: Floats) -> TestResult:
    """Score the model's `predictions` for the test rows."""
    rows = dataset.split.test
    constant = model.ensemble.constant.repeat(len(rows), axis=0)
    losses, constant_losses = (dataset.row_losses(of, rows) for of in (predictions, constant))
    sample = dataset.sample(rows)
    return TestResult(
        **vars(scores(dataset, model, rows, predictions, constant)),
        loss=sample.mean(losses),
        interval=sample.loss_interval(losses),
        constant_loss=sample.mean(constant_losses),
        against_constant=sample.change(losses, constant_losses),
        opened_before=False,
        coverage=_coverage(dataset, model, predictions),
    )


def out_of_fold(dataset: Dataset, chosen: Selection, model: Model) -> pl.DataFrame:
    """Each validation row, its fold and target, and a prediction by a choice it had no part in."""
    split, task = dataset.split, model.task
    rows, sizes, positions = split.validation, split.summary.validation_rows, split.positions
    assert positions is not None
    place = {
        "row": positions[rows].astype(np.int64),
        "fold": np.repeat(np.arange(len(sizes)) + 1, sizes),
    }
    predicted = task.columns(chosen.predictions)
    if len(model.classes) > _MOST_PROBABILITIES:
        predicted[1:] = [pl.Series("probability", chosen.predictions.max(axis=1))]
    name = free_name(dataset.summary.target, [*place, *(column.name for column in predicted)])
    actual = task.as_given(name, dataset.targets[rows])
    return pl.DataFrame(place).hstack([actual, *predicted]).sort("row")


def _coverage(dataset: Dataset, model: Model, predictions: Floats) -> Coverage | None:
    if model.conformal is None or not model.conformal.reaches(_LEVEL):
        return None
    rows = dataset.split.test
    inputs = dataset.inputs[rows] if dataset.features else None
    low, high = model.interval(inputs, predictions, _LEVEL).T
    actual, sample = model.task.in_units(dataset.targets[rows]), dataset.sample(rows)
    return Coverage(
        _LEVEL, sample.mean((low <= actual) & (actual <= high)), sample.mean(high - low)
    )
