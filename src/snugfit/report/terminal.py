"""Prints blocks in a terminal, and lists the blocks that `fit` and `test` print."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from snugfit.records import settings
from snugfit.records.errors import counted, listing, printable
from snugfit.records.recipe import BUILT_IN_ONLY, Recipe
from snugfit.records.summary import ColumnNote, DataSummary, Notice, Scores, Summary, weighty
from snugfit.report.blocks import Answer, Block, Bullets, Code, Numeral, Page, Section, TableBlock
from snugfit.report.progress import untold
from snugfit.report.sections.columns import columns_table
from snugfit.report.sections.effects import effects_table
from snugfit.report.sections.model import metrics_table, recall_table
from snugfit.report.sections.runs import runs_table
from snugfit.report.sections.sweeps import sweeps_table
from snugfit.report.wording import findings, quality
from snugfit.report.wording.advice import advice
from snugfit.report.wording.caveats import remarks, study_caveats
from snugfit.report.wording.formatting import capitalized, joined
from snugfit.report.wording.next_step import next_command, what_next
from snugfit.report.wording.units import in_target_units

Printable = Block | Section | Answer | Notice | Page

_BASICS = ("hidden", "activation", "optimizer", "lr", "batch_size", "epochs")
_PLURALS = {"category": "categories"}
_MOST_NAMES = 12
_MOST_CLASSES = 20
_MOST_FIGURES = 4
"""With more columns of figures than this, a table needs two-line headings to fit 80 characters."""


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
    data: DataSummary, notices: Sequence[Notice], verbose: bool = False
) -> Iterator[Printable]:
    """What `fit` prints before training: the data as it was read."""
    reading = f" ({data.reading})" if data.reading else ""
    yield f"Read {counted(data.rows, 'row')} from {data.source}{reading}."
    yield f"Task: {data.task} of {data.target!r}. {data.task_reason}"
    if data.columns and verbose:
        yield _untitled(_merge_alike(columns_table(data.columns).without("role")))
    elif data.columns:
        yield _columns_in_brief(data.columns)
    yield from notices


def results(
    summary: Summary, verbose: bool = False, told: Sequence[Notice] = ()
) -> Iterator[Printable]:
    """What `fit` prints after training: how good the model is, and what helped.

    The caveats stand above the figures. Other notices are left out if they were `told` before.
    """
    summary = in_target_units(summary)
    if verbose:
        yield from _every_run(summary)
    yield from untold(remarks(summary.notices), told)
    yield from _how_good(summary, verbose)
    matter = [one.column for one in weighty(summary.importance)[:5]]
    sentences = [
        *findings.what_was_chosen(summary),
        f"Columns that matter most: {', '.join(matter)}." * bool(matter and summary.beats_constant),
    ]
    answers = (
        findings.other_gains,
        findings.against_as_given,
        findings.would_trees_do_better,
        findings.would_more_rows_help,
    )
    lines = [*advice(summary), *filter(None, (one(summary) for one in answers))]
    yield Section(f"Advice{quality.for_unseen(summary)}", lines)
    yield Section("Chosen", list(filter(None, sentences)))


def test_result(summary: Summary) -> Iterator[Printable]:
    """The scores on the test rows; nothing while those are sealed."""
    if summary.test:
        yield from remarks(summary.notices)
        yield from _how_good(in_target_units(summary), with_recall=True)


def _how_good(summary: Summary, with_recall: bool) -> Iterator[Printable]:
    rows, scores = quality.latest_scores(summary)
    heading = f"{scores.rows:,} {rows} rows"
    heading += quality.for_unseen(summary) * quality.is_for_unseen(summary)
    metrics = metrics_table(scores, quality.leading_metrics(summary), heading)
    tables = [_untitled(metrics), *(short_recall_table(scores) if with_recall else [])]
    if caveats := study_caveats(summary):
        yield ""
        yield from caveats
    yield Section(quality.headline(summary), [*tables, *quality.how_sure(summary)])


def _every_run(summary: Summary) -> Iterator[Printable]:
    is_module, changed = summary.network == "module", settings.differences(summary.base, Recipe())
    wanted = {*_BASICS, *changed} - {*summary.varied, *(BUILT_IN_ONLY if is_module else ())}
    base = {name: value for name, value in settings.of(summary.base).items() if name in wanted}
    yield f"Base recipe: {settings.spell_all(base)}"
    yield summary.split.description
    yield Bullets(summary.search)
    yield ""
    yield _untitled(runs_table(summary, compact=True))
    yield f"Losses are {summary.loss_name}; * marks the runs in the model.\n"
    if summary.sweeps and not summary.varied:
        yield sweeps_table(summary)
    diagnosis = summary.diagnosis
    yield Section(f"Baseline: {summary.verdict}", [f"{diagnosis.reason} {diagnosis.advice}"])
    for kind, effects in (("regularizer", summary.effects), ("step", summary.gains)):
        if effects:
            yield from ("", effects_table("", kind, effects).without("before", "after"))


def _columns_in_brief(columns: Sequence[ColumnNote]) -> str:
    kinds = Counter(column.kind for column in columns if column.used)
    used = [
        f"{count:,} {kind if count == 1 else _PLURALS.get(kind, kind + 's')}"
        for kind, count in kinds.items()
    ]
    reasons = defaultdict(list)
    for column in (column for column in columns if not column.used):
        reasons[column.reason].append(column.name)
    left_out = "; ".join(f"{listing(names, 4)}: {reason}" for reason, names in reasons.items())
    return f"Columns: {joined(used)}." + f" Left out {left_out}." * bool(left_out)


def next_step(summary: Summary) -> Iterator[Printable]:
    """Where the report is, and what to do next."""
    if summary.folder:
        yield f"\nReport: {Path(summary.folder) / 'report.html'}"
    yield Answer("Next", what_next(summary), next_command(summary))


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
            first, *rest = block.lines or [""]
            for text in (f"{block.question}: {first}", *(f"  {text}" for text in rest)):
                line(text)
            _print(console, Code("", block.code))
        case TableBlock():
            if block.title:
                line(f"\n{block.title}", "bold")
            console.print(_rich_table(block.without("")))  # Drawings have no heading.
            if block.caption:
                line(block.caption)
        case Section():
            line(f"\n{block.title}", "bold")
            for inner in block.blocks:
                _print(console, inner)
        case Page():
            line(f"\n{block.headline}", "bold")
            for answer in (*block.answers, *(Answer("Note", note) for note in block.warnings)):
                _print(console, answer)


def _rich_table(block: TableBlock) -> Table:
    numeric = block.numeric_columns
    is_wide = sum(numeric) > _MOST_FIGURES
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    if is_wide and not all(numeric):
        table.row_styles = ["", "dim"]  # Long names wrap, and their rows would run together.
    for heading, is_figure in zip(block.headings, numeric, strict=True):
        text = printable(capitalized(heading))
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


def short_recall_table(scores: Scores) -> list[TableBlock]:
    """The recall table, cut short if there are many classes; none for a regression."""
    table = _untitled(recall_table(scores))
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
