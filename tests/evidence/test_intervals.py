import numpy as np
import pytest
from scipy import stats

from snugfit.evidence.blending import greedy_shares
from snugfit.evidence.intervals import Sample, finding, with_seeds
from snugfit.records.summary import Interval
from snugfit.tasks import Regression

VALUES = np.random.default_rng(0).normal(1, 2, 40)


def ends(interval):
    return pytest.approx((interval.low, interval.high))


def students(values, confidence=0.95):
    return tuple(stats.ttest_1samp(values, 0).confidence_interval(confidence))


def test_independent_rows_get_students_interval():
    sample = Sample(np.ones(40), [np.arange(40)])
    assert students(VALUES) == ends(sample.interval(VALUES))
    assert students(VALUES, 0.99) == ends(sample.interval(VALUES, comparisons=5))


def test_copies_within_a_group_add_no_certainty():
    sample = Sample(np.ones(400), [np.arange(400), np.arange(40).repeat(10)])
    assert students(VALUES) == ends(sample.interval(VALUES.repeat(10)))


def test_rows_without_weight_do_not_count():
    sample = Sample(np.repeat([3.0, 0.0], 20), [np.arange(40)])
    assert students(VALUES[:20]) == ends(sample.interval(VALUES))


def test_uneven_weights_and_groups_keep_the_coverage():
    generator, covered = np.random.default_rng(0), 0
    for _ in range(400):
        groups = generator.geometric(0.08, 300)
        values = generator.normal(size=groups.max() + 1)[groups] + generator.normal(size=300)
        interval = Sample(generator.exponential(size=300), [groups]).interval(values)
        covered += interval.low < 0 < interval.high
    assert 0.93 < covered / 400 < 0.99


def test_one_group_gives_no_interval_and_no_claim():
    interval = Sample(np.ones(40), [np.zeros(40, int)]).interval(VALUES - 100)
    assert (interval.low, interval.high) == (None, None)
    assert finding(interval) == "no detectable difference"


def test_findings_follow_the_interval():
    found = [finding(Interval(mid, mid - 1, mid + 1)) for mid in (-2, 0.5, 2)]
    assert found == ["helped", "no detectable difference", "hurt"]


def test_a_blend_finds_errors_that_cancel():
    errors = np.array([VALUES, -VALUES, VALUES + 9, -9 * VALUES])
    assert greedy_shares(Regression(), errors, np.zeros(40), np.ones(40)) == pytest.approx(
        [0.5, 0.5, 0, 0]
    )


def test_a_change_has_the_jackknife_interval_of_the_ratio():
    losses, reference = np.random.default_rng(0).exponential((1, 3), (40, 2)).T
    left_out = (losses.sum() - losses) / (reference.sum() - reference)
    ratio = losses.mean() / reference.mean()
    reach = stats.t.ppf(0.975, 39) * np.sqrt(np.sum((left_out - ratio) ** 2) * 39 / 40)
    expected = (ratio - 1 + np.array([-reach, reach])) * reference.mean()
    assert tuple(expected) == ends(Sample(np.ones(40), [np.arange(40)]).change(losses, reference))


def test_skewed_prices_hide_no_real_skill_and_lend_none_to_noise():
    generator, sample = np.random.default_rng(0), Sample(np.ones(201), [np.arange(201)])
    plain = real = false = 0
    for _ in range(200):
        price = generator.lognormal(0, 1.5, 201)
        guess = (price - np.exp(1.5**2 / 2)) ** 2
        good = (price * generator.normal(0, 0.15, 201)) ** 2
        blind = (price - generator.normal(np.exp(1.5**2 / 2), 0.1, 201)) ** 2
        plain += finding(sample.interval(good - guess)) == "helped"
        real += finding(sample.change(good, guess)) == "helped"
        false += finding(sample.change(blind, guess)) == "helped"
    assert plain < 150
    assert real > 190
    assert false <= 10


def test_the_spread_between_seeds_widens_an_interval_as_in_welchs_test():
    seeds, rows = np.array([-3.0, -1.0, -2.5]), np.random.default_rng(0).normal(0, 90, 100_000)
    rows -= rows.mean()
    over_rows = Sample(np.ones(len(rows)), [np.arange(len(rows))]).interval(rows + seeds.mean())
    welch = stats.ttest_ind(seeds, rows, equal_var=False).confidence_interval()
    widened = with_seeds(over_rows, seeds)
    assert (widened.low, widened.high) == pytest.approx(tuple(welch), rel=1e-3)
