"""Makes up rows that lie among the real ones, for a teacher to label.

Each starts as a real row, and some of its cells move toward those of a *donor*: a number goes part
of the way, and a category or a blank is taken over. No target is read.
"""

from dataclasses import replace

import numpy as np

from snugfit.data.encoding import learn_encoder
from snugfit.data.features import FeatureMatrix, Features
from snugfit.records.arrays import Floats, Ints

_MOVED = 0.5
"""The share of the cells that move."""
_IN_STEP = 0.2
"""In this share of the rows all numbers move equally far, which keeps a spectrum a spectrum."""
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
    shape = len(own), len(features.inputs)
    moves, reach = draws.random(shape) < _MOVED, draws.random(shape)
    in_step = draws.random((len(own), 1)) < _IN_STEP
    reach = np.where(in_step, reach[:, :1], reach * moves)[:, features.owners]
    between = own + reach * (donors - own)
    whole = np.where(moves[:, features.owners], donors, own)
    return np.where(features.is_category | np.isnan(between), whole, between)
