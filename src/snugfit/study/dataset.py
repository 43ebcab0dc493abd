"""From the user's data to a `Dataset`: its rows split, its columns chosen, ready to train on."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from snugfit.data.columns.date import YEAR
from snugfit.data.dependence.infer import Dependence
from snugfit.data.encoding import MOST_ONE_HOT, Encoding, learn_encoder
from snugfit.data.features import Features
from snugfit.data.folds import FoldRows, Structure, clusterings
from snugfit.data.read.table import Table, read_like, read_table
from snugfit.data.screening import require_inputs, screen
from snugfit.data.sealing import Seal, SplitPlan
from snugfit.data.split import RowsBySource, Split, for_known_keys, make_split
from snugfit.data.target_encoding import TargetEncoder, learn_target_encoder, with_effects
from snugfit.evidence.intervals import Sample
from snugfit.model.evaluation.scoring import Truth
from snugfit.model.explain import typical_row
from snugfit.model.member import Preprocessor
from snugfit.model.model import ArrayReader, Model, TableReader
from snugfit.model.module import UNBOUNDED
from snugfit.records import limits
from snugfit.records.arrays import Floats, Ints
from snugfit.records.network import Fitted
from snugfit.records.summary import ColumnNote, DataSummary, Notice, SecondFigure, SplitSummary
from snugfit.report.wording.split import dependence_notices, holds_for
from snugfit.study import checks
from snugfit.study.options import Options, Sources
from snugfit.study.structure import Sketches, find_structure, shared_rows, unrelated_sample
from snugfit.tasks import Scorer, TargetScale, Task, task_for
from snugfit.torch.optional import ModuleInfo
from snugfit.training.protocol import TRAIN_CURVE_ROWS, Examples, Fold

FOLDS = 5
_LEAST_CURVE_ROWS = 320
_CLASSES_FOR_THRESHOLDS = 8
_ROWS_FOR_THREE_FOLDS, _ROWS_FOR_THREE_WINDOWS, _ROWS_FOR_ONE_FOLD = 3_000, 20_000, 60_000
"""More rows validate well enough with fewer folds. Windows of time also show how periods differ."""


@dataclass(frozen=True, eq=False)
class RawData:
    """The main, validation and test rows as they were read, in one table."""

    table: Table
    given: RowsBySource
    rows: int
    """Of the main data."""
    digests: dict[str, str]
    """Of each column of the main rows, of each supplied file as a whole, and of the classes."""
    tensors: Any = None
    """A module's inputs when they are not a table. `table` then holds the labels alone."""
    sketches: Sketches | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """Every row of a study with its split, whatever kind of data it came from."""

    summary: DataSummary
    notices: list[Notice]
    split: Split
    reader: TableReader | ArrayReader
    inputs: Any
    """A table's `FeatureMatrix`, or a module's own inputs. `inputs[rows]` takes some rows."""
    targets: Floats
    """`[rows, ...]`, from `Task.targets`."""
    weights: Floats
    task: Task
    scorer: Scorer
    """The task, unless the user gave a loss function."""
    module: ModuleInfo | None = None
    """`None` for the built-in network."""
    leaks: tuple[str, ...] = ()
    """The columns that seem to give the target away."""
    known: "Dataset | None" = None
    """For a table with a key, what the networks for known keys learn from. The study's own
    `inputs` then have the key blank, as it is to a model that meets a new one."""
    _effects: dict[FoldRows, tuple[TargetEncoder, Floats] | None] = field(
        init=False, default_factory=dict
    )

    @staticmethod
    def of(
        frame: pl.DataFrame,
        summary: DataSummary,
        reader: TableReader | ArrayReader,
        split: Split,
        options: Options,
        tensors: Any = None,
    ) -> "Dataset":
        """From the typed table, as `RawData` and a study's folder both hold it."""
        task = task_for(summary.classes, options.log_target).under(options.judged_by)
        dataset = Dataset(
            summary=summary,
            notices=[],
            split=split,
            reader=reader,
            inputs=reader.features.matrix(frame) if isinstance(reader, TableReader) else tensors,
            targets=task.targets(frame[summary.target].to_numpy(), summary.target),
            weights=_weights(frame, options),
            task=task,
            scorer=task,
        )
        if not dataset.features or not dataset.features.keys:
            return dataset
        values = dataset.inputs.values.copy()
        values[:, dataset.features.keys] = np.nan
        if split.introduced is None:  # Supplied test rows are predicted as they come.
            values[split.test] = dataset.inputs.values[split.test]
        known = replace(dataset, split=for_known_keys(split))
        return replace(dataset, inputs=replace(dataset.inputs, values=values), known=known)

    @property
    def features(self) -> Features | None:
        """`None` for a module that takes its inputs as they are."""
        return self.reader.features if isinstance(self.reader, TableReader) else None

    def test_predictions(self, model: Model) -> Floats:
        rows = self.split.test
        return model.judged(self.inputs[rows], self.targets[rows], None)

    def sealed_predictions(self, model: Model) -> Floats | None:
        """A folder keeps a module's `test_predictions`, since it keeps no code."""
        return self.test_predictions(model) if self.module and len(self.split.test) else None

    def constant_guess(self, rows: Ints) -> Floats:
        """The best single prediction for these rows, `[1, classes or 1]`."""
        return self.scorer.constant_guess(self.targets[rows], self.weights[rows])

    def guesses(self, train: Ints, rows: Ints) -> Floats:
        """The predictions for `rows` of the constant guess that `train` gives."""
        guess = self.constant_guess(train)
        return np.broadcast_to(guess, (len(rows), guess.shape[1]))

    def held_out(self, fitted: Fitted, examples: Examples) -> Floats:
        """What a run with these weights keeps of each of the rows."""
        return fitted.outputs(examples.inputs)

    def row_losses(self, predictions: Floats, rows: Ints) -> Floats:
        """Each row's loss. `predictions` has one for each of `rows`, or one for them all."""
        each = np.broadcast_to(predictions, (len(rows), predictions.shape[1]))
        return self.scorer.row_losses(each, self.targets[rows])

    def mean_loss(self, predictions: Floats, rows: Ints) -> float:
        return float(np.average(self.row_losses(predictions, rows), weights=self.weights[rows]))

    def metric(self, task: Task, predictions: Floats, rows: Ints) -> float:
        """`task` is the dataset's own, or a model's, which may decide by costs."""
        return task.metric(predictions, self.targets[rows], self.weights[rows])

    def sample(self, rows: Ints) -> Sample:
        """These rows with their weights and dependence, for intervals."""
        return Sample(self.weights[rows], clusterings(self.split.structure, rows))

    def truth(self, rows: Ints) -> Truth:
        """What predictions for these rows are scored against."""
        split = self.split
        times = None if split.structure.times is None else split.structure.times[rows]
        positions = None if split.positions is None else split.positions[rows]
        return Truth(self.scorer, self.targets[rows], self.sample(rows), times, positions)

    def known_figure(
        self, task: Task, rows: Ints, predictions: Floats, constant_losses: Floats, folds: int = 1
    ) -> SecondFigure | None:
        """The figure for those `rows` whose key was known, if there are any."""
        assert self.features
        if not len(rows):
            return None
        key = self.features.keys[0]
        keys = self.inputs.values[rows, key].astype(np.intp)
        sample = Sample(self.weights[rows], [keys])
        return SecondFigure(
            kind="known values",
            columns=[self.features.names[self.features.owners[key]]],
            loss=sample.loss_interval(self.row_losses(predictions, rows), folds),
            metric=self.metric(task, predictions, rows),
            constant_loss=sample.mean(constant_losses),
        )

    def target_scale(self, rows: Ints) -> TargetScale:
        usual = self.task.target_scale(self.targets[rows], self.weights[rows])
        if self.module is None:
            return usual
        # A module is judged as it is handed back, so nothing bounds its outputs. It learns a
        # standardized target only if its last layer can undo that.
        units = usual if self.module.final_layer is not None else TargetScale()
        return replace(UNBOUNDED, centre=units.centre, scale=units.scale)

    def prepare(
        self, rows: FoldRows, encoding: Encoding = "plain", number: int = 0
    ) -> tuple[Preprocessor, Fold]:
        """What is learned from a fold's training rows, and the fold as a trainer takes it.

        Each `number` has its own seed, so that networks that are averaged differ.
        """
        encoder, effects, own, scale = None, None, None, self.target_scale(rows.train)
        train = self.inputs[rows.train]
        if isinstance(self.reader, TableReader):
            is_category = self.reader.features.is_category
            effects, own = self.effects(rows) or (None, None)
            values = train.values if own is None else with_effects(train, own)
            goals = self.task.as_numbers(self.targets[rows.train], _CLASSES_FOR_THRESHOLDS)
            encoder = learn_encoder(values, is_category, encoding, self.reader.features.held, goals)
        preprocessor = Preprocessor(encoder, scale, effects, has_lookups=encoding == "lookups")

        def examples(part: Ints, inputs: Any, own_effects: Floats | None = None) -> Examples:
            inputs = preprocessor.encode(inputs, own_effects)
            return Examples.weighted(inputs, scale.apply(self.targets[part]), self.weights[part])

        validates = len(held_out := rows.validation) > 0
        # A module's curves are dear, and one need be no more precise than the other.
        curve_rows = min(max(len(rows.validation), _LEAST_CURVE_ROWS), TRAIN_CURVE_ROWS)
        return preprocessor, Fold(
            task=self.task,
            train=examples(rows.train, train, own),
            validation=examples(held_out, self.inputs[held_out]) if validates else None,
            seed=self.seed(number),
            panels=rows.panels if validates else None,
            units=(scale.centre, scale.scale),
            most_curve_rows=curve_rows if self.module else TRAIN_CURVE_ROWS,
        )

    def effects(self, rows: FoldRows) -> tuple[TargetEncoder, Floats] | None:
        """The fold's target encoder and its training rows' effects, shared by all encodings."""
        assert isinstance(self.reader, TableReader)
        if rows not in self._effects:
            train, is_category = rows.train, self.reader.features.is_category
            self._effects[rows] = learn_target_encoder(
                self.inputs[train],
                is_category,
                self.targets[train],
                self.weights[train],
                self._units_for_effects(train),
                self.task,
            )
        return self._effects[rows]

    def _units_for_effects(self, rows: Ints) -> Ints:
        """A row's effects are fitted without its unit: its group, or for the calendar its year.

        A day's effect on the future can only come from other years, and so must a training row's.
        """
        structure, calendars = self.split.structure, self.features and self.features.calendars
        if structure.groups is not None or not calendars:
            return structure.units[rows]
        return np.unique(self.inputs.values[rows, calendars[0]] // YEAR, return_inverse=True)[1]

    def seed(self, number: int) -> int:
        return int(np.random.SeedSequence([self.split.summary.seed, number]).generate_state(1)[0])


def read_tables(sources: Sources, options: Options) -> RawData:
    """Read the main table, then any validation and test table in the same way."""
    table = read_table(sources.data, options.roles, options.reading)
    digests = {f"column {column.name}": digest(column) for column in table.frame}
    parts = {"main": np.arange(table.frame.height)}
    for name, source in (("validation", sources.validation), ("test", sources.test)):
        if source is not None:
            more = read_like(source, table, options.roles, options.reading)
            parts[name] = table.frame.height + np.arange(more.frame.height)
            digests[name] = digest(*more.frame)
            frame, notices = pl.concat([table.frame, more.frame]), table.notices + more.notices
            positions = np.concatenate([table.positions, more.positions])
            table = replace(
                table, frame=frame, target=more.target, notices=notices, positions=positions
            )
    digests["classes"] = digest(pl.Series([repr(table.target.classes)]))
    weighs = _weights(table.frame, options) > 0
    checks.check_target(table, weighs, options)
    given = RowsBySource(**{name: rows[weighs[rows]] for name, rows in parts.items()})
    return RawData(table, given, len(parts["main"]), digests)


def make_dataset(
    raw: RawData, options: Options, folds: int | None, seal: Seal | None, is_built_in: bool = True
) -> Dataset:
    """Split the rows, then decide on the columns without looking at the test rows.

    Without `folds`, their number follows the rows.
    """
    table, target = raw.table, raw.table.target
    structure, found = find_structure(table, raw.given, options, raw.sketches)
    plan = SplitPlan(
        options.test_fraction,
        folds or _default_folds(structure, raw.given, options.test_fraction),
        options.seed,
        has_key=bool(found.key or options.roles.group),
        introduces=found.is_named and is_built_in,  # A user's module is one network.
    )
    split, split_notices = make_split(structure, raw.given, plan, seal)
    split = replace(split, summary=_described(split, found, options), positions=table.positions)
    repeats = len(raw.given.main) - structure.count_units(raw.given.main)
    notices = [*table.notices, *dependence_notices(found.checks, repeats), *split_notices]

    sample, notes = unrelated_sample(table.frame, structure, split.pool), list[ColumnNote]()
    reader: TableReader | ArrayReader = ArrayReader()
    if raw.tensors is None:
        reader, notes = _table_reader(table, split, found, options, sample, is_built_in)
    summary = DataSummary(
        source=table.source,
        reading=table.reading,
        rows=table.frame.height,
        target=target.name,
        task=target.task,
        task_reason=target.task_reason,
        classes=list(target.classes),
        log_target=options.log_target,
        columns=notes,
    )
    dataset = Dataset.of(table.frame, summary, reader, split, options, raw.tensors)
    targets, leaks = dataset.targets, list[str]()
    if isinstance(reader, TableReader):
        leaks = checks.leaks(
            reader.features, dataset.inputs[sample].without_bags(), targets[sample], split, summary
        )
        notices += [checks.leak_notice(leaks)] if leaks else []
        typical = typical_row(reader.features, (dataset.known or dataset).inputs[sample])
        dataset = replace(dataset, reader=replace(reader, typical=typical))
    notices += shared_rows(table, split, options, raw.sketches)
    notices += checks.wild_targets(targets, split, summary.target, dataset.task)
    notices += checks.too_few_rows(targets, split, dataset.task)
    return replace(dataset, notices=notices, leaks=tuple(leaks))


def _described(split: Split, found: Dependence, options: Options) -> SplitSummary:
    """The split's summary, with what it was made by and which rows its figures hold for."""
    summary = replace(
        split.summary,
        group=list(found.key or filter(None, [options.roles.group])),
        time=found.order.column if found.order else options.roles.time,
        checks=found.checks,
    )
    return replace(summary, holds_for=holds_for(summary))


def _table_reader(
    table: Table, split: Split, found: Dependence, options: Options, sample: Ints, is_built_in: bool
) -> tuple[TableReader, list[ColumnNote]]:
    """The reader of the columns that the model is to use, and a note on every column."""
    target, key = table.target, found.key[0] if found.is_named and is_built_in else None
    roles = replace(options.roles, target=target.name, task=target.task, time=split.summary.time)
    rows = np.sort(for_known_keys(split).pool if key else split.pool)
    left_out = () if is_built_in else found.identifiers
    screening = screen(table.frame, table.columns, roles, table.frame[sample], rows, key, left_out)
    require_inputs(screening)
    features = screening.features.keyed(key, found.identifiers) if key else screening.features
    inputs = sum(min(len(one.categories), MOST_ONE_HOT) or one.width for one in features.inputs)
    limits.INPUT_CELLS.check(inputs * len(split.pool) * len(split.folds))
    reader = TableReader(
        features,
        tuple(column.name for column in table.columns),
        target=target.name,
        unknown_targets=target.unknown,
        encoding=table.encoding,
    )
    return reader, screening.notes


def _weights(frame: pl.DataFrame, options: Options) -> Floats:
    name = options.roles.weight
    return frame[name].cast(pl.Float64).to_numpy() if name else np.ones(frame.height)


def _default_folds(structure: Structure, given: RowsBySource, test_fraction: float) -> int:
    rows = len(given.main) * (1 - test_fraction)
    many = _ROWS_FOR_THREE_FOLDS if structure.times is None else _ROWS_FOR_THREE_WINDOWS
    folds = FOLDS if rows <= many else 3 if rows <= _ROWS_FOR_ONE_FOLD else 1
    units = structure.count_units(given.main) * (1 - test_fraction)
    return max(1, min(folds, int(units / 2)))  # Panels need two units in a fold.


def digest(*columns: pl.Series) -> str:
    """Of the values themselves, since polars' own hashes change with its version."""
    total = hashlib.sha256()
    for column in columns:
        if column.dtype == pl.List:  # A sparse matrix's rows.
            entries = column.explode(empty_as_null=False).struct.unnest()
            total.update(digest(column.list.len(), *entries).encode())
        elif column.dtype == pl.String:
            total.update(column.fill_null("\x01").str.join("\x00").item().encode())
        else:
            total.update(column.to_physical().cast(pl.Float64).to_numpy().tobytes())
    return total.hexdigest()[:16]
