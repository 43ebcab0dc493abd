"""Arrays, tensors, Datasets and DataLoaders as numbered rows, read only when a batch needs them."""

import hashlib
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import data as torch_data
from torch.utils.data import ConcatDataset, DataLoader, Dataset

from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import SnugfitError, SnugfitWarning, listing
from snugfit.records.inputs import Inputs
from snugfit.torch.devices import forked, reseed, seeds

_LABELS = ("labels", "label", "targets", "target", "y")

Part = NDArray[Any] | Inputs | DataLoader[Any]
"""A source of rows. `Inputs` become dense a batch at a time.

Of a loader, only the dataset, collate function and workers are used: snugfit picks the batches.
"""


@dataclass(frozen=True, eq=False)
class Rows:
    parts: tuple[Part, ...]
    index: Ints
    """Positions in the parts, laid end to end."""

    @staticmethod
    def of(inputs: "Rows | Part") -> "Rows":
        return inputs if isinstance(inputs, Rows) else Rows((inputs,), np.arange(_size(inputs)))

    @staticmethod
    def joined(sources: Sequence["Rows"]) -> "Rows":
        sizes = [sum(map(_size, source.parts)) for source in sources]
        starts = np.cumsum([0, *sizes[:-1]])
        index = [source.index + start for source, start in zip(sources, starts, strict=True)]
        return Rows(tuple(part for source in sources for part in source.parts), np.hstack(index))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Ints | slice) -> "Rows":
        """A lazy subset. One that lies within a part is read as that part alone would be."""
        index, start = self.index[rows], 0
        for part in self.parts:
            if ((start <= index) & (index < start + _size(part))).all():
                return Rows((part,), index - start)
            start += _size(part)
        return Rows(self.parts, index)


@dataclass(frozen=True)
class Batch:
    inputs: Sequence[Any]
    """The arguments of the module's `forward`."""
    labels: Any = None
    is_dict: bool = False
    """Whether it came as one dict, of which `inputs` holds all but the labels."""


class Reader:
    """Reads batches of rows. Persistent workers live as long as it does, so for one run."""

    def __init__(self, rows: Rows) -> None:
        self._index = rows.index
        self._plan: list[list[int]] = []
        arrays = [part for part in rows.parts if not isinstance(part, DataLoader)]
        self._source: Part
        if len(arrays) < len(rows.parts):
            self._source = _loader_for(rows.parts, self._plan)
        else:
            self._source = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def read(self, batches: Sequence[Ints], *key: int) -> Iterator[Batch]:
        """Yield the batches of these rows. Call this inside `forked`.

        Each batch is seeded from `key`, so its augmentation does not depend on dropout's draws.
        """
        source, (workers_seed, *batch_seeds) = self._source, seeds(len(batches) + 1, *key)
        if not isinstance(source, DataLoader):
            for rows, seed in zip(batches, batch_seeds, strict=True):
                torch.default_generator.manual_seed(seed)
                yield Batch([torch.from_numpy(np.asarray(source[self._index[rows]]))])
            return
        self._plan[:] = [self._index[rows].tolist() for rows in batches]
        reseed(workers_seed)
        collated = iter(source)
        for seed in batch_seeds:
            reseed(seed)
            yield _unpacked(next(collated))


def in_order(rows: int, at_once: int) -> list[Ints]:
    return [np.arange(start, min(start + at_once, rows)) for start in range(0, rows, at_once)]


def _size(part: Part) -> int:
    return len(part.dataset if isinstance(part, DataLoader) else part)  # type: ignore[arg-type]


def _loader_for(parts: Sequence[Part], plan: list[list[int]]) -> DataLoader[Any]:
    """A loader like the first of the parts, over all of them, that follows `plan`."""
    first = next(part for part in parts if isinstance(part, DataLoader))
    datasets = [
        part.dataset
        if isinstance(part, DataLoader)
        else _ArrayItems(np.asarray(part), first.dataset)
        for part in parts
    ]
    return DataLoader(
        datasets[0] if len(datasets) == 1 else ConcatDataset(datasets),
        batch_sampler=plan,
        collate_fn=first.collate_fn,
        num_workers=first.num_workers,
        worker_init_fn=first.worker_init_fn,
        multiprocessing_context=first.multiprocessing_context,
        prefetch_factor=first.prefetch_factor,
        persistent_workers=first.persistent_workers,
        pin_memory=first.pin_memory,
        timeout=first.timeout,
    )


class _ArrayItems(Dataset[Any]):
    """An array's rows as items that collate with a dataset's. Training ignores an item's label."""

    def __init__(self, array: NDArray[Any], like: Dataset[Any]) -> None:
        self._array, self._label = array, like[0][-1]

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, Any]:
        return torch.tensor(self._array[row]), self._label


class _DictItems(Dataset[Any]):
    """The rows of a dict of equally long tensors, such as a tokenizer returns."""

    def __init__(self, name: str, columns: Mapping[str, Any]) -> None:
        self._columns = {key: torch.tensor(_numbers(name, part)) for key, part in columns.items()}
        if len(lengths := {len(part) for part in self._columns.values()}) != 1:
            raise SnugfitError(
                f"The entries of {name} must be equally long; got {sorted(lengths)}."
            )

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __getitem__(self, row: int) -> dict[str, torch.Tensor]:
        return {key: part[row] for key, part in self._columns.items()}


def _unpacked(collated: Any) -> Batch:
    if isinstance(collated, torch.Tensor):
        return Batch([collated])
    if isinstance(collated, Mapping):
        label = next((name for name in _LABELS if name in collated), None)
        inputs = {name: values for name, values in collated.items() if name != label}
        return Batch([inputs], collated.get(label), is_dict=True)
    if not isinstance(collated, tuple | list):
        raise SnugfitError(
            f"A batch must be (inputs, labels) or a dict; got a {type(collated).__name__}. "
            "Return one from the dataset or from its collate function."
        )
    return Batch(collated[:-1], collated[-1]) if len(collated) > 1 else Batch(collated)


_SKETCH_SIZE, _SORTED_VALUES = 32, 4_096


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


_ROWS_AT_ONCE = 64
_PROBED_ROWS = 128


@dataclass(frozen=True, eq=False)
class Labelled:
    rows: Rows
    labels: NDArray[Any]
    fingerprint: str
    """A hash of all the inputs and labels."""
    sketches: Floats
    """`[rows, 2, numbers]`: a random projection of each row's values, and their quantiles. Similar
    rows are close in the first, and windows that overlap are close in the second."""


def labelled(name: str, data: Any) -> Labelled:
    """Read `(X, y)`, a Dataset or a DataLoader through once. `name` is for messages."""
    is_pair = isinstance(data, tuple | list) and len(data) == 2
    is_pair = is_pair and not isinstance(data[1], Mapping)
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
    elif isinstance(inputs, Mapping):
        rows = Rows.of(DataLoader(_DictItems(name, inputs)))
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
    """Whether PyTorch would take this as a dataset, as it does a list of pairs."""
    if isinstance(inputs, list | tuple):
        first = inputs[0] if inputs else None
        return isinstance(first, Mapping) or (isinstance(first, tuple) and np.ndim(first[0]) > 0)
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
            f"{name} has inputs but no labels. Pass (X, y), or a Dataset of (inputs, label) items, "
            f"or dicts with one of the keys {listing(_LABELS)}."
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
