"""Grows trees on a fold's training rows: to be scored on its validation rows, or to teach."""

from collections.abc import Callable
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
        and not np.isnan(dataset.inputs.values[folds[0].train]).all()  # Its one column is a key.
    )


def score_boosted(dataset: Dataset, rows: FoldRows, threads: int) -> tuple[float, Floats]:
    """The training loss of boosted trees, and their predictions for the validation rows."""
    from snugfit.evidence.trees import boosted_trees

    held_out = _examples(dataset, rows, rows.validation)
    return boosted_trees(_examples(dataset, rows), held_out, rows.panels, threads)


def grow(teacher: Teacher, dataset: Dataset, rows: FoldRows) -> Callable[[FeatureMatrix], Floats]:
    """A teacher's predictions for any rows. It has seen none but `rows.train`."""
    from snugfit.evidence.trees import grow_teacher

    units = dataset.split.structure.units[rows.train]
    predictions = grow_teacher(teacher, _examples(dataset, rows), units)
    return lambda inputs: predictions(_features(dataset, rows, inputs))


def _examples(dataset: Dataset, rows: FoldRows, held_out: Ints | None = None) -> "TreeData":
    """The training rows as the trees take them, or else some `held_out` rows."""
    from snugfit.evidence.trees import TreeData

    assert dataset.features
    part = rows.train if held_out is None else held_out
    values = _features(dataset, rows, dataset.inputs[part], are_training=held_out is None)
    is_category = dataset.features.is_category
    is_category = np.pad(is_category, (0, values.shape[1] - len(is_category)))
    return TreeData(values, is_category, dataset.targets[part], dataset.weights[part], dataset.task)


def _features(
    dataset: Dataset, rows: FoldRows, inputs: FeatureMatrix, are_training: bool = False
) -> Floats:
    """In place of a many-valued category, the trees get the effects that the networks get."""
    if not (learned := dataset.effects(rows)):
        return inputs.values
    effects, own = learned
    values = with_effects(inputs, own if are_training else effects.columns(inputs))
    values[:, effects.categories] = 0
    return values
