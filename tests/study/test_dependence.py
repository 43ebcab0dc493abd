"""Splits that cannot flatter: what is inferred about the rows, and what is not."""

import numpy as np
import polars as pl
import pytest
from dependent_tables import KINDS
from sklearn.metrics import roc_auc_score
from support import loans, notices, quick_fit, shared

import snugfit
from snugfit import SnugfitError
from snugfit.data.split import load_split

ONE_FOLD = {"folds": 1, "set": {"hidden": (8,), "epochs": 2}}


def customers(count=80, visits=5, varying=1, flipped=0.0, seed=0):
    """A random label per customer, with fixed attributes and so many columns that vary."""
    generator = np.random.default_rng(seed)
    who = generator.permutation(np.repeat(np.arange(count), visits))
    fixed = {"age": (18, 80), "tenure": (1, 200), "score": (300, 850)}
    columns = {name: generator.integers(*span, count)[who] for name, span in fixed.items()}
    columns |= {f"v{at}": generator.normal(size=len(who)).round(2) for at in range(varying)}
    y = generator.integers(0, 2, count)[who] ^ (generator.random(len(who)) < flipped)
    return pl.DataFrame({"who": who + 1000, **columns, "y": y})


def days(target_of, rows=400, name="date", seed=0):
    generator = np.random.default_rng(seed)
    x, noise, steps = generator.normal(size=(3, rows))
    y = target_of(np.arange(rows) / rows, x, steps) + 0.5 * noise
    return pl.DataFrame({name: np.datetime64("2022-01-01") + np.arange(rows), "x": x, "y": y})


def fitted(data, folder, **options):
    study = quick_fit(data, "y", out=folder, **ONE_FOLD | options)
    return study, load_split(folder / "split.safetensors")


def crossing(split, who):
    """The entities that are on both sides of the test or of a fold."""
    sides = [(split.pool, split.test), *((fold.train, fold.validation) for fold in split.folds)]
    return {one for train, held in sides for one in set(who[train]) & set(who[held])}


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data,
        lambda data: data.with_columns(pl.format("c-{}", "who")),
        lambda data: data.with_columns(pl.col("who").hash() % 10**9).select("who", "v0", "y"),
        lambda data: data.drop("who"),
        lambda data: data.with_columns(y=pl.col("who").hash() % 1000 / 7).drop("who"),
    ],
    ids=["numbered", "named", "key alone", "no key", "a number to predict"],
)
@pytest.mark.parametrize("varying", [1, 6])
def test_rows_of_one_entity_stay_on_one_side(change, varying, tmp_path):
    data = customers(varying=varying)
    _, split = fitted(change(data), tmp_path, folds=3)
    assert not crossing(split, data["who"])


def test_random_labels_per_entity_give_no_claim_of_skill_and_the_key_is_named():
    study = quick_fit(customers(flipped=0.03), "y", vary=None, effort="quick", set={})
    assert not study.record.beats_constant
    assert study.test()["metrics"]["accuracy"] < 0.75
    assert study.record.split.group == ["who"]
    assert "whose 'who' training never saw" in study.record.split.holds_for


@pytest.mark.parametrize("edited", ["exported", "any column"])
def test_near_copies_of_some_rows_stay_together(edited, tmp_path):
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(500, 8)).round(2), generator.integers(0, 2, 500)
    who = np.concatenate([np.arange(500), np.arange(100)])
    X, y = X[who], y[who]
    if edited == "exported":
        X[:, 0] = np.arange(600) >= 500
    else:
        X[np.arange(500, 600), generator.integers(0, 8, 100)] += 1
    study, split = fitted(pl.DataFrame(X).with_columns(y=y), tmp_path, folds=3)
    assert not crossing(split, who)
    assert "differing in a column or two" in notices(study)["duplicate-rows"]


@pytest.mark.parametrize(
    "target_of",
    [
        lambda t, x, _: x + 8 * t**2,
        lambda t, x, steps: x + steps.cumsum(),
        lambda t, x, _: x * (3 - 6 * t),
        lambda t, x, steps: x + steps[:80].repeat(5),
    ],
    ids=["trend", "random walk", "changing slope", "a level for every five days"],
)
def test_under_drift_the_split_runs_forward(target_of, tmp_path):
    data = days(target_of).sample(fraction=1, shuffle=True, seed=0)
    study, split = fitted(data, tmp_path)
    assert data["date"][split.pool].max() < data["date"][split.test].min()
    assert "hold for later rows" in study.record.split.holds_for
    assert "leak" not in notices(study)


