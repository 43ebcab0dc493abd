"""The blocks that reports are made of: paragraphs, tables, charts, code and so on.

A block holds content and no markup. `html.py` draws blocks as a page and `terminal.py` prints them,
and each escapes the text for its own medium.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from snugfit.records.arrays import Floats
from snugfit.records.summary import Interval
from snugfit.report.charts import Chart
from snugfit.report.wording.formatting import number


@dataclass(frozen=True)
class Bar:
    """A table cell drawn as a horizontal bar."""

    share: float
    """The bar's length, as a share of the cell's width."""


@dataclass(frozen=True)
class Whisker:
    """A cell drawn as a point with an error bar. Positions are shares of the cell's width."""

    zero: float
    low: float
    estimate: float
    high: float
    colour: str

    @staticmethod
    def within(span: tuple[float, float], zero: float, value: Interval, colour: str) -> "Whisker":
        """The whisker of `value`, in a cell whose edges stand for the ends of `span`."""
        ends = [value.estimate if end is None else end for end in (value.low, value.high)]
        places = zero, ends[0], value.estimate, ends[1]
        line, low, estimate, high = ((place - span[0]) / (span[1] - span[0]) for place in places)
        return Whisker(line, low, estimate, high, colour)


@dataclass(frozen=True)
class Numeral:
    """A cell with a figure that is already formatted, aligned like a number."""

    text: str


@dataclass(frozen=True)
class Noted:
    """A cell of text. The page adds the note beneath it in small print."""

    text: str
    note: str


Cell = str | float | None | Noted | Numeral | Bar | Whisker


@dataclass(frozen=True)
class Fact:
    """One labelled figure, shown large."""

    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Facts:
    """Labelled figures side by side."""

    facts: Sequence[Fact]


@dataclass(frozen=True)
class TableBlock:
    """Rows of cells under headings. Headings are in lower case; a terminal capitalizes them."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    marked: Sequence[int] = ()
    """The positions of the rows to highlight."""
    digits: int = 4
    """Significant digits for cells that are numbers."""
    is_matrix: bool = False
    """Whether even a phone keeps its grid. The rows of other wide tables wrap there."""

    def text(self, cell: Cell) -> str:
        """The cell as it is written; a drawing has no text."""
        if isinstance(cell, Bar | Whisker):
            return ""
        if isinstance(cell, Noted | Numeral):
            return cell.text
        return cell if isinstance(cell, str) else number(cell, self.digits)

    @property
    def numeric_columns(self) -> list[bool]:
        """For each column, whether it holds only figures, which are aligned to the right."""
        return [
            not any(isinstance(row[column], str | Noted | Bar | Whisker) for row in self.rows)
            for column in range(len(self.headings))
        ]

    def without(self, *headings: str) -> "TableBlock":
        """A copy that leaves out the columns with these headings."""
        kept = [at for at, heading in enumerate(self.headings) if heading not in headings]
        rows = [[row[at] for at in kept] for row in self.rows]
        return replace(self, headings=[self.headings[at] for at in kept], rows=rows)

    def as_facts(self) -> list[Fact]:
        """A fact for each row of a three-column table: a label, a figure and one to compare."""
        return [
            Fact(self.text(label), self.text(value), f"{self.headings[2]}: {self.text(other)}")
            for label, value, other in self.rows
        ]


@dataclass(frozen=True)
class Frame:
    """One position of a `Switcher`: a chart and the figures beneath it."""

    label: str
    chart: Chart
    facts: Sequence[Fact] = ()
    beside: Chart | None = None
    """A second chart. Every frame of a switcher has one, or none does."""

    @property
    def charts(self) -> list[Chart]:
        return [self.chart, self.beside] if self.beside else [self.chart]


@dataclass(frozen=True)
class Switcher:
    """One chart that shows a frame at a time, picked with a slider or from a menu."""

    label: str
    frames: Sequence[Frame]
    start: int = 0
    menu: bool = False
    overlay: bool = False
    """Whether a second menu lays another frame's curves over the first's."""
    buttons: Sequence[str] = ()
    """Their labels. The page's own `script` makes them work."""
    note: str = ""


@dataclass(frozen=True)
class Code:
    """Preformatted text. On the page, a `folded` one is hidden until its title is clicked."""

    title: str
    text: str
    folded: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Link:
    """A link to a file in the page's own folder."""

    text: str
    file: str


@dataclass(frozen=True)
class Pictures:
    """Small square images in a row. Values from -1 to 1 run from blue to orange."""

    title: str
    images: Sequence[tuple[str, Floats]]
    """Pairs of a label and a `[height, width]` array."""
    caption: str = ""
    marked: Sequence[int] = ()
    """The positions of the images to highlight."""


@dataclass(frozen=True)
class Row:
    """Blocks side by side, where there is room."""

    blocks: Sequence["Block"]


Block = str | Chart | TableBlock | Facts | Switcher | Code | Bullets | Link | Pictures | Row
"""A string is a paragraph."""


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. The page leaves out a section that has none."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Answer:
    """A labelled line or a few, with any command that they tell the reader to type."""

    question: str
    said: str | Sequence[str]
    code: str = ""

    @property
    def lines(self) -> list[str]:
        return list(filter(None, [self.said] if isinstance(self.said, str) else self.said))

    @property
    def text(self) -> str:
        return " ".join(self.lines)


@dataclass(frozen=True, kw_only=True)
class Page:
    """A whole HTML page. `caveats` come before the headline, and `warnings` after the answers."""

    subject: str
    headline: str
    answers: Sequence[Answer]
    exhibits: Sequence[Block]
    caveats: Sequence[str] = ()
    warnings: Sequence[str] = ()
    sections: Sequence[Section] = ()
    script: str = ""
    """The name of a script in `templates/` that only this page needs."""
