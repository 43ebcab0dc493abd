"""What a study needs from the kind of network that it trains, and the built-in network's side."""

import math
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from snugfit.data.encoding import Encoding, extra_inputs
from snugfit.data.split import FoldRows
from snugfit.model.model import Model, TableReader
from snugfit.records import limits, settings
from snugfit.records.errors import counted
from snugfit.records.recipe import Recipe
from snugfit.records.summary import DataSummary
from snugfit.study.dataset import Dataset, RawData, read_tables
from snugfit.study.folder import Folder
from snugfit.study.options import Effort, Options, Sources
from snugfit.study.runner import Runner, Trial
from snugfit.study.search import STEP, Search, base_recipe, ranked
from snugfit.study.sweeps import count_trainings, run_sweeps
from snugfit.torch.optional import require_torch
from snugfit.training.protocol import Trainer

_EPOCHS = {"quick": 24, "normal": 48, "thorough": 96}
_LEAST_STEPS = {"quick": 400, "normal": 1_000, "thorough": 2_000}
_MOVES = {"quick": 0, "normal": 2, "thorough": 6}
_RIDGE_ROWS = 3.0
"""The ridge penalty is this over the number of rows: a fixed prior, which more data outweighs."""
_FIRST_ROUND = 0.4
"""The share of the folds after which recipes that are clearly behind are dropped."""
_MOST_CELLS = 100_000_000
"""What another encoding of all folds' training rows may take: 400 MB."""

# Changes to the base recipe, picked one after another for what each added to a blend on 26 public
# tables. So each covers a kind of table that the others do not.
_VARIANTS: list[tuple[Encoding, dict[str, Any]]] = [
    # Steps and thresholds, with little noise.
    ("bins", {"activation": "silu", "weight_decay": 0.01, "input_l1": 3e-4}),
    # Columns that nearly repeat each other.
    ("whitened", {"weight_decay": 0.15, "input_l1": 4e-3}),
    # A few columns that matter among many that do not.
    ("plain", {"weight_decay": 0.05, "input_l1": 4e-3}),
    ("bins", {"activation": "silu", "lr": 0.02, "weight_decay": 0.15, "input_l1": 4e-3}),
    # Many columns that each matter a little.
    ("bins", {"weight_decay": 0.05, "dropout": 0.4}),
    # Smooth and precise.
    ("whitened", {"activation": "silu", "weight_decay": 0.03, "input_l1": 1e-3}),
    ("bins", {"weight_decay": 0.05, "dropout": 0.1}),
    ("bins", {"weight_decay": 0.05, "dropout": 0.1, "input_l1": 4e-3}),
    ("plain", {"activation": "silu", "weight_decay": 0.05, "dropout": 0.1}),
    ("whitened", {"weight_decay": 0.15, "dropout": 0.4, "input_l1": 4e-3}),
]
_VARIANT_COUNTS: dict[Effort, int] = {"quick": 2, "normal": 6, "thorough": 10}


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


class TablePolicy:
    """Runs are cheap: the regularizers one by one, other recipes, then moves from the best."""

    blends = True

    def trainings(self, search: Search) -> int:
        return count_trainings(search) + 2 + _VARIANT_COUNTS[search.effort] + _MOVES[search.effort]

    def explore(self, search: Search, runner: Runner) -> None:
        ridge = float(f"{_RIDGE_ROWS / max(runner.dataset.split.summary.train_rows):.2g}")
        linear = [  # One shrinks every weight, and one turns inputs off.
            search.candidate({"hidden": (), **changes})
            for changes in ({"input_scale": 0, "l2": ridge}, {"l2": 1e-3, "input_l1": 3e-3})
            if "hidden" not in search.fixed
        ]
        run_sweeps(search, runner)
        runner.train(search.twins(*linear), "Linear models", runner.experiment_folds)
        _race_variants(search, runner)
        search.finish_best(runner)
        for _ in range(_MOVES[search.effort]):
            _move_best(search, runner, ranked(runner.contenders()))


def _race_variants(search: Search, runner: Runner) -> None:
    """Try the other recipes on the first folds, and finish those that are not clearly behind."""
    variants = _VARIANTS[: _VARIANT_COUNTS[search.effort]]
    encodings = dict.fromkeys(encoding for encoding, _ in variants)
    unsuited = [encoding for encoding in encodings if not _suits(encoding, runner)]
    search.steps += [
        f"The {encoding} encoding was skipped: too few numbers, or too large a table."
        for encoding in unsuited
    ]
    entrants = dict.fromkeys(
        search.candidate(changes, "plain" if encoding in unsuited else encoding)
        for encoding, changes in variants
    )
    folds = math.ceil(_FIRST_ROUND * runner.folds)
    runner.train(search.twins(*entrants), "Other recipes", folds)
    ahead = [one for one in entrants if not search.is_behind(runner, one, folds)]
    runner.train(search.twins(*ahead), "The rest of the folds")
    step = f"Besides the regularizers, {counted(len(entrants), 'other recipe')} ran"
    if folds < runner.folds and (dropped := len(entrants) - len(ahead)):
        step += f"; {dropped} fell clearly behind after {counted(folds, 'fold')} and stopped"
    search.steps.append(f"{step}.")


def _move_best(search: Search, runner: Runner, best_first: list[Trial]) -> None:
    """One step, as its diagnosis points, from the best trial whose step is still untried."""
    for trial in best_first:
        # Early stopping hides overfitting, so the twin that trained to the end is diagnosed.
        whole = runner.trial(search.twins(trial.candidate)[0])
        if moved := search.moved(runner, whole, STEP if whole.overfits else 1 / STEP):
            runner.train(search.twins(moved), "Moving the strengths")
            changes = settings.differences(moved.recipe, whole.candidate.recipe)
            search.steps.append(
                f"The verdict on [{search.name(whole.candidate)}] was "
                f"{whole.diagnosis.verdict}, so it was tried at {settings.spell_all(changes)}."
            )
            return


def _suits(encoding: Encoding, runner: Runner) -> bool:
    if encoding == "plain":
        return True
    plain, fold = runner.prepared(0, "plain")
    assert plain.encoder is not None
    extra = extra_inputs(encoding, len(plain.encoder.numbers))
    rows, inputs = sum(runner.dataset.split.summary.train_rows), fold.train.inputs.shape[1]
    return extra is not None and rows * (inputs + extra) <= _MOST_CELLS
