"""Train neural networks that generalize, and see the evidence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from snugfit.estimators import SnugClassifier, SnugRegressor
    from snugfit.records.errors import SnugfitError, SnugfitWarning
    from snugfit.records.recipe import Recipe
    from snugfit.report.diagnose import diagnose
    from snugfit.study.encoded import encode
    from snugfit.study.fit import fit
    from snugfit.study.study import compare, load
    from snugfit.training.api import train

__all__ = [
    "Recipe",
    "SnugClassifier",
    "SnugRegressor",
    "SnugfitError",
    "SnugfitWarning",
    "compare",
    "diagnose",
    "encode",
    "fit",
    "load",
    "train",
]

# Names load at first use, so that `--help` and `predict` never wait for numba or scikit-learn.
_HOMES = {
    "Recipe": "records.recipe",
    "SnugClassifier": "estimators",
    "SnugRegressor": "estimators",
    "SnugfitError": "records.errors",
    "SnugfitWarning": "records.errors",
    "compare": "study.study",
    "diagnose": "report.diagnose",
    "encode": "study.encoded",
    "fit": "study.fit",
    "load": "study.study",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'snugfit' has no attribute {name!r}")
    return getattr(import_module(f"snugfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
