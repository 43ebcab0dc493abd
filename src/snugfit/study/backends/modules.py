"""The backend for a user's own PyTorch module. PyTorch loads only when a step needs it.

Data that is not a table sends its labels through the table reader, so that they mean what they do
in a table. That small table of labels is all that the study's folder keeps of such data.
"""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from snugfit.data.folds import FoldRows
from snugfit.data.npz import is_npz, read_array
from snugfit.data.read.schema import ReadOptions, Roles
from snugfit.model.arrays import ArrayModel
from snugfit.model.evaluation.evaluator import with_sketches
from snugfit.model.member import EnsembleMember
from snugfit.model.model import Model, TableReader
from snugfit.model.module import FACTORY_NEEDED, scorer_for
from snugfit.records import settings
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.recipe import BUILT_IN_ONLY, Recipe
from snugfit.records.summary import DataSummary
from snugfit.study.backends.arrays import ArrayDataset, bringing_targets, described
from snugfit.study.dataset import Dataset, RawData, read_tables
from snugfit.study.options import Options, Sources
from snugfit.study.search.search import Search, base_recipe
from snugfit.study.search.tuning import ModulePolicy
from snugfit.study.store.folder import Folder, Plan
from snugfit.study.structure import Sketches
from snugfit.torch.optional import ModuleInfo
from snugfit.training.protocol import Fold, Job, Trainer

if TYPE_CHECKING:
    from snugfit.torch.labels import Labelled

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
        if sources.is_table:
            return read_tables(sources, options)
        return _read_tensors(sources, options, has_own_loss=self.loss is not None)

    def prepare(self, dataset: Dataset, options: Options) -> Dataset:
        from snugfit.torch.checks import inspect_module
        from snugfit.torch.data import Rows
        from snugfit.torch.devices import find_device
        from snugfit.torch.labels import has_array_targets
        from snugfit.torch.matching import array_task
        from snugfit.torch.module import Architecture, Mismatch

        split, device = dataset.split, find_device(options.device)
        preprocessor, fold = dataset.prepare(split.folds[0])
        # The user's loss is checked on the targets that it will get, which are in the user's units.
        targets = dataset.targets[split.folds[0].train].astype(np.float32)
        fold = replace(fold, train=replace(fold.train, targets=targets))
        judged = {
            name: dataset.inputs[rows]
            for name, rows in (("validation", split.validation), ("test", split.test))
            if len(rows) and not dataset.features
        }
        keywords = settings.changed(Recipe(), self._keywords(options)).model

        def inspected(fold: Fold, is_one_hot: bool = False) -> Dataset:
            info, notices, fitted = inspect_module(
                self.factory, self.loss, fold, judged, device, keywords
            )
            found = replace(dataset, notices=dataset.notices + notices)
            member = EnsembleMember(preprocessor, fitted.recipe, fitted, 1.0)
            return self._with_module(found, replace(info, is_one_hot=is_one_hot), member)

        has_arrays = has_array_targets(Rows.of(fold.train.inputs))
        if dataset.summary.classes or not has_arrays:
            try:
                return inspected(fold, is_one_hot=has_arrays)
            except Mismatch:
                # Under the user's own loss, the outputs for one label may be anything.
                if self.loss is None or (dataset.features and dataset.summary.classes):
                    raise
        _check_suits_arrays(options)
        fold = replace(fold, train=bringing_targets(fold.train))
        task = array_task(
            lambda fold: Architecture(self.factory).start(fold, device, keywords)[0],
            fold,
            [fold.train.inputs, *judged.values()],
            self.loss,
            options.roles.task,
            options.judged_by,
            evaluated_rows=4 * self._batch_size(options),
        )
        dataset = described(dataset, task) if has_arrays else dataset
        return inspected(replace(fold, task=task))

    def _batch_size(self, options: Options) -> int:
        usual = options.base.batch_size if options.base else None
        return int(options.set.get("batch_size") or usual or self.batch_size)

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
        policy = ModulePolicy(can_smooth, module.can_mix)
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
        return self._with_module(dataset, model.module_info, model.ensemble.members[0])

    def _with_module(self, dataset: Dataset, info: ModuleInfo, member: EnsembleMember) -> Dataset:
        """The dataset with the module's task, judged by the user's loss if the study has one."""
        task = info.task(dataset.task)
        dataset = replace(dataset, module=info, task=task, scorer=scorer_for(task, info, self.loss))
        if info.arrays is None:
            return dataset
        own = {field.name: getattr(dataset, field.name) for field in fields(dataset) if field.init}
        return ArrayDataset(**own, like=ArrayModel(info.arrays, [member], self.loss))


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


