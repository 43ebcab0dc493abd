"""The engine's oracle: the same training as a naive PyTorch loop, in float64."""

import math

import numpy as np
import torch

from snugfit.training.compiled.layers import drop_out
from snugfit.training.schedule import shuffle

ACTIVATIONS = {"relu": torch.relu, "sigmoid": torch.sigmoid, "silu": torch.nn.functional.silu}


def row_losses(outputs, y, classes, loss):
    functional = torch.nn.functional
    if classes > 2:
        return functional.cross_entropy(outputs, y.long(), reduction="none")
    if classes == 2 and loss is None:
        return functional.binary_cross_entropy_with_logits(outputs[:, 0], y, reduction="none")
    error = (outputs[:, 0].sigmoid() if classes else outputs[:, 0]) - y
    return error.abs() if loss == "mae" else error**2


class Reference:
    """Shares only the random draws with the engine: the rows' order and the dropout masks."""

    def __init__(self, recipe, init, classes, seed):
        self.recipe, self.classes, self.seed, self.draws = recipe, classes, seed, 0
        self.weights, self.biases = (
            [torch.tensor(layer[part], dtype=torch.float64, requires_grad=True) for layer in init]
            for part in (0, 1)
        )
        self.scales = torch.ones(len(init[0][0]), dtype=torch.float64, requires_grad=True)
        self.penalized = self.weights + (self.biases if recipe.penalize_bias else [])

    def layers(self):
        first = self.scales[:, None] * self.weights[0]
        return list(zip([first, *self.weights[1:]], self.biases, strict=True))

    def loss(self, data, dropout=0.0):
        values, y, weights = data
        for depth, (weight, bias) in enumerate(self.layers()):
            if depth:
                values = ACTIVATIONS[self.recipe.activation](values)
            if depth and dropout:
                values = values * self.mask(*values.shape)
            values = values @ weight + bias
        return (weights * row_losses(values, y, self.classes, self.recipe.loss)).mean()

    def mask(self, rows, units):
        columns = math.ceil(rows / 16) * 16
        _, factors = drop_out(np.ones(units * columns), self.recipe.dropout, self.seed, self.draws)
        self.draws += 1
        return torch.tensor(factors.reshape(units, columns)[:, :rows].T)

    def train(self, data, validation):
        """The curves, a row per epoch."""
        recipe = self.recipe
        data, validation = (
            [torch.tensor(p) for p in (X, y, w / w.mean())] for X, y, w in (data, validation)
        )
        rows = len(data[0])
        size = recipe.batch_size or rows
        steps, step = recipe.epochs * math.ceil(rows / size), 0
        optimizer, curves, order = self.optimizer(), [], np.arange(rows)
        for epoch in range(1, recipe.epochs + 1):
            if size < rows:
                shuffle(order, self.seed, epoch)
            for start in range(0, rows, size):
                factor = min(1, (step + 1) / (recipe.warmup * steps)) if recipe.warmup else 1
                if recipe.schedule == "cosine":
                    factor *= (1 + math.cos(math.pi * step / steps)) / 2
                self.step(optimizer, [part[order[start : start + size]] for part in data], factor)
                step += 1
            norm = sum((weight**2).sum() for weight, _ in self.layers())
            curves.append(
                [value.item() for value in (self.loss(data), self.loss(validation), norm)]
            )
        return np.array(curves)

    def optimizer(self):
        groups = [
            {"params": self.weights + self.biases, "speed": 1},
            {"params": [self.scales], "speed": self.recipe.input_scale},
        ]
        if self.recipe.optimizer == "sgd":
            return torch.optim.SGD(groups, momentum=self.recipe.momentum)
        return torch.optim.Adam(groups, betas=self.recipe.betas)

    def step(self, optimizer, batch, factor):
        recipe = self.recipe
        penalty = sum((values**2).sum() for values in self.penalized)
        if recipe.l2_reduction == "mean":
            penalty = penalty / sum(values.numel() for values in self.penalized)
        sparsity = recipe.input_l1 * self.scales.abs().sum()
        optimizer.zero_grad()
        (self.loss(batch, recipe.dropout) + recipe.l2 * penalty + sparsity).backward()
        with torch.no_grad():
            for values in self.penalized + ([self.scales] if recipe.input_scale else []):
                values *= 1 - recipe.lr * factor * recipe.weight_decay
        for group in optimizer.param_groups:
            group["lr"] = recipe.lr * factor * group["speed"]
        optimizer.step()
