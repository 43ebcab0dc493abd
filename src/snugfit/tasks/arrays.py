"""The task of a user's module whose targets or outputs are more than one class or number a row.

Such outputs can dwarf the data: a mask for each image, or a vocabulary for each token. So a study
never keeps them. Each row's are reduced at once to its *scores*, which are its loss and then the
means that the metrics need, and those scores are what this task's `predictions` hold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from snugfit.records.arrays import Floats, finite
from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import Recipe, TaskName
from snugfit.records.summary import Scores
from snugfit.tasks.classification import Classification
from snugfit.tasks.regression import Regression
from snugfit.tasks.task import Scored, Task

if TYPE_CHECKING:
    import polars as pl

IGNORED = -100
"""PyTorch's mark for a place that has no class, such as padding."""
Form = Literal["numbers", "labels", "classes"]
"""What each element of a target is. A label is a yes or a no, with a sigmoid of its own."""
Shape = tuple[int, ...]

_SCORES: dict[Form, tuple[str, ...]] = {
    "numbers": ("squared", "absolute"),
    "labels": ("correct", "found", "flagged", "present"),
    "classes": ("correct",),
}


@dataclass(frozen=True, kw_only=True)
class Arrays(Task):
    """A row's loss is the mean over its elements. Shapes here leave out the axis of the rows."""

    size: int = 1
    """The number of outputs that a factory is told: the classes, or else a row's elements."""
    shape: Shape = ()
    """Of the first row's target."""
    form: Form | None = None
    """`None` if only the user's loss knows how outputs and targets relate."""
    class_count: int = 2
    class_axis: int = 1
    """In a batch of outputs: 1, as in PyTorch, or -1."""
    ignored: int = IGNORED
    """The class that counts for nothing: the `ignore_index` of the user's loss, if it has one."""
    has_own_loss: bool = False
    has_metrics: bool = False
    """Whether the outputs mean what `form` takes them to. Under the user's loss they may not."""
    shows_targets: bool = False
    """Whether the module gets the targets too, for a decoder or a loss of its own."""
    whole_output: bool = False
    """Whether the loss gets all that the module returns, and not one tensor of logits."""
    rows_at_once: int = 1
    """How many rows' outputs fit in memory together."""
    rows_to_judge: int = 1
    """How many may share a batch if each is to get its own loss: 1 if the module averages them."""
    has_inner_loss: bool = False
    """Whether the loss is one that the module computes, so that it cannot score other outputs."""
    constant_shapes: tuple[Shape, ...] = ()
    """Of the constant guess for each tensor in the outputs. An axis of 1 is stretched to fit."""

    @property
    def element(self) -> Task:
        """The task of one element."""
        if self.form in (None, "numbers"):
            return Regression(loss=self.loss, quantile=self.quantile)
        return Classification(tuple(range(self.class_count)), loss=self.loss)

    def under(self, recipe: Recipe) -> Self:
        element = self.element.under(recipe)
        return replace(self, loss=element.loss, quantile=element.quantile)

    @property
    def description(self) -> str:
        return f"{self.form or 'targets'} of shape {self.shape}"

    @property
    def outputs(self) -> int:
        return self.size

    @property
    def score_names(self) -> tuple[str, ...]:
        return ("loss", *(_SCORES[self.form] if self.form and self.has_metrics else ()))

    @property
    def kept_values(self) -> int:
        return len(self.score_names)

    def predictions(self, outputs: Floats) -> Floats:
        return outputs.astype(np.float64)

    def outputs_of(self, predictions: Floats) -> Floats:
        return predictions

    def constant_guess(self, targets: Floats, weights: Floats) -> Floats:
        raise NotImplementedError("It needs the module's outputs: see model/arrays.py.")

    def terms(self, predictions: Floats, targets: Floats) -> Floats:
        return predictions[:, 0]

    def guesses(self, predictions: Floats, constant: Floats) -> Floats:
        """`Model.judged` puts the constant guess's scores after each row's own."""
        return predictions[:, self.kept_values :]

    def term_losses(self, terms: Floats, targets: Floats) -> Floats:
        return terms

    @property
    def metric_name(self) -> Literal["accuracy", "RMSE", "loss"]:
        return self.element.metric_name if self.has_metrics else "loss"

    def metric(self, predictions: Floats, targets: Floats, weights: Floats) -> float:
        found = self._metrics(predictions, weights)[self.metric_name.lower()]
        return np.nan if found is None else found

    def scores(self, scored: Scored, constant: Floats) -> Scores:
        own, guessed = (
            self._metrics(one, scored.weights) for one in (scored.predictions, scored.constant)
        )
        return Scores(rows=len(scored.weights), metrics=own, constant_metrics=guessed)

    def _metrics(self, scores: Floats, weights: Floats) -> dict[str, float | None]:
        means = dict(zip(self.score_names, np.average(scores, 0, weights), strict=False))
        found = {"loss": means["loss"]}
        if "squared" in means:
            found = {"rmse": np.sqrt(means["squared"]), "mae": means["absolute"]}
        if "correct" in means:
            found = {"accuracy": means["correct"]}
        if "found" in means:
            with np.errstate(invalid="ignore"):
                found["precision"] = means["found"] / means["flagged"]
                found["recall"] = means["found"] / means["present"]
        return {name: finite(value) for name, value in found.items()}

    def decode(self, predictions: Floats) -> NDArray[Any]:
        raise NotImplementedError("Scores hold no answers: see model/arrays.py.")

    def as_given(self, name: str, targets: Floats) -> "pl.Series":
        """A study holds one number for each row's target, by which rows can be told apart."""
        return Regression().as_given(name, targets)

    def columns(self, predictions: Floats) -> "list[pl.Series]":
        return []