def _read_tensors(sources: Sources, options: Options, has_own_loss: bool) -> RawData:
    """Read arrays, tensors, Datasets, DataLoaders or `.npz` files."""
    from snugfit.torch.data import Rows

    _check_no_columns(options)
    parts, pairs, start = _read_parts(sources), {}, 0
    asked, has_arrays = options.roles.task, parts["data"].targets.ndim > 1
    if any((part.targets.ndim > 1) != has_arrays for part in parts.values()):
        raise SnugfitError(
            "The targets of validation= and test= must be like those of the data, and only some "
            "are arrays. Give them all in one form."
        )
    is_one_hot = not has_own_loss and asked != "regression" and _are_one_hot(list(parts.values()))
    for name, part in parts.items():
        places = pl.DataFrame({_POSITION: start + np.arange(len(part.rows))})
        pairs[name] = places, part.labels(as_classes=is_one_hot)
        start += len(part.rows)
    numbered = asked is None and _are_class_numbers(pairs["data"][1])
    task = "classification" if numbered or is_one_hot else asked
    if has_arrays and not is_one_hot:
        _check_suits_arrays(options)
        task = "regression"
    raw = read_tables(Sources(**pairs), replace(options, roles=replace(options.roles, task=task)))
    table = replace(raw.table, source=_describe(sources.data), reading="")
    if numbered:
        reason = "The labels are numbered from 0; --task regression overrides this."
        table = replace(table, target=replace(table.target, task_reason=reason))
    kept = _positions(table.frame)
    sketches = np.vstack([part.sketches for part in parts.values()])[kept]
    goals = None
    if has_arrays and not is_one_hot:
        goals = np.vstack([part.targets for part in parts.values()])[kept]
    return replace(
        raw,
        table=with_sketches(table, sketches),
        digests=raw.digests | {name: part.fingerprint for name, part in parts.items()},
        tensors=Rows.joined([part.rows for part in parts.values()])[kept],
        sketches=Sketches(sketches, goals),
    )


def _read_parts(sources: Sources) -> dict[str, "Labelled"]:
    from snugfit.torch.labels import labelled

    return {
        name: labelled(name, [read_array(part, key) for key in "Xy"] if is_npz(part) else part)
        for name, part in sources.parts.items()
    }


def _positions(labels: pl.DataFrame) -> Ints:
    """Where each labelled row lies in the data; rows without a label have been left out."""
    return labels[_POSITION].to_numpy().astype(np.int64)


def _are_one_hot(parts: list["Labelled"]) -> bool:
    """Whether they are, and the main data has every class, as the table of labels needs."""
    if any(part.hot_places is None for part in parts):
        return False
    return len(np.unique(parts[0].labels(as_classes=True))) == parts[0].hot_columns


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
            "group= and time= take a value for each row."
        )


def _check_suits_arrays(options: Options) -> None:
    if given := [name for name in ("log_target", "balance", "cost") if getattr(options, name)]:
        raise SnugfitError(
            f"{given[0]} is for one class or number in each row, and here the targets or the "
            "outputs are arrays. Leave it out; a loss of your own can do its work."
        )


def _check_recipe(recipe: Recipe, dataset: Dataset, loss: object) -> None:
    assert dataset.module
    dataset.task.under(recipe)
    if recipe.label_smoothing and loss is not None:
        raise SnugfitError(
            "label_smoothing changes the usual loss, and this study has one of your own. Drop one."
        )
    if recipe.mixup and not dataset.module.can_mix:
        raise SnugfitError(
            "mixup blends the inputs of two rows, which needs floats, as tokens are not, and "
            "a module that does not see the targets. Leave it out."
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
