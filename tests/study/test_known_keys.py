"""A model with a key serves both new entities and those that come back."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
from support import quick_fit

import snugfit
from snugfit.data.split import load_split
from snugfit.report.wording.quality import headline

LEVELS = np.random.default_rng(0).normal(0, 3, 120)


def sales(seed, first=0, rows=900, as_text=True):
    """Each of 60 shops has a level and a slope that no other column tells."""
    generator = np.random.default_rng(seed)
    shop, x = first + generator.integers(0, 60, rows), generator.normal(size=rows)
    y = LEVELS[shop] * (1 + 0.2 * x) + 2 * x + generator.normal(0, 0.3, rows)
    names = np.char.add("s", shop.astype(str)) if as_text else 10_007 * shop % 90_001
    return pl.DataFrame({"shop": names, "x": x, "y": y})


def error(model, rows):
    return float(np.mean((model.predict(rows) - rows["y"].to_numpy()) ** 2))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("shops")
    quick_fit(sales(0), "y", out=path, set={"epochs": 30}).test()
    return path


@pytest.mark.filterwarnings("error")
def test_each_figure_holds_for_its_own_kind_of_row(folder):
    study = snugfit.load(folder)
    (known,) = study.record.second_figures
    for figure in (known, study.record.test.known_values):
        assert figure.loss.low / 2 < error(study.model, sales(1)) < figure.loss.high < 1
    new = study.record.chosen.validation_loss
    assert new.low < error(study.model, sales(1, first=60)) < new.high
    assert headline(study.record).startswith("For a 'shop' that it has not seen")


@pytest.mark.parametrize("as_text", [True, False])
def test_known_keys_are_served_as_well_as_with_independent_rows(as_text):
    data, new = sales(0, as_text=as_text), sales(1, as_text=as_text)
    own, independent = (
        quick_fit(data, "y", set={"epochs": 30}, independent=flag) for flag in (False, True)
    )
    assert own.record.split.group == ["shop"]
    assert error(own.model, new) < 1.3 * error(independent.model, new)


def test_the_test_rows_change_no_prediction(folder, tmp_path):
    split = load_split(folder / "split.safetensors")
    data = sales(0)
    assert not set(data["shop"][split.test]) & set(data["shop"][split.pool])
    data[split.test, "y"] = data["y"][split.test] + 0.5
    again = quick_fit(data, "y", out=tmp_path, set={"epochs": 30})
    rows = pl.concat([sales(1), sales(1, first=60)])
    np.testing.assert_array_equal(
        again.model.predict(rows), snugfit.load(folder).model.predict(rows)
    )


def test_every_way_to_predict_routes_alike(folder, tmp_path):
    model = snugfit.load(folder).model
    rows = pl.concat([sales(1, rows=40), sales(1, 60, 40)]).sample(80, shuffle=True, seed=0)
    expected = model.predict(rows)
    np.testing.assert_allclose(
        [model.predict(row)[0] for row in rows.to_dicts()], expected, atol=1e-4
    )
    np.testing.assert_allclose(model.explain(rows).sum_horizontal(), expected, atol=1e-4)
    model.export(tmp_path / "model.onnx")
    feed = {"shop": rows["shop"].to_numpy(), "x": rows["x"].to_numpy()}
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feed)
    np.testing.assert_allclose(exported, expected, atol=1e-4)
    widths = np.ptp(model.predict_interval(rows), axis=1)
    is_known = rows["shop"].is_in(sales(0)["shop"].implode()).to_numpy()
    assert 3 * widths[is_known].mean() < widths[~is_known].mean()


@pytest.mark.parametrize("first", [0, 60])
def test_supplied_files_of_known_or_new_keys_cost_the_model_nothing(first):
    files = {"validation": sales(2, first, 200), "test": sales(3, 0, 200)}
    study = quick_fit(sales(0), "y", set={"epochs": 30}, **files)
    assert max(error(study.model, sales(1)), study.test()["loss"]) < 1
    assert "has not seen" not in headline(study.record)


def test_a_refit_trains_both_blends_again():
    study = quick_fit(sales(0), "y", set={"epochs": 30})
    study.test()
    refitted, rows = study.refit(progress=False), sales(1)
    assert error(refitted, rows) < 1
    assert not np.allclose(refitted.predict(rows), study.tested_model.predict(rows))


def test_a_key_may_be_the_only_column():
    study = quick_fit(sales(0).drop("x"), "y", vary=None, effort="quick", set={})
    assert not study.record.beats_constant
    assert error(study.model, sales(1)) < 0.5 * sales(1)["y"].var()
