"""Deciding each column's kind, and the second pass: converting its cells to that kind."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from snugfit.data.read.cells import TEXT_DTYPES, Block, Cells
from snugfit.data.read.census import DATES, NUMBERS, Cell, Census, Shape, Tally
from snugfit.data.read.schema import Column, Kind, Roles, named_columns
from snugfit.data.read.text import (
    TRUTH_WORDS,
    as_category,
    is_blank_word,
    parse_dates,
    parse_numbers,
    parse_serial_dates,
    parse_times_of_day,
    parse_truths,
    respelt,
    slips,
    spelling_key,
    trimmed,
)
from snugfit.records.errors import SnugfitError, counted, listing
from snugfit.records.summary import Notice

_FAMILIES: dict[Kind, tuple[Shape, ...]] = {"number": NUMBERS, "date": DATES, "boolean": ("truth",)}
_DATE_NAME = re.compile("date|datum|fecha|day|when|time|created", re.IGNORECASE)
_SERIAL_DATES = (18_000, 55_000)  # From 1949 to 2050.
_SERIAL = re.compile(r"[1-9][0-9]{4}(\.[0-9]+)?")
_TYPO_SHARE = 0.05
"""Up to this share of text among numbers or dates is a mistake; more is a column of text."""
_WANTED = {"number": "numbers", "date": "dates such as 2024-01-31", "boolean": "true or false"}
_MOST_CATEGORIES = 5_000
"""A column with more values holds identifiers or free text, where case may count."""


def _native_kind(dtype: pl.DataType) -> Kind | None:
    if dtype.is_numeric() or dtype == pl.Duration:
        return "number"
    if dtype in (pl.Date, pl.Datetime, pl.Time):
        return "date"
    return "boolean" if dtype == pl.Boolean else None


def infer_columns(cells: Cells, census: Census, roles: Roles) -> tuple[list[Column], list[Notice]]:
    """Describe every column in use, the target included, with notices of any surprises."""
    named = named_columns(roles)
    unnamed = [name for name in cells.unnamed if name not in named]
    declared = [name for name in cells.categorical if name not in named]
    roles = replace(roles, categorical=(*roles.categorical, *declared))
    left_out = {*roles.ignore, *unnamed}
    columns = [infer_column(name, census, roles) for name in cells.names if name not in left_out]
    asked = {*roles.categorical, *roles.text, roles.group, roles.target if roles.task else None}
    notices = [
        notice
        for column in columns
        if column.name not in asked
        for notice in _remarks(column, census.tallies[column.name])
    ]
    if unnamed:
        message = f"Left out {listing(unnamed)} of {cells.source}, for want of a header."
        notices.append(Notice("unnamed-column", message))
    return columns, notices


def infer_column(name: str, census: Census, roles: Roles) -> Column:
    """Describe one column: by the role that the user gave it, or else by its cells."""
    tally = census.tallies[name]
    if name in roles.numeric:
        return census.styled(Column(name, "number", lenient=name not in (roles.weight, roles.time)))
    if name == roles.weight or (name == roles.target and roles.task == "regression"):
        return census.styled(Column(name, "number"))
    if name in (*roles.categorical, *roles.text, roles.group):
        return _category(name, tally)
    kind = _native_kind(tally.dtype) or _text_kind(tally)
    if tally.has_long_codes and name != roles.time:
        kind = "category"
    if name == roles.time and kind != "date":
        numbers = kind == "number" or tally.count(NUMBERS) > tally.count(DATES)
        return census.styled(Column(name, "number" if numbers else "date"))
    if kind != "category":
        return census.styled(Column(name, kind))
    if name != roles.target or roles.task is None:
        _refuse_typo(name, census, roles)
    return _category(name, tally)


def serial_dates(frame: pl.DataFrame) -> list[Notice]:
    """Notices for numbers that look like a spreadsheet's dates, which count days from 1900."""
    return [
        Notice(
            "serial-dates",
            f"Column {column.name!r} was read as numbers, though they look like a spreadsheet's "
            "dates. If they are, format them as dates and save the file again.",
        )
        for column in frame
        if _DATE_NAME.search(column.name) and column.dtype == pl.Float64
        if column.count() and column.is_between(*_SERIAL_DATES).all()
    ]


def _remarks(column: Column, tally: Tally) -> list[Notice]:
    """Notices about a column whose kind was inferred: a unit, or text among numbers or dates."""
    name = column.name
    if column.unit:
        how = "as shares, so 50% is 0.5" if column.unit == "%" else f"without its {column.unit}"
        return [Notice("unit", f"Column {name!r} was read {how}.")]
    if column.kind == "category" and tally.total and (family := _majority(tally)):
        option = ", or name it in --numeric to read them as blanks" if family == "number" else ""
        message = (
            f"Column {name!r} is mostly {family}s, but was read as categories because of cells "
            f"such as {tally.first_besides(_FAMILIES[family])}. Mend or empty those cells"
            f"{option}."
        )
        return [Notice("mixed-column", message)]
    return []


