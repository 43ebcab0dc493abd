import json
import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from support import PROJECT, command, loans, quick_fit

import snugfit
from snugfit import SnugfitError, SnugfitWarning
from snugfit.data.read.schema import ReadOptions
from snugfit.records.summary import Interval
from snugfit.report.evaluation import page
from snugfit.report.wording.quality import telling_metrics
from snugfit.study.afterwards.new_rows import after_test
from snugfit.study.store.folder import Folder

pytestmark = pytest.mark.filterwarnings("ignore::snugfit.SnugfitWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An untested study of a number, which no test may change."""
    place = tmp_path_factory.mktemp("evaluate") / "study"
    quick_fit(loans(), "loss", out=place)
    return place


def _shops(count, noise):
    random = np.random.default_rng(count)
    shop = random.integers(0, 60, count)
    kind = np.where(random.random(count) < noise, random.integers(0, 4, count), shop % 4)
    return pl.DataFrame({"shop": [f"S{n}" for n in shop], "default": np.array(list("abcd"))[kind]})


@pytest.fixture(scope="module")
def shops():
    return quick_fit(_shops(500, 0), folds=3)


def test_the_scores_are_scikit_learns():
    study, rows = quick_fit(loans(), cost={"yes": 3}), loans(200, seed=1)
    found, chances = study.evaluate(rows), study.model.predict_proba(rows)
    assert found["loss"] == pytest.approx(log_loss(rows["default"], chances))
    assert found["metrics"]["auc"] == pytest.approx(roc_auc_score(rows["default"], chances[:, 1]))
    wrong = study.model.predict(rows) != rows["default"].to_numpy()
    costs = np.where(rows["default"] == "yes", 3, 1)
    assert found["metrics"]["cost"] == pytest.approx(np.mean(wrong * costs))
    assert found["known_rows"] == {"trained": 0, "test": 0}
    assert study.model.evaluate((rows.drop("default"), rows["default"]))["loss"] == found["loss"]


def test_the_test_rows_give_the_tests_figure_which_the_model_file_then_holds(folder, tmp_path):
    study = snugfit.load(shutil.copytree(folder, tmp_path / "study"))
    test, rows = study.test(), loans()[Folder(folder).split().test]
    found = study.evaluate(rows)
    assert (found["scored"], found["coverage"]) == ("test", pytest.approx(test["coverage"]))
    assert (found["interval"], found["finding"]) == (pytest.approx(test["interval"]), None)
    alone = snugfit.load(tmp_path / "study" / "model.safetensors").evaluate(loans(seed=1))
    assert (alone["reference"]["source"], alone["reference"]["loss"]) == ("test", test["interval"])
    study.refit(progress=False)
    assert study.evaluate(rows)["known_rows"] == {"trained": 60, "test": 0}


def test_fresh_rows_hold_and_a_real_shift_is_found():
    fresh, shifted = [], []
    for seed in range(8):
        model = quick_fit(loans(seed=seed), "loss", folds=1, independent=True).model
        for draw in range(5):
            rows = loans(150, seed=100 + 5 * seed + draw)
            fresh.append(model.evaluate(rows)["finding"])
        shifted.append(model.evaluate(rows.with_columns(pl.col("loss") + 1))["finding"])
    assert fresh.count("holds") >= 37
    assert set(shifted) == {"worse"}


def test_the_columns_that_moved_are_ranked_by_how_much_they_matter(folder):
    rows = loans(seed=1).with_columns(pl.col("income") + 12, pl.col("debt") * 9, home=pl.lit("own"))
    found = snugfit.load(folder).evaluate(rows)
    assert found["finding"] == "worse"
    assert [one["column"] for one in found["moved"]][:2] == ["income", "home"]
    assert found["moved"][0]["typical_now"] == pytest.approx(rows["income"].median(), abs=0.2)
    assert snugfit.load(folder).evaluate(loans(seed=1))["moved"] == []


@pytest.mark.parametrize(
    "saved",
    [pl.col(pl.Float64), pl.col(pl.Float64).round(2), pl.col(pl.Float64).cast(pl.Float32)],
    ids=["whole", "rounded", "float32"],
)
def test_the_studys_own_rows_are_left_out_however_they_were_saved(folder, saved, tmp_path):
    study, new = snugfit.load(folder), loans(80, seed=1).with_columns(saved)
    own = loans().with_columns(saved)
    pl.concat([own, new]).sort("income").write_csv(tmp_path / "all.csv")
    with pytest.warns(SnugfitWarning, match="240 rows that it trained on and 60 sealed test rows"):
        found = study.evaluate(tmp_path / "all.csv")
    assert (found["rows"], found["loss"]) == (80, pytest.approx(study.evaluate(new)["loss"], 1e-4))
    found = study.evaluate(own)
    assert (found["scored"], found["rows"], found["finding"]) == ("trained", 240, None)
    with pytest.raises(SnugfitError, match="Sealed rows are scored only by the test"):
        study.evaluate(own[Folder(folder).split().test[::-7].copy()])


def test_rows_that_match_by_coincidence_are_new(tmp_path):
    def coarse(seed):
        a, b, noise = np.random.default_rng(seed).integers(0, 3, (3, 400))
        return pl.DataFrame({"a": a, "b": b, "default": a + noise > 2})

    study = quick_fit(coarse(0), out=tmp_path)
    with pytest.warns(SnugfitWarning, match="could not be checked.*still sealed"):
        assert study.evaluate(coarse(1))["rows"] == 400
    with pytest.raises(SnugfitError, match="Sealed rows"):
        study.evaluate(coarse(0)[Folder(tmp_path).split().test])


@pytest.mark.parametrize(("count", "noise"), [(300, 0), (300, 0.3), (40, 0), (1500, 0.3)])
def test_a_key_and_a_class_are_scored_on_every_new_row(shops, count, noise):
    rows = _shops(count, noise)
    found = shops.evaluate(rows)
    accuracy = np.mean(shops.model.predict(rows) == rows["default"].to_numpy())
    assert (found["rows"], found["metrics"]["accuracy"]) == (count, pytest.approx(accuracy))
    assert shops.evaluate(pl.concat([_shops(500, 0), rows]))["rows"] == count


@pytest.mark.parametrize(
    "edit", [pl.col("loss") + 0.01, pl.col("income") * 2, pl.lit(None).alias("debt")], ids=str
)
def test_sealed_rows_are_recognized_after_a_column_is_edited(folder, edit):
    with pytest.raises(SnugfitError, match="Sealed rows"):
        snugfit.load(folder).evaluate(loans()[Folder(folder).split().test].with_columns(edit))


def test_own_rows_are_recognized_with_an_edit_in_a_different_column_each(folder):
    row = pl.int_range(pl.len())
    rows = loans().with_columns(pl.col("income") + (row < 9), pl.col("loss") + (row > 290))
    assert snugfit.load(folder).evaluate(rows)["known_rows"] == {"trained": 240, "test": 60}


def test_a_supplied_test_leaves_a_keyed_model_its_two_figures(shops):
    shipped = shops.model.reference
    tested = replace(shops.record, test=shops._score_test())
    assert after_test(shipped, tested).figure.source == "test"
    kept = after_test(shipped, replace(tested, split=replace(tested.split, supplied=["test"])))
    assert (kept.figure, kept.known, kept.has_sealed_rows) == (shipped.figure, shipped.known, False)


def test_the_words_claim_no_more_than_the_rows_show(folder):
    def words(found):
        return page(found).split("<script>")[0]

    study = snugfit.load(folder)
    found = study.evaluation(loans(seed=1), ReadOptions())
    assert "The model still holds" in words(found)
    assert "Its RMSE was" in words(found)
    assert "total_ratio" in telling_metrics(found, False)
    both_signs = loans(seed=1).with_columns(pl.col("loss") - pl.col("loss").quantile(0.1))
    assert study.evaluate(both_signs)["metrics"]["total_ratio"] is None
    loss, short = found.reference.loss.estimate, replace(found.coverage, share=0.49)
    said = words(replace(found, change=Interval(3 * loss, -loss, 8 * loss), coverage=short))
    assert "cannot tell whether the model still holds: its RMSE has changed by +100%" in said
    assert "clearly too few" in said
    rows = loans(seed=1).with_columns((pl.col("income") - pl.col("income").median()) * 100)
    deciles = [np.quantile(part["income"], [0.1, 0.9]) for part in (loans(), rows)]
    assert study.evaluate(rows)["moved"][0]["ranges"] == pytest.approx(np.ravel(deciles), 0.1)


def test_a_model_alone_says_that_it_cannot_recognize_sealed_rows(folder):
    with pytest.warns(SnugfitWarning, match="could not be checked.*still sealed"):
        assert snugfit.load(folder).model.evaluate(loans())["known_rows"] is None


def test_groups_widen_the_interval_and_weights_count():
    def visits(seed):
        rows = loans(40, seed).with_row_index("patient").with_columns(w=1 + pl.col("insured"))
        return pl.concat([rows] * 9)

    study, rows = quick_fit(visits(0), "loss", group="patient", weight="w"), visits(1)
    found = study.evaluate(rows)
    errors = study.model.predict(rows) - rows["loss"].to_numpy()
    assert found["loss"] == pytest.approx(np.average(errors**2, weights=rows["w"]))
    with pytest.warns(SnugfitWarning, match="split its rows by 'patient'"):
        loose = study.evaluate(rows.drop("patient"))
    assert found["interval"]["high"] - found["loss"] > 2.5 * (
        loose["interval"]["high"] - loose["loss"]
    )


def test_each_row_is_held_to_the_figure_for_its_known_or_unseen_key():
    levels = np.random.default_rng(0).normal(0, 2, 200)

    def orders(customers, seed):
        x, noise = np.random.default_rng(seed).normal(size=(2, len(customers)))
        names = [f"c{one}" for one in customers]
        return pl.DataFrame({"customer": names, "x": x, "y": levels[customers] + x + noise / 2})

    study = quick_fit(orders(np.arange(1000) % 100, 1), "y", folds=3)
    study.test()
    known, mixed, unseen = (
        study.evaluate(orders(first + np.arange(300) % 100, 2)) for first in (0, 50, 100)
    )
    assert [one["known_share"] for one in (known, mixed, unseen)] == [1, 0.5, 0]
    assert {one["finding"] for one in (known, mixed, unseen)} == {"holds"}
    assert known["loss"] < unseen["loss"] / 3
    # Still better than the figure for unseen keys, and so missed by a comparison with that.
    drifted = orders(np.arange(300) % 100, 2).with_columns(pl.col("y") + 1.4)
    found = study.evaluate(drifted)
    assert (found["finding"], found["loss"] < unseen["loss"]) == ("worse", True)


def test_the_loss_over_time_shows_when_it_broke(folder):
    is_late = pl.col("opened") > date(2021, 9, 1)
    rows = loans(seed=1).with_columns(pl.col("loss") + 3 * is_late)
    periods = snugfit.load(folder).evaluate(rows)["over_time"]
    assert sum(one["rows"] for one in periods) == 300
    assert periods[0]["start"] == str(rows["opened"].min())
    assert periods[-1]["loss"]["low"] > 5 * periods[0]["loss"]["high"]


def test_one_new_month_is_judged_by_how_the_loss_wandered_between_earlier_ones():
    def months(first, count):
        rows = loans(40 * count, seed=first).with_columns(month=first + np.arange(40 * count) // 40)
        return rows.drop("opened")

    study = quick_fit(months(0, 12), "loss", time="month")
    study.test()
    found = study.evaluate(months(12, 1))
    assert (found["finding"], found["reference"]["source"]) == ("holds", "validation")
    assert study.evaluate(months(12, 1).with_columns(pl.col("loss") + 3))["finding"] == "worse"


def test_mistakes_are_refused():
    study = quick_fit(loans())
    with pytest.raises(SnugfitError, match="no column 'default'"):
        study.evaluate(loans(seed=1).drop("default"))
    with pytest.raises(SnugfitError, match="'maybe' in 'default'"):
        study.evaluate(loans(seed=1).with_columns(pl.col("default").replace("no", "maybe")))
    assert study.evaluate(loans(1, seed=1))["finding"] is None


@pytest.mark.parametrize("version", ["format-1", "format-2"])
def test_an_older_model_file_gets_all_but_the_comparison(version, tmp_path):
    place = shutil.copytree(PROJECT / "tests/study/released" / version, tmp_path / version)
    study = snugfit.load(place / "study")
    rows = pl.read_csv(place / "loans.csv").with_columns(
        pl.col("income", "debt").fill_null(9) + 0.37
    )
    if version == "format-1":
        rows = rows.with_columns(stated="income")
    model = snugfit.load(place / "study" / "model.safetensors")
    alone, whole = model.evaluate(rows), study.evaluate(rows)
    assert (alone["finding"], alone["reference"], alone["loss"]) == (None, None, whole["loss"])
    assert whole["finding"] is not None


def test_the_command_draws_a_page_and_changes_nothing(folder, tmp_path):
    def contents():
        return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    before, new = contents(), loans(seed=1).with_columns(pl.col("income") + 15)
    pl.concat([loans(), new]).write_csv(tmp_path / "<b>.csv")
    done = command("evaluate", folder, "<b>.csv", "--out", "page.html", cwd=tmp_path)
    assert "does worse" in done.stdout, done.stderr
    assert all(words in done.stdout for words in ("'income' (typically", "fit again", "Over time"))
    assert "300 new rows of &lt;b&gt;.csv" in (tmp_path / "page.html").read_text(encoding="utf-8")
    done = command("evaluate", folder / "model.safetensors", "<b>.csv", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["known_rows"] == {"trained": 240, "test": 60}
    (tmp_path / "page.html").write_text("mine", encoding="utf-8")
    done = command("evaluate", folder, "<b>.csv", "--out", "page.html", cwd=tmp_path)
    assert "only a file that it wrote" in done.stderr
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == "mine"
    assert contents() == before
