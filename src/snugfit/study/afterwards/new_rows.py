"""A study's model on new labelled rows. The study's own rows are recognized, and kept apart."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from snugfit.data.split import Split
from snugfit.evidence.intervals import FEWEST_PERIODS
from snugfit.model.evaluation.drift import distributions
from snugfit.model.evaluation.evaluator import SKETCH_COLUMNS, Evaluator, NewRows
from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.errors import SnugfitError, counted
from snugfit.records.evaluation import Evaluation, Figure, KnownRows, Reference, RowKind
from snugfit.records.summary import Interval, Notice, Summary, TestResult
from snugfit.study.dataset import Dataset

TestRows = Literal["sealed", "tested", "trained"]
"""What has become of a study's test rows. A refit trains on them."""

_ROWS_FOR_DISTRIBUTIONS = 5_000
_MOST_DECIMALS = 6
_SIX_DIGITS = 1e-5
"""The relative error of a number that was saved as a float32, or with six significant digits."""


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
    return after_test(reference, summary.test) if summary.test else reference


def after_test(reference: Reference, test: TestResult) -> Reference:
    """With the test's figures, which are the model's own: validation scored each fold's networks.

    A test of few periods or groups cannot say how far its figure moves, so it replaces none.
    """
    reference, known = replace(reference, has_sealed_rows=False), reference.known
    is_short = test.periods is not None and test.periods.count < FEWEST_PERIODS
    if reference.figure.source == "test" or test.interval.high is None or is_short:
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
    if scored == "trained":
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
    """Where each given row is in `own`, or -1, whatever their order and however they were rounded.

    In a table of coarse columns, new rows equal old ones by coincidence, as often as the old ones
    equal each other. Matches count if there are clearly more. If there are too many coincidences to
    tell, the result is `None`.
    """
    rounded = pl.DataFrame([_rounded_like(column, given[column.name]) for column in own])
    old, new = (part.hash_rows() for part in (rounded.cast(given.schema), given))
    is_test = np.isin(np.arange(len(old)), split.test)
    rows = pl.DataFrame({"key": old, "unit": split.structure.units}).with_row_index("place")
    # Equal rows pair off in turn, test rows first, so that a row in doubt stays sealed.
    turn = pl.int_range(pl.len()).over("key").alias("turn")
    in_turn = rows[np.argsort(~is_test, kind="stable")].with_columns(turn)
    paired = new.to_frame("key").with_columns(turn)
    paired = paired.join(in_turn, ["key", "turn"], how="left", maintain_order="left")
    places = paired["place"].cast(pl.Int64).fill_null(-1).to_numpy()

    chance = rows.select((pl.col("unit").n_unique().over("key") > 1).mean()).item()
    noise = math.sqrt(chance * (1 - chance) * (1 / len(new) + 2 / len(old)))
    is_whole = any(np.array_equal(np.sort(places), np.sort(p)) for p in (split.test, rows["place"]))
    if is_whole or np.isin(new, old).mean() > chance + 3 * noise:
        return places
    is_in_doubt = 2 * np.sum(places >= 0) > min(len(new), len(old))
    return None if is_in_doubt else np.full(len(new), -1)


def _rounded_like(own: pl.Series, given: pl.Series) -> pl.Series:
    """Each of the study's numbers as the nearest given one, if rounding explains the difference."""
    if own.dtype != pl.Float64 or given.dtype != pl.Float64 or not given.count():
        return own
    marks: Floats = np.unique(given.drop_nulls().to_numpy())
    values = own.to_numpy()
    nearest = marks[np.searchsorted((marks[1:] + marks[:-1]) / 2, values)]
    steps = (10.0**-n for n in range(_MOST_DECIMALS + 1) if (marks.round(n) == marks).all())
    error = next(steps, 0) / 2 + _SIX_DIGITS * np.median(np.abs(marks))
    is_close = np.isclose(values, nearest, _SIX_DIGITS, error)
    return pl.Series(own.name, np.where(is_close, nearest, values), nan_to_null=True)
