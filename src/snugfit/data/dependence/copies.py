"""Proposes rows that are too alike for coincidence, from their inputs alone.

*Near copies* are equal in all but a cell or two, as one record is in two exports. A *cluster* is a
few rows that lie close together and far from all others, as repeated measurements of one thing do.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from snugfit.data.dependence.points import nearest
from snugfit.records.arrays import Floats, Ints, Mask

_MOST_DIFFERENCES = 2
_BLOCKS = 5
_COINCIDENCES = 0.01
"""A match is telling when independent columns would give a row fewer such partners than this."""
_FALSE_CLUSTERS = 0.1
"""The share of the proposed clusters that may be chance: a false discovery rate."""
_LEAST_JUMP = 1.25
_BEYOND_SHUFFLED = 3


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of rows that are alike. Each array has a value per pair."""

    rows: Ints
    """`[2, pairs]`"""
    differences: Ints
    """The number of columns in which they differ."""
    rarity: Floats
    """The negative logarithm of the chance that a random row matches in the other columns."""


def propose_copies(codes: Ints) -> tuple[Ints, Ints]:
    """The exact and the near copies, each as `[2, pairs]` of rows, from a table's `value_codes`.

    In a table of coarse columns, rows match by coincidence, and are separate observations.
    """
    codes = codes[:, [np.bincount(column)[1:].max(initial=0) > 1 for column in codes.T]]
    if not codes.size:
        return np.zeros((2, 0), np.int64), np.zeros((2, 0), np.int64)
    pairs, (rows, columns) = alike_pairs(codes), codes.shape
    least = np.log(rows / _COINCIDENCES) + np.log(columns) * (pairs.differences > 1)
    telling = (pairs.differences <= _MOST_DIFFERENCES) & (pairs.rarity > least)
    return pairs.rows[:, telling & (pairs.differences == 0)], pairs.rows[:, telling]


def coinciding(neighbours: Ints, distances: Floats) -> Ints:
    """`[2, pairs]` of rows at one point, from their `nearest`. These are the copies of tensors."""
    is_same = distances < _rounding(distances)
    return np.array([np.nonzero(is_same)[0], neighbours[is_same]])


def _rounding(distances: Floats) -> float:
    """How far apart rounding may leave equal rows."""
    return 1e-2 * float(np.median(distances[:, -1]))


def propose_clusters(points: Floats, neighbours: Ints, distances: Floats) -> Ints:
    """`[2, pairs]` of rows, from points and their `nearest`.

    Coarse columns form clusters too, but then so do the same columns shuffled apart.
    """
    members = _before_jump(distances)
    if found := members[:, 0].sum():
        shuffled = np.random.default_rng(0).permuted(points, axis=0)
        members &= found > _BEYOND_SHUFFLED * _before_jump(nearest(shuffled)[1])[:, 0].sum()
    return np.array([np.nonzero(members)[0], neighbours[members]])


def _before_jump(distances: Floats) -> Mask:
    """`[rows, neighbours]`: those that come before a telling jump in a row's distances.

    Among scattered points in `d` dimensions, the next neighbour after the `k`th lies `r` times as
    far off with the chance `r ** (-k * d)`. The median jump gives `d`.
    """
    ranks = np.arange(1, distances.shape[1])
    floored = distances + _rounding(distances) + 1e-9
    jumps = np.diff(np.log(floored))
    dimensions = np.log(2) / max(np.median(ranks * jumps), 1e-3)
    surprise = np.where(jumps > np.log(_LEAST_JUMP), ranks * jumps * dimensions, 0)
    # Benjamini and Hochberg's rule. Only the first few jumps can be large by chance.
    chances = 2 * np.exp(-surprise.max(axis=1))
    ordered = np.sort(chances)
    passed = ordered[ordered <= _FALSE_CLUSTERS * np.arange(1, len(ordered) + 1) / len(ordered)]
    sizes = np.where(chances <= passed.max(initial=-1), surprise.argmax(axis=1) + 1, 0)
    return np.asarray(np.arange(distances.shape[1]) < sizes[:, None])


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
    for left_out in combinations(blocks, min(_MOST_DIFFERENCES, len(blocks) - 1)):
        keys = (whole - sum(left_out, np.uint64(0)))[line]
        order = np.argsort(keys, kind="stable")
        same = np.diff(keys[order]) == 0
        found.append(line[order[:-1][same]] * rows + line[order[1:][same]])
    pairs = np.array(np.divmod(np.unique(np.concatenate(found)), rows))

    differences, rarity = np.zeros(pairs.shape[1], np.int64), np.zeros(pairs.shape[1])
    for values in codes.T:
        one, other = values[pairs]
        differences += one != other
        rarity += (one == other) * np.log(rows / np.bincount(values)[one])
    return Pairs(pairs, differences, rarity)
