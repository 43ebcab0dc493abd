"""A study's folder: its files, and the earlier studies set aside inside it.

Files are written in an order that leaves the folder sound wherever the writing stops.
"""

import shlex
import shutil
from dataclasses import replace
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from snugfit.data.split import Split, load_split
from snugfit.model.file import load_model, save_model
from snugfit.model.model import Model
from snugfit.model.module import save_weights
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.storage import (
    FORMAT,
    PARTIAL_SUFFIX,
    check_format,
    read_tensors,
    reading,
    write_tensors,
    write_whole,
    writing,
)
from snugfit.records.summary import Summary
from snugfit.study.options import Options
from snugfit.study.store.files import CHECKSUMS, LOCK, CheckedFiles, opens

MARKER, EARLIER, SEALED = "snugfit.json", "earlier", "sealed.safetensors"
PLAN, TABLE, SPLIT, RUNS = "plan.json", "table.parquet", "split.safetensors", "runs"
OUT_OF_FOLD, SUMMARY, REPORT = "out_of_fold.parquet", "summary.json", "report.html"
MODEL, REFIT_MODEL = "model.safetensors", "model-refit.safetensors"
WEIGHTS, REFIT_WEIGHTS = "weights.safetensors", "weights-refit.safetensors"
_OF_A_MODULE = (WEIGHTS, REFIT_WEIGHTS, SEALED)

# The plan comes last, so a folder under `earlier` without one marks a move that was interrupted.
_ONE_STUDY = (
    SUMMARY,
    REPORT,
    MODEL,
    REFIT_MODEL,
    *_OF_A_MODULE,
    OUT_OF_FOLD,
    RUNS,
    TABLE,
    PLAN,
)
_LARGE_RUNS = 50_000_000
"""Runs that take more bytes than this are deleted once there is nothing left to resume."""
_SYSTEM_FILES = (LOCK, ".DS_Store", "Thumbs.db")


class Marker(msgspec.Struct):
    """The stored format of `snugfit.json`."""

    format: int


class Plan(msgspec.Struct):
    """The stored format of `plan.json`: all that decides a study's result."""

    options: Options
    rows: int
    """Of the main data."""
    digests: dict[str, str]
    """Of each column of the main data, and of each supplied file."""
    version: str = version("snugfit")
    module: str = ""
    """The fingerprint of the user's module and loss."""
    files: dict[str, str] = msgspec.field(default_factory=dict)
    """Where a module's `.npz` files lie, since the folder holds no copy."""

    def change_from(self, other: "Plan") -> str | None:
        """What the user has changed since that plan, if anything."""
        if self.options != other.options or list(self.options.vary) != list(other.options.vary):
            return "The options have changed"
        if list(self.digests.items()) != list(other.digests.items()):  # Weights go by position.
            return "The data has changed"
        if self.module != other.module:
            return "The module, its starting weights or its loss has changed"
        return None


