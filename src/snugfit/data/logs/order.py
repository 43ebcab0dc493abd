"""Puts a log's rows in training order, whatever its format: restarts and late evaluations."""

import math
import operator
from dataclasses import replace
from itertools import pairwise

from snugfit.data.logs.entries import Entry

_SPREAD = (
    "The validation loss is numbered by epoch and the training loss by step, so the validations "
    "were spread evenly over the steps."
)


def during_training(rows: list[Entry]) -> list[Entry]:
    """Drop the rows from a closing summary until training resumes.

    An evaluation there may be of the best checkpoint rather than the last, or of other rows.
    """
    kept, training = [], True
    for row in rows:
        training = not row.ends_training and (training or row.train_loss is not None)
        if training:
            kept.append(row)
    return kept


def one_run(rows: list[Entry]) -> tuple[list[Entry], list[str]]:
    """Put a resumed, appended or sorted log in training order, with notes on what was decided."""
    rows = _with_losses(_with_places(rows))
    if len({row.epoch for row in rows}) == len(rows):
        return sorted(rows, key=lambda row: row.place), []
    run: list[Entry] = []
    notes = []
    for part in map(_without_rescoring, _parts(rows)):
        if spread := _spread_over_steps(part):
            notes.append(_SPREAD)
        part = sorted(spread or part, key=lambda row: row.place)
        if not run:
            run = part
        elif _logged_losses(part):  # Otherwise it is a checkpoint scored again after training.
            run, note = _joined(run, part)
            notes.append(note)
    return run, list(dict.fromkeys(notes))


def _with_places(rows: list[Entry]) -> list[Entry]:
    """Fill in a missing epoch or step from the row before. With neither, each row is an epoch."""
    steps = [row.step for row in rows if _has_loss(row)]
    if steps[1:] and {*steps} == {0}:  # Trackers log step 0 if they are given none.
        rows = [replace(row, step=None) for row in rows if _has_loss(row)]
    if all(row.epoch is None and row.step is None for row in rows):
        return [replace(row, epoch=float(number)) for number, row in enumerate(rows, 1)]
    epoch = next((row.epoch for row in rows if row.epoch is not None), None)
    step = next((row.step for row in rows if row.step is not None), None)
    placed = []
    for row in rows:
        epoch = epoch if row.epoch is None else row.epoch
        step = step if row.step is None else row.step
        is_placed = (row.epoch, row.step) == (epoch, step)
        placed.append(row if is_placed else replace(row, epoch=epoch, step=step))
    return placed


def _with_losses(rows: list[Entry]) -> list[Entry]:
    if all(row.step is None for row in rows) and len({row.epoch for row in rows}) == len(rows):
        # pandas saves NaN as a blank, so a diverged run ends in epochs that have no loss.
        filled = max((at + 1 for at, row in enumerate(rows) if _has_loss(row)), default=len(rows))
        rows = rows[:filled] + [replace(row, train_loss=math.nan) for row in rows[filled:]]
    return [row for row in rows if _has_loss(row)]


def _has_loss(row: Entry) -> bool:
    return row.train_loss is not None or row.validation_loss is not None


def _parts(rows: list[Entry]) -> list[list[Entry]]:
    """Split the log where a loss's count goes back, or repeats in a log with one row per epoch.

    Each loss is followed alone, as the two may be logged one after the other, or on two axes.
    """
    stays = sum(row.place == later.place for row, later in pairwise(rows))
    row_per_epoch = stays < len(rows) / 3 and len(_logged_losses(rows)) == len(rows)
    goes_back = operator.le if row_per_epoch else operator.lt
    parts: list[list[Entry]] = [[]]
    reached: dict[int, tuple[float, float]] = {}
    for row in rows:
        losses = enumerate([row.train_loss, row.validation_loss])
        sides = [side for side, loss in losses if loss is not None]
        if any(goes_back(row.place, reached[side]) for side in sides if side in reached):
            parts.append([])
            reached = {}
        parts[-1].append(row)
        reached |= dict.fromkeys(sides, row.place)
    return parts


