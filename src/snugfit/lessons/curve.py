"""A polynomial through a few noisy points, with and without a penalty."""

from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from numpy.polynomial import polynomial

from snugfit.lessons.common import (
    FRESH_ROWS,
    NOISE,
    STRENGTH,
    LessonOptions,
    LessonResult,
    Setting,
    conclusion,
    fresh_effects,
)
from snugfit.records import rules
from snugfit.records.arrays import Floats
from snugfit.records.settings import spell
from snugfit.records.summary import Effect
from snugfit.report.blocks import Answer, Fact, Frame, Page, Row, Section, Switcher, TableBlock
from snugfit.report.charts import Axis, Chart, Dots, Line, Series, padded
from snugfit.report.wording.formatting import number, with_interval

SETTINGS = {
    "l2": Setting(STRENGTH, [1e-10, 1e-8, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1]),
    "degree": Setting(rules.whole(1, 20), [8]),
    "rows": Setting(rules.whole(2, 1000), [9], varies=False),
    "noise": Setting(NOISE, [0.4], varies=False),
}
_VALIDATION_ROWS = 200
_GRID = np.linspace(0, 1, 201)


@dataclass(frozen=True, eq=False)
class Points:
    """Noisy points of the sine wave, on which a polynomial's coefficients are scored."""

    x: Floats
    y: Floats

    def losses(self, coefficients: Floats) -> Floats:
        losses: Floats = (polynomial.polyval(self.x, coefficients) - self.y) ** 2
        return losses

    def mean_loss(self, coefficients: Floats) -> float:
        """The mean squared error, rounded so that an exact fit scores 0 and not 1e-28."""
        return round(float(self.losses(coefficients).mean()), 12)


@dataclass(frozen=True, eq=False)
class Polynomial:
    """A fitted polynomial and its losses. `coefficients` start with the intercept."""

    name: str
    l2: float
    coefficients: Floats
    train_loss: float
    validation_loss: float

    @property
    def largest(self) -> float:
        return float(np.abs(self.coefficients[1:]).max())

    @property
    def curve(self) -> Floats:
        return np.asarray(polynomial.polyval(_GRID, self.coefficients))


def penalized_polynomial(sample: Points, degree: int, l2: float) -> Floats:
    """Coefficients that minimize `mean(error**2) + l2 * sum(w**2)`, the intercept left alone."""
    # The penalty is the error on extra rows that ask each weight to be zero. Solving it that way
    # avoids the normal equations, which would square an already huge condition number.
    extra = np.sqrt(l2 * len(sample.x)) * np.eye(degree + 1)[1:]
    powers = np.vstack([polynomial.polyvander(sample.x, degree), extra])
    return np.asarray(np.linalg.lstsq(powers, np.append(sample.y, np.zeros(degree)))[0])


def teach(options: LessonOptions) -> LessonResult:
    """Fit each degree at each strength, and judge the best penalty on fresh points."""
    train, validation, fresh = _samples(options)
    fits = _fits(options, train, validation)
    plain = fits[0]
    best = min(fits, key=lambda fit: round(fit.validation_loss, 8))
    is_lower = len(best.coefficients) < len(plain.coefficients)
    remedy = "a lower degree" + " with the penalty" * bool(best.l2) if is_lower else "the penalty"
    judged = {remedy: fresh.losses(best.coefficients)}
    (effect,) = fresh_effects(fresh.losses(plain.coefficients), judged)
    rows = [(fit.name, fit.train_loss, fit.validation_loss, fit.largest) for fit in fits]
    headings = ["fit", "training", "validation", "largest coefficient"]
    caption = "The marked fit is the one that validation picks."
    table = TableBlock(
        "Mean squared error of each fit", headings, rows, caption, [fits.index(best)]
    )
    page = Page(
        subject="Lesson: a curve through noisy points",
        headline="Validation picks the fit without a penalty."
        if best is plain
        else "Left to itself, the curve overfits. " * (effect.finding == "helped")
        + f"On new points, {conclusion([effect])}",
        answers=_answers(options, plain, best, effect),
        exhibits=[Switcher("l2", [_frame(fit, train) for fit in fits])],
        sections=[
            Section("Side by side", [Row([_chart(plain, train), _chart(best, train)])]),
            Section("The figures", [table, _coefficients(plain, best)]),
        ],
    )
    curves: list[dict[str, str | float]] = [
        {"fit": fit.name, "x": x, "truth": truth, "prediction": y}
        for fit in fits
        for x, truth, y in zip(_GRID, _truth(_GRID), fit.curve, strict=True)
    ]
    return LessonResult(page, [table], curves)


