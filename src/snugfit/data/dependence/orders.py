"""Proposes orders in which the rows may have happened: a column of times, or the file's own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from snugfit.data.columns.date import BIRTH
from snugfit.data.columns.values import as_number
from snugfit.data.dependence.keys import MANY_VALUES, words_of
from snugfit.data.dependence.links import value_codes
from snugfit.records.arrays import Floats, Ints

_TIME_WORDS = (
    "dates?|datum|fecha|ds|dt|ts|t|(date)?time(stamp)?|epoch|unix|period|step|season|years?|yr|jahr"
    "|at|quarter|month|week|days?|hours?|minutes?|seconds?"
)
_OF_RECORD = "calendar|event|financial|fiscal|order|report|sales?|school|survey|tax|transaction"
_TIME_ALONE = re.compile(f"(({_OF_RECORD}) )?({_TIME_WORDS})")
_TIME_AMONG = re.compile(rf"\b({_TIME_WORDS})\b")
_COUNTER = re.compile(
    "(dates?|datum|fecha|ds|timestamp|period|quarter|month|week|day)( (no|num.*|index))?"
)
_DAYS_IN_MONTH = 31
_MADE = re.compile(r"buil[dt]|constr|found|establ|manufact|model|remod|renov|vintage|baujahr")
_CALENDARS = {1: (1_800, 2_100), 100: (190_001, 210_012), 10_000: (19_000_101, 21_001_231)} | {
    31_557_600 * unit: (6e8 * unit, 2.5e9 * unit) for unit in (1, 1e3, 1e6, 1e9)
}
"""How numbers write times: by the length of a year, their range. These are years, `202103`,
`20210304`, and Unix time in seconds and in finer units."""
_LONGEST_RECORD = 15
"""Times that are in no order and lie more years apart than this are taken for attributes."""
_MOST_COLUMNS, _LEAST_TIMES, _MOST_BLANKS = 3, 4, 0.4
_INTERLEAVED = 24
"""A row may resemble one so many rows on, and not the next, where several series take turns."""
_SMALLEST_BLOCK = 20
_REACHES, _FEWEST_STRETCHES, _STRETCHES_IN_BLOCK = 10, 15, 5


@dataclass(frozen=True, eq=False)
class Order:
    column: str
    times: Floats
    is_followed: bool
    """Whether the file is in this order."""


@dataclass(frozen=True, eq=False)
class Stretches:
    groups: Ints
    """For each row, its stretch of the file."""
    gap: int
    """Rows that are no further apart than this overlap, so none may train beside a held-out one."""


def propose_times(inputs: pl.DataFrame) -> list[Order]:
    """The columns that may say when a row happened, those that the file follows first.

    A date of birth or a year of building describes a row, and does not say when it was recorded.
    """
    columns = [column for column in inputs if column.dtype in (pl.Float64, pl.Datetime)]
    has_calendar = any(_TIME_AMONG.search(words_of(c.name)) and _year_length(c) for c in columns)
    found = filter(None, (_as_order(column, has_calendar) for column in columns))

    def rank(order: Order) -> tuple[bool, bool]:
        return not order.is_followed, inputs[order.column].dtype != pl.Datetime

    return sorted(found, key=rank)[:_MOST_COLUMNS]


def _as_order(column: pl.Series, has_calendar: bool) -> Order | None:
    """`has_calendar` says that the table has a year or a date, within which weeks start again."""
    name, year = words_of(column.name), _year_length(column)
    if BIRTH.search(name) or _MADE.search(name) or not (year or _TIME_AMONG.search(name)):
        return None
    times, least = as_number(column), _LEAST_TIMES if year else MANY_VALUES
    if times.null_count() > _MOST_BLANKS * len(times) or times.n_unique() < least:
        return None
    known = times.drop_nulls().to_numpy()
    if year:
        is_followed = _direction(known) > 0.5
        is_time = _is_record(known, year, name, column.dtype == pl.Datetime)
    else:
        is_followed = _direction(known) > 0.99
        starts_again = has_calendar or (name == "day" and known.max() <= _DAYS_IN_MONTH)
        is_time = bool(_COUNTER.fullmatch(name)) and not starts_again
    filled = times.fill_null(known.min()).to_numpy()
    return Order(column.name, filled, is_followed) if is_followed or is_time else None


def without_trends(frame: pl.DataFrame, orders: Sequence[Order]) -> pl.DataFrame:
    """The frame with each date as its place in the day, the week and, if years repeat, the year.

    A trend that is fitted to noise would make later rows look harder than they are.
    """
    cycles = []
    for order in orders:
        if frame.schema.get(order.column) == pl.Datetime:
            date = frame[order.column].dt
            cycles += [date.hour(), date.weekday()]
            cycles += [date.ordinal_day()] * bool(np.ptp(order.times) > 2 * 365)
    timeless = frame.drop([order.column for order in orders], strict=False)
    columns = [pl.zeros(frame.height, eager=True), *timeless, *cycles]
    return pl.DataFrame([column.alias(str(at)) for at, column in enumerate(columns)])


def propose_stretches(inputs: pl.DataFrame, target: pl.Series, points: Floats) -> Stretches | None:
    """Cuts up the file, if each row resembles the next for another reason than a sort.

    `points` stand for the file's first rows. A stretch is ten times as long as rows stay alike.
    """
    if not _reach(points):
        return None
    blocks = _sorted_blocks(inputs, target)
    sizes, head = np.bincount(blocks), blocks[: len(points)]
    if np.median(sizes[blocks]) < _SMALLEST_BLOCK:
        return None
    starts = np.cumsum(sizes) - sizes
    means = np.add.reduceat(points, starts[: head[-1] + 1]) / np.bincount(head)[:, None]
    if not (reach := _reach(points - means[head])):
        return None
    counts = np.ceil(sizes / min(_REACHES * reach, len(blocks) / _FEWEST_STRETCHES))
    if len(sizes) < _FEWEST_STRETCHES:  # Such blocks may be classes, which every fold needs.
        counts = counts.clip(_STRETCHES_IN_BLOCK)
    within = (np.arange(len(blocks)) - starts[blocks]) * counts[blocks] // sizes[blocks]
    groups = (np.cumsum(counts) - counts)[blocks] + within
    shortest = np.quantile((sizes / counts)[blocks], 0.05)
    return Stretches(groups.astype(np.int64), min(reach, int(shortest / 3)))


def _year_length(column: pl.Series) -> float | None:
    """A year's length in the unit of `as_number`, if the column holds times of the calendar."""
    numbers = as_number(column)
    low, high = numbers.min(), numbers.max()
    if not isinstance(low, float) or not isinstance(high, float):
        return None
    if column.dtype == pl.Datetime:
        return None if low >= 0 and high < 1 else 365.25  # A time of day has no date.
    return next(
        (year for year, ends in _CALENDARS.items() if ends[0] <= low <= high <= ends[1]), None
    )


