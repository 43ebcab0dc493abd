"""Greedy blending: keep adding whichever model helps the average most."""

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.tasks import Task

VOTES = 10
"""A blend is this many equal votes, which bounds both its size and how far it can overfit."""
_OWN_LOSS = 0.1
"""How much a member's own loss counts beside the blend's. It keeps out bad models that happen to
offset the others' errors on these rows."""


def greedy_shares(task: Task, terms: Floats, targets: Floats, weights: Floats) -> Floats:
    """Each model's share of the blend, from its `Task.terms`: `[models, rows]`."""
    votes, total = np.zeros(len(terms)), np.zeros(terms.shape[1])
    own = task.term_losses(terms, targets) @ weights
    for count in range(1, VOTES + 1):
        blended = task.term_losses((total + terms) / count, targets) @ weights
        best = int(np.argmin(blended + _OWN_LOSS * own / count))
        votes[best] += 1
        total += terms[best]
    return votes / VOTES
