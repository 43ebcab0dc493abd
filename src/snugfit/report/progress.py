"""What a study tells its user while it works."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from snugfit.records.errors import SnugfitWarning
from snugfit.records.summary import DataSummary, Notice

OnStart = Callable[[DataSummary, Sequence[Notice]], None]
"""Told what was read and what was noticed, before any training."""


def _warn(_: DataSummary, notices: Sequence[Notice]) -> None:
    for notice in notices:
        warnings.warn(notice.message, SnugfitWarning, stacklevel=4)


class Progress:
    """Messages and a progress bar on standard error, or in a notebook; silent when not `shown`."""

    def __init__(self, shown: bool = True, on_start: OnStart = _warn) -> None:
        self.started = on_start
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    @contextmanager
    def bar(self, label: str, jobs: int) -> Iterator[Callable[[int, float], None]]:
        """Gives a function that any thread may tell a job's position and its finished share."""
        console, shares = self._console, [0.0] * jobs
        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=console.quiet or not (console.is_terminal or console.is_jupyter),
        )
        task = display.add_task(label, total=jobs)

        def advance(position: int, share: float) -> None:
            display.advance(task, share - shares[position])
            shares[position] = share

        with display:
            yield advance
