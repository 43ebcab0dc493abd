"""What a study assumes when it is not told, from the size of the data alone."""

import math

import numpy as np

from snugfit.data.splitting import Structure
from snugfit.records import settings
from snugfit.records.recipe import Recipe
from snugfit.study.options import Options
from snugfit.study.split import Supply

FOLDS = 5
_MOST_ROWS_FOR_FOLDS = {FOLDS: 20_000, 3: 60_000}
"""More rows validate well enough with fewer folds; beyond these there is one split."""
_EPOCHS = {"quick": 24, "normal": 48, "thorough": 96}
_LEAST_STEPS = {"quick": 400, "normal": 1_000, "thorough": 2_000}
_ROWS_FOR_ALL_EPOCHS = 20_000


def folds_for(structure: Structure, supply: Supply, options: Options) -> int:
    rows = len(supply.main) * (1 - options.test_fraction)
    folds = next((count for count, most in _MOST_ROWS_FOR_FOLDS.items() if rows <= most), 1)
    units = len(np.unique(structure.units[supply.main])) * (1 - options.test_fraction)
    return max(1, min(folds, math.floor(units / 2)))  # Panels need two units in a fold.


def base_recipe(options: Options, train_rows: int) -> Recipe:
    """The user's base, or a strong one without regularizers; then whatever `set` fixes."""
    if options.base:
        return settings.changed(options.base, options.set)
    # About 64 to 128 steps an epoch, within the batch sizes that train well and fast.
    usual_batch = int(np.clip(2 ** math.floor(math.log2(train_rows / 64)), 64, 512))
    batch_size = options.set.get("batch_size", usual_batch) or train_rows
    epochs = max(
        _EPOCHS[options.effort] * min(1, math.sqrt(_ROWS_FOR_ALL_EPOCHS / train_rows)),
        _LEAST_STEPS[options.effort] / math.ceil(train_rows / batch_size),
    )
    strong = Recipe(
        hidden=(64, 64),
        start="constant",
        input_scale=8,
        betas=(0.9, 0.95),
        lr=0.01,
        schedule="cosine",
        warmup=0.05,
        batch_size=usual_batch,
        epochs=math.ceil(epochs),
    )
    return settings.changed(strong, options.set)
