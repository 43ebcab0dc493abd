"""A study's split: which rows are sealed, which train and validate in each fold, and why."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from snugfit.data import splitting
from snugfit.data.splitting import FoldRows, Structure
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError, counted
from snugfit.records.summary import Notice, SplitSummary
from snugfit.records.tensor_file import nested, read_tensors, reading, under, write_tensors


@dataclass(frozen=True, eq=False)
class Supply:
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

    @property
    def validation(self) -> Ints:
        """Every fold's validation rows, one fold after another: the order of all evidence."""
        return np.concatenate([fold.validation for fold in self.folds])


def make_split(
    structure: Structure, supply: Supply, fraction: float, folds: int, seed: int, kept: Ints | None
) -> tuple[Split, list[Notice]]:
    """`kept` are the test rows of an earlier study of the same rows, which stay sealed."""
    test, notices = _test_rows(structure, supply, fraction, seed, kept)
    rest = np.setdiff1d(supply.main, test)
    pool = splitting.may_train(structure, rest, test)
    if not len(pool):
        raise SnugfitError(
            "Training needs rows that share no group with the test rows and, with --time, come "
            f"before them; none of {counted(len(rest), 'row')} does. If the same groups go on "
            "through time, use --time without --group. Otherwise seal fewer or other rows."
        )
    dropped = len(rest) - len(pool)
    if supply.validation is None:
        dealt = splitting.draw_folds(structure, pool, folds, seed)
    else:
        validation = splitting.may_train(structure, supply.validation, test)
        if left_out := len(supply.validation) - len(validation):
            raise SnugfitError(
                "Validation rows must share no group with the test rows and, with --time, come "
                f"before them; {counted(left_out, 'row')} of --validation do not. Pass a --test "
                "file that fits, or --test-fraction 0."
            )
        train = splitting.may_train(structure, pool, validation)
        dealt = [splitting.fold_of(structure, train, validation, seed)]
        pool = np.concatenate([pool, validation])

    in_folds = max(_dropped_for_groups(structure, pool, fold) for fold in dealt)
    if dropped or in_folds:
        message = (
            f"To keep held-out groups and times out of training, {counted(dropped, 'row')} "
            f"before the test rows and up to {counted(in_folds, 'row')} in each fold were dropped."
        )
        notices.append(Notice("dropped-rows", message))
    summary = SplitSummary(
        description=_describe(structure, supply, len(dealt), len(test)),
        seed=seed,
        train_rows=[len(fold.train) for fold in dealt],
        validation_rows=[len(fold.validation) for fold in dealt],
        test_rows=len(test),
    )
    return Split(structure, test, pool, dealt, summary), notices


def save_split(split: Split, path: Path) -> None:
    structure = {name: array for name, array in vars(split.structure).items() if array is not None}
    tensors = {"test": split.test, "pool": split.pool, **nested("structure", structure)}
    for at, fold in enumerate(split.folds):
        tensors |= nested(str(at), vars(fold))
    write_tensors(path, split.summary, tensors)


def load_split(path: Path) -> Split:
    summary, tensors = read_tensors(path, SplitSummary)
    with reading(path):
        folds = [FoldRows(**under(str(at), tensors)) for at in range(len(summary.train_rows))]
        structure = Structure(**under("structure", tensors))
        return Split(structure, tensors["test"], tensors["pool"], folds, summary)


def _test_rows(
    structure: Structure, supply: Supply, fraction: float, seed: int, kept: Ints | None
) -> tuple[Ints, list[Notice]]:
    if supply.test is not None:
        return supply.test, []
    drawn = splitting.draw_test(structure, supply.main, fraction, seed)
    if kept is None or not len(kept) or np.array_equal(kept, drawn):
        return drawn, []
    rest = np.setdiff1d(supply.main, kept)
    if len(splitting.may_train(structure, rest, kept)) < len(rest):
        message = "The earlier study's test rows cut across groups or time, so new ones were drawn."
        return drawn, [Notice("test-rows-redrawn", message)]
    message = (
        f"This folder's {counted(len(kept), 'test row')} stay the test rows, whatever the seed, "
        "the test fraction and any added rows. A new folder draws new ones."
    )
    return np.intersect1d(kept, supply.main), [Notice("test-rows-kept", message)]


def _dropped_for_groups(structure: Structure, pool: Ints, fold: FoldRows) -> int:
    rest = np.setdiff1d(pool, fold.validation)
    by_time_alone = Structure(structure.strata, times=structure.times)
    return len(splitting.may_train(by_time_alone, rest, fold.validation)) - len(fold.train)


def _describe(structure: Structure, supply: Supply, folds: int, test_rows: int) -> str:
    manner = "at random" if not structure.strata.any() else "at random, stratified by class"
    if structure.times is not None:
        manner = "in time order, the past training for the future"
    if structure.groups is not None:
        manner += ", with related rows on one side"
    parts = "one split" if folds == 1 else f"{folds} folds"
    validation = f"Rows were dealt into {parts} {manner}"
    if supply.validation is not None:
        validation = "The validation rows were supplied"
    if supply.test is not None:
        return f"{validation}; the test rows were supplied."
    return f"{validation}; {counted(test_rows, 'row')} sealed for the test."
