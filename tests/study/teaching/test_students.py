"""Networks that trees or the blend have taught."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from support import loans, quick_fit, same_model

import snugfit
from snugfit.data.made_up import make_up_rows
from snugfit.report.wording.findings import what_was_chosen
from snugfit.study.backends import built_in
from snugfit.study.dataset import make_dataset, read_tables
from snugfit.study.options import Options, Roles, Sources
from snugfit.study.teaching import students
from snugfit.study.teaching.trees import grow

SEARCH = {"vary": None, "folds": 2, "set": {}}


@pytest.fixture(autouse=True)
def short_trainings(monkeypatch):
    monkeypatch.setattr(students, "_FOR_TREES", (5_000, 5_000))
    monkeypatch.setattr(students, "_FROM_BLEND", 5_000)
    monkeypatch.setitem(built_in._LEAST_STEPS, "normal", 100)
    # With their thresholds, bins would leave trees nothing to teach on the table below.
    monkeypatch.setattr("snugfit.data.encoding._BEYOND_CHANCE", 1e9)


def boxes(rows=500, seed=0):
    """Sharp steps in two skewed columns among six, which trees find at once."""
    generator = np.random.default_rng(seed)
    X = generator.lognormal(size=(rows, 6))
    y = 4.0 * (X[:, 0] > 1.3) * (X[:, 1] < 1.5) + generator.exponential(0.2, rows)
    return pl.DataFrame(X).with_columns(y=y, day=np.arange(rows), w=generator.uniform(1, 2, rows))


def fit_boxes(**options):
    unused = {"day", "w"} - {options.get("time"), options.get("weight")}
    return quick_fit(boxes().drop(unused), "y", **SEARCH | options)


def error(model):
    fresh = boxes(2000, seed=1)
    return metrics.mean_squared_error(fresh["y"], model.predict(fresh.with_columns(day=400)))


def taught_members(study):
    members = {member.run for member in study.record.chosen.members}
    return [run for run in study.record.runs if run.teacher and run.name in members]


def dataset_of(frame, target, **settings):
    options = Options(roles=Roles(target), set=settings, independent=True)
    return make_dataset(read_tables(Sources(frame), options), options, 2, None)


@pytest.mark.filterwarnings("ignore::snugfit.SnugfitWarning")
def test_trees_teach_where_they_win_and_the_study_refits(tmp_path):
    study = fit_boxes(out=tmp_path, jobs=2)
    assert taught_members(study)
    assert "taught by" in str(what_was_chosen(study.record))
    assert same_model(study.model, fit_boxes(jobs=1).model)
    assert error(study.model) < 0.8 * error(fit_boxes(set={"batch_size": 64}).model)

    study.test()
    assert error(snugfit.load(tmp_path).refit(progress=False)) < 1.2 * error(study.model)


def test_a_recipe_without_a_teacher_finishes_the_folds_though_the_student_has_every_vote(
    monkeypatch,
):
    monkeypatch.setattr("snugfit.study.folds._ROWS_FOR_EXPERIMENT", 1)
    monkeypatch.setattr("snugfit.evidence.blending.VOTES", 1)
    monkeypatch.setattr("snugfit.study.search.race._SMALL", [])
    record = fit_boxes().record
    runs = {run.name: run for run in record.runs}
    assert [bool(runs[member.run].teacher) for member in record.chosen.members] == [True]
    assert (runs[record.chosen.name].teacher, runs[record.chosen.name].folds) == (None, 2)


def test_a_resumed_study_teaches_no_folds_student_again(tmp_path, monkeypatch):
    first = fit_boxes(out=tmp_path, time_limit=1e4)
    monkeypatch.setattr("snugfit.study.runner.taught_by_trees", None)
    (tmp_path / "summary.json").unlink()
    assert same_model(first.model, fit_boxes(out=tmp_path).model)


@pytest.mark.filterwarnings("ignore::snugfit.SnugfitWarning")
def test_students_work_in_time_order_with_weights_and_another_loss():
    study = fit_boxes(time="day", weight="w", set={"loss": "poisson"})
    assert taught_members(study)
    assert error(study.model) < 0.2 * boxes()["y"].var()


def test_no_student_is_trained_where_trees_add_nothing():
    X = np.random.default_rng(0).normal(size=(400, 6))
    assert not any(run.teacher for run in quick_fit((X, X.sum(axis=1)), None, **SEARCH).record.runs)


@pytest.mark.parametrize("teacher", ["boosted trees", "a forest"])
def test_a_student_s_rows_owe_nothing_to_the_rows_that_judge_it(teacher):
    towns = np.char.add("town ", np.random.default_rng(0).integers(0, 30, 300).astype(str))
    dataset = dataset_of(loans().drop("loss").with_columns(town=towns), "default")
    rows = dataset.split.folds[0]
    is_other = ~np.isin(np.arange(300), rows.train)
    values = np.where(is_other[:, None], dataset.inputs.values[::-1], dataset.inputs.values)
    changed = replace(
        dataset,
        inputs=replace(dataset.inputs, values=values),
        targets=np.where(is_other, 1 - dataset.targets, dataset.targets),
    )
    one, other = (
        students.taught_by_trees(teacher, each, rows, each.prepare(rows, "bins"))
        for each in (dataset, changed)
    )
    np.testing.assert_array_equal(one.train.targets, other.train.targets)
    np.testing.assert_array_equal(np.asarray(one.train.inputs), np.asarray(other.train.inputs))
    assert len(one.train) > 5_000
    np.testing.assert_array_equal(one.train.targets[one.curve_rows, 1], dataset.targets[rows.train])


def test_boosted_trees_teach_the_quantile_that_is_asked_for():
    dataset = dataset_of(loans(1500).drop("default"), "loss", loss="quantile", quantile=0.9)
    rows = dataset.split.folds[0]
    predicted = grow("boosted trees", dataset, rows, 0)(dataset.inputs[rows.validation])
    assert 0.75 < np.mean(dataset.targets[rows.validation] < predicted[:, 0]) < 0.95


def test_made_up_rows_are_new_and_lie_among_the_real_ones():
    dataset = dataset_of(loans().drop("loss"), "default")
    real, is_category = dataset.inputs.values, dataset.features.is_category
    made_up = make_up_rows(dataset.features, dataset.inputs, 3_000, seed=0)[0].values
    assert len(np.unique(np.nan_to_num(made_up), axis=0)) > 2_000
    assert not ((made_up < np.nanmin(real, axis=0)) | (made_up > np.nanmax(real, axis=0))).any()
    assert np.isin(made_up[:, is_category], real[:, is_category]).all()
    assert np.isnan(made_up).mean() == pytest.approx(np.isnan(real).mean(), rel=0.3)


def test_most_made_up_rows_keep_a_sparse_count_whole():
    counts = np.random.default_rng(0).poisson(0.3, (400, 9)) ** 3
    dataset = dataset_of(pl.DataFrame(counts * 0.5).with_columns(y=counts.sum(axis=1) / 3), "y")
    made_up = make_up_rows(dataset.features, dataset.inputs, 3_000, seed=0)[0].values
    assert np.isin(made_up, dataset.inputs.values).all(axis=1).mean() > 0.75


def test_trees_take_a_category_in_the_order_of_its_targets_and_leave_the_rows_as_they_are():
    letters = np.random.default_rng(0).choice(list("abcdefgh"), 400)
    y = np.isin(letters, list("adeg")) + np.random.default_rng(1).normal(0, 0.01, 400)
    dataset = dataset_of(pl.DataFrame({"letter": letters, "y": y}), "y")
    rows = dataset.split.folds[0]
    unseen = dataset.inputs[rows.validation]
    predicted = grow("boosted trees", dataset, rows, 0)(unseen)
    assert predicted[:, 0] == pytest.approx(y[rows.validation], abs=0.05)
    assert np.array_equal(unseen.values, dataset.inputs.values[rows.validation])


def test_single_is_one_network_that_follows_the_blend_and_refits(tmp_path):
    options = SEARCH | {"effort": "quick"}
    blend, single = (quick_fit(loans(), single=one, **options) for one in (False, True))
    fresh = loans(2000, seed=5)
    assert single.record.chosen.validation_loss == blend.record.chosen.validation_loss
    assert "the blend's" in str(what_was_chosen(single.record))
    assert single.test()["loss"] != blend.test()["loss"]
    single.save(tmp_path)
    reference = metrics.log_loss(fresh["default"], blend.model.predict_proba(fresh))
    for model in (single.model, snugfit.load(tmp_path).refit(progress=False)):
        assert len(model.ensemble.members) == 1
        assert metrics.log_loss(fresh["default"], model.predict_proba(fresh)) < 1.05 * reference
