"""A *student* is a network that also trains on made-up rows, which a teacher has labelled.

So it learns the teacher's answer between the real rows too, and the teacher need not be kept.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from snugfit.data.features import FeatureMatrix
from snugfit.data.folds import FoldRows
from snugfit.data.made_up import make_up_rows
from snugfit.model.ensemble import Ensemble
from snugfit.model.member import Preprocessor
from snugfit.records.arrays import Floats
from snugfit.records.summary import Teacher
from snugfit.study.dataset import Dataset
from snugfit.study.teaching.trees import grow
from snugfit.training.protocol import Examples, Fold

BY_TREES: dict[str, Any] = {
    "hidden": (128, 64, 64),
    "optimizer": "muon",
    "batch_size": 256,
    "epochs": 8,
}
"""Changes to the base recipe. There are so many rows that it needs no regularizer."""
SCHEDULE = {"epochs", "batch_size"}
"""A user who fixes these has the real rows in mind, so no student is trained."""

_FEWEST_ROWS = 20_000
_MOST_CELLS = 20_000_000
"""Of the made-up rows' features and labels: 160 MB."""
_FOR_TREES, _FOR_EACH_ROW = (20_000, 48_000), 16
"""Trees label this many rows for each real one, within those bounds."""
_FROM_BLEND = 100_000
"""A blend labels this many rows, or one for each real one if that is more."""
_FEW_CLASSES = 8


def room_for_rows(dataset: Dataset) -> int:
    """How many rows may be made up; 0 for a very wide table, and for text, which cannot be."""
    if dataset.module or dataset.inputs.bags:
        return 0
    rows = math.floor(_MOST_CELLS / (dataset.inputs.values.shape[1] + dataset.task.outputs))
    return rows if rows >= _FEWEST_ROWS else 0


def by_blend(outputs: int) -> dict[str, Any]:
    """Changes to the base recipe for the student of a blend, which has more to learn."""
    hidden = (256, 256) if outputs > _FEW_CLASSES else (128, 128)
    return BY_TREES | {"hidden": hidden, "activation": "silu", "lr": 0.02, "epochs": 12}


def taught_by_trees(
    teacher: Teacher, dataset: Dataset, rows: FoldRows, prepared: tuple[Preprocessor, Fold]
) -> Fold:
    """As `_taught`, with a teacher that is grown on the fold's training rows."""
    count = int(np.clip(_FOR_EACH_ROW * len(rows.train), *_FOR_TREES))
    return _taught(grow(teacher, dataset, rows, prepared[1].seed), count, dataset, rows, prepared)


def taught_by_blend(
    blend: Ensemble, dataset: Dataset, rows: FoldRows, prepared: tuple[Preprocessor, Fold]
) -> Fold:
    """As `_taught`, with a blend for the teacher."""
    return _taught(blend.predictions, max(_FROM_BLEND, len(rows.train)), dataset, rows, prepared)


def _taught(
    teacher: Callable[[FeatureMatrix], Floats],
    count: int,
    dataset: Dataset,
    rows: FoldRows,
    prepared: tuple[Preprocessor, Fold],
) -> Fold:
    """The fold that `Dataset.prepare` gave, with up to `count` made-up rows after its own."""
    assert dataset.features
    (preprocessor, fold), real = prepared, dataset.inputs[rows.train]
    count = min(count, room_for_rows(dataset))
    made_up, starts = make_up_rows(dataset.features, real, count, fold.seed)
    learned = dataset.effects(rows)
    effects = np.vstack([learned[1], learned[0].columns(made_up)]) if learned else None
    both = replace(real, values=np.vstack([real.values, made_up.values]))
    labels = preprocessor.target_scale.apply(teacher(made_up))
    if (classes := labels.shape[1]) > 1:
        targets = np.vstack([np.eye(classes)[fold.train.targets.astype(np.intp)], labels])
    else:
        targets = np.concatenate([fold.train.targets, labels[:, 0]])
    weights = np.concatenate([fold.train.weights, fold.train.weights[starts]])
    train = Examples.weighted(preprocessor.encode(both, effects), targets, weights)
    return replace(fold, train=train, made_up=count)
