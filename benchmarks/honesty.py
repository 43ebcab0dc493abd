"""Checks by simulation that a study's claims hold as often as they say.

    python benchmarks/honesty.py [KIND ...] [--seeds 100]

Each seed draws a table, runs the default study on it with no options, and scores the result on
rows that are truly new: of other entities, no copies, or later in time. The target is noise for
such rows, or follows a signal that allows an AUC of 0.75.
"""

import argparse
import warnings

import joblib
import numpy as np
import polars as pl
from dependent_tables import KINDS

import snugfit


def losses(predictions, y):
    if y.dtype == bool:
        return -np.log(predictions[np.arange(len(y)), y.astype(int)])
    return (predictions[:, 0] - y) ** 2


def trial(kind, signal, seed, effort):
    warnings.simplefilter("ignore", snugfit.SnugfitWarning)
    table, fresh = KINDS[kind](np.random.default_rng([seed, signal]), signal)
    study = snugfit.fit(table, "y", seed=seed, effort=effort, jobs=1, progress=False)
    study.test()
    model, record, y = study.model, study.record, fresh["y"].to_numpy()
    predicted = model.predict_proba(fresh) if model.classes else model.predict(fresh)[:, None]
    loss = losses(predicted, y).mean()
    constant = losses(model.ensemble.constant.repeat(len(y), axis=0), y).mean()

    def covers(interval):
        return (interval.low or -np.inf) <= loss <= (interval.high or np.inf)

    return {
        "Claims skill": record.beats_constant,
        "Claims it, and is no better on new rows": record.beats_constant and loss >= constant,
        "Validation interval covers": covers(record.chosen.validation_loss),
        "Test interval covers": covers(record.test.interval),
        "Loss on new rows, over the constant guess's": loss / constant,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--targets", nargs="+", default=["noise", "signal"])
    parser.add_argument("--effort", default="normal")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    cases = [(kind, target) for kind in options.kinds for target in options.targets]
    for at, (kind, target) in enumerate(cases):
        trials = (joblib.delayed(trial)(kind, target == "signal", s, options.effort) for s in seeds)
        means = pl.DataFrame(joblib.Parallel(-1)(trials)).mean()
        if not at:
            print("| Rows | Target |", " | ".join(means.columns), "|")
            print("|---|---" + "|--:" * means.width + "|")
        shares = " | ".join(f"{mean:.1%}" for mean in means.row(0))
        print(f"| {kind.replace('_', ' ')} | {target} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
