"""Runs jobs side by side: a thread each on this machine."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

import joblib
from threadpoolctl import ThreadpoolController

from snugfit.records.recipe import Recipe
from snugfit.training.protocol import Job, Run, Trainer

_Result = tuple[int, list[Run]]
Report = Callable[[int, float], bool]
"""A `Pulse` that is also told the job's position in the list."""


class Workers(Protocol):
    @property
    def count(self) -> int:
        """How many jobs can run at once."""
        ...

    def run(self, trainer: Trainer, jobs: Sequence[Job], report: Report) -> Iterator[_Result]:
        """Each job's position and runs, as it finishes. Closing the iterator ends the rest."""
        ...


class _Cancelled(Exception):
    pass


class Threads:
    def __init__(self, count: int | None) -> None:
        """`None` is a thread per core; a negative count is as in joblib, where -1 is all."""
        self.count = joblib.effective_n_jobs(count or -1)

    def run(self, trainer: Trainer, jobs: Sequence[Job], report: Report) -> Iterator[_Result]:
        cancelled = threading.Event()

        def work(position: int) -> _Result:
            def pulse(share: float) -> bool:
                if cancelled.is_set():
                    raise _Cancelled
                return report(position, share)

            pulse(0)
            return position, trainer.train(jobs[position], pulse)

        parallel = joblib.Parallel(
            self.count if trainer.concurrent else 1,
            backend="threading",
            return_as="generator_unordered",
            batch_size=1,
        )
        with ThreadpoolController().limit(limits=1, user_api="blas"):
            results = parallel(joblib.delayed(work)(at) for at in range(len(jobs)))
            try:
                # `yield from` would close the results itself, outside the filter below.
                while result := next(results, None):
                    yield result
            finally:
                cancelled.set()
                # joblib warns when its caller stops early, and here that is meant.
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    results.close()


def twins(recipes: Iterable[Recipe]) -> list[tuple[Recipe, ...]]:
    """Group the recipes that differ in `patience` alone: one training serves each group."""
    groups: dict[Recipe, list[Recipe]] = {}
    for recipe in dict.fromkeys(recipes):
        groups.setdefault(recipe.without(["patience"]), []).append(recipe)
    return [tuple(group) for group in groups.values()]
