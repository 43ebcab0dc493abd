"""Prints blocks in a terminal, and lists the blocks that `fit` and `test` print."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from snugfit.records import settings
from snugfit.records.errors import counted, printable
from snugfit.records.recipe import BUILT_IN_ONLY, Recipe
from snugfit.records.summary import DataSummary, Notice, Scores, Summary
from snugfit.report import wording
from snugfit.report.blocks import Answer, Block, Bullets, Code, Numeral, Page, Section, TableBlock
from snugfit.report.model_sections import columns_table, metrics_table, recall_table
from snugfit.report.run_sections import effects_table, runs_table
from snugfit.report.sweep_sections import sweeps_table
from snugfit.report.wording import ends, metric, number

Printable = Block | Section | Answer | Notice | Page

_BASICS = ("hidden", "activation", "optimizer", "lr", "batch_size", "epochs")
_MOST_NAMES = 12
_MOST_CLASSES = 20
_MOST_FIGURES = 4
"""With more columns of figures, a table needs two-line headings to fit 80 characters."""


def show(*blocks: Printable) -> None:
    """Print blocks on standard output. No text is read as markup or as a control code.

    Charts and other drawings are left out. Of a page, only the text of its first screen is printed.
    """
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 200
    for block in blocks:
        _print(console, block)


def introduction(
    data: DataSummary, notices: Sequence[Notice], base: Recipe, built_in: bool
) -> Iterator[Printable]:
    """What `fit` prints before training: the data as it was read, and the base recipe."""
    reading = f" ({data.reading})" if data.reading else ""
    yield f"Read {counted(data.rows, 'row')} from {data.source}{reading}."
    yield f"Task: {data.task} of {data.target!r}. {data.task_reason}"
    if data.columns:
        yield _untitled(_merge_alike(columns_table(data.columns).without("role")))
    yield from notices
    changed = settings.differences(base, Recipe())
    wanted = {*_BASICS, *changed} - {*(() if built_in else BUILT_IN_ONLY)}
    shown = {name: value for name, value in vars(base).items() if name in wanted}
    yield f"Base recipe: {settings.spell_all(shown)}"


def results(summary: Summary) -> Iterator[Printable]:
    """What `fit` prints after training: the runs, what helped, and the choice."""
    yield summary.split.description
    yield Bullets(summary.search)
    yield _untitled(runs_table(summary, compact=True))
    yield f"Losses are {summary.loss_name}; * marks the runs in the model."
    if summary.sweeps and not summary.varied:
        yield sweeps_table(summary)
    diagnosis = summary.diagnosis
    yield Section(f"Baseline: {summary.verdict}", [f"{diagnosis.reason} {diagnosis.advice}"])
    for kind, effects in (("regularizer", summary.effects), ("step", summary.gains)):
        if effects:
            yield effects_table("", kind, effects)
    yield from _recall(summary.validation, "validation recall")
    matter = [one.column for one in summary.importance[:5] if one.loss_increase > 0]
    if matter and summary.beats_constant:
        yield f"Columns that matter most: {', '.join(matter)}."
    yield from (notice for notice in summary.notices if notice.kind == "time-limit")
    chosen = summary.chosen
    blend = "a blend led by " if chosen.members[1:] else ""
    yield Section(f"Chosen: {blend}{chosen.name}", [wording.what_was_chosen(summary)])
    yield (
        f"Validation loss {number(chosen.validation_loss.estimate)} (95% interval "
        f"{ends(chosen.validation_loss)}), {summary.metric_name} "
        f"{metric(summary.metric_name, chosen.metric)}. It "
        f"{'beats' if summary.beats_constant else 'is not shown to beat'} the constant guess."
    )
    yield from wording.scope(summary)
    yield from filter(
        None, [wording.would_trees_do_better(summary), wording.would_more_rows_help(summary)]
    )
    if chosen.cutoff is not None:
        yield f"The cutoff for {summary.data.classes[1]!r} is a probability of {chosen.cutoff:.3f}."


def test_result(summary: Summary) -> Iterator[Printable]:
    """The scores on the test rows; nothing while those are sealed."""
    if (test := summary.test) is None:
        return
    loss = (
        f"{wording.capitalized(summary.loss_name)} {number(test.loss)} (95% interval "
        f"{ends(test.interval)}); the constant guess has {number(test.constant_loss)}."
    )
    tables = [_untitled(metrics_table(test)), *_recall(test, "recall")]
    yield Section(
        f"Test, on {counted(test.rows, 'row')}", [loss, *tables, wording.how_sure(summary)]
    )


def next_step(summary: Summary) -> Iterator[Printable]:
    """Where the report is, and what to do next."""
    if summary.folder:
        yield f"\nReport: {Path(summary.folder) / 'report.html'}"
    yield Answer("Next", wording.what_next(summary), wording.next_command(summary))


def _print(console: Console, block: Printable) -> None:
    def line(text: str, style: str = "", wrap: bool = console.is_terminal) -> None:
        console.print(Text(printable(text), style), soft_wrap=not wrap)

    match block:
        case str():
            line(block)
        case Notice():
            line(f"Note: {block.message}", "yellow")
        case Bullets():
            for item in block.items:
                line(f"- {item}")
        case Code() if block.text:
            line(f"  {block.text}", wrap=False)  # A wrapped command could not be pasted.
        case Answer():
            line(f"{block.question}: {block.text}")
            _print(console, Code("", block.code))
        case TableBlock():
            if block.title:
                line(block.title, "bold")
            console.print(_rich_table(block.without("")))  # Drawings have no heading.
            if block.caption:
                line(f"{block.caption}\n")
        case Section():
            line(f"\n{block.title}", "bold")
            for inner in block.blocks:
                _print(console, inner)
        case Page():
            line(block.headline, "bold")
            for answer in (*block.answers, *(Answer("Note", note) for note in block.warnings)):
                _print(console, answer)


def _rich_table(block: TableBlock) -> Table:
    numeric = block.numeric_columns
    is_wide = sum(numeric) > _MOST_FIGURES
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    if is_wide and not all(numeric):
        table.row_styles = ["", "dim"]  # Long names wrap, and their rows would run together.
    for heading, is_figure in zip(block.headings, numeric, strict=True):
        text = printable(wording.capitalized(heading))
        table.add_column(
            Text(text.replace(" ", "\n", 1) if is_wide else text),
            justify="right" if is_figure else "left",
            no_wrap=is_figure,
            overflow="fold",
        )
    for at, row in enumerate(block.rows):
        first, *rest = (printable(block.text(cell)) for cell in row)
        table.add_row(*map(Text, [f"* {first}" if at in block.marked else first, *rest]))
    return table


def _untitled(table: TableBlock) -> TableBlock:
    return replace(table, title="", caption="")


def _recall(scores: Scores, heading: str) -> list[TableBlock]:
    """The recall table, cut short if there are many classes; none for a regression."""
    table = _untitled(recall_table(scores, heading))
    rows = list(table.rows[:_MOST_CLASSES])
    if more := len(table.rows) - len(rows):
        rows.append([f"and {more:,} more, in the report", *[Numeral("")] * 3])
    return [replace(table, rows=rows)] if rows else []


def _merge_alike(table: TableBlock) -> TableBlock:
    """Join the rows that differ only in their first cell, and list those cells."""
    alike = defaultdict(list)
    for first, *rest in table.rows:
        alike[tuple(rest)].append(table.text(first))
    rows = [[_some(names), *rest] for rest, names in alike.items()]
    return replace(table, headings=[f"{table.headings[0]}s", *table.headings[1:]], rows=rows)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
