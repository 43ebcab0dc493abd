"""The engine's own dropout, on the activations 1, 2, 3 and so on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from snugfit.lessons.common import LessonOptions, LessonResult, Setting
from snugfit.records import rules
from snugfit.records.arrays import Floats
from snugfit.records.settings import spell
from snugfit.report.blocks import Answer, Cell, Fact, Frame, Page, Section, Switcher, TableBlock
from snugfit.report.charts import Axis, Chart, Dots, Line, Series, padded
from snugfit.report.curves import thinned
from snugfit.training.compiled.activations import drop_out

_RATES = [tenths / 10 for tenths in range(10)]
SETTINGS = {
    "dropout": Setting(rules.Fraction, [0.3]),
    "units": Setting(rules.whole(1, 1000), [10], varies=False),
    "draws": Setting(rules.whole(2, 100_000), [10_000], varies=False),
}


@dataclass(frozen=True, eq=False)
class DropoutDraws:
    """Dropout at one rate, applied to the same activations many times."""

    rate: float
    activations: Floats
    survivors: Floats
    """The outputs of the first draw; `slopes` are their gradients."""
    slopes: Floats
    sums: Floats
    """The sum of the outputs in each draw."""

    @staticmethod
    def run(activations: Floats, rate: float, draws: int, seed: int) -> "DropoutDraws":
        sums = [drop_out(activations, rate, seed, draw)[0].sum() for draw in range(draws)]
        return DropoutDraws(
            rate, activations, *drop_out(activations, rate, seed), np.array(sums, float)
        )

    @property
    def expected(self) -> float:
        return float(self.activations.sum())

    @property
    def running_mean(self) -> Floats:
        return np.cumsum(self.sums) / np.arange(1, len(self.sums) + 1)


def teach(options: LessonOptions) -> LessonResult:
    """Draw many dropout masks at each rate, and show the first draw and the mean sum."""
    activations = np.arange(1.0, options.one("units") + 1)
    draws, rates = options.one("draws"), options.values["dropout"]
    by_rate = [DropoutDraws.run(activations, rate, draws, options.seed) for rate in rates]
    masks, means = [_one_draw(drawn) for drawn in by_rate], _means(by_rate)
    page = Page(
        subject="Lesson: dropout",
        headline="Dropout silences units at random, yet their sum stays the same on average.",
        answers=_answers(activations),
        exhibits=[_slider(activations, rates, options.seed)],
        script="dropout.js",
        sections=[
            Section("One draw", masks),
            Section("Many draws", [*map(_chart, by_rate), means]),
        ],
    )
    curves = [
        {"dropout": drawn.rate, "draw": draw, "sum": total, "mean_sum": mean}
        for drawn in by_rate
        for draw, (total, mean) in enumerate(zip(drawn.sums, drawn.running_mean, strict=True), 1)
    ]
    return LessonResult(page, [*masks, means], curves)


def _slider(activations: Floats, asked: Sequence[float], seed: int) -> Switcher:
    """The first draw at each rate. `dropout.js` makes later ones, and rewrites the four facts."""
    rates, frames = sorted({*asked, *_RATES}), []
    for rate in rates:
        outputs = drop_out(activations, rate, seed)[0]
        kept, total = outputs > 0, f"{outputs.sum():.1f}"
        series: list[Series] = [
            Line("without dropout", activations, activations, "grey", "dot"),
            Dots("kept, and scaled up", activations[kept], outputs[kept], "blue", size=12),
            Dots("silenced", activations[~kept], outputs[~kept], "red", "cross", 12),
        ]
        facts = [
            Fact("silenced", str((~kept).sum()), f"of {len(kept)}"),
            Fact("sum", total, "in this draw"),
            Fact("mean sum", total, f"aims at {activations.sum():g}"),
            Fact("draws", "1", "at this rate"),
        ]
        title = f"At rate {rate:g}, survivors are multiplied by {1 / (1 - rate):.4g}"
        y = Axis("output", padded([0, len(kept) / (1 - max(rate, 0.5))]))
        chart = Chart(title, series, Axis("activation", padded(activations)), y)
        frames.append(Frame(spell(rate), chart, facts))
    return Switcher("rate", frames, rates.index(asked[0]), buttons=["New draw", "1,000 draws"])


def _answers(activations: Floats) -> list[Answer]:
    setting = [
        "A unit is one of a network's many small parts. It weighs its inputs, and passes on one "
        f"number, its activation. Here the activations are 1 to {len(activations):,}.",
        "Dropout is a regularizer that keeps a network from leaning on any one unit.",
    ]
    forward = (
        "At each step of training, each unit is silenced with a chance, the rate. The survivors "
        "are multiplied by 1 / (1 - rate). Which units survive is called the mask."
    )
    backward = (
        "A gradient says how much a small change would move the result, and training follows it. "
        "The same mask applies: a silenced unit gets none, and a survivor's is scaled up."
    )
    scaling = (
        "Press New draw: single sums vary widely. But their mean approaches the sum without "
        f"dropout, {activations.sum():,g}. So a trained network can predict with all its units."
    )
    return [
        Answer("The setting", setting),
        Answer("Forward", forward),
        Answer("Backward", backward),
        Answer("Why scale", scaling),
    ]


def _one_draw(drawn: DropoutDraws) -> TableBlock:
    units = zip(drawn.activations, drawn.survivors.tolist(), drawn.slopes.tolist(), strict=True)
    rows = [(int(value), int(slope > 0), survivor, slope) for value, survivor, slope in units]
    headings = ["activation", "mask", "output", "gradient"]
    caption = "The gradient is that of the outputs' sum."
    return TableBlock(f"The first draw at rate {drawn.rate:g}", headings, rows, caption)


def _means(by_rate: list[DropoutDraws]) -> TableBlock:
    draws = len(by_rate[0].sums)
    counts = [*(10**power for power in range(len(str(draws - 1)))), draws]
    means = [drawn.running_mean.tolist() for drawn in by_rate]
    rows: list[list[Cell]] = [[count, *(mean[count - 1] for mean in means)] for count in counts]
    headings = ["draws", *(f"rate {spell(drawn.rate)}" for drawn in by_rate)]
    return TableBlock(f"The mean sum, which approaches {by_rate[0].expected:,g}", headings, rows)


def _chart(drawn: DropoutDraws) -> Chart:
    draws, mean = thinned(range(1, len(drawn.sums) + 1), drawn.running_mean)
    series: list[Series] = [
        Line("with scaling", draws, mean, "blue"),
        Line("without scaling", draws, mean * (1 - drawn.rate), "orange", "dash"),
        Line("no dropout", draws[[0, -1]], [drawn.expected] * 2, "grey", "dot"),
    ]
    y = Axis("mean sum", padded([0, *mean, 1.25 * drawn.expected]))
    return Chart(
        f"The mean sum at rate {drawn.rate:g}, as draws add up", series, Axis("draws", log=True), y
    )
