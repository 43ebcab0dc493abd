"""Training networks on the noisy circle, and drawing what they did."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from snugfit.evidence.diagnosis import diagnose
from snugfit.lessons import circle_data
from snugfit.lessons.fresh_rows import FRESH_ROWS
from snugfit.records.arrays import Floats
from snugfit.records.diagnosis import Diagnosis
from snugfit.records.recipe import Recipe
from snugfit.report.html.blocks import Cell, Table
from snugfit.report.html.charts import COLOURS, DASHES, Axis, Chart, Line
from snugfit.report.html.loss_curves import LossCurves, LossScale, thinned
from snugfit.report.html.surfaces import Canvas
from snugfit.training.api import train
from snugfit.training.protocol import Run

PLAIN = "no regularizer"
Rows = tuple[Floats, Floats]

_LONG_RUN = 1000
"""Beyond this many epochs, only a logarithmic axis shows the early ones."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """Runs that share their points and starting weights, by name. The first is `PLAIN`."""

    noise: float
    training: Rows
    validation: Rows
    fresh: Rows
    runs: dict[str, Run]

    @staticmethod
    def run(recipes: Mapping[str, Recipe], rows: int, noise: float, seed: int) -> "Experiment":
        draws = circle_data.Draws(seed)
        inputs, labels = circle_data.points(draws, rows, noise)
        init = circle_data.starting_weights(draws, recipes[PLAIN].hidden)
        fresh = circle_data.points(draws, FRESH_ROWS, noise)
        cut = rows * 4 // 5
        training, validation = (inputs[:cut], labels[:cut]), (inputs[cut:], labels[cut:])
        runs = train(recipes.values(), training, validation, seed=seed, init=init)
        return Experiment(noise, training, validation, fresh, dict(zip(recipes, runs, strict=True)))

    def constant_loss(self, rows: Rows) -> float:
        objective, labels = self.runs[PLAIN].objective, self.training[1]
        guess = objective.constant_guess(labels, np.ones_like(labels))
        return float(objective.row_losses(guess.repeat(len(rows[1]), axis=0), rows[1]).mean())

    def fresh_losses(self, name: str) -> Floats:
        run, (inputs, labels) = self.runs[name], self.fresh
        predictions = run.objective.predictions(run.fitted.outputs(inputs))
        return run.objective.row_losses(predictions, labels)

    def diagnosis(self, name: str) -> Diagnosis:
        history = self.runs[name].history
        return diagnose(
            history.train_loss,
            history.validation_loss,
            self.constant_loss(self.training),
            constant_validation_loss=self.constant_loss(self.validation),
        )

    def table(self, title: str) -> Table:
        losses = map(self.constant_loss, (self.training, self.validation, self.fresh))
        constant: list[Cell] = ["constant guess", "", *losses, None, None, None]
        headings = ["run", "curves", "training", "validation", "fresh"]
        headings += ["weight size", "epoch kept", "last epoch"]
        caption = f"Losses of the weights that each run kept. Fresh is {FRESH_ROWS:,} new points."
        return Table(title, headings, [constant, *map(self._row, self.runs)], caption)

    def loss_chart(self, name: str) -> Chart:
        curves = map(_curves, self.runs.values())
        scale = LossScale.of(curves, "loss", self.constant_loss(self.validation))
        if (epochs := self.runs[PLAIN].recipe.epochs) > _LONG_RUN:
            scale = replace(scale, x=Axis("epoch", (1, 1.2 * epochs), log=True))
        return scale.chart(name, _curves(self.runs[name]))

    def boundary_chart(self, name: str) -> Chart:
        axis = np.linspace(-circle_data.HALF_SIDE, circle_data.HALF_SIDE, 65)
        grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
        points = np.column_stack(self.training)
        canvas = Canvas(["x1", "x2"], [axis, axis], points, "inside", ["outside", "inside"])
        return canvas.chart(name, self.runs[name].predict(grid).round(3))

    def weights_chart(self) -> Chart:
        lines = []
        for at, (name, run) in enumerate(self.runs.items()):
            epochs, sizes = thinned(_curves(run).epochs, run.history.weight_norm)
            colour, dash = COLOURS[at % len(COLOURS)], DASHES[at % len(DASHES)]
            lines.append(Line(name, epochs, sizes, colour, dash))
        y = Axis("sum of squared weights", log=True)
        return Chart("Weight size", lines, Axis("epoch", log=True), y)

    def curve_rows(self, setting: str) -> list[dict[str, str | float]]:
        return [
            {"setting": setting, "run": name, "epoch": at + 1, **_figures(run, at + 1)}
            for name, run in self.runs.items()
            for at in range(run.history.epochs)
        ]

    def _row(self, name: str) -> list[Cell]:
        run = self.runs[name]
        train_loss, validation_loss, size = _figures(run, run.kept_epoch).values()
        losses = [train_loss, validation_loss, float(self.fresh_losses(name).mean())]
        verdict = self.diagnosis(name).verdict
        return [name, verdict, *losses, size, run.kept_epoch, run.history.epochs]


def _figures(run: Run, epoch: int) -> dict[str, float]:
    return {name: float(values[epoch - 1]) for name, values in vars(run.history).items()}


def _curves(run: Run) -> LossCurves:
    history = run.history
    stopped = history.epochs if run.recipe.patience else None
    epochs = np.arange(1, history.epochs + 1)
    return LossCurves(epochs, history.train_loss, history.validation_loss, run.best_epoch, stopped)
