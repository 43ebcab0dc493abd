"""Enters a network that trees teach in the race, where the trees' own score says that it may pay.

Boosted trees suit sparse counts and categories that act together. A forest suits tables where the
nearest rows tell most. Neither joins the model: only their student can.
"""

from functools import partial

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.records.summary import Teacher
from snugfit.study.runner import Runner
from snugfit.study.search.search import Search
from snugfit.study.selection import Selection, Selector
from snugfit.study.teaching.students import BY_TREES, SCHEDULE, room_for_rows
from snugfit.study.teaching.trees import can_grow
from snugfit.study.trials import Candidate

_REAL_ROWS = range(100, 30_000)
"""Fewer cannot show whether trees help, and more would need too many made-up rows."""
_LEAST_GAIN = 0.005
"""Of the blend's loss."""
_SHARES = (0.2, 0.4, 0.7, 1.0)


def _may_teach(search: Search, runner: Runner) -> bool:
    dataset = runner.dataset
    return (
        search.effort != "quick"
        and not search.fixed & SCHEDULE
        and max(dataset.split.summary.train_rows) in _REAL_ROWS
        and can_grow(dataset)
        and room_for_rows(dataset) > 0
    )


def grow_trees_meanwhile(search: Search, runner: Runner) -> None:
    """scikit-learn's trees keep Python to one core, so they grow while the networks train."""
    if can_grow(runner.dataset) and runner.trees.are_quick:
        kinds = [runner.trees.boosted, *[runner.trees.forest] * _may_teach(search, runner)]
        folds = range(runner.folds.experiment)
        runner.meanwhile(partial(kind, fold) for kind in kinds for fold in folds)


def race_student(search: Search, runner: Runner) -> None:
    """Train a student on the experiment's folds, if trees would add to the blend there."""
    selector = Selector(runner, runner.folds.experiment)
    if not _may_teach(search, runner) or not (trials := search.eligible(selector.trials)):
        return
    blend = selector.blend(trials)
    gains = {name: _gain(selector, blend, own) for name, own in _teachers(runner).items()}
    teacher = max(gains, key=gains.__getitem__)
    if gains[teacher] < _LEAST_GAIN * selector.sample.mean(blend.losses):
        return
    student = Candidate(search.candidate(BY_TREES).recipe, "bins", teacher)
    runner.train([student], f"Learning from {teacher}", runner.folds.experiment)
    search.steps.append(
        f"The blend did better with {teacher} mixed in. So such trees, grown on a fold's training "
        "rows, labelled made-up rows for one more network to learn from."
    )


def _teachers(runner: Runner) -> dict[Teacher, Floats]:
    """Each kind of trees' predictions for the experiment's validation rows."""
    boosted = np.vstack([predictions for _, predictions in runner.boosted_trees()])
    runner.check_clock()
    forest = runner.each(runner.trees.forest, range(runner.folds.experiment))
    return {"boosted trees": boosted, "a forest": np.vstack(forest)}


def _gain(selector: Selector, blend: Selection, predictions: Floats) -> float:
    """How far the blend's loss falls when these predictions get the share that suits them."""
    mixes = (blend.predictions + share * (predictions - blend.predictions) for share in _SHARES)
    return max(selector.sample.mean(blend.losses - selector.scored(mix).losses) for mix in mixes)
