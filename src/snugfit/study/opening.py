"""`snugfit.load`"""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from snugfit.model.file import load_model
from snugfit.model.module import FACTORY_NEEDED
from snugfit.model.predictor import Model
from snugfit.model.readers import TableReader
from snugfit.records.errors import SnugfitError
from snugfit.records.summary import Summary
from snugfit.study import folder as names
from snugfit.study.folder import Folder
from snugfit.study.modules.kinds import array_problem, positions
from snugfit.study.modules.naming import resolved
from snugfit.study.modules.own import OwnModule
from snugfit.study.modules.reopening import InputsElsewhere, unseal
from snugfit.study.plan import Plan
from snugfit.study.problem import Problem
from snugfit.study.split import load_split
from snugfit.study.stored import finished_folder
from snugfit.study.study import Study
from snugfit.study.tables import table_problem


def load(path: str | os.PathLike[str], model: Any = None, loss: Any = None) -> Study | Model:
    """The study in a folder, or the model in a model file. Opening either runs no code.

    For that reason, a study of your own module needs `model` again, and `loss` to test or refit.
    """
    place, factory, function = Path(path), resolved("model", model), resolved("loss", loss)
    found = load_model(place, factory) if place.is_file() else load_study(place, factory, function)
    if factory is None and (found.model if isinstance(found, Study) else found).form:
        raise SnugfitError(FACTORY_NEEDED)
    return found


def load_study(
    path: Path, factory: Any = None, loss: Any = None, problem: Problem | None = None
) -> Study:
    """A caller that has the study's `problem` at hand saves it being read from the folder."""
    folder = finished_folder(path)
    summary = replace(folder.read(names.SUMMARY, Summary), folder=str(path))
    options, model = folder.read(names.PLAN, Plan).options, load_model(path / names.MODEL, factory)
    module = OwnModule(model.form, factory, loss) if model.form else None
    rows = problem or partial(_stored_problem, folder, summary, model, module)
    study = Study(summary, model, options, rows, folder)
    if summary.refit:
        study.model = load_model(path / names.REFIT_MODEL, factory)
    return study


def _stored_problem(
    folder: Folder, summary: Summary, model: Model, module: OwnModule | None
) -> Problem:
    frame = folder.read_frame(names.TABLE)
    plan, split = folder.read(names.PLAN, Plan), load_split(folder.path / names.SPLIT)
    if isinstance(model.reader, TableReader):
        problem = table_problem(frame, summary.data, model.reader, split, plan.options)
    else:
        inputs = InputsElsewhere(plan, positions(frame))
        problem = array_problem(frame, summary.data, inputs, split, plan.options)
    return replace(problem, module=module, sealed=unseal(folder)) if module else problem
