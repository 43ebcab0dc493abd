"""Greedy blending: keep adding whichever model helps the average most."""

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.records.objective import SMALLEST_PROBABILITY
from snugfit.records.recipe import Loss

VOTES = 10
"""A blend is this many equal votes, which bounds both its size and how far it can overfit."""
_OWN_LOSS = 0.1
"""How much a member's own loss counts beside the blend's. It keeps out bad models that happen to
offset the others' errors on these rows."""


def essence(loss: Loss, predictions: Floats, targets: Floats) -> Floats:
    """One number per row that averages as predictions do and decides the row's loss."""
    if loss == "cross-entropy":
        return predictions[np.arange(len(targets)), targets.astype(np.intp)]
    return predictions[:, -1] - targets


def greedy_shares(loss: Loss, essences: Floats, weights: Floats) -> Floats:
    """Each model's share, from `[models, rows]` essences. A model may be picked many times."""
    votes, total = np.zeros(len(essences)), np.zeros(essences.shape[1])
    own = _row_losses(loss, essences) @ weights
    for count in range(1, VOTES + 1):
        blended = _row_losses(loss, (total + essences) / count) @ weights
        best = int(np.argmin(blended + _OWN_LOSS * own / count))
        votes[best] += 1
        total += essences[best]
    return votes / VOTES


def _row_losses(loss: Loss, essences: Floats) -> Floats:
    if loss == "cross-entropy":
        return -np.log(np.maximum(essences, SMALLEST_PROBABILITY))
    return np.abs(essences) if loss == "mae" else essences**2
