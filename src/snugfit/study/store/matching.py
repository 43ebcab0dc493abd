"""Finds a table's rows again in another version of it, despite sorting, edits and new names."""

import numpy as np
import polars as pl

from snugfit.data.dependence.copies import alike_pairs
from snugfit.data.dependence.links import value_codes
from snugfit.records.arrays import Floats, Ints

_SHARED_VALUES = 0.25
"""A column is the same as before if this share of its earlier cells are still found in it."""
_MOST_RENAMED, _ROWS_TO_COMPARE = 200, 2_000
_MOST_DECIMALS = 6
_SIX_DIGITS = 1e-5
"""The relative error of a number that was saved as a float32, or with six significant digits."""


def match_rows(before: pl.DataFrame, now: pl.DataFrame) -> Ints:
    """Where each row of `before` is in `now`, or -1."""
    found = np.full(before.height, -1)
    if not (columns := _match_columns(before, now)):
        return found
    stacked = [_stacked(before[was], now[name].alias(was)) for was, name in columns.items()]
    codes = value_codes(pl.DataFrame(stacked))
    old, new = codes[: before.height], codes[before.height :]
    if len(new) >= len(old):  # Mostly, rows stay where they were.
        stays = (old == new[: len(old)]).all(axis=0) & (np.ptp(old, axis=0) > 0)
        if 2 * stays.sum() > sum(column.n_unique() > 1 for column in before):
            return np.arange(len(old))

    kept = [np.isin(*pair).mean() > _SHARED_VALUES for pair in zip(old.T, new.T, strict=True)]
    if not any(kept):
        return found
    codes = codes[:, kept]
    hashes = pl.DataFrame(codes, orient="row").hash_rows()
    if hashes[: len(old)].n_unique() < 0.9 * before.n_unique():
        return found  # What is left of the rows does not tell them apart.
    old_rows, new_rows = pair_off(hashes[: len(old)], hashes[len(old) :])
    found[old_rows] = new_rows

    left = np.setdiff1d(np.arange(len(codes)), np.concatenate([old_rows, len(old) + new_rows]))
    if len(left) > 1:
        first, second = np.sort(left[alike_pairs(codes[left]).rows], axis=0)
        rarity = np.zeros(len(first))
        for values in codes.T:
            share = np.bincount(values)[values[first]] / len(values)
            rarity -= (values[first] == values[second]) * np.log(share)
        edited = (first < len(old)) & (second >= len(old)) & (rarity > np.log(10 * len(codes)))
        likeliest_last = np.flatnonzero(edited)[np.argsort(rarity[edited])]
        found[first[likeliest_last]] = second[likeliest_last] - len(old)
    return found


def _match_columns(before: pl.DataFrame, now: pl.DataFrame) -> dict[str, str]:
    """Each earlier column's present name: its own, or else that of a new column with its values."""
    found = {
        name: name
        for name, kind in before.schema.items()
        if now.schema.get(name) == kind or {now.schema.get(name), kind} == {pl.Float64, pl.String}
    }
    new = [column for column in now if column.name not in found][:_MOST_RENAMED]
    for was in [column for column in before if column.name not in found][:_MOST_RENAMED]:
        some = was.head(_ROWS_TO_COMPARE).drop_nulls().unique()
        shares = {
            column.name: float(some.is_in(column.implode()).sum()) / max(len(some), 1)
            for column in new
            if column.dtype == was.dtype != pl.List and column.name not in found.values()
        }
        # Of columns that hold the same values, the first is taken, as renaming keeps their order.
        best = max(shares, key=lambda name: round(shares[name], 1), default=None)
        if best is not None and shares[best] > _SHARED_VALUES:
            found[was.name] = best
    return found


def _stacked(before: pl.Series, now: pl.Series) -> pl.Series:
    """Both versions of a column, with numbers rounded as the coarser of the two is."""
    if before.dtype != now.dtype:  # An option has made a category of a number, or the reverse.
        before, now = (part.cast(pl.String).str.strip_suffix(".0") for part in (before, now))
    both = pl.concat([before, now])
    for decimals in range(_MOST_DECIMALS + 1 if both.dtype == pl.Float64 else 0):
        for part in (before.head(1_000), now.head(1_000)):
            if np.mean(part.round(decimals).eq_missing(part).to_numpy()) > 0.99:
                return both.round(decimals) + 0.0
    return both


def pair_off(old: pl.Series, new: pl.Series) -> tuple[Ints, Ints]:
    """The places of equal hashes in each. Repeats pair off in turn: first with first, and so on."""
    turn = pl.int_range(pl.len()).over("row")
    keys = [part.to_frame("row").with_columns(turn=turn).hash_rows() for part in (old, new)]
    return np.intersect1d(keys[0], keys[1], return_indices=True)[1:]


def rounding_error(numbers: Floats) -> float:
    """How far saving may have moved these numbers, by the decimals that they have."""
    steps = (10.0**-n for n in range(_MOST_DECIMALS + 1) if (numbers.round(n) == numbers).all())
    return float(next(steps, 0) / 2 + _SIX_DIGITS * np.median(np.abs(numbers)))


def rounded_like(own: pl.Series, given: pl.Series) -> pl.Series:
    """Each number of `own` as the nearest given one, if rounding explains the difference."""
    if own.dtype != pl.Float64 or given.dtype != pl.Float64 or not given.count():
        return own
    marks: Floats = np.unique(given.drop_nulls().to_numpy())
    values = own.to_numpy()
    nearest = marks[np.searchsorted((marks[1:] + marks[:-1]) / 2, values)]
    is_close = np.isclose(values, nearest, _SIX_DIGITS, rounding_error(marks))
    return pl.Series(own.name, np.where(is_close, nearest, values), nan_to_null=True)
