"""The sections on what went in: the columns, the split, and how to repeat the study."""

from snugfit.records.errors import counted
from snugfit.records.recipe import BUILT_IN_ONLY
from snugfit.records.settings import spell_all
from snugfit.records.summary import Summary
from snugfit.report.html.blocks import Bar, Block, Cell, Code, Numeral, Section, Table
from snugfit.report.html.glossary import ENCODING_MEANINGS
from snugfit.report.wording import capitalized, percent

_MOST_COLUMNS = 5_000


def columns_section(summary: Summary) -> Section:
    tables = [_importance(summary), _treatments(summary)]
    return Section("Columns", [table for table in tables if table.rows])


def split_section(summary: Summary) -> Section:
    data, split = summary.data, summary.split
    read = f" ({data.reading})" if data.reading else ""
    logarithm = " Losses are those of its logarithm." if data.log_target else ""
    source = (
        f"{counted(data.rows, 'row')} came from {data.source}{read}. Predicting {data.target} is "
        f"a {data.task}. {capitalized(data.task_reason).rstrip('.')}.{logarithm}"
    )
    folds = enumerate(zip(split.train_rows, split.validation_rows, strict=True), start=1)
    rows: list[list[Cell]] = [[f"fold {at}", *counts, split.test_rows] for at, counts in folds]
    table = Table("Rows", ["", "training", "validation", "test"], rows)
    return Section("Split", [source, f"{split.description} The seed was {split.seed}.", table])


def repeat_section(summary: Summary) -> Section:
    chosen = summary.chosen
    settings = {
        name: value
        for name, value in vars(chosen.recipe).items()
        if summary.network == "built-in" or name not in BUILT_IN_ONLY
    }
    blocks: list[Block] = [Code("The command", summary.command)] if summary.command else []
    blocks.append(Code("In Python", summary.python))
    if len(chosen.members) > 1:
        shares = [(member.run, Numeral(percent(member.share))) for member in chosen.members]
        blocks.append(Table("The chosen blend", ["run", "share"], shares))
    part = "leading" if chosen.members[1:] else "chosen"
    recipe = f"The {part} recipe (encoding: {chosen.encoding}; epoch kept: {chosen.epochs:,})"
    blocks.append(Code(recipe, spell_all(settings)))
    blocks += [
        Code(f"The same in {name}", code, folded=True) for name, code in summary.snippets.items()
    ]
    return Section("Repeat it", blocks)


def _importance(summary: Summary) -> Table:
    ranked = sorted(summary.importance, key=lambda each: -each.loss_increase)[:_MOST_COLUMNS]
    largest = max((each.loss_increase for each in ranked), default=0) or 1
    rows: list[list[Cell]] = [
        [each.column, Bar(max(each.loss_increase, 0) / largest), each.loss_increase]
        for each in ranked
    ]
    caption = "The rise in validation loss when a column is shuffled. It shows use, not cause."
    return Table("The columns that matter", ["column", "", "rise in loss"], rows, caption)


def _treatments(summary: Summary) -> Table:
    columns = sorted(summary.data.columns, key=lambda column: column.used)
    rows = [[c.name, c.kind, "used" if c.used else "left out", c.treatment] for c in columns]
    unlisted = len(rows) - _MOST_COLUMNS
    members = {member.run for member in summary.chosen.members}
    encodings = {run.encoding for run in summary.runs if run.name in members}
    notes = [
        f"The model uses the {name} encoding, which {meaning}."
        for name, meaning in ENCODING_MEANINGS.items()
        if name in encodings
    ]
    notes += [f"The study's summary lists {unlisted:,} more."] if unlisted > 0 else []
    headings = ["column", "kind", "role", "treatment"]
    return Table("What was done to each", headings, rows[:_MOST_COLUMNS], " ".join(notes))
