"""The default study's experiment: sweeps, fair credit, boosted trees and the learning curve."""

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from support import loans, quick_fit

from snugfit.data.split import load_split

DEFAULTS = {"vary": None, "set": {}}


@pytest.fixture(scope="module")
def study():
    return quick_fit(loans(), vary=None, set={"epochs": 100})


@pytest.mark.parametrize("name", ["l2", "weight_decay", "dropout"])
def test_each_sweep_runs_from_off_to_too_much(study, name):
    points = study.summary()["sweeps"][name]
    strengths, train, validation = (
        [point[key] for point in points] for key in ("strength", "train_loss", "validation_loss")
    )
    assert len(points) >= 5
    assert strengths[0] == 0 < min(np.diff(strengths))
    assert train[-1] > max(2 * train[0], 0.99 * max(train))
    assert min(validation[0], validation[-1]) > 1.02 * min(validation)
    runs = {run.name: run for run in study.record.runs}
    assert [runs[point["run"]].validation_loss for point in points] == validation


def test_effects_lead_with_early_stopping_on_both_sides(study):
    leading = study.record.effects[:4]
    assert [effect.name for effect in leading] == ["L2", "weight decay", "dropout", "combination"]
    assert all(e.against == "early stopping" and "stopped at its" in e.run for e in leading)
    assert study.record.gains[0].against == "early stopping"


def test_on_noise_nothing_is_credited_however_bad_the_baseline():
    generator = np.random.default_rng(0)
    data = generator.normal(size=(500, 8)), generator.random(500) < 0.1
    record = quick_fit(data, None, effort="quick", **DEFAULTS).record
    findings = [effect.finding for effect in (*record.effects, *record.gains, record.more_rows)]
    assert record.runs[0].validation_loss > 2 * record.constant.validation_loss
    assert "no skill" in findings
    assert "helped" not in findings


def test_a_large_table_is_swept_on_fewer_folds_and_the_model_uses_them_all():
    record = quick_fit(loans(7000), effort="quick", vary=None, set={"epochs": 3}).record
    folds = {run.name: run.folds for run in record.runs}
    assert [len(points) for points in record.sweeps.values()] == [3, 3, 3]
    assert folds[record.sweeps["l2"][-1].run] == record.boosted_trees.folds == 1
    assert folds[record.chosen.name] == 3


def test_the_trees_are_scikit_learns_on_the_same_folds_and_stay_out_of_the_model(tmp_path):
    X = np.random.default_rng(0).normal(size=(900, 3))
    y = 3.0 * (X[:, 0] > 0.3) * (X[:, 1] < 0.5) + np.random.default_rng(1).normal(0, 0.3, 900)
    record = quick_fit(
        (X, y), None, out=tmp_path, effort="quick", vary=None, set={"epochs": 1}
    ).record
    errors = [
        HistGradientBoostingRegressor(max_iter=50)
        .fit(X[f.train], y[f.train])
        .predict(X[f.validation])
        - y[f.validation]
        for f in load_split(tmp_path / "split.safetensors").folds
    ]
    trees = record.boosted_trees
    assert trees.validation_loss == pytest.approx(np.mean(np.concatenate(errors) ** 2), rel=0.1)
    assert trees.change.estimate == pytest.approx(
        trees.validation_loss - record.chosen.validation_loss.estimate
    )
    assert trees.finding == "helped"
    assert not any("tree" in member.run for member in record.chosen.members)


def test_the_trees_can_learn_a_flag_that_few_rows_have():
    X = np.random.default_rng(0).normal(size=(600, 3))
    X[:, 0] = np.arange(600) % 40 == 0
    y = 20 * X[:, 0] + X[:, 1]
    record = quick_fit((X, y), None, effort="quick", vary=None, set={"epochs": 1}).record
    assert record.boosted_trees.validation_loss < 0.1 * y.var()


def test_the_learning_curve_tells_whether_more_rows_help():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1200, 8))
    hard = np.sin(2 * X[:, 0] * X[:, 1]) + X[:, 2] * X[:, 3]
    easy = X[:, 0] + generator.normal(size=1200)
    hungry, sated = (
        quick_fit(
            pl.DataFrame(X[:, :width]).with_columns(y=y), "y", effort="quick", **DEFAULTS
        ).record
        for width, y in ((8, hard), (1, easy))
    )
    assert [point.rows for point in hungry.learning_curve] == pytest.approx([192, 384, 768], abs=2)
    half, whole = (point.validation_loss for point in hungry.learning_curve[-2:])
    assert hungry.more_rows.change.estimate == pytest.approx(whole - half)
    assert (hungry.more_rows.finding, sated.more_rows.finding) == (
        "helped",
        "no detectable difference",
    )


def test_a_leak_on_some_rows_of_a_rare_class_is_named_and_is_no_drift():
    generator = np.random.default_rng(0)
    bad = generator.random(2000) < 0.06
    data = (
        loans(2000)
        .drop("loss")
        .with_columns(
            default=bad, fee=bad * (generator.random(2000) < 0.6) * generator.uniform(50, 900, 2000)
        )
    )
    record = quick_fit(data).record
    assert [figure.columns for figure in record.second_figures] == [["fee"]]
    assert record.split.time is None


def test_a_gain_that_rests_on_knowing_each_customer_says_so():
    generator = np.random.default_rng(0)
    who = np.arange(1500) % 150
    spend = generator.normal(size=150)[who] + generator.normal(size=1500)
    data = pl.DataFrame({"who": [f"c{at}" for at in who], "x": generator.random(1500), "y": spend})
    record = quick_fit(data.with_row_index("day"), "y", time="day").record
    assert record.split.holds_for.endswith("with values of 'who' that training saw.")
    assert any("--group" in notice.message for notice in record.notices)
