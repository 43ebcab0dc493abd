"""Keeps each finished run in a file, so that a study can resume and its memory stays flat."""

import hashlib
import math
from contextlib import suppress
from dataclasses import astuple, replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.records.network import Fitted
from snugfit.records.storage import nested, read_tensors, under, write_tensors
from snugfit.study.folds import Folds
from snugfit.study.trials import Candidate, Trial
from snugfit.training.protocol import History, Run, Trainer

_MANY_CLASSES = 100
_LARGE_FILE = 4_000_000
_CACHED_PREDICTIONS = 20_000_000
"""How many held-out values are kept in memory. The rest are read from the run files again."""


class RunHeader(msgspec.Struct):
    """The stored format of a run's file. Its arrays are `curves`, `held_out` and `weights/*`."""

    candidate: Candidate
    fold: int
    kept_epoch: int
    diverged: bool
    cut_short: bool
    """By the time limit. Such a run serves its own study, but is made again on resuming."""


class RunStore:
    def __init__(self, folder: Path, folds: Folds, trainer: Trainer) -> None:
        self.folder, self._folds, self._trainer = folder, folds, trainer
        dataset = folds.dataset
        # The outputs for many classes dwarf the weights, so they are made again or kept short.
        self._is_wide = dataset.task.outputs > _MANY_CLASSES and not dataset.module
        self._cached: dict[tuple[Candidate, int], Floats] = {}
        self._room = _CACHED_PREDICTIONS

    def save(self, candidate: Candidate, fold: int, run: Run, cut_short: bool) -> Run:
        """Writes the run's file, and returns the run as `load` will give it back."""
        arrays = {"curves": np.array(astuple(run.history))}
        if self._is_wide and not run.recipe.patience:
            run = replace(run, held_out=self._outputs(run.fitted, candidate, fold))
        else:
            if self._is_wide:
                run = replace(run, held_out=run.held_out.clip(-6e4, 6e4).astype(np.float16))
            arrays["held_out"] = run.held_out
        digest = hashlib.sha256(msgspec.json.encode(candidate)).hexdigest()[:16]
        path = self._files[candidate, fold] = self.folder / f"{digest}-{fold}.safetensors"
        header = RunHeader(candidate, fold, run.kept_epoch, run.diverged, cut_short)
        write_tensors(path, header, arrays | nested("weights", run.fitted.tensors()), durable=False)
        return run

    def load(self, candidate: Candidate, fold: int) -> Run:
        header, arrays = read_tensors(self._files[candidate, fold], RunHeader)
        recipe = candidate.recipe
        fitted = self._trainer.restore(under("weights", arrays), recipe)
        held_out = arrays.get("held_out")
        return Run(
            recipe=recipe,
            task=self._folds.dataset.task,
            history=History(*arrays["curves"]),
            best_epoch=header.kept_epoch if recipe.patience else None,
            diverged=header.diverged,
            fitted=fitted,
            held_out=self._outputs(fitted, candidate, fold) if held_out is None else held_out,
        )

    def resumed(self, candidate: Candidate, fold: int) -> Run | None:
        """An earlier process's run, if its weights still give the loss that it recorded.

        They do not if an upgrade has changed how this table is encoded.
        """
        if (candidate, fold) not in self._files:
            return None
        try:
            run = self.load(candidate, fold)
            is_sound = not run.fitted.tensors() or self.reproduces(run, candidate, fold, 1e-5)
        except (ValueError, RuntimeError):  # The inputs have another width now.
            return None
        return run if is_sound else None

    def reproduces(self, run: Run, candidate: Candidate, fold: int, tolerance: float) -> bool:
        """Whether a run's weights give the validation loss that it recorded."""
        folds, scale = self._folds, self._folds.scales[fold]
        outputs = self._outputs(run.fitted, candidate, fold)
        unbounded = run.task.predictions(outputs) * scale.scale + scale.centre
        loss = folds.dataset.mean_loss(unbounded, folds.rows[fold].validation)
        recorded = run.history.validation_loss[run.kept_epoch - 1] * folds.loss_unit(fold)
        return math.isclose(loss, recorded, rel_tol=tolerance, abs_tol=1e-9)

    def remember(self, candidate: Candidate, fold: int, predictions: Floats) -> None:
        """Keeps a run's held-out predictions in memory, while there is room."""
        if predictions.size <= self._room:
            self._cached[candidate, fold] = predictions
            self._room -= predictions.size

    def predictions(self, trial: Trial) -> Floats:
        """Held-out predictions for the trial's folds, in the order of `Split.validation`."""
        return np.vstack(
            [
                self._cached[trial.candidate, fold]
                if (trial.candidate, fold) in self._cached
                else self._folds.predictions(self.load(trial.candidate, fold), fold)
                for fold in range(trial.folds)
            ]
        )

    def drop_weights(self, trial: Trial) -> None:
        """Frees the disk of a trial that will not be chosen, if its weights are large."""
        for path in (self._files[trial.candidate, fold] for fold in range(trial.folds)):
            if path.stat().st_size > _LARGE_FILE:
                header, arrays = read_tensors(path, RunHeader)
                if under("weights", arrays):
                    kept = {name: arrays[name] for name in ("curves", "held_out")}
                    write_tensors(path, header, kept, durable=False)

    def _outputs(self, fitted: Fitted, candidate: Candidate, fold: int) -> Floats:
        validation = self._folds.prepared(fold, candidate.encoding)[1].validation
        assert validation
        return self._folds.dataset.held_out(fitted, validation)

    @cached_property
    def _files(self) -> dict[tuple[Candidate, int], Path]:
        """Runs are known by their headers, so their names are no part of the stored format."""
        files = {}
        for path in self.folder.glob("*.safetensors"):
            with suppress(SnugfitError):  # A damaged run is made again.
                header, _ = read_tensors(path, RunHeader)
                if not header.cut_short:
                    files[header.candidate, header.fold] = path
        return files
