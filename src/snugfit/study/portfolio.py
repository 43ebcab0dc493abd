"""The recipes that a search tries beyond the regularizers alone, as changes to its base.

They were picked, one after another, for what each added to a blend on 26 public tables. So each
covers a kind of table that the others do not.
"""

from dataclasses import dataclass
from typing import Any

from snugfit.data.encoding import Encoding
from snugfit.study.options import Effort


@dataclass(frozen=True)
class Variant:
    encoding: Encoding
    changes: dict[str, Any]


USUAL_STRENGTHS = {"l2": 1e-3, "weight_decay": 0.2, "dropout": 0.2}

_RIDGE_ROWS = 3.0
"""The ridge penalty is this over the number of rows: a fixed prior, which more data outweighs."""

_QUICK = (
    # Steps and thresholds, with little noise.
    Variant("bins", {"activation": "silu", "weight_decay": 0.01, "input_l1": 3e-4}),
    # Columns that nearly repeat each other.
    Variant("whitened", {"weight_decay": 0.15, "input_l1": 4e-3}),
)
_NORMAL = (
    *_QUICK,
    # A few columns that matter among many that do not.
    Variant("plain", {"weight_decay": 0.05, "input_l1": 4e-3}),
    Variant("bins", {"activation": "silu", "lr": 0.02, "weight_decay": 0.15, "input_l1": 4e-3}),
    # Many columns that each matter a little.
    Variant("bins", {"weight_decay": 0.05, "dropout": 0.4}),
    # Smooth and precise.
    Variant("whitened", {"activation": "silu", "weight_decay": 0.03, "input_l1": 1e-3}),
)
_THOROUGH = (
    *_NORMAL,
    Variant("bins", {"weight_decay": 0.05, "dropout": 0.1}),
    Variant("bins", {"weight_decay": 0.05, "dropout": 0.1, "input_l1": 4e-3}),
    Variant("plain", {"activation": "silu", "weight_decay": 0.05, "dropout": 0.1}),
    Variant("whitened", {"weight_decay": 0.15, "dropout": 0.4, "input_l1": 4e-3}),
)

VARIANTS: dict[Effort, tuple[Variant, ...]] = {
    "quick": _QUICK,
    "normal": _NORMAL,
    "thorough": _THOROUGH,
}
MOVES: dict[Effort, int] = {"quick": 0, "normal": 2, "thorough": 6}


def linear_models(rows: int) -> tuple[dict[str, Any], ...]:
    """One that shrinks every weight, and one that turns inputs off."""
    return (
        {"hidden": (), "input_scale": 0, "l2": float(f"{_RIDGE_ROWS / rows:.2g}")},
        {"hidden": (), "l2": 1e-3, "input_l1": 3e-3},
    )
