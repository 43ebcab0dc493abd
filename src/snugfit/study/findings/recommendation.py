"""The study's advice: which regularizer, how strong, and what it buys over early stopping.

Much of the difference between two single trainings is luck. So the leading recipes and the control
are trained again, on new folds and seeds, and each row's loss is averaged over these repeats.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from snugfit.data.folds import PANELS
from snugfit.evidence.intervals import around, with_seeds
from snugfit.records import settings
from snugfit.records.arrays import Floats
from snugfit.records.errors import counted
from snugfit.records.summary import Effect, Interval, Recommendation
from snugfit.study.findings.effects import BASELINE, STOPPING
from snugfit.study.findings.verdicts import as_good
from snugfit.study.runner import OutOfTime
from snugfit.study.search.search import STRENGTHS, Search, scaled
from snugfit.study.selection import Selector
from snugfit.study.trials import Candidate, Trial, ranked

_MOST_REPEATS = {"quick": 2, "normal": 5, "thorough": 10}
_ROWS_TO_SCORE = 4_000
"""Repeats score about so many rows between them, so a large table gets fewer."""
_SEEDS = {"quick": 1, "normal": 2, "thorough": 4}
"""The repeats of a module, or of a study with one fold."""
_WIDER = 1.3
"""Each row also trains the networks that score the others, which a plain interval leaves out.

With this factor, intervals cover the truth nine times in ten: see `benchmarks/advice.py`.
"""


def recommend(
    selector: Selector, experiment: Selector, search: Search, vary: Mapping[str, Sequence[Any]]
) -> Recommendation:
    """`selector` has all the folds, and `experiment` those that the sweeps ran on."""
    own = ranked(t for t in experiment.trials if search.regularizers_of(t.candidate) == ())
    stopped = [t for t in experiment.trials if search.regularizers_of(t.candidate) == ("patience",)]
    control = ranked(stopped or own or experiment.trials)[0]
    rivals = _rivals(experiment, search, control)
    contest = _Contest(experiment, control, own, rivals)
    with suppress(OutOfTime):  # The repeats that have finished still count.
        for number in range(1, _count_repeats(selector, search) + 1):
            if contest.is_settled() or not contest.repeat(selector, number):
                break
    if contest.repeats:
        search.steps.append(
            f"For the advice, the leading recipes were trained {counted(contest.repeats, 'time')} "
            "more, from new seeds."
        )

    judge, best, losses = contest.judge, *contest.winner()
    change, reference = contest.change(losses, control), contest.loss(control)
    detectable = None if change.high is None or not rivals else change.high - change.estimate
    if contest.loss(best) >= reference:
        best, change = control, Interval(0.0, 0.0, 0.0)
    recipe, stopping = best.candidate.recipe, None
    if stopped and own:
        saved = contest.change(contest.losses(control), own[0])
        stopping = Effect(
            name=STOPPING,
            against=BASELINE,
            run=search.name(control.candidate),
            change=saved,
            finding=judge.credit(saved, contest.losses(control).mean(axis=0)),
            reference=contest.loss(own[0]),
        )
    return Recommendation(
        recipe=recipe,
        run=search.name(best.candidate),
        against=STOPPING if control.candidate.recipe.patience else BASELINE,
        change=change,
        reference=reference,
        finding=judge.credit(change, losses.mean(axis=0)),
        detectable=detectable,
        strengths={
            name: _range(experiment.trials, best, name, as_good(best.validation_loss, detectable))
            for name in STRENGTHS
            if name in search.varied and getattr(recipe, name)
        },
        at_end=[name for name in vary if _is_at_end(settings.of(recipe)[name], vary[name])],
        stopping=stopping,
        repeats=contest.repeats,
    )


class _Contest:
    """Each validation row's loss under the control and the finalists, in every training of them."""

    def __init__(
        self, judge: Selector, control: Trial, baseline: list[Trial], rivals: list[Trial]
    ) -> None:
        self.judge, self.repeats, self._control = judge, 0, control
        # Where a training is dear, only the best rival is trained again.
        self._finalists = rivals[: 1 if _has_few_networks(judge) else 2] or [control]
        self._losses = {
            trial: [judge.best([trial]).losses] for trial in (control, *baseline, *self._finalists)
        }
        # A lone finalist was picked by the rows that score it, so it pays back what that was worth.
        self._luck: Floats = np.zeros(len(judge.rows))
        if rivals and _has_few_networks(judge):
            self._luck = judge.best(rivals).losses - self._losses[rivals[0]][0]

    def repeat(self, whole: Selector, number: int) -> bool:
        """Trains them again on all the folds. If one diverges, nothing is added and it is false."""
        runner = whole.runner.repeated([trial.candidate for trial in self._losses], number)
        again = Selector(runner, runner.folds.count)
        trials = {trial.candidate: trial for trial in again.trials}
        if len(trials) < len(self._losses):
            return False
        if len(whole.rows) > len(self.judge.rows):  # The sweeps saw only some of these rows.
            self._luck = np.pad(self._luck, (0, len(whole.rows) - len(self.judge.rows)))
            self.judge, self._losses = whole, {trial: [] for trial in self._losses}
        in_order = again.rows.argsort()[whole.rows.argsort().argsort()]
        for trial, earlier in self._losses.items():
            earlier.append(again.best([trials[trial.candidate]]).losses[in_order])
        self.repeats += 1
        return True

    def losses(self, trial: Trial) -> Floats:
        """`[trainings, rows]`"""
        return np.array(self._losses[trial])

    def loss(self, trial: Trial) -> float:
        return self.judge.sample.mean(self.losses(trial).mean(axis=0))

    def winner(self) -> tuple[Trial, Floats]:
        """The best finalist, and `[trainings, rows]` losses of the one that other panels pick."""
        losses, panels = np.array(list(map(self.losses, self._finalists))), self.judge.panels
        weighted = losses.mean(axis=1) * self.judge.sample.weights
        picks = np.array([weighted[:, panels != at].sum(axis=1).argmin() for at in range(PANELS)])
        picked = losses[picks[panels], :, np.arange(len(panels))].T
        return min(self._finalists, key=self.loss), picked + self._luck

    def change(self, losses: Floats, control: Trial) -> Interval:
        """The change in loss from the control to `[trainings, rows]` losses."""
        sample, before = self.judge.sample.within_periods(), self.losses(control)
        change = sample.change(losses.mean(axis=0), before.mean(axis=0))
        if self.judge.dataset.split.can_be_dealt_again and change.high is not None:
            change = around(change.estimate, _WIDER * (change.high - change.estimate))
        if _has_few_networks(self.judge):
            change = with_seeds(change, [sample.mean(one) for one in losses - before])
        return change

    def is_settled(self) -> bool:
        """Whether more repeats could hardly change the advice."""
        best, losses = self.winner()
        if best is self._control:
            return True
        change = self.change(losses, self._control)
        is_clear = change.high is not None and change.high < change.estimate * 2 / 3
        return is_clear and not _has_few_networks(self.judge)


