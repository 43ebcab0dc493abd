"""What a split must respect: the user's groups and times, or else what the rows show.

Only the main data is looked at, so the rows of a validation or test file change nothing here.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from snugfit.data.columns.values import as_number
from snugfit.data.dependence.infer import Dependence, Rows, infer_dependence
from snugfit.data.dependence.points import as_goals, sample_rows
from snugfit.data.folds import Structure
from snugfit.data.read.table import Table
from snugfit.data.split import RowsBySource, Split
from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import counted, listing
from snugfit.records.summary import Notice
from snugfit.study.options import Options


class Sketches(NamedTuple):
    """A few numbers for each row of data that is not a table, by which related rows are found."""

    inputs: Floats
    targets: Floats | None
    """Where those are arrays."""


def find_structure(
    table: Table, given: RowsBySource, options: Options, sketches: Sketches | None
) -> tuple[Structure, Dependence]:
    """`sketches` stand for the columns of data that is not a table."""
    roles, frame, main = options.roles, table.frame, given.main
    target = frame[table.target.name].to_numpy()
    structure = Structure(target.astype(np.int64) * bool(table.target.classes))
    if roles.time:
        structure = replace(structure, times=as_number(frame[roles.time]).to_numpy())
    if roles.group:
        # A row whose group is blank belongs with no other.
        alone = pl.int_range(frame.height, 2 * frame.height, eager=True)
        groups = (frame[roles.group].rank("dense").cast(pl.Int64) - 1).fill_null(alone).to_numpy()
        structure = replace(structure, groups=groups)
    if roles.group or roles.time or options.independent:
        return structure, Dependence()

    rows = _rows(table, options, sketches, main)
    found = _inferred(rows, orders_too=given.validation is None)
    if found.is_named and given.validation is not None:
        keys = frame[found.key[0]]
        # A validation file of known entities says that new rows will be of known ones too.
        if (
            keys[given.validation].is_in(keys[main].implode()).fill_null(False).to_numpy().mean()
            > 0.5
        ):
            return structure, Dependence()
    if found.groups is not None:
        groups = len(main) + np.arange(frame.height)
        groups[main] = found.groups
        structure = replace(structure, groups=groups, gap=found.gap)
    if found.order:
        # Supplied test rows are held out whenever they happened, so they count as the latest.
        times = np.full(frame.height, found.order.times.max() + 1)
        if given.test is not None:
            ranks = as_number(frame[found.order.column][given.test]).rank("dense").fill_null(0)
            times[given.test] += ranks.to_numpy()
        times[main] = found.order.times
        structure = replace(structure, times=times)
    return structure, found


def shared_rows(
    table: Table, split: Split, options: Options, sketches: Sketches | None
) -> list[Notice]:
    """Related rows that the user's own files, groups or times put on both sides of the split."""
    roles = options.roles
    if options.independent or not (split.summary.supplied or roles.group or roles.time):
        return []
    rows = _rows(table, options, sketches, np.arange(table.frame.height))
    found = _inferred(rows, orders_too=False)
    # Later rows of known entities are what a split by time is meant to hold.
    if found.groups is None or (found.key and split.in_time_order):
        return []
    groups = found.groups
    sides = [(split.test, split.pool), *((fold.validation, fold.train) for fold in split.folds)]
    shared = sum(int(np.isin(groups[held_out], groups[train]).sum()) for held_out, train in sides)
    relation = f"share their {listing(found.key)} with" if found.key else "duplicate"
    message = (
        f"Related rows are on both sides of the split: {counted(shared, 'held-out row')} "
        f"{relation} training rows, which flatters every score for new ones. Keep them on one side."
    )
    return [Notice("duplicate-rows", message)] if shared else []


def unrelated_sample(frame: pl.DataFrame, structure: Structure, rows: Ints) -> Ints:
    """Some of `rows` in random order: no two of one group, unless the groups are stretches."""
    if not structure.gap:
        rows = rows[np.unique(structure.units[rows], return_index=True)[1]]
    return rows[sample_rows(len(rows), frame.width)]


def _inferred(rows: Rows, orders_too: bool) -> Dependence:
    # Its products are so small that further threads would only spin.
    with threadpool_limits(1, "blas"):
        return infer_dependence(rows, orders_too)


def _rows(table: Table, options: Options, sketches: Sketches | None, rows: Ints) -> Rows:
    frame = table.frame if len(rows) == table.frame.height else table.frame[rows]
    target = frame[table.target.name]
    goals = as_goals(target, bool(table.target.classes))
    if sketches is not None:
        if sketches.targets is not None:
            goals = np.hstack([as_goals(pl.Series(one), False) for one in sketches.targets[rows].T])
        return Rows.of_sketches(sketches.inputs[rows], target, goals)
    inputs = frame.drop(target.name, *filter(None, [options.roles.weight]))
    return Rows.of_table(inputs, target, goals)
