"""What every kind of column does, and what most kinds do alike.

A cell becomes a *feature*, a float that is NaN for a blank, in three ways that must agree: `read`
and then `feature` take a whole series, `cell_feature` one Python value, and `onnx_feature` an
input of an exported graph.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from snugfit.data.columns.profile import Cell, ColumnProfile, Shape, TableProfile
from snugfit.data.columns.values import SUBTOTAL, TOTAL, as_number, is_blank_word, trimmed
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.records.summary import Notice

if TYPE_CHECKING:
    from snugfit.data.tracing import Traced

UNLISTED = -1.0
"""The feature of a category that is not in the list."""


class Bag(NamedTuple):
    """A column that is a sparse matrix: of a text's n-grams, or as the user gave it."""

    feature: int
    """The place of the feature that holds each row's number in `matrix`."""
    matrix: Any
    """A `csr_array`."""
    is_text: bool
    blanks: int = 0


@dataclass(frozen=True)
class Batch:
    """The cells of columns that are read alike, end to end, so that a wide table reads quickly."""

    values: pl.Series
    names: Sequence[str]
    rows: pl.Series
    """The row numbers of each column's cells, as the user sees them."""
    source: str
    blanked: Counter[tuple[str, str]]
    """How many cells were read as blank, by column and reason."""

    def first(self, chosen: pl.Series) -> tuple[int, str, int]:
        """The first chosen cell's index, column and row."""
        place, row = divmod(index := chosen.arg_true()[0], self.rows.len())
        return index, self.names[place], self.rows[row]

    def count_as_blank(self, chosen: pl.Series, why: str) -> None:
        places = chosen.arg_true() // self.rows.len()
        for place, count in places.alias("place").value_counts().sort("place").iter_rows():
            self.blanked[self.names[place], why] += count


