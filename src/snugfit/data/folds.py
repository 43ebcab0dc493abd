"""Deals rows into sealed test rows, folds and panels.

Rows move in *units*: a group, or else a single row. A fold's validation rows are dealt once more,
into *panels*, so that choices can be made on some panels and judged on another.
"""

from dataclasses import dataclass

import numpy as np

from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.errors import SnugfitError

PANELS = 5
VALIDATION_FRACTION = 0.2
"""Of the rows left after the test rows, when there is one fold."""
_TIME_STRETCHES, _LONG_STRETCHES = 25, 5


@dataclass(frozen=True, eq=False)
class Structure:
    """What a split must respect: a value per row in each array."""

    strata: Ints
    """Class indices, or all 0."""
    groups: Ints | None = None
    times: Floats | None = None
    gap: int = 0
    """No row trains that lies within so many rows of a held-out one in the file."""

    @property
    def units(self) -> Ints:
        return np.arange(len(self.strata)) if self.groups is None else self.groups

    def count_units(self, rows: Ints) -> int:
        return int(np.count_nonzero(np.bincount(self.units[rows])))


@dataclass(frozen=True, eq=False)
class FoldRows:
    train: Ints
    validation: Ints
    panels: Ints

    @staticmethod
    def all_training(rows: Ints) -> "FoldRows":
        return FoldRows(rows, rows[:0], rows[:0])


def draw_test(structure: Structure, rows: Ints, fraction: float, seed: int) -> Ints:
    """Which of `rows` to seal: the latest, or a stratified draw of whole units."""
    if not fraction:
        return rows[:0]
    if structure.times is not None:
        return rows[structure.times[rows] >= _time_at(structure.times[rows], 1 - fraction)]
    return rows[_hold_out(_line_up(structure, rows, np.random.default_rng([seed, 0])), fraction)]


def may_train(structure: Structure, rows: Ints, held_out: Ints) -> Ints:
    """Those of `rows` that share no group with the held-out rows and come before them all."""
    allowed = ~np.isin(structure.units[rows], structure.units[held_out])
    if structure.times is not None and len(held_out):
        allowed &= structure.times[rows] < structure.times[held_out].min()
    if structure.gap and len(held_out):
        # A lone row is a copy that went with its original, and is no part of a stretch.
        inside = np.intersect1d(held_out, np.concatenate([held_out - 1, held_out + 1]))
        ends = np.searchsorted(inside, [rows - structure.gap, rows + structure.gap + 1])
        allowed &= ends[0] == ends[1]
    return rows[allowed]


def draw_folds(structure: Structure, rows: Ints, count: int, seed: int) -> list[FoldRows]:
    if structure.times is not None:
        validations = _windows(structure.times, rows, count)
    else:
        places = _line_up(structure, rows, np.random.default_rng([seed, 1]))
        if places.max() + 1 < max(count, 2):
            unit = "rows" if structure.groups is None else "groups"
            raise SnugfitError(
                f"With --folds {count} there must be {max(count, 2)} {unit} to share out, "
                f"besides the test rows; found {places.max() + 1}. Add {unit}, or lower --folds."
            )
        dealt = [(places >= 0) & (places % count == fold) for fold in range(count)]
        chosen = dealt if count > 1 else [_hold_out(places, VALIDATION_FRACTION)]
        validations = [rows[mask] for mask in chosen]
    return [
        fold_of(structure, may_train(structure, rows, part), part, seed, number)
        for number, part in enumerate(validations)
    ]


def fold_of(
    structure: Structure, train: Ints, validation: Ints, seed: int, number: int = 0
) -> FoldRows:
    if not len(train) or not len(validation):
        raise SnugfitError(
            f"Each fold needs rows on both sides; one has {len(train)} to train on and "
            f"{len(validation)} to validate on. With --time there must be more distinct times than "
            "folds, and with --group too, groups that end before the later rows begin. "
            "Lower --folds or --test-fraction, or drop one of the two."
        )
    _, units = np.unique(structure.units[validation], return_inverse=True)
    if not units.any():  # A lone group can only be divided within itself.
        units = np.arange(len(validation))
    count = units.max() + 1
    panels = np.random.default_rng([seed, 2, number]).permutation(count)
    if structure.times is not None:
        first_seen = np.full(count, np.inf)
        np.minimum.at(first_seen, units, structure.times[validation])
        panels = np.lexsort((panels, first_seen)).argsort() * PANELS // count
    else:
        # A fold has a fixed share of each class. A panel with too many rows of one would leave the
        # others too few, and they would pick just the wrong epoch for it.
        classes = np.zeros(count, np.int64)
        np.maximum.at(classes, units, structure.strata[validation])
        panels = np.lexsort((panels, classes)).argsort()
    # Folds start at different panels, so that folds of a few groups each still fill them all.
    return FoldRows(train, validation, (panels[units] + number) % PANELS)


def clusterings(structure: Structure, rows: Ints) -> list[Ints]:
    """Ways in which these rows depend on each other; an interval must allow for each."""
    found = [structure.units[rows]]
    if structure.times is not None:
        times = structure.times[rows]
        stretches = min(_TIME_STRETCHES, max(2, int(np.sqrt(len(rows)))))
        ranks = np.searchsorted(np.sort(times), times)
        # A level that wanders slowly shows only between long stretches.
        found += [ranks * count // len(rows) for count in (stretches, _LONG_STRETCHES)]
    return found


def _line_up(structure: Structure, rows: Ints, generator: np.random.Generator) -> Ints:
    """Each row's unit's place in a line sorted by class, then size, then chance.

    Taking every n-th place is then a stratified draw. The only unit that holds some class has the
    place -1: it always trains.
    """
    _, units, sizes = np.unique(structure.units[rows], return_inverse=True, return_counts=True)
    strata = structure.strata[rows]
    # Asked for counts, NumPy sorts, which is many times faster here than its hash table.
    pairs, _ = np.unique(strata * len(sizes) + units, return_counts=True)
    units_with_class = np.bincount(pairs // len(sizes))
    rarity = np.argsort(np.argsort(units_with_class, kind="stable"), kind="stable")
    rarest = np.full(len(sizes), len(rarity))
    np.minimum.at(rarest, units, rarity[strata])

    free = np.ones(len(sizes), bool)
    free[units[units_with_class[strata] == 1]] = False
    line = np.lexsort((generator.random(len(sizes)), np.log2(sizes).astype(int), rarest))
    places = np.full(len(sizes), -1)
    places[line[free[line]]] = np.arange(free.sum())
    return places[units]


def _hold_out(places: Ints, fraction: float) -> Mask:
    units = places.max() + 1
    count = max(1, round(fraction * units))
    return np.isin(places, ((np.arange(count) + 0.5) * units / count).astype(int))


def _windows(times: Floats, rows: Ints, count: int) -> list[Ints]:
    """Validation windows, one after another, over the later half of the rows."""
    first = 0.5 if count > 1 else 1 - VALIDATION_FRACTION
    starts = [_time_at(times[rows], share) for share in np.linspace(first, 1, count, False)]
    windows = np.searchsorted(starts, times[rows], side="right") - 1
    return [rows[windows == window] for window in np.unique(windows[windows >= 0])]


def _time_at(times: Floats, share: float) -> float:
    """The time nearest to having this share of the rows before it; never the very first."""
    distinct, counts = np.unique(times, return_counts=True)
    before = (np.cumsum(counts) - counts) / len(times)
    return float(distinct[max(int(np.abs(before - share).argmin()), min(1, len(distinct) - 1))])
