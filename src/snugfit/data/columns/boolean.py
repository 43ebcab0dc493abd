"""Truth values: true and false, yes and no, 1 and 0."""

import math
from typing import TYPE_CHECKING, Any

import polars as pl

from snugfit.data.columns.base import Column
from snugfit.data.columns.patterns import MARGIN, in_any_case
from snugfit.data.columns.profile import ColumnProfile, Shape
from snugfit.data.columns.values import BLANKS, NotPlain, filled_text

if TYPE_CHECKING:
    from snugfit.data.tracing import Traced

TRUTH_WORDS = {"true": True, "false": False, "yes": True, "no": False}
TRUTH_MARKS = TRUTH_WORDS | {
    **dict.fromkeys(("t", "y", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("f", "n", "0", "0.0", "0,0"), False),
}
"""Accepted once a column is known to hold truth values. They do not prove it: F may be a sex."""


class Boolean(Column, frozen=True):
    """Its feature is 1 or 0."""

    kind = "boolean"
    shapes = ("truth",)
    wanted = "true or false"

    @classmethod
    def shape_tests(cls, text: pl.Series) -> dict[Shape, pl.Series]:
        return {"truth": text.str.to_lowercase().is_in(list(TRUTH_WORDS))}

    @classmethod
    def suits(cls, cells: ColumnProfile) -> bool:
        return cells.dtype == pl.Boolean or (super().suits(cells) and not cells.named_blanks)

    def cast(self, given: pl.Series) -> pl.Series | None:
        return given if given.dtype == pl.Boolean else None

    def parse(self, text: pl.Series) -> pl.Series:
        lower = text.str.to_lowercase()
        return lower.replace_strict(TRUTH_MARKS, default=None, return_dtype=pl.Boolean)

    def cell_feature(self, value: Any) -> float:
        if (text := filled_text(value)) is None:
            return math.nan
        if text.lower() not in TRUTH_MARKS:
            raise NotPlain
        return TRUTH_MARKS[text.lower()]

    def onnx_feature(self, given: "Traced") -> Any:
        values = {"": math.nan, **dict.fromkeys(BLANKS, math.nan), **TRUTH_MARKS}

        def search(text: "Traced") -> Any:
            found = text.search({in_any_case(k): v for k, v in values.items()}, MARGIN, math.inf)
            return found + (~(found == math.inf)).must_hold(f"{self.name} must be {self.wanted}")

        cases = (str.lower, str.upper, str.title)
        return given.look_up_or({case(k): v for k, v in values.items() for case in cases}, search)

    def treatment(self) -> str:
        return "two values"

    def shown(self, feature: float) -> str:
        return "yes" if feature else "no"
