"""Numbers as people write them: 1,234.5 and 1.234,5 and (12) and $5 and 40%."""

import polars as pl

from snugfit.data.tables.schema import Style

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


def unit_of(text: pl.Series) -> pl.Series:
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


def parse_numbers(text: pl.Series, style: Style | None) -> pl.Series:
    """Null where the text is not a number. A percentage is a share, as in a spreadsheet."""
    plain = text.cast(pl.Float64, strict=False)
    if style != "comma" and plain.null_count() == text.null_count():
        return plain
    digits = bare(text)
    if style == "comma":
        standard = digits.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    else:
        standard = digits.str.replace_all(",", "", literal=True)
    values = standard.cast(pl.Float64, strict=False).zip_with(fits(digits, style or "point"), plain)
    return (values / 100).zip_with(text.str.ends_with("%"), values)
