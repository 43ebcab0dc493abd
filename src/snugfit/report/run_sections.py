"""The section on what helped: each paired change in loss, with its interval."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from snugfit.records.recipe import REGULARIZERS
from snugfit.records.settings import differences, spell
from snugfit.records.summary import Effect, Finding, RunSummary, Summary
from snugfit.report import wording
from snugfit.report.blocks import (
    Block,
    Bullets,
    Cell,
    Fact,
    Frame,
    Noted,
    Numeral,
    Row,
    Section,
    Switcher,
    TableBlock,
    Whisker,
)
from snugfit.report.charts import Axis, Chart, Line, Series, padded
from snugfit.report.curves import LossCurves, LossScale
from snugfit.report.wording import number

_COLOURS: dict[Finding, str] = {"helped": "blue", "hurt": "red", "no detectable difference": "grey"}
_STEPS = (
    "Each step lets more runs compete, and names the best so far. A change of exactly 0 means "
    "that none of the new runs won."
)


def effects_section(summary: Summary) -> Section:
    blocks: list[Block] = []
    for against in dict.fromkeys(effect.against for effect in summary.effects):
        effects = [effect for effect in summary.effects if effect.against == against]
        blocks.append(effects_table(f"Compared with {against}", effects))
    if summary.gains:
        blocks.append(
            effects_table("Step by step, each on top of the one before", summary.gains, _STEPS)
        )
    introduction = (
        "Each change in validation loss is measured on the same rows with and without the remedy; "
        "left of the line is better. A 95% interval that crosses the line means that the rows "
        "cannot tell the two apart."
    )
    return Section("What helped", [introduction, *blocks] if blocks else [])


def effects_table(title: str, effects: Sequence[Effect], caption: str = "") -> TableBlock:
    ends = [end for effect in effects for end in vars(effect.change).values()]
    span = padded([0, *ends]) or (-1, 1)
    rows: list[list[Cell]] = [
        [
            Noted(effect.name, effect.run or ""),
            effect.finding,
            _whisker(effect, span),
            Numeral(wording.signed(effect.change.estimate)),
            Numeral(wording.ends(effect.change)),
        ]
        for effect in effects
    ]
    return TableBlock(title, ["remedy", "finding", "", "change", "95% interval"], rows, caption)


def _whisker(effect: Effect, span: tuple[float, float]) -> Whisker:
    def place(value: float | None) -> float:
        known = effect.change.estimate if value is None else value
        return (known - span[0]) / (span[1] - span[0])

    change = effect.change
    places = (place(0), place(change.low), place(change.estimate), place(change.high))
    return Whisker(*places, _COLOURS[effect.finding])


PENALTIES = ("l2", "weight_decay")
_STRENGTHS = (*PENALTIES, "dropout")


@dataclass(frozen=True)
class Family:
    """Runs that differ in `setting` alone, in order of its value."""

    setting: str
    runs: list[RunSummary]

    @property
    def values(self) -> list[object]:
        return [getattr(run.recipe, self.setting) for run in self.runs]


@dataclass(frozen=True)
class Contrast:
    """A run without regularizers, and the same with early stopping alone or a penalty alone."""

    plain: RunSummary
    stopped: RunSummary | None
    penalized: RunSummary


def complete(summary: Summary) -> list[RunSummary]:
    """The runs that finished every fold. The others' figures cover other rows."""
    most = max(run.folds for run in summary.runs)
    return [run for run in summary.runs if run.folds == most]


def loss_of(run: RunSummary) -> float:
    return math.inf if run.validation_loss is None else run.validation_loss


def lined_up(runs: Sequence[RunSummary], setting: str) -> list[Family]:
    """Every family of two runs or more."""
    groups = defaultdict(list)
    for run in runs:
        shared = tuple(value for name, value in vars(run.recipe).items() if name != setting)
        groups[run.encoding, shared].append(run)
    return [Family(setting, _in_order(group, setting)) for group in groups.values() if group[1:]]


def longest_families(summary: Summary) -> list[Family]:
    """A family for each strength and each varied setting that has one."""
    settings = dict.fromkeys([*_STRENGTHS, *summary.varied])
    candidates = (lined_up(complete(summary), name) for name in settings if name != "patience")
    return [min(families, key=_preference) for families in candidates if families]


