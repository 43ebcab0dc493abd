"""A study's plan, and what it means for a folder that holds another."""

from dataclasses import dataclass, field
from importlib.metadata import version

import msgspec

from snugfit.records.arrays import Ints
from snugfit.records.summary import Summary
from snugfit.study.folder import PLAN, SPLIT, SUMMARY, Folder
from snugfit.study.options import Options
from snugfit.study.split import load_split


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
        return self.rows == other.rows and 2 * len(same) > min(
            map(len, (self.digests, other.digests))
        )


def sealed_rows(folder: Folder, plan: Plan) -> Ints | None:
    """The test rows of the folder's latest study of these rows that had any of its own."""
    for study in reversed([*folder.earlier(), folder]):
        if study.has(PLAN) and study.has(SPLIT) and plan.has_rows_of(study.read(PLAN, Plan)):
            test = load_split(study.path / SPLIT).test
            if len(test) and test.max() < plan.rows:
                return test
    return None


def opened_before(folder: Folder) -> bool:
    """Whether any study that was set aside had been tested."""
    finished = (study for study in folder.earlier() if study.has(SUMMARY))
    return any(study.read(SUMMARY, Summary).test for study in finished)
