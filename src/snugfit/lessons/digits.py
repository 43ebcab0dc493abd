"""Threes against sevens: a whole study, on so few images that the network can memorize them."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits

from snugfit.data.read.schema import ReadOptions, Roles
from snugfit.data.read.table import read_table
from snugfit.lessons.common import LessonOptions, LessonResult, Setting, recipe_settings
from snugfit.records import rules
from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import SETTING_TYPES, Recipe
from snugfit.records.settings import changed, spell
from snugfit.records.summary import Summary
from snugfit.report import run_sections, sweep_sections, wording
from snugfit.report.blocks import Answer, Page, Section, TableBlock
from snugfit.report.curves import before_and_after
from snugfit.report.model_sections import sealed_rows_section
from snugfit.report.pages import key_facts
from snugfit.report.progress import Progress
from snugfit.report.wording import number
from snugfit.study.fit import fit

_TARGET = "digit"
_BASE = Recipe(optimizer="sgd", lr=0.3, batch_size=8, loss="mae", l2_reduction="mean")
# The bundled digits are so tidy that a few dozen leave nothing to overfit.
_BUNDLED_ROWS, _FILE_ROWS = 16, 60

SETTINGS = (
    {"rows": Setting(rules.whole(10) | None, [None], varies=False)}
    | recipe_settings(_BASE)
    | {
        "hidden": Setting(SETTING_TYPES["hidden"], [(30,), ()]),
        "l2": Setting(SETTING_TYPES["l2"], [0.1, 1, 10, 100]),
        "patience": Setting(SETTING_TYPES["patience"], [10]),
    }
)


def teach(options: LessonOptions) -> LessonResult:
    """Run a study on a few images, then score its choice on all the others."""
    data = options.data or _bundled_digits()
    values = {name: list(options.values[name]) for name in SETTING_TYPES}
    values |= {"l2": options.with_zero("l2"), "patience": [None, *options.values["patience"]]}
    study = fit(
        data,
        _TARGET,
        task="classification",
        base=changed(_BASE, {name: each[0] for name, each in values.items()}),
        vary={name: each for name, each in values.items() if each[1:]},
        test_fraction=_test_fraction(data, options),
        seed=options.seed,
        # The page shows what the study notices, so nothing need be raised as a warning.
        progress=Progress(shown=False, on_start=lambda *_: None),
    )
    sealed = study.record
    study.test()
    curves: list[dict[str, str | float | None]] = [
        {"run": run.name, "epoch": epoch, "train_loss": t, "validation_loss": v, "weight_norm": w}
        for run in sealed.runs
        for epoch, t, v, w in zip(*vars(run.curves).values(), strict=True)
    ]
    return LessonResult(_page(sealed, study.record), _tables(study.record), curves)


def _bundled_digits() -> pl.DataFrame:
    pixels, digits = load_digits(return_X_y=True)
    kept = np.isin(digits, (3, 7))
    names = [f"pixel_{at}" for at in range(pixels.shape[1])]
    table = pl.DataFrame(pixels[kept], schema=names, orient="row")
    return table.with_columns(pl.Series(_TARGET, digits[kept]))


def _test_fraction(data: Path | pl.DataFrame, options: LessonOptions) -> float:
    """The share of images to seal so that `rows` are left to train and choose on."""
    rows: int = options.one("rows") or (_FILE_ROWS if options.data else _BUNDLED_ROWS)
    images = read_table(data, Roles(target=_TARGET), ReadOptions()).frame.height
    if rows >= images:
        raise SnugfitError(
            f"rows must leave some of the {images:,} images for the test; got {rows:,}. "
            f"Try --set rows={images // 2}."
        )
    return 1 - rows / images


def _page(sealed: Summary, tested: Summary) -> Page:
    sections = [
        Section(_model(family.runs[0].recipe), sweep_sections.family_blocks(tested, family))
        for family in sweep_sections.find_families(tested.runs, "l2")
        if not family.runs[0].recipe.patience
    ]
    return Page(
        subject="Lesson: threes against sevens",
        headline=wording.headline(tested),
        answers=_answers(sealed, tested),
        exhibits=[key_facts(tested), before_and_after(tested)],
        warnings=[notice.message for notice in tested.notices],
        sections=[
            *sections,
            run_sections.effects_section(tested),
            sweep_sections.stopping_section(tested),
            run_sections.runs_section(tested),
            sealed_rows_section(tested),
        ],
    )


def _answers(sealed: Summary, tested: Summary) -> list[Answer]:
    base, diagnosis, test_rows = sealed.base, sealed.diagnosis, sealed.split.test_rows
    setting = (
        f"{sealed.data.rows - test_rows:,} images train and validate; {test_rows:,} are sealed. "
        f"The loss is {sealed.loss_name}, and the penalty is l2 times the {base.l2_reduction} of "
        f"the squared weights{' and biases' if base.penalize_bias else ', without the biases'}."
    )
    happened = (
        f"{wording.what_happened(sealed)} The baseline's loss ended at "
        f"{number(diagnosis.train_loss)} on its training images and "
        f"{number(diagnosis.validation_loss)} on new ones."
    )
    return [
        Answer("The setting", setting),
        Answer("What happened", happened),
        Answer("What was chosen", f"{wording.what_was_chosen(sealed)} {wording.how_sure(sealed)}"),
        Answer("The test, once", wording.how_sure(tested)),
    ]


def _tables(tested: Summary) -> list[TableBlock]:
    """The study's figures as plain numbers, since `--json` prints these cells unformatted."""
    runs = [
        (r.name, r.verdict, r.train_loss, r.validation_loss, r.best_epoch, r.weight_norm)
        for r in tested.runs
    ]
    effects = [(e.name, e.against, e.finding, *vars(e.change).values()) for e in tested.effects]
    assert tested.test
    constant = tested.test.constant_metrics
    scores = [
        (wording.METRIC_NAMES.get(name, name), value, constant[name])
        for name, value in tested.test.metrics.items()
    ]
    return [
        TableBlock(
            "Runs", ["run", "verdict", "training", "validation", "best epoch", "weights"], runs
        ),
        TableBlock("Effects", ["remedy", "against", "finding", "change", "low", "high"], effects),
        TableBlock("Test", ["metric", "model", "constant guess"], scores),
    ]


def _model(recipe: Recipe) -> str:
    return f"A network of {spell(recipe.hidden)} units" if recipe.hidden else "A linear model"
