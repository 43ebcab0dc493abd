"""The HTML pages: a study's report, and the diagnosis of another trainer's log."""

from snugfit.records.diagnosis import Diagnosis
from snugfit.records.errors import counted
from snugfit.records.summary import Summary
from snugfit.report import model_sections, run_sections, sweep_sections, wording
from snugfit.report.blocks import Answer, Fact, Facts, Page
from snugfit.report.charts import Values
from snugfit.report.curves import LossCurves, LossScale, before_and_after
from snugfit.report.html import render, render_framed
from snugfit.report.wording import number


def study_page(summary: Summary) -> str:
    """A study's report, as one HTML document that opens offline."""
    return render(_page(summary))


def notebook_view(summary: Summary) -> str:
    """A study's report, as an HTML fragment for a notebook's cell."""
    return render_framed(_page(summary))


def key_facts(summary: Summary) -> Facts:
    """The chosen model's metric and loss: on the test rows once scored, else on validation rows."""
    name, test, constant = summary.metric_name, summary.test, summary.constant
    if test:
        rows, losses = "test", (test.loss, test.constant_loss)
        metrics = (test.metrics.get(name.lower()), test.constant_metrics.get(name.lower()))
    else:
        rows = "validation"
        losses = (summary.chosen.validation_loss.estimate, constant.validation_loss)
        metrics = (summary.chosen.metric, constant.metric)
    facts = [
        Fact(
            f"{rows} {label}",
            wording.metric(label, model),
            f"constant guess: {wording.metric(label, guess)}",
        )
        for label, (model, guess) in ((name, metrics), ("loss", losses))
    ]
    sealed = summary.split.test_rows
    state = "scored once" if test else "still sealed" if sealed else "none set aside"
    return Facts([*facts, Fact("test rows", number(sealed), state)])


def curves_page(
    title: str,
    train_loss: Values,
    validation_loss: Values,
    diagnosis: Diagnosis,
    epochs: Values | None = None,
) -> str:
    """An HTML document with one run's loss curves and their diagnosis.

    `epochs` places each pair of losses on the axis; without it they count from 1.
    """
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


def _page(summary: Summary) -> Page:
    data = summary.data
    file = f" of {data.source}" if data.reading else ""
    return Page(
        subject=f"Predicting {data.target} from {counted(data.rows, 'row')}{file}",
        headline=wording.headline(summary),
        answers=[
            Answer("What happened", wording.what_happened(summary)),
            Answer("What was chosen", wording.what_was_chosen(summary)),
            Answer("How sure that is", wording.how_sure(summary)),
            Answer("What to do next", wording.what_next(summary), wording.next_command(summary)),
        ],
        exhibits=[key_facts(summary), before_and_after(summary)],
        warnings=[notice.message for notice in summary.notices],
        sections=[
            run_sections.effects_section(summary),
            run_sections.curves_section(summary),
            sweep_sections.strengths_section(summary),
            sweep_sections.stopping_section(summary),
            sweep_sections.more_rows_section(summary),
            model_sections.surface_section(summary),
            run_sections.runs_section(summary),
            model_sections.validation_section(summary),
            model_sections.sealed_rows_section(summary),
            model_sections.columns_section(summary),
            model_sections.split_section(summary),
            model_sections.repeat_section(summary),
        ],
    )