class Column(msgspec.Struct, frozen=True, dict=True, tag=str.lower):
    """A column, how it is written, and what the training rows held. Model files store it."""

    kind: ClassVar[str]
    """Its name for users."""
    shapes: ClassVar[tuple[Shape, ...]] = ()
    """The shapes that its cells usually have as text."""
    wanted: ClassVar[str]
    """Completes "Column 'x' must hold ..."."""
    onnx_type: ClassVar[type] = object
    """The type of its input in an exported graph: `object` for text, or `float`."""
    sides: ClassVar[tuple[str, str] | None] = None
    """The words for values below and above another, if the values form a scale."""
    is_amount: ClassVar[bool] = False
    """Whether it is a plain number, which new rows should hold in the same range."""
    is_listed: ClassVar[bool] = False
    """Whether its first feature is a position in `categories`."""
    is_bag: ClassVar[bool] = False
    """Whether it becomes a `Bag`, in place of a feature for each cell."""

    name: str
    had_blanks: bool = False
    low: float = 0.0
    high: float = 0.0
    """The range of the training values, with dates as days since 1970. Both are 0 if unknown."""
    usual: tuple[float, float] | None = None
    """The range that holds nine in ten of an amount's training values."""
    categories: tuple[str, ...] = ()

    # How a source writes it

    @classmethod
    def shape_tests(cls, text: pl.Series) -> dict[Shape, pl.Series]:
        """For each of its shapes, which of these texts have it. A text gets the first that fits."""
        return {}

    @classmethod
    def suits(cls, cells: ColumnProfile) -> bool:
        """Whether a column with these cells is of this kind."""
        return cells.holds_only(cls.shapes)

    def styled(self, table: TableProfile) -> Self:
        """A copy with the style that this source uses. Where that is open, it keeps its own."""
        return self

    def restyled(self, table: TableProfile) -> Self:
        """As `styled` for a later source, so that values mean what they did in training."""
        return self.styled(table)

    def is_settled(self, cells: ColumnProfile) -> bool:
        """Whether later rows cannot change how the cells so far are read."""
        return True

    def remarks(self) -> list[Notice]:
        """What the user should know of how the training table was read."""
        return []

    def assumptions(self, table: TableProfile) -> list[Notice]:
        """Notices of cells in a later source that had two readings, and got that of training."""
        return []

    # Reading a series

    def read(self, batch: Batch) -> pl.Series:
        """The cells as typed values, with null for a blank."""
        given = batch.values
        if given.dtype.is_nested() or given.dtype in (pl.Binary, pl.Object):
            raise SnugfitError(
                f"A cell must hold one number, date or text, and column {batch.names[0]!r} of "
                f"{batch.source} holds {given.dtype}. Leave it out with --ignore."
            )
        if given.dtype == pl.Duration:
            given = given.dt.total_microseconds() / 1e6
        if (values := self.cast(given)) is not None:
            return values
        values = self.parse(text := trimmed(given))
        if values.null_count() > text.null_count():
            unread = values.is_null() & ~is_blank_word(text).fill_null(True)
            if unread.any():
                totals = unread & (text.str.contains(TOTAL) | text.str.contains(SUBTOTAL))
                batch.count_as_blank(totals, "'total'")
                if (unread := unread & ~totals).any():
                    self.refuse(batch, text, unread)
        return values

    def cast(self, given: pl.Series) -> pl.Series | None:
        """The typed values, if they need no `parse`."""
        return None

    def parse(self, text: pl.Series) -> pl.Series:
        """The typed values of trimmed text, with null for what is not of this kind."""
        raise NotImplementedError

    def refuse(self, batch: Batch, text: pl.Series, unread: pl.Series) -> None:
        """Deal with the cells that `parse` could not read and that are no blanks."""
        index, name, row = batch.first(unread)
        raise SnugfitError(
            f"Column {name!r} of {batch.source} must hold {self.wanted}, "
            f"but has {Cell(row, text[index])}. Mend or empty the cell."
        )

    # Learning from typed training values

    def with_range(self, values: pl.Series) -> Self:
        if values.dtype == pl.String or values.dtype.is_nested() or not values.count():
            return self
        numbers = as_number(values).drop_nulls().to_numpy()
        return replace(self, low=float(numbers.min()), high=float(numbers.max()))

    def fitted(self, values: pl.Series) -> Self:
        """A copy with all that a model needs to know of its training values."""
        return replace(self.with_range(values), had_blanks=values.has_nulls())

    def unfitted(self) -> Self:
        """A copy without the name and what `fitted` added. Equal copies are read as one batch."""
        return replace(self, name="", had_blanks=False, low=0, high=0, usual=None, categories=())

    # Features

    @property
    def parts(self) -> tuple["Column", ...]:
        """A column for each feature that is read from its cells. Most kinds read just one."""
        return (self,)

    @property
    def derived_count(self) -> int:
        """How many features `derived` adds."""
        return 0

    @property
    def width(self) -> int:
        """How many features it has: one for each part, and then the derived ones."""
        return len(self.parts) + self.derived_count

    @property
    def is_category(self) -> list[bool]:
        """Which of its features are categories, numbered from 0."""
        return [self.is_listed and not at for at in range(self.width)]

    def feature(self, values: pl.Series) -> pl.Series:
        """The first feature of the typed values that `read` gives."""
        return as_number(values)

    def cell_feature(self, value: Any) -> float:
        """The same for one cell, without polars. Raises `NotPlain` to leave it to `read`."""
        raise NotImplementedError

    def array_feature(self, cells: NDArray[Any]) -> Any:
        """`cell_feature` of each cell."""
        if cells.dtype.kind == "O":
            return list(map(self.cell_feature, cells))
        distinct, places = np.unique(cells, return_inverse=True)
        return np.array(list(map(self.cell_feature, distinct)))[places]

    def onnx_feature(self, given: "Traced") -> Any:
        """The same for the graph's input. Both have the shape `[rows]`."""
        raise NotImplementedError

    def derived(self, first: Floats) -> Floats:
        """`[derived_count, rows]` from the `[1, rows]` of its first feature. ONNX traces it."""
        raise NotImplementedError

    def bag(self, feature: int, values: pl.Series | Sequence[Any]) -> Bag:
        """Its bag, from a series of typed values or from any other sequence of raw cells."""
        raise NotImplementedError

    # Showing it to the user

    def treatment(self) -> str:
        """What the model makes of it, in words. `distinct` counts its training values."""
        raise NotImplementedError

    def shown(self, feature: float) -> float | str:
        """The value that its first feature stands for."""
        return self.categories[int(feature)] if self.is_listed else float(feature)
