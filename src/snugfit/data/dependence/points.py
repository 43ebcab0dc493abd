"""Rows as points in space, and each row's nearest neighbours there."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from snugfit.data.columns.text import is_free_text
from snugfit.records.arrays import Floats, Ints
from snugfit.records.inputs import csr_rows

NEIGHBOURS = 24
_DIMENSIONS = 64
_FEATURES, _RAMPS = 160, 6
_ONE_HOT_VALUES = 32
_WORD = r"[\p{Han}\p{Thai}]|\w+|^\W*$"
_SLOTS = 4_093
"""Words share this many random vectors, which keeps a large vocabulary cheap."""
_FARTHEST = 4
"""A number is clipped at this many standard deviations."""
_OUTPUTS = 6
_SAMPLE_ROWS, _SAMPLE_CELLS = 30_000, 2_000_000
_LEAF_ROWS, _TREES = 512, 2


def as_points(frame: pl.DataFrame) -> Floats:
    """`[rows, dimensions]`, in which every column counts about equally towards a distance."""
    blocks, generator = [_numbers(frame), *_other_columns(frame)], np.random.default_rng(0)
    if sum(block.shape[1] for block in blocks) <= _DIMENSIONS:
        return np.hstack(blocks)
    total = np.zeros((frame.height, _DIMENSIONS), np.float32)
    for block in blocks:  # A random projection keeps the distances, near enough.
        total += block @ generator.standard_normal((block.shape[1], _DIMENSIONS), np.float32)
    return total


def as_features(frame: pl.DataFrame, goals: Floats) -> Floats:
    """`[rows, features]` for a linear model: those that follow the target most closely.

    A number becomes a few ramps between its quantiles, so that its effect may bend.
    """
    numbers = _numbers(frame)
    count = np.clip(2 * _FEATURES // max(numbers.shape[1], 1), 1, _RAMPS)
    edges = np.sort(numbers, axis=0)[np.linspace(0, len(numbers) - 1, count + 1).astype(int)]
    ramps = [
        2 * np.clip((numbers - start)[:, width > 0] / width[width > 0], 0, 1)
        for start, width in zip(edges, np.diff(edges, axis=0), strict=False)
    ]
    features = np.hstack([*ramps, *_other_columns(frame)])
    features -= features.mean(axis=0)
    strength = np.sum((features.T @ goals) ** 2, axis=1) / (np.sum(features**2, axis=0) + 1)
    return features[:, np.argsort(-strength)[:_FEATURES]]


def as_goals(target: pl.Series, has_classes: bool) -> Floats:
    """`[rows, outputs]`: the target as a few numbers that squared error suits."""
    if not has_classes:
        from scipy.special import ndtri  # Slow to import, and predicting needs none of SciPy.

        # Normal scores keep a few huge values from deciding a test.
        return np.asarray(ndtri(target.rank().to_numpy()[:, None] / (len(target) + 1)))
    count = len(np.bincount(classes := target.to_numpy().astype(np.intp)))
    if count <= _OUTPUTS:
        return np.eye(count)[:, count == 2 :].take(classes, axis=0)
    return np.random.default_rng(0).choice([-1.0, 1.0], (count, _OUTPUTS)).take(classes, axis=0)


def sample_rows(rows: int, columns: int) -> Ints:
    """Enough of a table's rows to show a pattern, in random order."""
    most = np.clip(_SAMPLE_CELLS // max(columns, 1), 2_000, _SAMPLE_ROWS)
    return np.random.default_rng(0).permutation(rows)[:most]


def nearest(points: Floats) -> tuple[Ints, Floats]:
    """`[rows, NEIGHBOURS]` twice: each row's nearest other rows, and its distances from them.

    Many rows are first cut into leaves by random planes, so the time grows only with the rows.
    That finds most of the neighbours, and nearly all of those that are very close.
    """
    count, generator = min(NEIGHBOURS, len(points) - 1), np.random.default_rng(0)
    trees = _TREES if len(points) > 4 * _LEAF_ROWS else 1
    most = _LEAF_ROWS if trees > 1 else len(points)
    rows: Ints = np.empty((len(points), trees, count), np.int32)
    squares = np.empty(rows.shape, np.float32)
    for tree in range(trees):
        for leaf in _leaves(points, np.arange(len(points)), most, generator):
            own = points[leaf] - points[leaf].mean(axis=0)
            lengths = np.einsum("ij,ij->i", own, own)
            between = own @ (-2 * own.T)
            between += lengths
            np.fill_diagonal(between, np.inf)
            closest = np.argpartition(between, count - 1, axis=1)[:, :count]
            rows[leaf, tree] = leaf[closest]
            squares[leaf, tree] = np.take_along_axis(between, closest, axis=1) + lengths[:, None]
    found, distances = rows.reshape(len(points), -1), squares.reshape(len(points), -1)
    if trees > 1:  # A neighbour that several trees found counts once.
        found, distances = _sorted_by(found, found, distances)
        distances[:, 1:][np.diff(found) == 0] = np.inf
    found, distances = _sorted_by(distances, found, distances)
    return found[:, :count], np.sqrt(distances[:, :count].clip(0))


def standardized(values: Floats) -> Floats:
    """Each column with a mean of 0 and a variance of about 1, and with its blanks at 0."""
    is_known = np.isfinite(values)
    known = np.maximum(is_known.sum(axis=0), 1)
    centred = np.where(is_known, values - np.where(is_known, values, 0).sum(axis=0) / known, 0)
    centred /= np.maximum(np.abs(centred).max(axis=0, initial=0), 1e-300)  # Squares may overflow.
    centred /= np.maximum(np.sqrt(np.einsum("ij,ij->j", centred, centred) / known), 1e-300)
    return np.asarray(centred.clip(-_FARTHEST, _FARTHEST), np.float32)


def _sorted_by(keys: Floats | Ints, rows: Ints, distances: Floats) -> tuple[Ints, Floats]:
    order = np.argsort(keys, axis=1)
    return np.take_along_axis(rows, order, axis=1), np.take_along_axis(distances, order, axis=1)


def _leaves(
    points: Floats, rows: Ints, most: int, generator: np.random.Generator
) -> Iterator[Ints]:
    if len(rows) <= most:
        yield rows
        return
    heights = points[rows] @ generator.standard_normal(points.shape[1], np.float32)
    for half in np.array_split(rows[np.argpartition(heights, len(rows) // 2)], 2):
        yield from _leaves(points, half, most, generator)


def _numbers(frame: pl.DataFrame) -> Floats:
    plain = [column.to_physical() for column in frame if column.dtype not in (pl.String, pl.List)]
    if not plain:
        return np.zeros((frame.height, 0), np.float32)
    return standardized(pl.DataFrame(plain).cast(pl.Float64).to_numpy())


def _other_columns(frame: pl.DataFrame) -> Iterator[Floats]:
    """A category as one-hot, and free text or a sparse matrix as a short dense vector."""
    generator = np.random.default_rng(0)
    for column in frame:
        if column.dtype == pl.List:
            places, values = column.explode(empty_as_null=False).struct.unnest()
            yield _projected(column.list.len(), places.to_numpy(), values.to_numpy(), generator)
        elif column.dtype == pl.String and is_free_text(column):
            words = column.fill_null("").str.to_lowercase().str.extract_all(_WORD)
            codes = words.explode().rank("dense").to_numpy() - 1
            rarity = np.log1p(len(words) / np.bincount(codes))
            yield _projected(words.list.len(), codes, rarity[codes], generator)
        elif column.dtype == pl.String:
            codes = column.rank("dense").fill_null(0).to_numpy()
            counts = np.bincount(codes)
            commonest = np.argsort(-counts)[: min(_ONE_HOT_VALUES, np.sum(counts > 1))]
            yield (codes[:, None] == commonest).astype(np.float32)


def _projected(
    lengths: pl.Series, columns: Ints, values: Floats, generator: np.random.Generator
) -> Floats:
    """Sparse rows with so many entries each, as short dense rows of length 1."""
    random = generator.standard_normal((_SLOTS, _DIMENSIONS), np.float32)
    sparse = csr_rows(lengths.to_numpy(), columns % _SLOTS, np.nan_to_num(values), _SLOTS)
    vectors = sparse @ random
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30))
