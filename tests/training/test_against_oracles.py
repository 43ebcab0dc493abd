import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from support import shared
from training.reference import Reference

from snugfit import Recipe, train

TASKS = {
    "numbers": (0, None),
    "two classes": (2, None),
    "two classes, mse": (2, "mse"),
    "two classes, mae": (2, "mae"),
    "many classes": (7, None),
}
EVERYTHING = {"l2": 1e-2, "weight_decay": 0.5, "dropout": 0.25, "input_scale": 2}
CHANGES = {
    "plain": {},
    "l2": {"l2": 0.03},
    "l2 as a mean, on biases too": {"l2": 3.0, "l2_reduction": "mean", "penalize_bias": True},
    "decay": {"weight_decay": 1.0},
    "decay on biases too": {"weight_decay": 1.0, "penalize_bias": True},
    "dropout": {"dropout": 0.3},
    "input scales": {"input_scale": 4, "input_l1": 0.02},
    "everything": EVERYTHING | {"schedule": "cosine", "warmup": 0.3, "betas": (0.8, 0.95)},
    "averaged": {"ema": 0.7, "input_scale": 2, "weight_decay": 0.5},
    "linear": {"hidden": (), "l2": 0.01},
    "deep sigmoid": {"hidden": (5, 1, 17, 3), "activation": "sigmoid"},
    "relu, full batch": {"activation": "relu", "batch_size": None},
}


def problem(classes, hidden, rows=70, inputs=5):
    generator = np.random.default_rng(1)

    def part(count):
        X = generator.normal(size=(count, inputs))
        y = generator.permutation(count) % classes if classes else X[:, 0] - X[:, 1] ** 2
        return X, y.astype(float), generator.uniform(0.2, 3, count)

    widths = (inputs, *hidden, classes if classes > 2 else 1)
    init = [
        (generator.normal(size=shape) / shape[0] ** 0.5, generator.normal(size=shape[1]) / 5)
        for shape in pairwise(widths)
    ]
    return part(rows), part(23), init


def run_of(recipe, classes, data, validation, init):
    task = "classification" if classes else "regression"
    return train([recipe], data, validation, task=task, init=init, seed=3)[0]


def assert_matches_pytorch(recipe, classes, **size):
    data, validation, init = problem(classes, recipe.hidden, **size)
    run, reference = (
        run_of(recipe, classes, data, validation, init),
        Reference(recipe, init, classes, 3),
    )
    curves = reference.train(data, validation)
    np.testing.assert_allclose(np.array(list(vars(run.history).values())).T, curves, rtol=1e-4)
    for ours, theirs in zip(run.weights, reference.layers(), strict=True):
        for found, expected in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(found, expected.detach(), atol=5e-5)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("task", TASKS)
def test_training_matches_pytorch_step_for_step(task, change, optimizer):
    classes, loss = TASKS[task]
    base = Recipe(hidden=(9, 6), activation="silu", lr=0.02, momentum=0.8, batch_size=32, epochs=3)
    assert_matches_pytorch(
        replace(base, optimizer=optimizer, loss=loss, **CHANGES[change]), classes
    )


@pytest.mark.parametrize("batch_size", [1, 256, 300, None])
def test_batches_of_any_size_match_pytorch(batch_size):
    recipe = Recipe(hidden=(4,), optimizer="sgd", lr=0.01, batch_size=batch_size, epochs=2)
    assert_matches_pytorch(replace(recipe, input_scale=1), 3, rows=610)


def test_dropout_masks_do_not_depend_on_padding_or_chunks():
    recipe = Recipe(hidden=(5, 3), activation="silu", dropout=0.4, batch_size=300, epochs=2)
    assert_matches_pytorch(recipe, 3, rows=610)


@pytest.mark.parametrize("hidden", [(6,), (9, 6), (5, 12, 12, 1), (130, 141), (64, 32)], ids=str)
@pytest.mark.parametrize("change", [{}, EVERYTHING | {"ema": 1, "schedule": "cosine"}])
def test_muon_matches_its_definition_by_singular_values(hidden, change):
    recipe = Recipe(hidden=hidden, activation="silu", optimizer="muon", lr=0.01, epochs=3)
    assert_matches_pytorch(replace(recipe, **change), 7)


