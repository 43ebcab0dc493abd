"""Makes up rows that lie among the real ones, for a teacher to label.

Each starts as a real row, and takes some of its cells from a *donor*. So a column holds only values
that it really has, such as 0 in a sparse count. No target is read.
"""

from dataclasses import replace

import numpy as np

from snugfit.data.encoding import learn_encoder
from snugfit.data.features import FeatureMatrix, Features
from snugfit.records.arrays import Floats, Ints

_TAKEN = 0.3
"""The share of the cells that are taken over."""
_IN_STEP = 0.2
"""In this share of the rows, all numbers instead go the same part of the way to the donor's, which
keeps a spectrum a spectrum."""
_FAR = 0.2
"""The share of the donors that are any row, and not a neighbour."""
_NEIGHBOURS, _MOST_COMPARED, _ROWS_AT_ONCE = 8, 1_024, 256


def make_up_rows(
    features: Features, real: FeatureMatrix, count: int, seed: int
) -> tuple[FeatureMatrix, Ints]:
    """So many rows, and for each the position of the real row that it started as."""
    draws = np.random.default_rng(seed)
    starts = np.resize(draws.permutation(len(real)), count)
    encoder = learn_encoder(real.values, features.is_category, "plain")
    points = np.asarray(encoder.encode(real.values))
    values = real.values[starts]
    for at in range(0, count, _ROWS_AT_ONCE):
        own = values[at : at + _ROWS_AT_ONCE]
        donors = real.values[_donors(points, starts[at : at + _ROWS_AT_ONCE], draws)]
        own[:] = _moved(features, own, donors, draws)
    return replace(real, values=values), starts


def _donors(points: Floats, rows: Ints, draws: np.random.Generator) -> Ints:
    """The nearest of a random eighth of the points is about one of the eight nearest of all.

    Comparing with at most so many keeps the time linear in the rows.
    """
    among = draws.integers(len(points), size=min(len(points) // _NEIGHBOURS + 1, _MOST_COMPARED))
    others = points[among]
    nearness = points[rows] @ others.T - np.square(others).sum(axis=1) / 2
    anywhere = draws.integers(len(points), size=len(rows))
    return np.where(draws.random(len(rows)) < _FAR, anywhere, among[nearness.argmax(axis=1)])


def _moved(features: Features, own: Floats, donors: Floats, draws: np.random.Generator) -> Floats:
    """The features of one column, such as a date's, move together."""
    taken = draws.random((len(own), len(features.inputs))) < _TAKEN
    swapped = np.where(taken[:, features.owners], donors, own)
    between = own + draws.random((len(own), 1)) * (donors - own)
    in_step = draws.random((len(own), 1)) < _IN_STEP
    return np.where(in_step & ~features.is_category & ~np.isnan(between), between, swapped)
