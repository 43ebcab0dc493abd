"""Folders that earlier releases wrote. They are never made again: a new format gets its own.

Their reports, and the runs of finished studies, were removed to keep them small.
"""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
import torch
from scipy import sparse
from support import quick_fit

import snugfit
from snugfit.study.retraining import Diverged

FORMAT_1 = Path(__file__).parent / "released" / "format-1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())
NET = "nets.py:make_net"


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "copy"))
    monkeypatch.syspath_prepend(tmp_path / "copy")


def holds(found, stored):
    """Whether all that was stored is there. Fields that came later may stand beside it."""
    if isinstance(stored, dict):
        return all(holds(found[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored))
    return found == stored


def check(study, name, rows="loans.csv"):
    expected = EXPECTED[name]
    found = study.model.predict_proba(rows)[:5, 1]
    assert found == pytest.approx(expected["probabilities"], abs=1e-5)
    assert study.test()["loss"] == pytest.approx(expected["test_loss"], abs=1e-5)


def test_a_search_opens_whole():
    study, rows = snugfit.load("study"), pl.read_csv("scored.csv")
    stored = json.loads(Path("study/summary.json").read_text())
    del stored["folder"]
    assert holds(study.summary(), stored)
    found = study.model.predict_proba(rows)[:, 1]
    assert found == pytest.approx(rows["probability_yes"].to_numpy(), abs=1e-5)
    expected = json.loads(Path("test.json").read_text())["loss"]
    assert study.test()["loss"] == pytest.approx(expected, abs=1e-5)
    assert study.refit(progress=False).predict(rows).shape == (rows.height,)


def test_a_module_on_a_table_opens_whole():
    study = snugfit.load("module-table", model=NET)
    assert study.record.code == {"model": NET}
    check(study, "module-table")
    assert study.refit(progress=False).predict("loans.csv").shape == (100,)


def test_a_module_on_arrays_opens_whole_and_is_refitted_through_the_same_call():
    X, y = (np.load("arrays.npz")[name] for name in "Xy")
    check(snugfit.load("module-arrays", model=NET), "module-arrays", X)
    options = {"set": {"epochs": 6, "lr": 0.05}, "vary": {"dropout": [0.2]}}
    again = quick_fit((X, y), None, model=NET, out="module-arrays", **options)
    check(again, "module-arrays", X)
    assert again.refit(progress=False).predict(X).shape == (80,)
    assert not Path("module-arrays/earlier").exists()


def test_a_study_that_was_set_aside_opens_whole_and_still_counts_as_tested():
    for name in ("set-aside/earlier/1", "set-aside"):
        check(study := snugfit.load(name), name)
    assert study.test()["opened_before"]


def test_an_unfinished_study_resumes_from_its_runs(monkeypatch):
    # The release had no run with early stopping alone, which would now win.
    monkeypatch.setattr(
        "snugfit.study.search.search.Search.eligible",
        lambda _, trials: [t for t in trials if t.candidate.recipe.regularizers != ("patience",)],
    )
    # Its model was the folds' networks, which a study still falls back on.
    monkeypatch.setattr("snugfit.study.choice.retrain", Mock(side_effect=Diverged))
    finished = {file: file.stat().st_ino for file in Path("unfinished/runs").iterdir()}
    study = quick_fit(
        "loans.csv",
        out="unfinished",
        set={"epochs": 6, "hidden": (3,)},
        vary={"l2": [0.01, 0.1], "patience": [None, 2]},
        folds=2,
    )
    check(study, "unfinished")
    now = {file: file.stat().st_ino for file in Path("unfinished/runs").glob("*.safetensors")}
    assert finished.items() < now.items()
    assert len(now) == 2 * len(study.record.runs)


def test_runs_whose_inputs_are_now_encoded_otherwise_are_made_again(monkeypatch):
    monkeypatch.setattr("snugfit.data.encoding._SOFT_CLIP", 1.0)
    options = {
        "set": {"epochs": 6, "hidden": (3,)},
        "vary": {"l2": [0.01, 0.1], "patience": [None, 2]},
    }
    resumed, afresh = (
        quick_fit("loans.csv", out=out, folds=2, **options) for out in ("unfinished", None)
    )
    assert resumed.record.runs == afresh.record.runs


def test_an_earlier_model_serves_and_exports_and_says_how_to_get_explanations(tmp_path):
    model, rows = snugfit.load("study/model.safetensors"), pl.read_csv("scored.csv")
    found = model.predict_proba(rows.row(0, named=True))[0, 1]
    assert found == pytest.approx(rows["probability_yes"][0], abs=1e-5)
    model.export(tmp_path / "model.onnx")
    with pytest.raises(snugfit.SnugfitError, match="Fit it again"):
        model.explain(rows)


def test_a_study_of_format_2_opens_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_1.with_name("format-2"), tmp_path / "second"))
    study, rows = snugfit.load("study"), pl.read_csv("loans.csv").head(5)
    assert holds(study.summary(), json.loads(Path("study/summary.json").read_text()))
    found = {
        "predictions": study.model.predict(rows),
        "intervals": study.model.predict_interval(rows),
        "shares": study.model.explain(rows).rows(),
        "test_loss": study.test()["loss"],
    }
    for name, expected in json.loads(Path("expected.json").read_text()).items():
        np.testing.assert_allclose(found[name], expected, atol=1e-4)
    assert study.refit(progress=False).predict(rows).shape == (5,)


def test_studies_of_format_3_open_whole(tmp_path, monkeypatch):
    """One has a key, and one a module with several targets."""
    monkeypatch.chdir(shutil.copytree(FORMAT_1.with_name("format-3"), tmp_path / "third"))
    study, rows = snugfit.load("study"), pl.read_csv("sales.csv")
    assert holds(study.summary(), json.loads(Path("study/summary.json").read_text()))
    module = snugfit.load("module", model=lambda: torch.nn.Linear(3, 2))
    found = {
        "predictions": study.model.predict(rows),
        "intervals": study.model.predict_interval(rows),
        "test_loss": study.test()["loss"],
        "known_loss": study.test()["known_values"]["loss"]["estimate"],
        "module_predictions": module.model.predict(np.eye(3, dtype=np.float32)),
        "module_test_loss": module.test()["loss"],
    }
    for name, expected in json.loads(Path("expected.json").read_text()).items():
        np.testing.assert_allclose(found[name], expected, atol=1e-4)
    assert study.refit(progress=False).predict(rows).shape == (len(rows),)


def test_a_study_of_a_sparse_matrix_in_format_2_opens_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_1.with_name("format-2-sparse"), tmp_path / "second"))
    study, X, y = snugfit.load("study"), sparse.load_npz("X.npz"), np.load("y.npy")
    found = {
        "predictions": snugfit.load("study/model.safetensors").predict(X[:8]),
        "test_loss": study.test()["loss"],
        "refitted": study.refit(progress=False).predict(X[:8]),
    }
    for name, expected in json.loads(Path("expected.json").read_text()).items():
        np.testing.assert_allclose(found[name], expected, atol=1e-4)
    validated = pl.read_parquet("study/out_of_fold.parquet")["row"]
    quick_fit((X, y), None, out="study", seed=1)
    assert set(pl.read_parquet("study/out_of_fold.parquet")["row"]) == set(validated)


def test_a_model_of_an_earlier_format_reads_other_code_pages_as_it_learned_them():
    assert snugfit.load("study/model.safetensors").reader.encoding == "Windows-1252"
