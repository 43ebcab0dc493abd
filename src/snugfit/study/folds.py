"""A study's folds as the trainers take them. Each is encoded once, when it is first needed."""

from dataclasses import replace
from functools import cache

import numpy as np

from snugfit.data.encoding import Encoding
from snugfit.model.member import Preprocessor
from snugfit.records.arrays import Floats
from snugfit.study.dataset import Dataset
from snugfit.training.protocol import Fold, Run

_ROWS_FOR_EXPERIMENT = 1_000
"""So many validation rows show a regularizer's effect, so a large table needs fewer folds."""


class Folds:
    def __init__(self, dataset: Dataset, earlier: "Folds | None" = None) -> None:
        """If the `earlier` folds have the same rows and inputs, their encodings serve again."""
        self.dataset, self.rows = dataset, dataset.split.folds
        is_same = earlier and earlier.rows is self.rows and earlier.dataset.inputs is dataset.inputs
        self._earlier = earlier if is_same else None
        self.count = len(self.rows)
        reached = np.cumsum([len(rows.validation) for rows in self.rows])
        self.experiment = min(int(np.searchsorted(reached, _ROWS_FOR_EXPERIMENT)) + 1, self.count)
        """The sweeps and the follow-up questions use the first so many folds."""
        self.scales = [dataset.target_scale(rows.train) for rows in self.rows]
        self.prepared = cache(self._prepare)
        self.constant_losses = cache(self._score_constant)

    def loss_unit(self, fold: int) -> float:
        """The factor that puts a trainer's losses on this fold in the user's units."""
        return self.dataset.task.loss_unit(self.scales[fold].scale)

    def predictions(self, run: Run, fold: int) -> Floats:
        """A run's predictions for the fold's validation rows, in the user's units."""
        return self.scales[fold].undo(run.task.predictions(run.held_out))

    def _prepare(self, fold: int, encoding: Encoding) -> tuple[Preprocessor, Fold]:
        if self._earlier is None:
            return self.dataset.prepare(self.rows[fold], encoding, fold)
        preprocessor, encoded = self._earlier.prepared(fold, encoding)
        return preprocessor, replace(encoded, seed=self.dataset.seed(fold))

    def _score_constant(self, fold: int) -> Floats:
        """The constant guess's loss on the fold's training rows and on its validation rows."""
        dataset, rows = self.dataset, self.rows[fold]
        # A module's training curve has so few rows that the guess must be scored on the same.
        train = (
            rows.train[self.prepared(fold, "plain")[1].curve_rows] if dataset.module else rows.train
        )
        parts = train, rows.validation
        return np.array([dataset.mean_loss(dataset.guesses(rows.train, one), one) for one in parts])
