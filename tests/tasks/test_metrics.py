import numpy as np
import pytest
from sklearn import metrics

from snugfit.tasks import Classification, Regression, Scored

GENERATOR = np.random.default_rng(0)
WEIGHTS = GENERATOR.integers(0, 4, 200).astype(float)
LABELS, VOTES = GENERATOR.integers(0, 4, 200), GENERATOR.integers(1, 4, (200, 4))


def test_many_classes_with_ties_and_weights_match_scikit_learn():
    probabilities = VOTES / VOTES.sum(axis=1, keepdims=True)
    decisions = probabilities.argmax(axis=1)
    scored = Scored(probabilities, np.full((200, 4), 0.25), LABELS.astype(float), WEIGHTS)
    found = Classification(tuple("abcd")).scores(scored, scored.constant[:1])
    area = metrics.roc_auc_score(LABELS, probabilities, multi_class="ovr", sample_weight=WEIGHTS)
    assert (found.metrics["auc"], found.constant_metrics["auc"]) == pytest.approx((area, 0.5))
    confusions = metrics.confusion_matrix(LABELS, decisions).ravel().tolist()
    assert [cell.rows for cell in found.confusions] == confusions


def test_weighted_numbers_match_scikit_learn():
    actual, predicted = VOTES[:, 0] + LABELS / 3, VOTES[:, :1].astype(float)
    found = (
        Regression().scores(Scored(predicted, predicted, actual, WEIGHTS), predicted[:1]).metrics
    )
    oracles = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    expected = [oracle(actual, predicted, sample_weight=WEIGHTS) for oracle in oracles]
    expected.append(WEIGHTS @ predicted[:, 0] / (WEIGHTS @ actual))
    assert list(found.values()) == pytest.approx(expected)
