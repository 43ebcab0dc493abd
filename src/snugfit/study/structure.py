"""What a split must respect, as the user gave it or as the data shows it, and who figures hold for.

Only the main data is looked at, so the rows of a validation or test file change nothing here.
"""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from snugfit.data.columns.base import Column
from snugfit.data.columns.date import BIRTH, Date
from snugfit.data.columns.values import as_number
from snugfit.data.entities import Entities, find_entities, sample_rows
from snugfit.data.read.schema import Roles
from snugfit.data.read.table import Table
from snugfit.data.screening import screen
from snugfit.data.split import RowsBySource, Structure
from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import counted
from snugfit.records.summary import Notice
from snugfit.study.options import Options
from snugfit.tasks import task_for

_MOMENT = re.compile(r"^(date|datum|fecha|ds|day|week|month|period|(date)?time(stamp)?)$", re.I)
_LONGEST_RECORD = 15 * 365
"""Dates that are in no order and lie further apart than so many days are taken for attributes."""
_MOST_DATES, _ROWS_TO_TEST = 3, 10_000
_LEAST_TIMES = 4
_MOST_BLANK_TIMES = 0.05


@dataclass(frozen=True, eq=False)
class Dependence:
    """How the rows depend on each other."""

    structure: Structure
    group: list[str] = field(default_factory=list)
    time: str | None = None
    identifiers: tuple[str, ...] = ()
    """Columns that only name the groups."""
    causes: list[str] = field(default_factory=list)
    """What was inferred, in clauses."""
    notices: list[Notice] = field(default_factory=list)

    def holds_for(self, given: RowsBySource, options: Options) -> str:
        """The sentence on what was inferred and for which rows the figures hold."""
        rows = "later rows" if self.time else "new rows"
        if self.group:
            rows += f" with a {' and '.join(map(repr, self.group))} that training never saw"
        elif self.structure.groups is not None:
            rows += " that are no copy of a training row"
        elif not self.time:
            rows += " from the same source and period"
        if given.validation is not None:
            rows = "rows like those of the validation file"
        claim = f"the figures hold for {rows}"
        if given.test is not None:
            claim += ", and the test figure for rows like the test file's"
        if self.causes:
            cause = ", and ".join(self.causes)
            remedy = "runs forward in time" if self.time else "keeps them together"
            claim = f"the split {remedy}, and {claim}"
        elif self.group or self.time:
            cause = "the rows were split as you asked"
        elif options.independent:
            cause = "the rows were taken to be independent"
        else:
            cause = "the rows show no need for a split by group or time"
        return f"{cause[0].upper()}{cause[1:]}, so {claim}."


def find_dependence(
    table: Table, given: RowsBySource, weights: Floats, options: Options, sketches: Ints | None
) -> Dependence:
    """`sketches` stand for the columns of data that is not a table."""
    roles, frame = options.roles, table.frame
    target = frame[table.target.name]
    found = Dependence(Structure(target.to_numpy().astype(np.int64) * bool(table.target.classes)))
    if roles.group or roles.time or options.independent:
        return _as_given(found.structure, table, roles)

    inputs = frame.drop(target.name, *filter(None, [roles.weight]))
    if sketches is not None:
        inputs = sketch_columns(sketches)
    if len(given.main) < len(inputs):
        inputs, target = inputs[given.main], target[given.main]
    if entities := find_entities(inputs, target):
        found = _with_entities(found, entities, given.main)
    if given.validation is None:
        for column in _moments(table, given.main)[:_MOST_DATES]:
            if later := _with_drift(found, table, column, given, weights, roles):
                return later
    return found


def sketch_columns(sketches: Ints) -> pl.DataFrame:
    return pl.DataFrame(sketches, [f"input {at}" for at in range(sketches.shape[1])], orient="row")


def unrelated_sample(frame: pl.DataFrame, structure: Structure, rows: Ints) -> Ints:
    """Some of `rows`, no two of one group, in random order."""
    firsts = rows[np.unique(structure.units[rows], return_index=True)[1]]
    return firsts[sample_rows(len(firsts), frame.width)]


