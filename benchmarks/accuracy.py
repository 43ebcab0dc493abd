"""snugfit's defaults against CatBoost, RealMLP and a linear model, on real tables.

    python benchmarks/accuracy.py [--suite other] [--seeds 3 4] [--peers catboost linear]

For each seed: a 70/30 split, stratified for classes; a fit on one thread; log loss or RMSE on the
30%. Ratios are snugfit's loss over the peer's, as geometric means over seeds and then tables.
Develop on seeds 3 and up: 0 to 2 are for the published figure.
"""

import argparse
import time
import warnings

import joblib
import numpy as np
import pandas as pd
from accuracy_peers import CONTESTANTS
from real_tables import SUITES
from sklearn.model_selection import train_test_split


def contest(peer, name, table, seed):
    X, y = table.load()
    y = np.unique(y, return_inverse=True)[1] if table.has_classes else y.to_numpy(float)
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.3, random_state=seed, stratify=y if table.has_classes else None
    )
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
    logs = logs.groupby("table").mean().reindex(measured["table"].unique()).dropna()
    ratios = np.exp(logs.drop(columns="snugfit").rsub(logs["snugfit"], axis=0))
    print("| Table | snugfit's loss |", " | ".join(f"Over {peer}" for peer in ratios), "|")
    print("|---" + "|--:" * (len(ratios.columns) + 1) + "|")
    rows = [
        (name, f"{np.exp(logs['snugfit'][name]):.5g}", row.map("{:.3f}".format))
        for name, row in ratios.iterrows()
    ]
    rows.append(("Geometric mean", "", np.exp(np.log(ratios).mean()).map("{:.3f}".format)))
    rows.append(("Median", "", ratios.median().map("{:.3f}".format)))
    rows.append((f"Tables won, of {len(ratios)}", "", (ratios < 1).sum().map(str)))
    for name, loss, cells in rows:
        print(f"| {name} | {loss} |", " | ".join(cells), "|")
    totals = measured.groupby("peer")["cpu_s"].sum()
    print(f"\nCPU time: snugfit took {totals['snugfit']:.0f} s.")
    for peer, total in totals.drop("snugfit").items():
        print(f"That is {totals['snugfit'] / total:.2f} times {peer}'s {total:.0f} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=SUITES, default="main")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--peers", nargs="*", default=["catboost", "realmlp", "linear"])
    parser.add_argument(
        "--stored", help="A CSV of losses from an earlier run, for peers not rerun."
    )
    parser.add_argument("--out", help="Write this run's losses and times to a CSV.")
    options = parser.parse_args()
    contests = [
        joblib.delayed(contest)(peer, name, table, seed)
        for seed in options.seeds
        for name, table in SUITES[options.suite].items()
        for peer in ("snugfit", *options.peers)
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
