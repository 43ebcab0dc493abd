"""Inputs of any shape and their labels, from NumPy's `.npz` files."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from snugfit.records.errors import SnugfitError, listing


def is_npz(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".npz"


def array_names(path: str | os.PathLike[str]) -> list[str]:
    with _opened(path) as file:
        return list(file.files)


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[NpzFile]:
    try:
        with Path(path).open("rb") as stream, NpzFile(stream, allow_pickle=False) as file:
            yield file
    except (OSError, ValueError, BadZipFile, zlib.error) as error:
        raise SnugfitError(
            f"Could not read {path} as arrays of numbers or text ({error}). "
            "Save it with numpy.savez(path, X=X, y=y)."
        ) from error


def read_array(path: str | os.PathLike[str], name: str) -> NDArray[Any]:
    """The array of that name in the file. `X` also finds `x`, and `y` finds `Y`."""
    with _opened(path) as file:
        names = file.files
        found = [file[own] for own in (name, name.swapcase()) if own in names]
    if not found:
        raise SnugfitError(
            f"{path} needs an array named {name}; it holds {listing(names) or 'none'}. "
            "Save it with numpy.savez(path, X=X, y=y)."
        )
    return np.asarray(found[0])
