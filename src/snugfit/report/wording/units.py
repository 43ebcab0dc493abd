"""A regression's summary as people read it: each mean squared error as its root.

A change, and each end of its interval, becomes the difference that it makes to the root. That keeps
their signs, so every finding stands, and no gain exceeds the whole loss.
"""

import math
import re
from dataclasses import replace
from typing import Any, TypeVar

from snugfit.records.summary import Effect, Interval, RunSummary, Summary
from snugfit.report.wording.formatting import number

_SQUARED = "mean squared error"
_FIGURE = re.compile(r"\d[\d.]*(?<!\.)(e[-+]\d+)?")
_Record = TypeVar("_Record")


def in_target_units(summary: Summary) -> Summary:
    """For showing only. Any other study's summary comes back as it is."""
    if summary.data.classes or not summary.loss_name.startswith(_SQUARED):
        return summary
    chosen, test, trees = summary.chosen, summary.test, summary.boosted_trees
    loss, reason = chosen.validation_loss.estimate, summary.diagnosis.reason

    def effect(one: Effect) -> Effect:
        return replace(_rooted(one), change=_change(one.change, one.reference or loss))

    return replace(
        summary,
        loss_name=summary.loss_name.replace(_SQUARED, "RMSE"),
        chosen=replace(
            _rooted(chosen),
            against_constant=_change(chosen.against_constant, summary.constant.validation_loss),
        ),
        test=test
        and replace(
            _rooted(test), against_constant=_change(test.against_constant, test.constant_loss)
        ),
        diagnosis=replace(
            _rooted(summary.diagnosis),
            reason=_FIGURE.sub(lambda found: number(_root(float(found[0]))), reason),
        ),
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


def _run(run: RunSummary) -> RunSummary:
    run = replace(_rooted(run), curves=_rooted(run.curves))
    if run.validation_loss is None or run.train_loss is None:
        return run
    return replace(run, gap=run.validation_loss - run.train_loss)


def _rooted(record: _Record) -> _Record:
    """With the root of each field that holds losses."""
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
