"""Decides which rows are sealed for the test, given those that an earlier study sealed."""

from dataclasses import dataclass, replace

import numpy as np

from snugfit.data.folds import Structure, draw_test, may_train
from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import counted
from snugfit.records.summary import Notice

_MOST_SEALED = 0.5
"""To keep test rows sealed that were scored, the test rows may grow to this share of the rows."""
_ENOUGH_NEW_ROWS = 100
REDRAWN = "test-rows-redrawn"
_MOVED = Notice(
    "test-rows-moved",
    "Later rows have arrived, so the newest are sealed, and the earlier test rows may train.",
)


@dataclass(frozen=True, eq=False)
class Seal:
    """The test rows of an earlier study in the same folder, which are to stay sealed."""

    rows: Ints
    """Where they are now."""
    lost: int
    """How many of them may still be there, changed beyond recognition."""
    is_spent: bool = False
    """Whether they have been scored."""
    drawn_by: tuple[bool, bool] = (False, False)
    """Whether they were drawn by a key, and whether by time."""


@dataclass(frozen=True)
class SplitPlan:
    """How to split the rows."""

    test_fraction: float
    folds: int
    seed: int
    has_key: bool
    """Whether the groups are those of a column's values."""
    introduces: bool = False
    """Whether the model is to know the sealed groups too. See `Split.introduced`."""


def rows_to_seal(
    structure: Structure, main: Ints, plan: SplitPlan, seal: Seal | None
) -> tuple[Ints, list[Notice]]:
    """A fresh draw, unless the folder's earlier test rows suit this study too."""
    times = structure.times
    drawn = draw_test(structure, main, plan.test_fraction, plan.seed)
    if seal is None:
        return drawn, []
    notices, kept = [], np.intersect1d(seal.rows, main)
    if seal.lost:
        message = (
            f"Of this folder's earlier test rows, {seal.lost:,} could not be found in the changed "
            "data, and may now train. Every test figure here says so; a new folder starts afresh."
        )
        notices.append(Notice(REDRAWN, message))
    if not len(kept):
        return drawn, notices
    if times is not None and seal.drawn_by[1] and times[main].max() > times[kept].max():
        return _moved_forward(times, drawn, kept, seal.is_spent), [*notices, _MOVED]

    # The rest of their groups, and any later rows, are sealed with them.
    test = np.setdiff1d(main, may_train(replace(structure, gap=0), main, kept))
    most = _MOST_SEALED * len(main) if seal.is_spent else 1.5 * len(drawn)
    # Rows that were drawn by a key or by time stand for no other kind of new row.
    is_like = seal.drawn_by in ((False, False), (plan.has_key, times is not None))
    if not is_like or len(test) > max(most, len(kept) * (1 + plan.introduces)):
        message = "The earlier study's test rows do not suit this split, so new ones were drawn."
        if not seal.is_spent:
            return drawn, [Notice("test-rows-new", f"{message} They had never been scored.")]
        ending = "Every test figure here says so; a new folder starts afresh."
        return drawn, [Notice(REDRAWN, f"{message} {ending}")]
    if not np.array_equal(test, drawn):
        more = len(test) - len(kept)
        joined = f", with {more:,} related ones" * (more > 0 and not plan.introduces)
        message = (
            f"This folder's {counted(len(kept), 'test row')} stay the test rows{joined}, whatever "
            "the seed, the test fraction and any added rows. A new folder draws new ones."
        )
        notices.append(Notice("test-rows-kept", message))
    return test, notices


def _moved_forward(times: Floats, latest: Ints, earlier: Ints, is_spent: bool) -> Ints:
    """The latest rows; after a test, only those that came since, if they are enough."""
    new = latest[times[latest] > times[earlier].max()]
    return new if is_spent and len(new) >= min(len(latest) / 2, _ENOUGH_NEW_ROWS) else latest


def is_fresh(structure: Structure, test: Ints, seal: Seal) -> bool:
    """Whether no test row has been scored before, as is so when they are all later."""
    if structure.times is None or not (seal.drawn_by[1] and len(test) and len(seal.rows)):
        return False
    first, earlier = structure.times[test].min(), structure.times[seal.rows]
    return bool(first > earlier.max() if seal.is_spent else first >= earlier.min())


def half_of_each_group(structure: Structure, rows: Ints, kept: Ints) -> Ints:
    """Up to half of each group's `rows`, at random, but none of `kept`."""
    chance, is_kept = np.random.default_rng(0).random(len(rows)), np.isin(rows, kept)
    line = np.lexsort((chance, is_kept, structure.units[rows]))
    _, starts, groups, sizes = np.unique(structure.units[rows[line]], True, True, True)
    is_early = np.arange(len(rows)) - starts[groups] < sizes[groups] // 2
    return np.sort(rows[line[is_early & ~is_kept[line]]])
