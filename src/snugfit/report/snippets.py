"""Writes a recipe as PyTorch and Keras code, from `templates/snippets/`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from snugfit.records.recipe import Recipe
from snugfit.records.settings import spell
from snugfit.tasks import Classification, Task

_WRITTEN = ("l2", "weight_decay", "dropout", "input_l1", "label_smoothing", "mixup", "ema")
"""The regularizers that the templates write. Any other, but for early stopping, gets no script."""


@dataclass(frozen=True)
class Context:
    task: Task
    epochs: int
    """Where to stop, which may be before the end of the recipe's schedule."""


def snippets(recipe: Recipe, context: Context, folds: str) -> dict[str, str]:
    """A script for each library that can follow the recipe. `folds` is code that loads the data."""
    templates = {"PyTorch": "pytorch"}
    if recipe.optimizer != "muon" or len(recipe.hidden) < 2:  # Keras's Muon takes other steps.
        templates["Keras"] = "keras"
    return _render(templates, recipe, context, folds=folds)


def module_snippet(
    recipe: Recipe,
    context: Context,
    rows: int,
    units: tuple[float, float] | None,
    rates: Sequence[str] = ("p",),
) -> dict[str, str]:
    """A script that trains a user's module.

    `units` are a scaled target's centre and scale, and `rates` the attributes that hold dropout.
    """
    more = {"rows": rows, "units": units, "rates": list(rates)}
    return _render({"PyTorch": "module"}, recipe, context, **more)


def _render(
    templates: dict[str, str], recipe: Recipe, context: Context, **more: object
) -> dict[str, str]:
    if recipe.without([*_WRITTEN, "patience"]).regularizers:
        return {}
    # Multiplying a parameter by `pace` makes it learn `input_scale` times as fast.
    pace = recipe.input_scale ** (0.5 if recipe.optimizer == "sgd" else 1)
    task = context.task.under(recipe)
    values = {"recipe": recipe, "task": task, "epochs": context.epochs, "pace": pace}
    values |= {"has_classes": isinstance(task, Classification), "formula": task.definition.code}
    return {
        library: _environment().get_template(f"{name}.py.jinja").render(values | more).strip()
        for library, name in templates.items()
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
