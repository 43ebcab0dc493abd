"""The model that a study hands back: raw rows in, predictions out."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from snugfit.data.features import FeatureMatrix, Features
from snugfit.data.npz import is_npz, read_array
from snugfit.data.read.cells import free_name
from snugfit.data.read.schema import ReadOptions
from snugfit.data.read.table import read_chunks
from snugfit.model.ensemble import Ensemble
from snugfit.model.module import plain_module
from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import SnugfitError, SnugfitWarning, counted
from snugfit.records.summary import Label, Notice
from snugfit.torch.optional import ModuleInfo

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class TableReader:
    """Reads the rows that a user hands to `predict` as the training table was read."""

    features: Features
    positional: tuple[str, ...]
    """The training table's columns, which name those of a bare array."""

    def batches(
        self, rows: Any, options: ReadOptions, tell: Callable[[Notice], None]
    ) -> Iterator[tuple[FeatureMatrix, pl.DataFrame]]:
        """The features of a chunk of rows at a time, each with the rows' own columns."""
        columns = [one.column for one in self.features.inputs]
        surprises = np.zeros((3, len(columns)), np.int64)
        for chunk in read_chunks(rows, columns, options, self.positional):
            matrix = self.features.matrix(chunk.typed)
            surprises += self.features.surprises(chunk.typed, matrix.values)
            for notice in chunk.notices:
                tell(notice)
            yield matrix, chunk.original
        for notice in self.features.notices(surprises):
            tell(notice)


@dataclass(frozen=True)
class ArrayReader:
    """For a module that takes arrays, tensors, a Dataset, a DataLoader or an `.npz` file's `X`."""

    def batches(
        self, rows: Any, options: ReadOptions, tell: Callable[[Notice], None]
    ) -> Iterator[tuple[Any, pl.DataFrame]]:
        from snugfit.torch.data import rows_of

        inputs = rows_of("The data to predict", read_array(rows, "X") if is_npz(rows) else rows)
        yield inputs, pl.DataFrame({"row": np.arange(len(inputs))})


@dataclass(frozen=True)
class Decoder:
    """Turns predictions into what the user wants: labels as given, and numbers in their units."""

    classes: tuple[Label, ...]
    """Empty for a regression."""
    log_target: bool = False
    factors: tuple[float, ...] | None = None
    """With `balance`, what each class's probability is multiplied by before the largest wins."""

    @property
    def labels(self) -> NDArray[Any]:
        """The classes as an array that turns none of them into text."""
        is_text = any(isinstance(label, str) for label in self.classes)
        return np.array(self.classes, dtype=object if is_text else None)

    @property
    def cutoff(self) -> float | None:
        if self.factors is None or len(self.factors) != 2:
            return None
        return self.factors[0] / sum(self.factors)

    def decisions(self, probabilities: Floats) -> Ints:
        """The predicted classes' indices."""
        return np.asarray((probabilities * (self.factors or 1.0)).argmax(axis=1))

    def in_units(self, numbers: Floats) -> Floats:
        return np.exp(numbers) if self.log_target else numbers

    def decode(self, predictions: Floats) -> NDArray[Any]:
        if self.classes:
            return self.labels[self.decisions(predictions)]
        return self.in_units(predictions[:, 0])

    def columns(self, predictions: Floats) -> list[pl.Series]:
        """`prediction` and, for classes, a `probability_LABEL` for each."""
        if not self.classes:
            return [pl.Series("prediction", self.decode(predictions))]
        labels = pl.Series("prediction", self.classes, strict=False)
        return [
            labels.gather(self.decisions(predictions)),
            *(
                pl.Series(f"probability_{label}", column)
                for label, column in zip(self.classes, predictions.T, strict=True)
            ),
        ]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """`rows` is a file's path, a pandas or polars frame, or an array. Columns match by name."""

    reader: TableReader | ArrayReader
    ensemble: Ensemble
    decoder: Decoder
    module_info: ModuleInfo | None = None
    """`None` for the built-in network."""

    @property
    def module(self) -> "nn.Module":
        """A copy of your trained module: on the CPU, in eval mode, and in your target's units."""
        if self.module_info is None:
            raise SnugfitError("Only a study of your own module, with model=, gives one back.")
        return plain_module(self.ensemble, self.module_info)

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels, in the order of `predict_proba`'s columns; empty for a regression."""
        return self.decoder.classes

    def predict(self, rows: Any) -> NDArray[Any]:
        """A label or a number per row."""
        return self.decoder.decode(self._predictions(rows))

    def predict_proba(self, rows: Any) -> Floats:
        """`[rows, classes]`"""
        if not self.classes:
            raise SnugfitError("Only classes have probabilities; for a regression, use predict.")
        return self._predictions(rows)

    def scored(
        self, rows: Any, options: ReadOptions, tell: Callable[[Notice], None]
    ) -> Iterator[pl.DataFrame]:
        """The rows' own columns with the predictions beside them, a chunk at a time."""
        for inputs, original in self.reader.batches(rows, options, tell):
            added = self.decoder.columns(self.ensemble.predictions(inputs))
            taken = original.columns
            yield original.hstack([one.alias(free_name(one.name, taken)) for one in added])

    def _predictions(self, rows: Any) -> Floats:
        notices: list[Notice] = []
        batches = self.reader.batches(rows, ReadOptions(), notices.append)
        parts = [self.ensemble.predictions(inputs) for inputs, _ in batches]
        for notice in notices:
            warnings.warn(notice.message, SnugfitWarning, stacklevel=3)
        return np.vstack([self.ensemble.constant[:0], *parts])

    def __repr__(self) -> str:
        return f"<snugfit model: {counted(len(self.ensemble.members), 'network')}>"