def _rivals(experiment: Selector, search: Search, control: Trial) -> list[Trial]:
    """The trials that may be advised, the best first."""
    rivals = [
        trial
        for trial in search.eligible(experiment.trials)
        if trial.candidate.to_the_end != control.candidate.to_the_end
        and search.role(trial.candidate) != "unregularized"
    ]
    if search.blends:
        # Of a table's search, only the sweeps compare like with like. Near their best strengths,
        # picking an epoch on a few rows adds more noise than gain.
        rivals = [
            trial
            for trial in rivals
            if (used := search.regularizers_of(trial.candidate)) and "patience" not in used
        ]
    return ranked(rivals)


def _has_few_networks(selector: Selector) -> bool:
    """Whether a recipe has so few networks that the luck of their seeds must be measured."""
    return bool(selector.dataset.module) or selector.runner.folds.count == 1


def _count_repeats(selector: Selector, search: Search) -> int:
    if _has_few_networks(selector):
        return _SEEDS[search.effort]
    return min(math.ceil(_ROWS_TO_SCORE / len(selector.rows)), _MOST_REPEATS[search.effort])


def _range(trials: Sequence[Trial], best: Trial, name: str, level: float) -> tuple[float, float]:
    """The lowest and highest strength whose loss stays within `level`, by interpolation."""
    recipe = best.candidate.recipe
    strength = getattr(recipe, name)
    tried = sorted(
        (getattr(trial.candidate.recipe, name), trial.validation_loss)
        for trial in trials
        if Candidate(replace(recipe, **{name: getattr(trial.candidate.recipe, name)}))
        == trial.candidate
    )

    def end(points: list[tuple[float, float]]) -> float:
        reached, loss = strength, best.validation_loss
        for further, worse in points:
            if worse > max(level, loss):
                share = max(level - loss, 0) / (worse - loss)  # A loss below 0 has no such range.
                return scaled(name, reached * (further / reached) ** share, 1, recipe.lr)
            reached, loss = further, worse
        return float(reached)

    weaker = [point for point in reversed(tried) if 0 < point[0] < strength]
    return end(weaker), end([point for point in tried if point[0] > strength])


def _is_at_end(value: Any, grid: Sequence[Any]) -> bool:
    """Whether a better value may lie beyond the grid. Nothing lies beyond 0."""
    numbers = {one for one in grid if type(one) in (int, float)}
    return len(numbers) > 1 and bool(value) and value in (min(numbers), max(numbers))
