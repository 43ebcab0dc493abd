"""`group=` and `time=` as a value for each row, for data that has no column to name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from snugfit.data.npz import array_names, is_npz, read_array
from snugfit.records.errors import SnugfitError
from snugfit.study.dataset import RawData, digest


def row_values(data: Any, given: Mapping[str, Any], independent: bool) -> dict[str, Any]:
    """Those of the roles that are given as values, or as arrays in the `.npz` file."""
    found = {role: one for role, one in given.items() if not isinstance(one, str | None)}
    for role, name in given.items() if is_npz(data) else ():
        is_implied = name is None and not independent and role in array_names(data)
        if is_implied or isinstance(name, str):
            found[role] = read_array(data, name or role)
    return found


def with_row_values(raw: RawData, values: Mapping[str, Any]) -> RawData:
    """The data with a column for each role. It splits the rows, and no network sees it."""
    table, digests = raw.table, dict(raw.digests)
    positions, supplied = table.positions[: raw.rows], table.frame.height - raw.rows
    # Rows without a target have been left out, and the last ones may be among those.
    is_whole = all(notice.kind != "no-target" for notice in table.notices)
    for role, given in values.items():
        if role in table.frame:
            raise SnugfitError(f"The table has a column {role!r}. Pass its name: {role}={role!r}.")
        column = _typed(role, array := np.asarray(given))
        if len(array) <= positions.max() or (is_whole and len(array) > raw.rows):
            raise SnugfitError(
                f"{role} must have a value for each of the data's {positions.max() + 1:,} rows; "
                f"got {len(array):,}. Rows in validation= and test= need none."
            )
        # Supplied rows belong with no other, and come after all the rest.
        later = (column.to_physical().max() + 1) if role == "time" else None  # type: ignore[operator]
        rest = pl.Series([later] * supplied).cast(column.dtype)
        column = column.gather(positions).append(rest)
        table, digests[role] = replace(table, frame=table.frame.hstack([column])), digest(column)
    return replace(raw, table=table, digests=digests)


def _typed(role: str, values: Any) -> pl.Series:
    rule = "numbers or dates, with no blanks" if role == "time" else "numbers or names"
    refusal = SnugfitError(
        f"{role} must be a column's name, or a list of {rule}; got {values.dtype} in the shape "
        f"{values.shape}. Give one value for each row."
    )
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise refusal
    values = values.ravel()
    if role == "group":
        is_blank = np.equal(values, None) | (values != values)  # type: ignore[call-overload]
        return pl.Series(role, values.astype(str)).scatter(np.flatnonzero(is_blank), None)
    try:
        times = values.astype(float if values.dtype.kind in "iuf" else "datetime64[us]")
    except (TypeError, ValueError):
        raise refusal from None
    if not np.isfinite(times).all():
        raise refusal
    return pl.Series(role, times)
