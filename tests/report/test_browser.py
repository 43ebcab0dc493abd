"""The pages in headless Chromium. Any console error or request fails a test; see `visit`."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from report import summaries
from report.summaries import HOSTILE
from support import loans, quick_fit

from snugfit.data.logs.curves import Log, Moment
from snugfit.lessons.catalog import LESSONS, run_lesson
from snugfit.lessons.common import Request
from snugfit.records.summary import Notice
from snugfit.report import logs
from snugfit.report.html import render
from snugfit.report.pages import notebook_view, study_page


def draw_all(tab):
    """Printing draws every chart, in view or not."""
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert tab.locator(".plot:has(svg)").count() == tab.locator(".plot").count() > 0


def plotted(figure, name):
    figure.scroll_into_view_if_needed()
    figure.locator("svg").last.wait_for()
    traces = figure.locator(".plot").last.evaluate("plot => plot.data.map(t => [t.name, t.y])")
    return dict(traces)[name]


def test_the_slider_and_the_menu_show_the_run_that_they_name(visit):
    study = summaries.summary()
    curves = {run.name: pytest.approx(run.curves.validation_loss, rel=1e-5) for run in study.runs}
    tab = visit(study_page(study))

    slider = tab.locator("figure:has(input[type=range])")
    assert plotted(slider, "validation") == curves["l2=0.01"]
    assert slider.locator("b:visible").inner_text() == "0.01: about right"
    assert "l2 * sum(w**2)" in slider.inner_text()
    drawing = slider.locator(".scatterlayer").first.inner_html()
    slider.locator("input").press("Home")
    assert plotted(slider, "validation") == curves["baseline"]
    assert slider.locator(".scatterlayer").first.inner_html() != drawing
    assert slider.locator("h3:visible").all_inner_texts() == ["Loss against L2", "baseline"]
    assert slider.locator("b:visible").inner_text() == "0: too little"

    menu = tab.locator("figure:has(select)")
    menu.locator(".picker").select_option(label="patience=20")
    assert plotted(menu, "validation") == curves["patience=20"]
    assert "stopped, 30" in menu.locator(".legend:visible").inner_text()
    menu.locator(".other").select_option(label="l2=0.01")
    assert plotted(menu, "the other run, validation") == curves["l2=0.01"]
    assert menu.locator(".plot").evaluate("plot => plot.layout.xaxis.range[1]") >= 100
    other = next(run for run in study.runs if run.name == "l2=0.01")
    assert f"{other.validation_loss:.4f}" in menu.locator(".compared").inner_text()


def test_a_leak_the_figure_and_the_advice_are_on_the_first_screen_in_that_order(visit):
    study = summaries.opened(
        replace(summaries.summary(), notices=[Notice("leak", "A leak. " * 25)])
    )
    tab = visit(study_page(study), width=390)
    parts = (".caveats", "h1", ".answers dd")
    boxes = [tab.locator(part).first.bounding_box() for part in parts]
    bottoms = [box["y"] + box["height"] for box in boxes]
    assert bottoms == sorted(bottoms)
    assert bottoms[-1] < tab.viewport_size["height"]
    assert "Read the notes first" in tab.locator(".answers").inner_text()


CUT_OFF = """[...document.querySelectorAll("td, .xtitle, .ytitle, .xtick text")].filter(part => {
    const own = part.getBoundingClientRect();
    const room = part.closest(".scroll, .plot, .axes").getBoundingClientRect();
    return part.scrollWidth > room.width + 2 || own.right > room.right + 2;
}).map(part => part.textContent)"""


def test_ten_classes_and_long_titles_fit_a_phone_and_each_chart_fits_a_sheet(visit):
    columns = ["average_outdoor_temperature_at_noon_in_degrees_celsius", "income " * 9]
    study = summaries.summary(columns=columns, labels=[f"species {at}" for at in range(10)])
    tab = visit(study_page(study), width=390)
    tab.evaluate("charts.forEach(draw)")
    assert tab.locator(".matrix thead").first.is_visible()
    assert tab.evaluate(CUT_OFF) == []
    tab.emulate_media(media="print")
    draw_all(tab)
    assert tab.evaluate(CUT_OFF) == []
    assert max(card.bounding_box()["height"] for card in tab.locator("figure").all()) < 700


def test_a_link_moves_the_focus_and_code_is_copied_and_printed(visit):
    study = summaries.summary()
    tab = visit(study_page(study))
    tab.locator("nav a", has_text="Repeat it").press("Enter")
    assert tab.evaluate("'#' + document.activeElement.id == location.hash")
    tab.evaluate("addEventListener('copy', () => window.copied = String(getSelection()))")
    tab.locator("main .code button").first.click()
    assert tab.evaluate("window.copied") == study.command
    assert not tab.locator("details pre").is_visible()
    draw_all(tab)
    assert tab.locator("details pre").is_visible()


CUT_NUMBERS = """[...document.querySelectorAll("td.number, .facts dd:not(.note)")].filter(cell => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    const room = (cell.closest(".scroll") ?? cell).getBoundingClientRect();
    const lines = [...range.getClientRects()];
    return lines.length > 1 || lines.some(line => line.right > room.right + 1);
}).map(cell => cell.textContent)"""


def test_a_card_keeps_a_figure_of_seven_characters_on_one_line(visit):
    study = summaries.summary()
    scores = replace(study.validation, metrics={"accuracy": 0.99, "auc": 1.0, "log_loss": 0.04082})
    tab = visit(study_page(replace(study, validation=scores)))
    for width in (1280, 960, 600):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate(CUT_NUMBERS.replace("td.number, ", "")) == []


def test_a_regression_speaks_in_its_units_lists_its_worst_rows_and_fits_a_phone(visit):
    data = loans(900).with_columns(pl.col("loss") * 1e7)
    data[555, "loss"] = 2e8
    record = quick_fit(data, "loss", test_fraction=0, vary=None, effort="quick").record
    tab = visit(study_page(record), width=390)
    text = tab.locator("body").inner_text()
    assert f"RMSE is {record.chosen.validation_loss.estimate**0.5:,.0f}" in text
    assert not re.search(r"\de\+\d|patience=|mean squared error", text.rpartition("Repeat it")[0])
    worst = tab.locator(".table", has=tab.locator("h3", has_text="The worst errors"))
    assert worst.locator("td").first.inner_text() == "555"
    assert tab.evaluate(CUT_NUMBERS) == []
    menu = tab.locator("select.picker option").all_text_contents()
    assert len(menu) == len({run.recipe.without(["patience"]) for run in record.runs})


def test_the_dropout_lesson_has_a_rate_and_new_draws(visit):
    figure = visit(render(run_lesson("dropout", Request()).page)).locator("header figure")
    first = plotted(figure, "kept, and scaled up")
    draws = {str(first)}
    for _ in range(40):
        figure.locator("button").first.dispatch_event("click")
        draws.add(figure.locator(".plot").evaluate("plot => String(plot.data[1].y)"))
    assert len(draws) > 21
    for _ in range(10):
        figure.locator("button").last.dispatch_event("click")
    silenced, total, mean, count = map(float, figure.locator("dt + dd:visible").all_inner_texts())
    kept = plotted(figure, "kept, and scaled up")
    assert (silenced, total) == pytest.approx((10 - len(kept), sum(kept)), abs=0.06)
    assert (mean, count) == pytest.approx((55, 10_041), abs=1)  # Seven standard errors.
    figure.locator("input").press("Home")
    assert plotted(figure, "kept, and scaled up") == list(range(1, 11))
    assert "0.3" not in figure.page.locator("header").inner_text()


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
    assert len(html.encode()) < 12_000_000
    tab = visit(html)
    tab.locator("header .plot svg").first.wait_for()
    assert tab.locator(".plot:has(svg)").count() <= 3 < tab.locator(".plot").count()
    assert tab.locator(".picker option").count() == 200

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
    moments = [Moment(epoch, None, None) for epoch in (0.5, 1, 1.5, 2)]
    log = Log(moments, np.array(train), np.array(validation), 2, "loss", "val_loss", (), None)
    (run,) = logs.ranked({HOSTILE[0]: log}, None)
    tab = visit(logs.page([run], []))
    assert plotted(tab.locator("figure"), "best epoch, 1") == [0.6]
    assert run.diagnosis.advice in tab.locator(".answers").inner_text()


def test_a_diverged_log_flattens_no_other_and_each_says_when_to_stop(visit):
    fall, moments = 0.2 + np.exp(-np.arange(20) / 2), [Moment(n + 1, n, None) for n in range(20)]
    blown, turned = 10.0 ** np.arange(20), fall + 0.04 * (np.arange(20) - 9).clip(0)
    curves = {"blown": (blown, blown), "turned": (fall, turned), "spiked": (fall, [1e4, *fall[1:]])}
    read = {
        f"/home/me/runs/{name}/log.csv": Log(moments, *map(np.array, own), 20, "a", "b", (name,), 0)
        for name, own in curves.items()
    }
    tab = visit(logs.page(logs.ranked(read, None), []), width=390)
    draw_all(tab)
    tops = tab.locator(".plot").evaluate_all("all => all.map(plot => plot.layout.yaxis.range[1])")
    assert tops == pytest.approx([1.2, 1e4, 1.2, 1e19], rel=0.06)
    assert "/home" not in tab.locator("body").inner_text()
    assert "spiked/log.csv and blown/log.csv" in tab.locator("header figcaption").inner_text()
    section = tab.locator("section", has_text="turned/log.csv")
    assert "This run overfit" in section.inner_text()
    assert "Stop at epoch 10 of 20 (epoch 9 in the log)" in section.inner_text()
    assert section.locator("> ul li").all_inner_texts() == ["turned"]


def test_every_lesson_draws_all_its_charts(visit):
    pages = [run_lesson(name, Request()).page for name in LESSONS]
    # They share one page because loading Plotly is the slow part.
    exhibits = [block for page in pages for block in page.exhibits]
    sections = [section for page in pages for section in page.sections]
    draw_all(visit(render(replace(pages[0], exhibits=exhibits, sections=sections))))
