"""The section on what helped: each paired change in loss, with its interval."""

from collections.abc import Sequence

from snugfit.records.summary import Effect, Finding, Summary
from snugfit.report import wording
from snugfit.report.html.blocks import Block, Cell, Noted, Numeral, Section, Table, Whisker
from snugfit.report.html.charts import padded

_COLOURS: dict[Finding, str] = {"helped": "blue", "hurt": "red", "no detectable difference": "grey"}
_STEPS = (
    "Each step lets more runs compete, and names the best so far. A change of exactly 0 means "
    "that none of the new runs won."
)


def effects_section(summary: Summary) -> Section:
    blocks: list[Block] = []
    for against in dict.fromkeys(effect.against for effect in summary.effects):
        effects = [effect for effect in summary.effects if effect.against == against]
        blocks.append(effects_table(f"Compared with {against}", effects))
    if summary.gains:
        blocks.append(
            effects_table("Step by step, each on top of the one before", summary.gains, _STEPS)
        )
    introduction = (
        "Each change in validation loss is measured on the same rows with and without the remedy; "
        "left of the line is better. A 95% interval that crosses the line means that the rows "
        "cannot tell the two apart."
    )
    return Section("What helped", [introduction, *blocks] if blocks else [])


def effects_table(title: str, effects: Sequence[Effect], caption: str = "") -> Table:
    ends = [end for effect in effects for end in vars(effect.change).values()]
    span = padded([0, *ends]) or (-1, 1)
    rows: list[list[Cell]] = [
        [
            Noted(effect.name, effect.run or ""),
            effect.finding,
            _whisker(effect, span),
            Numeral(wording.signed(effect.change.estimate)),
            Numeral(wording.ends(effect.change)),
        ]
        for effect in effects
    ]
    return Table(title, ["remedy", "finding", "", "change", "95% interval"], rows, caption)


def _whisker(effect: Effect, span: tuple[float, float]) -> Whisker:
    def place(value: float | None) -> float:
        known = effect.change.estimate if value is None else value
        return (known - span[0]) / (span[1] - span[0])

    change = effect.change
    places = (place(0), place(change.low), place(change.estimate), place(change.high))
    return Whisker(*places, _COLOURS[effect.finding])
