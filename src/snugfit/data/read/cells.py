"""A source's cells before they are typed, and finding its table among titles and totals."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise

import polars as pl

from snugfit.data.columns.values import BLANKS, SUBTOTAL, TOTAL
from snugfit.data.read.schema import Dialect
from snugfit.records import limits
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.summary import Notice

BLOCK_CELLS = 2_000_000
_FIRST_IS_SHORTER = 8
HEAD_ROWS = 100
"""The header is looked for in this many rows."""

_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
_VALUE = re.compile(r"\W*\d\S*( \S+){0,2}(?<![?:])")
"""A number with any unit, or a date. A question such as `1. How old are you?` is none."""
_MOST_SUBHEADERS = 3
_SURVEY_HEADER = re.compile(r'(?s)(.*\t)?\{"ImportId"|\t(.*\t)?(Open-Ended )?Response(\t|$)')
"""The last header row of Qualtrics, or of SurveyMonkey, with tabs between its cells."""
_SUBTOTAL_WORDS = ("subtotal", "sub-total", "sub total", "zwischensumme")
_LABEL_COLUMNS = 3


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a source, few enough to hold in memory as text."""

    frame: pl.DataFrame
    rows: pl.Series
    """Each row's number as the user sees it: in a file, the header and empty rows count."""
    positions: pl.Series
    """Each row's place among the source's data rows, counted from 0."""
    notices: tuple[Notice, ...] = ()

    @classmethod
    def at(cls, start: int, frame: pl.DataFrame, header_row: int = 0) -> "Block":
        """The block whose rows take the positions from `start` on."""
        positions = pl.int_range(start, start + frame.height, eager=True)
        return cls(frame, positions + header_row + 1, positions)

    def without_last(self) -> "Block":
        return Block(self.frame.head(-1), self.rows.head(-1), self.positions.head(-1), self.notices)

    def where(self, keep: pl.Series) -> "Block":
        if keep.all():
            return self
        return Block(
            self.frame.filter(keep),
            self.rows.filter(keep),
            self.positions.filter(keep),
            self.notices,
        )


@dataclass(frozen=True, kw_only=True)
class Cells:
    """An opened source: its column names, its rows in blocks, and how it was written."""

    source: str
    """Its name in messages, such as `sales.csv` or `a pandas frame`."""
    names: tuple[str, ...]
    blocks: Callable[[], Iterator[Block]]
    """Each call reads from the first row again. All blocks have the same names and dtypes."""
    decimals: set[int] = field(default_factory=set)
    """The places of the columns that a text file may parse as floats, which is quicker than text.
    The caller fills it in while reading. A block in which such a column has other cells is text."""
    reading: str = ""
    """How a file was read, in words for the report."""
    dialect: Dialect = field(default_factory=Dialect)
    typed_by_hand: bool = False
    """True for a text file or a sheet, where stray spaces and capitals are taken for typos."""
    positional: bool = False
    """True for an array, whose columns are known by their order, under made-up names."""
    unnamed: tuple[str, ...] = ()
    """The names that were made up for columns with a blank header."""
    categorical: tuple[str, ...] = ()
    """The columns that a frame's own dtypes call categories."""
    notices: tuple[Notice, ...] = ()

    def __post_init__(self) -> None:
        # polars would take such a name for a pattern, wherever the column went.
        if patterns := [name for name in self.names if name[:1] + name[-1:] == "^$"]:
            raise SnugfitError(
                f"A column's name cannot both start with ^ and end with $, and {self.source} "
                f"has {listing(patterns)}. Rename the column."
            )


