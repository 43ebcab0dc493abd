"""The chart of a training and a validation loss, epoch by epoch."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.report.charts import Axis, Chart, Dots, Line, Series, Values, padded

_MOST_POINTS = 200
_HEADROOM = 4
"""Losses beyond this many times the constant guess's leave the chart, lest they flatten it."""


@dataclass(frozen=True, eq=False)
class LossCurves:
    epochs: Values
    train: Values
    validation: Values
    best_epoch: float | None = None
    stopped_epoch: float | None = None
    """Where early stopping ended the run."""


@dataclass(frozen=True)
class LossScale:
    """The axes and the constant guess, shared by charts that are to be compared."""

    x: Axis
    y: Axis
    constant: float | None

    @staticmethod
    def of(runs: Iterable[LossCurves], loss_name: str, constant: float | None) -> "LossScale":
        runs = list(runs)
        losses = _floats(np.concatenate([part for r in runs for part in (r.train, r.validation)]))
        losses = losses[np.isfinite(losses)]
        if constant is not None:
            losses = np.append(np.minimum(losses, _HEADROOM * constant), constant)
        epochs = _floats(np.concatenate([run.epochs for run in runs]))
        x = Axis("epoch", (0, 1.02 * epochs.max(initial=1)))
        return LossScale(x, Axis(loss_name, _span(losses)), constant)

    def constant_line(self) -> list[Series]:
        if self.constant is None or self.x.span is None:
            return []
        return [Line("constant guess", self.x.span, [self.constant] * 2, "grey", "dot")]

    def chart(self, title: str, curves: LossCurves, caption: str = "") -> Chart:
        epochs, train, validation = thinned(curves.epochs, curves.train, curves.validation)
        series = [
            Line("training", *_known(epochs, train), "blue", "dash"),
            Line("validation", *_known(epochs, validation), "orange", shaded="gap"),
            *self.constant_line(),
            *_moments(curves),
        ]
        return Chart(title, series, self.x, self.y, caption)


def thinned(epochs: Values, *curves: Values) -> list[Floats]:
    """The epochs and the curves at a few hundred points, the last curve's lowest among them."""
    parts = [_floats(part) for part in (epochs, *curves)]
    count = len(epochs)
    kept = np.arange(count)
    if count > _MOST_POINTS:
        # Curves bend most at the start, so half of the points crowd there.
        spreads = [space(1, count, _MOST_POINTS // 2) for space in (np.linspace, np.geomspace)]
        lowest = np.argmin(np.nan_to_num(parts[-1], nan=np.inf))
        kept = np.union1d(np.concatenate(spreads).round().astype(int) - 1, [lowest])
    return [parts[0][kept], *(_shortened(part[kept]) for part in parts[1:])]


def _known(epochs: Floats, losses: Floats) -> tuple[Floats, Floats]:
    """The epochs that have a value, and those values: a log may skip some."""
    known = np.isfinite(losses)
    return epochs[known], losses[known]


def _moments(curves: LossCurves) -> list[Series]:
    epochs, losses = _known(_floats(curves.epochs), _floats(curves.validation))
    if not len(losses):
        return []

    def at(epoch: float) -> tuple[Values, Values]:
        return [epoch], [float(np.interp(epoch, epochs, losses))]

    moments: list[Series] = []
    if (best := curves.best_epoch) is not None:
        moments.append(Dots(f"best epoch, {best:,g}", *at(best), "ink", "diamond", 11))
    if (stopped := curves.stopped_epoch) is not None:
        moments.append(Dots(f"stopped, {stopped:,g}", *at(stopped), "red", "square", 9))
    return moments


def _span(values: Floats) -> tuple[float, float] | None:
    return padded([values.min(), values.max()]) if len(values) else None


def _floats(values: Values) -> Floats:
    return np.asarray(values, dtype=float)


def _shortened(values: Floats) -> Floats:
    """Six digits draw the same line as seventeen, in less than half the bytes."""
    return np.array([float(f"{value:.6g}") for value in values])
