"""Threes against sevens: the classic setting, then one that overfits and is cured."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.datasets import load_digits

from snugfit.data.folds import Structure, draw_test
from snugfit.data.read.schema import ReadOptions, Roles
from snugfit.data.read.table import read_table
from snugfit.lessons.common import LessonOptions, LessonResult, Setting, conclusion, recipe_settings
from snugfit.records import rules
from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import SETTING_TYPES, Recipe
from snugfit.records.settings import changed, spell
from snugfit.records.summary import Summary
from snugfit.report.blocks import Answer, Block, Page, Pictures, Section, TableBlock
from snugfit.report.curves import before_and_after
from snugfit.report.progress import Progress
from snugfit.report.sections.effects import effects_tables
from snugfit.report.sections.runs import runs_table, verdict_of
from snugfit.report.sections.sweeps import family_slider, find_families, stopping_section
from snugfit.report.wording import findings
from snugfit.report.wording.diagnosis import VERDICT_PHRASES, explained
from snugfit.report.wording.formatting import METRIC_NAMES, percent
from snugfit.study.fit import fit
from snugfit.training.api import train

_TARGET = "digit"
_CLASSIC = Recipe(optimizer="sgd", lr=0.3, batch_size=8, loss="mae", l2_reduction="mean")
# The bundled digits are so tidy that a few dozen leave nothing to overfit.
_BUNDLED_ROWS, _FILE_ROWS = 16, 60

_SECOND = Recipe(hidden=(30,), lr=0.01, batch_size=32, epochs=150, schedule="cosine")
_SECOND_STRENGTHS = [0.0, 1e-4, 1e-3, 1e-2, 0.05, 1.0]
_SECOND_ROWS, _WRONG = 200, 0.15
_SHOWN = 18
_TASK = [
    "A network must tell handwritten threes from sevens. An image's label says which it is.",
    "A study trains a network at each strength, and chooses one on validation images. The images "
    "are dealt into five parts, or folds, which take turns at validating.",
    "Test images are kept apart from all that, and scored once at the end. Accuracy is the share "
    "of images that the network gets right.",
]

SETTINGS = (
    {"rows": Setting(rules.whole(10) | None, [None], varies=False)}
    | recipe_settings(_CLASSIC)
    | {
        "hidden": Setting(SETTING_TYPES["hidden"], [(30,), ()]),
        "l2": Setting(SETTING_TYPES["l2"], [0.1, 1, 10, 100]),
        "patience": Setting(SETTING_TYPES["patience"], [10]),
    }
)


@dataclass(frozen=True, eq=False)
class Digits:
    pixels: pl.DataFrame
    labels: Ints
    """Indices into `names`."""
    names: list[Any]

    def rows(self, rows: Ints) -> pl.DataFrame:
        return self.pixels[rows].with_columns(pl.Series(_TARGET, self.names)[self.labels[rows]])

    def pictures(
        self, title: str, images: dict[str, Floats], caption: str, marked: Sequence[int] = ()
    ) -> list[Block]:
        """The images on one colour scale, or nothing if their pixels do not make a square."""
        side = math.isqrt(self.pixels.width)
        largest = max(float(np.abs(values).max()) for values in images.values()) or 1
        if side**2 != self.pixels.width or not math.isfinite(largest):
            return []
        shown = [(label, values.reshape(side, side) / largest) for label, values in images.items()]
        return [Pictures(title, shown, caption, marked)]

    @cached_property
    def values(self) -> Floats:
        """The pixels, from 0 to 1."""
        values = np.nan_to_num(self.pixels.cast(pl.Float64, strict=False).to_numpy())
        return np.asarray(values / (np.abs(values).max() or 1))


@dataclass(frozen=True, eq=False)
class Experiment:
    """A study on a few of the images, tested on all the others."""

    digits: Digits
    rows: Ints
    spoilt: Ints
    """The rows that were given a wrong label."""
    summary: Summary

    @staticmethod
    def run(
        digits: Digits, count: int, base: Recipe, vary: dict[str, Any], seed: int, wrong: float = 0
    ) -> "Experiment":
        every = np.arange(len(digits.labels))
        test = draw_test(Structure(digits.labels), every, 1 - count / len(every), seed)
        rows, labels = np.setdiff1d(every, test), digits.labels.copy()
        spoilt = np.random.default_rng(seed).permutation(rows)[: round(wrong * len(rows))]
        labels[spoilt] = (labels[spoilt] + 1) % len(digits.names)
        digits = replace(digits, labels=labels)
        study = fit(
            digits.rows(rows),
            _TARGET,
            task="classification",
            test=digits.rows(test),
            independent=True,
            base=base,
            vary=vary,
            seed=seed,
            # The page shows what the study notices, so nothing need be raised as a warning.
            progress=Progress(shown=False, tell=lambda _: None),
        )
        study.test()
        return Experiment(digits, rows, spoilt, study.record)


def teach(options: LessonOptions) -> LessonResult:
    """Run both settings as whole studies."""
    digits = _read(options.data)
    rows = options.one("rows") or (_FILE_ROWS if options.data else _BUNDLED_ROWS)
    if rows >= (images := len(digits.labels)):
        raise SnugfitError(
            f"rows must leave some of the {images:,} images for the test; got {rows:,}. "
            f"Try --set rows={images // 2}."
        )
    values = {name: list(options.values[name]) for name in SETTINGS if name != "rows"}
    values |= {"l2": options.with_zero("l2"), "patience": [None, *options.values["patience"]]}
    base = changed(_CLASSIC, {name: each[0] for name, each in values.items()})
    vary = {name: each for name, each in values.items() if each[1:]}
    classic = Experiment.run(digits, rows, base, vary, options.seed)
    vary = {"l2": _SECOND_STRENGTHS, "patience": [None, 20]}
    second = Experiment.run(
        digits, min(_SECOND_ROWS, images * 2 // 3), _SECOND, vary, options.seed, _WRONG
    )
    curves: list[dict[str, str | float | None]] = [
        {"setting": name, "run": run.name, "epoch": epoch}
        | {"train_loss": t, "validation_loss": v, "weight_norm": w}
        for name, experiment in (("classic", classic), ("second", second))
        for run in experiment.summary.runs
        for epoch, t, v, w in zip(*vars(run.curves).values(), strict=True)
    ]
    tables = [*_tables(classic.summary, ""), *_tables(second.summary, ", second setting")]
    return LessonResult(_page(classic, second), tables, curves)


def _read(path: Path | None) -> Digits:
    if path:
        table = read_table(path, Roles(target=_TARGET, task="classification"), ReadOptions())
        labels = table.frame[_TARGET].to_numpy().astype(np.int64)
        return Digits(table.frame.drop(_TARGET), labels, list(table.target.classes))
    pixels, digits = load_digits(return_X_y=True)
    kept, names = np.isin(digits, (3, 7)), [f"pixel_{at}" for at in range(pixels.shape[1])]
    return Digits(pl.DataFrame(pixels[kept], names, orient="row"), digits[kept] // 7, [3, 7])


def _page(classic: Experiment, second: Experiment) -> Page:
    first, then = (VERDICT_PHRASES[s.summary.verdict] for s in (classic, second))
    base, cured = classic.summary.base, second.summary
    classic_setting = (
        f"{len(classic.rows):,} images train and validate, under {classic.summary.loss_name}. The "
        f"penalty is l2 times the {base.l2_reduction} of the squared weights"
        f"{' and biases' if base.penalize_bias else ', without the biases'}."
    )
    second_setting = (
        f"{len(second.rows):,} images train and validate, and {_WRONG:.0%} of their labels are "
        "made wrong, so there is something to memorize. The loss is log loss, which charges most "
        "for a confident mistake."
    )
    accuracies = [
        f"It has {percent(cured.chosen.metric)} accuracy on the validation images, against labels "
        f"of which {_WRONG:.0%} are wrong.",
        f"It has {_on_the_test(cured)}, whose labels are all right.",
    ]
    return Page(
        subject="Lesson: threes against sevens",
        headline=f"The classic network {first}. The second one {then}.",
        answers=[
            Answer("The task", _TASK),
            Answer(
                "The classic setting",
                [
                    f"Only {len(classic.rows):,} images train and validate. "
                    f"The baseline {explained(classic.summary.verdict)}",
                    f"The choice has {_on_the_test(classic.summary)}.",
                ],
            ),
            Answer("The second setting", [second_setting, *_findings(cured)]),
            Answer("What was chosen there", [*findings.what_was_chosen(cured), *accuracies]),
        ],
        exhibits=[before_and_after(cured)],
        warnings=[
            f"In the classic setting: {notice.message}" for notice in classic.summary.notices
        ],
        sections=[
            Section("The classic setting", [classic_setting, *_blocks(classic)]),
            Section("The second setting", [second_setting, *_blocks(second)]),
            stopping_section(cured),
        ],
    )


def _findings(summary: Summary) -> list[str]:
    """The baseline's verdict, and what helped against each control."""
    lines = [f"The baseline {explained(summary.verdict)}"]
    for control, words in (("baseline", "Against it"), ("early stopping", "On top of stopping")):
        effects = [effect for effect in summary.effects if effect.against == control]
        lines.append(f"{words}, {conclusion(effects)}")
    return lines


