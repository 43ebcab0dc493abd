"""A recipe: every setting of one training run. Each regularizer is declared here, on its field."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta

from snugfit.records import limits
from snugfit.records.errors import SnugfitError
from snugfit.records.rules import (
    Count,
    Fraction,
    NotNegative,
    Positive,
    Share,
    check_fields,
    field_types,
)

TaskName = Literal["classification", "regression"]
LossName = Literal["cross-entropy", "mse", "mae", "quantile", "poisson"]
"""Each is defined in `tasks/losses.py`."""
Activation = Literal["relu", "sigmoid", "silu"]
Epochs = Annotated[int, Meta(ge=1, le=limits.EPOCHS.most)]
Widths = Annotated[
    tuple[Count, ...],
    Meta(description="layer widths of 1 or more: (64, 64) in Python, 64x64 in a command"),
]
Betas = Annotated[
    tuple[Fraction, Fraction],
    Meta(description="two numbers from 0 to below 1: 0.9x0.999 in a command"),
]

Keyword = Annotated[
    bool | int | float | str | None, Meta(description="a number, text, true, false or none")
]
Keywords = Annotated[
    tuple[tuple[str, Keyword], ...], Meta(description="pairs of a keyword and its value")
]

ADAM_EPSILON = 1e-8
BUILT_IN_ONLY = ("hidden", "activation", "start", "input_scale", "input_l1")
"""The fields that mean nothing for a user's own module."""
MODULE_ONLY = ("mixup", "l2_toward", "model")
"""The fields that the built-in network cannot follow."""


@dataclass(frozen=True)
class Regularizer:
    """Marks a field of `Recipe` as a regularizer. Its type is its range, and its default is off."""

    title: str
    meaning: str
    """What it does, in words that can follow the title in a sentence."""
    formula: str
    """A name in braces stands for the value of that setting."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train one network. The defaults have no regularizer."""

    hidden: Widths = (64, 64)
    """The widths of the hidden layers; `()` is a linear model."""
    activation: Activation = "relu"
    start: Literal["random", "constant"] = "random"
    """`"constant"` zeroes the last layer's weights, so training starts from the constant guess."""
    input_scale: NotNegative = 0.0
    """Above 0, each input is multiplied by a scale that learns this many times faster than the
    weights, and decays with them. The scales are folded into the weights that a run returns."""

    optimizer: Literal["adam", "sgd", "muon"] = "adam"
    """`"muon"` is Muon on the matrices between two hidden layers, and Adam on the rest."""
    betas: Betas = (0.9, 0.999)
    momentum: Fraction = 0.0
    """For SGD: `velocity = momentum * velocity + gradient`, as in PyTorch."""
    lr: Positive = 1e-3
    schedule: Literal["constant", "cosine"] = "constant"
    warmup: Fraction = 0.0
    """The share of all steps over which the learning rate climbs from 0."""
    batch_size: Count | None = 64
    """`None` is the full batch."""
    epochs: Epochs = 100
    loss: LossName | None = None
    """`None` is cross-entropy for classes and mean squared error for numbers."""
    quantile: Share = 0.5
    """What `loss="quantile"` aims at."""

    l2: Annotated[
        NotNegative,
        Regularizer("L2", "charges for large weights", "loss + l2 * {l2_reduction}(w**2)"),
    ] = 0.0
    l2_reduction: Literal["sum", "mean"] = "sum"
    """`"mean"` divides the penalty by the number of penalized values."""
    l2_toward: Literal["zero", "start"] = "zero"
    """`"start"` penalizes the distance from the starting weights, such as pretrained ones."""
    weight_decay: Annotated[
        NotNegative,
        Regularizer(
            "weight decay",
            "shrinks the weights a little at each step",
            "w = w * (1 - lr * weight_decay)",
        ),
    ] = 0.0
    penalize_bias: bool = False
    """Whether `l2` and `weight_decay` act on biases too."""
    dropout: Annotated[
        Fraction,
        Regularizer(
            "dropout",
            "silences random units during training",
            "unit = 0 with the chance dropout, and otherwise unit / (1 - dropout)",
        ),
    ] = 0.0
    input_l1: Annotated[
        NotNegative,
        Regularizer("input L1", "turns useless inputs off", "loss + input_l1 * sum(abs(scale))"),
    ] = 0.0
    label_smoothing: Annotated[
        Fraction,
        Regularizer(
            "label smoothing",
            "trains towards a little doubt about each label",
            "label = (1 - label_smoothing) * label + label_smoothing / classes",
        ),
    ] = 0.0
    mixup: Annotated[
        NotNegative,
        Regularizer(
            "mixup",
            "trains on blends of two rows",
            "row = s * row + (1 - s) * another row, labels too, with s from Beta(mixup, mixup)",
        ),
    ] = 0.0
    ema: Annotated[
        NotNegative,
        Regularizer(
            "weight averaging",
            "keeps a moving average of the weights",
            "w = the mean of the weights after each step, weighted by exp(-epochs since / ema)",
        ),
    ] = 0.0
    patience: Annotated[
        Epochs | None,
        Regularizer(
            "early stopping",
            "goes back to the best moment of training",
            "stop after patience epochs without a lower validation loss, and keep the best epoch",
        ),
    ] = None

    model: Keywords = ()
    """Keywords for the factory of a user's module. Each is the setting `model.NAME`."""

    def __post_init__(self) -> None:
        check_fields(self)
        if self.lr * self.weight_decay >= 1:
            raise SnugfitError(
                "lr * weight_decay must be below 1, or each step wipes out the weights; "
                f"got {self.lr:g} * {self.weight_decay:g}. Lower one of them."
            )
        if self.quantile != Recipe.quantile and self.loss != "quantile":
            raise SnugfitError(
                f"quantile={self.quantile:g} is for loss=quantile, and loss is {self.loss}. "
                "Set that loss too."
            )
        if self.input_l1 and not self.input_scale:
            raise SnugfitError(
                f"input_l1={self.input_l1:g} acts on the input scales, and input_scale is 0. "
                "Set input_scale too, for example to 8."
            )

    @property
    def regularizers(self) -> tuple[str, ...]:
        """The names of the regularizer fields that are on."""
        return tuple(name for name in REGULARIZERS if getattr(self, name) != getattr(Recipe, name))

    def check_suits_built_in_network(self) -> None:
        if own := [name for name in MODULE_ONLY if getattr(self, name) != getattr(Recipe, name)]:
            raise SnugfitError(
                f"The setting {own[0]} is for your own PyTorch module, and the built-in network "
                "cannot follow it. Leave it out, or pass --model."
            )

    def kept_epoch(self, best: int | None, last: int) -> int:
        """The epoch whose weights a run of this recipe returns."""
        return (self.patience and best) or last

    def penalized_values(self, inputs: int, outputs: int) -> int:
        """How many values of the built-in network `l2` and `weight_decay` act on."""
        shapes = pairwise((inputs, *self.hidden, outputs))
        return sum((above + self.penalize_bias) * below for above, below in shapes)

    def without(self, regularizers: Iterable[str] | None = None) -> "Recipe":
        """This recipe with those regularizers, or all of them, turned off."""
        names = REGULARIZERS if regularizers is None else regularizers
        return replace(self, **{name: getattr(Recipe, name) for name in names})


SETTING_TYPES = field_types(Recipe)
REGULARIZERS: dict[str, Regularizer] = {
    name: mark
    for name, kind in SETTING_TYPES.items()
    for mark in getattr(kind, "__metadata__", ())
    if isinstance(mark, Regularizer)
}
