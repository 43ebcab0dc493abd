"""Values written as text: blanks, truth values, categories, numbers and dates.

Numbers may look like 1,234.5 or 1.234,5 or (12) or $5 or 40%, and dates like 2024-01-31 or
31.01.2024 or 1/31/24 9:30 PM or Jan 31, 2024. The functions take a series of text.
"""

from collections.abc import Callable, Iterable
from functools import wraps

import polars as pl

from snugfit.data.read.schema import Style

# Words

NO_LABEL = (
    *("?", "n/a", "nan", "null", "<na>", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#name?"),
    *("#num!", "#null!"),
)
"""Blanks that nobody would choose as the name of a class."""
BLANK_OR_NAME = (
    *("none", "nil", "nat", "missing", "unknown", "(blank)", "(null)"),
    *("-", "--", "\u2013", "\u2014", ".", ".."),
)
"""Beside yes and no, these are a third answer."""
NOT_AVAILABLE = ("na", "n.a.")
BLANKS = (*NO_LABEL, *BLANK_OR_NAME, *NOT_AVAILABLE)
"""What stands for a blank among numbers or dates. Among text, these are text."""

TRUTH_WORDS = {"true": True, "false": False, "yes": True, "no": False}
TRUTH_MARKS = TRUTH_WORDS | {
    **dict.fromkeys(("t", "y", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("f", "n", "0", "0.0", "0,0"), False),
}
"""Accepted in a column that is known to hold truth values. Alone, F might be a sex or a grade."""

PADDING = " \t\r\n\0\u00a0\u2009\u200b\u202f\u3000\ufeff"


def trimmed(values: pl.Series) -> pl.Series:
    """As text without surrounding space; null where nothing is left."""
    if values.dtype.is_float():
        values = values.fill_nan(None)
    return values.cast(pl.String).str.strip_chars(PADDING).replace("", None)


def is_blank_word(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(BLANKS)


def parse_truths(text: pl.Series) -> pl.Series:
    """True or false for each text, or null where it is neither."""
    return text.str.to_lowercase().replace_strict(
        TRUTH_MARKS, default=None, return_dtype=pl.Boolean
    )


def _per_distinct(change: Callable[[pl.Series], pl.Series]) -> Callable[[pl.Series], pl.Series]:
    """Categories repeat, so a slow change is worked out once for each."""

    @wraps(change)
    def changed(text: pl.Series) -> pl.Series:
        distinct = text.unique()
        if (new := change(distinct)).equals(distinct):
            return text
        return text.replace_strict(distinct, new, return_dtype=pl.String)

    return changed


@_per_distinct
def as_category(text: pl.Series) -> pl.Series:
    """One text for a value that sources store differently: 1 and 1.0, TRUE and true, accents."""
    text = text.str.normalize("NFC").str.replace(r"^(-?[0-9]+)[.,]00?$", "${1}")
    return text.str.replace("^(?:TRUE|True)$", "true").str.replace("^(?:FALSE|False)$", "false")


@_per_distinct
def spelling_key(text: pl.Series) -> pl.Series:
    """A key per text, which ignores case, spacing, letter width and a closing full stop."""
    lower = text.str.normalize("NFKC").str.to_lowercase().str.strip_chars()
    return lower.str.replace_all(r"\s+", " ").str.replace(r"(\p{L})\.$", "${1}")


def lookalikes(text: pl.Series) -> list[list[str]]:
    """Groups of values with one `spelling_key`, each with its usual spelling first."""
    return spellings_by(spelling_key(text), text)


def spellings_by(keys: pl.Series, text: pl.Series) -> list[list[str]]:
    """Group texts by key. Each group of several is listed, commonest or else shortest first."""
    counts = pl.DataFrame({"key": keys, "text": text}).drop_nulls().group_by("key", "text").len()
    ranked = counts.filter(pl.col("key").is_duplicated()).sort(
        "len", pl.col("text").str.len_bytes(), "text", descending=[True, False, True]
    )
    return ranked.group_by("key", maintain_order=True).agg("text")["text"].to_list()


def is_slip(spellings: Iterable[str]) -> bool:
    """Whether lookalikes are one value. Case counts in short codes such as Aa and AA."""
    return any(len(text) > 2 or text.lower() in ("no", "ok") for text in spellings)


def slips(text: pl.Series) -> list[list[str]]:
    """The groups of `lookalikes` that are taken for one value."""
    return [group for group in lookalikes(text) if is_slip(group)]


def respelt(text: pl.Series, spellings: tuple[str, ...]) -> pl.Series:
    """With each lookalike of one of `spellings` replaced by it."""
    usual = pl.Series(spellings, dtype=pl.String)
    found = spelling_key(text).replace_strict(spelling_key(usual), usual, default=None)
    return found.fill_null(text).alias(text.name)


# Numbers

CURRENCIES = ("R$", "$", "€", "£", "¥", "₹", "USD", "EUR", "GBP", "CHF")
_MEASURES = ("%", "°C", "°F", "kg", "mg", "lbs", "lb", "km", "cm", "mm", "ml", "ms", "kWh")
_CURRENCY = "|".join(CURRENCIES).replace("$", r"\$")
_UNIT = rf"{_CURRENCY}|(?:{'|'.join(_MEASURES)})$"

_EXPONENT = "(?:[eE][-+]?[0-9]+)?"
_POINT = (
    rf"^[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:,[0-9]{{2,3}})*,[0-9]{{3}})(?:\.[0-9]*)?|\.[0-9]+)"
    rf"{_EXPONENT}$"
)
_COMMA = rf"^[-+]?(?:[0-9]+|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}})+)(?:,[0-9]+)?{_EXPONENT}$"
_SPACED = r"^[-+]?[0-9]{1,3}(?:[\s'\u2019][0-9]{3})+(?:[.,][0-9]+)?$"
_DURATION = (
    r"^(?:(?<days>-?[0-9]+) days?,? \+?)?(?<h>[0-9]+):(?<m>[0-5][0-9])"
    r"(?::(?<s>[0-5][0-9](?:\.[0-9]+)?))?(?: ?(?<half>[ap]m))?$"
)
DAY_SECONDS = 86_400


def unit_of(text: pl.Series) -> pl.Series:
    """The currency or measure written beside each number, or an empty text."""
    return text.str.extract(_UNIT, 0).fill_null("")


def bare(text: pl.Series) -> pl.Series:
    """Without the unit or spaces between thousands, and with a plain minus in front."""
    if not text.str.contains("[^-+.,0-9]|-$").any():
        return text
    text = text.str.replace(rf"\s*(?:{_UNIT})\s*", "").str.replace(r"[\u2212\u2013]", "-")
    text = text.str.replace(r"^\((.+)\)$|^([0-9].*)-$", "-${1}${2}")
    return text.str.replace_all(r"[\s'\u2019]", "").zip_with(text.str.contains(_SPACED), text)


def fits(digits: pl.Series, style: Style) -> pl.Series:
    """Which of these `bare` texts are numbers with that decimal mark."""
    return digits.str.contains(_COMMA if style == "comma" else _POINT)


def parse_durations(text: pl.Series) -> pl.Series:
    """The seconds in `1 days 02:30:00`, `26:30:00` or `9:15 pm`; null for other text."""
    parts = text.str.to_lowercase().str.extract_groups(_DURATION).struct.unnest()
    days, hours, minutes, seconds = (pl.col(n).cast(pl.Float64) for n in ("days", "h", "m", "s"))
    hours = (hours % 12 + 12 * (pl.col("half") == "pm")).fill_null(hours)
    total = ((days.fill_null(0) * 24 + hours) * 60 + minutes) * 60 + seconds.fill_null(0)
    return parts.select(total.alias(text.name)).to_series()


def as_number(values: pl.Series) -> pl.Series:
    """A typed number or boolean as a float, and a date as days since 1970."""
    if values.dtype.is_temporal():
        return values.dt.epoch("us") / (DAY_SECONDS * 1e6)
    return values.cast(pl.Float64)


def parse_numbers(text: pl.Series, style: Style | None) -> pl.Series:
    """Numbers with the decimal mark of `style`, or null for other text. 40% is 0.4."""
    plain = text.cast(pl.Float64, strict=False)
    if style != "comma" and plain.null_count() == text.null_count():
        return plain
    if text.str.contains(":", literal=True).any():
        plain = plain.fill_null(parse_durations(text))
    digits = bare(text)
    if style == "comma":
        standard = digits.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    else:
        standard = digits.str.replace_all(",", "", literal=True)
    values = standard.cast(pl.Float64, strict=False).zip_with(fits(digits, style or "point"), plain)
    return (values / 100).zip_with(text.str.ends_with("%"), values)


# Dates

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {
    name[:letters]: str(month)
    for month, name in enumerate(_MONTH_NAMES, 1)
    for letters in (3, 4, 9)
}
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


def may_be_date(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().str.contains(_DATE) & ~text.str.contains(_VERSION)


def short_years(text: pl.Series) -> pl.Series:
    """The year of each date that has it as two digits."""
    parts = text.str.to_lowercase().str.extract_groups(_DATE).struct.unnest()
    is_short = (parts["third"].str.len_bytes() == 2) & ~parts["first"].str.contains("^[0-9]{4}$")
    return parts["third"].set(~is_short.fill_null(False), None)


def parse_serial_dates(numbers: pl.Series) -> pl.Series:
    """A spreadsheet's days since 1900, from 1927 to 2173, as dates; other numbers become null."""
    days = numbers.set(~numbers.is_between(10_000, 99_999).fill_null(False), None) - _SERIAL_1970
    return ((days * DAY_SECONDS).round() * 1e6).cast(pl.Int64).cast(pl.Datetime("us"))


def parse_times_of_day(text: pl.Series) -> pl.Series:
    """As moments of the first day of 1970."""
    seconds = parse_durations(text.set(text.str.contains("day").fill_null(False), None))
    within = seconds.set((seconds >= DAY_SECONDS).fill_null(False), None)
    return (within * 1e6).cast(pl.Int64).cast(pl.Datetime("us"))


def parse_dates(text: pl.Series, style: Style | None, first_year: int = 1969) -> pl.Series:
    """Naive times in UTC, or null for other text. `style` orders a date such as 01/02/2024."""
    if text.str.contains(_ISO).all():  # The usual case, and much the quickest.
        return text.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
    # A month alone stands for its first day.
    text = text.str.replace("^([0-9]{4}[-/][0-9]{2})$", "${1}-01")
    text = text.str.replace("^([A-Za-z]{3,9}[- ][0-9]{4})$", "1 ${1}")
    parts = text.str.to_lowercase().str.extract_groups(_DATE).struct.unnest()
    return parts.select(_day(style, first_year) + _time()).to_series()


def _day(style: Style | None, first_year: int) -> pl.Expr:
    first, second, third = pl.col("first"), pl.col("second"), pl.col("third")
    year_first = first.str.contains("^[0-9]{4}$")
    month_first = first.is_in(list(_MONTHS))
    if style == "month-first":
        # Nobody who writes dots puts the month first.
        month_first |= ~year_first & ~second.is_in(list(_MONTHS)) & (pl.col("mark") != ".")
    year = pl.when(year_first).then(first).otherwise(third)
    month = pl.when(month_first).then(first).otherwise(second).replace(_MONTHS)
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
