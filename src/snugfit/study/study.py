"""A finished study: its summary, its model, and the two steps that may follow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from snugfit.model.predictor import Model
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError
from snugfit.records.plain import plain_data
from snugfit.records.summary import Summary
from snugfit.report.pages import notebook_view
from snugfit.study import archive, assembly, equipment
from snugfit.study.assembly import Ingredient
from snugfit.study.folder import SUMMARY, Folder
from snugfit.study.options import Options, Work
from snugfit.study.problem import Problem
from snugfit.study.progress import Progress
from snugfit.study.scoring import score_test_rows
from snugfit.study.sealing import opened_before
from snugfit.study.trials import Candidate
from snugfit.training.protocol import Job, Trainer


class Study:
    """What `snugfit.fit` and `snugfit.load` return.

    `model` predicts; after a refit it is the refitted one, and `tested_model` the one before.
    `record` is the summary as typed, frozen values.
    """

    def __init__(
        self,
        record: Summary,
        model: Model,
        options: Options,
        problem: Problem | Callable[[], Problem] | None,
        folder: Folder | None,
    ) -> None:
        self.record, self.tested_model, self.model = record, model, model
        self._options, self._problem, self._folder = options, problem, folder

    def summary(self) -> dict[str, Any]:
        """Plain data, the same as `--json` prints."""
        return plain_data(self.record)

    def test(self) -> dict[str, Any]:
        """Score the sealed test rows. Later calls give the stored result."""
        if self.record.test is None:
            if not self.record.split.test_rows:
                raise SnugfitError(
                    "This study sealed no test rows. Fit again with --test-fraction or --test."
                )
            with self._changing():
                before = self._folder is not None and opened_before(self._folder)
                result = self.record.test or score_test_rows(
                    self._rows(), self.tested_model, before
                )
                self.record = replace(self.record, test=result)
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
            problem, ingredients = self._rows(), self._ingredients()
            rows = np.flatnonzero(problem.weights > 0)
            copies = self.record.chosen.networks // max(len(ingredients), 1)
            trainer = self._trainer(problem, rows, copies, str(device or self._options.device))
            with equipment.workshop(trainer, Work(jobs=jobs), Progress(progress)) as workshop:
                ensemble = assembly.retrained(problem, workshop, ingredients, rows, copies)
            self.model = replace(self.tested_model, ensemble=ensemble)
            self.record = replace(self.record, refit=True)
            if self._folder:
                archive.save_refit(self._folder, self.model)
        return self.model

    def forget_rows(self) -> None:
        """Let go of the data, so that a pickle of the study holds the summary and model alone."""
        self._problem = None

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Hold the folder, start from what it holds now, and store the changed summary."""
        if self._folder is None:
            yield
            return
        with self._folder.locked():
            stored = self._folder.read(SUMMARY, Summary) if self._folder.has(SUMMARY) else None
            if stored is None or _choosing(stored) != _choosing(self.record):
                raise SnugfitError(
                    f"{self._folder.path} now holds another study than this one. Load it again."
                )
            self.record = replace(self.record, test=stored.test)
            yield
            refit = self.record.refit or stored.refit
            archive.save_summary(self._folder, replace(self.record, refit=refit))

    def _rows(self) -> Problem:
        if self._problem is None:
            raise SnugfitError("This study keeps no rows, so it cannot train again. Fit anew.")
        return self._problem if isinstance(self._problem, Problem) else self._problem()

    def _trainer(self, problem: Problem, rows: Ints, copies: int, device: str) -> Trainer:
        if problem.module is None:
            return equipment.built_in_trainer(device)
        problem.module.yardstick(problem.objective)  # Refuses another loss before any training.
        chosen = self.record.chosen
        typical = Job((chosen.recipe,), problem.prepare(rows, "plain").fold, chosen.epochs)
        return problem.module.trainer(device, typical, copies)

    def _ingredients(self) -> list[Ingredient]:
        runs = {run.name: run for run in self.record.runs}
        chosen = [(runs[m.run], m.share) for m in self.record.chosen.members if m.run in runs]
        return [
            Ingredient(
                msgspec.convert(run, Candidate, from_attributes=True),
                share,
                run.recipe.kept_epoch(run.best_epoch, run.stopped_epoch),
            )
            for run, share in chosen
        ]

    def _repr_html_(self) -> str:
        return notebook_view(self.record)

    def __repr__(self) -> str:
        return f"<snugfit study of {self.record.data.target!r}, chose {self.record.chosen.name}>"


def _choosing(summary: Summary) -> bytes:
    """All that a study had found before its test."""
    return msgspec.json.encode(replace(summary, test=None, refit=False, folder=None))
