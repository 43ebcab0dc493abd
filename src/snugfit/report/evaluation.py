"""Words a model's evaluation on new rows, for the terminal and as a page."""

import math
from collections.abc import Iterator
from dataclasses import replace

from snugfit.evidence.intervals import finding
from snugfit.records.errors import counted
from snugfit.records.evaluation import Drift, Evaluation
from snugfit.report.blocks import Answer, Cell, Facts, Numeral, Page, Section, TableBlock
from snugfit.report.charts import Axis, Chart, Line
from snugfit.report.html import render
from snugfit.report.sections.model import metrics_table, score_blocks
from snugfit.report.terminal import Printable, short_recall_table
from snugfit.report.wording import quality
from snugfit.report.wording.caveats import caveats, remarks
from snugfit.report.wording.formatting import ends, joined, number, percent, with_interval
from snugfit.report.wording.units import evaluation_in_target_units

_MOST_MOVED = 3
_LARGE_RISE = 0.5
"""A model is said to hold only if the rows rule out that its loss rose by this share.
A loss under a tenth of the constant guess's counts as that tenth, as its ratios say little."""
_HEADLINES = {
    "holds": "The model still holds.",
    "worse": "The model does worse than when it was shipped.",
    "better": "The model does better than when it was shipped.",
}
_AGAINST_CONSTANT = {
    "helped": "",
    "hurt": "It does clearly worse than that guess.",
    "no detectable difference": "These rows do not show that it beats that guess.",
}
_ROWS = {"new": "new row", "test": "test row", "trained": "training row"}


def blocks(found: Evaluation) -> Iterator[Printable]:
    """What `evaluate` prints."""
    found = evaluation_in_target_units(found)
    metrics = replace(metrics_table(found, _metrics(found), _rows(found)), title="")
    yield from found.notices
    yield Section(_headline(found), [metrics, *short_recall_table(found), ""])
    yield from _answers(found)
    yield from [_over_time_table(found)] if found.over_time else []


def page(found: Evaluation) -> str:
    """The evaluation as one HTML document that opens offline."""
    found = evaluation_in_target_units(found)
    cutoff = quality.positive_cutoff(found, found.labels, found.cutoff)
    facts = Facts(metrics_table(found, _metrics(found)[:4]).as_facts())
    return render(
        Page(
            subject=f"Predicting {found.target} for {_rows(found)} of {found.source}",
            headline=_headline(found),
            answers=list(_answers(found)),
            exhibits=[facts, _over_time_chart(found)] if found.over_time else [facts],
            caveats=[notice.message for notice in caveats(found.notices)],
            warnings=[notice.message for notice in remarks(found.notices)],
            sections=[
                Section("Columns", [_moved_table(found.moved)] if found.moved else []),
                Section("Time", [_over_time_table(found)] if found.over_time else []),
                Section("Predictions", score_blocks(found, _metrics(found), cutoff)),
            ],
        )
    )


def _headline(found: Evaluation) -> str:
    if found.finding == "holds" and finding(found.against_constant) == "hurt":
        return "The model shows no change, but does worse than a constant guess."
    if found.finding == "holds" and found.reference and found.change and found.change.high:
        before = abs(found.reference.loss.estimate)
        if before and found.change.high > _LARGE_RISE * max(before, found.constant_loss / 10):
            return (
                f"These rows cannot tell whether the model still holds: its {found.loss_name} has "
                f"changed by {found.change.estimate / before:+.0%}, which may be chance."
            )
    if found.finding in ("holds", "better") and _covers_too_few(found):
        return (
            "The model does no worse, but its prediction intervals are too narrow for these rows."
        )
    if found.finding == "better" and found.reference and found.reference.source == "validation":
        return (
            "The model does better than its validation figure. That is usual, since validation "
            "scores networks that trained on fewer rows."
        )
    if found.finding:
        return _HEADLINES[found.finding]
    if found.scored == "trained":
        return "The model trained on these rows, so they cannot show whether it holds."
    if found.scored == "test":
        return "These are the model's test rows, so they cannot show whether it still holds."
    if found.reference:
        return "There are too few rows, groups or periods to say whether the model holds."
    return "This model file is from an earlier snugfit, and has no figure to compare with."


