"""Deciding each column's kind, from the role that the user gave it or from its cells."""

import re
from dataclasses import replace

import polars as pl

from snugfit.data.columns.base import Column
from snugfit.data.columns.category import Category
from snugfit.data.columns.date import Date
from snugfit.data.columns.kinds import kind_of
from snugfit.data.columns.number import Number, settle_words
from snugfit.data.columns.profile import PERIODS, ColumnProfile, TableProfile
from snugfit.data.read.cells import Cells
from snugfit.data.read.schema import Roles, named_columns
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.summary import Notice

_DATE_NAME = re.compile("date|datum|fecha|day|when|time|created", re.IGNORECASE)
_SERIAL_DATES = (18_000, 55_000)  # From 1949 to 2050.
_TYPO_SHARE = 0.05
"""Up to this share of text among numbers or dates is a mistake; more is a column of text."""


def infer_columns(
    cells: Cells, table: TableProfile, roles: Roles
) -> tuple[list[Column], list[Notice]]:
    """Describe every column in use, the target included, with notices of any surprises."""
    named = named_columns(roles)
    unnamed = [name for name in cells.unnamed if name not in named]
    declared = [name for name in cells.categorical if name not in named]
    roles = replace(roles, categorical=(*roles.categorical, *declared))
    left_out = {*roles.ignore, *unnamed}
    for name in cells.names:
        settle_words(table, name, wants_numbers(name, roles))
    columns = [infer_column(name, table, roles) for name in cells.names if name not in left_out]
    asked = {*roles.categorical, *roles.text, roles.group, roles.target if roles.task else None}
    notices = [
        notice
        for column in columns
        if column.name not in asked
        for notice in (*column.remarks(), *_mixed(column, table.columns[column.name]))
    ]
    if unnamed:
        message = f"Left out {listing(unnamed)} of {cells.source}, for want of a header."
        notices.append(Notice("unnamed-column", message))
    return columns, notices


def wants_numbers(name: str, roles: Roles) -> bool:
    """Whether the user has said that the column holds numbers."""
    is_regressed = name == roles.target and roles.task == "regression"
    return is_regressed or name in (*roles.numeric, roles.weight)


def infer_column(name: str, table: TableProfile, roles: Roles) -> Column:
    """One column, with the style in which this source writes it."""
    cells = table.columns[name]
    if wants_numbers(name, roles):
        lenient = name in roles.numeric and name not in (roles.weight, roles.time)
        return Number(name, lenient=lenient).styled(table)
    if name in (*roles.categorical, *roles.text, roles.group):
        return Category(name).styled(table)
    kind = Category if cells.has_long_codes and name != roles.time else kind_of(cells)
    if name == roles.target and cells.holds_only(PERIODS):  # A target cannot be a date.
        kind = Category
    if name == roles.time and kind not in (Number, Date):
        kind = Number if cells.count(Number.shapes) > cells.count(Date.shapes) else Date
    if kind is Category and (name != roles.target or roles.task is None):
        _refuse_typo(name, table, roles)
    return kind(name).styled(table)


def serial_dates(frame: pl.DataFrame) -> list[Notice]:
    """Notices for numbers that look like a spreadsheet's dates, which count days from 1900."""
    return [
        Notice(
            "serial-dates",
            f"Column {column.name!r} was read as numbers, though they look like a spreadsheet's "
            "dates. If they are, format them as dates and save the file again.",
        )
        for column in frame
        if _DATE_NAME.search(column.name) and column.dtype == pl.Float64
        if column.count() and column.is_between(*_SERIAL_DATES).all()
    ]


def _mixed(column: Column, cells: ColumnProfile) -> list[Notice]:
    """A notice if some text among numbers or dates has made the column a category."""
    if not isinstance(column, Category) or not (usual := _majority(cells)):
        return []
    option = ", or name it in --numeric to read them as blanks" if usual is Number else ""
    message = (
        f"Column {column.name!r} is mostly {usual.kind}s, but was read as categories because of "
        f"cells such as {cells.first_besides(usual.shapes)}. Mend or empty those cells{option}."
    )
    return [Notice("mixed-column", message)]


def _majority(cells: ColumnProfile) -> type[Column] | None:
    """The kind that most but not all cells have, if that is numbers or dates."""
    kinds = () if cells.has_codes else (Number, Date)
    return next((k for k in kinds if cells.total / 2 < cells.count(k.shapes) < cells.total), None)


def _refuse_typo(name: str, table: TableProfile, roles: Roles) -> None:
    usual = _majority(cells := table.columns[name])
    if not usual or cells.total - cells.count(usual.shapes) > max(1, _TYPO_SHARE * cells.total):
        return
    if name == roles.target:
        otherwise = "pass --task classification if these are classes"
    elif usual is Number:
        otherwise = "name the column in --numeric (such cells become blanks) or --categorical"
    else:
        otherwise = "name the column in --categorical or --ignore"
    raise SnugfitError(
        f"Column {name!r} of {table.source} holds {usual.kind}s, but has "
        f"{cells.first_besides(usual.shapes)}. Mend or empty the cell, or {otherwise}."
    )
