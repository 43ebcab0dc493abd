"""The report's sections on the runs: what helped, their curves, and the table of them all."""

import math
from collections.abc import Iterable

from snugfit.records.recipe import REGULARIZERS
from snugfit.records.settings import differences
from snugfit.records.summary import (
    BoostedTrees,
    ConstantGuess,
    RunSummary,
    Summary,
)
from snugfit.report.blocks import (
    Block,
    Bullets,
    Cell,
    Fact,
    Frame,
    Numeral,
    Section,
    Switcher,
    TableBlock,
)
from snugfit.report.curves import LossScale, baseline_of, curves_of, scale_of
from snugfit.report.wording import findings
from snugfit.report.wording.diagnosis import run_verdict
from snugfit.report.wording.findings import ENCODING_MEANINGS
from snugfit.report.wording.formatting import capitalized, metric, number, percent, signed
from snugfit.report.wording.quality import validated

_CONSTANT = "constant guess"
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
    "taught": "also trains on made-up rows, which trees labelled",
}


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
            f"The diamond, at {number(lowest)}, is the lowest point of this curve. The figure for "
            "stopping early differs, because each row is scored at an epoch that other rows of its "
            "fold picked."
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
    return Section("Runs", [runs_table(summary), *_model_table(summary), *trees, *search])


def runs_table(summary: Summary, compact: bool = False) -> TableBlock:
    """A row for each run, the boosted trees and the constant guess, with those in the model marked.

    The `compact` table fits 80 columns. It keeps the order of training, and notes beside a run's
    name that it diverged or was cut short, in place of the columns that would say so.
    """
    members = {member.run for member in summary.chosen.members}
    most = complete_runs(summary)[0].folds

    def place(run: RunSummary) -> tuple[bool, bool, int, float]:
        """A page folds long tables, so the baseline and the model's runs come first."""
        return run.role != "baseline", run.name not in members, -run.folds, loss_or_infinity(run)

    runs = summary.runs if compact else sorted(summary.runs, key=place)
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
    if summary.validation.prices or summary.chosen.cutoff is not None:
        caption += " Every accuracy here is that of naming the likeliest class, unlike the model's."
    if any(run.folds < most for run in runs):
        caption += " Runs with fewer folds cover fewer rows; compare them only with each other."
    marked = [at for at, name in enumerate(rows) if name in members]
    title = f"Every run, with those in {validated(summary)} marked"
    table = TableBlock(title, headings, list(rows.values()), caption, marked)
    if summary.metric_name == summary.loss_name:  # An RMSE is not listed twice.
        table = table.without(summary.metric_name)
    return table.without("verdict", "last epoch", "folds") if compact else table


def _model_table(summary: Summary) -> list[TableBlock]:
    """The model's own loss beside its members', where the two differ."""
    chosen, losses = summary.chosen, {run.name: run.validation_loss for run in summary.runs}
    own, leading = chosen.validation_loss.estimate, losses.get(chosen.members[0].run)
    if not chosen.members[1:] and number(own) == number(leading):
        return []
    losses[_CONSTANT] = summary.constant.validation_loss
    rows: list[list[Cell]] = [
        [member.run, Numeral(percent(member.share)), losses.get(member.run)]
        for member in chosen.members
    ]
    rows.append([f"{validated(summary)}, judged on rows that did not choose it", Numeral(""), own])
    caption = (
        "The members were chosen for their low losses on these rows, so those flatter. For the "
        "model's figure, each part of the rows is scored by a choice made on the other parts. So "
        "it can be higher than any member's, though averaging often makes it lower."
    )
    headings = ["run", "share", "validation loss"]
    return [
        TableBlock(
            f"{capitalized(validated(summary))} and its members",
            headings,
            rows,
            caption,
            [len(rows) - 1],
        )
    ]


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
        changed = {"taught"} if run.teacher else set(differences(run.recipe, baseline.recipe))
        if run.role == "linear":
            changed = (changed - {"hidden"}) | {"linear"}
        if run.recipe.patience == run.recipe.epochs:  # Its name says so in plain words.
            changed.discard("patience")
        used |= changed
    rows = [[word, meaning] for word, meaning in _MEANINGS.items() if word in used]
    title = "A run is named by how it differs from the baseline"
    return TableBlock(title, ["word", "meaning"], rows)
