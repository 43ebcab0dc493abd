"""The values inside a batch, as NumPy arrays to check and to hash."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError
from snugfit.training.pytorch.rows import Batch

_SKETCH_PARTS = 8


def refuse_blanks(name: str, batch: Batch) -> None:
    if any(part.dtype.kind == "f" and np.isnan(part).any() for part in arrays_in(batch.inputs)):
        raise SnugfitError(
            f"A module's inputs must be numbers, and {name} holds NaN. "
            "Fill those values in, or pass a table, whose blanks snugfit fills."
        )


def as_array(values: Any) -> NDArray[Any]:
    if not isinstance(values, torch.Tensor):
        return np.asarray(values)
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def content(values: NDArray[Any]) -> bytes:
    return f"{values.dtype}{values.shape}".encode() + values.tobytes()


def arrays_in(value: Any) -> Iterator[NDArray[Any]]:
    """Every tensor, number and text in a batch, however it is nested."""
    if isinstance(value, torch.Tensor):
        yield as_array(value.to_dense())
    elif isinstance(value, np.ndarray | str | int | float):
        yield np.asarray(value)
    elif isinstance(value, Iterable):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from arrays_in(part)


def sketches_of(batch: Batch, rows: int) -> Ints:
    sums = np.zeros((rows, _SKETCH_PARTS), np.uint32)
    for values in arrays_in(batch.inputs):
        if values.shape[:1] == (rows,):
            for at, part in enumerate(np.array_split(values.reshape(rows, -1), _SKETCH_PARTS, 1)):
                sums[:, at] = list(map(zlib.crc32, part.copy(), sums[:, at].tolist()))
    return sums
