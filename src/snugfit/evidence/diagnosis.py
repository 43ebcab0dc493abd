"""Loss curves in; a verdict, its reason and the next step out."""

import math

import numpy as np
from numpy.typing import ArrayLike

from snugfit.evidence.symptoms import FEWEST_EPOCHS, Constant, Symptom, scale_factor, symptom
from snugfit.records import rules
from snugfit.records.arrays import Floats
from snugfit.records.diagnosis import Diagnosis, Verdict
from snugfit.records.errors import SnugfitError, counted

_FEW_EPOCHS = 8
_NEARLY_PERFECT = 0.99

# No sentence names an epoch: the caller may number them otherwise, as another trainer's log does.
_WORDING: dict[Symptom, tuple[Verdict, str, str]] = {
    Symptom.NOT_FINITE: (
        "diverged",
        "The loss became NaN or infinite.",
        "Lower the learning rate, and check the inputs and the target for huge or missing values.",
    ),
    Symptom.BLOWN_UP: (
        "diverged",
        "The training loss blew up: it ends at {train}, and its lowest was {best_train}.",
        "Lower the learning rate or warm it up, and scale the inputs and the target.",
    ),
    Symptom.NO_VALIDATION: (
        "inconclusive",
        "The training loss ends at {train}, but the validation loss is NaN at every epoch.",
        "Measure the loss on rows that the network does not train on. If you did, check those "
        "rows for missing values, and lower the learning rate.",
    ),
    Symptom.TOO_SHORT: (
        "inconclusive",
        "The losses end at {train} in training and {validation} in validation, but so few "
        "measurements show no trend.",
        "Train for more epochs, or measure the validation loss more often.",
    ),
    Symptom.TRAINING_AT_CONSTANT: (
        "not-learning",
        "The training loss ends at {train}, not clearly below the constant guess's {constant}. "
        "The network has not fitted even its training rows, so no gap or turn is overfitting.",
        "Use less regularization, if there is any. Otherwise train for longer, try another "
        "learning rate, and check that the inputs are scaled. Early stopping will not help.",
    ),
    Symptom.VALIDATION_AT_CONSTANT: (
        "not-learning",
        "The validation loss ends at {validation}, not clearly below the constant guess's "
        "{constant_validation}. Nothing that the network learned carries over to new rows.",
        "Train for longer, with less regularization or another learning rate. If that changes "
        "nothing, these inputs may say too little about the target.",
    ),
    Symptom.TURNED_UP: (
        "overfitting",
        "The validation loss rose from its lowest, {best}, to {validation}, while the training "
        "loss went from {train_at_best} to {train}.",
        "Stop at the best epoch, and use more regularization: weight decay, dropout or L2.",
    ),
    Symptom.WIDE_GAP: (
        "overfitting",
        "The training loss ends at {train} and the validation loss at {validation}: much of "
        "what the network learned holds for its training rows alone.",
        "Use more regularization: weight decay, dropout or L2.",
    ),
    Symptom.BOTH_ROSE: (
        "underfitting",
        "Both losses rose after the best epoch: training from {train_at_best} to {train}, and "
        "validation from {best} to {validation}. The network lost some of its fit.",
        "Use less regularization, or a lower or decaying learning rate.",
    ),
    Symptom.STILL_FALLING: (
        "underfitting",
        "Training ended with the validation loss at {validation} and still falling; the "
        "training loss is {train}.",
        "Train for longer or raise the learning rate. More regularization will not help yet.",
    ),
    Symptom.SETTLED_HIGH: (
        "underfitting",
        "The training loss settled at {train}, only a little below the constant guess's "
        "{constant}, and the validation loss at {validation}.",
        "Use less regularization, a larger network or more epochs. If the training loss stays "
        "high, these inputs may say little about the target.",
    ),
    Symptom.SETTLED_UNKNOWN: (
        "inconclusive",
        "The losses settled at {train} in training and {validation} in validation. A good fit "
        "can look like this, and so can a network that has learned only the average.",
        "Give the constant guess's loss, the loss of always predicting the training rows' mean "
        "or class shares, and diagnose again.",
    ),
    Symptom.NO_TRAINING: (
        "inconclusive",
        "The validation loss ends at {validation}, and its lowest was {best}, but no training "
        "loss was logged to set beside it.",
        "Log the training loss more often; in Hugging Face, lower logging_steps.",
    ),
    Symptom.OTHER_SCALES: (
        "inconclusive",
        "The losses end at {train} in training and {validation} in validation, but they are on "
        "different scales, so no gap can be judged. The validation loss shows no clear rise.",
        "Log both as a mean per row. A sum over a batch or over accumulated steps is the usual "
        "cause.",
    ),
    Symptom.FLOOR: (
        "good-fit",
        "The validation loss settled at {validation}, well above the training loss of {train}, but "
        "the validation accuracy is nearly perfect. So the gap is a floor under that loss, as "
        "from label smoothing or a second softmax, and not overfitting.",
        "Keep these settings, and check that both losses are computed in the same way.",
    ),
    Symptom.SETTLED: (
        "good-fit",
        "The validation loss settled at {validation}{against_constant}, with no clear rise and "
        "no wide gap to the training loss of {train}.",
        "Keep these settings. To look for more, try a larger network or a longer schedule, with "
        "regularization.",
    ),
}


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
    train = validation * np.nan if train_loss is None else _curve("train_loss", train_loss)
    if len(train) != len(validation):
        raise SnugfitError(
            f"Both curves need one loss per epoch; train_loss has {len(train):,} and "
            f"validation_loss has {len(validation):,}. Keep the epochs that have both."
        )
    constant = _constant(constant_loss, constant_validation_loss)
    regularized = rules.check("regularized_train_loss", regularized_train_loss, bool)
    accuracy = rules.check("validation_accuracy", validation_accuracy, rules.NotNegative | None)
    judged, caveats = np.isfinite(train) & np.isfinite(validation), []
    if judged.all() or not judged[-FEWEST_EPOCHS:].all():
        judged[:] = True
    else:
        caveats.append(
            f"A loss was NaN or infinite in {counted(int((~judged).sum()), 'measurement')}, and "
            "then recovered. The rest were judged."
        )
    found = symptom(train[judged], validation[judged], constant, regularized)
    if train_loss is None and np.isfinite(validation[-1]):
        found = Symptom.NO_TRAINING
    if found == Symptom.WIDE_GAP and (accuracy or 0) >= _NEARLY_PERFECT:
        found = Symptom.FLOOR
    is_measured = (
        regularized
        and len(train) >= FEWEST_EPOCHS
        and np.isfinite(train[judged] + validation[judged]).all()
    )
    if has_scales := is_measured and scale_factor(train[judged], validation[judged]) != 1:
        caveats.append("The two losses are on different scales, so their gap means nothing.")
    verdict, reason, advice = _WORDING[found]
    caveats += _caveats(len(train), constant, regularized)
    finite = np.isfinite(validation)
    best = int(np.argmin(np.where(finite, validation, np.inf)))
    return Diagnosis(
        verdict=verdict,
        reason=reason.format_map(_figures(train, validation, best, constant)),
        advice=advice,
        caveats=() if verdict == "diverged" else tuple(caveats),
        epochs=len(train),
        best_epoch=best + 1 if finite.any() else None,
        wasted_epochs=len(train) - best - 1 if finite.any() else 0,
        train_loss=_if_finite(train[-1]),
        validation_loss=_if_finite(validation[-1]),
        gap=None if has_scales else _if_finite(float(validation[-1]) - float(train[-1])),
        best_validation_loss=_if_finite(validation[best]),
        constant_loss=constant.train if constant else None,
    )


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


