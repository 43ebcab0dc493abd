"""Training as a resumable step: `advance` moves a state on by so many chunks of rows.

An epoch is one walk along `State.walk`: the shuffled training rows, then the rows of the training
curve, then the validation rows. Python gets control back between any two chunks. A moving average
is swapped in for the weights while the losses are measured, and stays in when training ends.
"""

import math
from typing import NamedTuple

import numpy as np

from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.training.compiled import layers, lookups, losses
from snugfit.training.compiled.floats import FLUSH_DENORMALS, swap_float_mode
from snugfit.training.compiled.layout import (
    CHUNK_ROWS,
    LONGEST_BACKLOG,
    PITCH,
    STEPS,
    TOUCHED,
    Net,
    Optimizer,
    RowArrays,
    RowBuffers,
    Settings,
    Table,
)
from snugfit.training.compiled.matmul import COLUMN_MULTIPLE
from snugfit.training.compiled.optimizer import catch_up, settle, swap_average, update
from snugfit.training.jit import entry, kernel
from snugfit.training.schedule import shuffle
from snugfit.training.stopping import Watch, watch_epoch

EPOCH, LAST_EPOCH, POSITION, STEP = range(4)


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
    is_measured: Mask
    """For each epoch, whether the walk visits those rows. If not, the training loss stays put."""


class State(NamedTuple):
    settings: Settings
    train: RowArrays
    validation: RowArrays
    walk: Ints
    counters: Ints
    """Epochs finished, the last to train, position in the walk, and steps taken."""
    net: Net
    table: Table
    chunk: RowBuffers
    optimizer: Optimizer
    record: Record
    watch: Watch


@kernel
def _total(values: Floats) -> float:
    total = 0.0
    for at in range(len(values)):
        total += values[at]
    return total


@kernel
def _weight_norm(net: Net, table: Table) -> float:
    norm = 0.0
    for layer in range(len(net.widths) - 1):
        width = net.widths[layer + 1]
        for unit in range(net.widths[layer]):
            weights = net.parameters[net.starts[layer] + unit * width :]
            scale = 1.0 if layer else float(net.parameters[net.starts[-1] + unit])
            for at in range(width):
                norm += (scale * weights[at]) ** 2
    for lookup in range(len(table.weights)):
        weights, scale = table.weights[lookup], float(table.scales[lookup])
        for at in range(len(weights)):
            norm += (scale * weights[at]) ** 2
    return norm


@kernel
def _close_epoch(net: Net, table: Table, record: Record, watch: Watch, epoch: int) -> bool:
    """Record epoch number `epoch`, and say whether to train another."""
    validation_rows = len(record.outputs)
    split = len(record.row_losses) - validation_rows
    train_loss = _total(record.row_losses[:split]) / record.curve_weight
    loss = _total(record.row_losses[split:]) / validation_rows
    norm = _weight_norm(net, table)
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


@entry
def advance(state: State, chunks: int) -> bool:
    """Go on for this many chunks, and say whether training is still unfinished."""
    settings, train, validation, walk, counters = state[:5]
    net, table, chunk, optimizer, record, watch = state[5:]
    backlog, looked_up = optimizer.backlog, len(table.weights) > 0
    train_rows, classes = len(train.targets), net.widths[-1]
    first_validation = len(walk) - len(validation.targets)
    outputs = net.values[net.offsets[-2] :]
    float_mode = swap_float_mode(-1, FLUSH_DENORMALS)
    unfinished = True
    while unfinished and chunks:
        chunks -= 1
        position = counters[POSITION]
        if position == 0 and settings.batch_size < train_rows:
            shuffle(walk[:train_rows], settings.seed, counters[EPOCH] + 1)

        has_learned = position == train_rows
        if has_learned and not record.is_measured[counters[EPOCH]]:
            position = counters[POSITION] = first_validation

        learning, validating = position < train_rows, position >= first_validation
        start = position - position % settings.batch_size
        end = len(walk) if validating else first_validation
        if learning:
            end = min(start + settings.batch_size, train_rows)
        rows = walk[position : min(position + CHUNK_ROWS, end)]
        columns = -(-len(rows) // COLUMN_MULTIPLE) * COLUMN_MULTIPLE
        counters[POSITION] += len(rows)

        source, step = validation if validating else train, counters[STEP]
        if learning and len(backlog.taken):
            catch_up(net.parameters, optimizer, train, rows)
        layers.gather(source, rows, columns, chunk, net)
        if looked_up:
            if position == start if learning else has_learned:  # The weights have changed.
                lookups.sum_ramps(table)
            lookups.forward(source, chunk.rows[:columns], net, table)
        layers.forward(
            net,
            settings,
            columns,
            looked_up,
            step if learning else layers.NO_STEP,
            position - start,
        )
        share = np.float32(1 / (end - start))
        is_soft = source.targets.shape[1] > 1
        losses.loss_and_deltas(settings, net, chunk, columns, share, is_soft)

        if learning:
            layers.backward(net, columns, looked_up)
            if looked_up:
                lookups.backward(train, rows, net, table)
            if counters[POSITION] < end:
                continue
            lookups.sum_ramps_backward(net, table)
            if settings.learns_scales:
                touched = backlog.touched[: backlog.counts[TOUCHED]]
                lookups.scales_backward(net, table, len(backlog.taken), touched)
            update(settings, net.parameters, net.gradient, optimizer, step)
            counters[STEP] += 1
            if end == train_rows or backlog.counts[STEPS] == LONGEST_BACKLOG:
                settle(net.parameters, optimizer)
            if end == train_rows:
                swap_average(net.parameters, optimizer.average)
            continue

        for column in range(len(rows)):
            record.row_losses[position - train_rows + column] = chunk.losses[column]
            for output in range(classes if validating else 0):
                record.outputs[rows[column], output] = outputs[output * PITCH + column]
        if counters[POSITION] == len(walk):
            counters[EPOCH], counters[POSITION] = counters[EPOCH] + 1, 0
            go_on = _close_epoch(net, table, record, watch, counters[EPOCH])
            unfinished = go_on and counters[EPOCH] < counters[LAST_EPOCH]
            if unfinished:
                swap_average(net.parameters, optimizer.average)
    swap_float_mode(0, float_mode)
    return unfinished
