"""From the rows that a user hands to `predict`, to the inputs that the model was trained on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from snugfit.data.features import Features
from snugfit.data.npz import is_npz, read_array
from snugfit.data.tables.reading import read_chunks
from snugfit.data.tables.schema import ReadOptions
from snugfit.records.summary import Notice


@dataclass(frozen=True, eq=False)
class Batch:
    inputs: Any
    original: pl.DataFrame
    """The rows' own columns, as given."""


@dataclass(frozen=True)
class TableReader:
    features: Features
    positional: tuple[str, ...]
    """The training table's columns, which name those of a bare array."""

    def batches(
        self, rows: Any, options: ReadOptions, tell: Callable[[Notice], None]
    ) -> Iterator[Batch]:
        columns = [one.column for one in self.features.inputs]
        surprises = np.zeros((3, len(columns)), np.int64)
        for chunk in read_chunks(rows, columns, options, self.positional):
            matrix = self.features.matrix(chunk.typed)
            surprises += self.features.surprises(matrix)
            for notice in chunk.notices:
                tell(notice)
            yield Batch(matrix, chunk.original)
        for notice in self.features.notices(surprises):
            tell(notice)


@dataclass(frozen=True)
class ArrayReader:
    """For a module that takes arrays, tensors, a Dataset, a DataLoader or an `.npz` file's `X`."""

    def batches(
        self, rows: Any, options: ReadOptions, tell: Callable[[Notice], None]
    ) -> Iterator[Batch]:
        from snugfit.training.pytorch.intake import rows_of

        inputs = rows_of("The data to predict", read_array(rows, "X") if is_npz(rows) else rows)
        yield Batch(inputs, pl.DataFrame({"row": np.arange(len(inputs))}))


Reader = TableReader | ArrayReader
