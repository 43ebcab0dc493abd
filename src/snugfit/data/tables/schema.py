"""What a table's columns are, and what the user said about them. Stored in the model file."""

from dataclasses import dataclass
from typing import Literal

from snugfit.records.objective import Task
from snugfit.records.summary import Label

Kind = Literal["number", "category", "boolean", "date", "empty"]
Style = Literal["point", "comma", "day-first", "month-first"]
"""A number's decimal mark, or the order of a date such as 01/02/2024."""


@dataclass(frozen=True)
class Column:
    """A column's kind, and what is needed to read it the same way from another file."""

    name: str
    kind: Kind
    style: Style | None = None
    delimiter: str = ""
    """Of the file that showed `style`. A file with another one may be from another country."""
    unit: str = ""
    """Written beside the numbers, such as `$` or `%`."""
    lenient: bool = False
    """The user asked for numbers, so other text is a blank and not a mistake."""
    coded: bool = False
    """A category that is written in digits, so `NA` is a blank and not one of its values."""
    digits: int = 0
    """The fixed length of a code, to restore the leading zeros that a spreadsheet drops."""
    spellings: tuple[str, ...] = ()
    """The usual form of each category that was typed in several ways."""


@dataclass(frozen=True)
class Target:
    name: str
    task: Task
    task_reason: str
    classes: tuple[Label, ...]
    """As the user gave them; empty for a regression."""


@dataclass(frozen=True)
class ReadOptions:
    sheet: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Roles:
    target: str
    task: Task | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    weight: str | None = None
    group: str | None = None
    time: str | None = None
