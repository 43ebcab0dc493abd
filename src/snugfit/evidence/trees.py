"""scikit-learn's trees: a yardstick for the networks, and their teachers.

scikit-learn is slow to import, so callers import this file only when they need it.
"""

import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from threadpoolctl import threadpool_limits

from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.summary import Teacher
from snugfit.tasks import Classification, Task

_MOST_ROUNDS = 1_000
_FEW_CLASSES, _FASTER = 8, {"learning_rate": 0.25, "n_iter_no_change": 4, "tol": 1e-3}
_LOSSES = {"mae": "absolute_error", "quantile": "quantile", "poisson": "poisson"}
_MOST_BINS = 255
_MANY_FEATURES, _FEWER_BINS = 500, 15
"""The search for a split visits every bin of every feature."""
_ROWS_FOR_TRAINING_LOSS = 2_048
_BOOSTING = threading.Lock()
"""Boosting is mostly Python, so two threads would only take turns, and both finish late."""

_FEATURES_FOR_A_SPLIT = 0.35
"""The share of the features that a teacher's split chooses among."""
_PARTS = 5
_RATE, _HASTE = 0.1, 2.5
_TRIAL = {"learning_rate": _HASTE * _RATE, "n_iter_no_change": 6, "max_iter": 160}
"""The trial that counts a teacher's rounds saves time with longer steps."""
_FOREST_TREES, _VALUES_IN_A_TREE = 60, 100_000
_LARGEST = 1e30
"""A forest works in float32, and sums its features to look for blanks."""
_DOUBT = 0.01
"""The constant guess's share of a forest, which would otherwise rule some classes out."""


@dataclass(frozen=True, eq=False)
class TreeData:
    """Some rows as the trees take them."""

    features: Floats
    targets: Floats
    weights: Floats
    task: Task

    def __getitem__(self, rows: Ints | Mask) -> "TreeData":
        taken = {name: getattr(self, name)[rows] for name in ("features", "targets", "weights")}
        return replace(self, **taken)

    @property
    def has_classes(self) -> bool:
        return isinstance(self.task, Classification)


def boosted_trees(
    train: TreeData, validation: TreeData, panels: Ints, threads: int
) -> tuple[float, Floats]:
    """The training loss, and predictions for the validation rows, on which they stop early.

    As with the networks, each panel's rows come from the round that the other panels picked.
    """
    with threadpool_limits(threads, "openmp"):
        trees = _boost(train, validation, max_iter=_MOST_ROUNDS, **_tree_size(train))
        lowest = np.full(panels.max() + 1, np.inf)
        held_out = trees.predictions(validation.features)
        for predictions in trees.by_round(validation.features):
            losses = train.task.row_losses(predictions, validation.targets)
            own = np.bincount(panels, losses * validation.weights)
            improved = own.sum() - own < lowest
            lowest[improved] = (own.sum() - own)[improved]
            held_out[improved[panels]] = predictions[improved[panels]]
        drawn = np.random.default_rng(0).permutation(len(train.targets))
        some = train[drawn[:_ROWS_FOR_TRAINING_LOSS]]
        losses = train.task.row_losses(trees.predictions(some.features), some.targets)
        return float(np.average(losses, weights=some.weights)), held_out


def grow_teacher(
    teacher: Teacher, train: TreeData, units: Ints, seed: int
) -> Callable[[Floats], Floats]:
    """From features to predictions. `units` tells which training rows belong together."""
    train = replace(train, features=train.features.clip(-_LARGEST, _LARGEST))
    with threadpool_limits(1, "openmp"):
        trees = _forest(train, seed) if teacher == "a forest" else _boost_alone(train, units, seed)
    doubt = _DOUBT * (teacher == "a forest")

    def predictions(features: Floats) -> Floats:
        with threadpool_limits(1, "openmp"):
            own = trees.predictions(features.clip(-_LARGEST, _LARGEST))
        return (1 - doubt) * own + doubt * trees.constant

    return predictions


