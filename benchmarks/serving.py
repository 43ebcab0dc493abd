"""How fast a default model predicts, beside CatBoost's default model of the same table.

    python benchmarks/serving.py [TABLE ...]

One row is a dict for snugfit, and a list for CatBoost, which is its fastest form. A million rows
are one pandas frame for both, on all cores.
"""

import statistics
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from accuracy_peers import text_columns, without_blank_text
from catboost import CatBoostClassifier, CatBoostRegressor
from real_tables import SUITES

import snugfit

TABLES = SUITES["work"] | SUITES["small"] | SUITES["other"]


def seconds(calls, rounds):
    """The median time of each, in alternating rounds."""

    def timed(call):
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    times = [[timed(call) for call in calls for _ in range(2)][1::2] for _ in range(rounds - 1)]
    return map(statistics.median, zip(*times or [list(map(timed, calls))], strict=True))


def exported(model, row):
    with TemporaryDirectory() as folder:
        model.export(path := Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(path)
    inputs = {
        one.name: np.array([row[one.name]], float)
        if one.type == "tensor(double)"
        else np.array([str(row[one.name])], object)
        for one in session.get_inputs()
    }
    return lambda: session.run(None, inputs)


def race(name):
    X, y = (table := TABLES[name]).load()
    X, task = without_blank_text(X), "classification" if table.has_classes else "regression"
    model = snugfit.fit(X, y, task=task, progress=False).model
    single = snugfit.fit(X, y, task=task, single=True, progress=False).model
    trees = (CatBoostClassifier if table.has_classes else CatBoostRegressor)(
        cat_features=text_columns(X), verbose=0, allow_writing_files=False
    ).fit(X, y)
    row, many = X.iloc[0].to_dict(), X.sample(1_000_000, replace=True, random_state=0)
    listed = list(row.values())
    one = [lambda: model.predict(row), exported(model, row), lambda: trees.predict(listed)]
    figures = [1e3 * taken for taken in seconds(one, 300)]
    figures += seconds([partial(each.predict, many) for each in (model, single, trees)], 1)
    figures += seconds([lambda: model.explain(X[:1000])], 1)
    cells = " | ".join(f"{figure:.2f}" for figure in figures)
    print(f"| {name} | {len(model.ensemble.members)} | {cells} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", snugfit.SnugfitWarning)
    print(
        "| Table | Networks | One row, ms | As ONNX | CatBoost | A million rows, s | `--single` "
        "| CatBoost | Explaining 1,000 rows, s |\n|---" + "|--:" * 8 + "|"
    )
    for name in sys.argv[1:] or ["credit", "lending", "hotels", "computers"]:
        race(name)
