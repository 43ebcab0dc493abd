import json

import pytest
from typer.testing import CliRunner

from snugfit import SnugfitError
from snugfit.cli.app import app

TRAIN = [0.65, 0.5, 0.4, 0.32, 0.25, 0.2, 0.15, 0.11, 0.08, 0.06]
VALIDATION = [0.6, 0.5, 0.45, 0.43, 0.45, 0.48, 0.52, 0.57, 0.62, 0.68]


def run(*arguments):
    words = ["diagnose", *map(str, arguments)]
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


def write_csv(path, header="epoch,loss,val_loss", losses=(TRAIN, VALIDATION)):
    rows = [f"{at},{a},{b}" for at, (a, b) in enumerate(zip(*losses, strict=True))]
    path.write_text("\n".join([header, *rows]), encoding="utf-8")
    return path


def test_prints_the_verdict_the_best_epoch_the_waste_and_the_next_step(tmp_path):
    printed = run(write_csv(tmp_path / "log.csv"))
    assert "Verdict: overfitting" in printed
    assert "Best epoch: 4 of 10 (epoch 3 in the log), with a validation loss of 0.43" in printed
    assert "Epochs wasted: 6" in printed
    assert "Next: Stop at the best epoch" in printed
    assert "--constant-loss" in printed


def test_json_is_one_object_in_the_runs_own_epochs(tmp_path):
    rows = [
        {"epoch": at / 4, "step": 50 * at, name: loss}
        for at, losses in enumerate(zip(TRAIN, VALIDATION, strict=True), 1)
        for name, loss in zip(("loss", "eval_loss"), losses, strict=True)
    ]
    log = tmp_path / "trainer_state.json"
    log.write_text(json.dumps({"log_history": rows}), encoding="utf-8")
    found = json.loads(run(log, "--json", "--out", tmp_path / "curves.html"))
    assert found["verdict"] == "overfitting"
    assert (found["epochs"], found["best_epoch"], found["wasted_epochs"]) == (2.5, 1, 1.5)
    assert (found["best_step"], found["validation_column"]) == (200, "eval_loss")


def test_the_constant_loss_decides_what_the_curves_cannot(tmp_path):
    log = write_csv(tmp_path / "log.csv", losses=([0.69] * 10, [0.7] * 10))
    assert "Verdict: inconclusive" in run(log)
    assert "Verdict: not-learning" in run(log, "--constant-loss", 0.693)


def test_a_run_that_diverged_at_once_has_no_best_epoch(tmp_path):
    log = write_csv(tmp_path / "log.csv", losses=(["nan"] * 3, ["nan"] * 3))
    found = json.loads(run(log, "--json", "--out", tmp_path / "curves.html"))
    assert (found["verdict"], found["best_epoch"], found["gap"]) == ("diverged", None, None)
    assert "Best epoch" not in run(log)


def test_names_stay_text_in_the_terminal_and_the_page(tmp_path):
    log = write_csv(tmp_path / "a&b.csv", header="epoch,[red]fit,held out")
    page = tmp_path / "curves.html"
    assert "'[red]fit'" in run(
        log, "--train", "[red]fit", "--validation", "held out", "--out", page
    )
    html = page.read_text(encoding="utf-8")
    assert "a&amp;b.csv" in html
    assert "Stop at the best epoch" in html


def test_out_cannot_overwrite_the_log(tmp_path):
    log = write_csv(tmp_path / "log.csv")
    before = log.read_bytes()
    with pytest.raises(SnugfitError, match=r"must end in \.html"):
        run(log, "--out", log)
    assert log.read_bytes() == before


@pytest.mark.parametrize("name", ["gone.csv", "gone.json"])
def test_a_missing_file_is_named(tmp_path, name):
    with pytest.raises(SnugfitError, match=name):
        run(tmp_path / name)