def _is_record(times: Floats, year: float, name: str, is_date: bool) -> bool:
    """Whether times that are in no order look like those of a record of events."""
    first, early, middle, late = np.quantile(times / year, [0.01, 0.05, 0.5, 0.95])
    is_short, is_named = late - early < _LONGEST_RECORD, bool(_TIME_ALONE.fullmatch(name))
    if is_date:
        return bool(is_short or is_named)
    # The model years of cars for sale thin out into the past, and the years of a record do not.
    is_even = middle - first < 2.5 * (late - middle)
    is_stamp = _TIME_AMONG.search(name) and not (times % 1).any()
    return bool(is_even and (is_named or (is_short and is_stamp)))


def _direction(values: Floats | Ints, within: Ints | None = None) -> float:
    """From 0 if the values rise as often as they fall, to 1 if they go only one way."""
    steps = np.sign(np.diff(values))
    steps = steps if within is None else steps[np.diff(within) == 0]
    return float(abs(steps.sum()) / max(np.count_nonzero(steps), 1))


def _sorted_blocks(inputs: pl.DataFrame, target: pl.Series) -> Ints:
    """Numbers the runs of rows that agree in every column that the file is sorted by.

    A sort by time is what is being looked for, so it does not count.
    """
    timeless = [
        column
        for column in inputs
        if column.dtype != pl.Datetime and not _TIME_ALONE.fullmatch(words_of(column.name))
    ]
    codes = value_codes(pl.DataFrame([target, *timeless])).T.astype(np.int64)
    blocks = np.zeros(len(target), np.int64)
    while True:
        # The target may be sorted in several runs, as in a file that was put together from lists.
        keys = [_direction(codes[0], blocks) > 0.8]
        keys += [_is_sorted(values, blocks) for values in codes[1:]]
        if not any(keys):
            return blocks
        changes = np.diff(np.vstack([blocks, codes[keys]])).any(axis=0)
        blocks = np.concatenate([[0], changes.cumsum()])


def _is_sorted(values: Ints, blocks: Ints) -> bool:
    """Whether each block goes one way, or else keeps the rows of each of a few values together."""
    if _direction(values, blocks) > 0.99:
        return True
    runs = 1 + np.count_nonzero(np.diff(values))
    return bool(not blocks[-1] and 1 < runs <= values.max() + 1 and 2 * runs < len(values))


def _reach(points: Floats) -> int:
    """Over how many rows the inputs stay alike; 0 if a row is no more like the next than any."""
    centred = points - points.mean(axis=0)
    variances = np.einsum("ij,ij->j", centred, centred) + 1e-6
    spectrum = np.abs(np.fft.rfft(centred, 2 * len(points), axis=0)) ** 2
    by_lag = np.fft.irfft(spectrum / variances, axis=0)[1 : len(points)]
    if not (is_slow := by_lag[:_INTERLEAVED].max(axis=0) > 4.5 / np.sqrt(len(points))).any():
        return 0
    alike = by_lag[:, is_slow].mean(axis=1)
    peak = int(alike[:_INTERLEAVED].argmax())
    return (peak + 1) * (1 + int(np.argmax(alike[peak :: peak + 1] < 0.1 * alike[peak])))
