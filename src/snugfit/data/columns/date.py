"""Dates such as 2024-01-31 or 1/31/24 9:30 PM or Jan 31, 2024, periods, and times of day."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from msgspec.structs import replace

from snugfit.data.columns.base import Column
from snugfit.data.columns.number import parse_durations
from snugfit.data.columns.periods import (
    LIKELY_YEARS,
    MONTHS,
    first_day,
    may_be_season,
    parse_periods,
)
from snugfit.data.columns.profile import (
    DATES,
    ORDERS,
    PERIODS,
    ColumnProfile,
    Shape,
    Style,
    TableProfile,
)
from snugfit.data.columns.values import DAY_SECONDS, NotPlain, builtin, filled_text
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.records.summary import Notice

if TYPE_CHECKING:
    from snugfit.data.tracing import Traced

BIRTH = re.compile(r"birth|born|dob(\b|_)|b_?day|geb(urt|oren)|naissance|nacimiento|nascita", re.I)
_YEARS_AHEAD = 2
_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(days=1)
YEAR = 365.2425
_CYCLES = np.repeat([YEAR, 7.0, 1.0], 2)[:, None]
_PHASES = np.tile([0, math.pi / 2], 3)[:, None]
_CALENDAR_CATEGORIES = 3

_DATE = r"""(?x)^
    (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?
    (?<first>[0-9]{1,4}|[a-z]{3,9}) (?:st|nd|rd|th)? (?<mark>[-/.\s]) \s?
    (?<second>[0-9]{1,2}|[a-z]{3,9}) (?:st|nd|rd|th)? [-/.,\s]{1,2}
    (?<third>[0-9]{1,4})
    (?:
        [t,\s]+ (?<hour>[01]?[0-9]|2[0-3]) : (?<minute>[0-5][0-9])
        (?: : (?<seconds>[0-5][0-9](?:[.,][0-9]+)?) )?
        \s* (?<half>[ap]m)? \s* (?:z|utc|gmt)?
        (?: (?<zone_sign>[-+]) (?<zone_hour>[0-9]{2}) :? (?<zone_minute>[0-9]{2})? )?
    )?
$"""
_SERIAL_1970 = 25_569
_ISO = "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"
# A version such as 1.2.10 is no date, though 01.02.10 is one.
_VERSION = r"^(?:[0-9]\.[0-9]{1,2}|[0-9]{2}\.[0-9])\.[0-9]{2}$"
_SERIAL = re.compile(r"[1-9][0-9]{4}(\.[0-9]+)?")
_ISO_IN_CELL = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")
_ISO_IN_ONNX = (
    "([0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[1-3][0-9])"
    r"([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?(Z|\+00:?00)?)?)?"
)


class Date(Column, frozen=True):
    """Its features are the days since 1970 in UTC, their cycles, and perhaps the calendar's."""

    kind = "date"
    shapes = DATES
    wanted = "dates such as 2024-01-31"
    sides = ("earlier", "later")

    style: Style | None = None
    first_year: int = 1969
    """A year of two digits is one of the hundred from here on."""
    has_calendar: bool = False
    """Whether the calendar's days are categories, by which holidays can be learned."""
    is_held: bool = False
    """Whether later dates than the training rows' get the trend of the last of those."""

    @property
    def derived_count(self) -> int:
        return len(_CYCLES) + _CALENDAR_CATEGORIES * self.has_calendar

    @property
    def is_category(self) -> list[bool]:
        return [at > len(_CYCLES) for at in range(self.width)]

    @classmethod
    def shape_tests(cls, text: pl.Series) -> dict[Shape, pl.Series]:
        tests: dict[Shape, pl.Series] = {}
        may_be_date = text.str.to_lowercase().str.contains(_DATE) & ~text.str.contains(_VERSION)
        if may_be_date.any():
            day_first, month_first = (_parse_dates(text.set(~may_be_date, None), o) for o in ORDERS)
            tests |= {"date": day_first == month_first, "either-first": day_first != month_first}
            tests |= {
                "day-first": day_first.is_not_null(),
                "month-first": month_first.is_not_null(),
            }
        if (starts := parse_periods(text)).count():
            likely = starts.dt.year().is_between(*LIKELY_YEARS)
            tests |= {"month-or-season": likely & may_be_season(starts, text), "period": likely}
        if text.str.contains(":", literal=True).any():
            tests["clock"] = _parse_times_of_day(text).is_not_null()
            tests["duration"] = parse_durations(text).is_not_null()  # Too long for a time of day.
        return tests

    @classmethod
    def suits(cls, cells: ColumnProfile) -> bool:
        if cells.dtype in (pl.Date, pl.Datetime, pl.Time) or cells.holds_only(["clock"]):
            return True
        if cells.holds_only(PERIODS):
            return "period" in cells.counts
        # Among dates, a spreadsheet shows a cell that has lost its format as a serial number.
        strays = [cell.text for shape, cell in cells.firsts.items() if shape not in DATES]
        return cells.count(DATES) > 0 and all(map(_SERIAL.fullmatch, strays))

    def styled(self, table: TableProfile) -> Self:
        cells = table.columns[self.name]
        order = table.proven_style(self.name, ORDERS) or self.style
        if order is None and (doubtful := cells.firsts.get("either-first")):
            raise SnugfitError(
                f"Column {self.name!r} of {table.source} has {doubtful}, and nothing shows "
                "whether the day or the month comes first. Write its dates as 2024-01-31, or "
                "leave it out."
            )
        return replace(self, style=order, first_year=self._first_year(sorted(cells.short_years)))

    def restyled(self, table: TableProfile) -> Self:
        now, middle = self.styled(table), round(1970 + (self.low + self.high) / 2 / 365.25)
        return replace(now, first_year=middle - 50) if self.low or self.high else now

    def is_settled(self, cells: ColumnProfile) -> bool:
        return cells.count(ORDERS) > 0 or "either-first" not in cells.counts

    def assumptions(self, table: TableProfile) -> list[Notice]:
        doubtful = table.columns[self.name].firsts.get("either-first")
        if not doubtful or table.proven_style(self.name, ORDERS):
            return []
        message = (
            f"Column {self.name!r} has {doubtful}, which could be read in two ways. It was read "
            f"{self.style}, as in training."
        )
        return [Notice("date-order", message)]

    def cast(self, given: pl.Series) -> pl.Series | None:
        if given.dtype == pl.Time:
            given = given.cast(pl.Int64).cast(pl.Datetime("ns"))
        if isinstance(given.dtype, pl.Datetime) and given.dtype.time_zone:
            given = given.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return given.cast(pl.Datetime("us")) if given.dtype.is_temporal() else None

    def parse(self, text: pl.Series) -> pl.Series:
        values = _parse_dates(text, self.style, self.first_year)
        if values.null_count() == text.null_count():
            return values
        serial = _parse_serial_dates(text.cast(pl.Float64, strict=False))
        values = values.fill_null(parse_periods(text)).fill_null(serial)
        return values.fill_null(_parse_times_of_day(text))

    def cell_feature(self, value: Any) -> float:
        if not isinstance(value := builtin(value), date):
            if (text := filled_text(value)) is None:
                return math.nan
            value = _plain_moment(text)
        assert isinstance(value, date)
        moment = value if isinstance(value, datetime) else datetime.fromordinal(value.toordinal())
        return (moment - _EPOCH) / _DAY

    def onnx_feature(self, given: "Traced") -> Any:
        """From `2024-01-31`, with or without a time. An empty text is a blank."""
        is_iso = given.matches(_ISO_IN_ONNX)
        without_zone = given.kept_where(is_iso).split("Z", 1)[0].split("+", 1)[0]
        day, after_t = without_zone.split("T", 2)
        day, after_space = day.split(" ", 2)
        parts = *day.split("-", 3), *(after_t + after_space).split(":", 3)
        year, month, date, hours, minutes, seconds = (("0" + one).astype(float) for one in parts)
        days = _first_of_month(year, month) + date - 1
        is_valid = is_iso & (days + 1 <= _first_of_month(year, month + 1))
        zeros = is_valid.must_hold(f"{self.name} must be a date such as 2024-01-31")
        moment = days + ((hours * 60 + minutes) * 60 + seconds) / DAY_SECONDS
        return np.where(month >= 1, moment, np.nan) + zeros

    def derived(self, first: Floats) -> Floats:
        """The sine and cosine of the time of year, week and day, and then any categories."""
        angles = first % _CYCLES * (math.tau / _CYCLES) + _PHASES
        # Rounded, so that dates a whole cycle apart give a constant, not magnified rounding error.
        cycles: Floats = np.rint(np.sin(angles) * 1e6) / 1e6
        return np.concatenate([cycles, *_calendar(first)]) if self.has_calendar else cycles

    def treatment(self) -> str:
        trend = "a trend that is held at its last value" if self.is_held else "a trend"
        calendar = "; the calendar's days as categories" * self.has_calendar
        return f"{trend}, and the time of year, week and day{calendar}"

    def shown(self, feature: float) -> str:
        moment = str(np.datetime64(round(feature * 24 * 60), "m"))
        is_time_of_day = self.low >= 0 and self.high < 1
        return moment[11:] if is_time_of_day else moment[:10]

    def _first_year(self, years: list[int]) -> int:
        """The century for these two-digit years: they lie close together, and not all ahead."""
        if not years:
            return self.first_year
        last, first = max(pairwise([*years, years[0] + 100]), key=lambda gap: gap[1] - gap[0])
        length, now = (last - first) % 100, date.today().year
        latest_start = now - length if BIRTH.search(self.name) else now + _YEARS_AHEAD
        return latest_start - (latest_start - first) % 100


def _first_of_month(year: Any, month: Any) -> Any:
    """In days since 1970. Month 13 is the next January."""
    months = year * 12 + month - 3  # Years that start in March have their leap day last.
    years = np.floor(months / 12)
    leap_days = np.floor(years / 4) - np.floor(years / 100) + np.floor(years / 400)
    return years * 365 + leap_days + np.floor((months % 12 * 153 + 2) / 5) - 719_468


def _calendar(moments: Floats) -> list[Floats]:
    """Three categories, such as 25 December, November's fourth Thursday and May's last Monday.

    All days before a month's last seven share one value of the third.
    """
    days = np.floor(moments)
    day_of_year = _days_since_march(days)
    month = np.floor((day_of_year * 5 + 2) / 153)
    week = np.floor((day_of_year - np.floor((month * 153 + 2) / 5)) / 7)
    weekday_in_month = month * 7 + days % 7
    months_passed = (np.floor((_days_since_march(days + 7) * 5 + 2) / 153) - month) % 12
    return [day_of_year, weekday_in_month * 5 + week, (weekday_in_month + 1) * months_passed]


def _days_since_march(days: Floats) -> Floats:
    """From days since 1970. Counted from 1 March, a date has the same number in a leap year."""
    in_century = np.floor(((days + 719_468) * 4 + 3) % 146_097 / 4)
    in_year: Floats = np.floor((in_century * 4 + 3) % 1_461 / 4)
    return in_year


def _plain_moment(text: str) -> object:
    """The datetime of a single cell that holds an ISO date or a period."""
    with suppress(ValueError):
        if _ISO_IN_CELL.fullmatch(text):
            return builtin(datetime.fromisoformat(text))
    if moment := first_day(text):
        return moment
    raise NotPlain


def short_years(text: pl.Series) -> pl.Series:
    """The year of each date that has it as two digits."""
    parts = text.str.to_lowercase().str.extract_groups(_DATE).struct.unnest()
    is_short = (parts["third"].str.len_bytes() == 2) & ~parts["first"].str.contains("^[0-9]{4}$")
    return parts["third"].set(~is_short.fill_null(False), None)


def _parse_serial_dates(numbers: pl.Series) -> pl.Series:
    """A spreadsheet's days since 1900, from 1927 to 2173, as dates; other numbers become null."""
    days = numbers.set(~numbers.is_between(10_000, 99_999).fill_null(False), None) - _SERIAL_1970
    return ((days * DAY_SECONDS).round() * 1e6).cast(pl.Int64).cast(pl.Datetime("us"))


def _parse_times_of_day(text: pl.Series) -> pl.Series:
    """Times such as `9:15 pm` as moments of the first day of 1970; null for other text."""
    seconds = parse_durations(text.set(text.str.contains("day").fill_null(False), None))
    within = seconds.set((seconds >= DAY_SECONDS).fill_null(False), None)
    return (within * 1e6).cast(pl.Int64).cast(pl.Datetime("us"))


def _parse_dates(text: pl.Series, style: Style | None, first_year: int = 1969) -> pl.Series:
    """Naive times in UTC, or null for other text. `style` orders a date such as 01/02/2024."""
    if text.str.contains(_ISO).all():  # The usual case, and much the quickest.
        return text.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
    parts = text.str.to_lowercase().str.extract_groups(_DATE).struct.unnest()
    return parts.select(_day(style, first_year) + _time()).to_series()


def _day(style: Style | None, first_year: int) -> pl.Expr:
    first, second, third = pl.col("first"), pl.col("second"), pl.col("third")
    year_first = first.str.contains("^[0-9]{4}$")
    month_first = first.is_in(list(MONTHS))
    if style == "month-first":
        # Nobody who writes dots puts the month first.
        month_first |= ~year_first & ~second.is_in(list(MONTHS)) & (pl.col("mark") != ".")
    year = pl.when(year_first).then(first).otherwise(third)
    month = pl.when(month_first).then(first).otherwise(second).replace(MONTHS)
    day = pl.when(year_first).then(third).when(month_first).then(second).otherwise(first)
    digits, number = year.str.len_bytes(), year.cast(pl.Int32, strict=False)
    year = (
        pl.when(digits == 2)
        .then((number - first_year) % 100 + first_year)
        .when(digits == 4)
        .then(number)
    )
    text = pl.concat_str(year.cast(pl.String), month, day, separator="-")
    return text.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)


def _time() -> pl.Expr:
    def number(part: str) -> pl.Expr:
        return pl.col(part).str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)

    half = pl.col("half")
    hour = (number("hour") % 12 + 12 * (half == "pm")).fill_null(number("hour"))
    zone = number("zone_hour") * 60 + number("zone_minute")
    zone = pl.when(pl.col("zone_sign") == "-").then(-zone).otherwise(zone)
    seconds = (hour * 60 + number("minute") - zone) * 60 + number("seconds")
    return pl.duration(microseconds=(seconds * 1e6).round().cast(pl.Int64), time_unit="us")
