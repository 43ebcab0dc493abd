"""Made-up tables of any shape, for timing. The target `y` follows a few of the columns."""

import numpy as np
import polars as pl

SHAPES = {
    "150 rows": {"rows": 150, "numbers": 8, "categories": 2},
    "5,000 rows": {"rows": 5_000, "numbers": 15, "categories": 5, "classes": 0},
    "5,000 columns": {"rows": 1_000, "numbers": 5_000, "categories": 0},
    "100,000 values": {"rows": 300_000, "numbers": 5, "categories": 1, "values": 100_000},
    "a text column": {"rows": 10_000, "numbers": 3, "categories": 1, "words": 30},
    "200 classes": {"rows": 10_000, "numbers": 15, "categories": 1, "classes": 200},
    "a million rows": {"rows": 1_000_000},
}


def table(rows, numbers=44, categories=5, values=0, words=0, classes=2):
    """`values` adds a category with so many, and `words` a text. No `classes` is a regression."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(numbers, rows)).round(4)
    codes = generator.integers(0, 8, (categories, rows))
    signal = X[0] * X[1] + np.sin(2 * X[2]) + (codes[:1] == 3).sum(axis=0)
    if classes > 2:
        centres = generator.normal(size=(classes, numbers))
        y = (centres @ X + generator.gumbel(size=(classes, rows))).argmax(axis=0)
    X[3::11][generator.random(X[3::11].shape) < 0.05] = np.nan
    columns = {f"number_{at}": column for at, column in enumerate(X)}
    columns |= {f"kind_{at}": np.array(list("abcdefgh"))[column] for at, column in enumerate(codes)}
    if values:
        shops = generator.integers(values, size=rows)
        columns["shop"] = np.char.add("shop", shops.astype(str))
        signal += generator.normal(size=values)[shops]
    if words:
        letters = generator.choice(list("abcdefghiklmnoprstu"), (5_000, 7))
        drawn = (5_000 ** generator.random((rows, words))).astype(int)
        columns["comment"] = list(map(" ".join, letters.view("U7")[drawn, 0]))
        signal += generator.normal(0, 0.3, 5_000)[drawn].sum(axis=1)
    signal += generator.logistic(size=rows)
    if classes > 2:
        columns["y"] = np.char.add("class ", y.astype(str))
    else:
        columns["y"] = np.where(signal > np.median(signal), "good", "bad") if classes else signal
    return pl.DataFrame(columns).fill_nan(None)
