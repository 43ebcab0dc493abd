import errno
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import command, loans, notices, quick_fit, same_model

import snugfit
from snugfit import SnugfitError
from snugfit.data.split import load_split
from snugfit.records.storage import FORMAT
from snugfit.study.store.folder import Folder


def sealed(folder):
    return load_split(folder / "split.safetensors").test.tolist()


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def run_files(folder):
    return {file.name: file.stat().st_ino for file in folder.glob("runs/*.safetensors")}


def test_a_loaded_study_is_the_same_and_is_tested_once(tmp_path):
    study = quick_fit(loans(), out=tmp_path)
    loaded = snugfit.load(tmp_path)
    assert loaded.summary() == study.summary()
    result = loaded.test()
    assert result == quick_fit(loans()).test()
    (tmp_path / "table.parquet").write_bytes(b"")
    assert snugfit.load(tmp_path).test() == study.test() == result
    assert quick_fit(loans(), out=tmp_path).summary()["test"] == result


def test_out_of_fold_predictions_give_the_validation_loss(tmp_path):
    study = quick_fit(loans(), "loss", out=tmp_path)
    stored = pl.read_parquet(tmp_path / "out_of_fold.parquet")
    errors = stored["prediction"] - loans()["loss"][stored["row"]]
    assert (errors**2).mean() == pytest.approx(study.record.chosen.validation_loss.estimate)
    assert sorted([*stored["row"], *sealed(tmp_path)]) == list(range(300))


@settings(max_examples=8)
@given(
    st.sampled_from(["default", "loss"]),
    st.sets(st.sampled_from(["income", "home", "debt", "insured", "opened"]), min_size=1),
    st.integers(0, 99),
)
def test_the_model_file_alone_gives_the_same_predictions(tmp_path_factory, target, columns, seed):
    folder, rows = tmp_path_factory.mktemp("study"), loans(120, seed)
    study = quick_fit(
        rows.select(*sorted(columns), target), target, out=folder, vary=None, effort="quick"
    )
    model = snugfit.load(folder / "model.safetensors")
    np.testing.assert_array_equal(model.predict(rows), study.model.predict(rows))


def test_the_model_file_does_not_grow_with_the_rows(tmp_path):
    for rows in (300, 6000):
        quick_fit(loans(rows), out=tmp_path / str(rows))
    small, large = (
        (tmp_path / name / "model.safetensors").stat().st_size for name in ("300", "6000")
    )
    assert large < 1.02 * small


def test_changed_options_set_the_study_aside_and_keep_its_test_rows(tmp_path):
    first = quick_fit(loans(), out=tmp_path)
    assert not first.test()["opened_before"]
    second = quick_fit(loans(), out=tmp_path, seed=1, test_fraction=0.4, ignore="debt")
    assert sealed(tmp_path) == sealed(tmp_path / "earlier" / "1")
    assert "test-rows-kept" in notices(second)
    assert snugfit.load(tmp_path / "earlier" / "1").test() == first.test()
    assert quick_fit(loans(), out=tmp_path, seed=2).test()["opened_before"]
    with pytest.raises(SnugfitError, match="now holds another study"):
        second.test()


def test_changed_data_is_noticed(tmp_path):
    data = loans()
    quick_fit(data, out=tmp_path)
    data[3, "income"] += 1
    assert same_model(quick_fit(data, out=tmp_path).model, quick_fit(data).model)
    assert (tmp_path / "earlier" / "1" / "model.safetensors").exists()


def test_earlier_test_rows_that_would_split_groups_are_drawn_again(tmp_path):
    data = loans().with_columns(patient=pl.int_range(300) % 50)
    quick_fit(data, out=tmp_path)
    assert "test-rows-new" in notices(quick_fit(data, out=tmp_path, group="patient"))
    assert data["patient"][sealed(tmp_path)].n_unique() == 10


