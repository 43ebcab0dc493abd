import random
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array
from sklearn.metrics import log_loss

from snugfit import Recipe, SnugfitError, train
from snugfit.tasks import Classification
from snugfit.training.compiled.activations import drop_out
from snugfit.training.compiled.loop import advance
from snugfit.training.compiled.trainer import CompiledTrainer, _start
from snugfit.training.protocol import TRAIN_CURVE_ROWS, Examples, Fold, Job
from snugfit.training.schedule import shuffle
from snugfit.training.stopping import start_watch, watch_epoch

OVERFITS = Recipe(hidden=(32,), lr=0.02, batch_size=16, epochs=40)


def noisy(rows, seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, 6))
    return X, (X[:, 0] + generator.normal(size=rows) > 0).astype(int), generator.uniform(0, 4, rows)


DATA, VALIDATION = noisy(90, 0), noisy(60, 1)


def loss_of(run, data):
    X, y, weights = data
    return log_loss(y, run.predict(X), sample_weight=weights)


def same(one, other):
    pairs = zip(one.fitted.tensors().values(), other.fitted.tensors().values(), strict=True)
    curves = one.history.validation_loss, other.history.validation_loss
    return all(np.array_equal(*pair) for pair in (*pairs, curves))


def job_of(*recipes, panels=None):
    return Job(
        recipes,
        Fold(
            Classification((0, 1)),
            Examples.weighted(*DATA),
            Examples.weighted(*VALIDATION),
            0,
            panels,
        ),
    )


@pytest.mark.parametrize("patience", [3, 1000])
@pytest.mark.parametrize("ema", [0, 2])
def test_the_best_weights_return_whether_patience_or_the_epochs_run_out(patience, ema):
    (run,) = train([replace(OVERFITS, patience=patience, ema=ema)], DATA, VALIDATION)
    assert run.history.epochs == min(run.best_epoch + patience, 40) > run.best_epoch
    assert loss_of(run, VALIDATION) == pytest.approx(run.history.validation_loss.min(), rel=1e-5)


def test_the_best_weights_return_after_divergence():
    X, y, _ = DATA
    recipe = Recipe(hidden=(), optimizer="sgd", lr=3, batch_size=None, epochs=500, patience=400)
    (run,) = train([recipe], (X, y), (X, y), task="regression")
    assert run.diverged
    assert run.history.epochs < 400
    assert np.mean((run.predict(X) - y) ** 2) == pytest.approx(
        run.history.validation_loss[0], rel=1e-4
    )


@pytest.mark.parametrize(
    ("losses", "stops_after", "restores"),
    [([1, 0.8, 0.9, 0.9, 0.1], 4, 2), ([1, 1, 1, 0.1], 3, 1), ([1, np.nan, np.nan, 0.1], 3, 1)],
)
def test_patience_counts_epochs_without_a_strictly_lower_loss(losses, stops_after, restores):
    watch = start_watch(job_of(Recipe(patience=2)))
    rows, outputs = np.zeros(60, np.float32), np.zeros((60, 1), np.float32)
    goes_on = [
        watch_epoch(watch, at, float(loss), rows, outputs) for at, loss in enumerate(losses, 1)
    ]
    assert (goes_on.index(False) + 1, watch.best_epoch[0, -1]) == (stops_after, restores)


def test_reported_losses_are_weighted_means_without_penalty_or_dropout():
    (run,) = train([replace(OVERFITS, l2=0.01, dropout=0.5, weight_decay=0.1)], DATA, VALIDATION)
    assert run.history.train_loss[-1] == pytest.approx(loss_of(run, DATA), rel=1e-5)
    assert run.history.validation_loss[-1] == pytest.approx(loss_of(run, VALIDATION), rel=1e-5)
    assert run.history.weight_norm[-1] == pytest.approx(sum((w**2).sum() for w, _ in run.weights))


def test_on_large_data_the_training_curve_is_close_to_the_whole_loss():
    data = noisy(3 * TRAIN_CURVE_ROWS, 2)
    (run,) = train([Recipe(hidden=(4,), epochs=2)], data)
    assert run.history.train_loss[-1] == pytest.approx(loss_of(run, data), rel=0.05)


def test_a_run_is_the_same_alone_or_in_a_sweep_on_any_number_of_threads():
    wild = replace(OVERFITS, optimizer="sgd", lr=1e30)
    changes = ({}, {"patience": 2}, {"patience": 9}, {"dropout": 0.3}, {"hidden": (140, 140)})
    recipes = [replace(OVERFITS, **change) for change in changes]
    diverged, *sweep = train([wild, *recipes], DATA, VALIDATION, jobs=4)
    assert diverged.diverged
    for recipe, run in zip(recipes, sweep, strict=True):
        assert not run.diverged
        assert same(run, train([recipe], DATA, VALIDATION, jobs=1)[0])
    assert not same(sweep[0], train([OVERFITS], DATA, VALIDATION, seed=1)[0])
    assert len(advance.signatures) == 1, "one compilation serves every recipe"


