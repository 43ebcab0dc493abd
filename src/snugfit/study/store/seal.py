"""Finds the test rows of a folder's earlier studies again, so that they stay sealed."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from snugfit.data.read.table import Table
from snugfit.data.sealing import Seal
from snugfit.records.summary import Label
from snugfit.study.store.files import opens
from snugfit.study.store.folder import (
    PLAN,
    Folder,
    Plan,
)
from snugfit.study.store.matching import match_rows


def find_seal(folder: Folder, plan: Plan, table: Table) -> Seal | None:
    """The test rows of the folder's latest study of these rows, found again in `table`."""
    now, unmatched = with_labels(table.frame, table.target.name, table.target.classes), None
    for study in reversed([*folder.earlier(), folder]):
        if not study.has(PLAN):
            continue
        earlier = study.plan() if opens(study.plan) else None
        if not opens(study.split):
            # The same plan draws the same rows again; for any other, they are lost.
            if earlier is None or plan.change_from(earlier):
                unmatched = unmatched or Seal(np.zeros(0, np.int64), lost=1)
            continue
        split, rows = study.split(), earlier.rows if earlier else plan.rows
        test = split.test
        if not len(test) or test.max() >= rows:  # It had none, or a file of them.
            continue
        is_spent = study.was_tested() or (
            folder.was_tested_before() and not split.summary.is_test_fresh
        )
        drawn_by = bool(split.summary.group), split.in_time_order
        if earlier and earlier.digests == plan.digests:
            return Seal(test, 0, is_spent, drawn_by)
        if not opens(study.table):
            unmatched = unmatched or Seal(test[:0], lost=len(test))
            continue
        before = study.table().head(rows)
        if opens(study.summary):
            data = study.summary().data
            before = with_labels(before, data.target, data.classes)
        places = match_rows(before, now.head(plan.rows))
        found = np.unique(places[test][places[test] >= 0])
        # Unless some of today's rows are new, the missing ones were deleted.
        new_rows = plan.rows - len(np.unique(places[places >= 0]))
        if not new_rows or 4 * len(found) > len(test):
            return Seal(found, min(len(test) - len(found), new_rows), is_spent, drawn_by)
        unmatched = unmatched or Seal(test[:0], lost=len(test))
    return unmatched


def with_labels(frame: pl.DataFrame, target: str, classes: Sequence[Label]) -> pl.DataFrame:
    """With labels for class indices, which shift when a class is added."""
    if not classes:
        return frame
    labels = pl.Series(target, [str(label) for label in classes])
    return frame.with_columns(labels.gather(frame[target].cast(pl.Int64)))
