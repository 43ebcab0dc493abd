"""Reads a module's data through once, for its labels, its fingerprint and a sketch of each row."""

import hashlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import SnugfitError, SnugfitWarning, listing
from snugfit.tasks.arrays import IGNORED
from snugfit.torch.data import (
    LABELS,
    Batch,
    Columns,
    Reader,
    Rows,
    arrays_in,
    as_array,
    content,
    in_order,
    probe,
    probed_rows,
    reads_alike,
    refuse_blanks,
    rows_of,
)
from snugfit.torch.devices import forked

_ROWS_AT_ONCE = 64
_SKETCH_SIZE, _SORTED_VALUES, _PROJECTED = 32, 4_096, 4


@dataclass(frozen=True, eq=False)
class Labelled:
    rows: Rows
    targets: NDArray[Any]
    """`[rows]`, or where the targets are arrays, `[rows, 4]`: a random projection of each."""
    fingerprint: str
    """A hash of all the inputs and labels."""
    sketches: Floats
    """`[rows, 2, numbers]`: a random projection of each row's values, and their quantiles. Similar
    rows are close in the first, and windows that overlap are close in the second."""
    hot_places: Ints | None = None
    """Each row's class, if the targets are one-hot."""
    hot_columns: int = 0

    def labels(self, as_classes: bool) -> NDArray[Any]:
        """A value for each row: its own, its class if it is one-hot, or one that stands for it."""
        if as_classes and self.hot_places is not None:
            return self.hot_places
        return self.targets if self.targets.ndim == 1 else np.abs(self.targets[:, 0])


def labelled(name: str, data: Any) -> Labelled:
    """Read `(X, y)`, a Dataset or a DataLoader through once. `name` is for messages."""
    is_pair = isinstance(data, tuple | list) and len(data) == 2
    given = as_array(data[1]) if is_pair and not isinstance(data[1], Mapping) else None
    rows = rows_of(name, data) if given is None else _paired(name, rows_of(name, data[0]), given)
    has_arrays = has_array_targets(rows) if given is None else given.size > len(rows)
    digest, found, sketches, hot = hashlib.sha256(), [], [], []
    plan = in_order(len(rows), _ROWS_AT_ONCE)
    is_repeatable = _is_repeatable(name, rows)
    with forked(0):
        for batch, positions in zip(Reader(rows).read(plan, 0), plan, strict=True):
            refuse_blanks(name, batch)
            sketches.append(sketches_of(batch, len(positions)))
            for values in arrays_in([batch.inputs, batch.labels if has_arrays else ()]):
                digest.update(content(values) if is_repeatable else b"")
            if has_arrays:
                found.append(_projected(name, batch, len(positions)))
                hot.append(hot_places(batch.labels))
            elif given is None:
                found.append(_labels_of(name, batch))
    if has_arrays:
        whole = Labelled(rows, np.vstack(found), digest.hexdigest(), np.vstack(sketches))
        if len(places := [one for one in hot if one is not None]) < len(hot):
            return whole
        return replace(whole, hot_places=np.concatenate(places), hot_columns=batch.labels.shape[1])
    labels = (np.concatenate(found) if given is None else given).reshape(-1)
    if given is None:
        _check_labels_stay(name, rows, labels)
    digest.update(repr(labels.tolist()).encode())
    return Labelled(rows, labels, digest.hexdigest(), np.vstack(sketches))


def has_array_targets(rows: Rows) -> bool:
    """Whether the rows come with more than one class or number each."""
    first = in_order(len(rows), _ROWS_AT_ONCE)[0]
    with forked(0):
        labels = next(Reader(rows).read([first], 0)).labels
    return sum(part.size for part in arrays_in(labels)) > len(first)


def hot_places(labels: Any) -> Ints | None:
    """Where each row has its 1, if the labels are `[rows, classes]` and one-hot."""
    if not isinstance(labels, torch.Tensor) or (values := as_array(labels)).ndim != 2:
        return None
    places: Ints = values.argmax(axis=1)
    return places if (values == (places[:, None] == np.arange(values.shape[1]))).all() else None


