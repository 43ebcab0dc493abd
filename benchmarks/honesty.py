"""Checks by simulation that a study's claims hold as often as they say.

    python benchmarks/honesty.py [--seeds 200] [--effort normal]

Each seed draws 300 rows of 10 normal columns, runs the default search on them, and scores the
result on 10,000 fresh rows. The labels are coin flips, or follow a signal that allows an AUC of
0.75.
"""

import argparse
import warnings
from dataclasses import replace

import joblib
import numpy as np
from scipy import stats

import snugfit

ROWS, COLUMNS, FRESH_ROWS, AUC = 300, 10, 10_000, 0.75


def draw(generator, rows, signal):
    """Two normal clouds whose centres are apart along the first three columns."""
    X, y = generator.normal(size=(rows, COLUMNS)), generator.integers(0, 2, rows)
    X[:, :3] += signal * y[:, None] * stats.norm.ppf(AUC) * np.sqrt(2 / 3)
    return X, y


def log_loss(probabilities, y):
    return -np.log(probabilities[np.arange(len(y)), y]).mean()


def fold_models(study):
    """The chosen blend as each fold trained it, which is what validation rows can judge."""
    ensemble, folds = study.model.ensemble, len(study.record.split.train_rows)
    for fold in range(folds):
        own = np.array_split(ensemble.members, folds)[fold]
        members = [replace(member, share=member.share * folds) for member in own]
        yield replace(study.model, ensemble=replace(ensemble, members=members))


def trial(seed, signal, effort):
    warnings.simplefilter("ignore", snugfit.SnugfitWarning)
    generator = np.random.default_rng([seed, signal])
    data, (X, y) = draw(generator, ROWS, signal), draw(generator, FRESH_ROWS, signal)
    study = snugfit.fit(data, seed=seed, effort=effort, jobs=1, progress=False)
    study.test()
    record, fresh = study.record, log_loss(study.model.predict_proba(X), y)
    by_fold = np.mean([log_loss(model.predict_proba(X), y) for model in fold_models(study)])
    validation, test = record.chosen.validation_loss, record.test.interval
    constant = log_loss(study.model.ensemble.constant.repeat(len(y), axis=0), y)
    return {
        "beats_constant": record.beats_constant,
        "Validation interval covers the fold models' fresh loss": validation.low
        <= by_fold
        <= validation.high,
        "Validation interval covers the returned model's": validation.low
        <= fresh
        <= validation.high,
        "Test interval covers the returned model's": test.low <= fresh <= test.high,
        "Returned model's fresh loss over the constant guess's": fresh / constant,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--effort", default="normal")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    noise, signal = (
        joblib.Parallel(-1)(joblib.delayed(trial)(seed, planted, options.effort) for seed in seeds)
        for planted in (0, 1)
    )
    print(f"| Over {options.seeds} seeds | Noise | AUC {AUC} |\n|---|--:|--:|")
    for name in noise[0]:
        means = (np.mean([result[name] for result in results]) for results in (noise, signal))
        print(f"| {name} |", " | ".join(f"{mean:.1%}" for mean in means), "|")


if __name__ == "__main__":
    main()
