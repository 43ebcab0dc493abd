"""Would boosted trees do better? They are grown on the same folds, and paired with the model."""

import numpy as np

from snugfit.records.summary import BoostedTrees
from snugfit.study.selection import Selection, Selector
from snugfit.study.teaching.trees import can_grow


def against_trees(selector: Selector, chosen: Selection) -> BoostedTrees | None:
    """On the experiment's folds; `None` where trees cannot be grown."""
    if not can_grow(selector.dataset):
        return None
    train_losses, held_out = zip(*selector.runner.boosted_trees(), strict=True)
    trees, model = selector.scored(np.vstack(held_out)), selector.scored(chosen.predictions)
    change, finding = selector.judge(trees, model)
    return BoostedTrees(
        folds=len(selector.folds),
        train_loss=float(np.mean(train_losses)),
        validation_loss=selector.sample.mean(trees.losses),
        metric=selector.dataset.metric(selector.dataset.task, trees.predictions, selector.rows),
        change=change,
        finding=finding,
    )
