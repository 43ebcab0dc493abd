"""The backend for a user's own PyTorch module. PyTorch loads only when a step needs it.

Data that is not a table sends its labels through the table reader, so that they mean what they do
in a table. That small table of labels is all that the study's folder keeps of such data.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from snugfit.data.npz import is_npz, read_array
from snugfit.data.read.schema import ReadOptions, Roles
from snugfit.data.split import FoldRows
from snugfit.model.evaluation.evaluator import with_sketches
from snugfit.model.model import Model, TableReader
from snugfit.model.module import FACTORY_NEEDED, scorer_for
from snugfit.records import settings
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.recipe import BUILT_IN_ONLY, Recipe
from snugfit.records.summary import DataSummary
from snugfit.study.dataset import Dataset, RawData, read_tables
from snugfit.study.options import Options, Sources
from snugfit.study.search.search import Search, base_recipe
from snugfit.study.search.tuning import ModulePolicy
from snugfit.study.store.folder import Folder, Plan
from snugfit.torch.optional import ModuleInfo
from snugfit.training.protocol import Job, Trainer

if TYPE_CHECKING:
    from snugfit.torch.data import Labelled

_POSITION = "row in the data"
"""The column that stands for the inputs in the table of labels."""
_EPOCHS = {"quick": 15, "normal": 30, "thorough": 60}
_LEAST_STEPS = {"quick": 300, "normal": 1_000, "thorough": 2_000}
_MOST_EPOCHS = 200
_LARGE, _FEWER_EPOCHS = 5_000_000, 5


@dataclass(eq=False)
class ModuleBackend:
    factory: Any
    """In a loaded study this is `None` unless it was given again, and so is `loss`."""
    loss: Any
    batch_size: int = 64
    """That of the user's DataLoader, if there is one."""
    default_folds: int | None = 1

    def read(self, sources: Sources, options: Options) -> RawData:
        _check_settings(options, self.loss)
        return (read_tables if sources.is_table else _read_tensors)(sources, options)

    def prepare(self, dataset: Dataset, options: Options) -> Dataset:
        from snugfit.torch.checks import inspect_module
        from snugfit.torch.devices import find_device

        split = dataset.split
        _, fold = dataset.prepare(split.folds[0])
        # The user's loss is checked on the targets that it will get, which are in the user's units.
        targets = dataset.targets[split.folds[0].train].astype(np.float32)
        fold = replace(fold, train=replace(fold.train, targets=targets))
        judged = {
            name: dataset.inputs[rows]
            for name, rows in (("validation", split.validation), ("test", split.test))
            if len(rows) and not isinstance(dataset.reader, TableReader)
        }
        device = find_device(options.device)
        keywords = settings.changed(Recipe(), self._keywords(options)).model
        info, notices = inspect_module(self.factory, self.loss, fold, judged, device, keywords)
        return self._with_module(replace(dataset, notices=dataset.notices + notices), info)

    def search(self, dataset: Dataset, options: Options) -> Search:
        assert dataset.module
        module, effort, rows = dataset.module, options.effort, dataset.split.summary.train_rows[0]
        usual = Recipe(lr=2e-3, schedule="cosine", warmup=0.05, batch_size=self.batch_size)
        # A module this large is nearly always pretrained, and then needs few epochs.
        less = _FEWER_EPOCHS if module.parameters > _LARGE else 1
        usual = replace(usual, epochs=math.ceil(_EPOCHS[effort] / less))
        steps, most = _LEAST_STEPS[effort] // less**2, _MOST_EPOCHS // less**2
        base = settings.changed(
            base_recipe(options, usual, rows, steps, most), self._keywords(options)
        )
        given = {"dropout": module.own_dropout} if module.own_dropout else {}
        if options.vary and "dropout" not in {*options.vary, *options.fixed}:
            base = settings.changed(base, given)
        if not module.has_dropout:
            base = base.without(["dropout"])
            # With nothing else to vary, the search refuses the empty comparison.
            others = {name: values for name, values in options.vary.items() if name != "dropout"}
            options = replace(options, vary=others or options.vary)
        can_smooth = dataset.task.loss == "cross-entropy" and self.loss is None
        for recipe in settings.grid(base, options.vary):
            _check_recipe(recipe, dataset, self.loss)
        policy = ModulePolicy(can_smooth, module.takes_floats)
        return Search(base, options, policy, dataset.split.in_time_order, module.has_dropout, given)

    def _keywords(self, options: Options) -> dict[str, Any]:
        """The factory's keywords in the base recipe: a varied one's default, or its first value."""
        from snugfit.torch.module import Architecture

        fixed = (settings.of(options.base) if options.base else {}) | options.set
        firsts = {name: values[0] for name, values in options.vary.items()}
        named = {n: value for n, value in (firsts | fixed).items() if settings.is_keyword(n)}
        return named | Architecture(self.factory).defaults(list(named), varied=options.vary)

    def trainer(
        self, dataset: Dataset, device: str, recipe: Recipe, rows: FoldRows, trainings: int
    ) -> Trainer:
        if self.factory is None:
            raise SnugfitError(FACTORY_NEEDED)
        from snugfit.torch.devices import find_device
        from snugfit.torch.module import Architecture
        from snugfit.torch.trainer import ModuleTrainer

        return ModuleTrainer(
            architecture=Architecture(self.factory),
            loss=self.loss,
            device=find_device(device),
            typical=Job((recipe,), dataset.prepare(rows)[1]),
            trainings=trainings,
        )

    def restore(self, folder: Folder, summary: DataSummary, model: Model) -> Dataset:
        assert model.module_info
        frame, plan, tensors = folder.table(), folder.plan(), None
        if not isinstance(model.reader, TableReader):
            tensors = _InputsElsewhere(plan, _positions(frame))
        dataset = Dataset.of(frame, summary, model.reader, folder.split(), plan.options, tensors)
        return self._with_module(dataset, model.module_info)

    def _with_module(self, dataset: Dataset, info: ModuleInfo) -> Dataset:
        """The dataset, judged by the user's loss if the study has one."""
        return replace(dataset, module=info, scorer=scorer_for(dataset.task, info, self.loss))


