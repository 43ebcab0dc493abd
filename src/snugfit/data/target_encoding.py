"""Target encoding: what a many-valued category or a text says about the target, as a few numbers.

One ridge regression is fitted to all such columns and the plain numbers together, so that a harsh
student is not taken for a poor lecturer. A column's part of the fit is its *effect*. Training rows
get effects that were fitted without them and their group, so no row sees its own target.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from snugfit.data.columns.base import Bag
from snugfit.data.columns.category import FEW_VALUES
from snugfit.data.features import FeatureMatrix
from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.inputs import sparse_rows
from snugfit.tasks import Task

MOST_CLASSES = 32
"""Each class has an effect of its own. Of more classes, the commonest do."""
_INNER_FOLDS = 5
_TEXT_PENALTY = 1.5
_MOST_NUMBERS = 64
_ROUNDS, _TOLERANCE = 40, 3e-3


@dataclass(frozen=True, eq=False)
class TargetEncoder:
    """Flat arrays only, so that it is stored as it is. A *term* is a value or an n-gram."""

    categories: Ints
    """The features that are many-valued categories. Their terms come first, then each bag's."""
    starts: Ints
    """Each column's first term, and then the count of terms."""
    scales: Floats
    """`[terms]`: for a value, the logarithm of its rows plus 1; for an n-gram, its weight."""
    weights: Floats
    """`[terms, outputs]`"""

    def columns(self, features: FeatureMatrix) -> Floats:
        """`[rows, effects and counts]` for rows that it was not fitted to."""
        blocks = self.blocks(features)
        return np.hstack([self.of(blocks, self.weights), self.counts(blocks)])

    def tables(self) -> list[tuple[int, Floats]]:
        """`columns` of a model without bags: for each, its feature and a number for each value."""
        own = [slice(*span) for span in pairwise(self.starts)]
        pairs = list(zip(self.categories.tolist(), own, strict=True))
        effects = [(at, table) for at, terms in pairs for table in self.weights[terms].T]
        return effects + [(at, self.scales[terms]) for at, terms in pairs]

    def blocks(self, features: FeatureMatrix) -> list[Any]:
        """A sparse `[rows, terms]` for each column: one-hot, or with weighted rows of length 1."""
        spans, blocks = list(pairwise(self.starts)), []
        for at, (first, stop) in zip(self.categories, spans, strict=False):
            values = features.values[:, at, None]
            known = np.where(values < stop - first, values, -1).astype(np.int32)
            blocks.append(sparse_rows(known, stop - first))
        for bag, (first, stop) in zip(features.bags_of_rows(), spans[len(blocks) :], strict=True):
            weighted = bag.matrix.multiply(self.scales[first:stop]).tocsr()
            if bag.is_text:
                lengths = np.sqrt(weighted.power(2).sum(axis=1)).clip(1e-9)
                weighted.data /= lengths.repeat(np.diff(weighted.indptr))
            blocks.append(weighted)
        return blocks

    def of(self, blocks: list[Any], weights: Floats) -> Floats:
        """`[rows, columns * outputs]`: each column's effect under these weights."""
        spans = zip(blocks, pairwise(self.starts), strict=True)
        return np.hstack([block @ weights[first:stop] for block, (first, stop) in spans])

    def counts(self, blocks: list[Any]) -> Floats:
        """`[rows, columns]`: how common each value is, and how many n-grams each text has."""
        return np.column_stack(
            [
                block @ self.scales[first:stop]
                if at < len(self.categories)
                else np.log1p(np.diff(block.indptr))
                for at, (block, (first, stop)) in enumerate(
                    zip(blocks, pairwise(self.starts), strict=True)
                )
            ]
        )


def with_effects(features: FeatureMatrix, columns: Floats) -> Floats:
    """The features and then the effects' columns, as plain numbers."""
    return np.hstack([features.without_bags(), columns])


