"""The default experiment: the regularizers one by one, other recipes, then moves from the best."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from snugfit.data.encoding import Encoding, extra_inputs
from snugfit.records import settings
from snugfit.records.errors import counted
from snugfit.records.recipe import Recipe
from snugfit.study import portfolio
from snugfit.study.design import Design, Tell
from snugfit.study.options import Options
from snugfit.study.racing import FIRST_ROUND, is_behind
from snugfit.study.runner import Runner
from snugfit.study.strengths import overfits, scaled
from snugfit.study.trials import Candidate, Trial

_STEP = 3.0
_EARLY = 0.7
"""A baseline that spends more than this share of its epochs past its best overfits badly."""
_MOST_CELLS = 100_000_000
"""What another encoding of all folds' training rows may take: 400 MB."""


def search(base: Recipe, options: Options, applicable: tuple[str, ...]) -> Design:
    free = tuple(name for name in applicable if name not in options.fixed)
    return _Search(base, options, free).design


class _Search:
    def __init__(self, base: Recipe, options: Options, free: tuple[str, ...]) -> None:
        self._base, self._effort, self._free = base, options.effort, free
        self._fixed = options.fixed | ({"dropout"} - {*free})
        self.design = Design(base, Candidate(base), free, self.conduct, blends=True)

    def conduct(self, runner: Runner, tell: Tell) -> None:
        rows = max(runner.problem.split.summary.train_rows)
        linear = () if "hidden" in self._fixed else portfolio.linear_models(rows)
        controls = [*self._twins(Candidate(self._base)), Candidate(self._base.without())]
        runner.train([*controls, *map(self._candidate, linear)], "Baseline")
        self._each_regularizer(runner, tell)
        self._other_recipes(runner, tell)
        if moves := portfolio.MOVES[self._effort]:
            self._move(runner, tell, [t for t in runner.contenders() if self._is_single(t)])
        for _ in range(moves):
            self._move(runner, tell, runner.contenders())

    def _each_regularizer(self, runner: Runner, tell: Tell) -> None:
        found = runner.trial(Candidate(self._base)).diagnosis
        manner, factor = "mild", 1 / _STEP
        if found.verdict == "overfitting":
            is_early = found.wasted_epochs > _EARLY * found.epochs
            manner, factor = ("strong", _STEP) if is_early else ("at usual strengths", 1)
        strengths = {
            name: scaled(name, usual, factor, self._base.lr)
            for name, usual in portfolio.USUAL_STRENGTHS.items()
        }
        singles = [self._candidate({name: strength}) for name, strength in strengths.items()]
        # L2 and decay do the same job, so the combination takes one of them.
        combined = self._candidate({name: strengths[name] for name in ("weight_decay", "dropout")})
        runner.train([*singles, *self._twins(combined)], "Each regularizer")
        tell(f"The baseline's verdict was {found.verdict}, so the regularizers started {manner}.")

    def _other_recipes(self, runner: Runner, tell: Tell) -> None:
        variants = portfolio.VARIANTS[self._effort]
        encodings = dict.fromkeys(one.encoding for one in variants)
        unsuited = [encoding for encoding in encodings if not _suits(encoding, runner)]
        for encoding in unsuited:
            tell(f"The {encoding} encoding was skipped: too few numbers, or too large a table.")
        entrants = dict.fromkeys(
            self._candidate(one.changes, "plain" if one.encoding in unsuited else one.encoding)
            for one in variants
        )
        folds = math.ceil(FIRST_ROUND * runner.folds)
        runner.train(self._with_twins(entrants), "Other recipes", folds)
        ahead = [one for one in entrants if not is_behind(runner, self._twins(one), folds)]
        runner.train(self._with_twins(ahead), "The rest of the folds")
        step = f"Besides the regularizers, {counted(len(entrants), 'other recipe')} ran"
        if folds < runner.folds and (dropped := len(entrants) - len(ahead)):
            step += f"; {dropped} fell clearly behind after {counted(folds, 'fold')} and stopped"
        tell(f"{step}.")

    def _move(self, runner: Runner, tell: Tell, among: Sequence[Trial]) -> None:
        """One step, as its diagnosis points, from the best trial whose step is still untried."""
        for trial in sorted(among, key=lambda trial: trial.validation_loss):
            # Early stopping hides overfitting, so the twin that trained to the end is diagnosed.
            whole = runner.trial(self._twins(trial.candidate)[0])
            recipe, factor = whole.candidate.recipe, _STEP if overfits(whole) else 1 / _STEP
            changes = {
                name: scaled(name, getattr(recipe, name), factor, recipe.lr)
                for name in (*portfolio.USUAL_STRENGTHS, "input_l1")
                if getattr(recipe, name) and name not in self._fixed
            }
            moved = replace(whole.candidate, recipe=settings.changed(recipe, changes))
            if not any(_is_like(moved, other.candidate) for other in runner.trials):
                runner.train(self._twins(moved), "Moving the strengths")
                tell(
                    f"The verdict on [{self.design.name(whole.candidate)}] was "
                    f"{whole.diagnosis.verdict}, so it was tried at {settings.spell_all(changes)}."
                )
                return

    def _candidate(self, changes: Mapping[str, Any], encoding: Encoding = "plain") -> Candidate:
        """The base with those of the changes that the user's settings allow."""
        allowed = {name: value for name, value in changes.items() if name not in self._fixed}
        if not allowed.get("input_scale", self._base.input_scale):
            allowed["input_l1"] = 0
        if decay := allowed.get("weight_decay"):
            allowed["weight_decay"] = scaled("weight_decay", decay, 1, self._base.lr)
        return Candidate(settings.changed(self._base, allowed), encoding)

    def _twins(self, candidate: Candidate) -> list[Candidate]:
        """To the last epoch, and back to the best one. The second comes free with the first."""
        if "patience" not in self._free:
            return [candidate]
        patiences = (None, candidate.recipe.epochs)
        return [replace(candidate, recipe=replace(candidate.recipe, patience=p)) for p in patiences]

    def _with_twins(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        return [twin for candidate in candidates for twin in self._twins(candidate)]

    def _is_single(self, trial: Trial) -> bool:
        changes = settings.differences(trial.candidate.recipe, self._base)
        alone = len(changes) == 1 and changes.keys() <= portfolio.USUAL_STRENGTHS.keys()
        return alone and trial.candidate.encoding == "plain"


def _is_like(one: Candidate, other: Candidate) -> bool:
    """The same but for rounding, as when a step back returns to where it came from."""
    return one.encoding == other.encoding and all(
        isinstance(value, float) and math.isclose(value, getattr(other.recipe, name), rel_tol=0.1)
        for name, value in settings.differences(one.recipe, other.recipe).items()
    )


def _suits(encoding: Encoding, runner: Runner) -> bool:
    if encoding == "plain":
        return True
    plain = runner.prepared(0, "plain")
    assert plain.encoder is not None
    extra = extra_inputs(encoding, len(plain.encoder.numbers))
    rows, inputs = sum(runner.problem.split.summary.train_rows), plain.fold.train.inputs.shape[1]
    return extra is not None and rows * (inputs + extra) <= _MOST_CELLS
