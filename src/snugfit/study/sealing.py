"""Keeps a folder's test rows sealed from one study in it to the next."""

import numpy as np
import polars as pl

from snugfit.records.arrays import Ints
from snugfit.records.summary import Summary
from snugfit.study.folder import PLAN, SPLIT, SUMMARY, TABLE, Folder
from snugfit.study.plan import Plan
from snugfit.study.split import load_split


def sealed_rows(folder: Folder | None, plan: Plan, frame: pl.DataFrame) -> Ints | None:
    """Where in `frame` the test rows of the folder's latest study of these rows are."""
    for study in reversed([*folder.earlier(), folder] if folder else []):
        if not study.has(PLAN):
            continue
        earlier, test = study.read(PLAN, Plan), load_split(study.path / SPLIT).test
        if not len(test) or test.max() >= earlier.rows:  # It had none, or a file of them.
            continue
        if plan.has_rows_of(earlier):
            return test
        if study.has(TABLE):
            found = _find(study.read_frame(TABLE).head(earlier.rows), test, frame.head(plan.rows))
            if 2 * len(found) > len(test) and len(found) < plan.rows:
                return found
    return None


def opened_before(folder: Folder) -> bool:
    """Whether any study that was set aside had been tested."""
    finished = (study for study in folder.earlier() if study.has(SUMMARY))
    return any(study.read(SUMMARY, Summary).test for study in finished)


def _find(before: pl.DataFrame, rows: Ints, now: pl.DataFrame) -> Ints:
    """Where those rows are in a table that was sorted, cut or added to."""
    shared = [name for name, kind in now.schema.items() if before.schema.get(name) == kind]
    if not shared:
        return rows[:0]

    def keys(frame: pl.DataFrame) -> Ints:
        # Equal rows are told apart by which of them comes first, second and so on.
        values = frame[shared].hash_rows().to_frame("values")
        return values.with_columns(nth=pl.int_range(pl.len()).over("values")).hash_rows().to_numpy()

    return np.flatnonzero(np.isin(keys(now), keys(before)[rows]))
