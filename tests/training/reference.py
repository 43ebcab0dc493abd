"""The engine's oracle: the same training as a naive PyTorch loop, in float64."""

import math

import numpy as np
import torch

from snugfit.training.compiled.activations import drop_out
from snugfit.training.schedule import NEWTON_SCHULZ, shuffle

ACTIVATIONS = {"relu": torch.relu, "sigmoid": torch.sigmoid, "silu": torch.nn.functional.silu}


def row_losses(outputs, y, classes, loss):
    functional = torch.nn.functional
    if classes > 2:
        return functional.cross_entropy(outputs, y.long(), reduction="none")
    if classes == 2 and loss is None:
        return functional.binary_cross_entropy_with_logits(outputs[:, 0], y, reduction="none")
    error = (outputs[:, 0].sigmoid() if classes else outputs[:, 0]) - y
    return error.abs() if loss == "mae" else error**2


def orthogonalized(matrix):
    """Muon's rounds, as what they do to the singular values."""
    left, sizes, right = torch.linalg.svd(matrix, full_matrices=False)
    sizes = sizes / (sizes.norm() + 1e-20)
    sizes = sizes / (sizes.norm(8) + 1e-3)
    for a, b, c in NEWTON_SCHULZ:
        sizes = a * sizes + b * sizes**3 + c * sizes**5
    return left * sizes @ right


class Reference:
    """Shares only the random draws with the engine: the rows' order and the dropout masks."""

    def __init__(self, recipe, init, classes, seed):
        self.recipe, self.classes, self.seed, self.draws = recipe, classes, seed, 0
        self.weights, self.biases = (
            [torch.tensor(layer[part], dtype=torch.float64, requires_grad=True) for layer in init]
            for part in (0, 1)
        )
        self.scales = torch.ones(len(init[0][0]), dtype=torch.float64, requires_grad=True)
        self.trained = [*self.weights, *self.biases, self.scales]
        self.muon = {w: 0 for w in self.weights[1:-1] if recipe.optimizer == "muon"}
        self.trail = []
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
        draws = range(self.draws, self.draws + units)
        self.draws += units
        masks = [drop_out(np.ones(rows), self.recipe.dropout, self.seed, at)[1] for at in draws]
        return torch.tensor(np.transpose(masks))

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
            latest = self.load(self.average(math.ceil(rows / size)))
            norm = sum((weight**2).sum() for weight, _ in self.layers())
            curves.append(
                [value.item() for value in (self.loss(data), self.loss(validation), norm)]
            )
            if epoch < recipe.epochs:
                self.load(latest)
        return np.array(curves)

    def average(self, steps_per_epoch):
        """By its definition: a weighted mean of the parameters after every step so far."""
        if not self.recipe.ema:
            return self.trail[-1]
        ages = np.arange(len(self.trail))[::-1] / steps_per_epoch
        shares = np.exp(-ages / self.recipe.ema)
        return [np.average(each, 0, shares) for each in zip(*self.trail, strict=True)]

    def load(self, arrays):
        before = [values.data for values in self.trained]
        for values, array in zip(self.trained, arrays, strict=True):
            values.data = torch.as_tensor(array).clone()
        return before

    def optimizer(self):
        groups = [
            {"params": [w for w in self.weights + self.biases if w not in self.muon], "speed": 1},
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
        for values in self.trained:
            values.grad = None
        (self.loss(batch, recipe.dropout) + recipe.l2 * penalty + sparsity).backward()
        with torch.no_grad():
            for values in self.penalized + ([self.scales] if recipe.input_scale else []):
                values *= 1 - recipe.lr * factor * recipe.weight_decay
        for group in optimizer.param_groups:
            group["lr"] = recipe.lr * factor * group["speed"]
        optimizer.step()
        beta = recipe.betas[0]
        for weight in self.muon:
            self.muon[weight] = beta * self.muon[weight] + weight.grad
            direction = orthogonalized(weight.grad + beta * self.muon[weight])
            weight.data -= recipe.lr * factor * 0.2 * max(weight.shape) ** 0.5 * direction
        self.trail.append([values.detach().numpy().copy() for values in self.trained])
