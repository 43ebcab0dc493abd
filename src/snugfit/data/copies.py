"""Finds rows that are copies of each other: within a table, and between two versions of one.

A *near copy* differs in a column or two, as the same record does in two exports.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from snugfit.records.arrays import Floats, Ints, Mask

MOST_DIFFERENCES = 2
_BLOCKS = 5
_COINCIDENCES = 0.01
"""A match is *telling* when independent columns would give a row fewer such partners than this."""
_DISAGREEMENT = 0.2
"""Copies differ in the target at most this often, relative to rows that are merely alike."""
_SIGNIFICANCE = 1e-4


def value_codes(frame: pl.DataFrame) -> Ints:
    """`[rows, columns]`: each value's rank among its column's distinct values; a blank is 0."""
    codes = frame.select(pl.all().rank("dense").fill_null(0)).to_numpy()
    return codes.reshape(frame.height, frame.width)


def chance_of_differing(values: Ints) -> float:
    """How often two rows that are drawn at random have different values."""
    return float(1 - np.sum((np.bincount(values) / len(values)) ** 2))


def hardly_ever(found: float, expected: float, share: float, tests: int = 1) -> bool:
    """Whether a count of disagreeing pairs is under `share` of the expected, and not by luck."""
    from scipy.special import pdtr  # Slow to import, and predicting needs none of SciPy.

    # One odd row disagrees with the row on either side of it, so the counts are halved.
    return found <= share * expected and pdtr(found / 2, expected / 2) < _SIGNIFICANCE / tests


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of rows that are alike. Each array has a value per pair."""

    rows: Ints
    """`[2, pairs]`"""
    differences: Ints
    """The number of columns in which they differ."""
    patterns: Ints
    """Equal for pairs that differ in the same columns."""
    surprise: Floats
    """The logarithm of how far the match is from a coincidence; above 0, it is telling."""


def alike_pairs(codes: Ints) -> Pairs:
    """Rows that agree on three fifths of the columns or so, in time that grows with the rows.

    The columns are dealt into five blocks. Near copies agree on at least three whole blocks, so
    sorting by each choice of three brings them together.
    """
    rows, columns = codes.shape
    generator = np.random.default_rng(0)
    salts = (2 * generator.integers(2**62, size=(columns,)) + 1).astype(np.uint64)
    blocks = np.zeros((min(_BLOCKS, columns), rows), np.uint64)
    for column, salt in enumerate(salts):
        blocks[column % _BLOCKS] += codes[:, column].astype(np.uint64) * salt
    whole = blocks.sum(axis=0)
    line, found = np.lexsort((generator.random(rows), whole)), []
    for left_out in combinations(blocks, min(MOST_DIFFERENCES, len(blocks) - 1)):
        keys = (whole - sum(left_out, np.uint64(0)))[line]
        order = np.argsort(keys, kind="stable")
        same = np.diff(keys[order]) == 0
        found.append(line[order[:-1][same]] * rows + line[order[1:][same]])
    pairs = np.array(np.divmod(np.unique(np.concatenate(found)), rows))

    differences, patterns, surprise = (np.zeros(pairs.shape[1], kind) for kind in "qQd")
    for values, salt in zip(codes.T, salts, strict=True):
        one, other = values[pairs]
        differences += one != other
        patterns += (one != other) * salt
        surprise += (one == other) * _rarity(values)[one]
    surprise -= np.log(rows / _COINCIDENCES) + np.log(columns) * (differences > 1)
    return Pairs(pairs, differences, patterns, surprise)


