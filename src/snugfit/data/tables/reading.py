"""Reading a table for training, for validation or testing, or for prediction.

A source is read twice, a block at a time: once to learn how each whole column is written, and once
to convert it. So a late cell counts as much as an early one, and the text is never all in memory.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from snugfit.data.tables import kinds, words
from snugfit.data.tables.categories import with_usual_spellings
from snugfit.data.tables.cells import Block, Cells, check_size, free_name
from snugfit.data.tables.census import take_census
from snugfit.data.tables.conversion import Converter
from snugfit.data.tables.frames import open_memory, with_target
from snugfit.data.tables.roles import check_values, named_columns
from snugfit.data.tables.schema import Column, ReadOptions, Roles, Target
from snugfit.data.tables.sources import by_position, locate, open_source, renamed
from snugfit.data.tables.styles import Evidence
from snugfit.data.tables.targets import Answers, encode_like, encode_target, has_answer
from snugfit.records.errors import SnugfitError, counted, listing
from snugfit.records.summary import Notice

Source = str | os.PathLike[str] | Any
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
class Chunk:
    original: pl.DataFrame
    typed: pl.DataFrame
    notices: tuple[Notice, ...]


def read_table(source: Source, roles: Roles, options: ReadOptions) -> Table:
    """Read a training table, or a pair `(X, y)`."""
    if _is_pair(source):
        inputs = open_memory(source[0])
        roles = replace(roles, target=free_name(roles.target, inputs.names))
        cells = with_target(inputs, roles.target, source[1])
    else:
        cells = open_source(source, options, named_columns(roles))
    named = named_columns(roles)
    cells = renamed(cells, locate(cells, named))
    evidence = _survey(cells, _within_limits(cells))
    columns, notices = _decide(cells, evidence, roles, named)
    frame, answers, body_notices = _convert(cells, columns, roles)
    encoded = encode_target(roles.target, answers, roles.task)
    frame = frame.with_columns(encoded.values)
    features = [column for column in columns if column.name != roles.target]
    for place, column in enumerate(features):
        if column.kind == "category" and not column.coded and column.name != roles.group:
            features[place], merges = with_usual_spellings(column, frame[column.name])
            if merges:
                frame = frame.with_columns(
                    words.respelt(frame[column.name], features[place].spellings)
                )
                notices += merges
        elif column.kind != "category" and frame[column.name].null_count() == frame.height:
            features[place] = Column(column.name, "empty")
            frame = frame.with_columns(pl.lit(None, pl.Float64).alias(column.name))
    notices += body_notices + encoded.notices
    return Table(
        frame, tuple(features), encoded.target, cells.source, cells.reading, tuple(notices)
    )


def read_like(source: Source, table: Table, roles: Roles, options: ReadOptions) -> Table:
    """Read a validation or test table as `table` was read. New classes go after the known ones."""
    roles = replace(roles, target=table.target.name, task=table.target.task)
    if _is_pair(source):
        cells = open_memory(source[0])
        names = [column.name for column in table.columns]
        if cells.positional and set(cells.names) != {*names, *roles.ignore}:
            cells = renamed(cells, by_position(cells, names))
        cells = with_target(cells, free_name(roles.target, cells.names), source[1])
        cells = renamed(cells, {roles.target: cells.names[-1], cells.names[-1]: roles.target})
    else:
        cells = open_source(source, options, table.frame.columns)
    cells = renamed(cells, locate(cells, table.frame.columns))
    evidence = _survey(cells, _within_limits(cells))
    columns = {column.name: _as_written(column, evidence) for column in table.columns}
    columns[roles.target] = kinds.decide(roles.target, evidence, roles)
    frame, answers, notices = _convert(
        cells, [columns[name] for name in table.frame.columns], roles
    )
    encoded = encode_like(table.target, answers)
    return Table(
        frame.with_columns(encoded.values),
        table.columns,
        encoded.target,
        cells.source,
        cells.reading,
        (*notices, *encoded.notices),
    )


def read_chunks(
    source: Source, columns: Sequence[Column], options: ReadOptions, positional: Sequence[str] = ()
) -> Iterator[Chunk]:
    """Rows to predict, typed as in training. An array's columns are named by `positional`."""
    names = [column.name for column in columns]
    cells = open_source(source, options, names)
    if cells.positional and positional:
        cells = renamed(cells, by_position(cells, positional))
    given_names = cells.names
    cells = renamed(cells, locate(cells, names))
    evidence = _survey(cells, cells.blocks())
    converter = Converter(cells.source, [_as_written(column, evidence) for column in columns])
    notices = cells.notices
    for block in cells.blocks():
        typed = converter.convert(block)
        original = pl.DataFrame(dict(zip(given_names, block.frame, strict=True)))
        yield Chunk(original, typed, (*notices, *block.notices, *converter.take_notices()))
        notices = ()


def read_cells(
    path: str | Path, options: ReadOptions, expected: Sequence[str] = ()
) -> pl.DataFrame:
    """A file's cells as trimmed text, with null for an empty one, under its header."""
    cells = open_source(path, options, expected)
    empty = pl.DataFrame(schema=dict.fromkeys(cells.names, pl.String))
    parts = [pl.DataFrame([words.trimmed(c) for c in b.frame]) for b in _within_limits(cells)]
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
    return Evidence(cells.source, cells.delimiter, take_census(cells, blocks))


def _as_written(trained: Column, evidence: Evidence) -> Column:
    column = evidence.styled(trained)
    evidence.check_unit(trained, column)
    return column


def _decide(
    cells: Cells, evidence: Evidence, roles: Roles, named: Sequence[str]
) -> tuple[list[Column], list[Notice]]:
    unnamed = [name for name in cells.unnamed if name not in named]
    left_out = {*roles.ignore, *unnamed}
    declared = [name for name in cells.categorical if name not in named]
    roles = replace(roles, categorical=(*roles.categorical, *declared))
    columns = [kinds.decide(name, evidence, roles) for name in cells.names if name not in left_out]
    notices = [
        notice
        for column in columns
        if column.name not in (*roles.categorical, roles.group)
        for notice in kinds.remarks(column, evidence.tallies[column.name])
    ]
    if unnamed:
        message = f"{listing(unnamed)} of {cells.source} was left out, as it has no header."
        notices.append(Notice("unnamed-column", message))
    return columns, notices


def _convert(
    cells: Cells, columns: Sequence[Column], roles: Roles
) -> tuple[pl.DataFrame, Answers, list[Notice]]:
    """The typed rows that have a target."""
    converter = Converter(cells.source, columns)
    parts, given, rows, notices, unanswered = [], [], [], list(cells.notices), 0
    for block in cells.blocks():
        typed = converter.convert(block)
        keep = has_answer(typed[roles.target], cells.typed_by_hand)
        parts.append(typed if keep.all() else typed.filter(keep))
        given.append(block.frame[roles.target].filter(keep))
        rows.append(block.rows.filter(keep))
        notices += block.notices
        unanswered += typed.height - parts[-1].height
    frame = pl.concat(parts)
    if frame.is_empty():
        raise SnugfitError(f"The target {roles.target!r} is blank in every row of {cells.source}.")
    check_values(frame, pl.concat(rows), roles)
    if unanswered:
        message = f"Left out {counted(unanswered, 'row')} with no value for {roles.target!r}."
        notices.append(Notice("no-target", message))
    answers = Answers(pl.concat(given), frame[roles.target], cells.typed_by_hand)
    return frame, answers, notices + converter.take_notices()
