"""A recipe: every setting of one training run."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

from snugfit.records import limits, rules
from snugfit.records.errors import SnugfitError

Activation = Literal["relu", "sigmoid", "silu"]
Loss = Literal["cross-entropy", "mse", "mae"]

ADAM_EPSILON = 1e-8

REGULARIZERS_OFF: dict[str, Any] = {
    "l2": 0.0,
    "weight_decay": 0.0,
    "dropout": 0.0,
    "patience": None,
}
BUILT_IN_ONLY = ("hidden", "activation", "start", "input_scale", "input_l1")
"""The fields that mean nothing for a user's own module."""
REGULARIZER_NAMES = {
    "l2": "L2",
    "weight_decay": "weight decay",
    "dropout": "dropout",
    "patience": "early stopping",
}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train one network. The defaults have no regularizer."""

    hidden: tuple[int, ...] = (64, 64)
    """The widths of the hidden layers; `()` is a linear model."""
    activation: Activation = "relu"
    start: Literal["random", "constant"] = "random"
    """`"constant"` zeroes the last layer's weights, so training starts from the constant guess."""
    input_scale: float = 0.0
    """Above 0, each input is multiplied by a scale that learns this many times faster than the
    weights, and decays with them. The scales are folded into the weights that a run returns."""

    optimizer: Literal["adam", "sgd"] = "adam"
    betas: tuple[float, float] = (0.9, 0.999)
    momentum: float = 0.0
    """For SGD: `velocity = momentum * velocity + gradient`, as in PyTorch."""
    lr: float = 1e-3
    schedule: Literal["constant", "cosine"] = "constant"
    warmup: float = 0.0
    """The share of all steps over which the learning rate climbs from 0."""
    batch_size: int | None = 64
    """`None` is the full batch."""
    epochs: int = 100
    loss: Loss | None = None
    """`None` is cross-entropy for classes and mean squared error for numbers."""

    l2: float = 0.0
    """Adds `l2 * sum(w**2)` to the mean data loss, so `2 * l2 * w` to the gradient."""
    l2_reduction: Literal["sum", "mean"] = "sum"
    """`"mean"` divides the penalty by the number of penalized values."""
    weight_decay: float = 0.0
    """Decoupled, as in AdamW: each step multiplies the weights by `1 - lr * weight_decay`."""
    penalize_bias: bool = False
    """Whether `l2` and `weight_decay` act on biases too."""
    dropout: float = 0.0
    """Inverted, on hidden units: survivors are scaled by `1 / (1 - dropout)` while training."""
    input_l1: float = 0.0
    """Adds `input_l1 * sum(abs(scale))` over the input scales, which turns useless inputs off."""
    patience: int | None = None
    """Stop after this many epochs in a row without a strictly lower validation loss, and return
    the best epoch's weights however training ends."""

    def __post_init__(self) -> None:
        rules.enforce(self, RULES)
        if self.lr * self.weight_decay >= 1:
            raise SnugfitError(
                "lr * weight_decay must be below 1, or each step wipes out the weights; "
                f"got {self.lr:g} * {self.weight_decay:g}. Lower one of them."
            )
        if self.input_l1 and not self.input_scale:
            raise SnugfitError(
                f"input_l1={self.input_l1:g} acts on the input scales, and input_scale is 0. "
                "Set input_scale too, for example to 8."
            )

    @property
    def regularizers(self) -> tuple[str, ...]:
        """The names of the regularizer fields that are on."""
        return tuple(name for name, off in REGULARIZERS_OFF.items() if getattr(self, name) != off)

    def kept_epoch(self, best: int | None, last: int) -> int:
        """The epoch whose weights a run of this recipe returns."""
        return (self.patience and best) or last

    def penalized_values(self, inputs: int, outputs: int) -> int:
        """How many values of the built-in network `l2` and `weight_decay` act on."""
        shapes = pairwise((inputs, *self.hidden, outputs))
        return sum((above + self.penalize_bias) * below for above, below in shapes)

    def without(self, regularizers: Iterable[str] = REGULARIZERS_OFF) -> "Recipe":
        """This recipe with those regularizers, or all of them, turned off."""
        return replace(self, **{name: REGULARIZERS_OFF[name] for name in regularizers})


RECIPE = rules.Rule("a snugfit.Recipe", lambda value: isinstance(value, Recipe))
RULES = {
    "hidden": rules.tuple_of(
        rules.whole(1), "layer widths of 1 or more: (64, 64) in Python, 64x64 in a command"
    ),
    "activation": rules.one_of("relu", "sigmoid", "silu"),
    "start": rules.one_of("random", "constant"),
    "input_scale": rules.NOT_NEGATIVE,
    "optimizer": rules.one_of("adam", "sgd"),
    "betas": rules.tuple_of(
        rules.FRACTION, "two numbers from 0 to below 1: 0.9x0.999 in a command", length=2
    ),
    "momentum": rules.FRACTION,
    "lr": rules.POSITIVE,
    "schedule": rules.one_of("constant", "cosine"),
    "warmup": rules.FRACTION,
    "batch_size": rules.whole(1).or_none(),
    "epochs": rules.whole(1, limits.EPOCHS.most),
    "loss": rules.one_of("cross-entropy", "mse", "mae").or_none(),
    "l2": rules.NOT_NEGATIVE,
    "l2_reduction": rules.one_of("sum", "mean"),
    "weight_decay": rules.NOT_NEGATIVE,
    "penalize_bias": rules.FLAG,
    "dropout": rules.FRACTION,
    "input_l1": rules.NOT_NEGATIVE,
    "patience": rules.whole(1, limits.EPOCHS.most).or_none(),
}
