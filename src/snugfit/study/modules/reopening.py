"""What stands in for a module's inputs when its study is opened again.

The folder holds no inputs. The test needs only the model's predictions for the test rows, which
are sealed in the folder, and a refit reads the user's files again.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from snugfit.data.npz import is_npz
from snugfit.model.predictor import Model
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError
from snugfit.records.tensor_file import read_tensors, reading, write_tensors
from snugfit.study.folder import SEALED, Folder
from snugfit.study.options import Sources
from snugfit.study.plan import Plan
from snugfit.study.problem import Problem


def files_of(sources: Sources) -> dict[str, str]:
    """Where each part of the data lies, if all of them are `.npz` files."""
    if not all(map(is_npz, sources.parts.values())):
        return {}
    return {name: str(Path(path).resolve()) for name, path in sources.parts.items()}


def seal(folder: Folder, problem: Problem, model: Model) -> None:
    """Keep the predictions for the test rows, unscored."""
    predictions = model.ensemble.predictions(problem.inputs[problem.split.test])
    write_tensors(folder.path / SEALED, None, {"predictions": predictions})


def unseal(folder: Folder) -> Any:
    _, tensors = read_tensors(folder.path / SEALED, type(None))
    with reading(folder.path / SEALED):
        return tensors["predictions"]


@dataclass(frozen=True, eq=False)
class InputsElsewhere:
    """Finds the inputs when rows are first taken from it."""

    plan: Plan
    positions: Ints

    def __getitem__(self, rows: Ints) -> Any:
        return self._inputs[self.positions[rows]]

    @cached_property
    def _inputs(self) -> Any:
        if not self.plan.files:
            raise SnugfitError(
                "A refit needs the data, which was fingerprinted and not copied into the study. "
                "Make the same call to snugfit.fit, which reopens the study without training, "
                "and refit what it returns."
            )
        from snugfit.study.modules.arrays import read_parts
        from snugfit.training.pytorch.rows import Rows

        parts = read_parts(Sources(**self.plan.files))
        for name, part in parts.items():
            if part.fingerprint != self.plan.digests[name]:
                raise SnugfitError(
                    f"A refit needs the data that the study was fitted on, and "
                    f"{self.plan.files[name]} has changed since. Restore it, or fit again."
                )
        return Rows.joined([part.rows for part in parts.values()])
