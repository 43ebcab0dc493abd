"""Finds the model in what a user points at, loading nothing that predicting does not need."""

from pathlib import Path
from typing import Any

from snugfit.model.file import load_model
from snugfit.model.predictor import Model
from snugfit.records.errors import SnugfitError
from snugfit.records.summary import Summary
from snugfit.study.folder import MODEL, OUT_OF_FOLD, PLAN, REFIT_MODEL, SUMMARY, TABLE, Folder


def finished_folder(path: Path) -> Folder:
    folder = Folder(path)
    folder.check_is_study()
    if not folder.has(SUMMARY):
        raise SnugfitError(f"The study in {path} is unfinished. Run the same fit to resume it.")
    return folder


def stored_model(path: Path, factory: Any = None) -> Model:
    """A model file's model, or a study folder's latest."""
    if path.is_file():
        return load_model(path, factory)
    refit = finished_folder(path).read(SUMMARY, Summary).refit
    return load_model(path / (REFIT_MODEL if refit else MODEL), factory)


def check_not_a_study_file(path: Path) -> None:
    if path.name in (TABLE, OUT_OF_FOLD) and Folder(path.parent).has(PLAN):
        raise SnugfitError(f"{path} is one of that study's own files. Choose another name.")