def _answers(found: Evaluation) -> Iterator[Answer]:
    sentences = [
        quality.about_cost(found),
        f"On {_rows(found)}, its {found.loss_name} is "
        f"{quality.against_guess(found.interval, found.constant_loss)}.",
        _AGAINST_CONSTANT[finding(found.against_constant)],
        quality.about_coverage(found.coverage, "these rows") if found.coverage else "",
        "That is clearly too few, so do not rely on them." * _covers_too_few(found),
        "It was not checked that the rows are new." * (found.known_rows is None),
    ]
    yield Answer("Now", sentences)
    if found.reference and found.change:
        before, rows = found.reference, f"{found.reference.source} row"
        mix = f", in these rows' mix of keys, {percent(found.known_share)} of them known"
        mix *= found.known_share is not None
        yield Answer(
            "When shipped",
            f"Its {found.loss_name} was {number(before.loss.estimate)} on "
            f"{counted(before.rows, rows)}{mix}. Allowing for the noise in both, that is a change "
            f"of {with_interval(found.change)}.",
        )
    if found.finding == "worse":
        yield from _remedy(found.moved)


def _covers_too_few(found: Evaluation) -> bool:
    """Whether the coverage is short by five points, and by three standard errors besides."""
    if not (coverage := found.coverage):
        return False
    error = math.sqrt(coverage.level * (1 - coverage.level) / found.rows)
    return coverage.share < coverage.level - 0.05 - 3 * error


def _remedy(moved: list[Drift] | None) -> Iterator[Answer]:
    check = "Check that the inputs and the target are recorded as they were."
    if moved:
        columns = joined([_moved(one) for one in moved[:_MOST_MOVED]])
        yield Answer("What moved", f"Of the columns that the model leans on, {columns}.")
        check = "Check that those columns mean what they did, and are in the same units."
    elif moved is not None:
        yield Answer(
            "What moved",
            "None of the columns that the model leans on, so the target seems to follow them "
            "otherwise than it did.",
        )
    yield Answer("What to do", f"{check} If so, add these rows to your data, and fit again.")


def _moved(one: Drift) -> str:
    if one.ranges[:2] != one.ranges[2:]:
        return "{!r} (typically {} to {}, now {} to {})".format(
            one.column, *map(_typical, one.ranges)
        )
    if one.typical_before == one.typical_now or None in (one.typical_before, one.typical_now):
        return f"{one.column!r} ({one.share:.0%} of rows shifted)"
    before, now = (_typical(value) for value in (one.typical_before, one.typical_now))
    return f"{one.column!r} (typically {before}, now {now})"


def _typical(value: float | str | None) -> str:
    return repr(value) if isinstance(value, str) else number(value)


def _moved_table(moved: list[Drift]) -> TableBlock:
    rows: list[list[Cell]] = [
        [one.column, Numeral(percent(one.share)), one.typical_before, one.typical_now]
        for one in moved
    ]
    headings = ["column", "rows shifted", "typical in training", "typical now"]
    caption = "In order of how far each has moved, times how much the model leans on it."
    return TableBlock("The columns that moved", headings, rows, caption)


def _over_time_table(found: Evaluation) -> TableBlock:
    rows: list[list[Cell]] = [
        [one.start, one.end, one.rows, one.loss.estimate, Numeral(ends(one.loss))]
        for one in found.over_time
    ]
    return TableBlock("Over time", ["from", "to", "rows", found.loss_name, "95% interval"], rows)


def _over_time_chart(found: Evaluation) -> Chart:
    x, losses = range(len(found.over_time)), [one.loss for one in found.over_time]
    lines = [
        Line("", x, [loss.low for loss in losses], "grey", "dot"),
        Line("", x, [loss.high for loss in losses], "grey", "dot", shaded="95% interval"),
        Line("these rows", x, [loss.estimate for loss in losses], "blue", markers=True),
    ]
    if found.reference:
        lines.append(
            Line("when shipped", x, [found.reference.loss.estimate] * len(x), "orange", "dash")
        )
    starts = Axis("period from", labels=[one.start for one in found.over_time])
    return Chart("The loss over time", lines, starts, Axis(found.loss_name))


def _rows(found: Evaluation) -> str:
    return counted(found.rows, _ROWS[found.scored])


def _metrics(found: Evaluation) -> list[str]:
    return quality.telling_metrics(found, quality.has_rare_class(found))