def test_an_interrupted_setting_aside_is_completed(tmp_path):
    first = quick_fit(loans(), out=tmp_path)
    first.test()
    (tmp_path / "earlier" / "1").mkdir(parents=True)
    (tmp_path / "summary.json").rename(tmp_path / "earlier" / "1" / "summary.json")
    assert quick_fit(loans(), out=tmp_path).test()["opened_before"]
    assert same_model(snugfit.load(tmp_path / "earlier" / "1").model, first.model)


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(SnugfitError, match="holds 'report.html'"):
        quick_fit(loans(), out=tmp_path)
    assert contents(tmp_path) == {tmp_path / "report.html": b"mine"}


def test_two_processes_cannot_write_one_folder(tmp_path):
    quick_fit(loans(), out=tmp_path)
    with Folder(tmp_path).locked():
        second = command("test", tmp_path)
    assert second.returncode == 2
    assert "Another snugfit is working" in second.stderr


@pytest.mark.parametrize("writes_that_fit", [0, 1, 2, 3, 7, 14, 15, 16, 17])
def test_after_a_full_disk_the_same_fit_resumes(writes_that_fit, tmp_path, monkeypatch):
    room = iter(range(writes_that_fit))

    def replace(source, target):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        os.rename(source, target)  # noqa: PTH104

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        with pytest.raises(SnugfitError, match="No space left on device"):
            quick_fit(loans(), out=tmp_path)
    finished = run_files(tmp_path)
    assert same_model(quick_fit(loans(), out=tmp_path, jobs=1).model, quick_fit(loans()).model)
    assert finished.items() <= run_files(tmp_path).items()
    assert not (tmp_path / "earlier").exists()


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_after_a_signal_the_same_command_resumes_to_the_same_result(name, tmp_path):
    loans().drop("loss").write_csv(data := tmp_path / "loans.csv")
    words = [
        "fit",
        data,
        "--target=default",
        "--set=epochs=500",
        "--vary=l2=0.1,0.01",
        "--out",
        tmp_path / "s",
    ]
    line = [sys.executable, "-m", "snugfit", *words, "--jobs=1"]
    # A shell starts background jobs with Ctrl-C ignored, which children would inherit.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        while not run_files(tmp_path / "s") and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.communicate()[1]
    finished = run_files(tmp_path / "s")
    assert 0 < len(finished) < 15
    with pytest.raises(SnugfitError, match="unfinished"):
        snugfit.load(tmp_path / "s")
    assert command(*words).returncode == 0
    assert finished.items() <= run_files(tmp_path / "s").items()
    whole = quick_fit(data, set={"epochs": 500}, vary={"l2": [0.1, 0.01]})
    resumed = snugfit.load(tmp_path / "s")
    assert same_model(resumed.model, whole.model)
    assert resumed.record.runs == whole.record.runs


def test_a_damaged_run_is_made_again(tmp_path):
    study = quick_fit(loans(), out=tmp_path)
    next(tmp_path.glob("runs/*")).write_bytes(b"ruined")
    assert quick_fit(loans(), out=tmp_path).summary() == study.summary()


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:-1] + b"?"], ids=["cut", "changed"]
)
@pytest.mark.parametrize(
    "name",
    [
        "snugfit.json",
        "plan.json",
        "summary.json",
        "model.safetensors",
        "split.safetensors",
        "table.parquet",
    ],
)
def test_a_damaged_file_is_named(name, damage, tmp_path):
    quick_fit(loans(), out=tmp_path)
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(SnugfitError, match=f"{name} is missing, damaged"):
        snugfit.load(tmp_path).test()


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    quick_fit(loans(), out=tmp_path)
    (tmp_path / "snugfit.json").write_text('{"format": 9}')
    model = tmp_path / "model.safetensors"
    model.write_bytes(model.read_bytes().replace(b'"format":"%d"' % FORMAT, b'"format":"9"'))
    for attempt in (
        lambda: snugfit.load(tmp_path),
        lambda: snugfit.load(model),
        lambda: quick_fit(loans(), out=tmp_path),
    ):
        with pytest.raises(SnugfitError, match="format 9.*Upgrade"):
            attempt()


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.select(reversed(data.columns)),
        lambda data: data.with_columns(pl.col("default") + "!"),
    ],
    ids=["column order", "class names"],
)
def test_the_same_values_in_another_form_are_another_study(change, tmp_path):
    quick_fit(loans(), out=tmp_path).test()
    found, expected = quick_fit(change(loans()), out=tmp_path), quick_fit(change(loans()))
    assert same_model(found.model, expected.model)
    assert found.model.classes == expected.model.classes


