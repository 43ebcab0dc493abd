"""Greedy blending: keep adding whichever model helps the average most."""

import math
from itertools import permutations

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.tasks import Task

VOTES = 10
"""A blend is this many equal votes, which bounds both its size and how far it can overfit."""
_OWN_LOSS = 0.1
"""How much a member's own loss counts beside the blend's. It keeps out bad models that happen to
offset the others' errors on these rows."""
_SLACK, _MOST_SLACK = 0.4, 0.004
"""Dropping members may raise the loss by this share over the root of the rows, and at most by that.
So small a gain is mostly luck, and every member must be trained on all folds and all rows."""


def greedy_shares(task: Task, terms: Floats, targets: Floats, weights: Floats) -> Floats:
    """Each model's share of the blend, from its `Task.terms`: `[models, rows]`."""
    votes, total = np.zeros(len(terms)), np.zeros(terms.shape[1])
    own = task.term_losses(terms, targets) @ weights
    for count in range(1, VOTES + 1):
        blended = task.term_losses((total + terms) / count, targets) @ weights
        best = int(np.argmin(blended + _OWN_LOSS * own / count))
        votes[best] += 1
        total += terms[best]
    return _pruned(task, terms, targets, weights, votes) / VOTES


def _pruned(task: Task, terms: Floats, targets: Floats, weights: Floats, votes: Floats) -> Floats:
    """Hands one member's votes to another, for as long as that costs next to nothing."""

    def loss(votes: Floats) -> float:
        return float(
            task.term_losses(votes[votes > 0] @ terms[votes > 0] / VOTES, targets) @ weights
        )

    def handed_over(giver: int, taker: int) -> Floats:
        after = votes.copy()
        after[giver], after[taker] = 0, votes[giver] + votes[taker]
        return after

    slack = min(_SLACK / math.sqrt(int(np.count_nonzero(weights)) or 1), _MOST_SLACK)
    limit = loss(votes) * (1 + slack)
    while pairs := list(permutations(np.flatnonzero(votes).tolist(), 2)):
        fewer = min((handed_over(*pair) for pair in pairs), key=loss)
        if loss(fewer) > limit:
            break
        votes = fewer
    return votes
