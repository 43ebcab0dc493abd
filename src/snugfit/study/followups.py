"""Questions that need more training once the choice is made. None of their networks is kept.

Would more rows help? Would trees do better? What is the loss without a likely leak, or for values
of a category that training never saw? Each is asked on the experiment's folds.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from snugfit.data.entities import MANY_VALUES
from snugfit.data.features import Features
from snugfit.data.split import FoldRows, may_train
from snugfit.data.target_encoding import with_effects
from snugfit.evidence.metrics import finite
from snugfit.model.ensemble import TargetScale
from snugfit.model.model import Decoder
from snugfit.records.arrays import Floats, Ints, Mask
from snugfit.records.summary import (
    BoostedTrees,
    Effect,
    Importance,
    LearningPoint,
    SecondFigure,
    SecondFigureKind,
)
from snugfit.study.dataset import Dataset
from snugfit.study.runner import Candidate, OutOfTime, Trial
from snugfit.study.search import Search
from snugfit.study.selection import Selection, Selector
from snugfit.training.protocol import Job

_HALVINGS = {"quick": 2, "normal": 3, "thorough": 4}
_FEWEST_ROWS = 10
_LEANS = 0.1
"""A model leans on a column that accounts for this share of its gain over the constant guess."""
_MOST_COLUMNS_HIDDEN = 2
_SHARES_OF_VALUES = 5


@dataclass
class Answers:
    """Fields of the `Summary`. Those that were not asked, or that time ran out for, stay empty."""

    second_figures: list[SecondFigure] = field(default_factory=list)
    boosted_trees: BoostedTrees | None = None
    learning_curve: list[LearningPoint] = field(default_factory=list)
    more_rows: Effect | None = None


@dataclass(frozen=True)
class _Training:
    dataset: Dataset
    candidate: Candidate
    folds: Sequence[FoldRows]
    last_epoch: int | None = None


@dataclass(frozen=True)
class _Second:
    """What it takes to give a `SecondFigure`."""

    kind: SecondFigureKind
    columns: Sequence[str]
    training: _Training
    values: Ints | None = None
    """Rows with the same value depend on each other."""


_Trained = tuple[float, Floats]
"""The mean training loss, and the predictions for each fold's validation rows in turn."""


