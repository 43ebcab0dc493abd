from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.preprocessing import OneHotEncoder, RobustScaler

from snugfit.data.encoding import Encoding, learn_encoder

ENCODINGS = get_args(Encoding)
CELLS = st.floats(-(2.0**40), 2.0**40, width=32) | st.sampled_from([np.nan, 0.0, 1.0])


def encoder_of(features, encoding="plain", rows=None, categories=False):
    rows = np.arange(len(features)) if rows is None else rows
    return learn_encoder(features[rows], np.full(features.shape[1], categories), encoding)


def test_numbers_are_robustly_scaled_then_softly_clipped():
    features = np.random.default_rng(0).lognormal(size=(101, 3))
    scaled = RobustScaler().fit_transform(features)
    expected = scaled / np.sqrt(1 + (scaled / 3) ** 2)
    np.testing.assert_allclose(encoder_of(features).encode(features), expected, atol=1e-6)


def test_categories_are_one_hot():
    codes = np.random.default_rng(0).integers(0, 4, (60, 2)).astype(float)
    expected = OneHotEncoder(sparse_output=False).fit_transform(codes)
    np.testing.assert_array_equal(encoder_of(codes, categories=True).encode(codes), expected)


@pytest.mark.parametrize("encoding", ["plain", "bins"])
def test_lookups_stand_for_the_dense_columns(encoding):
    generator = np.random.default_rng(0)
    numbers = generator.normal(size=(900, 5)).round(1)
    features = np.hstack([numbers, generator.integers(-1, 12, (900, 4))])
    features[generator.random(features.shape) < 0.05] = np.nan
    encoder = learn_encoder(features[:150], np.arange(9) >= 5, encoding)
    inputs = encoder.encode(features)
    assert inputs.dense.shape == (900, 5)

    centre, scale, lowest, highest = encoder.scaling
    scaled = np.nan_to_num(np.clip((features[:, :5] - centre) / scale, lowest, highest))
    start, width, mean = encoder.ramps
    expected = np.hstack(
        [
            inputs.dense,
            np.clip((scaled[:, encoder.binned] - start) / width, 0, 1) - mean,
            np.isnan(features),
            features[:, encoder.hot_features] == encoder.hot_values,
        ]
    )
    np.testing.assert_allclose(inputs, expected, atol=1e-6)
    assert encoder.encode(features[:0]).shape == (0, expected.shape[1])


def test_whitening_uncovers_the_difference_between_nearly_equal_columns():
    common, faint = np.random.default_rng(0).normal(size=(2, 200))
    features = np.column_stack([common, common + 1e-3 * faint])
    inputs = encoder_of(features, "whitened").encode(features)
    assert abs(np.corrcoef(inputs[:, 1], faint)[0, 1]) > 0.98


@given(arrays(float, (30, 4), elements=CELLS), st.sampled_from(ENCODINGS))
def test_any_rows_encode_to_bounded_inputs_learned_from_training_rows_alone(features, encoding):
    rows = np.arange(20)
    inputs = encoder_of(features, encoding, rows).encode(features)
    assert np.all(np.abs(inputs) <= 6)
    np.testing.assert_array_equal(encoder_of(features[:20], encoding).encode(features), inputs)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_a_column_changes_nothing(encoding, unit):
    features = np.random.default_rng(0).normal(size=(50, 3))
    expected = encoder_of(features, encoding).encode(features)
    found = encoder_of(features * unit, encoding).encode(features * unit)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_rare_flag_survives_the_sampling_of_a_large_table():
    features = np.zeros((400_000, 4))
    features[[5, 50, 500, 5000], np.arange(4)] = 1
    assert encoder_of(features).numbers.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("columns", [2, 12])
def test_bins_make_a_sharp_rule_linear(columns):
    """With few columns the ramps are dense inputs, and with many, lookups."""
    X = np.random.default_rng(0).lognormal(size=(1500, columns))
    y = 2.0 * (X[:, :1] > 1.234) - (X[:, 1:2] > 0.5)

    def misfit(goals):
        encoder = learn_encoder(X, np.zeros(columns, bool), "bins", goals=goals)
        inputs = np.column_stack([np.asarray(encoder.encode(X)), np.ones(len(X))])
        return np.abs(inputs @ np.linalg.lstsq(inputs, y)[0] - y).max()

    assert misfit(y) < 1e-3 < 0.3 < misfit(None)
