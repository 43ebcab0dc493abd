"""One step of Adam, SGD or Muon, with the penalties, the decay and the moving average.

A large table of lookups is updated lazily: a step moves only the rows that its batch touched. The
steps that a row sits out are linear in its weights and moments, so a few factors sum them up (see
`MISSED`), and `catch_up` applies those before the row is next read.
"""

import math

import numpy as np

from snugfit.records.arrays import Floats, Ints
from snugfit.records.recipe import ADAM_EPSILON
from snugfit.training.compiled.floats import ONE, ZERO, F, exp
from snugfit.training.compiled.layout import STEPS, TOUCHED, Optimizer, RowArrays, Settings
from snugfit.training.compiled.matmul import sgemm
from snugfit.training.jit import kernel
from snugfit.training.schedule import MUON_SIZE, NEWTON_SCHULZ, average_share, rate_factor


@kernel
def _scale(values: Floats, factor: np.float32) -> None:
    for at in range(len(values)):
        values[at] *= factor


@kernel
def _square_sum(values: Floats) -> np.float32:
    total = ZERO
    for at in range(len(values)):
        total += values[at] * values[at]
    return total


@kernel
def _orthogonalize(matrix: Floats, spare: Floats, scratch: Floats, columns: int) -> None:
    """Bring the singular values of a flat matrix near 1. `spare` is as large.

    Each round is `X = (a + b G + c G G) X`, where `G = X X.T` is taken along the shorter side.
    """
    rows = len(matrix) // columns
    side, wide = min(rows, columns), rows <= columns
    gram, factor = scratch[: side * side], scratch[side * side : 2 * side * side]
    _scale(matrix, ONE / (np.sqrt(_square_sum(matrix)) + F(1e-20)))
    for turn in range(len(NEWTON_SCHULZ)):
        sgemm(matrix, matrix, gram, (not wide, wide), (side, side, max(rows, columns)))
        sgemm(gram, gram, factor, (False, False), (side, side, side))
        # The first round divides X by a close upper bound on its largest singular value.
        top = 1.0 if turn else _square_sum(factor) ** (1 / 8) + 1e-3
        a, b, c = NEWTON_SCHULZ[turn]
        linear, square = F(b / top**3), F(c / top**5)
        for at in range(len(factor)):
            factor[at] = linear * gram[at] + square * factor[at]
        for at in range(side):
            factor[at * side + at] += F(a / top)
        left, right = (factor, matrix) if wide else (matrix, factor)
        sgemm(left, right, spare, (False, False), (rows, columns, side))
        for at in range(len(matrix)):
            matrix[at] = spare[at]


