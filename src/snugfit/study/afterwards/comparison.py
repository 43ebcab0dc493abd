"""Compares two studies on the validation rows that they share. No test row is scored."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from snugfit.data.folds import clusterings
from snugfit.data.split import Split
from snugfit.evidence.intervals import FEWEST_PERIODS, Sample, finding, with_seeds
from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.evaluation import Comparison, Differences
from snugfit.records.storage import plain_data
from snugfit.records.summary import Summary
from snugfit.study.findings.scores import ROW_LOSS
from snugfit.study.options import Options, by_keyword
from snugfit.study.store.folder import OUT_OF_FOLD, Folder
from snugfit.study.store.matching import match_rows, rounding_error
from snugfit.study.store.seal import with_labels
from snugfit.tasks import task_for
from snugfit.torch.optional import ModuleInfo


@dataclass(frozen=True, eq=False)
class Attempt:
    """What a study keeps of its rows, in a folder or in memory."""

    summary: Summary
    options: Options
    table: pl.DataFrame
    split: Split
    out_of_fold: pl.DataFrame
    module: ModuleInfo | None

    @staticmethod
    def of(folder: Folder) -> "Attempt":
        summary, predicted = folder.summary(), folder.read_frame(OUT_OF_FOLD)
        module = folder.model().module_info if summary.network == "module" else None
        options = folder.plan().options
        return Attempt(summary, options, folder.table(), folder.split(), predicted, module)

    @property
    def own_loss(self) -> float | None:
        """The signature of the user's loss function, if there is one."""
        return self.module.loss_signature if self.module and self.module.loss_name else None

    def terms(self) -> dict[str, object]:
        """All that must be the same for two studies' losses to be compared."""
        data, split, structure = self.summary.data, self.summary.split, self.split.structure
        kinds = [f"by time in {split.time!r}"] * (structure.times is not None)
        kinds += [f"by {listing(split.group) or 'related rows'}"] * (structure.groups is not None)
        weight = self.options.roles.weight
        return {
            "target": repr(data.target),
            "task": f"classes {listing(data.classes, 20)}" if data.classes else "a regression",
            "loss": self.summary.loss_name + (f", weighted by {weight!r}" if weight else ""),
            "loss function": f"one with the signature {self.own_loss or 0:.4g}",
            "kind of split": f"a split {' and '.join(kinds) or 'at random'}",
        }

    def validated(self) -> tuple[Floats, Ints]:
        """Each table row's out-of-fold loss and its fold: NaN and 0 if it has none."""
        rows, positions = self.split.validation, self.split.positions
        rows = rows[np.argsort(rows if positions is None else positions[rows], kind="stable")]
        predicted = self.out_of_fold.sort("row", maintain_order=True)
        losses, folds = np.full(self.table.height, np.nan), np.zeros(self.table.height, np.int64)
        folds[rows] = predicted["fold"]
        has_losses = predicted.columns[-1] == ROW_LOSS
        losses[rows] = predicted[ROW_LOSS] if has_losses else self._rescored(predicted, rows)
        return losses, folds

    def _rescored(self, predicted: pl.DataFrame, rows: Ints) -> Floats:
        """Formats 1 and 2 stored the predictions without their losses."""
        data = self.summary.data
        names = [f"probability_{label}" for label in data.classes] or ["prediction"]
        if self.own_loss is not None or not set(names) <= set(predicted.columns):
            raise SnugfitError(
                "A study from an earlier snugfit keeps no losses for its rows if it has a loss "
                "function of your own or over 100 classes. Fit it again."
            )
        task = task_for(data.classes, data.log_target).under(self.options.judged_by)
        predictions = predicted.select(names).to_numpy()
        targets = task.targets(self.table[data.target].to_numpy()[rows], data.target)
        return task.row_losses(np.log(predictions) if data.log_target else predictions, targets)