def test_a_date_without_drift_and_a_date_of_birth_leave_the_split_alone():
    for seed in range(5):
        steady = days(lambda t, x, _: x, seed=seed)
        assert quick_fit(steady, "y", **ONE_FOLD).record.split.time is None
    seasons = days(lambda t, x, _: x + 2 * np.sin(t * 8 * np.pi), rows=1461)
    assert quick_fit(seasons, "y", **ONE_FOLD).record.split.time is None
    ageing = days(lambda t, x, _: 8 * t, name="born")
    unnamed = ageing.with_columns(
        d=pl.date(1940, 1, 1) + pl.duration(days=50 * pl.int_range(400))
    ).drop("born")
    for data in (ageing, unnamed.sample(fraction=1, shuffle=True, seed=0)):
        assert quick_fit(data, "y", **ONE_FOLD).record.split.time is None


def test_no_choice_foresees_a_random_walk(tmp_path):
    """On average, no forecast of a random walk beats its last value."""
    ratios = []
    for seed in range(6):
        y = np.random.default_rng(seed).normal(size=300).cumsum()
        data = pl.DataFrame({"date": np.datetime64("2024-01-01") + np.arange(300), "y": y})
        study = snugfit.fit(
            data, "y", time="date", effort="quick", out=tmp_path / str(seed), progress=False
        )
        folds = load_split(tmp_path / str(seed) / "split.safetensors").folds
        errors = np.concatenate([y[fold.validation] - y[fold.train.max()] for fold in folds])
        ratios.append(study.record.chosen.validation_loss.estimate / np.mean(errors**2))
    assert np.median(ratios) > 1


def test_in_time_order_the_model_stops_early_only_if_asked_to():
    data, options = days(lambda t, x, _: x), {"time": "date", "effort": "quick", "progress": False}
    for patience in ({}, {"patience": 5}):
        record = snugfit.fit(data, "y", set={"epochs": 30, **patience}, **options).record
        assert bool(record.chosen.recipe.patience) == bool(patience)
        assert any("left out of the choice" in step for step in record.search) != bool(patience)


def test_the_users_word_overrides_the_inference(tmp_path):
    data = customers().with_columns(site=pl.int_range(400) % 30)
    study, split = fitted(data, tmp_path / "a", independent=True)
    assert crossing(split, data["who"])
    assert "independent=True" in study.record.python
    study, split = fitted(data, tmp_path / "b", group="site")
    assert study.record.split.group == ["site"]
    assert "share their 'who'" in notices(study)["duplicate-rows"]
    with pytest.raises(SnugfitError, match="Drop one"):
        quick_fit(data, "y", independent=True, group="site")


def test_the_estimators_take_time_and_ignore():
    data = days(lambda t, x, _: x).with_columns(junk=pl.col("y") * 2)
    options = {"effort": "quick", "set": {"epochs": 2}, "vary": {"l2": [1e-3]}}
    model = snugfit.SnugRegressor(time="date", ignore=["junk"], **options)
    record = model.fit(data.drop("y"), data["y"]).study_.record
    assert record.split.time == "date"
    assert [note.name for note in record.data.columns if not note.used] == ["junk"]
    changed = data.drop("y").with_columns(junk=0.0)
    np.testing.assert_array_equal(model.predict(changed), model.predict(data.drop("y")))


@pytest.mark.parametrize("name", ["ames", "attrition", "auto", "churn", "credit", "juice"])
def test_real_tables_without_copies_are_dealt_at_random(name):
    data = pl.read_csv(shared(f"tables/{name}.csv"), infer_schema_length=None)
    found = notices(quick_fit(data, data.columns[-1], **ONE_FOLD))
    assert not found.keys() & {"duplicate-rows", "repeated-entities", "drift", "leak"}


def test_a_category_that_matters_less_stays_an_input_with_a_figure_for_unseen_values():
    generator = np.random.default_rng(0)
    shop, (x, noise) = generator.integers(0, 60, 1500), generator.normal(size=(2, 1500))
    level = generator.normal(0, 0.55, 60)
    data = pl.DataFrame({"shop": np.char.add("s", shop.astype(str)), "x": x})
    study = quick_fit(data.with_columns(y=level[shop] + x + noise), "y", set={"epochs": 30})
    (figure,) = study.record.second_figures
    assert (study.record.split.group, figure.kind, figure.columns) == (
        [],
        "unseen values",
        ["shop"],
    )
    assert figure.loss.estimate > study.record.chosen.validation_loss.estimate + level.var() / 2
    assert "with values of 'shop' that training saw" in study.record.split.holds_for


