"""The backend for snugfit's own network, which learns from tables."""

import math
import re
from dataclasses import replace

import numpy as np

from snugfit.data.folds import FoldRows
from snugfit.model.model import Model, TableReader
from snugfit.records import limits, settings
from snugfit.records.recipe import Recipe
from snugfit.records.summary import DataSummary
from snugfit.study.dataset import Dataset, RawData, read_tables
from snugfit.study.options import Options, Sources
from snugfit.study.search.race import LONGER, TablePolicy
from snugfit.study.search.search import Search, base_recipe
from snugfit.study.store.folder import Folder
from snugfit.torch.optional import require_torch
from snugfit.training.protocol import Trainer

_EPOCHS = {"quick": 24, "normal": 48, "thorough": 96}
_LEAST_STEPS = {"quick": 400, "normal": 1_000, "thorough": 2_000}
_A_CPU = re.compile(r"cpu:\d+")


class BuiltInBackend:
    default_folds: int | None = None
    loss: object = None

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
            dataset.task.under(recipe)
        shapes = options.vary.get("hidden", [base.hidden])
        sizes = dataset.inputs.values.shape[1], dataset.task.outputs
        for hidden in shapes:
            limits.WEIGHTS.check(replace(base, hidden=hidden).penalized_values(*sizes))
        # The search for known keys only seeks a model, and needs no experiment.
        has_key = bool(dataset.features and dataset.features.keys)
        return Search(
            base,
            options,
            TablePolicy(sweeps=dataset.known is not None or not has_key),
            dataset.split.in_time_order,
            has_dropout=any(shapes),
        )

    def trainer(
        self, dataset: Dataset, device: str, recipe: Recipe, rows: FoldRows, trainings: int
    ) -> Trainer:
        # Trainers load here, so that opening or testing a study needs neither numba nor PyTorch.
        from snugfit.training.compiled.trainer import CompiledTrainer
        from snugfit.training.offload import OffloadingTrainer

        if device == "cpu":
            return CompiledTrainer()
        if _A_CPU.fullmatch(device):
            return OffloadingTrainer(device, None)
        require_torch(f"--device {device}")
        from snugfit.torch.devices import find_device
        from snugfit.torch.trainer import NetworkTrainer

        return OffloadingTrainer(device, NetworkTrainer(find_device(device)))

    def restore(self, folder: Folder, summary: DataSummary, model: Model) -> Dataset:
        assert isinstance(model.reader, TableReader)
        options = folder.plan().options
        return Dataset.of(folder.table(), summary, model.reader, folder.split(), options)
