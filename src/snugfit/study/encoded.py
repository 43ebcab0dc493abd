"""`snugfit.encode`: a study's folds as plain arrays, for training with another library."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from snugfit.data.encoding import Encoding
from snugfit.data.read.schema import ReadOptions, Roles
from snugfit.model.member import Preprocessor
from snugfit.model.model import TableReader
from snugfit.records import rules
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError, suggestion
from snugfit.report.progress import Progress
from snugfit.study.dataset import Dataset, RawData, make_dataset, read_tables
from snugfit.study.options import DATA_OPTIONS, Options, Sources, Work
from snugfit.study.runner import open_runner
from snugfit.study.search.dates import date_choices, settle_dates
from snugfit.training.protocol import Examples

Arrays = tuple[Floats, Floats, Floats]


@dataclass(frozen=True, eq=False)
class EncodedFold:
    """`train` and `validation` are `(X, y, weights)`. `y` is a class index, or a number that
    `y * scale + centre` puts back in the target's units.
    """

    train: Arrays
    validation: Arrays
    centre: float
    scale: float
    _reader: TableReader = field(repr=False)
    _preprocessor: Preprocessor = field(repr=False)

    def transform(self, rows: Any) -> Floats:
        """New rows as `X`."""
        parts = self._reader.inputs(rows, lambda _: None)
        return np.vstack([np.asarray(self._preprocessor.encode(part)) for part in parts])


def encode(
    data: Any, target: str | None = None, *, inputs: Encoding = "plain", **options: Any
) -> list[EncodedFold]:
    """The folds that `fit` would train on, without its test rows. `inputs` is a run's `encoding`.

    The other options are those of `fit` that decide how rows are read and split, and `set`.
    """
    if unknown := [name for name in options if name not in DATA_OPTIONS]:
        raise SnugfitError(f"encode has no {unknown[0]!r}. {suggestion(unknown[0], DATA_OPTIONS)}")

    def taken(kind: Any) -> dict[str, Any]:
        return {one.name: options[one.name] for one in fields(kind) if one.name in options}

    sources = Sources(data, **taken(Sources))
    roles = Roles(sources.target_name(target), **taken(Roles))
    asked = Options(roles=roles, reading=ReadOptions(**taken(ReadOptions)), **taken(Options))
    dataset = _as_fit_has_it(read_tables(sources, asked), asked)
    assert isinstance(dataset.reader, TableReader)
    folds = []
    for rows in dataset.split.folds:
        preprocessor, fold = dataset.prepare(rows, rules.check("inputs", inputs, Encoding))
        parts = _arrays(fold.train), _arrays(fold.validation)
        folds.append(EncodedFold(*parts, *fold.units, dataset.reader, preprocessor))
    return folds


def _as_fit_has_it(raw: RawData, options: Options) -> Dataset:
    dataset = make_dataset(raw, options, options.folds, None)
    if not date_choices(dataset):  # Then the training engine need not be loaded.
        return dataset
    from snugfit.training.compiled.trainer import CompiledTrainer

    with open_runner(dataset, CompiledTrainer(), Work(), Progress(shown=False)) as runner:
        return settle_dates(runner, raw.table.frame, options).dataset


def _arrays(examples: Examples | None) -> Arrays:
    assert examples
    return np.asarray(examples.inputs), examples.targets, examples.weights