def _truth(x: Floats) -> Floats:
    return np.asarray(np.sin(2 * np.pi * x))


def _samples(options: LessonOptions) -> list[Points]:
    """Evenly spaced training points, then validation points and fresh ones at random."""
    random = np.random.default_rng(options.seed)
    held_out = (random.random(rows) for rows in (_VALIDATION_ROWS, FRESH_ROWS))
    places = [np.linspace(0, 1, options.one("rows")), *held_out]
    return [Points(x, _truth(x) + random.normal(0, options.one("noise"), len(x))) for x in places]


def _fits(options: LessonOptions, train: Points, validation: Points) -> list[Polynomial]:
    fits = []
    for degree in sorted(options.values["degree"], reverse=True):
        for l2 in options.with_zero("l2"):
            coefficients = penalized_polynomial(train, degree, l2)
            losses = (sample.mean_loss(coefficients) for sample in (train, validation))
            fits.append(Polynomial(f"degree={degree} l2={spell(l2)}", l2, coefficients, *losses))
    return fits


def _answers(
    options: LessonOptions, plain: Polynomial, best: Polynomial, effect: Effect
) -> list[Answer]:
    def figures(fit: Polynomial) -> str:
        return (
            f"The training loss is {number(fit.train_loss)}, the validation loss is "
            f"{number(fit.validation_loss)}, and the largest coefficient is {number(fit.largest)}."
        )

    setting = [
        f"A polynomial of degree {len(plain.coefficients) - 1} is fitted to {options.one('rows')} "
        f"training points, from a sine wave with noise of size {options.one('noise'):g}.",
        "Its loss is how wrong it is: here, the mean of its squared errors.",
        f"Validation points are ones that the fit never sees, here {_VALIDATION_ROWS} more from "
        "the same wave. Their loss shows how it does on new data.",
    ]
    free = [
        "To overfit is to follow the noise in the training points, and so do worse on new ones.",
        f"The baseline is the fit that nothing holds back. {figures(plain)}",
    ]
    held_back = [
        "A regularizer is anything that holds a fit back. This one, called L2, is a penalty: it "
        "adds a strength, l2, times the sum of the squared coefficients to the loss. Wild swings "
        "need large coefficients, so the curve grows calmer.",
        f"Validation picks {best.name}. {figures(best)}",
        "Move the slider. Too strong a penalty makes the curve underfit: it misses even the wave.",
    ]
    judgement = (
        "The validation points picked the winner, so they flatter it. On "
        f"{FRESH_ROWS:,} fresh points, its loss differs from the baseline's by "
        f"{with_interval(effect.change)}. The interval is the range that chance leaves open."
    )
    return [
        Answer("The setting", setting),
        Answer("Without a penalty", free),
        Answer("The best fit", held_back),
        *[Answer("How sure that is", judgement)] * (best is not plain),
    ]


def _chart(fit: Polynomial, train: Points) -> Chart:
    series: list[Series] = [
        Line("truth", _GRID, _truth(_GRID), "grey", "dot"),
        Line("fit", _GRID, fit.curve, "orange"),
        Dots("training points", train.x, train.y, "blue", size=9),
    ]
    return Chart(fit.name, series, Axis("x"), Axis("y", padded([-1, 1, *train.y], 0.3)))


def _frame(fit: Polynomial, train: Points) -> Frame:
    facts = [
        Fact("training loss", number(fit.train_loss)),
        Fact("validation loss", number(fit.validation_loss)),
        Fact("largest coefficient", number(fit.largest)),
    ]
    return Frame(spell(fit.l2), _chart(fit, train), facts)


def _coefficients(plain: Polynomial, best: Polynomial) -> TableBlock:
    pairs = zip_longest(plain.coefficients, best.coefficients, fillvalue=0.0)
    rows = [(power, *pair) for power, pair in enumerate(pairs)]
    return TableBlock("Coefficients", ["power of x", plain.name, best.name], rows)
