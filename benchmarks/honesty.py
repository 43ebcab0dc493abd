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
from scipy import stats

import snugfit

ROWS, COLUMNS, FRESH_ROWS, AUC = 300, 10, 10_000, 0.75


def clouds(generator, rows, signal, share=0.5):
    """Two normal clouds whose centres are apart along the first three columns."""
    X, y = generator.normal(size=(rows, COLUMNS)), generator.random(rows) < share
    X[:, :3] += signal * y[:, None] * stats.norm.ppf(AUC) * np.sqrt(2 / 3)
    return pl.DataFrame(X.round(3), orient="row").with_columns(y=y)


def independent(generator, signal):
    return clouds(generator, ROWS, signal), clouds(generator, FRESH_ROWS, signal)


def rare_class(generator, signal):
    """Of 1,500 rows, 2% are of one class."""
    return clouds(generator, 1_500, signal, 0.02), clouds(generator, 5 * FRESH_ROWS, signal, 0.02)


def entities_with_key(generator, signal):
    """100 entities with 1 to 7 rows each. Half of the columns change from row to row."""

    def visits(entities, first):
        table = clouds(generator, entities, signal)
        table = table.with_columns(policy=pl.format("P{}", first + pl.int_range(entities)))
        table = table[generator.permutation(np.arange(entities).repeat(repeats(entities)))]
        changing = table.columns[COLUMNS // 2 : COLUMNS]
        return table.with_columns(**{n: generator.normal(size=len(table)) for n in changing})

    def repeats(entities):
        return generator.integers(1, 8, entities)

    return visits(100, 0), visits(FRESH_ROWS // 2, 100)


def entities_without_key(generator, signal):
    return tuple(table.drop("policy") for table in entities_with_key(generator, signal))


def near_copies(generator, signal):
    """Half of the rows come again, with one of their columns drawn anew."""
    table, fresh = independent(generator, signal)
    again = table.drop("y")[: ROWS // 2].to_numpy(writable=True)
    edited = generator.integers(3, COLUMNS, len(again))
    again[np.arange(len(again)), edited] = generator.normal(size=len(again)).round(3)
    copies = pl.DataFrame(again, orient="row").with_columns(table["y"][: len(again)])
    table = pl.concat([table, copies])
    return table[generator.permutation(len(table))], fresh


def drift(generator, signal):
    """A number whose level is drawn anew every ten days. The days after 400 are the new rows."""
    return _over_time(generator, signal, generator.normal(0, 1.5, 80).repeat(10))


def random_walk(generator, signal):
    """Its last level is a real guide to the next days, so skill here is no false claim."""
    return _over_time(generator, signal, generator.normal(0, 0.3, 480).cumsum())


def _over_time(generator, signal, level):
    table = clouds(generator, len(level), signal)
    table = table.with_columns(
        date=np.datetime64("2024-01-01") + np.arange(len(table)),
        y=level + 2.0 * table["y"].to_numpy(),
    )
    return table[:400], table[400:]


KINDS = {
    kind.__name__: kind
    for kind in (
        independent,
        entities_with_key,
        entities_without_key,
        near_copies,
        rare_class,
        drift,
        random_walk,
    )
}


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