@dataclass(frozen=True)
class Followups:
    selector: Selector
    """On the experiment's folds."""
    search: Search
    leader: Trial
    decoder: Decoder

    def answers(self, chosen: Selection, importance: Sequence[Importance]) -> Answers:
        answers, dataset, grid = Answers(), self.selector.dataset, self.search.grid
        features = dataset.features
        seconds, fewer = [], [] if grid else self._fewer_rows()
        if features:
            if dataset.leaks and len(dataset.leaks) < len(features.inputs):
                seconds.append(self._without(features, dataset.leaks))
            for name in self._leaned_on(features, chosen, importance):
                seconds.append(self._for_unseen_values(features, name))
        seconds = [second for second in seconds if second.training.folds]
        with suppress(OutOfTime):
            # All at once, since a large table has one fold for each, and more cores than that.
            found = self._train([*(second.training for second in seconds), *fewer])
            for second, (_, predictions) in zip(seconds, found, strict=False):
                answers.second_figures += self._figure(second, predictions)
            if fewer:
                curve = self._learning_curve(fewer, found[len(seconds) :])
                answers.learning_curve, answers.more_rows = curve
            if features and not grid:
                answers.boosted_trees = self._trees(features, chosen)
        return answers

    @property
    def _folds(self) -> list[FoldRows]:
        return self.selector.dataset.split.folds[: self.selector.folds]

    @property
    def _stopped(self) -> Candidate:
        """The leader with early stopping, unless the user has settled `patience`."""
        return self.search.twins(self.leader.candidate)[-1]

    def _fewer_rows(self) -> list[_Training]:
        """The leader on half of the rows, a quarter, and so on."""
        dataset, whole = self.selector.dataset, self._stopped
        if not any(trial.candidate == whole for trial in self.selector.trials):
            return []
        # More epochs, as a study of fewer rows would get: they are not to lose for want of steps.
        steps = (
            whole.recipe.epochs * len(self._folds[0].train) / (whole.recipe.batch_size or math.inf)
        )
        recipe = replace(
            whole.recipe, epochs=math.ceil(whole.recipe.epochs * (2 if steps < 2_000 else 1.4))
        )
        if whole.recipe.patience == whole.recipe.epochs:
            recipe = replace(recipe, patience=recipe.epochs)
        units = dataset.split.structure.units
        line = np.random.default_rng(dataset.seed(0)).random(units.max() + 1)[units]
        trainings, rows = [], _mean_rows(self._folds)
        for halving in range(1, _HALVINGS[self.search.effort] + 1):
            folds = [
                replace(f, train=f.train[line[f.train] <= np.quantile(line[f.train], 0.5**halving)])
                for f in self._folds
            ]
            if not _FEWEST_ROWS <= _mean_rows(folds) < rows:
                break
            rows = _mean_rows(folds)
            trainings.append(_Training(dataset, replace(whole, recipe=recipe), folds))
        return trainings

    def _learning_curve(
        self, fewer: Sequence[_Training], found: Sequence[_Trained]
    ) -> tuple[list[LearningPoint], Effect | None]:
        """The points, and the effect of the last doubling."""
        selector, rows = self.selector, _mean_rows(self._folds)
        full = selector.runner.trial(self._stopped, selector.folds)
        points = [
            LearningPoint(rows, finite(full.at_kept_epoch()[0]), finite(full.validation_loss))
        ]
        for training, (train_loss, predictions) in zip(fewer, found, strict=True):
            loss = selector.sample.mean(selector.scored(predictions).losses)
            points.append(
                LearningPoint(_mean_rows(training.folds), finite(train_loss), finite(loss))
            )
        if not np.isfinite((half := selector.scored(found[0][1])).losses).all():
            return points[::-1], None
        doubling = f"{rows:,} rows", selector.best([full]), f"{points[1].rows:,} rows", half
        return points[::-1], selector.compare([doubling], self.search)[0]

    def _trees(self, features: Features, chosen: Selection) -> BoostedTrees | None:
        from snugfit.evidence.trees import MOST_CLASSES, TreeData, boosted_trees

        selector, dataset, runner = self.selector, self.selector.dataset, self.selector.runner
        if dataset.objective.classes > MOST_CLASSES or dataset.scorer is not dataset.objective:
            return None
        if min(len(fold.train) for fold in self._folds) < _FEWEST_ROWS:
            return None
        train_losses, held_out = [], []
        with runner.progress.bar("Boosted trees", selector.folds) as advance:
            for at, fold in enumerate(self._folds):
                runner.check_clock()
                data = TreeData(
                    *_for_trees(dataset, features, fold),
                    dataset.targets,
                    dataset.weights,
                    dataset.objective,
                )
                train_loss, predictions = boosted_trees(
                    data, fold.train, fold.validation, fold.panels, runner.threads
                )
                train_losses.append(train_loss)
                held_out.append(predictions)
                advance(at, 1)
        trees, model = selector.scored(np.vstack(held_out)), selector.scored(chosen.predictions)
        (effect,) = selector.compare([("boosted trees", trees, "model", model)], self.search)
        return BoostedTrees(
            folds=selector.folds,
            train_loss=float(np.mean(train_losses)),
            validation_loss=selector.sample.mean(trees.losses),
            metric=dataset.metric(self.decoder, trees.predictions, selector.rows),
            change=effect.change,
            finding=effect.finding,
        )

    def _without(self, features: Features, names: Sequence[str]) -> _Second:
        dataset = self.selector.dataset
        hidden = [at for at, one in enumerate(features.inputs) if one.column.name in names]
        values = np.where(np.isin(features.owners, hidden), np.nan, dataset.inputs.values)
        blanked = replace(dataset, inputs=replace(dataset.inputs, values=values))
        return _Second("without", names, _Training(blanked, self._stopped, self._folds))

    def _leaned_on(
        self, features: Features, chosen: Selection, importance: Sequence[Importance]
    ) -> list[str]:
        """The many-valued categories that the model leans on, weightiest first."""
        selector = self.selector
        model = selector.scored(chosen.predictions)
        gain = selector.sample.mean(selector.constant.losses - model.losses)
        many = {one.column.name for one in features.inputs if len(one.categories) >= MANY_VALUES}
        names = [
            i.column for i in importance if i.column in many and i.loss_increase > _LEANS * gain
        ]
        return names[:_MOST_COLUMNS_HIDDEN] if selector.has_skill(model) else []

    def _for_unseen_values(self, features: Features, name: str) -> _Second:
        """Trains anew without some values, since blanking them would leave their other traces."""
        dataset, split = self.selector.dataset, self.selector.dataset.split
        owner = features.names.index(name)
        positions = dataset.inputs.values[:, features.firsts[owner]]
        # A blank or unlisted value belongs with no other.
        alone = -1 - np.arange(len(positions))
        values = np.unique(np.where(positions >= 0, positions, alone), return_inverse=True)[1]
        shares = np.random.default_rng(0).permutation(values.max() + 1)[values] % _SHARES_OF_VALUES
        folds = []
        for at, fold in enumerate(self._folds[:_SHARES_OF_VALUES]):
            judged = split.pool if split.structure.times is None else fold.validation
            unseen = judged[shares[judged] == at]
            train = may_train(split.structure, split.pool[shares[split.pool] != at], unseen)
            if len(unseen) and len(train) >= _FEWEST_ROWS:
                folds.append(FoldRows(train, unseen, np.zeros(len(unseen), np.int64)))
        # The model stops where known values say, so these networks do too.
        training = _Training(
            dataset, self.leader.candidate.to_the_end, folds, self.leader.kept_epoch
        )
        return _Second("unseen values", [name], training, values)

    def _train(self, trainings: Sequence[_Training]) -> list[_Trained]:
        runner, objective = self.selector.runner, self.selector.dataset.objective
        tasks = [(one, at, rows) for one in trainings for at, rows in enumerate(one.folds)]
        if not tasks:
            return []
        runner.check_clock()

        def prepare(task: tuple[_Training, int, FoldRows]) -> tuple[TargetScale, Job]:
            one, at, rows = task
            preprocessor, fold = one.dataset.prepare(rows, one.candidate.encoding, at)
            return preprocessor.target_scale, Job((one.candidate.recipe,), fold, one.last_epoch)

        scales, jobs = zip(*runner.each(prepare, tasks), strict=True)
        results = {}
        for at, (run,) in runner.run_jobs(jobs, "Follow-up questions", runner.check_clock):
            unit = objective.loss_unit(scales[at].scale)
            loss = run.history.train_loss[run.kept_epoch - 1] * unit
            results[at] = loss, scales[at].undo(objective.predictions(run.held_out))
        in_order, found = (results[at] for at in range(len(tasks))), []
        for one in trainings:
            losses, predictions = zip(*islice(in_order, len(one.folds)), strict=True)
            found.append((float(np.mean(losses)), np.vstack(predictions)))
        return found

    def _figure(self, second: _Second, predictions: Floats) -> list[SecondFigure]:
        """None if the networks diverged."""
        folds, values = second.training.folds, second.values
        dataset, rows = self.selector.dataset, np.concatenate([f.validation for f in folds])
        losses, sample = dataset.row_losses(predictions, rows), dataset.sample(rows)
        if values is not None:
            sample = replace(sample, clusterings=[*sample.clusterings, values[rows]])
        constant = [
            dataset.row_losses(dataset.constant_guess(f.train), f.validation) for f in folds
        ]
        figure = SecondFigure(
            kind=second.kind,
            columns=list(second.columns),
            loss=sample.loss_interval(losses, len(folds)),
            metric=dataset.metric(self.decoder, predictions, rows),
            constant_loss=sample.mean(np.concatenate(constant)),
        )
        return [figure] if np.isfinite(losses).all() else []


def _mean_rows(folds: Sequence[FoldRows]) -> int:
    return round(sum(len(fold.train) for fold in folds) / len(folds))


def _for_trees(dataset: Dataset, features: Features, fold: FoldRows) -> tuple[Floats, Mask]:
    """The features and which are categories. The trees get the effects that the networks get."""
    if not (learned := dataset.effects(fold)):
        return dataset.inputs.values, features.is_category
    effects, own = learned
    columns = effects.columns(dataset.inputs)
    columns[fold.train] = own
    values = with_effects(dataset.inputs, columns)
    values[:, effects.categories] = 0
    return values, np.pad(features.is_category, (0, own.shape[1]))
