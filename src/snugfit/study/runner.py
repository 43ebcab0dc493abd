"""Schedules trainings: each candidate once on each fold, side by side, within the time limit."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from operator import call
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from snugfit.data.encoding import Encoding
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import Recipe
from snugfit.records.summary import Teacher
from snugfit.report.progress import Progress
from snugfit.study.dataset import Dataset
from snugfit.study.folds import Folds
from snugfit.study.options import Work
from snugfit.study.store.runs import RunStore
from snugfit.study.teaching.students import taught_by_trees
from snugfit.study.teaching.trees import HeldOutTrees
from snugfit.study.trials import Candidate, Trial, Trials
from snugfit.training.protocol import RACED_SHARE, Job, Run, Trainer
from snugfit.training.workers import Threads, Workers

_LEARNS = 0.02
"""A run has begun to learn when its training loss is this share below the constant guess's."""
_BEHIND = 0.25
"""A run is clearly behind when it fits even its training rows this much worse than the pacer did
new ones. Its validation loss would not tell: in mid-schedule, runs without regularizers lead."""

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
Beaten = Callable[[Trials], Iterable[Trial]]
"""Names the trials that can no longer be chosen, so that their weights need not be kept."""
NeedsCurves = Callable[[Candidate], bool]
"""Whether a candidate's training loss must be measured at every epoch. See `Job.needs_curves`."""


class OutOfTime(Exception):
    """The time limit has passed; the study goes on with the runs that it has."""


