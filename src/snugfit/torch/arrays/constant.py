"""The constant guess of a task of arrays: the same outputs for every row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.tasks import Arrays
from snugfit.torch.arrays.loss import ArrayLoss
from snugfit.torch.data import Batch, as_array
from snugfit.torch.devices import mapped, tensors_in
from snugfit.torch.module import logits_of, targets_of

_MOST_STEPS, _PATIENCE, _FIRST_STEP = 200, 15, 0.05
_VALUES_TO_SEARCH_ON = 2_000_000

Answers = Iterable[tuple[Any, Batch]]
"""A module's raw outputs for each batch."""


@dataclass(frozen=True)
class ConstantOutputs:
    """Finds and scores the outputs that do best without the inputs.

    It takes a module's answers for their shapes, which can differ from batch to batch.
    """

    loss: ArrayLoss

    @staticmethod
    def under(loss: ArrayLoss) -> "ConstantOutputs":
        """A loss that lies inside the module cannot score other outputs, so the usual one does."""
        return ConstantOutputs(replace(loss, own=None) if loss.task.has_inner_loss else loss)

    def scores(self, constant: Floats, raw: Any, batch: Batch) -> Floats:
        values = torch.tensor(constant[0], dtype=torch.float32)
        return self.loss.scores(self._in_place_of(raw, values), batch)

    def best(self, answers: Answers) -> Floats:
        """`[1, values]`: the tensors of `Arrays.constant_shapes`, laid end to end."""
        task, sample, room = self.loss.task, list[Any](), _VALUES_TO_SEARCH_ON
        sums = np.zeros((3, int(np.prod(task.constant_shapes[0]))))
        for raw, batch in answers:
            targets = targets_of(batch, logits_of(raw).device)
            if task.form:
                sums += self._sums(raw, targets)
            if room > 0 or len(sample) < 2:
                sample.append((raw, targets))
                room -= sum(part.numel() for part in by_row(raw, task))
        means = [
            _pooled(part, shape).flatten().cpu()
            for part, shape in zip(by_row(sample[0][0], task), task.constant_shapes, strict=True)
        ]
        starts = [torch.cat([self._usual(sums), *means[1:]])] if task.form else []
        if self.loss.own or task.loss not in ("mse", "poisson", "cross-entropy"):
            starts = [self._searched([*starts, torch.cat(means)], sample)]
        return starts[0].double().numpy()[None]

    def _in_place_of(self, raw: Any, values: Tensor) -> Any:
        task, stand_ins = self.loss.task, {}
        parts = torch.split(values, [int(np.prod(shape)) for shape in task.constant_shapes])
        for own, part, shape in zip(by_row(raw, task), parts, task.constant_shapes, strict=True):
            stand_ins[own] = _stretched(part.view(1, *shape).to(own.device), own.shape)
        # A term for the whole batch, such as a VAE's divergence, is 0 for a constant.
        return mapped(lambda own: stand_ins.get(own, own if own.ndim else 0 * own), raw)

    def _sums(self, raw: Any, targets: Tensor) -> Floats:
        """For each value of the constant, its targets' count, sum and sum of squares."""
        task, logits = self.loss.task, logits_of(raw)
        count = int(np.prod(shape := task.constant_shapes[0]))
        numbered = torch.arange(count, dtype=torch.int32, device=logits.device).view(1, *shape)
        places, wanted, counted = self.loss.elements(_stretched(numbered, logits.shape), targets)
        if task.form == "classes":
            places, wanted = places.gather(1, wanted.long()[:, None]), torch.ones_like(wanted)
        at, values = (as_array(one.flatten()[counted.flatten()]) for one in (places, wanted))
        return np.array([np.bincount(at, values.astype(float) ** p, count) for p in range(3)])

    def _usual(self, sums: Floats) -> Tensor:
        """Each place's mean target, drawn towards the mean of all as far as noise explains."""
        task = self.loss.task
        counts, totals, squares = sums.reshape(3, *task.constant_shapes[0])
        axes = list(range(totals.ndim))
        if task.form == "classes":
            class_axis = axes.pop(min(task.class_axis, 0))
            counts = np.broadcast_to(totals.sum(class_axis, keepdims=True), totals.shape)
        # A class or label that these rows lack counts as half an element, for a finite loss.
        half = 0.0 if task.form == "numbers" else 0.5
        total, count = (one.sum(tuple(axes), keepdims=True) for one in (totals, counts))
        overall, seen = (total + half) / (count + 2 * half), np.maximum(counts, 1)
        if task.form == "classes":
            overall = _class_shares(total)
        means = np.where(counts > 0, totals / seen, overall)
        noise = np.mean(np.maximum(squares / seen - means**2, 0) / np.maximum(seen - 1, 1))
        spread = np.mean((means - total / np.maximum(count, 1)) ** 2)
        kept = (1 - noise / spread if spread > noise else 0) * seen / (seen + 2 * half)
        best = torch.tensor(overall + kept * (means - overall)).flatten()
        if task.form == "labels":
            return best.logit().float()
        is_log = task.form == "classes" or task.definition.log_link
        return (best.clamp(min=1e-30).log() if is_log else best).float()

    @torch.enable_grad()
    def _searched(self, starts: list[Tensor], sample: list[Any]) -> Tensor:
        """Descends on half of the batches while that lowers the loss of the other half.

        Each value has its own step, which grows while its gradient keeps its sign (Rprop). That
        suits any units, and backs away from values that the loss rejects, like a variance below 0.
        """

        def loss_at(values: Tensor, half: int) -> Tensor:
            batches = sample[half::2] or sample
            try:
                losses = [self.loss.mean(self._in_place_of(z, values), y) for z, y in batches]
            except (RuntimeError, ValueError):
                return torch.tensor(torch.inf)
            sizes = torch.tensor([float(len(tensors_in(y)[0])) for _, y in batches])
            return (torch.stack(losses).cpu().float() @ sizes).nan_to_num(torch.inf, torch.inf)

        best = values = min(starts, key=lambda start: loss_at(start, 1).item())
        lowest, waited = torch.inf, 0
        steps, before = torch.full_like(best, _FIRST_STEP), torch.zeros_like(best)
        for _ in range(_MOST_STEPS):
            loss, judged = loss_at(own := values.clone().requires_grad_(), 0), loss_at(values, 1)
            best, waited = (values, 0) if judged <= lowest else (best, waited + 1)
            lowest = min(lowest, judged.item())
            if waited > _PATIENCE:
                break
            if not (loss + judged).isfinite():
                values, steps, before = best, steps / 2, before * 0
                continue
            signs = torch.autograd.grad(loss, own)[0].sign()
            steps *= torch.where(signs * before < 0, 0.5, 1 + 0.2 * signs * before)
            values, before = values - steps * signs, signs
        if lowest == torch.inf:
            raise SnugfitError(
                "A study compares each run with the best constant outputs, and the loss is not "
                "finite for any that were tried. Check that it is finite for the untrained module."
            )
        return best


