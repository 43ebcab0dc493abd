"""A column of Python values, from a sheet or an object array, as one polars series."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl

_EXACT_WHOLE = 2**53
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def series_of(values: Sequence[object]) -> pl.Series:
    """Values of one type keep it. A mixture becomes text, which is typed as a CSV's would be."""
    plain = [_plain(value) for value in values]
    types = set(map(type, plain)) - {type(None)}
    if types == {int, float}:
        return pl.Series(plain, dtype=pl.Float64, strict=False)
    if types == {date, datetime}:
        return pl.Series([str(value) if value else None for value in plain], dtype=pl.String)
    if len(types) == 1 and types <= {bool, int, float, str, date, datetime, timedelta}:
        return pl.Series(plain, strict=False)
    return pl.Series([None if value is None else _text(value) for value in plain], dtype=pl.String)


def whole_as_integers(series: pl.Series) -> pl.Series:
    """A sheet stores every number as a float, also those that it shows as 1 or 2."""
    if series.dtype.is_float() and ((series % 1 == 0) & (series.abs() < _EXACT_WHOLE)).all():
        return series.cast(pl.Int64)
    return series


def _plain(value: object) -> object:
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


def _text(value: object) -> str:
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        # This is known to be a fraction, so it must not look like 1.234 for 1234.
        return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text
    return str(value)
