"""What a study tries, and how it did. A `Trial` joins one candidate's runs on several folds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np

from snugfit.data.encoding import Encoding
from snugfit.data.folds import PANELS
from snugfit.evidence.diagnosis import assess
from snugfit.evidence.symptoms import Constant, has_diverged
from snugfit.records.arrays import Floats
from snugfit.records.diagnosis import Assessment
from snugfit.records.recipe import Recipe
from snugfit.records.summary import Teacher
from snugfit.study.folds import Folds
from snugfit.training.protocol import Run


@dataclass(frozen=True)
class Candidate:
    """One thing to try: a recipe, the encoding of its inputs, and any trees that teach it."""

    recipe: Recipe
    encoding: Encoding = "plain"
    teacher: Teacher | None = None

    @property
    def to_the_end(self) -> "Candidate":
        """The same training, without early stopping."""
        return replace(self, recipe=self.recipe.without(["patience"]))


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate's results on some folds. Lists have an item per fold, in the user's units."""

    candidate: Candidate
    fold_curves: list[Floats]
    """`[3, epochs]`: training loss, validation loss and weight norm."""
    kept_epochs: list[int]
    panel_losses: list[Floats]
    """The summed weight times loss of each panel's held-out predictions."""
    weights: list[float]
    """Of the validation rows."""
    fold_constants: list[Floats]
    """The constant guess's loss on the training and on the validation rows."""
    blew_up: list[bool]

    @staticmethod
    def joined(parts: Sequence["Trial"]) -> "Trial":
        """One trial over the folds of all the parts."""
        names = list(Trial.__annotations__)[1:]
        lists = ([item for part in parts for item in getattr(part, name)] for name in names)
        return Trial(parts[0].candidate, *lists)

    @property
    def folds(self) -> int:
        return len(self.weights)

    @cached_property
    def diverged(self) -> bool:
        (train, validation, _), constant = self.curves(), self.constant_losses()
        return any(self.blew_up) or has_diverged(
            train, validation, Constant(constant[0], constant[1], True)
        )

    @property
    def overfits(self) -> bool:
        return self.diagnosis.verdict == "overfitting"

    @property
    def validation_loss(self) -> float:
        return float(np.sum(self.panel_losses, axis=0).sum()) / sum(self.weights)

    @property
    def stopped_epoch(self) -> int:
        """Of the fold that trained longest."""
        return max(len(curves[0]) for curves in self.fold_curves)

    @property
    def kept_epoch(self) -> int:
        """The last epoch or, with patience, the lowest point of the mean validation curve."""
        return self.candidate.recipe.kept_epoch(self.diagnosis.best_epoch, self.stopped_epoch)

    @cached_property
    def diagnosis(self) -> Assessment:
        (train, validation, _), constant = self.curves(), self.constant_losses()
        return assess(train, validation, Constant(constant[0], constant[1], both_known=True))

    def curves(self) -> Floats:
        """`[3, epochs]`, averaged over the folds; one that has stopped holds its last values."""
        epochs = np.arange(self.stopped_epoch)
        return self._mean([curves.take(epochs, axis=1, mode="clip") for curves in self.fold_curves])

    def at_kept_epoch(self) -> Floats:
        """The curves' three values for the weights that the runs returned."""
        pairs = zip(self.fold_curves, self.kept_epochs, strict=True)
        return self._mean([curves[:, epoch - 1] for curves, epoch in pairs])

    def constant_losses(self) -> Floats:
        return self._mean(self.fold_constants)

    def _mean(self, values: list[Floats]) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(np.average(values, axis=0, weights=self.weights))


class Trials:
    """The results of all runs so far."""

    def __init__(self, folds: Folds) -> None:
        self._folds = folds
        self._finished: dict[Candidate, dict[int, Trial]] = {}
        self._joined: dict[tuple[Candidate, int], Trial] = {}

    def __iter__(self) -> Iterator[Trial]:
        """Every candidate that has finished its first fold, in the order that they were planned."""
        return (self.of(candidate) for candidate, done in self._finished.items() if 0 in done)

    def of(self, candidate: Candidate, folds: int | None = None) -> Trial:
        """The candidate's trial over the folds that it has finished, or the first so many."""
        done = self._finished[candidate]
        count = next(fold for fold in range(len(done) + 1) if fold not in done or fold == folds)
        if (candidate, count) not in self._joined:  # A trial remembers its diagnosis.
            self._joined[candidate, count] = Trial.joined([done[at] for at in range(count)])
        return self._joined[candidate, count]

    def on_folds(self, folds: int, diverged_too: bool = False) -> list[Trial]:
        """The trials that finished the first so many folds, each over those folds alone."""
        trials = (self.of(trial.candidate, folds) for trial in self if trial.folds >= folds)
        return [trial for trial in trials if diverged_too or not trial.diverged]

    def contenders(self) -> list[Trial]:
        """The trials that may win: those with every fold, that did not diverge."""
        return self.on_folds(self._folds.count)

    def plan(self, candidate: Candidate, folds: int) -> set[int]:
        """Gives the candidate its place in the order, and returns the folds that it still lacks."""
        return set(range(folds)) - self._finished.setdefault(candidate, {}).keys()

    def record(self, candidate: Candidate, fold: int, run: Run, predictions: Floats) -> None:
        """Adds a run, with its `predictions` for the fold's validation rows."""
        dataset, rows = self._folds.dataset, self._folds.rows[fold]
        weights, unit = dataset.weights[rows.validation], self._folds.loss_unit(fold)
        losses = weights * dataset.row_losses(predictions, rows.validation)
        self._finished[candidate][fold] = Trial(
            candidate,
            fold_curves=[np.array(astuple(run.history)) * np.array([[unit], [unit], [1]])],
            kept_epochs=[run.kept_epoch],
            panel_losses=[np.bincount(rows.panels, losses, minlength=PANELS).astype(float)],
            weights=[float(weights.sum())],
            fold_constants=[self._folds.constant_losses(fold)],
            blew_up=[run.diverged or not np.isfinite(losses).all()],
        )


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    """The trials by their validation loss, lowest first."""
    return sorted(trials, key=lambda trial: trial.validation_loss)
