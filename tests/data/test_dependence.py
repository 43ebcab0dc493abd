"""Each rule of the inference, calibrated: it finds what is planted, and little where nothing is."""

import numpy as np
import polars as pl
import pytest
from dependent_tables import KINDS
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from snugfit.data.dependence.copies import propose_clusters
from snugfit.data.dependence.holdout import CheapModel
from snugfit.data.dependence.infer import Rows, infer_dependence
from snugfit.data.dependence.orders import propose_times
from snugfit.data.dependence.points import as_goals, nearest
from snugfit.data.read.schema import ReadOptions, Roles
from snugfit.data.read.table import read_table


def typed(data):
    return read_table(data, Roles("y"), ReadOptions())


def inferred(data):
    table = typed(data)
    target = table.frame["y"]
    goals = as_goals(target, bool(table.target.classes))
    return infer_dependence(Rows.of_table(table.frame.drop("y"), target, goals))


def found(data):
    return [check.kind for check in inferred(data).checks if check.found]


PLANTED = {
    "entities_with_key": {"key"},
    "entities_without_key": {"copies", "key"},
    "near_copies": {"near copies"},
    "repeated_measurements": {"clusters"},
    "similar_texts": {"clusters"},
    "overlapping_windows": {"order"},
    "drift": {"time"},
    "random_walk": {"time"},
    "unix_seconds": {"time"},
    "years": {"time"},
    "quarters": {"time"},
}


@pytest.mark.parametrize("kind", PLANTED)
def test_what_is_planted_is_found(kind):
    tables = (KINDS[kind](np.random.default_rng(seed), seed % 2)[0] for seed in range(6))
    assert sum(bool(PLANTED[kind] & {*found(table)}) for table in tables) >= 5


def passengers(generator, rows=900):
    """Coarse columns that depend on each other, so that many rows match by coincidence."""
    cabin, sex = generator.choice(3, rows, p=[0.2, 0.2, 0.6]), generator.random(rows) < 0.35
    age = np.where(generator.random(rows) < 0.25 * cabin, np.nan, generator.integers(15, 60, rows))
    fare = np.array([60, 13, 7.75])[cabin] * generator.choice([1, 1, 1, 1.1, 2], rows)
    y = generator.random(rows) < 0.35 + 0.55 * sex - 0.12 * cabin
    return pl.DataFrame({"cabin": cabin, "sex": sex, "age": age, "fare": fare, "y": y})


def threshold(generator, rows=900):
    age = generator.integers(18, 90, rows)
    return pl.DataFrame(
        {"age": age, "born": 2020 - age, "x": generator.normal(size=rows), "y": age > 40}
    )


def tariff(generator, rows=900):
    units = generator.integers(1, 200, rows)
    return pl.DataFrame({"units": units, "x": generator.normal(size=rows), "y": 2.5 * units + 9})


def parity(generator, rows=900):
    bits = generator.integers(0, 2, (rows, 6))
    return pl.DataFrame(bits).with_columns(y=bits.sum(axis=1) % 2)


def grid(generator, rows=900):
    a, b = generator.integers(-15, 15, (2, rows))
    return pl.DataFrame({"a": a, "b": b, "y": a * b + generator.normal(size=rows)})


def smooth(generator, rows=900):
    a, b, c = generator.normal(size=(3, rows))
    y = np.sin(2 * a) * b + 2 * a + generator.normal(0, 0.05, rows)
    return pl.DataFrame({"a": a, "b": b, "c": c, "y": y})


def sorted_by_target(generator):
    return smooth(generator).sort("y")


def sorted_by_an_input(generator):
    return smooth(generator).sort("a", descending=True)


def sorted_by_class(generator):
    return smooth(generator).with_columns(y=pl.col("y").round().clip(-1, 1)).sort("y")


def sorted_by_region_and_size(generator):
    data = smooth(generator).with_columns(region=pl.col("c").round().cast(pl.String) + " east")
    return data.sort("region", "a")


def houses(generator):
    built = generator.integers(1900, 2020, 900)
    return smooth(generator).with_columns(year_built=built, y=pl.col("y") + built / 10)


def sorted_houses(generator):
    return houses(generator).sort("year_built")


def used_cars(generator):
    age = generator.exponential(5, 900).astype(int)
    return smooth(generator).with_columns(year=2024 - age, y=pl.col("y") + 30 * 0.85**age)


def steady_days(generator):
    return smooth(generator).with_columns(date=np.datetime64("2022-01-01") + np.arange(900))


