"""`snugfit.train`: the engine without a study. Numeric arrays go in as they are."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from snugfit.records import limits, rules
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.records.inputs import Inputs
from snugfit.records.network import Layer
from snugfit.records.recipe import Recipe, TaskName
from snugfit.tasks import task_for
from snugfit.training.compiled.trainer import CompiledTrainer
from snugfit.training.protocol import Examples, Fold, Job, Run
from snugfit.training.workers import Threads, twins


def train(
    recipes: Recipe | Iterable[Recipe],
    data: Sequence[ArrayLike],
    validation: Sequence[ArrayLike] | None = None,
    *,
    task: TaskName = "classification",
    seed: int = 0,
    init: list[Layer] | None = None,
    jobs: int | None = None,
) -> list[Run]:
    """Train a network per recipe, all from the same weights and on the same batches.

    `data` and `validation` are `(X, y)` or `(X, y, sample_weights)`, with `X[rows, inputs]` and
    classes numbered from 0. `X` may be a SciPy sparse matrix.
    `init` is a `(weight[inputs, outputs], bias[outputs])` per layer.
    `jobs` is the number of threads, by default one per core; it does not change the result.
    """
    wanted = [recipes] if isinstance(recipes, Recipe) else list(recipes)
    for recipe in wanted:
        rules.check("each recipe", recipe, Recipe)
    rules.check("task", task, TaskName)
    training = _examples("data", data)
    validating = None if validation is None else _examples("validation", validation)
    if validating and type(validating.inputs) is not type(training.inputs):
        raise SnugfitError("X must be sparse in both data and validation, or in neither.")
    if validating is None and any(recipe.patience for recipe in wanted):
        raise SnugfitError("patience needs validation rows, and got none. Pass (X_val, y_val).")
    if validating and validating.inputs.shape[1] != training.inputs.shape[1]:
        raise SnugfitError(
            f"The validation rows must have the training rows' {training.inputs.shape[1]} "
            f"columns; got {validating.inputs.shape[1]}."
        )
    targets = np.concatenate([part.targets for part in (training, validating) if part])
    kind = task_for(range(_count_classes(targets) if task == "classification" else 0))
    for recipe in wanted:
        kind.under(recipe).targets(targets, "y")
    fold = Fold(kind, training, validating, rules.check("seed", seed, rules.Seed), init=init)

    trainer = CompiledTrainer()
    trainer.prepare(lambda message: print(message, file=sys.stderr))
    work = [Job(group, fold) for group in twins(wanted)]
    finished = Threads(rules.check("jobs", jobs, rules.Jobs | None)).run(
        trainer, work, lambda *_: False
    )
    by_recipe = {run.recipe: run for _, runs in finished for run in runs}
    return [by_recipe[recipe] for recipe in wanted]


def _examples(name: str, parts: Sequence[ArrayLike]) -> Examples:
    if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
        raise SnugfitError(f"{name} must be (X, y) or (X, y, weights); got {type(parts).__name__}.")
    inputs = _sparse(name, parts[0]) if issparse(parts[0]) else _numbers(name, parts[0])
    targets, *rest = (_numbers(name, part) for part in parts[1:])
    targets = targets[:, 0] if targets.shape[1:] == (1,) else targets
    weights = rest[0] if rest else np.ones_like(targets)
    if (
        len(inputs.shape) != 2
        or 0 in inputs.shape
        or not targets.shape == weights.shape == inputs.shape[:1]
    ):
        shapes = ", ".join(str(part.shape) for part in (inputs, targets, *rest))
        raise SnugfitError(f"{name} must be X[rows, inputs] with a y per row; got shapes {shapes}.")
    if weights.min() < 0 or not weights.any():
        raise SnugfitError(f"Weights must be 0 or more and not all 0; {name} has {weights.min()}.")
    return Examples.weighted(inputs, targets, weights)


def _sparse(name: str, matrix: Any) -> Inputs:
    if matrix.ndim != 2:
        raise SnugfitError(f"{name} must be X[rows, inputs]; got the shape {matrix.shape}.")
    inputs = Inputs.of(matrix)
    _numbers(name, inputs.sparse.data)
    return inputs


def _numbers(name: str, values: Any) -> Floats:
    remedy = "snugfit.fit takes text and blanks."
    try:
        array = np.ascontiguousarray(values, np.float32)
    except (TypeError, ValueError) as error:
        raise SnugfitError(f"{name} must hold numbers only: {error}. {remedy}") from None
    if not np.isfinite(array).all():
        raise SnugfitError(f"{name} must hold finite numbers; found NaN or infinity. {remedy}")
    return array


def _count_classes(targets: Floats) -> int:
    if (strays := targets[(targets < 0) | (targets % 1 != 0)]).size:
        raise SnugfitError(
            f"Classes must be numbered 0, 1, 2 and so on; found {strays[0]:g}. "
            'To predict a number, pass task="regression".'
        )
    limits.CLASSES.check(int(targets.max()) + 1)
    return max(int(targets.max()) + 1, 2)
