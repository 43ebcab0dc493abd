"""One step of Adam, SGD or Muon, with the penalties, the decay and the moving average.

A large table of lookups is updated lazily: a step moves only the rows that its batch touched. The
steps that a row sits out are linear in its weights and moments, so a few factors sum them up (see
`MISSED`), and `catch_up` applies those before the row is next read.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from snugfit.records.arrays import Floats, Ints
from snugfit.records.recipe import ADAM_EPSILON
from snugfit.training.compiled.floats import ZERO, F, exponential
from snugfit.training.compiled.layout import STEPS, TOUCHED, Optimizer, RowArrays, Settings
from snugfit.training.compiled.lookups import AHEAD
from snugfit.training.compiled.muon import orthogonalize
from snugfit.training.compiled.vectors import Pointer, Value, address, elementwise, prefetch
from snugfit.training.jit import kernel
from snugfit.training.schedule import MUON_SIZE, average_share, rate_factor


class _Step(NamedTuple):
    """The float32 factors of one step on one segment."""

    size: Any
    shrink: Any
    pull: Any
    share: Any
    beta1: Any
    rest1: Any
    beta2: Any
    rest2: Any
    unbias_square: Any


def _moved(average: Value, weight: Value, direction: Value, step: _Step) -> list[Value]:
    """The average, the weight and a cleared gradient, after a step against `direction`."""
    weight = weight * step.shrink - direction * step.size
    return [(weight - average) * step.share + average, weight, weight.like(0)]


@elementwise
def _adam(
    average: Value, weight: Value, gradient: Value, mean: Value, square: Value, step: _Step
) -> list[Value]:
    slope = weight * step.pull + gradient
    mean = mean * step.beta1 + slope * step.rest1
    square = square * step.beta2 + slope * step.rest2 * slope
    spread = (square * step.unbias_square).call("sqrt") + ADAM_EPSILON
    return [*_moved(average, weight, mean / spread, step), mean, square]


@elementwise
def _sgd(average: Value, weight: Value, gradient: Value, mean: Value, step: _Step) -> list[Value]:
    mean = mean * step.beta1 + (weight * step.pull + gradient)
    return [*_moved(average, weight, mean, step), mean]


@elementwise
def _nesterov(gradient: Value, mean: Value, weight: Value, step: _Step) -> list[Value]:
    slope = (weight * step.pull + gradient) * step.rest1
    mean = mean * step.beta1 + slope
    return [mean * step.beta1 + slope, mean]


@elementwise
def _follow(average: Value, weight: Value, direction: Value, step: _Step) -> list[Value]:
    return _moved(average, weight, direction, step)


@kernel
def _state(parameters: Floats, optimizer: Optimizer, start: int) -> tuple[Pointer, ...]:
    """Pointers to the average, the weights and the two moments.

    Without an average the weights stand in for it. They are written second, so it leaves no trace.
    """
    average = optimizer.average if len(optimizer.average) else parameters
    return (
        address(average, start),
        address(parameters, start),
        address(optimizer.mean, start),
        address(optimizer.square, start),
    )


@kernel
def update(
    settings: Settings, parameters: Floats, gradients: Floats, optimizer: Optimizer, step: int
) -> None:
    """Take step number `step`, counted from 0, along `gradients`, which it clears."""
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
        columns = segment["columns"]
        if part >= swept:
            if part - swept + AHEAD < backlog.counts[TOUCHED]:
                soon = start + backlog.touched[part - swept + AHEAD] * columns
                prefetch(columns, (*_state(parameters, optimizer, soon), address(gradients, soon)))
            start += backlog.touched[part - swept] * columns
            stop = start + columns
        count, l1 = stop - start, F(segment["l1"])
        for at in range(start, stop if l1 else start):
            gradients[at] += l1 if parameters[at] > ZERO else (-l1 if parameters[at] else ZERO)

        size = lr * unbias_mean if settings.adam else lr
        if segment["muon"]:
            size = lr * MUON_SIZE * math.sqrt(max(count // columns, columns))
        pull, shrink = F(2 * segment["l2"]), F(1 - rate * segment["decay"])
        factors = (_Step(F(size), shrink, pull, share, beta1, rest1, beta2, rest2, unbias_square),)
        average, weights, mean, square = _state(parameters, optimizer, start)
        gradient = address(gradients, start)
        if segment["muon"]:
            _nesterov(count, (gradient, mean, weights), factors)
            orthogonalize(gradients, start, count // columns, columns, optimizer.scratch)
            _follow(count, (average, weights, gradient), factors)
        elif settings.adam:
            _adam(count, (average, weights, gradient, mean, square), factors)
        else:
            _sgd(count, (average, weights, gradient, mean), factors)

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
    for at in range(backlog.counts[TOUCHED]):
        backlog.listed[backlog.touched[at]] = False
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


@elementwise
def _sit_out(
    average: Value, weight: Value, mean: Value, square: Value, *factors: Value
) -> list[Value]:
    kept, moved, epsilon, of_mean, of_square, of_average, of_weight, of_direction = factors
    direction = mean / (square.call("sqrt") + epsilon)
    average = average * of_average + weight * of_weight - direction * of_direction
    return [average, weight * kept - direction * moved, mean * of_mean, square * of_square]


@elementwise
def _sit_out_l2(weight: Value, square: Value, *factors: Value) -> list[Value]:
    """Apply missed L2. Adam's second moment is not linear in it, so that is taken as constant."""
    pull, pulled, epsilon, of_square = factors
    square += (square.like(1) - of_square) * (weight * pull) * (weight * pull)
    return [weight * exponential(pulled * pull * -1 / (square.call("sqrt") + epsilon)), square]