def _on_the_test(summary: Summary) -> str:
    assert summary.test
    accuracy = percent(summary.test.metrics["accuracy"])
    return f"{accuracy} accuracy on {summary.test.rows:,} test images"


def _blocks(experiment: Experiment) -> list[Block]:
    summary, blocks = experiment.summary, _some_images(experiment)
    for family in find_families(summary.runs, "l2"):
        if not (recipe := family.runs[0].recipe).patience:
            name = (
                f"a network of {spell(recipe.hidden)} units" if recipe.hidden else "a linear model"
            )
            slider = family_slider(summary, family)
            blocks.append(replace(slider, label=f"L2, in {name}"))
            blocks += _weights(experiment, [run.recipe for run in family.runs], name)
    table = runs_table(summary)
    if len(experiment.spoilt):
        remark = f"Accuracy is against the given labels, so about {1 - _WRONG:.0%} is perfect."
        table = replace(table, caption=f"{remark} {table.caption}")
    return [*blocks, *effects_tables(summary), table]


def _some_images(experiment: Experiment) -> list[Block]:
    """A few of the images, of which the same share has a wrong label as of them all."""
    digits, rows, spoilt = experiment.digits, experiment.rows, experiment.spoilt
    wrong = spoilt[: round(_SHOWN * len(spoilt) / len(rows))]
    right = np.random.default_rng(0).permutation(np.setdiff1d(rows, spoilt))
    shown = np.sort(np.append(wrong, right)[:_SHOWN])
    images = {
        f"image {row + 1}, {'wrongly ' * (row in wrong)}labelled "
        f"{digits.names[digits.labels[row]]}": digits.values[row]
        for row in shown
    }
    marked = np.flatnonzero(np.isin(shown, wrong)).tolist()
    return digits.pictures("Some of the images, with their labels", images, "", marked)


