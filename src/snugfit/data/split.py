"""Deals rows into sealed test rows, folds and panels.

Rows move in *units*: a group, or else a single row. A fold's validation rows are dealt once more,
into *panels*, so that choices can be made on some panels and judged on another.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.errors import SnugfitError, counted
from snugfit.records.storage import nested, read_tensors, reading, under, write_tensors
from snugfit.records.summary import Notice, SplitSummary

PANELS = 5
VALIDATION_FRACTION = 0.2
"""Of the rows left after the test rows, when there is one fold."""
_TIME_STRETCHES, _LONG_STRETCHES = 25, 5
_MOST_SEALED = 0.5
"""To keep test rows sealed that were scored, the test rows may grow to this share of the rows."""
_ENOUGH_NEW_ROWS = 100
_REDRAWN = "test-rows-redrawn"
_MOVED = Notice(
    "test-rows-moved",
    "Later rows have arrived, so the newest are sealed, and the earlier test rows may train.",
)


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
    pairs = np.unique(strata * len(sizes) + units)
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


@dataclass(frozen=True, eq=False)
class RowsBySource:
    """Where rows came from: the main data, or a validation or test file."""

    main: Ints
    validation: Ints | None = None
    test: Ints | None = None


@dataclass(frozen=True, eq=False)
class Split:
    structure: Structure
    test: Ints
    pool: Ints
    """All rows that training and choosing may see."""
    folds: list[FoldRows]
    summary: SplitSummary
    positions: Ints | None = None
    """Each row's place in the user's own data. A folder of format 1 has none."""
    introduced: Ints | None = None
    """Rows of the sealed groups that are not test rows. They make each group's key known to the
    model, and train only its networks for known keys."""

    @property
    def validation(self) -> Ints:
        """Every fold's validation rows, one fold after another: the order of all evidence."""
        return np.concatenate([fold.validation for fold in self.folds])

    @property
    def in_time_order(self) -> bool:
        return self.structure.times is not None

    @property
    def can_be_dealt_again(self) -> bool:
        """Whether other folds could validate the same rows."""
        return len(self.folds) > 1 and not self.in_time_order

    def repeated(self, number: int) -> "Split":
        """The same test and validation rows under a new seed, in new folds if there can be any."""
        seed = int(np.random.default_rng([self.summary.seed, 3, number]).integers(2**32))
        folds = self.folds
        if self.can_be_dealt_again:
            folds = draw_folds(self.structure, self.pool, len(folds), seed)
        return replace(self, folds=folds, summary=replace(self.summary, seed=seed))

    def equals(self, other: "Split") -> bool:
        return self.summary.train_rows == other.summary.train_rows and np.array_equal(
            self.validation, other.validation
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


def make_split(
    structure: Structure, given: RowsBySource, plan: SplitPlan, seal: Seal | None
) -> tuple[Split, list[Notice]]:
    test, notices = _test_rows(structure, given, plan, seal)
    folds, seed = plan.folds, plan.seed
    rest = np.setdiff1d(given.main, test)
    pool = may_train(structure, rest, test)
    if not len(pool):
        raise SnugfitError(
            "Training needs rows that share no group with the test rows and, with --time, come "
            f"before them; none of {counted(len(rest), 'row')} does. If the same groups go on "
            "through time, use --time without --group. Otherwise seal fewer or other rows."
        )
    dropped = len(rest) - len(pool)
    if given.validation is None:
        dealt = draw_folds(structure, pool, folds, seed)
    else:
        validation = may_train(structure, given.validation, test)
        if left_out := len(given.validation) - len(validation):
            raise SnugfitError(
                "Validation rows must share no group with the test rows and, with --time, come "
                f"before them; {counted(left_out, 'row')} of --validation do not. Pass a --test "
                "file that fits, or --test-fraction 0."
            )
        train = may_train(structure, pool, validation)
        dealt = [fold_of(structure, train, validation, seed)]
        pool = np.concatenate([pool, validation])

    in_folds = max(_dropped_for_groups(structure, pool, fold) for fold in dealt)
    if (dropped or in_folds) and not structure.gap:
        message = (
            f"To keep held-out groups and times out of training, {counted(dropped, 'row')} "
            f"before the test rows and up to {counted(in_folds, 'row')} in each fold were dropped."
        )
        notices.append(Notice("dropped-rows", message))
    introduced = None
    if plan.introduces and given.test is None:
        # Earlier test rows stay test rows, unless they were never scored and none else are left.
        keeps = seal and (seal.is_spent or len(seal.rows) < len(test))
        introduced = _half_of_each_group(structure, test, seal.rows if seal and keeps else test[:0])
        test = np.setdiff1d(test, introduced)
    summary = SplitSummary(
        description=_describe(structure, given, len(dealt), len(test)),
        seed=seed,
        train_rows=[len(fold.train) for fold in dealt],
        validation_rows=[len(fold.validation) for fold in dealt],
        test_rows=len(test),
        seal_broken=any(notice.kind == _REDRAWN for notice in notices),
        is_test_fresh=seal is not None and _is_fresh(structure, test, seal),
        supplied=[name for name in ("validation", "test") if getattr(given, name) is not None],
    )
    return Split(structure, test, pool, dealt, summary, introduced=introduced), notices


def for_known_keys(split: Split) -> Split:
    """The same rows and those introduced, dealt at random, so that a key is on both sides."""
    pool = split.pool if split.introduced is None else np.union1d(split.pool, split.introduced)
    structure = Structure(split.structure.strata)
    folds = draw_folds(structure, pool, len(split.folds), split.summary.seed)
    summary = replace(
        split.summary,
        train_rows=[len(fold.train) for fold in folds],
        validation_rows=[len(fold.validation) for fold in folds],
    )
    return replace(split, structure=structure, pool=pool, folds=folds, summary=summary)


def save_split(split: Split, path: Path) -> None:
    """The stored format: the `SplitSummary` as the header, and the arrays named here."""
    own = split.structure
    arrays = {"test": split.test, "pool": split.pool, "positions": split.positions}
    arrays |= {"introduced": split.introduced, **nested("structure", vars(own))}
    tensors = {name: np.asarray(array) for name, array in arrays.items() if array is not None}
    for at, fold in enumerate(split.folds):
        tensors |= nested(
            str(at), {"train": fold.train, "validation": fold.validation, "panels": fold.panels}
        )
    write_tensors(path, split.summary, tensors)


def load_split(path: Path) -> Split:
    summary, tensors = read_tensors(path, SplitSummary)
    with reading(path):
        folds = [FoldRows(**under(str(at), tensors)) for at in range(len(summary.train_rows))]
        own = under("structure", tensors)
        structure = Structure(
            own["strata"], own.get("groups"), own.get("times"), int(own.get("gap", 0))
        )
        optional = tensors.get("positions"), tensors.get("introduced")
        return Split(structure, tensors["test"], tensors["pool"], folds, summary, *optional)


def _test_rows(
    structure: Structure, given: RowsBySource, plan: SplitPlan, seal: Seal | None
) -> tuple[Ints, list[Notice]]:
    """A fresh draw, unless the folder's earlier test rows suit this study too."""
    if given.test is not None:
        return given.test, []
    main, times = given.main, structure.times
    drawn = draw_test(structure, main, plan.test_fraction, plan.seed)
    if seal is None:
        return drawn, []
    notices, kept = [], np.intersect1d(seal.rows, main)
    if seal.lost:
        message = (
            f"Of this folder's earlier test rows, {seal.lost:,} could not be found in the changed "
            "data, and may now train. Every test figure here says so; a new folder starts afresh."
        )
        notices.append(Notice(_REDRAWN, message))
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
        return drawn, [Notice(_REDRAWN, f"{message} {ending}")]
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


def _is_fresh(structure: Structure, test: Ints, seal: Seal) -> bool:
    if structure.times is None or not (seal.drawn_by[1] and len(test) and len(seal.rows)):
        return False
    first, earlier = structure.times[test].min(), structure.times[seal.rows]
    return bool(first > earlier.max() if seal.is_spent else first >= earlier.min())


def _half_of_each_group(structure: Structure, rows: Ints, kept: Ints) -> Ints:
    """Up to half of each group's `rows`, at random, but none of `kept`."""
    chance, is_kept = np.random.default_rng(0).random(len(rows)), np.isin(rows, kept)
    line = np.lexsort((chance, is_kept, structure.units[rows]))
    _, starts, groups, sizes = np.unique(structure.units[rows[line]], True, True, True)
    is_early = np.arange(len(rows)) - starts[groups] < sizes[groups] // 2
    return np.sort(rows[line[is_early & ~is_kept[line]]])


def _dropped_for_groups(structure: Structure, pool: Ints, fold: FoldRows) -> int:
    rest = np.setdiff1d(pool, fold.validation)
    by_time_alone = Structure(structure.strata, times=structure.times)
    return len(may_train(by_time_alone, rest, fold.validation)) - len(fold.train)


def _describe(structure: Structure, given: RowsBySource, folds: int, test_rows: int) -> str:
    manner = "at random" if not structure.strata.any() else "at random, stratified by class"
    if structure.times is not None:
        manner = "in time order, the past training for the future"
    if structure.groups is not None:
        manner += ", with related rows on one side"
    if structure.gap:
        manner += f" and a gap of {counted(structure.gap, 'row')} around those held out"
    parts = "one split" if folds == 1 else f"{folds} folds"
    validation = f"Rows were dealt into {parts} {manner}"
    if given.validation is not None:
        validation = "The validation rows were supplied"
    if given.test is not None:
        return f"{validation}; the test rows were supplied."
    return f"{validation}; {counted(test_rows, 'row')} sealed for the test."