def _figures(
    train: Floats, validation: Floats, best: int, constant: Constant | None
) -> dict[str, str]:
    losses = {
        "train": train[-1],
        "validation": validation[-1],
        "best": validation[best],
        "best_train": train.min(),
        "train_at_best": train[best],
    }
    if constant:
        losses |= {"constant": constant.train, "constant_validation": constant.validation}
    against = f" against the constant guess's {constant.validation:.4g}" if constant else ""
    return {name: f"{loss:.4g}" for name, loss in losses.items()} | {"against_constant": against}


def _caveats(epochs: int, constant: Constant | None, regularized: bool) -> tuple[str, ...]:
    caveats = []
    if not constant:
        caveats.append(
            "Without the constant guess's loss, the curves cannot show whether the network beats "
            "a guess that ignores its inputs."
        )
    if not (constant and constant.both_known):
        caveats.append(
            "Part of the gap may come from the rows themselves: even a constant guess scores "
            "differently on training and validation rows."
        )
    if regularized:
        caveats.append(
            "The training loss was averaged while training and includes any dropout and "
            "penalties, so the true gap may be wider than it looks."
        )
    if epochs < _FEW_EPOCHS:
        caveats.append(f"With {counted(epochs, 'measurement')}, noise can pass for a trend.")
    return tuple(caveats)


def _if_finite(loss: float) -> float | None:
    return float(loss) if math.isfinite(loss) else None
