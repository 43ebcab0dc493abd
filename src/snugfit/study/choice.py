"""Makes the study's choice among the finished trials, and builds the model that it stands for."""

from collections.abc import Callable, Sequence
from contextlib import suppress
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
from snugfit.study.dataset import Dataset
from snugfit.study.options import Effort, Options
from snugfit.study.runner import OutOfTime, Runner, turn
from snugfit.study.search.search import Search
from snugfit.study.selection import Selection, Selector
from snugfit.study.teaching.students import (
    SCHEDULE,
    by_blend,
    room_for_rows,
    taught_by_blend,
    taught_by_trees,
)
from snugfit.study.trials import Trial
from snugfit.tasks import Classification
from snugfit.torch.optional import NOT_THE_SAME
from snugfit.training.protocol import Fold, Job

_NETWORKS: dict[Effort, int] = {"quick": 3, "normal": 5, "thorough": 10}
_MOSTLY = 0.75
_NOT_STOPPED = (
    "Runs that stopped early were left out of the choice. In a split by time their losses flatter, "
    "since the epoch was picked within the period that scores it."
)


class Diverged(SnugfitError):
    """A recipe that trained well on the folds blew up on all rows."""


def choose(selector: Selector, search: Search, options: Options) -> tuple[Selection, Model]:
    """The study's choice among the finished trials, and the model that it makes."""
    runner, dataset = selector.runner, selector.dataset
    is_alone = options.single and not _blend_teaches(search, dataset)
    select = selector.blend if search.blends and not is_alone else selector.best
    trials = search.eligible(selector.trials)
    if len(trials) < len(selector.trials):
        search.steps.append(_NOT_STOPPED)
    chosen = select(trials)
    for trial in chosen.shares if dataset.module else ():
        if not runner.runs.reproduces(
            runner.runs.load(trial.candidate, 0), trial.candidate, 0, 0.01
        ):
            raise SnugfitError(NOT_THE_SAME)
    ensemble, folds = None, runner.folds.count
    networks = 1 if is_alone else _count_networks(runner, options.effort)
    if must_retrain(dataset, options):
        ensemble = retrain(runner, parts_of(chosen), dataset.split.pool, networks)
    elif folds > 1 and not dataset.module:
        # A fold's networks have missed some rows, but they will do if this fails.
        with suppress(OutOfTime, Diverged):
            ensemble = retrain(runner, parts_of(chosen), dataset.split.pool, networks, in_time=True)
    if ensemble is None:
        ensemble = average_folds(runner, chosen.shares, range(folds))
    elif chosen.shares:
        search.steps.append("The choice was then trained afresh on all rows but the test rows.")
    if student := student_for(chosen, search, dataset, options):
        ensemble = teach(runner, ensemble, student, dataset.split.pool)
        search.steps.append("The blend then taught one network, which is the model.")
    task = dataset.task
    if isinstance(task, Classification) and options.cost:
        task = task.with_costs(options.cost)
    if isinstance(task, Classification) and options.balance:
        targets = dataset.targets[selector.rows]
        task = task.balanced(chosen.predictions, targets, selector.sample.weights)
    return chosen, Model(dataset.reader, ensemble, task, dataset.module)


def parts_of(chosen: Selection) -> list[Part]:
    return [
        Part(t.candidate.recipe, t.candidate.encoding, share, t.kept_epoch, t.candidate.teacher)
        for t, share in chosen.shares.items()
    ]


def student_for(
    chosen: Selection, search: Search, dataset: Dataset, options: Options
) -> Part | None:
    """The one network that the blend is to teach; `None` unless `single` is asked, and can be."""
    if not options.single or not _blend_teaches(search, dataset):
        return None
    recipe = search.candidate(by_blend(dataset.task.outputs)).recipe
    # Bins include the plain numbers, so they can follow any blend but one that rests on whitening.
    whitened = sum(s for t, s in chosen.shares.items() if t.candidate.encoding == "whitened")
    return Part(recipe, "whitened" if whitened > _MOSTLY else "bins", 1.0, recipe.epochs)


def _blend_teaches(search: Search, dataset: Dataset) -> bool:
    return search.blends and room_for_rows(dataset) > 0 and not search.fixed & SCHEDULE


def _count_networks(runner: Runner, effort: Effort) -> int:
    """How many are trained afresh. Where there is one fold, a training is dear."""
    folds = runner.folds.count
    return folds if folds == 1 or runner.dataset.module else _NETWORKS[effort]


def must_retrain(dataset: Dataset, options: Options) -> bool:
    """Whether the folds' networks cannot serve. In time order, they have missed the latest rows."""
    return options.single or dataset.split.in_time_order


def average_folds(runner: Runner, shares: dict[Trial, float], folds: Sequence[int]) -> Ensemble:
    """An ensemble of the networks that the trials trained on those folds."""
    members = [
        EnsembleMember(
            runner.folds.prepared(fold, trial.candidate.encoding)[0],
            trial.candidate.recipe,
            runner.runs.load(trial.candidate, fold).fitted,
            share / len(folds),
        )
        for fold in folds
        for trial, share in shares.items()
    ]
    dataset = runner.dataset
    return Ensemble(dataset.task, members, dataset.constant_guess(dataset.split.pool))


def refitted(
    runner: Runner, model: Model, parts: Sequence[Part], student: Part | None, rows: Ints
) -> Ensemble:
    """The model's ensemble, with as many networks, trained afresh on `rows`."""
    if student is None:
        return retrain(runner, parts, rows, len(model.ensemble.members))
    blend = retrain(runner, parts, rows, _count_networks(runner, "normal"))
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
