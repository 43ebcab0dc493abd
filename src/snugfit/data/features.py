"""Typed columns as one matrix of numbers, which every fold's encoder then learns from.

A number or boolean is one feature, a date is several, and a category is the position of its value
in a sorted list. Blanks are NaN. Nothing here is scaled: that is learned per fold.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from snugfit.data.read.schema import Column, Roles
from snugfit.data.read.text import is_slip, spelling_key
from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.errors import SnugfitError, counted
from snugfit.records.summary import ColumnNote, Notice

UNLISTED = -1.0
"""The feature of a category that is not in the list."""
FAR = 3.0
"""A value is far outside the training range when it lies this many ranges beyond an end."""

_DAY = 86_400e6
_CYCLES_IN_DAYS = (365.2425, 7.0, 1.0)
_DATE_FEATURES = 1 + 2 * len(_CYCLES_IN_DAYS)
_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Input:
    """A column that the model uses, and what the rows that it was fitted on held."""

    column: Column
    had_blanks: bool
    categories: tuple[str, ...] = ()
    low: float = 0.0
    high: float = 0.0

    @property
    def width(self) -> int:
        return _DATE_FEATURES if self.column.kind == "date" else 1


@dataclass(frozen=True)
class Features:
    inputs: tuple[Input, ...]

    @property
    def owners(self) -> Ints:
        """For each feature, the position of its input."""
        return np.repeat(np.arange(len(self.inputs)), [one.width for one in self.inputs])

    @property
    def is_category(self) -> Mask:
        return np.array([one.column.kind == "category" for one in self.inputs])[self.owners]

    def matrix(self, frame: pl.DataFrame) -> Floats:
        """`[rows, features]`"""
        matrix = np.empty((frame.height, len(self.owners)))
        listed = [one for one in self.inputs if one.column.kind == "category"]
        for at, one in zip(np.flatnonzero(self.is_category), listed, strict=True):
            matrix[:, at] = _positions(one.categories, frame[one.column.name]).to_numpy()
        parts = [part for one in self.inputs for part in _numbers_of(one.column)]
        named = [part.alias(str(at)) for at, part in enumerate(parts)]
        numbers, step = ~self.is_category, max(1, _CELLS_AT_ONCE // matrix.shape[1])
        for start in range(0, frame.height if parts else 0, step):
            matrix[start : start + step, numbers] = (
                frame.slice(start, step).select(named).to_numpy()
            )
        return matrix

    def surprises(self, matrix: Floats) -> Ints:
        """`[3, inputs]`: counts of new blanks, unlisted categories and far values."""
        values = matrix[:, np.searchsorted(self.owners, np.arange(len(self.inputs)))]
        low, high = np.array([(one.low, one.high) for one in self.inputs]).T
        listed = np.array([one.column.kind == "category" for one in self.inputs])
        far = np.maximum(low - values, values - high) > FAR * (high - low)
        new_blanks = np.isnan(values) & [not one.had_blanks for one in self.inputs]
        found = (new_blanks, (values == UNLISTED) & listed, far & ~listed)
        return np.array([kind.sum(axis=0) for kind in found])

    def notices(self, surprises: Ints) -> Iterator[Notice]:
        for one, (blank, unlisted, far) in zip(self.inputs, surprises.T.tolist(), strict=True):
            column = f"Column {one.column.name!r}"
            if blank:
                yield Notice(
                    "new-blanks",
                    f"{column} is blank in {counted(blank, 'row')}, and never was in training. "
                    "Those rows were predicted without it.",
                )
            if unlisted:
                yield Notice(
                    "new-categories",
                    f"{column} has, in {counted(unlisted, 'row')}, a category that was new or "
                    "rare in training. Those rows were predicted as 'any other value'.",
                )
            if far:
                yield Notice(
                    "far-values",
                    f"{column} is far outside its training range in {counted(far, 'row')}. "
                    "Such values are clipped; check their unit.",
                )


def as_number(column: Column) -> pl.Expr:
    """A number or boolean as a float, and a date as days since 1970."""
    values = pl.col(column.name)
    return values.dt.epoch("us") / _DAY if column.kind == "date" else values.cast(pl.Float64)


def _numbers_of(column: Column) -> list[pl.Expr]:
    if column.kind == "category":
        return []
    number = as_number(column)
    if column.kind != "date":
        return [number]
    angles = [number % days * (math.tau / days) for days in _CYCLES_IN_DAYS]
    # Rounded, so that dates a whole cycle apart give a constant, not magnified rounding error.
    return [number, *(wave.round(6) for angle in angles for wave in (angle.sin(), angle.cos()))]


def _positions(categories: tuple[str, ...], values: pl.Series) -> pl.Series:
    """`PARIS` finds a listed `Paris`, as it would have been merged with it in training."""
    listed, distinct = pl.Series(categories, dtype=pl.String), values.drop_nulls().unique()
    exact = {text: float(at) for at, text in enumerate(categories)}
    alike = dict(zip(spelling_key(listed), exact.values(), strict=True))
    found = [
        exact.get(text, alike.get(key, UNLISTED) if is_slip([text]) else UNLISTED)
        for text, key in zip(distinct, spelling_key(distinct), strict=True)
    ]
    return values.replace_strict(distinct, found, default=None, return_dtype=pl.Float64)


MOST_CATEGORIES = 128
"""A column's commonest values get an input each; the rest are pooled, as all zeros."""
_MANY_VALUES = 20
_PEOPLE = "account|client|customer|device|household|member|patient|person|student|subject|user"
_IDENTIFIER = re.compile(rf"(.* )?(id|uuid|guid)( .*)?|({_PEOPLE}) ?(id|no|nr|number|code|key)?")