def _weights(experiment: Experiment, recipes: list[Recipe], name: str) -> list[Block]:
    """Train each recipe again on the raw pixels, and draw the product of its weight matrices."""
    digits, images = experiment.digits, {}
    data = digits.values[experiment.rows], digits.labels[experiment.rows]
    for run in train([recipe.without(["patience"]) for recipe in recipes], data):
        matrices = [np.eye(digits.pixels.width), *(weight for weight, _ in run.weights)]
        images[f"l2={spell(run.recipe.l2)}"] = np.linalg.multi_dot(matrices)[:, -1]
    sizes = {label: float(np.abs(values).max()) for label, values in images.items()}
    scaled = {
        f"{label}, up to {sizes[label]:.2g}": values / max(sizes[label], 1e-3)
        for label, values in images.items()
    }
    caption = (
        f"Orange pixels speak for {digits.names[-1]}, and blue ones against. Each picture has its "
        "own scale, which is given. In a network, a pixel's weights are multiplied along each "
        "path to the output, and added."
    )
    return digits.pictures(f"The weights of {name}", scaled, caption)


def _tables(tested: Summary, ending: str) -> list[TableBlock]:
    """The study's figures as plain numbers, since `--json` prints these cells unformatted."""
    runs = [
        (r.name, verdict_of(r), r.train_loss, r.validation_loss, r.best_epoch, r.weight_norm)
        for r in tested.runs
    ]
    effects = [(e.name, e.against, e.finding, *vars(e.change).values()) for e in tested.effects]
    test = tested.test
    assert test
    scores = [
        (METRIC_NAMES.get(name, name), test.metrics[name], test.constant_metrics[name])
        for name in ("log_loss", "accuracy", "auc")
    ]
    headings = ["run", "verdict", "training", "validation", "best epoch", "weights"]
    return [
        TableBlock(f"Runs{ending}", headings, runs),
        TableBlock(
            f"Effects{ending}", ["remedy", "against", "finding", "change", "low", "high"], effects
        ),
        TableBlock(f"Test{ending}", ["metric", "model", "constant guess"], scores),
    ]
