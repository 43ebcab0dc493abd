"""The data loss of a module's outputs: the task's own, or the user's function.

*Raw* outputs are whatever the module returns: `[rows]` or `[rows, 1]` for a number or one logit,
and `[rows, classes]` for a logit per class, even when there are two.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from snugfit.records.arrays import Floats
from snugfit.tasks import Classification, Task
from snugfit.torch.data import Batch
from snugfit.torch.devices import mapped, tensors_in

LossFunction = Callable[[Any, Any], Tensor]


class TorchLoss(ABC):
    """Its methods take raw outputs, and what `targets` gives."""

    def targets(self, batch: Batch, own: Tensor) -> Any:
        """A batch's targets. `own` are the study's, as float `[rows, ...]` on the device."""
        return own

    @abstractmethod
    def mean(self, raw: Any, targets: Any) -> Tensor: ...

    @abstractmethod
    def per_row(self, raw: Any, targets: Any) -> Tensor: ...

    def judge(self, raw: Any, targets: Any) -> tuple[Tensor, Tensor]:
        """Each row's loss, and the `[rows, kept values]` that a run keeps of it."""
        return self.per_row(raw, targets), task_outputs(raw)

    def smoothed(self, smoothing: float) -> "TorchLoss":
        """The loss to train on under label smoothing."""
        return self


def task_outputs(raw: Tensor) -> Tensor:
    """Raw outputs as a `Task` takes them: two logits become their difference."""
    columns = raw.reshape(len(raw), -1)
    return columns[:, 1:] - columns[:, :1] if columns.shape[1] == 2 else columns


@dataclass(frozen=True)
class TaskLoss(TorchLoss):
    """The task's loss, with any label smoothing."""

    task: Task
    smoothing: float = 0.0

    def smoothed(self, smoothing: float) -> "TaskLoss":
        return replace(self, smoothing=smoothing)

    def mean(self, raw: Tensor, targets: Tensor) -> Tensor:
        return self._reduced(raw, targets, "mean")

    def per_row(self, raw: Tensor, targets: Tensor) -> Tensor:
        return self._reduced(raw, targets, "none")

    def _reduced(self, raw: Tensor, targets: Tensor, reduction: str) -> Tensor:
        task, is_soft = self.task, targets.ndim == 2
        if task.loss == "cross-entropy" and _per_class(raw):
            labels = targets if is_soft else targets.long()
            return functional.cross_entropy(
                raw, labels, reduction=reduction, label_smoothing=self.smoothing
            )
        values = raw[:, 1] - raw[:, 0] if _per_class(raw) else raw.reshape(-1)
        targets = (targets[:, -1] if is_soft else targets).to(raw.dtype)
        if task.loss == "cross-entropy":
            targets = targets + self.smoothing * (0.5 - targets) if self.smoothing else targets
            return functional.binary_cross_entropy_with_logits(values, targets, reduction=reduction)
        values = values.sigmoid() if isinstance(task, Classification) else values
        losses: Tensor = task.definition.formula(torch, values, targets, task.quantile)
        return losses.mean() if reduction == "mean" else losses


@dataclass(frozen=True)
class OwnLoss(TorchLoss):
    """`function(outputs, targets)` gives a loss for each row, or the mean of those."""

    function: LossFunction

    @staticmethod
    def of(function: LossFunction, device: torch.device | None) -> "OwnLoss":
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
        """This loss for standardized outputs and targets. The function sees the user's units.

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
        return self.unreduced(raw, _expected(targets, raw)).mean(dim=1)

    def unreduced(self, raw: Any, targets: Any) -> Tensor:
        """`[rows, elements]` losses. A function that gives their mean is called row by row."""
        losses, rows = self.function(raw, targets), len(tensors_in(targets)[0])
        if losses.ndim or rows == 1:
            return losses.reshape(rows, -1)
        try:
            alone = mapped(lambda part: part[:, None], (raw, targets))
            losses = torch.vmap(self.function)(*alone)
        except (RuntimeError, ValueError, IndexError):
            # vmap cannot follow a function that branches on its values, nor every kind of output.
            each = (mapped(partial(_row, at, rows), (raw, targets)) for at in range(rows))
            losses = torch.stack([self.function(*row) for row in each])
        return losses.reshape(rows, -1)


def _row(at: int, rows: int, values: Tensor) -> Tensor:
    return values[at : at + 1] if values.shape[:1] == (rows,) else values


def _per_class(raw: Tensor) -> bool:
    return raw.numel() > len(raw)


def _expected(targets: Tensor, raw: Tensor) -> Tensor:
    """Targets as PyTorch's losses take them: class indices, or floats shaped like the outputs."""
    return targets.long() if _per_class(raw) else targets.to(raw.dtype).view_as(raw)


@dataclass(frozen=True)
class OwnScorer:
    """A task's row losses and constant guess, under the user's loss function."""

    task: Task
    loss: OwnLoss
    output_shape: tuple[int, ...]
    """The shape of the module's output for one row."""

    @torch.no_grad()
    def row_losses(self, predictions: Floats, targets: Floats) -> Floats:
        return self._losses(_tensor(self.task.outputs_of(predictions)), targets).double().numpy()

    @torch.enable_grad()
    def constant_guess(self, targets: Floats, weights: Floats) -> Floats:
        """Search for the best constant. Under some losses, beating the mean takes no skill."""
        usual = self.task.constant_guess(targets, weights)
        start, shares = _tensor(self.task.outputs_of(usual)), _tensor(weights / weights.sum())
        reach = 1.0 if isinstance(self.task, Classification) else float(np.std(targets))
        move = torch.zeros_like(start, requires_grad=True)
        search = torch.optim.LBFGS([move], max_iter=50, line_search_fn="strong_wolfe")
        unit = float(np.abs(self.row_losses(usual.repeat(len(targets), 0), targets)).mean()) or 1.0

        def mean_loss() -> Tensor:
            outputs = (start + reach * move).expand(len(targets), -1)
            loss = self._losses(outputs, targets) @ shares / unit
            (move.grad,) = torch.autograd.grad(loss, move)
            return loss

        before = search.step(mean_loss)  # type: ignore[no-untyped-call]
        found = self.task.predictions((start + reach * move).numpy(force=True))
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
        classes = len(self.task.classes) if isinstance(self.task, Classification) else 0
        sizes = np.random.default_rng(0).lognormal(0, 3, (2, max(classes, 64), self.task.outputs))
        outputs, targets = sizes[0], sizes[1, :, 0]
        if classes:
            outputs, targets = np.log(outputs), np.arange(len(targets), dtype=float) % classes
        losses = self.row_losses(self.task.predictions(outputs), targets)
        return float(np.arcsinh(losses[np.isfinite(losses)]).sum())

    def _losses(self, outputs: Tensor, targets: Floats) -> Tensor:
        if self.output_shape == (2,):
            outputs = torch.hstack([torch.zeros_like(outputs), outputs])
        raw = outputs.log_softmax(1) if outputs.shape[1] > 1 else outputs
        return self.loss.per_row(raw.reshape(-1, *self.output_shape), _tensor(targets))


def _tensor(values: Floats) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
