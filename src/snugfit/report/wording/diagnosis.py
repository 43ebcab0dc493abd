"""Words for the diagnosis of a pair of loss curves."""

from collections.abc import Callable, Iterator

from snugfit.records.diagnosis import Assessment, Diagnosis, Symptom, Verdict
from snugfit.records.errors import counted
from snugfit.records.recipe import Recipe
from snugfit.report.wording.formatting import UNKNOWN

_FEW_EPOCHS = 8

VERDICT_PHRASES: dict[Verdict, str] = {
    "diverged": "diverged",
    "not-learning": "did not learn",
    "underfitting": "underfit",
    "overfitting": "overfit",
    "good-fit": "fit well",
    "inconclusive": "gave no clear verdict",
}
_MEANINGS: dict[Verdict, str] = {
    "diverged": "its errors grew out of control",
    "not-learning": "it did no better than ignoring the inputs",
    "underfitting": "it had more to learn, even from the rows it trained on",
    "overfitting": "it memorized its training rows at the expense of new ones",
    "good-fit": "nearly all that it learned carried over to new rows",
    "inconclusive": "its curves show neither overfitting nor a good fit for certain",
}

# No sentence names an epoch: the caller may number them otherwise, as another trainer's log does.
_REASON_AND_ADVICE: dict[Symptom, tuple[str, str]] = {
    "not-finite": (
        "The loss became NaN or infinite.",
        "Lower the learning rate, and check the inputs and the target for huge or missing values.",
    ),
    "blown-up": (
        "The training loss blew up: it ends at {train}, and its lowest was {best_train}.",
        "Lower the learning rate or warm it up, and scale the inputs and the target.",
    ),
    "no-validation-loss": (
        "The training loss ends at {train}, but the validation loss is NaN at every epoch.",
        "Measure the loss on rows that the network does not train on. If you did, check those "
        "rows for missing values, and lower the learning rate.",
    ),
    "too-short": (
        "The losses end at {train} in training and {validation} in validation, but so few "
        "measurements show no trend.",
        "Train for more epochs, or measure the validation loss more often.",
    ),
    "training-at-constant": (
        "The training loss ends at {train}, not clearly below the constant guess's {constant}. "
        "The network has not fitted even its training rows, so no gap or turn is overfitting.",
        "Use less regularization, if there is any. Otherwise train for longer, try another "
        "learning rate, and check that the inputs are scaled. Early stopping will not help.",
    ),
    "validation-at-constant": (
        "The validation loss ends at {validation}, not clearly below the constant guess's "
        "{constant_validation}. Nothing that the network learned carries over to new rows.",
        "Train for longer, with less regularization or another learning rate. If that changes "
        "nothing, these inputs may say too little about the target.",
    ),
    "turned-up": (
        "The validation loss rose from its lowest, {best}, to {validation}, while the training "
        "loss went from {train_at_best} to {train}.",
        "Stop at the best epoch, and use more regularization: weight decay, dropout or L2.",
    ),
    "wide-gap": (
        "The training loss ends at {train} and the validation loss at {validation}: much of "
        "what the network learned holds for its training rows alone.",
        "Use more regularization: weight decay, dropout or L2.",
    ),
    "regularization-helps": (
        "The training loss ends at {train} and the validation loss at {validation}. The curves "
        "alone do not show it, but regularization clearly lowers the validation loss.",
        "Use the regularizer that the study advises.",
    ),
    "both-rose": (
        "Both losses rose after the best epoch: training from {train_at_best} to {train}, and "
        "validation from {best} to {validation}. The network lost some of its fit.",
        "Use less regularization, or a lower or decaying learning rate.",
    ),
    "still-falling": (
        "Training ended with the validation loss at {validation} and still falling; the "
        "training loss is {train}.",
        "Train for longer or raise the learning rate. More regularization will not help yet.",
    ),
    "settled-high": (
        "The training loss settled at {train}, only a little below the constant guess's "
        "{constant}, and the validation loss at {validation}.",
        "Use less regularization, a larger network or more epochs. If the training loss stays "
        "high, these inputs may say little about the target.",
    ),
    "settled-unknown": (
        "The losses settled at {train} in training and {validation} in validation. A good fit "
        "can look like this, and so can a network that has learned only the average.",
        "Give the constant guess's loss, the loss of always predicting the training rows' mean "
        "or class shares, and diagnose again.",
    ),
    "no-training-loss": (
        "The validation loss ends at {validation}, and its lowest was {best}, but no training "
        "loss was logged to set beside it.",
        "Log the training loss more often; in Hugging Face, lower logging_steps.",
    ),
    "other-scales": (
        "The losses end at {train} in training and {validation} in validation, but they are on "
        "different scales, so no gap can be judged. The validation loss shows no clear rise.",
        "Log both as a mean per row. A sum over a batch or over accumulated steps is the usual "
        "cause.",
    ),
    "loss-floor": (
        "The validation loss settled at {validation}, well above the training loss of {train}, but "
        "the validation accuracy is nearly perfect. So the gap is a floor under that loss, as "
        "from label smoothing or a second softmax, and not overfitting.",
        "Keep these settings, and check that both losses are computed in the same way.",
    ),
    "settled": (
        "The validation loss settled at {validation}{against_constant}, with no clear rise and "
        "no wide gap to the training loss of {train}.",
        "Keep these settings. To look for more, try a larger network or a longer schedule, with "
        "regularization.",
    ),
}


