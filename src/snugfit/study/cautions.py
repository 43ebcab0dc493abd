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


def too_few_rows(problem: Problem, data: DataSummary) -> list[Notice]:
    notices = []
    if (rows := len(problem.split.validation)) < _FEW_ROWS:
        message = (
            f"Only {counted(rows, 'row')} validate the runs: too few to tell close recipes apart. "
            "More rows would help more than any regularizer."
        )
        notices.append(Notice("few-rows", message))
    if data.classes:
        seen = problem.targets[problem.split.pool].astype(np.intp)
        counts = np.bincount(seen, minlength=len(data.classes))
        if rare := [data.classes[at] for at in np.flatnonzero(counts < _FEW_IN_CLASS)]:
            message = (
                f"Fewer than {_FEW_IN_CLASS} rows hold the class {listing(rare)}: too few to learn "
                "it or to tell how well it is predicted."
            )
            notices.append(Notice("rare-class", message))
    return notices
