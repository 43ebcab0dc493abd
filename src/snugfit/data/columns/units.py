"""What is written beside a number: a currency on either side, or any short measure after it."""

import re

import polars as pl

from snugfit.data.columns.periods import MONTHS
from snugfit.data.columns.profile import ColumnProfile, TableProfile

CURRENCY = "(?:[A-Z]{0,2}[$¢£¤¥฿\u20a0-\u20cf]|USD|EUR|GBP|CHF)"
"""Only a currency may come first. Another word there names a thing, as in `Store 12`."""
_WORD = rf"(?:m[23]|[\p{{L}}°%‰²³·]|{CURRENCY})+(?:\.|[-/][0-9]*)?"
_MEASURED = (
    r"^(?<number>[-+\u2212\u2013]?[.,]?[0-9][0-9.,\s'\u2019]*?(?:[eE][-+]?[0-9]+)?)\s*"
    rf"(?<unit>(?:{_WORD})+(?: (?:{_WORD})+)?)$"
)
SIGN = f"^(?:{CURRENCY}|%|)$"
"""The units that are no words. A word could be part of a label, as `A` is in the seat `12A`."""
_PARTS_OF_DATES = ("am", "pm", *MONTHS)
_FEW_TEXTS, _FEW_UNITS = 12, 3
MOST_UNITS = 20
"""A column with more different words after its numbers is text, however they are spelled."""


def split_units(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each text without its unit, and that unit or an empty text."""
    number, unit = text.str.extract_groups(_MEASURED).struct.unnest()
    measured = (~unit.str.to_lowercase().is_in(_PARTS_OF_DATES)).fill_null(False)
    bare = number.zip_with(measured, text.str.replace(rf"\s*{CURRENCY}\s*", ""))
    units = unit.zip_with(measured, text.str.extract(CURRENCY, 0))
    return bare.alias(text.name), units.fill_null("")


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
