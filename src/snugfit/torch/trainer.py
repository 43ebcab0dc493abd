"""The two PyTorch trainers: of a user's module, and of the built-in network on a GPU."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from snugfit.records.errors import counted
from snugfit.records.network import Layer, Network
from snugfit.records.recipe import Recipe
from snugfit.torch import loop
from snugfit.torch.data import Reader, Rows, in_order
from snugfit.torch.devices import Placement, forked
from snugfit.torch.loop import Learner, Training
from snugfit.torch.losses import LossFunction, OwnLoss, UsualLoss
from snugfit.torch.module import (
    Architecture,
    FittedModule,
    evaluation_batch_size,
    raw_outputs,
    set_dropout,
    state_of,
    weights_of,
)
from snugfit.training.protocol import TRAIN_CURVE_ROWS, Job, Pulse, Run
from snugfit.training.schedule import starting_layers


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
        objective, (centre, scale) = recipe.objective(job.fold.classes), job.fold.units
        unit = objective.loss_unit(scale)
        own = self.loss and OwnLoss.of(self.loss, device).standardized(centre, scale, unit)
        return Learner(
            module=module,
            loss=own or UsualLoss(objective),
            weights=weights,
            measured=lambda: weights,
            snapshot=lambda: FittedModule(
                self.architecture, sizes, state_of(module), recipe, device
            ),
        )


_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
}


@dataclass(frozen=True)
class NetworkTrainer:
    """Trains the built-in network as a module. Its runs predict without PyTorch."""

    device: torch.device
    concurrent = False

    def prepare(self, announce: Callable[[str], None]) -> None:
        announce(f"Training with PyTorch on {self.device}, one run after another.")

    def train(self, job: Job, pulse: Pulse) -> list[Run]:
        recipe = job.recipes[0]
        module = _Perceptron(starting_layers(recipe, job.fold), recipe).to(self.device)
        learner = Learner(
            module=module,
            loss=UsualLoss(recipe.objective(job.fold.classes)),
            weights=list(module.weights),
            input_scales=list(module.scales),
            hidden_matrices=list(module.weights)[1:-1],
            measured=module.scaled_weights,
            snapshot=module.network,
        )
        return loop.train(learner, job, pulse)

    def restore(self, tensors: Mapping[str, Any], recipe: Recipe) -> Network:
        return Network.from_tensors(tensors, recipe.activation)


class _Perceptron(nn.Module):
    def __init__(self, layers: list[Layer], recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.weights = nn.ParameterList(torch.tensor(weight) for weight, _ in layers)
        self.biases = nn.ParameterList(torch.tensor(bias) for _, bias in layers)
        ones = torch.ones(len(layers[0][0]), 1, dtype=torch.float32)
        self.scales = nn.ParameterList([ones] if recipe.input_scale else [])

    def forward(self, values: Tensor) -> Tensor:
        for depth, weight in enumerate(self.scaled_weights()):
            if depth:
                values = _ACTIVATIONS[self.recipe.activation](values)
                values = functional.dropout(values, self.recipe.dropout, self.training)
            values = torch.addmm(self.biases[depth], values, weight)
        return values

    def scaled_weights(self) -> list[Tensor]:
        first, *rest = self.weights
        return [first * self.scales[0] if self.scales else first, *rest]

    def network(self) -> Network:
        layers: list[Layer] = [
            (weight.numpy(force=True).copy(), bias.numpy(force=True).copy())
            for weight, bias in zip(self.scaled_weights(), self.biases, strict=True)
        ]
        return Network(layers, self.recipe.activation)


_TIMED_EPOCHS = 2
_TIMED_STEPS = 8


def seconds_per_epoch(learner: Learner, job: Job) -> float:
    """The learner is left partly trained."""
    fold, rows = job.fold, Rows.of(job.fold.train.inputs)
    sample = in_order(len(rows), evaluation_batch_size(job.recipes[0]))[:1]
    with forked(fold.seed, Placement.of(learner.module).device):
        training = Training(learner, job)
        for epoch in range(_TIMED_EPOCHS):  # The first round warms up; the last one counts.
            started = time.perf_counter()
            *_, share = islice(training.learn(epoch + 1), _TIMED_STEPS)
            training.weight_norm()  # Reading a number back waits for a GPU to finish.
            learned = time.perf_counter()
            raw_outputs(learner.module, Reader(rows).read(sample, fold.seed)).cpu()
            evaluated = time.perf_counter()
    evaluated_rows = min(len(rows), TRAIN_CURVE_ROWS) + len(fold.validation or ())
    return (learned - started) / share + (evaluated - learned) * evaluated_rows / len(sample[0])


def spell_duration(seconds: float) -> str:
    for unit, length in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
