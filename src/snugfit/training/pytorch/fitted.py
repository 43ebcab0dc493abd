"""A user's module after training: its weights as arrays, and the way back to a module."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import Recipe
from snugfit.training.pytorch.architecture import Architecture, Sizes
from snugfit.training.pytorch.contents import refuse_blanks
from snugfit.training.pytorch.evaluation import accepting, evaluation_batch_size, raw_outputs
from snugfit.training.pytorch.layers import set_dropout
from snugfit.training.pytorch.losses import objective_outputs
from snugfit.training.pytorch.rows import Batch, Reader, Rows, in_order
from snugfit.training.pytorch.seeding import forked

_SIZES = ".sizes"
"""No name in a `state_dict` starts with a dot."""


@dataclass(frozen=True, eq=False)
class FittedModule:
    architecture: Architecture
    sizes: Sizes
    state: Mapping[str, NDArray[Any]]
    recipe: Recipe
    device: torch.device

    @staticmethod
    def from_tensors(
        tensors: Mapping[str, Any], architecture: Architecture, recipe: Recipe, device: torch.device
    ) -> "FittedModule":
        state = {name: values for name, values in tensors.items() if name != _SIZES}
        return FittedModule(architecture, Sizes(*tensors[_SIZES].tolist()), state, recipe, device)

    def tensors(self) -> dict[str, NDArray[Any]]:
        return {**self.state, _SIZES: np.array(self.sizes)}

    def module(self) -> nn.Module:
        """A new module with these weights and the recipe's dropout, on the CPU and in eval mode."""
        module = self.architecture.build(self.sizes)
        try:
            module.load_state_dict({name: torch.tensor(part) for name, part in self.state.items()})
        except RuntimeError as error:
            raise SnugfitError(
                "The model must be the one that the study was fitted with, and the saved weights "
                f"do not fit this one. {' '.join(str(error).split())[:400]}"
            ) from None
        set_dropout(module, self.recipe.dropout)
        return module.eval()

    def outputs(self, inputs: Any) -> Floats:
        rows = Rows.of(inputs)
        if not len(rows):
            return np.zeros((0, self.sizes.outputs), np.float32)
        with forked(0, self.device):
            batches = Reader(rows).read(in_order(len(rows), evaluation_batch_size(self.recipe)), 0)
            module = self.module().to(self.device)
            return np.vstack([_outputs(module, batch) for batch in batches])


def _outputs(module: nn.Module, batch: Batch) -> Floats:
    refuse_blanks("the data to predict", batch)
    with accepting(batch):
        return objective_outputs(raw_outputs(module, [batch])).float().numpy(force=True)
