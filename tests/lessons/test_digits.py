import pytest
from sklearn.datasets import load_digits
from support import shared

from snugfit.lessons.catalog import run_lesson
from snugfit.lessons.common import Request
from snugfit.records.errors import SnugfitError
from snugfit.report.html import render


@pytest.fixture(scope="module")
def outcome():
    return run_lesson("digits", Request())


def accuracy_on_the_test_rows(outcome):
    scores = outcome.findings()["tables"]["Test"]
    return next(row["model"] for row in scores if row["metric"] == "accuracy")


def test_the_network_memorizes_and_the_penalty_shrinks_its_weights(outcome):
    tables = outcome.findings()["tables"]
    runs = {row["run"]: row for row in tables["Runs"]}
    assert runs["baseline"]["validation"] > 5 * runs["baseline"]["training"]
    for names in (["baseline", "l2=1", "l2=10"], ["linear", "linear l2=1", "linear l2=10"]):
        none, weak, strong = (runs[name]["weights"] for name in names)
        assert none > weak > strong
    assert ("L2", "early stopping") in {(e["remedy"], e["against"]) for e in tables["Effects"]}
    assert accuracy_on_the_test_rows(outcome) > 0.9


def test_the_wrong_labels_are_marked_and_are_as_rare_as_the_page_says(outcome):
    pictures = outcome.page.sections[1].blocks[1]
    truth = [digit for digit in load_digits().target if digit in (3, 7)]
    words = [label.replace(",", "").split() for label, _ in pictures.images]
    wrong = [at for at, said in enumerate(words) if truth[int(said[1]) - 1] != int(said[-1])]
    assert wrong == pictures.marked
    assert len(wrong) / len(words) == pytest.approx(0.15, abs=0.03)
    assert "against labels of which 15% are wrong" in outcome.page.answers[-1].text


def test_mnist_reaches_about_96_percent():
    outcome = run_lesson("digits", Request(data=shared("tables/mnist_3_7.csv")))
    assert accuracy_on_the_test_rows(outcome) > 0.95


def test_some_images_must_be_left_for_the_test():
    with pytest.raises(SnugfitError, match="leave some of the 362 images"):
        run_lesson("digits", Request(set={"rows": 362}))


def test_flat_runs_are_no_good_fit_and_the_second_setting_overfits_and_is_cured(outcome):
    tables = outcome.findings()["tables"]
    assert {row["run"]: row["verdict"] for row in tables["Runs"]}["linear l2=100"] == "underfitting"
    assert tables["Test"][0]["constant guess"] == pytest.approx(0.693, abs=0.01)
    assert tables["Runs, second setting"][0]["verdict"] == "overfitting"
    effects = {(e["remedy"], e["against"]): e["finding"] for e in tables["Effects, second setting"]}
    assert effects["L2", "baseline"] == "helped"
    assert render(outcome.page).count("<img src") > 20
