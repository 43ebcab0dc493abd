import json
import shutil
import subprocess
import sys

import polars as pl
import pytest
from support import command, loans, shared

import snugfit

SWEEP = ["--target", "default", "--ignore", "loss", "--set", "epochs=8", "--vary", "l2=1e-3,1e-2"]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A folder with a table and its study, and what `fit` printed."""
    folder = tmp_path_factory.mktemp("commands")
    loans().rename({"debt": "[red]debt\x1b[2J"}).write_csv(folder / "loans.csv")
    done = command("fit", "loans.csv", *SWEEP, "--verbose", "--out", "study", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder, done.stdout


def modules_after(*words, cwd=None):
    line = [sys.executable, "-X", "importtime", "-m", "snugfit", *words]
    done = subprocess.run(line, cwd=cwd, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_verbose_shows_the_columns_the_runs_and_what_to_type(fitted):
    folder, printed = fitted
    record = snugfit.load(folder / "study").record
    lines = (line.replace("*", "").strip() for line in printed.splitlines())
    rows = {line.split("  ")[0]: line for line in lines}
    assert "one-hot, 3 values" in rows["home"]
    for run in record.runs:
        assert all(
            f"{loss:.4f}" in rows[run.name] for loss in (run.train_loss, run.validation_loss)
        )
    assert f"{record.constant.validation_loss:.4f}" in rows["constant guess"]
    assert f"* {record.chosen.name}" in printed
    assert printed.endswith("snugfit test study\n")


def test_users_text_is_neither_markup_nor_an_escape(fitted):
    assert "[red]debt\\x1b[2J" in fitted[1]
    assert "\x1b" not in fitted[1]


def test_test_then_refit_then_predict(fitted, tmp_path):
    folder = shutil.copytree(fitted[0], tmp_path / "copy")
    early = command("refit", "study", cwd=folder)
    assert (early.returncode, "still sealed" in early.stderr) == (2, True)
    result = json.loads(command("test", "study", "--json", cwd=folder).stdout)
    assert result["test"] == snugfit.load(folder / "study").test()
    assert f"{result['loss']:.4f}" in command("test", "study", cwd=folder).stdout
    assert "describes the tested model" in command("refit", "study", cwd=folder).stdout

    study = snugfit.load(folder / "study")
    shutil.copy(folder / "study" / "model.safetensors", folder / "alone")
    for source, model in (("study", study.model), ("alone", study.tested_model)):
        done = command("predict", source, "loans.csv", "--out", "scored.csv", "--json", cwd=folder)
        assert json.loads(done.stdout)["rows"] == 300
        given, scored = (pl.read_csv(folder / name) for name in ("loans.csv", "scored.csv"))
        assert scored.columns == [*given.columns, "prediction", "probability_no", "probability_yes"]
        assert scored.select(given.columns).equals(given)
        assert scored["probability_yes"].to_numpy() == pytest.approx(
            model.predict_proba(given)[:, 1]
        )


def test_help_and_predict_load_nothing_heavy(fitted):
    assert "typer" in (loaded := modules_after("--help"))
    assert not loaded & {"numba", "torch", "numpy", "polars"}
    assert "polars" in (loaded := modules_after("predict", "study", "loans.csv", cwd=fitted[0]))
    assert not loaded & {"numba", "torch", "sklearn", "pandas"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit loans.csv --target defalt", "Did you mean 'default'?"),
        ("fit loans.csv", "--target"),
        (
            "fit loans.csv --target default --set dropout=1.5",
            "dropout must be at least 0 and below 1; got 1.5",
        ),
        ("fit empty.csv --target default", "empty"),
        ("test nowhere", "nowhere does not exist"),
        ("predict loans.csv loans.csv", "not snugfit's"),
        ("predict study loans.csv --out loans.csv", "would overwrite the input"),
        ("predict study loans.csv --out study/table.parquet", "that study's own files"),
    ],
)
def test_a_mistake_exits_2_with_one_message(fitted, words, message):
    (fitted[0] / "empty.csv").touch()
    done = command(*words.split(), "--json", cwd=fitted[0])
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


def test_a_real_table_beats_its_constant_guess(tmp_path):
    sweep = ["--target", "Status", "--vary", "l2=1e-5,1e-4,1e-3,1e-2", "--out", tmp_path, "--json"]
    summary = json.loads(command("fit", shared("tables/credit.csv"), *sweep).stdout)
    assert (summary["verdict"], summary["beats_constant"]) == ("overfitting", True)
    test = snugfit.load(tmp_path).test()
    assert test["interval"]["low"] < 0.45 < test["interval"]["high"] < test["constant_loss"]


def test_the_demo_fits_and_tests(tmp_path):
    done = command("demo", cwd=tmp_path)
    record = snugfit.load(tmp_path / "snugfit-demo").record
    assert done.returncode == 0, done.stderr
    assert record.test.metrics["accuracy"] > 0.93
    assert f"{record.test.loss:.4g}" in done.stdout
    assert sum(1 + len(line) // 80 for line in done.stdout.splitlines()) < 38
    code = [sys.executable, "-c", record.python]
    subprocess.run(code, cwd=tmp_path, capture_output=True, check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="It sets Linux's limits on a process.")
@pytest.mark.parametrize(
    ("limit", "options", "message"),
    [
        ("-f 4", "", "Could not write"),
        ("-v 4000000", "--set hidden=9900x9900", "not enough memory"),
    ],
)
def test_a_limit_of_the_system_ends_in_one_message(fitted, limit, options, message, tmp_path):
    words = f"fit loans.csv {' '.join(SWEEP)} {options} --jobs 2 --json --out {tmp_path}"
    line = ["bash", "-c", f"ulimit {limit}; exec {sys.executable} -m snugfit {words}"]
    done = subprocess.run(line, cwd=fitted[0], capture_output=True, text=True, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    assert message in done.stderr


def test_ctrl_c_while_a_library_loads_ends_quietly(tmp_path):
    (tmp_path / "typer.py").write_text(
        "import signal\ntry:\n    signal.raise_signal(signal.SIGINT)\n"
        "except KeyboardInterrupt:\n    raise ImportError\n"
    )
    done = command("--help", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (130, "")
