"""Grows trees on a fold's training rows: to be scored on its validation rows, or to teach."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from snugfit.data.features import FeatureMatrix
from snugfit.data.folds import FoldRows
from snugfit.data.target_encoding import with_effects
from snugfit.records.arrays import Floats, Ints
from snugfit.records.summary import Teacher
from snugfit.study.dataset import Dataset

if TYPE_CHECKING:
    from snugfit.evidence.trees import TreeData

_FEWEST_ROWS = 10
_CELLS_FOR_THREADS = 1_000_000
_MOST_CLASSES = 100
"""Each round of boosting grows a tree for each class."""


def can_grow(dataset: Dataset) -> bool:
    """Not without a table, for too many classes or too few rows, or under the user's own loss."""
    folds = dataset.split.folds
    return (
        dataset.features is not None
        and dataset.task.outputs <= _MOST_CLASSES
        and dataset.scorer is dataset.task
        and min(len(fold.train) for fold in folds) >= _FEWEST_ROWS
        # A table whose one column is a key has nothing but blanks.
        and not np.isnan(dataset.inputs.values).all(axis=1)[folds[0].train].all()
    )


class HeldOutTrees:
    """Trees' predictions for each fold's validation rows, made once for the search and summary."""

    def __init__(self, dataset: Dataset, threads: int) -> None:
        self._dataset, self._folds = dataset, dataset.split.folds
        self.are_quick = bool(dataset.features) and (
            len(self._folds[0].train) * dataset.inputs.values.shape[1] <= _CELLS_FOR_THREADS
        )
        """Whether they take one thread, and so can grow beside the networks."""
        self._threads = 1 if self.are_quick else threads
        self._boosted: dict[int, tuple[float, Floats]] = {}
        self._forests: dict[int, Floats] = {}

    def has_boosted(self, fold: int) -> bool:
        return fold in self._boosted

    def boosted(self, fold: int) -> tuple[float, Floats]:
        """Their training loss comes first."""
        from snugfit.evidence.trees import boosted_trees

        if not self.has_boosted(fold):
            dataset, rows = self._dataset, self._folds[fold]
            features = _TreeFeatures(dataset, rows)
            parts = features.examples(rows.train), features.examples(rows.validation)
            self._boosted[fold] = boosted_trees(*parts, rows.panels, self._threads)
        return self._boosted[fold]

    def forest(self, fold: int) -> Floats:
        if fold not in self._forests:
            dataset, rows = self._dataset, self._folds[fold]
            self._forests[fold] = grow("a forest", dataset, rows, 0)(
                dataset.inputs[rows.validation]
            )
        return self._forests[fold]


def grow(
    teacher: Teacher, dataset: Dataset, rows: FoldRows, seed: int
) -> Callable[[FeatureMatrix], Floats]:
    """A teacher's predictions for any rows. It has seen none but `rows.train`."""
    from snugfit.evidence.trees import grow_teacher

    features, units = _TreeFeatures(dataset, rows), dataset.split.structure.units[rows.train]
    predictions = grow_teacher(teacher, features.examples(rows.train), units, seed)
    return lambda inputs: predictions(features.of(replace(inputs, values=inputs.values.copy())))


class _TreeFeatures:
    """A fold's features as plain numbers, since scikit-learn copies a table with categories twice.

    A many-valued category gives way to the effects that the networks get. The values of any other
    are put in the order of their mean targets, so that one split parts the high from the low.
    """

    def __init__(self, dataset: Dataset, rows: FoldRows) -> None:
        assert dataset.features
        self._dataset, self._train, self._learned = dataset, rows.train, dataset.effects(rows)
        goals = dataset.task.as_numbers(dataset.targets[rows.train], 1)[:, 0]
        self._ranks = {
            at: _ranks(dataset.inputs.values[rows.train, at], goals)
            for at in np.flatnonzero(dataset.features.is_category).tolist()
        }

    def examples(self, rows: Ints) -> "TreeData":
        from snugfit.evidence.trees import TreeData

        dataset = self._dataset
        values = self.of(dataset.inputs[rows], are_training=rows is self._train)
        return TreeData(values, dataset.targets[rows], dataset.weights[rows], dataset.task)

    def of(self, inputs: FeatureMatrix, are_training: bool = False) -> Floats:
        """This may overwrite `inputs`, to spare a large table a copy."""
        values = inputs.values
        if self._learned:
            effects, own = self._learned
            values = with_effects(inputs, own if are_training else effects.columns(inputs))
            values[:, effects.categories] = 0
        for at, ranks in self._ranks.items():
            is_seen = (values[:, at] >= 0) & (values[:, at] < len(ranks))
            values[:, at] = ranks[np.where(is_seen, values[:, at], -1).astype(np.intp)]
        return values


def _ranks(values: Floats, goals: Floats) -> Floats:
    """Each value's rank by its mean goal; NaN if no row has it, and in a last place for blanks."""
    is_listed = values >= 0
    codes = values[is_listed].astype(np.intp)
    counts, sums = np.bincount(codes), np.bincount(codes, goals[is_listed])
    ranks = np.argsort(np.argsort(sums / np.maximum(counts, 1)))
    return np.append(np.where(counts > 0, ranks, np.nan), np.nan)
