"""Explanations, intervals, prices and the losses for amounts."""

import json
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from support import SMALL, command, loans, notices, quick_fit

import snugfit

pytestmark = pytest.mark.filterwarnings("ignore::snugfit.SnugfitWarning")
LONGER = {"set": {"hidden": (32,), "epochs": 40, "lr": 0.02}, "vary": {"patience": [40]}}


def by_every_order(predict, row, typical):
    """Shapley's own definition: the mean gain from adding a column, over all orders."""
    names, shares = list(row), dict.fromkeys(row, 0.0)
    orders = list(permutations(names))
    for order in orders:
        steps = [typical | {name: row[name] for name in order[:n]} for n in range(len(names) + 1)]
        for name, gain in zip(order, np.diff(predict(steps)), strict=True):
            shares[name] += gain / len(orders)
    return shares


def test_an_explanation_is_the_shapley_value_from_a_typical_row():
    data = loans(301).drop("default", "opened", "debt")
    data = data.with_columns(pl.col("loss") * pl.col("insured") + 5)
    model = quick_fit(data, "loss", test_fraction=0, log_target=True, **LONGER).model
    typical = {name: data[name].mode()[0] for name in ("home", "insured")}
    typical["income"] = data["income"].median()
    rows = data.drop("loss")[:4]
    for row, found in zip(rows.to_dicts(), model.explain(rows).to_dicts(), strict=True):
        assert found.pop("base") == pytest.approx(model.predict(typical)[0], abs=1e-4)
        assert found == pytest.approx(by_every_order(model.predict, row, typical), abs=1e-4)


def test_sampled_orders_are_exact_for_effects_of_single_columns_and_pairs():
    from snugfit.model.explain import _coalitions

    generator = np.random.default_rng(0)
    alone, pairs = generator.normal(size=20), np.triu(generator.normal(size=(20, 20)), 1)
    included, weights = _coalitions(20)
    worth = included @ alone + ((included @ pairs) * included).sum(axis=1)
    np.testing.assert_allclose(worth @ weights, alone + (pairs + pairs.T).sum(axis=1) / 2)


def test_each_row_of_an_explanation_adds_up(study, fresh):
    model, rows = study.model, fresh[:40]
    found = model.explain(rows)
    assert found.columns == ["base", *(c.name for c in study.record.data.columns if c.used)]
    if not model.classes:
        np.testing.assert_allclose(found.sum_horizontal(), model.predict(rows), atol=1e-10)
        return
    probabilities = model.predict_proba(rows)
    np.testing.assert_allclose(found.sum_horizontal(), probabilities.max(axis=1), atol=1e-10)
    first = model.explain(rows, label=model.classes[0]).sum_horizontal()
    np.testing.assert_allclose(first, probabilities[:, 0], atol=1e-10)
    with pytest.raises(snugfit.SnugfitError, match="label must be one of"):
        model.explain(rows, label="perhaps")


def test_a_text_is_explained_against_an_empty_one():
    generator = np.random.default_rng(0)
    y, x = generator.random(400) < 0.5, generator.normal(size=400)
    notes = [f"the {'fine' if good else 'awful'} meal number {at}" for at, good in enumerate(y)]
    data = pl.DataFrame({"x": x, "note": notes, "y": y})
    found = quick_fit(data, "y").model.explain(data[:50])
    assert found["note"].mean() > 0.3 > 0.05 > found["x"].abs().mean()


def test_the_summary_has_the_shape_of_the_main_effects():
    income, home, *_ = quick_fit(loans(1500), "loss", **LONGER).record.shapes
    assert (income.column, home.column) == ("income", "home")
    assert np.polyfit(income.values, income.predictions, 1)[0] == pytest.approx(-1 / 6, abs=0.02)
    levels = dict(zip(home.values, home.predictions, strict=True))
    assert levels["rent"] - levels["own"] == pytest.approx(1.5, abs=0.15)


def noisy(rows, seed):
    """The noise is four times as large where `x1` is above 0, which the mean does not show."""
    X = np.random.default_rng(seed).normal(size=(rows, 4))
    noise = np.random.default_rng([seed, 1]).normal(size=rows) * np.where(X[:, 1] > 0, 2, 0.5)
    return X, 3 * X[:, 0] + noise


