"""The target column: its task, its classes, and each row's class index or number."""

from dataclasses import dataclass, replace

import polars as pl

from snugfit.data.tables import words
from snugfit.data.tables.answers import Answers
from snugfit.data.tables.categories import merged
from snugfit.data.tables.cells import TEXT_DTYPES
from snugfit.data.tables.schema import Target
from snugfit.records import limits
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.objective import Task
from snugfit.records.summary import Label, Notice

_FEW_VALUES = 10


@dataclass(frozen=True)
class Encoded:
    target: Target
    values: pl.Series
    notices: list[Notice]


def encode_target(name: str, answers: Answers, asked: Task | None) -> Encoded:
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


def encode_like(target: Target, answers: Answers) -> Encoded:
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


def _labels(name: str, answers: Answers) -> tuple[pl.Series, list[Notice]]:
    """Each row's class, as it should come back in predictions."""
    given, typed = answers.given, answers.typed
    limits.CLASSES.check(typed.n_unique())
    if given.dtype.is_integer() or given.dtype.is_float() or given.dtype == pl.Boolean:
        return given, []
    if given.dtype not in TEXT_DTYPES:
        return typed, []
    if not answers.typed_by_hand:
        return given.cast(pl.String), []
    text = words.trimmed(given)
    if typed.dtype == pl.Float64 and (typed % 1 == 0).all():
        # A float cannot tell long whole numbers apart, so those come from the text.
        whole = typed.cast(pl.Int64, strict=False)
        whole = text.cast(pl.Int64, strict=False).zip_with(typed.abs() >= 2**53, whole)
        return (text if whole.has_nulls() else whole), []
    if typed.dtype == pl.String:
        slips = tuple(group[0] for group in words.slips(typed))
        typed = words.respelt(typed, slips) if slips else typed
    return _commonest_spellings(name, text, typed)


def _commonest_spellings(
    name: str, text: pl.Series, typed: pl.Series
) -> tuple[pl.Series, list[Notice]]:
    groups = words.spellings_by(typed, text)
    usual = {spelling: group[0] for group in groups for spelling in group}
    return (text.replace(usual), [merged(name, groups)]) if groups else (text, [])


def _doubtful(target: Target) -> list[Notice]:
    """Classes that may not be meant as classes."""
    texts = pl.Series(
        [label for label in target.classes if isinstance(label, str)], dtype=pl.String
    )
    notices = []
    if groups := words.lookalikes(texts):
        message = (
            f"{listing(groups[0])} in {target.name!r} differ only in case or spaces, and were "
            "kept as separate classes. If they are one class, spell them alike."
        )
        notices.append(Notice("similar-classes", message))
    if len(target.classes) > 2 and (blanks := texts.filter(words.is_blank_word(texts)).to_list()):
        message = (
            f"{listing(blanks)} in {target.name!r} was kept as a class. "
            "If it means that the answer is not known, empty those cells."
        )
        notices.append(Notice("blank-class", message))
    return notices


def _keys(label: Label) -> list[tuple[int, object]]:
    """What makes two sources' labels one class, from the strictest test to the loosest."""
    text = words.as_category(pl.Series([str(label).strip()]))
    keys: list[tuple[int, object]] = [(0, label), (1, text[0].replace(",", ".").lstrip("0"))]
    if words.is_slip(text):
        keys.append((2, words.spelling_key(text)[0]))
    if (truth := words.TRUTH_MARKS.get(text[0].lower())) is not None and len(text[0]) > 1:
        keys.append((3, truth))
    return keys
