import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from snugfit import SnugfitError
from snugfit.data.folds import PANELS, Structure, draw_folds, draw_test, may_train


@st.composite
def structures(draw):
    rows, generator = draw(st.integers(30, 300)), np.random.default_rng(draw(st.integers(0, 999)))
    times = generator.integers(0, draw(st.integers(10, 400)), rows).astype(float)
    kind = draw(st.sampled_from(["plain", "groups", "times", "both"]))
    groups = (times // 4 if kind == "both" else generator.integers(0, 20, rows)).astype(int)
    return Structure(
        generator.geometric(draw(st.floats(0.2, 1)), rows) - 1,
        groups if kind in ("groups", "both") else None,
        times if kind in ("times", "both") else None,
    )


def split(structure, fraction=0.2, folds=5, seed=0):
    rows = np.arange(len(structure.strata))
    test = draw_test(structure, rows, fraction, seed)
    pool = may_train(structure, np.setdiff1d(rows, test), test)
    return test, draw_folds(structure, pool, folds, seed)


@given(structures(), st.floats(0, 0.4), st.integers(1, 5), st.integers(0, 99))
def test_no_row_group_or_future_crosses_a_split(structure, fraction, count, seed):
    try:
        test, folds = split(structure, fraction, count, seed)
    except SnugfitError:
        assume(False)
    units, times = structure.units, structure.times
    validation = np.concatenate([fold.validation for fold in folds])
    assert len(set(validation)) == len(validation)
    for fold in folds:
        for earlier, later in [
            (fold.train, fold.validation),
            (fold.train, test),
            (fold.validation, test),
        ]:
            assert not set(units[earlier]) & set(units[later])
            assert times is None or times[earlier].max() < times[later].min(initial=np.inf)
        assert set(fold.panels) <= set(range(PANELS))
        in_panels = set(zip(units[fold.validation], fold.panels, strict=True))
        assert len(set(units[fold.validation])) in (1, len(in_panels))
        assert len(set(fold.panels)) > 1 or len(fold.validation) == 1
        assert times is not None or set(structure.strata[fold.train]) >= {
            label for label in structure.strata if np.sum(structure.strata == label) == 1
        }


def test_a_file_sorted_by_label_gives_every_part_its_share_of_each_class():
    strata = np.repeat([0, 1, 2], [700, 250, 50])
    test, folds = split(Structure(strata))
    assert np.bincount(strata[test]).tolist() == [140, 50, 10]
    assert [np.bincount(strata[fold.validation]).tolist() for fold in folds] == [[112, 40, 8]] * 5


def test_one_fold_is_an_80_20_split_and_seeds_differ():
    structure = Structure(np.zeros(1000, int))
    test, (fold,) = split(structure, folds=1)
    assert (len(test), len(fold.train), len(fold.validation)) == (200, 640, 160)
    assert len(np.intersect1d(test, split(structure, seed=1)[0])) < 70


def test_too_few_groups_for_the_folds_is_named():
    with pytest.raises(SnugfitError, match="--folds 5 there must be 5 groups.*found 2"):
        split(Structure(np.zeros(30, int), groups=np.arange(30) % 3))
