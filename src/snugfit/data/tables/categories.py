"""Merging the categories of a training table that are one value typed in several ways."""

from dataclasses import replace

import polars as pl

from snugfit.data.tables import words
from snugfit.data.tables.schema import Column
from snugfit.records.errors import listing
from snugfit.records.summary import Notice


def with_usual_spellings(column: Column, values: pl.Series) -> tuple[Column, list[Notice]]:
    """The column with the `spellings` that `words.respelt` needs, and what to tell the user."""
    slips = [group for group in words.lookalikes(values) if words.is_slip(group)]
    if not slips:
        return column, []
    usual = tuple(sorted(group[0] for group in slips))
    return replace(column, spellings=usual), [merged(column.name, slips)]


def merged(name: str, groups: list[list[str]]) -> Notice:
    more = f" The same goes for {len(groups) - 1:,} more." if len(groups) > 1 else ""
    return Notice(
        "spellings-merged",
        f"In column {name!r}, {listing(groups[0])} were all read as {groups[0][0]!r}.{more}",
    )
