"""What one snugfit run of a user's module costs, against a hand-written PyTorch loop.

Both record the training loss, validation loss and weight size in eval mode after each epoch, use
fused AdamW and keep the best epoch's weights. Times are CPU seconds on one thread.

    python benchmarks/torch_overhead.py [ROUNDS]
"""

import copy
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from snugfit import Recipe
from snugfit.tasks import task_for
from snugfit.torch.data import rows_of
from snugfit.torch.devices import CPU
from snugfit.torch.module import Architecture
from snugfit.torch.trainer import ModuleTrainer
from snugfit.training.protocol import Examples, Fold, Job

CLASSES, BATCH_SIZE, DROPOUT, DECAY = 10, 64, 0.2, 0.1
TRAIN_ROWS, VALIDATION_ROWS = 1600, 400


def perceptron():
    first, second = ((nn.Linear(inputs, 64), nn.ReLU(), nn.Dropout(DROPOUT)) for inputs in (24, 64))
    return nn.Sequential(*first, *second, nn.Linear(64, CLASSES))


def convolutional():
    first = nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(8, 16, 3), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(
        *first, *second, nn.Flatten(), nn.Dropout(DROPOUT), nn.Linear(400, CLASSES)
    )


@dataclass(frozen=True)
class Workload:
    name: str
    factory: Callable[[], nn.Module]
    shape: tuple[int, ...]
    epochs: int
    as_dataset: bool = False


WORKLOADS = [
    Workload("small MLP, arrays", perceptron, (24,), epochs=30),
    Workload("small MLP, Dataset", perceptron, (24,), epochs=15, as_dataset=True),
    Workload("small CNN, arrays", convolutional, (1, 28, 28), epochs=3),
]


def by_hand(workload, train, validation):
    def batches(data, size, shuffle):
        if workload.as_dataset:
            return DataLoader(data, size, shuffle)
        order = torch.randperm(len(data)) if shuffle else torch.arange(len(data))
        return (data[rows] for rows in order.split(size))

    def mean_loss(data):
        pairs = batches(data, 4 * BATCH_SIZE, shuffle=False)
        return float(sum(cross_entropy(model(x), y, reduction="sum") for x, y in pairs)) / len(data)

    model = workload.factory()
    weights = [values for values in model.parameters() if values.ndim > 1]
    biases = [values for values in model.parameters() if values.ndim == 1]
    groups = [{"params": weights}, {"params": biases, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, weight_decay=DECAY, fused=True)
    curves, best = [], None
    for _ in range(workload.epochs):
        model.train()
        for x, y in batches(train, BATCH_SIZE, shuffle=True):
            optimizer.zero_grad()
            cross_entropy(model(x), y).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            norm = float(sum(values.square().sum() for values in weights))
            curves.append((mean_loss(validation), mean_loss(train), norm))
        if curves[-1] == min(curves):
            best = copy.deepcopy(model.state_dict())
    return curves, best


def by_snugfit(workload, train, validation):
    def examples(data):
        x, y = data.tensors
        rows = rows_of("data", data if workload.as_dataset else x)
        return Examples.weighted(rows, y.numpy(), np.ones(len(y)))

    epochs = workload.epochs
    recipe = Recipe(
        batch_size=BATCH_SIZE, epochs=epochs, dropout=DROPOUT, weight_decay=DECAY, patience=epochs
    )
    panels = np.arange(len(validation)) % 5
    job = Job(
        (recipe,), Fold(task_for(range(CLASSES)), examples(train), examples(validation), 0, panels)
    )
    trainer = ModuleTrainer(
        architecture=Architecture(workload.factory), loss=None, device=CPU, typical=job, trainings=1
    )
    return trainer.train(job, lambda _: False)


def median_seconds(workload, rounds):
    data = [
        TensorDataset(torch.randn(rows, *workload.shape), torch.randint(CLASSES, (rows,)))
        for rows in (TRAIN_ROWS, VALIDATION_ROWS)
    ]
    seconds = {by_hand: [], by_snugfit: []}
    for _ in range(1 + rounds):
        for loop, times in seconds.items():
            started = time.process_time()
            loop(workload, *data)
            times.append(time.process_time() - started)
    return [statistics.median(times[1:]) for times in seconds.values()]  # The first warms up.


def main(rounds=7):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(f"{'workload':<20}{'by hand':>9}{'snugfit':>9}{'ratio':>7}")
    for workload in WORKLOADS:
        hand, ours = median_seconds(workload, rounds)
        print(f"{workload.name:<20}{hand:>8.2f}s{ours:>8.2f}s{ours / hand:>7.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
