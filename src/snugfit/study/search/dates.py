"""Lets the validation rows decide what the networks are told of dates.

A holiday needs the calendar's days, which elsewhere are only noise. A trend may go on past the last
training row, or may be best held at its last value. A small network tries each on every fold.
"""

import math
import time
from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from snugfit.data.columns.date import YEAR, Date
from snugfit.model.explain import typical_row
from snugfit.model.model import TableReader
from snugfit.records.recipe import Recipe
from snugfit.study.dataset import Dataset
from snugfit.study.options import Options
from snugfit.study.runner import OutOfTime, Runner
from snugfit.study.structure import unrelated_sample
from snugfit.study.trials import Candidate

_STEPS, _MOST_EPOCHS = 800, 40
_CLEAR_GAIN = 0.02
"""A change must lower the loss by this share. A date that does not matter moves it less."""
_SHARE_OF_TIME = 0.2
"""Of what is left of a time limit."""


def date_choices(dataset: Dataset) -> dict[str, list[str]]:
    """The fields of `Date` that are worth trying, each with the dates that it suits."""
    inputs = dataset.features.inputs if dataset.features and not dataset.module else ()
    spans = {one.name: one.high - one.low for one in inputs if isinstance(one, Date)}
    # Nothing is learned of a day of the year unless the rows can hold it twice.
    rows = max(dataset.split.summary.train_rows)
    choices = {
        "has_calendar": [name for name, span in spans.items() if min(span, rows / 2) > YEAR],
        "is_held": list(spans) if dataset.split.in_time_order else [],
    }
    return {choice: names for choice, names in choices.items() if names}


def settle_dates(runner: Runner, frame: pl.DataFrame, options: Options) -> Runner:
    """A runner whose dataset treats its dates in the way that validated best.

    `frame` is the typed table that the runner's dataset was made from.
    """
    if not (choices := date_choices(runner.dataset)):
        return runner
    probe = Candidate(_recipe(max(runner.dataset.split.summary.train_rows), options.judged_by))
    deadline = _SHARE_OF_TIME * runner.deadline + (1 - _SHARE_OF_TIME) * time.monotonic()

    def tried(dataset: Dataset, name: str) -> Runner:
        own = replace(runner.beside(dataset, f"dates-{name}"), deadline=deadline)
        own.train([probe], "Trying the dates")
        return own

    best, cut_short = runner, False
    try:
        best = tried(runner.dataset, "plain")
        for choice, names in choices.items():
            other = tried(_switched_on(best.dataset, choice, names, frame, options), choice)
            loss = _loss_ahead if choice == "is_held" else _loss_at_known_level
            before = loss(best, probe)
            if loss(other, probe) < before - _CLEAR_GAIN * abs(before):
                best = other
    except OutOfTime:
        cut_short = True
    settled = runner.beside(best.dataset, ".")
    settled.cut_short = cut_short
    return settled


def _loss_at_known_level(runner: Runner, probe: Candidate) -> float:
    """The validation loss once each short stretch of time is moved to its true level.

    How far a forecast misses the level is mostly luck, and would drown what a few holidays add.
    """
    dataset, task, rows = runner.dataset, runner.dataset.task, runner.dataset.split.validation
    predictions = runner.runs.predictions(runner.trials.of(probe))
    for stretches in dataset.sample(rows).clusterings[1:2]:  # Rows in no order have none.
        for own in (stretches == label for label in np.unique(stretches)):
            level, forecast = dataset.constant_guess(rows[own]), predictions[own].mean(axis=0)
            miss = task.outputs_of(level) - task.outputs_of(forecast[None])
            predictions[own] = task.predictions(task.outputs_of(predictions[own]) + miss)
    return dataset.mean_loss(predictions, rows)


def _loss_ahead(runner: Runner, probe: Candidate) -> float:
    """The mean loss of each fold's network on all the windows after it.

    One window is too short to show where a trend goes, and would nearly always favour holding it.
    This suits the trend alone, since a miss in the level that far ahead drowns all else.
    """
    dataset, folds, losses = runner.dataset, runner.folds.rows, []
    for at in range(len(folds)):
        preprocessor = runner.folds.prepared(at, probe.encoding)[0]
        network = runner.runs.load(probe, at).fitted
        for rows in (fold.validation for fold in folds[at:]):
            outputs = network.outputs(preprocessor.encode(dataset.inputs[rows]))
            predictions = preprocessor.target_scale.undo(dataset.task.predictions(outputs))
            losses.append(dataset.mean_loss(predictions, rows))
    return sum(losses) / len(losses)


def _switched_on(
    dataset: Dataset, choice: str, names: list[str], frame: pl.DataFrame, options: Options
) -> Dataset:
    """The dataset in which the dates of these names have their field `choice` set."""
    reader, split = dataset.reader, dataset.split
    assert isinstance(reader, TableReader)
    inputs = {one.name: one for one in reader.features.inputs}
    notes = {note.name: note for note in dataset.summary.columns}
    for name in names:
        before = inputs[name].treatment()
        inputs[name] = msgspec.structs.replace(inputs[name], **{choice: True})
        treatment = notes[name].treatment.replace(before, inputs[name].treatment())
        notes[name] = replace(notes[name], treatment=treatment)

    features = reader.features.with_inputs(tuple(inputs.values()))
    sample = features.matrix(frame[unrelated_sample(frame, split.structure, split.pool)])
    reader = replace(reader, features=features, typical=typical_row(features, sample))
    summary = replace(dataset.summary, columns=list(notes.values()))
    changed = Dataset.of(frame, summary, reader, split, options)
    return replace(changed, notices=dataset.notices, leaks=dataset.leaks)


def _recipe(rows: int, judged_by: Recipe) -> Recipe:
    """It is the same at every effort, so that `encode` and any study of a table decide alike."""
    batch_size = min(max(rows // 64, 64), 512)
    return Recipe(
        hidden=(64, 64),
        start="constant",
        input_scale=8,
        weight_decay=0.05,
        ema=1.0,
        loss=judged_by.loss,
        quantile=judged_by.quantile,
        lr=0.01,
        schedule="cosine",
        batch_size=batch_size,
        epochs=min(math.ceil(_STEPS / math.ceil(rows / batch_size)), _MOST_EPOCHS),
    )