@dataclass(frozen=True)
class Values:
    """What the targets hold, besides NaN and the ignored class."""

    low: float
    high: float
    are_whole: bool
    are_floats: bool
    are_one_hot: bool


def read_form(
    values: Values, shapes: Sequence[tuple[Shape, Shape]], asked: TaskName | None
) -> tuple[Form, int]:
    """The form and class axis that suit some batches' pairs of output and target shapes."""
    outputs, targets = shapes[0]
    found = f"For each row, the module gives {outputs} and the target has the shape {targets}"
    if all(_bare(given) == _bare(wanted) for given, wanted in shapes):
        is_binary = values.are_whole and values.low >= 0 and values.high <= 1
        if is_binary and asked != "regression":
            return "classes" if values.are_one_hot else "labels", 1
        if asked == "regression" or (values.are_floats and asked is None):
            return "numbers", 1
        raise SnugfitError(
            f"{found}, with values from {values.low:g} to {values.high:g}. If those are amounts, "
            'pass floats or task="regression". If they are classes, give the module an axis with '
            "an output for each class. For anything else, pass loss=."
        )
    axes = [
        axis
        for axis, rest in ((1, slice(1, None)), (-1, slice(-1)))[: len(outputs)]
        if all(_bare(given[rest]) == _bare(wanted) for given, wanted in shapes)
    ]
    if not axes or not values.are_whole or asked == "regression":
        raise SnugfitError(
            f"{found}. Numbers, and labels of 0 or 1, need outputs of the same shape. Classes are "
            "whole numbers, and need one more axis, first or last. For anything else, pass loss=."
        )
    if len(axes) > 1:
        raise SnugfitError(
            f"{found}, so the classes could lie on either end. Say which with a loss: "
            "loss=nn.CrossEntropyLoss() for the first, and for the last, "
            "loss=lambda z, y: F.cross_entropy(z.movedim(-1, 1), y)."
        )
    count = outputs[min(axes[0], 0)]
    if values.low < 0 or values.high >= count:
        raise SnugfitError(
            f"{found}, so classes run from 0 to {count - 1}; found {values.low:g} to "
            f"{values.high:g}. Give the module more outputs, or mark what to ignore with {IGNORED}."
        )
    return "classes", axes[0]


def _bare(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