def block_height(width: int, is_first: bool = False) -> int:
    """Rows per block: few enough to save memory, but enough to be worth a call per column.

    A text file's first block is kept short: its cells are all parsed as text, which is slow.
    """
    usual = BLOCK_CELLS // max(width, 1)
    return (
        max(usual // _FIRST_IS_SHORTER, 200) if is_first else max(usual, min(5 * usual, 2_000), 200)
    )


def check_size(rows: int, columns: int) -> None:
    limits.ROWS.check(rows)
    limits.COLUMNS.check(columns)
    limits.CELLS.check(rows * columns)


def check_distinct(names: Sequence[str], source: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise SnugfitError(
            f"Each column needs its own name, and {source} repeats {listing(repeated)}. "
            "Rename or remove the repeats."
        )


def free_name(name: str, taken: Sequence[str]) -> str:
    """`name`, with underscores added until it is none of the `taken` names."""
    while name in taken:
        name += "_"
    return name


@dataclass(frozen=True)
class Header:
    """The row of a file or sheet that holds the column names."""

    row: int
    """Counted from 1."""
    width: int
    """How many cells that row has, blank ones included."""
    places: dict[str, int]
    """Each column's place in a row. Places with neither a name nor values are left out."""
    unnamed: tuple[str, ...]


def folded(name: str) -> str:
    """A column name in a form that ignores case, spacing and underscores."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split())


def names_found(head: Sequence[Sequence[str]], expected: Sequence[str]) -> int:
    """How many of the `expected` names the best of these first rows holds."""
    return max(_matches(head, expected), default=0)


def find_header(
    head: Sequence[Sequence[str]], expected: Sequence[str], source: str, given: Sequence[str] = ()
) -> Header:
    """Find the header among the first rows: the one with the `expected` names, if any has them.

    With `given` names there is no header.
    """
    wide = _wide(head)
    if not any(wide):
        raise SnugfitError(f"{source} is empty. A table needs a header and some rows.")
    if given:
        check_distinct(given, "--names")
        if len(row := [*head[wide.index(True)]]) < len(given) or "".join(row[len(given) :]).strip():
            raise SnugfitError(
                f"--names needs a name for each of the {len(row):,} columns of {source}; "
                f"got {len(given):,}."
            )
        return Header(0, len(row), {name: place for place, name in enumerate(given)}, ())
    index = _header_index(head, expected, wide)
    if _lacks_header(head, index, expected):
        raise SnugfitError(
            f"{source} seems to have no header: its first row is {listing(head[index], 4)}. Add "
            "one, or name the columns in order with --names a,b,c."
        )
    limits.COLUMNS.check(len(head[index]))
    typed = [unicodedata.normalize("NFC", cell.strip()) for cell in head[index]]
    check_distinct([name for name in typed if name], source)
    places, unnamed = {}, []
    for place, name in enumerate(typed):
        if name:
            places[name] = place
        elif any(place < len(row) and row[place].strip() for row in head[index + 1 :]):
            unnamed.append(free_name(f"column {place + 1}", typed))
            places[unnamed[-1]] = place
    return Header(index + 1, len(typed), places, tuple(unnamed))


def _matches(head: Sequence[Sequence[str]], expected: Sequence[str]) -> list[int]:
    """How many expected names each row holds, down to the first wide row with all of them."""
    wanted = set(map(folded, expected))
    counts = []
    for row, wide in zip(head, _wide(head), strict=True):
        counts.append(len(wanted.intersection(map(folded, row))))
        if wide and counts[-1] == len(wanted):
            break
    return counts


def _wide(head: Sequence[Sequence[str]]) -> list[bool]:
    """For each row, whether it is *wide*: it fills most of the table's width, unlike a title."""
    filled = [len(row) - list(map(str.strip, row)).count("") for row in head]
    most = max(filled, default=0)
    return [count > most / 2 for count in filled]


def _header_index(head: Sequence[Sequence[str]], expected: Sequence[str], wide: list[bool]) -> int:
    """The first wide row with the most expected names."""
    first_wide = wide.index(True)
    matches = _matches(head, expected)
    most = max(matches)
    holders = [index for index, count in enumerate(matches) if count == most > 0]
    # A label such as "spam" can equal a name, so a row of data may hold it too.
    holders = [i for i in holders if i <= first_wide or most > 1 or not _is_data(head, i)]
    return min(holders, key=lambda index: not wide[index], default=first_wide)


def _lacks_header(head: Sequence[Sequence[str]], index: int, expected: Sequence[str]) -> bool:
    """Whether the likeliest header is a row of data: it has numbers, and its words recur below."""
    row, wanted = head[index], set(map(folded, expected))
    if not wanted or not any(_NUMBER.fullmatch(cell.strip()) for cell in row):
        return False
    named = [place for place, cell in enumerate(row) if folded(cell) in wanted]
    below = [other for other in head[index + 1 :] if len(other) == len(row) and other != row]
    if not named:  # Years and wavelengths are names too, but beside them stand other words.
        words = [at for at, cell in enumerate(row) if cell and not _NUMBER.fullmatch(cell.strip())]
        return all(any(other[at] == row[at] for other in below) for at in words)
    is_label = any(other[at] == row[at] for at in named for other in below)
    return is_label and not any(_NUMBER.fullmatch(row[at]) for at in named)


def _is_data(head: Sequence[Sequence[str]], index: int) -> bool:
    row = head[index]
    has_numbers = any(_NUMBER.fullmatch(cell.strip()) for cell in row)
    recurs = any(a == b != "" for r in head[index + 1 :] for a, b in zip(row, r, strict=False))
    return has_numbers or recurs


def body(blocks: Iterable[Block], every_row: bool) -> Iterator[Block]:
    """The rows below a header, without further headers or a text file's blank lines.

    Unless `every_row` is wanted, as in predicting, empty rows and rows of totals are left out too.
    """
    last, position = None, -1
    for block, following in pairwise(chain(blocks, [None])):
        assert block
        if not block.frame.height:
            continue
        # A blank line takes no position of its own.
        kept = block.positions > block.positions.shift(fill_value=position)
        kept, position = kept if every_row else _filled(block.frame), block.positions[-1]
        if block.frame.width == 1:
            # Between the values of a lone column, an empty row is a blank value.
            kept = kept.cast(pl.Int8).cum_max(reverse=True).cast(pl.Boolean) | bool(following)
        if kept.any():
            block = block.where(kept) if last else _without_subheaders(block.where(kept))
            if last:
                yield last
            last = block if every_row else _without_subtotals(block, last)
    if last:
        yield last if every_row or not last.frame.height else _without_totals(last)


def _left_out(block: Block, places: list[int], kind: str, why: str) -> Block:
    rows = block.rows.gather(places).to_list()
    message = f"Left out row{'s' * (len(rows) > 1)} {listing(rows, 5)}, {why}."
    kept = block.where(~block.rows.is_in(rows))
    return replace(kept, notices=(*block.notices, Notice(kind, message)))


def _without_subheaders(block: Block) -> Block:
    """Drop the first rows if they go on with the header: units, or a survey's questions."""
    top = block.frame.head(2 * _MOST_SUBHEADERS + 2).rows()
    rows = [["" if cell is None else str(cell).strip() for cell in row] for row in top]
    for count in range(min(_MOST_SUBHEADERS, len(rows)), 0, -1):
        words = [_heading(row, rows[count:]) for row in rows[:count]]
        if all(words) or _SURVEY_HEADER.match("\t".join(rows[count - 1])):
            example = words[0] or max(rows[0], key=len)
            why = f"as part of the header, with cells such as {example[:60]!r}"
            return _left_out(block, list(range(count)), "units", why)
    return block


def _heading(row: list[str], below: list[list[str]]) -> str:
    """A word that shows the row to be a header: it has no values, but words above such columns."""
    if len(below) < 2 or any(map(_VALUE.fullmatch, row)):
        return ""
    words = [
        cell
        for cell, *under in zip(row, *below, strict=True)
        if cell and cell.lower() not in BLANKS
        if len(filled := [one for one in under if one and one.lower() not in BLANKS]) > 1
        and all(map(_VALUE.fullmatch, filled))
    ]
    is_alone = len(words) == len(row) - row.count("") == 1 < len(row)
    return words[0] if len(words) > 1 or is_alone else ""


def _without_subtotals(block: Block, before: Block | None) -> Block:
    """Drop the rows labelled `Subtotal`, or `East Total` just below a row that holds `East`."""
    places = []
    for column in block.frame.get_columns()[:_LABEL_COLUMNS]:
        for at in column.str.contains(SUBTOTAL).arg_true() if column.dtype == pl.String else ():
            above = block.frame[at - 1] if at or not before else before.frame[-1:]
            cells = {folded(str(cell)) for row in above.rows() for cell in row}
            rest = folded(re.sub(SUBTOTAL, "", column[at]).strip(" :-"))
            if (rest and rest in cells) or folded(column[at]).rstrip(":") in _SUBTOTAL_WORDS:
                places.append(at)
    return _left_out(block, sorted(set(places)), "totals", "as subtotals") if places else block


def _filled(frame: pl.DataFrame) -> pl.Series:
    filled = pl.repeat(False, frame.height, eager=True)
    for column in frame:
        text = column.dtype == pl.String
        filled |= (column.str.strip_chars().replace("", None) if text else column).is_not_null()
        if filled.all():
            break
    return filled


def _without_totals(block: Block) -> Block:
    """Drop the last row if it starts with a word such as `Total` that is not an ordinary value."""
    cells = block.frame.row(-1)
    place = next(
        place for place, cell in enumerate(cells) if cell is not None and str(cell).strip()
    )
    word = cells[place]
    if not (isinstance(word, str) and re.match(TOTAL, word.strip())):
        return block
    if block.frame.height == 1 or (block.frame.to_series(place) == word).sum() > 1:
        return block
    if any(isinstance(cell, str) and cell.strip().isalpha() for cell in cells[place + 1 :]):
        return block
    message = f"Row {block.rows[-1]} starts with {word!r}, so it was left out as a row of totals."
    return replace(block.without_last(), notices=(*block.notices, Notice("totals", message)))
