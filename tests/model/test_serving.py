"""Every way to hand over rows gives what the networks give one by one, wherever it is called."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from onnx.reference import ReferenceEvaluator
from support import PROJECT, command, loans, quick_fit

import snugfit

pytestmark = pytest.mark.filterwarnings("ignore::snugfit.SnugfitWarning")


def answers(model, rows):
    return model.predict_proba(rows) if model.classes else model.predict(rows)


def as_onnx_inputs(session, rows):
    return {
        one.name: rows[one.name].cast(pl.String).fill_null("").to_numpy()
        if one.type == "tensor(string)"
        else rows[one.name].cast(pl.Float64).to_numpy()
        for one in session.get_inputs()
    }


@pytest.mark.parametrize("encoding", ["plain", "bins", "whitened"])
@pytest.mark.parametrize("work_for_engine", [1, 10**12])
def test_the_stack_and_the_engine_give_what_the_networks_give_one_by_one(
    study, fresh, encoding, work_for_engine, monkeypatch
):
    """With networks of random weights, so that every input counts."""
    from snugfit.records.network import Network

    monkeypatch.setattr("snugfit.model.ensemble._WORK_FOR_ENGINE", work_for_engine)
    monkeypatch.setattr("snugfit.model.ensemble._LEAST_ROWS_AT_ONCE", 70)
    dataset, generator, members = study._dataset, np.random.default_rng(0), []
    for at, rows in enumerate(dataset.split.folds):
        preprocessor, fold = dataset.prepare(rows, encoding, at)
        shapes = (fold.train.inputs.shape[1], 5), (5, dataset.task.outputs)
        layers = [(generator.normal(0, 0.3, s).astype("f4"), np.ones(s[1], "f4")) for s in shapes]
        like = study.model.ensemble.members[0]
        own = {"recipe": snugfit.Recipe(hidden=(5,), activation="silu"), "share": 0.2}
        members.append(
            replace(like, preprocessor=preprocessor, fitted=Network(layers, "silu"), **own)
        )
    theirs = [replace(one, share=one.share / 2) for one in study.model.ensemble.members]
    ensemble = replace(study.model.ensemble, members=members + theirs)
    ((inputs, *_),) = study.model.reader.batches(
        fresh, snugfit.data.read.schema.ReadOptions(), print
    )
    np.testing.assert_allclose(
        ensemble.predictions(inputs), ensemble.member_by_member(inputs), atol=2e-5
    )


def test_dicts_arrays_and_small_frames_predict_as_a_table_does(study, fresh):
    model, expected = study.model, answers(study.model, fresh)
    texts = fresh.cast(pl.String).with_columns(pl.col("town").str.to_uppercase() + " ")
    array = np.array(fresh.select(model.reader.positional).rows(), object)
    columns = {name: fresh[name].to_numpy() for name in fresh.columns}
    for rows in (
        fresh.to_dicts(),
        texts.to_dicts(),
        fresh.to_pandas().to_dict("records"),
        array,
        columns,
    ):
        assert model.reader._plain_rows.read(rows) is not None
        np.testing.assert_allclose(answers(model, rows), expected, atol=1e-5)
    for rows in (fresh[:20], fresh[:20].to_pandas(), fresh[:20].to_dict(as_series=False)):
        np.testing.assert_allclose(answers(model, rows), expected[:20], atol=1e-5)
    row = fresh.row(19, named=True)
    loud = {name.upper(): value for name, value in row.items()} | {"INCOME": f"${row['income']}"}
    for one in (row, loud):
        np.testing.assert_allclose(answers(model, one), expected[19:20], atol=1e-5)


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_pandas_text_of_any_dtype_predicts_as_in_polars(study, fresh, dtype):
    rows = fresh.to_pandas().astype(dict.fromkeys(["town", "postcode"], dtype))
    np.testing.assert_array_equal(answers(study.model, rows), answers(study.model, fresh))


def test_infinite_cells_are_counted_once_over_all_blocks(study, fresh, monkeypatch):
    monkeypatch.setattr("snugfit.data.read.cells.BLOCK_CELLS", 1)
    rows = pl.concat([fresh] * 3).with_columns(income=pl.lit(np.inf))
    with pytest.warns(snugfit.SnugfitWarning) as caught:
        study.model.predict(rows)
    (told,) = [str(one.message) for one in caught if "infinite" in str(one.message)]
    assert "600 infinite values" in told


def test_a_dict_gets_the_same_warnings_and_refusals_as_a_table(study, fresh):
    row = fresh.row(19, named=True)
    with pytest.warns(snugfit.SnugfitWarning, match="'town' has, in 1 row"):
        study.model.predict(row | {"town": "Nowhere"})
    with pytest.raises(snugfit.SnugfitError, match="'income'.*must hold numbers.*'lots'"):
        study.model.predict(row | {"income": "lots"})
    del row["income"]
    with pytest.raises(snugfit.SnugfitError, match="no column 'income'"):
        study.model.predict(row)


def test_many_threads_and_many_rows_agree(study, fresh):
    expected = answers(study.model, fresh)
    with ThreadPoolExecutor(8) as pool:
        found = np.concatenate(list(pool.map(lambda r: answers(study.model, r), fresh.to_dicts())))
    np.testing.assert_allclose(found, expected, atol=1e-5)
    many = answers(study.model, pl.concat([fresh] * 110))
    np.testing.assert_allclose(many, np.concatenate([expected] * 110), atol=1e-5)


FORK = """
import multiprocessing, numpy as np, polars as pl, snugfit, warnings
warnings.simplefilter("ignore")
model, rows = snugfit.load("model.safetensors"), pl.read_csv("rows.csv")
study = snugfit.load(".")
expected, dicts = model.predict(rows), rows.to_dicts()
array = np.array([list(row.values()) for row in dicts], object)

