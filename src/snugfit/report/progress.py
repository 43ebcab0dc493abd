"""What a study tells its user while it works."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from snugfit.records.errors import warn
from snugfit.records.summary import DataSummary, Notice

Tell = Callable[[Sequence[Notice]], None]
OnStart = Callable[[DataSummary, Sequence[Notice]], None]
"""A function that is called before any training, with what was read and what was noticed."""


def _warn(notices: Sequence[Notice]) -> None:
    warn(notices, depth=4)


def untold(notices: Sequence[Notice], told: Sequence[Notice]) -> Iterator[Notice]:
    """Notices are matched by kind, because training may add a figure to an early one's message."""
    remaining = Counter(notice.kind for notice in told)
    for notice in notices:
        remaining[notice.kind] -= 1
        if remaining[notice.kind] < 0:
            yield notice


class Progress:
    """Messages and a progress bar on standard error, or in a notebook; silent when not `shown`.

    `tell` gets each notice once: before training, or after it if only training brought it out.
    `on_start` takes its place before training, for a caller that also describes the data.
    """

    def __init__(
        self, shown: bool = True, tell: Tell = _warn, on_start: OnStart | None = None
    ) -> None:
        self.told: Sequence[Notice] = ()
        """The notices that were given before training. A finished study may have more."""
        self._tell, self._on_start = tell, on_start
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)

    def started(self, data: DataSummary, notices: Sequence[Notice]) -> None:
        self.told = notices
        if self._on_start:
            self._on_start(data, notices)
        else:
            self._tell(notices)

    def finished(self, notices: Sequence[Notice]) -> None:
        self._tell(list(untold(notices, self.told)))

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
