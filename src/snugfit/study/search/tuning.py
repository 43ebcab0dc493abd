"""The search for a user's module: a learning rate, the sweeps, then the other regularizers.

Its trainings are dear, so they race. All run only as long as it takes to show overfitting, those
that are clearly behind stop sooner, and the best go on to the full length.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

from snugfit.records import settings
from snugfit.records.errors import counted
from snugfit.records.recipe import Recipe
from snugfit.study.runner import Runner
from snugfit.study.search.search import Search
from snugfit.study.search.sweeps import count_trainings, run_sweeps, sweep_points
from snugfit.study.trials import Candidate, Trial, ranked

_RATES = (8e-3, 2e-3, 5e-4, 1e-4, 2e-5)
_TRIAL_SHARE, _LEAST_EPOCHS = 0.2, 2
_AS_GOOD = 1.05
"""A short trial favours high rates, so the lowest rate within this factor of the best is taken."""
_SHARE_OF_GAIN = 0.2
"""But it may give up no more than this share of the best one's gain over the constant guess."""
_SMOOTHING, _MIXUP, _AVERAGED_SHARE = 0.05, 0.4, 0.1
_MILD_DROPOUT, _LONGER = 0.4, 2.0
_BEYOND_BEST = 3
"""The race lasts this many times as long as the baseline took to reach its best epoch."""
_SHORTEST_RACE, _LONGEST_RACE = 0.4, 0.7
"""Shares of all the epochs. A longer race would not repay training the baseline again."""


@dataclass(frozen=True)
class ModulePolicy:
    can_smooth: bool
    can_mix: bool
    blends = False

    def trainings(self, search: Search) -> int:
        return count_trainings(search) + 2 + 8 * (search.effort != "quick")

    def explore(self, search: Search, runner: Runner) -> None:
        if "lr" not in search.fixed:
            _pick_rate(search, runner)
        epochs = search.base.epochs
        if "epochs" not in search.fixed:
            _shorten(search, runner)
        swept = run_sweeps(search, runner, races=True)
        if search.effort != "quick":
            self._try_the_others(search, runner, swept, epochs)
        trained = [trial for trial in runner.trials if not trial.candidate.recipe.patience]
        if cut := sum(
            t.stopped_epoch < t.candidate.recipe.epochs and not t.diverged for t in trained
        ):
            search.steps.append(
                f"{counted(cut, 'run')} stopped early, clearly behind the baseline."
            )
        search.finish_best(runner)

    def _try_the_others(
        self, search: Search, runner: Runner, swept: dict[str, float], epochs: int
    ) -> None:
        """Each alone; then for all the `epochs`, the best run with those that lowered the loss."""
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
        runner.train(others, "Other regularizers", folds, search.baseline)

        trials = ranked(runner.trials.on_folds(folds))
        places = {t.candidate.to_the_end: -at for at, t in enumerate(trials[::-1])}
        helpful = [
            one
            for one in options
            if places.get(search.candidate(one), 1) < places.get(search.baseline, 1)
        ]
        best = next((t for t in trials if search.regularizers_of(t.candidate) is not None), None)
        last = [self._a_little_of_each(search, runner, epochs)]
        step = "The other regularizers were tried alone, then a little of each for longer"
        if best and (helpful or epochs > search.base.epochs):
            added = {name: value for one in reversed(helpful) for name, value in one.items()}
            own = settings.differences(best.candidate.to_the_end.recipe, search.base)
            if "l2" in own:
                added = {name: value for name, value in added.items() if not name.startswith("l2")}
            last.append(search.candidate(added | own | {"epochs": epochs}))
            step += f", and {search.name(last[-1])}"
        runner.train(search.twins(*last), "Combining them", folds)
        search.steps.append(f"{step}.")

    def _a_little_of_each(self, search: Search, runner: Runner, epochs: int) -> Candidate:
        """Mild regularizers add up, and a network that they hold back gains from more epochs."""
        points = sweep_points(search, runner, runner.folds.experiment)
        rates = [point for point in points.get("dropout", []) if point.strength <= _MILD_DROPOUT]
        best = min(rates, key=lambda point: point.validation_loss or math.inf, default=None)
        # Decay acts at every step, so more steps than the race had need less of it.
        decay = points["weight_decay"][1].strength if "weight_decay" in points else 0.0
        decay *= search.base.epochs / epochs
        epochs = math.ceil(epochs * (1 if "epochs" in search.fixed else _LONGER))
        changes = {
            "epochs": epochs,
            "dropout": best.strength if best else 0.0,
            "weight_decay": decay,
            "mixup": _MIXUP / 2 * self.can_mix,
            "ema": float(f"{_AVERAGED_SHARE * epochs:.2g}"),
        }
        return search.candidate(changes)


def _shorten(search: Search, runner: Runner) -> None:
    """Where the baseline soon overfits, fewer epochs show what each regularizer does about it."""
    folds, whole = runner.folds.experiment, search.base.epochs
    runner.train(search.twins(search.baseline), "Baseline", folds)
    baseline = runner.trials.of(search.baseline, folds)
    best = baseline.diagnosis.best_epoch or whole
    epochs = max(_BEYOND_BEST * best, math.ceil(_SHORTEST_RACE * whole))
    if baseline.overfits and epochs <= _LONGEST_RACE * whole:
        _rebase(search, runner, replace(search.base, epochs=epochs))
        search.steps.append(
            f"Trained for {whole} epochs, the baseline was best after {best}, so the regularizers "
            f"were compared over {epochs}."
        )


def _rebase(search: Search, runner: Runner, base: Recipe) -> None:
    """The new baseline trains first, so that a study whose time runs out still has one."""
    runner.train(search.twins(Candidate(base)), "Baseline", runner.folds.experiment)
    search.rebase(base)


def _pick_rate(search: Search, runner: Runner) -> None:
    epochs = min(
        search.base.epochs, max(_LEAST_EPOCHS, math.ceil(_TRIAL_SHARE * search.base.epochs))
    )
    rates = [lr for lr in _RATES if lr * search.base.weight_decay < 1]
    trials = [Candidate(replace(search.base, lr=lr, epochs=epochs)) for lr in rates]
    best, tried = None, 0
    while tried < len(trials) and best in (None, rates[tried - 1]):
        # Two at a time from the highest, until the lowest one tried is too slow.
        tried = min(tried + 2, len(trials))
        runner.train(trials[:tried], "Picking a learning rate", folds=1)
        best = _lowest_good_rate([t for t in runner.trials.on_folds(1) if t.candidate in trials])
    _rebase(search, runner, replace(search.base, lr=best or search.base.lr))
    search.steps.append(f"Trials of {epochs} epochs at {tried} rates picked lr={search.base.lr:g}.")


def _lowest_good_rate(trials: list[Trial]) -> float | None:
    """`None` where nothing was learned in so short a time, since the trials then say nothing."""
    losses = {t.candidate.recipe.lr: t.diagnosis.best_validation_loss or 0.0 for t in trials}
    least = min(losses.values(), default=math.inf)
    if not trials or least >= (constant := trials[0].constant_losses()[1]) / _AS_GOOD:
        return None
    room = min((_AS_GOOD - 1) * abs(least), _SHARE_OF_GAIN * abs(constant - least))
    return min(lr for lr, loss in losses.items() if loss <= least + room)
