"""Arrays, tensors, Datasets and DataLoaders as numbered rows, read only when a batch needs them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import data as torch_data
from torch.utils.data import ConcatDataset, DataLoader, Dataset

from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError
from snugfit.records.inputs import Inputs
from snugfit.tasks import Arrays, Task
from snugfit.torch.devices import forked, reseed, seeds

LABELS = ("labels", "label", "targets", "target", "y")
_PROBED_ROWS = 128


@dataclass(frozen=True, eq=False)
class Columns(Dataset[Any]):
    """Equally long arrays: `(inputs,)`, `(inputs, labels)`, or a dict such as a tokenizer gives."""

    arrays: tuple[NDArray[Any] | Inputs, ...] | dict[str, NDArray[Any]]

    def __len__(self) -> int:
        return len(
            next(iter(self.arrays.values())) if isinstance(self.arrays, dict) else self.arrays[0]
        )

    def __getitem__(self, rows: Ints | int) -> Any:
        """A whole batch at once, or one item."""

        def take(array: NDArray[Any] | Inputs) -> torch.Tensor:
            return torch.from_numpy(np.require(array[rows], requirements="W"))  # type: ignore[index]

        if isinstance(self.arrays, dict):
            return {name: take(array) for name, array in self.arrays.items()}
        return tuple(map(take, self.arrays))


Part = Columns | DataLoader[Any]
"""A source of rows. `Inputs` become dense a batch at a time.

Of a loader, only the dataset, collate function and workers are used: snugfit picks the batches.
"""


@dataclass(frozen=True, eq=False)
class Rows:
    parts: tuple[Part, ...]
    index: Ints
    """Positions in the parts, laid end to end."""

    @staticmethod
    def of(inputs: "Rows | Part | NDArray[Any] | Inputs") -> "Rows":
        if isinstance(inputs, Rows):
            return inputs
        part = inputs if isinstance(inputs, Columns | DataLoader) else Columns((inputs,))
        return Rows((part,), np.arange(_size(part)))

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
    shows_labels: bool = False
    """Whether `forward` gets the labels too."""
    keeps_whole_output: bool = False
    """Whether what `forward` returns is wanted as it is, and not its logits alone."""


class Reader:
    """Reads batches of rows. Persistent workers live as long as it does, so for one run."""

    def __init__(self, rows: Rows, task: Task | None = None) -> None:
        """A task of arrays says how the module is to be called with each batch."""
        self._index, self._task = rows.index, task if isinstance(task, Arrays) else Arrays()
        self._plan: list[list[int]] = []
        self._source = _source_for(rows.parts, self._plan)

    def read(self, batches: Sequence[Ints], *key: int) -> Iterator[Batch]:
        """Yield the batches of these rows. Call this inside `forked`.

        Each batch is seeded from `key`, so its augmentation does not depend on dropout's draws.
        """
        source, (workers_seed, *batch_seeds) = self._source, seeds(len(batches) + 1, *key)
        if isinstance(source, Columns):
            for rows, seed in zip(batches, batch_seeds, strict=True):
                torch.default_generator.manual_seed(seed)
                yield _unpacked(source[self._index[rows]], self._task)
            return
        self._plan[:] = [self._index[rows].tolist() for rows in batches]
        reseed(workers_seed)
        collated = iter(source)
        for seed in batch_seeds:
            reseed(seed)
            yield _unpacked(next(collated), self._task)


def in_order(rows: int, at_once: int) -> list[Ints]:
    return [np.arange(start, min(start + at_once, rows)) for start in range(0, rows, at_once)]


def _size(part: Part) -> int:
    return len(part.dataset if isinstance(part, DataLoader) else part)  # type: ignore[arg-type]


def _source_for(parts: Sequence[Part], plan: list[list[int]]) -> Part:
    """Their arrays end to end, or a loader like the first, over them all, that follows `plan`."""
    first = next((part for part in parts if isinstance(part, DataLoader)), None)
    if first is None and len(parts) == 1:
        return parts[0]
    tuples = [
        part.arrays
        for part in parts
        if isinstance(part, Columns) and isinstance(part.arrays, tuple)
    ]
    if len(tuples) == len(parts):
        return Columns(tuple(map(np.concatenate, zip(*tuples, strict=False))))
    first = DataLoader(parts[0]) if first is None else first  # type: ignore[arg-type]
    datasets = [
        part.dataset if isinstance(part, DataLoader) else _Items(part, first.dataset[0])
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


@dataclass(frozen=True, eq=False)
class _Items(Dataset[Any]):
    """Rows of arrays as items that collate with `like`, which is an item of another dataset."""

    columns: Columns
    like: Any

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, row: int) -> Any:
        if isinstance(item := self.columns[row], dict):
            return item
        # Only labels that are not numbers are missing here, and training has no use for those.
        inputs, label = item if len(item) > 1 else (*item, self.like[-1])
        is_bare = isinstance(self.like[-1], int | float) and isinstance(label, torch.Tensor)
        return inputs, label.item() if is_bare else label


def _unpacked(collated: Any, task: Arrays) -> Batch:
    batch = partial(Batch, shows_labels=task.shows_targets, keeps_whole_output=task.whole_output)
    if isinstance(collated, torch.Tensor):
        return batch([collated])
    if isinstance(collated, Mapping):
        label = next((name for name in LABELS if name in collated), None)
        inputs = {name: values for name, values in collated.items() if name != label}
        return batch([inputs], collated.get(label), is_dict=True)
    if not isinstance(collated, tuple | list):
        raise SnugfitError(
            f"A batch must be (inputs, labels) or a dict; got a {type(collated).__name__}. "
            "Return one from the dataset or from its collate function."
        )
    return batch(collated[:-1], collated[-1]) if len(collated) > 1 else batch(collated)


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


def rows_of(name: str, inputs: Any) -> Rows:
    """Inputs as rows, none of them read yet."""
    if isinstance(inputs, Rows):
        return inputs
    if isinstance(inputs, DataLoader):
        _check_map_style(name, inputs.dataset)
        rows = Rows((inputs,), _sampled(name, inputs))
    elif isinstance(inputs, Mapping):
        arrays = {key: _numbers(name, part) for key, part in inputs.items()}
        if len(lengths := {len(part) for part in arrays.values()}) != 1:
            raise SnugfitError(
                f"The entries of {name} must be equally long; got {sorted(lengths)}."
            )
        rows = Rows.of(Columns(arrays))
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
    sample = probed_rows(len(rows))
    with forked(seed):
        return list(Reader(rows).read([sample[at] for at in in_order(len(sample), 16)], seed))


def reads_alike(rows: Rows, seed: int, other_seed: int) -> bool:
    first, second = (
        [
            content(values)
            for batch in probe(rows, each)
            for values in arrays_in([batch.inputs, batch.labels])
        ]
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


def probed_rows(rows: int) -> Ints:
    return np.random.default_rng(0).permutation(rows)[:_PROBED_ROWS]
