"""The user's module: building a copy, finding its layers, running it and keeping its weights."""

import copy
import hashlib
import inspect
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.records.objective import Objective
from snugfit.records.recipe import Recipe
from snugfit.torch.data import (
    Batch,
    Reader,
    Rows,
    arrays_in,
    as_array,
    content,
    in_order,
    refuse_blanks,
)
from snugfit.torch.devices import Placement, forked
from snugfit.torch.losses import objective_outputs
from snugfit.training.protocol import Fold


class Sizes(NamedTuple):
    """What a factory that takes two arguments is told."""

    inputs: int
    """The number of values in a row."""
    outputs: int


@dataclass(frozen=True)
class Architecture:
    """Builds the user's module from a factory or an instance. Each caller gets its own copy."""

    source: nn.Module | Callable[..., nn.Module]

    def __post_init__(self) -> None:
        if not callable(self.source):
            raise SnugfitError(
                "model must be an nn.Module, or a function that returns one; "
                f"got a {type(self.source).__name__}."
            )

    def build(self, sizes: Sizes, seed: int = 0) -> nn.Module:
        source = self.source
        with forked(seed):
            made = source if isinstance(source, nn.Module) else source(*_arguments(source, sizes))
        if not isinstance(made, nn.Module):
            raise SnugfitError(
                f"The model factory must return an nn.Module; it returned {type(made).__name__}."
            )
        if not any(values.requires_grad for values in made.parameters()):
            raise SnugfitError(
                f"The module must have parameters to train; {type(made).__name__} has none. "
                "Unfreeze some with requires_grad_(True)."
            )
        # A factory may hand out parts that the caller also holds, such as a pretrained trunk.
        return copy.deepcopy(made).cpu()

    def start(self, fold: Fold, device: torch.device) -> tuple[nn.Module, Sizes]:
        """The module that every run on this fold starts from."""
        with forked(fold.seed, device), torch.no_grad():
            batch = first_rows(fold)
            first = next(arrays_in(batch.inputs))
            sizes = Sizes(math.prod(first.shape[1:]), Objective.of(fold.classes).outputs)
            module = self.build(sizes, fold.seed).to(device).eval()
            with accepting(batch):  # This is also when lazy layers draw their weights.
                module(*map(Placement.of(module), batch.inputs))
        return module, sizes


def first_rows(fold: Fold) -> Batch:
    rows = Rows.of(fold.train.inputs)
    return next(Reader(rows).read([np.arange(min(len(rows), 2))], fold.seed))


def state_of(module: nn.Module) -> dict[str, NDArray[Any]]:
    """A copy of the parameters and buffers."""
    return {name: as_array(values).copy() for name, values in module.state_dict().items()}


def fingerprint(module: nn.Module) -> str:
    """Changes with the module's layers, its weights and the code of each `forward`."""
    digest = hashlib.sha256(b"".join(map(content, state_of(module).values())))
    for layer in module.modules():
        settings = re.sub("0x[0-9a-fA-F]+", "", layer.extra_repr())  # Addresses differ by process.
        digest.update(f"{type(layer).__name__}({settings})".encode())
    for kind in dict.fromkeys(type(layer) for layer in module.modules()):
        with suppress(OSError, TypeError):  # Code typed at a prompt has no source to read.
            is_own = not kind.__module__.startswith("torch.")
            digest.update(inspect.getsource(kind.forward).encode() if is_own else b"")
    return digest.hexdigest()


def _arguments(factory: Callable[..., Any], sizes: Sizes) -> tuple[int, ...]:
    signature = inspect.signature(factory)
    for arguments in ((), sizes):
        with suppress(TypeError):
            signature.bind(*arguments)
            return arguments
    raise SnugfitError(
        "The model factory must take no arguments, or the numbers of inputs and outputs; "
        f"this one takes {signature}. Wrap it in a function that supplies the rest."
    )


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


_NORMS = (nn.LayerNorm, nn.RMSNorm)
"""The norm layers whose parameters can have several dimensions."""


def weights_of(module: nn.Module) -> list[nn.Parameter]:
    """The trainable matrices, kernels and embeddings: not biases, and not norm layers."""
    return [
        values
        for name, values in module.named_parameters()
        if values.requires_grad
        and values.ndim > 1
        and "bias" not in name.rpartition(".")[2]
        and not isinstance(module.get_submodule(name.rpartition(".")[0]), _NORMS)
    ]


def dropout_rates(module: nn.Module) -> list[tuple[nn.Module, str]]:
    """Each layer that can drop units, with the attribute that holds its rate."""
    rates: list[tuple[nn.Module, str]] = []
    for layer in module.modules():
        is_stacked = isinstance(layer, nn.RNNBase) and layer.num_layers > 1
        if isinstance(layer, nn.modules.dropout._DropoutNd):
            rates.append((layer, "p"))
        elif is_stacked or isinstance(layer, nn.MultiheadAttention):
            rates.append((layer, "dropout"))
    return rates


def set_dropout(module: nn.Module, rate: float) -> None:
    for layer, attribute in dropout_rates(module):
        setattr(layer, attribute, rate)


def has_batch_norm(module: nn.Module) -> bool:
    return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in module.modules())


_SIZES = ".sizes"
"""No name in a `state_dict` starts with a dot."""


@dataclass(frozen=True, eq=False)
class FittedModule:
    """A trained module as arrays, with what it takes to build the module again."""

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
