"""When a search stops spending on a recipe."""

from collections.abc import Sequence

from snugfit.study.runner import Runner
from snugfit.study.trials import Candidate

FIRST_ROUND = 0.4
"""The share of the folds after which recipes that are clearly behind are dropped."""
_CLEARLY_BEHIND = 0.02
"""By this share of the leader's loss, at the near end of the interval."""


def is_behind(runner: Runner, twins: Sequence[Candidate], folds: int) -> bool:
    """Judged after whole folds: in mid-schedule, the runs without regularizers look best."""
    so_far = [runner.trial(t.candidate, folds) for t in runner.trials if len(t.folds) >= folds]
    sound = sorted((t for t in so_far if not t.diverged), key=lambda t: t.validation_loss)
    own = next((trial for trial in sound if trial.candidate in twins), None)
    if own is None:
        return True
    problem = runner.problem
    rows = problem.split.validation[: sum(problem.split.summary.validation_rows[:folds])]
    losses, leaders = (problem.row_losses(runner.predictions(t), rows) for t in (own, sound[0]))
    near_end = problem.sample(rows).interval(losses - leaders).low
    return near_end is not None and near_end > _CLEARLY_BEHIND * sound[0].validation_loss
