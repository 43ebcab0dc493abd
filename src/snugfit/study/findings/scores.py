"""Scores a model's predictions: for the validation rows, and once for the test rows."""

import numpy as np
import polars as pl

from snugfit.data.read.cells import free_name
from snugfit.model.evaluation import scoring
from snugfit.model.model import Model
from snugfit.records.arrays import Floats, Ints
from snugfit.records.summary import Scores, TestResult
from snugfit.study.dataset import Dataset
from snugfit.study.selection import Selection

ROW_LOSS = "row_loss"
_MOST_PROBABILITIES = 100


def scores(
    dataset: Dataset, model: Model, rows: Ints, predictions: Floats, constant: Floats
) -> Scores:
    truth = dataset.truth(rows)
    return scoring.scores(truth, model.task, predictions, constant, model.ensemble.constant)


def score_test(dataset: Dataset, model: Model, predictions: Floats) -> TestResult:
    """Score the model's `predictions` for the test rows."""
    rows, constant = dataset.split.test, model.ensemble.constant
    truth, inputs = dataset.truth(rows), dataset.inputs[rows] if dataset.features else None
    return scoring.held_out_scores(truth, model.task, predictions, constant, model.bounds, inputs)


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
    predicted.append(pl.Series(ROW_LOSS, chosen.losses))
    name = free_name(dataset.summary.target, [*place, *(column.name for column in predicted)])
    actual = task.as_given(name, dataset.targets[rows])
    return pl.DataFrame(place).hstack([actual, *predicted]).sort("row")
