"""From the user's data to a `Dataset`: its rows split, its columns chosen, ready to train on."""

import hashlib
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from snugfit.data.copies import copy_groups
from snugfit.data.encoding import Encoding, learn_encoder
from snugfit.data.features import as_number, require_inputs, screen
from snugfit.data.read.table import Table, read_like, read_table
from snugfit.data.split import FoldRows, Split, Structure, Supply, clusterings, make_split
from snugfit.evidence.intervals import Sample
from snugfit.model.ensemble import Preprocessor, TargetScale
from snugfit.model.model import ArrayReader, TableReader
from snugfit.records import limits
from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import counted
from snugfit.records.objective import Objective, Scorer
from snugfit.records.summary import DataSummary, Notice
from snugfit.study import checks
from snugfit.study.options import Options, Sources
from snugfit.torch.optional import ModuleInfo
from snugfit.training.protocol import Examples, Fold

FOLDS = 5
_MOST_ROWS_FOR_FOLDS = {FOLDS: 20_000, 3: 60_000}
"""More rows validate well enough with fewer folds; beyond these there is one split."""


@dataclass(frozen=True, eq=False)
class RawData:
    """The main, validation and test rows as they were read, in one table."""

    table: Table
    supply: Supply
    rows: int
    """Of the main data."""
    digests: dict[str, str]
    """Of each column of the main rows, of each supplied file as a whole, and of the classes."""
    tensors: Any = None
    """A module's inputs when they are not a table. `table` then holds the labels alone."""
    sketches: Ints | None = None
    """`[rows, parts]`: checksums of `tensors`, which stand for columns in finding copies."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Every row of a study with its split, whatever kind of data it came from."""

    summary: DataSummary
    notices: list[Notice]
    split: Split
    reader: TableReader | ArrayReader
    inputs: Any
    """A table's features, or a module's own inputs. `inputs[rows]` takes some rows."""
    targets: Floats
    """Class indices or numbers; with `log_target`, their logarithms."""
    weights: Floats
    objective: Objective
    scorer: Scorer
    """The objective, unless the user gave a loss function."""
    module: ModuleInfo | None = None
    """`None` for the built-in network."""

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
        targets = frame[summary.target].to_numpy()
        objective = Objective.of(len(summary.classes), options.recipe_loss)
        return Dataset(
            summary=summary,
            notices=[],
            split=split,
            reader=reader,
            inputs=reader.features.matrix(frame) if isinstance(reader, TableReader) else tensors,
            targets=np.log(targets) if options.log_target else targets,
            weights=_weights(frame, options),
            objective=objective,
            scorer=objective,
        )

    def constant_guess(self, rows: Ints) -> Floats:
        """The best single prediction for these rows, `[1, classes or 1]`."""
        return self.scorer.constant_guess(self.targets[rows], self.weights[rows])

    def row_losses(self, predictions: Floats, rows: Ints) -> Floats:
        """Each row's loss. `predictions` has one for each of `rows`, or one for them all."""
        each = np.broadcast_to(predictions, (len(rows), predictions.shape[1]))
        return self.scorer.row_losses(each, self.targets[rows])

    def mean_loss(self, predictions: Floats, rows: Ints) -> float:
        return float(np.average(self.row_losses(predictions, rows), weights=self.weights[rows]))

    def sample(self, rows: Ints) -> Sample:
        """These rows with their weights and dependence, for intervals."""
        return Sample(self.weights[rows], clusterings(self.split.structure, rows))

    def target_scale(self, rows: Ints) -> TargetScale:
        usual = TargetScale.learn(self.objective, self.targets[rows], self.weights[rows])
        # A module learns a standardized target only if its last layer can undo that.
        if self.module is None or self.module.final_layer is not None:
            return usual
        if self.module.loss_name:  # Its outputs may be logarithms, so targets do not bound them.
            return TargetScale(low=-sys.float_info.max, high=sys.float_info.max)
        return replace(usual, centre=0.0, scale=1.0)

    def prepare(
        self, rows: FoldRows, encoding: Encoding = "plain", number: int = 0
    ) -> tuple[Preprocessor, Fold]:
        """What is learned from a fold's training rows, and the fold as a trainer takes it.

        Each `number` has its own seed, so that networks that are averaged differ.
        """
        encoder, scale = None, self.target_scale(rows.train)
        if isinstance(self.reader, TableReader):
            is_category = self.reader.features.is_category
            encoder = learn_encoder(self.inputs, is_category, rows.train, encoding)
        preprocessor = Preprocessor(encoder, scale)

        def examples(part: Ints) -> Examples:
            inputs, targets = preprocessor.encode(self.inputs[part]), self.targets[part]
            return Examples.weighted(inputs, scale.apply(targets), self.weights[part])

        validates = len(rows.validation) > 0
        return preprocessor, Fold(
            classes=self.objective.classes,
            train=examples(rows.train),
            validation=examples(rows.validation) if validates else None,
            seed=self.seed(number),
            panels=rows.panels if validates else None,
            units=(scale.centre, scale.scale),
        )

    def seed(self, number: int) -> int:
        return int(np.random.SeedSequence([self.split.summary.seed, number]).generate_state(1)[0])


