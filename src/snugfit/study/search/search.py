"""Decides which candidates a study trains, and what each of them is called.

A `Search` runs the user's grid, or else hands itself to a `Policy`, which trains in steps.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from snugfit.data.encoding import Encoding
from snugfit.records import settings
from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import REGULARIZERS, Recipe
from snugfit.records.summary import STOPPED, Role
from snugfit.study.options import Options
from snugfit.study.runner import OutOfTime, Runner
from snugfit.study.trials import Candidate, Trial, Trials, ranked

STRENGTHS = ("l2", "weight_decay", "dropout")
"""The regularizers that a default study tries at several strengths."""
AS_GIVEN = "as given"
STEP = 3.0
"""A move multiplies or divides a strength by this."""

_ROWS_FOR_ALL_EPOCHS = 8_000
_MOST_SHRINK_PER_STEP = 0.5
_CLEARLY_BEHIND = 0.02
"""By this share of the leader's loss, at the near end of the interval."""


class Policy(Protocol):
    """What a search tries when the user gives no grid."""

    @property
    def blends(self) -> bool:
        """Whether the model may mix several candidates."""

    def trainings(self, search: "Search") -> int:
        """At most how many networks it trains on a fold, besides the controls."""

    def explore(self, search: "Search", runner: Runner) -> None:
        """Train candidates, and add a sentence on each step to `search.steps`."""


