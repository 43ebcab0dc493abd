"""Would more rows help? Trains the leading recipe on half of them, a quarter, and so on."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from snugfit.data.folds import FoldRows
from snugfit.records.arrays import finite
from snugfit.records.summary import (
    Effect,
    LearningPoint,
)
from snugfit.study.findings.effects import compare
from snugfit.study.findings.followups import FEWEST_ROWS, Followup, train_followups
from snugfit.study.search.search import Search
from snugfit.study.selection import Selector
from snugfit.study.trials import Candidate, ranked

_HALVINGS = {"quick": 2, "normal": 3, "thorough": 4}
_FEW_ROWS_SEEN = 128_000


def learning_curve(
    selector: Selector, search: Search, leader: Candidate
) -> tuple[list[LearningPoint], Effect | None]:
    """The points, fewest rows first, and the effect of the last doubling."""
    if selector.dataset.module:  # Its longest runs would cost as much as all the sweeps.
        raced = (t for t in selector.trials if search.regularizers_of(t.candidate) is not None)
        leader = next((search.twins(t.candidate)[-1] for t in ranked(raced)), leader)
    full = next((trial for trial in selector.trials if trial.candidate == leader), None)
    if full is None or not (fewer := _fewer_rows(selector, leader, _HALVINGS[search.effort])):
        return [], None
    found, rows = train_followups(selector.runner, fewer), _mean_rows(selector.folds)
    points = [LearningPoint(rows, finite(full.at_kept_epoch()[0]), finite(full.validation_loss))]
    for followup, outcome in zip(fewer, found, strict=True):
        loss = selector.sample.mean(selector.scored(outcome.predictions).losses)
        points.append(
            LearningPoint(_mean_rows(followup.folds), finite(outcome.train_loss), finite(loss))
        )
    if not np.isfinite((half := selector.scored(found[0].predictions)).losses).all():
        return points[::-1], None
    doubling = f"{rows:,} rows", selector.best([full]), f"{points[1].rows:,} rows", half
    return points[::-1], compare(selector, search, [doubling])[0]


def _fewer_rows(selector: Selector, leader: Candidate, halvings: int) -> list[Followup]:
    dataset, whole = selector.dataset, leader.recipe
    # They get more epochs, as a study of fewer rows would, so as not to lose for want of steps.
    is_brief = whole.epochs * len(selector.folds[0].train) < _FEW_ROWS_SEEN or not whole.batch_size
    recipe = replace(whole, epochs=math.ceil(whole.epochs * (2 if is_brief else 1.4)))
    if whole.patience == whole.epochs:
        recipe = replace(recipe, patience=recipe.epochs)
    units = dataset.split.structure.units
    line = np.random.default_rng(dataset.seed(0)).random(units.max() + 1)[units]
    followups, rows = [], _mean_rows(selector.folds)
    for halving in range(1, halvings + 1):
        folds = [
            replace(f, train=f.train[line[f.train] <= np.quantile(line[f.train], 0.5**halving)])
            for f in selector.folds
        ]
        if not FEWEST_ROWS <= _mean_rows(folds) < rows:
            break
        rows = _mean_rows(folds)
        followups.append(Followup(dataset, replace(leader, recipe=recipe), folds))
    return followups


def _mean_rows(folds: Sequence[FoldRows]) -> int:
    return round(sum(len(fold.train) for fold in folds) / len(folds))
