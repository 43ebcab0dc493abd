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

from snugfit.data.folds import FoldRows
from snugfit.data.forks import require_polars
from snugfit.data.read.schema import ReadOptions
from snugfit.model.file import load_model, save_model
from snugfit.model.model import Model
from snugfit.model.module import FACTORY_NEEDED
from snugfit.records.errors import SnugfitError, warn
from snugfit.records.evaluation import Comparison, Evaluation
from snugfit.records.recipe import BUILT_IN_ONLY
from snugfit.records.storage import plain_data
from snugfit.records.summary import Part, Summary, TestResult
from snugfit.report.pages import notebook_view
from snugfit.report.progress import Progress
from snugfit.study.afterwards.comparison import Attempt, compare_attempts
from snugfit.study.afterwards.new_rows import TestRows, after_test, evaluate_apart, reference_of
from snugfit.study.backends.built_in import BuiltInBackend
from snugfit.study.backends.modules import ModuleBackend
from snugfit.study.backends.protocol import Backend
from snugfit.study.dataset import Dataset
from snugfit.study.findings.scores import score_test
from snugfit.study.options import Work
from snugfit.study.retraining import refitted
from snugfit.study.runner import open_runner
from snugfit.study.store.folder import MODEL, PLAN, REFIT_MODEL, REPORT, SUMMARY, Folder, Plan
from snugfit.study.store.resume import begin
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
        if self.record.test is None or (self._folder and not self._folder.has(REPORT)):
            if not self.record.split.test_rows:
                raise SnugfitError(
                    "This study sealed no test rows. Fit again with --test-fraction or --test."
                )
            with self._changing():
                self.record = replace(self.record, test=self.record.test or self._score_test())
        self._ship_test_figure()
        return plain_data(self.record.test)

    def evaluate(self, rows: Any) -> dict[str, Any]:
        """What a test gives, on new rows that have the target, and whether the model still holds.

        The study's own rows are recognized and left out. Nothing in the study changes.
        """
        found = self.evaluation(rows, ReadOptions())
        warn(found.notices)
        return plain_data(found)

    def evaluation(
        self, rows: Any, reading: ReadOptions, target: str | None = None, model: Model | None = None
    ) -> Evaluation:
        """`evaluate` as typed values. `model` is one of the study's two, as its file holds it."""
        own, shipped = self.record.data.target, model or self.model
        evaluator = shipped.evaluator(target or own, self._backend.loss)
        new = evaluator.read(rows, reading)
        if self._folder is None and self._unsaved is None:
            return evaluator.evaluate_unchecked(new)
        kept = self._attempt()
        if model is None and evaluator.reference is None:  # Formats 1 and 2 stored none.
            reference = reference_of(self.record, self._rows(), kept.options.roles.weight)
            evaluator = replace(evaluator, reference=reference)
        test_rows: TestRows = "tested" if kept.summary.test else "sealed"
        if shipped is not self.tested_model and self.record.refit:
            test_rows = "trained"
        table = kept.table.rename({own: evaluator.target.name})
        return evaluate_apart(evaluator, new, table, kept.split, test_rows)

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
            typical = replace(chosen.recipe, epochs=chosen.epochs), FoldRows.all_training(rows)
            trainer = self._backend.trainer(
                dataset, str(device or self._device), *typical, chosen.networks
            )
            with open_runner(dataset, trainer, Work(jobs=jobs), Progress(progress)) as runner:
                ensemble = refitted(runner, self.tested_model, parts, chosen.student, rows)
                known = self.tested_model.known
                if known and dataset.known:
                    beside, parts = runner.beside(dataset.known, "known"), chosen.for_known_values
                    again = refitted(beside, known, parts, chosen.student, rows)
                    known = replace(known, ensemble=again)
            self.model = replace(self.tested_model, ensemble=ensemble, known=known)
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
                sealed = dataset.sealed_predictions(self.tested_model)
                place.finish(record, self.tested_model, unsaved.out_of_fold, sealed)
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
            predictions = dataset.test_predictions(model)
        result = score_test(dataset, model, predictions, self.record.chosen.period_losses)
        if folder is None or self.record.split.is_test_fresh:
            return replace(result, seal_broken=self.record.split.seal_broken)
        return replace(
            result, opened_before=folder.was_tested_before(), seal_broken=folder.had_seal_broken()
        )

    def _ship_test_figure(self) -> None:
        """After the summary, so that no model file shows a figure for rows that count as sealed."""
        if (reference := self.tested_model.reference) and reference.has_sealed_rows:
            reference = after_test(reference, self.record)
            self.model = self.tested_model = replace(self.tested_model, reference=reference)
            if self._folder:
                with self._folder.locked():
                    self._stored(self._folder)
                    save_model(self.model, self._folder.path / MODEL)

    def _attempt(self) -> Attempt:
        if self._folder:
            self._stored(self._folder)
            return Attempt.of(self._folder)
        split, kept, module = self._rows().split, self._unsaved, self.model.module_info
        assert kept
        return Attempt(self.record, kept.plan.options, kept.table, split, kept.out_of_fold, module)

    def _stored(self, folder: Folder) -> Summary:
        """The folder's summary, which another process may have tested or refitted since."""
        stored = folder.summary() if folder.has(SUMMARY) else None
        if stored is None or _before_test(stored) != _before_test(self.record):
            raise SnugfitError(
                f"{folder.path} now holds another study than this one. Load it again."
            )
        return stored

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Hold the folder, start from what it holds now, and store the changed summary."""
        if self._folder is None:
            yield
            return
        with self._folder.locked():
            stored = self._stored(self._folder)
            self.record = replace(self.record, test=stored.test)
            yield
            self._folder.save_summary(replace(self.record, refit=self.record.refit or stored.refit))

    def _rows(self) -> Dataset:
        require_polars()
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


def compare(a: Study | str | os.PathLike[str], b: Study | str | os.PathLike[str]) -> dict[str, Any]:
    """The change in validation loss from `a` to `b`, which are studies or their folders.

    It is paired on the rows that both validated on, and never opens a test.
    """
    return plain_data(comparison(a, b))


def comparison(*studies: Study | str | os.PathLike[str]) -> Comparison:
    """`compare` as typed values."""
    for one in studies:
        if not isinstance(one, Study | str | os.PathLike):
            raise SnugfitError(f"compare takes two studies or their folders; got {one!r}.")
    before, after = (
        one._attempt() if isinstance(one, Study) else Attempt.of(Folder.finished(Path(one)))
        for one in studies
    )
    return compare_attempts(before, after)


def evaluate_stored(
    path: Path, rows: Path, reading: ReadOptions, target: str | None, model: Any, loss: Any
) -> Evaluation:
    """Evaluate a study's folder or a model file. One that lies in its folder has the rows there."""
    if not path.is_file():
        return load_study(path, model, loss).evaluation(rows, reading, target)
    if path.name in (MODEL, REFIT_MODEL) and Folder(path.parent).has(SUMMARY):
        study = load_study(path.parent, model, loss)
        own = study.tested_model if path.name == MODEL else study.model
        return study.evaluation(rows, reading, target, own)
    alone = load_model(path, import_named("model", model))
    evaluator = alone.evaluator(target, import_named("loss", loss))
    return evaluator.evaluate_unchecked(evaluator.read(rows, reading))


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


def _chosen_parts(summary: Summary) -> list[Part]:
    runs = {run.name: run for run in summary.runs}
    return [
        Part(
            run.recipe,
            run.encoding,
            member.share,
            run.recipe.kept_epoch(run.best_epoch, run.stopped_epoch),
            run.teacher,
        )
        for member in summary.chosen.members
        if (run := runs.get(member.run))
    ]


def _before_test(summary: Summary) -> bytes:
    """All that a study had found before its test."""
    return msgspec.json.encode(replace(summary, test=None, refit=False, folder=None))
