"""`snugfit.load`"""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from snugfit.model.file import load_model
from snugfit.model.predictor import Model
from snugfit.records.summary import Summary
from snugfit.records.tensor_file import reading
from snugfit.study import folder as names
from snugfit.study.folder import Folder
from snugfit.study.options import Options
from snugfit.study.plan import Plan
from snugfit.study.problem import Problem
from snugfit.study.split import load_split
from snugfit.study.stored import finished_folder, stored_model
from snugfit.study.study import Study
from snugfit.study.tables import table_problem


def load(path: str | os.PathLike[str]) -> Study | Model:
    """The study in a folder, or the model in a model file. Opening either runs no code."""
    return load_model(Path(path)) if Path(path).is_file() else load_study(Path(path))


def load_study(path: Path) -> Study:
    folder = finished_folder(path)
    summary = replace(folder.read(names.SUMMARY, Summary), folder=str(path))
    options, model = folder.read(names.PLAN, Plan).options, load_model(path / names.MODEL)
    rows = partial(_stored_problem, folder, summary, model, options)
    study = Study(summary, model, options, rows, folder)
    if summary.refit:
        study.model = stored_model(path)
    return study


def _stored_problem(folder: Folder, summary: Summary, model: Model, options: Options) -> Problem:
    with reading(path := folder.path / names.TABLE), path.open("rb") as file:
        try:
            frame = pl.read_parquet(file)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise ValueError(error) from error
    split = load_split(folder.path / names.SPLIT)
    return table_problem(frame, summary.data, model.reader, split, options)
