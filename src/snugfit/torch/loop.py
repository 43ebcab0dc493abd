"""One training, epoch by epoch, with the compiled engine's batches, curves and early stopping."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from snugfit.records.arrays import Floats, Ints
from snugfit.records.network import Fitted
from snugfit.torch.data import Batch, Reader, Rows, in_order
from snugfit.torch.devices import Placement, forked, mapped, widened
from snugfit.torch.module import (
    evaluation_batch_size,
    forward,
    has_batch_norm,
    train_mode,
)
from snugfit.torch.optimizer import Learner, MovingAverage, Stepper
from snugfit.training.protocol import RACED_SHARE, Examples, Job, OnProgress, Run
from snugfit.training.schedule import shuffle
from snugfit.training.stopping import finished_runs, start_watch, watch_epoch

_SECONDS_PER_REPORT = 0.1
_EVALUATION = 0
"""Seeds every evaluation in place of an epoch's number, so all see the same augmentation."""


class Training:
    """Takes an epoch's steps, and then measures its losses. Use it inside `forked`."""

    def __init__(self, learner: Learner, job: Job) -> None:
        self._learner, self._recipe, self._fold = learner, job.recipe, job.fold
        self._place = Placement.of(learner.module)
        train, validation = job.fold.train, job.fold.validation
        self._train = Reader(Rows.of(train.inputs), job.task)
        self._validation = Reader(Rows.of(validation.inputs), job.task) if validation else None
        self._training_loss = learner.loss.smoothed(self._recipe.label_smoothing)
        self._is_weighted = bool((train.weights != 1).any())
        self._curve_rows = job.fold.curve_rows
        self._sizes = self._batch_sizes(len(train))
        self._stepper = Stepper(learner, self._recipe, self._recipe.epochs * len(self._sizes))
        averaged_steps = self._recipe.ema * len(self._sizes)
        self.average = MovingAverage(learner.module, self._stepper.masters, averaged_steps)

    def learn(self, epoch: int) -> Iterator[float]:
        """Take the epoch's steps, yielding the share of it that is done after each."""
        train, module = self._fold.train, train_mode(self._learner.module, self._learner.frozen)
        draws = np.random.default_rng([self._fold.seed, epoch])
        order = np.arange(len(train))
        if len(self._sizes) > 1:
            shuffle(order, self._fold.seed, epoch)
        plan = np.split(order, np.cumsum(self._sizes[:-1], dtype=int))
        targets = torch.split(self._tensor(train.targets[order]), self._sizes)
        weights = torch.split(self._tensor(train.weights[order]), self._sizes)
        for step, batch in enumerate(self._train.read(plan, self._fold.seed, epoch)):
            labels, counts = self._training_loss.targets(batch, targets[step]), weights[step]
            if alpha := self._recipe.mixup:
                share, others = draws.beta(alpha, alpha), draws.permutation(len(counts))
                raw = forward(module, self._place, _mixed(batch, share, others))
                theirs = mapped(itemgetter(others), (labels, counts))
                loss = share * self._batch_loss(raw, labels, counts)
                loss = loss + (1 - share) * self._batch_loss(raw, *theirs)
            else:
                loss = self._batch_loss(forward(module, self._place, batch), labels, counts)
            self._stepper.descend(loss)
            self.average.update()
            yield (step + 1) / len(plan)

    def _batch_loss(self, raw: Any, targets: Any, weights: Tensor) -> Tensor:
        if self._is_weighted:
            return (self._training_loss.per_row(raw, targets) * weights).mean()
        return self._training_loss.mean(raw, targets)

    def train_loss(self) -> float:
        train, rows = self._fold.train, self._curve_rows
        row_losses, _ = self._score(self._train, train, rows)
        return float(row_losses.sum(dtype=np.float64) / train.weights[rows].sum(dtype=np.float64))

    def validate(self) -> tuple[float, Floats, Floats]:
        """The validation loss, weight times loss for each row, and the rows' outputs."""
        validation = self._fold.validation
        if validation is None or self._validation is None:
            outputs = self._fold.task.kept_values
            return math.nan, np.zeros(0, np.float32), np.zeros((0, outputs), np.float32)
        row_losses, held = self._score(self._validation, validation, np.arange(len(validation)))
        return float(row_losses.mean(dtype=np.float64)), row_losses, held

    @torch.no_grad()
    def weight_norm(self) -> float:
        return float(sum(widened(values).square().sum() for values in self._learner.measured()))

    @torch.no_grad()
    def _score(self, reader: Reader, examples: Examples, rows: Ints) -> tuple[Floats, Floats]:
        """Weight times loss for each of these rows, and what a run keeps of each."""
        module, loss, judged = self._learner.module.eval(), self._learner.loss, []
        plan = [
            rows[at]
            for at in in_order(len(rows), evaluation_batch_size(self._recipe, self._fold.task))
        ]
        for own, batch in zip(plan, reader.read(plan, self._fold.seed, _EVALUATION), strict=True):
            targets = loss.targets(batch, self._tensor(examples.targets[own]))
            judged.append(loss.judge(forward(module, self._place, batch), targets))
        losses, kept = (
            torch.cat(parts).float().numpy(force=True) for parts in zip(*judged, strict=True)
        )
        with np.errstate(over="ignore", invalid="ignore"):
            return losses * examples.weights[rows], kept

    def _tensor(self, values: Floats) -> Tensor:
        return torch.from_numpy(values).to(self._place.device)

    def _batch_sizes(self, rows: int) -> list[int]:
        sizes = [len(batch) for batch in in_order(rows, self._recipe.batch_size or rows)]
        if sizes[0] > sizes[-1] == 1 and has_batch_norm(self._learner.module):
            sizes[-2:] = [sizes[-2] + 1]  # One row has no variance to normalize by.
        return sizes


