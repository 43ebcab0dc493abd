"""Categories, and which of their spellings are one value."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, ClassVar, Self

import polars as pl
from msgspec.structs import replace

from snugfit.data.columns import patterns
from snugfit.data.columns.base import UNLISTED, Column
from snugfit.data.columns.boolean import TRUTH_MARKS
from snugfit.data.columns.profile import NUMBERS, TableProfile
from snugfit.data.columns.values import BLANKS, cell_text, is_blank_word, trimmed
from snugfit.records.errors import counted

if TYPE_CHECKING:
    from snugfit.data.tracing import Traced

FEW_VALUES = 12
"""A category with no more values than this is learned well enough from one-hot inputs."""
_WHOLE_AS_DECIMAL = r"^(-?[0-9]+)[.,]00?$"
_DECIMAL_COMMA = r"^(-?[0-9]+),([0-9]{1,2})$"


class Category(Column, frozen=True):
    """Its feature is the position of its value in `categories`, or else `UNLISTED`."""

    kind = "category"
    is_listed: ClassVar[bool] = True

    coded: bool = False
    """It is written in digits, so `NA` is a blank and not one of its values."""
    digits: int = 0
    """The fixed length of a code, to restore the leading zeros that a spreadsheet drops."""
    spellings: tuple[str, ...] = ()
    """The usual form of each value that was typed in several ways."""

    def styled(self, table: TableProfile) -> Self:
        cells = table.columns[self.name]
        coded = cells.dtype.is_numeric() or cells.holds_only(NUMBERS)
        is_fixed = coded and cells.has_codes and len(cells.lengths) == 1
        return replace(self, coded=coded, digits=min(cells.lengths) if is_fixed else 0)

    def restyled(self, table: TableProfile) -> Self:
        return self

    def cast(self, given: pl.Series) -> pl.Series:
        return _per_distinct(self._spelt)(given if given.dtype == pl.String else trimmed(given))

    def _spelt(self, given: pl.Series) -> pl.Series:
        text = as_category(trimmed(given))
        if self.coded:
            text = text.set(is_blank_word(text).fill_null(False), None)
            text = text.str.replace(_DECIMAL_COMMA, "${1}.${2}")
        if self.digits:
            text = text.str.zfill(self.digits).zip_with(text.str.contains("^[0-9]+$"), text)
        return respelt(text, self.spellings) if self.spellings else text

    def fitted(self, values: pl.Series) -> Self:
        return replace(super().fitted(values), categories=listed_values(values))

    def feature(self, values: pl.Series) -> pl.Series:
        positions = values.cast(self._listed, strict=False).to_physical().cast(pl.Float64)
        if positions.null_count() == values.null_count():
            return positions
        positions = positions.fill_null(UNLISTED)
        unlisted = values.filter(positions == UNLISTED).drop_nulls().unique()
        if len(unlisted):
            keys = zip(unlisted, spelling_key(unlisted), strict=True)
            alike = {text: at for text, key in keys if (at := self._alike(text, key)) != UNLISTED}
            if alike:
                found = values.replace_strict(alike, default=None, return_dtype=pl.Float64)
                positions = found.fill_null(positions)
        return positions.set(values.is_null(), None)

    def cell_feature(self, value: Any) -> float:
        places = self._places
        if type(value) is str and value in places:
            return places[value]
        if (text := cell_text(value)) is None or (self.coded and text.lower() in BLANKS):
            return math.nan
        text = re.sub(_WHOLE_AS_DECIMAL, r"\1", unicodedata.normalize("NFC", text))
        text = text.lower() if text in ("TRUE", "True", "FALSE", "False") else text
        text = re.sub(_DECIMAL_COMMA, r"\1.\2", text) if self.coded else text
        text = text.zfill(self.digits) if text.isdigit() else text
        key = _cell_key(text)
        text = self._usual_spellings.get(key, text)
        return places[text] if text in places else self._alike(text, key)

    def onnx_feature(self, given: "Traced") -> Any:
        return given.look_up_or(self._places | {"": math.nan}, self._onnx_search)

    def treatment(self) -> str:
        return listed_treatment(len(self.categories))

    def _onnx_search(self, text: "Traced") -> Any:
        """`cell_feature` by patterns: first those of a value itself, then those of its key."""
        loose = {}
        for key in (*self._places_by_key, *self._usual_spellings, *self._truths):
            stopped = key + "." * key[-1:].isalpha()
            is_free = are_typos([key]) or key in self._truths or key in self._usual_spellings
            if is_free or are_typos([stopped]):
                pattern = patterns.of_key(key, needs_stop=not is_free)
                loose[pattern] = self._by_key(key)
        exact = {
            patterns.of_value(one, self.digits, self.coded): self.cell_feature(one)
            for one in dict.fromkeys((*self.categories, *filter(str.isdigit, self._truths)))
            if one[-1].isdigit()
            or not are_typos([one])
            or self._by_key(_cell_key(one)) != self._places[one]
        }
        blanks = ("", *BLANKS) if self.coded else ("",)
        found = text.search(loose, patterns.MARGIN, UNLISTED)
        found = text.search(exact, patterns.MARGIN, found)
        blank = "|".join(map(patterns.in_any_case, blanks))
        found = text.search({blank: math.nan}, patterns.MARGIN, found)
        is_sure = ~(text.matches(patterns.unforeseen()) & (found == UNLISTED))
        return found + is_sure.must_hold(
            f"{self.name} must be in Unicode's form NFKC, or as in training"
        )

    def _by_key(self, key: str) -> float:
        """The position for any spelling of this key that is not itself listed."""
        usual = self._places.get(self._usual_spellings.get(key, ""))
        return (
            self._truths.get(key, self._places_by_key.get(key, UNLISTED))
            if usual is None
            else usual
        )

    def _alike(self, text: str, key: str) -> float:
        """The position for an unlisted text with this `spelling_key`: `PARIS` finds `Paris`."""
        if key in self._truths:
            return self._truths[key]
        return self._places_by_key.get(key, UNLISTED) if are_typos([text]) else UNLISTED

    @cached_property
    def _listed(self) -> pl.Enum:
        return pl.Enum(self.categories)

    @cached_property
    def _places(self) -> dict[str, float]:
        return {text: float(at) for at, text in enumerate(self.categories)}

    @cached_property
    def _places_by_key(self) -> dict[str, float]:
        return {_cell_key(text): at for text, at in self._places.items()}

    @cached_property
    def _usual_spellings(self) -> dict[str, str]:
        return {_cell_key(text): text for text in self.spellings}

    @cached_property
    def _truths(self) -> dict[str, float]:
        """For categories such as `Y` and `N`, the position of each lower-case way to write them."""
        if len(self.categories) > 3:
            return {}
        places = {TRUTH_MARKS.get(text.lower()): at for text, at in self._places.items()}
        has_both = {True, False} <= places.keys()
        return {text: places[truth] for text, truth in TRUTH_MARKS.items() if has_both}


def listed_treatment(listed: int) -> str:
    """What the model makes of a column with so many values, in words."""
    values = counted(listed, "value")
    if listed > FEW_VALUES:
        return f"{values}, each with its effect on the target"
    return f"one-hot, {values}"


def listed_values(text: pl.Series) -> tuple[str, ...]:
    """Every value, sorted. Listing only those that repeat would let validation rows help decide."""
    return tuple(text.drop_nulls().unique().sort())


def _per_distinct(change: Callable[[pl.Series], pl.Series]) -> Callable[[pl.Series], pl.Series]:
    """Categories repeat, so a slow change is worked out once for each."""

    @wraps(change)
    def changed(text: pl.Series) -> pl.Series:
        distinct = text.unique()
        if (new := change(distinct)).equals(distinct):
            return text
        return text.replace_strict(distinct, new, return_dtype=pl.String)

    return changed


@_per_distinct
def as_category(text: pl.Series) -> pl.Series:
    """One text for a value that sources store differently: 1 and 1.0, TRUE and true, accents."""
    text = text.str.normalize("NFC").str.replace(_WHOLE_AS_DECIMAL, "${1}")
    return text.str.replace("^(?:TRUE|True)$", "true").str.replace("^(?:FALSE|False)$", "false")


@_per_distinct
def spelling_key(text: pl.Series) -> pl.Series:
    """A key per text, which ignores case, spacing, letter width and a closing full stop."""
    lower = text.str.normalize("NFKC").str.to_lowercase().str.strip_chars()
    return lower.str.replace_all(r"\s+", " ").str.replace(r"(\p{L})\.$", "${1}")


def _cell_key(text: str) -> str:
    """`spelling_key` for a single cell."""
    spaced = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    return spaced[:-1] if spaced[-1:] == "." and spaced[-2:-1].isalpha() else spaced


def lookalikes(text: pl.Series) -> list[list[str]]:
    """Groups of values with one `spelling_key`, each with its usual spelling first."""
    return spellings_by(spelling_key(text), text)


def spellings_by(keys: pl.Series, text: pl.Series) -> list[list[str]]:
    """Group texts by key. Each group of several is listed, commonest or else shortest first."""
    counts = pl.DataFrame({"key": keys, "text": text}).drop_nulls().group_by("key", "text").len()
    ranked = counts.filter(pl.col("key").is_duplicated()).sort(
        "len", pl.col("text").str.len_bytes(), "text", descending=[True, False, True]
    )
    return ranked.group_by("key", maintain_order=True).agg("text")["text"].to_list()


def are_typos(spellings: Iterable[str]) -> bool:
    """Whether these lookalikes are typos of one value. In short codes such as Aa, case counts."""
    return any(len(text) > 2 or text.lower() in ("no", "ok") for text in spellings)


def typo_groups(text: pl.Series) -> list[list[str]]:
    """The groups of `lookalikes` that are taken for one value."""
    return [group for group in lookalikes(text) if are_typos(group)]


def respelt(text: pl.Series, spellings: tuple[str, ...]) -> pl.Series:
    """Replace each text that looks like one of `spellings` by that spelling."""
    usual = pl.Series(spellings, dtype=pl.String)
    found = spelling_key(text).replace_strict(spelling_key(usual), usual, default=None)
    return found.fill_null(text).alias(text.name)
