"""Learns how large the model's errors are for which rows, for its prediction intervals.

Small networks learn the size of the out-of-fold errors. Each panel's errors are scaled by networks
that did not see them, so the quantiles of the scaled errors hold for new rows.
"""

import math

import numpy as np

from snugfit.data.encoding import learn_encoder
from snugfit.model.conformal import Conformal, ErrorQuantiles, at_least_easiest, difficulty_inputs
from snugfit.model.ensemble import Ensemble
from snugfit.model.member import EnsembleMember, Preprocessor
from snugfit.records.arrays import weighted_quantiles
from snugfit.records.recipe import Recipe
from snugfit.study.selection import Selection, Selector
from snugfit.tasks import Regression
from snugfit.training.protocol import Examples, Fold, Job
from snugfit.training.workers import Threads

_MOST_ROWS, _FEWEST_ROWS = 30_000, 10
_STEPS, _LEAST_EPOCHS = 300, 12
_QUANTILES = 2_001


def learn_intervals(selector: Selector, chosen: Selection) -> Conformal | None:
    """`None` for classes, under a loss function of the user's, and with too few rows."""
    dataset, table = selector.dataset, selector.dataset.features
    if not isinstance(dataset.task, Regression) or dataset.scorer is not dataset.task:
        return None
    used = np.random.default_rng(0).permutation(len(selector.rows))[:_MOST_ROWS]
    rows, panels, predicted = selector.rows[used], selector.panels[used], chosen.predictions[used]
    errors, weights = dataset.targets[rows] - predicted[:, 0], dataset.weights[rows]
    if len(rows) < _FEWEST_ROWS or not np.ptp(panels) or not errors.any():
        return None
    from snugfit.training.compiled.trainer import CompiledTrainer

    features = difficulty_inputs(dataset.inputs[rows] if table else None, predicted).values
    is_category = table.is_category if table else np.zeros(0, bool)
    recipe, sizes = _recipe(len(rows)), np.abs(errors)
    task = Regression().under(recipe)
    scale = task.target_scale(sizes, weights)
    preprocessor = Preprocessor(learn_encoder(features, is_category, "plain"), scale)
    assert preprocessor.encoder
    inputs = preprocessor.encoder.encode(features)

    def examples(mask: np.ndarray) -> Examples:
        return Examples.weighted(
            inputs[np.flatnonzero(mask)], scale.apply(sizes[mask]), weights[mask]
        )

    masks = [panels == panel for panel in np.unique(panels)]
    # Neither half is scored at an epoch that it picked.
    halves = dataset.split.structure.units[rows] % 2
    jobs = [
        Job((recipe,), Fold(task, examples(~mask), examples(mask), dataset.seed(at), halves[mask]))
        for at, mask in enumerate(masks)
    ]
    trainer = CompiledTrainer()
    trainer.prepare(selector.runner.progress.say)
    runs = dict(Threads(selector.runner.threads).run(trainer, jobs, lambda *_: False))
    expected, members = np.empty(len(rows)), []
    for at, mask in enumerate(masks):
        (run,) = runs[at]
        expected[mask] = scale.undo(task.predictions(run.held_out))[:, 0]
        members.append(EnsembleMember(preprocessor, recipe, run.fitted, 1 / len(masks)))

    mean = task.constant_guess(sizes, weights)
    scaled = errors / at_least_easiest(expected, mean[0])
    shares = np.linspace(0, 1, min(len(rows), _QUANTILES))
    found = ErrorQuantiles(
        quantiles=tuple(weighted_quantiles(scaled, weights, shares).tolist()),
        units=len(np.unique(dataset.split.structure.units[rows])),
        floor=0.0 if dataset.targets[rows].min() >= 0 and not dataset.summary.log_target else None,
    )
    return Conformal(Ensemble(task, members, mean), found)


def _recipe(rows: int) -> Recipe:
    batch_size = int(np.clip(rows // 16, 64, 256))
    epochs = max(_LEAST_EPOCHS, math.ceil(_STEPS / math.ceil(0.8 * rows / batch_size)))
    return Recipe(
        hidden=(32,),
        start="constant",
        input_scale=8,
        input_l1=0.3 / math.sqrt(rows),
        weight_decay=0.1,
        loss="poisson",
        lr=0.03,
        schedule="cosine",
        batch_size=batch_size,
        epochs=epochs,
        patience=epochs,
    )
