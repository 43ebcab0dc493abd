"""Finds a column that gives the target away."""

import numpy as np

from snugfit.records.arrays import Floats, Ints

_GIVEAWAY = 0.03
"""A column that leaves less than this share of the target unexplained gives it away."""
_LIKELY_FOR_CLASSES, _LIKELY_FOR_NUMBERS = 0.35, 0.1
"""Up to these shares, a column or two are suspect if no other column comes near them."""
_PARTLY, _HARDLY = 0.7, 0.8
_PURE_ROWS, _PURE_SHARE = 20, 0.35


def likely_leaks(left: Floats, classes: int) -> Ints:
    """The suspects' positions, from the share that each column leaves `unexplained`."""
    order = np.argsort(left, kind="stable")
    ranked, most = left[order], _LIKELY_FOR_CLASSES if classes else _LIKELY_FOR_NUMBERS
    # Honest measurements that predict well come in families, such as a stone's weight and size.
    apart = [
        count
        for count in (1, 2)
        if count < len(left)
        and ranked[count - 1] < most
        and max(0.5, 2 * ranked[count - 1]) < ranked[count]
        # A number's leak stands for its causes, which then predict it too. A lone cause does not.
        and (classes or ranked[count] < _HARDLY)
    ]
    return np.sort(order[: max([int(np.sum(left < _GIVEAWAY)), *apart])])


def gives_part_away(left: Floats, feature: Floats, targets: Floats) -> bool:
    """Whether the best column stands alone, and a range of it holds much of a lesser class only.

    So does a fee that is charged after a default, though not after every one.
    """
    best, runner_up = np.sort(left)[:2]
    ordered = targets[np.argsort(feature, kind="stable")].astype(np.intp)
    starts, rows = np.flatnonzero(np.diff(ordered, prepend=-1)), np.bincount(ordered)
    lengths, of_class = np.diff(starts, append=len(ordered)), rows[ordered[starts]]
    is_pure = (lengths >= np.maximum(_PURE_ROWS, _PURE_SHARE * of_class)) & (of_class < rows.max())
    return bool(best < _PARTLY and runner_up > _HARDLY and is_pure.any())


def unexplained(features: Floats, targets: Floats, classes: int) -> Floats:
    """For each feature alone, about the share of the target's variation that it leaves.

    Sorted by a feature that decides the target, neighbouring rows agree. Their disagreement, over
    that of rows in random order, needs no model and suits numbers, categories and blanks alike.
    The rows must come shuffled, so that ties fall in random order.
    """
    steps = np.diff(targets[np.argsort(features, axis=0, kind="stable")], axis=0)
    if classes:
        shares = np.bincount(targets.astype(np.intp)) / len(targets)
        found, by_chance = np.mean(steps != 0, axis=0), 1 - np.sum(shares**2)
    else:
        found, by_chance = np.mean(steps**2, axis=0), 2 * np.var(targets)
    return np.asarray(found / by_chance if by_chance else np.ones(features.shape[1]))
