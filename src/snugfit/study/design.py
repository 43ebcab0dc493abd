"""The layout of an experiment: its baseline, what it compares, and what each run is called."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from snugfit.records import settings
from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import REGULARIZERS_OFF, Recipe
from snugfit.study.runner import Runner
from snugfit.study.trials import Candidate, Role

Tell = Callable[[str], None]
"""Takes a sentence on what the search did and why."""


@dataclass(frozen=True)
class Design:
    base: Recipe
    baseline: Candidate
    varied: tuple[str, ...]
    """The regularizers whose effect is measured."""
    conduct: Callable[[Runner, Tell], None]
    """Trains the candidates."""
    blends: bool

    def role(self, candidate: Candidate) -> Role:
        if candidate == self.baseline:
            return "baseline"
        if candidate == Candidate(self.baseline.recipe.without()):
            return "unregularized"
        is_linear = self.baseline.recipe.hidden and not candidate.recipe.hidden
        return "linear" if is_linear else "candidate"

    def name(self, candidate: Candidate) -> str:
        if (role := self.role(candidate)) in ("baseline", "unregularized"):
            return role
        changes = settings.differences(candidate.recipe, self.baseline.recipe)
        words = ["linear"] if role == "linear" and changes.pop("hidden") == () else []
        words += [candidate.encoding] if candidate.encoding != "plain" else []
        return " ".join([*words, settings.spell_all(changes)]).strip()

    def regularizers_of(self, candidate: Candidate) -> tuple[str, ...] | None:
        """The varied regularizers that set it apart from the baseline; `None` if more does."""
        if replace(candidate, recipe=candidate.recipe.without(self.varied)) != self.baseline:
            return None
        return tuple(name for name in candidate.recipe.regularizers if name in self.varied)


def sweep(base: Recipe, vary: dict[str, list[Any]], applicable: tuple[str, ...]) -> Design:
    """Every combination of the varied values, each beside its like without those regularizers."""
    varied = tuple(name for name in REGULARIZERS_OFF if name in vary)
    recipes = settings.grid(base, vary)
    if useless := {name for recipe in recipes for name in recipe.regularizers} - {*applicable}:
        raise SnugfitError(
            f"This network has nothing for {min(useless)} to act on, so the comparison would be "
            "empty. Give it hidden or dropout layers, or leave the setting out."
        )
    optimizers = {recipe.optimizer for recipe in recipes}
    for name, optimizer in (("momentum", "sgd"), ("betas", "adam")):
        if name in vary and optimizer not in optimizers:
            raise SnugfitError(
                f"{name} acts on {optimizer} alone, so the comparison would be empty. "
                f"Add --set optimizer={optimizer}."
            )
    controls = list(dict.fromkeys(recipe.without(varied) for recipe in recipes))
    baseline = base.without(varied) if base.without(varied) in controls else controls[0]
    candidates = [Candidate(one) for one in (baseline, baseline.without(), *controls, *recipes)]
    return Design(
        base=base,
        baseline=Candidate(baseline),
        varied=varied,
        conduct=lambda runner, _: runner.train(candidates, "Training"),
        blends=False,
    )