def _text_kind(tally: Tally) -> Kind:
    if tally.dtype not in (*TEXT_DTYPES, pl.Null) or _is_code(tally):
        return "category"
    if tally.named_blanks and tally.count(_FAMILIES["boolean"]) == tally.total:
        return "category"
    if not tally.total:
        return "empty"
    if tally.count(("clock", "duration")) == tally.total:
        return "number" if "duration" in tally.counts else "date"
    # Among dates, a spreadsheet shows a cell that has lost its format as a serial number.
    strays = [cell.text for shape, cell in tally.firsts.items() if shape not in DATES]
    if tally.count(DATES) and all(map(_SERIAL.fullmatch, strays)):
        return "date"
    return next((k for k, s in _FAMILIES.items() if tally.count(s) == tally.total), "category")


def _is_code(tally: Tally) -> bool:
    return "code" in tally.counts and tally.count(NUMBERS) == tally.count(("code", "whole"))


def _category(name: str, tally: Tally) -> Column:
    coded = tally.dtype.is_numeric() or 0 < tally.count(NUMBERS) == tally.total
    fixed = coded and _is_code(tally) and len(tally.lengths) == 1
    return Column(name, "category", coded=coded, digits=min(tally.lengths) if fixed else 0)


def _majority(tally: Tally) -> Kind | None:
    """The kind that most but not all cells have, if that is numbers or dates."""
    kinds: tuple[Kind, ...] = () if _is_code(tally) else ("number", "date")
    return next((k for k in kinds if 0.5 < tally.count(_FAMILIES[k]) / tally.total < 1), None)


def _refuse_typo(name: str, census: Census, roles: Roles) -> None:
    tally = census.tallies[name]
    family = _majority(tally) if tally.total else None
    if family is None:
        return
    if tally.total - tally.count(_FAMILIES[family]) > max(1, _TYPO_SHARE * tally.total):
        return
    if name == roles.target:
        otherwise = "pass --task classification if these are classes"
    elif family == "number":
        otherwise = "name the column in --numeric (such cells become blanks) or --categorical"
    else:
        otherwise = "name the column in --categorical or --ignore"
    raise SnugfitError(
        f"Column {name!r} of {census.source} holds {family}s, but has "
        f"{tally.first_besides(_FAMILIES[family])}. Mend or empty the cell, or {otherwise}."
    )


class Converter:
    """Converts one source's blocks, and counts the cells that it had to leave blank."""

    def __init__(self, source: str, columns: Sequence[Column]) -> None:
        self._source = source
        self._names = [column.name for column in columns]
        self._alike = defaultdict(list)
        for column in columns:
            self._alike[replace(column, name="")].append(column.name)
        self._blanked: Counter[tuple[str, str]] = Counter()

    def convert(self, block: Block) -> pl.DataFrame:
        """The block's columns, typed. Those that are read alike are converted as one."""
        height = block.frame.height
        typed: dict[str, pl.Series] = {}
        for column, alike in self._alike.items():
            by_dtype = defaultdict(list)
            for name in alike:
                by_dtype[block.frame.get_column(name).dtype].append(name)
            for names in by_dtype.values():
                parts = [block.frame.get_column(name) for name in names]
                stacked = pl.concat(parts, rechunk=parts[0].dtype != pl.Float64)
                values = self._values(stacked, column, names, block.rows)
                typed |= {name: values.slice(i * height, height) for i, name in enumerate(names)}
        return pl.DataFrame({name: typed[name] for name in self._names} or None, height=height)

    def take_notices(self) -> list[Notice]:
        """Notices of the cells that were left blank since the last call."""
        blanked, self._blanked = self._blanked, Counter()
        return [
            Notice(why, f"Column {name!r} has {counted(count, f'{why} value')}, read as blank.")
            for (name, why), count in blanked.items()
        ]

    def _values(
        self, given: pl.Series, column: Column, names: list[str], rows: pl.Series
    ) -> pl.Series:
        if column.kind == "empty":
            return pl.repeat(None, given.len(), dtype=pl.Float64, eager=True)
        if given.dtype.is_nested() or given.dtype in (pl.Binary, pl.Object):
            raise SnugfitError(
                f"A cell must hold one number, date or text, and column {names[0]!r} of "
                f"{self._source} holds {given.dtype}. Leave it out with --ignore."
            )
        if given.dtype == pl.Duration:
            given = given.dt.total_microseconds() / 1e6
        if column.kind == "category":
            return _categories(trimmed(given), column)
        if _native_kind(given.dtype) == column.kind:
            values = _native(given)
        elif (plain := _plain_numbers(given, column)) is not None:
            values = plain
        else:
            values = self._parsed(trimmed(given), column, names, rows)
        if column.most is not None and (beyond := (values.abs() > column.most).arg_true()).len():
            place, row = divmod(beyond[0], rows.len())
            raise SnugfitError(
                f"Column {names[place]!r} was in % in training, and {self._source} has "
                f"{values[beyond[0]]:g} in row {rows[row]}. Write 13.5% with its sign, or as 0.135."
            )
        if column.kind == "number" and not (finite := values.is_finite()).all():
            self._count(values.is_infinite(), "infinite", names)
            return values.set(~finite.fill_null(True), None)
        return values

    def _parsed(
        self, text: pl.Series, column: Column, names: list[str], rows: pl.Series
    ) -> pl.Series:
        if column.kind == "number":
            values = parse_numbers(
                text.str.strip_chars_end(" %") if column.in_points else text, column.style
            )
        elif column.kind == "date":
            values = parse_dates(text, column.style, column.first_year)
        else:
            values = parse_truths(text)
        if values.null_count() == text.null_count():
            return values
        if column.kind == "number":
            truths = text.str.to_lowercase().is_in(list(TRUTH_WORDS))
            values = parse_truths(text).cast(pl.Float64).zip_with(truths, values)
        elif column.kind == "date":
            serial = parse_serial_dates(text.cast(pl.Float64, strict=False))
            values = values.fill_null(serial).fill_null(parse_times_of_day(text))
        unread = values.is_null() & ~is_blank_word(text).fill_null(True)
        if column.lenient:
            self._count(unread, "non-numeric", names)
        elif unread.any():
            index = unread.arg_true()[0]
            place, row = divmod(index, rows.len())
            raise SnugfitError(
                f"Column {names[place]!r} of {self._source} must hold {_WANTED[column.kind]}, "
                f"but has {Cell(rows[row], text[index])}. Mend or empty the cell."
            )
        return values

    def _count(self, blanked: pl.Series, why: str, names: list[str]) -> None:
        places = blanked.arg_true() // (blanked.len() // len(names))
        for place, count in places.alias("place").value_counts().sort("place").iter_rows():
            self._blanked[names[place], why] += count


