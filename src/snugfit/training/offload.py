"""Trains the built-in network on a device only where that is faster than the compiled engine."""

import os
from collections.abc import Callable
from threading import Lock

from snugfit.training.compiled.trainer import CompiledTrainer
from snugfit.training.protocol import Job, OnProgress, Run, Trainer

_LEAST_STEP = 20_000_000 * (os.cpu_count() or 1)
"""The rows times weights that the cores get through while Python sends one step to a GPU."""


class OffloadingTrainer(CompiledTrainer):
    """Large networks take turns on the device, while the small ones share the cores."""

    def __init__(self, device: str, on_device: Trainer | None) -> None:
        """Without `on_device`, the device is one on which no network gains."""
        self._device, self._on_device, self._turn = device, on_device, Lock()

    def prepare(self, announce: Callable[[str], None]) -> None:
        announce(
            f"Networks whose weights times batch size reach {_LEAST_STEP:,} train on "
            f"{self._device}. The others stay on the CPU, where they are faster."
            if self._on_device
            else f"All networks stay on the CPU's compiled engine, which beats {self._device}."
        )
        super().prepare(announce)

    def train(self, job: Job, on_progress: OnProgress) -> list[Run]:
        inputs, recipe = job.fold.train.inputs, job.recipe
        rows = min(len(inputs), recipe.batch_size or len(inputs))
        # Lookups do not count, since the engine reads only the few that a row has.
        columns = getattr(inputs, "dense", inputs).shape[1]
        step = rows * recipe.penalized_values(columns, job.task.outputs)
        if self._on_device is None or step < _LEAST_STEP:
            return super().train(job, on_progress)
        with self._turn:
            return self._on_device.train(job, on_progress)
