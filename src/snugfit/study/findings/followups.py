"""Trains networks to answer a question once the choice is made. None of them is kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from snugfit.data.folds import FoldRows
from snugfit.records.arrays import Floats
from snugfit.study.dataset import Dataset
from snugfit.study.runner import Runner
from snugfit.study.trials import Candidate
from snugfit.training.protocol import Job

FEWEST_ROWS = 10
"""A question is not asked of fewer training rows than this."""


@dataclass(frozen=True)
class Followup:
    """A candidate to train on other rows or columns than the study's."""

    dataset: Dataset
    candidate: Candidate
    folds: Sequence[FoldRows]
    last_epoch: int | None = None


@dataclass(frozen=True)
class Outcome:
    train_loss: float
    predictions: Floats
    """For each fold's validation rows in turn."""


def train_followups(runner: Runner, trainings: Sequence[Followup]) -> list[Outcome]:
    """Trains them all at once, since a large table has one fold and more cores than that."""
    task = runner.dataset.task
    work = [(one, at, rows) for one in trainings for at, rows in enumerate(one.folds)]
    if not work:
        return []
    runner.check_clock()

    def job(one: Followup, at: int, rows: FoldRows) -> Job:
        fold = one.dataset.prepare(rows, one.candidate.encoding, at)[1]
        return Job((one.candidate.recipe,), fold, one.last_epoch, needs_curves=False)

    jobs = [partial(job, *part) for part in work]
    scales = [one.dataset.target_scale(rows.train) for one, _, rows in work]
    results = {}
    for at, (run,) in runner.run_jobs(jobs, "Follow-up questions", runner.check_clock):
        unit = task.loss_unit(scales[at].scale)
        loss = run.history.train_loss[run.kept_epoch - 1] * unit
        results[at] = loss, scales[at].undo(task.predictions(run.held_out))
    in_order, found = (results[at] for at in range(len(work))), []
    for one in trainings:
        losses, predictions = zip(*islice(in_order, len(one.folds)), strict=True)
        found.append(Outcome(float(np.mean(losses)), np.vstack(predictions)))
    return found
