"""The report's sections on the runs: what helped, their curves, and the table of them all."""

import math
from collections.abc import Iterable, Sequence

from snugfit.records.recipe import REGULARIZERS
from snugfit.records.settings import differences
from snugfit.records.summary import (
    BoostedTrees,
    ConstantGuess,
    Effect,
    Finding,
    RunSummary,
    Summary,
)
from snugfit.report.blocks import (
    Block,
    Bullets,
    Cell,
    Fact,
    Frame,
    Noted,
    Numeral,
    Section,
    Switcher,
    TableBlock,
    Whisker,
)
from snugfit.report.charts import padded
from snugfit.report.curves import LossScale, baseline_of, curves_of, scale_of
from snugfit.report.wording import findings
from snugfit.report.wording.diagnosis import run_verdict
from snugfit.report.wording.findings import ENCODING_MEANINGS
from snugfit.report.wording.formatting import ends, metric, number, percent, signed

_CONSTANT = "constant guess"
_COLOURS: dict[Finding, str] = {"helped": "blue", "hurt": "red"}
_CONTROLS = {
    "early stopping": "With early stopping, compared with early stopping alone",
    "baseline": "Compared with the baseline at its last epoch, which is easy to beat",
}
_SINGLE_TRAININGS = (
    "These rest on one training of each run, and share their 5%. The advice is one comparison, "
    "repeated where it was open, so it can show a gain that they cannot."
)
_STEPS = (
    "Each step lets more runs compete, and names the new winner. A step without one is left out. "
    "Each row is scored by the winner on other rows, so a step can hurt."
)
_CLEAR_RISE, _SLIGHT_DROP = 1.15, 0.03
"""A run is overconfident if its loss rises by this factor while its accuracy drops less."""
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


def effects_section(summary: Summary) -> Section:
    """The change in validation loss from each regularizer and each step of the search."""
    introduction = (
        f"Each change in {summary.loss_name} is measured on the same validation rows with and "
        "without the remedy; left of the line is better. A 95% interval that crosses the line "
        "means that the rows cannot tell the two apart. A run that is not shown to beat the "
        "constant guess gets no credit, and is marked as having no skill."
    )
    given = filter(None, [findings.other_gains(summary), findings.against_as_given(summary)])
    tables = effects_tables(summary)
    return Section("What helped", [introduction, *tables, *given] if tables else [])


def effects_tables(summary: Summary) -> list[TableBlock]:
    """A table for each control that regularizers were compared with, and one of the steps."""
    caption = _SINGLE_TRAININGS if summary.recommendation else ""
    tables = [
        effects_table(
            _CONTROLS[against],
            "remedy",
            [effect for effect in summary.effects if effect.against == against],
            caption * (against != "baseline"),
        )
        for against in dict.fromkeys(effect.against for effect in summary.effects)
    ]
    if summary.gains:
        title = "Step by step, each on top of the one before"
        tables.append(effects_table(title, "step", summary.gains, _STEPS))
    return [table.without("against") for table in tables]  # The titles say it.


def effects_table(
    title: str, kind: str, effects: Sequence[Effect], caption: str = ""
) -> TableBlock:
    """A row for each effect, with its interval drawn. `kind` heads the column of their names."""
    places = [end for effect in effects for end in vars(effect.change).values()]
    span = padded([0, *places]) or (-1, 1)
    rows: list[list[Cell]] = [
        [
            Noted(effect.name, effect.run or ""),
            effect.against,
            effect.finding,
            _whisker(effect, span),
            Numeral(signed(effect.change.estimate)),
            Numeral(ends(effect.change)),
        ]
        for effect in effects
    ]
    headings = [kind, "against", "finding", "", "change in loss", "95% interval"]
    return TableBlock(title, headings, rows, caption)


def curves_section(summary: Summary) -> Section:
    """Any run's loss curves, picked from a menu, and the baseline's diagnosis."""
    runs = [run for run in summary.runs if not _has_duplicate_curves(run, summary)]
    frames = [run_frame(run.name, run, scale_of(summary, [run]), summary) for run in runs]
    start = next((at for at, run in enumerate(runs) if run.role == "baseline"), 0)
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
    if summary.chosen.name == runs[start].name or not summary.beats_constant:
        verdict += f" {diagnosis.advice}"
    switcher = Switcher("Run", frames, start, menu=True, overlay=True)
    remarks = [verdict, _overconfidence(runs[start], summary), *diagnosis.caveats]
    return Section("Curves", [introduction, switcher, " ".join(filter(None, remarks))])


