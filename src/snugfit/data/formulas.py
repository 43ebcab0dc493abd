"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula.

It is added on writing and taken off on reading, so a written table reads back unchanged.
"""

import re

import polars as pl

from snugfit.data.columns.number import CURRENCY

_SIGNS = r"+=@\uff0b\uff0d\uff1d\uff20"  # The last four are full-width signs.
_START = rf"(?:[\t\r]|\s*[-{_SIGNS}])"
_AMOUNT = rf"{CURRENCY}?[0-9., ]*(?:[0-9][eE][-+]?[0-9]+)? ?(?:[\p{{L}}°%]+|{CURRENCY})?"
_HARMLESS = rf"^ *[-+@](?:{_AMOUNT}|[\p{{L}}_][\w.]*) *$"
"""One amount or one word can call nothing, since it has no bracket and no second operator."""
_ADDRESS = r"^ *.[A-Za-z]{1,3}\$?[0-9]+ *$"
"""But a word such as A1 would fetch another cell."""
_SUSPECT = rf"^(?:[\t\r]|\s+-|\s*[{_SIGNS}]|-[0-9.,]*[^0-9.,])"
"""`_START` without plain negative numbers, which would send most columns to the slow tests."""
_GUARDED = re.compile(f"^'({_START})")


def guard(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Put an apostrophe before each text cell that a spreadsheet would run, and count those."""
    count = 0
    # Most columns have no such cell, which one quick look at them all shows.
    for found in frame.select(pl.col(pl.String).str.contains(_SUSPECT).any()):
        if found[0]:
            column = frame[found.name]
            is_plain = column.str.contains(_HARMLESS) & ~column.str.contains(_ADDRESS)
            risky = column.str.contains(f"^{_START}") & ~is_plain
            frame = frame.with_columns(("'" + column).zip_with(risky, column).alias(column.name))
            count += int(risky.sum())
    return frame, count


def unguard(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.String).str.replace(_GUARDED.pattern, "${1}"))


def unguard_cell(cell: str) -> str:
    return cell[1:] if _GUARDED.match(cell) else cell
