"""Numbers such as 1,234.5 or 1.234,5 or (12) or $5 or 74 bhp or 40%, and durations as seconds."""

import math
import re
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from snugfit.data.columns.base import Batch, Column
from snugfit.data.columns.boolean import TRUTH_WORDS
from snugfit.data.columns.periods import MONTHS
from snugfit.data.columns.profile import MARKS, NUMBERS, ColumnProfile, Shape, Style, TableProfile
from snugfit.data.columns.values import NotPlain, builtin, filled_text
from snugfit.records.errors import SnugfitError
from snugfit.records.summary import Notice

if TYPE_CHECKING:
    from snugfit.data.tracing import Traced

CURRENCY = "(?:[A-Z]{0,2}[$¢£¤¥฿\u20a0-\u20cf]|USD|EUR|GBP|CHF|INR|JPY|AUD|CAD|R[sp]\\.?)"
"""Only a currency may come first. Another word there names a thing, as in `Store 12`."""
_WORD = rf'(?:m[23]|[\p{{L}}\p{{M}}°%‰²³·"″]|\([\p{{L}}·]+\)|{CURRENCY})+(?:\.|[-/^][0-9]*)?'
_NUMBER = r"[-+\u2212\u2013]?[.,]?[0-9][0-9.,\s'\u2019]*(?:[eE][-+]?[0-9]+\s*)?"
_MEASURED = rf"^(?:{CURRENCY} ?)?{_NUMBER}(?:/ ?)?(?:{_WORD})+(?:(?: per)? (?:{_WORD})+)?$"
SIGN = f"^(?:{CURRENCY}|%|)$"
"""The units that are no words. A word could be part of a label, as `A` is in the seat `12A`."""
_PART_OF_DATE = rf"(?i)^[0-9 ]+(?:am|pm|{'|'.join(MONTHS)})$"
_FEW_TEXTS, _FEW_UNITS = 12, 3
MOST_UNITS = 20
"""A column with more different words after its numbers is text, however they are spelled."""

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
CODE = "^0[0-9]+$|^[0-9]{17,}$"
"""Digits that a float would change, by dropping the leading zeros or the last ones."""
_PLAIN = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