def test_training_resumes_at_any_chunk():
    job = job_of(replace(OVERFITS, dropout=0.2, ema=1, epochs=3))
    whole, pieces = _start(job), _start(job)
    assert not advance(whole, 10**6)
    while advance(pieces, 1):
        pass
    np.testing.assert_array_equal(pieces.net.parameters, whole.net.parameters)
    np.testing.assert_array_equal(pieces.record.curves, whole.record.curves)


def test_a_panel_is_judged_at_the_epoch_that_the_other_panels_pick():
    recipe, panels = replace(OVERFITS, patience=3), np.arange(60) % 3
    (run,) = CompiledTrainer().train(job_of(recipe, panels=panels), lambda _: False)
    for panel in range(3):
        others = [part[panels != panel] for part in VALIDATION]
        expected = train([recipe], DATA, others)[0].fitted.outputs(VALIDATION[0][panels == panel])
        np.testing.assert_allclose(run.held_out[panels == panel], expected, atol=1e-5)


def test_global_random_state_and_float_mode_are_left_alone():
    python, numpy = random.getstate(), np.random.get_state()[1].copy()
    train([replace(OVERFITS, dropout=0.3)], DATA, jobs=1)
    assert random.getstate() == python
    np.testing.assert_array_equal(np.random.get_state()[1], numpy)
    assert np.float32(1e-30) * np.float32(1e-10) > 0


def test_dropout_masks_are_fair_independent_and_nested():
    ones = np.ones(100_000)
    values, slopes = drop_out(ones, 0.3)
    kept = values > 0
    np.testing.assert_array_equal(values, slopes)
    assert np.unique(values) == pytest.approx([0, 1 / 0.7])
    assert stats.binomtest(kept.sum(), len(kept), 0.7).pvalue > 0.001
    for other in (np.roll(kept, 1), drop_out(ones, 0.3, draw=1)[0], drop_out(ones, 0.3, seed=1)[0]):
        assert stats.pearsonr(kept, other).pvalue > 0.001
    assert (drop_out(ones, 0.5)[0][~kept] == 0).all()


def test_every_order_of_the_rows_is_equally_likely():
    orders = np.zeros((4800, 4), np.int64)
    for epoch, order in enumerate(orders):
        shuffle(order, 0, epoch)
    seen, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(seen) == 24
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": (DATA[0], DATA[1][:5])}, "a y per row"),
        ({"data": (DATA[0] * np.nan, DATA[1])}, "finite numbers"),
        ({"data": ([["a"]], [1])}, "numbers only"),
        ({"data": (DATA[0], DATA[2])}, 'task="regression"'),
        ({"data": (*DATA[:2], -DATA[2])}, "Weights must be 0 or more"),
        ({"validation": (DATA[0][:, :2], DATA[1])}, "6 columns; got 2"),
        ({"validation": (csr_array(DATA[0]), DATA[1])}, "sparse in both"),
        ({"data": (csr_array(DATA[0] * np.inf), DATA[1])}, "finite numbers"),
        ({"recipes": [Recipe(patience=3)]}, "patience needs validation rows"),
        ({"recipes": [Recipe(loss="cross-entropy")], "task": "regression"}, "exactly two classes"),
        ({"recipes": [Recipe(hidden=(10**5, 10**5))]}, "at most 100,000,000 weights"),
        ({"init": [(np.zeros((6, 1)), np.zeros(1))]}, "init must hold"),
    ],
)
def test_bad_input_gets_a_clear_message(arguments, message):
    with pytest.raises(SnugfitError, match=message):
        train(**{"recipes": [OVERFITS], "data": DATA} | arguments)


def test_a_job_that_needs_no_curves_trains_alike_and_measures_the_epochs_that_it_keeps():
    job = job_of(OVERFITS, replace(OVERFITS, patience=3), replace(OVERFITS, patience=40))
    whole, sketched = (
        CompiledTrainer().train(replace(job, needs_curves=needed), lambda _: False)
        for needed in (True, False)
    )
    for exact, run in zip(whole, sketched, strict=True):
        assert same(exact, run)
        assert run.history.train_loss[run.kept_epoch - 1] == pytest.approx(loss_of(run, DATA), 1e-5)
    exact, found = whole[0].history.train_loss, sketched[0].history.train_loss
    assert 12 <= np.isclose(found, exact, rtol=1e-5).sum() + 2 < 20
    np.testing.assert_allclose(found, exact, atol=0.1)
