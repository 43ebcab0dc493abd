"""A study's split: its test rows and its folds, and the file that keeps them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from snugfit.data.folds import FoldRows, Structure, draw_folds, fold_of, may_train
from snugfit.data.sealing import (
    REDRAWN,
    Seal,
    SplitPlan,
    half_of_each_group,
    is_fresh,
    rows_to_seal,
)
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError, counted
from snugfit.records.storage import nested, read_tensors, reading, under, write_tensors
from snugfit.records.summary import Notice, SplitSummary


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


def make_split(
    structure: Structure, given: RowsBySource, plan: SplitPlan, seal: Seal | None
) -> tuple[Split, list[Notice]]:
    test, notices = given.test, list[Notice]()
    if test is None:
        test, notices = rows_to_seal(structure, given.main, plan, seal)
    folds, seed = plan.folds, plan.seed
    rest = np.setdiff1d(given.main, test, assume_unique=True)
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
        introduced = half_of_each_group(structure, test, seal.rows if seal and keeps else test[:0])
        test = np.setdiff1d(test, introduced)
    summary = SplitSummary(
        description=_describe(structure, given, len(dealt), len(test)),
        seed=seed,
        train_rows=[len(fold.train) for fold in dealt],
        validation_rows=[len(fold.validation) for fold in dealt],
        test_rows=len(test),
        seal_broken=any(notice.kind == REDRAWN for notice in notices),
        is_test_fresh=seal is not None and is_fresh(structure, test, seal),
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


def _dropped_for_groups(structure: Structure, pool: Ints, fold: FoldRows) -> int:
    rest = np.setdiff1d(pool, fold.validation, assume_unique=True)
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
