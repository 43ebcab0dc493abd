"""The report's sections that compare runs differing in one setting, and how those are found."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from snugfit.records import settings
from snugfit.records.errors import counted
from snugfit.records.recipe import REGULARIZERS
from snugfit.records.settings import differences, spell
from snugfit.records.summary import LearningPoint, RunSummary, Summary, SweepPoint
from snugfit.report.blocks import Cell, Frame, Numeral, Row, Section, Switcher, TableBlock
from snugfit.report.charts import Axis, Chart, Dots, Line, Series
from snugfit.report.curves import baseline_of, curves_of, scale_of
from snugfit.report.sections.runs import complete_runs, loss_or_infinity, run_frame, stopped_twin
from snugfit.report.wording.diagnosis import run_verdict
from snugfit.report.wording.findings import would_more_rows_help
from snugfit.report.wording.formatting import capitalized

_PENALTIES = ("l2", "weight_decay")
_STRENGTHS = (*_PENALTIES, "dropout")


@dataclass(frozen=True)
class Family:
    """Runs that differ in `setting` alone, in order of its value."""

    setting: str
    runs: list[RunSummary]

    @property
    def values(self) -> list[object]:
        return [settings.of(run.recipe).get(self.setting) for run in self.runs]


@dataclass(frozen=True)
class Contrast:
    """A run without regularizers, and the same with early stopping alone or a penalty alone."""

    plain: RunSummary
    stopped: RunSummary | None
    penalized: RunSummary


def strengths_section(summary: Summary) -> Section:
    """A slider for each setting that was tried at several values."""
    families = longest_families(summary)
    introduction = "Each slider changes one setting alone, and shows how that run trained." + (
        " Too little of a regularizer leaves a wide gap between the two losses, and too much "
        "raises both."
    ) * any(family.setting in REGULARIZERS for family in families)
    blocks = [family_slider(summary, family) for family in families]
    return Section("Strengths", [introduction, *blocks] if blocks else [])


def family_slider(summary: Summary, family: Family) -> Switcher:
    """Both losses against the setting, with one run marked and its curves beside them."""
    regularizer = REGULARIZERS.get(family.setting)
    name = regularizer.title if regularizer else family.setting
    labels = [spell(value) for value in family.values]
    runs, positions = family.runs, range(len(family.runs))
    points = summary.sweeps.get(family.setting, [])
    figures: Sequence[SweepPoint | RunSummary] = points
    stopped = [point.stopped_validation_loss for point in points]
    if [point.run for point in points] != [run.name for run in runs]:
        figures, twins = runs, [stopped_twin(run, complete_runs(summary)) for run in runs]
        stopped = [twin.validation_loss if twin else None for twin in twins]
    train, validation = [f.train_loss for f in figures], [f.validation_loss for f in figures]
    scale = scale_of(summary, runs)
    lines = _loss_lines(figures)
    if all(stopped):
        lines.append(Line("validation, stopped early", positions, stopped, "green", "dot", True))
    lines += replace(scale, x=Axis("", (0, len(runs) - 1))).constant_lines()
    losses = [math.inf if loss is None else loss for loss in validation]
    best = int(np.argmin(losses))

    def frame(at: int) -> Frame:
        own = run_frame(labels[at], runs[at], scale, summary)
        label = labels[at] + f": {_amount(runs[at], at - best)}" * bool(regularizer)
        if (twin := stopped_twin(runs[at], summary.runs)) and twin.name == summary.chosen.name:
            label += " alone, but chosen with early stopping"
        caption = scale.beyond(train, validation)
        if runs[at].folds > (folds := min(run.folds for run in runs)):
            caption += (
                f" These points are all on the first {counted(folds, 'fold')}, so they differ "
                f"from this run's own figures, which are on {runs[at].folds}."
            )
        here = Dots("this run", [at, at], [train[at], validation[at]], "ink", size=13)
        x = Axis(name, labels=labels)
        sweep = Chart(f"Loss against {name}", [*lines, here], x, scale.y, caption.strip())
        return Frame(label, sweep, own.facts, own.chart)

    note = ""
    if regularizer:
        formula = regularizer.formula.format_map(vars(runs[0].recipe))
        note = f"{capitalized(name)} {regularizer.meaning}: {formula}"
    return Switcher(name, list(map(frame, positions)), best, note=note)


def _amount(run: RunSummary, beyond_best: int) -> str:
    """The run's verdict as an amount of regularization, where its place in the sweep agrees."""
    if run.verdict == "good-fit":
        return "about right"
    verdict = run_verdict(run.verdict, run.recipe, run.best_epoch, run.stopped_epoch)
    if beyond_best == 0:
        return f"{verdict}, though the best of these"
    if run.verdict == "overfitting" and beyond_best < 0 and not run.recipe.patience:
        return "too little"
    if run.verdict in ("underfitting", "not-learning") and beyond_best > 0:
        return "too much"
    return verdict


