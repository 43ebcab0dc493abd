"""A study's model on new labelled rows. The study's own rows are recognized, and kept apart."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from snugfit.data.split import Split
from snugfit.evidence.intervals import FEWEST_PERIODS
from snugfit.model.evaluation.drift import distributions
from snugfit.model.evaluation.evaluator import SKETCH_COLUMNS, Evaluator, NewRows
from snugfit.records.arrays import Ints, Mask
from snugfit.records.errors import SnugfitError, counted
from snugfit.records.evaluation import Evaluation, Figure, KnownRows, Reference, RowKind
from snugfit.records.summary import Interval, Notice, Summary
from snugfit.study.dataset import Dataset
from snugfit.study.store.matching import pair_off, rounded_like

TestRows = Literal["sealed", "tested", "trained"]
"""What has become of a study's test rows. A refit trains on them."""

_ROWS_FOR_DISTRIBUTIONS = 5_000
_FEW_COINCIDENCES = 0.05
"""Leaving out this share of new rows by mistake hardly changes their figure."""


def reference_of(summary: Summary, dataset: Dataset, weight: str | None) -> Reference:
    """What the study's model is shipped with."""
    features, split, count = dataset.features, summary.split, summary.validation.rows
    rows = np.random.default_rng(0).permutation(dataset.split.pool)[:_ROWS_FOR_DISTRIBUTIONS]
    known = next((one for one in summary.second_figures if one.kind == "known values"), None)
    # Copies are grouped without a key: by all of their columns.
    has_copies = dataset.split.structure.groups is not None and not split.group
    # The time always moves on, so its moving explains nothing.
    ranked = [one for one in summary.importance if one.column != split.time]
    reference = Reference(
        figure=Figure(summary.chosen.validation_loss, count, "validation"),
        known=Figure(known.loss, count, "validation") if known and dataset.known else None,
        has_sealed_rows=split.test_rows > 0,
        weight=weight,
        group=features.names if features and has_copies else split.group,
        time=split.time,
        distributions=distributions(features, dataset.inputs[rows], ranked) if features else [],
    )
    return after_test(reference, summary)


def after_test(reference: Reference, summary: Summary) -> Reference:
    """With any test's figures, which are the model's own: validation scored each fold's networks.

    A test of few periods or groups cannot say how far its figure moves, so it replaces none.
    Nor does a supplied test of a model with a key, which mixes known and unseen values.
    """
    if (test := summary.test) is None:
        return reference
    reference, known = replace(reference, has_sealed_rows=False), reference.known
    is_short = test.periods is not None and test.periods.count < FEWEST_PERIODS
    is_mixed = known is not None and "test" in summary.split.supplied
    if reference.figure.source == "test" or test.interval.high is None or is_short or is_mixed:
        return reference
    if known and test.known_values:
        known = _tested(known, test.known_values.loss, test.rows)
    return replace(
        reference, figure=_tested(reference.figure, test.interval, test.rows), known=known
    )


def _tested(validation: Figure, loss: Interval, rows: int) -> Figure:
    """A small test often lacks the rare large losses that validation met, so it gets a margin."""
    before = validation.loss
    reach = 0 if before.high is None else before.high - before.estimate
    # Validation's interval has a doubled variance, for its folds.
    return Figure(loss, rows, "test", reach * math.sqrt(validation.rows / rows / 2))


