"""What each regularizer changed, and where the model's gain came from."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from snugfit.evidence.intervals import finding
from snugfit.records.recipe import REGULARIZER_NAMES
from snugfit.records.summary import Effect
from snugfit.study.design import Design
from snugfit.study.judge import Judge, Pick
from snugfit.study.trials import Trial

BASELINE, COMBINATION, STOPPING = "baseline", "combination", REGULARIZER_NAMES["patience"]

Comparison = tuple[str, Pick, str, Pick]
"""A name and its pick, then what it is set against."""


def effects(judge: Judge, design: Design, trials: Sequence[Trial]) -> list[Effect]:
    """Each regularizer at its best strength, against the baseline and early stopping alone."""
    kinds: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        if (used := design.regularizers_of(trial.candidate)) is not None:
            alone = REGULARIZER_NAMES[used[0]] if used else BASELINE
            kinds[COMBINATION if len(used) > 1 else alone].append(trial)
    order = (BASELINE, *REGULARIZER_NAMES.values(), COMBINATION)
    picks = {kind: judge.best(kinds[kind]) for kind in order if kind in kinds}
    comparisons = [
        (kind, pick, against, picks[against])
        for against in (BASELINE, STOPPING)
        for kind, pick in picks.items()
        if against in picks and kind not in (BASELINE, against)
    ]
    return _compared(judge, design, comparisons)


def gains(judge: Judge, design: Design, trials: Sequence[Trial], chosen: Pick) -> list[Effect]:
    """A search's steps from the baseline to the model, each on top of the one before."""
    if not design.blends or trials[0].candidate != design.baseline:
        return []
    regularized = [t for t in trials if design.regularizers_of(t.candidate) is not None]
    plain = [trial for trial in trials if trial.candidate.encoding == "plain"]
    steps = [(BASELINE, trials[:1]), ("regularizers", regularized)]
    steps += [("other recipes", plain), ("encoding", trials)]
    picks, considered = [], 0
    for name, among in steps:
        if len(among) > considered:
            picks.append((name, judge.best(among)))
        considered = len(among)
    if len(chosen.members) != 1 or chosen.members[0][1] < 1:
        picks.append(("averaging", chosen))
    return _compared(judge, design, [(*after, *before) for before, after in pairwise(picks)])


def _compared(judge: Judge, design: Design, comparisons: Sequence[Comparison]) -> list[Effect]:
    found = []
    for name, pick, against, other in comparisons:
        change = judge.sample.interval(pick.losses - other.losses, len(comparisons))
        run = design.name(pick.members[0][0].candidate) if len(pick.members) == 1 else None
        found.append(
            Effect(name=name, against=against, run=run, change=change, finding=finding(change))
        )
    return found
