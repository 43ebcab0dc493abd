"""What each regularizer, and each step of the search, changed in the validation loss."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from snugfit.records.recipe import REGULARIZERS
from snugfit.records.summary import Effect
from snugfit.study.search.search import AS_GIVEN, Search
from snugfit.study.selection import Selection, Selector
from snugfit.study.trials import Trial

BASELINE, COMBINATION, STOPPING = "baseline", "combination", REGULARIZERS["patience"].title

Comparison = tuple[str, Selection, str, Selection]
"""A name and its selection, then what it is set against."""


def compare(selector: Selector, search: Search, comparisons: Sequence[Comparison]) -> list[Effect]:
    """Paired changes in loss, whose intervals share one 5% chance of error."""
    found = []
    for name, pick, against, other in comparisons:
        change, finding = selector.judge(pick, other, len(comparisons))
        run = search.name(next(iter(pick.shares)).candidate) if len(pick.shares) == 1 else None
        effect = Effect(name=name, against=against, run=run, change=change, finding=finding)
        found.append(replace(effect, reference=selector.sample.mean(other.losses)))
    return found


def effects(selector: Selector, search: Search) -> list[Effect]:
    """Each regularizer at its best strength: with early stopping, against that alone.

    Then, as the weaker claim, without early stopping and against the baseline's last epoch.
    """
    kinds: dict[str, dict[str, list[Trial]]] = {
        STOPPING: defaultdict(list),
        BASELINE: defaultdict(list),
    }
    for trial in selector.trials:
        if (used := search.regularizers_of(trial.candidate)) is not None:
            against = STOPPING if "patience" in used else BASELINE
            hidden = ("patience", "l2") if "l2_toward" in used else ("patience",)
            others = [_title(name, trial) for name in used if name not in hidden]
            kinds[against][COMBINATION if others[1:] else (others or [against])[0]].append(trial)
    if STOPPING in kinds[STOPPING]:
        kinds[BASELINE][STOPPING] = kinds[STOPPING][STOPPING]
    usual = [one.title for one in REGULARIZERS.values()]
    rest = [kind for trials in kinds.values() for kind in trials if kind != COMBINATION]
    order = dict.fromkeys([*usual, *rest, COMBINATION])
    found = []
    for against, trials in kinds.items():
        if against in trials:
            control = selector.best(trials.pop(against))
            comparisons = [
                (kind, selector.best(trials[kind]), against, control)
                for kind in order
                if kind in trials
            ]
            found += compare(selector, search, comparisons)
    return found


def gains(selector: Selector, search: Search, chosen: Selection) -> list[Effect]:
    """A search's steps from the baseline, stopped early, to the model; each on top of the last."""
    alike = [t for t in selector.trials if search.regularizers_of(t.candidate) is not None]
    start = [t for t in alike if t.candidate == search.twins(search.baseline)[-1]]
    if not search.blends or not start:
        return []
    plain = [trial for trial in selector.trials if trial.candidate.encoding == "plain"]
    steps = [(BASELINE if start[0].candidate == search.baseline else STOPPING, start)]
    untaught = [trial for trial in selector.trials if not trial.candidate.teacher]
    steps += [("regularizers", alike), ("other recipes", plain), ("encoding", untaught)]
    steps += [("learning from trees", selector.trials)]
    picks: list[tuple[str, Selection]] = []
    for name, among in steps:
        # A step that brings no new winner would be set against itself.
        if (best := selector.best(among)).shares not in [pick.shares for _, pick in picks]:
            picks.append((name, best))
    has_equal_terms = search.eligible(selector.trials) == selector.trials
    if list(chosen.shares.values()) != [1] and has_equal_terms:
        picks.append(("averaging", selector.scored(chosen.predictions)))
    return compare(selector, search, [(*after, *before) for before, after in pairwise(picks)])


def against_as_given(selector: Selector, search: Search, chosen: Selection) -> Effect | None:
    """The choice against the user's module as it was written, if that ran."""
    if not (given := [trial for trial in selector.trials if trial.candidate == search.as_given]):
        return None
    own = selector.best(given)
    pick = (
        own if chosen.shares == own.shares else selector.scored(chosen.predictions, chosen.shares)
    )
    return compare(selector, search, [("the choice", pick, AS_GIVEN, own)])[0]


def _title(name: str, trial: Trial) -> str:
    if name == "l2_toward":
        return f"L2 toward {'the start' if trial.candidate.recipe.l2_toward == 'start' else 'zero'}"
    return REGULARIZERS[name].title if name in REGULARIZERS else name
