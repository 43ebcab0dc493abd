"""Turning the bytes of a table or a log into lines of text."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path

from snugfit.records.errors import SnugfitError

_SAMPLE_BYTES = 300_000
_WESTERN = "Windows-1252"
_CLEAR_LEAD, _DOUBTFUL_LEAD, _DOUBTFUL_WITH_SYMBOLS = 0.022, 0.01, 0.002
"""How far chardet's best score exceeds twice that of Windows-1252, as measured on names."""
_GARBLED = re.compile(r"(?i)[ðþý]|[a-zó][£¥ª³¹º¿¾]+[a-z]|(?:[ìù]|\bè)\w")
"""What Western text seldom has, and other Latin code pages show when they are read as Western."""


def detect_encoding(path: Path, usual: str = "") -> str:
    """The name of a text file's likeliest encoding. A file that is not text is refused.

    A few words cannot tell code pages apart, so the `usual` one is taken wherever it fits.
    Without one, a file whose code page is in doubt is refused.
    """
    import chardet

    sample, era = _sample(path), chardet.EncodingEra.MODERN_WEB
    guesses = chardet.detect_all(sample, True, encoding_era=era, prefer_superset=True)
    scores = {guess["encoding"]: guess["confidence"] for guess in guesses}
    best = likeliest = max(scores, key=scores.__getitem__)
    # chardet holds all encodings equally likely, and alone would read some Western files
    # as Czech or Thai.
    lead = scores[likeliest] - 2 * scores.get(_WESTERN, 0)
    is_western = _fits(sample, _WESTERN) and not _GARBLED.search(sample.decode(_WESTERN))
    if lead < _CLEAR_LEAD and is_western:
        best = _WESTERN
    if best is None or likeliest is None:
        raise _undecodable(path, "text")
    if usual and not any(map(is_unicode, (usual, best))) and _fits(sample, usual):
        return usual
    for word in sample.split(b",") if best != likeliest else ():
        western, other = (word.decode(name, "replace") for name in (best, likeliest))
        has_symbols = other.isalpha() and not western.isalpha()
        if western != other and lead > (_DOUBTFUL_WITH_SYMBOLS if has_symbols else _DOUBTFUL_LEAD):
            raise SnugfitError(
                f"The encoding of {path.name} is in doubt. Give --encoding {likeliest} if it has "
                f"{other!r}, or --encoding {best} if that is {western!r}, or save it as UTF-8."
            )
    return best.replace("utf", "UTF").removesuffix("-SIG")


def is_unicode(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith(("utf", "ascii"))


def byte_order_mark(path: Path, encoding: str) -> str:
    """The mark that the file starts with, if the encoding would not write it by itself."""
    with path.open(encoding=encoding) as file:
        return "\ufeff" if file.read(1) == "\ufeff" else ""


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """The file's lines. An empty file has one empty line."""
    try:
        with path.open(encoding=encoding) as file:
            # Python keeps the byte order mark as a character under names such as utf-8.
            yield file.readline().removeprefix("\ufeff")
            yield from file
    except LookupError:
        raise SnugfitError(
            f"--encoding takes a name such as utf-8, cp1250 or shift_jis; got {encoding!r}."
        ) from None
    except UnicodeError:
        raise _undecodable(path, f"{encoding} text") from None


def _fits(sample: bytes, encoding: str) -> bool:
    return "\ufffd" not in sample.decode(encoding, "replace")


def _sample(path: Path) -> bytes:
    """The bytes to detect from: each of the file's words that is not ASCII, once.

    chardet is made for prose, and weighs only the start of what it is given. In a table, numbers
    and repeated cells would drown the words that show the encoding, and those may come late.
    """
    with path.open(encoding="latin-1", newline="") as file:  # One character for each byte.
        text = file.readline() + file.readline()
        if "\0" in text:  # UTF-16 and binary files cannot be cut into words byte by byte.
            return (text + file.read(_SAMPLE_BYTES)).encode("latin-1")
        # Lines are read many at a time, since nearly all of most files is ASCII.
        while len(text) <= _SAMPLE_BYTES and (lines := file.read(_SAMPLE_BYTES) + file.readline()):
            if not lines.isascii():
                text += "".join(filterfalse(str.isascii, io.StringIO(lines, newline="")))
    words = dict.fromkeys(re.findall(r"[^\t\r\n\x1b ,;0-9]+", text))
    return ",".join(filterfalse(str.isascii, words)).encode("latin-1")


def _undecodable(path: Path, expected: str) -> SnugfitError:
    return SnugfitError(
        f"{path.name} is not {expected}. Save it as UTF-8 CSV, xlsx or Parquet, under that suffix, "
        "or give its encoding with --encoding (such as cp1250 or utf-16-le)."
    )
