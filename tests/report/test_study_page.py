import subprocess
import sys
from dataclasses import replace

import numpy as np
from report import summaries
from report.summaries import run

from snugfit.records.recipe import Recipe
from snugfit.records.summary import Curves, Member
from snugfit.report.curves import curves_of, thinned
from snugfit.report.pages import study_page
from snugfit.report.sections.runs import runs_section
from snugfit.report.sections.sweeps import find_contrast, longest_families, strengths_section


def test_a_slider_lines_up_only_runs_that_differ_in_its_setting():
    fair = [run(Recipe(l2=l2)) for l2 in (0.0, 1e-2, 1e-3)]
    others = [
        run(Recipe(l2=1e-4), encoding="bins"),
        run(Recipe(l2=2e-4), folds=2),
        run(Recipe(l2=3e-4, lr=0.1)),
        run(Recipe(l2=4e-4, patience=5)),
    ]
    (family,) = longest_families(summaries.summary([*fair, *others]))
    assert (family.setting, family.values) == ("l2", [0, 1e-3, 1e-2])


def test_a_slider_starts_from_the_baseline_though_another_family_is_longer():
    linear = [run(Recipe(hidden=(), l2=l2)) for l2 in (1e-4, 1e-3, 1e-2)]
    study = summaries.summary([run(Recipe()), run(Recipe(l2=1e-3)), *linear])
    (family,) = longest_families(study)
    assert [each.name for each in family.runs] == ["baseline", "l2=0.001"]


def test_the_formula_beside_a_slider_follows_the_recipe():
    runs = [run(Recipe()), *(run(Recipe(l2=l2, l2_reduction="mean")) for l2 in (1e-3, 1e-2))]
    (slider,) = strengths_section(summaries.summary(runs)).blocks[1:]
    assert slider.note.endswith("loss + l2 * mean(w**2)")


def test_only_a_run_that_ended_early_is_drawn_as_stopped():
    early, full = (run(Recipe(epochs=100, patience=patience)) for patience in (5, 100))
    assert curves_of(early).stopped_epoch == early.best_epoch + 5
    assert curves_of(full).stopped_epoch is None


def test_a_blend_is_marked_whole_and_its_words_are_explained():
    runs = [run(Recipe()), run(Recipe(l2=1e-3)), run(Recipe(l2=1e-4), encoding="bins")]
    study = summaries.summary(runs)
    members = [Member(runs[2].name, 0.9), Member("constant guess", 0.1)]
    study = replace(study, chosen=replace(study.chosen, members=members), search=["It searched."])
    table, _, _, words = runs_section(study).blocks
    assert [table.rows[at][0] for at in table.marked] == ["constant guess", runs[2].name]
    assert [word for word, _ in words.rows] == ["l2", "bins"]
    assert "uses the bins encoding" in study_page(study)


def test_stopping_and_the_penalty_are_each_shown_alone():
    recipes = [Recipe(), Recipe(patience=5), Recipe(l2=1e-4), Recipe(l2=1e-3)]
    better_but_mixed = [Recipe(l2=1e-2, patience=5), Recipe(l2=1e-3, dropout=0.5)]
    found = find_contrast([run(recipe) for recipe in [*recipes, *better_but_mixed]])
    assert [each.name for each in vars(found).values()] == ["baseline", "patience=5", "l2=0.001"]
    assert find_contrast([run(Recipe()), run(Recipe(dropout=0.5))]) is None


def test_the_test_figure_appears_only_once_it_is_opened():
    study = summaries.summary()
    sealed, opened = study_page(study), study_page(summaries.opened(study))
    assert "Still sealed" in sealed
    assert "Still sealed" not in opened
    for figure in ("is 0.4567", "0.400 to 0.510"):
        assert figure in opened
        assert figure not in sealed


def test_a_diverged_run_is_listed_with_the_rest():
    diverged = replace(
        run(Recipe(l2=1.0)),
        verdict="diverged",
        curves=Curves([1, 2], [1e30, None], [None, None], [None, None]),
        **dict.fromkeys(["train_loss", "validation_loss", "gap", "metric", "best_epoch"]),
    )
    html = study_page(summaries.summary([run(Recipe()), diverged]))
    assert '<td>l2=1</td><td data-heading="verdict">diverged</td>' in html


def test_thinning_keeps_the_ends_and_the_lowest_point():
    losses = np.ones(10_000)
    losses[7_776] = 0.5
    epochs, kept = thinned(np.arange(1, 10_001), losses)
    assert len(epochs) < 250
    assert (epochs[0], epochs[kept.argmin()], epochs[-1]) == (1, 7_777, 10_000)


def test_rendering_loads_none_of_plotlys_figure_classes():
    script = (
        "import sys\n"
        "from snugfit.report.pages import render, Page\n"
        "render(Page(subject='', headline='', answers=[], exhibits=[]))\n"
        "print([name for name in sys.modules if name.startswith('plotly.')])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
