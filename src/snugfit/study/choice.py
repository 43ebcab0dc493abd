"""Makes the study's choice among the finished trials, and builds the model that it stands for."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import cast

from snugfit.data.encoding import Encoding
from snugfit.data.folds import FoldRows
from snugfit.model.ensemble import Ensemble
from snugfit.model.member import EnsembleMember
from snugfit.model.model import Model
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError
from snugfit.records.summary import Part
from snugfit.study.dataset import Dataset
from snugfit.study.options import Options
from snugfit.study.runner import Runner
from snugfit.study.search.search import Search
from snugfit.study.selection import Selection, Selector
from snugfit.study.trials import Trial
from snugfit.tasks import Classification
from snugfit.torch.optional import NOT_THE_SAME
from snugfit.training.protocol import Job

_NOT_STOPPED = (
    "Runs that stopped early were left out of the choice. In a split by time their losses flatter, "
    "since the epoch was picked within the period that scores it."
)


def choose(selector: Selector, search: Search, options: Options) -> tuple[Selection, Model]:
    """The study's choice among the finished trials, and the model that it makes."""
    runner, dataset = selector.runner, selector.dataset
    select = selector.blend if search.blends and not options.single else selector.best
    trials = search.eligible(selector.trials)
    if len(trials) < len(selector.trials):
        search.steps.append(_NOT_STOPPED)
    chosen = select(trials)
    for trial in chosen.shares if dataset.module else ():
        if not runner.runs.reproduces(
            runner.runs.load(trial.candidate, 0), trial.candidate, 0, 0.01
        ):
            raise SnugfitError(NOT_THE_SAME)
    if retrains(dataset, options):
        copies = 1 if options.single else math.ceil(runner.folds.count / max(len(chosen.shares), 1))
        ensemble = retrain(runner, parts_of(chosen), dataset.split.pool, copies)
        search.steps.append("The choice was then trained afresh on all rows but the test rows.")
    else:
        ensemble = average_folds(runner, chosen.shares, range(runner.folds.count))
    task = dataset.task
    if isinstance(task, Classification) and options.cost:
        task = task.with_costs(options.cost)
    if isinstance(task, Classification) and options.balance:
        targets = dataset.targets[selector.rows]
        task = task.balanced(chosen.predictions, targets, selector.sample.weights)
    return chosen, Model(dataset.reader, ensemble, task, dataset.module)


def parts_of(chosen: Selection) -> list[Part]:
    return [
        Part(trial.candidate.recipe, trial.candidate.encoding, share, trial.kept_epoch)
        for trial, share in chosen.shares.items()
    ]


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


def retrain(runner: Runner, parts: Iterable[Part], rows: Ints, copies: int) -> Ensemble:
    """An ensemble trained afresh on `rows`, with so many `copies` of each part.

    With no rows to validate on, each network follows its schedule to the part's last epoch.
    """
    dataset, prepared = runner.dataset, {}
    jobs, slots = [], []
    for part in parts:
        if (encoding := cast(Encoding, part.encoding)) not in prepared:
            prepared[encoding] = dataset.prepare(FoldRows.all_training(rows), encoding)
        preprocessor, fold = prepared[encoding]
        for copy in range(copies):
            seeded = replace(fold, seed=dataset.seed(copy))
            jobs.append(Job((part.recipe.without(["patience"]),), seeded, part.epochs))
            slots.append((preprocessor, part.share / copies))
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
    return Ensemble(dataset.task, members, dataset.constant_guess(rows))
