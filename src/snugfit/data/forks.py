"""polars' threads do not survive a fork, and a child that needs them would wait for ever."""

import os
import re
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from snugfit.records.errors import SnugfitError

_PROCESS = Path("/proc/self")
_FORKED_WITHOUT_EXEC = 0x40
_CHECKS, _PAUSE = 50, 0.01


def require_polars() -> None:
    if _lost_its_threads(os.getpid()):
        raise SnugfitError(
            "This needs polars, which cannot run in a process that was forked after its parent "
            "had used it. Predict from dicts or NumPy arrays of plain numbers, text and ISO dates, "
            'or start the process with multiprocessing.get_context("spawn").'
        )


@cache
def _lost_its_threads(_: int) -> bool:
    """Only Linux forks by default, and only it can be asked."""
    if not (stat := _PROCESS / "stat").exists():
        return False
    if not int(stat.read_bytes().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC:
        return False
    pl.thread_pool_size()  # Starts the threads, unless the parent had.
    for _ in range(_CHECKS):
        for name in _PROCESS.glob("task/*/comm"):
            with suppress(OSError):
                if re.match(rb"polars-\d", name.read_bytes()):
                    return False
        time.sleep(_PAUSE)
    return True
