"""Runs jobs side by side: a thread or a process each, on this machine."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cached_property
from itertools import starmap
from typing import Protocol

import joblib
from threadpoolctl import ThreadpoolController

from snugfit.records.recipe import Recipe
from snugfit.training.protocol import Job, Run, Trainer

_Result = tuple[int, list[Run]]
Report = Callable[[int, float], bool]
"""Like `OnProgress`, but its first argument is the job's position in the list."""


class Workers(Protocol):
    @property
    def count(self) -> int:
        """How many jobs can run at once."""
        ...

    def run(self, trainer: Trainer, jobs: Iterable[Job], report: Report) -> Iterator[_Result]:
        """Each job's position and runs, as it finishes. Closing the iterator ends the rest.

        Training may begin while later jobs are still being made.
        """
        ...


class _Cancelled(Exception):
    pass


class Threads:
    def __init__(self, count: int | None, has_time: bool = True) -> None:
        """A `count` of `None` is one per core; a negative one is as in joblib, where -1 is all.

        `has_time` is false under a time limit. Jobs then stay in this process, where they can be
        hurried.
        """
        self.count, self._has_time = joblib.effective_n_jobs(count or -1), has_time
        self.chores: list[Callable[[], object]] = []
        """Work that the caller does in turn while it waits for other threads to train."""

    def run(self, trainer: Trainer, jobs: Iterable[Job], report: Report) -> Iterator[_Result]:
        if trainer.parallelism == "processes" and self._has_time and self.count > 1:
            jobs = list(jobs)
            if len(jobs) > 1:
                yield from self._in_processes(trainer, jobs, report)
                return
        cancelled = threading.Event()

        def work(position: int, job: Job) -> _Result:
            def on_progress(share: float) -> bool:
                if cancelled.is_set():
                    raise _Cancelled
                return report(position, share)

            on_progress(0)
            return position, trainer.train(job, on_progress)

        with self._libraries.limit(limits=1, user_api="blas"):
            if trainer.parallelism != "threads" or self.count == 1:
                yield from starmap(work, enumerate(jobs))
                return
            with ThreadPoolExecutor(self.count) as pool:
                try:
                    started = [pool.submit(work, *each) for each in enumerate(jobs)]
                    while self.chores and not all(one.done() for one in started):
                        self.chores.pop(0)()
                    for done in as_completed(started):
                        yield done.result()
                finally:
                    cancelled.set()

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        """The BLAS libraries are found once, since that takes a small run's time."""
        return ThreadpoolController()

    def _in_processes(
        self, trainer: Trainer, jobs: Sequence[Job], report: Report
    ) -> Iterator[_Result]:
        """PyTorch's random generators are global, so its runs cannot share a process."""
        parallel = joblib.Parallel(self.count, "loky", "generator_unordered", batch_size=1)
        results = parallel(joblib.delayed(_alone)(trainer, *each) for each in enumerate(jobs))
        try:
            for position, runs in results:
                yield position, runs
                report(position, 1)
        finally:
            # joblib warns when its caller stops early, and here that is meant.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                results.close()


def _alone(trainer: Trainer, position: int, job: Job) -> _Result:
    return position, trainer.train(job, lambda _: False)


def twins(recipes: Iterable[Recipe]) -> list[tuple[Recipe, ...]]:
    """Group the recipes that differ in `patience` alone: one training serves each group."""
    groups: dict[Recipe, list[Recipe]] = {}
    for recipe in dict.fromkeys(recipes):
        groups.setdefault(recipe.without(["patience"]), []).append(recipe)
    return [tuple(group) for group in groups.values()]
