import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge

from snugfit.data import target_encoding as module
from snugfit.data.columns.text import count_ngrams, vocabulary
from snugfit.data.features import FeatureMatrix
from snugfit.data.target_encoding import learn_target_encoder
from snugfit.tasks import task_for


def learned(codes, targets, units=None, classes=0):
    rows = len(targets)
    units = np.arange(rows) if units is None else units
    features, is_category = FeatureMatrix(codes * 1.0), np.ones(codes.shape[1], bool)
    task = task_for(range(classes))
    return learn_target_encoder(features, is_category, targets * 1.0, np.ones(rows), units, task)


def test_effects_are_scikit_learns_ridge_on_all_columns_together(monkeypatch):
    monkeypatch.setattr(module, "_shrinkage", lambda *_: 3.0)
    generator = np.random.default_rng(0)
    codes = generator.integers(0, 30, (900, 2))
    targets = generator.normal(size=30)[codes].sum(axis=1) + generator.normal(size=900)
    one_hot = np.hstack([np.eye(30)[column] for column in codes.T])
    expected = Ridge(3.0).fit(one_hot, (targets - targets.mean()) / targets.std()).coef_
    effects, _ = learned(codes, targets)
    np.testing.assert_allclose(effects.weights[:, 0], expected, atol=0.02)
    new = effects.columns(FeatureMatrix(np.array([[4.0, -1.0], [99.0, np.nan]])))
    counted = np.log1p(np.sum(codes[:, 0] == 4))
    np.testing.assert_allclose(new, [[expected[4], 0, counted, 0], [0, 0, 0, 0]], atol=0.02)


@pytest.mark.parametrize("classes", [0, 2, 5])
def test_neither_a_rows_own_target_nor_its_groups_reaches_its_inputs(classes):
    generator = np.random.default_rng(0)
    group = np.repeat(np.arange(1000), 3)
    targets = generator.integers(0, classes or 100, 1000)[group]
    _, own = learned(group[:, None] // 2, targets, group, classes)
    goals = np.eye(classes)[targets] if classes > 2 else targets[:, None]
    correlations = np.corrcoef(own[:, :-1].T, goals.T)[: goals.shape[1], goals.shape[1] :]
    assert np.abs(correlations).max() < 0.15
    _, leaky = learned(group[:, None] // 2, targets, None, classes)
    assert np.abs(np.corrcoef(leaky[:, 0], goals.T)[0, 1:]).max() > 0.4


def test_ngrams_are_counted_as_scikit_learn_counts_them():
    texts = [
        "The tea was good, very good",
        "Not good: the TEA was cold",
        None,
        "A",
        "très très bon",
    ]
    listed = vocabulary(pl.Series(texts * 2))
    found = count_ngrams(texts, {gram: at for at, gram in enumerate(listed)}).toarray()
    plain = [" ".join((text or "").replace(",", "").replace(":", "").split()) for text in texts]
    words = CountVectorizer(ngram_range=(1, 2), token_pattern=r"\w+")
    letters = CountVectorizer(analyzer="char_wb", ngram_range=(3, 5))
    expected = {}
    for prefix, vectorizer in (("", words), ("#", letters)):
        counts = vectorizer.fit_transform(plain).toarray()
        expected |= {prefix + gram: counts[:, at] for gram, at in vectorizer.vocabulary_.items()}
    assert set(listed) == expected.keys()
    counts = np.array([expected[gram] for gram in listed]).T
    np.testing.assert_allclose(found, (counts > 0) + np.log(counts.clip(1)), rtol=1e-6)
