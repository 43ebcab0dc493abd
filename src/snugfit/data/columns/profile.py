"""How a source's cells are written, in counts. A column's kind and style follow from them."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import polars as pl

from snugfit.records.errors import SnugfitError

Shape = Literal[
    "whole",  # 12
    "code",  # 0012
    "point",  # 1.5
    "comma",  # 1,5
    "1.234",  # Either mark fits, and the two disagree.
    "1,234",
    "date",  # 2024-02-01
    "day-first",  # 13/02/2024
    "month-first",  # 02/13/2024
    "either-first",  # 01/02/2024
    "period",  # 2015Q1
    "month-or-season",  # 2010-11
    "clock",  # 14:30, which is a time of day unless durations stand beside it.
    "duration",  # 2 days 14:30:00
    "truth",
    "blank-or-name",  # None
    "text",
]
NUMBERS: tuple[Shape, ...] = ("whole", "code", "point", "comma", "1.234", "1,234")
DATES: tuple[Shape, ...] = ("date", "day-first", "month-first", "either-first")
PERIODS: tuple[Shape, ...] = ("period", "month-or-season")

Style = Literal["point", "comma", "day-first", "month-first"]
"""A number's decimal mark, or the order of a date such as 01/02/2024. Each is also the shape of
the cells that can be read in that style alone."""
MARKS: tuple[Style, Style] = ("point", "comma")
ORDERS: tuple[Style, Style] = ("day-first", "month-first")


@dataclass(frozen=True, order=True)
class Cell:
    """A cell to quote in a message."""

    row: int
    text: str

    def __str__(self) -> str:
        return f"{self.text[:60]!r} in row {self.row}"


@dataclass
class ColumnProfile:
    """How many of a column's filled cells have each shape. Only cells of text are counted."""

    dtype: pl.DataType
    counts: dict[Shape, int] = field(default_factory=dict)
    firsts: dict[Shape, Cell] = field(default_factory=dict)
    """The first cell of each shape."""
    units: dict[str, Cell] = field(default_factory=dict)
    """The first number with each unit. A bare number's unit is the empty text."""
    worded: Counter[Shape] = field(default_factory=Counter)
    """Of `counts`, the numbers that have a word after them, as `5 kg` and `12A` do."""
    worded_texts: int = 0
    """How many different texts those are, at least."""
    lengths: set[int] = field(default_factory=set)
    """Some lengths of cells, among them the shortest and the longest."""
    short_years: set[int] = field(default_factory=set)
    """The years that are written with two digits."""
    has_long_codes: bool = False
    """Some integers have more digits than a float can hold."""
    named_blanks: bool = False
    """Some cells, such as `None`, are blanks among numbers but values among words."""

    def count(self, shapes: Collection[Shape]) -> int:
        return sum(self.counts.get(shape, 0) for shape in shapes)

    def first_besides(self, shapes: Collection[Shape]) -> Cell:
        return min(cell for shape, cell in self.firsts.items() if shape not in shapes)

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def holds_only(self, shapes: Collection[Shape]) -> bool:
        return 0 < self.count(shapes) == self.total

    @property
    def has_decimals(self) -> bool:
        """Whether it has a bare number with a decimal point, so that more would show no more."""
        return "point" in self.counts and "" in self.units

    @property
    def has_codes(self) -> bool:
        """Whether its numbers are all whole, and some would lose digits as floats."""
        return "code" in self.counts and self.count(NUMBERS) == self.count(("code", "whole"))


@dataclass(frozen=True)
class TableProfile:
    """The profiles of all the columns of one source."""

    source: str
    delimiter: str
    columns: dict[str, ColumnProfile] = field(default_factory=dict)
    labels: Collection[str] = ()
    """The columns that are known to hold text, which says nothing of how numbers are written."""

    def proven_style(self, name: str, styles: tuple[Style, Style]) -> Style | None:
        """Which of two styles the column's own cells prove, or else the other columns' do."""
        cells = self.columns[name]
        own = [style for style in styles if style in cells.counts]
        if len(own) == 2:
            raise SnugfitError(
                f"Column {name!r} of {self.source} is written in two ways: "
                f"{cells.firsts[own[0]]} and {cells.firsts[own[1]]}. Use one way throughout."
            )
        shown = own or [style for style in styles if style in self._styles]
        return shown[0] if len(shown) == 1 else None

    @property
    def has_decimal_commas(self) -> bool:
        """By its own numbers or, where they leave it open, by its semicolons."""
        marks = self._styles.intersection(MARKS)
        return marks == {"comma"} if len(marks) == 1 and self.delimiter else self.delimiter == ";"

    def count_as_text(self, name: str, counts: Mapping[Shape, int], first: Cell) -> None:
        """Move cells that were counted as numbers to text. `first` is the earliest of them."""
        cells = self.columns[name]
        rest = Counter(cells.counts) - Counter(counts)
        rest["text"] += sum(counts.values())
        cells.counts = rest
        cells.firsts["text"] = min(first, cells.firsts.get("text", first))
        cells.firsts = {shape: cells.firsts[shape] for shape in cells.counts}
        self.forget_styles()

    def forget_styles(self) -> None:
        """To be called when the counts change."""
        vars(self).pop("_styles", None)

    @cached_property
    def _styles(self) -> set[Style]:
        """The styles that some column of numbers or dates leaves no doubt about."""
        return {
            style
            for name, cells in self.columns.items()
            if name not in self.labels and not (cells.worded and len(cells.units) > 1)
            for styles, shapes in ((MARKS, NUMBERS), (ORDERS, DATES))
            for style in styles
            if style in cells.counts and cells.holds_only(shapes)
        }
