"""Finding the runs that can be compared fairly: those that differ in one thing alone."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from snugfit.records.settings import differences
from snugfit.records.summary import RunSummary, Summary

PENALTIES = ("l2", "weight_decay")
_STRENGTHS = (*PENALTIES, "dropout")


@dataclass(frozen=True)
class Family:
    """Runs that differ in `setting` alone, in order of its value."""

    setting: str
    runs: list[RunSummary]

    @property
    def values(self) -> list[object]:
        return [getattr(run.recipe, self.setting) for run in self.runs]


@dataclass(frozen=True)
class Contrast:
    """A run without regularizers, and the same with early stopping alone or a penalty alone."""

    plain: RunSummary
    stopped: RunSummary | None
    penalized: RunSummary


def complete(summary: Summary) -> list[RunSummary]:
    """The runs that finished every fold. The others' figures cover other rows."""
    most = max(run.folds for run in summary.runs)
    return [run for run in summary.runs if run.folds == most]


def loss_of(run: RunSummary) -> float:
    return math.inf if run.validation_loss is None else run.validation_loss


def lined_up(runs: Sequence[RunSummary], setting: str) -> list[Family]:
    """Every family of two runs or more."""
    groups = defaultdict(list)
    for run in runs:
        shared = tuple(value for name, value in vars(run.recipe).items() if name != setting)
        groups[run.encoding, shared].append(run)
    return [Family(setting, _in_order(group, setting)) for group in groups.values() if group[1:]]


def longest_families(summary: Summary) -> list[Family]:
    """A family for each strength and each varied setting that has one."""
    settings = dict.fromkeys([*_STRENGTHS, *summary.varied])
    candidates = (lined_up(complete(summary), name) for name in settings if name != "patience")
    return [min(families, key=_preference) for families in candidates if families]


def stopped_twin(run: RunSummary, runs: Iterable[RunSummary]) -> RunSummary | None:
    """The best run that differs from this one only by stopping early."""
    twins = [other for other in runs if other.recipe.patience and _differ(other, run, "patience")]
    return None if run.recipe.patience else min(twins, key=loss_of, default=None)


def contrast(runs: Sequence[RunSummary]) -> Contrast | None:
    found = []
    for plain in (run for run in runs if not set(run.recipe.regularizers) - {"dropout"}):
        if penalized := [run for run in runs if _differ(run, plain, *PENALTIES)]:
            found.append(Contrast(plain, stopped_twin(plain, runs), min(penalized, key=loss_of)))
    return min(
        found,
        key=lambda c: (c.stopped is None, c.plain.recipe.dropout, c.plain.role != "baseline"),
        default=None,
    )


def _differ(run: RunSummary, other: RunSummary, *settings: str) -> bool:
    changed = set(differences(run.recipe, other.recipe))
    return run.encoding == other.encoding and bool(changed) and changed <= set(settings)


def _in_order(runs: list[RunSummary], setting: str) -> list[RunSummary]:
    values = [getattr(run.recipe, setting) for run in runs]
    return runs if None in values else sorted(runs, key=lambda run: getattr(run.recipe, setting))


def _preference(family: Family) -> tuple[bool, int, bool, float]:
    """The baseline's first; then longest; then without early stopping, which hides what a
    strength does; then best."""
    apart = all(run.role != "baseline" for run in family.runs)
    stops = family.runs[0].recipe.patience is not None
    return apart, -len(family.runs), stops, min(map(loss_of, family.runs))
