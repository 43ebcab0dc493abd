"""Periods such as 2015Q1, 2021-03, Mar-21 or FY1975. Each stands for its first day."""

import re
from datetime import datetime

import polars as pl

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
MONTHS = {
    name[:letters]: str(month)
    for month, name in enumerate(_MONTH_NAMES, 1)
    for letters in (3, 4, 9)
}
_YEAR = "(?P<year>[0-9]{4})"
_SHORT_YEARS_FROM = 1940
_FORMS = (
    f"{_YEAR}[- ]?q(?P<quarter>[1-4])",
    f"q(?P<quarter>[1-4])[-/ ]{_YEAR}",
    f"{_YEAR}[-/m](?P<month>0[1-9]|1[0-2])",
    f"(?P<month>0[1-9]|1[0-2])/{_YEAR}",
    f"(?P<month>{'|'.join(MONTHS)})[- ]{_YEAR}",
    f"(?P<month>{'|'.join(MONTHS)})-(?P<yy>[0-9]{{2}})",
    f"fy ?{_YEAR}",
    f"{_YEAR}-?w(?P<week>[0-5][0-9])",
    # pandas writes a week as its first and last day.
    f"{_YEAR}-(?P<month>[0-9]{{2}})-(?P<day>[0-9]{{2}})/[-0-9]{{10}}",
)
_ANY_FORM = f"(?i)^(?:{re.sub(r'[?]P<[a-z]+>', '?:', '|'.join(_FORMS))})$"
LIKELY_YEARS = (1700, 2099)
"""Outside these, a text such as 1234-05 is a code, unless its column is known to hold dates."""


def first_day(text: str) -> datetime | None:
    """The start of a period, or None for other text. Every year starts in January."""
    found = next(filter(None, (re.fullmatch(form, text.lower()) for form in _FORMS)), None)
    if not found:
        return None
    parts = {name: int(MONTHS.get(part, part)) for name, part in found.groupdict().items()}
    if "yy" in parts:
        parts["year"] = _SHORT_YEARS_FROM + (parts["yy"] - _SHORT_YEARS_FROM) % 100
    try:
        if "week" in parts:
            return datetime.fromisocalendar(parts["year"], parts["week"], 1)
        month = parts.get("month", 3 * parts.get("quarter", 1) - 2)
        return datetime(parts["year"], month, parts.get("day", 1))
    except ValueError:  # Such as week 53 of a year that has 52.
        return None


def parse_periods(text: pl.Series) -> pl.Series:
    """`first_day` of each text. A column has few periods, so each is worked out once."""
    periods = text.filter(text.str.contains(_ANY_FORM)).unique()
    if periods.is_empty():  # The usual case, in which the lookup below would only cost time.
        return pl.Series(text.name, dtype=pl.Datetime("us")).clear(len(text))
    days = pl.Series(list(map(first_day, periods)), dtype=pl.Datetime("us"))
    return text.replace_strict(periods, days, default=None, return_dtype=days.dtype)


def may_be_season(days: pl.Series, text: pl.Series) -> pl.Series:
    """Which of the parsed periods could also be two years in a row, as 2010-11 could."""
    is_next_year = days.dt.month() == days.dt.year() % 100 + 1
    return is_next_year & text.str.contains("^[0-9]{4}[-/][0-9]{2}$")