@kernel
def update(
    settings: Settings, parameters: Floats, gradients: Floats, optimizer: Optimizer, step: int
) -> None:
    """Take step number `step`, counted from 0, along `gradients`, which it uses up."""
    rate = settings.lr * rate_factor(step, settings.steps, settings.warmup, settings.cosine)
    beta1, beta2 = F(settings.beta1), F(settings.beta2)
    rest1, rest2 = F(1 - settings.beta1), F(1 - settings.beta2)
    unbias_mean = 1 / (1 - settings.beta1 ** (step + 1.0))
    unbias_square = F(1 / (1 - settings.beta2 ** (step + 1.0)))
    share = F(average_share(step, settings.average_steps))

    backlog, swept = optimizer.backlog, len(optimizer.segments) - 1
    for part in range(swept + backlog.counts[TOUCHED]):
        segment = optimizer.segments[min(part, swept)]
        start, stop, lr = segment["start"], segment["stop"], rate * segment["pace"]
        if part >= swept:
            start += backlog.touched[part - swept] * segment["columns"]
            stop = start + segment["columns"]
        pull, shrink = F(2 * segment["l2"]), F(1 - rate * segment["decay"])
        values, gradient = parameters[start:stop], gradients[start:stop]
        mean, square = optimizer.mean[start:stop], optimizer.square[start:stop]
        l1 = F(segment["l1"])
        for at in range(len(values) if l1 else 0):
            gradient[at] += l1 if values[at] > ZERO else (-l1 if values[at] else ZERO)

        if segment["muon"]:
            for at in range(len(values)):
                slope = gradient[at] + pull * values[at]
                mean[at] = beta1 * mean[at] + rest1 * slope
                gradient[at] = beta1 * mean[at] + rest1 * slope
            columns = segment["columns"]
            _orthogonalize(gradient, square, optimizer.scratch, columns)
            size = F(lr * MUON_SIZE * math.sqrt(max(len(values) // columns, columns)))
            for at in range(len(values)):
                values[at] = shrink * values[at] - size * gradient[at]
        elif settings.adam:
            size = F(lr * unbias_mean)
            for at in range(len(values)):
                value = values[at]
                slope = gradient[at] + pull * value
                first = beta1 * mean[at] + rest1 * slope
                second = beta2 * square[at] + rest2 * slope * slope
                mean[at], square[at] = first, second
                spread = np.sqrt(second * unbias_square) + F(ADAM_EPSILON)
                values[at] = shrink * value - size * first / spread
        else:
            for at in range(len(values)):
                mean[at] = beta1 * mean[at] + gradient[at] + pull * values[at]
                values[at] = shrink * values[at] - F(lr) * mean[at]

        average = optimizer.average[start:stop]
        for at in range(len(average)):
            average[at] += share * (values[at] - average[at])
        # The backward pass overwrites the matrices' gradient, but adds to the rest.
        for at in range(len(gradient) if start >= len(optimizer.earlier) else 0):
            gradient[at] = ZERO

    if len(backlog.taken):
        _note_step(settings, optimizer, rate, unbias_mean, unbias_square, share)


@kernel
def _note_step(
    settings: Settings,
    optimizer: Optimizer,
    rate: float,
    unbias_mean: float,
    unbias_square: np.float32,
    share: np.float32,
) -> None:
    """Add a step to the factors of the rows that sat it out, however long they have waited."""
    backlog, adam = optimizer.backlog, settings.adam
    shrink = 1 - rate * optimizer.segments[-1]["decay"]
    beta1, beta2 = settings.beta1, settings.beta2 if adam else 1.0
    size = rate / math.sqrt(unbias_square) if adam else rate
    backlog.counts[TOUCHED] = 0
    backlog.counts[STEPS] += 1
    for since in range(backlog.counts[STEPS]):
        missed = backlog.missed[since]
        missed["mean"] *= beta1
        missed["square"] *= beta2
        missed["fade"] *= beta1 / math.sqrt(beta2)
        missed["kept"] *= shrink
        missed["moved"] *= shrink
        missed["moved"] += size * missed["fade"] * (unbias_mean if adam else 1.0)
        missed["pulled"] += size if adam else size / (1 - beta1)
        missed["average"] *= 1 - share
        missed["average_kept"] += share * (missed["kept"] - missed["average_kept"])
        missed["average_moved"] += share * (missed["moved"] - missed["average_moved"])
    if adam:
        backlog.missed[backlog.counts[STEPS]]["epsilon"] /= math.sqrt(unbias_square)


@kernel
def _catch_up_row(parameters: Floats, optimizer: Optimizer, row: int | np.int64) -> None:
    segment, missed = optimizer.segments[-1], optimizer.backlog.missed[optimizer.backlog.taken[row]]
    start = segment["start"] + row * segment["columns"]
    stop = start + segment["columns"]
    values, average = parameters[start:stop], optimizer.average[start:stop]
    mean, square = optimizer.mean[start:stop], optimizer.square[start:stop]
    kept, moved, epsilon = F(missed["kept"]), F(missed["moved"]), F(missed["epsilon"])
    of_mean, of_square = F(missed["mean"]), F(missed["square"])
    of_average, of_value = F(missed["average"]), F(missed["average_kept"])
    of_direction = F(missed["average_moved"])
    for at in range(len(average)):
        direction = mean[at] / (np.sqrt(square[at]) + epsilon)
        average[at] = of_average * average[at] + of_value * values[at] - of_direction * direction
    for at in range(len(values)):
        values[at] = kept * values[at] - moved * mean[at] / (np.sqrt(square[at]) + epsilon)
        mean[at] *= of_mean
        square[at] *= of_square

    # L2 passes through Adam's second moment, which is not linear. This holds that moment still.
    pull = F(2 * segment["l2"])
    pulled = pull * F(missed["pulled"])
    for at in range(len(values) if pull else 0):
        square[at] += (ONE - of_square) * (pull * values[at]) ** 2
        values[at] *= exp(-pulled / (np.sqrt(square[at]) + epsilon))


@kernel
def catch_up(parameters: Floats, optimizer: Optimizer, source: RowArrays, rows: Ints) -> None:
    """Bring the lazy rows that these examples read up to date, and list them for `update`."""
    backlog = optimizer.backlog
    now = backlog.counts[STEPS]
    for at in range(len(rows)):
        for entry in range(source.sparse_starts[rows[at]], source.sparse_starts[rows[at] + 1]):
            row = np.int64(source.sparse_columns[entry])
            if backlog.taken[row] < now:
                _catch_up_row(parameters, optimizer, row)
            if backlog.taken[row] <= now:
                backlog.taken[row] = now + 1
                backlog.touched[backlog.counts[TOUCHED]] = row
                backlog.counts[TOUCHED] += 1


@kernel
def settle(parameters: Floats, optimizer: Optimizer) -> None:
    """Between two steps, bring the whole lazy table up to date, and start a new backlog."""
    backlog = optimizer.backlog
    for row in range(len(backlog.taken)):
        if backlog.taken[row] < backlog.counts[STEPS]:
            _catch_up_row(parameters, optimizer, row)
        backlog.taken[row] = 0
    epsilon = backlog.missed[backlog.counts[STEPS]]["epsilon"]
    for since in range(backlog.counts[STEPS] + 1):
        backlog.missed[since] = backlog.missed[-1]
    backlog.missed[0]["epsilon"] = epsilon
    backlog.counts[STEPS] = 0


@kernel
def swap_average(parameters: Floats, average: Floats) -> None:
    """Exchange the weights and their moving average, if there is one."""
    for at in range(len(average)):
        parameters[at], average[at] = average[at], parameters[at]
