"""Checks on the columns that the user gave a role."""

from typing import get_args

import polars as pl

from snugfit.data.tables.schema import Roles
from snugfit.records.errors import SnugfitError, counted
from snugfit.records.objective import Task

_COMPATIBLE = ({"--group", "--categorical"}, {"--weight", "--numeric"}, {"--time", "--numeric"})


def named_columns(roles: Roles) -> list[str]:
    """Every column that has a role, once no two roles clash."""
    if roles.task not in (None, *get_args(Task)):
        raise SnugfitError(f"--task is classification or regression; got {roles.task!r}.")
    by_option = {
        "--target": (roles.target,),
        "--weight": (roles.weight,),
        "--group": (roles.group,),
        "--time": (roles.time,),
        "--ignore": roles.ignore,
        "--categorical": roles.categorical,
        "--numeric": roles.numeric,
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


def check_values(frame: pl.DataFrame, rows: pl.Series, roles: Roles) -> None:
    """Every row needs its weight and its time, where the table has them."""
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