class Number(Column, frozen=True):
    """Its feature is the number."""

    kind = "number"
    shapes = NUMBERS
    wanted = "numbers"
    onnx_type = float
    sides: ClassVar[tuple[str, str] | None] = ("less", "more")
    is_amount: ClassVar[bool] = True

    style: Style | None = None
    delimiter: str = ""
    """The delimiter of the file that showed `style`. Another may mean another country's style."""
    unit: str = ""
    """What is written beside the numbers, such as `$`, `%` or `km/h`."""
    unknown: tuple[float, ...] = ()
    """The codes, such as -999, that stood for a blank in training."""
    lenient: bool = False
    """The user asked for numbers, so other text is a blank and not a mistake."""
    in_points: bool = False
    """`40%` is 40 and not 0.4, since the training column had percentages without the sign."""
    most: float | None = None
    """Larger numbers are refused: training had percentages, and this source has no % sign."""

    @classmethod
    def shape_tests(cls, text: pl.Series) -> dict[Shape, pl.Series]:
        digits = _bare(text)
        point, comma = fits(digits, "point"), fits(digits, "comma")
        infinite = text.cast(pl.Float64, strict=False).is_not_null() & ~point
        return {
            "code": text.str.contains(CODE),
            "1.234": point & comma & digits.str.contains(".", literal=True),
            "1,234": point & comma & digits.str.contains(",", literal=True),
            "whole": (point & comma) | infinite,
            "point": point,
            "comma": comma,
        }

    @classmethod
    def suits(cls, cells: ColumnProfile) -> bool:
        if cells.dtype.is_numeric() or cells.dtype == pl.Duration:
            return True
        are_durations = "duration" in cells.counts and cells.holds_only(("clock", "duration"))
        return are_durations or (super().suits(cells) and not cells.has_codes)

    def styled(self, table: TableProfile) -> Self:
        if not table.columns[self.name].total:
            return self
        style, unit = self._decimal_mark(table), self._unit(table)
        return replace(self, style=style, unit=unit, delimiter=table.delimiter)

    def restyled(self, table: TableProfile) -> Self:
        now, units = self.styled(table), table.columns[self.name].units
        if self.unit == "%" and "%" not in units and self._largest:
            now = replace(now, most=self._largest_share)
        # Training had plain shares up to 1, or percentage points. Between 1 and 2 it may be either.
        if now.unit == "%" and not self.unit and not 1 < self._largest <= 2:
            return replace(now, in_points=self._largest > 2)
        is_money = not self.unit and re.fullmatch(CURRENCY, now.unit)
        if now.unit and not is_money and unit_key(now.unit) != unit_key(self.unit):
            raise SnugfitError(
                f"A column must keep its unit. {self.name!r} was "
                f"{f'in {self.unit}' if self.unit else 'plain'} in training, but {table.source} "
                f"has {units[now.unit]}. Write it as the training table did."
            )
        return now

    def is_settled(self, cells: ColumnProfile) -> bool:
        return cells.count(MARKS) > 0 or not cells.count(("1.234", "1,234"))

    def remarks(self) -> list[Notice]:
        how = "as shares, so 50% is 0.5" if self.unit == "%" else f"without its {self.unit}"
        return [Notice("unit", f"Column {self.name!r} was read {how}.")] if self.unit else []

    def read(self, batch: Batch) -> pl.Series:
        values = self.known(super().read(batch))
        if self.most is not None and (beyond := values.abs() > self.most).any():
            index, name, row = batch.first(beyond)
            raise SnugfitError(
                f"Column {name!r} was in % in training, and {batch.source} has "
                f"{values[index]:g} in row {row}. Write 13.5% with its sign, or as 0.135."
            )
        if (finite := values.is_finite()).all():
            return values
        batch.count_as_blank(values.is_infinite(), "infinite")
        return values.set(~finite.fill_null(True), None)

    def known(self, values: pl.Series) -> pl.Series:
        """Typed values with null for the codes in `unknown`."""
        for code in self.unknown:
            values = values.set(_is_code(values, code).fill_null(False), None)
        return values

    def cast(self, given: pl.Series) -> pl.Series | None:
        if not given.dtype.is_numeric() and (given.dtype != pl.String or self.style == "comma"):
            return None
        values = given.cast(pl.Float64, strict=False)
        return values if values.null_count() == given.null_count() else None

    def parse(self, text: pl.Series) -> pl.Series:
        written = text.str.strip_chars_end(" %") if self.in_points else text
        values = parse_numbers(written, self.style, self.unit)
        if values.null_count() == text.null_count():
            return values
        lower = text.str.to_lowercase()
        truths = lower.replace_strict(TRUTH_WORDS, default=None, return_dtype=pl.Boolean)
        return values.fill_null(truths.cast(pl.Float64))

    def refuse(self, batch: Batch, text: pl.Series, unread: pl.Series) -> None:
        if self.lenient:
            batch.count_as_blank(unread, "non-numeric")
        else:
            super().refuse(batch, text, unread)

    def fitted(self, values: pl.Series) -> Self:
        numbers = values.drop_nulls().to_numpy()
        lower, upper = np.quantile(numbers, [0.05, 0.95], method="nearest").tolist()
        return replace(super().fitted(values), usual=(lower, upper))

    def cell_feature(self, value: Any) -> float:
        if self.unit == "%":
            value = self._share(value)
        elif type(value) is not float:
            value = self._number(value)
        return math.nan if self.unknown and any(_is_code(value, c) for c in self.unknown) else value

    def array_feature(self, cells: NDArray[Any]) -> Any:
        is_plain = cells.dtype.kind in "biuf" and self.unit != "%"
        return self._blanked(cells) if is_plain else super().array_feature(cells)

    def onnx_feature(self, given: "Traced") -> Any:
        number = self._blanked(given + given * 0)  # An infinity becomes a blank.
        if self.unit != "%" or not self._largest:
            return number
        is_share = np.isnan(number) | (abs(number) <= self._largest_share)
        return number + is_share.must_hold(f"{self.name} must be a share, such as 0.135 for 13.5%")

    def treatment(self) -> str:
        return "centred on the median, scaled and softly clipped"

    def _blanked(self, numbers: Any) -> Any:
        """`known` for an array, which may be traced."""
        for code in self.unknown:
            numbers = np.where(_is_code(numbers, code), np.nan, numbers)
        return numbers

    def _number(self, value: Any) -> float:
        if type(value) is float or type(value) is int:
            return value
        if np.ndim(value) == 0 and isinstance(value := builtin(value), int | float):
            return value
        if (text := filled_text(value)) is None:
            return math.nan
        text = text.removesuffix(self.unit).rstrip() if self.unit != "%" else text
        if _PLAIN.fullmatch(text) and (self.style != "comma" or "." not in text):
            return float(text)
        raise NotPlain

    def _share(self, value: Any) -> float:
        if isinstance(value, str) and value.endswith("%"):
            return self._number(value[:-1]) / 100
        if abs(number := self._number(value)) > self._largest_share:
            raise NotPlain
        return number

    @property
    def _largest(self) -> float:
        return max(abs(self.low), abs(self.high))

    @property
    def _largest_share(self) -> float:
        """A bare number above this can only be a percentage that has lost its sign."""
        return max(3 * self._largest, 0.05)

    def _decimal_mark(self, table: TableProfile) -> Style | None:
        if proven := table.proven_style(self.name, MARKS):
            return proven
        firsts = table.columns[self.name].firsts
        if (doubtful := firsts.get("1,234") or firsts.get("1.234")) is None:
            return None
        if self.style and table.delimiter in (self.delimiter, ""):
            return self.style
        # Where the comma is the decimal mark, files are split at semicolons.
        if table.delimiter == "," or (table.delimiter != ";" and "1,234" not in firsts):
            return "point"
        raise SnugfitError(
            f"Column {self.name!r} of {table.source} has {doubtful}, and nothing shows whether "
            "that mark is for decimals or thousands. Remove the thousands marks, or add a zero "
            "to the decimals."
        )

    def _unit(self, table: TableProfile) -> str:
        found = table.columns[self.name].units
        # A bare number beside percentages might be a share or a percentage.
        units = [unit for unit in found if unit or "%" in found]
        if self.lenient and self.low < self.high:  # After training, other words are blanks.
            units = [unit for unit in units if _is_allowed(unit, self.unit)]
        if others := [unit for unit in units if unit_key(unit) != unit_key(units[0])]:
            raise SnugfitError(
                f"A column's numbers must share one unit, and {self.name!r} of {table.source} "
                f"mixes units: {found[units[0]]} and {found[others[0]]}. Use one throughout, or "
                "fit with the column in --categorical."
            )
        return units[0] if units else ""