def test_intervals_cover_and_are_wider_for_harder_rows(tmp_path):
    study = quick_fit(*noisy(2500, 0), out=tmp_path, **LONGER)
    (X, y), model = noisy(20_000, 1), snugfit.load(tmp_path / "model.safetensors")
    for level in (0.5, 0.9):
        low, high = model.predict_interval(X, level).T
        assert np.mean((low <= y) & (y <= high)) == pytest.approx(level, abs=0.03)
    hard = X[:, 1] > 0
    assert (high - low)[hard].mean() > 2.2 * (high - low)[~hard].mean()
    assert study.test()["coverage"]["share"] == pytest.approx(0.9, abs=0.04)
    assert study.record.segments[0].column == "x1"
    with pytest.raises(snugfit.SnugfitError, match="needs 19,999 validation rows"):
        model.predict_interval(X, 0.9999)


def test_intervals_hold_for_new_groups():
    def visits(people, seed):
        generator = np.random.default_rng(seed)
        who = np.arange(people).repeat(6)
        X = generator.normal(size=(people, 5))[who] + generator.normal(0, 0.01, (len(who), 5))
        y = X[:, 0] + generator.normal(size=people)[who] + generator.normal(0, 0.1, len(who))
        return pl.DataFrame(X, orient="row").with_columns(who=who, y=y)

    model, fresh = quick_fit(visits(200, 0), "y", group="who", **LONGER).model, visits(2000, 1)
    low, high = model.predict_interval(fresh).T
    assert 0.86 < fresh["y"].is_between(pl.Series(low), pl.Series(high)).mean() < 0.96


def test_prices_set_the_cutoff_and_the_test_reports_the_cost(tmp_path):
    generator = np.random.default_rng(0)
    x = generator.normal(size=6000)
    y = np.where(2 * x + generator.logistic(size=6000) > 5.5, "bad", "good")
    data = pl.DataFrame({"x": x, "y": y})
    options = {"test": data[4000:], "out": tmp_path, "cost": {"BAD": 20}}
    test = quick_fit(data[:4000], "y", **options).test()
    model, actual = snugfit.load(tmp_path / "model.safetensors"), y[4000:] == "bad"
    flagged, chance = model.predict(data[4000:]) == "bad", model.predict_proba(data[4000:])[:, 0]
    np.testing.assert_array_equal(flagged, chance > 1 / 21)
    expected = {
        "cost": np.mean(20 * (actual & ~flagged) + (flagged & ~actual)),
        "average_precision": metrics.average_precision_score(actual, chance),
        "precision": metrics.precision_score(actual, flagged),
        "recall": metrics.recall_score(actual, flagged),
    }
    assert {name: test["metrics"][name] for name in expected} == pytest.approx(expected)
    assert test["constant_metrics"]["cost"] == pytest.approx(
        min(20 * actual.mean(), 1 - actual.mean())
    )
    for point in test["cutoffs"][::10]:
        assert point["recall"] == pytest.approx(
            np.mean(chance[actual] >= point["cutoff"]), abs=0.02
        )


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("default", {"cost": {"yess": 2}}, "Did you mean 'yes'"),
        ("default", {"cost": {"yes": 0}}, "above 0; got 0"),
        ("default", {"cost": {"yes": 2}, "balance": True}, "Drop one"),
        ("loss", {"cost": {"yes": 2}}, "--cost is for classes"),
        ("default", {"set": {"loss": "poisson"}}, "needs a regression"),
        ("loss", {"set": {"quantile": 0.9}}, "for loss=quantile"),
        ("loss", {"set": {"loss": "poisson"}, "log_target": True}, "Drop --log-target"),
    ],
)
def test_prices_and_losses_that_do_not_suit_are_refused(target, options, message):
    with pytest.raises(snugfit.SnugfitError, match=message):
        quick_fit(loans(), target, **options)


