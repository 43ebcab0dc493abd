"""What a page is made of. All text is plain; the templates escape it."""

from collections.abc import Sequence
from dataclasses import dataclass

from snugfit.report.charts import Chart
from snugfit.report.wording import number


@dataclass(frozen=True)
class Bar:
    share: float
    """Of the cell's width."""


@dataclass(frozen=True)
class Whisker:
    """An estimate and its interval beside a line at zero, as shares of the cell's width."""

    zero: float
    low: float
    estimate: float
    high: float
    colour: str


@dataclass(frozen=True)
class Numeral:
    """A figure that is written already, and lines up with numbers."""

    text: str


@dataclass(frozen=True)
class Noted:
    """Words with a quieter line beneath."""

    text: str
    note: str


Cell = str | float | None | Noted | Numeral | Bar | Whisker


@dataclass(frozen=True)
class TableBlock:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    marked: Sequence[int] = ()
    """The rows to stand out."""
    digits: int = 4

    def text(self, cell: Cell) -> str:
        if isinstance(cell, Bar | Whisker):
            return ""
        if isinstance(cell, Noted | Numeral):
            return cell.text
        return cell if isinstance(cell, str) else number(cell, self.digits)

    @property
    def numeric_columns(self) -> list[bool]:
        return [
            not any(isinstance(row[column], str | Noted | Bar | Whisker) for row in self.rows)
            for column in range(len(self.headings))
        ]


@dataclass(frozen=True)
class Fact:
    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Facts:
    facts: Sequence[Fact]


@dataclass(frozen=True)
class Frame:
    label: str
    chart: Chart
    facts: Sequence[Fact] = ()


@dataclass(frozen=True)
class Switcher:
    """One chart that shows a frame at a time, picked with a slider or from a menu."""

    label: str
    frames: Sequence[Frame]
    start: int = 0
    menu: bool = False


@dataclass(frozen=True)
class Code:
    title: str
    text: str
    folded: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Row:
    """Blocks side by side, where there is room."""

    blocks: Sequence["Block"]


Block = str | Chart | TableBlock | Facts | Switcher | Code | Bullets | Row
"""A string is a paragraph."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    """A section without any is left out."""


@dataclass(frozen=True)
class Answer:
    question: str
    text: str
    code: str = ""


@dataclass(frozen=True, kw_only=True)
class Page:
    """All but `sections` is the first screen."""

    subject: str
    headline: str
    answers: Sequence[Answer]
    exhibits: Sequence[Block]
    warnings: Sequence[str] = ()
    sections: Sequence[Section] = ()
