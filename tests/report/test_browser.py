"""The pages in headless Chromium. Any console error or request fails a test; see `visit`."""

from dataclasses import replace

import pytest
from report import summaries
from report.summaries import HOSTILE

from snugfit.evidence.diagnosis import diagnose
from snugfit.lessons.catalog import LESSONS, run_lesson
from snugfit.lessons.common import Request
from snugfit.records.summary import Notice
from snugfit.report.html import render
from snugfit.report.pages import curves_page, notebook_view, study_page


def draw_all(tab):
    """Printing draws every chart, in view or not."""
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert tab.locator(".plot:has(svg)").count() == tab.locator(".plot").count() > 0


def plotted(figure, name):
    figure.scroll_into_view_if_needed()
    figure.locator("svg").first.wait_for()
    traces = figure.locator(".plot").evaluate("plot => plot.data.map(t => [t.name, t.y])")
    return dict(traces)[name]


def test_the_slider_and_the_menu_show_the_run_that_they_name(visit):
    study = summaries.summary()
    curves = {run.name: pytest.approx(run.curves.validation_loss, rel=1e-5) for run in study.runs}
    tab = visit(study_page(study))

    slider = tab.locator("figure:has(input[type=range])")
    assert plotted(slider, "validation") == curves["l2=0.01"]
    drawing = slider.locator(".scatterlayer").inner_html()
    slider.locator("input").press("Home")
    assert plotted(slider, "validation") == curves["baseline"]
    assert slider.locator(".scatterlayer").inner_html() != drawing
    assert slider.locator("h3:visible").inner_text() == "baseline"

    menu = tab.locator("figure:has(select)")
    menu.locator("select").select_option(label="patience=20")
    assert plotted(menu, "validation") == curves["patience=20"]
    assert "stopped, 30" in menu.locator(".legend:visible").inner_text()


def test_names_stay_text_in_the_page_and_in_its_charts(visit):
    study = summaries.summary(columns=HOSTILE[2:], labels=HOSTILE, target=HOSTILE[0])
    study = replace(study, notices=[Notice("leak", HOSTILE[1])], command=HOSTILE[0])
    tab = visit(study_page(summaries.opened(study)))
    draw_all(tab)

    assert tab.evaluate("window.hacked") is None
    assert tab.locator("img, a:not(nav a)").count() == 0
    assert set(HOSTILE) <= set(tab.locator("td").all_text_contents())
    assert set(HOSTILE) <= set(tab.locator(".legend li").all_text_contents())
    assert set(HOSTILE[2:]) <= set(tab.locator(".xtitle, .ytitle").all_text_contents())


def test_class_names_stay_text_on_an_axis(visit):
    tab = visit(study_page(summaries.summary(columns=["age"], labels=HOSTILE)))
    draw_all(tab)
    assert set(HOSTILE) <= set(tab.locator(".ytick text").all_text_contents())


def test_a_huge_study_is_small_and_draws_only_what_is_in_view(visit):
    html = study_page(summaries.huge())
    assert len(html.encode()) < 10_000_000
    tab = visit(html)
    tab.locator("header .plot svg").first.wait_for()
    assert tab.locator(".plot:has(svg)").count() == 1
    assert tab.locator("option").count() == 200

    table = tab.locator(".table", has=tab.locator("h3", has_text="Recall"))
    assert not table.locator("tr").last.is_visible()
    table.locator(".unfold").click()
    assert table.locator("tr").last.inner_text().startswith("species 399")


def test_a_phone_in_dark_mode_fits_and_prints_in_light_colours(visit):
    study = summaries.summary(columns=["x" * 200, "income"], labels=[])
    tab = visit(study_page(summaries.opened(study)), width=360, scheme="dark")
    tab.locator("header .plot svg").first.wait_for()

    def chart_brightness():
        colour = tab.locator("header .plot").evaluate("plot => plot.layout.paper_bgcolor")
        return int(colour[1:3], 16)

    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    assert chart_brightness() < 64
    draw_all(tab)
    assert chart_brightness() > 192


def test_the_notebook_view_draws_inside_its_frame(visit):
    tab = visit(notebook_view(summaries.summary(target=HOSTILE[1])))
    frame = tab.frame_locator("iframe")
    frame.locator("header .plot svg").first.wait_for()
    assert HOSTILE[1] in frame.locator(".subject").inner_text()
    assert tab.locator("style, script, img").count() == 0


def test_a_log_is_drawn_at_its_own_epochs(visit):
    train, validation = [0.9, 0.5, 0.3, float("nan")], [1.0, 0.6, 0.8, float("inf")]
    diagnosis = diagnose(train, validation)
    tab = visit(curves_page(HOSTILE[0], train, validation, diagnosis, [0.5, 1, 1.5, 2]))
    assert plotted(tab.locator("figure"), "best epoch, 1") == [0.6]
    assert diagnosis.advice in tab.locator(".answers").inner_text()


def test_every_lesson_draws_all_its_charts(visit):
    pages = [run_lesson(name, Request()).page for name in LESSONS]
    # They share one page because loading Plotly is the slow part.
    exhibits = [block for page in pages for block in page.exhibits]
    sections = [section for page in pages for section in page.sections]
    draw_all(visit(render(replace(pages[0], exhibits=exhibits, sections=sections))))
