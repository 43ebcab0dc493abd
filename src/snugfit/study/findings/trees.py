"""Would boosted trees do better? They are grown on the same folds, and paired with the model."""

import numpy as np

from snugfit.data.features import Features
from snugfit.data.folds import FoldRows
from snugfit.data.target_encoding import with_effects
from snugfit.records.arrays import Floats, Mask
from snugfit.records.summary import (
    BoostedTrees,
)
from snugfit.study.dataset import Dataset
from snugfit.study.findings.followups import FEWEST_ROWS
from snugfit.study.selection import Selection, Selector


def against_trees(selector: Selector, features: Features, chosen: Selection) -> BoostedTrees | None:
    """`None` where trees cannot be grown: for too many classes, or under the user's own loss."""
    from snugfit.evidence.trees import MOST_CLASSES, TreeData, boosted_trees

    dataset, runner = selector.dataset, selector.runner
    if dataset.task.outputs > MOST_CLASSES or dataset.scorer is not dataset.task:
        return None
    if np.isnan(dataset.inputs.values[selector.folds[0].train]).all():  # Its one column is a key.
        return None
    if min(len(fold.train) for fold in selector.folds) < FEWEST_ROWS:
        return None
    train_losses, held_out = [], []
    with runner.progress.bar("Boosted trees", len(selector.folds)) as advance:
        for at, fold in enumerate(selector.folds):
            runner.check_clock()
            data = TreeData(
                *_for_trees(dataset, features, fold),
                dataset.targets,
                dataset.weights,
                dataset.task,
            )
            train_loss, predictions = boosted_trees(
                data, fold.train, fold.validation, fold.panels, runner.threads
            )
            train_losses.append(train_loss)
            held_out.append(predictions)
            advance(at, 1)
    trees, model = selector.scored(np.vstack(held_out)), selector.scored(chosen.predictions)
    change, finding = selector.judge(trees, model)
    return BoostedTrees(
        folds=len(selector.folds),
        train_loss=float(np.mean(train_losses)),
        validation_loss=selector.sample.mean(trees.losses),
        metric=dataset.metric(dataset.task, trees.predictions, selector.rows),
        change=change,
        finding=finding,
    )


def _for_trees(dataset: Dataset, features: Features, fold: FoldRows) -> tuple[Floats, Mask]:
    """The features and which are categories. The trees get the effects that the networks get."""
    if not (learned := dataset.effects(fold)):
        return dataset.inputs.values, features.is_category
    effects, own = learned
    columns = effects.columns(dataset.inputs)
    columns[fold.train] = own
    values = with_effects(dataset.inputs, columns)
    values[:, effects.categories] = 0
    return values, np.pad(features.is_category, (0, own.shape[1]))