def test_overlapping_windows_are_held_out_in_stretches_with_a_gap(tmp_path):
    data, _ = KINDS["overlapping_windows"](np.random.default_rng(0), False)
    study, split = fitted(data, tmp_path, folds=3)
    for train, held in [(split.pool, split.test), *((f.train, f.validation) for f in split.folds)]:
        assert np.abs(train[:, None] - held).min() > 10
    assert "new stretches of rows" in study.record.split.holds_for


def test_the_sentence_names_what_was_tested():
    sentence = quick_fit(days(lambda t, x, _: x).sample(400, shuffle=True, seed=0), "y", **ONE_FOLD)
    for tested in ("a shared key", "copies", "a drift along 'date'", "the order of the rows"):
        assert tested in sentence.record.split.holds_for


def test_under_drift_an_interval_widens_with_how_far_the_periods_disagree():
    study = quick_fit(days(lambda t, x, steps: x + steps.cumsum()), "y")
    periods, interval = study.record.chosen.period_losses, study.test()["interval"]
    assert interval["high"] / interval["low"] > max(periods) / min(periods) > 2


def test_validation_rows_do_not_help_decide_what_a_fold_knows():
    """Giving the validation rows' values that training lacks other names changes no input."""
    data, _ = KINDS["rare_categories"](np.random.default_rng(0), True)
    train, validation = data[:200], data[200:]
    (fold,) = snugfit.encode(train, "y", validation=validation, test_fraction=0)
    lone = validation.with_columns(pl.format("new {}", pl.int_range(100)).alias("shop"))
    (other,) = snugfit.encode(train, "y", validation=lone, test_fraction=0)
    np.testing.assert_allclose(fold.train[0], other.train[0], atol=1e-4)
    np.testing.assert_allclose(fold.validation[0], other.transform(validation), atol=1e-4)


def test_a_fee_in_whole_numbers_is_a_leak_and_no_code():
    generator = np.random.default_rng(0)
    a = generator.normal(size=800)
    y = a + generator.logistic(size=800) > 0.5
    study = quick_fit(
        pl.DataFrame({"a": a, "fee": y * generator.integers(20, 60, 800), "y": y}), "y"
    )
    assert notices(study)["leak"].startswith("'fee'")


def test_a_lone_honest_predictor_is_no_leak():
    X = np.random.default_rng(0).normal(size=(1000, 5))
    data = pl.DataFrame(X[:, 1:]).with_columns(y=X[:, 1] + 0.29 * X[:, 0])
    assert "leak" not in notices(quick_fit(data, "y", **ONE_FOLD))


def test_a_likely_leak_is_named_with_the_figure_without_it():
    generator = np.random.default_rng(0)
    y = generator.random(400) < 0.5
    refund = (y ^ (generator.random(400) < 0.06)) * generator.exponential(30, 400)
    study = quick_fit(
        pl.DataFrame(generator.normal(size=(400, 4))).with_columns(refund=refund, y=y), "y"
    )
    (figure,) = study.record.second_figures
    assert (figure.kind, figure.columns) == ("without", ["refund"])
    assert study.record.chosen.metric > 0.85 > 0.6 > figure.metric
    assert f"{figure.metric:.1%}" in notices(study)["leak"]


def test_out_of_fold_rows_join_to_the_users_own(tmp_path):
    data = loans().drop("loss")
    for row in (0, 5, 100):
        data[row, "default"] = None
    data.write_csv(tmp_path / "loans.csv")
    study = quick_fit(tmp_path / "loans.csv", out=tmp_path / "study")
    stored = pl.read_parquet(tmp_path / "study" / "out_of_fold.parquet")
    own = data["default"][stored["row"]]
    assert own.equals(stored["default"])
    assert roc_auc_score(own, stored["probability_yes"]) == pytest.approx(
        study.record.validation.metrics["auc"]
    )


@pytest.mark.parametrize("mean", [0.4, 1.0, 2.5])
def test_counts_are_numbers_whose_predictions_add_up(mean):
    generator = np.random.default_rng(0)
    x = generator.normal(size=600)
    claims = generator.poisson(mean * np.exp(0.3 * x)).clip(max=9)
    data = pl.DataFrame({"x": x, "claims": claims})
    predicted = quick_fit(data, "claims").model.predict(data)
    assert predicted.min() >= 0
    assert predicted.sum() == pytest.approx(claims.sum(), rel=0.1)


@pytest.mark.parametrize("shares", [[1, 1, 1], [6, 3, 1], [1] * 10, [5, 1, 4, 0.2]])
def test_numbered_classes_are_still_classes(shares):
    generator = np.random.default_rng(0)
    y = generator.choice(len(shares), 300, p=np.divide(shares, sum(shares)))
    study = quick_fit((generator.normal(size=(300, 2)), y), None, **ONE_FOLD)
    assert study.record.data.task == "classification"
