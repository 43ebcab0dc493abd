"""What snugfit raises and warns, and the wording that its messages share."""

import re
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Protocol


class SnugfitError(ValueError):
    """A mistake that the user can mend. The message gives the rule, the value and the remedy."""


class SnugfitWarning(UserWarning):
    """Something in the data that the user should know about."""


class _Message(Protocol):
    @property
    def message(self) -> str: ...


def warn(notices: Iterable[_Message], depth: int = 1) -> None:
    """Raise each notice as a warning, at the user's line, which is `depth` calls above ours."""
    for notice in notices:
        warnings.warn(notice.message, SnugfitWarning, stacklevel=2 + depth)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(typed: str, known: Iterable[str]) -> str:
    """The remedy for a name that was not found: the nearest one, or else all of them."""
    by_folded = {name.casefold(): name for name in known}
    if nearest := get_close_matches(typed.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listing(by_folded.values(), most=20)}."


def counted(count: int, noun: str) -> str:
    """A number with its noun, such as `1 row` or `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot steer a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
