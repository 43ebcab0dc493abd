"""A study's folder: its files, its lock, and the earlier studies set aside inside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
import polars as pl
from filelock import FileLock, Timeout

from snugfit.records.errors import SnugfitError, listing
from snugfit.records.storage import PARTIAL_SUFFIX, replacing, write_whole, writing
from snugfit.records.tensor_file import FORMAT, check_format, reading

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


@dataclass(frozen=True)
class _Marker:
    format: int


@dataclass(frozen=True)
class Folder:
    path: Path

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def read(self, name: str, kind: type[_Record]) -> _Record:
        with reading(self.path / name):
            return msgspec.json.decode((self.path / name).read_bytes(), type=kind)

    def write(self, name: str, record: object) -> None:
        write_whole(self.path / name, msgspec.json.encode(record))

    def read_frame(self, name: str) -> pl.DataFrame:
        with reading(self.path / name), (self.path / name).open("rb") as file:
            try:
                return pl.read_parquet(file)
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                raise ValueError(error) from error

    def write_frame(self, name: str, frame: pl.DataFrame) -> None:
        with replacing(self.path / name) as partial, partial.open("wb") as file:
            frame.write_parquet(file, compression="lz4")

    def check_is_study(self) -> None:
        """An earlier study counts too, under the marker of the folder around it."""
        home = Folder(self.path.parent.parent) if self.path.parent.name == EARLIER else self
        marked = self if self.has(MARKER) else home
        if not marked.has(MARKER):
            found = "holds no study" if self.path.exists() else "does not exist"
            raise SnugfitError(f"{self.path} {found}. Give the folder that `fit --out` wrote.")
        check_format(self.path, marked.read(MARKER, _Marker).format)

    def check_may_write(self) -> None:
        """A study goes into a study's folder, an empty one or a new one."""
        if self.has(MARKER):
            return self.check_is_study()
        if self.path.exists() and not self.path.is_dir():
            raise SnugfitError(f"--out must name a folder; {self.path} is a file. Choose another.")
        names = sorted(file.name for file in self.path.glob("*"))
        if others := [
            n for n in names if n not in _SYSTEM_FILES and not n.endswith(PARTIAL_SUFFIX)
        ]:
            raise SnugfitError(
                f"A study needs a folder of its own; {self.path} holds {listing(others, 3)}. "
                "Choose a new or empty folder."
            )
        return None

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

    def claim(self) -> None:
        """Mark the folder as a study's, and tidy up after a process that was killed in it."""
        if not self.has(MARKER):
            self.write(MARKER, _Marker(FORMAT))
        with writing(self.path):
            for place in (self.path, self.path / RUNS):
                for partial in place.glob(f".*{PARTIAL_SUFFIX}"):
                    partial.unlink()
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
        if self.has(SPLIT):
            write_whole(place / SPLIT, (self.path / SPLIT).read_bytes())
        for name in filter(self.has, _ONE_STUDY):
            (self.path / name).rename(place / name)
