"""What a user waits for: whole commands, start-up included, beside a yardstick for each.

python benchmarks/waiting.py
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from real_tables import SUITES

REALMLP = """
import os, sys, pandas
from accuracy_peers import realmlp
X = pandas.read_csv(sys.argv[1])
y = X.pop("Status")
realmlp(X, y, X[:1], has_classes=True, threads=os.cpu_count())
"""


def seconds(*words, **environment):
    start = time.perf_counter()
    here = Path(__file__).parent
    line, variables = [sys.executable, *words], os.environ | environment
    subprocess.run(line, cwd=here, env=variables, capture_output=True, check=True)
    return time.perf_counter() - start


def compare(name, ours, yardstick, theirs, rounds):
    pairs = [(ours(turn), theirs()) for turn in range(rounds)]
    own, other = (statistics.median(times) for times in zip(*pairs, strict=True))
    ratio = statistics.median(own / other for own, other in pairs)
    print(f"| {name} | {own:.2f} | {yardstick} | {other:.2f} | {ratio:.2f} |", flush=True)


def main():
    with TemporaryDirectory() as temporary:
        table, cache = f"{temporary}/credit.csv", f"{temporary}/cache"
        X, y = SUITES["small"]["credit"].load()
        X.assign(Status=y).to_csv(table, index=False)

        def fit(name, *options, **environment):
            words = ("fit", table, "--target=Status", f"--out={temporary}/{name}", *options)
            return seconds("-m", "snugfit", *words, **environment)

        brief = ("--set=epochs=1", "--vary=l2=0.1")
        first, again = (fit(name, *brief, NUMBA_CACHE_DIR=cache) for name in ("first", "again"))
        print(f"Compiling adds {first - again:.1f} s to the first run.\n")
        fit("warm", *brief)
        print("| Command | Seconds | Yardstick | Seconds | Ratio |\n|---|--:|---|--:|--:|")
        compare("fit on credit", fit, "RealMLP", lambda: seconds("-c", REALMLP, table), 3)
        compare(
            "--help",
            lambda _: seconds("-m", "snugfit", "--help"),
            "import typer",
            lambda: seconds("-c", "import typer"),
            11,
        )


if __name__ == "__main__":
    main()
