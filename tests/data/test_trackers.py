"""Experiment trackers' logs must read as the same rows do from a CSV or JSON file.

PyTorch writes the event files. MLflow's layouts follow its source at version 3.19.
"""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from torch.utils.tensorboard import SummaryWriter

from snugfit import SnugfitError
from snugfit.data.logs.curves import read_logs
from snugfit.data.logs.entries import LogOptions

OVERFIT = [(at, 0.8**at, 0.5 + (at - 4) ** 2 / 64) for at in range(12)]
HEALTHY = [(at, 0.3 + 0.5**at, 0.35 + 0.5**at) for at in range(6)]
SITTINGS = {
    "one run": [OVERFIT],
    "two runs": [OVERFIT, HEALTHY],
    "a short run and a long one": [HEALTHY, OVERFIT],
    "resumed": [[(at, a, b + (at > 5)) for at, a, b in OVERFIT[:9]], OVERFIT[6:]],
    "counted anew": [OVERFIT[:8], [(at - 8, a, b) for at, a, b in OVERFIT[8:]]],
}


def read(path, **columns):
    (log,) = read_logs(path, LogOptions(**columns))[0].values()
    return log


def assert_is(log, rows):
    np.testing.assert_allclose(np.c_[log.train_loss, log.validation_loss], np.array(rows)[:, 1:])


def assert_same(log, other):
    assert [one.epoch for one in log.moments] == pytest.approx([one.epoch for one in other.moments])
    assert log.train_loss == pytest.approx(other.train_loss)
    assert log.validation_loss == pytest.approx(other.validation_loss)


def one_file(folder, rows, **options):
    with SummaryWriter(folder, **options) as writer:
        writer.add_text("notes", "hello")
        for step, train, validation in rows:
            for batch in range(2):  # A count of its own, which goes back in every epoch.
                writer.add_scalar("batch time", 0.1, batch)
            writer.add_scalar("Loss/train", train, step, new_style=True, double_precision=True)
            writer.add_scalar("Loss/val", validation, step, new_style=True, double_precision=True)


def one_curve_after_the_other(folder, rows):
    with SummaryWriter(folder) as writer:
        for side, tag in enumerate(["loss", "val_loss"], 1):
            for row in rows:
                writer.add_scalar(tag, row[side], row[0])


def add_scalars(folder, rows, tag="Loss", sides=("train", "val"), **options):
    with SummaryWriter(folder, **options) as writer:
        for step, *losses in rows:
            writer.add_scalars(tag, dict(zip(sides, losses, strict=True)), step)
            writer.add_scalars("Top1", {"train": 50, "val": 40}, step)
        writer.add_hparams({"lr": 0.1}, {"train_loss": 9, "val_loss": 9})


def pytorchs_tutorial(folder, rows):
    add_scalars(folder, rows, "Training vs. Validation Loss", ("Training", "Validation"))


def a_folder_for_each_side(folder, rows):
    with SummaryWriter(folder / "train") as train, SummaryWriter(folder / "validation") as held:
        for step, *losses in rows:
            held.add_scalar("evaluation_loss_vs_iterations", losses[1], 2 * step + 2)
            for writer, loss in zip((train, held), losses, strict=True):
                writer.add_scalar("epoch_loss", loss, step)


def mlflow_store(folder, rows):
    (folder / "metrics/train").mkdir(parents=True, exist_ok=True)
    (folder / "meta.yaml").touch()
    for side, key in enumerate(["train/loss", "val_loss"], 1):
        with (folder / "metrics" / key).open("a") as file:
            start = len((folder / "metrics" / key).read_text().splitlines())
            file.writelines(f"{at} {row[side]} {row[0]}\n" for at, row in enumerate(rows, start))


WRITERS = [
    *(one_file, one_curve_after_the_other, add_scalars, pytorchs_tutorial),
    *(a_folder_for_each_side, mlflow_store),
]


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("name", SITTINGS)
def test_restarts_are_read_as_in_a_csv(name, write, tmp_path):
    for rows in SITTINGS[name]:
        write(tmp_path / "run", rows)
    rows = [row for sitting in SITTINGS[name] for row in sitting]
    pd.DataFrame(rows, columns=["epoch", "loss", "val_loss"]).to_csv(tmp_path / "log.csv")
    log, table = read(tmp_path / "run"), read(tmp_path / "log.csv")
    assert_is(table, HEALTHY if name == "two runs" else OVERFIT)
    assert_same(log, table)
    assert log.notes[:-1] == table.notes  # The last says that there are steps but no epochs.


