"""Reading a table for training, for validation or testing, or for prediction.

A source is read twice, a block at a time: once to learn how each whole column is written, and once
to convert it. So a late cell counts as much as an early one, and the text is never all in memory.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from snugfit.data.read.cells import Block, Cells, check_size, free_name
from snugfit.data.read.census import Evidence, take_census
from snugfit.data.read.columns import Converter, decide, decide_all, merge_spellings, serial_dates
from snugfit.data.read.files import by_position, locate, open_source, renamed
from snugfit.data.read.frames import open_memory, with_target
from snugfit.data.read.schema import Column, ReadOptions, Roles, Target, named_columns
from snugfit.data.read.target import answered_rows, encode_like, encode_target, no_labels
from snugfit.data.read.text import trimmed
from snugfit.records.summary import Notice

Source: TypeAlias = Any
"""A path, a pandas or polars frame, a 2-D array or a list of rows."""


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    """The columns in use, in the source's order. The target is the class index or the number."""
    columns: tuple[Column, ...]
    """Every column of `frame` but the target."""
    target: Target
    source: str
    reading: str
    notices: tuple[Notice, ...]


@dataclass(frozen=True)
class TypedRows:
    original: pl.DataFrame
    typed: pl.DataFrame
    notices: tuple[Notice, ...]


def read_table(source: Source, roles: Roles, options: ReadOptions) -> Table:
    """Read a training table, or a pair `(X, y)`."""
    if _is_pair(source):
        cells = open_memory(source[0])
        roles = replace(roles, target=free_name(roles.target, cells.names))
        cells = with_target(cells, roles.target, source[1])
    else:
        cells = open_source(source, options, named_columns(roles))
    named = named_columns(roles)
    cells = renamed(cells, locate(cells, named, trained=False))
    evidence = _survey(cells, _within_limits(cells))
    columns, remarks = decide_all(cells, evidence, roles, named)
    blanks = no_labels(cells, evidence.tallies[roles.target], known=())
    frame, answers, dropped = answered_rows(cells, columns, roles, blanks)
    encoded = encode_target(roles.target, answers, roles.task)
    inputs = [column for column in columns if column.name != roles.target]
    frame, respelt, merges = merge_spellings(
        frame.with_columns(encoded.values), [c for c in inputs if c.name != roles.group]
    )
    frame, emptied = _mark_empty(frame, inputs)
    changed = respelt | emptied
    return Table(
        frame,
        tuple(changed.get(column.name, column) for column in inputs),
        encoded.target,
        cells.source,
        cells.reading,
        (*dropped, *encoded.notices, *remarks, *merges, *serial_dates(frame)),
    )


def read_like(source: Source, table: Table, roles: Roles, options: ReadOptions) -> Table:
    """Read a validation or test table as `table` was read. New classes go after the known ones."""
    roles = replace(roles, target=table.target.name, task=table.target.task)
    names = table.frame.columns
    if _is_pair(source):
        cells = _pair_like(source, table, roles)
    else:
        cells = open_source(source, options, names)
    cells = renamed(cells, locate(cells, names, trained=True))
    evidence = _survey(cells, _within_limits(cells))
    columns = {column.name: _as_written(column, evidence) for column in table.columns}
    columns[roles.target] = decide(roles.target, evidence, roles)
    blanks = no_labels(cells, evidence.tallies[roles.target], table.target.classes)
    frame, answers, dropped = answered_rows(cells, [columns[name] for name in names], roles, blanks)
    encoded = encode_like(table.target, answers)
    return Table(
        frame.with_columns(encoded.values),
        table.columns,
        encoded.target,
        cells.source,
        cells.reading,
        (*dropped, *encoded.notices),
    )


def read_chunks(
    source: Source, columns: Sequence[Column], options: ReadOptions, positional: Sequence[str] = ()
) -> Iterator[TypedRows]:
    """Rows to predict, typed as in training. An array's columns are named by `positional`."""
    names = [column.name for column in columns]
    cells = open_source(source, options, names)
    if cells.positional and positional:
        cells = renamed(cells, by_position(cells, positional))
    given_names = cells.names
    cells = renamed(cells, locate(cells, names, trained=True))
    evidence = _survey(cells, cells.blocks())
    converter = Converter(cells.source, [_as_written(column, evidence) for column in columns])
    notices = cells.notices
    for block in cells.blocks():
        typed = converter.convert(block)
        original = pl.DataFrame(dict(zip(given_names, block.frame, strict=True)))
        yield TypedRows(original, typed, (*notices, *block.notices, *converter.take_notices()))
        notices = ()


def read_cells(
    path: str | Path, options: ReadOptions, expected: Sequence[str] = ()
) -> pl.DataFrame:
    """A file's cells as trimmed text, with null for an empty one, under its header."""
    cells = open_source(path, options, expected)
    empty = pl.DataFrame(schema=dict.fromkeys(cells.names, pl.String))
    parts = [pl.DataFrame([trimmed(c) for c in b.frame]) for b in _within_limits(cells)]
    return pl.concat([empty, *parts])


def _is_pair(source: Source) -> bool:
    return isinstance(source, tuple) and len(source) == 2


def _within_limits(cells: Cells) -> Iterator[Block]:
    rows = 0
    for block in cells.blocks():
        rows += block.frame.height
        check_size(rows, len(cells.names))
        yield block


def _survey(cells: Cells, blocks: Iterator[Block]) -> Evidence:
    return Evidence(cells.source, cells.delimiter, take_census(cells.source, blocks))


def _as_written(trained: Column, evidence: Evidence) -> Column:
    column = evidence.styled(trained)
    evidence.check_unit(trained, column)
    return column


def _pair_like(pair: Source, table: Table, roles: Roles) -> Cells:
    cells = open_memory(pair[0])
    names = [column.name for column in table.columns]
    if cells.positional and set(cells.names) != {*names, *roles.ignore}:
        cells = renamed(cells, by_position(cells, names))
    # X may have a column of the target's name, which must give way to y.
    cells = renamed(cells, {free_name(roles.target, cells.names): roles.target})
    return with_target(cells, roles.target, pair[1])


def _mark_empty(
    frame: pl.DataFrame, columns: Sequence[Column]
) -> tuple[pl.DataFrame, dict[str, Column]]:
    """A frame gives a dtype to a column with no values. It is empty all the same, as in a CSV."""
    empty = {
        column.name: Column(column.name, "empty")
        for column in columns
        if column.kind != "category" and frame[column.name].null_count() == frame.height
    }
    return frame.with_columns(pl.lit(None, pl.Float64).alias(name) for name in empty), empty
