"""Greedy blending (Caruana et al., 2004): keep adding whichever model helps the average most."""

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.records.objective import SMALLEST_PROBABILITY
from snugfit.records.recipe import Loss

VOTES = 10
"""A blend is this many equal votes, which bounds both its size and how far it can overfit."""


def essence(loss: Loss, predictions: Floats, targets: Floats) -> Floats:
    """One number per row that averages as predictions do and decides the row's loss."""
    if loss == "cross-entropy":
        return predictions[np.arange(len(targets)), targets.astype(np.intp)]
    return predictions[:, -1] - targets


def greedy_shares(loss: Loss, essences: Floats, weights: Floats) -> Floats:
    """Each model's share, from `[models, rows]` essences. A model may be picked many times."""
    votes, total = np.zeros(len(essences)), np.zeros(essences.shape[1])
    for count in range(1, VOTES + 1):
        best = int(np.argmin(_row_losses(loss, (total + essences) / count) @ weights))
        votes[best] += 1
        total += essences[best]
    return votes / VOTES


def _row_losses(loss: Loss, essences: Floats) -> Floats:
    if loss == "cross-entropy":
        return -np.log(np.maximum(essences, SMALLEST_PROBABILITY))
    return np.abs(essences) if loss == "mae" else essences**2
