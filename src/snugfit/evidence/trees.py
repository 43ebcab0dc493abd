"""scikit-learn's boosted trees: a yardstick for the networks, and a quick test for drift.

scikit-learn is slow to import, so callers import this file only when they need it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from snugfit.evidence.intervals import Sample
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
_SMALL_TREES: dict[str, Any] = {"max_leaf_nodes": 8, "min_samples_leaf": 10, "max_features": 0.5}
_NEIGHBOURS = 2
_NEGLIGIBLE = 0.03
_HARDER_CLASSES, _HARDER_NUMBERS = 1.05, 1.2
"""Later rows are clearly harder when their loss is this many times as high, and not by chance."""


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


def later_rows_are_harder(data: TreeData, is_time: Mask, times: Floats, units: Ints) -> bool:
    """Whether the later half is harder to predict from the past than from as many rows of any time.

    `is_time` marks the date's features, the trend first. Rows of one unit have one time.
    """
    starts = np.quantile(times, [0, 0.25, 0.5, 0.75], method="nearest")
    quarters = np.searchsorted(starts, times, side="right") - 1
    later, side = quarters >= 2, np.random.default_rng(0).integers(2, size=units.max() + 1)[units]
    forward = [((quarters < at) & (quarters >= at - 2), quarters == at) for at in (2, 3)]
    shuffled = [(side != at, later & (side == at)) for at in (0, 1)]
    if min(train.sum() for train, _ in forward + shuffled) < 20:
        return False
    seasonal, undated, any_time = losses = np.zeros((3, len(times)))
    is_trend = is_time & (is_time.cumsum() == 1)
    with_seasons, without_date = (
        replace(data, features=np.where(hidden, 0, data.features)) for hidden in (is_trend, is_time)
    )
    with threadpool_limits(1, "openmp"):
        for train, rows in forward:
            seasonal[rows] = _quick_losses(with_seasons, train, rows)
            undated[rows] = _quick_losses(without_date, train, rows)
        for train, rows in shuffled:
            any_time[rows] = _quick_losses(_with_level(data, times, train), train, rows)
    sample = Sample(data.weights[later], [units[later]])
    # Where there are no seasons, looking for them only fits noise.
    past, any_time = min(losses[:2, later], key=sample.mean), any_time[later]
    least = sample.interval(past - any_time, comparisons=2).low
    harder = _HARDER_CLASSES if data.has_classes else _HARDER_NUMBERS
    # Where a column all but decides the target, a large ratio of two tiny losses says nothing.
    guess = data.task.constant_guess(data.targets, data.weights).repeat(later.sum(), axis=0)
    at_stake = sample.mean(data.task.row_losses(guess, data.targets[later]))
    if data.has_classes and sample.mean(past - any_time) < _NEGLIGIBLE * at_stake:
        return False
    return (least or 0) > 0 and sample.mean(past) > harder * sample.mean(any_time)


def _quick_losses(data: TreeData, train: Mask, judged: Mask) -> Floats:
    if not len(rows := np.flatnonzero(judged)):
        return np.zeros(0)
    rounds = max(15, 120 // max(data.task.outputs, 3))
    trees = _Trees(data, np.flatnonzero(train), max_iter=rounds, **_SMALL_TREES)
    return data.task.row_losses(trees.predictions(rows), data.targets[rows])


def _with_level(data: TreeData, times: Floats, train: Mask) -> TreeData:
    """With the mean target of the nearest other training rows, which small trees would miss."""
    order = np.argsort(times, kind="stable")
    known = data.targets[order[train[order]]]
    before = train[order].cumsum(dtype=np.int64) - train[order]
    steps = np.arange(_NEIGHBOURS)
    places = np.hstack([before[:, None] - 1 - steps, (before + train[order])[:, None] + steps])
    exist = (places >= 0) & (places < len(known))
    level = np.empty(len(times))
    level[order] = np.average(known.take(places, mode="clip"), axis=1, weights=exist)
    features = np.column_stack([data.features, level])
    return replace(data, features=features, is_category=np.append(data.is_category, False))


class _Trees:
    def __init__(
        self, data: TreeData, train: Ints, validation: Ints | None = None, **settings: Any
    ) -> None:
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
        stopping = {}
        if validation is not None:
            known = validation[np.isin(data.targets[validation], targets) | (not data.has_classes)]
            stopping = {"X_val": self._inputs(known), "y_val": data.targets[known]}
            stopping["sample_weight_val"] = data.weights[known]
        # Weights make the binning several times slower, even equal ones.
        weights = data.weights[train] if np.ptp(data.weights) else None
        kind = HistGradientBoostingClassifier if data.has_classes else HistGradientBoostingRegressor
        self._model = kind(
            categorical_features=data.is_category[self._used],
            early_stopping=bool(stopping),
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
