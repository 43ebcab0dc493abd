"""Makes the study's choice among the finished trials, and builds the model that it stands for."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import cast

from snugfit.data.encoding import Encoding
from snugfit.data.folds import FoldRows
from snugfit.model.ensemble import Ensemble
from snugfit.model.member import EnsembleMember, Preprocessor
from snugfit.model.model import Model
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError
from snugfit.records.summary import Part
from snugfit.study.dataset import Dataset
from snugfit.study.options import Options
from snugfit.study.runner import Runner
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
from snugfit.training.protocol import Job

_MOSTLY = 0.75
_NOT_STOPPED = (
    "Runs that stopped early were left out of the choice. In a split by time their losses flatter, "
    "since the epoch was picked within the period that scores it."
)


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
    if dataset.split.in_time_order or is_alone:
        copies = 1 if is_alone else copies_of(runner, len(chosen.shares))
        ensemble = retrain(runner, parts_of(chosen), dataset.split.pool, copies)
        search.steps.append("The choice was then trained afresh on all rows but the test rows.")
    else:
        ensemble = average_folds(runner, chosen.shares, range(runner.folds.count))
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


def copies_of(runner: Runner, parts: int) -> int:
    """How often each part is trained afresh, to have a network for each fold between them."""
    return math.ceil(runner.folds.count / max(parts, 1))


def retrains(dataset: Dataset, options: Options) -> bool:
    """Whether the model is trained afresh. In time order, the folds have missed the latest rows."""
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
        return retrain(runner, parts, rows, len(model.ensemble.members) // max(len(parts), 1))
    return teach(runner, retrain(runner, parts, rows, copies_of(runner, len(parts))), student, rows)


def retrain(runner: Runner, parts: Iterable[Part], rows: Ints, copies: int) -> Ensemble:
    """An ensemble trained afresh on `rows`, with so many `copies` of each part.

    With no rows to validate on, each network follows its schedule to the part's last epoch.
    """
    dataset, prepared, everything = runner.dataset, {}, FoldRows.all_training(rows)
    jobs, slots = [], []
    for part in parts:
        if (encoding := cast(Encoding, part.encoding)) not in prepared:
            prepared[encoding] = dataset.prepare(everything, encoding)
        preprocessor, fold = prepared[encoding]
        if part.teacher:
            fold = taught_by_trees(part.teacher, dataset, everything, prepared[encoding])
        for copy in range(copies):
            seeded = replace(fold, seed=dataset.seed(copy))
            jobs.append(Job((part.recipe.without(["patience"]),), seeded, part.epochs))
            slots.append((preprocessor, part.share / copies))
    return _trained(runner, jobs, slots, rows)


def teach(runner: Runner, blend: Ensemble, student: Part, rows: Ints) -> Ensemble:
    """One network, trained on `rows` and on made-up rows that the blend labels."""
    dataset, everything = runner.dataset, FoldRows.all_training(rows)
    prepared = dataset.prepare(everything, cast(Encoding, student.encoding))
    fold = taught_by_blend(blend, dataset, everything, prepared)
    return _trained(runner, [Job((student.recipe,), fold)], [(prepared[0], 1.0)], rows)


def _trained(
    runner: Runner, jobs: Sequence[Job], slots: Sequence[tuple[Preprocessor, float]], rows: Ints
) -> Ensemble:
    """`slots` has each job's preprocessor and share."""
    runs = {position: run for position, (run,) in runner.run_jobs(jobs, "Training on all rows")}
    if any(run.diverged for run in runs.values()):
        raise SnugfitError(
            "The chosen recipe diverged when trained on all rows. Keep the folds' model, "
            "or fit again with a lower lr."
        )
    members = [
        EnsembleMember(preprocessor, runs[at].recipe, runs[at].fitted, share)
        for at, (preprocessor, share) in enumerate(slots)
    ]
    return Ensemble(runner.dataset.task, members, runner.dataset.constant_guess(rows))
