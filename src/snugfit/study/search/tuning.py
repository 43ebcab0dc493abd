"""The search for a user's module: a learning rate, the sweeps, then the other regularizers."""

import math
from dataclasses import dataclass, replace
from typing import Any

from snugfit.records import settings
from snugfit.study.runner import Runner
from snugfit.study.search.search import Search
from snugfit.study.search.sweeps import count_trainings, run_sweeps, sweep_points
from snugfit.study.trials import Candidate, ranked

_RATES = (2e-5, 1e-4, 5e-4, 2e-3, 8e-3)
_TRIAL_SHARE, _LEAST_EPOCHS = 0.2, 2
_AS_GOOD = 1.05
"""A short trial favours high rates, so the lowest rate within this factor of the best is taken."""
_SMOOTHING, _MIXUP, _AVERAGED_SHARE = 0.05, 0.4, 0.1
_MILD_DROPOUT, _LONGER = 0.4, 2.5


@dataclass(frozen=True)
class ModulePolicy:
    can_smooth: bool
    can_mix: bool
    blends = False

    def trainings(self, search: Search) -> int:
        return count_trainings(search) + 1 + 8 * (search.effort != "quick")

    def explore(self, search: Search, runner: Runner) -> None:
        if "lr" not in search.fixed:
            _pick_rate(search, runner)
        swept = run_sweeps(search, runner, give_up=True)
        if search.effort != "quick":
            self._try_the_others(search, runner, swept)
        search.finish_best(runner)

    def _try_the_others(self, search: Search, runner: Runner, swept: dict[str, float]) -> None:
        """Each alone, and then those that lowered the loss together with the best of the sweeps."""
        folds, rows = runner.folds.experiment, runner.dataset.split.summary.train_rows[0]
        options: list[dict[str, Any]] = [
            *[{"label_smoothing": _SMOOTHING}] * self.can_smooth,
            *[{"mixup": _MIXUP}] * self.can_mix,
            {"ema": float(f"{_AVERAGED_SHARE * search.base.epochs:.2g}")},
            {"l2": swept.get("l2", float(f"{3 / rows:.2g}")), "l2_toward": "start"},
        ]
        options = [one for one in options if not one.keys() & search.fixed]
        search.varied += tuple(name for one in options for name in one)
        others = search.twins(*map(search.candidate, options))
        runner.train(others, "Other regularizers", folds, give_up=True)

        trials = ranked(runner.trials.on_folds(folds))
        places = {t.candidate.to_the_end: -at for at, t in enumerate(trials[::-1])}
        helpful = [
            one
            for one in options
            if places.get(search.candidate(one), 1) < places.get(search.baseline, 1)
        ]
        best = next((t for t in trials if search.regularizers_of(t.candidate) is not None), None)
        last = [self._a_little_of_each(search, runner)]
        step = "The other regularizers were tried alone, then a little of each for longer"
        if helpful and best:
            added = {name: value for one in reversed(helpful) for name, value in one.items()}
            own = settings.differences(best.candidate.to_the_end.recipe, search.base)
            if "l2" in own:
                added = {name: value for name, value in added.items() if not name.startswith("l2")}
            last.append(search.candidate(added | own))
            step += f", and {settings.spell_all(added | own)}"
        runner.train(search.twins(*last), "Combining them", folds, give_up=True)
        search.steps.append(f"{step}.")

    def _a_little_of_each(self, search: Search, runner: Runner) -> Candidate:
        """Mild regularizers add up, and a network that they hold back gains from more epochs."""
        points = sweep_points(search, runner, runner.folds.experiment)
        rates = [point for point in points.get("dropout", []) if point.strength <= _MILD_DROPOUT]
        best = min(rates, key=lambda point: point.validation_loss or math.inf, default=None)
        epochs = math.ceil(search.base.epochs * (1 if "epochs" in search.fixed else _LONGER))
        changes = {
            "epochs": epochs,
            "dropout": best.strength if best else 0.0,
            "weight_decay": points["weight_decay"][1].strength if "weight_decay" in points else 0.0,
            "mixup": _MIXUP / 2 * self.can_mix,
            "ema": float(f"{_AVERAGED_SHARE * epochs:.2g}"),
        }
        return search.candidate(changes)


def _pick_rate(search: Search, runner: Runner) -> None:
    epochs = min(
        search.base.epochs, max(_LEAST_EPOCHS, math.ceil(_TRIAL_SHARE * search.base.epochs))
    )
    rates = [lr for lr in _RATES if lr * search.base.weight_decay < 1]
    trials = [Candidate(replace(search.base, lr=lr, epochs=epochs)) for lr in rates]
    runner.train(trials, "Picking a learning rate", folds=1)
    losses = {
        trial.candidate.recipe.lr: trial.diagnosis.best_validation_loss or 0.0
        for trial in runner.trials.on_folds(1)
        if trial.candidate in trials
    }
    if not losses:
        return
    least = min(losses.values())
    has_learned = least < runner.trials.of(trials[0]).constant_losses()[1] / _AS_GOOD
    good = [lr for lr, loss in losses.items() if loss <= least + (_AS_GOOD - 1) * abs(least)]
    # Where nothing was learned in so short a time, the trials say nothing.
    base = replace(search.base, lr=min(good)) if has_learned else search.base
    runner.train(search.twins(Candidate(base)), "Baseline", runner.folds.experiment)
    search.rebase(base)
    search.steps.append(f"Trials of {epochs} epochs at {len(rates)} rates picked lr={base.lr:g}.")
