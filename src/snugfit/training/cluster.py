"""Runs jobs on a Dask cluster, a future each."""

import asyncio
import logging
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from distributed import Client, KilledWorker, SchedulerPlugin, WorkerPlugin, get_worker
from threadpoolctl import threadpool_limits

from snugfit.records.errors import SnugfitError
from snugfit.training.protocol import Fold, Job, Run, Trainer
from snugfit.training.workers import Report

_SECONDS_FOR_SCHEDULER = 4
_SECONDS_FOR_A_WORKER = 30
_SECONDS_WITHOUT_WORKERS = 10


@dataclass
class _FoldPlugin(WorkerPlugin):
    """A fold, as a plugin: Dask hands that to each worker once, and again to one that restarts.

    Scattered data would be lost with a worker, and Dask drops its spare copies between jobs.
    """

    fold: Fold


class _CleanupPlugin(SchedulerPlugin):
    """Runs on the scheduler, and takes a client's folds off the workers if that client dies."""

    def __init__(self, client: str) -> None:
        self.client, self.name = client, f"snugfit-{client}"

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            left = [name for name in scheduler.worker_plugins if name.startswith(self.name)]
            removals = (scheduler.unregister_worker_plugin(None, name) for name in left)
            self._removing = asyncio.gather(*removals, return_exceptions=True)
            scheduler.remove_plugin(self.name)


class Cluster:
    """The `Workers` of a Dask cluster. Get one from `connected`."""

    def __init__(self, client: Any, cleanup: ExitStack) -> None:
        self._client, self._cleanup = client, cleanup
        self._names: dict[Fold, str] = {}
        self._cleaner = _CleanupPlugin(client.id)
        self._last_seen = time.monotonic()

    @property
    def count(self) -> int:
        with self._explaining_loss():
            return max(1, int(sum(self._client.nthreads().values())))

    def run(
        self, trainer: Trainer, jobs: Iterable[Job], report: Report
    ) -> Iterator[tuple[int, list[Run]]]:
        """A job on the cluster reports no progress, and cannot be hurried."""
        positions = {}
        try:
            for at, job in enumerate(jobs):
                with self._explaining_loss():
                    work = (trainer, self._send(job.fold), vars(job) | {"fold": None})
                    positions[self._client.submit(_work, *work, pure=False)] = at
            while positions:
                with self._explaining_loss():
                    done = [(future, future.result()) for future in self._finished(list(positions))]
                for future, runs in done:
                    yield positions.pop(future), runs
                if positions:  # This is where a time limit is noticed.
                    report(min(positions.values()), 0)
        finally:
            if self._client.status == "running":
                self._client.cancel(list(positions))

    def _finished(self, futures: list[Any]) -> list[Any]:
        """The futures that finish within a second. Raises if there has long been no worker."""
        end = time.monotonic() + 1
        while not (done := [one for one in futures if one.done()]) and time.monotonic() < end:
            time.sleep(0.005)
        if done or self._client.nthreads():
            self._last_seen = time.monotonic()
        elif time.monotonic() - self._last_seen > _SECONDS_WITHOUT_WORKERS:
            raise OSError("its last worker is gone")
        return done

    @contextmanager
    def _explaining_loss(self) -> Iterator[None]:
        """Turn the errors of a lost cluster into one clear message."""
        try:
            yield
        except SnugfitError:
            raise
        except Exception as error:
            is_lost = isinstance(error, OSError | CancelledError | KilledWorker)
            if not is_lost and self._client.status == "running":
                raise
            raise SnugfitError(
                f"The cluster was lost ({str(error)[:200] or type(error).__name__}). Finished runs "
                "are kept in the folder, and the same command resumes, with or without --cluster."
            ) from None

    def _forget(self, name: str) -> None:
        with suppress(Exception):  # Nothing is left to tidy on a cluster that has gone.
            if self._client.status == "running":
                self._client.unregister_worker_plugin(name)

    def _send(self, fold: Fold) -> str:
        """Put the fold on every worker, unless it is there, and return its name there."""
        if fold not in self._names:
            name = f"{self._cleaner.name}-{len(self._names)}"
            try:
                if not self._names:
                    self._client.register_plugin(self._cleaner)
                self._client.register_plugin(_FoldPlugin(fold), name)
            except ImportError as error:
                raise SnugfitError(
                    "Every worker needs this version of snugfit, as does the scheduler; "
                    f"one said: {error}. Install it."
                ) from error
            self._names[fold] = name
            self._cleanup.callback(self._forget, name)
        return self._names[fold]


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    """The cluster whose scheduler is at `address`. Leaving takes the folds off its workers."""
    with ExitStack() as cleanup:
        # Dask would log each failure with a traceback, beside the one message that is raised.
        for log in map(logging.getLogger, ("distributed", "distributed.client")):
            cleanup.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL)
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


def _work(trainer: Trainer, fold: str, fields: dict[str, Any]) -> list[Run]:
    """Train a job, given by its `fields` and the name that its fold has on this worker."""
    plugin = get_worker().plugins[fold]
    assert isinstance(plugin, _FoldPlugin)
    with threadpool_limits(1, "blas"):
        return trainer.train(replace(Job(**fields), fold=plugin.fold), lambda _: False)
