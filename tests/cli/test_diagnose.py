import json

import numpy as np
import polars as pl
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


def verdict_on(tmp_path, train, validation, **columns):
    pl.DataFrame({"loss": train, "val_loss": validation, **columns}).write_csv(tmp_path / "log.csv")
    return json.loads(run(tmp_path / "log.csv", "--json"))


FALL, JITTER = np.exp(-np.arange(30) / 4), np.random.default_rng(0).normal(0, 4e-4, (2, 30))


def test_a_run_that_recovers_from_infinity_is_judged_on_the_rest(tmp_path):
    validation = np.concatenate([[np.inf] * 3, (0.2 + FALL)[3:]])
    found = verdict_on(tmp_path, 0.18 + FALL, validation)
    assert (found["verdict"], found["best_epoch"]) == ("good-fit", 30)


def test_a_rise_in_the_last_few_epochs_is_reported(tmp_path):
    line = np.linspace(1.3, 0.6, 250)
    found = verdict_on(tmp_path, line + 0.1, line + 0.008 * (np.arange(250) - 240).clip(0))
    assert (found["verdict"], "rose" in found["reason"]) == ("overfitting", True)


@pytest.mark.parametrize("start", [0, 30, 1000])
def test_a_bad_start_is_no_sign_of_learning(start, tmp_path):
    train, validation = 0.25 + JITTER + np.outer([start, start / 200], FALL**6)
    assert verdict_on(tmp_path, train, validation)["verdict"] == "inconclusive"


@pytest.mark.parametrize("factor", [16, 1 / 16])
def test_losses_on_different_scales_have_no_gap(factor, tmp_path):
    found = verdict_on(tmp_path, factor * (0.08 + 0.62 * FALL), 0.55 + 0.25 * FALL)
    assert (found["verdict"], found["gap"]) == ("inconclusive", None)
    assert "different scales" in found["reason"]


@pytest.mark.parametrize(("accuracy", "verdict"), [(1.0, "good-fit"), (0.8, "overfitting")])
def test_the_logged_accuracy_is_weighed(accuracy, verdict, tmp_path):
    curves = 0.002 + 0.4 * FALL**2, 0.31 + 0.13 * FALL**2
    assert verdict_on(tmp_path, *curves, val_acc=[accuracy] * 30)["verdict"] == verdict


def test_a_short_hugging_face_run_has_a_best_epoch_without_a_training_loss(tmp_path):
    rows = [{"epoch": at, "step": 9 * at, "eval_loss": x} for at, x in enumerate(VALIDATION, 1)]
    (log := tmp_path / "trainer_state.json").write_text(json.dumps({"log_history": rows}))
    printed = run(log, "--out", tmp_path / "curves.html")
    assert "Best epoch: 4 of 10" in printed
    assert "logging_steps" in printed


def test_several_logs_are_ranked_and_overlaid(tmp_path):
    worse = write_csv(tmp_path / "worse.csv")
    better = write_csv(tmp_path / "better.csv", losses=(TRAIN, [x - 0.1 for x in VALIDATION]))
    found = json.loads(run(worse, better, "--json", "--out", tmp_path / "both.html"))
    assert [one["log"] for one in found["logs"]] == [str(better), str(worse)]
    assert "Validation loss by epoch" in (tmp_path / "both.html").read_text(encoding="utf-8")
    assert (printed := run(worse, better)).index("better") < printed.index("worse")


def test_the_runs_in_one_export_are_ranked_under_their_own_names(tmp_path):
    curves = {"fox - loss": TRAIN, "fox - val_loss": VALIDATION, "elk - loss": TRAIN}
    curves |= {"owl - loss": TRAIN, "owl - val_loss": TRAIN}
    chart = {name + end: own for name, own in curves.items() for end in ("", "__MIN", "__MAX")}
    pl.DataFrame({"Step": range(10), **chart}).write_csv(log := tmp_path / "chart.csv")
    found = json.loads(run(log, "--json"))
    assert [one["log"] for one in found["logs"]] == [f"{log}/owl", f"{log}/fox"]
    assert "Left out 'elk'" in found["notes"][0]
    printed = run(log)
    assert str(tmp_path) not in printed
    assert found["notes"][0] in printed
    assert "Stop at epoch 4 of 10 (step 3 in the log)" in printed
