"""What goes wrong with real tables, and what snugfit does in its place."""

import numpy as np
import polars as pl
import pytest
from support import loans, notices, quick_fit, same_model

from snugfit import SnugfitError, SnugfitWarning
from snugfit.data.split import load_split


@pytest.fixture(scope="module")
def model():
    return quick_fit(loans(), "loss").model


def left_out(study):
    return {note.name: note.treatment for note in study.record.data.columns if not note.used}


def split_of(data, folder, **options):
    study = quick_fit(data, out=folder, **options)
    return study, load_split(folder / "split.safetensors")


def test_files_and_frames_give_the_same_model(tmp_path):
    data = loans().drop("loss")
    data.write_csv(tmp_path / "loans.csv")
    data.write_parquet(tmp_path / "loans.parquet")
    expected = quick_fit(data).model
    for source in (tmp_path / "loans.csv", tmp_path / "loans.parquet", data.to_pandas()):
        assert same_model(quick_fit(source).model, expected)


def test_a_group_never_spans_a_split(tmp_path):
    data = loans().with_columns(patient=pl.int_range(300) % 60)
    study, split = split_of(data, tmp_path, group="patient")
    for fold in split.folds:
        sides = [set(data["patient"][rows]) for rows in (fold.train, fold.validation, split.test)]
        assert sum(map(len, sides)) == 60
    assert "groups the rows" in left_out(study)["patient"]


def test_time_runs_forward_on_shuffled_rows_and_held_out_groups_leave_training(tmp_path):
    data = loans().with_columns(shop=(pl.col("opened").rank("ordinal") // 14).cast(pl.String))
    study, split = split_of(data, tmp_path, time="opened", group="shop")
    for fold in split.folds:
        train, validation, test = (data[rows] for rows in (fold.train, fold.validation, split.test))
        assert train["opened"].max() < validation["opened"].min()
        assert validation["opened"].max() < test["opened"].min()
        assert not set(train["shop"]) & {*validation["shop"], *test["shop"]}
    dropped = 300 - len(split.pool) - len(split.test)
    assert dropped > 0
    assert f"{dropped} rows before the test rows" in notices(study)["dropped-rows"]


def test_copies_of_a_row_stay_on_one_side(tmp_path):
    data = pl.concat([loans(150)] * 2).with_row_index("id")
    study, split = split_of(data, tmp_path)
    assert "150 duplicate rows" in notices(study)["duplicate-rows"]
    for train, held_out in [
        (split.pool, split.test),
        *((f.train, f.validation) for f in split.folds),
    ]:
        assert not set(train % 150) & set(held_out % 150)


def test_copies_across_the_users_files_are_named_and_coincidences_are_not():
    assert "40 held-out rows" in notices(quick_fit(loans(), test=loans()[:40]))["duplicate-rows"]
    assert "duplicate-rows" not in notices(quick_fit(loans().select("home", "insured", "default")))


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("default", pl.col("default").str.to_uppercase() + "!"),
        ("default", pl.when(pl.col("default") == "yes").then(pl.col("income"))),
        ("loss", pl.col("loss") ** 3),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(target, leak):
    assert notices(quick_fit(loans().with_columns(later=leak), target))["leak"].startswith(
        "'later' "
    )
    assert "leak" not in notices(quick_fit(loans(), target))


def test_a_class_with_one_row_trains_and_keeps_its_column(tmp_path):
    data = loans()
    data[17, "default"] = "fraud"
    study, split = split_of(data, tmp_path)
    assert all(17 in fold.train for fold in split.folds)
    assert study.model.classes == ("fraud", "no", "yes")
    assert study.model.predict_proba(data).sum(axis=1) == pytest.approx(np.ones(300))
    assert "'fraud'" in notices(study)["rare-class"]


def test_blanks_and_new_categories_are_predicted_and_counted(model):
    rows = loans(5, seed=1)
    rows[0, "home"] = rows[1, "home"] = "boat"
    rows[2, "income"] = None
    with pytest.warns(SnugfitWarning) as caught:
        assert np.isfinite(model.predict(rows)).sum() == 5
    income, home = (str(warning.message) for warning in caught)
    assert "'income' is blank in 1 row" in income
    assert "'home' has, in 2 rows" in home


def test_columns_match_by_name_and_categories_despite_their_case(model):
    rows = loans(20, seed=1)
    retyped = rows.select(reversed(rows.columns)).with_columns(
        pl.col("home").str.to_uppercase(), extra=1
    )
    np.testing.assert_array_equal(model.predict(retyped), model.predict(rows))
    with pytest.raises(SnugfitError, match="'debt'"):
        model.predict(rows.drop("debt"))


def test_a_value_in_the_wrong_unit_gives_a_bounded_prediction(model):
    with pytest.warns(SnugfitWarning, match="'income' is far outside its training range in 3 rows"):
        predicted = model.predict(loans(3).with_columns(pl.col("income") * 1e6))
    assert np.all(np.abs(predicted - 10) < 20)


def test_the_targets_unit_changes_nothing():
    plain, prices = (
        quick_fit(loans().with_columns(pl.col("loss") * scale + shift), "loss").test()["metrics"]
        for scale, shift in ((1, 0), (1e6, 1e9))
    )
    assert prices["r2"] == pytest.approx(plain["r2"], abs=1e-4)
    assert prices["rmse"] == pytest.approx(1e6 * plain["rmse"], rel=1e-3)


def test_useless_columns_are_left_out_and_measurements_never_are():
    generator = np.random.default_rng(0)
    data = loans().with_columns(
        pl.col("income") * 1e-9,
        row=pl.int_range(300) + 1,
        ticket=generator.permutation(300) + 5000,
        note=pl.format("ref-{}", pl.int_range(300)),
        same=pl.lit(7),
        nothing=pl.lit(None, pl.Float64),
        grams=generator.choice(10**5, 300, replace=False),
    )
    study = quick_fit(data, "loss")
    assert left_out(study).keys() == {"row", "note", "same", "nothing"}
    assert study.test()["metrics"]["r2"] > 0.9
    assert "row" not in left_out(quick_fit(data, "loss", numeric="row"))


def test_thousands_of_categories_are_used_and_reported():
    data = loans(9000).with_columns(town=pl.format("town {}", pl.int_range(9000) % 2000))
    study = quick_fit(data, set={"epochs": 1}, folds=1, test_fraction=0)
    assert study.record.data.columns[-1].treatment.startswith("2,000 values, each with its effect")


def test_a_table_with_nothing_to_learn_from_is_refused():
    with pytest.raises(SnugfitError, match="none is left. 'same' was left out: it holds one value"):
        quick_fit(loans().select("default", same=1))


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (-1, 7), (0.5, 2.5), ("01", "1")])
def test_labels_come_back_as_given(labels):
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = [labels[int(value > 0)] for value in X[:, 0]]
    predicted = quick_fit((X, y), None).model.predict(np.array([[-2.0, 0], [2.0, 0]])).tolist()
    assert [(label, type(label)) for label in predicted] == [
        (label, type(label)) for label in labels
    ]


