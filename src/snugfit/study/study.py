"""A finished study: its summary, its model, and the test and refit that may follow."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from snugfit.data.split import FoldRows
from snugfit.model.file import load_model
from snugfit.model.model import Model
from snugfit.model.module import FACTORY_NEEDED
from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import BUILT_IN_ONLY
from snugfit.records.storage import plain_data
from snugfit.records.summary import Summary, TestResult
from snugfit.report.pages import notebook_view
from snugfit.report.progress import Progress
from snugfit.study.backends.built_in import BuiltInBackend
from snugfit.study.backends.modules import ModuleBackend
from snugfit.study.backends.protocol import Backend
from snugfit.study.choice import retrain
from snugfit.study.dataset import Dataset
from snugfit.study.findings.scores import score_test
from snugfit.study.options import Work
from snugfit.study.runner import open_runner
from snugfit.study.store.folder import PLAN, SUMMARY, Folder, Plan
from snugfit.study.store.resume import begin
from snugfit.study.trials import Candidate
from snugfit.torch.optional import import_named


@dataclass(frozen=True, eq=False)
class Unsaved:
    """What a folder would hold besides a study's summary, model and split."""

    plan: Plan
    table: pl.DataFrame
    out_of_fold: pl.DataFrame


class Study:
    """What `snugfit.fit` and `snugfit.load` return.

    `model` predicts; after a refit it is the refitted one, and `tested_model` the one before.
    `record` is the summary as typed, frozen values.
    """

    def __init__(
        self,
        record: Summary,
        model: Model,
        backend: Backend,
        device: str,
        dataset: Dataset | None,
        store: Folder | Unsaved | None,
    ) -> None:
        """Without `dataset`, the rows are read from the folder when they are needed."""
        self.record, self.tested_model, self.model = record, model, model
        self._backend, self._device, self._dataset = backend, device, dataset
        self._folder = store if isinstance(store, Folder) else None
        self._unsaved = store if isinstance(store, Unsaved) else None

    def summary(self) -> dict[str, Any]:
        """Plain data, the same as `--json` prints."""
        summary = plain_data(self.record)
        if self.record.network == "module":
            holders = [summary["chosen"], *summary["runs"]]
            for recipe in (summary["base"], *(one["recipe"] for one in holders)):
                for name in BUILT_IN_ONLY:
                    del recipe[name]
        return summary

    def test(self) -> dict[str, Any]:
        """Score the sealed test rows. Later calls give the stored result."""
        if self.record.test is None:
            if not self.record.split.test_rows:
                raise SnugfitError(
                    "This study sealed no test rows. Fit again with --test-fraction or --test."
                )
            with self._changing():
                self.record = replace(self.record, test=self.record.test or self._score_test())
        return plain_data(self.record.test)

    def refit(self, *, jobs: int | None = None, device: Any = None, progress: bool = True) -> Model:
        """Train the same choice on all rows, the test rows too. The tested model is kept."""
        if self.record.refit:
            return self.model
        with self._changing():
            if self.record.split.test_rows and self.record.test is None:
                raise SnugfitError(
                    "A refit trains on the test rows, and these are still sealed. Run test first."
                )
            dataset, parts, chosen = self._rows(), _chosen_parts(self.record), self.record.chosen
            rows = np.flatnonzero(dataset.weights > 0)
            copies = chosen.networks // max(len(parts), 1)
            typical = replace(chosen.recipe, epochs=chosen.epochs), FoldRows.all_training(rows)
            trainer = self._backend.trainer(dataset, str(device or self._device), *typical, copies)
            with open_runner(dataset, trainer, Work(jobs=jobs), Progress(progress)) as runner:
                ensemble = retrain(runner, parts, rows, copies)
            self.model = replace(self.tested_model, ensemble=ensemble)
            self.record = replace(self.record, refit=True)
            if self._folder:
                self._folder.save_model(self.model, refit=True)
        return self.model

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Keep the study in a new or empty folder, as `fit(out=folder)` would have."""
        place, unsaved = Folder.for_writing(Path(folder)), self._unsaved
        if self._folder and place.path.resolve() == self._folder.path.resolve():
            return
        if self._folder is None:
            dataset = self._rows()
        with place.locked():
            if place.has(PLAN):
                raise SnugfitError(f"{folder} already holds a study. Choose a new or empty folder.")
            record = replace(self.record, folder=str(folder))
            if self._folder:
                place.copy_from(self._folder)
                record = replace(self._folder.summary(), folder=str(folder))
                place.save_summary(record)
            else:
                assert unsaved
                begin(place, unsaved.plan, unsaved.table, dataset.split)
                if record.refit:
                    place.save_model(self.model, refit=True)
                place.finish(record, self.tested_model, unsaved.out_of_fold, dataset.sealed_inputs)
        self.record = replace(record, refit=self.record.refit)
        self._folder, self._unsaved = place, None

    def forget_rows(self) -> None:
        """Let go of the data, so that a pickle of the study holds the summary and model alone."""
        self._dataset = self._unsaved = None

    def _score_test(self) -> TestResult:
        dataset, model, folder = self._rows(), self.tested_model, self._folder
        if folder and dataset.module:
            predictions = folder.sealed_predictions()
        else:
            predictions = model.ensemble.predictions(dataset.inputs[dataset.split.test])
        result = score_test(dataset, model, predictions)
        if folder is None:
            return result
        return replace(
            result, opened_before=folder.was_tested_before(), seal_broken=folder.had_seal_broken()
        )

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Hold the folder, start from what it holds now, and store the changed summary."""
        if self._folder is None:
            yield
            return
        with self._folder.locked():
            stored = self._folder.summary() if self._folder.has(SUMMARY) else None
            if stored is None or _before_test(stored) != _before_test(self.record):
                raise SnugfitError(
                    f"{self._folder.path} now holds another study than this one. Load it again."
                )
            self.record = replace(self.record, test=stored.test)
            yield
            self._folder.save_summary(replace(self.record, refit=self.record.refit or stored.refit))

    def _rows(self) -> Dataset:
        if self._dataset:
            return self._dataset
        if self._folder is None:
            raise SnugfitError(
                "This study keeps no rows, so it cannot be saved or trained again. Fit anew."
            )
        return self._backend.restore(self._folder, self.record.data, self.tested_model)

    def _repr_html_(self) -> str:
        return notebook_view(self.record)

    def __repr__(self) -> str:
        return f"<snugfit study of {self.record.data.target!r}, chose {self.record.chosen.name}>"


