"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula.

It is added on writing and taken off on reading, so a written table reads back unchanged.
"""

import re

import polars as pl

_START = r"(?:[\t\r]|\s*[-+=@\uff0b\uff0d\uff1d\uff20])"  # The last four are full-width signs.
_SIGNED_NUMBER = r"^ *[-+][0-9., ]*(?:[0-9][eE][-+]?[0-9]+)?%? *$"
_GUARDED = re.compile(f"^'({_START})")


def guard(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before each text cell that a spreadsheet would run."""
    # Most columns have no such cell, which one quick look at them all shows.
    for found in frame.select(pl.col(pl.String).str.contains(f"^{_START}").any()):
        if found[0]:
            column = frame[found.name]
            risky = column.str.contains(f"^{_START}") & ~column.str.contains(_SIGNED_NUMBER)
            frame = frame.with_columns(("'" + column).zip_with(risky, column).alias(column.name))
    return frame


def unguard(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.String).str.replace(_GUARDED.pattern, "${1}"))


def unguard_cell(cell: str) -> str:
    return cell[1:] if _GUARDED.match(cell) else cell
