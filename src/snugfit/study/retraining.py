"""Trains a study's choice afresh, with no rows held out: for its model, and for a refit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from snugfit.data.encoding import Encoding
from snugfit.data.folds import FoldRows
from snugfit.model.ensemble import Ensemble
from snugfit.model.member import EnsembleMember, Preprocessor
from snugfit.model.model import Model
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError
from snugfit.records.summary import Part
from snugfit.study.options import Effort
from snugfit.study.runner import Runner, turn
from snugfit.study.teaching.students import (
    taught_by_blend,
    taught_by_trees,
)
from snugfit.training.protocol import Fold, Job

_NETWORKS: dict[Effort, int] = {"quick": 3, "normal": 5, "thorough": 10}


class Diverged(SnugfitError):
    """A recipe that trained well on the folds blew up on all rows."""


def count_networks(runner: Runner, effort: Effort) -> int:
    """How many are trained afresh. Where there is one fold, a training is dear."""
    folds = runner.folds.count
    return folds if folds == 1 or runner.dataset.module else _NETWORKS[effort]


def refitted(
    runner: Runner, model: Model, parts: Sequence[Part], student: Part | None, rows: Ints
) -> Ensemble:
    """The model's ensemble, with as many networks, trained afresh on `rows`."""
    if student is None:
        return retrain(runner, parts, rows, len(model.ensemble.members))
    blend = retrain(runner, parts, rows, count_networks(runner, "normal"))
    return teach(runner, blend, student, rows)


def retrain(
    runner: Runner, parts: Sequence[Part], rows: Ints, networks: int, in_time: bool = False
) -> Ensemble:
    """An ensemble of so many networks, but one for each part at least, trained afresh on `rows`.

    If it must be done `in_time`, it raises `OutOfTime` after the deadline.
    """
    dataset, everything = runner.dataset, FoldRows.all_training(rows)
    check_clock = runner.check_clock if in_time else lambda _: False
    check_clock(0)
    encodings = list({cast(Encoding, part.encoding) for part in parts})
    found = runner.each(partial(dataset.prepare, everything), encodings)
    prepared: dict[str, tuple[Preprocessor, Fold]] = dict(zip(encodings, found, strict=True))

    def job(part: Part, copy: int) -> Job:
        check_clock(0)
        preprocessor, fold = prepared[part.encoding]
        fold, recipe = replace(fold, seed=dataset.seed(copy)), part.recipe.without(["patience"])
        if part.teacher:
            fold = taught_by_trees(part.teacher, dataset, everything, (preprocessor, fold))
        if not dataset.module:
            # In mid-schedule the loss jumps about, and here no rows can pick a good epoch.
            recipe = replace(recipe, epochs=part.epochs)
        return Job((recipe,), fold, part.epochs, needs_curves=False)

    jobs, slots = [], []
    counted = zip(parts, _copies([part.share for part in parts], networks), strict=True)
    for part, copies in sorted(counted, key=lambda one: turn(one[0].recipe, one[0].teacher)):
        jobs += [partial(job, part, copy) for copy in range(copies)]
        slots += [(prepared[part.encoding][0], part.share / copies)] * copies
    return _trained(runner, jobs, slots, rows, check_clock)


def _copies(shares: Sequence[float], networks: int) -> list[int]:
    """Each further network goes to the part whose networks have the largest share each."""
    copies = [1] * len(shares)
    for _ in range(networks - len(shares) if shares else 0):
        copies[int(np.argmax(np.divide(shares, copies)))] += 1
    return copies


def teach(runner: Runner, blend: Ensemble, student: Part, rows: Ints) -> Ensemble:
    """One network, trained on `rows` and on made-up rows that the blend labels."""
    dataset, everything = runner.dataset, FoldRows.all_training(rows)
    prepared = dataset.prepare(everything, cast(Encoding, student.encoding))
    fold = taught_by_blend(blend, dataset, everything, prepared)
    return _trained(runner, [partial(Job, (student.recipe,), fold)], [(prepared[0], 1.0)], rows)


def _trained(
    runner: Runner,
    jobs: Sequence[Callable[[], Job]],
    slots: Sequence[tuple[Preprocessor, float]],
    rows: Ints,
    wrap_up: Callable[[int], bool] = lambda _: False,
) -> Ensemble:
    """`slots` has each job's preprocessor and share."""
    finished = runner.run_jobs(jobs, "Training on all rows", wrap_up)
    runs = {position: run for position, (run,) in finished}
    if any(run.diverged for run in runs.values()):
        raise Diverged(
            "The chosen recipe diverged when trained on all rows. Fit again with a lower lr."
        )
    members = [
        EnsembleMember(preprocessor, runs[at].recipe, runs[at].fitted, share)
        for at, (preprocessor, share) in enumerate(slots)
    ]
    return Ensemble(runner.dataset.task, members, runner.dataset.constant_guess(rows))
