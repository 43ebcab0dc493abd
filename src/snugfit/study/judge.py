"""Chooses among trials, and judges each choice on rows that had no say in it.

The best of many validation losses flatters. So a choice is made once per panel, on the other
panels, and only that panel's predictions are kept. Together they show what *choosing this way* is
worth on new rows. The choice that the study keeps is then made on all the panels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from snugfit.data.splitting import PANELS
from snugfit.evidence.blending import essence, greedy_shares
from snugfit.records.arrays import Floats
from snugfit.study.runner import Runner
from snugfit.study.trials import Trial

_ROWS_TO_BLEND_ON = 30_000


@dataclass(frozen=True, eq=False)
class Pick:
    members: list[tuple[Trial, float]]
    """Largest share first; the constant guess has the share that they leave."""
    predictions: Floats
    """For the validation rows, each by a choice that it had no part in."""
    losses: Floats


class Judge:
    def __init__(self, runner: Runner) -> None:
        self.runner, self.problem = runner, runner.problem
        folds = self.problem.split.folds
        self.rows = self.problem.split.validation
        self.sample = self.problem.sample(self.rows)
        self._panels = np.concatenate([fold.panels for fold in folds])
        guesses = np.vstack([self.problem.constant_guess(fold.train) for fold in folds])
        self.constant = self._pick([], guesses.repeat([len(f.validation) for f in folds], axis=0))

    def best(self, trials: Sequence[Trial]) -> Pick:
        """The trial with the lowest loss; of equals, the first."""
        winners = [_lowest(trials, without_panel) for without_panel in range(PANELS)]
        shares = np.array([[trial is winner for trial in trials] for winner in winners], float)
        return self._pick([(_lowest(trials), 1.0)], self._rotated(trials, shares))

    def blend(self, trials: Sequence[Trial]) -> Pick:
        """A weighted average of a few of the trials and the constant guess."""
        loss = self.problem.objective.loss
        used = np.random.default_rng(0).permutation(len(self.rows))[:_ROWS_TO_BLEND_ON]
        targets, weights = self.problem.targets[self.rows[used]], self.sample.weights[used]
        essences = np.array(
            [essence(loss, self.runner.predictions(trial)[used], targets) for trial in trials]
            + [essence(loss, self.constant.predictions[used], targets)]
        )
        final, *rotations = (
            greedy_shares(loss, essences, weights * (self._panels[used] != left_out))[:-1]
            for left_out in range(-1, PANELS)
        )
        order = np.argsort(-final, kind="stable")
        members = [(trials[at], float(final[at])) for at in order if final[at]]
        return self._pick(members, self._rotated(trials, np.array(rotations)))

    def _rotated(self, trials: Sequence[Trial], shares: Floats) -> Floats:
        """Predictions in which each panel's rows follow that panel's row of `shares`."""
        rest = np.maximum(1 - shares.sum(axis=1), 0)
        total = rest[self._panels, None] * self.constant.predictions
        for at in np.flatnonzero(shares.any(axis=0)).tolist():
            total += shares[self._panels, at, None] * self.runner.predictions(trials[at])
        return np.asarray(total)

    def _pick(self, members: list[tuple[Trial, float]], predictions: Floats) -> Pick:
        return Pick(members, predictions, self.problem.row_losses(predictions, self.rows))


def _lowest(trials: Sequence[Trial], without_panel: int | None = None) -> Trial:
    return min(trials, key=lambda trial: trial.loss_sum(without_panel))
