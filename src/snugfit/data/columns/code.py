"""Whole numbers that are categories as well, as the number of a shop or a diagnosis is."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import polars as pl
from msgspec.structs import asdict, replace
from numpy.typing import NDArray

from snugfit.data.columns.base import UNLISTED, Column
from snugfit.data.columns.category import listed_treatment, listed_values
from snugfit.data.columns.number import Number

if TYPE_CHECKING:
    from snugfit.data.tracing import Traced


class Code(Number, frozen=True):
    """Its features are the position of its value in `categories`, and then the number."""

    sides = None
    is_amount = False
    is_listed = True

    def fitted(self, values: pl.Series) -> Self:
        listed = listed_values(values.cast(pl.String).str.strip_suffix(".0"))
        return replace(super().fitted(values), categories=listed)

    @property
    def parts(self) -> tuple[Column, ...]:
        return self, Number(**asdict(self))

    @cached_property
    def _places(self) -> dict[float, float]:
        return {float(text): float(at) for at, text in enumerate(self.categories)}

    def feature(self, values: pl.Series) -> pl.Series:
        places = values.replace_strict(self._places, default=UNLISTED, return_dtype=pl.Float64)
        return places.set(values.is_null(), None)

    def cell_feature(self, value: Any) -> float:
        number = super().cell_feature(value)
        return number if math.isnan(number) else self._places.get(number, UNLISTED)

    def array_feature(self, cells: NDArray[Any]) -> Any:
        return Column.array_feature(self, cells)

    def onnx_feature(self, given: "Traced") -> Any:
        number = super().onnx_feature(given)
        return number.look_up(self._places, UNLISTED) + number * 0  # A blank stays NaN.

    def treatment(self) -> str:
        listed = listed_treatment(len(self.categories))
        return f"{listed}; a number as well (--numeric makes it that alone)"
