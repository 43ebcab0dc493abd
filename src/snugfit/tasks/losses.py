"""The losses, each with its formula and what a task must know about it.

A formula is one expression over `xp`, which is NumPy, PyTorch or Keras's `ops`. So the same line
scores a study, trains a user's module, and is printed in the report's code. Only the compiled
engine has its own copy, in `training/compiled/losses.py`, with the derivative.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from snugfit.records.arrays import Floats, weighted_quantiles
from snugfit.records.recipe import LossName


def _mean(targets: Floats, weights: Floats, _: float) -> float:
    return float(np.average(targets, weights=weights))


def _quantile(targets: Floats, weights: Floats, quantile: float) -> float:
    return float(weighted_quantiles(targets, weights, np.array(quantile)))


@dataclass(frozen=True)
class Loss:
    title: str
    formula: Callable[[Any, Any, Any, float], Any]
    """Gives each row's loss. For classes, `outputs` is a probability: see `Task.terms`."""
    power: int
    """Scaling the target by `s` scales the loss by `s**power`. With 0, the target is not scaled."""
    suits: tuple[str, ...] = ("a regression",)
    """The values of `Task.kind` that it can be used for."""
    best_constant: Callable[[Floats, Floats, float], float] = _mean
    """The number with the lowest loss, from the targets, their weights and the quantile."""
    log_link: bool = False
    """Whether the network outputs the logarithm of its prediction."""

    def code(self, xp: str, quantile: float) -> str:
        """The formula as source code, for the library that is imported as `xp`."""
        expression = inspect.getsource(self.formula).rpartition("return ")[2].strip()
        return expression.replace("xp.", f"{xp}.").replace("quantile", repr(quantile))


def _log_loss(xp: Any, outputs: Any, y: Any, quantile: float) -> Any:
    return -xp.log(outputs)


def _squared(xp: Any, outputs: Any, y: Any, quantile: float) -> Any:
    return xp.square(outputs - y)


def _absolute(xp: Any, outputs: Any, y: Any, quantile: float) -> Any:
    return xp.abs(outputs - y)


def _pinball(xp: Any, outputs: Any, y: Any, quantile: float) -> Any:
    return (y - outputs) * xp.where(y < outputs, quantile - 1, quantile)


def _deviance(xp: Any, outputs: Any, y: Any, quantile: float) -> Any:
    return 2 * (y * (xp.log(xp.where(y > 0, y, 1.0)) - outputs) - y + xp.exp(outputs))


_ONE_OUTPUT = ("a regression", "exactly two classes")
LOSSES: dict[LossName, Loss] = {
    "cross-entropy": Loss("log loss", _log_loss, power=0, suits=("exactly two classes", "more")),
    "mse": Loss("mean squared error", _squared, power=2, suits=_ONE_OUTPUT),
    "mae": Loss("mean absolute error", _absolute, 1, _ONE_OUTPUT, best_constant=_quantile),
    "quantile": Loss("pinball loss", _pinball, power=1, best_constant=_quantile),
    "poisson": Loss("Poisson deviance", _deviance, power=1, log_link=True),
}