def test_a_muon_step_is_nearly_orthogonal_and_about_as_large_as_adams():
    data, _, init = problem(7, (16, 5), rows=200, inputs=30)
    recipe = Recipe(hidden=(16, 5), optimizer="muon", lr=0.01, batch_size=None, epochs=1)
    step = run_of(recipe, 7, data, None, init).weights[1][0] - init[1][0]
    np.testing.assert_allclose(np.linalg.svdvals(step) / (0.2 * 0.01 * 16**0.5), 1, atol=0.46)


def test_muon_waits_while_a_zeroed_last_layer_passes_it_no_gradient():
    data, _, _ = problem(0, ())
    recipe = Recipe(optimizer="muon", start="constant", lr=0.01, epochs=20)
    losses = run_of(recipe, 0, data, None, None).history.train_loss
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("hidden", [(130, 141), (192, 160, 32)], ids=str)
def test_wide_layers_match_pytorch(hidden):
    recipe = Recipe(hidden=hidden, activation="silu", optimizer="sgd", lr=0.05, epochs=2)
    assert_matches_pytorch(recipe, 26, inputs=150)


def test_decay_is_pytorchs_adamw_and_l2_is_twice_its_sgd_decay():
    (X, y, _), _, init = problem(0, ())
    base = Recipe(hidden=(), batch_size=None, lr=0.05, epochs=20, penalize_bias=True)
    for recipe, kind in (
        (replace(base, weight_decay=0.6), torch.optim.AdamW),
        (replace(base, optimizer="sgd", l2=0.3), torch.optim.SGD),
    ):
        weight, bias = (torch.tensor(part, requires_grad=True) for part in init[0])
        optimizer = kind([weight, bias], lr=0.05, weight_decay=0.6)
        for _ in range(20):
            optimizer.zero_grad()
            (((torch.tensor(X) @ weight + bias)[:, 0] - torch.tensor(y)) ** 2).mean().backward()
            optimizer.step()
        found = run_of(recipe, 0, (X, y), None, init).weights[0][0]
        np.testing.assert_allclose(found, weight.detach(), atol=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_one_step_follows_the_finite_difference_gradient(task):
    classes, loss = TASKS[task]
    (X, y, weights), _, init = problem(classes, (4,))

    def objective():
        (first, first_bias), (second, second_bias) = init
        z = 1 / (1 + np.exp(-(X @ first + first_bias))) @ second + second_bias
        if classes > 2:
            losses = np.log(np.exp(z).sum(axis=1)) - z[np.arange(len(y)), y.astype(int)]
        else:
            error = np.abs((1 / (1 + np.exp(-z[:, 0])) if classes else z[:, 0]) - y)
            losses = (
                {None: -np.log1p(-error), "mse": error**2, "mae": error}[loss]
                if classes
                else error**2
            )
        return np.average(losses, weights=weights) + 0.1 * (np.sum(first**2) + np.sum(second**2))

    recipe = Recipe(hidden=(4,), activation="sigmoid", optimizer="sgd", lr=1, batch_size=None)
    run = run_of(replace(recipe, epochs=1, l2=0.1, loss=loss), classes, (X, y, weights), None, init)
    for before, after in zip(sum(init, ()), sum(run.weights, ()), strict=True):
        for at in np.ndindex(before.shape):
            value, sides = before[at], []
            for nudge in (1e-5, -1e-5, 0):
                before[at] = value + nudge
                sides.append(objective())
            assert value - after[at] == pytest.approx((sides[0] - sides[1]) / 2e-5, abs=2e-6)


def test_the_circle_matches_an_independent_c_program():
    points = np.loadtxt(shared("circle/points.csv"), delimiter=",", skiprows=1)
    expected = json.loads(shared("circle/reference.json").read_text())
    base = Recipe(hidden=(20,), activation="sigmoid", loss="mse", batch_size=None, epochs=500)
    changes = ({}, {"l2": 0.01, "penalize_bias": True}, {"dropout": 0.3}, {"patience": 50})
    *runs, stopped = train(
        [replace(base, **change) for change in changes],
        (points[:160, :2], points[:160, 2]),
        (points[160:, :2], points[160:, 2]),
        init=[(layer["weight"], layer["bias"]) for layer in expected["init"]],
    )
    for run, (name, within) in zip(
        runs, {"plain": 2e-5, "l2": 2e-5, "dropout": 2e-3}.items(), strict=True
    ):
        for epoch, losses in expected[name].items():
            found = (
                run.history.train_loss[int(epoch) - 1],
                run.history.validation_loss[int(epoch) - 1],
            )
            assert found == pytest.approx(losses, abs=within)
    assert (stopped.history.epochs, stopped.best_epoch) == pytest.approx((233, 183), abs=1)
