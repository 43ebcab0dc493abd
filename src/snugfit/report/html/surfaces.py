"""What a model predicts over one or two inputs, with the rows on top."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.records.summary import Label
from snugfit.report.html.charts import (
    COLOURS,
    SYMBOLS,
    Axis,
    Boundary,
    Chart,
    Dots,
    Field,
    Line,
    Series,
    Values,
    padded,
)


@dataclass(frozen=True, eq=False)
class Canvas:
    """The inputs, their grid and the rows, on which any model's predictions can be drawn."""

    inputs: Sequence[str]
    axes: Sequence[Values]
    points: Floats
    """`[rows, inputs + 1]`: the inputs, then the target or its class index."""
    target: str
    classes: Sequence[Label]

    def chart(self, title: str, predictions: Values, cutoff: float = 0.5) -> Chart:
        if len(self.inputs) == 1:
            return self._curve(title, predictions)
        x, y = (
            Axis(name, padded(axis, 0)) for name, axis in zip(self.inputs, self.axes, strict=True)
        )
        return Chart(title, [*self._regions(predictions, cutoff), *self._rows()], x, y)

    def _curve(self, title: str, predictions: Values) -> Chart:
        y = Axis(self.target, padded(self.points[:, -1]))
        if len(self.classes) == 2:
            y = Axis(f"probability of {self.classes[1]}", padded([0, 1]))
        elif self.classes:
            y = Axis(self.target, y.span, labels=[str(label) for label in self.classes])
        rows = Dots("rows", self.points[:, 0], self.points[:, -1], "grey")
        fit = Line("prediction", self.axes[0], predictions, "blue")
        return Chart(title, [rows, fit], Axis(self.inputs[0]), y)

    def _regions(self, predictions: Values, cutoff: float) -> list[Series]:
        x, y = self.axes
        if not self.classes:
            span = padded(self.points[:, -1], 0) or (0, 1)
            return [Field(x, y, predictions, span, ("blue", "plain", "orange"))]
        if len(self.classes) == 2:
            return [
                Field(x, y, predictions, (0, 1), ("blue", "plain", "orange")),
                Boundary("boundary", x, y, predictions, cutoff),
            ]
        tint = np.asarray(predictions, dtype=float) % len(COLOURS)
        return [Field(x, y, tint, (0, len(COLOURS) - 1), COLOURS, smooth=False)]

    def _rows(self) -> list[Series]:
        x, y, targets = self.points.T
        names = [str(label) for label in self.classes]
        if not names:
            middle = float(targets.min() + targets.max()) / 2
            names = [f"{self.target} {side} {middle:.4g}" for side in ("up to", "above")]
            targets = (targets > middle).astype(float)
        if len(names) > len(COLOURS):  # Colours repeat, so a legend would mislead.
            names, targets = [""] * len(COLOURS), targets % len(COLOURS)
        return [
            Dots(name, x[targets == at], y[targets == at], COLOURS[at], SYMBOLS[at % len(SYMBOLS)])
            for at, name in enumerate(names)
        ]
