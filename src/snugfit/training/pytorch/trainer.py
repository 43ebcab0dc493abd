"""A user's module as a `Trainer`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from snugfit.records.errors import counted
from snugfit.records.objective import Objective
from snugfit.records.recipe import REGULARIZERS_OFF, Recipe
from snugfit.training.protocol import Job, Pulse, Run
from snugfit.training.pytorch import loop
from snugfit.training.pytorch.architecture import Architecture, state_of
from snugfit.training.pytorch.estimate import seconds_per_epoch, spell_duration
from snugfit.training.pytorch.fitted import FittedModule
from snugfit.training.pytorch.layers import dropout_rates, set_dropout, weights_of
from snugfit.training.pytorch.learner import Learner
from snugfit.training.pytorch.losses import LossFunction, OwnLoss, UsualLoss


@dataclass(frozen=True, eq=False, kw_only=True)
class ModuleTrainer:
    architecture: Architecture
    loss: LossFunction | None
    device: torch.device
    typical: Job
    """A job like those to come, which `prepare` times."""
    trainings: int
    """How many such jobs to expect."""
    concurrent = False

    @cached_property
    def regularizers(self) -> tuple[str, ...]:
        module, _ = self.architecture.start(self.typical.fold, self.device)
        return tuple(
            name for name in REGULARIZERS_OFF if name != "dropout" or dropout_rates(module)
        )

    def prepare(self, announce: Callable[[str], None]) -> None:
        epochs = self.typical.last_epoch or self.typical.recipes[0].epochs
        seconds = seconds_per_epoch(self._learner(self.typical), self.typical) * epochs
        announce(
            f"Up to {counted(self.trainings, 'training')} of {counted(epochs, 'epoch')} on "
            f"{self.device}, one after another: about {spell_duration(seconds * self.trainings)}."
        )

    def train(self, job: Job, pulse: Pulse) -> list[Run]:
        return loop.train(self._learner(job), job, pulse)

    def restore(self, tensors: Mapping[str, Any], recipe: Recipe) -> FittedModule:
        return FittedModule.from_tensors(tensors, self.architecture, recipe, self.device)

    def _learner(self, job: Job) -> Learner:
        recipe, device = job.recipes[0], self.device
        module, sizes = self.architecture.start(job.fold, device)
        set_dropout(module, recipe.dropout)
        weights = weights_of(module)
        own = self.loss and OwnLoss.of(self.loss, device).standardized(*job.fold.units)
        return Learner(
            module=module,
            loss=own or UsualLoss(Objective.of(job.fold.classes, recipe.loss)),
            weights=weights,
            measured=lambda: weights,
            snapshot=lambda: FittedModule(
                self.architecture, sizes, state_of(module), recipe, device
            ),
        )
