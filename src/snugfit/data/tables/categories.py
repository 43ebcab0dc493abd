"""Merging the categories of a training table that are one value typed in several ways."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from snugfit.data.tables import words
from snugfit.data.tables.schema import Column
from snugfit.records.errors import listing
from snugfit.records.summary import Notice

_MOST_CATEGORIES = 5_000
"""A column with more values holds identifiers or free text, where case may count."""


def merge_spellings(
    frame: pl.DataFrame, columns: Sequence[Column]
) -> tuple[pl.DataFrame, dict[str, Column], list[Notice]]:
    """The frame with one spelling for each category, and the columns that this changed."""
    changed, notices = {}, []
    for column in _with_lookalikes(frame, columns):
        if slips := words.slips(frame[column.name]):
            usual = tuple(sorted(group[0] for group in slips))
            frame = frame.with_columns(words.respelt(frame[column.name], usual))
            changed[column.name] = replace(column, spellings=usual)
            notices.append(merged(column.name, slips))
    return frame, changed, notices


def _with_lookalikes(frame: pl.DataFrame, columns: Sequence[Column]) -> list[Column]:
    """Checked for all columns at once, which keeps a wide table quick."""
    places, texts = [], []
    for place, column in enumerate(columns):
        if column.kind == "category":
            distinct = frame[column.name].unique()
            if distinct.len() <= _MOST_CATEGORIES:
                places += [place] * distinct.len()
                texts += distinct.to_list()
    keys = pl.DataFrame(
        {"place": places, "key": words.spelling_key(pl.Series(texts, dtype=pl.String))}
    )
    return [columns[place] for place in keys.filter(keys.is_duplicated())["place"].unique().sort()]


def merged(name: str, groups: list[list[str]]) -> Notice:
    more = f" The same goes for {len(groups) - 1:,} more." if len(groups) > 1 else ""
    return Notice(
        "spellings-merged",
        f"In column {name!r}, {listing(groups[0])} were all read as {groups[0][0]!r}.{more}",
    )
