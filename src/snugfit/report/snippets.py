"""Writes a recipe as PyTorch, Keras and scikit-learn code, from `templates/snippets/`."""

from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from snugfit.records.recipe import Recipe
from snugfit.records.settings import differences, spell

_TEMPLATES = {"PyTorch": "pytorch", "Keras": "keras", "scikit-learn": "sklearn"}
_SCIKIT_LEARN_HAS = {
    *("hidden", "activation", "optimizer", "betas", "momentum", "lr", "batch_size", "epochs"),
    *("l2", "l2_reduction", "patience", "loss"),
}


@dataclass(frozen=True)
class Context:
    classes: int
    """0 for a regression."""
    epochs: int
    """Where to stop, which may be before the end of the recipe's schedule."""


def snippets(recipe: Recipe, context: Context, folds: str) -> dict[str, str]:
    """A script for each library that can follow the recipe. `folds` is the code that gets those."""
    return {
        library: _render(template, recipe, context, folds=folds)
        for library, template in _TEMPLATES.items()
        if _can_follow(library, recipe, context.classes)
    }


def module_snippet(
    recipe: Recipe, context: Context, rows: int, units: tuple[float, float] | None
) -> dict[str, str]:
    """For a user's module. `units` are the centre and scale of a target that was standardized."""
    return {"PyTorch": _render("module", recipe, context, rows=rows, units=units)}


def _can_follow(library: str, recipe: Recipe, classes: int) -> bool:
    if library == "Keras":  # Its Muon takes other steps.
        return recipe.optimizer != "muon" or len(recipe.hidden) < 2
    if library == "scikit-learn":
        is_usual = recipe.objective(classes) == Recipe().objective(classes)
        has_all = differences(recipe, Recipe()).keys() <= _SCIKIT_LEARN_HAS
        return has_all and is_usual and recipe.activation != "silu" and recipe.optimizer != "muon"
    return True


def _render(name: str, recipe: Recipe, context: Context, **more: object) -> str:
    # The factor on a parameter that makes it learn `input_scale` times as fast.
    pace = recipe.input_scale ** (0.5 if recipe.optimizer == "sgd" else 1)
    objective = recipe.objective(context.classes)
    values = {"recipe": recipe, "objective": objective, "epochs": context.epochs, "pace": pace}
    return _environment().get_template(f"{name}.py.jinja").render(values | more).strip()


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("snugfit.report", "templates/snippets"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: spell(value) if isinstance(value, float) else value,
    )
