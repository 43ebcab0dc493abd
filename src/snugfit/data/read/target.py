"""The rows that can be learned from: those that have a value for the target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from snugfit.data.read.cells import TEXT_DTYPES, Cells
from snugfit.data.read.census import Tally
from snugfit.data.read.columns import Converter, merged
from snugfit.data.read.schema import Column, Roles, Target, check_values
from snugfit.data.read.text import (
    NO_LABEL,
    NOT_AVAILABLE,
    TRUTH_MARKS,
    as_category,
    is_blank_word,
    is_slip,
    lookalikes,
    respelt,
    slips,
    spelling_key,
    spellings_by,
    trimmed,
)
from snugfit.records import limits
from snugfit.records.errors import SnugfitError, counted, listing
from snugfit.records.objective import Task
from snugfit.records.summary import Label, Notice


@dataclass(frozen=True)
class TargetCells:
    """A target column without its blanks, as the source gave it and as it was read."""

    given: pl.Series
    typed: pl.Series
    typed_by_hand: bool


def no_labels(cells: Cells, target: Tally, known: Sequence[Label]) -> tuple[str, ...]:
    """The texts, in lower case, that mean no answer in a target of text."""
    if not cells.typed_by_hand:
        return ()
    # Beside codes such as EU or APAC, NA is one more code.
    among_codes = "text" in target.firsts and target.firsts["text"].text.isupper()
    is_class = "NA" in known if known else among_codes
    return NO_LABEL if is_class else (*NO_LABEL, *NOT_AVAILABLE)


def answered_rows(
    cells: Cells, columns: Sequence[Column], roles: Roles, blanks: Sequence[str]
) -> tuple[pl.DataFrame, TargetCells, list[Notice]]:
    converter = Converter(cells.source, columns)
    parts, given, rows, notices, unanswered = [], [], [], list(cells.notices), 0
    for block in cells.blocks():
        typed = converter.convert(block)
        keep = _has_answer(typed[roles.target], blanks)
        parts.append(typed if keep.all() else typed.filter(keep))
        given.append(block.frame[roles.target].filter(keep))
        rows.append(block.rows.filter(keep))
        notices += block.notices
        unanswered += typed.height - parts[-1].height
    frame = pl.concat(parts)
    if frame.is_empty():
        raise SnugfitError(
            f"Some rows need a target, and {roles.target!r} is blank in every row of "
            f"{cells.source}. Check the target."
        )
    numbers = pl.concat(rows)
    if cells.typed_by_hand and _ends_in_its_sum(frame[roles.target]):
        message = (
            f"Row {numbers[-1]} was left out as a row of totals: its {roles.target!r} is the sum "
            "of all the others."
        )
        notices.append(Notice("totals", message))
        frame = frame.head(-1)
    check_values(frame, numbers.head(frame.height), roles)
    if unanswered:
        message = f"Left out {counted(unanswered, 'row')} with no value for {roles.target!r}."
        notices.append(Notice("no-target", message))
    answers = TargetCells(
        pl.concat(given).head(frame.height), frame[roles.target], cells.typed_by_hand
    )
    return frame, answers, notices + converter.take_notices()


def _ends_in_its_sum(target: pl.Series) -> bool:
    """Catches totals with no label. In a short column, or for a small sum, it could be chance."""
    if target.dtype != pl.Float64 or target.len() <= 10:
        return False
    others, last = target.head(-1), target[-1]
    return (others.abs() < abs(last) / 2).all() and math.isclose(others.sum(), last, rel_tol=1e-4)


def _has_answer(target: pl.Series, blanks: Sequence[str]) -> pl.Series:
    if target.dtype == pl.String and blanks:
        return ~target.str.to_lowercase().is_in(blanks).fill_null(True)
    return target.is_not_null()


_FEW_VALUES = 10


@dataclass(frozen=True)
class Encoded:
    target: Target
    values: pl.Series
    notices: list[Notice]


def encode_target(name: str, answers: TargetCells, asked: Task | None) -> Encoded:
    """Settle the task and the classes from a training table."""
    if answers.typed.dtype.is_temporal():
        raise SnugfitError(
            f"A target holds classes or numbers, and {name!r} holds dates. "
            "Predict a number, such as the days until that date."
        )
    task, reason = (asked, "It was set with --task.") if asked else _inferred(answers.typed)
    if task == "regression":
        encoded = Encoded(Target(name, task, reason, ()), answers.typed.alias(name), [])
    else:
        labels, notices = _labels(name, answers)
        target = Target(name, task, reason, tuple(labels.unique().sort()))
        indices = labels.rank("dense").cast(pl.Float64) - 1
        encoded = Encoded(target, indices.alias(name), notices + _doubtful(target))
    if encoded.values.n_unique() == 1:
        what = "class" if task == "classification" else "value"
        raise SnugfitError(
            f"A target needs at least two different values, and {name!r} has only one {what}, "
            f"{answers.given[0]!r}. Check the target, or add rows with other values."
        )
    return encoded


def encode_like(target: Target, answers: TargetCells) -> Encoded:
    """Number another table's answers as the training table's were, appending new classes."""
    if target.task == "regression":
        return Encoded(target, answers.typed.alias(target.name), [])
    labels, notices = _labels(target.name, answers)
    classes = list(target.classes)
    places: dict[tuple[int, object], int] = {}
    for place, label in enumerate(classes):
        places = dict.fromkeys(_keys(label), place) | places
    distinct, indices = labels.unique().sort(), []
    for label in distinct:
        known = [places[key] for key in _keys(label) if key in places]
        indices.append(known[0] if known else len(classes))
        classes += [] if known else [label]
    limits.CLASSES.check(len(classes))
    if added := classes[len(target.classes) :]:
        message = f"No training row has {listing(added)} in {target.name!r}."
        notices.append(Notice("new-classes", message))
    values = pl.Series(target.name, indices, pl.Float64).gather(labels.rank("dense") - 1)
    return Encoded(replace(target, classes=tuple(classes)), values, notices)


def _inferred(typed: pl.Series) -> tuple[Task, str]:
    if typed.dtype == pl.String:
        return "classification", "The target holds text; --task overrides this."
    if typed.dtype == pl.Boolean:
        return "classification", "The target holds truth values; --task overrides this."
    distinct = typed.n_unique()
    if distinct == 2:
        return "classification", "The target has two values; --task regression overrides this."
    if (typed % 1 == 0).all() and distinct <= min(_FEW_VALUES, typed.len() / 2):
        return "classification", (
            f"The target has only {distinct} different whole numbers; if they are amounts or "
            "ratings, --task regression overrides this."
        )
    return "regression", (
        f"The target has {distinct:,} different numbers; --task classification overrides this."
    )


def _labels(name: str, answers: TargetCells) -> tuple[pl.Series, list[Notice]]:
    """Each row's class, as it should come back in predictions."""
    given, typed = answers.given, answers.typed
    limits.CLASSES.check(typed.n_unique())
    if given.dtype.is_integer() or given.dtype.is_float() or given.dtype == pl.Boolean:
        return given, []
    if given.dtype not in TEXT_DTYPES:
        return typed, []
    if not answers.typed_by_hand:
        return given.cast(pl.String), []
    text = trimmed(given)
    if typed.dtype == pl.Float64 and (typed % 1 == 0).all():
        # A float cannot tell long whole numbers apart, so those come from the text.
        whole = typed.cast(pl.Int64, strict=False)
        whole = text.cast(pl.Int64, strict=False).zip_with(typed.abs() >= 2**53, whole)
        return (text if whole.has_nulls() else whole), []
    if typed.dtype == pl.String:
        usual = tuple(group[0] for group in slips(typed))
        typed = respelt(typed, usual) if usual else typed
    return _commonest_spellings(name, text, typed)


