import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import SMALL, loans

from snugfit import SnugClassifier, SnugRegressor

QUICK = {"effort": "quick", "folds": 2, "set": SMALL}
EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{kind}_data": (
        "Repeated rows fall into other folds and batches than weighted ones."
    )
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [SnugClassifier(**QUICK), SnugRegressor(**QUICK)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learns_contract(estimator, check):
    check(estimator)


def test_raw_frames_with_text_and_blanks_cross_validate_in_silence(capfd):
    data = loans().to_pandas()
    scores = cross_val_score(
        SnugClassifier(**QUICK), data.drop(columns=["default", "loss"]), data["default"], cv=3
    )
    assert scores.mean() > 0.7
    assert capfd.readouterr() == ("", "")


def test_pipelines_and_stacking():
    X = np.random.default_rng(0).normal(size=(300, 3))
    y = X[:, 0] ** 2 + X[:, 1]
    network = make_pipeline(StandardScaler(), SnugRegressor(effort="quick", folds=2))
    assert (
        StackingRegressor([("snug", network), ("ridge", Ridge())], cv=2).fit(X, y).score(X, y) > 0.8
    )


def test_weights_and_groups_reach_the_study_which_uses_every_row():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y, weights = np.repeat([0.0, 10.0], 100) + X[:, 0] / 10, np.repeat([1, 9], 100)
    fitted = SnugRegressor(**QUICK).fit(X, y, sample_weight=weights, groups=np.arange(200) % 20)
    assert fitted.predict(X).mean() == pytest.approx(9, abs=0.5)
    split = fitted.study_.record.split
    assert (sum(split.validation_rows), split.test_rows) == (200, 0)
    assert "related rows on one side" in split.description


def test_a_pickle_predicts_alike_and_holds_no_rows():
    data = loans()
    X = data.drop("default", "loss")
    fitted = SnugClassifier(**QUICK).fit(X, data["default"])
    stored = pickle.dumps(fitted)
    np.testing.assert_array_equal(pickle.loads(stored).predict_proba(X), fitted.predict_proba(X))
    assert sum(np.float64(income).tobytes() in stored for income in X["income"]) < 10
    np.testing.assert_array_equal(
        clone(fitted).fit(X, data["default"]).predict(X), fitted.predict(X)
    )
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(X.select(reversed(X.columns)))


def test_several_targets_get_a_study_each():
    X = np.random.default_rng(0).normal(size=(200, 3))
    Y = X[:, :2] * [1, -100]
    fitted = MultiOutputRegressor(SnugRegressor(**QUICK)).fit(X, Y)
    assert fitted.predict(X).shape == Y.shape
    assert fitted.score(X, Y) > 0.8
    assert [one.study_.record.importance[0].column for one in fitted.estimators_] == ["x0", "x1"]
