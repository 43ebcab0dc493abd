"""Training as a resumable step: `advance` moves a state on by so many chunks of rows.

An epoch is one walk along `State.walk`: the shuffled training rows, then the rows of the training
curve, then the validation rows. Python gets control back between any two chunks.
"""

import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snugfit.records.arrays import Floats, Ints
from snugfit.training.compiled import layers, losses
from snugfit.training.compiled.floats import FLUSH_DENORMALS, swap_float_mode
from snugfit.training.compiled.layout import (
    CHUNK_ROWS,
    SOFTMAX,
    Net,
    Optimizer,
    RowArrays,
    RowBuffers,
    Settings,
)
from snugfit.training.compiled.matmul import COLUMN_MULTIPLE
from snugfit.training.compiled.optimizer import update
from snugfit.training.jit import entry, kernel
from snugfit.training.schedule import shuffle
from snugfit.training.stopping import Watch, watch_epoch

EPOCH, LAST_EPOCH, POSITION, STEP, DRAW = range(5)


class Record(NamedTuple):
    curves: Floats
    """`[3, epochs]`: training loss, validation loss and weight norm."""
    row_losses: Floats
    """Weight times loss, for the training curve's rows and then the validation rows."""
    outputs: Floats
    """`[validation rows, outputs]`"""
    best: Floats
    """`[patiences, parameters]`"""
    curve_weight: float
    """The summed weights of the training curve's rows."""


class State(NamedTuple):
    settings: Settings
    train: RowArrays
    validation: RowArrays
    walk: Ints
    counters: Ints
    """Epochs finished, the last to train, position in the walk, steps taken and masks drawn."""
    net: Net
    chunk: RowBuffers
    optimizer: Optimizer
    record: Record
    watch: Watch


@kernel
def _add_up_batch(gradient: Floats, earlier: Floats, last: bool) -> None:
    """Sum the gradients of a batch's chunks; after the last one, `gradient` holds the total."""
    for at in range(len(gradient)):
        gradient[at] += earlier[at]
        earlier[at] = np.float32(0) if last else gradient[at]


@kernel
def _total(values: Floats) -> float:
    total = 0.0
    for at in range(len(values)):
        total += values[at]
    return total


@kernel
def _weight_norm(net: Net) -> float:
    norm = 0.0
    for layer in range(len(net.widths) - 1):
        width = net.widths[layer + 1]
        for unit in range(net.widths[layer]):
            weights = net.parameters[net.starts[layer] + unit * width :]
            scale = 1.0 if layer else float(net.parameters[net.starts[-1] + unit])
            for at in range(width):
                norm += (scale * weights[at]) ** 2
    return norm


@kernel
def _close_epoch(net: Net, record: Record, watch: Watch, epoch: int) -> bool:
    """Record epoch number `epoch`, and say whether to train another."""
    validation_rows = len(record.outputs)
    split = len(record.row_losses) - validation_rows
    train_loss = _total(record.row_losses[:split]) / record.curve_weight
    loss = _total(record.row_losses[split:]) / validation_rows
    norm = _weight_norm(net)
    curves = record.curves
    curves[0, epoch - 1], curves[1, epoch - 1], curves[2, epoch - 1] = train_loss, loss, norm
    if not math.isfinite(train_loss + norm + (loss if validation_rows else 0.0)):
        return False

    go_on = watch_epoch(watch, epoch, loss, record.row_losses[split:], record.outputs)
    for p in range(len(record.best)):
        if watch.best_epoch[p, -1] == epoch:
            for at in range(len(net.parameters)):
                record.best[p, at] = net.parameters[at]
    return go_on


def _advance_for(sources: str) -> Callable[[State, int], bool]:
    @entry
    def advance(state: State, chunks: int) -> bool:
        """Go on for this many chunks, and say whether training is still unfinished."""
        # numba's cache notices changes to this file and to the closure, but not to other kernels.
        _ = sources
        settings, train, validation, walk, counters, net, chunk, optimizer, record, watch = state
        train_rows, classes = len(train.targets), net.widths[-1]
        first_validation = len(walk) - len(validation.targets)
        outputs, deltas = net.values[net.offsets[-2] :], net.deltas[net.offsets[-2] :]
        float_mode = swap_float_mode(-1, FLUSH_DENORMALS)
        unfinished = True
        while unfinished and chunks:
            chunks -= 1
            position = counters[POSITION]
            if position == 0 and settings.batch_size < train_rows:
                shuffle(walk[:train_rows], settings.seed, counters[EPOCH] + 1)

            learning, validating = position < train_rows, position >= first_validation
            start = position - position % settings.batch_size
            end = len(walk) if validating else first_validation
            if learning:
                end = min(start + settings.batch_size, train_rows)
            rows = walk[position : min(position + CHUNK_ROWS, end)]
            columns = -(-len(rows) // COLUMN_MULTIPLE) * COLUMN_MULTIPLE
            counters[POSITION] += len(rows)

            layers.inputs_forward(validation if validating else train, rows, columns, net, chunk)
            dropout = settings.dropout if learning else 0.0
            layers.forward(
                net, columns, settings.activation, dropout, settings.seed, counters[DRAW]
            )
            share = np.float32(1 / (end - start))
            if settings.loss == SOFTMAX:
                losses.softmax_loss(classes, outputs, deltas, chunk, columns, share)
            else:
                losses.one_output_loss(settings.loss, outputs, deltas, chunk, columns, share)

            if learning:
                counters[DRAW] += len(net.widths) - 2
                layers.backward(net, columns)
                if end - start > CHUNK_ROWS:
                    _add_up_batch(net.gradient, optimizer.earlier, counters[POSITION] == end)
                if counters[POSITION] == end:
                    if settings.learns_scales:
                        layers.inputs_backward(net)
                    update(settings, net, optimizer, counters[STEP])
                    counters[STEP] += 1
                continue

            for column in range(len(rows)):
                record.row_losses[position - train_rows + column] = chunk.losses[column]
                for output in range(classes if validating else 0):
                    record.outputs[rows[column], output] = outputs[output * columns + column]
            if counters[POSITION] == len(walk):
                counters[EPOCH], counters[POSITION] = counters[EPOCH] + 1, 0
                go_on = _close_epoch(net, record, watch, counters[EPOCH])
                unfinished = go_on and counters[EPOCH] < counters[LAST_EPOCH]
        swap_float_mode(0, float_mode)
        return unfinished

    return advance


def _digest_of_kernels() -> str:
    here = Path(__file__).parent
    files = sorted([*here.glob("*.py"), *here.parent.glob("*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


advance = _advance_for(_digest_of_kernels())
