"""The usual metrics and curves of predicted classes, beside those of the constant guess.

scikit-learn has them all, but importing it would add a second to every command.
"""

from collections.abc import Sequence

import numpy as np

from snugfit.records.arrays import Floats, Ints, Mask, finite
from snugfit.records.summary import ClassScore, Confusion, Cutoff, Label, Point, Scores
from snugfit.tasks.task import SMALLEST_PREDICTION, Scored

_MOST_CONFUSIONS = 400
_CALIBRATION_BINS = 10
_LIFT_POINTS = 50
_CUTOFFS = 60


def class_scores(
    scored: Scored,
    labels: Sequence[Label],
    decisions: Ints,
    positive: int = 1,
    costs: Floats | None = None,
) -> Scores:
    """`decisions` are the predicted classes, which need not be the likeliest ones.

    With two classes, precision and recall are about the one at `positive`. `costs` holds what
    missing each class costs.
    """
    actual, guessed = scored.targets.astype(np.intp), scored.constant.argmax(axis=1)
    rows = np.bincount(actual, minlength=len(labels))
    if costs is not None:
        at_stake = costs[actual] * scored.weights / scored.weights.sum()
        guessed = np.full_like(actual, np.bincount(actual, at_stake).argmax())
    recall, constant_recall = (
        recalls(picked, actual, scored.weights, len(labels)) for picked in (decisions, guessed)
    )
    cells, counts = np.unique(actual * len(labels) + decisions, return_counts=True)
    largest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CONFUSIONS])
    # The folds' constant guesses differ a little, which is no way to rank rows.
    constant_metrics = _class_metrics(scored, scored.constant.clip(np.finfo(float).eps), guessed)
    constant_metrics["auc"] = constant_metrics["auc"] and 0.5
    metrics, is_pair = _class_metrics(scored, scored.predictions, decisions), len(labels) == 2
    if is_pair:
        metrics |= _detection_metrics(scored, scored.predictions[:, positive], decisions, positive)
        constant_metrics |= _detection_metrics(scored, np.zeros(len(actual)), guessed, positive)
    if costs is not None:
        metrics["cost"] = float(at_stake[decisions != actual].sum())
        constant_metrics["cost"] = float(at_stake[guessed != actual].sum())
    return Scores(
        rows=len(actual),
        metrics=metrics,
        constant_metrics=constant_metrics,
        prices=[] if costs is None else costs.tolist(),
        positive=labels[positive] if is_pair else None,
        classes=[
            ClassScore(label, int(rows[at]), finite(recall[at]), finite(constant_recall[at]))
            for at, label in enumerate(labels)
        ],
        confusions=[
            Confusion(labels[cell // len(labels)], labels[cell % len(labels)], int(count))
            for cell, count in zip(cells[largest], counts[largest], strict=True)
        ],
        calibration=_calibration(scored, positive),
        lift=_lift(scored, positive) if is_pair and rows.all() else [],
        cutoffs=_cutoffs(scored, positive, costs) if is_pair and rows.all() else [],
    )


def recalls(decisions: Ints, actual: Ints, weights: Floats, classes: int) -> Floats:
    """The share of each class that is found; NaN for a class without rows."""
    with np.errstate(invalid="ignore"):
        found = np.bincount(actual, weights * (decisions == actual), minlength=classes)
        return found / np.bincount(actual, weights, minlength=classes)


def _class_metrics(
    scored: Scored, probabilities: Floats, decisions: Ints
) -> dict[str, float | None]:
    targets, weights = scored.targets, scored.weights
    of_truth = probabilities[np.arange(len(targets)), targets.astype(np.intp)]
    losses = -np.log(np.maximum(of_truth, SMALLEST_PREDICTION))
    present = np.unique(targets[weights > 0]).astype(int)
    areas = [
        _area_under_curve(targets == label, probabilities[:, label], weights)
        for label in (present[1:] if probabilities.shape[1] == 2 else present)
        if len(present) > 1
    ]
    return {
        "log_loss": float(np.average(losses, weights=weights)),
        "accuracy": float(np.average(decisions == targets, weights=weights)),
        "auc": float(np.mean(areas)) if areas else None,
    }


def _flagged(scored: Scored, chances: Floats, positive: int) -> tuple[Floats, Floats, Floats]:
    """Each possible cutoff, highest first, with the weight of its hits and false alarms."""
    levels, ranks = np.unique(-chances, return_inverse=True)
    is_hit = scored.targets == positive
    hits, alarms = (
        np.bincount(ranks, scored.weights * side).cumsum() for side in (is_hit, ~is_hit)
    )
    return -levels, hits, alarms


def _detection_metrics(
    scored: Scored, chances: Floats, decisions: Ints, positive: int
) -> dict[str, float | None]:
    _, hits, alarms = _flagged(scored, chances, positive)
    actual = scored.targets.astype(np.intp)
    with np.errstate(invalid="ignore"):
        mean_precision = np.diff(hits, prepend=0) @ np.nan_to_num(hits / (hits + alarms)) / hits[-1]
    return {
        "average_precision": finite(mean_precision),
        "precision": finite(recalls(actual, decisions, scored.weights, 2)[positive]),
        "recall": finite(recalls(decisions, actual, scored.weights, 2)[positive]),
    }


def _cutoffs(scored: Scored, positive: int, costs: Floats | None) -> list[Cutoff]:
    levels, hits, alarms = _flagged(scored, scored.predictions[:, positive], positive)
    spaced = [space(1, len(levels), _CUTOFFS // 2) for space in (np.linspace, np.geomspace)]
    prices = np.full(2, np.nan) if costs is None else costs
    cost = (hits[-1] - hits) * prices[positive] + alarms * prices[1 - positive]
    return [
        Cutoff(
            float(levels[at]),
            float(hits[at] / (hits[at] + alarms[at])),
            float(hits[at] / hits[-1]),
            finite(cost[at] / scored.weights.sum()),
        )
        for at in np.unique(np.concatenate(spaced).round().astype(int))[::-1] - 1
    ]


def _area_under_curve(is_positive: Mask, scores: Floats, weights: Floats) -> float:
    """The chance that a positive row outscores a negative one; a tie counts half."""
    _, ranks = np.unique(scores, return_inverse=True)
    positive, negative = (
        np.bincount(ranks, weights * side) for side in (is_positive, ~is_positive)
    )
    return float(positive @ (negative.cumsum() - negative / 2) / (positive.sum() * negative.sum()))


def _calibration(scored: Scored, positive: int) -> list[Point]:
    """Predicted against observed frequency: of the positive class of two, or of the likeliest."""
    probabilities, weights = scored.predictions, scored.weights
    label = positive if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    said, happened = probabilities[np.arange(len(weights)), label], scored.targets == label
    bins = np.array_split(np.argsort(said, kind="stable"), _CALIBRATION_BINS)
    return [
        Point(*(float(np.average(of[rows], weights=weights[rows])) for of in (said, happened)))
        for rows in bins
        if weights[rows].any()
    ]


def _lift(scored: Scored, rare: int) -> list[Point]:
    """The share of the rare class that is found, against the share of rows taken, best first."""
    order = np.argsort(-scored.predictions[:, rare], kind="stable")
    found = np.concatenate([[0], np.cumsum(scored.targets[order] == rare)])
    taken = np.unique(np.linspace(0, len(order), _LIFT_POINTS + 1).astype(int))
    return [Point(float(rows / len(order)), float(found[rows] / found[-1])) for rows in taken]
