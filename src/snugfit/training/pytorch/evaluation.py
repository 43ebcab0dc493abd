"""A module's outputs for many rows, in eval mode."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from snugfit.records.recipe import Recipe
from snugfit.training.pytorch.devices import Placement
from snugfit.training.pytorch.rows import Batch

_MOST_ROWS_AT_ONCE = 4096


def evaluation_batch_size(recipe: Recipe) -> int:
    """Without gradients, several training batches fit in the memory that one needed."""
    return min(4 * (recipe.batch_size or _MOST_ROWS_AT_ONCE), _MOST_ROWS_AT_ONCE)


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