def compare_attempts(before: Attempt, after: Attempt) -> Comparison:
    """The paired change in validation loss. Studies that cannot be paired fairly are refused."""
    for (name, old), new in zip(before.terms().items(), after.terms().values(), strict=True):
        if old != new:
            raise SnugfitError(
                f"Two studies can be compared only if they have the same {name}; the first has "
                f"{old}, and the second {new}. Fit one of them again to match."
            )
    data = after.summary.data
    old_table, new_table = (
        with_labels(s.table, data.target, data.classes) for s in (before, after)
    )
    places = match_rows(old_table, new_table)
    old_rows, new_rows = np.flatnonzero(places >= 0), places[places >= 0]
    was, now = old_table[data.target][old_rows], new_table[data.target][new_rows]
    # A row whose target has changed by more than rounding is another row.
    has_numbers = len(was) and was.dtype == now.dtype == pl.Float64
    error = max(rounding_error(one.to_numpy()) for one in (was, now)) if has_numbers else 0
    kept = _same(was, now, error)
    old_rows, new_rows = old_rows[kept], new_rows[kept]
    differences = _differences(before, after, old_table[old_rows], new_table[new_rows])
    (old_losses, old_folds), (new_losses, new_folds) = before.validated(), after.validated()
    paired = ~np.isnan(old_losses[old_rows] + new_losses[new_rows])
    if not paired.any():
        raise SnugfitError(
            "Two studies are compared on the validation rows that they share, with the same "
            "target, and these have none. Fit both on the same rows."
        )
    old_rows, new_rows = old_rows[paired], new_rows[paired]
    old_losses, new_losses = old_losses[old_rows], new_losses[new_rows]
    weights, labels = np.zeros(len(new_rows)), []
    for study, rows, folds in ((before, old_rows, old_folds), (after, new_rows, new_folds)):
        weight = study.options.roles.weight
        weights += study.table[weight].to_numpy()[rows] if weight else 1
        # The rows of a fold share its networks, and so their luck in training.
        labels += [*clusterings(study.split.structure, rows), folds[rows]]
    sample = Sample(weights, labels).within_periods()
    change = sample.interval(changes := new_losses - old_losses)
    if len(by_fold := Sample(weights, labels).period_losses(changes)) < FEWEST_PERIODS:
        change = with_seeds(change, by_fold)  # They are too few to be left out one at a time.
    return Comparison(
        rows=len(new_rows),
        task=data.task,
        loss_name=after.summary.loss_name,
        before_loss=sample.mean(old_losses),
        after_loss=sample.mean(new_losses),
        change=change,
        finding=finding(change),
        differences=differences,
    )


def _differences(
    before: Attempt, after: Attempt, old_table: pl.DataFrame, new_table: pl.DataFrame
) -> Differences:
    """The two tables hold the rows that the studies share, in the same order."""
    old, new = (
        {c.name: c.kind for c in data.columns if c.used} | {data.target: "target"}
        for data in (before.summary.data, after.summary.data)
    )
    old_options, new_options = (
        plain_data(by_keyword(s.options) | s.summary.code | {"network": s.summary.network})
        | {"folds": len(s.split.folds)}  # With fewer folds, each trains on fewer rows.
        for s in (before, after)
    )
    return Differences(
        columns_added=[name for name in new if name not in old],
        columns_removed=[name for name in old if name not in new],
        columns_changed=[
            name
            for name in new
            if name in old
            and (old[name] != new[name] or not _same(old_table[name], new_table[name]).all())
        ],
        options={
            name: (old_options.get(name), new_options.get(name))
            for name in old_options | new_options
            if old_options.get(name) != new_options.get(name)
        },
        rows_added=after.table.height - new_table.height,
        rows_removed=before.table.height - old_table.height,
    )


def _same(old: pl.Series, new: pl.Series, error: float = 0) -> Mask:
    """Row by row, but for the last digits of a number that was saved again."""
    if old.dtype != new.dtype:
        return np.zeros(len(old), bool)
    if old.dtype == pl.Float64:
        return np.asarray(np.isclose(old.to_numpy(), new.to_numpy(), atol=error, equal_nan=True))
    return old.eq_missing(new).to_numpy(writable=True)
