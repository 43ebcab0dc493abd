"""Scores a model's predictions: for the validation rows, and once for the test rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from snugfit.data.read.cells import free_name
from snugfit.evidence.intervals import for_the_future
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
    truth, folds = dataset.truth(rows), len(dataset.split.folds)
    return scoring.scores(truth, model.task, predictions, constant, model.ensemble.constant, folds)


def score_test(
    dataset: Dataset, model: Model, predictions: Floats, period_losses: Sequence[float]
) -> TestResult:
    """Score the model's `predictions` for the test rows. `period_losses` are from validation."""
    rows, constant = dataset.split.test, model.ensemble.constant
    truth, inputs = dataset.truth(rows), dataset.inputs[rows] if dataset.features else None
    found = scoring.held_out_scores(truth, model.task, predictions, constant, model.bounds, inputs)
    found = replace(found, interval=for_the_future(found.interval, [*period_losses, found.loss]))
    if (known := dataset.known) and known.features and dataset.split.introduced is not None:
        rows = rows[known.features.is_known(known.inputs[rows])]
        again, guessed = model.predictions(known.inputs[rows]), known.row_losses(constant, rows)
        return replace(found, known_values=known.known_figure(model.task, rows, again, guessed))
    return found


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
