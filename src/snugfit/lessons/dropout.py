"""The engine's own dropout, on the activations 1, 2, 3 and so on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from snugfit.lessons.common import LessonOptions, LessonResult, Setting
from snugfit.records import rules
from snugfit.records.arrays import Floats
from snugfit.records.errors import counted
from snugfit.records.settings import spell
from snugfit.report.blocks import Answer, Cell, Fact, Frame, Page, Section, Switcher, TableBlock
from snugfit.report.charts import Axis, Chart, Dots, Line, Series, padded
from snugfit.report.curves import thinned
from snugfit.report.wording.formatting import number
from snugfit.training.compiled.activations import drop_out

_RATES = [tenths / 10 for tenths in range(10)]
_TAKES, _UNITS_DRAWN = 20, 40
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
    first = by_rate[0]
    masks, means = [_one_draw(drawn) for drawn in by_rate], _means(by_rate)
    exhibit = _slider(activations, rates, options.seed)
    page = Page(
        subject="Lesson: dropout",
        headline=f"With dropout the sum averages {number(first.sums.mean())}. "
        f"Without, it is {first.expected:,g}.",
        answers=_answers(first),
        exhibits=[exhibit],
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
    """A slider over dropout rates, with several random masks to step through at each."""
    rates, units = sorted({*asked, *_RATES}), activations[:_UNITS_DRAWN]
    frames = []
    for rate, draw in product(rates, range(_TAKES)):
        outputs = drop_out(activations, rate, seed, draw)[0]
        kept = outputs[: len(units)] > 0
        series: list[Series] = [
            Line("without dropout", units, units, "grey", "dot"),
            Dots("kept, and scaled up", units[kept], outputs[: len(units)][kept], "blue", size=12),
            Dots("silenced", units[~kept], 0 * units[~kept], "red", "cross", 12),
        ]
        y = Axis("output", padded([0, len(units) / (1 - max(rate, 0.5))]))
        facts = [
            Fact("silenced", f"{int((outputs == 0).sum())} of {len(outputs)}"),
            Fact("survivors times", number(1 / (1 - rate))),
            Fact("sum", number(float(outputs.sum())), f"without: {activations.sum():,g}"),
        ]
        chart = Chart(f"Draw {draw + 1}", series, Axis("activation", padded(units)), y)
        frames.append(Frame(spell(rate), chart, facts))
    return Switcher("rate", frames, rates.index(asked[0]), takes=_TAKES)


def _answers(drawn: DropoutDraws) -> list[Answer]:
    silenced, scale = int((drawn.slopes == 0).sum()), 1 / (1 - drawn.rate)
    return [
        Answer(
            "Forward",
            f"While training, each unit is silenced with a chance of {drawn.rate:g}, and the "
            f"survivors are multiplied by 1 / (1 - {drawn.rate:g}) = {scale:.4g}. The first draw "
            f"silenced {silenced} of {counted(len(drawn.slopes), 'unit')}, and its sum was "
            f"{number(drawn.sums[0])}.",
        ),
        Answer(
            "Backward",
            "The same mask is used again. A silenced unit gets no gradient, and a survivor's is "
            f"multiplied by {scale:.4g}.",
        ),
        Answer(
            "Why scale",
            f"Over {len(drawn.sums):,} draws, single sums ranged from "
            f"{number(drawn.sums.min())} to {number(drawn.sums.max())}. The wider that is, the "
            "less the next layer can lean on any one unit. Unscaled, their mean would have been "
            f"{number(drawn.sums.mean() / scale)}. Scaling keeps the expected sum at "
            f"{drawn.expected:,g}, so prediction can leave dropout out altogether.",
        ),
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
