"""The report's section on what helped: the advice, each regularizer, and the search's steps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from snugfit.records.errors import counted
from snugfit.records.summary import Effect, Finding, Summary
from snugfit.report.blocks import Cell, Noted, Numeral, Section, TableBlock, Whisker
from snugfit.report.charts import padded
from snugfit.report.wording import findings
from snugfit.report.wording.formatting import ends, number, signed

_COLOURS: dict[Finding, str] = {"helped": "blue", "hurt": "red"}
_CONTROLS = {
    "early stopping": "With early stopping, compared with early stopping alone",
    "baseline": "Compared with the baseline at its last epoch, which is easy to beat",
}
_PICKED = (
    "The best of several runs flatters. So where several compete, each part of the rows is scored "
    "by the winner on the other parts, and the loss after can be above the best run's own."
)
_ADVICE_INTERVAL = (
    "The interval allows for the doubt in the ratio of after to before, and not in their size. It "
    "is set to cover the truth nine times in ten."
)
_STEPS = "Each step lets more runs compete. A step that brings no new winner is left out."


def effects_section(summary: Summary) -> Section:
    """The change in validation loss from the advice, each regularizer and each step."""
    introduction = (
        f"Each change in {summary.loss_name} is measured on the same validation rows before and "
        "after the remedy; left of the line is better. An interval that crosses the line "
        "means that the rows cannot tell the two apart. A run that is not shown to beat the "
        "constant guess gets no credit, and is marked as having no skill."
    )
    given = filter(None, [findings.other_gains(summary), findings.against_as_given(summary)])
    tables = [*_advice_table(summary), *effects_tables(summary)]
    return Section("What helped", [introduction, *tables, *given] if tables else [])


def effects_tables(summary: Summary) -> list[TableBlock]:
    """A table for each control that regularizers were compared with, and one of the steps."""
    losses = {run.name: run.validation_loss for run in summary.runs}
    kinds = [
        (_CONTROLS[against], "remedy", [e for e in summary.effects if e.against == against], "")
        for against in dict.fromkeys(effect.against for effect in summary.effects)
    ]
    if summary.gains:
        kinds.append(("Step by step, each on top of the one before", "step", summary.gains, _STEPS))
    tables = []
    for title, kind, effects, remark in kinds:
        is_picked = any(_is_picked(effect, losses) for effect in effects)
        caption = f"{remark} {_PICKED}{_fewer_folds(summary)}" if is_picked else remark
        notes = [_note(effect, losses) for effect in effects]
        tables.append(effects_table(title, kind, effects, caption.strip(), notes))
    return [table.without("against") for table in tables]  # The titles say it.


def effects_table(
    title: str, kind: str, effects: Sequence[Effect], caption: str = "", notes: Sequence[str] = ()
) -> TableBlock:
    """A row for each effect, with its interval drawn. `kind` heads the column of their names."""
    places = [end for effect in effects for end in vars(effect.change).values()]
    span = padded([0, *places]) or (-1, 1)
    rows: list[list[Cell]] = [
        [
            Noted(effect.name, note),
            effect.against,
            effect.finding,
            Whisker.within(span, 0, effect.change, _COLOURS.get(effect.finding, "grey")),
            effect.reference,
            _loss_after(effect),
            Numeral(signed(effect.change.estimate)),
            Numeral(ends(effect.change)),
        ]
        for effect, note in zip(effects, notes or [""] * len(effects), strict=True)
    ]
    headings = [kind, "against", "finding", "", "before", "after", "change in loss", "95% interval"]
    table = TableBlock(title, headings, rows, caption)
    is_known = all(effect.reference is not None for effect in effects)
    return table if is_known else table.without("before", "after")


def _advice_table(summary: Summary) -> list[TableBlock]:
    """The figures behind the advice's percentages."""
    if (found := summary.recommendation) is None:
        return []
    advised = Effect(
        name=found.run,
        against=found.against,
        run=None,
        change=found.change,
        finding=found.finding,
        reference=found.reference,
    )
    effects = [*filter(None, [found.stopping]), *[advised] * bool(found.change.estimate)]
    caption = (
        f"These are means over {counted(found.repeats + 1, 'training')} of each recipe, so they "
        "differ from the figures elsewhere, which rest on one, and can detect a smaller gain. "
    ) * bool(found.repeats) + f"{_ADVICE_INTERVAL} {_PICKED}"
    notes = [f"against {effect.against}" for effect in effects]
    table = effects_table("The advice", "remedy", effects, caption, notes).without("against")
    return [replace(table, headings=[*table.headings[:-1], "interval"])] if effects else []


def _fewer_folds(summary: Summary) -> str:
    """A remark for a large table, whose sweeps ran on some of the folds only."""
    swept = {point.run for points in summary.sweeps.values() for point in points}
    most = len(summary.split.train_rows)
    folds = min((run.folds for run in summary.runs if run.name in swept), default=most)
    return f" These figures cover {folds} of the {most} folds; a run may have more." * (
        folds < most
    )


def _loss_after(effect: Effect) -> float | None:
    return None if effect.reference is None else effect.reference + effect.change.estimate


def _is_picked(effect: Effect, losses: Mapping[str, float | None]) -> bool:
    """Whether its loss is not that of the run that stands for it."""
    return number(_loss_after(effect)) != number(losses.get(effect.run or ""))


def _note(effect: Effect, losses: Mapping[str, float | None]) -> str:
    if effect.run is None or not _is_picked(effect, losses):
        return effect.run or ""
    return f"its best run has {number(losses.get(effect.run))} in the table of runs: {effect.run}"
