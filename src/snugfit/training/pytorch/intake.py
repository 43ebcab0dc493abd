"""From the arrays, tensors, Datasets and DataLoaders that users give to rows and their labels."""

import hashlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils import data as torch_data
from torch.utils.data import DataLoader

from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError, SnugfitWarning
from snugfit.training.pytorch.contents import (
    arrays_in,
    as_array,
    content,
    refuse_blanks,
    sketches_of,
)
from snugfit.training.pytorch.rows import Batch, Reader, Rows, in_order
from snugfit.training.pytorch.seeding import forked

_ROWS_AT_ONCE = 64
_PROBED_ROWS = 128


@dataclass(frozen=True, eq=False)
class Labelled:
    rows: Rows
    labels: NDArray[Any]
    fingerprint: str
    """Changes when any input or label does."""
    sketches: Ints
    """`[rows, parts]`: a checksum of each stretch of a row's values, to find copies by."""


def labelled(name: str, data: Any) -> Labelled:
    """Read `(X, y)`, a Dataset or a DataLoader through once. `name` is for messages."""
    is_pair = isinstance(data, tuple | list) and len(data) == 2
    rows = rows_of(name, data[0] if is_pair else data)
    digest, found, sketches = hashlib.sha256(), [], []
    plan = in_order(len(rows), _ROWS_AT_ONCE)
    is_repeatable = _is_repeatable(name, rows)
    with forked(0):
        for batch, positions in zip(Reader(rows).read(plan, 0), plan, strict=True):
            refuse_blanks(name, batch)
            sketches.append(sketches_of(batch, len(positions)))
            for values in arrays_in(batch.inputs):
                digest.update(content(values) if is_repeatable else b"")
            if not is_pair:
                found.append(_labels_of(name, batch))
    labels = _one_per_row(name, as_array(data[1]) if is_pair else np.concatenate(found), len(rows))
    if not is_pair:
        _check_labels_stay(name, rows, labels)
    digest.update(repr(labels.tolist()).encode())
    return Labelled(rows, labels, digest.hexdigest(), np.vstack(sketches))


def rows_of(name: str, inputs: Any) -> Rows:
    """Inputs as rows, none of them read yet."""
    if isinstance(inputs, Rows):
        return inputs
    if isinstance(inputs, DataLoader):
        _check_map_style(name, inputs.dataset)
        rows = Rows((inputs,), _sampled(name, inputs))
    elif isinstance(inputs, torch_data.Dataset) or _is_plain_dataset(inputs):
        _check_map_style(name, inputs)
        rows = Rows.of(DataLoader(inputs))
    else:
        rows = Rows.of(_numbers(name, inputs))
    if not len(rows):
        raise SnugfitError(f"{name} must hold at least one row; it is empty.")
    return rows


def probe(rows: Rows, seed: int) -> list[Batch]:
    """A fixed sample of the rows, read with the random generators at `seed`."""
    sample = _probed(len(rows))
    with forked(seed):
        return list(Reader(rows).read([sample[at] for at in in_order(len(sample), 16)], seed))


def reads_alike(rows: Rows, seed: int, other_seed: int) -> bool:
    first, second = (
        [content(values) for batch in probe(rows, each) for values in arrays_in(batch.inputs)]
        for each in (seed, other_seed)
    )
    return first == second


def _is_plain_dataset(inputs: Any) -> bool:
    """PyTorch takes anything with a length and numbered items, such as a list of pairs."""
    if isinstance(inputs, list | tuple):
        return bool(inputs) and isinstance(inputs[0], tuple) and np.ndim(inputs[0][0]) > 0
    is_other = hasattr(inputs, "__array__") or isinstance(inputs, str | Mapping)
    return hasattr(inputs, "__getitem__") and not is_other


def _check_map_style(name: str, dataset: Any) -> None:
    if isinstance(dataset, torch_data.IterableDataset) or not hasattr(dataset, "__len__"):
        raise SnugfitError(
            f"{name} must be a map-style Dataset, with __len__ and __getitem__, so that every run "
            f"can get the same batches; {type(dataset).__name__} is not one."
        )


def _sampled(name: str, loader: DataLoader[Any]) -> Ints:
    """The rows that a loader covers: two loaders often share one dataset through their samplers."""
    batches = loader.batch_sampler
    sampler = batches.sampler if type(batches) is torch_data.BatchSampler else None
    if batches is None or isinstance(sampler, torch_data.WeightedRandomSampler):
        found = "batch_size=None" if batches is None else "a WeightedRandomSampler"
        raise SnugfitError(
            f"snugfit deals the batches itself, each row once per epoch, and {name} has {found}. "
            "Pass a DataLoader without it; balance=True favours rare classes."
        )
    if isinstance(sampler, torch_data.RandomSampler):
        return np.arange(len(sampler.data_source))
    with forked(0):
        drawn = (row for batch in batches for row in batch) if sampler is None else sampler
        return np.unique(np.fromiter(drawn, np.int64))


def _numbers(name: str, inputs: Any) -> NDArray[Any]:
    rule = f"{name} must be a Dataset, a DataLoader or numbers with the same shape in each row"
    try:
        array = as_array(inputs)
    except ValueError:
        raise SnugfitError(f"{rule}; its rows differ. Pad them, or use a DataLoader.") from None
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise SnugfitError(f"{rule}; got a {type(inputs).__name__} of {array.dtype}.")
    return array


def _labels_of(name: str, batch: Batch) -> NDArray[Any]:
    if batch.labels is None:
        raise SnugfitError(
            f"{name} has inputs but no labels. Pass (X, y), or a Dataset of (inputs, label) items."
        )
    return np.atleast_1d(as_array(batch.labels))


def _one_per_row(name: str, labels: NDArray[Any], rows: int) -> NDArray[Any]:
    if labels.shape not in ((rows,), (rows, 1)):
        raise SnugfitError(
            f"{name} must have one class or number for each of its {rows:,} rows; got labels of "
            f"shape {labels.shape}. For one-hot labels, pass y.argmax(1)."
        )
    return labels.reshape(rows)


def _probed(rows: int) -> Ints:
    return np.random.default_rng(0).permutation(rows)[:_PROBED_ROWS]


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
    if not np.array_equal(again, labels[_probed(len(rows))], equal_nan=labels.dtype.kind == "f"):
        raise SnugfitError(
            f"Each row must keep its label and its place in a batch, and {name} gave other labels "
            "when it was read again. Take any sorting, dropping or mixing of rows out of the "
            "dataset and its collate function."
        )
