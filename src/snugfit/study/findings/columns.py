"""Which columns matter to the model, how its predictions follow them, and where it errs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from snugfit.data.columns.base import Column
from snugfit.data.features import FeatureMatrix, Features
from snugfit.model.ensemble import Ensemble
from snugfit.model.model import Model
from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.summary import Importance, Segment, Shape, Surface, weighty
from snugfit.study.dataset import Dataset
from snugfit.study.selection import Selection, Selector
from snugfit.tasks import Task

_MOST_COLUMNS = 100
_BUNDLES = 32
_CELLS_TO_SHUFFLE = 2_000_000
_GRID_STEPS = {1: 200, 2: 60}
_POINTS = 400
_SHAPES, _VALUES, _CATEGORIES = 4, 12, 24
_ROWS_FOR_SHAPES, _ROWS_TO_AVERAGE = 2_000, 100
_SEGMENTS, _FEWEST_IN_SEGMENT = 5, 20
_STANDARD_ERRORS, _CLEARLY_WORSE = 4.0, 1.5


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
        Importance(features.inputs[suspects[at]].name, float(rises[at]))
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


def shapes(
    dataset: Dataset, features: Features, model: Model, ranked: Sequence[Importance]
) -> list[Shape]:
    """Partial dependence on the columns that matter most, over a sample of the training rows."""
    pool = np.random.default_rng(0).permutation(dataset.split.pool)[:_ROWS_FOR_SHAPES]
    known, found = dataset.inputs[pool], []
    some = known[: max(2, min(_ROWS_TO_AVERAGE, _CELLS_TO_SHUFFLE // 50 // len(features.owners)))]
    useful = [features.names.index(one.column) for one in weighty(ranked)]
    for at in [at for at in useful if not features.inputs[at].is_bag][:_SHAPES]:
        one, first = features.inputs[at], features.firsts[at]
        if len(donors := _spread_rows(one, known.values[:, first])) < 2:
            continue
        if one.is_listed and one.width > 1:  # Codes are shown in the order of their numbers.
            donors = donors[np.argsort(known.values[donors, first + 1])]
        variants = np.where(features.owners == at, known.values[donors, None], some.values)
        predictions = model.ensemble.predictions(
            replace(some, values=variants.reshape(-1, len(features.owners)))
        )
        means = model.task.in_units(predictions).reshape(len(donors), len(some), -1).mean(axis=1)
        shown = int(np.ptp(means, axis=0).argmax())
        shown = shown if model.flagged is None else model.classes.index(model.flagged)
        found.append(
            Shape(
                column=one.name,
                values=[one.shown(value) for value in known.values[donors, first]],
                predictions=means[:, shown].tolist(),
                label=model.classes[shown] if model.classes else None,
                omitted=len(one.categories) - len(donors) if one.is_listed else 0,
            )
        )
    return found


def segments(selector: Selector, features: Features, chosen: Selection) -> list[Segment]:
    """For each column, its worst category, tenth or blank, if that is clearly worse than all."""
    dataset, used = selector.dataset, slice(_CELLS_TO_SHUFFLE // len(features.owners))
    rows, losses, weights = selector.rows[used], chosen.losses[used], selector.sample.weights[used]
    # Ranks, because a few huge losses would hide a segment or make one up.
    ordered = np.sort(losses)
    ranks = np.searchsorted(ordered, losses) + np.searchsorted(ordered, losses, "right")
    ranks = (ranks - ranks.mean()) / (ranks.std() or 1)
    units, overall = dataset.split.structure.units[rows], np.average(losses, weights=weights)
    found = []
    for one, values in zip(
        features.inputs, dataset.inputs[rows].values.T[features.firsts], strict=True
    ):
        worse = [
            Segment(
                column=one.name,
                condition=condition,
                rows=int(mask.sum()),
                loss=float(np.average(losses[mask], weights=weights[mask])),
            )
            for condition, mask in _parts(one, values)
            if mask.sum() >= _FEWEST_IN_SEGMENT
            if ranks[mask].mean() * np.sqrt(len(np.unique(units[mask]))) > _STANDARD_ERRORS
        ]
        found += sorted(worse, key=lambda segment: segment.loss)[-1:]
    clear = [segment for segment in found if segment.loss > _CLEARLY_WORSE * overall > 0]
    return sorted(clear, key=lambda segment: -segment.loss)[:_SEGMENTS]


def _parts(one: Column, values: Floats) -> Iterator[tuple[str, Mask]]:
    if one.is_bag:
        return
    yield "is blank", np.isnan(values)
    if not one.sides:
        for value in values[_spread_rows(one, values)]:
            yield f"is {one.shown(value)!r}", values == value
    elif len(known := values[~np.isnan(values)]):
        low, high = np.quantile(known, [0.1, 0.9], method="nearest")
        for end, mask, side in zip(
            (low, high), (values <= low, values >= high), one.sides, strict=True
        ):
            shown = one.shown(end)
            yield f"is {shown if isinstance(shown, str) else f'{shown:,.10g}'} or {side}", mask


def _spread_rows(one: Column, values: Floats) -> Ints:
    """A row for each of the commonest categories, or for each of some quantiles in turn."""
    distinct, firsts, counts = np.unique(values, return_index=True, return_counts=True)
    if one.is_listed:
        return firsts[distinct >= 0][np.argsort(-counts[distinct >= 0], kind="stable")][
            :_CATEGORIES
        ]
    counts = counts[~np.isnan(distinct)]
    # No value counts for more than half, or all the quantiles of a rare flag would be 0.
    reached = np.cumsum(np.minimum(counts, np.maximum(counts.sum() - counts, 1)))
    wanted = np.linspace(0.02, 0.98, _VALUES) * reached.max(initial=0)
    return np.asarray(firsts[np.unique(np.searchsorted(reached, wanted))])


def has_surface(features: Features) -> bool:
    inputs = features.inputs
    return len(inputs) in _GRID_STEPS and all(one.is_amount for one in inputs)


def surface(
    dataset: Dataset, features: Features, task: Task, baseline: Ensemble, chosen: Ensemble
) -> Surface:
    inputs = features.inputs
    axes = [np.linspace(one.low, one.high, _GRID_STEPS[len(inputs)]) for one in inputs]
    grid = np.column_stack([along.ravel() for along in np.meshgrid(*axes)])

    def heights(ensemble: Ensemble) -> list[float]:
        predictions = ensemble.predictions(FeatureMatrix(grid))
        many = task.outputs > 1
        values = task.decisions(predictions) if many else task.in_units(predictions[:, -1])
        return [float(value) for value in values]

    rows = np.random.default_rng(0).permutation(dataset.split.pool)[:_POINTS]
    points = np.column_stack([dataset.inputs.values[rows], task.in_units(dataset.targets[rows])])
    return Surface(
        inputs=[one.name for one in inputs],
        axes=[axis.tolist() for axis in axes],
        baseline=heights(baseline),
        chosen=heights(chosen),
        points=points[np.isfinite(points).all(axis=1)].tolist(),
    )
