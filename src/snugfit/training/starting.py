"""The built-in network's starting weights."""

from itertools import pairwise

import numpy as np

from snugfit.records import limits
from snugfit.records.errors import SnugfitError
from snugfit.records.network import Layer
from snugfit.records.objective import Objective
from snugfit.records.recipe import Recipe
from snugfit.training.protocol import Fold


def starting_layers(recipe: Recipe, fold: Fold) -> list[Layer]:
    """The fold's `init`, or else weights that depend on the seed and the layer's shape alone."""
    objective = Objective.of(fold.classes, recipe.loss)
    shapes = list(pairwise((fold.train.inputs.shape[1], *recipe.hidden, objective.outputs)))
    limits.WEIGHTS.check(sum(inputs * outputs for inputs, outputs in shapes))
    if fold.init is not None:
        return _checked(fold.init, shapes)

    layers: list[Layer] = []
    for depth, (inputs, outputs) in enumerate(shapes):
        draws = np.random.default_rng([fold.seed, depth]).uniform(-1, 1, (inputs + 1, outputs))
        values = (draws / np.sqrt(max(inputs, 1))).astype(np.float32)
        layers.append((values[:-1], values[-1]))
    if recipe.start == "constant":
        guess = Objective.of(fold.classes).constant_guess(fold.train.targets, fold.train.weights)
        weight, bias = layers[-1]
        weight[:], bias[:] = 0, objective.outputs_of(guess)[0]
    return layers


def _checked(init: list[Layer], shapes: list[tuple[int, int]]) -> list[Layer]:
    layers = [
        (np.asarray(weight, np.float32), np.asarray(bias, np.float32)) for weight, bias in init
    ]
    found = [(weight.shape, bias.shape) for weight, bias in layers]
    needed = [(shape, shape[1:]) for shape in shapes]
    if found != needed:
        raise SnugfitError(
            f"init must hold a (weight, bias) pair per layer, shaped {needed}; got {found}. "
            "Make it match the inputs and the recipe's hidden widths."
        )
    return layers
