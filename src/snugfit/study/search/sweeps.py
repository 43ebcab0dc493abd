"""The experiment: trains each regularizer alone, from off to too much."""

import math
from dataclasses import replace

import numpy as np

from snugfit.records import settings
from snugfit.records.arrays import finite
from snugfit.records.recipe import REGULARIZERS
from snugfit.records.summary import SweepPoint
from snugfit.study.runner import Runner
from snugfit.study.search.search import STEP, STRENGTHS, Search, scaled
from snugfit.study.trials import Candidate, Trial, ranked

_DROPOUTS = (0.15, 0.4, 0.7, 0.95)
_BEYOND = 5.0
"""A sweep whose strongest point is not clearly too much goes on once, by this factor."""
_CLEARLY_WORSE = 1.03
_DEAD = 0.99
"""Of the constant guess's training loss."""


def run_sweeps(search: Search, runner: Runner, races: bool = False) -> dict[str, float]:
    """Train the controls, each regularizer's strengths, and the combination that it returns.

    If it `races`, the runs that fall clearly behind the baseline stop early.
    """
    folds, is_quick = runner.folds.experiment, search.effort == "quick"
    runner.train(search.controls(), "Baseline", folds)
    pacer = search.baseline if races else None
    ladders = {name: _ladder(name, search, runner) for name in STRENGTHS if name in search.varied}
    if not ladders:
        return {}
    singles = [
        search.candidate({name: strength})
        for name, ladder in ladders.items()
        for strength in (ladder[1::2] if is_quick else ladder)
    ]
    singles = search.twins(*singles)
    runner.train(singles, "Sweeping each regularizer", folds, pacer)

    more = [] if is_quick else [one for name in ladders for one in _one_more(search, runner, name)]
    # L2 and decay do the same job, so only the better of them joins dropout.
    best: dict[bool, tuple[str, float]] = {}
    for trial in ranked(t for t in runner.trials.on_folds(folds) if t.candidate in singles):
        changes = settings.differences(trial.candidate.recipe, search.base)
        name = next(name for name in changes if name in ladders)
        best.setdefault(name == "dropout", (name, changes[name]))
    combined = dict(best.values())
    runner.train(search.twins(*more, search.candidate(combined)), "Combining them", folds, pacer)

    titles = [REGULARIZERS[name].title for name in ladders]
    step = f"Each regularizer ({', '.join(titles)}) was swept alone, from off to too much"
    if folds < runner.folds.count:
        step += f", on {folds} of the {runner.folds.count} folds"
    search.steps.append(f"{step}.")
    if len(combined) > 1:
        strengths = settings.spell_all(combined)
        search.steps.append(f"The first round's best strengths ({strengths}) were combined.")
    return combined


def count_trainings(search: Search) -> int:
    """At most how many networks `run_sweeps` trains on a fold, besides the controls."""
    swept = len({*STRENGTHS} & {*search.varied})
    return swept * (2 if search.effort == "quick" else len(_DROPOUTS) + 1) + (swept > 1)


def sweep_points(search: Search, runner: Runner, folds: int) -> dict[str, list[SweepPoint]]:
    """For each regularizer that ran alone, its losses by strength on the first so many folds."""
    trials = {trial.candidate: trial for trial in runner.trials.on_folds(folds)}

    def point(name: str, trial: Trial) -> SweepPoint:
        recipe = trial.candidate.recipe
        stopped = trials.get(
            replace(trial.candidate, recipe=replace(recipe, patience=recipe.epochs))
        )
        return SweepPoint(
            strength=getattr(recipe, name),
            train_loss=finite(trial.at_kept_epoch()[0]),
            validation_loss=finite(trial.validation_loss),
            stopped_validation_loss=finite(stopped.validation_loss) if stopped else None,
            run=search.name(trial.candidate),
        )

    swept = {name: _swept(search, runner, name, folds) for name in STRENGTHS}
    return {name: [point(name, t) for t in trials] for name, trials in swept.items() if trials[1:]}


def _ladder(name: str, search: Search, runner: Runner) -> list[float]:
    """Strengths that run from hardly felt to crushing, for this many rows and steps."""
    base, rows = search.base, runner.dataset.split.summary.train_rows[0]
    if name == "dropout":
        return list(_DROPOUTS)
    if name == "l2":  # A penalty is a prior, which more rows outweigh.
        ends = 1 / (rows + 100), min(0.5, 10 / math.sqrt(rows))
    else:  # Decay works through lr * weight_decay * steps.
        reach = base.lr * base.epochs * math.ceil(rows / (base.batch_size or rows))
        most = scaled(name, max(400 / reach, 0.05 / base.lr), 1, base.lr)
        ends = min(2 / reach, most / 30), most
    return [scaled(name, value, 1, base.lr) for value in np.geomspace(*ends, len(_DROPOUTS))]


def _one_more(search: Search, runner: Runner, name: str) -> list[Candidate]:
    """Another strength: beyond the strongest if that may be too little, or else beside the best."""
    trials = [trial for trial in _swept(search, runner, name) if not trial.diverged]
    if len(trials) < 3:
        return []
    strengths = [getattr(trial.candidate.recipe, name) for trial in trials]
    losses = [trial.validation_loss for trial in trials]
    best = int(np.argmin(losses))
    if losses[-1] <= _CLEARLY_WORSE * losses[best]:
        # A network that is already dead leaves the best strength below it, and not above.
        is_dead = trials[-1].at_kept_epoch()[0] > _DEAD * trials[-1].constant_losses()[0]
        low, high = strengths[-2:] if is_dead else (strengths[-1], math.inf)
    elif runner.dataset.module:
        return []  # Its trainings are too dear for a finer ladder.
    else:
        beside = [at for at in (best - 1, best + 1) if 0 <= at < len(trials)]
        low, high = sorted([strengths[best], strengths[min(beside, key=losses.__getitem__)]])
    strength, factor = math.sqrt(low * high), 1.0
    if not low or math.isinf(high):
        strength, factor = (low, _BEYOND) if low else (high, 1 / STEP)
    return [search.candidate({name: scaled(name, strength, factor, search.base.lr)})]


def _swept(search: Search, runner: Runner, name: str, folds: int | None = None) -> list[Trial]:
    """The baseline and the trials that differ from it in this strength alone, weakest first."""
    trials = runner.trials.on_folds(folds or runner.folds.experiment, diverged_too=True)
    own = [t for t in trials if search.regularizers_of(t.candidate) in ((), (name,))]
    return sorted(own, key=lambda trial: getattr(trial.candidate.recipe, name))
