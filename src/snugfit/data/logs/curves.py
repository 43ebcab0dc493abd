"""A trainer's log as two curves: a training loss for each measurement of the validation loss."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from snugfit.data.logs.entries import Entry, LogOptions, read_entries
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError, counted


@dataclass(frozen=True)
class Moment:
    """When a validation loss was measured."""

    epoch: float
    """The epochs trained by then, so the first one ends at 1."""
    logged_epoch: float | None
    """The epoch as the log numbers it, which may be from 0."""
    step: float | None


@dataclass(frozen=True, eq=False)
class Log:
    """A log's two loss curves, with one value of each for each of the `moments`."""

    moments: list[Moment]
    train_loss: Floats | None
    """`None` if the run ended before it logged a training loss."""
    validation_loss: Floats
    epochs: float
    """The length of the run, with any epochs after the last validation."""
    train_column: str | None
    validation_column: str
    notes: tuple[str, ...]
    """Sentences for the user on what was assumed in reading the log."""
    validation_accuracy: float | None


def read_log(path: Path, options: LogOptions) -> Log:
    """Read a Keras, Lightning, fastai, Hugging Face or Ultralytics log, or one like them."""
    entries = read_entries(path, options)
    rows, notes = _one_run(entries.rows)
    train, validation = entries.train_column, entries.validation_column
    for column, losses in (
        (train, [row.train_loss for row in rows]),
        (validation, [row.validation_loss for row in rows]),
    ):
        if column and all(loss is None for loss in losses):
            raise SnugfitError(
                f"A diagnosis needs both losses, and {column!r} has no values in {path.name}. "
                "Log it during training, or name other columns with --train and --validation."
            )
    if spread := _spread_over_steps(rows):
        rows = spread
        notes.append(
            "The validation loss is numbered by epoch and the training loss by step, so the "
            "validations were spread evenly over the steps."
        )
    checks = _validations(rows)
    train_loss, unlogged = _train_losses(rows, checks) if train else (None, 0)
    if unlogged:
        notes.append(
            f"No training loss was logged beside {counted(unlogged, 'validation')}, so the "
            "nearest ones stand in."
        )
    if _has_rival_losses(rows):
        notes.append(
            "Rows of one epoch differ in their validation loss, and the last was used. If they "
            "belong to several runs or folds, diagnose each from a file of its own."
        )
    if rows[0].epoch is None:
        notes.append("The log has steps but no epochs, so each validation counts as an epoch.")
    moments, epochs = _moments(rows, checks)
    return Log(
        moments,
        train_loss,
        np.array([check.validation_loss for check in checks]),
        epochs,
        train,
        validation,
        tuple(notes),
        entries.validation_accuracy,
    )


def _spread_over_steps(rows: list[Entry]) -> list[Entry] | None:
    """The rows on one axis, if validation is numbered by epoch and training by step; else `None`.

    That is so when the validations' steps are 1, 2, 3 and training runs far beyond them.
    """
    checks = [row for row in rows if row.validation_loss is not None]
    trained = [replace(row, validation_loss=None) for row in rows if row.train_loss is not None]
    if rows[0].epoch is not None or len(checks) < 2 or not trained:
        return None
    first, last, steps = (row.step or 0 for row in (checks[0], checks[-1], trained[-1]))
    if first > 1 or last - first != len(checks) - 1 or steps < 2 * len(checks):
        return None
    moved = [
        replace(row, step=math.ceil(at * steps / len(checks)), train_loss=None)
        for at, row in enumerate(checks, 1)
    ]
    return sorted([*trained, *moved], key=lambda row: row.place)


def _validations(rows: list[Entry]) -> list[Entry]:
    """The rows with a validation loss, one for each place in the run."""
    checks = list({row.place: row for row in rows if row.validation_loss is not None}.values())
    last = rows[-1]
    if len(checks) > 2 and last.train_loss is None and _is_next_step(checks[-2], last):
        # Lightning's validate() after fit() adds a row, in an epoch that was not trained.
        scored_again = not _is_next_step(checks[-3], checks[-2])
        return checks[:-1] if scored_again and last.epoch != checks[-2].epoch else checks
    # A run that diverged after its last validation must still end in NaN.
    late = [row.train_loss for row in rows if row.place > checks[-1].place]
    if any(loss is not None and not math.isfinite(loss) for loss in late):
        checks.append(replace(last, validation_loss=math.nan))
    return checks


def _has_rival_losses(rows: list[Entry]) -> bool:
    """Whether some place in the run has two different validation losses."""
    checks = {(row.place, str(row.validation_loss)) for row in rows if row.validation_loss}
    return len(checks) > len(dict(checks))


def _is_next_step(row: Entry, later: Entry) -> bool:
    return row.step is not None and later.step == row.step + 1


