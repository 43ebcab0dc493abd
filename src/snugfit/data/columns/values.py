"""What all kinds of column share in reading a value: blanks, padding and foreign types."""

from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
import polars as pl

NO_LABEL = (
    *("?", "n/a", "nan", "null", "<na>", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#name?"),
    *("#num!", "#null!"),
)
"""Blanks that nobody would choose as the name of a class."""
BLANK_OR_NAME = (
    *("none", "nil", "nat", "missing", "unknown", "(blank)", "(null)"),
    *("-", "--", "\u2013", "\u2014", ".", ".."),
)
"""Blanks that may also be answers, such as a third one beside yes and no."""
NOT_AVAILABLE = ("na", "n.a.")
BLANKS = (*NO_LABEL, *BLANK_OR_NAME, *NOT_AVAILABLE)
"""What stands for a blank among numbers or dates. Among text, these are text."""

_TOTAL_WORD = "(?:sub-?)?total|summe|gesamt|ergebnis"
TOTAL = r"(?i)^(?:grand |sub)?(?:totals?|totale|sum|summe|gesamt|average|mean):?$"
SUBTOTAL = rf"(?i)^\s*(?:{_TOTAL_WORD})\b(?: for| of)?|\b(?:{_TOTAL_WORD}):?\s*$|^zwischensumme"
"""The labels of rows of totals. Among numbers or dates, they are blanks too."""

SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
PADDING = SPACES + "\0\u200b\ufeff"
TEXT_DTYPES = (pl.String, pl.Categorical, pl.Enum)
DAY_SECONDS = 86_400


class NotPlain(Exception):
    """A single cell needs the table reader, which sees its whole column and words the errors."""


def trimmed(values: pl.Series) -> pl.Series:
    """As text without surrounding space; null where nothing is left."""
    if values.dtype.is_float():
        values = values.fill_nan(None)
    return values.cast(pl.String).str.strip_chars(PADDING).replace("", None)


def is_blank_word(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(BLANKS)


def as_number(values: pl.Series) -> pl.Series:
    """A typed number or boolean as a float, and a date as days since 1970."""
    if values.dtype.is_temporal():
        return values.dt.epoch("us") / (DAY_SECONDS * 1e6)
    return values.cast(pl.Float64)


def builtin(value: object) -> object:
    """A built-in value for one of NumPy's or pandas', with None for any kind of missing value."""
    if isinstance(value, Enum) and (isinstance(value, int | float) or type(value.value) is str):
        value = value.value
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bytes):
        return value.decode("utf-8", errors="backslashreplace")
    if isinstance(value, Decimal):
        value = float(value)
    if isinstance(value, int) and value.bit_length() > 63:
        return str(value)
    # NaN and NaT differ from themselves; pandas' NA answers with itself.
    if value is None or (value == value) is False or type(value).__name__ == "NAType":
        return None
    if isinstance(value, datetime):
        moment = value.astimezone(UTC) if value.tzinfo else value
        return datetime.combine(moment.date(), moment.time())
    return value


def cell_text(value: Any) -> str | None:
    """`trimmed` for a single cell."""
    if isinstance(value, list | tuple | dict | np.ndarray):
        raise NotPlain
    if (value := builtin(value)) is None:
        return None
    # Python and polars write an exponent differently.
    if not isinstance(value, str | int | float) or (type(value) is float and "e" in repr(value)):
        raise NotPlain
    return str(value).strip(PADDING) or None


def filled_text(value: Any) -> str | None:
    """As `cell_text`, with None for a word such as `n/a` too."""
    text = cell_text(value)
    return None if text is None or text.lower() in BLANKS else text
