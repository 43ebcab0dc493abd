"""Decides which columns a model uses and how, and says so in a note on each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import asdict

from snugfit.data.columns.base import Column
from snugfit.data.columns.category import Category
from snugfit.data.columns.code import Code
from snugfit.data.columns.number import Number
from snugfit.data.columns.text import Text, is_free_text
from snugfit.data.dependence.keys import MANY_VALUES, acts_as_code, is_named_like_identifier
from snugfit.data.dependence.points import as_goals
from snugfit.data.features import Features
from snugfit.data.read.schema import Roles
from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import SnugfitError, counted
from snugfit.records.summary import ColumnNote


@dataclass(frozen=True)
class Screening:
    features: Features
    notes: list[ColumnNote]


@dataclass(frozen=True)
class _Candidate:
    """A column with its values, and how many of those are filled, blank and distinct."""

    column: Column
    values: pl.Series
    filled: int
    blanks: int
    distinct: int

    @property
    def is_whole_number(self) -> bool:
        if not isinstance(self.column, Number):
            return False
        numbers = self.values.drop_nulls().to_numpy()
        return bool((numbers == np.rint(numbers)).all())


def screen(
    frame: pl.DataFrame,
    columns: Sequence[Column],
    roles: Roles,
    sample: pl.DataFrame,
    rows: Ints,
    key: str | None,
    left_out: Collection[str],
) -> Screening:
    """Decide which columns to use, and how, from these `rows`, none of which is a test row.

    `sample` has unrelated rows in random order, with the target. `key` names the entities, and
    `left_out` are columns that name them but that the model cannot use.
    """
    goals = as_goals(sample[roles.target], roles.task == "classification")
    inputs: list[Any] = []
    notes = []
    for column in columns:
        values = frame.get_column(column.name)[rows]
        blanks, distinct = values.null_count(), values.n_unique() - values.has_nulls()
        one = _Candidate(column, values, values.count(), blanks, distinct)
        reason = _reason_to_leave_out(one, roles, is_alone=len(columns) == 1)
        if _is_text(one, roles):
            column = text = Text(**asdict(column)).fitted(values)
            reason = None if text.ngrams else "no word repeats"
        elif column.name in left_out:
            reason = "it groups the rows"
        elif not reason:
            is_code = _is_code(one, roles, column.name == key, sample, goals)
            column = (Code(**asdict(column)) if is_code else column).fitted(values)
        inputs += [] if reason else [column]
        notes.append(_note(column, one, reason))
    notes += [_left_out(name, "ignored", "--ignore") for name in roles.ignore]
    return Screening(Features(tuple(inputs)), notes)


def require_inputs(screening: Screening) -> None:
    if not screening.features.inputs:
        reasons = "; ".join(f"{note.name!r} was {note.treatment}" for note in screening.notes[:5])
        raise SnugfitError(
            f"A study needs a column to learn from, and none is left. {reasons or 'Add one'}."
        )


def _left_out(name: str, kind: str, reason: str) -> ColumnNote:
    return ColumnNote(name, kind, False, f"left out: {reason}", reason)


def _note(column: Column, one: _Candidate, reason: str | None) -> ColumnNote:
    if reason:
        return _left_out(column.name, column.kind, reason)
    treatment = column.treatment()
    if one.blanks and not column.is_bag:
        treatment += f"; {counted(one.blanks, 'blank')} flagged"
    return ColumnNote(column.name, "category" if column.is_listed else column.kind, True, treatment)


def _reason_to_leave_out(one: _Candidate, roles: Roles, is_alone: bool) -> str | None:
    name, is_category = one.column.name, isinstance(one.column, Category)
    if name in (roles.weight, roles.group):
        return "it weights the rows" if name == roles.weight else "it groups the rows"
    if one.distinct + (one.blanks > 0) < 2 and not one.column.is_bag:
        return "it holds one value" if one.filled else "it is empty"
    never_repeats = one.distinct == one.filled and not one.blanks
    if is_category and never_repeats:
        return "no value repeats"
    if name in (*roles.numeric, *roles.categorical, roles.time):
        return None
    if is_category and one.distinct > max(0.9 * one.filled, MANY_VALUES):
        return "an identifier (--text reads its words), since hardly any value repeats"
    if never_repeats and not is_alone and one.is_whole_number and _counts_rows(one):
        return "it numbers the rows (--numeric keeps it)"
    return None


def _counts_rows(one: _Candidate) -> bool:
    """Whether distinct whole numbers count up in file order, or are named like an identifier."""
    numbers = one.values.to_numpy()
    counts_up = (np.diff(numbers) > 0).all() and np.ptp(numbers) < 2 * one.filled
    are_years = numbers.min() > 1500 and numbers.max() < 2200
    return is_named_like_identifier(one.column.name) or bool(counts_up and not are_years)


def _is_text(one: _Candidate, roles: Roles) -> bool:
    name = one.column.name
    if not isinstance(one.column, Category) or name in (*roles.categorical, roles.group):
        return False
    return name in roles.text or is_free_text(one.values)


def _is_code(
    one: _Candidate, roles: Roles, is_key: bool, sample: pl.DataFrame, goals: Floats
) -> bool:
    """Whether a number is a category as well."""
    name = one.column.name
    if name in (*roles.numeric, roles.time) or not one.is_whole_number:
        return False
    return is_key or (
        MANY_VALUES <= one.distinct <= 0.9 * one.filled
        and (is_named_like_identifier(name) or acts_as_code(sample[name], goals))
    )