def by_row(raw: Any, task: Arrays) -> list[Tensor]:
    """The tensors in the outputs that a constant guess stands in for, the logits first."""
    logits = logits_of(raw)
    others = [] if task.has_inner_loss else tensors_in(raw)
    floats = (one for one in others if one.is_floating_point() and one is not logits)
    return [logits, *(one for one in floats if one.shape[:1] == logits.shape[:1])]


def _class_shares(counts: Floats) -> Floats:
    """With the added count that best predicts each element from the others.

    No fixed one would do, since most of a vocabulary can be rare or missing.
    """
    added, seen = np.geomspace(1 / counts.size, 100, 30)[:, None], counts[counts > 0]
    left_out = (seen - 1 + added) / (seen.sum() - 1 + added * counts.size)
    smoothed: Floats = counts + added[np.argmax(np.log(left_out) @ seen)]
    return smoothed / float(smoothed.sum())


def _pooled(values: Tensor, shape: Sequence[int]) -> Tensor:
    axes = [axis for axis, size in enumerate((1, *shape)) if size == 1]
    return _stretched(values.mean(axes, keepdim=True), (1, *shape))


def _stretched(values: Tensor, shape: Sequence[int]) -> Tensor:
    """In this shape: a longer axis is cut, and a shorter one repeats its last value."""
    for axis, size in reversed(list(enumerate(shape))):
        if values.shape[axis] != size:
            places = torch.arange(size, device=values.device).clamp(max=values.shape[axis] - 1)
            values = values.index_select(axis, places)
    return values