def _as_given(structure: Structure, table: Table, roles: Roles) -> Dependence:
    frame = table.frame
    if roles.time:
        structure = replace(structure, times=as_number(frame[roles.time]).to_numpy())
    if roles.group:
        # A row whose group is blank belongs with no other.
        alone = pl.int_range(frame.height, 2 * frame.height, eager=True)
        groups = (frame[roles.group].rank("dense").cast(pl.Int64) - 1).fill_null(alone).to_numpy()
        structure = replace(structure, groups=groups)
    return Dependence(structure, [roles.group] if roles.group else [], roles.time)


def _with_entities(found: Dependence, entities: Entities, main: Ints) -> Dependence:
    groups = len(main) + np.arange(len(found.structure.strata))
    groups[main] = entities.groups
    if entities.key:
        key = " and ".join(map(repr, entities.key))
        kind, cause = "repeated-entities", f"rows with the same {key} nearly always share a target"
        message = f"Rows with the same {key} were taken for one entity and kept together"
    else:
        copies = counted(entities.repeats, "duplicate row")
        copies += ", some differing in a column or two" * entities.has_near_copies
        kind, cause = "duplicate-rows", "some rows are copies of others"
        message = f"Found {copies}. Copies of a row were kept together"
    message += (
        ", since on both sides of a split they flatter every score. --independent undoes this."
    )
    return Dependence(
        replace(found.structure, groups=groups),
        group=list(entities.key),
        identifiers=entities.identifiers,
        causes=[cause],
        notices=[Notice(kind, message)],
    )


def _moments(table: Table, main: Ints) -> list[Column]:
    """The dates that may say when a row happened, those that follow the file's order first."""
    found = []
    for column in table.columns:
        if not isinstance(column, Date) or BIRTH.search(column.name):
            continue
        days = as_number(table.frame[column.name][main])
        if days.null_count() > _MOST_BLANK_TIMES * len(days) or days.n_unique() < _LEAST_TIMES:
            continue
        steps, (early, late) = np.diff(days.drop_nulls()), np.nanquantile(days, [0.05, 0.95])
        order = abs(np.sign(steps).sum()) / max(np.count_nonzero(steps), 1)
        if early >= 0 and late < 1:  # A time of day.
            continue
        if order > 0.5 or late - early < _LONGEST_RECORD or _MOMENT.match(column.name):
            found.append((-round(order), column))
    return [column for _, column in sorted(found, key=lambda pair: pair[0])]


def _with_drift(
    found: Dependence,
    table: Table,
    column: Column,
    given: RowsBySource,
    weights: Floats,
    roles: Roles,
) -> Dependence | None:
    """Ordered by this date as well, if later rows are clearly harder than shuffled ones."""
    from snugfit.evidence.trees import MOST_CLASSES, TreeData, later_rows_are_harder

    frame, units, classes = table.frame, found.structure.units, len(table.target.classes)
    # A group takes the time of its first row, so that no group lies across a cut.
    days = pl.DataFrame({"day": as_number(frame[column.name]), "unit": units})
    earliest = days["day"][given.main].min()
    times = (
        days.select(pl.col("day").fill_null(earliest).min().over("unit"))
        .to_series()
        .to_numpy(writable=True)
    )
    rows = given.main[sample_rows(len(given.main), frame.width)[:_ROWS_TO_TEST]]
    if classes > MOST_CLASSES or len(np.unique(times[rows])) < _LEAST_TIMES:
        return None
    sample = frame[rows]
    features = screen(sample, table.columns, roles, found.identifiers, sample[:0]).features
    targets = sample[table.target.name].to_numpy()
    data = TreeData(
        features.matrix(sample).without_bags(),
        features.is_category,
        targets,
        weights[rows],
        task_for(table.target.classes),
    )
    is_time = np.array([one.name == column.name for one in features.inputs])[features.owners]
    if not later_rows_are_harder(data, is_time, times[rows], units[rows]):
        return None
    if given.test is not None:  # They are held out whenever they happened.
        times[given.test] += times[given.main].max() - times[given.test].min() + 1
    message = (
        f"The split runs forward in time by {column.name!r}, since shuffled rows would flatter "
        "every score. --independent undoes this."
    )
    return replace(
        found,
        structure=replace(found.structure, times=times),
        time=column.name,
        causes=[*found.causes, f"rows with a later {column.name!r} are harder than shuffled ones"],
        notices=[*found.notices, Notice("drift", message)],
    )
