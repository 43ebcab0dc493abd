"""A module's inputs as numbered rows, which are read only when a batch needs them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, DataLoader, Dataset

from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError
from snugfit.training.pytorch.seeding import reseed, seeds

Part = NDArray[Any] | DataLoader[Any]
"""A loader lends its dataset, collate function and workers. The batches are dealt here."""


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


class Reader:
    """Reads batches of rows. Persistent workers live as long as it does, so for one run."""

    def __init__(self, rows: Rows) -> None:
        self._index = rows.index
        self._plan: list[list[int]] = []
        arrays = [part for part in rows.parts if isinstance(part, np.ndarray)]
        self._source: Part
        if len(arrays) < len(rows.parts):
            self._source = _loader_for(rows.parts, self._plan)
        else:
            self._source = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def read(self, batches: Sequence[Ints], *key: int) -> Iterator[Batch]:
        """Each batch starts from a seed of its own, so the key alone decides its augmentation,
        however many numbers a module's dropout drew before it. Call this inside `forked`."""
        source, (workers_seed, *batch_seeds) = self._source, seeds(len(batches) + 1, *key)
        if isinstance(source, np.ndarray):
            for rows, seed in zip(batches, batch_seeds, strict=True):
                torch.default_generator.manual_seed(seed)
                yield Batch([torch.from_numpy(source[self._index[rows]])])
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
    return len(part if isinstance(part, np.ndarray) else part.dataset)  # type: ignore[arg-type]


def _loader_for(parts: Sequence[Part], plan: list[list[int]]) -> DataLoader[Any]:
    """A loader like the first of the parts, over all of them, that follows `plan`."""
    first = next(part for part in parts if isinstance(part, DataLoader))
    datasets = [
        _ArrayItems(part, first.dataset) if isinstance(part, np.ndarray) else part.dataset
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


def _unpacked(collated: Any) -> Batch:
    if isinstance(collated, torch.Tensor):
        return Batch([collated])
    if not isinstance(collated, tuple | list):
        raise SnugfitError(
            f"A batch must be (inputs, labels); got a {type(collated).__name__}. "
            "Return that pair from the dataset or from its collate function."
        )
    return Batch(collated[:-1], collated[-1]) if len(collated) > 1 else Batch(collated)
