"""The compiled engine as a `Trainer`."""

from collections.abc import Callable, Mapping
from typing import Any, Final

import numpy as np
from numba.core import event

from snugfit.records.arrays import Floats, Mask
from snugfit.records.network import Network
from snugfit.records.recipe import Recipe
from snugfit.tasks import Regression
from snugfit.training.compiled import inference, layout, losses
from snugfit.training.compiled.loop import EPOCH, LAST_EPOCH, POSITION, Record, State, advance
from snugfit.training.protocol import Examples, Fold, Job, OnProgress, Run
from snugfit.training.schedule import starting_layers
from snugfit.training.stopping import finished_runs, start_watch

_WEIGHT_USES_PER_REPORT = 500_000_000
"""The engine returns to Python after this many rows times weights, in hundredths of a second."""
_LEAST_WEIGHTS = 2_000
"""Even the smallest network costs about as much per row as one of this size."""
_FEW_POINTS = 12
"""Of the training curve of a job that does not need it whole."""


class CompiledTrainer:
    parallelism: Final = "threads"

    def prepare(self, announce: Callable[[str], None]) -> None:
        one_row = Examples(np.zeros((1, 1), np.float32), np.zeros(1), np.ones(1))
        job = Job((Recipe(hidden=(), epochs=1),), Fold(Regression(), one_row, None, seed=0))
        with event.install_listener("numba:compile", announcer := _Announcer(announce)):
            advance(_start(job), 0)
        if announcer.has_spoken:  # While the kernels are at hand, this takes little time.
            inference.outputs(
                Network(starting_layers(job.recipe, job.fold), "relu"), one_row.inputs
            )

    def train(self, job: Job, on_progress: OnProgress) -> list[Run]:
        state = _start(job)
        net, record = state.net, state.record
        rows_at_once = min(state.settings.batch_size, layout.CHUNK_ROWS)
        # Every row uses the matrices. Of the lookups, few are read, but a step may sweep them all.
        weights = net.starts[-1] + state.table.weights.size // 16
        chunk_cost = max(rows_at_once, 64) * max(int(weights), _LEAST_WEIGHTS)
        while advance(state, max(1, _WEIGHT_USES_PER_REPORT // chunk_cost)):
            epochs = state.counters[EPOCH] + state.counters[POSITION] / len(state.walk)
            if on_progress(epochs / state.counters[LAST_EPOCH]):
                state.counters[LAST_EPOCH] = state.counters[EPOCH] + 1

        last, *best = (
            Network(layout.layers_of(net, state.table, parameters), job.recipe.activation)
            for parameters in (net.parameters, *record.best)
        )
        curves = record.curves[:, : state.counters[EPOCH]]
        if not (is_measured := record.is_measured[: curves.shape[1]]).all():
            kept = dict(zip(state.watch.best_epoch[:, -1].tolist(), best, strict=True))
            _fill_in(curves[0], is_measured, job, kept | {curves.shape[1]: last})
        return finished_runs(job, state.watch, curves, record.outputs, last, best)

    def restore(self, tensors: Mapping[str, Any], recipe: Recipe) -> Network:
        return Network.from_tensors(tensors, recipe.activation)


def _start(job: Job) -> State:
    recipe, fold, task = job.recipe, job.fold, job.task
    net, table = layout.net_for(starting_layers(recipe, fold), fold.train.inputs)
    train = layout.rows_for(fold.train)
    no_rows = Examples(*(part[:0] for part in (train.dense, train.targets, train.weights)))
    validation = layout.rows_for(fold.validation or no_rows)
    rows, validation_rows = len(train.targets), len(validation.targets)
    sample = fold.curve_rows
    watch = start_watch(job)
    settings = layout.settings_for(recipe, losses.code_of(task), rows, fold.seed)
    return State(
        settings=settings,
        train=train,
        validation=validation,
        walk=np.concatenate([np.arange(rows), sample, np.arange(validation_rows)]),
        counters=np.array([0, job.epochs, 0, 0], np.int64),
        net=net,
        table=table,
        chunk=layout.new_chunk(task.outputs),
        optimizer=layout.optimizer_for(
            recipe, net, table, layout.lazy_rows(settings, table, train)
        ),
        record=Record(
            curves=np.zeros((3, job.epochs)),
            row_losses=layout.zeros(len(sample) + validation_rows),
            outputs=np.zeros((validation_rows, task.outputs), np.float32),
            best=np.zeros((len(watch.patience), len(net.parameters)), np.float32),
            curve_weight=float(train.weights[sample].sum(dtype=np.float64)),
            is_measured=_measured_epochs(job),
        ),
        watch=watch,
    )


def _measured_epochs(job: Job) -> Mask:
    """Where the training loss is measured: at every epoch, or else ever further apart."""
    if job.needs_curves:
        return np.ones(job.epochs, bool)
    some = np.geomspace(1, job.epochs, _FEW_POINTS).round()
    return np.isin(np.arange(1, job.epochs + 1), some)


def _fill_in(curve: Floats, is_measured: Mask, job: Job, kept: dict[int, Network]) -> None:
    """Measure the training loss of the `kept` epochs' networks, and join all points by lines."""
    train, rows, task = job.fold.train, job.fold.curve_rows, job.task
    for epoch, network in kept.items():
        if epoch and not is_measured[epoch - 1]:
            with np.errstate(all="ignore"):  # A run may have diverged.
                predictions = task.predictions(network.outputs(train.inputs[rows]))
                losses = task.row_losses(predictions, train.targets[rows])
            curve[epoch - 1] = np.average(losses, weights=train.weights[rows])
            is_measured[epoch - 1] = True
    points = np.flatnonzero(is_measured)
    curve[:] = np.interp(np.arange(len(curve)), points, curve[points])


class _Announcer(event.Listener):
    """Tells the user once if numba has to compile the engine, and cannot load it from its cache."""

    def __init__(self, announce: Callable[[str], None]) -> None:
        self._announce = announce
        self.has_spoken = False

    def on_start(self, _: object) -> None:
        if not self.has_spoken:
            self._announce("Compiling the training engine. This takes some seconds, only once.")
        self.has_spoken = True

    def on_end(self, _: object) -> None:
        pass