def load(path: str | os.PathLike[str], model: Any = None, loss: Any = None) -> Study | Model:
    """The study in a folder, or the model in a model file. Opening either runs no code.

    For that reason, a study of your own module needs `model` again, and `loss` to test or refit.
    """
    place = Path(path)
    found: Study | Model
    if place.is_file():
        found = predictor = load_model(place, import_named("model", model))
    else:
        found = study = load_study(place, model, loss)
        predictor = study.model
    if model is None and predictor.module_info:
        raise SnugfitError(FACTORY_NEEDED)
    return found


def load_study(
    path: Path, model: Any = None, loss: Any = None, dataset: Dataset | None = None
) -> Study:
    """The study in a folder. A module's can be tested without `model`, but cannot predict."""
    folder = Folder.finished(path)
    factory, function = import_named("model", model), import_named("loss", loss)
    summary, tested = replace(folder.summary(), folder=str(path)), folder.model(factory)
    backend = ModuleBackend(factory, function) if tested.module_info else BuiltInBackend()
    study = Study(summary, tested, backend, folder.plan().options.device, dataset, folder)
    if summary.refit:
        study.model = folder.model(factory, refit=True)
    return study


def _chosen_parts(summary: Summary) -> list[tuple[Candidate, float, int]]:
    """Each network recipe in the chosen blend, with its share and the epoch that it kept."""
    runs = {run.name: run for run in summary.runs}
    return [
        (
            msgspec.convert(run, Candidate, from_attributes=True),
            member.share,
            run.recipe.kept_epoch(run.best_epoch, run.stopped_epoch),
        )
        for member in summary.chosen.members
        if (run := runs.get(member.run))
    ]


def _before_test(summary: Summary) -> bytes:
    """All that a study had found before its test."""
    return msgspec.json.encode(replace(summary, test=None, refit=False, folder=None))
