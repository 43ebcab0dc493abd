"""A study's folder: its files, its lock, and the earlier studies set aside inside it.

Files are written in an order that leaves the folder sound wherever the writing stops.
"""

import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import polars as pl
from filelock import FileLock, Timeout

from snugfit.data.copies import match_rows
from snugfit.data.read.table import Table
from snugfit.data.split import Seal, Split, load_split, save_split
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
    replacing,
    write_tensors,
    write_whole,
    writing,
)
from snugfit.records.summary import Label, Summary
from snugfit.study.options import Options

MARKER, LOCK, EARLIER = "snugfit.json", ".snugfit.lock", "earlier"
PLAN, TABLE, SPLIT, RUNS = "plan.json", "table.parquet", "split.safetensors", "runs"
OUT_OF_FOLD, SUMMARY, REPORT = "out_of_fold.parquet", "summary.json", "report.html"
MODEL, REFIT_MODEL = "model.safetensors", "model-refit.safetensors"
WEIGHTS, REFIT_WEIGHTS = "weights.safetensors", "weights-refit.safetensors"
SEALED = "sealed.safetensors"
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
_SYSTEM_FILES = (LOCK, ".DS_Store", "Thumbs.db")

_Record = TypeVar("_Record")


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


@dataclass(frozen=True)
class Folder:
    path: Path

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

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def plan(self) -> Plan:
        return self._read(PLAN, Plan)

    def summary(self) -> Summary:
        return _with_code(self._read(SUMMARY, Summary))

    def split(self) -> Split:
        return load_split(self.path / SPLIT)

    def table(self) -> pl.DataFrame:
        with reading(self.path / TABLE), (self.path / TABLE).open("rb") as file:
            try:
                return pl.read_parquet(file)
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                raise ValueError(error) from error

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

    def was_tested_before(self) -> bool:
        """Whether any study that was set aside had been tested."""
        return any(study.summary().test for study in self._earlier() if study.has(SUMMARY))

    def had_seal_broken(self) -> bool:
        studies = (study for study in (*self._earlier(), self) if study.has(PLAN))
        return any(study.split().summary.seal_broken for study in studies)

    def seal(self, plan: Plan, table: Table) -> Seal | None:
        """The test rows of the folder's latest study of these rows, found again in `table`."""
        now, unmatched = _with_labels(table.frame, table.target.name, table.target.classes), None
        for study in reversed([*self._earlier(), self]):
            if not study.has(PLAN):
                continue
            earlier, test = study.plan(), study.split().test
            if not len(test) or test.max() >= earlier.rows:  # It had none, or a file of them.
                continue
            if earlier.digests == plan.digests:
                return Seal(test, lost=0)
            before = study.table().head(earlier.rows)
            if study.has(SUMMARY):
                data = study.summary().data
                before = _with_labels(before, data.target, data.classes)
            places = match_rows(before, now.head(plan.rows))
            found = np.unique(places[test][places[test] >= 0])
            # Unless some of today's rows are new, the missing ones were deleted.
            new_rows = plan.rows - len(np.unique(places[places >= 0]))
            if not new_rows or 4 * len(found) > len(test):
                return Seal(found, lost=min(len(test) - len(found), new_rows))
            unmatched = unmatched or Seal(test[:0], lost=len(test))
        return unmatched

    def begin(self, plan: Plan, table: pl.DataFrame, split: Split) -> str | None:
        """Make the folder this plan's, and say what became of any other study in it."""
        self._claim()
        news = None
        if self.has(PLAN):
            change = plan.change_from(earlier := self.plan())
            if not change and self.is_frozen():
                return "The study in this folder has been tested, so its choice stands."
            if not change and (plan.version != earlier.version or not split.equals(self.split())):
                change = "snugfit's version has changed"
            if change:
                news = f"{change}, so the earlier study is set aside in {self._set_aside()}."
            else:
                return "Resuming the study in this folder."
        self._write_frame(TABLE, table)
        save_split(split, self.path / SPLIT)
        self._write(PLAN, plan)
        return news

    def finish(
        self, summary: Summary, model: Model, out_of_fold: pl.DataFrame, test_inputs: Any
    ) -> None:
        """Store the results. With `test_inputs`, the predictions for them are sealed here too."""
        # A summary marks the study as finished, so none may stand beside another's model.
        (self.path / SUMMARY).unlink(missing_ok=True)
        self.save_model(model)
        if test_inputs is not None:
            predictions = model.ensemble.predictions(test_inputs)
            write_tensors(self.path / SEALED, None, {"predictions": predictions})
        self._write_frame(OUT_OF_FOLD, out_of_fold)
        self.save_summary(summary)

    def copy_from(self, other: "Folder") -> None:
        """All but the summary, which marks a study as finished and so is written last."""
        self._claim()
        with other.locked(), writing(self.path):
            for name in filter(other.has, (EARLIER, SPLIT, *_ONE_STUDY[1:])):
                copy = shutil.copytree if (other.path / name).is_dir() else shutil.copyfile
                copy(other.path / name, self.path / name)

    def save_model(self, model: Model, refit: bool = False) -> None:
        if model.module_info and len(model.ensemble.members) == 1:
            save_weights(model.module, self.path / (REFIT_WEIGHTS if refit else WEIGHTS))
        save_model(model, self.path / (REFIT_MODEL if refit else MODEL))

    def save_summary(self, summary: Summary) -> None:
        from snugfit.report.pages import study_page

        write_whole(self.path / REPORT, study_page(summary).encode())
        self._write(SUMMARY, summary)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock when its process ends, however that happens."""
        lock = FileLock(self.path / LOCK, blocking=False)
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise SnugfitError(
                    f"Another snugfit is working in {self.path}. Wait, or use another folder."
                ) from None
        try:
            yield
        finally:
            lock.release()

    def _read(self, name: str, kind: type[_Record]) -> _Record:
        with reading(self.path / name):
            return msgspec.json.decode((self.path / name).read_bytes(), type=kind)

    def _write(self, name: str, record: object) -> None:
        write_whole(self.path / name, msgspec.json.encode(record))

    def _write_frame(self, name: str, frame: pl.DataFrame) -> None:
        with replacing(self.path / name) as partial, partial.open("wb") as file:
            frame.write_parquet(file, compression="lz4")

    def _check_is_study(self) -> None:
        """An earlier study counts too, under the marker of the folder around it."""
        home = Folder(self.path.parent.parent) if self.path.parent.name == EARLIER else self
        marked = self if self.has(MARKER) else home
        if not marked.has(MARKER):
            found = "holds no study" if self.path.exists() else "does not exist"
            raise SnugfitError(f"{self.path} {found}. Give the folder that `fit --out` wrote.")
        check_format(self.path, marked._read(MARKER, Marker).format)

    def _claim(self) -> None:
        """Mark the folder as a study's, and tidy up after a process that was killed in it."""
        if not self.has(MARKER) or self._read(MARKER, Marker).format < FORMAT:
            self._write(MARKER, Marker(FORMAT))
        with writing(self.path):
            for place in (self.path, self.path / RUNS):
                for partial in place.glob(f".*{PARTIAL_SUFFIX}"):
                    partial.unlink()
            if (earlier := self._earlier()) and not earlier[-1].has(PLAN) and self.has(PLAN):
                self._move_study_to(earlier[-1].path)

    def _earlier(self) -> list["Folder"]:
        """Oldest first."""
        numbered = [path for path in (self.path / EARLIER).glob("*") if path.name.isdecimal()]
        return [Folder(path) for path in sorted(numbered, key=lambda path: int(path.name))]

    def _set_aside(self) -> Path:
        number = max((int(one.path.name) for one in self._earlier()), default=0) + 1
        with writing(self.path):
            self._move_study_to(place := self.path / EARLIER / str(number))
        return place

    def _move_study_to(self, place: Path) -> None:
        place.mkdir(parents=True, exist_ok=True)
        # Copied, so that wherever the plan is, the test rows that it sealed are beside it.
        if self.has(SPLIT):
            write_whole(place / SPLIT, (self.path / SPLIT).read_bytes())
        for name in filter(self.has, _ONE_STUDY):
            (self.path / name).rename(place / name)


def latest_model(path: Path, factory: Any = None) -> Model:
    """A model file's model, or a study folder's latest."""
    if path.is_file():
        return load_model(path, factory)
    folder = Folder.finished(path)
    return folder.model(factory, folder.summary().refit)


def check_not_a_study_file(path: Path) -> None:
    if path.name in (TABLE, OUT_OF_FOLD) and Folder(path.parent).has(PLAN):
        raise SnugfitError(f"{path} is one of that study's own files. Choose another name.")


def _with_code(summary: Summary) -> Summary:
    """The migration of a format 1 summary, which named a module's code in its command alone."""
    words = pairwise(shlex.split(summary.command or ""))
    code = {flag[2:]: value for flag, value in words if flag in ("--model", "--loss")}
    return replace(summary, code=summary.code or code)


def _with_labels(frame: pl.DataFrame, target: str, classes: Sequence[Label]) -> pl.DataFrame:
    """With labels for class indices, which shift when a class is added."""
    if not classes:
        return frame
    labels = pl.Series(target, [str(label) for label in classes])
    return frame.with_columns(labels.gather(frame[target].cast(pl.Int64)))
