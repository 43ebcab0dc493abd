import numpy as np
import pytest
from support import loans, quick_fit

from snugfit import Recipe

SHORT = {"vary": None, "set": {"epochs": 30}}


def table(target_of, rows=500, columns=4):
    X = np.random.default_rng(0).normal(size=(rows, columns))
    return X, target_of(X)


def gains(study):
    return {gain.name: gain.finding for gain in study.record.gains}


@pytest.fixture(scope="module")
def noisy():
    return quick_fit(loans(), vary=None, set={"epochs": 100})


def test_every_regularizer_is_tried_beside_a_linear_model(noisy):
    record = noisy.record
    against_baseline = [effect.name for effect in record.effects if effect.against == "baseline"]
    assert against_baseline == ["L2", "weight decay", "dropout", "early stopping", "combination"]
    assert {"baseline", "linear"} <= {run.role for run in record.runs}
    assert len({run.name for run in record.runs}) == len(record.runs)
    assert sum(member.share for member in record.chosen.members) == pytest.approx(1)
    assert record.recommendation.finding == "helped"


def test_a_wave_is_found_by_the_bins_and_recipes_far_behind_are_dropped():
    study = quick_fit(table(lambda X: np.sin(5 * X).sum(axis=1), 600), None, **SHORT)
    assert (study.record.chosen.encoding, gains(study)["encoding"]) == ("bins", "helped")
    dropped = {run.name for run in study.record.runs if run.folds == 1}
    assert dropped
    assert not dropped & {member.run for member in study.record.chosen.members}


def test_a_signal_between_nearly_equal_columns_is_found_by_whitening():
    X, y = table(lambda X: X[:, 1])
    study = quick_fit((X[:, :1] + 1e-3 * X, y), None, effort="quick", **SHORT)
    assert study.record.chosen.encoding == "whitened"
    assert study.test()["metrics"]["r2"] > 0.9


def test_more_columns_than_rows():
    study = quick_fit(
        table(lambda X: X[:, 0] + X[:, 1], 150, 300), None, effort="quick", vary=None, set={}
    )
    assert study.test()["metrics"]["r2"] > 0.8


@pytest.mark.parametrize(
    "options",
    [
        {"set": {"hidden": (8,), "lr": 0.05, "dropout": 0.1, "epochs": 5}},
        {"set": {}, "base": Recipe(hidden=(8,), lr=0.05, dropout=0.1, epochs=5)},
    ],
)
def test_the_search_leaves_the_users_settings_alone(options):
    runs = quick_fit(loans(), vary=None, **options).record.runs
    assert {(run.recipe.hidden, run.recipe.lr) for run in runs} == {((8,), 0.05)}
    assert [run.name for run in runs if run.recipe.dropout != 0.1] == ["unregularized"]
