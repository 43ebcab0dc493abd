"""Reads dicts and arrays without polars: in microseconds, and in a forked process too.

Rows with a value that needs its whole column, such as `01/02/2024`, go to the table reader.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from snugfit.data.columns.values import NotPlain
from snugfit.data.features import FeatureMatrix, Features
from snugfit.data.read.cells import Cells
from snugfit.data.read.files import match_names

_MOST_FRAME_ROWS = 32
"""A frame with up to this many rows is read faster as dicts."""


class PlainRows:
    """`positional` names the columns of a bare array."""

    def __init__(self, features: Features, positional: Sequence[str]) -> None:
        self._features, self._positional = features, positional
        self._readers = [(part.name, part.cell_feature) for _, part in features.parts]
        self._places = np.array([at for at, _ in features.parts], np.intp)

    def read(self, rows: Any) -> FeatureMatrix | None:
        """`None` if these rows need the table reader."""
        if hasattr(rows, "tocsr"):  # One kind of sparse matrix is a dict too.
            return None
        if hasattr(rows, "columns") and getattr(rows, "shape", [math.inf])[0] <= _MOST_FRAME_ROWS:
            rows = _as_dicts(rows)
        try:
            if isinstance(rows, Mapping):
                if isinstance(next(iter(rows.values()), None), np.ndarray):
                    return self._from_columns(rows)
                return self._from_dicts([rows])
            if isinstance(rows, list) and rows and all(isinstance(row, Mapping) for row in rows):
                return self._from_dicts(rows)
            if isinstance(rows, list):
                rows = np.array(rows, object)
            if type(rows) is np.ndarray and rows.shape[1:] == (len(self._positional),):
                return self._from_columns(dict(zip(self._positional, rows.T, strict=True)))
        except NotPlain:
            pass
        return None

    def _from_dicts(self, rows: Sequence[Mapping[Any, Any]]) -> FeatureMatrix:
        rows = [self._named(row) for row in rows]
        values = np.empty((len(rows), len(self._features.owners)))
        values[:, self._places] = [[read(row[n]) for n, read in self._readers] for row in rows]
        return self._completed(values, lambda name: [row[name] for row in rows])

    def _from_columns(self, columns: Mapping[Any, Any]) -> FeatureMatrix:
        columns = self._named(columns)
        shapes: set[Any] = {getattr(column, "shape", ()) for column in columns.values()}
        if len(shapes) > 1 or len(shape := shapes.pop()) != 1 or not shape[0]:
            raise NotPlain
        values = np.empty((shape[0], len(self._features.owners)), order="F")
        for at, part in self._features.parts:
            values[:, at] = part.array_feature(columns[part.name])
        return self._completed(values, columns.__getitem__)

    def _completed(self, values: Any, cells_of: Callable[[str], Any]) -> FeatureMatrix:
        features = self._features.completed(values, cells_of)
        if np.isinf(values).any():  # The table reader makes them blanks, and says so.
            raise NotPlain
        return features

    def _named(self, row: Mapping[Any, Any]) -> Mapping[str, Any]:
        """Under the training table's names, from which its own may differ in case and spacing."""
        if all(map(row.__contains__, self._features.names)):
            return row
        given = Cells(source="the row", names=tuple(map(str, row)), blocks=lambda: iter(()))
        names = match_names(given, self._features.names, trained=True).names
        return dict(zip(names, row.values(), strict=True))


def _as_dicts(frame: Any) -> Any:
    """A pandas or polars frame's rows as dicts. Any other frame is returned as it is."""
    if not hasattr(frame, "to_dict") or not len(frame) or len({*frame.columns}) < frame.shape[1]:
        return frame
    if hasattr(frame, "to_dicts"):
        return frame.to_dicts()
    return [dict(zip(frame.columns, row, strict=True)) for row in frame.to_numpy(object)]
