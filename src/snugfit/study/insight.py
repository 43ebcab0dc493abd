"""Looks inside the chosen model: the columns that matter, and its shape over one or two inputs."""

from collections.abc import Sequence

import numpy as np

from snugfit.data.features import Features
from snugfit.model.answers import Answers
from snugfit.model.ensemble import Ensemble
from snugfit.records.arrays import Floats, Ints
from snugfit.records.summary import Importance, Surface
from snugfit.study.problem import Problem

_MOST_COLUMNS = 100
_BUNDLES = 32
_CELLS_TO_SHUFFLE = 2_000_000
_GRID_STEPS = {1: 200, 2: 60}
_POINTS = 400


def importance(
    problem: Problem, features: Features, by_fold: Sequence[Ensemble]
) -> list[Importance]:
    """Permutation importance: each fold's model on its own validation rows, one column shuffled.

    Of very many columns, bundles are shuffled first, and only the weightiest are looked into.
    """
    suspects = np.arange(len(features.inputs))
    while len(suspects) > _MOST_COLUMNS:
        bundles = np.array_split(suspects, _BUNDLES)
        rises = _rises(problem, features, by_fold, bundles)
        suspects = np.concatenate([bundles[at] for at in np.argsort(-rises)[: _BUNDLES // 4]])
    rises = _rises(problem, features, by_fold, list(suspects[:, None]))
    return [
        Importance(features.inputs[suspects[at]].column.name, float(rises[at]))
        for at in np.argsort(-rises, kind="stable")
    ]


def _rises(
    problem: Problem, features: Features, by_fold: Sequence[Ensemble], bundles: Sequence[Ints]
) -> Floats:
    owners, generator = features.owners, np.random.default_rng(0)
    affordable = np.clip(_CELLS_TO_SHUFFLE // (len(bundles) * len(owners)), 100, 2_000)
    # The first mask is empty, and gives the loss that the others are measured from.
    masks = np.array([np.isin(owners, bundle) for bundle in [bundles[0][:0], *bundles]])
    totals, weight = np.zeros(len(masks)), 0.0
    for ensemble, fold in zip(by_fold, problem.split.folds, strict=True):
        rows = generator.permutation(fold.validation)[: max(2, affordable // len(by_fold))]
        inputs = problem.inputs[rows]
        shuffled = np.where(masks[:, None], np.roll(inputs, 1, axis=0), inputs)
        predictions = ensemble.predictions(shuffled.reshape(-1, len(owners)))
        losses = problem.row_losses(predictions, np.tile(rows, len(masks)))
        totals += losses.reshape(len(masks), -1) @ problem.weights[rows]
        weight += problem.weights[rows].sum()
    return np.asarray((totals[1:] - totals[0]) / weight)


def has_surface(features: Features) -> bool:
    inputs = features.inputs
    return len(inputs) in _GRID_STEPS and all(one.column.kind == "number" for one in inputs)


def surface(
    problem: Problem, features: Features, answers: Answers, baseline: Ensemble, chosen: Ensemble
) -> Surface:
    inputs = features.inputs
    axes = [np.linspace(one.low, one.high, _GRID_STEPS[len(inputs)]) for one in inputs]
    grid = np.column_stack([along.ravel() for along in np.meshgrid(*axes)])

    def heights(ensemble: Ensemble) -> list[float]:
        predictions = ensemble.predictions(grid)
        many = len(answers.classes) > 2
        values = answers.decisions(predictions) if many else answers.in_units(predictions[:, -1])
        return [float(value) for value in values]

    rows = np.random.default_rng(0).permutation(problem.split.pool)[:_POINTS]
    points = np.column_stack([problem.inputs[rows], answers.in_units(problem.targets[rows])])
    return Surface(
        inputs=[one.column.name for one in inputs],
        axes=[axis.tolist() for axis in axes],
        baseline=heights(baseline),
        chosen=heights(chosen),
        points=points[np.isfinite(points).all(axis=1)].tolist(),
    )