@kernel
def _catch_up_rows(parameters: Floats, optimizer: Optimizer, rows: Ints, then: Any) -> None:
    """Apply the steps that these lazy rows sat out, and note that they have had `then` steps."""
    segment, backlog = optimizer.segments[-1], optimizer.backlog
    start, units, pull = segment["start"], segment["columns"], F(2 * segment["l2"])
    for at in range(len(rows)):
        if at + AHEAD < len(rows):
            prefetch(units, _state(parameters, optimizer, start + rows[at + AHEAD] * units))
        taken, backlog.taken[rows[at]] = backlog.taken[rows[at]], then
        if taken >= backlog.counts[STEPS]:
            continue
        missed = backlog.missed[taken]
        state = _state(parameters, optimizer, start + rows[at] * units)
        epsilon, of_square = F(missed["epsilon"]), F(missed["square"])
        factors = F(missed["kept"]), F(missed["moved"]), epsilon, F(missed["mean"]), of_square
        averaging = F(missed["average"]), F(missed["average_kept"]), F(missed["average_moved"])
        _sit_out(units, state, factors + averaging)
        if pull:
            _sit_out_l2(
                units, (state[1], state[3]), (pull, F(missed["pulled"]), epsilon, of_square)
            )


@kernel
def catch_up(parameters: Floats, optimizer: Optimizer, source: RowArrays, rows: Ints) -> None:
    """Bring the lazy rows that these examples read up to date, and list them for `update`."""
    backlog = optimizer.backlog
    then, before = backlog.counts[STEPS] + 1, backlog.counts[TOUCHED]
    count = before
    for at in range(len(rows)):
        for entry in range(source.sparse_starts[rows[at]], source.sparse_starts[rows[at] + 1]):
            # Whether a row is new cannot be predicted, so this takes no branch on it.
            row = source.sparse_columns[entry]
            backlog.touched[count] = row
            count += not backlog.listed[row]
            backlog.listed[row] = True
    backlog.counts[TOUCHED] = count
    _catch_up_rows(parameters, optimizer, backlog.touched[before:count], then)


@kernel
def settle(parameters: Floats, optimizer: Optimizer) -> None:
    """Between two steps, bring the whole lazy table up to date, and start a new backlog."""
    backlog = optimizer.backlog
    for row in range(len(backlog.taken)):
        backlog.touched[row] = row
    _catch_up_rows(parameters, optimizer, backlog.touched[:-1], np.int64(0))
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
