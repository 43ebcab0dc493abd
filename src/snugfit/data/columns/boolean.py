"""Truth values: true and false, yes and no, 1 and 0."""

import math
from typing import TYPE_CHECKING, Any

import polars as pl

from snugfit.data.columns.base import Column
from snugfit.data.columns.profile import ColumnProfile, Shape
from snugfit.data.columns.values import NotPlain, filled_text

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
        return given.look_up(in_any_case(TRUTH_MARKS), math.nan)

    def treatment(self) -> str:
        return "two values"

    def shown(self, feature: float) -> str:
        return "yes" if feature else "no"


def in_any_case(values: dict[str, Any]) -> dict[str, Any]:
    """With each key in the usual mixes of capitals, since ONNX looks text up as it is."""
    cases = (str.lower, str.upper, str.title, str.capitalize)
    return {case(text): value for text, value in values.items() for case in cases}
