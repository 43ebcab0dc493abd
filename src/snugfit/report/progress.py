"""What a study tells its user while it works."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from snugfit.records.errors import SnugfitWarning
from snugfit.records.summary import DataSummary, Notice

OnStart = Callable[[DataSummary, Sequence[Notice]], None]
"""A function that is called before any training, with what was read and what was noticed."""


def _warn(_: DataSummary, notices: Sequence[Notice]) -> None:
    for notice in notices:
        warnings.warn(notice.message, SnugfitWarning, stacklevel=5)


class Progress:
    """Messages and a progress bar on standard error, or in a notebook; silent when not `shown`."""

    def __init__(self, shown: bool = True, on_start: OnStart = _warn) -> None:
        self.told: Sequence[Notice] = ()
        """The notices that `on_start` was given. A finished study may have more."""
        self._on_start = on_start
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)

    def started(self, data: DataSummary, notices: Sequence[Notice]) -> None:
        self.told = notices
        self._on_start(data, notices)

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    @contextmanager
    def bar(self, label: str, jobs: int) -> Iterator[Callable[[int, float], None]]:
        """Show one bar for all the jobs. Any thread may call `advance(job, finished share)`."""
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

        def advance(job: int, share: float) -> None:
            display.advance(task, share - shares[job])
            shares[job] = share

        with display:
            yield advance
