"""Rows that are exact copies of each other, which must not fall on both sides of a split."""

import numpy as np
import polars as pl

from snugfit.records.arrays import Ints

_COLUMNS_TO_SHUFFLE = 64


def copy_groups(frame: pl.DataFrame, seed: int) -> Ints | None:
    """For each row, the first row with the same values; `None` if there are no true copies.

    In a table of a few coarse columns, rows match by coincidence, and are separate observations
    all the same. Shuffling each column by itself shows how many matches coincidence gives.
    """
    _, first, inverse = np.unique(frame.hash_rows(), return_index=True, return_inverse=True)
    copies = frame.height - len(first)
    if not copies:
        return None
    generator = np.random.default_rng(seed)
    columns = frame.get_columns()[-_COLUMNS_TO_SHUFFLE:]
    shuffled = pl.DataFrame([column[generator.permutation(frame.height)] for column in columns])
    by_coincidence = frame.height - shuffled.hash_rows().n_unique()
    return first[inverse] if copies > 10 * by_coincidence else None
