"""The list of the kinds of column."""

from typing import get_args

import polars as pl

from snugfit.data.columns.base import Batch, Column
from snugfit.data.columns.boolean import Boolean
from snugfit.data.columns.category import Category
from snugfit.data.columns.code import Code
from snugfit.data.columns.date import Date
from snugfit.data.columns.number import Number
from snugfit.data.columns.profile import ColumnProfile
from snugfit.data.columns.sparse import Sparse
from snugfit.data.columns.text import Text
from snugfit.data.columns.values import TEXT_DTYPES


class Empty(Column, frozen=True):
    """It had no values in training, so no model uses it, and whatever it holds later is blank."""

    kind = "empty"

    @classmethod
    def suits(cls, cells: ColumnProfile) -> bool:
        return cells.dtype in (*TEXT_DTYPES, pl.Null) and not (cells.total or cells.named_blanks)

    def read(self, batch: Batch) -> pl.Series:
        return pl.repeat(None, batch.values.len(), dtype=pl.Float64, eager=True)


AnyColumn = Number | Date | Boolean | Sparse | Empty | Category | Code | Text
KINDS: list[type[Column]] = [kind for kind in get_args(AnyColumn) if kind not in (Code, Text)]
"""The kinds that cells show, in the order of trying. Screening makes codes and texts later."""


def kind_of(cells: ColumnProfile) -> type[Column]:
    """The first kind that suits these cells, or else `Category`."""
    return next((kind for kind in KINDS if kind.suits(cells)), Category)