def sweeps_table(summary: Summary) -> TableBlock:
    """A row for each strength of each sweep."""
    rows: list[list[Cell]] = [
        [
            "" if at else REGULARIZERS[name].title,
            Numeral(spell(point.strength)),
            point.train_loss,
            point.validation_loss,
            point.stopped_validation_loss,
        ]
        for name, points in summary.sweeps.items()
        for at, point in enumerate(points)
    ]
    headings = ["sweep", "strength", "training loss", "validation loss", "stopped early"]
    return TableBlock("", headings, rows)


def more_rows_section(summary: Summary) -> Section:
    """The learning curve, and what its last doubling shows."""
    points = summary.learning_curve
    caption = "The leading recipe, stopped early, on growing shares of the training rows."
    x = Axis("training rows", labels=[f"{point.rows:,}" for point in points])
    chart = Chart("Learning curve", _loss_lines(points), x, Axis(summary.loss_name), caption)
    return Section("More rows", [would_more_rows_help(summary), chart] if points else [])


def _loss_lines(points: Sequence[SweepPoint | RunSummary | LearningPoint]) -> list[Series]:
    places = range(len(points))
    return [
        Line("training", places, [point.train_loss for point in points], "blue", "dash", True),
        Line("validation", places, [p.validation_loss for p in points], "orange", markers=True),
    ]


def stopping_section(summary: Summary) -> Section:
    """Early stopping beside a weight penalty; empty if no runs show a penalty alone."""
    title = "Stopping or penalizing"
    found = find_contrast([run for run in summary.runs if run.folds == baseline_of(summary).folds])
    if found is None:
        return Section(title, [])
    plain, stopped, penalized = found.plain, found.stopped, found.penalized
    scale = scale_of(summary, [plain, penalized])
    stopping = (
        f"It follows the same path as {plain.name}, and goes back to the best epoch."
        if stopped
        else "No run stopped early. One would follow this path, and go back to its best epoch."
    )
    penalty = f"{penalized.name} trains for as long, but pays for large weights on the way."
    charts = [
        scale.chart("Early stopping: how long we train", curves_of(stopped or plain), stopping),
        scale.chart("A penalty: what we minimize", curves_of(penalized), penalty),
    ]
    rows: list[list[Cell]] = [
        [cure, run.name, _kept_epoch(run), run.weight_norm, run.train_loss, run.validation_loss]
        for cure, run in (("neither", plain), ("early stopping", stopped), ("penalty", penalized))
        if run
    ]
    headings = ["cure", "run", "epoch kept", "weight size", "training", "validation"]
    return Section(title, [Row(charts), TableBlock("What each one changed", headings, rows)])


def find_families(runs: Sequence[RunSummary], setting: str) -> list[Family]:
    """Every group of two or more runs that differ only in `setting`."""
    groups = defaultdict(list)
    for run in runs:
        shared = tuple(value for name, value in settings.of(run.recipe).items() if name != setting)
        groups[run.encoding, shared].append(run)
    return [Family(setting, _in_order(group, setting)) for group in groups.values() if group[1:]]


def longest_families(summary: Summary) -> list[Family]:
    """The family to show for each regularizer strength and varied setting that has one."""
    names = dict.fromkeys([*_STRENGTHS, *summary.varied])
    named, found = {run.name: run for run in summary.runs}, []
    for name in (name for name in names if name != "patience"):
        if name in summary.sweeps and not summary.varied:
            found.append(Family(name, [named[point.run] for point in summary.sweeps[name]]))
        elif families := find_families(complete_runs(summary), name):
            found.append(min(families, key=_rank))
    return found


def find_contrast(runs: Sequence[RunSummary]) -> Contrast | None:
    """The runs that best show early stopping and a penalty each alone, or `None`."""
    found = []
    for plain in (run for run in runs if not set(run.recipe.regularizers) - {"dropout"}):
        if penalized := [run for run in runs if _differ(run, plain, *_PENALTIES)]:
            found.append(
                Contrast(plain, stopped_twin(plain, runs), min(penalized, key=loss_or_infinity))
            )
    return min(
        found,
        key=lambda c: (c.stopped is None, c.plain.recipe.dropout, c.plain.role != "baseline"),
        default=None,
    )


def _kept_epoch(run: RunSummary) -> int:
    return run.recipe.kept_epoch(run.best_epoch, run.stopped_epoch)


def _differ(run: RunSummary, other: RunSummary, *settings: str) -> bool:
    """Whether the runs differ, and only in `settings`."""
    changed = set(differences(run.recipe, other.recipe))
    return run.encoding == other.encoding and bool(changed) and changed <= set(settings)


def _in_order(runs: list[RunSummary], setting: str) -> list[RunSummary]:
    values = [settings.of(run.recipe).get(setting) for run in runs]
    if None in values or len({isinstance(value, str) for value in values}) > 1:
        return runs
    return sorted(runs, key=lambda run: settings.of(run.recipe)[setting])


def _rank(family: Family) -> tuple[bool, int, bool, float]:
    """Sort key: the baseline's family, then the longest, then the one with the lowest loss.

    Among equally long ones, early stopping comes last because it hides what a strength does.
    """
    apart = all(run.role != "baseline" for run in family.runs)
    stops = family.runs[0].recipe.patience is not None
    return apart, -len(family.runs), stops, min(map(loss_or_infinity, family.runs))