def _is_code(numbers: Any, code: float) -> Any:
    """Which numbers equal the code, even if one of the two was stored as a float32."""
    return abs(numbers - code) <= 1e-7 * abs(code)


def _is_allowed(found: str, unit: str) -> bool:
    """Whether a number with this beside it can be read, in a column of that `unit`."""
    return not is_word(found) or unit_key(found) == unit_key(unit)


def _bare(text: pl.Series, unit: str | None = None) -> pl.Series:
    """Without the unit or spaces between thousands, and with a plain minus in front.

    If the column's `unit` is given, a number with another word after it becomes null.
    """
    if not text.str.contains("[^-+.,0-9]|-$").any():
        return text
    if unit is not None and text.str.contains(r"[^-+.,0-9$% ]").any():
        units = unit_of(text)
        text = text.set(units.is_in([u for u in units.unique() if not _is_allowed(u, unit)]), None)
    text = without_unit(text)
    if text.str.contains(r"[\u2212\u2013]|[-)]$").any():
        text = text.str.replace(r"[\u2212\u2013]", "-")
        text = text.str.replace(r"^\((.+)\)$|^([0-9].*)-$", "-${1}${2}")
    if (spaced := text.str.contains(_SPACED)).any():
        text = text.str.replace_all(r"[\s'\u2019]", "").zip_with(spaced.fill_null(False), text)
    return text


