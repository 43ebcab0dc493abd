"""Charts of training and validation loss by epoch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.records.summary import RunSummary, Summary
from snugfit.report.charts import Axis, Chart, Dots, Line, Series, Values, padded
from snugfit.report.wording.findings import standing
from snugfit.report.wording.formatting import number
from snugfit.report.wording.quality import validated

_MOST_POINTS = 200
_HEADROOM = 4
"""The loss axis ends at this multiple of the constant guess, so that spikes do not flatten it."""


@dataclass(frozen=True, eq=False)
class LossCurves:
    """One run's losses at each of `epochs`, and the epochs to mark on its chart."""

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
    training_constant: float | None = None

    @staticmethod
    def of(runs: Iterable[LossCurves], loss_name: str, constant: float | None) -> "LossScale":
        """Axes wide enough for all of `runs`. `constant` is the constant guess's loss, if known."""
        runs = list(runs)
        losses = _floats(np.concatenate([part for r in runs for part in (r.train, r.validation)]))
        losses = losses[np.isfinite(losses)]
        if constant is not None:
            losses = np.append(np.minimum(losses, _HEADROOM * constant), constant)
        epochs = _floats(np.concatenate([run.epochs for run in runs]))
        x = Axis("epoch", (0, 1.02 * epochs.max(initial=1)))
        span = padded([losses.min(), losses.max()]) if len(losses) else None
        return LossScale(x, Axis(loss_name, span), constant)

    def with_training_constant(self, loss: float) -> "LossScale":
        """A copy that draws a line for the constant guess on the training rows too."""
        low, high = self.y.span or (loss, loss)
        span = padded([low, high, loss], 0.02)
        return replace(self, y=replace(self.y, span=span), training_constant=loss)

    def constant_lines(self) -> list[Series]:
        if self.constant is None or self.x.span is None:
            return []
        line = Line("constant guess", self.x.span, [self.constant] * 2, "grey", "dot")
        if self.training_constant is None:
            return [line]
        training = Line(
            "constant guess, training", line.x, [self.training_constant] * 2, "sky", "dot"
        )
        return [replace(line, name="constant guess, validation"), training]

    def beyond(self, *curves: Values) -> str:
        """A caption that says how high a curve goes if it leaves the chart; otherwise empty."""
        highest = np.nanmax(_floats(np.concatenate([*curves, [-np.inf]])))
        if self.y.span is None or highest <= self.y.span[1]:
            return ""
        return f"A curve leaves the top of the chart, and reaches {number(float(highest))}."

    def chart(self, title: str, curves: LossCurves, caption: str = "") -> Chart:
        """One run's chart on these axes."""
        epochs, train, validation = thinned(curves.epochs, curves.train, curves.validation)
        series = [
            Line("training", *_known(epochs, train), "blue", "dash"),
            Line("validation", *_known(epochs, validation), "orange", shaded="gap"),
            *self.constant_lines(),
            *_epoch_markers(curves),
        ]
        caption = f"{caption} {self.beyond(train, validation)}".strip()
        return Chart(title, series, self.x, self.y, caption)


def thinned(epochs: Values, *curves: Values) -> list[Floats]:
    """The epochs, then each curve, cut to about 200 points for drawing.

    Both ends are kept, and so is the lowest point of the last curve.
    """
    parts = [_floats(part) for part in (epochs, *curves)]
    count = len(epochs)
    kept = np.arange(count)
    if count > _MOST_POINTS:
        # Curves bend most at the start, so half of the points crowd there.
        spreads = [space(1, count, _MOST_POINTS // 2) for space in (np.linspace, np.geomspace)]
        lowest = np.argmin(np.nan_to_num(parts[-1], nan=np.inf))
        kept = np.union1d(np.concatenate(spreads).round().astype(int) - 1, [lowest])
    return [parts[0][kept], *(_shortened(part[kept]) for part in parts[1:])]


def curves_of(run: RunSummary) -> LossCurves:
    """A run's curves. It is marked as stopped only if it ended before its last epoch."""
    own, early = run.curves, run.recipe.patience and run.stopped_epoch < run.recipe.epochs
    stopped = run.stopped_epoch if early else None
    return LossCurves(own.epochs, own.train_loss, own.validation_loss, run.best_epoch, stopped)


def baseline_of(summary: Summary) -> RunSummary:
    return next(run for run in summary.runs if run.role == "baseline")


def scale_of(summary: Summary, runs: Sequence[RunSummary]) -> LossScale:
    """Axes on which these runs of the study can be compared."""
    return LossScale.of(map(curves_of, runs), summary.loss_name, summary.constant.validation_loss)


def before_and_after(summary: Summary) -> Chart:
    """The first screen's chart: the baseline's curves, and the chosen run's validation loss."""
    baseline = baseline_of(summary)
    chosen = next((run for run in summary.runs if run.name == summary.chosen.name), baseline)
    whole = baseline.curves
    epochs, train, validation = thinned(whole.epochs, whole.train_loss, whole.validation_loss)
    series: list[Line | Dots] = [
        Line("baseline, on rows it trained on", epochs, train, "blue", "dash"),
        Line("baseline, on new rows", epochs, validation, "orange"),
    ]
    if chosen is not baseline:
        epochs, validation = thinned(chosen.curves.epochs, chosen.curves.validation_loss)
        part = standing(summary.chosen)
        series.append(Line(f"{part} recipe, on new rows", epochs, validation, "green", "dashdot"))
    if chosen.recipe.patience:
        kept = [summary.chosen.epochs]
        loss = np.interp(kept, epochs, validation)
        series.append(Dots("epoch kept", kept, loss, "ink", "diamond", 11))
    scale = scale_of(summary, [baseline, chosen])
    title = "Loss as training goes on: lower is better"
    caption = scale.beyond(*(line.y for line in series))
    caption += (
        " These are single runs, and new rows are validation rows. There, "
        f"{validated(summary)} as a whole has {number(summary.chosen.validation_loss.estimate)}."
    )
    return Chart(title, [*series, *scale.constant_lines()], scale.x, scale.y, caption.strip())


def _known(epochs: Floats, losses: Floats) -> tuple[Floats, Floats]:
    """The epochs that have a value, and those values: a log may skip some."""
    known = np.isfinite(losses)
    return epochs[known], losses[known]


def _epoch_markers(curves: LossCurves) -> list[Series]:
    epochs, losses = _known(_floats(curves.epochs), _floats(curves.validation))
    if not len(losses):
        return []

    def at(epoch: float) -> tuple[Values, Values]:
        return [epoch], [float(np.interp(epoch, epochs, losses))]

    markers: list[Series] = []
    if (best := curves.best_epoch) is not None:
        markers.append(Dots(f"best epoch, {best:,g}", *at(best), "ink", "diamond", 11))
    if (stopped := curves.stopped_epoch) is not None:
        markers.append(Dots(f"stopped, {stopped:,g}", *at(stopped), "red", "square", 9))
    return markers


def _floats(values: Values) -> Floats:
    return np.asarray(values, dtype=float)


def _shortened(values: Floats) -> Floats:
    """Six digits draw the same line as seventeen, in less than half the bytes."""
    return np.array([float(f"{value:.6g}") for value in values])
