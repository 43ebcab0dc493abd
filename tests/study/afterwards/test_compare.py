import json
import shutil
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from support import PROJECT, command, loans, quick_fit

import snugfit
from snugfit import SnugfitError
from snugfit.report.comparison import in_brief
from snugfit.report.wording.units import comparison_in_target_units
from snugfit.study.study import comparison


def test_a_useful_column_helps_by_the_paired_change_of_the_stored_predictions(tmp_path):
    data = loans()
    quick_fit(data.drop("home"), "loss", out=tmp_path / "a")
    reordered = data.head(280).reverse()
    second = quick_fit(reordered, "loss", out=tmp_path / "b", seed=1)
    found = snugfit.compare(tmp_path / "a", second)
    a, b = (pl.read_parquet(tmp_path / name / "out_of_fold.parquet") for name in "ab")
    both = a.join(b, "loss")
    before, after = (
        ((both[name] - both["loss"]) ** 2).mean() for name in ("prediction", "prediction_right")
    )
    assert (found["finding"], found["rows"]) == ("helped", both.height)
    assert found["change"]["estimate"] == pytest.approx(after - before)
    assert found["differences"] == {
        "columns_added": ["home"],
        "columns_removed": [],
        "columns_changed": [],
        "options": {"seed": [0, 1]},
        "rows_added": 0,
        "rows_removed": 20,
    }
    done = command("compare", "b", "a", cwd=tmp_path)
    assert done.stdout.startswith("The change hurt."), done.stderr
    assert "Columns removed: 'home'" in done.stdout
    assert json.loads((tmp_path / "b" / "summary.json").read_bytes())["test"] is None


def test_a_rounded_table_is_paired_and_swapping_the_studies_mirrors_the_change():
    data = loans()
    a = quick_fit(data, "loss")
    b = quick_fit(data.with_columns(pl.col(pl.Float64).round(2)), "loss", test_fraction=0, seed=1)
    there, back = comparison(a, b), comparison(b, a)
    assert (there.rows, "loss" in there.differences.columns_changed) == (240, True)
    there, back = (comparison_in_target_units(one).change for one in (there, back))
    assert (there.low, there.high) == pytest.approx((-back.high, -back.low))


def test_with_three_folds_the_luck_of_a_seed_is_rarely_called_a_difference():
    brief = {"folds": 3, "independent": True, "set": {"hidden": (4,), "epochs": 1}}
    studies = [quick_fit(loans(2000), "loss", seed=seed, **brief) for seed in range(6)]
    findings = [snugfit.compare(*pair)["finding"] for pair in combinations(studies, 2)]
    assert findings.count("no detectable difference") >= 13
    more = quick_fit(loans(2000), "loss", **brief | {"folds": None})
    assert snugfit.compare(studies[0], more)["differences"]["options"] == {"folds": [3, 5]}
    assert "numbers of folds differ" in in_brief(comparison(studies[0], more))


def test_a_useless_column_is_rarely_said_to_make_a_difference():
    findings = []
    for seed in range(10):
        data, noise = loans(200, seed), np.random.default_rng(100 + seed).normal(size=200)
        pair = (quick_fit(d, independent=True) for d in (data, data.with_columns(noise=noise)))
        findings.append(snugfit.compare(*pair)["finding"])
    assert findings.count("no detectable difference") >= 9


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"target": "default"}, "same target"),
        ({"log_target": True}, "same loss"),
        ({"time": "opened"}, "same kind of split; the first has a split at random"),
        ({"data": loans(seed=1)}, "these have none"),
    ],
)
def test_studies_that_cannot_be_paired_are_refused(options, reason):
    usual = {"data": loans(), "target": "loss", "folds": 2}
    with pytest.raises(SnugfitError, match=reason):
        snugfit.compare(quick_fit(**usual), quick_fit(**usual | options))


def test_a_second_fit_says_in_one_line_how_it_compares(tmp_path, capsys):
    quick_fit(loans().drop("income"), "loss", out=tmp_path)
    quick_fit(loans(), "loss", out=tmp_path, progress=True)
    quick_fit(loans(), out=tmp_path, progress=True)
    helped, refused = (line for line in capsys.readouterr().err.splitlines() if "Against" in line)
    assert "the change helped. On 240 shared validation rows, the RMSE went from" in helped
    assert "no comparison" in refused


@pytest.mark.parametrize("version", ["format-1", "format-2"])
def test_an_older_study_is_compared_by_its_stored_predictions(version, tmp_path):
    place = shutil.copytree(PROJECT / "tests/study/released" / version / "study", tmp_path / "old")
    loss = snugfit.load(place).record.chosen.validation_loss.estimate
    assert snugfit.compare(place, place)["before_loss"] == pytest.approx(loss)
