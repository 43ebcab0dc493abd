"""Categories of any size, free text and sparse matrices, from the data to the model file."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from support import quick_fit

import snugfit

SEARCH = {"vary": None, "effort": "quick", "set": {"epochs": 8}}


def reviews(rows, seed):
    generator = np.random.default_rng(seed)
    words = np.array(
        ["".join(w) for w in np.random.default_rng(0).choice(list("abcdefghij"), (400, 6))]
    )
    picks = generator.integers(0, 400, (rows, 12))
    score = (picks < 40).sum(axis=1) - (picks >= 360).sum(axis=1) + generator.logistic(0, 0.4, rows)
    return pl.DataFrame({"review": [" ".join(words[row]) for row in picks], "y": score > 0})


def test_hundreds_of_shops_are_each_learned():
    generator = np.random.default_rng(0)
    shop, x = generator.integers(0, 400, 4000), generator.normal(size=4000)
    y = generator.normal(size=400)[shop] + x + generator.normal(0, 0.1, 4000)
    data = pl.DataFrame({"shop": [f"S{one}" for one in shop], "x": x, "y": y})
    known = quick_fit(data, "y").test()["known_values"]
    assert known["loss"]["estimate"] < 0.02 * known["constant_loss"]


def test_a_category_of_noise_brings_no_claim_of_skill():
    generator = np.random.default_rng(0)
    data = pl.DataFrame(
        {
            "code": [f"c{v}" for v in generator.integers(0, 300, 900)],
            "y": generator.random(900) < 0.5,
        }
    )
    study = quick_fit(data, "y")
    assert not study.record.beats_constant
    assert study.test()["loss"] < 0.72


@pytest.mark.filterwarnings("error")
def test_free_text_matches_tf_idf_and_predicts_from_the_model_file(tmp_path):
    data, fresh = reviews(1200, 1), reviews(1000, 2)
    study = quick_fit(data, "y", out=tmp_path, test_fraction=0, **SEARCH)
    assert study.record.data.columns[0].kind == "text"
    assert "lookups" in {run.encoding for run in study.record.runs}
    found = snugfit.load(tmp_path / "model.safetensors").predict_proba(fresh)[:, 1]
    np.testing.assert_array_equal(found, study.model.predict_proba(fresh)[:, 1])
    words = TfidfVectorizer().fit(data["review"])
    peer = LogisticRegression(C=3).fit(words.transform(data["review"]), data["y"])
    expected = roc_auc_score(fresh["y"], peer.decision_function(words.transform(fresh["review"])))
    assert roc_auc_score(fresh["y"], found) > expected - 0.02
    with pytest.warns(snugfit.SnugfitWarning, match="blank in 2 rows"):
        odd = study.model.predict_proba(pl.DataFrame({"review": [None, "", "?", "未见过"]}))
    assert np.isfinite(odd).all()


def test_short_text_is_read_when_asked():
    generator = np.random.default_rng(0)
    y = generator.random(400) < 0.5
    names = [f"{'ABX' if label else 'QRZ'}{at:04}" for at, label in enumerate(y)]
    data = pl.DataFrame({"part": names, "x": generator.normal(size=400), "y": y})
    assert not quick_fit(data, "y").record.beats_constant
    assert quick_fit(data, "y", text="part").test()["metrics"]["accuracy"] > 0.95


def test_the_estimators_take_sparse_matrices_and_find_what_no_linear_model_can():
    generator = np.random.default_rng(0)
    pairs = generator.integers(0, 2, (2000, 2))
    noise = sparse.random_array((2000, 50_000), density=1e-4, rng=0)
    X, y = sparse.hstack([sparse.csr_array(pairs), noise], "csr"), pairs[:, 0] ^ pairs[:, 1]
    model = snugfit.SnugClassifier(effort="quick", folds=1).fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > 0.9
    with pytest.raises(ValueError, match="features"):
        model.predict(X[:, :-1])