def evaluate_apart(
    evaluator: Evaluator, new: NewRows, table: pl.DataFrame, split: Split, test_rows: TestRows
) -> Evaluation:
    """Score the rows that are not in the study's `table`; if there are none, its own."""
    inputs = evaluator.features.names if evaluator.features else SKETCH_COLUMNS
    names = [*inputs, evaluator.target.name]
    places = None
    if set(names) <= set(table.columns):
        places = _recognize(table.select(names), new.table.frame.select(names), split)
    if places is None:
        return evaluator.evaluate_unchecked(new)
    is_test = np.isin(places, split.test) & (test_rows != "trained")
    kinds: dict[RowKind, Mask] = {
        "new": places < 0,
        "test": is_test & (test_rows != "sealed"),
        "trained": (places >= 0) & ~is_test,
    }
    scored = next((kind for kind, rows in kinds.items() if rows.any()), None)
    if scored is None:
        raise SnugfitError(
            f"Sealed rows are scored only by the test, and all of {new.table.source} is among the "
            "study's sealed test rows. Run test, or give other rows."
        )
    found = evaluator.evaluate(new[np.flatnonzero(kinds[scored])])
    if scored != "new":
        found = replace(found, change=None, finding=None)
    known = KnownRows(int(kinds["trained"].sum()), int(is_test.sum()))
    notices = [_own_rows(known, scored, test_rows)] if (places >= 0).any() else []
    return replace(found, scored=scored, known_rows=known, notices=notices + found.notices)


def _own_rows(known: KnownRows, scored: str, test_rows: TestRows) -> Notice:
    parts = [f"{counted(known.trained, 'row')} that it trained on"] * bool(known.trained)
    parts += [counted(known.test, f"{'sealed ' * (test_rows == 'sealed')}test row")] * bool(
        known.test
    )
    outcome = {
        "new": "They are left out.",
        "test": "No row is new, so the test rows are scored again.",
        "trained": "No row is new, so the training rows are scored, and the figures flatter.",
    }
    message = f"The data holds the study's own rows: {' and '.join(parts)}. {outcome[scored]}"
    return Notice("own-rows", message)


def _recognize(own: pl.DataFrame, given: pl.DataFrame, split: Split) -> Ints | None:
    """Where each given row is in `own`, or -1, despite sorting, rounding and one edited column.

    In a table of coarse columns, new rows equal old ones by coincidence, and to leave those out
    would leave only the unusual ones. If that cannot be ruled out, the result is `None`.
    """
    given = given.select(column.name for column in given if column.count())
    own = pl.DataFrame([rounded_like(own[column.name], column) for column in given])
    # Rows that the split keeps together without a key are copies, and so no coincidence.
    units = np.arange(own.height) if split.summary.group else split.structure.units
    # Test rows pair off first, so that a row in doubt stays sealed.
    order = np.argsort(~np.isin(np.arange(own.height), split.test), kind="stable")
    places, is_first = np.full(given.height, -1), False
    chances: list[float] = []
    for old, new in zip(_hashes(own.cast(given.schema)), _hashes(given), strict=True):
        left = np.flatnonzero(places < 0)
        if chances and not new[left].is_in(old.implode()).any():
            continue
        # New rows equal old ones about as often as the old ones equal each other.
        rows = pl.DataFrame({"key": old, "unit": units})
        chance = rows.select((pl.col("unit").n_unique().over("key") > 1).mean()).item()
        if not chances:
            is_first = old.equals(new.head(len(old)))
        elif sum(chances) + chance >= _FEW_COINCIDENCES:
            continue
        free = order[~np.isin(order, places)]
        old_rows, new_rows = pair_off(old[free], new[left])
        places[left[new_rows]] = free[old_rows]
        chances.append(chance)

    chance, found = sum(chances), np.sum(places >= 0)
    noise = math.sqrt(chance * (1 - chance) * (1 / given.height + 2 / own.height))
    is_beyond_chance = found / given.height > chance + 3 * noise
    is_whole = any(np.array_equal(np.sort(places), np.sort(part)) for part in (split.test, order))
    if is_first or is_whole or (is_beyond_chance and chance < _FEW_COINCIDENCES):
        return places
    is_in_doubt = is_beyond_chance or 2 * found > min(given.height, own.height)
    return None if is_in_doubt else np.full(given.height, -1)


def _hashes(frame: pl.DataFrame) -> Iterator[pl.Series]:
    """A hash of each row: first of all its cells, and then without each column in turn."""
    cells = [column.to_frame().hash_rows(seed).to_numpy() for seed, column in enumerate(frame)]
    whole = sum(cells[1:], cells[0])
    return (pl.Series(whole - left_out) for left_out in [np.uint64(0), *cells])
