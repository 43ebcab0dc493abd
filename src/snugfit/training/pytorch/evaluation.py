"""A module's outputs for many rows, in eval mode."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import Recipe
from snugfit.training.pytorch.contents import arrays_in
from snugfit.training.pytorch.devices import Placement
from snugfit.training.pytorch.rows import Batch

_MOST_ROWS_AT_ONCE = 4096


def evaluation_batch_size(recipe: Recipe) -> int:
    """Without gradients, several training batches fit in the memory that one needed."""
    return min(4 * (recipe.batch_size or _MOST_ROWS_AT_ONCE), _MOST_ROWS_AT_ONCE)


@contextmanager
def accepting(batch: Batch) -> Iterator[None]:
    """Around a module's first sight of some data: a failure says what the module was given."""
    try:
        yield
    except SnugfitError:
        raise
    except Exception as error:
        shapes = " and ".join(f"{part.shape} of {part.dtype}" for part in arrays_in(batch.inputs))
        raise SnugfitError(
            f"The module must accept the data, and it failed on a batch {shapes} with "
            f"{type(error).__name__}: {error}"
        ) from error


def forward(module: nn.Module, place: Placement, batch: Batch) -> Tensor:
    raw: Tensor = module(*map(place, batch.inputs))
    # A module that ends in `squeeze()` loses the dimension of the rows when there is one row.
    first = batch.inputs[0]
    is_one_row = isinstance(first, Tensor) and len(first) == 1
    return raw[None] if is_one_row and raw.shape[:1] != (1,) else raw


@torch.no_grad()
def raw_outputs(module: nn.Module, batches: Iterable[Batch]) -> Tensor:
    place = Placement.of(module.eval())
    return torch.cat([forward(module, place, batch) for batch in batches])
