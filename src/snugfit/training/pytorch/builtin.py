"""The built-in network as a module, so that it can train on a GPU. Its runs need no PyTorch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from snugfit.records.network import Layer, Network
from snugfit.records.objective import Objective
from snugfit.records.recipe import REGULARIZERS_OFF, Recipe
from snugfit.training.protocol import Job, Pulse, Run
from snugfit.training.pytorch import loop
from snugfit.training.pytorch.learner import Learner
from snugfit.training.pytorch.losses import UsualLoss
from snugfit.training.schedule import starting_layers

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
}


@dataclass(frozen=True)
class NetworkTrainer:
    device: torch.device
    regularizers = tuple(REGULARIZERS_OFF)
    concurrent = False

    def prepare(self, announce: Callable[[str], None]) -> None:
        announce(f"Training with PyTorch on {self.device}, one run after another.")

    def train(self, job: Job, pulse: Pulse) -> list[Run]:
        recipe = job.recipes[0]
        module = _Perceptron(starting_layers(recipe, job.fold), recipe).to(self.device)
        learner = Learner(
            module=module,
            loss=UsualLoss(Objective.of(job.fold.classes, recipe.loss)),
            weights=list(module.weights),
            input_scales=list(module.scales),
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
