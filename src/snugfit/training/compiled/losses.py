"""Each data loss beside its derivative.

Outputs and deltas are `[outputs, PITCH]`. A kernel fills `chunk.losses` with weight times loss,
and `deltas` with the derivative of `share` times their sum. Labels are smoothed there alone.
"""

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.training.compiled.floats import ONE, ZERO, F, exp, log
from snugfit.training.compiled.layout import (
    LOGISTIC,
    PINBALL,
    PITCH,
    POISSON,
    SIGMOID_SQUARED,
    SQUARED,
    RowBuffers,
    Settings,
)
from snugfit.training.jit import kernel

_TINY = F(1e-30)


@kernel
def number_loss(
    settings: Settings,
    outputs: Floats,
    deltas: Floats,
    chunk: RowBuffers,
    columns: int,
    share: np.float32,
) -> None:
    targets, weights, losses, kind = chunk.targets, chunk.weights, chunk.losses, settings.loss
    over, under = ONE, -ONE
    if kind == PINBALL:
        over, under = F(1 - settings.quantile), F(-settings.quantile)
    for at in range(columns):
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
def two_class_loss(
    settings: Settings,
    outputs: Floats,
    deltas: Floats,
    chunk: RowBuffers,
    columns: int,
    share: np.float32,
) -> None:
    targets, weights, losses, kind = chunk.targets, chunk.weights, chunk.losses, settings.loss
    smoothing = F(settings.smoothing)
    for at in range(columns):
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
            loss, delta = abs(error), -slope if target else slope
        losses[at] = weights[at] * loss
        deltas[at] = weights[at] * share * delta


@kernel
def softmax_loss(
    smoothing: float,
    classes: int,
    outputs: Floats,
    deltas: Floats,
    chunk: RowBuffers,
    columns: int,
    share: np.float32,
) -> None:
    highest, totals = chunk.losses, chunk.scratch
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
        odds = deltas[label * PITCH :]
        for at in range(columns):
            truth = right if chunk.targets[at] == np.float32(label) else wrong
            odds[at] = (odds[at] / totals[at] - truth) * chunk.weights[at] * share
    for at in range(columns):
        shortfall = highest[at] - outputs[int(chunk.targets[at]) * PITCH + at]
        chunk.losses[at] = chunk.weights[at] * (shortfall + log(totals[at]))
