"""Charts as small typed values, and the Plotly figures that draw them.

A colour is the name of a variable in the style sheet, so charts follow dark mode and print.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Literal

import numpy as np

from snugfit.records.arrays import Floats, Ints
from snugfit.records.summary import Label

Colour = Literal["blue", "orange", "green", "pink", "sky", "red", "yellow", "grey", "ink"]
Dash = Literal["solid", "dash", "dot", "dashdot", "longdash"]
Symbol = Literal["circle", "diamond", "square", "triangle-up", "cross"]
Values = Sequence[float | None] | Floats | Ints
Json = dict[str, Any]

# Okabe and Ito's colours stay apart for colour-blind readers; dashes and symbols differ as well.
COLOURS: tuple[Colour, ...] = ("blue", "orange", "green", "pink", "sky", "red", "yellow")
DASHES: tuple[Dash, ...] = ("solid", "dash", "dashdot", "longdash", "dot")
SYMBOLS: tuple[Symbol, ...] = ("circle", "diamond", "square", "triangle-up", "cross")


@dataclass(frozen=True)
class Line:
    """A curve through the points `(x, y)`."""

    name: str
    x: Values
    y: Values
    colour: Colour
    dash: Dash = "solid"
    markers: bool = False
    shaded: str = ""
    """A name for the space between this line and the one before, which is then shaded."""

    def trace(self) -> Json:
        width = 1.5 if self.colour == "grey" else 2.25
        return _scatter(self.name, self.x, self.y) | {
            "mode": "lines+markers" if self.markers or len(self.x) == 1 else "lines",
            "line": {"color": _paint(self.colour), "dash": self.dash, "width": width},
            "fill": "tonexty" if self.shaded else "none",
            "fillcolor": _paint("band"),
        }


@dataclass(frozen=True)
class Dots:
    """A scatter of the points `(x, y)`."""

    name: str
    x: Values
    y: Values
    colour: Colour
    symbol: Symbol = "circle"
    size: int = 6

    def trace(self) -> Json:
        edge = {"color": _paint("card"), "width": 0.75}
        look = {"color": _paint(self.colour), "symbol": self.symbol, "size": self.size}
        marker = look | {"line": edge, "opacity": 1}
        return _scatter(self.name, self.x, self.y) | {"mode": "markers", "marker": marker}


@dataclass(frozen=True)
class Heatmap:
    """A value `z` for each grid point, row by row. The `tints` are spread evenly over `span`."""

    x: Values
    y: Values
    z: Values
    span: tuple[float, float]
    tints: Sequence[str]
    smooth: bool = True

    def trace(self) -> Json:
        last = len(self.tints) - 1
        return _grid(self.x, self.y, self.z) | {
            "type": "heatmap",
            "zsmooth": "best" if self.smooth else False,
            "zmin": self.span[0],
            "zmax": self.span[1],
            "colorscale": [[at / last, _paint(f"{t}-tint")] for at, t in enumerate(self.tints)],
        }


@dataclass(frozen=True)
class Boundary:
    """The line along which values over a grid cross `level`."""

    name: str
    x: Values
    y: Values
    z: Values
    level: float

    def trace(self) -> Json:
        contours = {"coloring": "none", "start": self.level, "end": self.level, "size": 1}
        return _grid(self.x, self.y, self.z) | {
            "type": "contour",
            "contours": contours,
            "line": {"color": _paint("ink"), "width": 2},
            "hoverinfo": "skip",
        }


Series = Line | Dots | Heatmap | Boundary


@dataclass(frozen=True)
class Axis:
    """An axis of a chart. Without a `span`, Plotly chooses its range."""

    title: str
    span: tuple[float, float] | None = None
    log: bool = False
    labels: Sequence[str] = ()
    """Names for the positions 0, 1, 2 and so on."""

    def layout(self) -> Json:
        """For Plotly. The page writes the title itself, since Plotly would cut a long one off."""
        layout: Json = {"separatethousands": True}
        if self.log:
            layout |= {"type": "log", "dtick": 1}
        if self.span:
            layout["range"] = [math.log10(end) if self.log else end for end in self.span]
        if self.labels:
            shown = range(len(self.labels) - 1, -1, -math.ceil(len(self.labels) / 12))[::-1]
            layout["ticklabeloverflow"] = "allow"  # Or Plotly drops the last one.
            layout["tickvals"] = list(shown)
            layout["ticktext"] = [_literal(self.labels[at]) for at in shown]
        return layout


@dataclass(frozen=True)
class Chart:
    """Series drawn over two axes. Those with a name are listed in the legend."""

    title: str
    series: Sequence[Series]
    x: Axis
    y: Axis
    caption: str = ""

    @property
    def legend(self) -> list[Series]:
        return [part for part in self.series if not isinstance(part, Heatmap) and part.name]

    @property
    def is_map(self) -> bool:
        return any(isinstance(part, Heatmap) for part in self.series)

    def figure(self) -> Json:
        """The chart as a Plotly figure in plain JSON."""
        layout = {"xaxis": self.x.layout(), "yaxis": self.y.layout()}
        return {"data": [part.trace() for part in self.series], "layout": layout}


def distinct_lines(curves: Mapping[str, Sequence[Values]]) -> list[Line]:
    """A line for each named `(x, y)`, each in a different colour and dash."""
    styles = zip(curves.items(), cycle(COLOURS), cycle(DASHES))
    return [Line(name, x, y, colour, dash) for (name, (x, y)), colour, dash in styles]


def padded(values: Iterable[float | None], share: float = 0.05) -> tuple[float, float] | None:
    """An axis range a little wider than the finite values, or `None` if they are all equal."""
    finite = [value for value in _plain(values) if value is not None]
    if not finite or min(finite) == max(finite):
        return None
    margin = (max(finite) - min(finite)) * share
    return min(finite) - margin, max(finite) + margin


def _literal(text: str) -> str:
    """Escape text so that it is not read as a tag, a `%{template}`, `$TeX$` or a colour."""
    return re.sub(r"[&<>%$(]", lambda found: f"&#{ord(found[0])};", text)


def _paint(colour: str) -> str:
    return f"var(--{colour})"


def _plain(values: Iterable[Any]) -> list[float | None]:
    return [None if value is None or not math.isfinite(value) else float(value) for value in values]


def _scatter(name: str, x: Values, y: Values) -> Json:
    return {"name": _literal(name), "x": _plain(x), "y": _plain(y)}


def _grid(x: Values, y: Values, z: Values) -> Json:
    rows = [_plain(z[at : at + len(x)]) for at in range(0, len(z), len(x))]
    return {"name": "", "x": _plain(x), "y": _plain(y), "z": rows, "showscale": False}


@dataclass(frozen=True, eq=False)
class PredictionPlot:
    """Draws a model's predictions over a grid of one or two inputs, with data rows on top."""

    inputs: Sequence[str]
    axes: Sequence[Values]
    points: Floats
    """`[rows, inputs + 1]`: the inputs, then the target or its class index."""
    target: str
    classes: Sequence[Label]

    def chart(self, title: str, predictions: Values, cutoff: float = 0.5) -> Chart:
        """A curve for one input or a map for two, from one prediction per grid point."""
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
            return [Heatmap(x, y, predictions, span, ("blue", "plain", "orange"))]
        if len(self.classes) == 2:
            return [
                Heatmap(x, y, predictions, (0, 1), ("blue", "plain", "orange")),
                Boundary("boundary", x, y, predictions, cutoff),
            ]
        tint = np.asarray(predictions, dtype=float) % len(COLOURS)
        return [Heatmap(x, y, tint, (0, len(COLOURS) - 1), COLOURS, smooth=False)]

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
