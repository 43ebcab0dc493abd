"""The snippets are run, and must arrive at the engine's weights from the same start."""

import ast
from dataclasses import replace

import numpy as np
import pytest

from snugfit import Recipe, train
from snugfit.report.snippets import snippets

ROWS, INPUTS = 48, 5
BASE = Recipe(hidden=(7, 6), batch_size=None, epochs=12, lr=0.02)
SGD = replace(BASE, optimizer="sgd", lr=0.1)
TUNED = replace(BASE, activation="silu", betas=(0.8, 0.95), schedule="cosine", warmup=0.25)
EVERYWHERE = {
    "plain": BASE,
    "l2": replace(BASE, l2=0.02),
    "mean l2": replace(BASE, l2=1.5, l2_reduction="mean", activation="sigmoid"),
    "linear": replace(BASE, hidden=(), l2=0.05),
    "momentum and l2": replace(SGD, momentum=0.8, l2=0.02),
    "sgd with l2 and decay": replace(SGD, l2=0.02, weight_decay=0.2),
}
PYTORCH = EVERYWHERE | {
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


def code(recipe, classes=2, inputs=INPUTS, epochs=None):
    layers = problem(recipe, classes)[2]
    return snippets(
        recipe,
        classes=classes,
        inputs=inputs,
        train_rows=ROWS,
        epochs=epochs or recipe.epochs,
        penalized_values=sum(w.size + b.size * recipe.penalize_bias for w, b in layers),
    )


def executed(snippet, **names):
    exec(snippet, names)
    return names


def assert_engine_agrees(layers, recipe, classes, X, y, init):
    task = "classification" if classes else "regression"
    (run,) = train(recipe, (X, y), task=task, init=init)
    for found, expected in zip(layers, run.weights, strict=True):
        np.testing.assert_allclose(found[0], expected[0], atol=3e-4)
        np.testing.assert_allclose(found[1], expected[1], atol=3e-4)


def train_in_pytorch(recipe, classes, X, y, init):
    import torch

    names = executed(code(recipe, classes)["PyTorch"])
    linears = [layer for layer in names["model"] if isinstance(layer, torch.nn.Linear)]
    for layer, (weight, bias) in zip(linears, init, strict=True):
        layer.load_state_dict({"weight": torch.tensor(weight.T), "bias": torch.tensor(bias)})
    names["train"](torch.tensor(X), torch.tensor(y) if classes > 2 else torch.tensor(y).float())
    return [(layer.weight.detach().T, layer.bias.detach()) for layer in linears]


def train_in_sklearn(recipe, classes, X, y, init):
    model = executed(code(recipe, classes)["scikit-learn"])["model"]
    starts = iter(init)
    model._init_coef = lambda *_: tuple(part.copy() for part in next(starts))
    model.epsilon /= 30  # It is added before the bias correction, which magnifies it at first.
    model.fit(X.astype(float), y)
    return zip(model.coefs_, model.intercepts_, strict=True)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("name", PYTORCH)
def test_pytorch_matches_the_engine(torch, name, classes):
    given = (PYTORCH[name], classes, *problem(PYTORCH[name], classes))
    assert_engine_agrees(train_in_pytorch(*given), *given)


@pytest.mark.parametrize("loss", ["mse", "mae"])
def test_pytorch_matches_losses_on_the_sigmoid_output(torch, loss):
    given = (replace(BASE, loss=loss), 2, *problem(BASE, 2))
    assert_engine_agrees(train_in_pytorch(*given), *given)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("name", EVERYWHERE)
def test_sklearn_matches_the_engine(name, classes):
    given = (EVERYWHERE[name], classes, *problem(EVERYWHERE[name], classes))
    assert "No equivalent" not in code(EVERYWHERE[name], classes)["scikit-learn"]
    assert_engine_agrees(train_in_sklearn(*given), *given)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize(
    ("trainer", "base"),
    [(train_in_sklearn, SGD), (train_in_pytorch, TUNED)],
    ids=["alpha", "steps"],
)
def test_batches_are_allowed_for(torch, trainer, base):
    recipe = replace(base, batch_size=16, l2=0.05, lr=0.01)
    X, y, init = problem(recipe, 0)
    X[:], y[:] = X[0], y[0]  # With identical rows, the order of the batches cannot matter.
    assert_engine_agrees(trainer(recipe, 0, X, y, init), recipe, 0, X, y, init)


def test_an_early_epoch_stops_partway_through_the_whole_schedule(torch):
    names = executed(code(replace(BASE, schedule="cosine", patience=3), epochs=6)["PyTorch"])
    names["train"](torch.zeros(ROWS, INPUTS), torch.zeros(ROWS))
    assert names["schedule"].get_last_lr() == pytest.approx([BASE.lr / 2])


def test_dropout_follows_each_hidden_layer_and_the_output_starts_at_zero(torch):
    model = executed(code(replace(BASE, dropout=0.3, start="constant"))["PyTorch"])["model"]
    rates = {at: layer.p for at, layer in enumerate(model) if isinstance(layer, torch.nn.Dropout)}
    assert rates == {2: 0.3, 5: 0.3}
    assert not model[-1].weight.any()


def test_a_users_module_is_regularized_where_the_study_regularized_it(torch):
    from snugfit.torch.module import dropout_rates, weights_of

    nn = torch.nn
    attention = nn.MultiheadAttention(4, 2, add_bias_kv=True)
    layers = [nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.LayerNorm((2, 2)), nn.Dropout2d(0.5)]
    model = nn.ModuleList([*layers, attention, nn.GRU(2, 2, num_layers=2)])
    found = code(replace(BASE, weight_decay=0.1, dropout=0.2), inputs=None)
    assert list(found) == ["PyTorch"]
    decayed, spared = executed(found["PyTorch"], model=model)["optimizer"].param_groups
    assert [getattr(*rate) for rate in dropout_rates(model)] == [0.2] * 3
    assert set(decayed["params"]) == set(weights_of(model))
    assert (decayed["weight_decay"], spared["weight_decay"]) == (0.1, 0)


def test_sklearn_names_each_setting_that_it_cannot_follow():
    recipe = replace(
        TUNED, weight_decay=0.1, dropout=0.2, l2=0.1, penalize_bias=True, input_scale=6, loss="mae"
    )
    lines = code(replace(recipe, start="constant", ema=1, optimizer="muon"))[
        "scikit-learn"
    ].splitlines()
    named = {line.split()[3].split("=")[0].strip(".") for line in lines if "No equivalent" in line}
    assert named == {
        *("weight_decay", "dropout", "penalize_bias", "input_scale", "loss"),
        *("activation", "schedule", "warmup", "start", "ema", "optimizer"),
    }


@pytest.mark.parametrize("name", PYTORCH)
def test_keras_code_parses_and_follows_keras_conventions(name):
    recipe = PYTORCH[name]
    snippet = code(recipe)["Keras"]
    calls = [node for node in ast.walk(ast.parse(snippet)) if isinstance(node, ast.Call)]
    keywords = [keyword.arg for call in calls for keyword in call.keywords]
    penalized_layers = (len(recipe.hidden) + 1) * bool(recipe.l2)
    assert keywords.count("kernel_regularizer") == penalized_layers
    assert keywords.count("bias_regularizer") == penalized_layers * recipe.penalize_bias
    assert (f"L2({recipe.l2})" in snippet) == (recipe.l2 > 0 and recipe.l2_reduction == "sum")
    spares_biases = recipe.weight_decay > 0 and not recipe.penalize_bias
    assert ("exclude_from_weight_decay" in snippet) == spares_biases
