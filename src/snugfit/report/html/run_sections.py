"""The sections on runs: their curves, their strengths, and the table of them all."""

from collections.abc import Sequence

from snugfit.records.recipe import REGULARIZER_NAMES
from snugfit.records.settings import spell
from snugfit.records.summary import RunSummary, Summary
from snugfit.report import wording
from snugfit.report.html import families, glossary
from snugfit.report.html.blocks import (
    Block,
    Bullets,
    Cell,
    Fact,
    Frame,
    Numeral,
    Row,
    Section,
    Switcher,
    Table,
)
from snugfit.report.html.charts import Axis, Chart, Line, Series, padded
from snugfit.report.html.families import Family
from snugfit.report.html.loss_curves import LossCurves, LossScale
from snugfit.report.wording import number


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
    found = families.longest_families(summary)
    introduction = (
        "Each slider starts at its best run, and moves through runs that differ in that one "
        "setting. Too little restraint leaves a wide gap; too much raises both curves. The size "
        "of the weights is a clue, never the goal."
    )
    blocks = [block for family in found for block in family_blocks(summary, family)]
    return Section("Strengths", [introduction, *blocks] if blocks else [])


def family_blocks(summary: Summary, family: Family) -> list[Block]:
    """A slider through a family's curves, then its losses and weight sizes."""
    name = REGULARIZER_NAMES.get(family.setting, family.setting)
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
    twins = [families.stopped_twin(run, families.complete(summary)) for run in runs]
    if all(twins):
        stopped = [twin.validation_loss for twin in twins if twin]
        losses.append(Line("validation, stopped early", positions, stopped, "green", "dot", True))
    sizes = Line("", positions, [run.weight_norm for run in runs], "pink", markers=True)
    x = Axis(name, labels=labels)
    size_axis = Axis("sum of squared weights", padded([0, *sizes.y]))
    return [
        Switcher(name, frames, runs.index(min(runs, key=families.loss_of))),
        Row(
            [
                Chart(f"Loss against {name}", losses, x, Axis(summary.loss_name)),
                Chart(f"Weight size against {name}", [sizes], x, size_axis),
            ]
        ),
    ]


def stopping_section(summary: Summary) -> Section:
    title = "Stopping or penalizing"
    contrast = families.contrast(families.complete(summary))
    if contrast is None:
        return Section(title, [])
    plain, stopped, penalized = contrast.plain, contrast.stopped, contrast.penalized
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
    return Section(title, [Row(charts), Table("What each one changed", headings, rows)])


def runs_section(summary: Summary) -> Section:
    complete = families.complete(summary)
    dropped = [run for run in summary.runs if run.folds < complete[0].folds]
    members = {member.run for member in summary.chosen.members}
    # Long tables fold, so the baseline and the model's runs come before the rest.
    ranked = sorted(
        complete,
        key=lambda run: (run.role != "baseline", run.name not in members, families.loss_of(run)),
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
    table = Table("Every run, with those in the model marked", headings, rows, caption, chosen)
    search: list[Block] = [Bullets(summary.search), glossary.name_words(summary)]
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
