"""The calendar's categories and the held trend: what they mean, and that validation picks them."""

from calendar import monthrange
from datetime import date, timedelta

import numpy as np
import onnxruntime
import polars as pl
import pytest
from support import quick_fit

import snugfit
from snugfit.data.columns.date import Date
from snugfit.data.encoding import learn_encoder

pytestmark = pytest.mark.filterwarnings("ignore::snugfit.SnugfitWarning")
THANKSGIVING, THURSDAY_BEFORE = date(2031, 11, 27), date(2031, 11, 20)


def days(first, count):
    return [first + timedelta(at) for at in range(count)]


def daily(level, years=8):
    """A row a day, whose target is `level(day, years so far)` and a little noise."""
    when = days(date(2010, 1, 1), 365 * years)
    noise = np.random.default_rng(0).normal(0, 0.1, len(when))
    return pl.DataFrame(
        {"when": when, "y": [level(d, at / 365) for at, d in enumerate(when)] + noise}
    )


def date_of(study):
    return study.model.reader.features.inputs[0]


def test_days_share_a_category_just_when_the_calendar_says_so():
    # 1900 and 2100 have no leap day, and 2000 has.
    dates = [day for year in (1896, 1965, 1996, 2096) for day in days(date(year, 1, 1), 3_000)]
    moments = np.array([[(day - date(1970, 1, 1)).days + 0.9 for day in dates]])
    meanings = [
        [(day.month, day.day) for day in dates],
        [(day.month, day.weekday(), (day.day - 1) // 7) for day in dates],
        [
            (day.month, day.weekday()) if day.day + 7 > monthrange(day.year, day.month)[1] else None
            for day in dates
        ],
    ]
    found = Date("when", has_calendar=True).derived(moments)[-3:]
    for codes, meant in zip(found.tolist(), meanings, strict=True):
        assert len(set(zip(codes, meant, strict=True))) == len(set(codes)) == len(set(meant))
        assert min(codes) == 0


def test_a_held_number_stops_at_its_highest_training_value():
    trained = np.arange(100.0)[:, None].repeat(2, axis=1)
    encoder = learn_encoder(trained, np.zeros(2, bool), "plain", held=[1])
    last, later = encoder.encode(np.array([[99.0, 99.0], [120.0, 120.0]]))
    assert later[0] > last[0]
    assert later[1] == last[1]


@pytest.fixture(scope="module")
def holidays(tmp_path_factory):
    def level(day, _):
        is_thanksgiving = (day.month, day.weekday(), (day.day - 1) // 7) == (11, 3, 3)
        return 10 - 5 * (is_thanksgiving or (day.month, day.day) == (12, 25))

    table = daily(level, years=16)
    folder = tmp_path_factory.mktemp("holidays")
    return table, quick_fit(table, "y", time="when", folds=2, out=folder), folder


def test_holidays_are_learned_and_every_way_to_predict_agrees(holidays, tmp_path):
    _, study, folder = holidays
    assert "calendar" in study.summary()["data"]["columns"][0]["treatment"]
    model = snugfit.load(folder / "model.safetensors")
    holiday, usual = model.predict(pl.DataFrame({"when": [THANKSGIVING, THURSDAY_BEFORE]}))
    assert holiday < usual - 2

    texts = [f"{day} 18:30" for day in days(date(2031, 1, 1), 800)] + [""]
    expected = model.predict(pl.DataFrame({"when": texts}))
    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (exported,) = session.run(None, {"when": np.array(texts, object)})
    for found in (exported, model.predict([{"when": text} for text in texts])):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    shares = model.explain({"when": THANKSGIVING}).row(0)
    assert sum(shares) == pytest.approx(holiday, abs=1e-4)


def test_encode_and_a_refit_keep_what_the_study_decided(holidays):
    table, study, folder = holidays
    dataset = study._dataset
    _, fold = dataset.prepare(dataset.split.folds[0])
    encoded = snugfit.encode(table, "y", time="when", folds=2)[0]
    np.testing.assert_array_equal(encoded.train[0], np.asarray(fold.train.inputs))
    study = snugfit.load(folder)
    study.test()
    holiday, usual = study.refit(progress=False).predict({"when": [THANKSGIVING, THURSDAY_BEFORE]})
    assert holiday < usual - 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dip", [0, 8])
def test_a_wandering_level_neither_hides_holidays_nor_makes_them_up(seed, dip):
    walk = np.random.default_rng(seed).normal(0, 0.05, 365 * 8 + 1).cumsum()
    table = daily(lambda day, years: walk[round(years * 365)] - dip * (day.day == day.month < 7))
    assert date_of(quick_fit(table, "y", time="when")).has_calendar == bool(dip)


def test_a_trend_goes_on_unless_the_validation_rows_show_it_turning():
    def fitted(level):
        return date_of(quick_fit(daily(level, years=4), "y", time="when", folds=1))

    growing = fitted(lambda _, years: years)
    assert not growing.is_held
    assert not growing.has_calendar
    assert fitted(lambda _, years: -abs(years - 2.56)).is_held
