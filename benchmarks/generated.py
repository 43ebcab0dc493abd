"""Made-up data for timing: tables of any shape, and the sweeps of `speed.py`."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

from snugfit.records.inputs import Inputs, Ramps, sparse_rows

LEARNING_RATE, DROPOUT = 1e-3, 0.2
BINS, CATEGORY_VALUES = 16, 20

SHAPES = {
    "150 rows": {"rows": 150, "numbers": 8, "categories": 2},
    "5,000 rows": {"rows": 5_000, "numbers": 15, "categories": 5, "classes": 0},
    "5,000 columns": {"rows": 1_000, "numbers": 5_000, "categories": 0},
    "100,000 values": {"rows": 300_000, "numbers": 5, "categories": 1, "values": 100_000},
    "a text column": {"rows": 10_000, "numbers": 3, "categories": 1, "words": 30},
    "200 classes": {"rows": 10_000, "numbers": 15, "categories": 1, "classes": 200},
    "a million rows": {"rows": 1_000_000},
}


def table(rows, numbers=44, categories=5, values=0, words=0, classes=2, seed=0):
    """A table whose target `y` follows a few of the columns.

    `values` adds a category with so many, and `words` a text. No `classes` is a regression.
    """
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(numbers, rows)).round(4)
    codes = generator.integers(0, 8, (categories, rows))
    signal = X[0] * X[1] + np.sin(2 * X[2]) + (codes[:1] == 3).sum(axis=0)
    if classes > 2:
        centres = generator.normal(size=(classes, numbers))
        y = (centres @ X + generator.gumbel(size=(classes, rows))).argmax(axis=0)
    X[3::11][generator.random(X[3::11].shape) < 0.05] = np.nan
    columns = {f"number_{at}": column for at, column in enumerate(X)}
    columns |= {f"kind_{at}": np.array(list("abcdefgh"))[column] for at, column in enumerate(codes)}
    if values:
        shops = generator.integers(values, size=rows)
        columns["shop"] = np.char.add("shop", shops.astype(str))
        signal += generator.normal(size=values)[shops]
    if words:
        letters = generator.choice(list("abcdefghiklmnoprstu"), (5_000, 7))
        drawn = (5_000 ** generator.random((rows, words))).astype(int)
        columns["comment"] = list(map(" ".join, letters.view("U7")[drawn, 0]))
        signal += generator.normal(0, 0.3, 5_000)[drawn].sum(axis=1)
    signal += generator.logistic(size=rows)
    if classes > 2:
        columns["y"] = np.char.add("class ", y.astype(str))
    else:
        columns["y"] = np.where(signal > np.median(signal), "good", "bad") if classes else signal
    return pl.DataFrame(columns).fill_nan(None)


@dataclass(frozen=True)
class Workload:
    """A sweep whose runs differ in their weight decay."""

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
