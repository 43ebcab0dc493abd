"""Cells that pass for numbers and are none: codes for "unknown", and lists of ticked boxes."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from msgspec.structs import replace

from snugfit.data.columns.base import Column
from snugfit.data.columns.number import Number
from snugfit.data.columns.profile import TableProfile
from snugfit.data.columns.values import is_blank_word, trimmed
from snugfit.data.read.cells import Block
from snugfit.data.read.schema import Roles
from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import counted
from snugfit.records.summary import Notice

_NINES = re.compile(r"-9|-?9{2,}[0-9]?(\.9+|\.25)?|-?(7{2,}|8{2,})")
"""The usual codes. Beside 99, surveys use 88 and 77."""
_MOST_AT_AN_END = 3
"""A survey may have several codes side by side, such as 97, 98 and 99."""
_MANY_VALUES = 10
_TICKS = "^[1-9][0-9]?(?:, ?[1-9][0-9]?)*$"


def with_unknowns(
    frame: pl.DataFrame, columns: Sequence[Column], roles: Roles
) -> tuple[pl.DataFrame, list[Column], list[Notice]]:
    """Blank the codes for "unknown" in a typed table, and have its columns remember them."""
    kept = {*roles.numeric, roles.weight, roles.time}
    kept |= {roles.target} if roles.task == "classification" else set()
    found, notices = list(columns), []
    for at, column in enumerate(columns):
        if not isinstance(column, Number) or column.name in kept:
            continue
        values = frame.get_column(column.name)
        if codes := unknown_codes(values.to_numpy()):
            found[at] = column = replace(column, unknown=codes)
            frame = frame.with_columns(known := column.known(values))
            message = (
                "A value that repeats far outside all the others is taken to mean 'unknown', and "
                f"{column.name!r} has {' or '.join(f'{code:.10g}' for code in codes)} in "
                f"{counted(values.count() - known.count(), 'row')}, now read as blank. "
                "If it is real, name the column in --numeric."
            )
            notices.append(Notice("unknown-code", message))
    return frame, found, notices


def unknown_codes(values: Floats) -> tuple[float, ...]:
    """The values at either end, such as -999, that repeat far outside all the others."""
    if not _may_have_codes(values):
        return ()
    values = values[~np.isnan(values)]
    distinct, counts = np.unique(values, return_counts=True)
    if len(values) < _MANY_VALUES or len(gaps := np.diff(distinct)) < 2:
        return ()
    # Each end is cut off at its widest gap.
    low = 1 + gaps[:_MOST_AT_AN_END].argmax()
    high = len(gaps) - gaps[::-1][:_MOST_AT_AN_END].argmax()
    for start, stop in ((low, high), (low, len(distinct)), (0, high)):
        rest, ends = distinct[start:stop], (slice(start), slice(stop, None))
        if len(rest) > 1 and all(
            _are_codes(distinct[end], counts[end], rest, len(values))
            for end in ends
            if len(counts[end])
        ):
            codes = [float(code) for end in ends for code in distinct[end]]
            # A far code, such as -9999, hides a nearer one, such as -99.
            return tuple(sorted([*codes, *unknown_codes(values[~np.isin(values, codes)])]))
    return ()


def _may_have_codes(values: Floats) -> bool:
    """A quick look at a sample, which spares most columns the sorting: codes leave a wide gap."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if not (low < 0 or high >= 9):
        return False
    sample = np.unique(np.append(values[:: 1 + len(values) // 500], (low, high)))
    has_few_negatives = 0 < np.searchsorted(sample, 0) <= _MOST_AT_AN_END
    return bool(has_few_negatives or (np.diff(sample) > (high - low) / 4).any())


def _are_codes(end: Floats, counts: Ints, rest: Floats, rows: int) -> bool:
    """Whether the distinct values at one `end` are codes, beside the sorted distinct `rest`.

    The more they look like codes, the nearer they may lie. Zero is an amount wherever it lies.
    """
    if counts.max() < 2 or not end.all():
        return False
    near = rest[0] if end[0] < rest[0] else rest[-1]
    gap, spread, is_varied = abs(end - near).min(), rest[-1] - rest[0], len(rest) >= _MANY_VALUES
    alone_negative = end[-1] < 0 <= rest[0]
    are_nines = [_NINES.fullmatch(f"{value:.7g}") for value in end]
    if all(are_nines) or (are_nines[abs(end).argmax()] and np.ptp(end) <= _MANY_VALUES):
        is_scale = spread == len(rest) - 1  # Such as 1 to 5, and unlike the prices 9, 19 and 29.
        return bool(alone_negative or (gap > spread and (is_varied or is_scale)))
    if not is_varied or counts.min() < 3 or counts.sum() > rows / 2:
        return False
    # Values that thin out slowly towards this end, as claims or doses do, may well go further.
    lower, median, upper = np.quantile(rest, [0.25, 0.5, 0.75])
    has_long_tail = abs(near - median) > 5 * (upper - lower)
    far = min(median - near, spread / 2) if alone_negative else 3 * spread
    return bool(gap > far and not has_long_tail)


def mark_ticks(table: TableProfile, blocks: Sequence[Block], roles: Roles) -> None:
    """Count answers to "tick all that apply", such as `1,4`, as text in the table's profile."""
    for name, cells in table.columns.items():
        may_be = "comma" in cells.counts and re.match(_TICKS, cells.firsts["comma"].text)
        if may_be and name not in roles.numeric:
            text = pl.concat(trimmed(block.frame[name]) for block in blocks).drop_nulls()
            if _are_ticks(text.filter(~is_blank_word(text))):
                table.count_as_text(name, cells.counts, cells.firsts["comma"])


def _are_ticks(text: pl.Series) -> bool:
    """Whether the cells list the numbers of options, where they could have decimal commas.

    No number has two commas. Pairs are lists if they recur, always ascend, and end in several
    options that lie in the range of the others: decimals would include 3,3 or 2,1 or 1,9.
    """
    if not text.str.contains(_TICKS).all():
        return False
    lists = [[*map(int, cell.split(","))] for cell in text.unique()]
    if sum(len(one) > 2 for one in lists) > (len(lists) > 100):  # One among many may be a typo.
        return all(len(set(one)) == len(one) for one in lists)
    pairs = [one for one in lists if len(one) > 1]
    endings = {pair[-1] for pair in pairs}
    in_range = max(endings) <= max(one[0] for one in lists) + 1
    recur = len(pairs) > 2 and len(text) >= 2 * len(lists)
    return recur and len(endings) > 1 and in_range and all(pair[0] < pair[1] for pair in pairs)
