"""Stored files: each is written whole or not at all, and a damaged one gets a clear message.

Arrays are kept in safetensors files under one typed JSON header, so opening them runs no code.
"""

import hashlib
import os
import secrets
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from snugfit.records.errors import SnugfitError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a forbidden folder into one clear message."""
    try:
        yield
    except OSError as error:
        raise SnugfitError(
            f"Could not write {path}: {error.strerror or error}. Nothing was lost; "
            "make room or choose another place, then run the same command again."
        ) from error


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` only if the block succeeds.

    `durable` waits until the file is on the disk. One that can be made again does not need that.
    """
    partial = path.with_name(f".{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            if durable:
                with partial.open("r+b") as written:
                    os.fsync(written.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes, durable: bool = True) -> None:
    with replacing(path, durable) as partial:
        partial.write_bytes(content)


@contextmanager
def writing_output(path: Path) -> Iterator[Path]:
    """As `replacing`, for a file that the user named. Its checksum is kept beside it."""
    with replacing(path) as partial:
        yield partial
        checksum = _sha256(partial)
    write_whole(_receipt(path), checksum, durable=False)


def write_output(path: Path, text: str) -> None:
    check_may_replace(path)
    with writing_output(path) as partial:
        partial.write_bytes(text.encode())


def check_may_replace(path: Path) -> None:
    """Refuse a file that exists, unless it is still just as `writing_output` wrote it.

    Its contents cannot show that: people make such files by hand, and correct those of snugfit.
    """
    if not path.is_file() or not path.stat().st_size:
        return
    with suppress(OSError):
        if _receipt(path).read_bytes() == _sha256(path):
            return
    raise SnugfitError(
        f"snugfit replaces only a file that it wrote, and {path} was made or changed by someone "
        "else. Choose another name with --out, or delete that file."
    )


def _receipt(path: Path) -> Path:
    """The hidden file that holds a written file's checksum."""
    return path.with_name(f".{path.name}.sha256")


def _sha256(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()


FORMAT = 3
"""The version of study folders and model files. Changing either raises it, with a migration."""

_Header = TypeVar("_Header")
Tensors = Mapping[str, Any]


def write_tensors(path: Path, header: object, tensors: Tensors, durable: bool = True) -> None:
    text = msgspec.json.encode(header).decode()
    arrays = {name: np.require(array, requirements="C") for name, array in tensors.items()}
    metadata = {"format": str(FORMAT), "snugfit": text, "checksum": _checksum(text, arrays)}
    write_whole(path, save(arrays, metadata), durable)


def read_tensors(path: Path, kind: type[_Header]) -> tuple[_Header, dict[str, Any]]:
    with reading(path), safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if "snugfit" not in metadata:
            raise ValueError("it has no snugfit header")
        check_format(path, int(metadata["format"]))
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata["checksum"] != _checksum(metadata["snugfit"], tensors):
            raise ValueError("its contents do not match its checksum")
        return msgspec.json.decode(metadata["snugfit"], type=kind), tensors


def check_format(path: Path, found: int) -> None:
    if found > FORMAT:
        raise SnugfitError(
            f"{path} is in format {found}, and this snugfit reads formats up to {FORMAT}. "
            "Upgrade snugfit to open it."
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while reading a stored file into one clear message."""
    try:
        yield
    except SnugfitError:
        raise
    except (OSError, ValueError, KeyError, SafetensorError, msgspec.MsgspecError) as error:
        raise SnugfitError(
            f"{path} is missing, damaged or not snugfit's ({error}). "
            "Restore it from a copy, or run the same fit again, which mends its folder."
        ) from error


def nested(prefix: str, tensors: Tensors) -> dict[str, Any]:
    """The arrays, renamed to `prefix/name` so that several sets can share one file."""
    return {f"{prefix}/{name}": array for name, array in tensors.items()}


def under(prefix: str, tensors: Tensors) -> dict[str, Any]:
    """The arrays that `nested` put under this prefix, with their own names again."""
    start = f"{prefix}/"
    return {name[len(start) :]: array for name, array in tensors.items() if name.startswith(start)}


def _checksum(header: str, tensors: Tensors) -> str:
    total = zlib.crc32(header.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].tobytes(), zlib.crc32(name.encode(), total))
    return f"{total:08x}"


def plain_data(record: object) -> dict[str, Any]:
    """A record as dicts and lists, exactly as `--json` prints it and a folder stores it."""
    return msgspec.json.decode(msgspec.json.encode(record), type=dict[str, Any])
