"""Each loss of `tasks/losses.py` beside its derivative, for the compiled engine.

Outputs and deltas are `[outputs, PITCH]`. A kernel fills `chunk.losses` with weight times loss,
and `deltas` with the derivative of `share` times their sum. Label smoothing acts on the deltas
alone, so that a reported loss never includes it.
"""

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.tasks import Classification, Task
from snugfit.training.compiled.floats import ONE, ZERO, F, exp, log
from snugfit.training.compiled.layout import PITCH, Net, RowBuffers, Settings
from snugfit.training.jit import kernel

LOGISTIC, SIGMOID_SQUARED, SIGMOID_ABSOLUTE, SQUARED, ABSOLUTE, PINBALL, POISSON = range(7)
_FOR_CLASSES = {"cross-entropy": LOGISTIC, "mse": SIGMOID_SQUARED, "mae": SIGMOID_ABSOLUTE}
_FOR_NUMBERS = {"mse": SQUARED, "mae": ABSOLUTE, "quantile": PINBALL, "poisson": POISSON}
_TINY = F(1e-30)


def code_of(task: Task) -> int:
    """The task's loss as a number, which is how kernels take it."""
    return (_FOR_CLASSES if isinstance(task, Classification) else _FOR_NUMBERS)[task.loss]


@kernel
def loss_and_deltas(
    settings: Settings, net: Net, chunk: RowBuffers, columns: int, share: np.float32, is_soft: bool
) -> None:
    """From the last block of `net.values`, fill `chunk.losses` and the last of `net.deltas`."""
    outputs, deltas = net.values[net.offsets[-2] :], net.deltas[net.offsets[-2] :][:columns]
    if net.widths[-1] > 1:
        _softmax_loss(settings.smoothing, net, chunk, columns, share, is_soft)
    elif settings.loss < SQUARED:
        _two_class_loss(settings, outputs, deltas, chunk, share)
    else:
        _number_loss(settings, outputs, deltas, chunk, share)


@kernel
def _number_loss(
    settings: Settings, outputs: Floats, deltas: Floats, chunk: RowBuffers, share: np.float32
) -> None:
    targets, weights, losses, kind = chunk.targets, chunk.weights, chunk.losses, settings.loss
    over, under = ONE, -ONE
    if kind == PINBALL:
        over, under = F(1 - settings.quantile), F(-settings.quantile)
    for at in range(len(deltas)):
        output, target = outputs[at], targets[at]
        error = (exp(output) if kind == POISSON else output) - target
        if kind == SQUARED:
            loss, delta = error * error, error + error
        elif kind == POISSON:
            half = target * (log(target + _TINY) - output) + error
            loss, delta = half + half, error + error
        else:
            delta = over if error > ZERO else (under if error < ZERO else ZERO)
            loss = error * delta
        losses[at] = weights[at] * loss
        deltas[at] = weights[at] * share * delta


@kernel
def _two_class_loss(
    settings: Settings, outputs: Floats, deltas: Floats, chunk: RowBuffers, share: np.float32
) -> None:
    """Each target is the probability of the second class: 0 or 1, unless the labels are soft."""
    targets, weights, losses, kind = chunk.targets, chunk.weights, chunk.losses, settings.loss
    smoothing = F(settings.smoothing)
    for at in range(len(deltas)):
        output, target = outputs[at], targets[at]
        small = exp(-abs(output))
        error = (ONE if output > ZERO else small) / (ONE + small) - target
        slope = small / ((ONE + small) * (ONE + small))
        if kind == LOGISTIC:
            loss, delta = ((ONE if output > ZERO else ZERO) - target) * output, error
            loss += log(ONE + small)
            delta += smoothing * (target - F(0.5))
        elif kind == SIGMOID_SQUARED:
            loss, delta = error * error, (error + error) * slope
        else:
            loss, delta = abs(error), slope if error > ZERO else -slope
        losses[at] = weights[at] * loss
        deltas[at] = weights[at] * share * delta


@kernel
def _softmax_loss(
    smoothing: float, net: Net, chunk: RowBuffers, columns: int, share: np.float32, is_soft: bool
) -> None:
    """Cross-entropy against class indices or, if `is_soft`, against a probability per class."""
    outputs, deltas = net.values[net.offsets[-2] :], net.deltas[net.offsets[-2] :]
    classes, highest, totals = net.widths[-1], chunk.losses, chunk.scratch
    wrong, right = F(smoothing / classes), F(1 - smoothing + smoothing / classes)
    for at in range(columns):
        highest[at], totals[at] = outputs[at], ZERO
    for label in range(classes):
        logits = outputs[label * PITCH :]
        for at in range(columns):
            highest[at] = logits[at] if logits[at] > highest[at] else highest[at]
    for label in range(classes):
        logits, odds = outputs[label * PITCH :], deltas[label * PITCH :]
        for at in range(columns):
            odds[at] = exp(logits[at] - highest[at])
            totals[at] += odds[at]
    for label in range(classes):
        odds, soft = deltas[label * PITCH :], chunk.targets[label * PITCH :]
        for at in range(columns if is_soft else 0):
            truth = wrong + soft[at] * (right - wrong)
            odds[at] = (odds[at] / totals[at] - truth) * chunk.weights[at] * share
        for at in range(0 if is_soft else columns):
            truth = right if chunk.targets[at] == np.float32(label) else wrong
            odds[at] = (odds[at] / totals[at] - truth) * chunk.weights[at] * share
    # A loss is `log(totals)`, plus how far the true class's logit lies below the highest.
    for label in range(classes if is_soft else 0):
        logits, soft = outputs[label * PITCH :], chunk.targets[label * PITCH :]
        for at in range(columns):
            highest[at] -= soft[at] * logits[at]
    for at in range(0 if is_soft else columns):
        highest[at] -= outputs[int(chunk.targets[at]) * PITCH + at]
    for at in range(columns):
        chunk.losses[at] = chunk.weights[at] * (highest[at] + log(totals[at]))
