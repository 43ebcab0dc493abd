"""`--model` on the command line, and what a folder may make snugfit import."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import snugfit
from snugfit import SnugfitError
from snugfit.cli.app import app

NETS = """
from pathlib import Path
from torch import nn

Path("imported").touch()

def make_net():
    return nn.Sequential(nn.Flatten(), nn.Linear(6, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 2))

def other_net():
    return nn.Linear(6, 2)
"""
MODEL = "--model nets.py:make_net"
FIT = f"fit data.npz {MODEL} --out study --set epochs=5 --set lr=0.05 --vary dropout=0.2"


def command(words):
    return CliRunner().invoke(app, words.split(), catch_exceptions=False)


@pytest.fixture
def labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    inputs = np.random.default_rng(0).normal(size=(300, 2, 3))
    labels = np.where(inputs[:, 0, 0] > 0, "cat", "dog")
    np.savez("data.npz", X=inputs, y=labels)
    Path("nets.py").write_text(NETS, encoding="utf-8")
    return labels


def test_a_modules_own_rows_are_recognized_among_new_ones(labels):
    command(FIT)
    new = np.random.default_rng(1).normal(size=(50, 2, 3))
    inputs = np.vstack([np.load("data.npz")["X"], new]).astype(np.float32)
    np.savez("all.npz", X=inputs[::-1], y=np.where(inputs[::-1, 0, 0] > 0, "cat", "dog"))
    found = json.loads(command(f"evaluate study all.npz {MODEL} --json").stdout)
    assert (found["rows"], found["known_rows"]) == (50, {"trained": 240, "test": 60})
    predicted = snugfit.load("study", model="nets.py:make_net").model.predict(new)
    accuracy = np.mean((predicted == "cat") == (new[:, 0, 0] > 0))
    assert found["metrics"]["accuracy"] == pytest.approx(accuracy)
    assert json.loads(command("compare study study --json").stdout)["change"]["estimate"] == 0


def test_fit_then_test_refit_and_predict_in_a_new_process(labels):
    fitted = command(f"{FIT} --json")
    assert "one after another: about" in fitted.stderr
    assert MODEL in json.loads(fitted.stdout)["command"]
    assert json.loads(fitted.stdout)["code"] == {"model": "nets.py:make_net"}
    later = ["test study", f"refit study {MODEL}", f"predict study data.npz {MODEL}", FIT]
    script = "".join(f"app({words.split()}, standalone_mode=False)\n" for words in later)
    done = subprocess.run(
        [sys.executable, "-c", f"from snugfit.cli.app import app\n{script}"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "its choice stands" in done.stderr
    loaded = snugfit.load("study", model="nets.py:make_net")
    scored = pl.read_csv("data-scored.csv")
    assert loaded.record.refit
    assert (scored["prediction"].to_numpy() == labels).mean() > 0.9
    expected = loaded.model.predict_proba("data.npz")[:, 1]
    np.testing.assert_allclose(scored["probability_dog"], expected, atol=1e-6)


def test_a_folder_imports_nothing(labels):
    command(FIT)
    Path("imported").unlink()
    assert json.loads(command("test study --json").stdout)["test"]["rows"] == 60
    for words in ("predict study data.npz", "refit study"):
        with pytest.raises(SnugfitError, match="stores no code"):
            command(words)
    for path in ("study", "study/model.safetensors"):
        with pytest.raises(SnugfitError, match="stores no code"):
            snugfit.load(path)
    assert not Path("imported").exists()


def test_another_module_or_changed_data_is_noticed(labels):
    command(FIT), command("test study")
    with pytest.raises(SnugfitError, match="weights do not fit"):
        command("predict study data.npz --model nets.py:other_net")
    np.savez("data.npz", X=np.ones((300, 7)), y=labels)
    with pytest.raises(SnugfitError, match="must accept the data"):
        command(f"predict study data.npz {MODEL}")
    with pytest.raises(SnugfitError, match="has changed since"):
        command(f"refit study {MODEL}")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("data.npz --model nets.py", "FILE.py:NAME"),
        ("data.npz --model net.py:make_net", "no file net.py"),
        ("data.npz --model nets.py:makenet", "Did you mean 'make_net'"),
        ("data.npz --model no_such_package:net", "ModuleNotFoundError"),
        ("data.npz", "none was given"),
        (f"unnamed.npz {MODEL}", "array named X; it holds 'arr_0'"),
        (f"pickled.npz {MODEL}", "Could not read"),
        (f"absent.npz {MODEL}", "Could not read"),
    ],
)
def test_mistakes_are_explained(labels, words, cause):
    np.savez("unnamed.npz", labels)
    np.savez("pickled.npz", X=np.array([{}]), y=labels)
    with pytest.raises(SnugfitError, match=cause):
        command(f"fit {words}")


def test_every_command_takes_an_array_target_with_groups(labels):
    inputs = np.load("data.npz")["X"]
    np.savez("data.npz", X=inputs, Y=inputs[:, :, 0], group=np.arange(300) % 30)
    np.savez("new.npz", X=-inputs, Y=-inputs[:, :, 0])
    fitted = json.loads(command(f"{FIT} --effort quick --json").stdout)
    assert fitted["split"]["group"] == ["group"]
    assert "Resuming" in command(fitted["command"].removeprefix("snugfit")).stderr
    assert "RMSE" in command("test study").stdout
    assert not Path("study/earlier").exists()
    for words in (f"refit study {MODEL}", f"predict study new.npz {MODEL} --out new.csv"):
        assert command(words).exit_code == 0
    predicted = pl.read_csv("new.csv").select("prediction", "prediction_1").to_numpy()
    found = json.loads(command(f"evaluate study new.npz {MODEL} --json").stdout)
    assert found["loss"] == pytest.approx(np.mean((predicted + inputs[:, :, 0]) ** 2), rel=1e-3)
    assert json.loads(command("compare study study --json").stdout)["change"]["estimate"] == 0
