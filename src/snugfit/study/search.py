"""The default experiment."""

from snugfit.records import settings
from snugfit.records.recipe import Recipe
from snugfit.study.design import Design, Tell
from snugfit.study.options import Options
from snugfit.study.problem import Problem
from snugfit.study.runner import Runner
from snugfit.study.trials import Candidate


def search(base: Recipe, options: Options, problem: Problem, applicable: tuple[str, ...]) -> Design:
    usual = {"l2": 1e-3, "weight_decay": 0.1, "dropout": 0.2, "patience": base.epochs}
    free = {name: usual[name] for name in applicable if name not in options.fixed}
    changes = [{}, *({name: value} for name, value in free.items()), free]
    candidates = [Candidate(settings.changed(base, change)) for change in changes]

    def conduct(runner: Runner, tell: Tell) -> None:
        runner.train([*candidates, Candidate(base.without())], "Training")

    return Design(base, Candidate(base), tuple(free), (Candidate(base),), conduct, blends=True)
