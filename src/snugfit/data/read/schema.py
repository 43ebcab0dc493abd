"""A table's target, and what the user said about its file and its columns.

These records are stored in study and model files under their field names.
"""

from dataclasses import dataclass, replace
from typing import get_args

import polars as pl

from snugfit.records.errors import SnugfitError, counted
from snugfit.records.recipe import TaskName
from snugfit.records.summary import Label

_COMPATIBLE = (
    {"--group", "--categorical"},
    *({option, "--numeric"} for option in ("--target", "--weight", "--time")),
)


@dataclass(frozen=True)
class Target:
    """The column to predict, and whether it holds classes or numbers."""

    name: str
    task: TaskName
    task_reason: str
    classes: tuple[Label, ...]
    """As the user gave them; empty for a regression."""
    unknown: tuple[float, ...] = ()
    """The codes, such as -999, that mean that a row has no target."""


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about a file. `None` leaves it to be detected."""

    sheet: str | None = None
    encoding: str | None = None
    names: tuple[str, ...] = ()
    """For a file without a header."""

    def __post_init__(self) -> None:
        names: object = self.names
        listed = names.split(",") if isinstance(names, str) else self.names
        object.__setattr__(self, "names", tuple(str(name).strip() for name in listed))


@dataclass(frozen=True)
class Dialect:
    """How a text file is written. Any other source has the default."""

    delimiter: str = ""
    encoding: str = "utf-8"
    byte_order_mark: str = ""
    decimal_comma: bool = False

    def fit_for(self, text: str) -> "Dialect":
        """Itself, or in UTF-8 if its encoding lacks some of these characters."""
        try:
            text.encode(self.encoding)
        except UnicodeError:
            return replace(self, encoding="utf-8", byte_order_mark="\ufeff")
        return self


@dataclass(frozen=True)
class Roles:
    """What the user said about the columns, by name, and about the task."""

    target: str
    task: TaskName | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    weight: str | None = None
    group: str | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        for role in ("ignore", "categorical", "numeric", "text"):  # One name, or any list of them.
            names = getattr(self, role)
            listed = (names,) if isinstance(names, str) else tuple(map(str, names))
            object.__setattr__(self, role, listed)


def named_columns(roles: Roles) -> list[str]:
    """Every column that has a role. Roles that clash are refused."""
    if roles.task not in (None, *get_args(TaskName)):
        raise SnugfitError(f"--task is classification or regression; got {roles.task!r}.")
    by_option = {
        "--target": (roles.target,),
        "--weight": (roles.weight,),
        "--group": (roles.group,),
        "--time": (roles.time,),
        "--ignore": roles.ignore,
        "--categorical": roles.categorical,
        "--numeric": roles.numeric,
        "--text": roles.text,
    }
    options: dict[str, str] = {}
    for option, names in by_option.items():
        for name in (name for name in names if name is not None):
            earlier = options.setdefault(name, option)
            if earlier != option and {earlier, option} not in _COMPATIBLE:
                raise SnugfitError(
                    f"A column has one role, and {name!r} is named in both {earlier} and "
                    f"{option}. Remove it from {option}."
                )
    return list(options)


def check_weights_and_times(frame: pl.DataFrame, rows: pl.Series, roles: Roles) -> None:
    """Refuse a blank weight or time and a negative weight. `rows` are the numbers to quote."""
    for what, name in (("weight", roles.weight), ("time", roles.time)):
        if name in frame.columns and (blank := rows.filter(frame[name].is_null())).len():
            raise SnugfitError(
                f"Every row needs a {what}, and column {name!r} is blank or infinite in "
                f"{counted(blank.len(), 'row')}, first in row {blank[0]}. "
                "Fill in or remove those rows."
            )
    if roles.weight not in frame.columns:
        return
    weights = frame[roles.weight]
    if (negative := (weights < 0).arg_true()).len():
        raise SnugfitError(
            f"A weight cannot be negative, and column {roles.weight!r} has "
            f"{weights[negative[0]]:g} in row {rows[negative[0]]}. Mend or remove the row."
        )
    if (weights == 0).all():
        raise SnugfitError(
            f"Some weight must be above zero, and column {roles.weight!r} is all zeros. "
            "Check the column, or leave out --weight."
        )
