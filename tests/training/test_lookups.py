"""Lookups stand for a dense matrix, so training on that matrix is their oracle."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from snugfit import Recipe, train
from snugfit.records.inputs import Inputs, Ramps
from snugfit.tasks import Regression
from snugfit.training.compiled.trainer import CompiledTrainer, _start
from snugfit.training.protocol import Examples, Fold, Job

BASE = Recipe(hidden=(43, 5), activation="silu", lr=0.01, batch_size=20, epochs=3)
EXACT = {
    "plain": {},
    "sgd": {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 0.5, "ema": 0.5},
    "scales": {"input_scale": 3, "input_l1": 1e-3, "weight_decay": 0.5, "dropout": 0.2},
    "schedule": {"schedule": "cosine", "warmup": 0.2, "betas": (0.8, 0.95), "ema": 1},
    "muon": {"optimizer": "muon", "weight_decay": 1, "patience": 1},
}
SMALL, LARGE = 30, 3200


def problem(columns, rows=320):
    """`Inputs`, the matrix that they stand for, and a number to predict."""
    generator = np.random.default_rng(0)
    dense = generator.normal(size=(rows, 3)).astype(np.float32)
    starts, means = np.array([0, 4, 5, 12]), generator.random(12, np.float32)
    places = generator.random((rows, 3)) * np.diff(starts)
    bins, fractions = starts[:-1] + places.astype(int), (places % 1).astype(np.float32)
    ramps = [
        np.clip(places[:, [at]] - np.arange(size), 0, 1) for at, size in enumerate(np.diff(starts))
    ]
    words = np.zeros((rows, columns), np.float32)
    common_first = (generator.random((rows, 4)) ** 4 * columns).astype(int)
    np.put_along_axis(words, common_first, generator.normal(size=(rows, 4)), axis=1)
    words[::7] = 0
    matrix = np.hstack([dense, np.hstack(ramps) - means, words], dtype=np.float32)
    inputs = Inputs(dense, Ramps(bins, fractions, starts, means), sparse.csr_array(words))
    return inputs, matrix, np.tanh(matrix @ generator.normal(size=matrix.shape[1]) / 2)


def job_of(recipe, inputs, y):
    parts = (slice(30, None), slice(30))
    rows = (Examples.weighted(inputs[part], y[part], np.ones_like(y[part])) for part in parts)
    return Job((recipe,), Fold(Regression(), *rows, seed=1))


def both(recipe, columns):
    inputs, matrix, y = problem(columns)
    jobs = [job_of(recipe, each, y) for each in (inputs, matrix)]
    assert len(_start(jobs[0]).optimizer.backlog.taken) == (LARGE if columns == LARGE else 0)
    return [CompiledTrainer().train(job, lambda _: False)[0] for job in jobs]


def assert_same(found, expected, within, strays=0):
    for curve, values in vars(expected.history).items():
        np.testing.assert_allclose(getattr(found.history, curve), values, rtol=within)
    for name, values in expected.fitted.tensors().items():
        assert np.mean(~np.isclose(found.fitted.tensors()[name], values, 0, within)) <= strays


def test_inputs_are_their_matrix():
    inputs, matrix, _ = problem(SMALL)
    weight = np.random.default_rng(1).normal(size=(matrix.shape[1], 4)).astype(np.float32)
    assert inputs.shape == matrix.shape
    for rows in (slice(None), slice(0), np.array([5, 2, 5])):
        np.testing.assert_allclose(inputs[rows], matrix[rows], atol=1e-6)
        np.testing.assert_allclose(inputs[rows] @ weight, matrix[rows] @ weight, atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        *EXACT.values(),
        {"l2": 3.0, "l2_reduction": "mean", "input_scale": 2},
        {"hidden": (), "l2": 0.01},
        {"hidden": (160, 32), "input_scale": 2, "optimizer": "sgd"},
        {"batch_size": None, "input_scale": 2},
    ],
    ids=str,
)
def test_a_small_table_trains_as_the_matrix_does(change):
    assert_same(*both(replace(BASE, **change), SMALL), within=1e-4)


@pytest.mark.parametrize("change", [*EXACT.values(), {"batch_size": 1, "lr": 1e-3}], ids=str)
def test_a_lazy_table_catches_up_with_the_steps_that_it_sat_out(change):
    # Gradients as small as Adam's epsilon are the one thing that it does not follow exactly.
    strays = 0 if change.get("optimizer") == "sgd" else 1e-3
    assert_same(*both(replace(BASE, **change), LARGE), within=1e-3, strays=strays)


@pytest.mark.parametrize(("optimizer", "l2"), [("adam", 1e-4), ("sgd", 0.1)])
def test_l2_on_a_lazy_table_is_close(optimizer, l2):
    found, expected = both(replace(BASE, optimizer=optimizer, l2=l2, epochs=8), LARGE)
    for curve, values in vars(expected.history).items():
        assert getattr(found.history, curve)[-1] == pytest.approx(values[-1], rel=0.1)


def test_train_takes_a_sparse_matrix():
    _, matrix, y = problem(SMALL)
    X = sparse.coo_matrix(matrix)
    found, expected = (
        train(BASE, (each, y), (each, y), task="regression")[0] for each in (X, matrix)
    )
    assert_same(found, expected, within=1e-4)
    np.testing.assert_allclose(found.predict(X), expected.predict(matrix), atol=1e-4)


def test_pytorch_gets_the_matrix():
    from snugfit.torch.devices import CPU
    from snugfit.torch.trainer import NetworkTrainer

    inputs, _, y = problem(SMALL)
    trainers, job = (NetworkTrainer(CPU), CompiledTrainer()), job_of(BASE, inputs, y)
    assert_same(*(each.train(job, lambda _: False)[0] for each in trainers), within=1e-3)
