from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snugfit import Recipe, SnugfitError, diagnose, train
from snugfit.lessons.circle_runs import Draws, points, starting_weights
from snugfit.lessons.common import CLASSIC_SEED

CLASSIC = Recipe(hidden=(20,), activation="sigmoid", loss="mse", batch_size=None, epochs=500)
LONG = replace(CLASSIC, lr=0.05, epochs=5000, penalize_bias=True)
CIRCLE = {
    "classic": (CLASSIC, 0.2, "not-learning"),
    "classic with L2": (replace(CLASSIC, l2=0.01, penalize_bias=True), 0.2, "not-learning"),
    "classic with dropout": (replace(CLASSIC, dropout=0.3), 0.2, "not-learning"),
    "classic with patience": (replace(CLASSIC, patience=50), 0.2, "not-learning"),
    "longer": (replace(CLASSIC, epochs=3750), 0.2, "underfitting"),
    "noisy": (LONG, 1.0, "overfitting"),
    "crushed": (replace(LONG, l2=1e-3), 1.0, "not-learning"),
}

TIME = np.linspace(0, 1, 60)
FALL = np.exp(-12 * TIME)
SHAPES = {
    "good fit": (0.2 + 0.45 * FALL, 0.22 + 0.45 * FALL, "good-fit"),
    "good fit to a noisy table": (0.57 + 0.12 * FALL, 0.6 + 0.09 * FALL, "good-fit"),
    "learned in the first epoch": (0.002 + 0.001 * FALL, 0.004 + 0.001 * TIME, "good-fit"),
    "zero loss": (0 * TIME, 0 * TIME, "good-fit"),
    "upturn": (0.3 + 0.3 * FALL - 0.25 * TIME, 0.33 + 0.3 * FALL + 0.2 * TIME, "overfitting"),
    "wide flat gap": (0.01 + 0.6 * FALL, 0.45 + 0.2 * FALL, "overfitting"),
    "memorized noise": (0.69 * FALL, 0.69 + 2 * TIME, "overfitting"),
    "still falling": (0.68 - 0.3 * TIME, 0.69 - 0.28 * TIME, "underfitting"),
    "slowly falling": (0.69 - 0.04 * TIME, 0.69 - 0.04 * TIME, "underfitting"),
    "settled high": (0.65 + 0.04 * FALL, 0.655 + 0.04 * FALL, "underfitting"),
    "both rise": (0.2 + 0.4 * FALL + 0.1 * TIME, 0.22 + 0.4 * FALL + 0.1 * TIME, "underfitting"),
    "stuck": (0.69 + 0.3 * FALL, 0.69 + 0.3 * FALL, "not-learning"),
    "explodes": (0.6 * np.exp(9 * TIME), 0.7 * np.exp(9 * TIME), "diverged"),
    "explodes at the end": (np.r_[0.2 + FALL, 80], np.r_[0.2 + FALL, 90], "diverged"),
    "exploded in the first epoch": (1e9 + 0 * TIME, 1e9 + 0 * TIME, "diverged"),
}
GUESS = 0.69


@cache
def circle(recipe, noise):
    """Both curves, and the constant guess's loss on each set of rows."""
    draws = Draws(CLASSIC_SEED)
    X, y = points(draws, 200, noise)
    init = starting_weights(draws, recipe.hidden)
    (run,) = train(recipe, (X[:160], y[:160]), (X[160:], y[160:]), init=init)
    errors = (y - y[:160].mean()) ** 2
    history = run.history
    return history.train_loss, history.validation_loss, errors[:160].mean(), errors[160:].mean()


@pytest.mark.parametrize("name", CIRCLE)
@pytest.mark.parametrize("regularized", [False, True])
def test_circle_runs_get_their_verdicts_from_either_constant_or_both(name, regularized):
    recipe, noise, verdict = CIRCLE[name]
    *curves, on_train, on_validation = circle(recipe, noise)
    for first, second in [(on_train, on_validation), (on_train, None), (on_validation, None)]:
        found = diagnose(
            *curves, first, constant_validation_loss=second, regularized_train_loss=regularized
        )
        assert found.verdict == verdict


def test_a_light_penalty_on_the_noisy_circle_still_learns():
    *curves, on_train, on_validation = circle(replace(LONG, l2=1e-4), 1.0)
    found = diagnose(*curves, on_train, constant_validation_loss=on_validation)
    assert found.verdict in ("good-fit", "overfitting")


@pytest.mark.parametrize("name", CIRCLE)
def test_without_a_constant_not_learning_is_inconclusive_and_the_rest_stand(name):
    recipe, noise, verdict = CIRCLE[name]
    found = diagnose(*circle(recipe, noise)[:2])
    assert found.verdict == ("inconclusive" if verdict == "not-learning" else verdict)
    assert "Without the constant guess's loss" in found.caveats[0]


