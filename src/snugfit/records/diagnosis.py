"""What a pair of loss curves shows: first as facts, and then in words."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal[
    "diverged", "not-learning", "underfitting", "overfitting", "good-fit", "inconclusive"
]
Symptom = Literal[
    "not-finite",
    "blown-up",
    "training-at-constant",
    "validation-at-constant",
    "both-rose",
    "still-falling",
    "settled-high",
    "turned-up",
    "wide-gap",
    "regularization-helps",
    "settled",
    "loss-floor",
    "no-training-loss",
    "no-validation-loss",
    "too-short",
    "other-scales",
    "settled-unknown",
]
"""The pattern in the curves that led to a verdict."""


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """A verdict and the facts behind it. A figure that is unknown or not finite is `None`.

    Summaries in formats 1 and 2 lack the fields that have a default.
    """

    verdict: Verdict
    symptom: Symptom | None = None
    epochs: int
    best_epoch: int | None
    """The epoch with the lowest validation loss, counted from 1."""
    wasted_epochs: int
    """How many epochs were trained after the best one."""
    skipped_epochs: int = 0
    """How many were not judged, because a loss was NaN or infinite there and later recovered."""
    train_loss: float | None
    """The loss at the last epoch. So are `validation_loss` and their difference, `gap`."""
    validation_loss: float | None
    gap: float | None
    best_validation_loss: float | None
    best_epoch_train_loss: float | None = None
    lowest_train_loss: float | None = None
    constant_loss: float | None
    """The constant guess's loss on the training rows, or the only one that was given."""
    constant_validation_loss: float | None = None
    """Its loss on the validation rows, if both were given."""
    regularized: bool = False
    """Whether the training loss includes dropout and penalties, as most trainers log it."""
    scales_differ: bool = False
    """Whether one loss seems to be a sum and the other a mean."""


@dataclass(frozen=True, kw_only=True)
class Diagnosis(Assessment):
    """An assessment together with its wording."""

    reason: str
    """What the curves show, in plain words and with the figures."""
    advice: str
    """What to do next."""
    caveats: tuple[str, ...] = ()
    """What these curves cannot tell."""
