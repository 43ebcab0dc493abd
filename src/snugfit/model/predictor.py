"""The model that a study hands back: raw rows in, predictions out."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from snugfit.data.tables.cells import free_name
from snugfit.data.tables.schema import ReadOptions
from snugfit.model.answers import Answers
from snugfit.model.ensemble import Ensemble
from snugfit.model.module import ModuleForm, plain_module
from snugfit.model.readers import Reader
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError, SnugfitWarning, counted
from snugfit.records.summary import Label, Notice

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """`rows` is a file's path, a pandas or polars frame, or an array. Columns match by name."""

    reader: Reader
    ensemble: Ensemble
    answers: Answers
    form: ModuleForm | None = None
    """`None` for the built-in network."""

    @property
    def module(self) -> "nn.Module":
        """A copy of your trained module: on the CPU, in eval mode, and in your target's units."""
        if self.form is None:
            raise SnugfitError("Only a study of your own module, with model=, gives one back.")
        return plain_module(self.ensemble, self.form)

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels, in the order of `predict_proba`'s columns; empty for a regression."""
        return self.answers.classes

    def predict(self, rows: Any) -> NDArray[Any]:
        """A label or a number per row."""
        return self.answers.of(self._predictions(rows))

    def predict_proba(self, rows: Any) -> Floats:
        """`[rows, classes]`"""
        if not self.classes:
            raise SnugfitError("Only classes have probabilities; for a regression, use predict.")
        return self._predictions(rows)

    def scored(
        self, rows: Any, options: ReadOptions, tell: Callable[[Notice], None]
    ) -> Iterator[pl.DataFrame]:
        """The rows' own columns with the predictions beside them, a chunk at a time."""
        for batch in self.reader.batches(rows, options, tell):
            added = self.as_columns(self.ensemble.predictions(batch.inputs))
            taken = batch.original.columns
            yield batch.original.hstack([one.alias(free_name(one.name, taken)) for one in added])

    def as_columns(self, predictions: Floats) -> list[pl.Series]:
        if not self.classes:
            return [pl.Series("prediction", self.answers.of(predictions))]
        labels = pl.Series("prediction", self.classes, strict=False)
        return [
            labels.gather(self.answers.decisions(predictions)),
            *(
                pl.Series(f"probability_{label}", column)
                for label, column in zip(self.classes, predictions.T, strict=True)
            ),
        ]

    def _predictions(self, rows: Any) -> Floats:
        notices: list[Notice] = []
        batches = self.reader.batches(rows, ReadOptions(), notices.append)
        parts = [self.ensemble.predictions(batch.inputs) for batch in batches]
        for notice in notices:
            warnings.warn(notice.message, SnugfitWarning, stacklevel=3)
        return np.vstack([self.ensemble.constant[:0], *parts])

    def __repr__(self) -> str:
        return f"<snugfit model: {counted(len(self.ensemble.voters), 'network')}>"