def explained(verdict: Verdict) -> str:
    """The verdict and its meaning, to end a sentence such as `This run ...`."""
    return f"{VERDICT_PHRASES[verdict]}: {_MEANINGS[verdict]}."


def worded(found: Assessment) -> Diagnosis:
    """The assessment with its reason, advice and caveats."""
    assert found.symptom
    advice = _REASON_AND_ADVICE[found.symptom][1]
    caveats = () if found.verdict == "diverged" else tuple(_caveats(found))
    return Diagnosis(**vars(found), reason=reason(found), advice=advice, caveats=caveats)


def reason(found: Assessment, write: Callable[[float], str] = "{:.4g}".format) -> str:
    """What the curves show, in a sentence or two. `write` turns each loss into text."""
    assert found.symptom
    guess = found.constant_validation_loss
    losses = {
        "train": found.train_loss,
        "validation": found.validation_loss,
        "best": found.best_validation_loss,
        "best_train": found.lowest_train_loss,
        "train_at_best": found.best_epoch_train_loss,
        "constant": found.constant_loss,
        "constant_validation": found.constant_loss if guess is None else guess,
    }
    texts = {name: UNKNOWN if loss is None else write(loss) for name, loss in losses.items()}
    against = f" against the constant guess's {texts['constant_validation']}"
    texts["against_constant"] = "" if found.constant_loss is None else against
    return _REASON_AND_ADVICE[found.symptom][0].format_map(texts)


def _caveats(found: Assessment) -> Iterator[str]:
    if found.skipped_epochs:
        yield (
            f"A loss was NaN or infinite in {counted(found.skipped_epochs, 'measurement')}, and "
            "then recovered. The rest were judged."
        )
    if found.scales_differ:
        yield "The two losses are on different scales, so their gap means nothing."
    if found.constant_loss is None:
        yield (
            "Without the constant guess's loss, the curves cannot show whether the network beats "
            "a guess that ignores its inputs."
        )
    if found.constant_validation_loss is None:
        yield (
            "Part of the gap may come from the rows themselves: even a constant guess scores "
            "differently on training and validation rows."
        )
    if found.regularized:
        yield (
            "The training loss was averaged while training and includes any dropout and "
            "penalties, so the true gap may be wider than it looks."
        )
    if found.epochs < _FEW_EPOCHS:
        yield f"With {counted(found.epochs, 'measurement')}, noise can pass for a trend."


def run_verdict(verdict: Verdict, recipe: Recipe, best_epoch: int | None, last: int) -> str:
    """The verdict, or `stopped early` for a run that went back to before it began to overfit."""
    went_back = recipe.kept_epoch(best_epoch, last) < last
    return "stopped early" if verdict == "overfitting" and went_back else verdict