@dataclass(eq=False)
class Runner:
    """Trains what it is asked to. Results go to `trials`, and weights and outputs to `runs`."""

    folds: Folds
    trainer: Trainer
    workers: Workers
    runs: RunStore
    progress: Progress
    deadline: float
    """On the clock of `time.monotonic`."""
    beaten: Beaten
    needs_curves: NeedsCurves

    def __post_init__(self) -> None:
        self.dataset, self.trials = self.folds.dataset, Trials(self.folds)
        self.cut_short = False
        """Whether the time limit has ended any work early."""
        self.trees = HeldOutTrees(self.dataset, self.threads)

    @property
    def threads(self) -> int:
        """How many threads may be used for work that stays on this machine."""
        return self.workers.count if isinstance(self.workers, Threads) else 1

    def train(
        self,
        candidates: Iterable[Candidate],
        label: str,
        folds: int | None = None,
        pacer: Candidate | None = None,
    ) -> None:
        """Train on the first so many folds. Raises `OutOfTime`, keeping the runs that finished.

        A run may end early if it falls clearly behind `pacer`, which must have been trained.
        """
        self._train(candidates, folds or self.folds.count, label, self.check_clock, pacer)

    def train_in_time(self, baseline: Candidate) -> None:
        """Under a time limit, train the baseline first, with fewer epochs if it must be."""
        if math.isinf(self.deadline):
            return
        rounds = math.ceil(self.folds.count / self.workers.count)
        allowance = (self.deadline - time.monotonic()) / rounds
        starts: dict[int, float] = {}

        def is_overdue(position: int) -> bool:
            return time.monotonic() - starts.setdefault(position, time.monotonic()) > allowance

        self._train([baseline], self.folds.count, "Baseline", is_overdue)

    def beside(self, dataset: Dataset, name: str) -> "Runner":
        """A runner with the same workers for another dataset, whose runs go in a subfolder."""
        folds = Folds(dataset, self.folds)
        runs = RunStore(self.runs.folder / name, folds, self.trainer)
        return replace(self, folds=folds, runs=runs)

    def repeated(self, candidates: Iterable[Candidate], number: int) -> "Runner":
        """Trains the candidates on a repeat of the split, and returns the runner that has them."""
        dataset = replace(self.dataset, split=self.dataset.split.repeated(number))
        # No repeat joins the model, or is drawn.
        again = self.beside(dataset, f"repeat-{number}")
        again = replace(again, beaten=list, needs_curves=lambda _: False)
        again._train(candidates, again.folds.count, "Repeating the best", self.check_clock)
        again.folds.prepared.cache_clear()
        return again

    def meanwhile(self, chores: Iterable[Callable[[], object]]) -> None:
        """Offers work that is needed later, to be done while networks train on other threads.

        Under a time limit, the networks come first.
        """
        if isinstance(self.workers, Threads) and math.isinf(self.deadline):
            self.workers.chores[:] = chores

    def boosted_trees(self) -> list[tuple[float, Floats]]:
        """Their training loss and held-out predictions on each of the experiment's folds.

        Raises `OutOfTime`.
        """
        found = []
        with self.progress.bar("Boosted trees", self.folds.experiment) as advance:
            for fold in range(self.folds.experiment):
                if not self.trees.has_boosted(fold):
                    self.check_clock()
                found.append(self.trees.boosted(fold))
                advance(fold, 1)
        return found

    def check_clock(self, _: int = 0) -> bool:
        """Raises `OutOfTime` after the deadline. It never asks a job to wrap up."""
        if time.monotonic() > self.deadline:
            self.cut_short = True
            raise OutOfTime
        return False

    def run_jobs(
        self,
        jobs: Sequence[Callable[[], Job]],
        label: str,
        wrap_up: Callable[[int], bool] = lambda _: False,
    ) -> Iterator[tuple[int, list[Run]]]:
        """Makes the jobs, and gives each one's position and runs as it finishes.

        A job trains while later ones are being made, since a teacher takes long to grow.
        `wrap_up(position)` is asked several times a second whether to make this epoch the last.
        """
        with self.progress.bar(label, len(jobs)) as advance, self._pool() as in_parallel:

            def report(position: int, share: float) -> bool:
                advance(position, share)
                return wrap_up(position)

            for position, runs in self.workers.run(self.trainer, in_parallel(call, jobs), report):
                advance(position, 1)
                yield position, runs

    def each(self, work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """Applies `work` to the items on several threads, which suits NumPy and SciPy."""
        with self._pool() as in_parallel:
            return list(in_parallel(work, items))

    @contextmanager
    def _pool(self) -> Iterator[Callable[..., Iterator[Any]]]:
        """A `map` on this machine's threads. What has not begun by the end is dropped."""
        pool = ThreadPoolExecutor(self.threads)
        try:
            yield pool.map if self.threads > 1 else map
        finally:
            pool.shutdown(cancel_futures=True)

    def _train(
        self,
        candidates: Iterable[Candidate],
        folds: int,
        label: str,
        wrap_up: Callable[[int], bool],
        pacer: Candidate | None = None,
    ) -> None:
        if not (tasks := self._missing(candidates, folds)):
            return
        encodings: dict[int, set[Encoding]] = defaultdict(set)
        for group, fold in tasks:
            encodings[fold].add(group[0].encoding)
        self.each(lambda at: [self.folds.prepared(at, one) for one in encodings[at]], encodings)
        jobs = [partial(self._job, *task, pacer) for task in tasks]
        hurried: set[int] = set()

        def hurries(position: int) -> bool:
            if wrap_up(position):
                hurried.add(position)
            return position in hurried

        for position, runs in self.run_jobs(jobs, label, hurries):
            group, fold = tasks[position]
            for candidate, run in zip(group, runs, strict=True):
                saved = self.runs.save(candidate, fold, run, position in hurried)
                self._record(candidate, fold, saved)
            for trial in self.beaten(self.trials):
                self.runs.drop_weights(trial)
        self.cut_short |= bool(hurried)

    def _missing(
        self, candidates: Iterable[Candidate], folds: int
    ) -> list[tuple[list[Candidate], int]]:
        """The trainings still to do: the candidates that each serves, and its fold."""
        groups: dict[tuple[Candidate, int], list[Candidate]] = {}
        for candidate in dict.fromkeys(candidates):
            for fold in self.trials.plan(candidate, folds):
                if run := self.runs.resumed(candidate, fold):
                    self._record(candidate, fold, run)
                else:
                    groups.setdefault((candidate.to_the_end, fold), []).append(candidate)
        tasks = [(group, fold) for (_, fold), group in groups.items()]
        return sorted(tasks, key=lambda task: turn(task[0][0].recipe, task[0][0].teacher))

    def _job(self, group: list[Candidate], fold: int, pacer: Candidate | None) -> Job:
        _, examples = prepared = self.folds.prepared(fold, group[0].encoding)
        if teacher := group[0].teacher:
            self.check_clock()
            examples = taught_by_trees(teacher, self.dataset, self.folds.rows[fold], prepared)
        recipes = tuple(one.recipe for one in group)
        job = Job(recipes, examples, needs_curves=self.needs_curves(group[0]))
        if pacer is None:
            return job
        curve = self.trials.of(pacer).fold_curves[fold][1]
        pace = curve[: math.ceil(RACED_SHARE * job.epochs)].min()
        constant = self.folds.constant_losses(fold)[0]
        limit = np.fmin(pace + _BEHIND * abs(pace), constant - _LEARNS * abs(constant))
        return replace(job, give_up_above=limit / self.folds.loss_unit(fold))

    def _record(self, candidate: Candidate, fold: int, run: Run) -> None:
        predictions = self.folds.predictions(run, fold)
        self.runs.remember(candidate, fold, predictions)
        self.trials.record(candidate, fold, run, predictions)


@contextmanager
def open_runner(
    dataset: Dataset,
    trainer: Trainer,
    work: Work,
    progress: Progress,
    folder: Path | None = None,
    beaten: Beaten = lambda _: (),
    needs_curves: NeedsCurves = lambda _: True,
) -> Iterator[Runner]:
    """A runner with its workers started. Without `folder`, runs are kept until the block ends."""
    with ExitStack() as held:
        # With one BLAS thread, whitening and predictions do not depend on the number of cores.
        held.enter_context(threadpool_limits(1, "blas"))
        workers: Workers = Threads(work.jobs, has_time=work.time_limit is None)
        if work.cluster:
            workers = held.enter_context(_cluster(work.cluster))
        trainer.prepare(progress.say)
        folder = folder or Path(held.enter_context(TemporaryDirectory()))
        folds = Folds(dataset)
        runs = RunStore(folder, folds, trainer)
        yield Runner(folds, trainer, workers, runs, progress, work.deadline, beaten, needs_curves)


def _cluster(address: str) -> AbstractContextManager[Workers]:
    if find_spec("distributed") is None:
        raise SnugfitError('--cluster needs Dask. Install the extra: pip install "snugfit[dask]"')
    from snugfit.training.cluster import connected

    return connected(address)


def turn(recipe: Recipe, teacher: Teacher | None) -> tuple[bool, int]:
    """A key for the order of jobs. The longest go first, so that no core waits for a straggler.

    Students go last, so that the others train while their teachers grow.
    """
    return bool(teacher), -recipe.epochs * recipe.penalized_values(inputs=32, outputs=1)
