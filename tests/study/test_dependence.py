"""Splits that cannot flatter: what is inferred about the rows, and what is not."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from support import loans, notices, quick_fit, shared

import snugfit
from snugfit import SnugfitError
from snugfit.data.entities import find_entities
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
    assert "with a 'who' that training never saw" in study.record.split.holds_for
    assert [note.name for note in study.record.data.columns if not note.used] == ["who"]


def test_entities_are_found_when_one_class_is_rare_and_in_a_table_larger_than_the_sample():
    data = customers(30_000, 3).with_columns(y=pl.col("who").hash() % 50 == 0)
    groups = find_entities(data.drop("y"), data["y"]).groups
    assert data.with_columns(g=groups).group_by("who").agg(pl.n_unique("g"))["g"].max() == 1
    assert len(set(groups)) > 29_000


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


@pytest.mark.parametrize("name", ["customer_id", "shop"])
@pytest.mark.parametrize("kind", [pl.Int64, pl.String])
def test_where_the_target_varies_the_column_is_a_category_with_a_second_figure(name, kind):
    generator = np.random.default_rng(0)
    shop = generator.integers(0, 60, 1200)
    size, level = generator.normal(size=(2, 60))
    y = level[shop] + generator.normal(0, 0.3, 1200)
    codes = pl.Series(shop) if kind == pl.Int64 else "s" + pl.Series(shop).cast(kind)
    data = pl.DataFrame({name: codes, "size": size[shop], "y": y})
    study = quick_fit(data, "y", set={"epochs": 30})
    assert study.record.split.group == []
    assert study.test()["metrics"]["r2"] > 0.85
    (figure,) = study.record.second_figures
    assert (figure.kind, figure.columns) == ("unseen values", [name])
    assert figure.loss.estimate > 0.8 * level.var()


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


def test_entities_that_go_on_through_a_drift_lose_no_rows(tmp_path):
    data = customers(200, 3).with_columns(
        date=pl.date(2020, 1, 1) + pl.duration(days=3 * pl.col("who") + pl.int_range(600) % 90),
        y=pl.col("who") / 20 + pl.col("who").hash() % 1000 / 200,
    )
    study, split = fitted(data, tmp_path)
    assert (study.record.split.group, study.record.split.time) == (["who"], "date")
    assert not crossing(split, data["who"])
    assert len(split.pool) + len(split.test) == 600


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


def passengers(generator, rows=900):
    """Coarse columns that depend on each other, so that many rows match by coincidence."""
    cabin, sex = generator.choice(3, rows, p=[0.2, 0.2, 0.6]), generator.random(rows) < 0.35
    age = np.where(generator.random(rows) < 0.25 * cabin, np.nan, generator.integers(15, 60, rows))
    fare = np.array([60, 13, 7.75])[cabin] * generator.choice([1, 1, 1, 1.1, 2], rows)
    y = generator.random(rows) < 0.35 + 0.55 * sex - 0.12 * cabin
    return pl.DataFrame({"cabin": cabin, "sex": sex, "age": age, "fare": fare, "y": y}).fill_nan(
        None
    )


def countries(generator, rows=900):
    country = generator.integers(0, 60, rows)
    y = generator.normal(size=60)[country] + generator.logistic(size=rows) > 0
    return pl.DataFrame({"country": country.astype(str), "x": generator.normal(size=rows), "y": y})


def threshold(generator, rows=900):
    age = generator.integers(18, 90, rows)
    return pl.DataFrame(
        {"age": age, "born": 2020 - age, "x": generator.normal(size=rows), "y": age > 40}
    )


def tariff(generator, rows=900):
    units = generator.integers(1, 200, rows)
    return pl.DataFrame({"units": units, "x": generator.normal(size=rows), "y": 2.5 * units + 9})


@pytest.mark.parametrize("table", [passengers, countries, threshold, tariff])
@pytest.mark.parametrize("seed", range(5))
def test_no_entities_are_found_where_there_are_none(table, seed):
    data = table(np.random.default_rng(seed)).with_columns(pl.selectors.integer().cast(pl.Float64))
    assert find_entities(data.drop("y"), data["y"]) is None


@pytest.mark.parametrize("name", ["ames", "attrition", "auto", "churn", "credit", "juice"])
def test_real_tables_without_copies_are_dealt_at_random(name):
    data = pl.read_csv(shared(f"tables/{name}.csv"), infer_schema_length=None)
    found = notices(quick_fit(data, data.columns[-1], **ONE_FOLD))
    assert not found.keys() & {"duplicate-rows", "repeated-entities", "drift", "leak"}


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