def _paired(name: str, rows: Rows, labels: NDArray[Any]) -> Rows:
    """The rows of `X`, with `y` in their batches where that can be done."""
    if labels.shape[:1] != (len(rows),):
        raise SnugfitError(
            f"{name} must have a target for each of its {len(rows):,} rows; got targets of shape "
            f"{labels.shape}. Put the rows on the first axis of both."
        )
    (part,) = rows.parts
    if isinstance(part, Columns) and labels.dtype.kind in "biuf":
        own = part.arrays
        return Rows.of(
            Columns(own | {LABELS[0]: labels} if isinstance(own, dict) else (*own, labels))
        )
    if labels.size > len(rows):
        raise SnugfitError(
            f"Targets of shape {labels.shape} must be numbers, beside inputs that are arrays too. "
            f"Make them so, or let each item of {name} be (inputs, target)."
        )
    return rows


def _projected(name: str, batch: Batch, rows: int) -> Floats:
    """A few numbers for each row's target: its sketch, or NaN if all of it is to be ignored."""
    parts = list(arrays_in(batch.labels))
    if any(part.shape[:1] != (rows,) or part.dtype.kind not in "biuf" for part in parts):
        raise SnugfitError(
            f"A batch's targets must be tensors with a row for each of its {rows} items, and "
            f"{name} gave the shape {parts[0].shape}. Pad and stack them in the collate function."
        )
    values = np.hstack([part.reshape(rows, -1) for part in parts]).astype(np.float32)
    if np.isinf(values).any():
        raise SnugfitError(f"Targets must be finite, and {name} holds infinity. NaN is ignored.")
    counted = ~np.isnan(values) & (values != IGNORED)
    sketch = sketches_of(Batch([np.where(counted, values, 0)]), rows).reshape(rows, -1)
    return np.where(counted.any(axis=1, keepdims=True), sketch[:, :_PROJECTED], np.nan)


def sketches_of(batch: Batch, rows: int) -> Floats:
    """A batch's part of `Labelled.sketches`."""
    sketches = np.zeros((rows, 2, _SKETCH_SIZE))
    for values in arrays_in(batch.inputs):
        if values.shape[:1] == (rows,) and values.size:
            flat = values.reshape(rows, -1).astype(np.float32)
            sketches[:, 0] += flat @ _directions(flat.shape[1])
            some = np.sort(flat[:, :: 1 + flat.shape[1] // _SORTED_VALUES], axis=1)
            sketches[:, 1] += some[:, np.linspace(0, some.shape[1] - 1, _SKETCH_SIZE).astype(int)]
    return sketches


@lru_cache(4)
def _directions(values: int) -> Floats:
    """The same for any number of values, so that padding does not change a row's sketch."""
    return np.random.default_rng(0).standard_normal((values, _SKETCH_SIZE), np.float32)


def _labels_of(name: str, batch: Batch) -> NDArray[Any]:
    if batch.labels is None:
        raise SnugfitError(
            f"{name} has inputs but no labels. Pass (X, y), or a Dataset of (inputs, label) items, "
            f"or dicts with one of the keys {listing(LABELS)}."
        )
    return np.atleast_1d(as_array(batch.labels))


def _is_repeatable(name: str, rows: Rows) -> bool:
    if not (alike := reads_alike(rows, 0, 0)):
        warnings.warn(
            f"{name} draws from a random generator of its own, which snugfit cannot seed: runs "
            "see different augmentation, and only the labels are fingerprinted. Draw from torch, "
            "numpy.random or random instead.",
            SnugfitWarning,
            stacklevel=2,
        )
    return alike


def _check_labels_stay(name: str, rows: Rows, labels: NDArray[Any]) -> None:
    again = np.concatenate([_labels_of(name, batch) for batch in probe(rows, 1)]).ravel()
    if len(labels) != len(rows) or not np.array_equal(
        again, labels[probed_rows(len(rows))], equal_nan=labels.dtype.kind == "f"
    ):
        raise SnugfitError(
            f"Each row must keep its label and its place in a batch, and {name} gave other labels "
            "when it was read again. Take any sorting, dropping or mixing of rows out of the "
            "dataset and its collate function."
        )
