"""A table as its source holds it, before any column has a kind."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from snugfit.records import limits
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.summary import Notice

BLOCK_CELLS = 500_000
TEXT_DTYPES = (pl.String, pl.Categorical, pl.Enum)


@dataclass(frozen=True)
class Block:
    """Some consecutive rows."""

    frame: pl.DataFrame
    rows: pl.Series
    """Each row's number as the user sees it: in a file, the header and empty rows count."""
    notices: tuple[Notice, ...] = ()

    def where(self, keep: pl.Series) -> "Block":
        if keep.all():
            return self
        return Block(self.frame.filter(keep), self.rows.filter(keep), self.notices)


@dataclass(frozen=True, kw_only=True)
class Cells:
    source: str
    names: tuple[str, ...]
    blocks: Callable[[], Iterator[Block]]
    """Starts from the first row on each call. Every block has the same names and dtypes."""
    reading: str = ""
    delimiter: str = ""
    typed_by_hand: bool = False
    """A text file or a sheet, where stray spaces and capitals are slips and not data."""
    positional: bool = False
    """An array, whose names are made up."""
    unnamed: tuple[str, ...] = ()
    """The names that were made up for columns with a blank header."""
    categorical: tuple[str, ...] = ()
    """The columns that a frame's own dtypes call categories."""
    notices: tuple[Notice, ...] = ()

    def __post_init__(self) -> None:
        # polars would take such a name for a pattern, wherever the column went.
        if patterns := [name for name in self.names if name[:1] + name[-1:] == "^$"]:
            raise SnugfitError(
                f"A column's name cannot both start with ^ and end with $, and {self.source} "
                f"has {listing(patterns)}. Rename the column."
            )


def row_numbers(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, eager=True)


def block_height(width: int) -> int:
    """The rows in a block: enough that the work per column stays small beside that per cell."""
    return max(BLOCK_CELLS // max(width, 1), 200)


def sliced(frame: pl.DataFrame) -> Iterator[Block]:
    height = block_height(frame.width)
    for start in range(0, frame.height, height):
        part = frame.slice(start, height)
        yield Block(part, row_numbers(start + 1, part.height))


def check_size(rows: int, columns: int) -> None:
    limits.ROWS.check(rows)
    limits.COLUMNS.check(columns)
    limits.CELLS.check(rows * columns)


def check_distinct(names: Sequence[str], source: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SnugfitError(
            f"Each column needs its own name, and {source} repeats {listing(repeated)}. "
            "Rename or remove the repeats."
        )


def free_name(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name
