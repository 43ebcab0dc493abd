"""A wide sparse matrix as one column of a table, in which each cell lists a row's entries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from snugfit.data.columns.base import Bag, Batch, Column
from snugfit.data.columns.profile import ColumnProfile
from snugfit.records.inputs import csr_rows

_ENTRY = pl.Struct({"column": pl.Int32, "value": pl.Float32})
_NAME = " columns of a sparse matrix"
"""Follows the width in the column's name, so that a matrix of another width is a missing column."""


class Sparse(Column, frozen=True):
    """Its bag is the matrix, with 0 for NaN and infinity."""

    kind = "sparse"
    is_bag = True

    @classmethod
    def suits(cls, cells: ColumnProfile) -> bool:
        return cells.dtype == pl.List(_ENTRY)

    def read(self, batch: Batch) -> pl.Series:
        return batch.values

    def treatment(self) -> str:
        return "its columns, and their effect on the target"

    def bag(self, feature: int, values: pl.Series | Sequence[Any]) -> Bag:
        rows = pl.Series(values, dtype=pl.List(_ENTRY))
        columns, numbers = map(np.array, rows.explode().struct.unnest())
        finite, width = np.nan_to_num(numbers, posinf=0, neginf=0), self.name.removesuffix(_NAME)
        return Bag(
            feature, csr_rows(rows.list.len().to_numpy(), columns, finite, int(width)), False
        )


def sparse_column(matrix: Any) -> pl.Series:
    """A SciPy sparse matrix as a named series."""
    csr = matrix.tocsr()
    lengths = np.diff(csr.indptr)
    # An empty row gets one entry of 0. Stored models count a row's entries, and learned it so.
    entries = [
        np.insert(part, csr.indptr[:-1][lengths == 0], 0) for part in (csr.indices, csr.data)
    ]
    lengths = lengths.clip(1)
    whole = pl.DataFrame(entries, ["column", "value"], orient="col").to_struct().cast(_ENTRY)
    rows = pl.lit(whole.implode()).list.slice(pl.lit(lengths.cumsum() - lengths), pl.lit(lengths))
    return pl.select(rows.alias(f"{csr.shape[1]}{_NAME}")).to_series()


def migrate_table(table: pl.DataFrame) -> pl.DataFrame:
    """A stored table of format 2 held each row of a sparse matrix as text, such as `3:0.5 17:2`."""
    entry = pl.element().str.split_exact(":", 1).struct.rename_fields(["column", "value"])
    rows = pl.col(rf"^\d+{_NAME}$").str.split(" ").list.eval(entry.cast(_ENTRY))
    is_old = any(name.endswith(_NAME) and kind == pl.String for name, kind in table.schema.items())
    return table.with_columns(rows) if is_old else table