def run_frame(label: str, run: RunSummary, scale: LossScale, summary: Summary) -> Frame:
    """A run's loss chart and its main figures, as one position of a slider or a menu."""
    kept = "best" if run.recipe.patience else "last"
    facts = [
        Fact("verdict", verdict_of(run)),
        Fact("training", number(run.train_loss), f"at the {kept} epoch"),
        Fact("validation", number(run.validation_loss), f"at the {kept} epoch"),
        Fact("gap", number(run.gap)),
        Fact("weight size", number(run.weight_norm)),
    ]
    twin = stopped_twin(run, summary.runs)
    if twin and twin.folds == run.folds:
        facts.insert(3, Fact("validation", number(twin.validation_loss), "if stopped early"))
    remarks, folds = [], len(summary.split.train_rows)
    if run.folds < folds:
        remarks.append(f"On {run.folds} of the {folds} folds.")
    if (twin or run.recipe.patience) and run.best_epoch:
        lowest = min(loss for loss in run.curves.validation_loss if loss is not None)
        remarks.append(
            f"The diamond, at {number(lowest)}, is the lowest point of the folds' mean curve. The "
            "figure for stopping early differs, because each fold stops by itself, and scores a "
            "row at an epoch that other rows picked."
        )
    return Frame(label, scale.chart(run.name, curves_of(run), " ".join(remarks)), facts)


def verdict_of(run: RunSummary) -> str:
    return run_verdict(run.verdict, run.recipe, run.best_epoch, run.stopped_epoch)


def stopped_twin(run: RunSummary, runs: Iterable[RunSummary]) -> RunSummary | None:
    """The best run that differs from this one only by stopping early."""
    twins = [other for other in runs if other.recipe.patience and _is_twin(other, run)]
    return min(twins, key=loss_or_infinity, default=None)


def _is_twin(stopped: RunSummary, whole: RunSummary) -> bool:
    is_alike = stopped.encoding == whole.encoding and not whole.recipe.patience
    return is_alike and vars(stopped.recipe) | {"patience": None} == vars(whole.recipe)


def _has_duplicate_curves(run: RunSummary, summary: Summary) -> bool:
    """Whether its curves equal another run's, from which it differs only in the epoch it keeps."""
    went_to_the_end = run.recipe.patience and run.stopped_epoch == run.recipe.epochs
    return bool(went_to_the_end) and any(_is_twin(run, other) for other in summary.runs)


def _overconfidence(run: RunSummary, summary: Summary) -> str:
    """Why the validation loss rose while the accuracy held, if it did."""
    twin = stopped_twin(run, summary.runs)
    if not (summary.metric_name == "accuracy" and twin and twin.metric and run.metric):
        return ""
    loss_rose = loss_or_infinity(run) >= _CLEAR_RISE * loss_or_infinity(twin)
    if not loss_rose or run.metric < twin.metric - _SLIGHT_DROP:
        return ""
    return (
        f"Its accuracy hardly suffers ({percent(twin.metric)} at the best epoch, and "
        f"{percent(run.metric)} at the last). It is not wrong much more often, but it grows far "
        "too sure of itself, and the loss charges most for a confident mistake."
    )


def runs_section(summary: Summary) -> Section:
    """The table of all runs and, after a search, its steps and the words in the runs' names."""
    search: list[Block] = [Bullets(summary.search), _glossary(summary)] if summary.search else []
    trees = filter(None, [findings.would_trees_do_better(summary)])
    return Section("Runs", [runs_table(summary), *trees, *search])


