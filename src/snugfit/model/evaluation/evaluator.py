"""Reads new labelled rows, scores a model on them, and says whether it still holds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from snugfit.data.columns.date import Date
from snugfit.data.columns.values import as_number
from snugfit.data.features import Features
from snugfit.data.folds import Structure, clusterings
from snugfit.data.npz import is_npz, read_array
from snugfit.data.read.files import open_source
from snugfit.data.read.schema import ReadOptions, Roles, Target
from snugfit.data.read.table import Table, read_labelled
from snugfit.evidence.intervals import Sample
from snugfit.model.evaluation import drift
from snugfit.model.evaluation.scoring import Bounds, Truth, held_out_scores
from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.evaluation import Evaluation, PeriodLoss, Reference
from snugfit.records.summary import Notice
from snugfit.tasks import Scorer, Task

SKETCH_COLUMNS = ("sketch 1", "sketch 2", "sketch 3")
"""They stand for a module's inputs when those are not a table, so that rows can be recognized."""
_MOST_PERIODS, _FEWEST_IN_PERIOD = 8, 10


@dataclass(frozen=True, eq=False)
class NewRows:
    table: Table
    inputs: Any
    """A table's `FeatureMatrix`, or a module's own inputs."""
    weights: Floats

    def __getitem__(self, rows: Ints) -> "NewRows":
        return NewRows(self.table[rows], self.inputs[rows], self.weights[rows])


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluator:
    """The parts of a model that judging it takes. `Model.evaluator` makes one."""

    features: Features | None
    positional: tuple[str, ...]
    encoding: str
    target: Target
    predict: Callable[[Any, Floats], Floats]
    """From the inputs and the targets, which only a task of arrays looks at."""
    bounds: Bounds | None
    constant: Floats
    task: Task
    scorer: Scorer
    loss_name: str
    reference: Reference | None

    def read(self, rows: Any, options: ReadOptions) -> NewRows:
        """The rows that have a target and a weight above 0."""
        new = self._table(self.features, rows, options) if self.features else self._tensors(rows)
        if unknown := new.table.target.classes[len(self.target.classes) :]:
            raise SnugfitError(
                f"The model knows only the classes that it was trained on, and {new.table.source} "
                f"has {listing(unknown)} in {new.table.target.name!r}. Fit again on rows that "
                "include these, or leave those rows out to score the rest."
            )
        return new[np.flatnonzero(new.weights > 0)]

    def evaluate(self, new: NewRows) -> Evaluation:
        """Takes the rows to be new. Only a study can tell whether they are."""
        features, reference, notices = self.features, self.reference, list(new.table.notices)
        truth = self._truth(new)
        predictions = self.predict(inputs := new.inputs, truth.targets)
        result = held_out_scores(truth, self.task, predictions, self.constant, self.bounds, inputs)
        losses = truth.losses(predictions)
        if features:
            notices += features.notices(features.surprises(inputs), result.rows)
        found = Evaluation(
            **vars(result),
            source=new.table.source,
            target=new.table.target.name,
            loss_name=self.loss_name,
            labels=list(self.target.classes),
            cutoff=self.task.cutoff,
            over_time=list(self._over_time(new, truth.sample, losses)),
            notices=notices,
        )
        if reference is None:
            return found
        share = None
        if features and reference.known:
            share = truth.sample.mean(features.is_known(inputs))
        figure = drift.figure_for(reference, share or 0)
        change, finding = drift.against(figure, truth.sample, losses)
        moved = drift.moved(features, inputs, reference.distributions) if features else None
        return replace(
            found, reference=figure, known_share=share, change=change, finding=finding, moved=moved
        )

    def evaluate_unchecked(self, new: NewRows) -> Evaluation:
        """As `evaluate`, with a notice wherever it would matter if the rows were not new."""
        found, doubts = self.evaluate(new), []
        if self.reference and self.reference.has_sealed_rows:
            doubts.append("Its test rows are still sealed, and a figure for them spends the test.")
        if found.finding == "better":
            doubts.append("Rows that it trained on would explain why it does better.")
        message = (
            "These rows could not be checked against the model's own, and are taken to be new. "
            + " ".join(doubts)
        )
        notices = [Notice("unchecked-rows", message)] if doubts else []
        return replace(found, notices=found.notices + notices)

    def _table(self, features: Features, rows: Any, options: ReadOptions) -> NewRows:
        target = replace(self.target, name=self.target.name or self._only_other(rows, options))
        roles = Roles(target.name)
        if known := self.reference:
            roles = Roles(
                target.name, categorical=(*known.group,), weight=known.weight, time=known.time
            )
        others = list(filter(None, [*roles.categorical, roles.weight, roles.time]))
        table = read_labelled(
            rows, features.inputs, target, roles, options, self.positional, others, self.encoding
        )
        if missing := [name for name in others if name not in table.frame]:
            message = (
                f"The study weighted or split its rows by {listing(missing)}, which {table.source} "
                "lacks. These figures cannot allow for that, and may differ or look too sure."
            )
            table = replace(table, notices=(*table.notices, Notice("missing-roles", message)))
        frame = table.frame
        weights = (
            frame[name].to_numpy()
            if (name := roles.weight) and name in frame
            else np.ones(len(frame))
        )
        return NewRows(table, features.matrix(frame), weights)

    def _only_other(self, rows: Any, options: ReadOptions) -> str:
        """Format 1 did not store the target's name, so it is the one column that is no input."""
        if isinstance(rows, tuple):
            return "target"
        names = open_source(rows, options, self.positional).names
        if len(others := [name for name in names if name not in self.positional]) != 1:
            raise SnugfitError(
                "This model was saved by an earlier snugfit, without the name of its target. "
                "Give it with --target (in Python, target=)."
            )
        return others[0]

    def _tensors(self, rows: Any) -> NewRows:
        """Their labels go through the table reader, as they do in a study."""
        from snugfit.torch.labels import labelled

        given = [read_array(rows, key) for key in "Xy"] if is_npz(rows) else rows
        part, roles = labelled("the data", given), Roles(self.target.name)
        pair = (
            pl.DataFrame({"row": np.arange(len(part.rows))}),
            part.labels(bool(self.target.classes)),
        )
        table = replace(
            read_labelled(pair, (), self.target, roles, ReadOptions(), ()), source="the data"
        )
        kept = table.positions
        return NewRows(
            with_sketches(table, part.sketches[kept]), part.rows[kept], np.ones(len(kept))
        )

    def _truth(self, new: NewRows) -> Truth:
        frame, known, name = new.table.frame, self.reference, new.table.target.name
        keys = [key for key in known.group if key in frame] if known else []
        structure = Structure(
            np.zeros(frame.height, np.int64),
            _groups(frame.select(keys)) if keys else None,
            _times(frame[known.time]) if known and known.time and known.time in frame else None,
        )
        sample = Sample(new.weights, clusterings(structure, np.arange(frame.height)))
        targets = self.task.targets(frame[name].to_numpy(), name)
        return Truth(self.scorer, targets, sample, structure.times, new.table.positions)

    def _over_time(self, new: NewRows, sample: Sample, losses: Floats) -> Iterator[PeriodLoss]:
        """The loss in stretches of the study's time, or else of the model's first date."""
        inputs = self.features.inputs if self.features else ()
        names = [
            self.reference and self.reference.time,
            *(c.name for c in inputs if type(c) is Date),
        ]
        if not (name := next((one for one in names if one and one in new.table.frame), None)):
            return
        dates = new.table.frame[name]
        times, count = _times(dates), min(_MOST_PERIODS, len(dates) // _FEWEST_IN_PERIOD)
        periods = np.searchsorted(np.sort(times), times) * count // len(times)
        for period in np.unique(periods) if periods.any() else ():
            inside = periods == period
            part = Sample(sample.weights[inside], [sample.clusterings[0][inside]])
            start, end = _spelled(dates.filter(inside).min()), _spelled(dates.filter(inside).max())
            yield PeriodLoss(start, end, int(inside.sum()), part.loss_interval(losses[inside]))


def with_sketches(table: Table, sketches: Any) -> Table:
    """A table of labels, with the first numbers of each row's sketch as `SKETCH_COLUMNS`."""
    numbers = sketches.reshape(len(sketches), -1)[:, : len(SKETCH_COLUMNS)].astype(float)
    columns = pl.DataFrame(numbers, SKETCH_COLUMNS, orient="row")
    return replace(table, frame=table.frame.hstack(columns))


def _groups(keys: pl.DataFrame) -> Ints:
    """A row whose key is blank belongs with no other."""
    alone = pl.when(pl.all_horizontal(pl.all().is_null())).then(pl.int_range(pl.len()))
    return keys.select(pl.all().name.prefix("key "), alone).hash_rows().rank("dense").to_numpy()


def _times(dates: pl.Series) -> Floats:
    """A row without a date counts as the earliest, as it does in a study's split."""
    return as_number(dates).fill_null(strategy="min").fill_null(0).to_numpy()


def _spelled(moment: object) -> str:
    return str(moment).removesuffix(" 00:00:00").removesuffix(".0")
