"""Each run's one verdict: what its own curves show, set right by how the other runs did."""

from dataclasses import replace

from snugfit.records.diagnosis import Assessment, Verdict
from snugfit.records.summary import Effect, Recommendation
from snugfit.study.search.search import Search
from snugfit.study.selection import Selector
from snugfit.study.trials import Candidate, Trial, ranked

_CLOSE, _FAR = 1.02, 1.1
"""Losses within the first factor of each other are alike, and those beyond the second are not."""
_BEYOND_HELP = ("diverged", "not-learning")


def as_good(loss: float, detectable: float | None) -> float:
    """The highest loss that does about as well as `loss`: about a standard error above it."""
    return min(max(_CLOSE * loss, loss + (detectable or 0) / 2), _FAR * loss)


def baseline_diagnosis(
    baseline: Trial, effects: list[Effect], advice: Recommendation
) -> Assessment:
    """A baseline that regularization clearly improves did overfit, however its curves look."""
    found, recipe = baseline.diagnosis, baseline.candidate.recipe
    cures = [
        one
        for one in filter(None, [*effects, advice.stopping])
        if one.finding == "helped" and one.change.estimate < (1 - _CLOSE) * (one.reference or 0)
    ]
    # The advice may be to take a module's own dropout away, which is no sign of overfitting.
    is_regularized = advice.recipe.without() == recipe.without()
    is_regularized &= advice.recipe.dropout >= recipe.dropout
    if found.verdict in ("overfitting", *_BEYOND_HELP):
        return found
    if cures or (advice.finding == "helped" and is_regularized):
        return replace(found, verdict="overfitting", symptom="regularization-helps")
    return found


def verdicts(
    experiment: Selector, search: Search, baseline: Verdict, advice: Recommendation
) -> dict[Candidate, Verdict]:
    """The verdict on every trial, given that on the baseline.

    Among runs that differ in their regularizers alone, the advised one marks the right amount. One
    that does worse has too little if it fits its training rows more closely, and else too much.
    Where its own sweep has a run as good as the advised one, it is held against that.
    """
    trials = experiment.runner.trials
    found = {trial.candidate: _beside_the_leader(trial, experiment) for trial in trials}
    alike = ranked(t for t in experiment.trials if search.regularizers_of(t.candidate) is not None)
    for trial in alike:
        if trial.candidate.recipe.patience or found[trial.candidate] in _BEYOND_HELP:
            continue
        advised = next((one for one in alike if one.candidate.recipe == advice.recipe), alike[0])
        level = as_good(advised.validation_loss, advice.detectable)
        if trial.validation_loss > level > 0:
            used = search.regularizers_of(trial.candidate)
            sweep = (one for one in alike if search.regularizers_of(one.candidate) == used)
            right = next((one for one in sweep if one.validation_loss <= level), advised)
            fits_closer = trial.at_kept_epoch()[0] < right.at_kept_epoch()[0]
            found[trial.candidate] = "overfitting" if fits_closer else "underfitting"
        elif baseline == "overfitting" and _is_cure(trial, alike, search):
            found[trial.candidate] = "good-fit"
    return found | {search.baseline: baseline}


def _beside_the_leader(trial: Trial, experiment: Selector) -> Verdict:
    """Its curves may settle, though it fits its training rows worse than another does new ones."""
    if trial.diverged:
        return "diverged"
    rivals = experiment.runner.trials.on_folds(trial.folds)
    lowest = min(rival.validation_loss for rival in rivals)
    is_outdone = trial.at_kept_epoch()[0] > _FAR * lowest > 0
    verdict = trial.diagnosis.verdict
    return "underfitting" if verdict == "good-fit" and is_outdone else verdict


def _is_cure(trial: Trial, alike: list[Trial], search: Search) -> bool:
    """Whether it beats the baseline, and ends near the lowest point of its own curve."""
    plain = [one.validation_loss for one in alike if one.candidate == search.baseline]
    is_better = any(_CLOSE * trial.validation_loss < loss for loss in plain)
    return is_better and trial.validation_loss < _FAR * trial.curves()[1].min()
