"""The report of a study: a first screen for anyone, then the evidence."""

import numpy as np

from snugfit.records.diagnosis import Diagnosis
from snugfit.records.errors import counted
from snugfit.records.summary import Summary
from snugfit.report import model_sections, run_sections, wording
from snugfit.report.blocks import Answer, Fact, Facts, Page
from snugfit.report.charts import Chart, Dots, Line, Series, Values
from snugfit.report.curves import LossCurves, LossScale, thinned
from snugfit.report.html import render, render_framed
from snugfit.report.run_sections import effects_section
from snugfit.report.wording import number


def study_page(summary: Summary) -> str:
    """The whole report, as one file that opens offline."""
    return render(_page(summary))


def notebook_view(summary: Summary) -> str:
    """The report as a fragment for a notebook's cell."""
    return render_framed(_page(summary))


def key_facts(summary: Summary) -> Facts:
    """The chosen model's figures: the test's once it is opened, and validation's until then."""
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
    return Facts([*facts, Fact("test rows", wording.number(sealed), state)])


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
            effects_section(summary),
            run_sections.curves_section(summary),
            run_sections.strengths_section(summary),
            run_sections.stopping_section(summary),
            model_sections.surface_section(summary),
            run_sections.runs_section(summary),
            model_sections.validation_section(summary),
            model_sections.sealed_rows_section(summary),
            model_sections.columns_section(summary),
            model_sections.split_section(summary),
            model_sections.repeat_section(summary),
        ],
    )


def before_and_after(summary: Summary) -> Chart:
    baseline = next(run for run in summary.runs if run.role == "baseline")
    chosen = next((run for run in summary.runs if run.name == summary.chosen.name), baseline)
    epochs, train, validation = thinned(
        baseline.curves.epochs, baseline.curves.train_loss, baseline.curves.validation_loss
    )
    series: list[Series] = [
        Line("baseline, on rows it trained on", epochs, train, "blue", "dash"),
        Line("baseline, on new rows", epochs, validation, "orange"),
    ]
    if chosen is not baseline:
        epochs, validation = thinned(chosen.curves.epochs, chosen.curves.validation_loss)
        part = "leading" if summary.chosen.members[1:] else "chosen"
        series.append(Line(f"{part} recipe, on new rows", epochs, validation, "green", "dashdot"))
    if chosen.recipe.patience:
        kept = [summary.chosen.epochs]
        loss = np.interp(kept, epochs, validation)
        series.append(Dots("epoch kept", kept, loss, "ink", "diamond", 11))
    scale = run_sections.scale_of(summary, [baseline, chosen])
    title = "Loss as training goes on: lower is better"
    return Chart(title, [*series, *scale.constant_line()], scale.x, scale.y)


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