def runs_table(summary: Summary, compact: bool = False) -> TableBlock:
    """A row for each run, the boosted trees and the constant guess, with those in the model marked.

    The `compact` table fits 80 columns. It keeps the order of training, and notes beside a run's
    name that it diverged or was cut short, in place of the columns that would say so.
    """
    members = {member.run for member in summary.chosen.members}
    complete = complete_runs(summary)
    dropped = [run for run in summary.runs if run.folds < complete[0].folds]
    # A page folds long tables, so the baseline and the model's runs come before the rest.
    complete.sort(
        key=lambda run: (run.role != "baseline", run.name not in members, loss_or_infinity(run))
    )
    runs = summary.runs if compact else [*complete, *dropped]
    rows = {run.name: _run_row(run, summary, compact) for run in runs}
    guess = {_CONSTANT: _reference_row(_CONSTANT, summary.constant, Numeral(""), summary)}
    if trees := summary.boosted_trees:
        name = "boosted trees" + _folds_remark(trees.folds, summary) * compact
        guess = {name: _reference_row(name, trees, trees.folds, summary)} | guess
    rows = rows | guess if compact else guess | rows

    headings = ["run", "verdict", "training loss", "validation loss", "gap", "best epoch"]
    headings += ["last epoch", "weight size", summary.metric_name, "folds"]
    caption = f"Losses are {summary.loss_name}. The lowest of many validation losses flatters."
    if any(run.recipe.patience for run in runs):
        caption += " A run that stops early is judged on rows that did not pick its epoch."
    if dropped:
        caption += " Runs with fewer folds cover fewer rows; compare them only with each other."
    marked = [at for at, name in enumerate(rows) if name in members]
    title = "Every run, with those in the model marked"
    table = TableBlock(title, headings, list(rows.values()), caption, marked)
    if summary.metric_name == summary.loss_name:  # An RMSE is not listed twice.
        table = table.without(summary.metric_name)
    return table.without("verdict", "last epoch", "folds") if compact else table


def complete_runs(summary: Summary) -> list[RunSummary]:
    """The runs that finished every fold. The others' figures cover other rows."""
    most = max(run.folds for run in summary.runs)
    return [run for run in summary.runs if run.folds == most]


def loss_or_infinity(run: RunSummary) -> float:
    """The validation loss as a sort key, so that a run without one comes last."""
    return math.inf if run.validation_loss is None else run.validation_loss


def _run_row(run: RunSummary, summary: Summary, with_remark: bool) -> list[Cell]:
    name = run.name
    if with_remark and run.verdict == "diverged":
        name += " (diverged)"
    elif with_remark:
        name += _folds_remark(run.folds, summary)
    losses: list[Cell] = [run.train_loss, run.validation_loss, Numeral(signed(run.gap))]
    training = [run.best_epoch or None, run.stopped_epoch, run.weight_norm]
    score = Numeral(metric(summary.metric_name, run.metric))
    return [name, verdict_of(run), *losses, *training, score, run.folds]


def _reference_row(
    name: str, found: ConstantGuess | BoostedTrees, folds: Cell, summary: Summary
) -> list[Cell]:
    """The row of a predictor that is no network, and so has no verdict, epochs or weights."""
    train, validation, blank = found.train_loss, found.validation_loss, Numeral("")
    gap, score = signed(validation - train), metric(summary.metric_name, found.metric)
    return [name, "", train, validation, Numeral(gap), blank, blank, blank, Numeral(score), folds]


def _folds_remark(folds: int, summary: Summary) -> str:
    most = len(summary.split.train_rows)
    return f" ({folds} of {most} folds)" if folds < most else ""


def _glossary(summary: Summary) -> TableBlock:
    """The meaning of each setting and encoding that sets some run apart from the baseline."""
    baseline, used = baseline_of(summary), {run.encoding for run in summary.runs}
    for run in summary.runs:
        changed = set(differences(run.recipe, baseline.recipe))
        if run.role == "linear":
            changed = (changed - {"hidden"}) | {"linear"}
        if run.recipe.patience == run.recipe.epochs:  # Its name says so in plain words.
            changed.discard("patience")
        used |= changed
    rows = [[word, meaning] for word, meaning in _MEANINGS.items() if word in used]
    title = "A run is named by how it differs from the baseline"
    return TableBlock(title, ["word", "meaning"], rows)


def _whisker(effect: Effect, span: tuple[float, float]) -> Whisker:
    low, estimate, high = effect.change.low, effect.change.estimate, effect.change.high
    values = 0, estimate if low is None else low, estimate, estimate if high is None else high
    zero, left, middle, right = ((value - span[0]) / (span[1] - span[0]) for value in values)
    return Whisker(zero, left, middle, right, _COLOURS.get(effect.finding, "grey"))
