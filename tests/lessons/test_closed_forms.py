import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from sklearn.linear_model import Ridge

from snugfit.lessons.catalog import run_lesson
from snugfit.lessons.common import Request
from snugfit.lessons.curve import Points, penalized_polynomial


def test_the_penalized_polynomial_is_ridge_regression():
    x, y = np.linspace(0, 1, 9), np.random.default_rng(1).normal(size=9)
    ridge = Ridge(alpha=1e-3 * len(x)).fit(x[:, None] ** np.arange(1, 9), y)
    found = penalized_polynomial(Points(x, y), degree=8, l2=1e-3)
    np.testing.assert_allclose(found, [ridge.intercept_, *ridge.coef_], rtol=1e-6)


def test_the_curve_is_exact_and_huge_without_a_penalty_and_better_with_one():
    outcome = run_lesson("curve", Request())
    (table,) = outcome.tables
    _, train, validation, largest = table.rows[0]
    _, penalized_train, penalized_validation, penalized_largest = table.rows[table.marked[0]]
    assert train == 0 < penalized_train
    assert largest > 100 * penalized_largest
    assert validation > penalized_validation
    assert "helped" in outcome.page.headline


def test_validation_may_pick_no_penalty_or_a_lower_degree():
    exact = run_lesson("curve", Request(set={"noise": 0, "l2": 1})).page
    assert exact.headline == "Validation picks the fit without a penalty."
    degrees = run_lesson("curve", Request(set={"l2": 0}, vary={"degree": [1, 3, 8]})).page
    assert "lower degree helped" in degrees.headline
    assert "degree=3 l2=0" in degrees.answers[2].text


def test_the_seed_decides_the_points():
    first, again, other = (run_lesson("curve", Request(seed=seed)).tables for seed in (1, 1, 2))
    assert first == again != other


def test_one_weight_finds_what_a_minimizer_finds():
    (table,) = run_lesson("one-weight", Request(vary={"l2": [3, 0.5]})).tables
    assert [row[0] for row in table.rows] == [0, 0.5, 3]
    for l2, weight, data_loss, penalty, total in table.rows:
        best = minimize_scalar(lambda w, l2=l2: (w - 4) ** 2 + l2 * w**2)
        assert (weight, total, data_loss + penalty) == pytest.approx((best.x, best.fun, best.fun))


def test_dropout_scales_survivors_and_keeps_the_mean_sum():
    draw, means = run_lesson("dropout", Request()).tables
    activations, mask, outputs, gradient = np.array(draw.rows).T
    assert activations.tolist() == list(range(1, 11))
    assert set(mask) == {0, 1}
    np.testing.assert_allclose(outputs, activations * mask / 0.7, rtol=1e-6)
    np.testing.assert_allclose(gradient, mask / 0.7, rtol=1e-6)
    draws, mean = means.rows[-1]
    standard_error = np.sqrt((activations**2).sum() * 0.3 / 0.7 / draws)
    assert mean == pytest.approx(55, abs=3 * standard_error)