def learn_target_encoder(
    features: FeatureMatrix,
    is_category: Mask,
    targets: Floats,
    weights: Floats,
    units: Ints,
    task: Task,
) -> tuple[TargetEncoder, Floats] | None:
    """From training rows: the effects and those rows' own `columns`, or `None` if none has any."""
    from scipy.sparse import hstack

    counts = {
        int(at): np.bincount(values[values >= 0].astype(np.intp))
        for at, values in zip(
            np.flatnonzero(is_category), features.values.T[is_category], strict=True
        )
    }
    counts = {at: rows for at, rows in counts.items() if np.count_nonzero(rows) > FEW_VALUES}
    scales = [*map(np.log1p, counts.values()), *map(_term_weights, features.bags_of_rows())]
    if not scales:
        return None
    starts = np.cumsum([0, *map(len, scales)])
    effects = TargetEncoder(
        np.array(list(counts), np.int64),
        starts,
        np.concatenate(scales, dtype=np.float32),
        np.zeros(0),
    )
    blocks = effects.blocks(features)
    goals = _standardized(task.as_numbers(targets, MOST_CLASSES), limit=10)[:, 1:]
    numbers = _standardized(features.values[:, ~is_category & ~features.is_bag][:, :_MOST_NUMBERS])
    weights = (weights / weights.mean()).astype(np.float32)[:, None]
    left = goals - numbers @ np.linalg.lstsq(numbers[:20_000], goals[:20_000], rcond=1e-3)[0]
    penalties = [_shrinkage(block, left) for block in blocks[: len(counts)]]
    penalties += [_TEXT_PENALTY] * (len(blocks) - len(counts))
    penalty = np.repeat([*penalties, 1.0], [*np.diff(starts), numbers.shape[1]]).astype(np.float32)
    terms = hstack(blocks, "csr")

    # All the fits are solved at once: one without each inner fold, and one with every row.
    inner = np.random.default_rng(0).permutation(units.max() + 1)[units] % _INNER_FOLDS
    taken = (inner[:, None] != np.arange(_INNER_FOLDS + 1)) * weights
    outputs = goals.shape[1]
    fits = _ridge(
        terms, numbers, np.tile(goals, _INNER_FOLDS + 1), taken.repeat(outputs, axis=1), penalty
    )
    *others, whole = np.split(fits[: starts[-1]], _INNER_FOLDS + 1, axis=1)
    own = np.empty((len(goals), len(blocks) * outputs), np.float32)
    for fold, fit in enumerate(others):
        own[inner == fold] = effects.of([block[inner == fold] for block in blocks], fit)
    seen = effects.counts(blocks)
    # A new row is not among its value's rows, so a training row does not count itself either.
    seen[:, : len(counts)] = np.log(np.expm1(seen[:, : len(counts)]).clip(1))
    return replace(effects, weights=np.ascontiguousarray(whole)), np.hstack([own, seen])


def _term_weights(bag: Bag) -> Floats:
    """Inverse document frequencies. A sparse matrix is scaled to rows of length near 1."""
    matrix = bag.matrix
    rows = np.bincount(matrix.indices, minlength=matrix.shape[1])
    # A term that one row alone has could only be memorized, even if a validation row has it too.
    if bag.is_text:
        return np.asarray((rows > 1) * (1 + np.log((1 + matrix.shape[0]) / (1 + rows))))
    largest = abs(matrix).max(axis=0).toarray()
    scales = np.divide(1, largest, out=np.zeros(len(rows)), where=(largest > 0) & (rows > 1))
    return np.asarray(scales / (np.sqrt(np.mean(matrix.power(2) @ scales**2)) or 1))


def _standardized(values: Floats, limit: float = 4) -> Floats:
    """A column of ones, and then the values, with blanks at the mean."""
    filled = np.ma.masked_invalid(values)
    scaled = ((filled - filled.mean(axis=0)) / filled.std(axis=0)).filled(0).clip(-limit, limit)
    return np.hstack([np.ones((len(values), 1)), scaled], dtype=np.float32)


def _shrinkage(one_hot: Any, goals: Floats) -> float:
    """The variance within values over that between them: the penalty of a random effect."""
    rows = one_hot.sum(axis=0)
    present = rows > 0
    means = (one_hot.T @ goals)[present] / rows[present, None]
    listed = goals[np.diff(one_hot.indptr) > 0]
    between = float(np.sum(rows[present, None] * (means - listed.mean(axis=0)) ** 2))
    within = (listed.var(axis=0).sum() * len(listed) - between) / max(len(listed) - len(means), 1)
    spread = (between - (len(means) - 1) * within) / (len(listed) - np.sum(rows**2) / len(listed))
    return float(np.clip(within / max(spread, 1e-9), 0.02, 200))


def _ridge(terms: Any, numbers: Floats, goals: Floats, weights: Floats, penalty: Floats) -> Floats:
    """Conjugate gradients for `[terms, numbers] @ fit = goals`, with row weights for each goal.

    SciPy's solvers take one goal at a time, and would read the matrix once for each.
    """
    split, transposed = terms.shape[1], terms.T.tocsr()

    def back(values: Floats) -> Floats:
        return np.vstack([transposed @ values, numbers.T @ values])

    diagonal = (
        np.vstack([transposed.power(2) @ weights, (numbers**2).T @ weights]) + penalty[:, None]
    )
    residual = back(weights * goals)
    fit, direction = np.zeros_like(residual), residual / diagonal
    size = first = np.sum(residual * direction, axis=0)
    for _ in range(_ROUNDS):
        if (size <= _TOLERANCE**2 * first).all():
            break
        moved = back(weights * (terms @ direction[:split] + numbers @ direction[split:]))
        moved += penalty[:, None] * direction
        step = size / np.sum(direction * moved, axis=0).clip(1e-30)
        fit += step * direction
        residual -= step * moved
        size, before = np.sum(residual**2 / diagonal, axis=0), size
        direction = residual / diagonal + size / before.clip(1e-30) * direction
    return fit
