"""A candidate, and how it did over the folds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from snugfit.data.encoding import Encoding
from snugfit.evidence.diagnosis import diagnose
from snugfit.records.arrays import Floats
from snugfit.records.diagnosis import Diagnosis
from snugfit.records.recipe import Recipe

Role = Literal["baseline", "unregularized", "linear", "candidate"]


@dataclass(frozen=True)
class Candidate:
    recipe: Recipe
    encoding: Encoding = "plain"


@dataclass(frozen=True, eq=False)
class FoldResult:
    """The small part of a run that stays in memory. Losses are in the user's units."""

    curves: Floats
    """`[3, epochs]`: training loss, validation loss and weight norm."""
    kept_epoch: int
    diverged: bool
    panel_losses: Floats
    """The summed weight times loss of each panel's held-out predictions."""
    weight: float
    """Of the validation rows."""
    constant_losses: tuple[float, float]
    """Of the constant guess, on the training and on the validation rows."""


@dataclass(frozen=True, eq=False)
class Trial:
    candidate: Candidate
    folds: list[FoldResult]
    """The first so many of the study's folds."""

    @property
    def diverged(self) -> bool:
        return any(fold.diverged for fold in self.folds) or self.diagnosis.verdict == "diverged"

    @property
    def validation_loss(self) -> float:
        return self.loss_sum() / sum(fold.weight for fold in self.folds)

    @property
    def best_epoch(self) -> int | None:
        """The lowest point of the folds' mean validation curve."""
        return self.diagnosis.best_epoch

    @property
    def stopped_epoch(self) -> int:
        """Of the fold that trained longest."""
        return max(len(fold.curves[0]) for fold in self.folds)

    @property
    def kept_epoch(self) -> int:
        """The epoch that the folds chose."""
        return self.candidate.recipe.kept_epoch(self.best_epoch, self.stopped_epoch)

    def loss_sum(self, without_panel: int | None = None) -> float:
        panels = np.sum([fold.panel_losses for fold in self.folds], axis=0)
        return float(panels[np.arange(len(panels)) != without_panel].sum())

    def curves(self) -> Floats:
        """`[3, epochs]`, averaged over the folds; one that has stopped holds its last values."""
        epochs = np.arange(self.stopped_epoch)
        return self._mean([fold.curves.take(epochs, axis=1, mode="clip") for fold in self.folds])

    def at_kept_epoch(self) -> Floats:
        """The curves' three values for the weights that the runs returned."""
        return self._mean([fold.curves[:, fold.kept_epoch - 1] for fold in self.folds])

    def constant_losses(self) -> Floats:
        return self._mean([np.array(fold.constant_losses) for fold in self.folds])

    @cached_property
    def diagnosis(self) -> Diagnosis:
        (train, validation, _), constant = self.curves(), self.constant_losses()
        return diagnose(train, validation, constant[0], constant_validation_loss=constant[1])

    def _mean(self, values: list[Floats]) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(np.average(values, axis=0, weights=[f.weight for f in self.folds]))
