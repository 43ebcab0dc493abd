"""Decides which columns a model uses and how, and says so in a note on each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from snugfit.data.entities import MANY_VALUES, acts_as_code, is_named_like_identifier
from snugfit.data.features import Features, Input, as_text
from snugfit.data.ngrams import vocabulary, words_per_cell
from snugfit.data.read.frames import sparse_width
from snugfit.data.read.schema import Column, Roles
from snugfit.data.read.text import as_number
from snugfit.data.target_encoding import FEW_VALUES
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError, counted
from snugfit.records.summary import ColumnNote

_WORDS_OF_TEXT = 3
"""With so many words in a cell, and most cells different, a column is free text."""


@dataclass(frozen=True)
class Screening:
    features: Features
    notes: list[ColumnNote]


@dataclass(frozen=True)
class _Profile:
    column: Column
    filled: int
    blanks: int
    distinct: int
    low: float = 0.0
    high: float = 0.0
    whole: bool = False
    rising: bool = False
    usual: tuple[float, float] | None = None


def screen(
    frame: pl.DataFrame,
    columns: Sequence[Column],
    roles: Roles,
    identifiers: Collection[str],
    sample: pl.DataFrame,
    rows: Ints | slice = slice(None),
) -> Screening:
    """Decide which columns to use, and how, from these `rows`, none of which is a test row.

    `identifiers` name the groups. `sample` has unrelated rows in random order, with the target.
    """
    inputs, notes = [], []
    for column in columns:
        profile = _profile(column, values := frame.get_column(column.name)[rows])
        one = Input(column, profile.blanks > 0, (), profile.low, profile.high, usual=profile.usual)
        kind: str = column.kind
        reason = _reason_to_leave_out(profile, roles, is_alone=len(columns) == 1)
        if column.name in identifiers:
            reason = "it groups the rows"
        elif width := sparse_width(column.name):
            one, kind, reason = replace(one, sparse_width=width), "sparse", None
        elif _is_text(profile, roles, values):
            one, kind = replace(one, ngrams=vocabulary(values)), "text"
            reason = None if one.ngrams else "no word repeats"
        elif not reason and (kind == "category" or _is_code(profile, roles, sample)):
            one, kind = replace(one, categories=_categories(as_text(values))), "category"
        inputs += [] if reason else [one]
        treatment = f"left out: {reason}" if reason else _treatment(profile, one)
        notes.append(ColumnNote(column.name, kind, not reason, treatment))
    notes += [ColumnNote(name, "ignored", False, "left out: --ignore") for name in roles.ignore]
    return Screening(Features(tuple(inputs)), notes)


def require_inputs(screening: Screening) -> None:
    if not screening.features.inputs:
        reasons = "; ".join(f"{note.name!r} was {note.treatment}" for note in screening.notes[:5])
        raise SnugfitError(
            f"A study needs a column to learn from, and none is left. {reasons or 'Add one'}."
        )


def _profile(column: Column, values: pl.Series) -> _Profile:
    profile = _Profile(
        column, values.count(), values.null_count(), values.n_unique() - values.has_nulls()
    )
    if column.kind == "category" or not profile.filled:
        return profile
    numbers = as_number(values).drop_nulls().to_numpy()
    whole, rising = bool((numbers == np.rint(numbers)).all()), bool((np.diff(numbers) > 0).all())
    low, lower, upper, high = np.quantile(numbers, [0, 0.05, 0.95, 1], method="nearest").tolist()
    return replace(profile, low=low, high=high, whole=whole, rising=rising, usual=(lower, upper))


def _reason_to_leave_out(profile: _Profile, roles: Roles, is_alone: bool) -> str | None:
    name, kind = profile.column.name, profile.column.kind
    if name in (roles.weight, roles.group):
        return "it weights the rows" if name == roles.weight else "it groups the rows"
    if profile.distinct + (profile.blanks > 0) < 2:
        return "it holds one value" if profile.filled else "it is empty"
    if kind == "category" and profile.distinct == profile.filled and not profile.blanks:
        return "no value repeats"
    if name in (*roles.numeric, *roles.categorical, roles.time):
        return None
    if kind == "category" and profile.distinct > max(0.9 * profile.filled, MANY_VALUES):
        return "an identifier (--text reads its words), since hardly any value repeats"
    if kind == "number" and not is_alone and _counts_rows(profile):
        return "it numbers the rows (--numeric keeps it)"
    return None


def _counts_rows(profile: _Profile) -> bool:
    """Whole numbers that never repeat, and count up in file order or are called an identifier."""
    if not profile.whole or profile.blanks or profile.distinct < profile.filled:
        return False
    dense = profile.high - profile.low < 2 * profile.filled
    is_year = profile.low > 1500 and profile.high < 2200
    return is_named_like_identifier(profile.column.name) or (
        dense and profile.rising and not is_year
    )


def _is_text(profile: _Profile, roles: Roles, values: pl.Series) -> bool:
    name = profile.column.name
    if profile.column.kind != "category" or name in (*roles.categorical, roles.group):
        return False
    if name in roles.text:
        return True
    is_varied = profile.distinct > max(MANY_VALUES, 0.1 * profile.filled)
    return is_varied and words_per_cell(values) >= (
        _WORDS_OF_TEXT if profile.distinct > 0.5 * profile.filled else 2 * _WORDS_OF_TEXT
    )


def _is_code(profile: _Profile, roles: Roles, sample: pl.DataFrame) -> bool:
    """Whether a number is a category as well, as a shop's or a diagnosis's is."""
    name = profile.column.name
    if profile.column.kind != "number" or name in (*roles.numeric, roles.time):
        return False
    if not profile.whole or not MANY_VALUES <= profile.distinct <= 0.9 * profile.filled:
        return False
    has_classes = roles.task == "classification"
    return is_named_like_identifier(name) or acts_as_code(
        sample[name], sample[roles.target], has_classes
    )


def _categories(values: pl.Series) -> tuple[str, ...]:
    """The values that repeat, sorted."""
    return tuple(values.filter(values.is_duplicated()).drop_nulls().unique().sort())


def _treatment(profile: _Profile, one: Input) -> str:
    kind, values = profile.column.kind, counted(len(one.categories), "value")
    if one.is_bag:
        terms = (
            counted(len(one.ngrams), "word and character n-gram") if one.ngrams else "its columns"
        )
        return f"{terms}, and their effect on the target"
    treatment = {
        "number": "centred on the median, scaled and softly clipped",
        "boolean": "two values",
        "date": "a trend, and the time of year, week and day",
        "category": f"one-hot, {values}",
    }["category" if one.is_listed else kind]
    if len(one.categories) > FEW_VALUES:
        treatment = f"{values}, each with its effect on the target"
    if one.is_listed and (rare := profile.distinct - len(one.categories)):
        treatment += f", and {counted(rare, 'lone value')} pooled"
    if one.is_listed and kind == "number":
        treatment += "; a number as well (--numeric makes it that alone)"
    return treatment + (f"; {counted(profile.blanks, 'blank')} flagged" if profile.blanks else "")
