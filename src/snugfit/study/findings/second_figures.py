"""What is the loss without a likely leak, or for values of a category that training never saw?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from snugfit.data.dependence.keys import MANY_VALUES
from snugfit.data.features import Features
from snugfit.data.folds import FoldRows, may_train
from snugfit.records.arrays import Floats, Ints
from snugfit.records.summary import (
    Importance,
    SecondFigure,
    SecondFigureKind,
)
from snugfit.study.findings.followups import FEWEST_ROWS, Followup, train_followups
from snugfit.study.search.search import Search
from snugfit.study.selection import Selection, Selector
from snugfit.study.trials import Candidate, Trial
from snugfit.tasks import Task

_LEANS = 0.1
"""A model leans on a column that accounts for this share of its gain over the constant guess."""
_MOST_COLUMNS_HIDDEN = 2
_SHARES_OF_VALUES = 5


@dataclass(frozen=True)
class _Second:
    """What it takes to give a `SecondFigure`."""

    kind: SecondFigureKind
    columns: Sequence[str]
    training: Followup
    values: Ints | None = None
    """Rows with the same value depend on each other."""


def second_figures(
    selector: Selector,
    experiment: Selector,
    search: Search,
    leader: Trial,
    chosen: Selection,
    importance: Sequence[Importance],
    task: Task,
) -> list[SecondFigure]:
    dataset, seconds = selector.dataset, []
    if not (features := dataset.features):
        return []
    if dataset.leaks and len(dataset.leaks) < len(features.inputs):
        # On every fold, so that it can be set beside the model's own figure.
        stopped = search.twins(leader.candidate)[-1]
        seconds.append(_without(selector, stopped, features, dataset.leaks))
    for name in _leaned_on(selector, features, chosen, importance):
        seconds.append(_for_unseen_values(experiment, leader, features, name))
    seconds = [second for second in seconds if second.training.folds]
    found = train_followups(selector.runner, [second.training for second in seconds])
    return [
        figure
        for second, outcome in zip(seconds, found, strict=True)
        for figure in _figure(selector, second, outcome.predictions, task)
    ]


def _without(
    selector: Selector, leader: Candidate, features: Features, names: Sequence[str]
) -> _Second:
    dataset = selector.dataset
    hidden = [at for at, one in enumerate(features.inputs) if one.name in names]
    values = np.where(np.isin(features.owners, hidden), np.nan, dataset.inputs.values)
    blanked = replace(dataset, inputs=replace(dataset.inputs, values=values))
    return _Second("without", names, Followup(blanked, leader, selector.folds))


def _leaned_on(
    selector: Selector, features: Features, chosen: Selection, importance: Sequence[Importance]
) -> list[str]:
    """The many-valued categories that the model leans on, weightiest first."""
    model = selector.scored(chosen.predictions)
    gain = selector.sample.mean(selector.constant.losses - model.losses)
    many = {one.name for one in features.inputs if len(one.categories) >= MANY_VALUES}
    names = [i.column for i in importance if i.column in many and i.loss_increase > _LEANS * gain]
    return names[:_MOST_COLUMNS_HIDDEN] if selector.has_skill(model.losses) else []


def _for_unseen_values(selector: Selector, leader: Trial, features: Features, name: str) -> _Second:
    """Trains anew without some values, since blanking them would leave their other traces."""
    dataset, split = selector.dataset, selector.dataset.split
    owner = features.names.index(name)
    positions = dataset.inputs.values[:, features.firsts[owner]]
    # A blank or unlisted value belongs with no other.
    alone = -1 - np.arange(len(positions))
    values = np.unique(np.where(positions >= 0, positions, alone), return_inverse=True)[1]
    shares = np.random.default_rng(0).permutation(values.max() + 1)[values] % _SHARES_OF_VALUES
    folds = []
    for at, fold in enumerate(selector.folds[:_SHARES_OF_VALUES]):
        judged = split.pool if split.structure.times is None else fold.validation
        unseen = judged[shares[judged] == at]
        train = may_train(split.structure, split.pool[shares[split.pool] != at], unseen)
        if len(unseen) and len(train) >= FEWEST_ROWS:
            folds.append(FoldRows(train, unseen, np.zeros(len(unseen), np.int64)))
    # The model stops where known values say, so these networks do too.
    training = Followup(dataset, leader.candidate.to_the_end, folds, leader.kept_epoch)
    return _Second("unseen values", [name], training, values)


def _figure(
    selector: Selector, second: _Second, predictions: Floats, task: Task
) -> list[SecondFigure]:
    """None if the networks diverged."""
    folds, values = second.training.folds, second.values
    dataset, rows = selector.dataset, np.concatenate([f.validation for f in folds])
    losses, sample = dataset.row_losses(predictions, rows), dataset.sample(rows)
    if values is not None:
        sample = replace(sample, clusterings=[*sample.clusterings, values[rows]])
    constant = [dataset.row_losses(dataset.constant_guess(f.train), f.validation) for f in folds]
    figure = SecondFigure(
        kind=second.kind,
        columns=list(second.columns),
        loss=sample.loss_interval(losses, len(folds)),
        metric=dataset.metric(task, predictions, rows),
        constant_loss=sample.mean(np.concatenate(constant)),
    )
    return [figure] if np.isfinite(losses).all() else []
