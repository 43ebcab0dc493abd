"""Commands spelled so that they can be pasted into bash, zsh, cmd and PowerShell alike."""

import os
import re
import shlex
from collections.abc import Iterable

_BARE = re.compile(r"[\w+=:./-]+")
_ACTS_IN_DOUBLE_QUOTES = re.compile(r"""[$`"!\\\n]""")


def pasteable(words: Iterable[str]) -> str:
    """Join the words of a command, with quotes around those that need them."""
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if _BARE.fullmatch(word):
        return word
    # cmd knows double quotes alone, and on Windows a backslash is plain.
    if not _ACTS_IN_DOUBLE_QUOTES.search(word.replace(os.sep, "/")):
        return f'"{word}"'
    # No one form is safe in every shell, so this is for PowerShell, or else for bash.
    return "'{}'".format(word.replace("'", "''")) if os.name == "nt" else shlex.quote(word)