def fits(digits: pl.Series, style: Style) -> pl.Series:
    """Which of these bare texts are numbers with that decimal mark."""
    return digits.str.contains(_COMMA if style == "comma" else _POINT)


def parse_durations(text: pl.Series) -> pl.Series:
    """The seconds in `1 days 02:30:00`, `26:30:00` or `9:15 pm`; null for other text."""
    parts = text.str.to_lowercase().str.extract_groups(_DURATION).struct.unnest()
    days, hours, minutes, seconds = (pl.col(n).cast(pl.Float64) for n in ("days", "h", "m", "s"))
    hours = (hours % 12 + 12 * (pl.col("half") == "pm")).fill_null(hours)
    total = ((days.fill_null(0) * 24 + hours) * 60 + minutes) * 60 + seconds.fill_null(0)
    return parts.select(total.alias(text.name)).to_series()


def parse_numbers(text: pl.Series, style: Style | None, unit: str | None = None) -> pl.Series:
    """Numbers with the decimal mark of `style` and that unit, or else null. 40% is 0.4."""
    plain = text.cast(pl.Float64, strict=False)
    if style != "comma" and plain.null_count() == text.null_count():
        return plain
    if text.str.contains(":", literal=True).any():
        plain = plain.fill_null(parse_durations(text))
    digits = _bare(text, unit)
    if style == "comma":
        standard = digits.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    else:
        standard = digits.str.replace_all(",", "", literal=True)
    fitting = fits(digits, style or "point").fill_null(False)
    values = standard.cast(pl.Float64, strict=False).zip_with(fitting, plain)
    return (values / 100).zip_with(text.str.ends_with("%").fill_null(False), values)


def unit_of(text: pl.Series) -> pl.Series:
    """The currency or measure written beside each number, or an empty text."""
    units = text.str.extract(CURRENCY, 0)
    if (measured := _only_measured(text)).count():
        units = measured.str.replace(_NUMBER, "").fill_null(units)
    return units.fill_null("")


def without_unit(text: pl.Series) -> pl.Series:
    measured = _only_measured(text)
    number = measured.str.extract(_NUMBER, 0).str.strip_chars_end()
    if number.null_count() == text.null_count():
        return number
    return number.fill_null(text.str.replace(rf"{CURRENCY}\s*|\s+{CURRENCY}", ""))


def _only_measured(text: pl.Series) -> pl.Series:
    """With null for each text that is not a number and then its unit."""
    is_measured = text.str.contains(_MEASURED) & ~text.str.contains(_PART_OF_DATE)
    return text.set(~is_measured.fill_null(False), None)


def is_word(unit: str) -> bool:
    return not re.match(SIGN, unit)


def unit_key(unit: str) -> str:
    """One text for the spellings of a unit, such as `Years`, `year` and `years.`."""
    return re.sub(r"(?<=\w\w)s$", "", unit.lower().removesuffix("."))


def settle_words(table: TableProfile, name: str, wants_numbers: bool) -> None:
    """Count a column's numbers with a word after them as text, if they are labels."""
    cells = table.columns[name]
    if cells.worded and _are_labels(cells, wants_numbers):
        firsts = [cells.units.pop(unit) for unit in list(cells.units) if is_word(unit)]
        table.count_as_text(name, cells.worded, min(firsts))
        cells.worded.clear()


def _are_labels(cells: ColumnProfile, wants_numbers: bool) -> bool:
    """Whether the numbers with a word after them are labels, and not amounts.

    They are amounts if every cell has the same word. So they are if most cells have one of a few
    words, and the values vary as measurements do: then the other cells are mistakes to report.
    """
    words, worded = {unit_key(unit) for unit in cells.units if is_word(unit)}, cells.worded.total()
    if len(words) == 1 and worded == cells.total:
        return False
    # A letter right after the digits, as in 12A, or in 1.5k beside 900.
    are_letters = all(re.search(r"\d\w$", cells.units[u].text) for u in cells.units if is_word(u))
    varies = wants_numbers or cells.worded_texts > _FEW_TEXTS
    return are_letters or len(words) > _FEW_UNITS or not varies or worded <= cells.total / 2