def find_copies(codes: Ints, targets: Ints) -> tuple[Ints, Ints]:
    """The exact and the near copies, each as `[2, pairs]` of rows, from codes of the values.

    In a table of coarse columns, rows match by coincidence and are separate observations all the
    same. What tells copies from those is that their targets agree as well.
    """
    codes = codes[:, [np.bincount(column)[1:].max(initial=0) > 1 for column in codes.T]]
    if not codes.size:
        return np.zeros((2, 0), np.int64), np.zeros((2, 0), np.int64)
    pairs, chance = alike_pairs(codes), chance_of_differing(targets)
    one, other = targets[pairs.rows]
    agree, exact = one == other, pairs.differences == 0
    near = pairs.differences <= MOST_DIFFERENCES
    # Where rows that are merely alike agree too, as in handwriting, agreement shows nothing.
    usual = min(chance, (np.sum(~agree & ~near) + 10 * chance) / (np.sum(~near) + 10))
    telling = near & (pairs.surprise > 0) & (usual > _DISAGREEMENT * chance)

    def are_copies(these: Mask) -> bool:
        return hardly_ever(np.sum(these & ~agree), these.sum() * usual, _DISAGREEMENT)

    copies = telling & ~exact & are_copies(telling & ~exact)
    patterns, counts = np.unique(pairs.patterns[telling], return_counts=True)
    for pattern in patterns[np.argsort(-counts)[:_BLOCKS]]:
        if are_copies(telling & (pairs.patterns == pattern)):
            copies |= pairs.patterns == pattern
    if (same := exact & agree).any():
        surprise = pairs.surprise[same] + _rarity(targets)[one[same]]
        always = np.sum(exact & ~agree) <= 0.1 * chance * exact.sum()
        if np.median(surprise) > 0 and (always or same.sum() > 10 * (1 - chance) * exact.sum()):
            copies |= same
    copies |= exact & copies.any()
    return pairs.rows[:, copies & same], pairs.rows[:, copies & ~exact & (agree | telling)]


def match_rows(before: pl.DataFrame, now: pl.DataFrame) -> Ints:
    """Where each row of `before` is in `now`, or -1, despite sorting, edits and new rows."""
    found = np.full(before.height, -1)
    shared = [name for name, kind in now.schema.items() if before.schema.get(name) == kind]
    if not shared:
        return found
    codes = value_codes(pl.DataFrame([_stacked(before[name], now[name]) for name in shared]))
    old, new = codes[: before.height], codes[before.height :]
    varied = np.ptp(old, axis=0) > 0
    if (
        len(new) >= len(old)
        and 2 * np.sum((old == new[: len(old)]).all(axis=0) & varied) > varied.sum()
    ):
        return np.arange(len(old))

    kept = [np.isin(was, is_now).mean() > 0.25 for was, is_now in zip(old.T, new.T, strict=True)]
    if not any(kept):
        return found
    codes = codes[:, kept]
    hashes = pl.DataFrame(codes, orient="row").hash_rows()
    if not all(kept) and hashes[: len(old)].n_unique() < 0.9 * len(old):
        return found  # What is left of the rows does not tell them apart.
    old_keys, new_keys = (_numbered(part) for part in (hashes[: len(old)], hashes[len(old) :]))
    _, old_rows, new_rows = np.intersect1d(old_keys, new_keys, return_indices=True)
    found[old_rows] = new_rows

    left = np.setdiff1d(np.arange(len(codes)), np.concatenate([old_rows, len(old) + new_rows]))
    if len(left) > 1:
        pairs = alike_pairs(codes[left])
        first, second = np.sort(left[pairs.rows], axis=0)
        rarity = sum((c[first] == c[second]) * _rarity(c)[c[first]] for c in codes.T)
        edited = (first < len(old)) & (second >= len(old)) & (rarity > np.log(10 * len(codes)))
        likeliest_last = np.flatnonzero(edited)[np.argsort(np.asarray(rarity)[edited])]
        found[first[likeliest_last]] = second[likeliest_last] - len(old)
    return found


def _rarity(values: Ints) -> Floats:
    """For each code, the negative logarithm of its share of the rows."""
    return np.asarray(np.log(len(values) / np.maximum(np.bincount(values), 1)))


def _stacked(before: pl.Series, now: pl.Series) -> pl.Series:
    """Both versions of a column, with numbers rounded as the coarser of the two is."""
    both = pl.concat([before, now])
    for decimals in range(7 if both.dtype == pl.Float64 else 0):
        for part in (before.head(1_000), now.head(1_000)):
            if np.mean(part.round(decimals).eq_missing(part).to_numpy()) > 0.99:
                return both.round(decimals) + 0.0
    return both


def _numbered(hashes: pl.Series) -> Ints:
    """Tells equal rows apart, by which of them comes first, second and so on."""
    frame = hashes.to_frame("row").with_columns(nth=pl.int_range(pl.len()).over("row"))
    return frame.hash_rows().to_numpy()