def read_tables(sources: Sources, options: Options) -> RawData:
    """Read the main table, then any validation and test table in the same way."""
    table = read_table(sources.data, options.roles, options.reading)
    digests = {f"column {column.name}": _digest(column) for column in table.frame}
    parts = {"main": np.arange(table.frame.height)}
    for name, source in (("validation", sources.validation), ("test", sources.test)):
        if source is not None:
            more = read_like(source, table, options.roles, options.reading)
            parts[name] = table.frame.height + np.arange(more.frame.height)
            digests[name] = _digest(*more.frame)
            frame, notices = pl.concat([table.frame, more.frame]), table.notices + more.notices
            table = replace(table, frame=frame, target=more.target, notices=notices)
    digests["classes"] = _digest(pl.Series([repr(table.target.classes)]))
    weighs = _weights(table.frame, options) > 0
    checks.check_target(table, weighs, options)
    supply = Supply(**{name: rows[weighs[rows]] for name, rows in parts.items()})
    return RawData(table, supply, len(parts["main"]), digests)


def make_dataset(raw: RawData, options: Options, folds: int | None, sealed: Ints | None) -> Dataset:
    """Split the rows, then decide on the columns without looking at the test rows.

    Without `folds`, their number follows the rows. `sealed` are an earlier study's test rows.
    """
    table, target = raw.table, raw.table.target
    structure, copy_notices = _structure(raw, options)
    folds = folds or _default_folds(structure, raw.supply, options.test_fraction)
    split, split_notices = make_split(
        structure, raw.supply, options.test_fraction, folds, options.seed, sealed
    )
    notices, notes = [*table.notices, *copy_notices, *split_notices], []
    reader: TableReader | ArrayReader = ArrayReader()
    if raw.tensors is None:
        screening = screen(table.frame[np.sort(split.pool)], table.columns, options.roles)
        require_inputs(screening)
        inputs = sum(len(one.categories) or one.width for one in screening.features.inputs)
        limits.INPUT_CELLS.check(inputs * len(split.pool) * len(split.folds))
        reader = TableReader(screening.features, tuple(column.name for column in table.columns))
        notices, notes = notices + screening.notices, screening.notes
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
    targets = dataset.targets
    if isinstance(reader, TableReader):
        notices += checks.giveaways(reader.features, dataset.inputs, targets, split, summary)
    values = dataset.inputs if raw.sketches is None else raw.sketches
    notices += checks.shared_rows(values, targets, split)
    notices += checks.wild_targets(targets, split, summary)
    return replace(dataset, notices=notices + checks.too_few_rows(targets, split, summary))


def _weights(frame: pl.DataFrame, options: Options) -> Floats:
    name = options.roles.weight
    return frame[name].cast(pl.Float64).to_numpy() if name else np.ones(frame.height)


def _default_folds(structure: Structure, supply: Supply, test_fraction: float) -> int:
    rows = len(supply.main) * (1 - test_fraction)
    folds = next((count for count, most in _MOST_ROWS_FOR_FOLDS.items() if rows <= most), 1)
    units = len(np.unique(structure.units[supply.main])) * (1 - test_fraction)
    return max(1, min(folds, int(units / 2)))  # Panels need two units in a fold.


def _structure(raw: RawData, options: Options) -> tuple[Structure, list[Notice]]:
    """What the split must respect: classes, and the user's groups and times or else copies."""
    table, roles = raw.table, options.roles
    frame, target = table.frame, table.frame[table.target.name]
    structure = Structure(target.to_numpy().astype(np.int64) * bool(table.target.classes))
    if roles.time:
        column = next(column for column in table.columns if column.name == roles.time)
        structure = replace(structure, times=frame.select(as_number(column)).to_series().to_numpy())
    if roles.group:
        # A row whose group is blank belongs with no other.
        alone = pl.int_range(frame.height, 2 * frame.height, eager=True)
        groups = (frame[roles.group].rank("dense").cast(pl.Int64) - 1).fill_null(alone).to_numpy()
        structure = replace(structure, groups=groups)
    if roles.time or roles.group:
        return structure, []

    main = raw.supply.main.max() + 1
    if raw.sketches is None:
        used = screen(frame.head(main), table.columns, roles).features.inputs
        values = pl.DataFrame([*(frame[one.column.name] for one in used), target])
    else:
        values = pl.DataFrame(raw.sketches, orient="row").with_columns(target)
    if (copies := copy_groups(values.head(main), options.seed)) is None:
        return structure, []
    message = (
        f"Found {counted(len(copies) - len(np.unique(copies)), 'duplicate row')}. Copies of a row "
        "were kept together, since the same rows on both sides of a split flatter every score."
    )
    groups = np.concatenate([copies, np.arange(len(copies), frame.height)])
    return replace(structure, groups=groups), [Notice("duplicate-rows", message)]


def _digest(*columns: pl.Series) -> str:
    """Of the values themselves, since polars' own hashes change with its version."""
    digest = hashlib.sha256()
    for column in columns:
        if column.dtype == pl.String:
            digest.update(column.fill_null("\x01").str.join("\x00").item().encode())
        else:
            digest.update(column.to_physical().cast(pl.Float64).to_numpy().tobytes())
    return digest.hexdigest()[:16]
