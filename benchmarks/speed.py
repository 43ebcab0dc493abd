"""Times the same sweep in snugfit and its peers, on all cores, in alternating rounds.

    env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE python benchmarks/speed.py [WORKLOAD ...]

snugfit also records both curves every epoch; of the peers, only "JAX, same work" does. An untimed
round first compiles everything and finds each peer's faster form.
"""

import argparse
import statistics
import time
from functools import partial

import numpy as np
from generated import DROPOUT, LEARNING_RATE, WORKLOADS
from speed_peers import CORES, FORMS

import snugfit
from snugfit.tasks import task_for
from snugfit.training.compiled.trainer import CompiledTrainer
from snugfit.training.protocol import Examples, Fold, Job
from snugfit.training.workers import Threads


def snugfit_sweep(workload, jobs=None):
    shared = {"lr": LEARNING_RATE, "batch_size": workload.batch, "epochs": workload.epochs}
    recipes = [
        snugfit.Recipe(hidden=(workload.width,) * 2, dropout=DROPOUT, weight_decay=decay, **shared)
        for decay in workload.decays
    ]
    # `snugfit.train` would spell the lookups out, so this hands them over as a study does.
    (X, y), _ = parts = workload.data(lookups=True)
    rows = (Examples.weighted(*part, np.ones(len(part[1]))) for part in parts)
    fold = Fold(task_for(range(workload.classes)), *rows, seed=0)
    work = [Job((recipe,), fold) for recipe in recipes]
    finished = Threads(jobs).run(CompiledTrainer(), work, lambda *_: False)
    predicted = {run.recipe: run for _, (run,) in finished}[recipes[0]].predict(X)
    return np.mean((predicted > 0.5 if predicted.ndim == 1 else predicted.argmax(axis=1)) == y)


def seconds(function, *arguments):
    time.sleep(0.2)  # Lets the last contestant's threads stop spinning.
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def peak_gflops(size=2048):
    matrix = np.ones((size, size), np.float32)
    return 2 * size**3 / min(seconds(np.matmul, matrix, matrix) for _ in range(5)) / 1e9


def race(workload, peers, rounds, peak):
    contestants = {"snugfit": snugfit_sweep, "snugfit, one thread": partial(snugfit_sweep, jobs=1)}
    accuracies = {name: sweep(workload) for name, sweep in contestants.items()}
    for name in peers:
        forms = FORMS[name]
        accuracies[name] = min(form(workload) for form in forms)
        contestants[name] = (
            min(forms, key=lambda f: seconds(f, workload)) if forms[1:] else forms[0]
        )
    times = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, sweep in contestants.items():
            times[name].append(seconds(sweep, workload))

    print("| | Seconds | Over snugfit's | GFLOP/s | Of the peak | Training accuracy |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, taken in times.items():
        ratio = statistics.median(np.divide(taken, times["snugfit"]))
        rate = workload.training_flops / statistics.median(taken) / 1e9
        print(
            f"| {name} | {statistics.median(taken):.2f} | {ratio:.2f} | {rate:.0f} "
            f"| {rate / peak:.0%} | {accuracies[name]:.0%} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", nargs="+", choices=FORMS, default=list(FORMS))
    options = parser.parse_args()
    peak = peak_gflops()
    print(f"{CORES} cores; a large float32 matrix product runs at {peak:.0f} GFLOP/s.")
    for name in options.workloads:
        print(f"\n{name}: {WORKLOADS[name]}\n")
        race(WORKLOADS[name], options.peers, options.rounds, peak)


if __name__ == "__main__":
    main()
