"""What a study needs from the kind of network that it trains, and the built-in network's side."""

import math
from dataclasses import replace
from typing import Protocol

import numpy as np

from snugfit.data.split import FoldRows
from snugfit.model.model import Model, TableReader
from snugfit.records import limits, settings
from snugfit.records.recipe import Recipe
from snugfit.records.summary import DataSummary
from snugfit.study.dataset import Dataset, RawData, read_tables
from snugfit.study.folder import Folder
from snugfit.study.options import Options, Sources
from snugfit.study.race import LONGER, TablePolicy
from snugfit.study.search import Search, base_recipe
from snugfit.torch.optional import require_torch
from snugfit.training.protocol import Trainer

_EPOCHS = {"quick": 24, "normal": 48, "thorough": 96}
_LEAST_STEPS = {"quick": 400, "normal": 1_000, "thorough": 2_000}


class Backend(Protocol):
    """Implemented by `BuiltInBackend` below, and by `modules.ModuleBackend`."""

    default_folds: int | None
    """`None` lets their number follow the rows."""

    def read(self, sources: Sources, options: Options) -> RawData: ...

    def prepare(self, dataset: Dataset, options: Options) -> Dataset:
        """Check the network against the data, and add what a study must know about it."""

    def search(self, dataset: Dataset, options: Options) -> Search:
        """The search, with this kind of network's default recipe and policy."""

    def trainer(
        self, dataset: Dataset, device: str, recipe: Recipe, rows: FoldRows, trainings: int
    ) -> Trainer:
        """The last three arguments describe the work to come, for an estimate of its time."""

    def restore(self, folder: Folder, summary: DataSummary, model: Model) -> Dataset:
        """The dataset of the study in a folder."""


class BuiltInBackend:
    default_folds: int | None = None

    def read(self, sources: Sources, options: Options) -> RawData:
        sources.check_suits_built_in_network()
        return read_tables(sources, options)

    def prepare(self, dataset: Dataset, options: Options) -> Dataset:
        return dataset

    def search(self, dataset: Dataset, options: Options) -> Search:
        rows = max(dataset.split.summary.train_rows)
        usual = Recipe(
            hidden=(64, 64),
            start="constant",
            input_scale=8,
            betas=(0.9, 0.95),
            lr=0.01,
            schedule="cosine",
            warmup=0.05,
            # About 64 to 128 steps an epoch, within the batch sizes that train well and fast.
            batch_size=int(np.clip(2 ** math.floor(math.log2(rows / 64)), 64, 512)),
            epochs=_EPOCHS[options.effort],
        )
        base = base_recipe(options, usual, rows, _LEAST_STEPS[options.effort])
        if not options.vary and "epochs" not in options.fixed:
            base = replace(base, epochs=math.ceil(base.epochs / LONGER))
        for recipe in settings.grid(base, options.vary):
            recipe.check_suits_built_in_network()
            recipe.objective(dataset.objective.classes)
        shapes = options.vary.get("hidden", [base.hidden])
        sizes = dataset.inputs.values.shape[1], dataset.objective.outputs
        for hidden in shapes:
            limits.WEIGHTS.check(replace(base, hidden=hidden).penalized_values(*sizes))
        return Search(base, options, TablePolicy(), has_dropout=any(shapes))

    def trainer(
        self, dataset: Dataset, device: str, recipe: Recipe, rows: FoldRows, trainings: int
    ) -> Trainer:
        # Trainers load here, so that opening or testing a study needs neither numba nor PyTorch.
        if device == "cpu":
            from snugfit.training.compiled.trainer import CompiledTrainer

            return CompiledTrainer()
        require_torch(f"--device {device}")
        from snugfit.torch.devices import find_device
        from snugfit.torch.trainer import NetworkTrainer

        return NetworkTrainer(find_device(device))

    def restore(self, folder: Folder, summary: DataSummary, model: Model) -> Dataset:
        assert isinstance(model.reader, TableReader)
        options = folder.plan().options
        return Dataset.of(folder.table(), summary, model.reader, folder.split(), options)
