"""Regular expressions for all the spellings of a value, since an ONNX graph cannot tidy text.

Its one operator that changes case needs a locale, which a server may lack. The patterns keep to
what RE2 and Python read alike.
"""

import re
import sys
from functools import cache
from unicodedata import is_normalized, normalize

from snugfit.data.columns.values import PADDING, SPACES

MARGIN = f"[{PADDING}]*".replace("\0", r"\x00")
"""What may stand around a value."""
_FULL_WIDTH = {chr(code): chr(code + 0xFEE0) for code in range(0x21, 0x7F)}


def in_any_case(text: str) -> str:
    return "".join(_any_of({letter, letter.upper()}) for letter in text)


def of_value(text: str, digits: int, coded: bool) -> str:
    """The texts that `Category.cast` tidies into this one. The arguments are the category's."""
    if re.fullmatch("-?[0-9]+", text):
        zeros = len(text) - len(str(int(text))) if len(text) == digits and text[0] != "-" else 0
        return f"0{{0,{zeros}}}{text[zeros:]}(?:[.,]00?)?"
    if coded and re.fullmatch(r"-?[0-9]+\.[0-9]{1,2}", text):
        return text.replace(".", "[.,]")
    return "".join(_any_of({letter, normalize("NFD", letter)}) for letter in text)


def of_key(key: str, needs_stop: bool) -> str:
    """The texts that have this `spelling_key`, but for those that are `unforeseen`."""
    stop = _spellings(".") + "?" * (not needs_stop) if key[-1:].isalpha() else ""
    return "".join(map(_spellings, key.replace("i\u0307", "\u0130"))) + stop


@cache
def unforeseen() -> str:
    """Texts that may have a key whose pattern misses them: with ligatures or stacked accents."""
    foreseen = {*_FULL_WIDTH.values(), *SPACES}
    every = map(chr, range(sys.maxunicode + 1))
    odd = "".join(one for one in every if not is_normalized("NFKC", one) and one not in foreseen)
    return f"(?s).*(?:[{odd}\u1e9e]|[^ -~][\u0300-\u036f]).*"


@cache
def _spellings(letter: str) -> str:
    if letter == " ":
        return f"[{SPACES}]+"
    # The Greek final sigma has the same capital as the other sigma, and a sharp s has two letters.
    cases = {letter, letter.lower(), letter.upper() if len(letter.upper()) == 1 else letter}
    cases = {one for one in cases if one.lower() == letter.lower() or letter == "\u03c2"}
    forms = {form for one in cases for form in (normalize("NFD", one), _FULL_WIDTH.get(one, one))}
    return _any_of(cases | forms)


def _any_of(texts: set[str]) -> str:
    escaped = sorted(map(re.escape, texts))
    if len(texts) == 1:
        return escaped[0]
    return f"[{''.join(escaped)}]" if max(map(len, texts)) == 1 else f"(?:{'|'.join(escaped)})"
