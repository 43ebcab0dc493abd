"""Writes a recipe as PyTorch, Keras and scikit-learn code, from `templates/snippets/`."""

import math
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from snugfit.records.recipe import Recipe
from snugfit.records.settings import spell

_TEMPLATES = {
    "PyTorch": "pytorch.py.jinja",
    "Keras": "keras.py.jinja",
    "scikit-learn": "sklearn.py.jinja",
}


def snippets(
    recipe: Recipe,
    *,
    classes: int,
    inputs: int | None,
    train_rows: int,
    epochs: int,
    penalized_values: int,
) -> dict[str, str]:
    """Training code for the recipe, by library name. Comments name any setting it cannot follow.

    `classes` is 0 for regression. `inputs` is `None` for a user's own module, which gets PyTorch
    code alone. `epochs` is where to stop, and `penalized_values` is what `l2_reduction="mean"`
    divides by.
    """
    batch_size = min(recipe.batch_size or train_rows, train_rows)
    batches = math.ceil(train_rows / batch_size)
    values = {
        "recipe": recipe,
        "objective": recipe.objective(classes),
        "inputs": inputs,
        "rows": train_rows,
        "batch_size": batch_size,
        "epochs": epochs,
        # The whole schedule, even when `epochs` stops short of its end.
        "schedule_steps": recipe.epochs * batches,
        # The share of the moving average that each step keeps.
        "ema_decay": math.exp(-1 / (recipe.ema * batches)) if recipe.ema else 0.0,
        # The factor on sum(w**2), whatever the recipe's reduction.
        "l2": recipe.l2 / max(penalized_values, 1) if recipe.l2_reduction == "mean" else recipe.l2,
    }
    environment = _environment()
    return {
        library: environment.get_template(template).render(values).strip()
        for library, template in _TEMPLATES.items()
        if inputs is not None or library == "PyTorch"
    }


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("snugfit.report", "templates/snippets"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: spell(value) if isinstance(value, float) else value,
    )
