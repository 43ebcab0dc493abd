"""The kinds of target. Each is a `Task`, with its link, losses, scaling, decoding and metrics."""

from collections.abc import Iterable

from snugfit.records.summary import Label
from snugfit.tasks.arrays import Arrays
from snugfit.tasks.classification import Classification
from snugfit.tasks.regression import Regression
from snugfit.tasks.task import Scored, Scorer, TargetScale, Task

__all__ = [
    "Arrays",
    "Classification",
    "Regression",
    "Scored",
    "Scorer",
    "TargetScale",
    "Task",
    "task_for",
]


def task_for(classes: Iterable[Label], log_target: bool = False) -> Task:
    """The task of a target with these classes, or of a number if there are none."""
    labels = tuple(classes)
    return Classification(labels) if labels else Regression(log_target)
