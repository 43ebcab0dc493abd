"""scikit-learn's boosted trees: a yardstick for the networks.

scikit-learn is slow to import, so callers import this file only when they need it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.tasks import Classification, Task

MOST_CLASSES = 100
"""Each round grows a tree for each class."""
_MOST_ROUNDS = 1_000
_FEW_CLASSES, _FASTER = 8, {"learning_rate": 0.25, "n_iter_no_change": 4, "tol": 1e-3}
_MOST_BINS = 255
_CELLS_FOR_THREADS = 500_000
_MANY_FEATURES, _FEWER_BINS = 500, 15
"""The search for a split visits every bin of every feature."""
_ROWS_FOR_TRAINING_LOSS = 2_048


@dataclass(frozen=True, eq=False)
class TreeData:
    """A table as the trees take it."""

    features: Floats
    is_category: Mask
    targets: Floats
    weights: Floats
    task: Task

    @property
    def has_classes(self) -> bool:
        return isinstance(self.task, Classification)


def boosted_trees(
    data: TreeData, train: Ints, validation: Ints, panels: Ints, threads: int
) -> tuple[float, Floats]:
    """The training loss, and predictions for the validation rows, on which they stop early.

    As with the networks, each panel's rows come from the round that the other panels picked.
    """
    is_large = len(train) * data.features.shape[1] > _CELLS_FOR_THREADS
    with threadpool_limits(threads if is_large else 1, "openmp"):
        pace = _FASTER if data.task.outputs > _FEW_CLASSES else {}
        trees = _Trees(data, train, validation, max_iter=_MOST_ROUNDS, **pace)
        lowest = np.full(panels.max() + 1, np.inf)
        held_out = trees.predictions(validation)
        for predictions in trees.by_round(validation):
            losses = data.task.row_losses(predictions, data.targets[validation])
            own = np.bincount(panels, losses * data.weights[validation])
            improved = own.sum() - own < lowest
            lowest[improved] = (own.sum() - own)[improved]
            held_out[improved[panels]] = predictions[improved[panels]]
        some = np.random.default_rng(0).permutation(train)[:_ROWS_FOR_TRAINING_LOSS]
        losses = data.task.row_losses(trees.predictions(some), data.targets[some])
        return float(np.average(losses, weights=data.weights[some])), held_out


class _Trees:
    def __init__(self, data: TreeData, train: Ints, validation: Ints, **settings: Any) -> None:
        self._data, targets = data, data.targets[train]
        self._constant = data.task.constant_guess(targets, data.weights[train])
        features = data.features[train]
        # The trees cannot bin a column that is all blank.
        self._used = ~np.isnan(features).all(axis=0)
        bins = _FEWER_BINS if features.shape[1] > _MANY_FEATURES else _MOST_BINS
        self._commonest = {
            at: _commonest(features[:, at], bins)
            for at in np.flatnonzero(data.is_category & self._used)
        }
        del features  # A large table is not worth holding twice.
        known = validation[np.isin(data.targets[validation], targets) | (not data.has_classes)]
        stopping = {"X_val": self._inputs(known), "y_val": data.targets[known]}
        stopping["sample_weight_val"] = data.weights[known]
        # Weights make the binning several times slower, even equal ones.
        weights = data.weights[train] if np.ptp(data.weights) else None
        kind = HistGradientBoostingClassifier if data.has_classes else HistGradientBoostingRegressor
        self._model = kind(
            categorical_features=data.is_category[self._used],
            early_stopping=True,
            max_bins=bins,
            l2_regularization=1.0,
            random_state=0,
            **settings,
        ).fit(self._inputs(train), targets, weights, **stopping)

    def predictions(self, rows: Ints) -> Floats:
        predict = getattr(self._model, "predict_proba", self._model.predict)
        return self._widened(predict(self._inputs(rows)))

    def by_round(self, rows: Ints) -> Iterator[Floats]:
        predict = getattr(self._model, "staged_predict_proba", self._model.staged_predict)
        return map(self._widened, predict(self._inputs(rows)))

    def _inputs(self, rows: Ints) -> Floats:
        features = self._data.features[rows]
        for at, listed in self._commonest.items():
            features[~np.isin(features[:, at], listed), at] = np.nan
        return features if self._used.all() else features[:, self._used]

    def _widened(self, predicted: Floats) -> Floats:
        """With a column for every class. One that the training rows lack gets the constant's."""
        if not self._data.has_classes:
            return predicted[:, None]
        seen = self._model.classes_.astype(np.intp)
        predictions = self._constant.repeat(len(predicted), axis=0)
        predictions[:, seen] = predicted[:, : len(seen)] * self._constant[0, seen].sum()
        return predictions


def _commonest(positions: Floats, most: int) -> Floats:
    values, counts = np.unique(positions[~np.isnan(positions)], return_counts=True)
    return values[np.argsort(-counts, kind="stable")[:most]]
