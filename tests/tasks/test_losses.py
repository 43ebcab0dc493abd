"""One table of tests for every loss, so that a new one is covered as soon as it is declared."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from snugfit import Recipe
from snugfit.tasks import Classification, Regression
from snugfit.tasks.losses import LOSSES
from snugfit.training.compiled.trainer import CompiledTrainer
from snugfit.training.protocol import Examples, Fold, Job
from snugfit.training.schedule import starting_layers

GENERATOR = np.random.default_rng(0)
INPUTS, WEIGHTS = GENERATOR.normal(size=(300, 4)).astype(np.float32), GENERATOR.uniform(1, 3, 300)
COUNTS = GENERATOR.poisson(np.exp(INPUTS[:, 0])).astype(float)
RECIPE = Recipe(hidden=(), optimizer="sgd", lr=0.1, batch_size=None, epochs=5)
TASKS = [
    replace(task, loss=name, quantile=0.8 if name == "quantile" else 0.5)
    for task in (Regression(), Classification((0, 1)), Classification((0, 1, 2)))
    for name, loss in LOSSES.items()
    if task.kind in loss.suits
]
every_task = pytest.mark.parametrize("task", TASKS, ids=lambda t: f"{t.description}, {t.loss}")


def targets_for(task):
    return COUNTS if isinstance(task, Regression) else np.minimum(COUNTS, len(task.classes) - 1)


def job_for(task, targets, **settings):
    rows = Examples.weighted(INPUTS, targets, WEIGHTS)
    recipe = replace(RECIPE, loss=task.loss, quantile=task.quantile, **settings)
    return Job((recipe,), Fold(task, rows, rows, seed=0))


def trained(trainer, job):
    return trainer.train(job, lambda _: False)[0]


@pytest.mark.parametrize(
    ("loss", "oracle"),
    [
        ("mse", metrics.mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("quantile", lambda *pair: metrics.mean_pinball_loss(*pair, alpha=0.8)),
        ("poisson", metrics.mean_poisson_deviance),
    ],
)
def test_formulas_match_scikit_learn(loss, oracle):
    predictions = np.exp(INPUTS[:, :1].astype(float))
    found = Regression(loss=loss, quantile=0.8).row_losses(predictions, COUNTS)
    assert found.mean() == pytest.approx(oracle(COUNTS, predictions[:, 0]))


@every_task
def test_no_nearby_constant_beats_the_constant_guess(task):
    targets = targets_for(task)

    def loss(prediction):
        return task.row_losses(prediction.repeat(len(targets), axis=0), targets) @ WEIGHTS

    guess = task.constant_guess(targets, WEIGHTS)
    moved = task.outputs_of(guess) + GENERATOR.normal(0, 0.1, (20, task.outputs))
    assert loss(guess) <= min(loss(one[None]) for one in task.predictions(moved))


@every_task
def test_the_loss_on_a_scaled_target_converts_back(task):
    targets, predictions = targets_for(task), task.predictions(INPUTS[:, : task.outputs])
    scale = task.target_scale(targets, WEIGHTS)
    scaled = task.row_losses(scale.apply(predictions), scale.apply(targets))
    expected = task.row_losses(predictions, targets)
    np.testing.assert_allclose(scaled * task.loss_unit(scale.scale), expected, atol=1e-9)


@every_task
def test_the_engine_follows_the_formula_and_its_gradient(task):
    pytest.importorskip("torch")
    from snugfit.torch.devices import CPU
    from snugfit.torch.trainer import NetworkTrainer

    job = job_for(task, targets := targets_for(task))
    run, by_autograd = (trained(one, job) for one in (CompiledTrainer(), NetworkTrainer(CPU)))
    np.testing.assert_allclose(run.held_out, by_autograd.held_out, atol=1e-4)
    losses = task.row_losses(task.predictions(run.held_out), targets)
    expected = np.average(losses, weights=WEIGHTS)
    assert run.history.validation_loss[-1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("classes", [2, 3, 7])
def test_soft_labels_train_as_in_pytorch(classes, smoothing):
    torch = pytest.importorskip("torch")
    from snugfit.torch.devices import CPU
    from snugfit.torch.trainer import NetworkTrainer

    task = Classification(tuple(range(classes)))
    soft, hard = GENERATOR.dirichlet(np.arange(classes) + 0.5, 300), targets_for(task)
    job = job_for(task, soft, label_smoothing=smoothing)
    # A student learns from a teacher's probabilities, and is judged on the true classes.
    job = replace(job, fold=replace(job.fold, validation=Examples.weighted(INPUTS, hard, WEIGHTS)))
    layer = [torch.tensor(p, requires_grad=True) for p in starting_layers(RECIPE, job.fold)[0]]

    def loss(labels, smoothing=0.0):
        logits = torch.tensor(INPUTS) @ layer[0] + layer[1]
        logits = torch.hstack([0 * logits, logits]) if classes == 2 else logits
        each = torch.nn.CrossEntropyLoss(reduction="none", label_smoothing=smoothing)
        return each(logits.double(), torch.tensor(labels)) @ torch.tensor(WEIGHTS / WEIGHTS.sum())

    optimizer = torch.optim.SGD(layer, RECIPE.lr)
    for _ in range(RECIPE.epochs):
        optimizer.zero_grad()
        loss(soft, smoothing).backward()
        optimizer.step()
    expected = loss(soft).item(), loss(hard.astype(int)).item()
    for run in (trained(one, job) for one in (CompiledTrainer(), NetworkTrainer(CPU))):
        np.testing.assert_allclose(run.weights[0][0], layer[0].detach(), atol=1e-5)
        found = run.history.train_loss[-1], run.history.validation_loss[-1]
        assert found == pytest.approx(expected, rel=1e-5)
    losses = task.row_losses(task.predictions(run.held_out), soft)
    assert np.average(losses, weights=WEIGHTS) == pytest.approx(expected[0], rel=1e-5)
    guess = task.constant_guess(soft, WEIGHTS)[0]
    np.testing.assert_allclose(guess, np.average(soft, axis=0, weights=WEIGHTS))
