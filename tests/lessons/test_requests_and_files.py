import csv
from pathlib import Path

import pytest

from snugfit.lessons.catalog import run_lesson, save
from snugfit.lessons.common import Request
from snugfit.records.errors import SnugfitError


@pytest.mark.parametrize(
    ("name", "asked", "message"),
    [
        ("cirle", Request(), "Did you mean 'circle'"),
        ("curve", Request(set={"degre": 3}), "Did you mean 'degree'"),
        ("curve", Request(set={"rows": 1}), "rows must be a whole number from 2"),
        ("curve", Request(vary={"rows": [5, 9]}), "use --set"),
        ("curve", Request(set={"l2": 1}, vary={"l2": [1, 2]}), "both --set and --vary"),
        ("curve", Request(seed=-1), "seed must be"),
        ("curve", Request(data=Path("rows.csv")), "makes its own data"),
        ("one-weight", Request(vary={"l2": range(101)}), "at most 100"),
        ("dropout", Request(set={"dropout": 1}), "below 1"),
        ("circle", Request(set={"epochs": 5_000_000}), "fewer epochs"),
    ],
)
def test_a_mistake_gets_one_clear_message(name, asked, message):
    with pytest.raises(SnugfitError, match=message):
        run_lesson(name, asked)


def test_a_lesson_replaces_its_own_files(tmp_path):
    for l2 in (1, 3):
        outcome = run_lesson("one-weight", Request(set={"l2": l2}))
        page, curves = save("one-weight", outcome, tmp_path)
    assert "snugfit lesson one-weight --set l2=3" in page.read_text(encoding="utf-8")
    rows = csv.DictReader(curves.read_text(encoding="utf-8").splitlines())
    assert {float(row["l2"]) for row in rows} == {0, 3}


@pytest.mark.parametrize("name", ["curve.csv", "curve.html"])
def test_another_file_of_the_same_name_is_left_alone(tmp_path, name):
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(SnugfitError, match="only a file that it wrote"):
        save("curve", run_lesson("curve", Request()), tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: b"mine"}
