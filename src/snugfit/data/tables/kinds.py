"""Deciding each column's kind from all of its cells and from what the user said."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from snugfit.data.tables.cells import TEXT_DTYPES, Cells
from snugfit.data.tables.census import DATES, NUMBERS, Shape, Tally
from snugfit.data.tables.schema import Column, Kind, Roles
from snugfit.data.tables.styles import Evidence
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.summary import Notice

_FAMILIES: dict[Kind, tuple[Shape, ...]] = {"number": NUMBERS, "date": DATES, "boolean": ("truth",)}
_DATE_NAME = re.compile("date|datum|fecha|day|when|time|created", re.IGNORECASE)
_SERIAL_DATES = (18_000, 55_000)  # From 1949 to 2050.
_TYPO_SHARE = 0.05
"""Up to this share of text among numbers or dates is a mistake; more is a column of text."""


def native_kind(dtype: pl.DataType) -> Kind | None:
    if dtype.is_numeric() or dtype == pl.Duration:
        return "number"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    return "boolean" if dtype == pl.Boolean else None


def decide_all(
    cells: Cells, evidence: Evidence, roles: Roles, named: Sequence[str]
) -> tuple[list[Column], list[Notice]]:
    """The columns in use, the target among them. `named` are those that the user gave a role."""
    unnamed = [name for name in cells.unnamed if name not in named]
    declared = [name for name in cells.categorical if name not in named]
    roles = replace(roles, categorical=(*roles.categorical, *declared))
    left_out = {*roles.ignore, *unnamed}
    columns = [decide(name, evidence, roles) for name in cells.names if name not in left_out]
    asked = {*roles.categorical, roles.group, roles.target if roles.task else None}
    notices = [
        notice
        for column in columns
        if column.name not in asked
        for notice in _remarks(column, evidence.tallies[column.name])
    ]
    if unnamed:
        message = f"Left out {listing(unnamed)} of {cells.source}, for want of a header."
        notices.append(Notice("unnamed-column", message))
    return columns, notices


def decide(name: str, evidence: Evidence, roles: Roles) -> Column:
    tally = evidence.tallies[name]
    if name in roles.numeric:
        return evidence.styled(
            Column(name, "number", lenient=name not in (roles.weight, roles.time))
        )
    if name == roles.weight or (name == roles.target and roles.task == "regression"):
        return evidence.styled(Column(name, "number"))
    if name in roles.categorical or name == roles.group:
        return _category(name, tally)
    kind = native_kind(tally.dtype) or _text_kind(tally)
    if name == roles.time and kind != "date":
        numbers = kind == "number" or tally.count(NUMBERS) > tally.count(DATES)
        return evidence.styled(Column(name, "number" if numbers else "date"))
    if kind != "category":
        return evidence.styled(Column(name, kind))
    if name != roles.target or roles.task is None:
        _refuse_typo(name, evidence, roles)
    return _category(name, tally)


def serial_dates(frame: pl.DataFrame) -> list[Notice]:
    """A spreadsheet that loses a column's date format shows the days since 1900."""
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


def _remarks(column: Column, tally: Tally) -> list[Notice]:
    """What the user might not expect about a kind that was not asked for."""
    name = column.name
    if column.unit:
        how = "as shares, so 50% is 0.5" if column.unit == "%" else f"without its {column.unit}"
        return [Notice("unit", f"Column {name!r} was read {how}.")]
    if column.kind == "category" and tally.total and (family := _majority(tally)):
        option = ", or name it in --numeric to read them as blanks" if family == "number" else ""
        message = (
            f"Column {name!r} is mostly {family}s, but was read as categories because of cells "
            f"such as {tally.first_besides(_FAMILIES[family])}. Mend or empty those cells"
            f"{option}."
        )
        return [Notice("mixed-column", message)]
    return []


def _text_kind(tally: Tally) -> Kind:
    if tally.dtype not in (*TEXT_DTYPES, pl.Null) or _is_code(tally):
        return "category"
    if tally.named_blanks and tally.count(_FAMILIES["boolean"]) == tally.total:
        return "category"
    if not tally.total:
        return "empty"
    return next((k for k, s in _FAMILIES.items() if tally.count(s) == tally.total), "category")


def _is_code(tally: Tally) -> bool:
    return "code" in tally.counts and tally.count(NUMBERS) == tally.count(("code", "whole"))


def _category(name: str, tally: Tally) -> Column:
    coded = tally.dtype.is_numeric() or 0 < tally.count(NUMBERS) == tally.total
    fixed = coded and _is_code(tally) and len(tally.lengths) == 1
    return Column(name, "category", coded=coded, digits=min(tally.lengths) if fixed else 0)


def _majority(tally: Tally) -> Kind | None:
    """The kind that most but not all cells have, if that is numbers or dates."""
    kinds: tuple[Kind, ...] = () if _is_code(tally) else ("number", "date")
    return next((k for k in kinds if 0.5 < tally.count(_FAMILIES[k]) / tally.total < 1), None)


def _refuse_typo(name: str, evidence: Evidence, roles: Roles) -> None:
    tally = evidence.tallies[name]
    family = _majority(tally) if tally.total else None
    if family is None:
        return
    if tally.total - tally.count(_FAMILIES[family]) > max(1, _TYPO_SHARE * tally.total):
        return
    if name == roles.target:
        otherwise = "pass --task classification if these are classes"
    elif family == "number":
        otherwise = "name the column in --numeric (such cells become blanks) or --categorical"
    else:
        otherwise = "name the column in --categorical or --ignore"
    raise SnugfitError(
        f"Column {name!r} of {evidence.source} holds {family}s, but has "
        f"{tally.first_besides(_FAMILIES[family])}. Mend or empty the cell, or {otherwise}."
    )