def _forest(train: TreeData, seed: int) -> "_Trees":
    """Extremely randomized trees. Their leaves are single rows, as far as memory allows."""
    leaf = math.ceil(len(train.targets) * train.task.outputs / _VALUES_IN_A_TREE)
    kind = ExtraTreesClassifier if train.has_classes else ExtraTreesRegressor
    features = math.ceil(_FEATURES_FOR_A_SPLIT * train.features.shape[1]) / train.features.shape[1]
    trees = _Trees(train)
    trees.fit(kind(_FOREST_TREES, min_samples_leaf=leaf, max_features=features, random_state=seed))
    return trees


def _boost_alone(train: TreeData, units: Ints, seed: int) -> "_Trees":
    """A fifth of the units tell how many rounds to take, and then all rows are learned from."""
    _, units = np.unique(units if np.ptp(units) else np.arange(len(units)), return_inverse=True)
    is_held = np.random.default_rng(seed).permutation(units.max() + 1)[units] % _PARTS == 0
    settings = {"max_features": _FEATURES_FOR_A_SPLIT, "random_state": seed, **_tree_size(train)}
    trial = _boost(train[~is_held], train[is_held], **settings | _TRIAL)
    best = max(int(np.argmax(trial.model.validation_score_)), 1)
    return _boost(
        train,
        None,
        max_iter=math.ceil(_HASTE * best),
        learning_rate=_RATE,
        **settings,
    )


def _tree_size(train: TreeData) -> dict[str, int]:
    """On a small table, the usual leaves of 20 rows could not set a rare value apart."""
    return {
        "min_samples_leaf": int(np.clip(len(train.targets) // 100, 3, 20)),
        "max_leaf_nodes": int(np.clip(len(train.targets) // 40, 6, 31)),
    }


def _boost(train: TreeData, stop_on: TreeData | None, **settings: Any) -> "_Trees":
    trees, task, stopping = _Trees(train), train.task, {}
    if stop_on is not None:
        known = stop_on[np.isin(stop_on.targets, train.targets) | (not train.has_classes)]
        stopping = {"X_val": trees.inputs(known.features), "y_val": known.targets}
        stopping["sample_weight_val"] = known.weights
    kind = HistGradientBoostingClassifier if train.has_classes else HistGradientBoostingRegressor
    if not train.has_classes and task.loss in _LOSSES and train.targets.any():
        settings |= {"loss": _LOSSES[task.loss], "quantile": task.quantile}
    model = kind(
        early_stopping=stop_on is not None,
        max_bins=trees.bins,
        l2_regularization=1.0,
        **{"random_state": 0} | (_FASTER if task.outputs > _FEW_CLASSES else {}) | settings,
    )
    with _BOOSTING:
        trees.fit(model, **stopping)
    return trees


class _Trees:
    """A model of scikit-learn's that takes any features, and predicts every class."""

    def __init__(self, train: TreeData) -> None:
        self._train, features = train, train.features
        self.constant = train.task.constant_guess(train.targets, train.weights)
        # The trees cannot bin a column that is all blank.
        self.used = ~np.isnan(features).all(axis=0)
        self.bins = _FEWER_BINS if features.shape[1] > _MANY_FEATURES else _MOST_BINS

    def fit(self, model: Any, **more: Any) -> None:
        train = self._train
        # Weights make the binning several times slower, even equal ones.
        weights = train.weights if np.ptp(train.weights) else None
        self.model = model.fit(self.inputs(train.features), train.targets, weights, **more)

    def predictions(self, features: Floats) -> Floats:
        predict = getattr(self.model, "predict_proba", self.model.predict)
        return self._widened(predict(self.inputs(features)))

    def by_round(self, features: Floats) -> Iterator[Floats]:
        predict = getattr(self.model, "staged_predict_proba", self.model.staged_predict)
        return map(self._widened, predict(self.inputs(features)))

    def inputs(self, features: Floats) -> Floats:
        return features if self.used.all() else features[:, self.used]

    def _widened(self, predicted: Floats) -> Floats:
        """With a column for every class. One that the training rows lack gets the constant's."""
        if not self._train.has_classes:
            return predicted[:, None]
        seen = self.model.classes_.astype(np.intp)
        predictions = self.constant.repeat(len(predicted), axis=0)
        predictions[:, seen] = predicted[:, : len(seen)] * self.constant[0, seen].sum()
        return predictions