class Folder(CheckedFiles):
    """Reads and writes the parts of a study."""

    @staticmethod
    def finished(path: Path) -> "Folder":
        """The folder of a study that has its summary."""
        folder = Folder(path)
        folder._check_is_study()
        if not folder.has(SUMMARY):
            raise SnugfitError(f"The study in {path} is unfinished. Run the same fit to resume it.")
        return folder

    @staticmethod
    def for_writing(path: Path) -> "Folder":
        """A folder that a study may go into: a study's, an empty one or a new one."""
        folder = Folder(path)
        if folder.has(MARKER):
            if opens(folder._format) or not folder.has(PLAN):
                folder._check_is_study()
            return folder
        if path.exists() and not path.is_dir():
            raise SnugfitError(f"--out must name a folder; {path} is a file. Choose another.")
        names = sorted(file.name for file in path.glob("*") if file.suffix != PARTIAL_SUFFIX)
        if others := [name for name in names if name not in _SYSTEM_FILES]:
            raise SnugfitError(
                f"A study needs a folder of its own; {path} holds {listing(others, 3)}. "
                "Choose a new or empty folder."
            )
        return folder

    def plan(self) -> Plan:
        return self.read(PLAN, Plan)

    def summary(self) -> Summary:
        return _with_code(self.read(SUMMARY, Summary))

    def split(self) -> Split:
        return load_split(self.path / SPLIT)

    def table(self) -> pl.DataFrame:
        return self.read_frame(TABLE)

    def model(self, factory: Any = None, refit: bool = False) -> Model:
        return load_model(self.path / (REFIT_MODEL if refit else MODEL), factory)

    def sealed_predictions(self) -> Floats:
        """A module's unscored predictions for the test rows, whose inputs the folder may lack."""
        _, arrays = read_tensors(self.path / SEALED, type(None))
        with reading(self.path / SEALED):
            return np.asarray(arrays["predictions"])

    def is_frozen(self) -> bool:
        """A study that was tested or refitted is never chosen again."""
        summary = self.summary() if self.has(SUMMARY) else None
        return summary is not None and (summary.test is not None or summary.refit)

    def is_final(self) -> bool:
        """Whether there is nothing to resume: it is frozen, or its runs were too large to keep."""
        return self.is_frozen() or (self.has(SUMMARY) and not self.has(RUNS))

    def was_tested(self) -> bool:
        """A damaged summary may have held a test, so it counts as one."""
        return self.has(SUMMARY) and (not opens(self.summary) or self.summary().test is not None)

    def was_tested_before(self) -> bool:
        """Whether any study that was set aside had been tested."""
        return any(study.was_tested() for study in self.earlier())

    def had_seal_broken(self) -> bool:
        studies = (study for study in (*self.earlier(), self) if study.has(PLAN))
        return any(opens(study.split) and study.split().summary.seal_broken for study in studies)

    def finish(
        self, summary: Summary, model: Model, out_of_fold: pl.DataFrame, sealed: Floats | None
    ) -> None:
        """Store the results. `sealed` are a module's predictions for the test rows."""
        # A summary marks the study as finished, so none may stand beside another's model.
        (self.path / SUMMARY).unlink(missing_ok=True)
        self.save_model(model)
        if sealed is not None:
            write_tensors(self.path / SEALED, None, {"predictions": sealed})
        self.write_frame(OUT_OF_FOLD, out_of_fold)
        self.save_summary(summary)
        runs = list((self.path / RUNS).rglob("*"))
        is_whole = all(notice.kind != "time-limit" for notice in summary.notices)
        if is_whole and sum(run.stat().st_size for run in runs) > _LARGE_RUNS:
            shutil.rmtree(self.path / RUNS, ignore_errors=True)

    def copy_from(self, other: "Folder") -> None:
        """All but the summary, which marks a study as finished and so is written last."""
        self.claim()
        with other.locked(), writing(self.path):
            for name in filter(other.has, (EARLIER, SPLIT, CHECKSUMS, *_ONE_STUDY[1:])):
                copy = shutil.copytree if (other.path / name).is_dir() else shutil.copyfile
                copy(other.path / name, self.path / name)

    def save_model(self, model: Model, refit: bool = False) -> None:
        if model.module_info and len(model.ensemble.members) == 1:
            save_weights(model.module, self.path / (REFIT_WEIGHTS if refit else WEIGHTS))
        save_model(model, self.path / (REFIT_MODEL if refit else MODEL))

    def save_summary(self, summary: Summary) -> None:
        from snugfit.report.pages import study_page

        page = study_page(summary).encode()
        if summary.test is None:
            write_whole(self.path / REPORT, page)
            self.write(SUMMARY, summary)
            return
        # No page may show a figure for rows that count as sealed. `test` mends a missing one.
        with writing(self.path):
            (self.path / REPORT).unlink(missing_ok=True)
        self.write(SUMMARY, summary)
        write_whole(self.path / REPORT, page)

    def _check_is_study(self) -> None:
        """An earlier study counts too, under the marker of the folder around it."""
        home = Folder(self.path.parent.parent) if self.path.parent.name == EARLIER else self
        marked = self if self.has(MARKER) else home
        if not marked.has(MARKER):
            found = "holds no study" if self.path.exists() else "does not exist"
            raise SnugfitError(f"{self.path} {found}. Give the folder that `fit --out` wrote.")
        check_format(self.path, marked._format())

    def _format(self) -> int:
        with reading(self.path / MARKER):
            return msgspec.json.decode((self.path / MARKER).read_bytes(), type=Marker).format

    def claim(self) -> None:
        """Mark the folder as a study's, and tidy up after a process that was killed in it."""
        if not opens(self._format) or self._format() < FORMAT:
            write_whole(self.path / MARKER, msgspec.json.encode(Marker(FORMAT)))
        with writing(self.path):
            for place in (self.path, self.path / RUNS, *(self.path / RUNS).glob("*/")):
                for leftover in place.glob(f".*{PARTIAL_SUFFIX}"):
                    leftover.unlink()
            if (earlier := self.earlier()) and not earlier[-1].has(PLAN) and self.has(PLAN):
                self._move_study_to(earlier[-1].path)

    def earlier(self) -> list["Folder"]:
        """Oldest first."""
        numbered = [path for path in (self.path / EARLIER).glob("*") if path.name.isdecimal()]
        return [Folder(path) for path in sorted(numbered, key=lambda path: int(path.name))]

    def set_aside(self) -> Path:
        number = max((int(one.path.name) for one in self.earlier()), default=0) + 1
        with writing(self.path):
            self._move_study_to(place := self.path / EARLIER / str(number))
        return place

    def _move_study_to(self, place: Path) -> None:
        place.mkdir(parents=True, exist_ok=True)
        # Copied, so that wherever the plan is, the test rows that it sealed are beside it.
        for name in filter(self.has, (SPLIT, CHECKSUMS)):
            write_whole(place / name, (self.path / name).read_bytes())
        for name in filter(self.has, _ONE_STUDY):
            (self.path / name).rename(place / name)


def latest_model(path: Path, factory: Any = None) -> Model:
    """A model file's model, or a study folder's latest."""
    if path.is_file():
        return load_model(path, factory)
    folder = Folder.finished(path)
    return folder.model(factory, folder.summary().refit)


def check_not_a_study_file(path: Path) -> None:
    if path.name in (TABLE, OUT_OF_FOLD, REPORT) and Folder(path.parent).has(PLAN):
        raise SnugfitError(f"{path} is one of that study's own files. Choose another name.")


def _with_code(summary: Summary) -> Summary:
    """The migration of a format 1 summary, which named a module's code in its command alone."""
    words = pairwise(shlex.split(summary.command or ""))
    code = {flag[2:]: value for flag, value in words if flag in ("--model", "--loss")}
    return replace(summary, code=summary.code or code)
