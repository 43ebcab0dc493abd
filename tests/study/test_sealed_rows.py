"""A folder's test rows stay sealed while the user's file changes, or else every figure says so."""

import numpy as np
import polars as pl
import pytest
from support import loans, notices, quick_fit

from snugfit.data.split import load_split
from snugfit.report.wording.quality import how_sure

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
    "classes renamed": lambda data: data.with_columns(pl.col("default").replace("yes", "bad")),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_sealed_rows_stay_sealed(change, is_sorted, tmp_path):
    _, before = sealed(numbered(), tmp_path)
    data = CHANGES[change](numbered())
    study, after = sealed(data.sort("opened") if is_sorted else data, tmp_path, seed=1)
    assert after == before & set(data["number"])
    assert not study.test()["seal_broken"]


def test_later_rows_and_new_rows_of_a_sealed_group_are_sealed_too(tmp_path):
    data = numbered(340).with_columns(day=pl.col("number") * 1.5, who=pl.col("number") % 50)
    _, before = sealed(data[:300], tmp_path / "time", time="day")
    assert sealed(data, tmp_path / "time", time="day")[1] == before | set(range(300, 340))
    _, before = sealed(data[:300], tmp_path / "group", group="who")
    _, after = sealed(data, tmp_path / "group", group="who")
    assert after == {row for row in range(340) if row % 50 in before}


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
        assert "could not be kept sealed" in how_sure(study.record)
