"""Trains networks on the noisy circle, and draws what they did.

Points and starting weights are drawn exactly as the classic C program draws them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from snugfit.lessons.common import FRESH_ROWS
from snugfit.records.arrays import Floats
from snugfit.records.diagnosis import Diagnosis, Verdict
from snugfit.records.network import Layer
from snugfit.records.recipe import Recipe
from snugfit.report.blocks import Cell, TableBlock
from snugfit.report.charts import Axis, Chart, PredictionPlot, distinct_lines
from snugfit.report.curves import LossCurves, LossScale, thinned
from snugfit.report.diagnose import diagnose
from snugfit.study.findings.verdicts import as_good
from snugfit.training.api import train
from snugfit.training.protocol import Run

PLAIN = "no regularizer"
Rows = tuple[Floats, Floats]

HALF_SIDE = 2.0
RADIUS_SQUARED = 1.44
_LARGEST_START = 0.2
_LONG_RUN = 1000
"""Beyond this many epochs, only a logarithmic axis shows the early ones."""


class Draws:
    """The random numbers that Microsoft C's `rand()` gives, as float32 values from 0 to 1."""

    def __init__(self, seed: int) -> None:
        self._state = seed

    def take(self, count: int) -> Floats:
        drawn = np.empty(count, np.float32)
        for at in range(count):
            self._state = (214013 * self._state + 2531011) % 2**32
            drawn[at] = (self._state >> 16) & 32767
        return drawn / np.float32(32767)


def points(draws: Draws, rows: int, noise: float) -> tuple[Floats, Floats]:
    """`[rows, 2]` inputs, and `[rows]` labels that are 1 inside the blurred circle."""
    drawn = draws.take(3 * rows).reshape(rows, 3)
    inputs = _spread(drawn[:, :2], HALF_SIDE)
    inside = (inputs**2).sum(axis=1) + _spread(drawn[:, 2], noise) < RADIUS_SQUARED
    return inputs, inside.astype(np.float32)


def starting_weights(draws: Draws, hidden: Sequence[int]) -> list[Layer]:
    """Random `(weight, bias)` for each layer, drawn unit by unit and then the biases."""
    layers: list[Layer] = []
    for inputs, units in pairwise((2, *hidden, 1)):
        weight = _spread(draws.take(units * inputs), _LARGEST_START).reshape(units, inputs)
        layers.append((weight.T.copy(), _spread(draws.take(units), _LARGEST_START)))
    return layers


def _spread(drawn: Floats, reach: float) -> Floats:
    """Map draws from 0 to 1 onto the range from `-reach` to `reach`."""
    return (drawn * 2 - 1) * np.float32(reach)


