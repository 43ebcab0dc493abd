"""Reads dicts and arrays without polars: in microseconds, and in a forked process too.

It takes values that have one reading. Any other, such as `1.234,5`, is left to the table reader.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np

from snugfit.data.features import UNLISTED, FeatureMatrix, Features, Input
from snugfit.data.read.cells import Cells
from snugfit.data.read.files import match_names
from snugfit.data.read.frames import builtin
from snugfit.data.read.schema import largest_share
from snugfit.data.read.text import BLANKS, PADDING, TRUTH_MARKS, is_slip

_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(days=1)
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")
_MOST_FRAME_ROWS = 32
"""Up to here, a frame is read faster as dicts."""


class _NotPlain(Exception):
    pass


class PlainRows:
    def __init__(self, features: Features, positional: Sequence[str]) -> None:
        self._features, self._positional = features, positional
        self._cells: list[tuple[int, str, Callable[[Any], float]]] = []
        self._texts: list[tuple[int, Input]] = []
        for at, one in zip(features.firsts.tolist(), features.inputs, strict=True):
            name, kind, cell = one.column.name, one.column.kind, _Cell(one)
            if one.is_bag:
                self._texts.append((at, one))
            elif one.is_listed:
                self._cells.append((at, name, cell.position))
            if kind != "category":
                read = {"date": _days, "boolean": _truth}.get(kind, cell.number)
                read = cell.share if one.column.unit == "%" else read
                self._cells.append((at + one.is_listed, name, read))
        self._places = np.array([at for at, _, _ in self._cells], np.intp)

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
        except _NotPlain:
            pass
        return None

    def _from_dicts(self, rows: Sequence[Mapping[Any, Any]]) -> FeatureMatrix:
        rows = [self._named(row) for row in rows]
        values = np.empty((len(rows), len(self._features.owners)))
        values[:, self._places] = [[read(row[n]) for _, n, read in self._cells] for row in rows]
        return self._completed(values, lambda name: [row[name] for row in rows])

    def _from_columns(self, columns: Mapping[Any, Any]) -> FeatureMatrix:
        columns = self._named(columns)
        shapes: set[Any] = {getattr(column, "shape", ()) for column in columns.values()}
        if len(shapes) > 1 or len(shape := shapes.pop()) != 1 or not shape[0]:
            raise _NotPlain
        values = np.empty((shape[0], len(self._features.owners)), order="F")
        for at, name, read in self._cells:
            column = columns[name]
            if column.dtype.kind in "biuf" and read.__name__ == "number":
                values[:, at] = column
            elif column.dtype.kind == "O":
                values[:, at] = [read(value) for value in column]
            else:
                distinct, places = np.unique(column, return_inverse=True)
                values[:, at] = np.array([read(value) for value in distinct])[places]
        return self._completed(values, columns.__getitem__)

    def _completed(self, values: Any, column: Callable[[str], Any]) -> FeatureMatrix:
        bags = [one.bag(at, list(map(_text, column(one.column.name)))) for at, one in self._texts]
        features = self._features.completed(values, bags)
        if np.isinf(values).any():  # The table reader makes them blanks, and says so.
            raise _NotPlain
        return features

    def _named(self, row: Mapping[Any, Any]) -> Mapping[str, Any]:
        """Under the training table's names, from which its own may differ in case and spacing."""
        if all(map(row.__contains__, self._features.names)):
            return row
        given = Cells(source="the row", names=tuple(map(str, row)), blocks=lambda: iter(()))
        names = match_names(given, self._features.names, trained=True).names
        return dict(zip(names, row.values(), strict=True))


class _Cell:
    """Reads one column's values, as `Converter` and `Features.matrix` do between them."""

    def __init__(self, one: Input) -> None:
        self._input, self._column = one, one.column

    def share(self, value: Any) -> float:
        """Of a percentage. The table reader refuses what can only be percentage points."""
        if isinstance(value, str) and value.endswith("%"):
            return self.number(value[:-1]) / 100
        if abs(number := self.number(value)) > largest_share((self._input.low, self._input.high)):
            raise _NotPlain
        return number

    def number(self, value: Any) -> float:
        if type(value) is float or type(value) is int:
            return value
        if np.ndim(value) == 0 and isinstance(value := builtin(value), int | float):
            return value
        if (text := _filled(value)) is None:
            return math.nan
        if _PLAIN_NUMBER.fullmatch(text) and (self._column.style != "comma" or "." not in text):
            return float(text)
        raise _NotPlain

    def position(self, value: Any) -> float:
        places, column = self._input.places, self._column
        if type(value) is str and value in places:
            return places[value]
        if column.kind == "number":
            value = self.number(value)
        if (text := _text(value)) is None or (column.coded and text.lower() in BLANKS):
            return math.nan
        text = re.sub(r"^(-?[0-9]+)[.,]00?$", r"\1", unicodedata.normalize("NFC", text))
        text = text.lower() if text in ("TRUE", "True", "FALSE", "False") else text
        if column.coded:
            text = re.sub(r"^(-?[0-9]+),([0-9]{1,2})$", r"\1.\2", text)
        text = text.zfill(column.digits) if text.isdigit() else text
        if text in places:
            return places[text]
        if (key := _spelling_key(text)) in self._input.truths:
            return self._input.truths[key]
        is_alike = is_slip([text]) or key in map(_spelling_key, column.spellings)
        return self._alike.get(key, UNLISTED) if is_alike else UNLISTED

    @cached_property
    def _alike(self) -> dict[str, int]:
        return {_spelling_key(text): at for text, at in self._input.places.items()}


def _as_dicts(frame: Any) -> Any:
    """A pandas or polars frame's rows; or else the frame."""
    if not hasattr(frame, "to_dict") or not len(frame) or len({*frame.columns}) < frame.shape[1]:
        return frame
    if hasattr(frame, "to_dicts"):
        return frame.to_dicts()
    return [dict(zip(frame.columns, row, strict=True)) for row in frame.to_numpy(object)]


def _text(value: Any) -> str | None:
    if isinstance(value, list | tuple | dict | np.ndarray):
        raise _NotPlain
    if (value := builtin(value)) is None:
        return None
    if not isinstance(value, str | int | float) or (type(value) is float and "e" in repr(value)):
        raise _NotPlain
    return str(value).strip(PADDING) or None


def _filled(value: Any) -> str | None:
    """As text, unless it is one of the ways to write a blank."""
    text = _text(value)
    return None if text is None or text.lower() in BLANKS else text


def _truth(value: Any) -> float:
    if (text := _filled(value)) is None:
        return math.nan
    if text.lower() not in TRUTH_MARKS:
        raise _NotPlain
    return TRUTH_MARKS[text.lower()]


def _days(value: Any) -> float:
    if not isinstance(value := builtin(value), date):
        if (text := _filled(value)) is None:
            return math.nan
        try:
            value = builtin(datetime.fromisoformat(text if _ISO_DATE.fullmatch(text) else ""))
        except ValueError:
            raise _NotPlain from None
    assert isinstance(value, date)
    moment = value if isinstance(value, datetime) else datetime.fromordinal(value.toordinal())
    return (moment - _EPOCH) / _DAY


def _spelling_key(text: str) -> str:
    """`text.spelling_key`, for one value."""
    spaced = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    return spaced[:-1] if spaced[-1:] == "." and spaced[-2:-1].isalpha() else spaced
