"""Finished runs on disk, a file each: for resuming, and so that memory does not grow with them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.records.tensor_file import nested, read_tensors, under, write_tensors
from snugfit.study.trials import Candidate
from snugfit.training.protocol import Run


@dataclass(frozen=True)
class RunHeader:
    candidate: Candidate
    fold: int
    kept_epoch: int
    diverged: bool
    cut_short: bool
    """By the time limit. Such a run serves its own study, but is made again on resuming."""


@dataclass(frozen=True, eq=False)
class StoredRun:
    header: RunHeader
    curves: Floats
    held_out: Floats
    weights: dict[str, Any]


@dataclass(frozen=True)
class RunStore:
    folder: Path

    def save(self, candidate: Candidate, fold: int, run: Run, cut_short: bool) -> StoredRun:
        header = RunHeader(candidate, fold, run.kept_epoch, run.diverged, cut_short)
        curves, weights = np.array(list(vars(run.history).values())), dict(run.fitted.tensors())
        tensors = {"curves": curves, "held_out": run.held_out, **nested("weights", weights)}
        write_tensors(self._path(candidate, fold), header, tensors)
        return StoredRun(header, curves, run.held_out, weights)

    def load(self, candidate: Candidate, fold: int) -> StoredRun:
        header, tensors = read_tensors(self._path(candidate, fold), RunHeader)
        return StoredRun(header, tensors["curves"], tensors["held_out"], under("weights", tensors))

    def finished(self, candidate: Candidate, fold: int) -> StoredRun | None:
        """The stored run, unless it is missing, damaged or unfinished, and must be made again."""
        try:
            stored = self.load(candidate, fold)
        except SnugfitError:
            return None
        return None if stored.header.cut_short else stored

    def _path(self, candidate: Candidate, fold: int) -> Path:
        digest = hashlib.sha256(msgspec.json.encode(candidate)).hexdigest()[:16]
        return self.folder / f"{digest}-{fold}.safetensors"