def test_ratings_show_their_inferred_task_which_can_be_overridden():
    data = loans().with_columns((pl.col("loss") / 2).round().clip(3, 7))
    inferred = quick_fit(data, "loss").record.data
    assert inferred.task == "classification"
    assert "--task" in inferred.task_reason
    assert quick_fit(data, "loss", task="regression").record.metric_name == "RMSE"


@pytest.mark.parametrize("rows", [4, 9])
def test_a_handful_of_rows_gives_a_model_and_no_claim(rows):
    study = quick_fit(loans(rows), "loss", vary=None, effort="quick")
    assert not study.record.beats_constant
    assert "few-rows" in notices(study)
    assert np.isfinite(study.test()["loss"])


def test_splits_that_leave_no_honest_rows_are_refused():
    data = loans().with_columns(day=pl.int_range(300), shop=pl.int_range(300) % 10)
    with pytest.raises(SnugfitError, match="use --time without --group"):
        quick_fit(data, time="day", group="shop")
    with pytest.raises(SnugfitError, match="100 rows of --validation do not"):
        quick_fit(data[:200], time="day", validation=data[200:])


def test_in_time_order_the_model_has_learned_from_the_latest_rows():
    generator, day = np.random.default_rng(0), np.arange(600)
    x = generator.normal(size=600)
    y = np.where(day < 380, x, -x) + generator.normal(0, 0.2, 600)
    data = pl.DataFrame({"day": day, "x": x, "y": y})
    assert quick_fit(data, "y", time="day", set={"epochs": 80}).test()["metrics"]["r2"] > 0.7


def test_a_wild_target_and_too_few_groups_are_named():
    data = loans().with_columns(site=pl.int_range(300) % 4)
    data[0, "loss"] = 9999
    found = notices(quick_fit(data, "loss", group="site", test_fraction=0))
    assert "in 1 row, reaching 9999" in found["wild-target"]
    assert "4 groups" in found["few-groups"]


@pytest.mark.parametrize(
    ("code", "options", "is_blank"),
    [
        (-999, {}, True),
        (9999, {"log_target": True}, True),
        (99, {}, False),
        (-999, {"numeric": "y"}, False),
    ],
)
def test_a_code_for_an_unknown_target_is_not_learned(code, options, is_blank):
    x = np.random.default_rng(0).uniform(10, 90, 300)
    data = pl.DataFrame({"x": x, "y": np.where(np.arange(300) % 5, x, code)})
    study = quick_fit(data, "y", test=data.with_columns(pl.col("x") + 1e-3), **options)
    assert (f"'y' has {code} in 60 rows" in notices(study).get("unknown-code", "")) == is_blank
    assert study.record.split.test_rows == (240 if is_blank else 300)
    assert (study.test()["metrics"]["rmse"] < 5) == is_blank
    if is_blank:
        with pytest.warns(SnugfitWarning, match="Left out 60 rows"):
            assert study.model.evaluate(data)["rows"] == 240


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("loss", {"task": "classification"}, "Classes must repeat"),
        ("default", {"weight": "is_yes"}, "must vary to be learned"),
        ("huge", {}, "overflows"),
    ],
)
def test_a_target_that_cannot_be_learned_is_refused(target, options, message):
    is_yes = (pl.col("default") == "yes").cast(pl.Int64)
    data = loans().with_columns(is_yes=is_yes, huge=pl.col("loss") * 1e200)
    with pytest.raises(SnugfitError, match=message):
        quick_fit(data, target, **options)
