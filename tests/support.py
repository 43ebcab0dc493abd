"""What tests in several folders share."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import snugfit

PROJECT = Path(__file__).parents[1]


def shared(name):
    """A reference file that is kept beside the project; the test skips without it."""
    path = PROJECT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"{name} is not beside the project")
    return path


SMALL = {"hidden": (16,), "epochs": 12, "lr": 0.02}
"""A base recipe that learns the tables below in milliseconds."""


def loans(rows=300, seed=0):
    """A table with a column of every kind, where `default` and `loss` follow two of them."""
    generator = np.random.default_rng(seed)
    income, home = generator.normal(50, 10, rows), generator.choice(["own", "rent", "other"], rows)
    risk = (50 - income) / 6 + 1.5 * (home == "rent") - 0.5
    frame = pl.DataFrame(
        {
            "income": income,
            "home": home,
            "debt": np.where(generator.random(rows) < 0.1, np.nan, generator.exponential(5, rows)),
            "insured": generator.random(rows) < 0.5,
            "opened": np.datetime64("2020-01-01") + generator.integers(0, 900, rows),
            "default": np.where(risk + generator.logistic(size=rows) > 0, "yes", "no"),
            "loss": 10 + risk + generator.normal(0, 0.3, rows),
        }
    )
    return frame.fill_nan(None)


def quick_fit(data, target="default", **options):
    """A small sweep. Of `default` and `loss`, the one that is not the target is left out."""
    if isinstance(data, pl.DataFrame):
        data = data.drop({"default", "loss"} - {target}, strict=False)
    defaults = {"set": SMALL, "vary": {"l2": [1e-3]}, "progress": False}
    with warnings.catch_warnings(action="ignore", category=snugfit.SnugfitWarning):
        return snugfit.fit(data, target, **defaults | options)


def notices(study):
    return {notice.kind: notice.message for notice in study.record.notices}


def same_model(one, other):
    weights = (
        [array for member in model.ensemble.members for array in member.fitted.tensors().values()]
        for model in (one, other)
    )
    return all(np.array_equal(*pair) for pair in zip(*weights, strict=True))


def command(*words, cwd=None):
    """Run `snugfit` in a new process."""
    line = [sys.executable, "-m", "snugfit", *map(str, words)]
    return subprocess.run(line, cwd=cwd, capture_output=True, encoding="utf-8", check=False)
