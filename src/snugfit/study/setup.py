"""All that a fit settles before it touches the folder."""

from dataclasses import dataclass

import polars as pl

from snugfit.records.summary import DataSummary, Notice
from snugfit.study.design import Design
from snugfit.study.plan import Plan
from snugfit.study.problem import Problem
from snugfit.training.protocol import Trainer


@dataclass(frozen=True, eq=False, kw_only=True)
class Setup:
    plan: Plan
    snapshot: pl.DataFrame
    """What the folder keeps of the data."""
    problem: Problem
    data: DataSummary
    notices: list[Notice]
    design: Design
    trainer: Trainer
