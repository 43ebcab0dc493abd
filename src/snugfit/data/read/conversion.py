"""The second pass over a source: converting each column's cells to its kind."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import polars as pl
from msgspec.structs import replace

from snugfit.data.columns.base import Batch, Column
from snugfit.data.columns.category import Category, respelt, spelling_key, typo_groups
from snugfit.data.columns.kinds import Empty
from snugfit.data.read.cells import Block
from snugfit.records.errors import counted, listing
from snugfit.records.summary import Notice

_MOST_CATEGORIES = 5_000
"""Spellings are merged up to this many values. More are identifiers or text, where case counts."""


class Converter:
    """Converts one source's blocks, and counts in `blanked` the cells that it leaves blank."""

    def __init__(
        self, source: str, columns: Sequence[Column], blanked: Counter[tuple[str, str]]
    ) -> None:
        self._source = source
        self._names = [column.name for column in columns]
        self._alike = defaultdict(list)
        for column in columns:
            self._alike[column.unfitted()].append(column.name)
        self._blanked = blanked

    def convert(self, block: Block) -> pl.DataFrame:
        """The block's columns, typed. Those that are read alike are converted as one."""
        height = block.frame.height
        typed: dict[str, pl.Series] = {}
        for column, alike in self._alike.items():
            by_dtype = defaultdict(list)
            for name in alike:
                by_dtype[block.frame.get_column(name).dtype].append(name)
            for names in by_dtype.values():
                parts = [block.frame.get_column(name) for name in names]
                stacked = pl.concat(parts, rechunk=parts[0].dtype != pl.Float64)
                values = column.read(Batch(stacked, names, block.rows, self._source, self._blanked))
                typed |= {name: values.slice(i * height, height) for i, name in enumerate(names)}
        return pl.DataFrame({name: typed[name] for name in self._names} or None, height=height)


def blank_notices(blanked: Counter[tuple[str, str]]) -> list[Notice]:
    """From the counts of a `Converter`, by column and reason."""
    return [
        Notice(why, f"Column {name!r} has {counted(count, f'{why} value')}, read as blank.")
        for (name, why), count in blanked.items()
    ]


def tidy_columns(
    frame: pl.DataFrame, columns: Sequence[Column], group: str | None
) -> tuple[pl.DataFrame, tuple[Column, ...], list[Notice]]:
    """Give each category one spelling, except in the `group` column, and mark empty columns.

    Returns the frame and the columns as they are afterwards, and a notice for each merge.
    """
    tidied, notices = {column.name: column for column in columns}, []
    for column in _with_lookalikes(frame, [c for c in columns if c.name != group]):
        if groups := typo_groups(frame[column.name]):
            usual = tuple(sorted(spellings[0] for spellings in groups))
            frame = frame.with_columns(respelt(frame[column.name], usual))
            tidied[column.name] = replace(column, spellings=usual)
            notices.append(merge_notice(column.name, groups))
    # A frame gives a dtype to a column with no values. It is empty all the same, as in a CSV.
    empty = [c.name for c in columns if not isinstance(c, Category) and not frame[c.name].count()]
    tidied |= {name: Empty(name) for name in empty}
    frame = frame.with_columns(pl.lit(None, pl.Float64).alias(name) for name in empty)
    return frame, tuple(tidied.values()), notices


def _with_lookalikes(frame: pl.DataFrame, columns: Sequence[Column]) -> list[Column]:
    """The columns with categories that look alike. One check of all keeps a wide table quick."""
    places, texts = [], []
    for place, column in enumerate(columns):
        if isinstance(column, Category):
            distinct = frame[column.name].unique()
            if distinct.len() <= _MOST_CATEGORIES:
                places += [place] * distinct.len()
                texts += distinct.to_list()
    keys = pl.DataFrame({"place": places, "key": spelling_key(pl.Series(texts, dtype=pl.String))})
    return [columns[place] for place in keys.filter(keys.is_duplicated())["place"].unique().sort()]


def merge_notice(name: str, groups: list[list[str]]) -> Notice:
    """Tell the user that each group of spellings in a column was read as its first."""
    more = f" The same goes for {len(groups) - 1:,} more." if len(groups) > 1 else ""
    return Notice(
        "spellings-merged",
        f"In column {name!r}, {listing(groups[0])} were all read as {groups[0][0]!r}.{more}",
    )
