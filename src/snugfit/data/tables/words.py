"""Text cells: blanks, truth values, and one spelling for each category."""

from collections.abc import Iterable

import polars as pl

NO_LABEL = (
    *("?", "n/a", "nan", "null", "<na>", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#name?"),
    *("#num!", "#null!"),
)
"""Blanks that nobody would choose as the name of a class."""
BLANK_OR_NAME = (
    *("none", "nil", "nat", "missing", "unknown", "(blank)", "(null)"),
    *("-", "--", "\u2013", "\u2014", ".", ".."),
)
"""Beside yes and no, these are a third answer."""
NOT_AVAILABLE = ("na", "n.a.")
BLANKS = (*NO_LABEL, *BLANK_OR_NAME, *NOT_AVAILABLE)
"""What stands for a blank among numbers or dates. Among text, these are text."""

TRUTH_WORDS = {"true": True, "false": False, "yes": True, "no": False}
TRUTH_MARKS = TRUTH_WORDS | {
    **dict.fromkeys(("t", "y", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("f", "n", "0", "0.0", "0,0"), False),
}
"""Accepted in a column that is known to hold truth values. Alone, F might be a sex or a grade."""

_PADDING = " \t\r\n\0\u00a0\u2009\u200b\u202f\u3000\ufeff"


def trimmed(values: pl.Series) -> pl.Series:
    """As text without surrounding space; null where nothing is left."""
    if values.dtype.is_float():
        values = values.fill_nan(None)
    return values.cast(pl.String).str.strip_chars(_PADDING).replace("", None)


def is_blank_word(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(BLANKS)


def parse_truths(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().replace_strict(
        TRUTH_MARKS, default=None, return_dtype=pl.Boolean
    )


def as_category(text: pl.Series) -> pl.Series:
    """One text for a value that sources store differently: 1 and 1.0, TRUE and true, accents."""
    text = text.str.normalize("NFC").str.replace(r"^(-?[0-9]+)[.,]00?$", "${1}")
    return text.str.replace("^(?:TRUE|True)$", "true").str.replace("^(?:FALSE|False)$", "false")


def spelling_key(text: pl.Series) -> pl.Series:
    """Equal for texts that differ only in case, spacing, letter width or a closing full stop."""
    lower = text.str.normalize("NFKC").str.to_lowercase().str.strip_chars()
    return lower.str.replace_all(r"\s+", " ").str.replace(r"(\p{L})\.$", "${1}")


def lookalikes(text: pl.Series) -> list[list[str]]:
    """Groups of values with one `spelling_key`, each with its usual spelling first."""
    return spellings_by(spelling_key(text), text)


def spellings_by(keys: pl.Series, text: pl.Series) -> list[list[str]]:
    """The texts of each key that has several: the commonest first, or else the shortest."""
    counts = pl.DataFrame({"key": keys, "text": text}).drop_nulls().group_by("key", "text").len()
    ranked = counts.filter(pl.col("key").is_duplicated()).sort(
        "len", pl.col("text").str.len_bytes(), "text", descending=[True, False, True]
    )
    return ranked.group_by("key", maintain_order=True).agg("text")["text"].to_list()


def is_slip(spellings: Iterable[str]) -> bool:
    """Whether lookalikes are one value. Case counts in short codes such as Aa and AA."""
    return any(len(text) > 2 or text.lower() in ("no", "ok") for text in spellings)


def slips(text: pl.Series) -> list[list[str]]:
    return [group for group in lookalikes(text) if is_slip(group)]


def respelt(text: pl.Series, spellings: tuple[str, ...]) -> pl.Series:
    """With each lookalike of one of `spellings` replaced by it."""
    usual = pl.Series(spellings, dtype=pl.String)
    found = spelling_key(text).replace_strict(spelling_key(usual), usual, default=None)
    return found.fill_null(text).alias(text.name)
