"""The model is the choice trained afresh on all rows but the test rows."""

from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
from support import loans, quick_fit

from snugfit.study.retraining import _copies
from snugfit.study.runner import OutOfTime


def medians_of(study):
    """What each network's encoder took for the middle of the first column."""
    return {member.preprocessor.encoder.scaling[0, 0] for member in study.model.ensemble.members}


@pytest.mark.parametrize(("effort", "networks"), [("quick", 3), ("normal", 5)])
def test_its_networks_learn_from_every_row_but_the_sealed_ones(effort, networks):
    data = loans()
    study = quick_fit(data, effort=effort)
    unsealed = np.delete(data["income"].to_numpy(), study._dataset.split.test)
    assert study.record.chosen.networks == networks
    assert list(medians_of(study)) == pytest.approx([np.median(unsealed)])


def test_a_supplied_validation_table_does_not_train_it():
    data = loans().drop("loss")
    moved = loans(seed=1).drop("loss").with_columns(pl.col("income") + 5)
    study = quick_fit(data, validation=moved, test_fraction=0)
    assert list(medians_of(study)) == pytest.approx([data["income"].median()])


def test_when_the_time_is_up_the_folds_networks_serve(monkeypatch):
    monkeypatch.setattr("snugfit.study.choice.retrain", Mock(side_effect=OutOfTime))
    study = quick_fit(loans(), folds=3)
    assert len(medians_of(study)) == study.record.chosen.networks == 3
    assert not any("afresh" in step for step in study.record.search)


@pytest.mark.parametrize(
    ("shares", "networks", "copies"),
    [
        ([0.6, 0.2, 0.2], 5, [3, 1, 1]),
        ([0.4] + [0.2] * 3, 3, [1] * 4),
        ([0.7], 5, [5]),
        ([], 5, []),
    ],
)
def test_networks_go_by_share_and_every_member_gets_one(shares, networks, copies):
    assert _copies(shares, networks) == copies
