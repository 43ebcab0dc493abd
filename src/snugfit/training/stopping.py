"""Early stopping for both trainers: one training, watched for several values of `patience`.

A *watcher* tracks the best validation loss so far. Each patience has one for all the validation
rows, which decides what the run returns. The rows are also split into *panels*, and each panel has
a watcher of all the other panels, which picks the epoch for that panel's part of `Run.held_out`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from snugfit.records.arrays import Floats, Ints
from snugfit.records.network import Fitted
from snugfit.training.jit import entry
from snugfit.training.protocol import History, Job, Run


class Watch(NamedTuple):
    """Arrays have a row per patience, and a column per panel and then one for all rows."""

    patience: Ints
    to_the_end: bool
    """Whether training goes on after every watcher has stopped, for a recipe without patience."""
    panels: Ints
    panel_losses: Floats
    best_loss: Floats
    best_epoch: Ints
    held_out: Floats
    """`[patiences, validation rows, outputs]`"""


def start_watch(job: Job) -> Watch:
    patience = np.array([recipe.patience for recipe in job.recipes if recipe.patience], np.int64)
    rows = len(job.fold.validation or ())
    given = np.zeros(rows) if job.fold.panels is None else job.fold.panels
    names, panels = np.unique(given, return_inverse=True)
    watchers = len(names) + 1 if len(names) > 1 else 1
    return Watch(
        patience=patience,
        to_the_end=len(patience) < len(job.recipes) or not rows,
        panels=panels.astype(np.int64),
        panel_losses=np.zeros(watchers),
        best_loss=np.full((len(patience), watchers), np.inf),
        best_epoch=np.zeros((len(patience), watchers), np.int64),
        held_out=np.full((len(patience), rows, job.task.kept_values), np.nan, np.float32),
    )


@entry
def watch_epoch(watch: Watch, epoch: int, loss: float, row_losses: Floats, outputs: Floats) -> bool:
    """Take in an epoch's validation loss, weighted row losses and outputs; say whether to go on.

    The trainer then keeps its weights for each patience `p` with `best_epoch[p, -1] == epoch`.
    """
    everyone = len(watch.panel_losses) - 1
    for panel in range(everyone + 1):
        watch.panel_losses[panel] = 0
    for row in range(len(row_losses)):
        watch.panel_losses[watch.panels[row]] += row_losses[row]

    go_on = watch.to_the_end
    for p in range(len(watch.patience)):
        for watcher in range(everyone + 1):
            seen = loss if watcher == everyone else 0.0
            for panel in range(everyone):
                if watcher != everyone and panel != watcher:
                    seen += watch.panel_losses[panel]
            waited = epoch - watch.best_epoch[p, watcher]
            if waited <= watch.patience[p] and seen < watch.best_loss[p, watcher]:
                watch.best_loss[p, watcher], watch.best_epoch[p, watcher] = seen, epoch
            go_on |= epoch - watch.best_epoch[p, watcher] < watch.patience[p]
        for row in range(len(row_losses)):
            if watch.best_epoch[p, watch.panels[row]] == epoch:
                for output in range(outputs.shape[1]):
                    watch.held_out[p, row, output] = outputs[row, output]
    return go_on


def finished_runs(
    job: Job, watch: Watch, curves: Floats, outputs: Floats, last: Fitted, best: Sequence[Fitted]
) -> list[Run]:
    """Read each recipe's run off one training.

    `curves` is `[3, epochs trained]`, in the order of `History`'s fields. `outputs` and `last` are
    the last epoch's validation outputs and weights; `best` has the weights kept for each patience.
    """
    validated = job.fold.validation is not None
    watched = iter(zip(watch.best_epoch[:, -1], best, watch.held_out, strict=True))
    runs = []
    for recipe in job.recipes:
        own, fitted, held_out = curves, last, outputs
        if recipe.patience and validated:
            best_epoch, kept, held_out = next(watched)
            own = curves[:, : best_epoch + recipe.patience]
            fitted = kept if best_epoch else last
        history = History(*own.copy())
        usable = np.isfinite((own if validated else own[::2]).sum(axis=0))
        losses = np.where(usable & validated, history.validation_loss, np.inf)
        runs.append(
            Run(
                recipe=recipe,
                task=job.task,
                history=history,
                best_epoch=int(losses.argmin()) + 1 if np.isfinite(losses.min()) else None,
                diverged=not usable[-1],
                fitted=fitted,
                held_out=held_out,
            )
        )
    return runs
