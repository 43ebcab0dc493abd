"""Dates as people write them: 2024-01-31, 31.01.2024, 1/31/24 9:30 PM, Jan 31, 2024."""

import polars as pl

from snugfit.data.tables.schema import Style

_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {
    name[:letters]: str(month) for month, name in enumerate(_NAMES, 1) for letters in (3, 4, 9)
}
_PATTERN = r"""(?x)^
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
_ISO = "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"
# A version such as 1.2.10 is no date, though 01.02.10 is one.
_VERSION = r"^(?:[0-9]\.[0-9]{1,2}|[0-9]{2}\.[0-9])\.[0-9]{2}$"


def may_be_date(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().str.contains(_PATTERN) & ~text.str.contains(_VERSION)


def parse_dates(text: pl.Series, style: Style | None) -> pl.Series:
    """Naive times in UTC, or null. `style` matters only where the text leaves the order open."""
    if text.str.contains(_ISO).all():  # The usual case, and much the quickest.
        return text.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
    # A month alone stands for its first day.
    text = text.str.replace("^([0-9]{4}[-/][0-9]{2})$", "${1}-01")
    text = text.str.replace("^([A-Za-z]{3,9}[- ][0-9]{4})$", "1 ${1}")
    parts = text.str.to_lowercase().str.extract_groups(_PATTERN).struct.unnest()
    return parts.select(_day(style) + _time()).to_series()


def _day(style: Style | None) -> pl.Expr:
    first, second, third = pl.col("first"), pl.col("second"), pl.col("third")
    year_first = first.str.contains("^[0-9]{4}$")
    month_first = first.is_in(list(_MONTHS))
    if style == "month-first":
        # Nobody who writes dots puts the month first.
        month_first |= ~year_first & ~second.is_in(list(_MONTHS)) & (pl.col("mark") != ".")
    year = pl.when(year_first).then(first).otherwise(third)
    month = pl.when(month_first).then(first).otherwise(second).replace(_MONTHS)
    day = pl.when(year_first).then(third).when(month_first).then(second).otherwise(first)
    text = pl.concat_str(year, month, day, separator="-")
    return pl.coalesce(
        pl.when(year.str.len_bytes() == digits)
        .then(text)
        .str.to_datetime(f"{code}-%m-%d", time_unit="us", strict=False)
        for digits, code in ((4, "%Y"), (2, "%y"))
    )


def _time() -> pl.Expr:
    def number(part: str) -> pl.Expr:
        return pl.col(part).str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)

    half = pl.col("half")
    hour = (number("hour") % 12 + 12 * (half == "pm")).fill_null(number("hour"))
    zone = number("zone_hour") * 60 + number("zone_minute")
    zone = pl.when(pl.col("zone_sign") == "-").then(-zone).otherwise(zone)
    seconds = (hour * 60 + number("minute") - zone) * 60 + number("seconds")
    return pl.duration(microseconds=(seconds * 1e6).round().cast(pl.Int64), time_unit="us")
