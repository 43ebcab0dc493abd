"""How the time and peak memory of `fit --effort quick` and `predict` grow with ten times the data.

    python benchmarks/scale.py

It needs Linux, which reports a finished process's peak memory in kilobytes.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

GROWTH = {
    "rows": (100_000, {}),
    "numbers": (500, {"rows": 1_000, "categories": 0}),
    "values": (10_000, {"rows": 300_000, "numbers": 5, "categories": 1}),
}
"""What grows, from which size, in a table of which shape."""


def write_table(path, shape):
    from generated import table

    table(**shape).write_csv(path)


def measure(*words):
    """Seconds and gigabytes."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "snugfit", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"snugfit {words[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def costs(shape):
    with TemporaryDirectory() as folder:
        table, study = Path(folder, "table.csv"), Path(folder, "study")
        # In another process, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as elsewhere:
            elsewhere.submit(write_table, table, shape).result()
        fit = measure("fit", table, "--target", "y", "--effort", "quick", "--out", study)
        return *fit, *measure("predict", study, table, "--out", Path(folder, "scored.csv"))


def main():
    costs({"rows": 1_000})  # Compiles the engine if need be.
    print("| From | `fit`, seconds | GB | `predict`, seconds | GB |\n|---|--:|--:|--:|--:|")
    for name, (size, shape) in GROWTH.items():
        small, large = (costs(shape | {name: times * size}) for times in (1, 10))
        cells = (f"{a:.2g} to {b:.2g} ({b / a:.1f}x)" for a, b in zip(small, large, strict=True))
        print(f"| {size:,} to {10 * size:,} {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
