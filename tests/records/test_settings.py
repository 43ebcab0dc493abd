import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from snugfit import Recipe, SnugfitError
from snugfit.records import settings


def test_a_plain_recipe_has_no_regularizer():
    assert Recipe().regularizers == ()
    assert Recipe(l2=0.1, dropout=0.2, patience=3).without() == Recipe()


def test_numpy_values_and_lists_make_the_same_recipe():
    assert {Recipe(hidden=[np.int64(8)], l2=np.float32(0.5))} == {Recipe(hidden=(8,), l2=0.5)}


def test_vary_gives_the_grid():
    vary = settings.parse_vary(["hidden=8x4, none", "patience=none,50"])
    found = [(recipe.hidden, recipe.patience) for recipe in settings.grid(Recipe(), vary)]
    assert found == [((8, 4), None), ((8, 4), 50), ((), None), ((), 50)]


@given(
    st.builds(
        Recipe,
        hidden=st.lists(st.integers(1, 999), max_size=3),
        l2=st.sampled_from([0, 1e-7, 0.003, 25]),
        batch_size=st.none() | st.integers(1, 999),
        penalize_bias=st.booleans(),
    )
)
def test_a_spelled_recipe_reads_back(recipe):
    typed = settings.spell_all(settings.of(recipe)).split()
    assert settings.changed(Recipe(), settings.parse_set(typed)) == recipe


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("dropout=1", "dropout must be at least 0 and below 1; got 1"),
        ("dropuot=0.1", "no setting 'dropuot'. Did you mean 'dropout'"),
        ("l2=-1", "l2 must be a number of 0 or more; got -1"),
        ("lr=nan", "lr must be a number above 0; got nan"),
        ("epochs=2.5", "epochs must be a whole number"),
        ("hidden=64,64", "64x64 in a command"),
        ("activation=tanh", "one of 'relu', 'sigmoid', 'silu'"),
        ("weight_decay=5000", "wipes out the weights"),
        ("dropout", "takes NAME=VALUE"),
    ],
)
def test_an_impossible_setting_gets_the_rule_and_the_value(typed, message):
    with pytest.raises(SnugfitError, match=message):
        settings.changed(Recipe(), settings.parse_set([typed]))


def test_a_huge_grid_is_refused_before_it_is_built():
    with pytest.raises(SnugfitError, match="at most 2,000 recipes in a grid; found 1,000,000,000"):
        settings.grid(Recipe(), dict.fromkeys(("l2", "lr", "epochs"), range(1, 1001)))
