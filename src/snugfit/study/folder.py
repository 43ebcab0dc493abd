"""A study's folder: its files, its lock, and the earlier studies set aside inside it.

Files are written in an order that leaves the folder sound wherever the writing stops.
"""

import io
import shlex
import shutil
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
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
SEALED, CHECKSUMS = "sealed.safetensors", "checksums.json"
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
            if _opens(folder._format) or not folder.has(PLAN):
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
        with reading(self.path / TABLE):
            try:
                return pl.read_parquet(self._bytes(TABLE))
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

    def is_final(self) -> bool:
        """Whether there is nothing to resume: it is frozen, or its runs were too large to keep."""
        return self.is_frozen() or (self.has(SUMMARY) and not self.has(RUNS))

    def was_tested_before(self) -> bool:
        """Whether any study that was set aside had been tested."""
        studies = (study for study in self._earlier() if study.has(SUMMARY))
        return any(not _opens(study.summary) or study.summary().test for study in studies)

    def had_seal_broken(self) -> bool:
        studies = (study for study in (*self._earlier(), self) if study.has(PLAN))
        return any(_opens(study.split) and study.split().summary.seal_broken for study in studies)

    def seal(self, plan: Plan, table: Table) -> Seal | None:
        """The test rows of the folder's latest study of these rows, found again in `table`."""
        now, unmatched = _with_labels(table.frame, table.target.name, table.target.classes), None
        for study in reversed([*self._earlier(), self]):
            if not study.has(PLAN):
                continue
            earlier = study.plan() if _opens(study.plan) else None
            if not _opens(study.split):
                # The same plan draws the same rows again; for any other, they are lost.
                if earlier is None or plan.change_from(earlier):
                    unmatched = unmatched or Seal(np.zeros(0, np.int64), lost=1)
                continue
            test, rows = study.split().test, earlier.rows if earlier else plan.rows
            if not len(test) or test.max() >= rows:  # It had none, or a file of them.
                continue
            if earlier and earlier.digests == plan.digests:
                return Seal(test, lost=0)
            if not _opens(study.table):
                unmatched = unmatched or Seal(test[:0], lost=len(test))
                continue
            before = study.table().head(rows)
            if _opens(study.summary):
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
            if change := self._change(plan, split):
                news = f"{change}, so the earlier study is set aside in {self._set_aside()}."
            else:
                return self._resume(table, split)
        self._write_frame(TABLE, table)
        save_split(split, self.path / SPLIT)
        self._write(PLAN, plan)
        return news

    def _change(self, plan: Plan, split: Split) -> str | None:
        """Why the study in the folder cannot go on as this plan's, if it cannot."""
        if not _opens(self.plan) or (self.has(SUMMARY) and not _opens(self.summary)):
            return "The plan or the summary is damaged"
        if change := plan.change_from(earlier := self.plan()):
            return change
        if self.is_final() and self._has_sound_results():
            return None
        if self.is_frozen():
            return "The tested model is damaged"
        is_same_split = not _opens(self.split) or split.equals(self.split())
        return (
            None
            if plan.version == earlier.version and is_same_split
            else "snugfit's version has changed"
        )

    def _has_sound_results(self) -> bool:
        return all(map(self._is_sound, [MODEL, *filter(self.has, [SEALED])]))

    def _is_sound(self, name: str) -> bool:
        return _opens(partial(read_tensors, self.path / name, object))

    def _resume(self, table: pl.DataFrame, split: Split) -> str:
        """Writes again, from the data, whatever of the rows and their split is damaged."""
        mended = [
            name for name, read in ((TABLE, self.table), (SPLIT, self.split)) if not _opens(read)
        ]
        if TABLE in mended or not self._checksums():
            self._write_frame(TABLE, table)
        for name in filter(self.has, {PLAN, SUMMARY, OUT_OF_FOLD} - self._checksums().keys()):
            self._write_checked(name, self._bytes(name))
        if SPLIT in mended:
            save_split(split, self.path / SPLIT)
        if self.has(SUMMARY) and not self._has_sound_results():
            (self.path / SUMMARY).unlink()
        news = "Resuming the study in this folder."
        if self.is_frozen():
            news = "The study in this folder has been tested, so its choice stands."
        if self.has(SUMMARY) and self.summary().refit and not self._is_sound(REFIT_MODEL):
            self.save_summary(replace(self.summary(), refit=False))
            news += " Its refitted model is damaged: run refit again."
        return f"Mended {' and '.join(mended)} from the data. {news}" if mended else news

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
        runs = list((self.path / RUNS).glob("*"))
        is_whole = all(notice.kind != "time-limit" for notice in summary.notices)
        if is_whole and sum(run.stat().st_size for run in runs) > _LARGE_RUNS:
            shutil.rmtree(self.path / RUNS, ignore_errors=True)

    def copy_from(self, other: "Folder") -> None:
        """All but the summary, which marks a study as finished and so is written last."""
        self._claim()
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
            return msgspec.json.decode(self._bytes(name), type=kind)

    def _bytes(self, name: str) -> bytes:
        content, sums = (self.path / name).read_bytes(), self._checksums().get(name)
        if sums and zlib.crc32(content) not in sums:
            raise ValueError("its contents do not match its checksum")
        return content

    def _checksums(self) -> dict[str, list[int]]:
        """For the files that hold none of their own. Where they are missing, `fit` adds them."""
        with suppress(OSError, msgspec.MsgspecError, UnicodeError):
            content = (self.path / CHECKSUMS).read_bytes()
            return msgspec.json.decode(content, type=dict[str, list[int]])
        return {}

    def _write(self, name: str, record: object) -> None:
        self._write_checked(name, msgspec.json.encode(record))

    def _write_frame(self, name: str, frame: pl.DataFrame) -> None:
        frame.write_parquet(content := io.BytesIO(), compression="lz4")
        self._write_checked(name, content.getvalue())

    def _write_checked(self, name: str, content: bytes) -> None:
        """The sum goes first, beside the present file's, so that a stop between the two is safe."""
        sums, present = self._checksums(), []
        with suppress(OSError, ValueError):
            present = [zlib.crc32(self._bytes(name))]
        sums[name] = [zlib.crc32(content), *present]
        write_whole(self.path / CHECKSUMS, msgspec.json.encode(sums))
        write_whole(self.path / name, content)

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

    def _claim(self) -> None:
        """Mark the folder as a study's, and tidy up after a process that was killed in it."""
        if not _opens(self._format) or self._format() < FORMAT:
            write_whole(self.path / MARKER, msgspec.json.encode(Marker(FORMAT)))
        with writing(self.path):
            for place in (self.path, self.path / RUNS):
                for leftover in place.glob(f".*{PARTIAL_SUFFIX}"):
                    leftover.unlink()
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
    if path.name in (TABLE, OUT_OF_FOLD) and Folder(path.parent).has(PLAN):
        raise SnugfitError(f"{path} is one of that study's own files. Choose another name.")


def _opens(read: Callable[[], object]) -> bool:
    try:
        read()
    except SnugfitError:
        return False
    return True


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
