"""Finds the code that the user names, as in `--model nets.py:make_net`.

A name only ever comes from the caller. Nothing that a study's folder says is imported.
"""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from snugfit.records.errors import SnugfitError, suggestion
from snugfit.training.pytorch.extra import require_torch


def resolved(option: str, given: Any) -> Any:
    """What `FILE.py:NAME` or `PACKAGE:NAME` stands for. Any other value stands for itself."""
    if given is not None:
        require_torch(f"Your own {option}")
    if not isinstance(given, str):
        return given
    place, _, name = given.rpartition(":")
    if not place or not name.isidentifier():
        raise SnugfitError(
            f"--{option} takes FILE.py:NAME, such as nets.py:make_net; got {given!r}."
        )
    if place.endswith(".py") and not Path(place).is_file():
        raise SnugfitError(f"There is no file {place} for --{option}. Check the name and folder.")
    try:
        module = _run_file(Path(place)) if place.endswith(".py") else import_module(place)
    except Exception as error:
        raise SnugfitError(
            f"Importing {place} for --{option} failed with {type(error).__name__}: {error}"
        ) from error
    if not hasattr(module, name):
        known = [own for own, value in vars(module).items() if callable(value)]
        raise SnugfitError(f"{place} defines no {name!r}. {suggestion(name, known)}")
    return getattr(module, name)


def _run_file(path: Path) -> ModuleType:
    """As `python FILE` would, so it may import its neighbours; but its main block stays shut."""
    spec = spec_from_file_location(f"snugfit_user_{path.stem}", path)
    assert spec and spec.loader
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
