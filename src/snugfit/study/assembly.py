"""Puts a model together: from the folds' networks, or from ones trained afresh on more rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from snugfit.data.encoding import Encoding
from snugfit.model.ensemble import Committee, Ensemble, Voter
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import Recipe
from snugfit.study.problem import Problem
from snugfit.study.runner import Runner
from snugfit.study.trials import Candidate
from snugfit.study.workshop import Workshop
from snugfit.training.protocol import Job, Run


@dataclass(frozen=True)
class Ingredient:
    candidate: Candidate
    share: float
    epochs: int
    """The epoch that the folds chose."""


def from_folds(runner: Runner, ingredients: Sequence[Ingredient], folds: Sequence[int]) -> Ensemble:
    committees = []
    for encoding, group in _by_encoding(ingredients).items():
        for fold in folds:
            voters = []
            for one in group:
                recipe, weights = (
                    one.candidate.recipe,
                    runner.store.load(one.candidate, fold).weights,
                )
                fitted = runner.workshop.trainer.restore(weights, recipe)
                voters.append(Voter(recipe, fitted, one.share / len(folds)))
            prepared = runner.prepared(fold, encoding)
            committees.append(Committee(prepared.encoder, prepared.target_scale, voters))
    problem = runner.problem
    return Ensemble(problem.objective, committees, problem.constant_guess(problem.split.pool))


def retrained(
    problem: Problem, workshop: Workshop, ingredients: Sequence[Ingredient], rows: Ints, copies: int
) -> Ensemble:
    """With no rows to validate on, each network follows its schedule to the folds' epoch."""
    committees = []
    for encoding, group in _by_encoding(ingredients).items():
        prepared = problem.prepare(rows, encoding)
        folds = [replace(prepared.fold, seed=problem.seed(copy)) for copy in range(copies)]
        wanted = [(one, fold) for one in group for fold in folds]
        jobs = [Job((_unwatched(one),), fold, one.epochs) for one, fold in wanted]
        voters = [
            Voter(run.recipe, run.fitted, one.share / copies)
            for (one, _), run in zip(wanted, _runs(workshop, jobs), strict=True)
        ]
        committees.append(Committee(prepared.encoder, prepared.target_scale, voters))
    return Ensemble(problem.objective, committees, problem.constant_guess(rows))


def _unwatched(ingredient: Ingredient) -> Recipe:
    return ingredient.candidate.recipe.without(["patience"])


def _runs(workshop: Workshop, jobs: Sequence[Job]) -> list[Run]:
    done = {}
    for position, (run,) in workshop.run(jobs, "Training on all rows"):
        if run.diverged:
            raise SnugfitError(
                "The chosen recipe diverged when trained on all rows. Keep the folds' model, "
                "or fit again with a lower lr."
            )
        done[position] = run
    return [done[position] for position in range(len(jobs))]


def _by_encoding(ingredients: Sequence[Ingredient]) -> dict[Encoding, list[Ingredient]]:
    groups = defaultdict(list)
    for ingredient in ingredients:
        groups[ingredient.candidate.encoding].append(ingredient)
    return groups
