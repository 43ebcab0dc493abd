"""A study's plan: all that decides its result."""

import hashlib
from dataclasses import dataclass, field
from importlib.metadata import version

import msgspec
import polars as pl

from snugfit.study.options import Options


@dataclass(frozen=True)
class Plan:
    """Studies with equal plans give equal results."""

    options: Options
    rows: int
    """Of the main data."""
    digests: dict[str, str]
    """Of each column of the main data, and of each supplied file."""
    version: str = version("snugfit")
    module: str = ""
    """The fingerprint of the user's module and loss."""
    files: dict[str, str] = field(default_factory=dict)
    """Where a module's `.npz` files lie, since the folder holds no copy."""

    def change_from(self, other: "Plan") -> str | None:
        if msgspec.json.encode(self.options) != msgspec.json.encode(other.options):
            return "The options have changed"
        if list(self.digests.items()) != list(other.digests.items()):  # Weights go by position.
            return "The data has changed"
        if self.module != other.module:
            return "The module, its starting weights or its loss has changed"
        return "snugfit's version has changed" if self.version != other.version else None

    def has_rows_of(self, other: "Plan") -> bool:
        """The same rows in the same order, though some columns may be dropped or read otherwise."""
        same = self.digests.items() & other.digests.items()
        fewest = min(len(self.digests), len(other.digests))
        return self.rows == other.rows and 2 * len(same) > fewest


def digest_of(*columns: pl.Series) -> str:
    """Of the values themselves, since polars' own hashes change with its version."""
    digest = hashlib.sha256()
    for column in columns:
        if column.dtype == pl.String:
            digest.update(column.fill_null("\x01").str.join("\x00").item().encode())
        else:
            digest.update(column.to_physical().cast(pl.Float64).to_numpy().tobytes())
    return digest.hexdigest()[:16]
