"""Checks the study's advice against the truth: the same recipes' loss on rows that it never saw.

    python benchmarks/advice.py [TABLE ...] [--seeds 0 1 2] [--rows 1000] [--folds 5]

Each default study gets some rows of a table, and 4,000 other rows are the truth. Every run of its
sweeps is trained on the study's folds from four new seeds, and scored on those rows.
"""

import argparse
import time
import warnings

import joblib
import numpy as np
import pandas as pd
from real_tables import SUITES

import snugfit

TABLES = {name: table for suite in SUITES.values() for name, table in suite.items()}
NOISE = {"noise-classes": True, "noise-number": False}
TRUTH_ROWS, TRUTH_SEEDS, CURE = 4_000, 4, 0.03
SWEPT = ("l2", "weight_decay", "dropout", "patience")


def draw(name, rows, seed):
    """The study's rows, the truth's rows, and the task. The target is `y`."""
    generator, size = np.random.default_rng(seed), rows + TRUTH_ROWS
    if name in NOISE:
        X, has_classes = pd.DataFrame(generator.normal(size=(size, 10))), NOISE[name]
        y = generator.random(size) < 0.3 if has_classes else generator.normal(size=size)
    else:
        (X, y), has_classes = TABLES[name].load(), TABLES[name].has_classes
    table = X.rename(columns="x_{}".format).assign(y=y)
    table = table.iloc[generator.permutation(len(table))[:size]]
    return table[:rows], table[rows:], "classification" if has_classes else "regression"


def true_losses(study, recipes, given, fresh, options):
    """Each recipe's mean loss on the fresh rows, over the folds and the seeds."""
    classes, losses = study.model.classes, {recipe: [] for recipe in recipes}
    fresh = fresh[fresh["y"].isin(classes)] if classes else fresh
    y = np.array([classes.index(label) for label in fresh["y"]]) if classes else fresh["y"].values
    for at, fold in enumerate(snugfit.encode(given, "y", **options)):
        X = fold.transform(fresh)
        for seed in range(at * TRUTH_SEEDS, (at + 1) * TRUTH_SEEDS):
            data = fold.train, fold.validation
            for run in snugfit.train(recipes, *data, task=options["task"], seed=seed, jobs=1):
                predicted = run.predict(X)
                if not classes:
                    rows = (predicted * fold.scale + fold.centre - y) ** 2
                elif predicted.ndim == 1:
                    rows = -np.log(np.where(y, predicted, 1 - predicted).clip(1e-7))
                else:
                    rows = -np.log(predicted[np.arange(len(y)), y].clip(1e-7))
                losses[run.recipe].append(rows.mean())
    return {recipe: np.mean(each) for recipe, each in losses.items()}


def trial(name, rows, folds, seed):
    warnings.simplefilter("ignore", snugfit.SnugfitWarning)
    given, fresh, task = draw(name, rows, seed)
    options, start = {"task": task, "folds": folds, "seed": seed}, time.process_time()
    study = snugfit.fit(given, "y", jobs=1, progress=False, **options)
    seconds, record = time.process_time() - start, study.record
    advice = record.recommendation
    recipes = [
        run.recipe
        for run in record.runs
        if run.encoding == "plain" and run.recipe.without(SWEPT) == record.base
    ]
    losses = true_losses(study, recipes, given, fresh, options)
    control = next(losses[one] for one in recipes if one.regularizers == ("patience",))
    low, high = (end / advice.reference for end in (advice.change.low, advice.change.high))
    return {
        "table": name,
        "seed": seed,
        "claims": advice.finding == "helped",
        "estimate": advice.change.estimate / advice.reference,
        "low": low,
        "high": high,
        "truth": losses[advice.recipe] / control - 1,
        "best": np.nanmin(list(losses.values())) / control - 1,
        "repeats": advice.repeats,
        "seconds": seconds,
    }


def figures(found):
    cures, claims = found[found.best <= -CURE], found[found.claims]
    return {
        "Studies": len(found),
        "Cures named": f"{cures.claims.sum()} of {len(cures)}",
        "False claims": f"{(claims.truth >= 0).sum()} of {len(claims)}",
        "Interval covers": f"{found.truth.between(found.low, found.high).mean():.0%}",
        "Behind the best": f"{(found.truth - found.best).mean():.2%}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*SUITES["work"], *NOISE])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rows", type=int, default=1_000)
    parser.add_argument("--folds", type=int)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    trials = (
        joblib.delayed(trial)(name, options.rows, options.folds, seed)
        for seed in options.seeds
        for name in options.tables
    )
    found = pd.DataFrame(joblib.Parallel(options.jobs)(trials))
    print(found.to_string(index=False, float_format="{:.4f}".format), end="\n\n")
    kinds = found.groupby(np.where(found.table.isin(list(NOISE)), "noise", "real"))
    print(pd.DataFrame({kind: figures(part) for kind, part in kinds}).T.to_string())


if __name__ == "__main__":
    main()