@dataclass(frozen=True)
class Screening:
    features: Features
    notes: list[ColumnNote]
    notices: list[Notice]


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

    @property
    def named_like_identifier(self) -> bool:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", self.column.name)
        return bool(_IDENTIFIER.fullmatch(words.strip().lower()))


def screen(frame: pl.DataFrame, columns: Sequence[Column], roles: Roles) -> Screening:
    """Decide from the rows of `frame`, which must hold no test rows."""
    inputs, notes, notices = [], [], []
    for profile in _profiles(frame, columns):
        column = profile.column
        reason = _reason_to_leave_out(profile, roles, is_alone=len(columns) == 1)
        if _repeats_like_identifier(profile, roles):
            notices.append(_group_notice(profile, used=not reason))
        if not reason:
            listed = _categories(frame[column.name]) if column.kind == "category" else ()
            inputs.append(Input(column, profile.blanks > 0, listed, profile.low, profile.high))
        treatment = f"left out: {reason}" if reason else _treatment(profile, inputs[-1])
        notes.append(ColumnNote(column.name, column.kind, not reason, treatment))
    notes += [ColumnNote(name, "ignored", False, "left out: --ignore") for name in roles.ignore]
    return Screening(Features(tuple(inputs)), notes, notices)


def require_inputs(screening: Screening) -> None:
    if not screening.features.inputs:
        reasons = "; ".join(f"{note.name!r} was {note.treatment}" for note in screening.notes[:5])
        raise SnugfitError(
            f"A study needs a column to learn from, and none is left. {reasons or 'Add one'}."
        )


def _profiles(frame: pl.DataFrame, columns: Sequence[Column]) -> list[_Profile]:
    def figures(column: Column) -> pl.Expr:
        raw = pl.col(column.name)
        parts = {"filled": raw.count(), "blanks": raw.null_count()}
        parts["distinct"] = raw.n_unique() - raw.has_nulls()
        if column.kind != "category":
            number = as_number(column)
            parts |= {"low": number.min(), "high": number.max()}
            parts |= {"whole": (number % 1 == 0).all(), "rising": (number.diff() > 0).all()}
        return pl.struct(part.alias(name) for name, part in parts.items()).alias(column.name)

    found = frame.select(map(figures, columns)).row(0) if columns else ()
    return [_Profile(column, **row) for column, row in zip(columns, found, strict=True)]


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
    if kind == "category" and profile.distinct > max(0.9 * profile.filled, _MANY_VALUES):
        return "free text or an identifier, since hardly any value repeats"
    if kind == "number" and not is_alone and _counts_rows(profile):
        return "it numbers the rows (--numeric keeps it)"
    if profile.named_like_identifier and _repeats_like_identifier(profile, roles):
        return "it looks like an identifier (see --group; --categorical keeps it)"
    return None


def _counts_rows(profile: _Profile) -> bool:
    """Whole numbers that never repeat, and either leave few gaps or are called an identifier."""
    if not profile.whole or profile.blanks or profile.distinct < profile.filled:
        return False
    dense = profile.high - profile.low < 2 * profile.filled
    is_year = profile.low > 1500 and profile.high < 2200
    # Among a few rows, measurements can be dense and all different by chance.
    unlikely = profile.rising or profile.filled >= _MANY_VALUES
    return profile.named_like_identifier or (dense and unlikely and not is_year)


def _repeats_like_identifier(profile: _Profile, roles: Roles) -> bool:
    column = profile.column
    if roles.group or column.name in (*roles.numeric, *roles.categorical, roles.weight, roles.time):
        return False
    if not _MANY_VALUES <= profile.distinct <= 0.9 * profile.filled:
        return False
    if profile.named_like_identifier:
        return column.kind == "category" or profile.whole
    return column.kind == "category" and profile.distinct >= 0.04 * profile.filled


def _group_notice(profile: _Profile, used: bool) -> Notice:
    name = profile.column.name
    return Notice(
        "repeating-identifier",
        f"Column {name!r} looks like an identifier that repeats: {profile.distinct:,} values in "
        f"{profile.filled:,} rows. It is {'used as a category' if used else 'left out'}. If rows "
        f"with one value belong together, pass --group {name!r}, or every score will flatter.",
    )


def _categories(values: pl.Series) -> tuple[str, ...]:
    counts = values.drop_nulls().alias("value").value_counts(name="rows").filter(pl.col("rows") > 1)
    commonest = counts.sort("rows", "value", descending=[True, False]).head(MOST_CATEGORIES)
    return tuple(commonest["value"].sort())


def _treatment(profile: _Profile, one: Input) -> str:
    treatment = {
        "number": "centred on the median, scaled and softly clipped",
        "boolean": "two values",
        "date": "a trend, and the time of year, week and day",
        "category": f"one-hot, {counted(len(one.categories), 'value')}",
    }[profile.column.kind]
    if profile.column.kind == "category" and (rare := profile.distinct - len(one.categories)):
        treatment += f", and {counted(rare, 'rarer value')} pooled"
    return treatment + (f"; {counted(profile.blanks, 'blank')} flagged" if profile.blanks else "")
