"""Small data, modules and short cuts for the tests in this folder."""

import random

import numpy as np
import torch
from torch import nn

from snugfit.tasks import task_for
from snugfit.torch.devices import CPU
from snugfit.torch.module import Architecture
from snugfit.torch.trainer import ModuleTrainer
from snugfit.training.protocol import Examples, Fold, Job


def examples(rows, classes, seed, weighted=False):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(rows, 5)).astype(np.float32)
    signal = inputs[:, 0] + rng.normal(size=rows)
    targets = np.digitize(signal, np.linspace(-2, 2, classes + 1)[1:-1]) if classes else signal
    weights = rng.uniform(0.2, 3, rows) if weighted else np.ones(rows)
    return Examples.weighted(inputs, targets, weights)


def fold_of(classes=3, rows=70, weighted=False):
    train, validation = examples(rows, classes, 1, weighted), examples(45, classes, 2, weighted)
    return Fold(task_for(range(classes)), train, validation, seed=7, panels=np.arange(45) % 3)


def net(outputs=3, *middle):
    return nn.Sequential(nn.Linear(5, 16), *middle, nn.ReLU(), nn.Dropout(), nn.Linear(16, outputs))


def trainer_for(model, job, loss=None):
    return ModuleTrainer(
        architecture=Architecture(model), loss=loss, device=CPU, typical=job, trainings=4
    )


def run(model, recipe, fold, loss=None):
    job = Job((recipe,), fold)
    return trainer_for(model, job, loss).train(job, lambda _: False)[0]


class Jittered(torch.utils.data.Dataset):
    """Augments from all three global generators, and keeps what it handed out."""

    def __init__(self, source):
        self.source, self.served = source, []

    def __len__(self):
        return len(self.source)

    def __getitem__(self, row):
        noise = torch.rand(1).item() + np.random.rand() + random.random()
        self.served.append((row, noise))
        return torch.tensor(self.source.inputs[row]) + noise, int(self.source.targets[row])
