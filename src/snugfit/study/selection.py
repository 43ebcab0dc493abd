"""Chooses among trials, and judges each choice on rows that had no say in it.

The best of many validation losses flatters. So a choice is made once per panel, on the other
panels, and only that panel's predictions are kept. Together they show what *choosing this way* is
worth on new rows. The choice that the study keeps is then made on all the panels.

In time order, the rows of a validation window share a level that no forecast knows. A choice made
on some of them would pass it on to the others, so there a whole window is a panel.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from snugfit.data.folds import PANELS
from snugfit.evidence.blending import greedy_shares
from snugfit.evidence.intervals import finding
from snugfit.records.arrays import Floats
from snugfit.records.summary import Finding, Interval
from snugfit.study.runner import Runner
from snugfit.study.trials import Trial

_FEWEST_ROWS_FOR_SKILL = 10
"""A few losses do not show their long tail, so no interval from them can be trusted."""
_ROWS_TO_BLEND_ON = 30_000


@dataclass(frozen=True, eq=False)
class Selection:
    """One trial or a blend of several, with its honest predictions for the validation rows."""

    shares: dict[Trial, float]
    """The largest first; the constant guess has the share that they leave."""
    predictions: Floats
    """Each row's comes from a choice that the row had no part in."""
    losses: Floats


class Selector:
    """Chooses and compares on the validation rows of the first `folds` folds."""

    def __init__(self, runner: Runner, folds: int) -> None:
        self.runner, self.dataset = runner, runner.dataset
        self.trials = runner.trials.on_folds(folds)
        self.folds = parts = self.dataset.split.folds[:folds]
        self.rows = np.concatenate([part.validation for part in parts])
        self.sample = self.dataset.sample(self.rows)
        self._by_window = self.dataset.split.in_time_order and folds > 1
        self.panels = np.concatenate(
            [
                np.full_like(part.panels, at % PANELS) if self._by_window else part.panels
                for at, part in enumerate(parts)
            ]
        )
        guesses = [self.dataset.guesses(part.train, part.validation) for part in parts]
        self.constant = self.scored(np.vstack(guesses))

    def scored(self, predictions: Floats, shares: dict[Trial, float] | None = None) -> Selection:
        """From predictions for these rows, or for these and those of later folds."""
        own = predictions[: len(self.rows)]
        return Selection(shares or {}, own, self.dataset.row_losses(own, self.rows))

    def has_skill(self, losses: Floats) -> bool:
        """Whether predictions with these losses are shown to beat the constant guess.

        In time order, a lucky guess at a level that wanders is no skill. So they must beat each
        period's own constant, or else gain so steadily that a new period would show it too.
        """
        if len(self.rows) < _FEWEST_ROWS_FOR_SKILL:
            return False
        periods = self.dataset.truth(self.rows).against_periods(losses)
        constant = self.constant.losses
        if self.dataset.split.structure.times is None:
            return finding(self.sample.change(losses, constant)) == "helped"
        beats_periods = periods is not None and finding(periods.change) == "helped"
        return beats_periods or self.sample.gains_steadily(losses, constant)

    def judge(
        self, pick: Selection, other: Selection, comparisons: int = 1
    ) -> tuple[Interval, Finding]:
        """The paired change in loss from `other` to `pick`. Only a run with skill is credited."""
        change = self.sample.within_periods().interval(pick.losses - other.losses, comparisons)
        return change, self.credit(change, pick.losses)

    def credit(self, change: Interval, losses: Floats) -> Finding:
        """What a change allows one to say of predictions with these losses."""
        found = finding(change)
        return "no skill" if found == "helped" and not self.has_skill(losses) else found

    def best(self, trials: Sequence[Trial]) -> Selection:
        """The trial with the lowest loss; of equals, the first."""
        losses = np.array([self._panel_losses(trial) for trial in trials])
        winners = [np.delete(losses, panel, axis=1).sum(axis=1).argmin() for panel in range(PANELS)]
        shares = np.eye(len(trials))[winners]
        return self.scored(
            self._rotated(trials, shares), {trials[losses.sum(axis=1).argmin()]: 1.0}
        )

    def blend(self, trials: Sequence[Trial]) -> Selection:
        """A weighted average of a few of the trials and the constant guess."""
        task = self.dataset.task
        used = np.random.default_rng(0).permutation(len(self.rows))[:_ROWS_TO_BLEND_ON]
        targets, weights = self.dataset.targets[self.rows[used]], self.sample.weights[used]
        terms = np.array(
            [task.terms(self.runner.runs.predictions(trial)[used], targets) for trial in trials]
            + [task.terms(self.constant.predictions[used], targets)]
        )
        final, *rotations = (
            greedy_shares(task, terms, targets, weights * (self.panels[used] != panel))[:-1]
            for panel in range(-1, PANELS)
        )
        members = [(t, float(share)) for t, share in zip(trials, final, strict=True) if share]
        shares = dict(sorted(members, key=lambda one: (-round(one[1], 9), one[0].validation_loss)))
        return self.scored(self._rotated(trials, np.array(rotations)), shares)

    def _panel_losses(self, trial: Trial) -> Floats:
        losses = np.array(trial.panel_losses)
        if self._by_window:
            windows = np.arange(len(losses)) % PANELS
            return np.bincount(windows, losses.sum(axis=1), PANELS).astype(float)
        return np.asarray(losses.sum(axis=0))

    def _rotated(self, trials: Sequence[Trial], shares: Floats) -> Floats:
        """Predictions in which each panel's rows follow that panel's row of `shares`."""
        rest = np.maximum(1 - shares.sum(axis=1), 0)
        total = rest[self.panels, None] * self.constant.predictions
        for at in np.flatnonzero(shares.any(axis=0)).tolist():
            total += shares[self.panels, at, None] * self.runner.runs.predictions(trials[at])
        return np.asarray(total)