def _mixed(batch: Batch, share: float, others: Ints) -> Batch:
    """The batch with every float input blended with that of its other rows."""

    def blend(values: Tensor) -> Tensor:
        blends = values.is_floating_point() and values.shape[:1] == others.shape
        return share * values + (1 - share) * values[others] if blends else values

    return replace(batch, inputs=mapped(blend, batch.inputs))


def train(learner: Learner, job: Job, on_progress: OnProgress) -> list[Run]:
    with forked(job.fold.seed, Placement.of(learner.module).device), torch.enable_grad():
        training = Training(learner, job)
        watch = start_watch(job)
        best: list[Fitted | None] = [None] * len(watch.patience)
        curves: list[Sequence[float]] = []
        for epoch in range(1, job.epochs + 1):
            hurried = [
                on_progress((epoch - 1 + done) / job.epochs)
                for done in _paced(training.learn(epoch))
            ]
            if not (job.needs_curves or len(watch.patience) or any(hurried) or epoch == job.epochs):
                continue
            with training.average.in_place():
                train_loss, norm = training.train_loss(), training.weight_norm()
                loss, row_losses, outputs = training.validate()
                curves.append((train_loss, loss, norm))
                if not math.isfinite(train_loss + norm + (loss if len(outputs) else 0)):
                    break
                go_on = watch_epoch(watch, epoch, loss, row_losses, outputs)
                if (improved := watch.best_epoch[:, -1] == epoch).any():
                    now = learner.snapshot()
                    best = [
                        now if better else kept for better, kept in zip(improved, best, strict=True)
                    ]
            if any(hurried) or not go_on or _should_give_up(job, curves):
                break
    with training.average.in_place():
        last = learner.snapshot()
    kept = [fitted or last for fitted in best]
    return finished_runs(job, watch, np.array(curves).T, outputs, last, kept)


def _should_give_up(job: Job, curves: Sequence[Sequence[float]]) -> bool:
    if job.give_up_above is None or len(curves) < max(2, RACED_SHARE * job.epochs):
        return False
    return min(train_loss for train_loss, *_ in curves) > job.give_up_above


def _paced(shares: Iterator[float]) -> Iterator[float]:
    """Thin out the progress of an epoch to a few reports a second, always keeping the last."""
    due = time.monotonic() + _SECONDS_PER_REPORT
    for share in shares:
        if share == 1 or time.monotonic() >= due:
            yield share
            due = time.monotonic() + _SECONDS_PER_REPORT
