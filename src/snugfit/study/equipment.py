"""Sets up the trainer and the workers. They load here, so that opening a study needs neither."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec

from snugfit.records.errors import SnugfitError
from snugfit.study.options import Work
from snugfit.study.progress import Progress
from snugfit.study.workshop import Workshop
from snugfit.training.protocol import Trainer
from snugfit.training.pytorch.extra import require_torch
from snugfit.training.workers import Threads, Workers


def built_in_trainer(device: str) -> Trainer:
    if device == "cpu":
        from snugfit.training.compiled.trainer import CompiledTrainer

        return CompiledTrainer()
    require_torch(f"--device {device}")
    from snugfit.training.pytorch.builtin import NetworkTrainer
    from snugfit.training.pytorch.devices import find_device

    return NetworkTrainer(find_device(device))


@contextmanager
def workshop(trainer: Trainer, work: Work, progress: Progress) -> Iterator[Workshop]:
    if work.cluster and not trainer.concurrent:
        raise SnugfitError("--cluster is for the built-in network on CPUs. Leave it out.")
    with _workers(work) as workers:
        trainer.prepare(progress.say)
        yield Workshop(trainer, workers, progress)


def _workers(work: Work) -> AbstractContextManager[Workers]:
    if work.cluster is None:
        return nullcontext(Threads(work.jobs))
    if find_spec("distributed") is None:
        raise SnugfitError('--cluster needs Dask. Install the extra: pip install "snugfit[dask]"')
    from snugfit.training.cluster import connected

    return connected(work.cluster)
