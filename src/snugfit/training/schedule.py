"""What both trainers follow: the starting weights, the order of the rows and each step's size."""

import math
from itertools import pairwise

import numpy as np

from snugfit.records import limits
from snugfit.records.arrays import Ints
from snugfit.records.errors import SnugfitError
from snugfit.records.network import Layer
from snugfit.records.recipe import Recipe
from snugfit.training.jit import entry
from snugfit.training.protocol import Fold

NEWTON_SCHULZ = ((7.29, -20.133, 14.425), (3.114, -2.402, 0.525))
"""Muon's rounds, each of which takes a singular value `s` to `a s + b s**3 + c s**5`.

Each is a minimax fit to 1, and together they take any `s` from 0.025 to 1 to within 0.46 of 1.
The usual five rounds cost more than the rest of a step, and trained these networks no better.
"""
MUON_SIZE = 0.2
"""The root mean square of a Muon step over `lr`, which is about that of an Adam step."""


@entry
def shuffle(order: Ints, seed: int, epoch: int) -> None:
    """Fill `order` with a permutation that depends on the seed and the epoch alone."""
    state = (np.uint64(seed) << np.uint64(32)) + np.uint64(epoch)
    for row in range(len(order)):
        # SplitMix64 draws, placed by the inside-out form of the Fisher-Yates shuffle.
        state += np.uint64(0x9E3779B97F4A7C15)
        draw = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        draw = (draw ^ (draw >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        other = ((draw >> np.uint64(32)) * np.uint64(row + 1)) >> np.uint64(32)
        order[row] = order[other]
        order[other] = row


@entry
def rate_factor(step: int, steps: int, warmup: float, cosine: bool) -> float:
    """What `lr` is multiplied by at `step`, counted from 0, of `steps`."""
    factor = (step + 1) / (warmup * steps) if step + 1 < warmup * steps else 1.0
    return factor * (1 + math.cos(math.pi * step / steps)) / 2 if cosine else factor


@entry
def average_share(step: int, length: float) -> float:
    """How far a moving average of `length` steps moves toward the weights after `step`, from 0.

    The first share is 1, so the average owes nothing to the starting weights.
    """
    return math.expm1(-1 / length) / math.expm1(-(step + 1) / length) if length else 1.0


def starting_layers(recipe: Recipe, fold: Fold) -> list[Layer]:
    """The fold's `init`, or else weights that depend on the seed and the layer's shape alone."""
    recipe.check_suits_built_in_network()
    task = fold.task.under(recipe)
    shapes = list(pairwise((fold.train.inputs.shape[1], *recipe.hidden, task.outputs)))
    limits.WEIGHTS.check(sum(inputs * outputs for inputs, outputs in shapes))
    if fold.init is not None:
        return _checked(fold.init, shapes)

    layers: list[Layer] = []
    for depth, (inputs, outputs) in enumerate(shapes):
        draws = np.random.default_rng([fold.seed, depth]).uniform(-1, 1, (inputs + 1, outputs))
        values = (draws / np.sqrt(max(inputs, 1))).astype(np.float32)
        layers.append((values[:-1], values[-1]))
    if recipe.start == "constant":
        guess = task.starting_guess(fold.train.targets, fold.train.weights)
        weight, bias = layers[-1]
        weight[:], bias[:] = 0, task.outputs_of(guess)[0]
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
