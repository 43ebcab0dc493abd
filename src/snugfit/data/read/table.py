"""Reading a table for training, for validation or testing, or for prediction.

How a column is written is learned from all of its cells, so a late cell counts as much as an early
one. A source is read once, and its text is never all in memory.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import msgspec
import polars as pl

from snugfit.data.columns.base import Column
from snugfit.data.columns.category import Category
from snugfit.data.columns.number import Number, settle_words
from snugfit.data.columns.profile import TableProfile
from snugfit.data.columns.values import trimmed
from snugfit.data.read.cells import Block, Cells, check_size, free_name
from snugfit.data.read.conversion import Converter, blank_notices, tidy_columns
from snugfit.data.read.disguises import mark_ticks, with_unknowns
from snugfit.data.read.files import match_names, match_positions, open_source, renamed
from snugfit.data.read.frames import open_memory, with_target
from snugfit.data.read.inference import infer_column, infer_columns, serial_dates, wants_numbers
from snugfit.data.read.profiling import add_block
from snugfit.data.read.schema import Dialect, ReadOptions, Roles, Target, named_columns
from snugfit.data.read.target import encode_like, encode_target, labelled_rows
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError
from snugfit.records.summary import Notice

Source: TypeAlias = Any
"""A path, a pandas or polars frame, a 2-D array or a list of rows."""


@dataclass(frozen=True)
class Table:
    """A table with typed columns and a target in every row."""

    frame: pl.DataFrame
    """The columns in use, in the source's order. The target is the class index or the number."""
    columns: tuple[Column, ...]
    """Every column of `frame` but the target."""
    target: Target
    source: str
    """Its name in messages, such as `sales.csv` or `a pandas frame`."""
    reading: str
    """How a file was read, in words for the report."""
    notices: tuple[Notice, ...]
    positions: Ints
    """For each row of `frame`, its place among the source's data rows, counted from 0.

    Dropped rows leave gaps. Titles, the header and a text file's blank lines do not count.
    """
    encoding: str = ""
    """A text file's, which later files are likely to share."""

    def __getitem__(self, rows: Ints) -> "Table":
        return replace(self, frame=self.frame[rows], positions=self.positions[rows])


@dataclass(frozen=True)
class TypedRows:
    """Some rows to predict: all their columns as given, and the model's columns typed."""

    original: pl.DataFrame
    typed: pl.DataFrame
    dialect: Dialect


def read_table(source: Source, roles: Roles, options: ReadOptions) -> Table:
    """Read a training table, or a pair `(X, y)`, inferring the columns' kinds and the task."""
    if _is_pair(source):
        cells = open_memory(source[0])
        roles = replace(roles, target=free_name(roles.target, cells.names))
        cells = with_target(cells, roles.target, source[1])
    else:
        cells = open_source(source, options, named_columns(roles))
    cells = match_names(cells, named_columns(roles), trained=False)
    profile, blocks = _profiled(cells, as_text=named_columns(roles))
    mark_ticks(profile, blocks, roles)
    columns, remarks = infer_columns(cells, profile, roles)
    # Words that come late make a category of what looked like numbers, and that needs their text.
    worded = any(
        not isinstance(c, Number) and profile.columns[c.name].has_decimals for c in columns
    )
    rows, given = labelled_rows(
        cells, cells.blocks() if worded else _drained(blocks), profile, columns, roles, known=()
    )
    frame, columns, codes = with_unknowns(rows.frame, columns, roles)
    labelled = frame[roles.target].is_not_null()
    rows, given = replace(rows, frame=frame).where(labelled), given.filter(labelled)
    target, values, doubts = encode_target(
        rows.frame[roles.target], given, cells.typed_by_hand, roles.task
    )
    unknown = next(getattr(one, "unknown", ()) for one in columns if one.name == target.name)
    target = replace(target, unknown=unknown)
    frame, inputs, merges = tidy_columns(
        rows.frame.with_columns(values), [c for c in columns if c.name != roles.target], roles.group
    )
    notices = (*rows.notices, *codes, *doubts, *remarks, *merges, *serial_dates(frame))
    positions = rows.positions.to_numpy()
    encoding = cells.dialect.encoding
    return Table(frame, inputs, target, cells.source, cells.reading, notices, positions, encoding)


def read_like(source: Source, table: Table, roles: Roles, options: ReadOptions) -> Table:
    """Read a validation or test table as `table` was read. New classes go after the known ones."""
    columns = [column.with_range(table.frame[column.name]) for column in table.columns]
    more = read_labelled(
        source,
        columns,
        table.target,
        roles,
        options,
        [c.name for c in columns],
        usual_encoding=table.encoding,
    )
    return replace(more, frame=more.frame.select(table.frame.columns), columns=table.columns)