def _train_losses(rows: list[Entry], checks: list[Entry]) -> tuple[Floats, int]:
    """For each validation, the mean training loss since the one before, within an epoch of it.

    Also counts the validations that have none, whose loss is interpolated.
    """
    ranks = {spot: rank for rank, spot in enumerate(dict.fromkeys(row.place for row in rows))}
    trained = [row for row in rows if row.train_loss is not None]
    losses = np.array([row.train_loss for row in trained])
    epochs = np.array([row.epoch or 0.0 for row in trained])
    logged_at, checked_at = ([ranks[row.place] for row in part] for part in (trained, checks))
    ends = np.searchsorted(logged_at, checked_at, side="right")
    starts = np.maximum(
        [0, *ends[:-1]], np.searchsorted(epochs, [(c.epoch or 0.0) - 1 for c in checks], "right")
    )
    means = np.interp(checked_at, logged_at, losses)
    for at in np.flatnonzero(starts < ends):
        means[at] = losses[starts[at] : ends[at]].mean()
    return means, int((starts >= ends).sum())


def _moments(rows: list[Entry], checks: list[Entry]) -> tuple[list[Moment], float]:
    """The moment of each validation, and the number of epochs in the whole run."""
    if rows[0].epoch is None:
        return [Moment(at, None, check.step) for at, check in enumerate(checks, 1)], len(checks)
    # Hugging Face logs the epochs done so far, such as 0.5. Others number the epoch under way.
    elapsed = any(row.place[0] % 1 for row in rows)
    from_zero = not elapsed and rows[0].epoch == 0 and not _before_training(rows, checks)
    in_epoch, seen = Counter(check.epoch for check in checks), Counter[float | None]()
    moments = []
    for check in checks:
        seen[check.epoch] += 1
        unfinished = 0 if elapsed else 1 - seen[check.epoch] / in_epoch[check.epoch]
        moments.append(Moment(check.place[0] + from_zero - unfinished, check.epoch, check.step))
    last_trained = max((row.place[0] for row in rows if row.train_loss is not None), default=0)
    return moments, max(last_trained + from_zero, moments[-1].epoch)


def _before_training(rows: list[Entry], checks: list[Entry]) -> bool:
    """Whether epoch 0 is only a validation at step 0, in a run whose epochs have many steps."""
    in_epoch_zero = [row for row in rows if row.epoch == 0]
    alone = in_epoch_zero == checks[:1] and checks[0].train_loss is None and checks[0].step == 0
    return alone and not (len(checks) > 1 and _is_next_step(checks[0], checks[1]))


def _one_run(rows: list[Entry]) -> tuple[list[Entry], list[str]]:
    """Put a resumed, appended or sorted log in training order, with notes on what was decided."""
    rows = _with_losses(_with_places(rows))
    if len({row.epoch for row in rows}) == len(rows):
        return sorted(rows, key=lambda row: row.place), []
    run: list[Entry] = []
    notes = []
    for part in _parts(rows):
        if not run:
            run = part
        elif _logged_losses(part):  # Otherwise it is a checkpoint scored again after training.
            run, note = _joined(run, part)
            notes.append(note)
    return run, list(dict.fromkeys(notes))


def _with_places(rows: list[Entry]) -> list[Entry]:
    """Fill in a missing epoch or step from the row before. With neither, each row is an epoch."""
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


def _parts(rows: list[Entry]) -> list[list[Entry]]:
    """Split the log where its count goes back, or repeats in a log with one row per epoch."""
    stays = sum(row.place == later.place for row, later in pairwise(rows))
    row_per_epoch = stays < len(rows) / 3 and len(_logged_losses(rows)) == len(rows)
    parts = [rows[:1]]
    for row, later in pairwise(rows):
        if later.place < row.place or (row_per_epoch and later.place == row.place):
            parts.append([])
        parts[-1].append(later)
    return parts


def _joined(run: list[Entry], part: list[Entry]) -> tuple[list[Entry], str]:
    """Join a later part of the log to the run so far, with a note that says how."""
    if before := [row for row in run if row.place < part[0].place]:
        return before + part, "The log was resumed. Where it repeats, the later rows were used."
    if not _carries_on(_logged_losses(run), _logged_losses(part)[0]):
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


def _logged_losses(rows: list[Entry]) -> list[float]:
    return [row.train_loss for row in rows if row.train_loss is not None]


def _span(counts: list[float | None]) -> float:
    """How many epochs or steps these cover, whether they count from 0 or from 1."""
    first, last = counts[0], counts[-1]
    return 0.0 if last is None else last + (first == 0)


def _plus(count: float | None, more: float) -> float | None:
    return None if count is None else count + more
