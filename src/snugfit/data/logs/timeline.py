"""A log's rows as one run in order, though it was appended to, resumed or sorted."""

import math
from dataclasses import replace
from itertools import pairwise

from snugfit.data.logs.entries import Entry


def one_run(rows: list[Entry]) -> tuple[list[Entry], list[str]]:
    """The rows that hold a loss, in the order of training, and notes on what had to be decided."""
    rows = _with_losses(_placed(rows))
    if len({place(row) for row in rows}) == len(rows) and not _repeats_epochs(rows):
        return sorted(rows, key=place), []
    run: list[Entry] = []
    notes = []
    for part in _parts(rows):
        if not run:
            run = part
        elif _train_losses(part):  # Otherwise it is a checkpoint scored again after training.
            run, note = _joined(run, part)
            notes.append(note)
    return run, list(dict.fromkeys(notes))


def place(row: Entry) -> tuple[float, float]:
    return row.epoch or 0.0, row.step or 0.0


def _placed(rows: list[Entry]) -> list[Entry]:
    """A row without an epoch or a step has the one before it. With neither, rows are epochs."""
    if all(row.epoch is None and row.step is None for row in rows):
        return [replace(row, epoch=float(number)) for number, row in enumerate(rows, 1)]
    epoch = next((row.epoch for row in rows if row.epoch is not None), None)
    step = next((row.step for row in rows if row.step is not None), None)
    placed = []
    for row in rows:
        epoch = epoch if row.epoch is None else row.epoch
        step = step if row.step is None else row.step
        placed.append(replace(row, epoch=epoch, step=step))
    return placed


def _with_losses(rows: list[Entry]) -> list[Entry]:
    if all(row.step is None for row in rows) and len({row.epoch for row in rows}) == len(rows):
        # pandas saves NaN as a blank, so a diverged run ends in epochs that have no loss.
        filled = max((at + 1 for at, row in enumerate(rows) if _has_loss(row)), default=len(rows))
        rows = rows[:filled] + [replace(row, train_loss=math.nan) for row in rows[filled:]]
    return [row for row in rows if _has_loss(row)]


def _has_loss(row: Entry) -> bool:
    return row.train_loss is not None or row.validation_loss is not None


def _repeats_epochs(rows: list[Entry]) -> bool:
    return len({row.epoch for row in rows}) < len(rows)


def _parts(rows: list[Entry]) -> list[list[Entry]]:
    """Cut wherever the log goes back in time, or stays put though it has a row per epoch."""
    stays = sum(place(row) == place(later) for row, later in pairwise(rows))
    row_per_place = stays < len(rows) / 3 and len(_train_losses(rows)) == len(rows)
    parts = [rows[:1]]
    for row, later in pairwise(rows):
        if place(later) < place(row) or (row_per_place and place(later) == place(row)):
            parts.append([])
        parts[-1].append(later)
    return parts


def _joined(run: list[Entry], part: list[Entry]) -> tuple[list[Entry], str]:
    if before := [row for row in run if place(row) < place(part[0])]:
        return before + part, "The log was resumed. Where it repeats, the later rows were used."
    if not _carries_on(_train_losses(run), _train_losses(part)[0]):
        return part, "The log holds several runs, each from a fresh start. The last was used."
    epochs = _span([row.epoch for row in run])
    steps = _span([row.step for row in run])
    moved = [replace(r, epoch=_plus(r.epoch, epochs), step=_plus(r.step, steps)) for r in part]
    return run + moved, (
        "The log's count restarts but its loss carries on, so it was read as one run, with its "
        "epochs and steps counted on from there."
    )


def _carries_on(earlier: list[float], loss: float) -> bool:
    """Whether a loss follows on from the earlier ones' end rather than repeating their start."""
    if not earlier:
        return False
    return abs(loss - earlier[-1]) < abs(loss - earlier[0]) or loss < 0.9 * min(earlier)


def _train_losses(rows: list[Entry]) -> list[float]:
    return [row.train_loss for row in rows if row.train_loss is not None]


def _span(counts: list[float | None]) -> float:
    """How many epochs or steps these cover, whether they count from 0 or from 1."""
    first, last = counts[0], counts[-1]
    return 0.0 if last is None else last + (first == 0)


def _plus(count: float | None, more: float) -> float | None:
    return None if count is None else count + more
