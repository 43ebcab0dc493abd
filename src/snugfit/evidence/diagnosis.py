"""Gives a pair of loss curves a verdict, with the facts that `report/` puts into words."""

import numpy as np

from snugfit.evidence.symptoms import FEWEST_EPOCHS, Constant, scale_factor, symptom
from snugfit.records.arrays import Floats, finite
from snugfit.records.diagnosis import Assessment, Symptom, Verdict

_NEARLY_PERFECT = 0.99
"""With this validation accuracy, a wide gap is a floor under the loss and not overfitting."""

_SYMPTOMS: dict[Verdict, tuple[Symptom, ...]] = {
    "diverged": ("not-finite", "blown-up"),
    "not-learning": ("training-at-constant", "validation-at-constant"),
    "underfitting": ("both-rose", "still-falling", "settled-high"),
    "overfitting": ("turned-up", "wide-gap"),
    "good-fit": ("settled", "loss-floor"),
}
"""The symptoms that lead to each verdict. Any other is inconclusive."""


def assess(
    train_loss: Floats | None,
    validation: Floats,
    constant: Constant | None,
    regularized: bool = False,
    accuracy: float | None = None,
) -> Assessment:
    """Judge two curves with a loss for each epoch. `snugfit.diagnose` explains the arguments."""
    train = validation * np.nan if train_loss is None else train_loss
    is_finite = np.isfinite(train) & np.isfinite(validation)
    ends_finite = bool(is_finite[-FEWEST_EPOCHS:].all())
    # A run that recovered from a NaN is judged without it. One that did not has diverged.
    judged = is_finite if ends_finite else np.ones_like(is_finite)
    found = symptom(train[judged], validation[judged], constant, regularized)
    if train_loss is None and np.isfinite(validation[-1]):
        found = "no-training-loss"
    if found == "wide-gap" and (accuracy or 0) >= _NEARLY_PERFECT:
        found = "loss-floor"
    is_measurable = regularized and ends_finite and len(train) >= FEWEST_EPOCHS
    scales_differ = is_measurable and scale_factor(train[judged], validation[judged]) != 1
    best = int(np.argmin(np.where(np.isfinite(validation), validation, np.inf)))
    has_best = np.isfinite(validation[best])
    return Assessment(
        verdict=next((name for name, own in _SYMPTOMS.items() if found in own), "inconclusive"),
        symptom=found,
        epochs=len(train),
        best_epoch=best + 1 if has_best else None,
        wasted_epochs=len(train) - best - 1 if has_best else 0,
        skipped_epochs=int((~judged).sum()),
        train_loss=finite(train[-1]),
        validation_loss=finite(validation[-1]),
        gap=None if scales_differ else finite(float(validation[-1]) - float(train[-1])),
        best_validation_loss=finite(validation[best]),
        best_epoch_train_loss=finite(train[best]),
        lowest_train_loss=finite(train[judged].min()),
        constant_loss=finite(constant.train) if constant else None,
        constant_validation_loss=finite(constant.validation)
        if constant and constant.both_known
        else None,
        regularized=regularized,
        scales_differ=scales_differ,
    )
