"""Free text as a bag of n-grams: its words, its pairs of words, and the letters within its words.

A sparse matrix is a bag too. It travels through a table as text, such as `3:0.5 17:2`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import polars as pl

from snugfit.records.arrays import Floats, Ints

MOST_NGRAMS = 60_000
_LETTERS = (3, 4, 5)
_PIECE = "#"
"""Starts a run of letters, to tell it from a whole word."""
_LONGEST_WORD = 40
_ROWS_TO_LEARN_FROM = 50_000
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Chinese characters.
_MARKS = r"\u0300-\u036f\u0900-\u0dff"  # Accents and Indic vowel signs, which `\w` leaves out.
_WORD = re.compile(rf"[{_UNSPACED}!?]|(?:[^\W{_UNSPACED}]+|[{_MARKS}])+")


def words_per_cell(texts: pl.Series) -> float:
    """On average. In a script without spaces, such as Chinese, each character counts."""
    return float(np.mean([len(_words(text)) for text in texts.drop_nulls().head(1_000)]))


def vocabulary(texts: pl.Series) -> tuple[str, ...]:
    """The commonest n-grams among those that several texts hold, sorted."""
    sample = texts.sample(min(len(texts), _ROWS_TO_LEARN_FROM), seed=0)
    counts = Counter(chain.from_iterable(set(_terms(text)) for text in sample))
    for term, count in list(counts.items()):
        for piece in _pieces(term):
            counts[piece] += count
    ranked = sorted((-count, gram) for gram, count in counts.items() if count > 1)
    return tuple(sorted(gram for _, gram in ranked[:MOST_NGRAMS]))


def count_ngrams(texts: Iterable[str | None], places: Mapping[str, int]) -> Any:
    """A `[rows, len(places)]` `csr_array`: 1 plus the logarithm of each listed n-gram's count."""
    # Each distinct word is cut into pieces once, however often it comes.
    distinct: dict[str, int] = {}
    rows = [[distinct.setdefault(term, len(distinct)) for term in _terms(text)] for text in texts]
    grams = [
        [places[gram] for gram in (term, *_pieces(term)) if gram in places] for term in distinct
    ]
    counts = _ones(rows, len(distinct)) @ _ones(grams, len(places))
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
    cells = texts.fill_null("0:0").str.split(" ")
    columns, values = cells.explode().str.split_exact(":", 1).struct.unnest()
    numbers = np.nan_to_num(values.cast(pl.Float32).to_numpy(), posinf=0, neginf=0)
    return _bag(cells.list.len().to_numpy(), columns.cast(pl.Int32).to_numpy(), numbers, width)


def _words(text: str | None) -> list[str]:
    return _WORD.findall(text.lower()) if text else []


def _terms(text: str | None) -> list[str]:
    """Each word, and each two words that follow each other."""
    words = _words(text)
    return [*words, *map(" ".join, pairwise(words))]


def _pieces(term: str) -> list[str]:
    """The runs of letters in a single word."""
    if " " in term or len(term) > _LONGEST_WORD:
        return []
    edged = f" {term} "
    return [_PIECE + edged[at : at + n] for n in _LETTERS for at in range(len(edged) + 1 - n)]


def _ones(rows: Sequence[Sequence[int]], width: int) -> Any:
    columns = np.fromiter(chain.from_iterable(rows), np.int32)
    return _bag(np.array([len(row) for row in rows]), columns, np.ones(len(columns)), width)


def _bag(lengths: Ints, columns: Ints, values: Floats, width: int) -> Any:
    from scipy.sparse import csr_array  # Slow to import, and a model without text needs none.

    starts = np.concatenate([[0], np.cumsum(lengths)], dtype=np.int64)
    return csr_array((values, columns.copy(), starts), (len(lengths), width), np.float32)
