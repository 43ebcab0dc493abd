"""The two trainers share no arithmetic, so each is the other's oracle."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch_modules.modules import fold_of, run

from snugfit.records.network import Network
from snugfit.records.recipe import MODULE_ONLY, REGULARIZERS, Recipe
from snugfit.torch.devices import CPU
from snugfit.torch.trainer import NetworkTrainer
from snugfit.training.compiled.trainer import CompiledTrainer
from snugfit.training.protocol import Job
from snugfit.training.schedule import starting_layers

BASE = Recipe(hidden=(8, 6), activation="silu", lr=0.02, batch_size=16, epochs=6)
SETTINGS = [
    {},
    {"l2": 0.01},
    {"l2": 1.0, "l2_reduction": "mean", "penalize_bias": True},
    {"weight_decay": 2.0},
    {"weight_decay": 2.0, "l2": 0.02, "penalize_bias": True, "betas": (0.8, 0.95)},
    {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 0.5, "l2": 0.01},
    {"schedule": "cosine", "warmup": 0.2, "weight_decay": 1.0},
    {"batch_size": None},
    {"ema": 1.5, "patience": 2, "lr": 0.1, "epochs": 12},
    {"patience": 2, "lr": 0.1, "epochs": 20},
]
BUILT_IN_SETTINGS = [
    {"input_scale": 5.0, "input_l1": 0.02, "weight_decay": 1.0, "l2": 0.01, "penalize_bias": True},
    {"start": "constant", "activation": "sigmoid"},
    {"hidden": ()},
    {"optimizer": "muon", "hidden": (5, 8, 6), "l2": 0.01, "weight_decay": 1.0, "ema": 1.0},
    {"activation": "relu"},
]


def both(job, on_progress=lambda _: False):
    return (trainer.train(job, on_progress) for trainer in (NetworkTrainer(CPU), CompiledTrainer()))


def assert_same(found, expected, inputs):
    for curve, values in vars(expected.history).items():
        np.testing.assert_allclose(getattr(found.history, curve), values, rtol=1e-3)
    assert (found.best_epoch, found.diverged) == (expected.best_epoch, expected.diverged)
    np.testing.assert_allclose(found.held_out, expected.held_out, atol=2e-3)
    np.testing.assert_allclose(found.predict(inputs), expected.predict(inputs), atol=1e-3)


@pytest.mark.parametrize("settings", SETTINGS + BUILT_IN_SETTINGS, ids=str)
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_built_in_network(classes, settings):
    fold = fold_of(classes, weighted=classes != 2)
    (found,), (expected,) = both(Job((replace(BASE, **settings),), fold))
    assert type(found.fitted) is Network
    assert_same(found, expected, fold.train.inputs)


@pytest.mark.parametrize("loss", ["mse", "mae"])
def test_losses_on_the_sigmoid(loss):
    fold = fold_of(2)
    (found,), (expected,) = both(Job((replace(BASE, loss=loss),), fold))
    assert_same(found, expected, fold.train.inputs)


@pytest.mark.parametrize("name", sorted({*REGULARIZERS} - {*MODULE_ONLY, "patience"}))
def test_both_trainers_follow_every_regularizer(name):
    plain, fold = replace(BASE, input_scale=1.0), fold_of(3)
    without, under = (both(Job((one,), fold)) for one in (plain, replace(plain, **{name: 0.3})))
    for (before,), (after,) in zip(without, under, strict=True):
        assert not np.allclose(before.held_out, after.held_out, atol=1e-3)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_users_module(settings):
    recipe, fold = replace(BASE, **settings), fold_of(3)
    layers = []
    for weight, bias in starting_layers(recipe, fold):
        linear = nn.Linear(*weight.shape)
        linear.load_state_dict({"weight": torch.tensor(weight.T), "bias": torch.tensor(bias)})
        layers += [linear, nn.SiLU()]
    (expected,) = CompiledTrainer().train(Job((recipe,), fold), lambda _: False)
    assert_same(run(nn.Sequential(*layers[:-1]), recipe, fold), expected, fold.train.inputs)


def test_batch_norm_statistics_are_averaged_with_the_weights():
    fold = fold_of(3)
    inputs = fold.train.inputs
    module = nn.Sequential(nn.BatchNorm1d(inputs.shape[1]), nn.Linear(inputs.shape[1], 3))
    found = run(module, replace(BASE, batch_size=None, ema=2.0), fold).fitted.tensors()
    steps = np.arange(1, BASE.epochs + 1)
    share = np.average(1 - 0.9**steps, weights=np.exp(steps / 2))
    np.testing.assert_allclose(found["0.running_mean"], share * inputs.mean(axis=0), atol=1e-6)


def test_one_training_serves_several_patiences():
    fold = fold_of(2)
    recipes = tuple(replace(BASE, lr=0.1, epochs=25, patience=each) for each in (1, None, 4))
    found, expected = both(Job(recipes, fold))
    assert len({each.history.epochs for each in found}) == 3
    for pair in zip(found, expected, strict=True):
        assert_same(*pair, fold.train.inputs)


def test_part_of_a_schedule_without_validation_rows():
    fold = replace(fold_of(3), validation=None, panels=None)
    (found,), (expected,) = both(Job((replace(BASE, schedule="cosine"),), fold, last_epoch=4))
    assert found.history.epochs == 4
    assert_same(found, expected, fold.train.inputs)


def test_divergence_is_labelled():
    recipe = replace(BASE, optimizer="sgd", lr=1e6)
    (found,), (expected,) = both(Job((recipe,), fold_of(0)))
    assert found.diverged
    assert expected.diverged
    assert found.history.epochs < recipe.epochs


def test_dropout_acts_in_training_alone():
    fold = fold_of(3)
    plain, dropped = (
        NetworkTrainer(CPU).train(Job((replace(BASE, dropout=rate),), fold), lambda _: False)[0]
        for rate in (0.0, 0.5)
    )
    assert dropped.history.train_loss[-1] > plain.history.train_loss[-1]
    losses = dropped.task.row_losses(dropped.predict(fold.train.inputs), fold.train.targets)
    assert dropped.history.train_loss[-1] == pytest.approx(losses.mean(), rel=1e-5)


def test_the_progress_callback_makes_the_current_epoch_the_last():
    (found,) = NetworkTrainer(CPU).train(Job((BASE,), fold_of()), lambda share: share >= 0.5)
    assert found.history.epochs == 3