def _commonest_spellings(
    name: str, text: pl.Series, typed: pl.Series
) -> tuple[pl.Series, list[Notice]]:
    groups = spellings_by(typed, text)
    usual = {spelling: group[0] for group in groups for spelling in group}
    return (text.replace(usual), [merged(name, groups)]) if groups else (text, [])


def _doubtful(target: Target) -> list[Notice]:
    """Classes that may not be meant as classes."""
    texts = pl.Series(
        [label for label in target.classes if isinstance(label, str)], dtype=pl.String
    )
    notices = []
    if groups := lookalikes(texts):
        message = (
            f"{listing(groups[0])} in {target.name!r} differ only in case or spaces, and were "
            "kept as separate classes. If they are one class, spell them alike."
        )
        notices.append(Notice("similar-classes", message))
    if len(target.classes) > 2 and (blanks := texts.filter(is_blank_word(texts)).to_list()):
        message = (
            f"{listing(blanks)} in {target.name!r} was kept as a class. "
            "If it means that the answer is not known, empty those cells."
        )
        notices.append(Notice("blank-class", message))
    return notices


def _keys(label: Label) -> list[tuple[int, object]]:
    """What makes two sources' labels one class, from the strictest test to the loosest."""
    text = as_category(pl.Series([str(label).strip()]))
    keys: list[tuple[int, object]] = [(0, label), (1, text[0].replace(",", ".").lstrip("0"))]
    if is_slip(text):
        keys.append((2, spelling_key(text)[0]))
    if (truth := TRUTH_MARKS.get(text[0].lower())) is not None and len(text[0]) > 1:
        keys.append((3, truth))
    return keys