def read_labelled(
    source: Source,
    columns: Sequence[Column],
    target: Target,
    roles: Roles,
    options: ReadOptions,
    positional: Sequence[str],
    optional: Sequence[str] = (),
    usual_encoding: str = "",
) -> Table:
    """Read a table or a pair `(X, y)` that has the `columns` and `target` of a training table.

    `positional` names an array's columns. Those in `optional` are read too, if they are there.
    """
    roles = replace(roles, target=target.name, task=target.task)
    names = [*(column.name for column in columns), target.name]
    if _is_pair(source):
        cells = _pair_like(source, positional, roles)
    else:
        cells = open_source(source, options, names, usual_encoding=usual_encoding)
    cells = match_names(cells, names, trained=True)
    numbers = {column.name for column in columns if isinstance(column, Number)}
    profile, blocks = _profiled(cells, as_text=set(cells.names) - numbers)
    inferred = [name for name in dict.fromkeys(optional) if name in set(cells.names) - {*names}]
    profile = replace(profile, labels=_labels(columns))
    for name in (*inferred, target.name):
        settle_words(profile, name, wants_numbers(name, roles))
    typed = [column.restyled(profile) for column in columns]
    typed += [infer_column(name, profile, roles) for name in (*inferred, target.name)]
    if isinstance(typed[-1], Number):
        typed[-1] = msgspec.structs.replace(typed[-1], unknown=target.unknown)
    rows, given = labelled_rows(cells, _drained(blocks), profile, typed, roles, target.classes)
    target, values, doubts = encode_like(
        rows.frame[target.name], given, cells.typed_by_hand, target
    )
    assumed = [notice for column in columns for notice in column.assumptions(profile)]
    frame, notices = rows.frame.with_columns(values), (*rows.notices, *doubts, *assumed)
    positions = rows.positions.to_numpy()
    return Table(frame, (*typed[:-1],), target, cells.source, cells.reading, notices, positions)


def read_chunks(
    source: Source,
    columns: Sequence[Column],
    options: ReadOptions,
    tell: Callable[[Notice], None],
    positional: Sequence[str] = (),
    usual_encoding: str = "",
) -> Iterator[TypedRows]:
    """Read every row to predict, some at a time, typed as the training table's `columns` were.

    `positional` gives the names of an array's columns, in order. A thread reads the next chunk
    while the caller works on this one.
    """
    chunks = _chunks(source, columns, options, tell, positional, usual_encoding)
    with ThreadPoolExecutor(1) as reader:
        chunk = next(chunks, None)
        while chunk:
            following = reader.submit(next, chunks, None)
            yield chunk
            chunk = following.result()


def _chunks(
    source: Source,
    columns: Sequence[Column],
    options: ReadOptions,
    tell: Callable[[Notice], None],
    positional: Sequence[str],
    usual_encoding: str,
) -> Iterator[TypedRows]:
    names = [column.name for column in columns]
    cells = open_source(source, options, names, every_row=True, usual_encoding=usual_encoding)
    if cells.positional and positional:
        cells = match_positions(cells, positional)
    given_names = cells.names
    cells = match_names(cells, names, trained=True)
    profile = TableProfile(cells.source, cells.dialect.delimiter, labels=_labels(columns))
    for notice in cells.notices:
        tell(notice)
    blanked: Counter[tuple[str, str]] = Counter()
    for blocks in _settled(cells, profile, columns):
        converter = Converter(cells.source, [one.restyled(profile) for one in columns], blanked)
        dialect = replace(cells.dialect, decimal_comma=profile.has_decimal_commas)
        if len(given_names) == 1:  # A lone column shows no delimiter.
            dialect = replace(dialect, delimiter=";" if dialect.decimal_comma else ",")
        for given, block in blocks:
            original = pl.DataFrame(dict(zip(given_names, given, strict=True)))
            yield TypedRows(original, converter.convert(block), dialect)
            for notice in block.notices:
                tell(notice)
    assumed = [notice for column in columns for notice in column.assumptions(profile)]
    for notice in (*blank_notices(blanked), *assumed):
        tell(notice)


def _labels(columns: Sequence[Column]) -> set[str]:
    return {one.name for one in columns if isinstance(one, Category) and not one.coded}


def _settled(
    cells: Cells, profile: TableProfile, columns: Sequence[Column]
) -> Iterator[list[tuple[pl.DataFrame, Block]]]:
    """The blocks, each held back for as long as later rows could change how it is read.

    Each comes as it was given, and with the numbers that counting its cells has already parsed.
    """
    held, numbers = [], {column.name for column in columns if isinstance(column, Number)}
    for block in cells.blocks():
        parsed = [one for one in add_block(profile, block).values() if one.name in numbers]
        held.append((block.frame, replace(block, frame=block.frame.with_columns(parsed))))
        if all(column.is_settled(profile.columns[column.name]) for column in columns):
            yield held
            held = []
    _require_rows(profile)
    yield held


def _profiled(cells: Cells, as_text: Collection[str]) -> tuple[TableProfile, list[Block]]:
    """Read the whole source. Plain decimals may come as floats, except in the columns `as_text`."""
    profile, blocks = TableProfile(cells.source, cells.dialect.delimiter), []
    kept = {place for place, name in enumerate(cells.names) if name in as_text}
    for block in _within_limits(cells):
        decimals = add_block(profile, block)
        cells.decimals.clear()
        cells.decimals.update(set(decimals) - kept)
        blocks.append(block)
    cells.decimals.clear()
    _require_rows(profile)
    return profile, blocks


def _require_rows(profile: TableProfile) -> None:
    if not profile.columns:
        raise SnugfitError(f"There are no rows in {profile.source}. A table needs at least one.")


def _drained(blocks: list[Block]) -> Iterator[Block]:
    """The blocks in order, each removed from the list so that its memory is freed after use."""
    blocks.reverse()
    while blocks:
        yield blocks.pop()


def as_text_table(cells: Cells) -> pl.DataFrame:
    """A source without typing it: every cell is trimmed text, or null if it is empty."""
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


def _pair_like(pair: Source, names: Sequence[str], roles: Roles) -> Cells:
    """Open a pair `(X, y)` under the training table's column `names`."""
    cells = open_memory(pair[0])
    if cells.positional and set(cells.names) != {*names, *roles.ignore}:
        cells = match_positions(cells, names)
    # X may have a column of the target's name, which must give way to y.
    cells = renamed(cells, {free_name(roles.target, cells.names): roles.target})
    return with_target(cells, roles.target, pair[1])
