"""Where a module runs, and how a batch gets there."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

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
