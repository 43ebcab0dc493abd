import numpy as np

from snugfit.evidence.blending import greedy_shares
from snugfit.tasks import Regression


def test_a_blend_keeps_members_that_err_differently_and_drops_near_copies():
    generator = np.random.default_rng(0)
    errors = generator.normal(size=(2, 5_000)).repeat(3, axis=0)
    terms = errors + generator.normal(0, 0.03, errors.shape)
    shares = greedy_shares(Regression(), terms, np.zeros(5_000), np.ones(5_000)).reshape(2, 3)
    assert np.sort(shares).tolist() == [[0, 0, 0.5], [0, 0, 0.5]]
