"""Skill in a split by time: real skill is credited, and a lucky level is not."""

import numpy as np
import polars as pl
from support import quick_fit

from snugfit.report.wording.quality import how_sure, shows_skill


def by_year(signal, levels):
    generator = np.random.default_rng(0)
    year = np.arange(len(levels)).repeat(1500 // len(levels))
    x, noise = generator.normal(size=(2, len(year)))
    y = signal * x + noise + np.array(levels)[year]
    return quick_fit(pl.DataFrame({"year": year, "x": x, "y": y}), "y", time="year")


def test_with_few_periods_the_evidence_comes_from_within_them():
    study = by_year(1.0, [0.0] * 5)
    assert study.record.beats_constant
    assert "cover 2 periods, too few" in how_sure(study.record)[1]
    periods = study.test()["periods"]
    assert periods["count"] == 1
    assert periods["change"]["low"] < -0.5 * periods["reference"] < periods["change"]["high"] < 0
    assert "it beats even that period's own best constant" in how_sure(study.record)[1]


def test_a_few_periods_levels_are_no_skill():
    study = by_year(0.0, [0.0, 0.0, 1.0, 1.0, 1.0])
    study.test()
    assert not shows_skill(study.record)
