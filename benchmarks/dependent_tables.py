"""Made-up tables whose rows depend on each other, each with rows that are truly new.

The target `y` is noise for the new rows or, with `signal`, follows the first three columns.
"""

import numpy as np
import polars as pl
from scipy import stats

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


def unix_seconds(generator, signal):
    """As `drift`, in no order, and with the time as a number."""
    table, fresh = (
        part.with_columns(timestamp=pl.col("date").dt.epoch("s")).drop("date")
        for part in drift(generator, signal)
    )
    return table[generator.permutation(len(table))], fresh


def years(generator, signal):
    """20 rows for each of 20 years, with a level for each year. Then come 20 more years."""
    table = clouds(generator, 800, signal)
    level = generator.normal(0, 1.5, 40).repeat(20)
    table = table.with_columns(
        year=1990 + pl.int_range(800) // 20, y=level + 2.0 * table["y"].to_numpy()
    )
    return table[:400], table[400:]


def quarters(generator, signal):
    """As `years`, with periods such as `2015Q1`."""
    count = pl.col("year") - 1990
    name = pl.format("{}Q{}", 2010 + count // 4, 1 + count % 4)
    return tuple(part.with_columns(period=name).drop("year") for part in years(generator, signal))


def overlapping_windows(generator, signal):
    """Moving averages of noise over 20 rows, with no time column."""

    def series(rows):
        noise = generator.normal(size=(rows + 19, COLUMNS + 1))
        means = np.lib.stride_tricks.sliding_window_view(noise, 20, axis=0).sum(axis=2) / 20**0.5
        X, y = means[:, 1:], means[:, 0] > 0
        X[:, :3] += signal * y[:, None] * stats.norm.ppf(AUC) * np.sqrt(2 / 3)
        return pl.DataFrame(X.round(3), orient="row").with_columns(y=y)

    return series(1_000), series(5 * FRESH_ROWS)


def repeated_measurements(generator, signal):
    """100 entities are measured four times each, with a little noise and no key."""

    def measured(entities):
        table = clouds(generator, entities, signal)
        table = table[generator.permutation(np.arange(entities).repeat(4))]
        noisy = table.drop("y").to_numpy() + generator.normal(0, 0.1, (len(table), COLUMNS))
        return pl.DataFrame(noisy.round(3), orient="row").with_columns(table["y"])

    return measured(100), measured(FRESH_ROWS // 2)


def similar_texts(generator, signal):
    """Texts of 25 words come three times each, with one word changed."""
    vocabulary = generator.choice(list("abcdefghiklmnoprstu"), (300, 5)).view("U5")[:, 0]

    def texts(count, copies):
        y = generator.random(count) < 0.5
        words = generator.integers(0, len(vocabulary), (count, 25))
        words[:, 0] = np.where(signal * (generator.random(count) < 0.3), y, words[:, 0])
        words, y = words.repeat(copies, axis=0), y.repeat(copies)
        changed = np.arange(len(words)), generator.integers(1, 25, len(words))
        words[changed] = generator.integers(0, len(vocabulary), len(words))
        table = pl.DataFrame({"text": list(map(" ".join, vocabulary[words])), "y": y})
        return table[generator.permutation(len(table))]

    return texts(120, 3), texts(FRESH_ROWS // 4, 1)


def rare_categories(generator, signal):
    """Independent rows with a category whose values come about twice each, and mean nothing."""
    return tuple(
        part.with_columns(
            shop=np.char.add("s", generator.integers(150, size=len(part)).astype(str))
        )
        for part in independent(generator, signal)
    )


KINDS = {
    kind.__name__: kind
    for kind in (
        independent,
        entities_with_key,
        entities_without_key,
        near_copies,
        repeated_measurements,
        similar_texts,
        overlapping_windows,
        rare_class,
        rare_categories,
        drift,
        unix_seconds,
        years,
        quarters,
        random_walk,
    )
}
