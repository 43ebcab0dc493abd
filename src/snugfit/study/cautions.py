"""The troubles that no regularizer cures, as notices."""

import numpy as np
import polars as pl

from snugfit.data.copies import copy_groups
from snugfit.data.features import Features
from snugfit.evidence.leaks import GIVEAWAY, SAMPLE_ROWS, unexplained
from snugfit.records.errors import counted, listing
from snugfit.records.summary import DataSummary, Notice
from snugfit.study.problem import Problem

_FEW_ROWS = 100
_FEW_IN_CLASS = 10
_FEW_GROUPS = 10
_WILD = 20
"""How many times the middle 90%'s range a target must lie from the median to be wild."""


def giveaways(problem: Problem, features: Features) -> list[Notice]:
    rows = np.random.default_rng(0).permutation(problem.split.pool)[:SAMPLE_ROWS]
    left = unexplained(problem.inputs[rows], problem.targets[rows], problem.objective.classes)
    names = [features.inputs[at].column.name for at in np.unique(features.owners[left < GIVEAWAY])]
    if not names or len(features.inputs) == 1:
        return []
    message = (
        f"{listing(names)} alone gives the target away almost exactly. If it is not known when you "
        "predict, that is a leak and every score here is too good: pass it to --ignore."
    )
    return [Notice("leak", message)]


def shared_rows(problem: Problem) -> list[Notice]:
    """Copies that the split could not keep together: across the user's files, groups or times."""
    split = problem.split
    hashes = pl.DataFrame(problem.inputs).hash_rows() ^ pl.Series(problem.targets).hash()
    kinds = hashes.to_numpy()
    sides = [(split.test, split.pool), *((fold.validation, fold.train) for fold in split.folds)]
    shared = sum(int(np.isin(kinds[held_out], kinds[train]).sum()) for held_out, train in sides)
    if not shared:
        return []
    if copy_groups(pl.DataFrame(np.column_stack([problem.inputs, problem.targets])), 0) is None:
        return []
    message = (
        f"The same rows are on both sides of the split: {counted(shared, 'held-out row')} "
        "duplicate training rows, which flatters every score. Remove the copies."
    )
    return [Notice("duplicate-rows", message)]


def wild_targets(problem: Problem, data: DataSummary) -> list[Notice]:
    targets = problem.targets[problem.split.pool]
    low, median, high = np.quantile(targets, [0.05, 0.5, 0.95])
    wild = targets[np.abs(targets - median) > _WILD * (high - low)]
    if data.classes or data.log_target or low == high or not len(wild):
        return []
    message = (
        f"{data.target!r} is mostly between {low:g} and {high:g}, but lies far outside that in "
        f"{counted(len(wild), 'row')}, reaching {wild[np.abs(wild - median).argmax()]:g}. Such "
        "values rule the squared error: correct them if they are slips, or try --log-target."
    )
    return [Notice("wild-target", message)]


def too_few_rows(problem: Problem, data: DataSummary) -> list[Notice]:
    notices = []
    if (rows := len(problem.split.validation)) < _FEW_ROWS:
        message = (
            f"The runs are validated on {counted(rows, 'row')}: too few to tell close ones apart. "
            "More rows would help more than any regularizer."
        )
        notices.append(Notice("few-rows", message))
    elif (
        groups := len(set(problem.split.structure.units[problem.split.validation]))
    ) < _FEW_GROUPS:
        message = (
            f"The runs are validated on {counted(groups, 'group')}: too few to tell how the model "
            "does on new groups, however many rows each has. Intervals are wide for that reason."
        )
        notices.append(Notice("few-groups", message))
    if data.classes:
        seen = problem.targets[problem.split.pool].astype(np.intp)
        counts = np.bincount(seen, minlength=len(data.classes))
        if rare := [data.classes[at] for at in np.flatnonzero(counts < _FEW_IN_CLASS)]:
            message = (
                f"Fewer than {_FEW_IN_CLASS} rows hold the class {listing(rare)}: too few to tell "
                "how well it is predicted."
            )
            notices.append(Notice("rare-class", message))
    return notices