def test_a_study_loaded_earlier_does_not_undo_a_refit(tmp_path):
    stale = quick_fit(loans(), out=tmp_path)
    other = snugfit.load(tmp_path)
    result, refitted = other.test(), other.refit(progress=False)
    assert stale.test() == result
    assert same_model(snugfit.load(tmp_path).model, refitted)


def test_the_test_rows_stay_sealed_in_a_file_that_is_sorted_and_added_to(tmp_path):
    quick_fit(loans(), out=tmp_path)
    before, grown = loans()[sealed(tmp_path)], pl.concat([loans(), loans(20, 1)]).sort("income")
    assert "test-rows-kept" in notices(quick_fit(grown, out=tmp_path))
    assert grown[sealed(tmp_path)].equals(before.sort("income"))
    assert "test-rows-kept" not in notices(quick_fit(loans(seed=2), out=tmp_path))


@pytest.mark.parametrize("tested", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        *("table.parquet", "split.safetensors", "model.safetensors", "summary.json", "plan.json"),
        *("checksums.json", "snugfit.json"),
    ],
)
def test_damage_changes_no_result_and_fit_mends_it(name, tested, tmp_path):
    expected, study = quick_fit(loans()).test()["loss"], quick_fit(loans(), out=tmp_path)
    if tested:
        study.test()
    content = bytearray((tmp_path / name).read_bytes())
    content[len(content) // 4 : len(content) // 4 + 8] = b"12345678"
    (tmp_path / name).write_bytes(content)
    with suppress(SnugfitError):
        assert snugfit.load(tmp_path).test()["loss"] == pytest.approx(expected)
    quick_fit(loans(), out=tmp_path)
    assert snugfit.load(tmp_path).test()["loss"] == pytest.approx(expected)
    assert snugfit.load(tmp_path).refit(progress=False).predict(loans()).shape == (300,)


def test_many_classes_leave_little_on_disk_and_resume_alike(tmp_path, monkeypatch):
    y = np.arange(3000) % 300
    X = np.column_stack([np.sin(y), np.cos(y)]) + np.random.default_rng(0).normal(0, 0.1, (3000, 2))
    options = {"set": {"epochs": 2, "hidden": (4,)}, "vary": {"patience": [1]}, "folds": 2}
    first = quick_fit(X, y, out=tmp_path, **options)
    assert sum(file.stat().st_size for file in tmp_path.glob("runs/*")) < 2400 * 300 * 3
    assert (tmp_path / "out_of_fold.parquet").stat().st_size < 100_000
    monkeypatch.setattr("snugfit.study.store.folder._LARGE_RUNS", 0)
    for _ in range(2):
        assert quick_fit(X, y, out=tmp_path, **options).record.runs == first.record.runs
        assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("name", ["checksums.json", "model-refit.safetensors"])
def test_a_tested_study_outlives_damage_to_what_its_result_does_not_rest_on(name, tmp_path):
    study = quick_fit(loans(), out=tmp_path)
    result = study.test()
    study.refit(progress=False)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:30])
    again = quick_fit(loans(), out=tmp_path)
    assert (again.test(), (tmp_path / "earlier").exists()) == (result, False)
    assert same_model(again.refit(progress=False), study.model)
    assert b"table.parquet" in (tmp_path / "checksums.json").read_bytes()
