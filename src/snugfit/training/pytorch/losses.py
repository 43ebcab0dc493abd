"""The data loss of a module's outputs: the objective's own, or the user's function.

*Raw* outputs are whatever the module returns: `[rows]` or `[rows, 1]` for a number or one logit,
and `[rows, classes]` for a logit per class, even when there are two.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from snugfit.records.objective import Objective

LossFunction = Callable[[Tensor, Tensor], Tensor]


class Loss(Protocol):
    """Both methods take raw outputs and float `[rows]` targets."""

    def mean(self, raw: Tensor, targets: Tensor) -> Tensor: ...

    def per_row(self, raw: Tensor, targets: Tensor) -> Tensor: ...


def objective_outputs(raw: Tensor) -> Tensor:
    """Raw outputs as `Objective` has them: two logits become their difference."""
    columns = raw.reshape(len(raw), -1)
    return columns[:, 1:] - columns[:, :1] if columns.shape[1] == 2 else columns


@dataclass(frozen=True)
class UsualLoss:
    objective: Objective

    def mean(self, raw: Tensor, targets: Tensor) -> Tensor:
        return self._reduced(raw, targets, "mean")

    def per_row(self, raw: Tensor, targets: Tensor) -> Tensor:
        return self._reduced(raw, targets, "none")

    def _reduced(self, raw: Tensor, targets: Tensor, reduction: str) -> Tensor:
        loss = self.objective.loss
        if loss == "cross-entropy" and _per_class(raw):
            return functional.cross_entropy(raw, targets.long(), reduction=reduction)
        values, targets = objective_outputs(raw).squeeze(1), targets.to(raw.dtype)
        if loss == "cross-entropy":
            return functional.binary_cross_entropy_with_logits(values, targets, reduction=reduction)
        distance = functional.l1_loss if loss == "mae" else functional.mse_loss
        values = values.sigmoid() if self.objective.classes else values
        return distance(values, targets, reduction=reduction)


@dataclass(frozen=True)
class OwnLoss:
    """`function(outputs, targets)` gives a loss for each row, or the mean of those."""

    function: LossFunction

    @staticmethod
    def of(function: LossFunction, device: torch.device) -> "OwnLoss":
        if not isinstance(function, torch.nn.Module):
            return OwnLoss(function)
        own: Any = copy.deepcopy(function).to(device)
        if hasattr(own, "reduction"):  # PyTorch's mean would cancel a lone row's class weight.
            own.reduction = "none"
        return OwnLoss(own)

    @property
    def name(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return name if name.isidentifier() else "your loss"

    def standardized(self, centre: float, scale: float) -> "OwnLoss":
        """For standardized outputs and targets. The function still sees the user's units."""
        if (centre, scale) == (0, 1):
            return self

        def in_units(raw: Tensor, targets: Tensor) -> Tensor:
            # A study multiplies the losses of a standardized target by `scale**2` again.
            return self.function(raw * scale + centre, targets * scale + centre) / scale**2

        return OwnLoss(in_units)

    def as_given(self, raw: Tensor, targets: Tensor) -> Tensor:
        return self.function(raw, _expected(targets, raw))

    def mean(self, raw: Tensor, targets: Tensor) -> Tensor:
        return self.as_given(raw, targets).mean()

    def per_row(self, raw: Tensor, targets: Tensor) -> Tensor:
        losses = self.as_given(raw, targets)
        if not losses.ndim:
            losses = self._one_at_a_time(raw[:, None], _expected(targets, raw)[:, None])
        return losses.reshape(len(raw), -1).mean(dim=1)

    def _one_at_a_time(self, raw: Tensor, targets: Tensor) -> Tensor:
        try:
            losses: Tensor = torch.vmap(self.function)(raw, targets)
        except RuntimeError:  # vmap cannot follow a function that branches on its values.
            losses = torch.stack(list(map(self.function, raw, targets)))
        return losses


def _per_class(raw: Tensor) -> bool:
    return raw.numel() > len(raw)


def _expected(targets: Tensor, raw: Tensor) -> Tensor:
    """Targets as PyTorch's losses take them: class indices, or floats shaped like the outputs."""
    return targets.long() if _per_class(raw) else targets.to(raw.dtype).view_as(raw)
