"""A verdict on a pair of loss curves, with the figures behind it."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal[
    "diverged", "not-learning", "underfitting", "overfitting", "good-fit", "inconclusive"
]


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """Figures are `None` where they are unknown or not finite."""

    verdict: Verdict
    reason: str
    """What the curves show, in plain words and with the figures."""
    advice: str
    """What to do next."""
    caveats: tuple[str, ...] = ()
    """What these curves cannot tell."""
    epochs: int
    best_epoch: int | None
    wasted_epochs: int
    """Epochs trained after the best one."""
    train_loss: float | None
    """At the last epoch, as are `validation_loss` and `gap`."""
    validation_loss: float | None
    gap: float | None
    best_validation_loss: float | None
    constant_loss: float | None
