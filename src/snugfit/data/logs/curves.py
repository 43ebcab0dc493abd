"""A trainer's log as two curves: a training loss for each measurement of the validation loss."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from snugfit.data.logs.entries import FAR_ABOVE_ZERO, Entries, Entry, LogOptions, read_entries
from snugfit.data.logs.formats import read_runs
from snugfit.data.logs.order import during_training, is_next_step, one_run
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError, counted, listing


@dataclass(frozen=True)
class Moment:
    """When a validation loss was measured."""

    epoch: float
    """The epochs trained by then, so the first one ends at 1."""
    logged_epoch: float | None
    """The epoch as the log numbers it, which may be from 0, or anew after a restart."""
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


def read_logs(path: Path, options: LogOptions) -> tuple[dict[str, Log], list[str]]:
    """Each run in a file or folder, by its path, and a note on any that could not be read."""
    runs = read_runs(path, options.reading, options.expected, options.validation_freq)
    logs, errors = {}, {}
    for run, cells in runs.items():
        name, source = (f"{path}/{run}", run) if len(runs) > 1 else (str(path), path.name)
        try:
            logs[name] = _log(read_entries(cells, source, options), source)
        except SnugfitError as error:
            errors[run] = error
    if not errors:
        return logs, []
    first = next(iter(errors.values()))
    if not logs:
        raise first
    return logs, [f"Left out {listing(errors)} of {path.name}. {first}"]


def _log(entries: Entries, source: str) -> Log:
    logged, notes = during_training(entries.rows), []
    if "loss" in entries.validation_column.lower() and (zeros := _placeholders(logged)):
        logged = [replace(row, validation_loss=row.validation_loss or None) for row in logged]
        notes.append(
            f"The validation loss is exactly 0 in {counted(zeros, 'row')}, which was read as "
            "not validated."
        )
    rows, decided = one_run(logged)
    notes += decided
    train, validation = entries.train_column, entries.validation_column
    for column, losses in (
        (train, [row.train_loss for row in rows]),
        (validation, [row.validation_loss for row in rows]),
    ):
        if column and all(loss is None for loss in losses):
            raise SnugfitError(
                f"A diagnosis needs both losses, and {column!r} has no values in {source}. "
                "Log it during training, or name other columns with --train and --validation."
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
        next((row.accuracy for row in reversed(logged) if row.accuracy is not None), None),
    )


def _placeholders(rows: list[Entry]) -> int:
    """How many zeros stand for no validation, as Ultralytics logs them under `val=False`.

    A real loss may fall to 0, but it does not start there or leap back up.
    """
    losses = [row.validation_loss for row in rows if row.validation_loss is not None]
    leaps = any(loss == 0 and later > FAR_ABOVE_ZERO for loss, later in pairwise(losses))
    return losses.count(0) if leaps or losses[:1] == [0] else 0


def _validations(rows: list[Entry]) -> list[Entry]:
    """The rows with a validation loss, one for each place in the run."""
    checks = list({row.place: row for row in rows if row.validation_loss is not None}.values())
    # A run that diverged after its last validation must still end in NaN.
    late = [row.train_loss for row in rows if row.place > checks[-1].place]
    if any(loss is not None and not math.isfinite(loss) for loss in late):
        checks.append(replace(rows[-1], validation_loss=math.nan))
    return checks


def _has_rival_losses(rows: list[Entry]) -> bool:
    """Whether some place in the run has two different validation losses."""
    checks = {(row.place, str(row.validation_loss)) for row in rows if row.validation_loss}
    return len(checks) > len(dict(checks))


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
    # Just short of a whole epoch, so that epochs stored as float32 give the same window.
    earliest = [(check.epoch or 0.0) - 0.9999 for check in checks]
    starts = np.maximum([0, *ends[:-1]], np.searchsorted(epochs, earliest))
    means = np.interp(checked_at, logged_at, losses)
    for at in np.flatnonzero(starts < ends):
        means[at] = losses[starts[at] : ends[at]].mean()
    return means, int((starts >= ends).sum())


def _moments(rows: list[Entry], checks: list[Entry]) -> tuple[list[Moment], float]:
    """The moment of each validation, and the number of epochs in the whole run."""
    if rows[0].epoch is None:
        return [_moment(at, check) for at, check in enumerate(checks, 1)], len(checks)
    # Hugging Face logs the epochs done so far, such as 0.5. Others number the epoch under way.
    elapsed = any(row.place[0] % 1 for row in rows)
    from_zero = not elapsed and rows[0].epoch == 0 and not _before_training(rows, checks)
    in_epoch, seen = Counter(check.epoch for check in checks), Counter[float | None]()
    moments = []
    for check in checks:
        seen[check.epoch] += 1
        unfinished = 0 if elapsed else 1 - seen[check.epoch] / in_epoch[check.epoch]
        moments.append(_moment(check.place[0] + from_zero - unfinished, check))
    last_trained = max((row.place[0] for row in rows if row.train_loss is not None), default=0)
    return moments, max(last_trained + from_zero, moments[-1].epoch)


def _moment(epoch: float, check: Entry) -> Moment:
    logged = check.original or check
    return Moment(epoch, logged.epoch, logged.step)


def _before_training(rows: list[Entry], checks: list[Entry]) -> bool:
    """Whether epoch 0 is only a validation at step 0, in a run whose epochs have many steps."""
    in_epoch_zero = [row for row in rows if row.epoch == 0]
    alone = in_epoch_zero == checks[:1] and checks[0].train_loss is None and checks[0].step == 0
    return alone and not (len(checks) > 1 and is_next_step(checks[0], checks[1]))