def _native(given: pl.Series) -> pl.Series:
    if given.dtype == pl.Time:
        given = given.cast(pl.Int64).cast(pl.Datetime("ns"))
    if isinstance(given.dtype, pl.Datetime) and given.dtype.time_zone:
        given = given.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if given.dtype.is_temporal():
        return given.cast(pl.Datetime("us"))
    return given.cast(pl.Float64) if given.dtype.is_numeric() else given


def _plain_numbers(given: pl.Series, column: Column) -> pl.Series | None:
    """The usual case, which needs no trimming and no patterns."""
    if column.kind != "number" or column.style == "comma" or given.dtype != pl.String:
        return None
    values = given.cast(pl.Float64, strict=False)
    return values if values.null_count() == given.null_count() else None


def _categories(text: pl.Series, column: Column) -> pl.Series:
    text = as_category(text)
    if column.coded:
        text = text.set(is_blank_word(text).fill_null(False), None)
        text = text.str.replace(r"^(-?[0-9]+),([0-9]{1,2})$", "${1}.${2}")
    if column.digits:
        text = text.str.zfill(column.digits).zip_with(text.str.contains("^[0-9]+$"), text)
    return respelt(text, column.spellings) if column.spellings else text


def tidy_columns(
    frame: pl.DataFrame, columns: Sequence[Column], group: str | None
) -> tuple[pl.DataFrame, tuple[Column, ...], list[Notice]]:
    """Give each category one spelling, except in the `group` column, and mark empty columns.

    Returns the frame and the columns as they are afterwards, and a notice for each merge.
    """
    tidied, notices = {column.name: column for column in columns}, []
    for column in _with_lookalikes(frame, [c for c in columns if c.name != group]):
        if groups := slips(frame[column.name]):
            usual = tuple(sorted(spellings[0] for spellings in groups))
            frame = frame.with_columns(respelt(frame[column.name], usual))
            tidied[column.name] = replace(column, spellings=usual)
            notices.append(merge_notice(column.name, groups))
    # A frame gives a dtype to a column with no values. It is empty all the same, as in a CSV.
    empty = [c.name for c in columns if c.kind != "category" and not frame[c.name].count()]
    tidied |= {name: Column(name, "empty") for name in empty}
    frame = frame.with_columns(pl.lit(None, pl.Float64).alias(name) for name in empty)
    return frame, tuple(tidied.values()), notices


def _with_lookalikes(frame: pl.DataFrame, columns: Sequence[Column]) -> list[Column]:
    """The columns with categories that look alike. One check of all keeps a wide table quick."""
    places, texts = [], []
    for place, column in enumerate(columns):
        if column.kind == "category":
            distinct = frame[column.name].unique()
            if distinct.len() <= _MOST_CATEGORIES:
                places += [place] * distinct.len()
                texts += distinct.to_list()
    keys = pl.DataFrame({"place": places, "key": spelling_key(pl.Series(texts, dtype=pl.String))})
    return [columns[place] for place in keys.filter(keys.is_duplicated())["place"].unique().sort()]


def merge_notice(name: str, groups: list[list[str]]) -> Notice:
    """Tell the user that each group of spellings in a column was read as its first."""
    more = f" The same goes for {len(groups) - 1:,} more." if len(groups) > 1 else ""
    return Notice(
        "spellings-merged",
        f"In column {name!r}, {listing(groups[0])} were all read as {groups[0][0]!r}.{more}",
    )
