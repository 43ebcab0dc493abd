"""A study's report, as an HTML page."""

from snugfit.records.errors import counted
from snugfit.records.summary import Summary
from snugfit.report import model_sections, run_sections, sweep_sections, wording
from snugfit.report.blocks import Answer, Fact, Facts, Page
from snugfit.report.curves import before_and_after
from snugfit.report.html import render, render_framed
from snugfit.report.units import in_target_units
from snugfit.report.wording import number


def study_page(summary: Summary) -> str:
    """A study's report, as one HTML document that opens offline."""
    return render(_page(summary))


def notebook_view(summary: Summary) -> str:
    """A study's report, as an HTML fragment for a notebook's cell."""
    return render_framed(_page(summary))


def key_facts(summary: Summary) -> Facts:
    """The model's leading metrics: on the test rows once scored, else on the validation rows."""
    scores, sealed = wording.latest_scores(summary)[1], summary.split.test_rows
    facts = model_sections.metrics_table(scores, wording.leading_metrics(summary)[:4]).as_facts()
    state = "scored once" if summary.test else "still sealed" if sealed else "none set aside"
    return Facts([*facts, Fact("test rows", number(sealed), state)])


def _page(summary: Summary) -> Page:
    data, summary = summary.data, in_target_units(summary)
    sure = " ".join([wording.how_sure(summary), *wording.about_decisions(summary)])
    file = f" of {data.source}" if data.reading else ""
    return Page(
        subject=f"Predicting {data.target} from {counted(data.rows, 'row')}{file}",
        headline=wording.headline(summary),
        answers=[
            Answer("How sure that is", sure),
            Answer("What helped", wording.what_happened(summary)),
            Answer("What was chosen", wording.what_was_chosen(summary)),
            Answer("What to do next", wording.what_next(summary), wording.next_command(summary)),
        ],
        exhibits=[key_facts(summary), before_and_after(summary)],
        warnings=[notice.message for notice in summary.notices],
        sections=[
            sweep_sections.strengths_section(summary),
            run_sections.effects_section(summary),
            run_sections.curves_section(summary),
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
