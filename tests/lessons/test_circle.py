import json

import numpy as np
import pytest
from support import shared

from snugfit.lessons import circle_runs
from snugfit.lessons.catalog import run_lesson
from snugfit.lessons.common import CLASSIC_SEED, Request


@pytest.fixture(scope="module")
def outcome():
    return run_lesson("circle", Request())


@pytest.fixture
def reference():
    return json.loads(shared("circle/reference.json").read_text(encoding="utf-8"))


def table_of(outcome, title):
    table = next(table for table in outcome.tables if table.title == title)
    return {row[0]: dict(zip(table.headings, row, strict=True)) for row in table.rows}


def test_points_and_starting_weights_are_the_references(reference):
    draws = circle_runs.Draws(CLASSIC_SEED)
    expected = np.loadtxt(shared("circle/points.csv"), delimiter=",", skiprows=1)
    points = np.column_stack(circle_runs.points(draws, 200, 0.2))
    np.testing.assert_allclose(points, expected, atol=1e-6)
    layers = circle_runs.starting_weights(draws, [20])
    for (weight, bias), layer in zip(layers, reference["init"], strict=True):
        np.testing.assert_allclose(weight, layer["weight"], atol=1e-7)
        np.testing.assert_allclose(bias, layer["bias"], atol=1e-7)


@pytest.mark.parametrize(
    ("key", "name", "tolerance"),
    [("plain", "no regularizer", 2e-5), ("l2", "L2", 2e-5), ("dropout", "dropout", 2e-3)],
)
def test_the_classic_tables_are_the_references(outcome, reference, key, name, tolerance):
    table = table_of(outcome, f"Classic: {name}")
    for epoch, losses in reference[key].items():
        row = table[int(epoch)]
        assert [row["training"], row["validation"]] == pytest.approx(losses, abs=tolerance)


def test_the_classic_setting_does_not_learn(outcome):
    runs = table_of(outcome, "The classic setting")
    assert [row["verdict"] for row in runs.values()][1:] == ["not-learning"] * 4
    stopping = runs["early stopping"]
    assert (stopping["epoch kept"], stopping["last epoch"]) == pytest.approx((183, 233), abs=1)


def test_the_second_setting_overfits_and_every_remedy_helps(outcome):
    runs = table_of(outcome, "The second setting")
    plain = runs["no regularizer"]
    assert plain["verdict"] == "overfitting"
    for name in ("L2", "dropout", "early stopping", "all three"):
        assert runs[name]["fresh"] < plain["fresh"]
        assert runs[name]["weight size"] < plain["weight size"]
    assert "L2, dropout, early stopping and all three helped" in outcome.page.answers[-1].text


def test_the_best_cure_fits_well_and_the_classic_map_follows_its_menu(outcome):
    runs = table_of(outcome, "The second setting").values()
    assert min(runs, key=lambda row: row["fresh"])["verdict"] == "good-fit"
    frames = outcome.page.sections[0].blocks[1].frames
    assert len({str(frame.beside.series[0].z) for frame in frames}) == len(frames) == 4


def test_settings_change_the_runs_and_a_harmful_remedy_is_named():
    settings = {"rows": 400, "noise": 0, "epochs": 400, "l2": 1, "dropout": 0, "patience": None}
    outcome = run_lesson("circle", Request(set=settings, vary={"width": [6, 12]}))
    narrow, wide = (table_of(outcome, f"The second setting, width={w}") for w in (6, 12))
    assert list(wide) == ["constant guess", "no regularizer", "L2"]
    assert narrow["no regularizer"] != wide["no regularizer"]
    assert outcome.page.answers[-1].text.endswith("L2 hurt.")