@pytest.mark.parametrize("write", WRITERS)
def test_the_runs_under_a_folder_are_kept_apart(write, tmp_path):
    runs = {"train": OVERFIT, "train2": HEALTHY, "test_run": OVERFIT[:5]}
    for name, rows in runs.items():
        write(tmp_path / name, rows)
    logs, notes = read_logs(tmp_path, LogOptions())
    assert (len(logs), notes) == (3, [])
    for name, rows in runs.items():
        assert logs[f"{tmp_path}/{name}"].validation_loss == pytest.approx([r[2] for r in rows])


def test_a_run_without_losses_is_named_and_the_rest_are_read(tmp_path):
    one_file(tmp_path / "whole", OVERFIT)
    with SummaryWriter(tmp_path / "crashed") as writer:
        writer.add_scalar("Loss/train", 1, 0)
    logs, (note,) = read_logs(tmp_path, LogOptions())
    assert [*logs] == [f"{tmp_path}/whole"]
    assert "Left out 'crashed'" in note
    assert "no validation loss in crashed" in note


def test_a_single_event_file_even_if_it_is_cut_short(tmp_path):
    one_file(tmp_path, [*OVERFIT, (12, 1, 1)])
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-5])
    assert_is(read(file), OVERFIT)
    file.write_bytes(b"These are no events.")
    with pytest.raises(SnugfitError, match="holds no losses"):
        read(file)


@pytest.mark.parametrize("write", [one_file, add_scalars])
@pytest.mark.parametrize("later", [[], OVERFIT[8:]])
def test_purge_step_voids_the_steps_from_there_on(write, later, tmp_path):
    write(tmp_path, OVERFIT[:6] + [(at, 9, 9) for at in range(6, 20)])
    write(tmp_path, later, purge_step=6)
    assert read(tmp_path).validation_loss == pytest.approx([r[2] for r in OVERFIT[:6] + later])


@pytest.mark.parametrize("name", ["one run", "two runs", "resumed", "counted anew"])
def test_training_by_step_and_validation_by_epoch(name, tmp_path):
    for rows in SITTINGS[name]:
        with SummaryWriter(tmp_path) as writer:
            for epoch, train, validation in rows:
                for batch in range(5):
                    writer.add_scalar("loss", train, 5 * epoch + batch)
                writer.add_scalar("val_loss", validation, epoch)
    log, rows = read(tmp_path), np.array(HEALTHY if name == "two runs" else OVERFIT)
    assert np.c_[log.train_loss, log.validation_loss] == pytest.approx(rows[:, 1:])
    assert log.moments[-1].step == SITTINGS[name][-1][-1][0]


def test_scalars_without_a_step(tmp_path):
    one_file(tmp_path, [(None, *losses) for _, *losses in OVERFIT])
    assert_is(read(tmp_path), OVERFIT)


def hugging_face(last_step, logs_last_step):
    """A trainer's `log_history`, closed by an evaluation of its best checkpoint."""
    history = []
    for at, train, validation in OVERFIT:
        history += [(10 * at + 10, {"loss": train}), (10 * at + 10, {"eval_loss": validation})]
    history += [(last_step, {"loss": 0.05})] * logs_last_step
    history += [(last_step, {"train_runtime": 9, "train_loss": 1}), (last_step, {"eval_loss": 0.5})]
    return [(step, logs | {"epoch": step / 10}) for step, logs in history]


def tagged(logs):
    """The names that Hugging Face's callbacks give to TensorBoard and Weights & Biases."""
    return {f"train/{k}".replace("train/eval_", "eval/"): value for k, value in logs.items()}


