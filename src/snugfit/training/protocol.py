"""What a trainer is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from snugfit.records.arrays import Floats, Ints
from snugfit.records.network import Fitted, Layer, Network
from snugfit.records.recipe import Recipe
from snugfit.tasks import Task

TRAIN_CURVE_ROWS = 2048
"""On more training rows than this, the training curve is measured on a fixed sample of them."""

RACED_SHARE = 0.3
"""A job that may give up does so after this share of its epochs."""

OnProgress = Callable[[float], bool]
"""Called several times a second with the share of a job that is done.

It returns true to make the current epoch the last, and raises to abandon the job.
"""


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows to train or validate on."""

    inputs: Any
    """A float32 `[rows, inputs]` array, `Inputs`, or a module's `Rows`."""
    targets: Floats
    """float32 `[rows, ...]`, in a form that the task takes."""
    weights: Floats
    """float32 `[rows]`, with a mean of 1. A batch's loss is the mean of weight times row loss."""

    @staticmethod
    def weighted(inputs: Any, targets: Floats, weights: Floats) -> "Examples":
        """Examples from weights on any scale."""
        relative = weights / weights.mean(dtype=np.float64)
        return Examples(inputs, targets.astype(np.float32), relative.astype(np.float32))

    def __len__(self) -> int:
        return len(self.targets)


@dataclass(frozen=True, eq=False)
class Fold:
    """The rows, seed and task that the runs being compared share."""

    task: Task
    """Each recipe brings its own loss, which `Job.task` applies."""
    train: Examples
    validation: Examples | None
    """Its inputs have the same form as the training rows': the same columns are lookups."""
    seed: int
    panels: Ints | None = None
    """Splits the validation rows into parts, numbered from 0, for `Run.held_out`."""
    init: list[Layer] | None = None
    units: tuple[float, float] = (0.0, 1.0)
    """The centre and scale that the targets were standardized with."""
    most_curve_rows: int = TRAIN_CURVE_ROWS
    made_up: int = 0
    """So many of the training rows, at their end, are not real. The curve leaves them out."""

    @property
    def curve_rows(self) -> Ints:
        """The training rows that the training curve is measured on."""
        if (rows := len(self.train) - self.made_up) <= self.most_curve_rows:
            return np.arange(rows)
        draws = np.random.default_rng(self.seed)
        return np.sort(draws.choice(rows, self.most_curve_rows, replace=False))


@dataclass(frozen=True, eq=False)
class Job:
    """Recipes that differ in `patience` alone, so that one training serves them all."""

    recipes: tuple[Recipe, ...]
    fold: Fold
    last_epoch: int | None = None
    """Training ends here, while the learning rate follows the recipe's whole schedule."""
    give_up_above: float | None = None
    """A trainer may end the run early if its training loss has not yet been below this."""
    needs_curves: bool = True
    """If not, a trainer may measure the training loss at few epochs but the kept ones, and join
    those by lines. If no recipe stops early either, it may record the last epoch alone."""

    @property
    def recipe(self) -> Recipe:
        """The first recipe, which stands for them all in everything but `patience`."""
        return self.recipes[0]

    @property
    def epochs(self) -> int:
        return self.last_epoch or self.recipe.epochs

    @property
    def task(self) -> Task:
        """The fold's task, with the recipes' loss."""
        return self.fold.task.under(self.recipe)


@dataclass(frozen=True, eq=False)
class History:
    """A value per epoch, measured after that epoch's last update. Epoch 1 is at index 0.

    Both losses are the data loss alone: no penalty and no dropout.
    """

    train_loss: Floats
    validation_loss: Floats
    """NaN throughout for a run without validation rows."""
    weight_norm: Floats
    """`sum(w**2)` over the weights, without the biases."""

    @property
    def epochs(self) -> int:
        return len(self.train_loss)


@dataclass(frozen=True, eq=False)
class Run:
    """One recipe, trained on one fold."""

    recipe: Recipe
    task: Task
    history: History
    best_epoch: int | None
    """The first epoch with the lowest validation loss; `None` if none was finite."""
    diverged: bool
    fitted: Fitted
    """The best epoch's weights with `patience`, and the last epoch's without."""
    held_out: Floats
    """Outputs for the validation rows, `[rows, outputs]`, that are safe to judge the run by.

    With `patience`, each panel's rows come from the epoch that the other panels would have
    stopped at and restored, so no row is judged at an epoch that it helped to pick.
    """

    @property
    def kept_epoch(self) -> int:
        """The epoch whose weights `fitted` holds."""
        return self.recipe.kept_epoch(self.best_epoch, self.history.epochs)

    @property
    def weights(self) -> list[Layer]:
        """`(weight[inputs, outputs], bias[outputs])` for each layer of the built-in network."""
        assert isinstance(self.fitted, Network)
        return self.fitted.layers

    def predict(self, inputs: Any) -> Floats:
        """Numbers, the probability of class 1 of two, or `[rows, classes]` probabilities."""
        predictions = self.task.predictions(self.fitted.outputs(inputs))
        return predictions if self.task.outputs > 1 else predictions[:, -1]


class Trainer(Protocol):
    """Turns jobs into runs: the compiled engine, or PyTorch."""

    @property
    def parallelism(self) -> Literal["threads", "processes"] | None:
        """How jobs may run side by side, if at all."""
        ...

    def prepare(self, announce: Callable[[str], None]) -> None:
        """Do any slow, one-time work before the first job, and say so."""
        ...

    def train(self, job: Job, on_progress: OnProgress) -> list[Run]:
        """A run for each of the job's recipes."""
        ...

    def restore(self, tensors: Mapping[str, Any], recipe: Recipe) -> Fitted: ...