def stopped_twin(run: RunSummary, runs: Iterable[RunSummary]) -> RunSummary | None:
    """The best run that differs from this one only by stopping early."""
    twins = [other for other in runs if other.recipe.patience and _differ(other, run, "patience")]
    return None if run.recipe.patience else min(twins, key=loss_of, default=None)


def contrast(runs: Sequence[RunSummary]) -> Contrast | None:
    found = []
    for plain in (run for run in runs if not set(run.recipe.regularizers) - {"dropout"}):
        if penalized := [run for run in runs if _differ(run, plain, *PENALTIES)]:
            found.append(Contrast(plain, stopped_twin(plain, runs), min(penalized, key=loss_of)))
    return min(
        found,
        key=lambda c: (c.stopped is None, c.plain.recipe.dropout, c.plain.role != "baseline"),
        default=None,
    )


def _differ(run: RunSummary, other: RunSummary, *settings: str) -> bool:
    changed = set(differences(run.recipe, other.recipe))
    return run.encoding == other.encoding and bool(changed) and changed <= set(settings)


def _in_order(runs: list[RunSummary], setting: str) -> list[RunSummary]:
    values = [getattr(run.recipe, setting) for run in runs]
    return runs if None in values else sorted(runs, key=lambda run: getattr(run.recipe, setting))


def _preference(family: Family) -> tuple[bool, int, bool, float]:
    """The baseline's first; then longest; then without early stopping, which hides what a
    strength does; then best."""
    apart = all(run.role != "baseline" for run in family.runs)
    stops = family.runs[0].recipe.patience is not None
    return apart, -len(family.runs), stops, min(map(loss_of, family.runs))


def curves_of(run: RunSummary) -> LossCurves:
    curves = run.curves
    early = run.recipe.patience and run.stopped_epoch < run.recipe.epochs
    stopped = run.stopped_epoch if early else None
    return LossCurves(
        curves.epochs, curves.train_loss, curves.validation_loss, run.best_epoch, stopped
    )


def scale_of(summary: Summary, runs: Sequence[RunSummary]) -> LossScale:
    return LossScale.of(map(curves_of, runs), summary.loss_name, summary.constant.validation_loss)


def curves_section(summary: Summary) -> Section:
    frames = [_frame(run.name, run, scale_of(summary, [run]), summary) for run in summary.runs]
    start = next((at for at, run in enumerate(summary.runs) if run.role == "baseline"), 0)
    diagnosis = summary.diagnosis
    introduction = (
        "An epoch is one pass through the training rows. Validation rows are kept out of training, "
        "so their loss shows how the network does on new data. Lower is better, and a widening gap "
        "between the two curves is memorizing."
    )
    if len(summary.split.train_rows) > 1:
        introduction += (
            " A run trains a network on each fold, or split, of the rows. Curves are their mean."
        )
    verdict = f"The baseline: {diagnosis.reason}"
    # Advice on the baseline is out of date once another run has given a sound model.
    if summary.chosen.name == summary.runs[start].name or not summary.beats_constant:
        verdict += f" {diagnosis.advice}"
    switcher = Switcher("Run", frames, start, menu=True)
    return Section("Curves", [introduction, switcher, " ".join([verdict, *diagnosis.caveats])])


def strengths_section(summary: Summary) -> Section:
    found = longest_families(summary)
    introduction = (
        "Each slider starts at its best run, and moves through runs that differ in that one "
        "setting. Too little restraint leaves a wide gap; too much raises both curves. The size "
        "of the weights is a clue, never the goal."
    )
    blocks = [block for family in found for block in family_blocks(summary, family)]
    return Section("Strengths", [introduction, *blocks] if blocks else [])


def family_blocks(summary: Summary, family: Family) -> list[Block]:
    """A slider through a family's curves, then its losses and weight sizes."""
    name = REGULARIZERS[family.setting].title if family.setting in REGULARIZERS else family.setting
    labels = [spell(value) for value in family.values]
    runs, positions = family.runs, range(len(family.runs))
    scale = scale_of(summary, runs)
    frames = [_frame(label, run, scale, summary) for label, run in zip(labels, runs, strict=True)]
    losses: list[Series] = [
        Line("training", positions, [run.train_loss for run in runs], "blue", "dash", True),
        Line(
            "validation", positions, [run.validation_loss for run in runs], "orange", markers=True
        ),
    ]
    twins = [stopped_twin(run, complete(summary)) for run in runs]
    if all(twins):
        stopped = [twin.validation_loss for twin in twins if twin]
        losses.append(Line("validation, stopped early", positions, stopped, "green", "dot", True))
    sizes = Line("", positions, [run.weight_norm for run in runs], "pink", markers=True)
    x = Axis(name, labels=labels)
    size_axis = Axis("sum of squared weights", padded([0, *sizes.y]))
    return [
        Switcher(name, frames, runs.index(min(runs, key=loss_of))),
        Row(
            [
                Chart(f"Loss against {name}", losses, x, Axis(summary.loss_name)),
                Chart(f"Weight size against {name}", [sizes], x, size_axis),
            ]
        ),
    ]