@dataclass(frozen=True, eq=False)
class _InputsElsewhere:
    """The inputs of a study that was opened again: its `.npz` files, read when rows are taken."""

    plan: Plan
    positions: Ints

    def __getitem__(self, rows: Ints) -> Any:
        return self._inputs[self.positions[rows]]

    @cached_property
    def _inputs(self) -> Any:
        if not self.plan.files:
            raise SnugfitError(
                "A refit needs the data, which was fingerprinted and not copied into the study. "
                "Make the same call to snugfit.fit, which reopens the study without training, "
                "and refit what it returns."
            )
        from snugfit.torch.data import Rows

        parts = _read_parts(Sources(**self.plan.files))
        for name, part in parts.items():
            if part.fingerprint != self.plan.digests[name]:
                raise SnugfitError(
                    f"A refit needs the data that the study was fitted on, and "
                    f"{self.plan.files[name]} has changed since. Restore it, or fit again."
                )
        return Rows.joined([part.rows for part in parts.values()])


def _read_tensors(sources: Sources, options: Options) -> RawData:
    """Read arrays, tensors, Datasets, DataLoaders or `.npz` files."""
    from snugfit.torch.data import Rows

    _check_no_columns(options)
    parts, pairs, start = _read_parts(sources), {}, 0
    for name, part in parts.items():
        pairs[name] = (pl.DataFrame({_POSITION: start + np.arange(len(part.rows))}), part.labels)
        start += len(part.rows)
    numbered = options.roles.task is None and _are_class_numbers(parts["data"].labels)
    task = "classification" if numbered else options.roles.task
    raw = read_tables(Sources(**pairs), replace(options, roles=replace(options.roles, task=task)))
    table = replace(raw.table, source=_describe(sources.data), reading="")
    if numbered:
        reason = "The labels are numbered from 0; --task regression overrides this."
        table = replace(table, target=replace(table.target, task_reason=reason))
    kept = _positions(table.frame)
    sketches = np.vstack([part.sketches for part in parts.values()])[kept]
    return replace(
        raw,
        table=with_sketches(table, sketches),
        digests=raw.digests | {name: part.fingerprint for name, part in parts.items()},
        tensors=Rows.joined([part.rows for part in parts.values()])[kept],
        sketches=sketches,
    )


def _read_parts(sources: Sources) -> dict[str, "Labelled"]:
    from snugfit.torch.data import labelled

    return {
        name: labelled(name, [read_array(part, key) for key in "Xy"] if is_npz(part) else part)
        for name, part in sources.parts.items()
    }


def _positions(labels: pl.DataFrame) -> Ints:
    """Where each labelled row lies in the data; rows without a label have been left out."""
    return labels[_POSITION].to_numpy().astype(np.int64)


def _are_class_numbers(labels: Any) -> bool:
    """PyTorch's convention, which holds for a hundred classes as it does for three."""
    distinct = np.unique(labels) if labels.dtype.kind in "iu" else labels[:0]
    return 0 < 2 * len(distinct) <= len(labels) and (distinct == np.arange(len(distinct))).all()


def _describe(data: Any) -> str:
    if is_npz(data):
        return Path(data).name
    return "arrays" if isinstance(data, tuple) else f"a {type(data).__name__}"


def _check_no_columns(options: Options) -> None:
    given = vars(options.roles) | vars(options.reading)
    usual = vars(Roles(options.roles.target, options.roles.task)) | vars(ReadOptions())
    if named := [name for name in given if given[name] != usual[name]]:
        raise SnugfitError(
            f"{listing(named)} is for a table's columns, and this data has none. Leave it out; "
            "to split by group or time, pass your own validation and test data."
        )


def _check_recipe(recipe: Recipe, dataset: Dataset, loss: object) -> None:
    assert dataset.module
    dataset.task.under(recipe)
    if recipe.label_smoothing and loss is not None:
        raise SnugfitError(
            "label_smoothing changes the usual loss, and this study has one of your own. Drop one."
        )
    if recipe.mixup and not dataset.module.takes_floats:
        raise SnugfitError(
            "mixup blends the inputs of two rows, and these are not floats, as tokens are not. "
            "Leave it out."
        )


def _check_settings(options: Options, loss: object) -> None:
    if idle := {*BUILT_IN_ONLY} & {*options.set, *options.vary}:
        raise SnugfitError(
            f"{listing(sorted(idle))} describes the built-in network, and would change nothing in "
            "your module. Leave it out, and make that change in the module."
        )
    optimizers = [options.set.get("optimizer", options.base and options.base.optimizer)]
    if "muon" in options.vary.get("optimizer", optimizers):
        raise SnugfitError(
            "optimizer=muon acts on the matrices between hidden layers, and snugfit cannot tell "
            "which those are in your module. Use adam or sgd."
        )
    if loss is not None and (isinstance(loss, type) or not callable(loss)):
        raise SnugfitError(
            f"loss must be a function of (outputs, targets), like nn.MSELoss(); got {loss!r}."
        )
    if loss is not None and options.judged_by.loss:
        raise SnugfitError("There is a loss in the recipe, and a loss function too. Drop one.")
