"""One step of Adam or SGD, with the L2 penalty and decoupled decay fused in."""

import numpy as np

from snugfit.records.recipe import ADAM_EPSILON
from snugfit.training.compiled.floats import F
from snugfit.training.compiled.layout import Net, Optimizer, Settings
from snugfit.training.jit import kernel
from snugfit.training.schedule import rate_factor


@kernel
def update(settings: Settings, net: Net, optimizer: Optimizer, step: int) -> None:
    """Take step number `step`, counted from 0, along `net.gradient`."""
    rate = settings.lr * rate_factor(step, settings.steps, settings.warmup, settings.cosine)
    beta1, beta2 = F(settings.beta1), F(settings.beta2)
    rest1, rest2 = F(1 - settings.beta1), F(1 - settings.beta2)
    unbias_mean = 1 / (1 - settings.beta1 ** (step + 1.0))
    unbias_square = F(1 / (1 - settings.beta2 ** (step + 1.0)))

    for part in range(len(optimizer.segments)):
        segment = optimizer.segments[part]
        start, lr = segment["start"], rate * segment["pace"]
        pull, shrink = F(2 * segment["l2"]), F(1 - rate * segment["decay"])
        values, gradient = net.parameters[start : segment["stop"]], net.gradient[start:]
        for at in range(len(values) if segment["l1"] else 0):
            gradient[at] += segment["l1"] * np.sign(values[at])
        mean, square = optimizer.mean[start:], optimizer.square[start:]
        if settings.adam:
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
