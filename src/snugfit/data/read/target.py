"""The target column: which rows have a value, the task, the classes, and each row's class."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from snugfit.data.columns.base import Column
from snugfit.data.columns.boolean import TRUTH_MARKS
from snugfit.data.columns.category import (
    are_typos,
    as_category,
    lookalikes,
    respelt,
    spelling_key,
    spellings_by,
    typo_groups,
)
from snugfit.data.columns.profile import ColumnProfile, TableProfile
from snugfit.data.columns.values import NO_LABEL, NOT_AVAILABLE, TEXT_DTYPES, is_blank_word, trimmed
from snugfit.data.read.cells import Block, Cells
from snugfit.data.read.conversion import Converter, blank_notices, merge_notice
from snugfit.data.read.schema import Roles, Target, check_weights_and_times
from snugfit.records import limits
from snugfit.records.errors import SnugfitError, counted, listing
from snugfit.records.recipe import TaskName
from snugfit.records.summary import Label, Notice

_FEW_VALUES = 10
_MOST_NA = 0.1
_COUNT_NAME = re.compile(r"(\b|_)(n|nb|num|number|counts?|qty|quantity)(\b|_)", re.IGNORECASE)
_CLASS_NAME = re.compile(
    "class|label|categor|type|code|group|status|segment|cluster", re.IGNORECASE
)


def labelled_rows(
    cells: Cells,
    blocks: Iterable[Block],
    profile: TableProfile,
    columns: Sequence[Column],
    roles: Roles,
    known: Sequence[Label],
) -> tuple[Block, pl.Series]:
    """Convert the source's rows, and keep those that have a target.

    `known` are the training table's classes, if this is another table. Returns the typed rows as
    one block, and their target cells as the source gave them.
    """
    blanks = _blank_labels(cells, profile.columns[roles.target], known)
    blanked: Counter[tuple[str, str]] = Counter()
    converter = Converter(cells.source, columns, blanked)
    parts, given, notices, unlabelled = [], [], list(cells.notices), 0
    called_na = 0
    for block in blocks:
        typed = converter.convert(block)
        keep = _has_label(typed[roles.target], blanks)
        parts.append(replace(block, frame=typed).where(keep))
        given.append(block.frame[roles.target].filter(keep))
        notices += block.notices
        unlabelled += typed.height - parts[-1].frame.height
        if typed[roles.target].dtype == pl.String:
            called_na += int((typed[roles.target].filter(~keep) == "NA").sum())
    kept = Block(
        pl.concat(part.frame for part in parts),
        pl.concat(part.rows for part in parts),
        pl.concat(part.positions for part in parts),
    )
    if kept.frame.is_empty():
        raise SnugfitError(
            f"Some rows need a target, and {roles.target!r} is blank in every row of "
            f"{cells.source}. Check the target."
        )
    if not known and called_na >= max(5, _MOST_NA * (kept.frame.height + unlabelled)):
        raise SnugfitError(
            f"{roles.target!r} is NA in {called_na:,} rows, which may be a class, as for North "
            "America, or mean that those rows have none. Write that class's name out, or empty "
            "those cells."
        )
    if cells.typed_by_hand and _ends_in_its_sum(kept.frame[roles.target]):
        message = (
            f"Row {kept.rows[-1]} was left out as a row of totals: its {roles.target!r} is the sum "
            "of all the others."
        )
        notices.append(Notice("totals", message))
        kept = kept.without_last()
    check_weights_and_times(kept.frame, kept.rows, roles)
    if unlabelled:
        message = f"Left out {counted(unlabelled, 'row')} with no value for {roles.target!r}."
        notices.append(Notice("no-target", message))
    notices += blank_notices(blanked)
    return replace(kept, notices=tuple(notices)), pl.concat(given).head(kept.frame.height)


def _blank_labels(cells: Cells, target: ColumnProfile, known: Sequence[Label]) -> tuple[str, ...]:
    """The texts, in lower case, that mean that a row has no target."""
    if not cells.typed_by_hand:
        return ()
    # Beside codes such as EU or APAC, NA is one more code.
    among_codes = "text" in target.firsts and target.firsts["text"].text.isupper()
    is_class = "NA" in known if known else among_codes
    return NO_LABEL if is_class else (*NO_LABEL, *NOT_AVAILABLE)


def _ends_in_its_sum(target: pl.Series) -> bool:
    """Whether the last value is a total. A short column or a small sum could be chance."""
    if target.dtype != pl.Float64 or target.len() <= 10:
        return False
    others, last = target.head(-1), target[-1]
    return (others.abs() < abs(last) / 2).all() and math.isclose(others.sum(), last, rel_tol=1e-4)


def _has_label(target: pl.Series, blanks: Sequence[str]) -> pl.Series:
    if target.dtype == pl.String and blanks:
        return ~target.str.to_lowercase().is_in(blanks).fill_null(True)
    return target.is_not_null()


def encode_target(
    typed: pl.Series, given: pl.Series, by_hand: bool, asked: TaskName | None
) -> tuple[Target, pl.Series, list[Notice]]:
    """Settle the task and the classes from a training table's target, as `typed` and as `given`.

    `by_hand` is true of a text file or a sheet. The series holds each row's class index or number.
    """
    name = typed.name
    if typed.dtype.is_temporal():
        raise SnugfitError(
            f"A target holds classes or numbers, and {name!r} holds dates. "
            "Predict a number, such as the days until that date."
        )
    task, reason = (asked, "It was set with --task.") if asked else _infer_task(typed)
    if task == "regression":
        target, values, notices = Target(name, task, reason, ()), typed, list[Notice]()
    else:
        labels, notices = _labels(typed, given, by_hand)
        target = Target(name, task, reason, tuple(labels.unique().sort()))
        values = (labels.rank("dense").cast(pl.Float64) - 1).alias(name)
        notices += _doubtful(target)
    if values.n_unique() == 1:
        what = "class" if task == "classification" else "value"
        raise SnugfitError(
            f"A target needs at least two different values, and {name!r} has only one {what}, "
            f"{given[0]!r}. Check the target, or add rows with other values."
        )
    return target, values, notices


def encode_like(
    typed: pl.Series, given: pl.Series, by_hand: bool, target: Target
) -> tuple[Target, pl.Series, list[Notice]]:
    """As `encode_target`, but with the classes of a training table. New classes are appended."""
    if target.task == "regression":
        return target, typed, []
    labels, notices = _labels(typed, given, by_hand)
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
    return replace(target, classes=tuple(classes)), values, notices


def _infer_task(typed: pl.Series) -> tuple[TaskName, str]:
    """The task that these values suggest, and the reason in words."""
    if typed.dtype == pl.String:
        return "classification", "The target holds text; --task overrides this."
    if typed.dtype == pl.Boolean:
        return "classification", "The target holds truth values; --task overrides this."
    distinct = typed.n_unique()
    if distinct == 2:
        return "classification", "The target has two values; --task regression overrides this."
    if (typed % 1 == 0).all() and distinct <= min(_FEW_VALUES, typed.len() / 2):
        if _are_counts(typed):
            return "regression", "The target holds counts; --task classification overrides this."
        return "classification", (
            f"The target has only {distinct} different whole numbers; if they are amounts or "
            "ratings, --task regression overrides this."
        )
    return "regression", (
        f"The target has {distinct:,} different numbers; --task classification overrides this."
    )


def _are_counts(whole: pl.Series) -> bool:
    """Whether whole numbers are named as counts, or start at 0 with one peak and a thin tail."""
    values, rows = np.unique(whole.to_numpy(), return_counts=True)
    if values[0] < 0 or len(values) < 3 or _CLASS_NAME.search(whole.name):
        return False
    if _COUNT_NAME.search(whole.name):
        return True
    if values[0] != 0 or values[1] != 1 or values[-1] > 3 * len(values):
        return False
    steps, peak = np.diff(rows), rows.argmax()
    against_the_slope = np.where(np.arange(len(steps)) < peak, -steps, steps)
    has_one_peak = (against_the_slope <= 2 * np.sqrt(rows[1:] + rows[:-1])).all()
    return bool(has_one_peak and rows[-1] < 0.05 * len(whole) and rows[-1] < rows[1:].max() / 2)


def _labels(typed: pl.Series, given: pl.Series, by_hand: bool) -> tuple[pl.Series, list[Notice]]:
    """Each row's class, as it should come back in predictions."""
    limits.CLASSES.check(typed.n_unique())
    if given.dtype.is_integer() or given.dtype.is_float() or given.dtype == pl.Boolean:
        return given, []
    if given.dtype not in TEXT_DTYPES:
        return typed, []
    if not by_hand:
        return given.cast(pl.String), []
    text = trimmed(given)
    has_words = text.str.contains(r"\p{L}\.?$").any()  # Such as `36 months`.
    if typed.dtype == pl.Float64 and (typed % 1 == 0).all() and not has_words:
        # A float cannot tell long whole numbers apart, so those come from the text.
        whole = typed.cast(pl.Int64, strict=False)
        whole = text.cast(pl.Int64, strict=False).zip_with(typed.abs() >= 2**53, whole)
        return (text if whole.has_nulls() else whole), []
    if typed.dtype == pl.String:
        usual = tuple(group[0] for group in typo_groups(typed))
        typed = respelt(typed, usual) if usual else typed
    groups = spellings_by(typed, text)
    commonest = {spelling: group[0] for group in groups for spelling in group}
    return (text.replace(commonest), [merge_notice(given.name, groups)]) if groups else (text, [])


def _doubtful(target: Target) -> list[Notice]:
    """Notices of classes that may be typos or blanks."""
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
    """Keys to match a label by, strictest first. Two labels that share one are the same class."""
    text = as_category(pl.Series([str(label).strip()]))
    keys: list[tuple[int, object]] = [(0, label), (1, text[0].replace(",", ".").lstrip("0"))]
    if are_typos(text):
        keys.append((2, spelling_key(text)[0]))
    if (truth := TRUTH_MARKS.get(text[0].lower())) is not None and len(text[0]) > 1:
        keys.append((3, truth))
    return keys