def spending(rows, seed):
    X = np.random.default_rng(seed).normal(size=(rows, 3))
    return X, np.exp(6 + X[:, 0] + np.random.default_rng([seed, 1]).normal(0, 1.2, rows))


@pytest.mark.parametrize("device", ["cpu", "cpu:0"])
@pytest.mark.parametrize(
    ("settings", "oracle", "below"),
    [
        ({"loss": "poisson"}, metrics.mean_poisson_deviance, 0.73),
        ({"loss": "mae"}, metrics.mean_absolute_error, 0.5),
        (
            {"loss": "quantile", "quantile": 0.9},
            lambda *a: metrics.mean_pinball_loss(*a, alpha=0.9),
            0.9,
        ),
    ],
)
def test_each_loss_for_amounts_aims_where_it_should(
    settings, oracle, below, device, any_size_gains
):
    (X, y), recipe = spending(4000, 1), {"epochs": 12, "hidden": (16,)} | settings
    study = quick_fit(*spending(2000, 0), test=(X, y), set=recipe, device=device, folds=1)
    predicted = study.model.predict(X)
    assert study.test()["loss"] == pytest.approx(oracle(y, predicted))
    assert np.mean(y < predicted) == pytest.approx(below, abs=0.05)
    assert study.test()["metrics"]["total_ratio"] == pytest.approx(predicted.sum() / y.sum())
    run = study.record.runs[0]
    assert run.curves.validation_loss[-1] == pytest.approx(run.validation_loss, rel=1e-3)


def test_a_notice_that_only_training_brings_out_is_a_warning_too():
    with pytest.warns(snugfit.SnugfitWarning, match="add up to .* of the actual total"):
        snugfit.fit(*spending(2000, 0), log_target=True, set=SMALL, vary={"l2": [1e-3]})


def test_a_short_total_is_named_with_the_loss_that_keeps_it():
    logged = quick_fit(*spending(2000, 0), log_target=True)
    assert "loss=poisson" in notices(logged)["short-total"]
    kept = quick_fit(*spending(2000, 0), set={"loss": "poisson", "epochs": 10})
    assert kept.record.validation.metrics["total_ratio"] == pytest.approx(1, abs=0.1)


def test_predict_adds_bounds_and_reasons(tmp_path):
    model = quick_fit(loans(), "loss", out=tmp_path / "study").model
    (rows := loans(20, seed=1)).write_parquet(tmp_path / "new.parquet")
    done = command("predict", "study", "new.parquet", "--interval=0.8", "--explain=2", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    scored, shares = pl.read_csv(tmp_path / "new-scored.csv"), model.explain(rows).drop("base")
    np.testing.assert_allclose(
        scored["lower", "upper"], model.predict_interval(rows, 0.8), atol=1e-4
    )
    largest = np.abs(shares.to_numpy()).argmax(axis=1)
    assert scored["reason_1"].to_list() == [shares.columns[at] for at in largest]
    assert scored.columns[-2:] == ["reason_2", "reason_2_share"]


def test_a_study_is_saved_afterwards_as_if_it_had_been_given_a_folder(tmp_path):
    study = quick_fit(loans())
    study.save(tmp_path / "first")
    test = study.test()
    study.refit(progress=False)
    study.save(tmp_path / "second")
    for name in ("first", "second"):
        again = snugfit.load(tmp_path / name)
        assert (again.summary()["test"], again.record.refit) == (test, True)
        np.testing.assert_array_equal(
            again.model.predict_proba(loans()), study.model.predict_proba(loans())
        )
    assert json.loads((tmp_path / "second/summary.json").read_text())["folder"].endswith("second")
    with pytest.raises(snugfit.SnugfitError, match="already holds a study"):
        quick_fit(loans(seed=1)).save(tmp_path / "first")


def test_the_version_and_one_weight_for_all_rows():
    assert command("--version").stdout.startswith("snugfit 0.")
    estimator = snugfit.SnugRegressor(folds=2, set={"epochs": 2}, vary={"l2": [0.1]})
    X, y = noisy(100, 0)
    expected = estimator.fit(X, y).predict(X)
    np.testing.assert_allclose(estimator.fit(X, y, sample_weight=2.0).predict(X), expected)
