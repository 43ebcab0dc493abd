"""The user's module, from a factory or an instance. Each caller gets a copy of its own."""

import copy
import hashlib
import inspect
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from snugfit.records.errors import SnugfitError
from snugfit.records.objective import Objective
from snugfit.training.protocol import Fold
from snugfit.training.pytorch.contents import arrays_in, as_array, content
from snugfit.training.pytorch.devices import Placement
from snugfit.training.pytorch.evaluation import accepting
from snugfit.training.pytorch.rows import Batch, Reader, Rows
from snugfit.training.pytorch.seeding import forked


class Sizes(NamedTuple):
    """What a factory that takes two arguments is told."""

    inputs: int
    """The number of values in a row."""
    outputs: int


@dataclass(frozen=True)
class Architecture:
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