def work(_):
    again = snugfit.load("model.safetensors")
    found = [model.predict(dicts), model.predict(array), again.predict(dicts)]
    assert np.allclose(found, expected, atol=1e-4)
    assert model.predict_interval(dicts[0]).shape == (1, 2)
    errors = []
    for call in (lambda: model.predict("rows.csv"), study.test, lambda: snugfit.load(".").test()):
        try:
            call()
        except snugfit.SnugfitError as error:
            errors.append(str(error))
    return errors

print(multiprocessing.get_context("fork").Pool(1).map_async(work, [0]).get(60))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks by default.")
def test_a_forked_process_predicts_from_dicts_and_arrays_and_refuses_the_rest(tmp_path):
    notes = pl.Series([f"called {at % 7} times about bill {at}" for at in range(300)])
    data = loans().drop("default").with_columns(note=notes)
    quick_fit(data, "loss", out=tmp_path)
    data.drop("loss").with_columns(home=pl.lit("boat")).write_csv(tmp_path / "rows.csv")
    done = subprocess.run(
        [sys.executable, "-c", FORK], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.count('get_context("spawn")') == 3, done.stderr


def test_onnxruntime_alone_predicts_from_raw_columns(study, fresh, tmp_path):
    study.model.export(path := tmp_path / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    reference = ReferenceEvaluator(str(path))
    for runtime, rows in ((session, fresh), (session, fresh[9:10]), (reference, fresh[:20])):
        prediction, *probabilities = runtime.run(None, as_onnx_inputs(session, rows))
        np.testing.assert_allclose(
            [prediction, *probabilities][-1], answers(study.model, rows), atol=1e-4
        )
        assert not probabilities or list(prediction) == list(study.model.predict(rows))
    assert not any(map(len, session.run(None, as_onnx_inputs(session, fresh[:0]))))


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("default", {"cost": {"yes": 5}}),
        ("insured", {"single": True}),
        ("loss", {"log_target": True}),
        ("loss", {"set": {"loss": "poisson", "epochs": 5, "activation": "sigmoid"}}),
    ],
)
def test_an_export_keeps_the_cutoff_the_labels_and_the_units(target, options, tmp_path):
    model, rows = quick_fit(loans(), target, **options).model, loans(seed=1)
    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (found,) = session.run(["prediction"], as_onnx_inputs(session, rows))
    assert found.tolist() == pytest.approx(model.predict(rows).tolist(), abs=1e-4)


def test_free_text_and_other_names_are_refused_before_writing(tmp_path):
    notes = pl.Series([f"called {at % 7} times about bill {at}" for at in range(300)])
    model = quick_fit(loans().with_columns(note=notes)).model
    for name, message in (("model.onnx", "'note' as free text"), ("loans.csv", "end in .onnx")):
        with pytest.raises(snugfit.SnugfitError, match=message):
            model.export(tmp_path / name)
    assert not list(tmp_path.iterdir())


CLIENT = """
import json, sys, threading
from urllib.request import urlopen
threading.Thread(target=server.serve_forever, daemon=True).start()
with urlopen(f"http://127.0.0.1:{server.server_port}", sys.argv[1].encode()) as reply:
    print(json.load(reply)["probabilities"][0][1])
assert "snugfit" not in sys.modules
"""


def test_the_manuals_service_answers(tmp_path):
    model = quick_fit(loans(), out=tmp_path / "loans").model
    assert command("export", "loans", "--out", "model.onnx", cwd=tmp_path).returncode == 0
    page = (PROJECT / "docs" / "serving.md").read_text()
    service = next(
        code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "http" in code
    )
    service = service.replace("server.serve_forever()", "").replace("8000", "0")
    row = loans(1, seed=3).drop("default", "loss").with_columns(debt=None)
    line = [sys.executable, "-c", service + CLIENT, row.write_json()]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == pytest.approx(model.predict_proba(row)[0, 1], abs=1e-4)


def test_an_export_refuses_a_date_in_another_form(tmp_path):
    quick_fit(loans()).model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    inputs = as_onnx_inputs(session, loans(1)) | {"opened": np.array(["26.01.2024"], object)}
    with pytest.raises(Exception, match="opened must be a date such as 2024-01-31"):
        session.run(None, inputs)


def test_reasons_for_two_classes_are_about_the_rarer_whatever_is_predicted(tmp_path):
    model = quick_fit(loans(), out=tmp_path / "study").model
    loans(40, seed=1).write_csv(tmp_path / "new.csv")
    done = command("predict", "study", "new.csv", "--explain=1", cwd=tmp_path)
    rarer = loans()["default"].value_counts(sort=True)["default"][-1]
    assert repr(rarer) in done.stderr
    scored, shares = (
        pl.read_csv(tmp_path / "new-scored.csv"),
        model.explain(loans(40, seed=1), rarer),
    )
    assert scored["prediction"].n_unique() == 2
    expected = [shares[name][at] for at, name in enumerate(scored["reason_1"])]
    assert scored["reason_1_share"].to_list() == pytest.approx(expected, abs=1e-5)