def test_noise_labels_are_memorized_and_a_heavy_penalty_stops_all_learning():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 10)), np.arange(300) % 2
    free = Recipe(start="constant", lr=0.006, schedule="cosine", epochs=60)
    runs = train([free, replace(free, l2=1.0)], (X[:200], y[:200]), (X[200:], y[200:]))
    found = [diagnose(r.history.train_loss, r.history.validation_loss, np.log(2)) for r in runs]
    assert [each.verdict for each in found] == ["overfitting", "not-learning"]
    assert "more regularization" in found[0].advice
    assert "less regularization" in found[1].advice


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("unit", [1e-200, 1e-6, 1, 3e9, 1e200])
def test_shapes_get_their_verdicts_in_any_units(name, unit):
    train_loss, validation_loss, verdict = SHAPES[name]
    assert diagnose(train_loss * unit, validation_loss * unit, GUESS * unit).verdict == verdict


@pytest.mark.parametrize("name", ["good fit", "upturn", "still falling", "stuck", "explodes"])
@pytest.mark.parametrize("shift", [-0.5, -3])
def test_losses_may_be_negative(name, shift):
    train_loss, validation_loss, verdict = SHAPES[name]
    assert diagnose(train_loss + shift, validation_loss + shift, GUESS + shift).verdict == verdict


@pytest.mark.parametrize("epochs", [20, 200, 5000])
@pytest.mark.parametrize(("rise", "verdict"), [(0, "good-fit"), (0.15, "overfitting")])
def test_noise_neither_makes_nor_hides_an_upturn(epochs, rise, verdict):
    random, time = np.random.default_rng(epochs), np.linspace(0, 1, epochs)
    fall = 0.4 + 0.3 * np.exp(-12 * time)
    verdicts = Counter(
        diagnose(
            fall - (0.03 + rise) * time + random.normal(0, 0.005, epochs),
            fall + rise * time + random.normal(0, 0.015, epochs),
            GUESS,
        ).verdict
        for _ in range(40)
    )
    assert verdicts[verdict] >= 38


def test_one_spike_at_the_end_is_not_an_upturn():
    train_loss, validation_loss, _ = SHAPES["good fit"]
    assert diagnose(train_loss, np.r_[validation_loss[:-1], 0.4], GUESS).verdict == "good-fit"


def test_the_constant_guesss_own_gap_is_not_overfitting():
    curves = 0.3 + 0.2 * FALL, 0.62 + 0.2 * FALL
    assert diagnose(*curves, 0.5, constant_validation_loss=0.82).verdict == "good-fit"
    assert diagnose(*curves, 0.82, constant_validation_loss=0.82).verdict == "overfitting"


def test_a_training_loss_inflated_by_dropout_is_allowed_for():
    curves = 0.75 + 0.4 * FALL, 0.4 + 0.3 * FALL
    assert diagnose(*curves, GUESS).verdict == "not-learning"
    found = diagnose(*curves, GUESS, regularized_train_loss=True)
    assert found.verdict == "good-fit"
    assert any("dropout" in caveat for caveat in found.caveats)


def test_losing_all_that_was_learned_is_divergence():
    losses = np.r_[0.1 + 0.6 * FALL, np.full(20, 0.7)]
    assert diagnose(losses, losses).verdict == "diverged"


def test_figures():
    found = diagnose([1.0, 0.5, 0.25, 0.125], [1.0, 0.5, 0.5, 0.75], 1.5)
    assert (found.epochs, found.best_epoch, found.wasted_epochs) == (4, 2, 2)
    assert (found.train_loss, found.validation_loss, found.gap) == (0.125, 0.75, 0.625)
    assert (found.best_validation_loss, found.constant_loss) == (0.5, 1.5)
    assert "from its lowest, 0.5, to 0.75" in found.reason


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_loss_that_is_not_finite_is_divergence_and_never_the_best(bad):
    found = diagnose([1.0, 0.5, 0.4], [1.0, 0.6, bad])
    assert (found.verdict, found.best_epoch, found.gap) == ("diverged", 2, None)
    assert diagnose([bad], [bad]).best_epoch is None


def test_too_little_is_inconclusive():
    assert diagnose([0.5], [0.6], GUESS).verdict == "inconclusive"
    assert diagnose([0.5, 0.3], [0.6, 0.7], GUESS).verdict == "inconclusive"
    assert diagnose([0.5, 0.3, 0.2], [np.nan] * 3).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1]), "train_loss has 2 and validation_loss has 1"),
        (([], []), "at least one"),
        ((0.5, 0.5), "got 0.5"),
        (([[1, 2]], [[1, 2]]), r"shape \(1, 2\)"),
        (([1], ["low"]), "validation_loss must be a list of numbers"),
        (([1, 2], [None, 1]), "holds None"),
        (([1], [1], float("nan")), "constant_loss must be a finite number"),
        (([1], [1], "0.7"), "constant_loss must be a finite number"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(SnugfitError, match=message):
        diagnose(*arguments)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(st.floats(width=32), st.floats(width=32)), min_size=1, max_size=30),
    st.none() | st.floats(-10, 10, width=32),
)
def test_any_curves_get_a_verdict_that_ignores_the_units(pairs, constant):
    curves = np.array(pairs).T
    scaled = diagnose(*(curves * 1024), constant and constant * 1024)
    assert diagnose(*curves, constant).verdict == scaled.verdict