@dataclass(frozen=True, eq=False)
class CircleRuns:
    """Runs that share their points and starting weights, by name. The first is `PLAIN`."""

    noise: float
    training: Rows
    validation: Rows
    fresh: Rows
    runs: dict[str, Run]

    @staticmethod
    def run(recipes: Mapping[str, Recipe], rows: int, noise: float, seed: int) -> "CircleRuns":
        """Draw the points, train each named recipe on 80% of them, and validate on the rest."""
        draws = Draws(seed)
        inputs, labels = points(draws, rows, noise)
        init = starting_weights(draws, recipes[PLAIN].hidden)
        fresh = points(draws, FRESH_ROWS, noise)
        cut = rows * 4 // 5
        training, validation = (inputs[:cut], labels[:cut]), (inputs[cut:], labels[cut:])
        runs = train(recipes.values(), training, validation, seed=seed, init=init)
        return CircleRuns(noise, training, validation, fresh, dict(zip(recipes, runs, strict=True)))

    def constant_loss(self, rows: Rows) -> float:
        task, labels = self.runs[PLAIN].task, self.training[1]
        guess = task.constant_guess(labels, np.ones_like(labels))
        return float(task.row_losses(guess.repeat(len(rows[1]), axis=0), rows[1]).mean())

    def fresh_losses(self, name: str) -> Floats:
        """The named run's loss on each fresh point."""
        run, (inputs, labels) = self.runs[name], self.fresh
        predictions = run.task.predictions(run.fitted.outputs(inputs))
        return run.task.row_losses(predictions, labels)

    def diagnosis(self, name: str) -> Diagnosis:
        history = self.runs[name].history
        return diagnose(
            history.train_loss,
            history.validation_loss,
            self.constant_loss(self.training),
            constant_validation_loss=self.constant_loss(self.validation),
        )

    def verdict(self, name: str) -> Verdict:
        """What the run's curves show, set right by the fresh points where a regularizer cured.

        As in a study, the best run marks the right amount. One that does worse has too little if
        it fits the training points more closely, and else too much.
        """
        own = self.diagnosis(name).verdict
        fresh = {each: float(self.fresh_losses(each).mean()) for each in self.runs}
        best = min(fresh, key=lambda each: np.nan_to_num(fresh[each], nan=np.inf))
        was_cured = self.diagnosis(PLAIN).verdict == "overfitting" and best != PLAIN
        if not was_cured or name == PLAIN or own in ("diverged", "not-learning"):
            return own
        if fresh[name] <= as_good(fresh[best], None):
            return "good-fit"
        mine, right = (self._kept(each)["train_loss"] for each in (name, best))
        return "overfitting" if mine < right else "underfitting"

    def table(self, title: str) -> TableBlock:
        losses = map(self.constant_loss, (self.training, self.validation, self.fresh))
        constant: list[Cell] = ["constant guess", "", *losses, None, None, None]
        headings = ["run", "verdict", "training", "validation", "fresh"]
        headings += ["weight size", "epoch kept", "last epoch"]
        caption = (
            f"Losses of the weights that each run kept. Fresh is {FRESH_ROWS:,} new points. They "
            f"judge a cure better than the {len(self.validation[1]):,} validation points can. "
            "Weight size is the sum of the squared weights."
        )
        return TableBlock(title, headings, [constant, *map(self._row, self.runs)], caption)

    def loss_chart(self, name: str) -> Chart:
        curves = map(_curves, self.runs.values())
        scale = LossScale.of(curves, "loss", self.constant_loss(self.validation))
        scale = scale.with_training_constant(self.constant_loss(self.training))
        if (epochs := self.runs[PLAIN].recipe.epochs) > _LONG_RUN:
            scale = replace(scale, x=Axis("epoch", (1, 1.2 * epochs), log=True))
        return scale.chart(name, _curves(self.runs[name]))

    def boundary_chart(self, name: str) -> Chart:
        axis = np.linspace(-HALF_SIDE, HALF_SIDE, 65)
        grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
        rows = np.column_stack(self.training)
        plot = PredictionPlot(["x1", "x2"], [axis, axis], rows, "inside", ["outside", "inside"])
        return plot.chart(name, self.runs[name].predict(grid).round(3))

    def weights_chart(self) -> Chart:
        sizes = {n: thinned(_curves(r).epochs, r.history.weight_norm) for n, r in self.runs.items()}
        y = Axis("sum of squared weights", log=True)
        return Chart("Weight size", distinct_lines(sizes), Axis("epoch", log=True), y)

    def curve_rows(self, setting: str) -> list[dict[str, str | float]]:
        """The rows of the lesson's CSV file: one per run and epoch."""
        return [
            {"setting": setting, "run": name, "epoch": at + 1, **_figures(run, at + 1)}
            for name, run in self.runs.items()
            for at in range(run.history.epochs)
        ]

    def _kept(self, name: str) -> dict[str, float]:
        return _figures(self.runs[name], self.runs[name].kept_epoch)

    def _row(self, name: str) -> list[Cell]:
        run = self.runs[name]
        train_loss, validation_loss, size = self._kept(name).values()
        losses = [train_loss, validation_loss, float(self.fresh_losses(name).mean())]
        return [name, self.verdict(name), *losses, size, run.kept_epoch, run.history.epochs]


def _figures(run: Run, epoch: int) -> dict[str, float]:
    return {name: float(values[epoch - 1]) for name, values in vars(run.history).items()}


def _curves(run: Run) -> LossCurves:
    history = run.history
    stopped = history.epochs if run.recipe.patience else None
    epochs = np.arange(1, history.epochs + 1)
    return LossCurves(epochs, history.train_loss, history.validation_loss, run.best_epoch, stopped)
