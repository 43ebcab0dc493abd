"""The usual metrics of predictions, beside the constant guess's, and the cutoff between classes.

scikit-learn has them all, but importing it would add a second to every command.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.objective import Objective
from snugfit.records.summary import ClassScore, Confusion, Cutoff, Label, Point, RowError, Scores

_MOST_CONFUSIONS = 400
_CALIBRATION_BINS = 10
_LIFT_POINTS = 50
_RESIDUALS, _WORST = 500, 10
_CUTOFFS = 60


@dataclass(frozen=True, eq=False)
class Scored:
    """Predictions with the truth, in the user's units."""

    predictions: Floats
    constant: Floats
    targets: Floats
    weights: Floats


def class_scores(
    scored: Scored,
    labels: Sequence[Label],
    decisions: Ints,
    positive: int = 1,
    costs: Floats | None = None,
) -> Scores:
    """`decisions` are the predicted classes, which need not be the likeliest ones.

    `positive` is the one of two classes that is looked for; `costs` are those of missing each.
    """
    actual, guessed = scored.targets.astype(np.intp), scored.constant.argmax(axis=1)
    rows = np.bincount(actual, minlength=len(labels))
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
        metrics |= _search_metrics(scored, scored.predictions[:, positive], decisions, positive)
        constant_metrics |= _search_metrics(scored, np.zeros(len(actual)), guessed, positive)
    if costs is not None:
        at_stake = costs[actual] * scored.weights / scored.weights.sum()
        metrics["cost"] = float(at_stake[decisions != actual].sum())
        constant_metrics["cost"] = float(at_stake.sum() - np.bincount(actual, at_stake).max())
    return Scores(
        rows=len(actual),
        metrics=metrics,
        constant_metrics=constant_metrics,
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


def number_scores(scored: Scored, positions: Ints | None = None) -> Scores:
    """`positions` are the rows' places in the user's data, to list the worst by."""
    predicted, rows = scored.predictions[:, 0], len(scored.targets)
    residuals = scored.targets - predicted
    worst = np.argsort(-np.abs(residuals), kind="stable")[:_WORST]
    shown = np.union1d(np.linspace(0, rows - 1, min(rows, _RESIDUALS)).astype(int), worst)
    return Scores(
        rows=rows,
        metrics=_number_metrics(scored, predicted),
        constant_metrics=_number_metrics(scored, scored.constant[:, 0]),
        residuals=[Point(float(predicted[at]), float(residuals[at])) for at in shown],
        worst=[
            RowError(int(positions[at]), float(scored.targets[at]), float(predicted[at]))
            for at in worst
            if positions is not None
        ],
    )


def recalls(decisions: Ints, actual: Ints, weights: Floats, classes: int) -> Floats:
    """Per class; NaN for a class without rows."""
    with np.errstate(invalid="ignore"):
        found = np.bincount(actual, weights * (decisions == actual), minlength=classes)
        return found / np.bincount(actual, weights, minlength=classes)


def finite(value: float | np.floating) -> float | None:
    return float(value) if np.isfinite(value) else None


def _class_metrics(
    scored: Scored, probabilities: Floats, decisions: Ints
) -> dict[str, float | None]:
    targets, weights = scored.targets, scored.weights
    losses = Objective.of(probabilities.shape[1]).row_losses(probabilities, targets)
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
    """Each distinct chance, highest first, and the weight of hits and false alarms from it up."""
    levels, ranks = np.unique(-chances, return_inverse=True)
    is_hit = scored.targets == positive
    hits, alarms = (
        np.bincount(ranks, scored.weights * side).cumsum() for side in (is_hit, ~is_hit)
    )
    return -levels, hits, alarms


def _search_metrics(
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


def _number_metrics(scored: Scored, predicted: Floats) -> dict[str, float | None]:
    actual = scored.targets

    def mean(values: Floats) -> float:
        return float(np.average(values, weights=scored.weights))

    squared_error, varies = mean((actual - predicted) ** 2), np.ptp(actual[scored.weights > 0]) > 0
    return {
        "rmse": math.sqrt(squared_error),
        "mae": mean(np.abs(actual - predicted)),
        "r2": 1 - squared_error / mean((actual - mean(actual)) ** 2) if varies else None,
        # A total means little where values of both signs cancel.
        "total_ratio": mean(predicted) / mean(actual)
        if abs(mean(actual)) > 0.5 * mean(abs(actual))
        else None,
    }


def _calibration(scored: Scored, positive: int) -> list[Point]:
    """Of the positive class's probability, or with more classes, of the likeliest one's."""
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
    order = np.argsort(-scored.predictions[:, rare], kind="stable")
    found = np.concatenate([[0], np.cumsum(scored.targets[order] == rare)])
    taken = np.unique(np.linspace(0, len(order), _LIFT_POINTS + 1).astype(int))
    return [Point(float(rows / len(order)), float(found[rows] / found[-1])) for rows in taken]


_BALANCING_POWERS = (1.0, 0.75, 1.25, 0.5)


def balancing_factors(probabilities: Floats, targets: Floats, weights: Floats) -> Floats:
    """Factors on the classes' probabilities, before the largest is taken, for the best mean recall.

    For calibrated probabilities these are one over the class shares. Only that ratio's exponent is
    chosen on the given rows, since a rare class has too few of them to place a free cutoff.
    """
    actual, classes = targets.astype(np.intp), probabilities.shape[1]
    shares = np.maximum(np.bincount(actual, weights, classes), weights.mean()) / weights.sum()

    def mean_recall(factors: Floats) -> float:
        decisions = (probabilities * factors).argmax(axis=1)
        return float(np.nanmean(recalls(decisions, actual, weights, classes)))

    options: list[Floats] = [shares**-power for power in _BALANCING_POWERS]
    return max(options, key=mean_recall)
