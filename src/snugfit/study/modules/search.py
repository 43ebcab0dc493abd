"""The experiment for a module, whose runs are dear: about eight of them, and one network."""

import math

from snugfit.model.module import ModuleForm
from snugfit.records import settings
from snugfit.records.recipe import REGULARIZER_NAMES, REGULARIZERS_OFF, Recipe
from snugfit.study.design import Design, Tell, sweep
from snugfit.study.options import Options
from snugfit.study.runner import Runner
from snugfit.study.strengths import STRENGTHS, overfits, scaled
from snugfit.study.trials import Candidate, Trial

_EPOCHS = {"quick": 15, "normal": 30, "thorough": 60}
_LEAST_STEPS = {"quick": 300, "normal": 1_000, "thorough": 2_000}
_MOST_EPOCHS = 200
_ROWS_FOR_ALL_EPOCHS = 20_000
_MOVES = {"quick": 0, "normal": 1, "thorough": 4}


def module_design(
    form: ModuleForm, options: Options, rows: int, batch_size: int | None
) -> tuple[Design, int]:
    """The design, and the most trainings that it takes on each fold.

    `batch_size` is that of the user's DataLoader, if there is one.
    """
    base = _base_recipe(options, rows, batch_size or 64)
    applicable = tuple(name for name in REGULARIZERS_OFF if name != "dropout" or form.has_dropout)
    vary = options.vary
    if not form.has_dropout:
        base = base.without(["dropout"])
        # With nothing else to vary, `sweep` refuses the empty comparison.
        vary = {name: values for name, values in vary.items() if name != "dropout"} or vary
    if vary:
        design = sweep(base, vary, applicable)
        recipes = settings.grid(base, vary)
        recipes += [
            design.baseline.recipe.without(),
            *(one.without(design.varied) for one in recipes),
        ]
        return design, len({recipe.without(["patience"]) for recipe in recipes})

    free = tuple(name for name in applicable if name not in options.fixed)
    search = _Search(base, free, rows, _MOVES[options.effort])
    design = Design(base, Candidate(base), free, search.conduct, blends=False)
    return design, search.trainings


def _base_recipe(options: Options, rows: int, batch_size: int) -> Recipe:
    """The user's base, or Adam at the rate that suits most modules; then whatever `set` fixes."""
    if options.base:
        return settings.changed(options.base, options.set)
    steps = math.ceil(rows / (options.set.get("batch_size", batch_size) or rows))
    epochs = max(
        _EPOCHS[options.effort] * min(1, math.sqrt(_ROWS_FOR_ALL_EPOCHS / rows)),
        min(_LEAST_STEPS[options.effort] / steps, _MOST_EPOCHS),
    )
    usual = Recipe(
        lr=2e-3, schedule="cosine", warmup=0.05, batch_size=batch_size, epochs=math.ceil(epochs)
    )
    return settings.changed(usual, options.set)


class _Search:
    """The baseline, each regularizer alone, the best of those moved, and then a combination."""

    def __init__(self, base: Recipe, free: tuple[str, ...], rows: int, moves: int) -> None:
        self._base, self._moves = base, moves
        self._strengths = [name for name in STRENGTHS if name in free]
        self._stopping = {"patience": base.epochs} if "patience" in free else {}
        self._steps = base.epochs * math.ceil(rows / (base.batch_size or rows))

    @property
    def trainings(self) -> int:
        unregularized = self._base.without(["patience"]) != self._base.without()
        searched = len(self._strengths) + self._moves + 1 if self._strengths else 0
        return 1 + unregularized + searched

    def conduct(self, runner: Runner, tell: Tell) -> None:
        first = [self._with({}), self._with(self._stopping), Candidate(self._base.without())]
        runner.train(first, "Baseline")
        if not self._strengths:
            return
        strong = overfits(runner.trial(first[0]))
        tell(
            "The baseline overfits, so each regularizer was tried alone at a strong setting."
            if strong
            else "The baseline does not overfit, so each regularizer was tried alone, and mildly."
        )
        singles = [self._with({name: self._usual(name, strong)}) for name in self._strengths]
        runner.train(singles, "Each regularizer")
        for _ in range(self._moves):
            self._move_the_best(runner, tell)
        self._combine(runner, tell)

    def _usual(self, name: str, strong: bool) -> float:
        # Decay works through lr * weight_decay * steps, so a short training needs more of it.
        decay = 0.4 / (self._base.lr * self._steps)
        mild = {"l2": 1e-4, "weight_decay": decay, "dropout": 0.1}[name]
        return scaled(name, mild, 10 if strong else 1, self._base.lr)

    def _move_the_best(self, runner: Runner, tell: Tell) -> None:
        if not (ranked := self._ranked_singles(runner)):
            return
        name, trial = ranked[0]
        value, stronger = getattr(trial.candidate.recipe, name), overfits(trial)
        tried = {getattr(other.candidate.recipe, name) for other in runner.trials}
        factors = (3, 1 / 3) if stronger else (1 / 3, 3)
        values = [scaled(name, value, factor, self._base.lr) for factor in factors]
        # Rounding keeps a step back from landing exactly on the value that it came from.
        new = [one for one in values if not any(math.isclose(one, t, rel_tol=0.1) for t in tried)]
        if new:
            runner.train([self._with({name: new[0]})], "Moving the best")
            tell(
                f"The best alone was {REGULARIZER_NAMES[name]} at {value:g} (verdict: "
                f"{trial.diagnosis.verdict}), so {new[0]:g} was tried."
            )

    def _combine(self, runner: Runner, tell: Tell) -> None:
        """L2 and decay do the same job, so only the better of them joins dropout."""
        best: dict[bool, tuple[str, float]] = {}
        for name, trial in self._ranked_singles(runner):
            best.setdefault(name == "dropout", (name, getattr(trial.candidate.recipe, name)))
        if chosen := dict(best.values()):
            runner.train([self._with(chosen), self._with(chosen | self._stopping)], "Combination")
            tell(f"The best strengths ({settings.spell_all(chosen)}) were then combined.")

    def _ranked_singles(self, runner: Runner) -> list[tuple[str, Trial]]:
        singles = [
            (name, trial)
            for trial in runner.contenders()
            for name in self._strengths
            if settings.differences(trial.candidate.recipe, self._base).keys() == {name}
        ]
        return sorted(singles, key=lambda single: single[1].validation_loss)

    def _with(self, changes: dict[str, float] | dict[str, int]) -> Candidate:
        return Candidate(settings.changed(self._base, changes))
