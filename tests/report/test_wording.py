import shlex
from dataclasses import fields, replace
from html import unescape
from pathlib import Path
from typing import get_args

import pytest
from report import summaries

from snugfit import diagnose, load
from snugfit.records.diagnosis import Assessment, Symptom
from snugfit.records.summary import Interval, Member, Part, SecondFigure
from snugfit.report.pages import page_of, study_page
from snugfit.report.wording import quality
from snugfit.report.wording.caveats import study_caveats
from snugfit.report.wording.diagnosis import worded
from snugfit.report.wording.formatting import UNKNOWN, gain, number
from snugfit.report.wording.next_step import next_command, what_next
from snugfit.report.wording.units import in_target_units

STUDY = summaries.summary()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.43125001, "0.4313"),
        (12.5, "12.50"),
        (999.99, "1000"),
        (21480.4, "21,480"),
        (3.2e-7, "3.200e-07"),
        (4.5e12, "4.500e+12"),
        (-0.0, "0"),
        (17, "17"),
        (None, UNKNOWN),
        (float("nan"), UNKNOWN),
    ],
)
def test_numbers(value, text):
    assert number(value) == text


def test_a_gain_that_rounds_to_nothing_has_no_sign():
    assert [gain(change, 1.0) for change in (1e-5, 0.0, 0.002)] == ["0.0%", "0.0%", "-0.2%"]


def test_no_skill_is_claimed_without_evidence():
    study = replace(STUDY, beats_constant=False)
    assert "no evidence" in quality.headline(study)
    assert "could be chance" in quality.how_sure(study)[1]
    assert "Do not rely" in what_next(study)


def test_too_few_rows_give_no_interval():
    chosen = replace(STUDY.chosen, against_constant=Interval(-0.1, None, None))
    assert "too few rows" in quality.how_sure(replace(STUDY, chosen=chosen))[1]


def test_a_test_that_was_opened_before_says_so():
    assert not study_caveats(summaries.opened(STUDY))
    (caveat,) = study_caveats(summaries.opened(STUDY, opened_before=True))
    assert "opened before" in caveat.message


def test_a_model_with_skill_for_known_keys_alone_gives_both_figures_and_can_be_used():
    known = SecondFigure(
        kind="known values",
        columns=["shop"],
        loss=Interval(0.2, 0.1, 0.3),
        metric=0.97,
        constant_loss=0.6,
    )
    page = page_of(replace(STUDY, beats_constant=False, second_figures=[known]))
    assert [(fact.label, fact.value) for fact in page.exhibits[0].facts[:2]] == [
        ("accuracy, for an unseen 'shop'", "80.0%"),
        ("accuracy, for a known 'shop'", "97.0%"),
    ]
    assert page.answers[-1].lines[0].startswith("Rely on it only for a 'shop' that it knows.")
    assert page.answers[-1].code == "snugfit test loans"

    split = replace(STUDY.split, supplied=["test"])
    page = page_of(summaries.opened(replace(STUDY, split=split, second_figures=[known])))
    assert page.headline == "The model predicts Status with 80.0% accuracy on test rows."
    assert [line.partition(",")[0] for line in page.answers[1].lines if "interval" in line] == [
        "On 200 test rows",
        "On validation rows with an unseen 'shop'",
        "On rows whose 'shop' it knows",
    ]


def test_a_teachers_figure_is_not_called_the_models_and_code_names_the_run_that_it_trains():
    student = Part(STUDY.chosen.recipe, "plain", 1.0, 10)
    members = [Member("taught by a forest", 0.7), Member(STUDY.chosen.name, 0.3)]
    study = replace(STUDY, chosen=replace(STUDY.chosen, student=student, members=members))
    assert quality.headline(study).startswith("The model's teacher predicts")
    assert quality.headline(summaries.opened(study)).startswith("The model predicts")
    *_, text, recipe, _ = page_of(study).sections[-1].blocks
    assert text.endswith(f"30% in the model's teacher: {STUDY.chosen.name}.")
    assert recipe.title.startswith("The best untaught recipe")


def test_an_interval_over_many_powers_of_ten_is_not_spelled_out():
    assert "too wide to say" in quality.against_guess(Interval(41.0, 6.6e-6, 2.6e8), 900.0)


def test_the_next_command_follows_the_study_and_quotes_its_folder():
    study = replace(STUDY, folder="my loans; $(x)")
    assert shlex.split(next_command(study)) == ["snugfit", "test", study.folder]
    assert shlex.split(next_command(summaries.opened(study)))[1] == "predict"
    assert next_command(replace(study, folder=None)) == "study.test()"


def test_the_next_command_names_a_users_module_again():
    study = replace(STUDY, network="module", code={"model": "nets.py:make"})
    assert next_command(study) == "snugfit test loans --model nets.py:make"
    assert next_command(replace(study, command=None)) == "study.test()"


def test_a_users_loss_is_named_again_to_test_but_not_to_predict():
    study = replace(STUDY, network="module", code={"model": "my nets.py:make", "loss": "a.py:f"})
    assert next_command(study).endswith('--model "my nets.py:make" --loss a.py:f')
    assert next_command(summaries.opened(study)).endswith('--model "my nets.py:make"')


def test_a_regressions_diagnosis_is_worded_in_rmse_and_stored_in_squares():
    found = diagnose([81, 49, 25, 16, 9, 4], [90, 64, 36, 49, 81, 121], 100)
    study = replace(summaries.summary(labels=()), diagnosis=found)
    sentence = "rose from its lowest, {}, to {}, while the training loss went from {} to {}."
    assert study.diagnosis.reason.endswith(sentence.format(36, 121, 25, 4))
    shown = in_target_units(study).diagnosis
    assert shown.reason.endswith(sentence.format("6.000", "11.00", "5.000", "2.000"))


def test_a_released_regression_says_that_its_stored_diagnosis_is_in_squares():
    study = load(Path(__file__).parents[1] / "study/released/format-2/study").record
    assert f"{study.diagnosis.reason} Here each loss is the square of an RMSE." in unescape(
        study_page(study)
    )


def test_every_symptom_has_its_words():
    found = diagnose([3, 2, 1], [3, 2, 1], 4)
    facts = Assessment(**{field.name: getattr(found, field.name) for field in fields(Assessment)})
    reasons = {worded(replace(facts, symptom=one)).reason for one in get_args(Symptom)}
    assert len(reasons) == len(get_args(Symptom))


def test_no_gain_in_the_targets_units_exceeds_the_whole_error():
    chosen = replace(STUDY.chosen, against_constant=Interval(-75.0, -500.0, -19.0))
    squared = replace(
        STUDY,
        data=replace(STUDY.data, classes=[]),
        loss_name="mean squared error",
        constant=replace(STUDY.constant, validation_loss=100.0),
        chosen=chosen,
    )
    assert in_target_units(squared).chosen.against_constant == Interval(-5.0, -10.0, -1.0)