class Search:
    def __init__(
        self,
        base: Recipe,
        options: Options,
        policy: Policy,
        in_time_order: bool,
        has_dropout: bool,
        given: Mapping[str, Any] | None = None,
    ) -> None:
        """`has_dropout` says whether the network has anything for dropout to act on.

        `given` are the settings that leave a user's module as it was written.
        """
        self.base, self.effort, self._policy, self._given = base, options.effort, policy, given
        self.fixed = options.fixed | (set() if has_dropout else {"dropout"})
        self.blends = policy.blends and not options.vary
        self._in_time_order = in_time_order
        self.steps: list[str] = []
        self.baseline = Candidate(base)
        self.grid: list[Candidate] = []
        self.varied = tuple(name for name in (*STRENGTHS, "patience") if name not in self.fixed)
        """The settings whose effect is measured."""
        self._stops = "patience" not in {*self.fixed, *options.vary}
        if options.vary:
            self.varied = tuple(name for name in REGULARIZERS if name in options.vary)
            self.grid = _grid(base, options.vary, self.varied, has_dropout)
            self.baseline = self.grid[0]
            self.varied += tuple(
                n for n in options.vary if n == "l2_toward" or settings.is_keyword(n)
            )
            self.varied += ("patience",) * self._stops
            self.grid += [self.as_given] if self.as_given else []
            self.grid = list(dict.fromkeys([*self.grid, *self.twins(*self.grid)]))

    @property
    def as_given(self) -> Candidate | None:
        if not self._given:
            return None
        return Candidate(settings.changed(self.baseline.recipe, self._given))

    def rebase(self, base: Recipe) -> None:
        self.base, self.baseline = base, Candidate(base)

    @property
    def trainings(self) -> int:
        """At most how many networks are trained on each fold."""
        fixed = {one.recipe.without(["patience"]) for one in self.grid or self.controls()}
        return len(fixed) + (0 if self.grid else self._policy.trainings(self))

    def run(self, runner: Runner) -> None:
        """Train until the search ends or the time is up."""
        with suppress(OutOfTime):
            runner.train_in_time(self.baseline)
            if self.grid:
                runner.train(self.grid, "Training")
            else:
                self._policy.explore(self, runner)
        if not runner.trials.contenders():
            raise SnugfitError(
                "Every run diverged: its loss blew up or became NaN, or never came near the "
                "constant guess's. Lower lr, which was "
                f"{min(trial.candidate.recipe.lr for trial in runner.trials):g} at its lowest. "
                "For a module of your own, also scale the inputs and targets to about 1."
            )

    def eligible(self, trials: list[Trial]) -> list[Trial]:
        """Those of the trials that the model may use.

        In time order, a run stops at the epoch whose forecast happened to meet its window's level,
        and its loss flatters. Such runs are used only if the user asked for them.
        """
        if not self._in_time_order or self.grid or self.base.patience:
            return trials
        return [trial for trial in trials if not trial.candidate.recipe.patience] or trials

    def beaten(self, trials: Trials) -> list[Trial]:
        """The finished trials whose weights will not be needed: without a blend, all but one."""
        if self._policy.blends:
            return []
        complete = ranked(trials.contenders())
        leader = self.eligible(complete)[:1]
        return [trial for trial in complete if trial not in leader]

    def needs_curves(self, candidate: Candidate) -> bool:
        """The experiment's runs do. Those that only race for a place in a blend need few points."""
        return not self.blends or self.regularizers_of(candidate) is not None

    def finish_best(self, runner: Runner) -> None:
        """Give the rest of the folds to the best trial so far, so that it can be chosen."""
        best = ranked(self.eligible(runner.trials.on_folds(runner.folds.experiment)))[:1]
        runner.train(self.twins(*(trial.candidate for trial in best)), "The rest of the folds")

    def role(self, candidate: Candidate) -> Role:
        if candidate == self.baseline:
            return "baseline"
        if candidate == Candidate(self.baseline.recipe.without()):
            return "unregularized"
        is_linear = self.baseline.recipe.hidden and not candidate.recipe.hidden
        return "linear" if is_linear else "candidate"

    def name(self, candidate: Candidate) -> str:
        """Its role, or else how it differs from the baseline, as in `bins l2=0.001`."""
        if (role := self.role(candidate)) in ("baseline", "unregularized"):
            return role
        if candidate == self.as_given:
            return AS_GIVEN
        if candidate.teacher:
            return f"taught by {candidate.teacher}"
        changes = settings.differences(candidate.recipe, self.baseline.recipe)
        words = ["linear"] if role == "linear" and changes.pop("hidden") == () else []
        words += [candidate.encoding] if candidate.encoding != "plain" else []
        if "patience" in changes and self._stops:
            return f"{self.name(candidate.to_the_end)}, {STOPPED}"
        return " ".join([*words, settings.spell_all(changes)]).strip()

    def regularizers_of(self, candidate: Candidate) -> tuple[str, ...] | None:
        """The varied regularizers that set it apart from the baseline; `None` if more does."""
        changed = settings.differences(candidate.recipe, self.baseline.recipe)
        is_alike = candidate.encoding == self.baseline.encoding and changed.keys() <= {*self.varied}
        return tuple(changed) if is_alike else None

    def candidate(self, changes: Mapping[str, Any], encoding: Encoding = "plain") -> Candidate:
        """The base with those of the changes that the user's settings allow."""
        allowed = {name: value for name, value in changes.items() if name not in self.fixed}
        if not allowed.get("input_scale", self.base.input_scale):
            allowed["input_l1"] = 0
        if decay := allowed.get("weight_decay"):
            allowed["weight_decay"] = scaled("weight_decay", decay, 1, self.base.lr)
        return Candidate(settings.changed(self.base, allowed), encoding)

    def twins(self, *candidates: Candidate) -> list[Candidate]:
        """Each one to its last epoch, and back to its best. One training gives both.

        A student has too few epochs to choose among.
        """
        if not self._stops:
            return list(candidates)
        return [
            replace(one, recipe=replace(one.recipe, patience=patience))
            for one in candidates
            for patience in (None, None if one.teacher else one.recipe.epochs)
        ]

    def controls(self) -> list[Candidate]:
        """The baseline and the module as given, their twins, and no regularizer at all."""
        own = self.twins(*filter(None, [self.baseline, self.as_given]))
        return [*own, Candidate(self.base.without())]

    def moved(self, runner: Runner, trial: Trial, factor: float) -> Candidate | None:
        """The trial with its free strengths times `factor`; `None` if that has been tried."""
        recipe = trial.candidate.recipe
        changes = {
            name: scaled(name, getattr(recipe, name), factor, recipe.lr)
            for name in recipe.regularizers
            if name not in self.fixed and name != "patience"
        }
        moved = replace(trial.candidate, recipe=settings.changed(recipe, changes))
        return None if any(_is_like(moved, other.candidate) for other in runner.trials) else moved

    def is_behind(self, runner: Runner, candidate: Candidate, folds: int) -> bool:
        """Whether it clearly trails the leader on the first so many folds.

        It is judged after whole folds: in mid-schedule, the runs without regularizers look best.
        """
        sound, twins = ranked(runner.trials.on_folds(folds)), self.twins(candidate)
        if (own := next((trial for trial in sound if trial.candidate in twins), None)) is None:
            return True
        dataset, leader = runner.dataset, sound[0]
        rows = dataset.split.validation[: len(runner.runs.predictions(own))]
        losses, leaders = (
            dataset.row_losses(runner.runs.predictions(t), rows) for t in (own, leader)
        )
        near_end = dataset.sample(rows).interval(losses - leaders).low
        return near_end is not None and near_end > _CLEARLY_BEHIND * leader.validation_loss


