"""Makes the study's choice among the finished trials, and builds the model that it stands for."""

from collections.abc import Sequence
from contextlib import suppress

from snugfit.model.ensemble import Ensemble
from snugfit.model.member import EnsembleMember
from snugfit.model.model import Model
from snugfit.records.errors import SnugfitError
from snugfit.records.summary import Part
from snugfit.study.dataset import Dataset
from snugfit.study.options import Options
from snugfit.study.retraining import Diverged, count_networks, retrain, teach
from snugfit.study.runner import OutOfTime, Runner
from snugfit.study.search.search import Search
from snugfit.study.selection import Selection, Selector
from snugfit.study.teaching.students import (
    SCHEDULE,
    by_blend,
    room_for_rows,
)
from snugfit.study.trials import Trial
from snugfit.tasks import Classification
from snugfit.torch.optional import NOT_THE_SAME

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
    ensemble, folds = None, runner.folds.count
    networks = 1 if is_alone else count_networks(runner, options.effort)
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
