"""Runs jobs on a Dask cluster, through joblib."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import joblib
from distributed import Client, WorkerPlugin, get_worker
from joblib._dask import DaskDistributedBackend
from threadpoolctl import threadpool_limits

from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import Recipe
from snugfit.training.protocol import Fold, Job, Run, Trainer
from snugfit.training.workers import Report, abandonable

_SECONDS_FOR_SCHEDULER = 4
_SECONDS_FOR_A_WORKER = 30


@dataclass
class _Supplies(WorkerPlugin):
    """A fold, as a plugin: Dask hands that to each worker once, and again to one that restarts."""

    fold: Fold


class _Backend(DaskDistributedBackend):  # type: ignore[misc]
    def effective_n_jobs(self, n_jobs: int) -> int:
        # Told that there is one worker, joblib would run the jobs on this machine instead.
        return max(2, int(super().effective_n_jobs(n_jobs)))


class Cluster:
    def __init__(self, client: Any, cleanup: ExitStack) -> None:
        self._client, self._cleanup = client, cleanup
        self._names: dict[Fold, str] = {}

    @property
    def count(self) -> int:
        return max(1, int(sum(self._client.nthreads().values())))

    def run(
        self, trainer: Trainer, jobs: Sequence[Job], report: Report
    ) -> Iterator[tuple[int, list[Run]]]:
        """A job that is far away has no pulse, so `report` hears of it only when it is done."""
        calls = [
            joblib.delayed(_work)(at, trainer, job.recipes, self._send(job.fold), job.last_epoch)
            for at, job in enumerate(jobs)
        ]
        backend = _Backend(client=self._client)
        parallel = joblib.Parallel(-1, backend, return_as="generator_unordered", batch_size=1)
        for position, runs in abandonable(parallel(calls)):
            yield position, runs
            report(position, 1)

    def _send(self, fold: Fold) -> str:
        if fold not in self._names:
            name = self._names[fold] = f"snugfit-{secrets.token_hex(8)}"
            try:
                self._client.register_plugin(_Supplies(fold), name)
            except ImportError as error:
                raise SnugfitError(
                    f"Every worker needs this version of snugfit; one said: {error}. Install it."
                ) from error
            self._cleanup.callback(self._client.unregister_worker_plugin, name)
        return self._names[fold]


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    with ExitStack() as cleanup:
        try:
            client = Client(address, timeout=_SECONDS_FOR_SCHEDULER, set_as_default=False)
            cleanup.enter_context(client)
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except (OSError, ValueError) as error:
            raise SnugfitError(
                f"--cluster needs a Dask scheduler with a worker, and none answered at {address!r} "
                f"({error}). Check the address, or leave the option out."
            ) from None
        yield Cluster(client, cleanup)


def _work(
    position: int, trainer: Trainer, recipes: tuple[Recipe, ...], fold: str, last_epoch: int | None
) -> tuple[int, list[Run]]:
    supplies = get_worker().plugins[fold]
    assert isinstance(supplies, _Supplies)
    with threadpool_limits(1, "blas"):
        return position, trainer.train(Job(recipes, supplies.fold, last_epoch), lambda _: False)
