"""Checks a study's data: refuses what cannot be learned, and notes what no regularizer cures."""

from collections.abc import Sequence

import numpy as np

from snugfit.data.dependence.keys import MANY_VALUES
from snugfit.data.features import Features
from snugfit.data.read.table import Table
from snugfit.data.split import Split
from snugfit.evidence.leaks import gives_part_away, likely_leaks, unexplained
from snugfit.records.arrays import Floats, Mask
from snugfit.records.errors import SnugfitError, counted, listing
from snugfit.records.summary import DataSummary, Notice
from snugfit.study.options import Options
from snugfit.tasks import Classification, Regression, Task, task_for

_LARGEST_TARGET = 1e70
KEEPS_TOTALS = "--set loss=poisson suits skewed amounts, and keeps their total."


def check_target(table: Table, weighs: Mask, options: Options) -> None:
    """`weighs` marks the rows whose weight is above 0."""
    target = table.target
    values = table.frame[target.name].to_numpy()
    if len(target.classes) > max(0.9 * len(values), 2):
        raise SnugfitError(
            f"Classes must repeat to be learned, and {target.name!r} has {len(target.classes):,} "
            f"in {len(values):,} rows. Check --target, or pass --task regression for a number."
        )
    if np.ptp(values[weighs]) == 0:
        raise SnugfitError(
            f"{target.name!r} must vary to be learned, and the rows that have weight hold one "
            f"{'class' if target.classes else 'value'}. Check --target and --weight."
        )
    if (largest := np.abs(values).max()) > _LARGEST_TARGET:
        raise SnugfitError(
            f"A target must stay within {_LARGEST_TARGET:g}, or its squared error overflows; "
            f"{target.name!r} reaches {largest:g}. Correct that value, or change the unit."
        )
    task = task_for(target.classes, options.log_target)
    if isinstance(task, Classification):
        task.with_costs(options.cost)
    elif options.balance or options.cost:
        raise SnugfitError(
            f"{'--cost' if options.cost else '--balance'} is for classes, and {target.name!r} is "
            "a number to predict. Drop it."
        )
    if options.log_target and not isinstance(task, Regression):
        raise SnugfitError(
            f"--log-target is for a regression, and {target.name!r} holds classes. "
            "Drop it, or pass --task regression."
        )
    task.under(options.judged_by).targets(values, target.name)


_FEW_ROWS = 100
_FEW_IN_CLASS = 10
_FEW_GROUPS = 10
_WILD = 20
"""How many times the middle 90%'s range a target must lie from the median to be wild."""


def leaks(
    features: Features, inputs: Floats, targets: Floats, split: Split, data: DataSummary
) -> list[str]:
    """The columns that seem to give the target away, in a shuffled sample of unrelated rows."""
    if len(features.inputs) == 1 or len(targets) < _FEW_IN_CLASS * 2:
        return []
    left = np.ones(len(features.inputs))
    by_feature = unexplained(inputs, targets, len(data.classes))
    np.minimum.at(left, features.owners, by_feature)
    # The time and a shop's name may well decide the target, and are known beforehand.
    known = [
        one.name == split.summary.time
        or len(one.categories) >= max(MANY_VALUES, 2 * len(data.classes))
        for one in features.inputs
    ]
    left = np.where(known, 1, left)
    best = np.where(features.owners == left.argmin(), by_feature, np.inf).argmin()
    suspects = likely_leaks(left, len(data.classes)).tolist()
    if data.classes and not suspects and gives_part_away(left, inputs[:, best], targets):
        suspects = [left.argmin()]
    return [features.inputs[at].name for at in suspects]


def leak_notice(columns: Sequence[str], figure: str = "") -> Notice:
    """`figure` is a sentence on the loss without those columns, once that is known."""
    message = (
        f"{listing(columns)} alone gives the target away on many rows. If it is not known when you "
        "predict, that is a leak and every score here is too good: pass it to --ignore."
    )
    return Notice("leak", f"{message} {figure}".strip())


def wild_targets(targets: Floats, split: Split, name: str, task: Task) -> list[Notice]:
    if not isinstance(task, Regression):
        return []
    targets = targets[split.pool]
    low, median, high = np.quantile(targets, [0.05, 0.5, 0.95])
    wild = targets[np.abs(targets - median) > _WILD * (high - low)]
    if task.log_target or task.loss != "mse" or low == high or not len(wild):
        return []
    message = (
        f"{name!r} is mostly between {low:g} and {high:g}, but lies far outside that in "
        f"{counted(len(wild), 'row')}, reaching {wild[np.abs(wild - median).argmax()]:g}. Such "
        "values rule the squared error: correct them if they are slips. If they are real, "
        + (KEEPS_TOTALS if targets.min() >= 0 else "--set loss=mae aims at a typical value.")
    )
    return [Notice("wild-target", message)]


def too_few_rows(targets: Floats, split: Split, task: Task) -> list[Notice]:
    notices = []
    if (rows := len(split.validation)) < _FEW_ROWS:
        message = (
            f"The runs are validated on {counted(rows, 'row')}: too few to tell close ones apart."
        )
        notices.append(Notice("few-rows", message))
    elif (groups := len(set(split.structure.units[split.validation]))) < _FEW_GROUPS:
        message = (
            f"The runs are validated on {counted(groups, 'group')}: too few to tell how the model "
            "does on new groups, however many rows each has. Intervals are wide for that reason."
        )
        notices.append(Notice("few-groups", message))
    if isinstance(task, Classification):
        seen = targets[split.pool].astype(np.intp)
        counts = np.bincount(seen, minlength=len(task.classes))
        if rare := [task.classes[at] for at in np.flatnonzero(counts < _FEW_IN_CLASS)]:
            message = (
                f"Fewer than {_FEW_IN_CLASS} rows hold the class {listing(rare)}: too few to tell "
                "how well it is predicted."
            )
            notices.append(Notice("rare-class", message))
    return notices
