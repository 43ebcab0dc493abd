"""The recommendation: its figures, its repeats, its words, and the verdicts that go with it."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
from support import loans, quick_fit

import snugfit
from snugfit import Recipe
from snugfit.data.split import load_split
from snugfit.records.summary import Interval
from snugfit.report import terminal
from snugfit.report.pages import study_page
from snugfit.report.sections.effects import effects_section
from snugfit.report.sections.sweeps import strengths_section
from snugfit.report.wording.advice import advice
from snugfit.report.wording.findings import what_was_chosen, would_more_rows_help
from snugfit.report.wording.units import in_target_units
from snugfit.study.findings import verdicts
from snugfit.study.trials import Candidate

OVERFITS = {"hidden": (32,), "epochs": 60, "lr": 0.02}


def noisy_line(rows, seed):
    X = np.random.default_rng(seed).normal(size=(rows, 30))
    return X, X[:, :3].sum(axis=1) + np.random.default_rng(seed + 1).normal(size=rows)


@pytest.fixture(scope="module")
def record():
    return quick_fit(noisy_line(300, 0), None, vary=None, set=OVERFITS).record


def test_the_advised_gain_is_what_new_rows_show(record):
    found, (X, y) = record.recommendation, noisy_line(3000, 2)
    recipes = [found.recipe, replace(record.base, patience=60)]
    errors = [
        [
            np.mean((run.predict(fold.transform(X)) * fold.scale + fold.centre - y) ** 2)
            for run in snugfit.train(recipes, fold.train, fold.validation, task="regression")
        ]
        for fold in snugfit.encode(noisy_line(300, 0))
    ]
    advised, stopped = np.mean(errors, axis=0)
    assert (found.finding, found.against) == ("helped", "early stopping")
    assert found.change.low < (advised / stopped - 1) * found.reference < found.change.high
    for name, (low, high) in found.strengths.items():
        assert low <= getattr(found.recipe, name) <= high


def test_the_answer_follows_how_good_the_model_is_and_speaks_in_shares(record, capsys):
    found = replace(
        record.recommendation,
        recipe=replace(record.base, weight_decay=2.3),
        change=Interval(-19.0, -36.0, -1.99),
        reference=100.0,
        strengths={"weight_decay": (1.0, 5.0)},
        stopping=replace(
            record.recommendation.stopping, change=Interval(-51.0, -60.0, -40.0), reference=100.0
        ),
    )
    shown = replace(record, recommendation=found)
    lines = [
        "Stopping early cuts its RMSE by 30%.",
        "Weight decay 2.3 cuts another 10% (1.0% to 20%), and anything from 1 to 5 does about "
        "as well.",
    ]
    terminal.show(*terminal.results(shown))
    assert "\n".join(["Advice", "The plain network overfit.", *lines]) in capsys.readouterr().out
    page = study_page(shown)
    assert page.index("</h1>") < page.index("</p><p>".join(lines)) < page.index("How good")
    assert effects_section(shown).blocks[1].headings[-1] == "interval"  # It covers 90%, not 95%.

    unsettled = replace(
        found, finding="no detectable difference", change=Interval(-19.0, -36, 21), detectable=36.0
    )
    assert advice(in_target_units(replace(record, recommendation=unsettled)))[-2:] == [
        "The best guess is weight decay 2.3, for a gain of 10% (-10% to 20%).",
        "These rows could have shown a gain of about 20%.",
    ]


def test_a_sweeps_labels_agree_with_its_runs_verdicts(record):
    verdicts = {run.name: run.verdict for run in record.runs}
    meant = {"too little": "overfitting", "about right": "good-fit", "too much": "underfitting"}
    assert verdicts[record.recommendation.run] == "good-fit"
    seen = set()
    sliders = strengths_section(record).blocks[1:]
    for slider, points in zip(sliders, record.sweeps.values(), strict=True):
        for frame, point in zip(slider.frames, points, strict=True):
            seen.add(label := frame.label.partition(": ")[2])
            if verdicts[point.run] != "not-learning":
                label = label.removesuffix(", though the best of these")
            assert meant.get(label, label) == verdicts[point.run]
    assert seen >= meant.keys()


def test_a_strength_below_a_good_one_is_not_too_much(monkeypatch):
    def trial(train, validation, **strength):
        candidate = Candidate(Recipe(**strength))
        return Mock(candidate=candidate, validation_loss=validation, at_kept_epoch=lambda: [train])

    # The weak L2 fits its training rows less closely than the advised dropout does.
    trials = [trial(0.8, 1, dropout=0.5), trial(0.9, 1.01, l2=0.1), trial(0.85, 1.05, l2=0.01)]
    monkeypatch.setattr(verdicts, "_beside_the_leader", lambda *_: "good-fit")
    found = verdicts.verdicts(
        Mock(trials=trials, runner=Mock(trials=trials)),
        Mock(regularizers_of=lambda candidate: candidate.recipe.regularizers),
        "good-fit",
        Mock(recipe=Recipe(dropout=0.5), detectable=None),
    )
    assert [found[one.candidate] for one in trials] == ["good-fit", "good-fit", "overfitting"]


def test_a_baseline_that_regularization_improves_did_overfit():
    from sklearn.datasets import load_digits

    record = quick_fit(load_digits(return_X_y=True), None, set={"epochs": 23}).record
    assert (record.verdict, record.runs[0].verdict) == ("overfitting", "overfitting")
    assert record.diagnosis.symptom == "regularization-helps"


def test_a_grid_is_stopped_early_too_and_says_when_its_best_value_is_at_an_end():
    record = quick_fit(loans(), vary={"lr": [0.03, 0.1]}, set={"epochs": 60}).record
    assert record.runs[0].validation_loss > record.constant.validation_loss
    assert record.beats_constant
    assert record.chosen.recipe.patience == record.recommendation.recipe.patience == 60
    assert "is at the end of the grid" in advice(record)[-1]
    assert advice(record)[0] == "The plain network with lr=0.03 overfit."
    assert f"with lr={record.chosen.recipe.lr} and early" in what_was_chosen(record)[0]
    assert "regularizer" not in strengths_section(record).blocks[0]
    inside = quick_fit(noisy_line(300, 0), None, set=OVERFITS, vary={"l2": [1e-5, 0.03, 9]}).record
    assert (inside.recommendation.recipe.l2, inside.recommendation.at_end) == (0.03, [])


@pytest.mark.parametrize(
    ("options", "against"),
    [
        ({"vary": {"l2": [0.01], "patience": [None, 3]}}, "early stopping"),
        ({"set": {"epochs": 5, "patience": None}}, "baseline"),
    ],
)
def test_the_control_stops_early_unless_the_user_forbids_it(options, against):
    assert quick_fit(loans(), folds=2, **options).record.recommendation.against == against


def test_repeats_resume_and_do_not_depend_on_the_threads(tmp_path):
    first = quick_fit(loans(), out=tmp_path, jobs=2).record.recommendation
    files = {path: path.stat().st_ino for path in tmp_path.glob("runs/repeat-*/*")}
    assert first.repeats == len({path.parent for path in files}) > 1
    lost, _ = files.popitem()
    lost.unlink()
    assert quick_fit(loans(), out=tmp_path, jobs=1).record.recommendation == first
    assert lost.exists()
    assert all(path.stat().st_ino == inode for path, inode in files.items())


def test_a_repeat_deals_groups_anew_but_keeps_them_whole_and_keeps_the_order_of_time(tmp_path):
    table = loans().with_columns(who=pl.int_range(300) // 3)
    quick_fit(table, group="who", out=tmp_path / "groups", set={"epochs": 1})
    quick_fit(table, time="opened", out=tmp_path / "time", set={"epochs": 1})
    grouped, timed = (load_split(tmp_path / n / "split.safetensors") for n in ("groups", "time"))
    again = grouped.repeated(1)
    assert sorted(again.validation) == sorted(grouped.validation) != list(again.validation)
    assert not again.equals(grouped)
    for fold in again.folds:
        assert not {*(fold.train // 3)} & {*(fold.validation // 3), *(grouped.test // 3)}
    assert timed.repeated(1).equals(timed)
    assert timed.repeated(1).summary.seed != timed.summary.seed


def test_without_time_for_repeats_there_is_still_advice():
    found = quick_fit(loans(), vary=None, time_limit=1e-6).record.recommendation
    assert (found.repeats, found.finding) == (0, "no detectable difference")


def test_more_rows_are_not_denied_beside_an_interval_below_zero(record):
    effect = replace(record.more_rows, change=Interval(-2.0, -3.0, -1.0), finding="no skill")
    assert would_more_rows_help(replace(record, more_rows=effect)).startswith("More rows lower")