def base_recipe(
    options: Options, usual: Recipe, rows: int, least_steps: int, most_epochs: float = math.inf
) -> Recipe:
    """The user's `base`, or else `usual` with epochs that suit the rows; then what `set` fixes.

    Many rows get fewer epochs. Few rows get more, up to `most_epochs`, to reach `least_steps`.
    """
    steps = math.ceil(rows / (options.set.get("batch_size", usual.batch_size) or rows))
    epochs = max(
        usual.epochs * min(1, math.sqrt(_ROWS_FOR_ALL_EPOCHS / rows)),
        min(least_steps / steps, most_epochs),
    )
    return settings.changed(options.base or replace(usual, epochs=math.ceil(epochs)), options.set)


def scaled(name: str, value: float, factor: float, lr: float) -> float:
    """A strength times a factor, rounded to two digits and kept within what can train."""
    if name == "dropout":  # Scaling the odds keeps the rate below 1.
        odds = factor * value / (1 - value)
        return min(max(round(odds / (1 + odds), 2), 0.01), 0.99)
    most = _MOST_SHRINK_PER_STEP / lr if name == "weight_decay" else math.inf
    return float(f"{min(value * factor, most):.2g}")


def _is_like(one: Candidate, other: Candidate) -> bool:
    """The same but for rounding, as when a step back returns to where it came from."""
    return one.encoding == other.encoding and all(
        isinstance(value, float)
        and math.isclose(value, settings.of(other.recipe)[name], rel_tol=0.1)
        for name, value in settings.differences(one.recipe, other.recipe).items()
    )


def _grid(
    base: Recipe, vary: Mapping[str, Sequence[Any]], varied: Sequence[str], has_dropout: bool
) -> list[Candidate]:
    """The baseline, then every combination of values beside its like without `varied`.

    Early stopping alone is among them if `patience` varies, since it is the control for the rest.
    """
    recipes = settings.grid(base, vary)
    if not has_dropout and any(recipe.dropout for recipe in recipes):
        raise SnugfitError(
            "This network has nothing for dropout to act on, so the comparison would be "
            "empty. Give it hidden or dropout layers, or leave the setting out."
        )
    uses_sgd = {recipe.optimizer == "sgd" for recipe in recipes}
    for name, optimizer in (("momentum", "sgd"), ("betas", "adam")):
        if name in vary and (optimizer == "sgd") not in uses_sgd:
            raise SnugfitError(
                f"{name} acts on {optimizer} alone, so the comparison would be empty. "
                f"Add --set optimizer={optimizer}."
            )
    if "l2_toward" in vary and not any(recipe.l2 for recipe in recipes):
        raise SnugfitError("l2_toward acts on l2, which is 0. Set or vary l2 too.")

    def plain(recipe: Recipe) -> Recipe:
        return recipe if recipe.l2 else replace(recipe, l2_toward=base.l2_toward)

    controls = [plain(recipe.without(varied)) for recipe in recipes]
    recipes = list(map(plain, recipes))
    is_among = any(
        all(map(settings.is_keyword, settings.differences(base.without(varied), control)))
        for control in controls
    )
    baseline = base.without(varied) if is_among else controls[0]
    stopped = [replace(baseline, patience=patience) for patience in vary.get("patience", ())]
    everything = (baseline, baseline.without(), *controls, *recipes, *stopped)
    return [Candidate(recipe) for recipe in dict.fromkeys(everything)]
