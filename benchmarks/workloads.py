"""The three sweeps that `speed.py` times. Runs differ in their weight decay."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

LEARNING_RATE, DROPOUT = 1e-3, 0.2


@dataclass(frozen=True)
class Workload:
    rows: int
    inputs: int
    width: int
    classes: int
    batch: int
    epochs: int
    runs: int

    @property
    def shapes(self):
        outputs = self.classes if self.classes > 2 else 1
        return list(pairwise((self.inputs, self.width, self.width, outputs)))

    @property
    def decays(self):
        return np.geomspace(1e-4, 1e-1, self.runs)

    @property
    def training_flops(self):
        """Of the forward and backward products alone. The first layer passes no gradient down."""
        sizes = [inputs * outputs for inputs, outputs in self.shapes]
        return 2 * (3 * sum(sizes) - sizes[0]) * self.rows * self.epochs * self.runs

    def data(self):
        """Training rows, and a quarter as many validation rows."""
        generator = np.random.default_rng(0)
        X = generator.normal(size=(self.rows * 5 // 4, self.inputs)).astype(np.float32)
        y = (X @ generator.normal(size=(self.inputs, self.classes))).argmax(axis=1)
        return (X[: self.rows], y[: self.rows]), (X[self.rows :], y[self.rows :])


WORKLOADS = {
    "tiny": Workload(rows=160, inputs=2, width=20, classes=2, batch=160, epochs=500, runs=64),
    "small": Workload(rows=1024, inputs=24, width=64, classes=2, batch=64, epochs=40, runs=32),
    "mid": Workload(rows=4096, inputs=48, width=256, classes=8, batch=256, epochs=10, runs=16),
}
