"""Sets up the trainer and the workers. They load here, so that opening a study needs neither."""

from collections.abc import Iterator
from contextlib import contextmanager

from snugfit.study.options import Work
from snugfit.study.progress import Progress
from snugfit.study.workshop import Workshop
from snugfit.training.workers import Threads


@contextmanager
def workshop(work: Work, progress: Progress) -> Iterator[Workshop]:
    from snugfit.training.compiled.trainer import CompiledTrainer

    trainer = CompiledTrainer()
    trainer.prepare(progress.say)
    yield Workshop(trainer, Threads(work.jobs), progress)
