"""The coverage and width of 90% prediction intervals, beside CatBoost's quantile models.

    python benchmarks/intervals.py [--seeds 0]

On the 70/30 splits of `accuracy.py`. CatBoost's 5% and 95% models are moved apart until they cover
as many of the test rows as snugfit's intervals do, which snugfit never sees.
"""

import argparse

import joblib
import numpy as np
import pandas as pd
from accuracy_peers import text_columns, without_blank_text
from catboost import CatBoostRegressor
from real_tables import SUITES
from sklearn.model_selection import train_test_split

from snugfit import SnugRegressor


def catboost_bounds(X, y, X_test):
    settings = {"cat_features": text_columns(X), "thread_count": 1, "allow_writing_files": False}
    return [
        CatBoostRegressor(loss_function=f"Quantile:alpha={alpha}", verbose=0, **settings)
        .fit(without_blank_text(X), y)
        .predict(without_blank_text(X_test))
        for alpha in (0.05, 0.95)
    ]


def contest(name, table, seed):
    X, X_test, y, y_test = train_test_split(*table.load(), test_size=0.3, random_state=seed)
    low, high = SnugRegressor().fit(X, y).study_.model.predict_interval(X_test).T
    coverage = np.mean((low <= y_test) & (y_test <= high))
    under, over = catboost_bounds(X, y, X_test)
    margin = np.quantile(np.maximum(under - y_test, y_test - over), coverage)
    ratio = np.mean(high - low) / np.mean(np.maximum(over - under + 2 * margin, 0))
    return {"Table": name, "Coverage": coverage, "Width": ratio}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    tables = {n: t for n, t in (SUITES["work"] | SUITES["small"]).items() if not t.has_classes}
    contests = [
        joblib.delayed(contest)(name, table, seed)
        for seed in parser.parse_args().seeds
        for name, table in tables.items()
    ]
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        found = pd.DataFrame(joblib.Parallel(-1)(contests)).groupby("Table", sort=False).mean()
    found.loc["Mean"] = found.mean()
    print("| Table | Coverage | Width over CatBoost's |\n|---|--:|--:|")
    for name, (coverage, width) in found.iterrows():
        print(f"| {name} | {coverage:.1%} | {width:.2f} |")


if __name__ == "__main__":
    main()
