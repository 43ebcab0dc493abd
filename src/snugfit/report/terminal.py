"""A summary as text and tables for a terminal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from snugfit.records import settings
from snugfit.records.errors import counted, printable
from snugfit.records.recipe import BUILT_IN_ONLY, Recipe
from snugfit.records.summary import ClassScore, DataSummary, Effect, Notice, RunSummary, Summary
from snugfit.report import wording
from snugfit.report.wording import ends, metric, number, percent, signed

Parts = Iterator[RenderableType]

_BASICS = ("hidden", "activation", "optimizer", "lr", "batch_size", "epochs")
_MOST_NAMES = 12
_MOST_CLASSES = 20


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> Table:
    """The first `left` columns are words, which may wrap; the rest are figures."""
    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for at, header in enumerate(headers):
        is_figure = at >= left
        drawn.add_column(
            Text(header),
            justify="right" if is_figure else "left",
            no_wrap=is_figure,
            overflow="fold",
        )
    for row in rows:
        drawn.add_row(*(Text(printable(cell)) for cell in row))
    return drawn


def introduction(
    data: DataSummary, notices: Sequence[Notice], base: Recipe, built_in: bool
) -> Parts:
    reading = f" ({data.reading})" if data.reading else ""
    yield f"Read {counted(data.rows, 'row')} from {data.source}{reading}."
    yield f"Task: {data.task} of {data.target!r}. {data.task_reason}"
    alike = defaultdict(list)
    for column in data.columns:
        alike[column.kind, column.treatment].append(column.name)
    if alike:
        rows = ((_some(names), *treated) for treated, names in alike.items())
        yield table(("Columns", "Kind", "What was done"), rows, left=3)
    yield from (Text(f"Note: {printable(notice.message)}", "yellow") for notice in notices)
    changed = settings.differences(base, Recipe())
    wanted = {*_BASICS, *changed} - {*(() if built_in else BUILT_IN_ONLY)}
    shown = {name: value for name, value in vars(base).items() if name in wanted}
    yield f"Base recipe: {settings.spell_all(shown)}"


def results(summary: Summary) -> Parts:
    yield summary.split.description
    yield from (f"- {step}" for step in summary.search)
    yield _runs(summary)
    yield f"Losses are {summary.loss_name}; * marks the runs in the model."
    yield Text(f"\nBaseline: {summary.verdict}", "bold")
    yield Text(f"{summary.diagnosis.reason} {summary.diagnosis.advice}")
    for effects in (summary.effects, summary.gains):
        if effects:
            yield _effects(effects, "Regularizer" if effects is summary.effects else "Step")
    if summary.validation.classes:
        yield _recalls("Validation recall", summary.validation.classes)
    matter = [one.column for one in summary.importance[:5] if one.loss_increase > 0]
    if matter and summary.beats_constant:
        yield f"Columns that matter most: {', '.join(matter)}."
    yield from (f"Note: {n.message}" for n in summary.notices if n.kind == "time-limit")
    chosen = summary.chosen
    blend = "a blend led by " if chosen.members[1:] else ""
    yield Text(f"\nChosen: {blend}{chosen.name}", "bold")
    yield Text(wording.what_was_chosen(summary))
    yield Text(
        f"Validation loss {number(chosen.validation_loss.estimate)} (95% interval "
        f"{ends(chosen.validation_loss)}), {summary.metric_name} "
        f"{metric(summary.metric_name, chosen.metric)}. It "
        f"{'beats' if summary.beats_constant else 'is not shown to beat'} the constant guess."
    )
    if chosen.cutoff is not None:
        yield f"The cutoff for {summary.data.classes[1]!r} is a probability of {chosen.cutoff:.3f}."


def test_result(summary: Summary) -> Parts:
    if (test := summary.test) is None:
        return
    yield Text(f"\nTest, on {counted(test.rows, 'row')}", "bold")
    yield (
        f"{wording.capitalized(summary.loss_name)} {number(test.loss)} (95% interval "
        f"{ends(test.interval)}); the constant guess has {number(test.constant_loss)}."
    )
    rows = (
        (
            wording.METRIC_NAMES.get(name, name),
            metric(name, value),
            metric(name, test.constant_metrics[name]),
        )
        for name, value in test.metrics.items()
    )
    yield table(("", "Model", "Constant guess"), rows)
    if test.classes:
        yield _recalls("Recall", test.classes)
    yield Text(wording.how_sure(summary))


def next_step(summary: Summary) -> Parts:
    if summary.folder:
        yield f"\nReport: {Path(summary.folder) / 'report.html'}"
    yield f"Next: {wording.what_next(summary)}"
    if command := wording.next_command(summary):
        yield f"  {command}"


def _runs(summary: Summary) -> Table:
    members = {member.run for member in summary.chosen.members}
    folds, constant = len(summary.split.train_rows), summary.constant

    def row(run: RunSummary) -> Sequence[str]:
        remark = f" ({run.folds} of {folds} folds)" if run.folds < folds else ""
        remark = " (diverged)" if run.verdict == "diverged" else remark
        return (
            f"{'* ' if run.name in members else ''}{run.name}{remark}",
            *map(number, (run.train_loss, run.validation_loss)),
            signed(run.gap),
            str(run.best_epoch or wording.UNKNOWN),
            number(run.weight_norm),
            metric(summary.metric_name, run.metric),
        )

    guess = (
        "constant guess",
        *map(number, (constant.train_loss, constant.validation_loss)),
        signed(constant.validation_loss - constant.train_loss),
        "",
        "",
        metric(summary.metric_name, constant.metric),
    )
    figures = ("Training\nloss", "Validation\nloss", "Gap", "Best\nepoch", "Weight\nsize")
    headers = ("Run", *figures, wording.capitalized(summary.metric_name))
    drawn = table(headers, [*map(row, summary.runs), guess])
    drawn.row_styles = ["", "dim"]  # Long names wrap, and their rows would run together.
    return drawn


def _effects(effects: Sequence[Effect], title: str) -> Table:
    rows = (
        (one.name, one.against, one.finding, signed(one.change.estimate), ends(one.change))
        for one in effects
    )
    return table((title, "Against", "Finding", "Change in loss", "95% interval"), rows, left=3)


def _recalls(title: str, classes: Sequence[ClassScore]) -> Table:
    rows = [
        (str(one.label), f"{one.rows:,}", percent(one.recall), percent(one.constant_recall))
        for one in classes[:_MOST_CLASSES]
    ]
    if more := len(classes) - len(rows):
        rows.append((f"and {more:,} more, in the report", "", "", ""))
    return table(("Class", "Rows", title, "Constant guess"), rows)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
