"""Trains candidates on folds, once each, and keeps the results."""

import math
import time
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from snugfit.data.splitting import PANELS
from snugfit.records.arrays import Floats
from snugfit.study.problem import Problem
from snugfit.study.store import RunStore, StoredRun
from snugfit.study.trials import Candidate, FoldResult, Trial
from snugfit.study.workshop import Workshop
from snugfit.training.protocol import Job


class OutOfTime(Exception):
    """The time limit has passed; the study goes on with the runs that it has."""


class Runner:
    def __init__(
        self, problem: Problem, workshop: Workshop, store: RunStore, deadline: float = math.inf
    ) -> None:
        """`deadline` is on the clock of `time.monotonic`."""
        self.problem, self.workshop, self.store = problem, workshop, store
        self.folds = len(problem.split.folds)
        self.prepared = cache(problem.prepare_fold)
        self.target_scales = [problem.target_scale(fold.train) for fold in problem.split.folds]
        self.cut_short = False
        self._deadline = deadline
        self._constant_losses = [self._constant_loss(fold) for fold in range(self.folds)]
        self._results: dict[Candidate, dict[int, FoldResult]] = {}
        self._trials: dict[tuple[Candidate, int], Trial] = {}

    @property
    def trials(self) -> list[Trial]:
        """Every candidate that has finished its first fold, in the order that they were planned."""
        return [self.trial(candidate) for candidate, done in self._results.items() if 0 in done]

    def trial(self, candidate: Candidate, folds: int | None = None) -> Trial:
        """Over the folds that it has finished, or the first so many of them."""
        done = self._results[candidate]
        count = next(fold for fold in range(self.folds + 1) if fold not in done or fold == folds)
        if (candidate, count) not in self._trials:  # A trial remembers its diagnosis.
            self._trials[candidate, count] = Trial(candidate, [done[at] for at in range(count)])
        return self._trials[candidate, count]

    def contenders(self) -> list[Trial]:
        """The trials that may win: those with every fold, that did not diverge."""
        return [t for t in self.trials if len(t.folds) == self.folds and not t.diverged]

    def secure(self, baseline: Candidate) -> None:
        """Under a time limit, train the baseline first, with fewer epochs if it must be."""
        if math.isinf(self._deadline):
            return
        rounds = math.ceil(self.folds / self.workshop.workers.count)
        allowance = (self._deadline - time.monotonic()) / rounds
        starts: dict[int, float] = {}

        def is_overdue(position: int) -> bool:
            return time.monotonic() - starts.setdefault(position, time.monotonic()) > allowance

        self._train([baseline], self.folds, "Baseline", is_overdue)

    def train(self, candidates: Iterable[Candidate], label: str, folds: int | None = None) -> None:
        """Train on the first so many folds. Raises `OutOfTime`, keeping the runs that finished."""

        def check_clock(_: int) -> bool:
            if time.monotonic() > self._deadline:
                self.cut_short = True
                raise OutOfTime
            return False

        self._train(list(candidates), folds or self.folds, label, check_clock)

    def predictions(self, trial: Trial) -> Floats:
        """Held-out predictions for the trial's folds, in the order of `Split.validation`."""
        runs = (self.store.load(trial.candidate, fold) for fold in range(len(trial.folds)))
        return np.vstack([self._predictions(run) for run in runs])

    def _train(
        self, candidates: list[Candidate], folds: int, label: str, wrap_up: Callable[[int], bool]
    ) -> None:
        tasks = self._missing(candidates, folds)
        if not tasks:
            return
        jobs = [
            Job(tuple(one.recipe for one in group), self.prepared(fold, group[0].encoding).fold)
            for group, fold in tasks
        ]
        hurried: set[int] = set()

        def hurries(position: int) -> bool:
            if wrap_up(position):
                hurried.add(position)
            return position in hurried

        for position, runs in self.workshop.run(jobs, label, hurries):
            group, fold = tasks[position]
            for candidate, run in zip(group, runs, strict=True):
                self._keep(self.store.save(candidate, fold, run, position in hurried))
        self.cut_short |= bool(hurried)

    def _missing(
        self, candidates: list[Candidate], folds: int
    ) -> list[tuple[list[Candidate], int]]:
        """The trainings still to do: the candidates that each serves, and its fold."""
        groups: dict[tuple[Candidate, int], list[Candidate]] = {}
        for candidate in dict.fromkeys(candidates):
            done = self._results.setdefault(candidate, {})
            twin = Candidate(candidate.recipe.without(["patience"]), candidate.encoding)
            for fold in set(range(folds)) - done.keys():
                if stored := self.store.finished(candidate, fold):
                    self._keep(stored)
                else:
                    groups.setdefault((twin, fold), []).append(candidate)
        return [(group, fold) for (_, fold), group in groups.items()]

    def _keep(self, run: StoredRun) -> None:
        header, problem = run.header, self.problem
        rows = problem.split.folds[header.fold]
        weights = problem.weights[rows.validation]
        losses = weights * problem.row_losses(self._predictions(run), rows.validation)
        units = self.target_scales[header.fold].scale ** 2
        self._results[header.candidate][header.fold] = FoldResult(
            curves=run.curves * np.array([[units], [units], [1]]),
            kept_epoch=header.kept_epoch,
            diverged=header.diverged or not np.isfinite(losses).all(),
            panel_losses=np.bincount(rows.panels, losses, minlength=PANELS).astype(float),
            weight=float(weights.sum()),
            constant_losses=self._constant_losses[header.fold],
        )

    def _predictions(self, run: StoredRun) -> Floats:
        predictions = self.problem.objective.predictions(run.held_out)
        return self.target_scales[run.header.fold].undo(predictions)

    def _constant_loss(self, fold: int) -> tuple[float, float]:
        problem, rows = self.problem, self.problem.split.folds[fold]
        guess = problem.constant_guess(rows.train)
        on_train, on_validation = (
            float(np.average(problem.row_losses(guess, part), weights=problem.weights[part]))
            for part in (rows.train, rows.validation)
        )
        return on_train, on_validation
