"""Who trains, where, and who is told how it is going."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from snugfit.study.progress import Progress
from snugfit.training.protocol import Job, Run, Trainer
from snugfit.training.workers import Workers


@dataclass(frozen=True)
class Workshop:
    trainer: Trainer
    workers: Workers
    progress: Progress

    def run(
        self, jobs: Sequence[Job], label: str, wrap_up: Callable[[int], bool] = lambda _: False
    ) -> Iterator[tuple[int, list[Run]]]:
        """Each job's position and runs, as it finishes. `wrap_up` answers that job's pulses."""
        with self.progress.bar(label, len(jobs)) as advance:

            def report(position: int, share: float) -> bool:
                advance(position, share)
                return wrap_up(position)

            for position, runs in self.workers.run(self.trainer, jobs, report):
                advance(position, 1)
                yield position, runs
