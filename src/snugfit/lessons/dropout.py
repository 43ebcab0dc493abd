"""The engine's own dropout, on the activations 1, 2, 3 and so on."""

from dataclasses import dataclass

import numpy as np

from snugfit.lessons.common import LessonOptions, LessonResult, Setting
from snugfit.records import rules
from snugfit.records.arrays import Floats
from snugfit.records.errors import counted
from snugfit.records.settings import spell
from snugfit.report.blocks import Answer, Block, Cell, Frame, Page, Section, Switcher, TableBlock
from snugfit.report.charts import Axis, Chart, Line, Series, padded
from snugfit.report.curves import thinned
from snugfit.report.wording import number
from snugfit.training.compiled.layers import drop_out

SETTINGS = {
    "dropout": Setting(rules.Fraction, [0.3]),
    "units": Setting(rules.whole(1, 1000), [10], varies=False),
    "draws": Setting(rules.whole(2, 100_000), [10_000], varies=False),
}


@dataclass(frozen=True, eq=False)
class DropoutDraws:
    rate: float
    activations: Floats
    survivors: Floats
    """Of the first draw, as are `slopes`."""
    slopes: Floats
    sums: Floats
    """Of the survivors, in each draw."""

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


def teach(plan: LessonOptions) -> LessonResult:
    activations = np.arange(1.0, plan.one("units") + 1)
    draws, rates = plan.one("draws"), plan.values["dropout"]
    trials = [DropoutDraws.run(activations, rate, draws, plan.seed) for rate in rates]
    first = trials[0]
    masks, means = [_one_draw(trial) for trial in trials], _means(trials)
    frames = [Frame(spell(trial.rate), _chart(trial)) for trial in trials]
    exhibit: Block = Switcher("rate", frames) if frames[1:] else frames[0].chart
    page = Page(
        subject="Lesson: dropout",
        headline=f"With dropout the sum averages {number(first.sums.mean())}. "
        f"Without, it is {first.expected:,g}.",
        answers=_answers(first),
        exhibits=[exhibit],
        sections=[Section("One draw", masks), Section("Many draws", [means])],
    )
    curves = [
        {"dropout": trial.rate, "draw": draw, "sum": total, "mean_sum": mean}
        for trial in trials
        for draw, (total, mean) in enumerate(zip(trial.sums, trial.running_mean, strict=True), 1)
    ]
    return LessonResult(page, [*masks, means], curves)


def _answers(trial: DropoutDraws) -> list[Answer]:
    silenced, scale = int((trial.slopes == 0).sum()), 1 / (1 - trial.rate)
    return [
        Answer(
            "Forward",
            f"While training, each unit is silenced with a chance of {trial.rate:g}, and the "
            f"survivors are multiplied by 1 / (1 - {trial.rate:g}) = {scale:.4g}. The first draw "
            f"silenced {silenced} of {counted(len(trial.slopes), 'unit')}, and its sum was "
            f"{number(trial.sums[0])}.",
        ),
        Answer(
            "Backward",
            "The same mask is used again. A silenced unit gets no gradient, and a survivor's is "
            f"multiplied by {scale:.4g}.",
        ),
        Answer(
            "Why scale",
            f"Over {len(trial.sums):,} draws, single sums ranged from "
            f"{number(trial.sums.min())} to {number(trial.sums.max())}, so "
            "the next layer cannot lean on any one unit. Unscaled, their mean would have been "
            f"{number(trial.sums.mean() / scale)}. Scaling keeps the expected sum at "
            f"{trial.expected:,g}, so prediction can leave dropout out altogether.",
        ),
    ]


def _one_draw(trial: DropoutDraws) -> TableBlock:
    units = zip(trial.activations, trial.survivors.tolist(), trial.slopes.tolist(), strict=True)
    rows = [(int(value), int(slope > 0), survivor, slope) for value, survivor, slope in units]
    headings = ["activation", "mask", "output", "gradient"]
    caption = "The gradient is that of the outputs' sum."
    return TableBlock(f"The first draw at rate {trial.rate:g}", headings, rows, caption)


def _means(trials: list[DropoutDraws]) -> TableBlock:
    draws = len(trials[0].sums)
    counts = [*(10**power for power in range(len(str(draws - 1)))), draws]
    means = [trial.running_mean.tolist() for trial in trials]
    rows: list[list[Cell]] = [[count, *(mean[count - 1] for mean in means)] for count in counts]
    headings = ["draws", *(f"rate {spell(trial.rate)}" for trial in trials)]
    return TableBlock(f"The mean sum, which approaches {trials[0].expected:,g}", headings, rows)


def _chart(trial: DropoutDraws) -> Chart:
    draws, mean = thinned(range(1, len(trial.sums) + 1), trial.running_mean)
    series: list[Series] = [
        Line("with scaling", draws, mean, "blue"),
        Line("without scaling", draws, mean * (1 - trial.rate), "orange", "dash"),
        Line("no dropout", draws[[0, -1]], [trial.expected] * 2, "grey", "dot"),
    ]
    y = Axis("mean sum", padded([0, *mean, 1.25 * trial.expected]))
    return Chart("The mean sum as draws add up", series, Axis("draws", log=True), y)
