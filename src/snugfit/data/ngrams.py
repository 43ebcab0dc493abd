"""Free text as a bag of n-grams: its words, its pairs of words, and the letters within its words.

A sparse matrix is a bag too. It travels through a table as text, such as `3:0.5 17:2`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from snugfit.records.arrays import Floats

MOST_NGRAMS = 60_000
_LETTERS = (3, 4, 5)
_PIECE = "#"
"""Starts a run of letters, to tell it from a whole word."""
_LONGEST_WORD = 40
_ROWS_TO_LEARN_FROM = 50_000


def words_per_cell(texts: pl.Series) -> float:
    """On average. In a script without spaces, such as Chinese, each character counts."""
    return float(np.mean(_words(texts.drop_nulls().head(1_000)).list.len().to_numpy()))


def vocabulary(texts: pl.Series) -> tuple[str, ...]:
    """The commonest n-grams among those that several texts hold, sorted."""
    terms = _terms(texts.sample(min(len(texts), _ROWS_TO_LEARN_FROM), seed=0)).unique()
    counts = terms.group_by("term").len()
    pieces = (
        _pieces(counts["term"]).join(counts, on="term").group_by(term="gram").agg(pl.sum("len"))
    )
    listed = pl.concat([counts, pieces]).filter(pl.col("len") > 1)
    commonest = listed.sort("len", "term", descending=[True, False]).head(MOST_NGRAMS)
    return tuple(commonest["term"].sort())


def count_ngrams(texts: pl.Series, listed: Sequence[str]) -> Any:
    """A `[rows, len(listed)]` `csr_array`: 1 plus the logarithm of each n-gram's count."""
    terms = _terms(texts)
    distinct = terms.select(pl.col("term").unique().sort()).with_row_index("place")
    terms = terms.join(distinct, on="term")
    known = pl.DataFrame({"gram": pl.Series(listed, dtype=pl.String)}).with_row_index("column")
    # Each distinct word is cut into pieces once, however often it comes.
    grams = pl.concat([distinct.select("term", gram="term"), _pieces(distinct["term"])])
    grams = grams.join(known, on="gram").join(distinct, on="term")
    counts = _bag(terms["row"], terms["place"], (len(texts), len(distinct))) @ _bag(
        grams["place"], grams["column"], (len(distinct), len(known))
    )
    counts.sort_indices()
    counts.data = 1 + np.log(counts.data)
    return counts


def sparse_as_text(matrix: Any) -> pl.Series:
    """Each row of a SciPy sparse matrix, spelled out."""
    entries = matrix.tocsr().tocoo()
    cells = pl.DataFrame({"row": entries.row, "column": entries.col, "value": entries.data * 1.0})
    spelled = cells.group_by("row").agg(pl.format("{}:{}", "column", "value").str.join(" "))
    rows = pl.repeat("0:0", matrix.shape[0], eager=True)
    return rows.scatter(spelled["row"], spelled["column"])


def sparse_from_text(texts: pl.Series, width: int) -> Any:
    """The reverse of `sparse_as_text`. NaN and infinity become 0."""
    cells = texts.str.split(" ").to_frame("cell").with_row_index("row").explode("cell").drop_nulls()
    columns, values = cells["cell"].str.split_exact(":", 1).struct.unnest()
    numbers = np.nan_to_num(values.cast(pl.Float32).to_numpy(), posinf=0, neginf=0)
    return _bag(cells["row"], columns.cast(pl.Int64), (len(texts), width), numbers)


def _words(texts: pl.Series) -> pl.Series:
    unspaced = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
    return texts.str.to_lowercase().str.extract_all(rf"[{unspaced}]|[\w&&[^{unspaced}]]+|[!?]")


def _terms(texts: pl.Series) -> pl.DataFrame:
    """A `row` and a `term` for each word, and for each two words that follow each other."""
    words = _words(texts).to_frame("term").with_row_index("row").explode("term").drop_nulls()
    pairs = words.select(
        "row", term=pl.col("term") + " " + pl.col("term").shift(-1), ends=pl.col("row").shift(-1)
    )
    return pl.concat([words, pairs.filter(pl.col("row") == pl.col("ends")).drop("ends")])


def _pieces(terms: pl.Series) -> pl.DataFrame:
    """A `term` and a `gram` for each run of letters in the single words among `terms`."""
    letters, edged = pl.col("term").str.len_chars().cast(pl.Int64), " " + pl.col("term") + " "
    words = terms.to_frame("term").filter(~terms.str.contains(" "), letters <= _LONGEST_WORD)
    return pl.concat(
        words.with_columns(start=pl.int_ranges(letters + 3 - length))
        .explode("start")
        .drop_nulls()
        .select("term", gram=_PIECE + edged.str.slice("start", length))
        for length in _LETTERS
    )


def _bag(
    rows: pl.Series, columns: pl.Series, shape: tuple[int, int], values: Floats | None = None
) -> Any:
    from scipy.sparse import csr_array  # Slow to import, and a model without text needs none.

    places = tuple(part.cast(pl.Int32).to_numpy() for part in (rows, columns))
    return csr_array((np.ones(len(rows)) if values is None else values, places), shape, np.float32)