def _without_rescoring(rows: list[Entry]) -> list[Entry]:
    """Drop the validations after the last training loss that score a checkpoint again."""
    end = max((at + 1 for at, row in enumerate(rows) if row.train_loss is not None), default=0)
    checks = {row.place: row for row in rows[:end] if row.validation_loss is not None}
    late = [row for row in rows[end:] if checks.setdefault(row.place, row) is row]
    if late and len(checks) > 2:
        *_, second_last, previous, last = checks.values()
        # Lightning's validate() after fit() adds one step, in an epoch that was not trained.
        is_extra = is_next_step(previous, last) and not is_next_step(second_last, previous)
        # A trainer that goes back to its best checkpoint logs that loss again, digit for digit.
        earlier = [row.validation_loss or 0 for row in checks.values() if row is not last]
        is_best_again = last.validation_loss == min(earlier) != previous.validation_loss
        if (is_extra and last.epoch != previous.epoch) or is_best_again:
            late.pop()
    return rows[:end] + late


def is_next_step(row: Entry, later: Entry) -> bool:
    return row.step is not None and later.step == row.step + 1


def _spread_over_steps(rows: list[Entry]) -> list[Entry] | None:
    """The rows on one axis, if validation is numbered by epoch and training by step; else `None`.

    That is so when the validations' steps are 1, 2, 3 and training runs far beyond them.
    """
    checks = [row for row in rows if row.validation_loss is not None]
    trained = [row for row in rows if row.train_loss is not None]
    if len(checks) < 2 or not trained or rows[0].epoch is not None:
        return None
    first, last, steps = (row.step or 0 for row in (checks[0], checks[-1], trained[-1]))
    if last - first != len(checks) - 1 or steps < 2 * max(last, len(checks)):
        return None
    ends = (
        trained[math.ceil(at * len(trained) / len(checks)) - 1] for at, _ in enumerate(checks, 1)
    )
    return [replace(row, validation_loss=None) for row in trained] + [
        replace(row, train_loss=None).moved(None, end.step)
        for row, end in zip(checks, ends, strict=True)
    ]


def _joined(run: list[Entry], part: list[Entry]) -> tuple[list[Entry], str]:
    """Join a later part of the log to the run so far, with a note that says how."""
    epoch, step = part[0].place
    # Steps that run on while the epochs go back only count the rows of the log.
    start = (epoch, step if step <= run[-1].place[1] else -math.inf)
    if before := [row for row in run if row.place < start]:
        return before + part, "The log was resumed. Where it repeats, the later rows were used."
    if not _carries_on(_logged_losses(run), _logged_losses(part)[0]):
        return part, "The log holds several runs, each from a fresh start. The last was used."
    epochs = _span([row.epoch for row in run])
    steps = _span([row.step for row in run])
    moved = [row.moved(_plus(row.epoch, epochs), _plus(row.step, steps)) for row in part]
    return run + moved, (
        "The log's count restarts but its loss carries on, so it was read as one run, with its "
        "epochs counted on from there."
    )


def _carries_on(earlier: list[float], loss: float) -> bool:
    """Whether a loss follows on from the earlier ones' end rather than repeating their start."""
    if not earlier:
        return False
    return abs(loss - earlier[-1]) < abs(loss - earlier[0]) or loss < 0.9 * min(earlier)


def _logged_losses(rows: list[Entry]) -> list[float]:
    return [row.train_loss for row in rows if row.train_loss is not None]


def _span(counts: list[float | None]) -> float:
    """How many epochs or steps these cover, whether they count from 0 or from 1."""
    first, last = counts[0], counts[-1]
    return 0.0 if last is None else last + (first == 0)


def _plus(count: float | None, more: float) -> float | None:
    return None if count is None else count + more
