"""The data loss of a module's outputs: the objective's own, or the user's function.

*Raw* outputs are whatever the module returns: `[rows]` or `[rows, 1]` for a number or one logit,
and `[rows, classes]` for a logit per class, even when there are two.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from snugfit.records.arrays import Floats
from snugfit.records.objective import Objective

LossFunction = Callable[[Tensor, Tensor], Tensor]


class TorchLoss(Protocol):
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
    smoothing: float = 0.0

    def mean(self, raw: Tensor, targets: Tensor) -> Tensor:
        return self._reduced(raw, targets, "mean")

    def per_row(self, raw: Tensor, targets: Tensor) -> Tensor:
        return self._reduced(raw, targets, "none")

    def _reduced(self, raw: Tensor, targets: Tensor, reduction: str) -> Tensor:
        loss = self.objective.loss
        if loss == "cross-entropy" and _per_class(raw):
            return functional.cross_entropy(
                raw, targets.long(), reduction=reduction, label_smoothing=self.smoothing
            )
        values, targets = objective_outputs(raw).squeeze(1), targets.to(raw.dtype)
        if loss == "cross-entropy":
            targets = targets + self.smoothing * (0.5 - targets) if self.smoothing else targets
            return functional.binary_cross_entropy_with_logits(values, targets, reduction=reduction)
        if loss in ("poisson", "quantile"):
            errors = targets - values
            if loss == "poisson":
                losses = 2 * (targets.xlogy(targets) - targets * values - targets + values.exp())
            else:
                losses = errors * (self.objective.quantile - (errors < 0).to(raw.dtype))
            return losses.mean() if reduction == "mean" else losses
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

    def standardized(self, centre: float, scale: float, loss_unit: float) -> "OwnLoss":
        """For standardized outputs and targets. The function still sees the user's units.

        Its result is divided by `loss_unit`, which a study multiplies every curve by again.
        """
        if (centre, scale) == (0, 1):
            return self

        def in_units(raw: Tensor, targets: Tensor) -> Tensor:
            return self.function(raw * scale + centre, targets * scale + centre) / loss_unit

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


@dataclass(frozen=True)
class OwnObjective:
    """`Objective`'s row losses and constant guess, under the user's loss function."""

    usual: Objective
    loss: OwnLoss
    output_shape: tuple[int, ...]
    """Of the module's output for one row."""

    @torch.no_grad()
    def row_losses(self, predictions: Floats, targets: Floats) -> Floats:
        return self._losses(_tensor(self.usual.outputs_of(predictions)), targets).double().numpy()

    @torch.enable_grad()
    def constant_guess(self, targets: Floats, weights: Floats) -> Floats:
        """The best constant under this loss: beating the mean at a quantile takes no skill."""
        usual = self.usual.constant_guess(targets, weights)
        start, shares = _tensor(self.usual.outputs_of(usual)), _tensor(weights / weights.sum())
        reach = 1.0 if self.usual.classes else float(np.std(targets))
        move = torch.zeros_like(start, requires_grad=True)
        search = torch.optim.LBFGS([move], max_iter=50, line_search_fn="strong_wolfe")
        unit = float(np.abs(self.row_losses(usual.repeat(len(targets), 0), targets)).mean()) or 1.0

        def mean_loss() -> Tensor:
            outputs = (start + reach * move).expand(len(targets), -1)
            loss = self._losses(outputs, targets) @ shares / unit
            (move.grad,) = torch.autograd.grad(loss, move)
            return loss

        before = search.step(mean_loss)  # type: ignore[no-untyped-call]
        found = self.usual.predictions((start + reach * move).numpy(force=True))
        return found if mean_loss() < before else usual

    def wants_the_targets(self, targets: Floats) -> bool:
        """Whether a perfect output is the target itself, and not, say, its logarithm."""
        below, exact, above = (
            self.row_losses(targets[:, None] + step * np.std(targets), targets)
            for step in (-0.1, 0, 0.1)
        )
        return bool(np.all((exact < below) & (exact < above)))

    def signature(self) -> float:
        """The loss of some made-up rows. It tells functions apart, and a closure's settings too."""
        classes, generator = self.usual.classes, np.random.default_rng(0)
        sizes = generator.lognormal(0, 3, (2, max(classes, 64), self.usual.outputs))
        if classes:
            outputs, targets = np.log(sizes[0]), np.arange(sizes.shape[1], dtype=float) % classes
        else:
            outputs, targets = sizes[0], sizes[1, :, 0]
        losses = self.row_losses(self.usual.predictions(outputs), targets)
        return float(np.arcsinh(losses[np.isfinite(losses)]).sum())

    def _losses(self, outputs: Tensor, targets: Floats) -> Tensor:
        if self.output_shape == (2,):
            outputs = torch.hstack([torch.zeros_like(outputs), outputs])
        raw = outputs.log_softmax(1) if outputs.shape[1] > 1 else outputs
        return self.loss.per_row(raw.reshape(-1, *self.output_shape), _tensor(targets))


def _tensor(values: Floats) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
