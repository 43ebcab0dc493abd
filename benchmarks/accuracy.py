"""snugfit's defaults against its peers on real tables, each as a ratio to CatBoost.

    python benchmarks/accuracy.py [--suite work] [--seeds 3 4] [--contestants snugfit catboost]

For each seed: a 70/30 split, stratified for classes; a fit on one thread; log loss or RMSE on the
30%. Ratios are geometric means over seeds. Develop on seeds 3 and up: 0 to 2 are for the published
figure. The suite `dated` has one split at any seed: the last fifth of each table is scored.
"""

import argparse
import time
import warnings

import joblib
import numpy as np
import pandas as pd
from accuracy_peers import CONTESTANTS, with_date_parts
from real_tables import SUITES

REFERENCE = "catboost"


def contest(peer, name, table, seed):
    X, y = table.load()
    y = np.unique(y, return_inverse=True)[1] if table.has_classes else y.to_numpy(float)
    X, X_test, y, y_test = table.split(X, y, seed)
    if not peer.startswith("snugfit"):
        X, X_test = with_date_parts(X), with_date_parts(X_test)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        predicted = CONTESTANTS[peer](X, y, X_test, table.has_classes)
    cpu_seconds = time.process_time() - start
    if table.has_classes:
        loss = -np.log(np.maximum(predicted[np.arange(len(y_test)), y_test], 1e-7)).mean()
    else:
        loss = np.sqrt(np.mean((predicted - y_test) ** 2))
    return {"peer": peer, "table": name, "split": seed, "loss": loss, "cpu_s": cpu_seconds}


def report(results, measured):
    logs = np.log(results.pivot(index=["table", "split"], columns="peer", values="loss")).dropna()
    logs = logs.groupby("table").mean().reindex(measured["table"].unique())
    logs = logs[[name for name in results["peer"].unique() if name in logs]]
    ratios = np.exp(logs.drop(columns=REFERENCE).sub(logs[REFERENCE], axis=0))
    seconds = measured.pivot_table("cpu_s", "table", "peer", "sum").reindex(columns=logs.columns)

    def row(name, values, form="{:.3f}", loss=""):
        cells = ("" if np.isnan(values[peer]) else form.format(values[peer]) for peer in ratios)
        print(f"| {name} | {loss} |", " | ".join(cells), "|")

    print("| Table | CatBoost's loss |", " | ".join(ratios), "|")
    print("|---" + "|--:" * (len(ratios.columns) + 1) + "|")
    for name, values in ratios.iterrows():
        row(name, values, loss=f"{np.exp(logs[REFERENCE][name]):.5g}")
    row("Geometric mean", np.exp(np.log(ratios).mean()))
    row("Median", ratios.median())
    row("Worst", ratios.max())
    row(f"Tables won, of {len(ratios)}", (ratios < 1).sum(), "{}")
    row("CPU time, median", seconds.div(seconds[REFERENCE], axis=0).median(), "{:.2f}x")
    totals = seconds.sum(min_count=1)
    row("CPU seconds in all", totals, "{:.0f}", f"{totals[REFERENCE]:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=SUITES, default="small")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    usual = ["snugfit", "snugfit-quick", "lightgbm-5fold", REFERENCE]
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=usual)
    parser.add_argument("--stored", help="A CSV of earlier losses, for contestants not rerun.")
    parser.add_argument("--out", help="Write this run's losses and times to a CSV.")
    options = parser.parse_args()
    contests = [
        joblib.delayed(contest)(peer, name, table, seed)
        for seed in options.seeds
        for name, table in SUITES[options.suite].items()
        for peer in options.contestants
    ]
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        results = measured = pd.DataFrame(joblib.Parallel(-1, batch_size=1)(contests))
    if options.out:
        measured.to_csv(options.out, index=False)
    if options.stored:
        stored = pd.read_csv(options.stored)
        results = pd.concat([measured, stored[~stored["peer"].isin(measured["peer"])]])
    report(results, measured)


if __name__ == "__main__":
    main()
