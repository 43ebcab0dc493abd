"""What a study found: each regularizer's effect, the search's gains and the columns that matter."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from snugfit.data.features import Features
from snugfit.evidence.intervals import finding
from snugfit.model.ensemble import Ensemble
from snugfit.model.model import Decoder
from snugfit.records.arrays import Floats, Ints
from snugfit.records.recipe import REGULARIZERS
from snugfit.records.summary import Effect, Importance, Surface
from snugfit.study.dataset import Dataset
from snugfit.study.runner import Trial
from snugfit.study.search import Search
from snugfit.study.selection import Selection, Selector

_MOST_COLUMNS = 100
_BUNDLES = 32
_CELLS_TO_SHUFFLE = 2_000_000
_GRID_STEPS = {1: 200, 2: 60}
_POINTS = 400


BASELINE, COMBINATION, STOPPING = "baseline", "combination", REGULARIZERS["patience"].title

Comparison = tuple[str, Selection, str, Selection]
"""A name and its selection, then what it is set against."""


def effects(selector: Selector, search: Search, trials: Sequence[Trial]) -> list[Effect]:
    """Each regularizer at its best strength, against the baseline and early stopping alone."""
    kinds: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        if (used := search.regularizers_of(trial.candidate)) is not None:
            alone = REGULARIZERS[used[0]].title if used else BASELINE
            kinds[COMBINATION if len(used) > 1 else alone].append(trial)
    order = (BASELINE, *(one.title for one in REGULARIZERS.values()), COMBINATION)
    picks = {kind: selector.best(kinds[kind]) for kind in order if kind in kinds}
    comparisons = [
        (kind, pick, against, picks[against])
        for against in (BASELINE, STOPPING)
        for kind, pick in picks.items()
        if against in picks and kind not in (BASELINE, against)
    ]
    return _compared(selector, search, comparisons)


def gains(
    selector: Selector, search: Search, trials: Sequence[Trial], chosen: Selection
) -> list[Effect]:
    """A search's steps from the baseline to the model, each on top of the one before."""
    if not search.blends or trials[0].candidate != search.baseline:
        return []
    regularized = [t for t in trials if search.regularizers_of(t.candidate) is not None]
    plain = [trial for trial in trials if trial.candidate.encoding == "plain"]
    steps = [(BASELINE, trials[:1]), ("regularizers", regularized)]
    steps += [("other recipes", plain), ("encoding", trials)]
    picks, considered = [], 0
    for name, among in steps:
        if len(among) > considered:
            picks.append((name, selector.best(among)))
        considered = len(among)
    if list(chosen.shares.values()) != [1]:
        picks.append(("averaging", chosen))
    return _compared(selector, search, [(*after, *before) for before, after in pairwise(picks)])


def _compared(
    selector: Selector, search: Search, comparisons: Sequence[Comparison]
) -> list[Effect]:
    found = []
    for name, pick, against, other in comparisons:
        change = selector.sample.interval(pick.losses - other.losses, len(comparisons))
        run = search.name(next(iter(pick.shares)).candidate) if len(pick.shares) == 1 else None
        found.append(
            Effect(name=name, against=against, run=run, change=change, finding=finding(change))
        )
    return found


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
        shuffled = np.where(masks[:, None], np.roll(inputs, 1, axis=0), inputs)
        predictions = ensemble.predictions(shuffled.reshape(-1, len(owners)))
        losses = dataset.row_losses(predictions, np.tile(rows, len(masks)))
        totals += losses.reshape(len(masks), -1) @ dataset.weights[rows]
        weight += dataset.weights[rows].sum()
    return np.asarray((totals[1:] - totals[0]) / weight)


def has_surface(features: Features) -> bool:
    inputs = features.inputs
    return len(inputs) in _GRID_STEPS and all(one.column.kind == "number" for one in inputs)


def surface(
    dataset: Dataset, features: Features, decoder: Decoder, baseline: Ensemble, chosen: Ensemble
) -> Surface:
    inputs = features.inputs
    axes = [np.linspace(one.low, one.high, _GRID_STEPS[len(inputs)]) for one in inputs]
    grid = np.column_stack([along.ravel() for along in np.meshgrid(*axes)])

    def heights(ensemble: Ensemble) -> list[float]:
        predictions = ensemble.predictions(grid)
        many = len(decoder.classes) > 2
        values = decoder.decisions(predictions) if many else decoder.in_units(predictions[:, -1])
        return [float(value) for value in values]

    rows = np.random.default_rng(0).permutation(dataset.split.pool)[:_POINTS]
    points = np.column_stack([dataset.inputs[rows], decoder.in_units(dataset.targets[rows])])
    return Surface(
        inputs=[one.column.name for one in inputs],
        axes=[axis.tolist() for axis in axes],
        baseline=heights(baseline),
        chosen=heights(chosen),
        points=points[np.isfinite(points).all(axis=1)].tolist(),
    )
