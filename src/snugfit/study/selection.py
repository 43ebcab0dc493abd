"""Chooses among trials, judges the choice on rows that had no say in it, and builds the model.

The best of many validation losses flatters. So a choice is made once per panel, on the other
panels, and only that panel's predictions are kept. Together they show what *choosing this way* is
worth on new rows. The choice that the study keeps is then made on all the panels.

In time order, the rows of a validation window share a level that no forecast knows. A choice made
on some of them would pass it on to the others, so there a whole window is a panel.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from snugfit.data.split import PANELS, FoldRows
from snugfit.evidence.blending import greedy_shares
from snugfit.evidence.intervals import finding
from snugfit.evidence.metrics import balancing_factors
from snugfit.model.ensemble import Ensemble, EnsembleMember
from snugfit.model.model import Decoder, Model
from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import SnugfitError
from snugfit.records.summary import Effect
from snugfit.study.checks import class_costs
from snugfit.study.dataset import Dataset
from snugfit.study.options import Options
from snugfit.study.runner import Candidate, Runner, Trial
from snugfit.study.search import Search
from snugfit.torch.optional import NOT_THE_SAME
from snugfit.training.protocol import Job

_ROWS_TO_BLEND_ON = 30_000
_NOT_STOPPED = (
    "Runs that stopped early were left out of the choice. In a split by time their losses flatter, "
    "since the epoch was picked within the period that scores it."
)


@dataclass(frozen=True, eq=False)
class Selection:
    """One trial or a blend of several, with its honest predictions for the validation rows."""

    shares: dict[Trial, float]
    """The leader first; the constant guess has the share that they leave."""
    predictions: Floats
    """Each row's comes from a choice that the row had no part in."""
    losses: Floats


Comparison = tuple[str, Selection, str, Selection]
"""A name and its selection, then what it is set against."""


class Selector:
    """Chooses and compares on the validation rows of the first `folds` folds."""

    def __init__(self, runner: Runner, folds: int) -> None:
        self.runner, self.dataset, self.folds = runner, runner.dataset, folds
        self.trials = runner.on_folds(folds)
        parts = self.dataset.split.folds[:folds]
        self.rows = np.concatenate([part.validation for part in parts])
        self.sample = self.dataset.sample(self.rows)
        self._by_window = self.dataset.split.structure.times is not None and folds > 1
        self.panels = np.concatenate(
            [
                np.full_like(part.panels, at % PANELS) if self._by_window else part.panels
                for at, part in enumerate(parts)
            ]
        )
        guesses = np.vstack([self.dataset.constant_guess(part.train) for part in parts])
        self.constant = self.scored(guesses.repeat([len(p.validation) for p in parts], axis=0))

    def scored(self, predictions: Floats, shares: dict[Trial, float] | None = None) -> Selection:
        """From predictions for these rows, or for these and those of later folds."""
        own = predictions[: len(self.rows)]
        return Selection(shares or {}, own, self.dataset.row_losses(own, self.rows))

    def has_skill(self, selection: Selection) -> bool:
        """Whether it is shown to beat the constant guess."""
        return finding(self.sample.interval(selection.losses - self.constant.losses)) == "helped"

    def compare(self, comparisons: Sequence[Comparison], search: Search) -> list[Effect]:
        """Paired changes in loss, which share their 5%. Only a run with skill is credited."""
        effects = []
        for name, pick, against, other in comparisons:
            change = self.sample.interval(pick.losses - other.losses, len(comparisons))
            found = finding(change)
            if found == "helped" and not self.has_skill(pick):
                found = "no skill"
            run = search.name(next(iter(pick.shares)).candidate) if len(pick.shares) == 1 else None
            effect = Effect(name=name, against=against, run=run, change=change, finding=found)
            effects.append(replace(effect, reference=self.sample.mean(other.losses)))
        return effects

    def best(self, trials: Sequence[Trial]) -> Selection:
        """The trial with the lowest loss; of equals, the first."""
        losses = np.array([self._panel_losses(trial) for trial in trials])
        winners = [np.delete(losses, panel, axis=1).sum(axis=1).argmin() for panel in range(PANELS)]
        shares = np.eye(len(trials))[winners]
        return self.scored(
            self._rotated(trials, shares), {trials[losses.sum(axis=1).argmin()]: 1.0}
        )

    def blend(self, trials: Sequence[Trial]) -> Selection:
        """A weighted average of a few of the trials and the constant guess."""
        objective = self.dataset.objective
        used = np.random.default_rng(0).permutation(len(self.rows))[:_ROWS_TO_BLEND_ON]
        targets, weights = self.dataset.targets[self.rows[used]], self.sample.weights[used]
        terms = np.array(
            [objective.terms(self.runner.predictions(trial)[used], targets) for trial in trials]
            + [objective.terms(self.constant.predictions[used], targets)]
        )
        final, *rotations = (
            greedy_shares(objective, terms, targets, weights * (self.panels[used] != panel))[:-1]
            for panel in range(-1, PANELS)
        )
        shares = _best_first(
            {t: float(share) for t, share in zip(trials, final, strict=True) if share}
        )
        return self.scored(self._rotated(trials, np.array(rotations)), shares)

    def _panel_losses(self, trial: Trial) -> Floats:
        losses = np.array(trial.panel_losses)
        if self._by_window:
            windows = np.arange(len(losses)) % PANELS
            return np.bincount(windows, losses.sum(axis=1), PANELS).astype(float)
        return np.asarray(losses.sum(axis=0))

    def _rotated(self, trials: Sequence[Trial], shares: Floats) -> Floats:
        """Predictions in which each panel's rows follow that panel's row of `shares`."""
        rest = np.maximum(1 - shares.sum(axis=1), 0)
        total = rest[self.panels, None] * self.constant.predictions
        for at in np.flatnonzero(shares.any(axis=0)).tolist():
            total += shares[self.panels, at, None] * self.runner.predictions(trials[at])
        return np.asarray(total)


