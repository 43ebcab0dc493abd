"""Tells a module's own kinds of data from a table, and poses them without reading any input."""

import os
from typing import Any

import numpy as np
import polars as pl

from snugfit.data.npz import is_npz
from snugfit.model.readers import ArrayReader
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError
from snugfit.records.objective import Objective
from snugfit.records.summary import DataSummary
from snugfit.study.options import Options, Sources
from snugfit.study.problem import Problem
from snugfit.study.split import Split
from snugfit.training.pytorch.extra import require_torch

POSITION = "row in the data"
"""The column that stands for the inputs in the table of labels."""


def is_table(sources: Sources) -> bool:
    """With a module, bare arrays are not a table: the module gets them as they are."""
    data = sources.data
    if sources.model is None:
        _check_suits_built_in_network(sources)
        return True
    require_torch("Your own model")
    if isinstance(data, str | os.PathLike):
        return not is_npz(data)
    return hasattr(type(data[0] if isinstance(data, tuple) and data else data), "columns")


def array_problem(
    labels: pl.DataFrame, data: DataSummary, inputs: Any, split: Split, options: Options
) -> Problem:
    targets = labels[data.target].to_numpy()
    return Problem(
        inputs=inputs,
        targets=np.log(targets) if options.log_target else targets,
        weights=np.ones(len(targets)),
        objective=Objective.of(len(data.classes), options.recipe_loss),
        split=split,
        reader=ArrayReader(),
        learn_encoder=_no_encoder,
    )


def positions(labels: pl.DataFrame) -> Ints:
    """Where each labelled row lies in the data; rows without a label have been left out."""
    return labels[POSITION].to_numpy().astype(np.int64)


def _no_encoder(*_: object) -> None:
    return None


def _check_suits_built_in_network(sources: Sources) -> None:
    is_dataset = any(
        kind.__module__.startswith("torch.utils") for kind in type(sources.data).__mro__
    )
    if is_dataset or is_npz(sources.data) or sources.loss is not None:
        raise SnugfitError(
            "Datasets, DataLoaders, .npz files and loss functions are for your own PyTorch "
            "module, and none was given. Pass --model nets.py:make_net (in Python, model=)."
        )
