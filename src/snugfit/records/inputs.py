"""A network's inputs, with binned numbers and mostly empty columns held in compact form.

`Inputs` stands for a float32 `[rows, inputs]` matrix, which `np.asarray` gives in full. The compact
columns are called *lookups*, because a product with them reads only a few rows of the weights.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from snugfit.records.arrays import Floats, Ints


class Ramps(NamedTuple):
    """Binned numbers. Each has a column per bin, which climbs from 0 to 1 across that bin.

    So a number's columns are 1 before its bin, the fraction in it and 0 after it, less `means`.
    """

    bins: Ints
    """`[rows, numbers]`: the column that each value falls in, counted over all the ramps."""
    fractions: Floats
    """`[rows, numbers]`: how far across its bin each value is, from 0 to 1."""
    starts: Ints
    """`[numbers + 1]`: each number's first column, and then the count of columns."""
    means: Floats
    """`[columns]`: each column's mean over the training rows."""

    @staticmethod
    def none(rows: int) -> "Ramps":
        empty = np.zeros((rows, 0), np.float32)
        return Ramps(empty.astype(np.int32), empty, np.zeros(1, np.int64), np.zeros(0, np.float32))

    @property
    def owners(self) -> Ints:
        """`[columns]`: the number that each belongs to."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def toarray(self) -> Floats:
        """`[rows, columns]`"""
        owners = self.owners
        beyond = (self.bins[:, owners] - np.arange(len(owners))).astype(np.float32)
        return np.asarray(np.clip(beyond + self.fractions[:, owners], 0, 1) - self.means)

    def times(self, weight: Floats) -> Floats:
        """`toarray() @ weight`, from the running sums of `weight[columns, outputs]`."""
        before = np.cumsum(weight, axis=0, dtype=np.float64) - weight
        before -= before[self.starts[self.owners]]
        passed = sparse_rows(self.bins, len(weight)) @ before.astype(weight.dtype)
        within = sparse_rows(self.bins, len(weight), self.fractions) @ weight
        return np.asarray(passed + within - self.means @ weight)


@dataclass(frozen=True, eq=False)
class Inputs:
    """The columns of `dense`, then those of `ramps`, then those of `sparse`."""

    dense: Floats
    """`[rows, columns]`"""
    ramps: Ramps
    sparse: Any
    """A SciPy `csr_array`, `[rows, columns]`."""

    @staticmethod
    def of(sparse: Any, dense: Floats | None = None) -> "Inputs":
        """Inputs without ramps, from any SciPy sparse matrix and the dense columns before it."""
        rows = sparse.shape[0]
        dense = np.zeros((rows, 0)) if dense is None else dense
        return Inputs(np.asarray(dense, np.float32), Ramps.none(rows), _csr_array(sparse))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.dense.shape[1] + len(self.ramps.means) + self.sparse.shape[1]

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: slice | Ints) -> "Inputs":
        bins, fractions, starts, means = self.ramps
        ramps = Ramps(bins[rows], fractions[rows], starts, means)
        return Inputs(self.dense[rows], ramps, self.sparse[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        parts = (self.dense, self.ramps.toarray(), self.sparse.toarray())
        return np.concatenate(parts, axis=1, dtype=dtype or np.float32)

    def __matmul__(self, weight: Floats) -> Floats:
        """`[rows, outputs]`, for `weight[inputs, outputs]`."""
        if len(weight) != self.shape[1]:
            raise ValueError(f"{self.shape[1]} inputs do not fit {len(weight)} rows of weights")
        ends = np.cumsum([self.dense.shape[1], len(self.ramps.means)])
        dense, ramps, sparse = np.split(weight, ends)
        total: Floats = self.dense @ dense + self.sparse @ sparse
        return total + self.ramps.times(ramps) if len(ramps) else total


def with_sparse(inputs: Floats | Inputs, blocks: list[Any]) -> Inputs:
    """The inputs, and then the columns of these sparse matrices."""
    from scipy.sparse import hstack

    if isinstance(inputs, Inputs):
        return Inputs(
            inputs.dense, inputs.ramps, _csr_array(hstack([inputs.sparse, *blocks], "csr"))
        )
    return Inputs.of(hstack(blocks, "csr"), inputs)


def sparse_rows(columns: Ints, width: int, values: Floats | None = None) -> Any:
    """A `[rows, width]` `csr_array` with `values`, or ones, at `columns[rows, k]`; -1 is none."""
    present = columns >= 0
    kept = np.ones(np.count_nonzero(present), np.float32) if values is None else values[present]
    return csr_rows(present.sum(axis=1), columns[present], kept, width)


def csr_rows(lengths: Ints, columns: Ints, values: Floats, width: int) -> Any:
    """A `csr_array` whose rows take so many of the entries each, in order."""
    starts = np.concatenate([[0], np.cumsum(lengths)], dtype=np.int64)
    return _csr_array((values, columns, starts), (len(lengths), width))


def _csr_array(source: Any, shape: tuple[int, int] | None = None) -> Any:
    from scipy.sparse import csr_array  # Slow to import, and a model without lookups needs none.

    return csr_array(source, shape, np.float32)