def choose(selector: Selector, search: Search, options: Options) -> tuple[Selection, Model]:
    """The study's choice among the finished trials, and the model that it makes."""
    runner, dataset = selector.runner, selector.dataset
    select = selector.blend if search.blends and not options.single else selector.best
    trials = runner.eligible(selector.trials)
    if len(trials) < len(selector.trials):
        search.steps.append(_NOT_STOPPED)
    chosen = select(trials)
    for trial in chosen.shares if dataset.module else ():
        if not runner.reproduces(runner.load(trial.candidate, 0), trial.candidate, 0, 0.01):
            raise SnugfitError(NOT_THE_SAME)
    if retrains(dataset, options):
        copies = 1 if options.single else math.ceil(runner.folds / max(len(chosen.shares), 1))
        parts = [(t.candidate, share, t.kept_epoch) for t, share in chosen.shares.items()]
        ensemble = retrain(runner, parts, dataset.split.pool, copies)
        search.steps.append("The choice was then trained afresh on all rows but the test rows.")
    else:
        ensemble = average_folds(runner, chosen.shares, range(runner.folds))
    decoder = Decoder(tuple(dataset.summary.classes), options.log_target)
    if options.cost:
        costs = class_costs(options.cost, dataset.summary.classes)
        decoder = replace(decoder, factors=costs, are_costs=True)
    if options.balance:
        targets = dataset.targets[selector.rows]
        factors = balancing_factors(chosen.predictions, targets, selector.sample.weights)
        decoder = replace(decoder, factors=tuple(factors.tolist()))
    return chosen, Model(dataset.reader, ensemble, decoder, dataset.module)


def retrains(dataset: Dataset, options: Options) -> bool:
    """Whether the model is trained afresh. In time order, the folds have missed the latest rows."""
    return options.single or dataset.split.structure.times is not None


def average_folds(runner: Runner, shares: dict[Trial, float], folds: Sequence[int]) -> Ensemble:
    """An ensemble of the networks that the trials trained on those folds."""
    members = [
        EnsembleMember(
            runner.prepared(fold, trial.candidate.encoding)[0],
            trial.candidate.recipe,
            runner.load(trial.candidate, fold).fitted,
            share / len(folds),
        )
        for fold in folds
        for trial, share in shares.items()
    ]
    dataset = runner.dataset
    return Ensemble(dataset.objective, members, dataset.constant_guess(dataset.split.pool))


def retrain(
    runner: Runner, parts: Iterable[tuple[Candidate, float, int]], rows: Ints, copies: int
) -> Ensemble:
    """An ensemble trained afresh on `rows`, from each part's candidate, share and last epoch.

    With no rows to validate on, each network follows its schedule to that epoch.
    """
    dataset, prepared = runner.dataset, {}
    jobs, slots = [], []
    for candidate, share, epochs in parts:
        if (encoding := candidate.encoding) not in prepared:
            prepared[encoding] = dataset.prepare(FoldRows.all_training(rows), encoding)
        preprocessor, fold = prepared[encoding]
        for copy in range(copies):
            seeded = replace(fold, seed=dataset.seed(copy))
            jobs.append(Job((candidate.recipe.without(["patience"]),), seeded, epochs))
            slots.append((preprocessor, share / copies))
    runs = {position: run for position, (run,) in runner.run_jobs(jobs, "Training on all rows")}
    if any(run.diverged for run in runs.values()):
        raise SnugfitError(
            "The chosen recipe diverged when trained on all rows. Keep the folds' model, "
            "or fit again with a lower lr."
        )
    members = [
        EnsembleMember(preprocessor, runs[at].recipe, runs[at].fitted, share)
        for at, (preprocessor, share) in enumerate(slots)
    ]
    return Ensemble(dataset.objective, members, dataset.constant_guess(rows))


def _best_first(shares: dict[Trial, float]) -> dict[Trial, float]:
    """By a recipe's share, with and without early stopping together; among equals, by loss."""
    together: dict[Candidate, float] = defaultdict(float)
    for trial, share in shares.items():
        together[trial.candidate.to_the_end] += share

    def rank(trial: Trial) -> tuple[float, float]:
        return -round(together[trial.candidate.to_the_end], 9), trial.validation_loss

    return {trial: shares[trial] for trial in sorted(shares, key=rank)}
