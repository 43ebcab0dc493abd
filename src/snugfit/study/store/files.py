"""A locked directory whose files each have a checksum, so that any damage is found."""

import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
import polars as pl
from filelock import FileLock, Timeout

from snugfit.data.columns.sparse import migrate_table
from snugfit.data.forks import require_polars
from snugfit.records.errors import SnugfitError
from snugfit.records.storage import (
    read_tensors,
    reading,
    write_whole,
    writing,
)

LOCK, CHECKSUMS = ".snugfit.lock", "checksums.json"

_Record = TypeVar("_Record")


@dataclass(frozen=True)
class CheckedFiles:
    path: Path

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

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

    def read(self, name: str, kind: type[_Record]) -> _Record:
        with reading(self.path / name):
            return msgspec.json.decode(self.read_bytes(name), type=kind)

    def read_bytes(self, name: str) -> bytes:
        content, sums = (self.path / name).read_bytes(), self.checksums().get(name)
        if sums and zlib.crc32(content) not in sums:
            raise ValueError("its contents do not match its checksum")
        return content

    def checksums(self) -> dict[str, list[int]]:
        """For the files that hold none of their own. Where they are missing, `fit` adds them."""
        with suppress(OSError, msgspec.MsgspecError, UnicodeError):
            content = (self.path / CHECKSUMS).read_bytes()
            return msgspec.json.decode(content, type=dict[str, list[int]])
        return {}

    def write(self, name: str, record: object) -> None:
        self.write_bytes(name, msgspec.json.encode(record))

    def write_frame(self, name: str, frame: pl.DataFrame) -> None:
        frame.write_parquet(content := io.BytesIO(), compression="lz4")
        self.write_bytes(name, content.getvalue())

    def write_bytes(self, name: str, content: bytes) -> None:
        """The sum goes first, beside the present file's, so that a stop between the two is safe."""
        sums, present = self.checksums(), []
        with suppress(OSError, ValueError):
            present = [zlib.crc32(self.read_bytes(name))]
        sums[name] = [zlib.crc32(content), *present]
        write_whole(self.path / CHECKSUMS, msgspec.json.encode(sums))
        write_whole(self.path / name, content)

    def read_frame(self, name: str) -> pl.DataFrame:
        require_polars()
        with reading(self.path / name):
            try:
                return migrate_table(pl.read_parquet(self.read_bytes(name)))
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                raise ValueError(error) from error

    def is_sound(self, name: str) -> bool:
        """Whether a safetensors file, which holds its own checksum, is undamaged."""
        return opens(partial(read_tensors, self.path / name, object))


def opens(read: Callable[[], object]) -> bool:
    """Whether a stored file can be read, or is missing or damaged."""
    try:
        read()
    except SnugfitError:
        return False
    return True
