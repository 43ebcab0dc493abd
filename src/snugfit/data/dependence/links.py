"""Values as codes, pairs of related rows, and the groups that such pairs form."""

import numpy as np
import polars as pl

from snugfit.records.arrays import Ints


def value_codes(frame: pl.DataFrame) -> Ints:
    """`[rows, columns]`: each value's rank among its column's distinct values; a blank is 0."""
    codes = frame.select(pl.all().rank("dense").fill_null(0)).to_numpy()
    return codes.reshape(frame.height, frame.width)


def same_value(values: Ints) -> Ints:
    """`[2, pairs]`: each row with the next one that has its value. The value 0 links no rows."""
    order = np.argsort(values, kind="stable")
    pairs = np.array([order[:-1], order[1:]])
    return pairs[:, np.equal(*values[pairs]) & (values[pairs[0]] > 0)]


def linked(rows: int, *links: Ints) -> Ints:
    """A number for each row, shared by the rows that the `[2, pairs]` of `links` connect."""
    pairs = np.hstack(links)
    if not pairs.size:
        return np.arange(rows)
    from scipy.sparse import coo_array, csgraph  # Slow to import, and most tables need none.

    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (rows, rows))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.int64)
