"""Free text as a bag of n-grams: its words, its pairs of words, and the letters in its words."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
import polars as pl
from msgspec.structs import replace

from snugfit.data.columns.base import Bag
from snugfit.data.columns.category import Category
from snugfit.data.columns.values import cell_text
from snugfit.records.errors import counted
from snugfit.records.inputs import csr_rows

MOST_NGRAMS = 60_000
_LETTERS = (3, 4, 5)
_PIECE = "#"
"""Starts a run of letters, to tell it from a whole word."""
_LONGEST_WORD = 40
_ROWS_TO_LEARN_FROM = 50_000
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Chinese characters.
_MARKS = r"\u0300-\u036f\u0900-\u0dff"  # Accents and Indic vowel signs, which `\w` leaves out.
_WORD = re.compile(rf"[{_UNSPACED}!?]|(?:[^\W{_UNSPACED}]+|[{_MARKS}])+")


class Text(Category, frozen=True):
    """It is read as a category is, and its bag has a column for each of `ngrams`."""

    kind = "text"
    is_listed = False
    is_bag = True

    ngrams: tuple[str, ...] = ()

    def fitted(self, values: pl.Series) -> Self:
        return replace(self, had_blanks=values.has_nulls(), ngrams=vocabulary(values))

    def unfitted(self) -> Self:
        return replace(super().unfitted(), ngrams=())

    def treatment(self) -> str:
        terms = counted(len(self.ngrams), "word and character n-gram")
        return f"{terms}, and their effect on the target"

    def bag(self, feature: int, values: pl.Series | Sequence[Any]) -> Bag:
        texts = list(values if isinstance(values, pl.Series) else map(cell_text, values))
        return Bag(feature, count_ngrams(texts, self._ngram_places), True, texts.count(None))

    @cached_property
    def _ngram_places(self) -> dict[str, int]:
        return {gram: at for at, gram in enumerate(self.ngrams)}


def is_free_text(texts: pl.Series) -> bool:
    """Whether its cells vary and have several words: three if most of them differ, or else six.

    In a script without spaces, such as Chinese, each character counts as a word.
    """
    distinct, filled = texts.drop_nulls().n_unique(), texts.count()
    if distinct <= max(20, 0.1 * filled):
        return False
    words = np.mean([len(_words(text)) for text in texts.drop_nulls().head(1_000)])
    return bool(words >= (3 if distinct > 0.5 * filled else 6))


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
    return csr_rows(np.fromiter(map(len, rows), int), columns, np.ones(len(columns)), width)
