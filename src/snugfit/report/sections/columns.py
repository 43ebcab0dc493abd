"""The report's section on the columns: which matter, how, and what was done to each."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from snugfit.records.summary import ColumnNote, Interval, Shape, Summary
from snugfit.report.blocks import Bar, Block, Cell, Row, Section, TableBlock, Whisker
from snugfit.report.charts import Axis, Chart, Line, padded
from snugfit.report.wording.findings import ENCODING_MEANINGS

_MOST_COLUMNS = 5_000
_CALENDARS = (
    "monday tuesday wednesday thursday friday saturday sunday",
    "january february march april may june july august september october november december",
)


def columns_section(summary: Summary) -> Section:
    """How much each column matters, and what was done to it."""
    charts = [_shape(shape, summary) for shape in summary.shapes]
    pairs = [Row(charts[at : at + 2]) for at in range(0, len(charts), 2)]
    importance = [_importance(summary)] if summary.importance else []
    treatments = [_treatments(summary)] if summary.data.columns else []
    return Section("Columns", [*importance, *pairs, *treatments])


def columns_table(columns: Sequence[ColumnNote]) -> TableBlock:
    """Each column's kind, whether it is used, and how it was prepared or why it was left out."""
    rows = [[c.name, c.kind, "used" if c.used else "left out", c.treatment] for c in columns]
    return TableBlock("What was done to each", ["column", "kind", "role", "what was done"], rows)


def _importance(summary: Summary) -> TableBlock:
    ranked = sorted(summary.importance, key=lambda each: -each.loss_increase)[:_MOST_COLUMNS]
    largest = max((each.loss_increase for each in ranked), default=0) or 1
    rows: list[list[Cell]] = [
        [each.column, Bar(max(each.loss_increase, 0) / largest), each.loss_increase]
        for each in ranked
    ]
    rise = f"rise in {summary.loss_name}"
    caption = f"The {rise} on validation rows when a column is shuffled. It shows use, not cause."
    return TableBlock("The columns that matter", ["column", "", rise], rows, caption)


def _shape(shape: Shape, summary: Summary) -> Block:
    """A curve over numbers, or a row for each named value, since an axis has no room for names."""
    title = f"The effect of {shape.column}"
    what = summary.data.target if shape.label is None else f"probability of {shape.label}"
    span = padded([each for other in summary.shapes for each in other.predictions])
    caption = "The mean prediction if every row had that value, on one scale for all columns."
    if numbers := [value for value in shape.values if not isinstance(value, str)]:
        line = Line("", numbers, shape.predictions, "blue", markers=True)
        return Chart(title, [line], Axis(shape.column), Axis(what, span), caption)

    mean, names = fmean(shape.predictions), list(map(str, shape.values))
    rows: list[list[Cell]] = []
    for at in _order(names, shape.predictions):
        value = shape.predictions[at]
        stem = Interval(value, min(value, mean), max(value, mean))
        rows.append([names[at], Whisker.within(span or (0, 1), mean, stem, "blue"), value])
    caption += " The line is their average."
    if shape.omitted:
        caption += f" These are the commonest {len(rows)} of {len(rows) + shape.omitted:,} values."
    return TableBlock(title, [shape.column, "", what], rows, caption)


def _order(names: Sequence[str], predictions: Sequence[float]) -> list[int]:
    """The positions to show: dates and codes as given, days and months in turn, others by size."""
    if all(name.lstrip("-")[:1].isdigit() for name in names):
        return list(range(len(names)))
    starts = [name.casefold().rstrip(".") for name in names]
    for calendar in _CALENDARS:
        places = [
            next((at for at, word in enumerate(calendar.split()) if word.startswith(start)), -1)
            for start in starts
        ]
        if min(places) >= 0 and min(map(len, starts)) > 1:
            return sorted(range(len(names)), key=places.__getitem__)
    return sorted(range(len(names)), key=lambda at: -predictions[at])


def _treatments(summary: Summary) -> TableBlock:
    columns = sorted(summary.data.columns, key=lambda column: column.used)
    unlisted = len(columns) - _MOST_COLUMNS
    members = {member.run for member in summary.chosen.members}
    encodings = {run.encoding for run in summary.runs if run.name in members}
    encodings = {summary.chosen.student.encoding} if summary.chosen.student else encodings
    notes = [
        f"{'Part of the' if encodings != {name} else 'The'} model uses the {name} encoding, "
        f"which {meaning}."
        for name, meaning in ENCODING_MEANINGS.items()
        if name in encodings
    ]
    notes += [f"The study's summary lists {unlisted:,} more."] if unlisted > 0 else []
    return replace(columns_table(columns[:_MOST_COLUMNS]), caption=" ".join(notes))
