"""`snugfit.diagnose`: checks a user's loss curves, assesses them, and words the result."""

import numpy as np
from numpy.typing import ArrayLike

from snugfit.evidence.diagnosis import assess
from snugfit.evidence.symptoms import Constant
from snugfit.records import rules
from snugfit.records.arrays import Floats
from snugfit.records.diagnosis import Diagnosis
from snugfit.records.errors import SnugfitError
from snugfit.report.wording.diagnosis import worded


def diagnose(
    train_loss: ArrayLike | None,
    validation_loss: ArrayLike,
    constant_loss: float | None = None,
    *,
    constant_validation_loss: float | None = None,
    regularized_train_loss: bool = False,
    validation_accuracy: float | None = None,
) -> Diagnosis:
    """Say whether a run overfits, underfits or fits well, from its two losses at each epoch.

    `constant_loss` is the loss of always predicting the training rows' mean or class shares: on
    the training rows if `constant_validation_loss` is given too, and otherwise on either set.
    `regularized_train_loss` says that the training loss was averaged while training, with dropout
    and penalties, as most trainers log it. `validation_accuracy` is the last one, from 0 to 1.
    """
    validation = _curve("validation_loss", validation_loss)
    train = None if train_loss is None else _curve("train_loss", train_loss)
    if train is not None and len(train) != len(validation):
        raise SnugfitError(
            f"Both curves need one loss per epoch; train_loss has {len(train):,} and "
            f"validation_loss has {len(validation):,}. Keep the epochs that have both."
        )
    constant = _constant(constant_loss, constant_validation_loss)
    regularized = rules.check("regularized_train_loss", regularized_train_loss, bool)
    accuracy = rules.check("validation_accuracy", validation_accuracy, rules.NotNegative | None)
    return worded(assess(train, validation, constant, regularized, accuracy))


def _curve(name: str, losses: ArrayLike) -> Floats:
    rule = f"{name} must be a list of numbers, one per epoch"
    try:
        curve = np.asarray(losses, dtype=np.float64)
    except (TypeError, ValueError, RuntimeError) as error:  # Torch raises the last for gradients.
        raise SnugfitError(f"{rule}; reading it failed: {error}") from error
    if curve.ndim != 1 or not curve.size:
        found = f"an array of shape {curve.shape}" if curve.ndim else repr(losses)
        raise SnugfitError(f"{rule}, and at least one; got {found}.")
    if None in np.asarray(losses).tolist():  # NumPy would read it as NaN, which means divergence.
        raise SnugfitError(f"{rule}; it holds None. Keep the epochs that have both losses.")
    return curve


def _constant(on_train: float | None, on_validation: float | None) -> Constant | None:
    checked = (
        rules.check("constant_loss", on_train, rules.Finite | None),
        rules.check("constant_validation_loss", on_validation, rules.Finite | None),
    )
    given = [loss for loss in checked if loss is not None]
    return Constant(given[0], given[-1], both_known=len(given) == 2) if given else None
