"""Time and peak memory of `fit --effort quick` and `predict`, at 100,000 and 1,000,000 rows.

    python benchmarks/scale.py

The table is a CSV of 50 columns: 44 numbers, some with blanks, 5 categories and the target.
It needs Linux, which reports a finished process's peak memory in kilobytes.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

SIZES = (100_000, 1_000_000)


def write_table(path, rows):
    import numpy as np
    import polars as pl

    generator = np.random.default_rng(0)
    numbers = generator.normal(size=(44, rows)).round(4)
    codes = generator.integers(0, 8, (5, rows))
    risk = numbers[0] * numbers[1] + np.sin(2 * numbers[2]) + (codes[0] == 3)
    numbers[40:][generator.random((4, rows)) < 0.05] = np.nan
    columns = {f"number_{at}": values for at, values in enumerate(numbers)}
    columns |= {f"kind_{at}": np.array(list("abcdefgh"))[values] for at, values in enumerate(codes)}
    columns["outcome"] = np.where(risk > generator.logistic(size=rows), "good", "bad")
    pl.DataFrame(columns).fill_nan(None).write_csv(path)


def measure(*words):
    """Seconds and gigabytes."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "snugfit", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"snugfit {words[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def costs(folder, rows):
    table, study = folder / f"{rows}.csv", folder / str(rows)
    # In another process, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as elsewhere:
        elsewhere.submit(write_table, table, rows).result()
    fit = measure("fit", table, "--target", "outcome", "--effort", "quick", "--out", study)
    return *fit, *measure("predict", study, table, "--out", folder / "scored.csv")


def main():
    with TemporaryDirectory() as folder:
        costs(Path(folder), 1_000)  # Compiles the engine if need be.
        small, large = (costs(Path(folder), rows) for rows in SIZES)
    print(
        "| Rows | fit, seconds | fit, GB | predict, seconds | predict, GB |\n|---|--:|--:|--:|--:|"
    )
    ratios = [after / before for before, after in zip(small, large, strict=True)]
    for name, figures in zip(
        (*map("{:,}".format, SIZES), "Ratio"), (small, large, ratios), strict=True
    ):
        print(f"| {name} |", " | ".join(f"{figure:.2f}" for figure in figures), "|")


if __name__ == "__main__":
    main()
