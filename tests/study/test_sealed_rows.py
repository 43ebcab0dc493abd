"""A folder's test rows stay sealed while the user's file changes, or else every figure says so."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import loans, notices, quick_fit

import snugfit
from snugfit.data.split import load_split
from snugfit.report.wording.caveats import study_caveats

BRIEF = {"folds": 1, "set": {"hidden": (4,), "epochs": 1}}


def numbered(rows=300, seed=0, first=0):
    return loans(rows, seed).with_columns(number=first + pl.int_range(rows))


def sealed(data, folder, **options):
    """The study, and the numbers of its test rows. The study itself never sees the numbers."""
    study = quick_fit(data.drop("number"), out=folder, **BRIEF | options)
    return study, set(data["number"][load_split(folder / "split.safetensors").test])


def edit_some_cells(data):
    for row in range(0, 300, 3):
        column = ("income", "debt")[row % 2]
        data[row, column] = 1.0 + row
    return data


CHANGES = {
    "nothing else": lambda data: data,
    "a new class": lambda data: pl.concat(
        [data, numbered(20, 1, 300).with_columns(default=pl.lit("maybe"))]
    ),
    "rounded": lambda data: data.with_columns(pl.col("income", "debt").round(1)),
    "a column updated": lambda data: data.with_columns(pl.col("income") * 1.03),
    "cells edited": edit_some_cells,
    "rows deleted": lambda data: data.filter(pl.col("number") % 4 > 0),
    "columns renamed and added": lambda data: data.rename({"debt": "owed"}).with_columns(z=1.5),
    "all renamed, rows deleted": lambda data: data[5:].rename(
        {name: name.upper() + "2" for name in ("income", "home", "debt", "insured", "opened")}
    ),
    "classes renamed": lambda data: data.with_columns(pl.col("default").replace("yes", "bad")),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_sealed_rows_stay_sealed(change, is_sorted, tmp_path):
    _, before = sealed(numbered(), tmp_path)
    data = CHANGES[change](numbered())
    study, after = sealed(data.sort(data.columns[4]) if is_sorted else data, tmp_path, seed=1)
    assert after == before & set(data["number"])
    assert not study.test()["seal_broken"]


@pytest.mark.parametrize("was_tested", [False, True])
def test_as_later_rows_arrive_the_windows_move_forward(was_tested, tmp_path):
    data = numbered(340).with_columns(day=pl.col("number") * 1.5)
    first, _ = sealed(data[:300], tmp_path, time="day")
    if was_tested:
        first.test()
    for seed in (0, 1):
        study, after = sealed(data, tmp_path, time="day", seed=seed)
        assert after == set(range(300 if was_tested else 272, 340))
    assert not study.test()["opened_before"]
    assert sealed(data, tmp_path, time="day", seed=2)[0].test()["opened_before"]


@pytest.mark.parametrize("was_tested", [False, True])
def test_rows_drawn_for_another_kind_of_split_are_drawn_again(was_tested, tmp_path):
    data = numbered().with_columns(band=(pl.col("income") // 3).cast(pl.String))
    first, _ = sealed(data, tmp_path / "again", group="band")
    if was_tested:
        first.test()
    study, after = sealed(data, tmp_path / "again", ignore="band")
    assert after == sealed(data, tmp_path / "new", ignore="band")[1]
    assert study.test()["seal_broken"] == was_tested


def test_new_rows_of_a_sealed_group_are_sealed_too(tmp_path):
    data = numbered(340).with_columns(who=pl.col("number") % 50)
    _, before = sealed(data[:300], tmp_path / "group", group="who")
    _, after = sealed(data, tmp_path / "group", group="who")
    assert after == {row for row in range(340) if row % 50 in before}


def test_sealed_rows_stay_sealed_when_options_retype_columns(tmp_path):
    data = numbered().select(pl.col("income", "debt").round(), "default", "number")
    _, before = sealed(data, tmp_path)
    options = {"categorical": ["income", "debt"], "independent": True, "seed": 1}
    assert sealed(data, tmp_path, **options)[1] == before


def test_rows_that_cannot_be_matched_are_told_of_by_every_later_test(tmp_path):
    sealed(numbered(), tmp_path)
    noise = np.random.default_rng(0).normal(size=(2, 300))
    blurred = numbered().with_columns(
        pl.col("income") + noise[0], pl.col("debt") + noise[1], pl.col("opened").dt.offset_by("9y")
    )
    study, _ = sealed(blurred.sort("income"), tmp_path)
    assert "could not be found" in notices(study)["test-rows-redrawn"]
    for study, _ in (sealed(blurred.sort("income"), tmp_path, seed=seed) for seed in (0, 1, 2)):
        assert study.test()["seal_broken"]
        assert "could not be kept sealed" in study_caveats(study.record)[-1].message


@pytest.mark.parametrize("stopped_at", ["summary.json", "report.html"])
def test_a_stopped_test_shows_no_figure_and_is_finished_later(stopped_at, tmp_path, monkeypatch):
    quick_fit(loans(), out=tmp_path)
    report, rename = tmp_path / "report.html", Path.replace
    untested = report.read_bytes()

    def stopping(partial, path):
        if path.name == stopped_at:
            raise KeyboardInterrupt
        return rename(partial, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stopping)
        snugfit.load(tmp_path).test()
    assert not report.exists()
    snugfit.load(tmp_path).test()
    assert report.read_bytes() != untested
