"""Devices and their random generators: where a module runs, and how its draws are seeded."""

import copy
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

from snugfit.records.errors import SnugfitError

CPU = torch.device("cpu")


def find_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise SnugfitError(
            f"device must be a PyTorch device, such as cpu, cuda or cuda:1; got {name!r}."
        ) from None
    if device.type == "cpu":
        return CPU
    accelerator = torch.accelerator.current_accelerator()
    is_built_in = accelerator is not None and accelerator.type == device.type
    count = torch.accelerator.device_count() if is_built_in else 0
    if (device.index or 0) >= count:
        raise SnugfitError(
            f"There is no device {name!r}: PyTorch {torch.__version__} finds {count} of that kind "
            "here. Leave the device out to train on the CPU, or install a PyTorch build that "
            "suits your GPU."
        )
    return torch.device(device.type, device.index or 0)


@dataclass(frozen=True)
class Placement:
    """The device and the number types that a module takes its inputs in."""

    device: torch.device
    floats: torch.dtype
    integers: torch.dtype | None
    """Embeddings need wide integers. Any other module gets its integers as they are."""

    @staticmethod
    def of(module: nn.Module) -> "Placement":
        first = next(module.parameters())
        embeds = any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules())
        return Placement(first.device, first.dtype, torch.int64 if embeds else None)

    def __call__(self, value: Any) -> Any:
        """Place every tensor in a batch."""
        if isinstance(value, torch.Tensor):
            if value.is_floating_point():
                return value.to(self.device, self.floats)
            return value.to(self.device, None if value.dtype == torch.bool else self.integers)
        if type(value) in (list, tuple):
            return type(value)(map(self, value))
        if hasattr(value, "to"):  # A packed sequence, or a library's own kind of batch.
            return value.to(self.device)
        if isinstance(value, Mapping):
            return {name: self(part) for name, part in value.items()}
        return value


def mapped(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """A copy of a batch or an output, however it is nested, with each of its tensors changed."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(mapped(change, part) for part in value)
    if isinstance(value, Mapping):
        own = copy.copy(value) if isinstance(value, dict) else {}
        for name, part in value.items():
            own[name] = mapped(change, part)
        return own
    if is_dataclass(value) or isinstance(value, SimpleNamespace | torch.distributions.Distribution):
        vars(value := copy.copy(value)).update(mapped(change, vars(value)))
    return value


def tensors_in(value: Any) -> list[torch.Tensor]:
    """In the order that `mapped` meets them."""
    found: list[torch.Tensor] = []
    mapped(lambda part: found.append(part) or part, value)  # type: ignore[func-returns-value]
    return found


def widened(values: torch.Tensor) -> torch.Tensor:
    """Half-precision values in float32. Any others are returned as they are."""
    return values.float() if values.dtype in (torch.bfloat16, torch.float16) else values


def reseed(seed: int) -> None:
    """Seed the three generators that augmentation draws from."""
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def seeds(count: int, *key: int) -> list[int]:
    """Unrelated seeds that depend on the key alone."""
    return [int(seed) for seed in np.random.SeedSequence(key).generate_state(count)]


@contextmanager
def forked(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed every global generator for the block, and leave each as it was afterwards.

    Users' modules and datasets draw from the global generators, so those must be borrowed.
    """
    python_state, numpy_state = random.getstate(), np.random.get_state()
    accelerators = [] if device == CPU else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type):
        try:
            reseed(seed)
            for accelerator in accelerators:
                state = torch.Generator(accelerator).manual_seed(seed).get_state()
                torch.get_device_module(accelerator).set_rng_state(state, accelerator)
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
