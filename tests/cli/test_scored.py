"""What `predict` writes: every row, as the input was written, and over nothing of the user's."""

import csv

import numpy as np
import pytest
from support import quick_fit

import snugfit
from snugfit.cli.study import predict

TOWNS = ["Łódź", "Białystok", "Gdańsk", "Kraków", "Płock"]
ROWS = [
    ["town", "x", "handle"],
    ["Płock", "1792,9", "@shop"],
    ["", "", ""],
    ["Total", "-2,5", "=1"],
]


def save(path, rows, delimiter=";", encoding="cp1250"):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, x = tmp_path_factory.mktemp("scored"), np.random.default_rng(0).normal(0, 999, 100)
    rows = [
        [TOWNS[at % 5], f"{one:.1f}".replace(".", ","), "-ve" if one < 0 else "+ślad"]
        for at, one in enumerate(x)
    ]
    quick_fit(save(folder / "train.csv", [["town", "x", "y"], *rows]), "y", out=folder / "study")
    return folder / "study"


@pytest.mark.parametrize("delimiter", ";,\t")
@pytest.mark.parametrize("encoding", ["cp1250", "utf-8", "utf-8-sig", "utf-16"])
def test_a_scored_csv_is_written_as_its_input_was(delimiter, encoding, study, tmp_path, capsys):
    given, out = save(tmp_path / "new.csv", ROWS, delimiter, encoding), tmp_path / "out.csv"
    predict(study, given, out)
    assert out.read_bytes()[:4] == given.read_bytes()[:4]
    with out.open(encoding=encoding, newline="") as file:
        scored = list(csv.reader(file, delimiter=delimiter))
    assert [row[:3] for row in scored] == [*ROWS[:3], ["Total", "-2,5", "'=1"]]
    assert "run 1 cell as a formula" in capsys.readouterr().err

    model = snugfit.load(study).model
    rows = {"town": ["Płock", None, "Total"], "x": [1792.9, None, -2.5]}
    with pytest.warns(snugfit.SnugfitWarning):
        labels, shares = model.predict(rows), model.predict_proba(rows)
    assert [row[3] for row in scored[1:]] == list(labels)
    written = [[float("0." + cell.removeprefix("0,")) for cell in row[4:]] for row in scored[1:]]
    np.testing.assert_allclose(written, shares, atol=1e-5)


def test_a_stray_decimal_point_in_another_column_does_not_change_the_mark(study, tmp_path):
    given = save(tmp_path / "new.csv", [["town", "x", "owed"], ["Płock", "1,5", "-$5.00"]])
    predict(study, given, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text("cp1250").count(".") == 1


def test_a_label_that_the_inputs_encoding_lacks_is_not_lost(study, tmp_path):
    given = save(tmp_path / "new.csv", [["town", "x"], ["Köln", "2000"]], encoding="cp1252")
    predict(study, given, tmp_path / "out.csv", encoding="cp1252")
    assert "Köln;2000;+ślad;" in (tmp_path / "out.csv").read_text("utf-8-sig")
