"""The rows that can be learned from: those that have a value for the target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from snugfit.data.tables import words
from snugfit.data.tables.cells import Cells
from snugfit.data.tables.census import Tally
from snugfit.data.tables.conversion import Converter
from snugfit.data.tables.roles import check_values
from snugfit.data.tables.schema import Column, Roles
from snugfit.records.errors import SnugfitError, counted
from snugfit.records.summary import Label, Notice


@dataclass(frozen=True)
class Answers:
    """A target column without its blanks, as the source gave it and as it was read."""

    given: pl.Series
    typed: pl.Series
    typed_by_hand: bool


def no_labels(cells: Cells, target: Tally, known: Sequence[Label]) -> tuple[str, ...]:
    """The texts, in lower case, that mean no answer in a target of text."""
    if not cells.typed_by_hand:
        return ()
    # Beside codes such as EU or APAC, NA is one more code.
    among_codes = "text" in target.firsts and target.firsts["text"].text.isupper()
    is_class = "NA" in known if known else among_codes
    return words.NO_LABEL if is_class else (*words.NO_LABEL, *words.NOT_AVAILABLE)


def answered_rows(
    cells: Cells, columns: Sequence[Column], roles: Roles, blanks: Sequence[str]
) -> tuple[pl.DataFrame, Answers, list[Notice]]:
    converter = Converter(cells.source, columns)
    parts, given, rows, notices, unanswered = [], [], [], list(cells.notices), 0
    for block in cells.blocks():
        typed = converter.convert(block)
        keep = _has_answer(typed[roles.target], blanks)
        parts.append(typed if keep.all() else typed.filter(keep))
        given.append(block.frame[roles.target].filter(keep))
        rows.append(block.rows.filter(keep))
        notices += block.notices
        unanswered += typed.height - parts[-1].height
    frame = pl.concat(parts)
    if frame.is_empty():
        raise SnugfitError(
            f"Some rows need a target, and {roles.target!r} is blank in every row of "
            f"{cells.source}. Check the target."
        )
    numbers = pl.concat(rows)
    if cells.typed_by_hand and _ends_in_its_sum(frame[roles.target]):
        message = (
            f"Row {numbers[-1]} was left out as a row of totals: its {roles.target!r} is the sum "
            "of all the others."
        )
        notices.append(Notice("totals", message))
        frame = frame.head(-1)
    check_values(frame, numbers.head(frame.height), roles)
    if unanswered:
        message = f"Left out {counted(unanswered, 'row')} with no value for {roles.target!r}."
        notices.append(Notice("no-target", message))
    answers = Answers(pl.concat(given).head(frame.height), frame[roles.target], cells.typed_by_hand)
    return frame, answers, notices + converter.take_notices()


def _ends_in_its_sum(target: pl.Series) -> bool:
    """Catches totals with no label. In a short column, or for a small sum, it could be chance."""
    if target.dtype != pl.Float64 or target.len() <= 10:
        return False
    others, last = target.head(-1), target[-1]
    return (others.abs() < abs(last) / 2).all() and math.isclose(others.sum(), last, rel_tol=1e-4)


def _has_answer(target: pl.Series, blanks: Sequence[str]) -> pl.Series:
    if target.dtype == pl.String and blanks:
        return ~target.str.to_lowercase().is_in(blanks).fill_null(True)
    return target.is_not_null()