@pytest.mark.parametrize("ending", [(120, False), (125, False), (125, True)])
def test_hugging_faces_closing_evaluation_is_left_out_of_every_format(ending, tmp_path):
    history = hugging_face(*ending)
    (tmp_path / "state.json").write_text(json.dumps([{"step": s} | logs for s, logs in history]))
    with SummaryWriter(tmp_path / "events") as writer:
        for step, logs in history:
            for tag, value in tagged(logs).items():
                writer.add_scalar(tag, value, step)
    points = [(*one, s, at) for at, (s, logs) in enumerate(history) for one in logs.items()]
    download = pd.DataFrame(points, columns=["key", "value", "step", "timestamp"])
    download.sort_values("key").to_csv(tmp_path / "mlflow.csv", index=False)
    calls = [
        tagged(logs | {"global_step": s}) | {"_step": at} for at, (s, logs) in enumerate(history)
    ]
    wandb = pd.DataFrame(calls).drop(columns=["train/train_runtime", "train/train_loss"])
    wandb.to_csv(tmp_path / "wandb.csv")
    assert_is(state := read(tmp_path / "state.json"), OVERFIT)
    for name in ("events", "mlflow.csv", "wandb.csv"):
        assert_same(log := read(tmp_path / name), state)
        assert (log.notes, log.moments[4].step) == ((), 50)


@pytest.mark.parametrize(
    ("header", "line", "names"),
    [
        ("run_id,key,value,step,timestamp", "{0},{1},{2},{3},{3}", ["1", "2"]),
        (
            '"Run","Run ID","metric","step","timestamp","value"',
            '"fox","{0}","{1}","{3}","{3}","{2}"',
            ["fox (1)", "fox (2)"],
        ),
    ],
)
def test_mlflows_downloads(header, line, names, tmp_path):
    lines = [
        line.format(run, key, row[side], row[0])
        for side, key in enumerate(["train_loss", "val_loss"], 1)
        for run, rows in enumerate([OVERFIT, HEALTHY], 1)
        for row in rows
    ]
    (path := tmp_path / "metrics.csv").write_text("\n".join([header, *lines]))
    logs, _ = read_logs(path, LogOptions())
    for name, rows in zip(names, [OVERFIT, HEALTHY], strict=True):
        assert_is(logs[f"{path}/{name}"], rows)


def test_mlflows_database_without_its_deleted_runs(tmp_path):
    runs = {"run_uuid": ["a", "b"], "name": "fox", "lifecycle_stage": ["active", "deleted"]}
    values = [
        (run, key, row[side], 1000 + row[0], row[0], row[0] == 11)
        for run in "ab"
        for side, key in enumerate(["train_loss", "val_loss"], 1)
        for row in OVERFIT
    ]
    names = ["run_uuid", "key", "value", "timestamp", "step", "is_nan"]
    with closing(sqlite3.connect(path := tmp_path / "mlflow.db")) as database:
        with pytest.raises(SnugfitError, match="MLflow's database .no such table"):
            read(path)
        pd.DataFrame(runs).to_sql("runs", database)
        pd.DataFrame(values, columns=names).to_sql("metrics", database)
    assert_is(read(path), [*OVERFIT[:11], (11, np.nan, np.nan)])


def test_mlflows_store_at_any_depth_without_its_spare_copies(tmp_path):
    for folder in ("1/abc", "1/models/m-1", ".trash/2/def"):
        mlflow_store(tmp_path / folder, OVERFIT)
    for folder in ("", "1", "1/abc", "1/abc/metrics"):
        assert_is(read(tmp_path / folder), OVERFIT)


@pytest.mark.parametrize("axis", ["Step", "epoch", "trainer/global_step"])
def test_a_wandb_chart(axis, tmp_path):
    runs = {"calm-fox-3": OVERFIT, "lr - high": HEALTHY}
    chart = {
        f"{run} - {name}{end}": pd.Series([row[side] for row in rows])
        for run, rows in runs.items()
        for side, name in enumerate(["_step", "train/loss", "val/loss"])
        for end in ("", "__MIN", "__MAX")
        if side or axis != "Step"
    }
    pd.DataFrame(chart).to_csv(path := tmp_path / "export.csv", index_label=axis, quoting=1)
    logs, _ = read_logs(path, LogOptions())
    for run, rows in runs.items():
        assert_is(logs[f"{path}/{run}"], rows)
    assert_is(
        read(path, train="lr - high - train/loss", validation="lr - high - val/loss"), HEALTHY
    )


@pytest.mark.parametrize("name", SITTINGS)
def test_a_wandb_history_whose_step_counts_the_calls(name, tmp_path):
    calls = [
        {"epoch": row[0], key: row[side]}
        for rows in SITTINGS[name]
        for row in rows
        for side, key in enumerate(["train/loss", "val/loss"], 1)
    ]
    pd.DataFrame(calls).to_csv(tmp_path / "history.csv", index_label="_step")
    assert_is(read(tmp_path / "history.csv"), HEALTHY if name == "two runs" else OVERFIT)
