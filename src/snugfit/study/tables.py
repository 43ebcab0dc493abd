"""From a user's table to a `Problem`."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from snugfit.data.copies import copy_groups
from snugfit.data.encoding import learn_encoder
from snugfit.data.features import as_number
from snugfit.data.screening import require_inputs, screen
from snugfit.data.splitting import Structure
from snugfit.data.tables.reading import Table, read_like, read_table
from snugfit.model.readers import TableReader
from snugfit.records import limits
from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import counted
from snugfit.records.objective import Objective
from snugfit.records.summary import ColumnNote, DataSummary, Notice
from snugfit.study import cautions, defaults
from snugfit.study.options import Options, Sources
from snugfit.study.plan import digest_of
from snugfit.study.problem import Problem
from snugfit.study.split import Split, Supply, make_split
from snugfit.study.target_checks import check_target


@dataclass(frozen=True, eq=False)
class Gathered:
    """The main, validation and test rows in one table."""

    table: Table
    supply: Supply
    rows: int
    """Of the main data."""
    digests: dict[str, str]
    """Of each column of the main rows, of each supplied file as a whole, and of the classes."""


def gather(sources: Sources, options: Options) -> Gathered:
    table = read_table(sources.data, options.roles, options.reading)
    digests = {f"column {column.name}": digest_of(column) for column in table.frame}
    parts = {"main": np.arange(table.frame.height)}
    for name, source in (("validation", sources.validation), ("test", sources.test)):
        if source is not None:
            more = read_like(source, table, options.roles, options.reading)
            parts[name] = table.frame.height + np.arange(more.frame.height)
            digests[name] = digest_of(*more.frame)
            frame, notices = pl.concat([table.frame, more.frame]), table.notices + more.notices
            table = replace(table, frame=frame, target=more.target, notices=notices)
    digests["classes"] = digest_of(pl.Series([repr(table.target.classes)]))
    weighs = _weights(table.frame, options) > 0
    check_target(table, weighs, options)
    supply = Supply(**{name: rows[weighs[rows]] for name, rows in parts.items()})
    return Gathered(table, supply, len(parts["main"]), digests)


def pose(
    gathered: Gathered, options: Options, kept_test: Ints | None
) -> tuple[Problem, DataSummary, list[Notice]]:
    """Split the rows, then decide on the columns without looking at the test rows."""
    table, supply = gathered.table, gathered.supply
    structure, copy_notices = _structure(table, supply, options)
    folds = options.folds or defaults.folds_for(structure, supply, options)
    split, split_notices = make_split(
        structure, supply, options.test_fraction, folds, options.seed, kept_test
    )
    screening = screen(table.frame[np.sort(split.pool)], table.columns, options.roles)
    require_inputs(screening)
    inputs = sum(len(one.categories) or one.width for one in screening.features.inputs)
    limits.INPUT_CELLS.check(inputs * len(split.pool) * len(split.folds))
    reader = TableReader(screening.features, tuple(column.name for column in table.columns))
    data = data_summary(table, options, screening.notes)
    problem = table_problem(table.frame, data, reader, split, options)
    notices = [*table.notices, *copy_notices, *split_notices, *screening.notices]
    notices += cautions.giveaways(problem, screening.features)
    notices += cautions.shared_rows(problem) + cautions.wild_targets(problem, data)
    return problem, data, notices + cautions.too_few_rows(problem, data)


def data_summary(table: Table, options: Options, columns: list[ColumnNote]) -> DataSummary:
    return DataSummary(
        source=table.source,
        reading=table.reading,
        rows=table.frame.height,
        target=table.target.name,
        task=table.target.task,
        task_reason=table.target.task_reason,
        classes=list(table.target.classes),
        log_target=options.log_target,
        columns=columns,
    )


def table_problem(
    frame: pl.DataFrame, data: DataSummary, reader: TableReader, split: Split, options: Options
) -> Problem:
    features, targets = reader.features.matrix(frame), frame[data.target].to_numpy()
    return Problem(
        inputs=features,
        targets=np.log(targets) if options.log_target else targets,
        weights=_weights(frame, options),
        objective=Objective.of(len(data.classes), options.recipe_loss),
        split=split,
        reader=reader,
        learn_encoder=partial(learn_encoder, features, reader.features.is_category),
    )


def _weights(frame: pl.DataFrame, options: Options) -> Floats:
    name = options.roles.weight
    return frame[name].cast(pl.Float64).to_numpy() if name else np.ones(frame.height)


def _structure(table: Table, supply: Supply, options: Options) -> tuple[Structure, list[Notice]]:
    frame, roles, target = table.frame, options.roles, table.target
    strata = frame[target.name].to_numpy().astype(np.int64) if target.classes else None
    structure = Structure(np.zeros(frame.height, np.int64) if strata is None else strata)
    if roles.time:
        column = next(column for column in table.columns if column.name == roles.time)
        structure = replace(structure, times=frame.select(as_number(column)).to_series().to_numpy())
    if roles.group:
        # A row whose group is blank belongs with no other.
        alone = pl.int_range(frame.height, 2 * frame.height, eager=True)
        groups = (frame[roles.group].rank("dense").cast(pl.Int64) - 1).fill_null(alone).to_numpy()
        structure = replace(structure, groups=groups)
    if roles.time or roles.group:
        return structure, []

    main = frame.head(supply.main.max() + 1)
    used = [one.column.name for one in screen(main, table.columns, roles).features.inputs]
    values = pl.DataFrame([main[name] for name in (*used, target.name)])
    return copies_kept_together(structure, values, options.seed)


def copies_kept_together(
    structure: Structure, main: pl.DataFrame, seed: int
) -> tuple[Structure, list[Notice]]:
    if (copies := copy_groups(main, seed)) is None:
        return structure, []
    message = (
        f"Found {counted(len(copies) - len(np.unique(copies)), 'duplicate row')}. Copies of a row "
        "were kept together, since the same rows on both sides of a split flatter every score."
    )
    groups = np.concatenate([copies, np.arange(len(copies), len(structure.strata))])
    return replace(structure, groups=groups), [Notice("duplicate-rows", message)]
