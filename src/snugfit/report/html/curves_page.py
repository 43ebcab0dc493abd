"""The page for another trainer's log: its curves and their diagnosis."""

from snugfit.records.diagnosis import Diagnosis
from snugfit.report import wording
from snugfit.report.html.blocks import Answer, Fact, Facts, Page
from snugfit.report.html.charts import Values
from snugfit.report.html.loss_curves import LossCurves, LossScale
from snugfit.report.html.render import render
from snugfit.report.wording import number


def curves_page(
    title: str,
    train_loss: Values,
    validation_loss: Values,
    diagnosis: Diagnosis,
    epochs: Values | None = None,
) -> str:
    """`epochs` places each pair of losses on the axis; without it they count from 1."""
    epochs = range(1, len(validation_loss) + 1) if epochs is None else epochs
    best = epochs[diagnosis.best_epoch - 1] if diagnosis.best_epoch else None
    curves = LossCurves(epochs, train_loss, validation_loss, best)
    chart = LossScale.of([curves], "loss", diagnosis.constant_loss).chart("Loss by epoch", curves)
    facts = [
        Fact("best validation loss", number(diagnosis.best_validation_loss)),
        Fact("last validation loss", number(diagnosis.validation_loss)),
        Fact("last gap", number(diagnosis.gap)),
    ]
    answers = [
        Answer("What the curves show", diagnosis.reason),
        Answer("What to do next", diagnosis.advice),
        Answer("What they cannot tell", " ".join(diagnosis.caveats)),
    ]
    verdict = diagnosis.verdict
    headline = f"This run {wording.VERDICT_PHRASES[verdict]}: {wording.VERDICT_MEANINGS[verdict]}."
    page = Page(
        subject=title,
        headline=headline,
        answers=[answer for answer in answers if answer.text],
        exhibits=[Facts(facts), chart],
    )
    return render(page)
