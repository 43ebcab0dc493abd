"""One weight, the data loss `(w - target)**2`, and the penalty `l2 * w**2`."""

from dataclasses import astuple, dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from snugfit.lessons.common import STRENGTH, LessonOptions, LessonResult, Setting
from snugfit.records.arrays import Floats
from snugfit.records.settings import spell
from snugfit.report.blocks import Answer, Fact, Frame, Page, Section, Switcher, TableBlock
from snugfit.report.charts import Axis, Chart, Dots, Line, Series, padded

_TARGET = Annotated[
    float,
    Meta(ge=-1e9, le=1e9, extra={"not": 0}, description="a number from -1e9 to 1e9, other than 0"),
]
SETTINGS = {
    "l2": Setting(STRENGTH, [0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10]),
    "target": Setting(_TARGET, [4], varies=False),
}
_HEADINGS = ("l2", "best weight", "data loss", "penalty", "total")


@dataclass(frozen=True)
class Optimum:
    """The weight with the lowest total loss at one strength, and the parts of that loss."""

    l2: float
    weight: float
    data_loss: float
    penalty: float
    total: float

    @staticmethod
    def of(target: float, l2: float) -> "Optimum":
        weight = target / (1 + l2)  # Where the slope, 2 (w - target) + 2 l2 w, is zero.
        data_loss, penalty = (weight - target) ** 2, l2 * weight**2
        return Optimum(l2, weight, data_loss, penalty, data_loss + penalty)


def teach(options: LessonOptions) -> LessonResult:
    """Solve for the best weight at each strength."""
    target = options.one("target")
    optima = [Optimum.of(target, l2) for l2 in options.with_zero("l2")]
    weights = np.linspace(-0.25 * target, 1.5 * target, 141)
    table = TableBlock("The best weight at each strength", _HEADINGS, [astuple(o) for o in optima])
    page = Page(
        subject="Lesson: one weight",
        headline=f"The data ask for a weight of {target:g}. A penalty pulls it toward 0.",
        answers=_answers(target),
        exhibits=[Switcher("l2", [_frame(o, target, weights) for o in optima], len(optima) // 2)],
        sections=[Section("The figures", [table])],
    )
    curves = [
        {"l2": o.l2, "weight": w, "data_loss": (w - target) ** 2, "penalty": o.l2 * w**2}
        for o in optima
        for w in weights.tolist()
    ]
    return LessonResult(page, [table], curves)


def _answers(target: float) -> list[Answer]:
    return [
        Answer(
            "The setting",
            [
                "A weight is a number that training sets, like a coefficient of the polynomial in "
                "the last lesson. A neural network has thousands. This model has one, w.",
                f"The data want w = {target:g}: their loss is "
                f"(w {'-' if target >= 0 else '+'} {abs(target):g})².",
                "The penalty, l2 · w², wants w = 0. Its strength l2 is often written λ.",
            ],
        ),
        Answer(
            "What happens",
            f"Training minimizes the sum of the two, which is lowest at w = {target:g} / (1 + l2). "
            "Move the slider: as l2 grows, the weight shrinks and the data loss rises.",
        ),
        Answer(
            "What it means",
            "A penalty never improves the fit to the training data. It gives up some of that fit "
            "for smaller weights, which pays only if the data were partly noise. That is why its "
            "strength is chosen on validation points.",
        ),
    ]


def _frame(optimum: Optimum, target: float, weights: Floats) -> Frame:
    data_loss, penalty = (weights - target) ** 2, optimum.l2 * weights**2
    series: list[Series] = [
        Line("data loss", weights, data_loss, "blue", "dash"),
        Line("penalty", weights, penalty, "pink", "dot"),
        Line("total", weights, data_loss + penalty, "orange"),
        Dots("best weight", [optimum.weight], [optimum.total], "ink", "diamond", 11),
    ]
    x, y = Axis("weight", padded(weights, 0)), Axis("loss", padded([0, data_loss.max()]))
    figures = zip(_HEADINGS[1:], astuple(optimum)[1:], strict=True)
    facts = [Fact(name, f"{value:.4g}") for name, value in figures]
    title = f"With l2 = {optimum.l2:g}, the data get a weight of {optimum.weight:.4g}"
    return Frame(spell(optimum.l2), Chart(title, series, x, y), facts)
