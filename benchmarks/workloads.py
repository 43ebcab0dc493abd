"""The sweeps that `speed.py` times. Runs differ in their weight decay."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from snugfit.records.inputs import Inputs, Ramps, sparse_rows

LEARNING_RATE, DROPOUT = 1e-3, 0.2
BINS, CATEGORY_VALUES = 16, 20


@dataclass(frozen=True)
class Workload:
    rows: int
    inputs: int
    width: int
    classes: int
    batch: int
    epochs: int
    runs: int
    binned: bool = False
    """Whether each number also has a ramp for each of its bins."""
    categories: int = 0

    @property
    def shapes(self):
        outputs = self.classes if self.classes > 2 else 1
        inputs = self.inputs * (1 + BINS * self.binned) + self.categories * CATEGORY_VALUES
        return list(pairwise((inputs, self.width, self.width, outputs)))

    @property
    def decays(self):
        return np.geomspace(1e-4, 1e-1, self.runs)

    @property
    def training_flops(self):
        """Of the dense forward and backward products. The first layer passes no gradient down."""
        sizes = [inputs * outputs for inputs, outputs in self.shapes]
        return 2 * (3 * sum(sizes) - sizes[0]) * self.rows * self.epochs * self.runs

    def data(self, lookups=False):
        """Training rows, and a quarter as many validation rows: arrays, or else `Inputs`."""
        return _data(self, lookups)


@cache
def _data(workload, lookups):
    generator, rows = np.random.default_rng(0), workload.rows
    X = generator.normal(size=(rows * 5 // 4, workload.inputs)).astype(np.float32)
    y = (X @ generator.normal(size=(workload.inputs, workload.classes))).argmax(axis=1)
    if workload.binned or workload.categories:
        values = generator.integers(CATEGORY_VALUES, size=(len(X), workload.categories))
        columns = values + np.arange(workload.categories) * CATEGORY_VALUES
        ones = sparse_rows(columns, workload.categories * CATEGORY_VALUES)
        X = Inputs(X, _ramps(X) if workload.binned else Ramps.none(len(X)), ones)
        X = X if lookups else np.asarray(X)
    return (X[:rows], y[:rows]), (X[rows:], y[rows:])


def _ramps(X):
    places = X.argsort(axis=0).argsort(axis=0) * BINS / len(X)
    starts = np.arange(X.shape[1] + 1) * BINS
    means = np.tile(1 - (np.arange(BINS, dtype=np.float32) + 0.5) / BINS, X.shape[1])
    bins = (starts[:-1] + places.astype(int)).astype(np.int32)
    return Ramps(bins, (places % 1).astype(np.float32), starts, means)


WORKLOADS = {
    "tiny": Workload(rows=160, inputs=2, width=20, classes=2, batch=160, epochs=500, runs=64),
    "small": Workload(rows=1024, inputs=24, width=64, classes=2, batch=64, epochs=40, runs=32),
    "mid": Workload(rows=4096, inputs=48, width=256, classes=8, batch=256, epochs=10, runs=16),
    "lookups": Workload(
        rows=4096,
        inputs=24,
        width=64,
        classes=2,
        batch=256,
        epochs=10,
        runs=16,
        binned=True,
        categories=8,
    ),
}
