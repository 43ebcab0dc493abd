"""Each column's share of a prediction: its Shapley value, measured from a typical row.

A column that is "left out" takes the typical row's value. Its share is the change that it brings
when columns get the row's own values one after another, averaged over the orders to do that in.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from snugfit.data.features import FeatureMatrix, Features
from snugfit.records.arrays import Floats, Ints, Mask

_PREDICTIONS_PER_ROW = 256
"""Enough for every order of eight columns. More columns get a fixed sample of the orders."""
_CELLS_AT_ONCE = 4_000_000


def typical_row(features: Features, rows: FeatureMatrix) -> tuple[float, ...]:
    """The features of a row with the median of each number or date and each commonest category."""
    typical = np.full(len(features.owners), np.nan)
    for first, one in features.placed:
        known = np.flatnonzero(~np.isnan(values := rows.values[:, first]))
        if one.is_bag or not len(known):
            continue
        if one.is_listed:
            row = np.argmax(values == np.bincount(values[known].astype(np.intp) + 1).argmax() - 1)
        else:
            row = known[np.argpartition(values[known], len(known) // 2)[len(known) // 2]]
        typical[first : first + one.width] = rows.values[row, first : first + one.width]
    return tuple(typical.tolist())


def shapley_values(
    predict: Callable[[FeatureMatrix, Ints], Floats],
    features: Features,
    rows: FeatureMatrix,
    typical: Floats,
) -> Floats:
    """`[rows, 1 + inputs]`: the typical row's value, then each input's share of the difference.

    `predict` gets variants of rows and the row that each comes from, and returns a value for each.
    """
    included, weights = _coalitions(len(features.inputs))
    own, typical, bags = included[:, features.owners], typical.copy(), []
    for bag in rows.bags:  # The typical text is an empty one.
        matrix = bag.matrix.copy()
        matrix.resize(matrix.shape[0] + 1, matrix.shape[1])
        typical[bag.feature] = bag.matrix.shape[0]
        bags.append(bag._replace(matrix=matrix))
    rows, step = replace(rows, bags=tuple(bags)), max(1, _CELLS_AT_ONCE // own.size)
    found = np.empty((len(rows), 1 + len(features.inputs)))
    for start in range(0, len(rows), step):
        values = rows.values[start : start + step]
        differs = (values != typical) & ~(np.isnan(values) & np.isnan(typical))
        differs = np.logical_or.reduceat(differs, features.firsts, axis=1)
        at, sets, places = _distinct_variants(differs, included)
        variants = np.where(own[sets], values[at], typical)
        predicted = predict(replace(rows, values=variants), start + at)[places]
        # Rounding would leave a trace of a share to a column that has its typical value.
        shares = predicted @ weights * differs
        found[start : start + step] = np.column_stack([predicted[:, 0], shares])
    return found


def _distinct_variants(differs: Mask, included: Mask) -> tuple[Ints, Ints, Ints]:
    """Sets give a row the same variant if they differ only where it has the typical values.

    Returns each distinct variant's row and set, and `[rows, sets]`: the variant that each gives.
    """
    rows, columns = differs.shape
    salts = np.random.default_rng(0).integers(2**64, size=columns + rows, dtype=np.uint64)
    hashes = (differs * salts[:columns]) @ included.T + salts[columns:, None]
    _, firsts, places = np.unique(hashes.ravel(), return_index=True, return_inverse=True)
    at, sets = np.divmod(firsts, len(included))
    return at, sets, places.reshape(hashes.shape)


def _coalitions(columns: int) -> tuple[Mask, Floats]:
    """The sets of columns to give the row's own values, starting with the empty set.

    Returns two `[sets, columns]`: each set's columns, and its prediction's weight in each share.
    """
    if 2**columns <= _PREDICTIONS_PER_ROW:
        included = (np.arange(2**columns)[:, None] >> np.arange(columns)) % 2 == 1
        others = included.sum(axis=1, keepdims=True) - included
        chances = np.array([1 / columns / math.comb(columns - 1, n) for n in range(columns)])
        return included, np.where(included, 1, -1) * chances[others]
    # An order with its reverse is exact for all that acts alone or in pairs.
    generator, pairs = np.random.default_rng(0), max(1, _PREDICTIONS_PER_ROW // (2 * columns))
    ranks = [generator.permutation(columns) for _ in range(pairs)]
    ranks += [columns - 1 - rank for rank in ranks]
    sizes = np.arange(columns + 1)[:, None]
    steps = [(rank == sizes - 1) * 1.0 - (rank == sizes) for rank in ranks]
    return np.vstack([rank < sizes for rank in ranks]), np.vstack(steps) / len(ranks)
