"""The loss, scores and answers of a task of arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.tasks import Arrays
from snugfit.tasks.arrays import IGNORED
from snugfit.torch.data import Batch, as_array
from snugfit.torch.devices import mapped, tensors_in
from snugfit.torch.losses import OwnLoss, TaskLoss, TorchLoss
from snugfit.torch.module import logits_of, targets_of


@dataclass(frozen=True)
class ArrayLoss(TorchLoss):
    """The user's function, or else the loss of each element. Targets come with the batches."""

    task: Arrays
    own: OwnLoss | None = None
    smoothing: float = 0.0
    unit: float = 1.0
    """Training divides the loss by this, so that penalties mean the same in any units."""

    def smoothed(self, smoothing: float) -> "ArrayLoss":
        return replace(self, smoothing=smoothing)

    def targets(self, batch: Batch, own: Tensor) -> Any:
        return targets_of(batch, own.device)

    def mean(self, raw: Any, targets: Any) -> Tensor:
        if self.own is None:
            return self.per_row(raw, targets).mean() / self.unit
        losses = self.own.function(raw, _expected(targets, raw))
        return (self._row_means(losses, targets) if losses.ndim else losses).mean() / self.unit

    def per_row(self, raw: Any, targets: Any) -> Tensor:
        if self.own:
            return self._row_means(self.own.unreduced(raw, _expected(targets, raw)), targets)
        outputs, wanted, counted = self.elements(raw, targets)
        return _row_means(self._element_loss.per_row(outputs, wanted), counted)

    def judge(self, raw: Any, targets: Any) -> tuple[Tensor, Tensor]:
        scores = [losses := self.per_row(raw, targets)]
        if self.task.has_metrics:
            outputs, wanted, counted = self.elements(raw, targets)
            said = self._decided(outputs, -1).flatten()
            each = {
                "squared": lambda: (said - wanted).square(),
                "absolute": lambda: (said - wanted).abs(),
                "correct": lambda: said == wanted,
                "found": lambda: said * wanted,
                "flagged": lambda: said,
                "present": lambda: wanted,
            }
            scores += [_row_means(each[name](), counted) for name in self.task.score_names[1:]]
        return losses, torch.stack(scores, dim=1)

    @torch.no_grad()
    def scores(self, raw: Any, batch: Batch) -> Floats:
        """As `judge`, for rows whose targets may not have been checked."""
        task, targets = self.task, targets_of(batch, logits_of(raw).device)
        rule = f"The targets must be like those that the model is fitted on, {task.description}"
        if task.has_metrics and task.form != "numbers":
            wanted, last = self.elements(raw, targets)[1], task.class_count - 1
            if len(odd := wanted[wanted != wanted.long().clamp(0, last)]):
                raise SnugfitError(f"{rule}, from 0 to {last}; found {odd[0]:g}. Number them so.")
        try:
            return as_array(self.judge(raw, targets)[1]).astype(float)
        except (RuntimeError, ValueError, IndexError) as error:
            shape = tuple(tensors_in(targets)[0].shape[1:])
            raise SnugfitError(f"{rule}. The loss failed on the shape {shape}: {error}") from error

    def elements(self, raw: Any, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`[elements, classes or 1]` outputs, their targets, and `[rows, ...]` which ones count."""
        logits, task = logits_of(raw), self.task
        if task.form == "classes" and targets.shape == logits.shape:
            targets = targets.argmax(task.class_axis)
        counted = ~targets.isnan() & ((targets != task.ignored) | (task.form == "numbers"))
        width = task.class_count if task.form == "classes" else 1
        outputs = (logits.movedim(task.class_axis, -1) if width > 1 else logits).reshape(-1, width)
        return outputs, targets.where(counted, 0).flatten(), counted

    def answers(self, raw: Any, as_probabilities: bool) -> Any:
        """What `predict` gives for a batch, in the targets' shape where there is a way to."""
        task, logits = self.task, logits_of(raw)
        if as_probabilities:
            return logits.sigmoid() if task.form == "labels" else logits.softmax(task.class_axis)
        if not task.has_metrics or (task.has_own_loss and task.form == "classes"):
            return logits_of(raw, or_first=False)
        said = self._decided(logits, task.class_axis)
        if task.form == "classes" and task.shape == logits.shape[1:]:
            return functional.one_hot(said, task.class_count)
        if said.ndim == 1 + len(task.shape):
            return said
        # Outputs and targets may differ in axes of length 1, and a length may vary by batch.
        sizes = iter([size for size in said.shape[1:] if size > 1])
        return said.reshape(len(said), *(next(sizes, 1) if size > 1 else 1 for size in task.shape))

    def _decided(self, outputs: Tensor, class_axis: int) -> Tensor:
        if self.task.form == "numbers":
            return outputs.exp() if self.task.definition.log_link else outputs
        return (outputs > 0).long() if self.task.form == "labels" else outputs.argmax(class_axis)

    @cached_property
    def _element_loss(self) -> TaskLoss:
        return TaskLoss(self.task.element, self.smoothing)

    def _row_means(self, losses: Tensor, targets: Any) -> Tensor:
        """PyTorch's losses give 0 for ignored places, so padding would lower a plain mean."""
        first = tensors_in(targets)[0]
        is_marked = self.task.form == "labels" or not first.is_floating_point()
        is_aligned = is_marked and losses.numel() == first.numel()
        counted = first != self.task.ignored if is_aligned else torch.ones_like(losses).bool()
        return _row_means(losses, counted.reshape(len(first), -1))


def _row_means(values: Tensor, counted: Tensor) -> Tensor:
    counted = counted.reshape(len(counted), -1)
    return values.reshape_as(counted).where(counted, 0).sum(dim=1) / counted.sum(dim=1).clamp(min=1)


def _expected(targets: Any, raw: Any) -> Any:
    """Targets with the shape of the outputs become floats like them, as PyTorch's losses need."""
    are_tensors = isinstance(raw, Tensor) and isinstance(targets, Tensor)
    is_alike = are_tensors and raw.squeeze().shape == targets.squeeze().shape
    return targets.to(raw.dtype).reshape_as(raw) if is_alike else targets


def averaged(outputs: Sequence[Any]) -> Any:
    """The mean of several modules' raw outputs."""
    if len(outputs) == 1:
        return outputs[0]
    means = (
        torch.stack(same).float().mean(0) for same in zip(*map(tensors_in, outputs), strict=True)
    )
    return mapped(lambda _: next(means), outputs[0])


def joined(batches: Sequence[Any]) -> Any:
    """The batches' answers as arrays. Short rows are padded, with NaN or with `IGNORED`."""

    def whole(parts: Sequence[Tensor]) -> Any:
        arrays = [np.atleast_1d(as_array(part)) for part in parts]
        longest = np.max([part.shape for part in arrays], axis=0)
        fill = np.nan if arrays[0].dtype.kind == "f" else IGNORED
        lacks = [[(0, 0), *((0, n) for n in (longest - part.shape)[1:])] for part in arrays]
        return np.concatenate(
            [np.pad(*one, constant_values=fill) for one in zip(arrays, lacks, strict=True)]
        )

    arrays = map(whole, zip(*map(tensors_in, batches), strict=True))
    return mapped(lambda _: next(arrays), batches[0])
