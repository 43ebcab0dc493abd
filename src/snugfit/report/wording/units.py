"""Converts a regression's summary from mean squared errors to RMSEs, which people find easier.

A change, and each end of its interval, becomes the difference that it makes to the root. That keeps
their signs, so every finding stands, and no gain exceeds the whole loss.
"""

import math
from dataclasses import replace
from typing import Any, TypeVar

from snugfit.records.diagnosis import Diagnosis
from snugfit.records.evaluation import Comparison, Evaluation
from snugfit.records.summary import Effect, Interval, Periods, Recommendation, RunSummary, Summary
from snugfit.report.wording.diagnosis import reason
from snugfit.report.wording.formatting import number

_ROOT_NAMES = {
    "mean squared error": "RMSE",
    "mean squared error of the logarithm": "RMSE of the logarithm",
}
_Record = TypeVar("_Record")
_Change = TypeVar("_Change", Effect, Periods, Recommendation)


def in_target_units(summary: Summary) -> Summary:
    """A copy to show, never to store. With any other loss, its figures stay as they are."""
    if summary.data.classes or summary.loss_name not in _ROOT_NAMES:
        return replace(summary, diagnosis=_spelled(summary.diagnosis))
    chosen, test, trees = summary.chosen, summary.test, summary.boosted_trees
    loss, periods = chosen.validation_loss.estimate, summary.validation.periods

    def effect(one: _Change) -> _Change:
        return replace(_rooted(one), change=_change(one.change, one.reference or loss))

    def advice(one: Recommendation) -> Recommendation:
        least = one.detectable and -_root_change(-one.detectable, one.reference)
        return replace(
            effect(one), detectable=least, stopping=one.stopping and effect(one.stopping)
        )

    return replace(
        summary,
        recommendation=summary.recommendation and advice(summary.recommendation),
        loss_name=_ROOT_NAMES[summary.loss_name],
        chosen=replace(
            _rooted(chosen),
            against_constant=_change(chosen.against_constant, summary.constant.validation_loss),
        ),
        test=test
        and replace(
            _rooted(test),
            against_constant=_change(test.against_constant, test.constant_loss),
            periods=test.periods and effect(test.periods),
            known_values=test.known_values and _rooted(test.known_values),
        ),
        validation=replace(summary.validation, periods=periods and effect(periods)),
        diagnosis=_diagnosis(summary.diagnosis),
        constant=_rooted(summary.constant),
        runs=[_run(run) for run in summary.runs],
        effects=[effect(one) for one in summary.effects],
        gains=[effect(one) for one in summary.gains],
        more_rows=summary.more_rows and effect(summary.more_rows),
        as_given=summary.as_given and effect(summary.as_given),
        sweeps={name: list(map(_rooted, points)) for name, points in summary.sweeps.items()},
        learning_curve=list(map(_rooted, summary.learning_curve)),
        boosted_trees=trees and replace(_rooted(trees), change=_change(trees.change, loss)),
        second_figures=list(map(_rooted, summary.second_figures)),
        segments=list(map(_rooted, summary.segments)),
        importance=[
            replace(one, loss_increase=_root_change(one.loss_increase, loss))
            for one in summary.importance
        ],
    )


def evaluation_in_target_units(found: Evaluation) -> Evaluation:
    """As `in_target_units`."""
    if found.labels or found.loss_name not in _ROOT_NAMES:
        return found
    before = found.reference
    return replace(
        _rooted(replace(found, reference=None)),
        loss_name=_ROOT_NAMES[found.loss_name],
        against_constant=_change(found.against_constant, found.constant_loss),
        reference=before and _rooted(before),
        change=_change(found.change, before.loss.estimate) if before and found.change else None,
        over_time=list(map(_rooted, found.over_time)),
    )


def comparison_in_target_units(found: Comparison) -> Comparison:
    """As `in_target_units`."""
    if found.task != "regression" or found.loss_name not in _ROOT_NAMES:
        return found
    # The roots differ by the squares' difference over their sum, whichever study comes first.
    roots = _root(found.before_loss) + _root(found.after_loss)
    change = Interval(*(value and value / roots for value in vars(found.change).values()))
    return replace(_rooted(found), loss_name=_ROOT_NAMES[found.loss_name], change=change)


def _diagnosis(found: Diagnosis) -> Diagnosis:
    if found.symptom is None:  # Formats 1 and 2 stored the sentence without its facts.
        return replace(found, reason=f"{found.reason} Here each loss is the square of an RMSE.")
    return _spelled(_rooted(found))


def _spelled(found: Diagnosis) -> Diagnosis:
    """With the losses in its reason written as they are in the tables."""
    return replace(found, reason=reason(found, number)) if found.symptom else found


def _run(run: RunSummary) -> RunSummary:
    run = replace(_rooted(run), curves=_rooted(run.curves))
    if run.validation_loss is None or run.train_loss is None:
        return run
    return replace(run, gap=run.validation_loss - run.train_loss)


def _rooted(record: _Record) -> _Record:
    """A copy with the root of each field that holds losses. Their names tell which those are."""
    names = [name for name in vars(record) if name.endswith(("loss", "interval", "reference"))]
    return replace(record, **{name: _root(getattr(record, name)) for name in names})  # type: ignore[type-var]


def _root(value: Any) -> Any:
    if isinstance(value, Interval):
        return Interval(*map(_root, vars(value).values()))
    if isinstance(value, list):
        return list(map(_root, value))
    return None if value is None else math.sqrt(max(value, 0))


def _change(change: Interval, before: float) -> Interval:
    return Interval(*(_root_change(value, before) for value in vars(change).values()))


def _root_change(change: Any, before: float) -> Any:
    return change and _root(before + change) - _root(before)