def stopping_section(summary: Summary) -> Section:
    title = "Stopping or penalizing"
    found = contrast(complete(summary))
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


def runs_section(summary: Summary) -> Section:
    finished = complete(summary)
    dropped = [run for run in summary.runs if run.folds < finished[0].folds]
    members = {member.run for member in summary.chosen.members}
    # Long tables fold, so the baseline and the model's runs come before the rest.
    ranked = sorted(
        finished,
        key=lambda run: (run.role != "baseline", run.name not in members, loss_of(run)),
    )
    constant = summary.constant
    rows: list[list[Cell]] = [
        [
            "constant guess",
            "",
            constant.train_loss,
            constant.validation_loss,
            constant.validation_loss - constant.train_loss,
            Numeral(wording.metric(summary.metric_name, constant.metric)),
            *[None] * 4,
        ],
        *(_row(run, summary) for run in [*ranked, *dropped]),
    ]
    headings = ["run", "verdict", "training", "validation", "gap", summary.metric_name]
    headings += ["best epoch", "last epoch", "weight size", "folds"]
    caption = f"Losses are {summary.loss_name}. The lowest of many validation losses flatters."
    if any(run.recipe.patience for run in summary.runs):
        caption += " A run that stops early is judged on rows that did not pick its epoch."
    if dropped:
        caption += " Runs with fewer folds were cut short; their figures cover other rows."
    chosen = [at for at, row in enumerate(rows) if row[0] in members]
    table = TableBlock("Every run, with those in the model marked", headings, rows, caption, chosen)
    search: list[Block] = [Bullets(summary.search), name_words(summary)]
    return Section("Runs", [table, *search] if summary.search else [table])


def _row(run: RunSummary, summary: Summary) -> list[Cell]:
    metric = Numeral(wording.metric(summary.metric_name, run.metric))
    losses = [run.train_loss, run.validation_loss, run.gap]
    training = [run.best_epoch, run.stopped_epoch, run.weight_norm, run.folds]
    return [run.name, run.verdict, *losses, metric, *training]


def _kept_epoch(run: RunSummary) -> int | None:
    return run.best_epoch if run.recipe.patience else run.stopped_epoch


def _frame(label: str, run: RunSummary, scale: LossScale, summary: Summary) -> Frame:
    facts = [
        Fact("verdict", run.verdict),
        Fact("training", number(run.train_loss)),
        Fact("validation", number(run.validation_loss)),
        Fact("gap", number(run.gap)),
        Fact("epoch kept", number(_kept_epoch(run))),
        Fact("weight size", number(run.weight_norm)),
    ]
    folds = len(summary.split.train_rows)
    caption = f"Cut short after {run.folds} of {folds} folds." if run.folds < folds else ""
    return Frame(label, scale.chart(run.name, curves_of(run), caption), facts)


ENCODING_MEANINGS = {
    "bins": "also cuts each number into ranges, which suits steps and thresholds",
    "whitened": "merges numbers that nearly repeat each other into uncorrelated ones",
}
_MEANINGS = {
    **{name: regularizer.meaning for name, regularizer in REGULARIZERS.items()},
    "patience": (
        f"early stopping: {REGULARIZERS['patience'].meaning}, after that many epochs without a "
        "better one or at the end"
    ),
    "input_scale": "learns how much to heed each input; 0 is off",
    "linear": "no hidden layer: a weighted sum of the inputs",
    "hidden": "the widths of the hidden layers",
    "activation": "the bend that each hidden unit applies",
    "lr": "the learning rate: the size of each training step",
    **ENCODING_MEANINGS,
}


def name_words(summary: Summary) -> TableBlock:
    used = {word.partition("=")[0] for run in summary.runs for word in run.name.split()}
    rows = [[word, meaning] for word, meaning in _MEANINGS.items() if word in used]
    return TableBlock(
        "A run is named by how it differs from the baseline", ["word", "meaning"], rows
    )
