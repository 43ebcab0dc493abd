"""From arrays, tensors, Datasets, DataLoaders or `.npz` files to a `Problem`.

Labels go through the table reader, beside their rows' numbers, so they mean what they do in a
table. That small table is all that a study's folder keeps of such data.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from snugfit.data.npz import is_npz, read_array
from snugfit.data.splitting import Structure
from snugfit.data.tables.schema import ReadOptions, Roles
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.summary import DataSummary, Notice
from snugfit.study import cautions, tables
from snugfit.study.modules.kinds import POSITION, array_problem, positions
from snugfit.study.options import Options, Sources
from snugfit.study.problem import Problem
from snugfit.study.split import make_split
from snugfit.training.pytorch.intake import Labelled, labelled
from snugfit.training.pytorch.rows import Rows


@dataclass(frozen=True, eq=False)
class Gathered(tables.Gathered):
    inputs: Rows
    """A row for each of the table's, as has `sketches`."""
    sketches: Ints


def read_parts(sources: Sources) -> dict[str, Labelled]:
    return {
        name: labelled(name, _pair(source) if is_npz(source) else source)
        for name, source in sources.parts.items()
    }


def gather(sources: Sources, options: Options) -> Gathered:
    _check_no_columns(options)
    parts = read_parts(sources)
    pairs, start = {}, 0
    for name, part in parts.items():
        pairs[name] = (pl.DataFrame({POSITION: start + np.arange(len(part.rows))}), part.labels)
        start += len(part.rows)
    numbered = options.roles.task is None and _are_class_numbers(parts["data"].labels)
    task = "classification" if numbered else options.roles.task
    labels = tables.gather(
        Sources(**pairs), replace(options, roles=replace(options.roles, task=task))
    )
    table = replace(labels.table, source=_describe(sources.data), reading="")
    if numbered:
        reason = "The labels are numbered from 0; --task regression overrides this."
        table = replace(table, target=replace(table.target, task_reason=reason))
    kept = positions(table.frame)
    return Gathered(
        table=table,
        supply=labels.supply,
        rows=labels.rows,
        digests=labels.digests | {name: part.fingerprint for name, part in parts.items()},
        inputs=Rows.joined([part.rows for part in parts.values()])[kept],
        sketches=np.vstack([part.sketches for part in parts.values()])[kept],
    )


def pose(
    gathered: Gathered, options: Options, kept_test: Ints | None
) -> tuple[Problem, DataSummary, list[Notice]]:
    table, supply = gathered.table, gathered.supply
    targets = table.frame[table.target.name]
    strata = targets.to_numpy().astype(np.int64) * bool(table.target.classes)
    likenesses = pl.DataFrame(gathered.sketches, orient="row").with_columns(targets)
    structure, copy_notices = tables.copies_kept_together(
        Structure(strata), likenesses.head(gathered.rows), options.seed
    )
    split, split_notices = make_split(
        structure, supply, options.test_fraction, options.folds or 1, options.seed, kept_test
    )
    data = tables.data_summary(table, options, [])
    problem = array_problem(table.frame, data, gathered.inputs, split, options)
    notices = [*table.notices, *copy_notices, *split_notices]
    notices += cautions.shared_rows(replace(problem, inputs=gathered.sketches))
    return problem, data, notices + cautions.too_few_rows(problem, data)


def _pair(path: str) -> tuple[Any, Any]:
    return read_array(path, "X"), read_array(path, "y")


def _are_class_numbers(labels: Any) -> bool:
    """PyTorch's convention, which holds for a hundred classes as it does for three."""
    distinct = np.unique(labels) if labels.dtype.kind in "iu" else labels[:0]
    return 0 < 2 * len(distinct) <= len(labels) and (distinct == np.arange(len(distinct))).all()


def _describe(data: Any) -> str:
    if is_npz(data):
        return Path(data).name
    return "arrays" if isinstance(data, tuple) else f"a {type(data).__name__}"


def _check_no_columns(options: Options) -> None:
    given = vars(options.roles) | vars(options.reading)
    usual = vars(Roles(options.roles.target, options.roles.task)) | vars(ReadOptions())
    if named := [name for name in given if given[name] != usual[name]]:
        raise SnugfitError(
            f"{listing(named)} is for a table's columns, and this data has none. Leave it out; "
            "to split by group or time, pass your own validation and test data."
        )
