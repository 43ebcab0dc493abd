"""What a study found about its model: the search's gains, the columns that matter, its surface."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from snugfit.data.features import FeatureMatrix, Features
from snugfit.model.ensemble import Ensemble
from snugfit.model.model import Decoder
from snugfit.records.arrays import Floats, Ints
from snugfit.records.summary import Effect, Importance, Surface
from snugfit.study.dataset import Dataset
from snugfit.study.search import Search
from snugfit.study.selection import Selection, Selector
from snugfit.study.sweeps import BASELINE, STOPPING

_MOST_COLUMNS = 100
_BUNDLES = 32
_CELLS_TO_SHUFFLE = 2_000_000
_GRID_STEPS = {1: 200, 2: 60}
_POINTS = 400


def gains(selector: Selector, search: Search, chosen: Selection) -> list[Effect]:
    """A search's steps from the baseline, stopped early, to the model; each on top of the last."""
    alike = [t for t in selector.trials if search.regularizers_of(t.candidate) is not None]
    start = [t for t in alike if t.candidate == search.twins(search.baseline)[-1]]
    if not search.blends or not start:
        return []
    plain = [trial for trial in selector.trials if trial.candidate.encoding == "plain"]
    steps = [(BASELINE if start[0].candidate == search.baseline else STOPPING, start)]
    steps += [("regularizers", alike), ("other recipes", plain), ("encoding", selector.trials)]
    picks, considered = [], 0
    for name, among in steps:
        if len(among) > considered:
            picks.append((name, selector.best(among)))
        considered = len(among)
    if list(chosen.shares.values()) != [1]:
        picks.append(("averaging", selector.scored(chosen.predictions)))
    return selector.compare([(*after, *before) for before, after in pairwise(picks)], search)


def importance(
    dataset: Dataset, features: Features, by_fold: Sequence[Ensemble]
) -> list[Importance]:
    """Permutation importance: each fold's model on its own validation rows, one column shuffled.

    Of very many columns, bundles are shuffled first, and only the weightiest are looked into.
    """
    suspects = np.arange(len(features.inputs))
    while len(suspects) > _MOST_COLUMNS:
        bundles = np.array_split(suspects, _BUNDLES)
        rises = _rises(dataset, features, by_fold, bundles)
        suspects = np.concatenate([bundles[at] for at in np.argsort(-rises)[: _BUNDLES // 4]])
    rises = _rises(dataset, features, by_fold, list(suspects[:, None]))
    return [
        Importance(features.inputs[suspects[at]].column.name, float(rises[at]))
        for at in np.argsort(-rises, kind="stable")
    ]


def _rises(
    dataset: Dataset, features: Features, by_fold: Sequence[Ensemble], bundles: Sequence[Ints]
) -> Floats:
    owners, generator = features.owners, np.random.default_rng(0)
    affordable = np.clip(_CELLS_TO_SHUFFLE // (len(bundles) * len(owners)), 100, 2_000)
    # The first mask is empty, and gives the loss that the others are measured from.
    masks = np.array([np.isin(owners, bundle) for bundle in [bundles[0][:0], *bundles]])
    totals, weight = np.zeros(len(masks)), 0.0
    for ensemble, fold in zip(by_fold, dataset.split.folds, strict=True):
        rows = generator.permutation(fold.validation)[: max(2, affordable // len(by_fold))]
        inputs = dataset.inputs[rows]
        shuffled = np.where(masks[:, None], np.roll(inputs.values, 1, axis=0), inputs.values)
        predictions = ensemble.predictions(
            replace(inputs, values=shuffled.reshape(-1, len(owners)))
        )
        losses = dataset.row_losses(predictions, np.tile(rows, len(masks)))
        totals += losses.reshape(len(masks), -1) @ dataset.weights[rows]
        weight += dataset.weights[rows].sum()
    return np.asarray((totals[1:] - totals[0]) / weight)


def has_surface(features: Features) -> bool:
    inputs = features.inputs
    return len(inputs) in _GRID_STEPS and all(
        one.column.kind == "number" and not one.is_listed for one in inputs
    )


def surface(
    dataset: Dataset, features: Features, decoder: Decoder, baseline: Ensemble, chosen: Ensemble
) -> Surface:
    inputs = features.inputs
    axes = [np.linspace(one.low, one.high, _GRID_STEPS[len(inputs)]) for one in inputs]
    grid = np.column_stack([along.ravel() for along in np.meshgrid(*axes)])

    def heights(ensemble: Ensemble) -> list[float]:
        predictions = ensemble.predictions(FeatureMatrix(grid))
        many = len(decoder.classes) > 2
        values = decoder.decisions(predictions) if many else decoder.in_units(predictions[:, -1])
        return [float(value) for value in values]

    rows = np.random.default_rng(0).permutation(dataset.split.pool)[:_POINTS]
    points = np.column_stack([dataset.inputs.values[rows], decoder.in_units(dataset.targets[rows])])
    return Surface(
        inputs=[one.column.name for one in inputs],
        axes=[axis.tolist() for axis in axes],
        baseline=heights(baseline),
        chosen=heights(chosen),
        points=points[np.isfinite(points).all(axis=1)].tolist(),
    )
