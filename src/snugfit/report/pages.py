"""A study's report, as an HTML page."""

from dataclasses import replace

from snugfit.records.errors import counted, listing
from snugfit.records.summary import Summary
from snugfit.report.blocks import Answer, Fact, Facts, Page
from snugfit.report.curves import before_and_after
from snugfit.report.html import render, render_framed
from snugfit.report.sections import columns, effects, model, runs, sweeps
from snugfit.report.wording import findings, quality
from snugfit.report.wording.advice import advice
from snugfit.report.wording.caveats import remarks, study_caveats
from snugfit.report.wording.formatting import metric, number
from snugfit.report.wording.next_step import next_command, what_next
from snugfit.report.wording.units import in_target_units


def study_page(summary: Summary) -> str:
    """A study's report, as one HTML document that opens offline."""
    return render(page_of(summary))


def notebook_view(summary: Summary) -> str:
    """A study's report, as an HTML fragment for a notebook's cell."""
    return render_framed(page_of(summary))


def _key_facts(summary: Summary) -> Facts:
    """The model's leading metrics: on the test rows once scored, else on the validation rows."""
    scores, sealed = quality.latest_scores(summary)[1], summary.split.test_rows
    facts = model.metrics_table(scores, quality.leading_metrics(summary)[:3]).as_facts()
    if (known := quality.known_values(summary)) and quality.is_for_unseen(summary):
        key, name = listing(known[1].columns), summary.metric_name
        facts = [
            replace(facts[0], label=f"{facts[0].label}, for an unseen {key}"),
            Fact(f"{name}, for a known {key}", metric(name, known[1].metric), f"{known[0]} rows"),
        ]
    state = "scored once" if summary.test else "still sealed" if sealed else "none set aside"
    return Facts([*facts, Fact("test rows", number(sealed), state)])


def page_of(summary: Summary) -> Page:
    """All that the report says, as blocks."""
    data, summary = summary.data, in_target_units(summary)
    file = f" of {data.source}" if data.reading else ""
    return Page(
        subject=f"Predicting {data.target} from {counted(data.rows, 'row')}{file}",
        caveats=[notice.message for notice in study_caveats(summary)],
        headline=quality.headline(summary),
        answers=[
            Answer(f"The advice{quality.for_unseen(summary)}", advice(summary, explain=True)),
            Answer("How good the model is", quality.how_sure(summary)),
            Answer("What was chosen", findings.what_was_chosen(summary, explain=True)),
            Answer("What to do next", what_next(summary), next_command(summary)),
        ],
        exhibits=[_key_facts(summary), before_and_after(summary)],
        warnings=[notice.message for notice in remarks(summary.notices)],
        sections=[
            sweeps.strengths_section(summary),
            effects.effects_section(summary),
            runs.curves_section(summary),
            sweeps.stopping_section(summary),
            sweeps.more_rows_section(summary),
            model.surface_section(summary),
            runs.runs_section(summary),
            model.validation_section(summary),
            model.sealed_rows_section(summary),
            columns.columns_section(summary),
            model.split_section(summary),
            model.repeat_section(summary),
        ],
    )
