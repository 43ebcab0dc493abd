"""The snippets are run: as pasted, and from the engine's own start, to arrive at its weights."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support import loans, quick_fit

from snugfit import Recipe, train
from snugfit.report.snippets import Context, module_snippet, snippets
from snugfit.tasks import task_for

ROWS, INPUTS = 48, 5
BASE = Recipe(hidden=(7, 6), batch_size=None, epochs=12, lr=0.02)
SGD = replace(BASE, optimizer="sgd", lr=0.1)
TUNED = replace(BASE, activation="silu", betas=(0.8, 0.95), schedule="cosine", warmup=0.25)
PYTORCH = {
    "plain": BASE,
    "l2": replace(BASE, l2=0.02),
    "mean l2": replace(BASE, l2=1.5, l2_reduction="mean", activation="sigmoid"),
    "linear": replace(BASE, hidden=(), l2=0.05),
    "momentum and l2": replace(SGD, momentum=0.8, l2=0.02),
    "sgd with l2 and decay": replace(SGD, l2=0.02, weight_decay=0.2),
    "input scales": replace(TUNED, input_scale=4, input_l1=0.01, weight_decay=0.3),
    "input scales under sgd": replace(SGD, input_scale=4, input_l1=0.01),
    "adamw": replace(TUNED, weight_decay=0.5),
    "both, on biases too": replace(TUNED, weight_decay=0.5, l2=0.02, penalize_bias=True),
    "momentum and decay": replace(SGD, momentum=0.8, weight_decay=0.3, schedule="cosine"),
    "averaged": replace(TUNED, ema=2.5),
    "warmup alone": replace(BASE, warmup=0.5),
}


@pytest.fixture
def torch():
    """On one thread: with networks this small, more only wait for each other."""
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield torch
    torch.set_num_threads(threads)


def problem(recipe, classes):
    random = np.random.default_rng(classes)
    X = random.normal(size=(ROWS, INPUTS)).astype(np.float32)
    y = np.arange(ROWS) % classes if classes else X[:, 0] * X[:, 1]
    widths = (INPUTS, *recipe.hidden, classes if classes > 2 else 1)
    init = [
        (random.normal(0, 0.5, widths[at : at + 2]), random.normal(0, 0.5, widths[at + 1]))
        for at in range(len(widths) - 1)
    ]
    return X, y, init


def defined(recipe, classes):
    """What the snippet defines, without its loop over the folds."""
    context = Context(task_for(range(classes)), recipe.epochs)
    snippet, names = snippets(recipe, context, "[]")["PyTorch"], {}
    exec(snippet.partition("total = 0")[0], names)
    return names


def assert_engine_agrees(layers, recipe, classes, X, y, init):
    task = "classification" if classes else "regression"
    (run,) = train(recipe, (X, y), task=task, init=init)
    for found, expected in zip(layers, run.weights, strict=True):
        np.testing.assert_allclose(found[0], expected[0], atol=3e-4)
        np.testing.assert_allclose(found[1], expected[1], atol=3e-4)


def train_in_pytorch(recipe, classes, X, y, init):
    import torch

    names = defined(recipe, classes)
    model = names["make_model"](INPUTS)
    names["make_model"] = lambda _: model

    def linears(model):
        return [layer for layer in model if isinstance(layer, torch.nn.Linear)]

    for layer, (weight, bias) in zip(linears(model), init, strict=True):
        layer.load_state_dict({"weight": torch.tensor(weight.T), "bias": torch.tensor(bias)})
    model = names["train"](X, y.astype("f4"), np.ones(len(y), "f4")).requires_grad_(False)
    layers = [[layer.weight.T, layer.bias] for layer in linears(model)]
    if recipe.input_scale:
        layers[0][0] = model[0](torch.eye(INPUTS)) @ layers[0][0]
    return layers


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("name", PYTORCH)
def test_pytorch_matches_the_engine(torch, name, classes):
    given = (PYTORCH[name], classes, *problem(PYTORCH[name], classes))
    assert_engine_agrees(train_in_pytorch(*given), *given)


@pytest.mark.parametrize(
    ("classes", "settings"),
    [
        *((2, {"loss": loss}) for loss in ("mse", "mae")),
        *((0, {"loss": loss}) for loss in ("mae", "poisson")),
        (0, {"loss": "quantile", "quantile": 0.8}),
        *((classes, {"label_smoothing": 0.2}) for classes in (2, 3)),
    ],
)
def test_pytorch_matches_every_loss(torch, classes, settings):
    X, y, init = problem(BASE, classes)
    given = (replace(BASE, **settings), classes, X, np.maximum(y, 0), init)
    assert_engine_agrees(train_in_pytorch(*given), *given)


def test_batches_are_allowed_for(torch):
    recipe = replace(TUNED, batch_size=16, l2=0.05, lr=0.01)
    X, y, init = problem(recipe, 0)
    X[:], y[:] = X[0], y[0]  # With identical rows, the order of the batches cannot matter.
    assert_engine_agrees(train_in_pytorch(recipe, 0, X, y, init), recipe, 0, X, y, init)


def test_a_library_that_cannot_follow_the_recipe_gets_no_snippet():
    def libraries(**changes):
        return list(snippets(replace(BASE, **changes), Context(task_for(range(2)), 5), "[]"))

    assert libraries(l2=0.1) == libraries(optimizer="muon", hidden=(7,)) == ["PyTorch", "Keras"]
    assert libraries(optimizer="muon") == ["PyTorch"]


USUAL = {"hidden": (16,), "epochs": 10, "ema": 1, "dropout": 0.1, "input_l1": 1e-3}


@pytest.mark.parametrize(
    ("target", "options", "libraries"),
    [
        ("default", {"set": USUAL, "vary": {"weight_decay": [0.1]}}, ["PyTorch", "Keras"]),
        ("home", {"set": USUAL, "vary": {"label_smoothing": [0.1]}, "weight": "loss"}, ["Keras"]),
        ("loss", {"set": {"optimizer": "muon", "epochs": 30}, "vary": {"l2": [0.01]}}, ["PyTorch"]),
    ],
)
def test_as_pasted_it_scores_what_the_run_did(target, options, libraries, tmp_path):
    table = loans(700)
    table.drop("loss" if target == "default" else "default").write_csv(tmp_path / "loans.csv")
    record = quick_fit(tmp_path / "loans.csv", target, folds=2, seed=3, **options).record
    (run,) = (run for run in record.runs if run.name == record.chosen.name)
    code = "\n".join(record.snippets[library] for library in libraries)
    environment = os.environ | {"KERAS_BACKEND": "torch", "KERAS_HOME": str(tmp_path)}
    line = [sys.executable, "-c", code]
    done = subprocess.run(line, env=environment, capture_output=True, text=True, check=False)
    found = [float(line.split()[-1]) for line in done.stdout.splitlines()]
    assert found == pytest.approx([run.validation_loss] * len(libraries), rel=0.05), done.stderr


def test_a_modules_snippet_regularizes_as_the_study_did_and_names_the_targets_scale(torch):
    nn, names = torch.nn, {}
    recipe = replace(
        BASE, weight_decay=0.1, dropout=0.2, mixup=0.2, l2=0.01, l2_toward="start", ema=1
    )
    snippet = module_snippet(
        replace(recipe, epochs=80), Context(task_for([]), 80), ROWS, (100.0, 5.0)
    )["PyTorch"]
    exec(snippet, names)
    assert "outputs * 5 + 100" in snippet
    X = torch.randn(ROWS, INPUTS, generator=torch.Generator().manual_seed(0))
    layers = [nn.Dropout(0.1), nn.Linear(INPUTS, 32), nn.Dropout(0.5), nn.Linear(32, 1)]
    model = names["train"](nn.Sequential(*layers), X, 100 + 5 * X[:, 0])
    assert (model[0].p, model[2].p) == pytest.approx((0.04, 0.2))
    assert (model(X)[:, 0] - X[:, 0]).square().mean() < 0.1