@pytest.mark.parametrize(
    "table",
    [
        *(passengers, threshold, tariff, parity, grid, smooth, sorted_by_target),
        *(sorted_by_an_input, sorted_by_class, sorted_by_region_and_size),
        *(houses, sorted_houses, used_cars, steady_days),
    ],
)
def test_nothing_is_found_in_independent_rows(table):
    assert [found(table(np.random.default_rng(seed))) for seed in range(5)] == [[]] * 5


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("created_at", 1_600_000_000 + 40_000 * np.arange(200)),
        ("ts", 1_600_000_000_000 + 40_000_000 * np.arange(200)),
        ("fiscal_year", [f"FY{1975 + at // 5}" for at in range(200)]),
        ("sale_year", 2010 + np.arange(200) // 20),
        ("date", 20210101 + np.arange(200) % 28 + 100 * (np.arange(200) // 28)),
        ("month", [f"{2010 + at // 12}-{1 + at % 12:02}" for at in range(200)]),
    ],
)
def test_times_are_proposed_however_they_are_typed(name, values):
    data = pl.DataFrame({name: values, "y": np.arange(200) / 7})
    for rows in (data, data.sample(fraction=1, shuffle=True, seed=0)):
        assert [order.column for order in propose_times(typed(rows).frame.drop("y"))] == [name]


def test_a_panel_is_split_by_time_and_entities_that_arrive_in_turn_by_key():
    generator = np.random.default_rng(0)
    who, step = np.divmod(np.arange(1200), 20)
    level, drift = generator.normal(size=60)[who], generator.normal(0, 0.4, 20).cumsum()[step]
    data = pl.DataFrame({"who": who.astype(str), "y": level + generator.normal(0, 0.3, 1200)})
    data = data.with_columns(who="c" + pl.col("who"))
    assert found(data.with_columns(pl.col("y") + drift, year=2000 + step)) == ["time"]
    assert found(data.with_columns(year=2000 + step)) == ["key"]
    assert found(data.with_columns(date=np.datetime64("2020-01-01") + np.arange(1200))) == ["key"]


def test_weeks_that_start_again_for_each_shop_and_dates_with_blanks_are_times():
    generator = np.random.default_rng(0)
    week = np.tile(np.arange(1, 41), 15)
    y = generator.normal(0, 0.5, 41).cumsum()[week] + generator.normal(0, 0.5, 600)
    data = pl.DataFrame({"x": generator.normal(size=600), "y": y})
    dates = pl.Series(np.datetime64("2020-01-01") + 7 * week).scatter(range(0, 600, 9), None)
    assert found(data.with_columns(week=week)) == found(data.with_columns(on=dates)) == ["time"]


def test_series_that_take_turns_are_held_out_in_stretches():
    series = [KINDS["overlapping_windows"](np.random.default_rng(s), 0)[0] for s in range(3)]
    assert "order" in found(pl.concat(series)[np.arange(3000).reshape(3, -1).T.ravel()])


def test_a_dozen_subjects_are_enough_and_a_height_is_no_name():
    generator = np.random.default_rng(0)
    who, day = np.divmod(np.arange(130), 10)
    y = generator.normal(size=13)[who] + day / 4 + generator.normal(0, 0.5, 130)
    rats = pl.DataFrame({"rat": np.char.add("r", who.astype(str)), "dose": day, "y": y})
    assert inferred(rats).key == ("rat",)
    who = generator.permutation(np.arange(120).repeat(5))
    age, height = generator.integers(20, 80, 120), generator.integers(155, 190, 120)
    noise = generator.normal(size=(3, 600))
    y = age[who] / 12 + generator.normal(size=120)[who] + noise[0] / 5
    people = inferred(pl.DataFrame(noise[1:].T).with_columns(age=age[who], cm=height[who], y=y))
    assert (people.key, people.is_named) == (("age", "cm"), False)


def test_a_table_larger_than_the_sample_is_grouped_whole():
    generator = np.random.default_rng(0)
    who = generator.permutation(np.arange(12_000).repeat(3))
    X = generator.normal(size=(12_000, 8))[who] + generator.normal(0, 0.01, (len(who), 8))
    data = pl.DataFrame(X).with_columns(y=generator.random(12_000)[who] < 0.03)
    for table in (data, data.select("column_0", "y", who="c" + pl.Series(who).cast(pl.String))):
        groups = inferred(table).groups
        together = pl.DataFrame({"who": who, "g": groups}).group_by("who").n_unique()["g"] == 1
        assert together.mean() > 0.99
        assert len(set(groups)) > 11_000


@pytest.mark.parametrize("dimensions", [1, 3, 10])
def test_scattered_points_seldom_form_clusters(dimensions):
    clouds = np.random.default_rng(0).normal(size=(10, 500, dimensions)).astype(np.float32)
    linked = [len(set(propose_clusters(one, *nearest(one)).ravel())) for one in clouds]
    assert np.mean(linked) < 0.05 * 500


def test_the_nearest_rows_are_those_that_scipy_finds():
    points = np.random.default_rng(0).normal(size=(300, 5)).astype(np.float32)
    rows, distances = nearest(points)
    expected = np.sort(cdist(points, points), axis=1)[:, 1 : rows.shape[1] + 1]
    np.testing.assert_allclose(distances, expected, atol=1e-3)
    np.testing.assert_allclose(
        np.linalg.norm(points[:, None] - points[rows], axis=2), expected, atol=1e-3
    )


def test_the_cheap_model_is_a_ridge_regression_of_the_training_rows():
    generator = np.random.default_rng(0)
    X, train = generator.normal(size=(200, 6)), generator.random(200) < 0.7
    y = X[:, :2] + generator.normal(size=(200, 2))
    model = CheapModel(X, [], y)
    expected = Ridge(model._penalty).fit(X[train], y[train]).coef_.T
    np.testing.assert_allclose(model._fit(train)[:-1], expected, atol=1e-5)
