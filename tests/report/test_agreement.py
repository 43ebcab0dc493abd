"""Holds the figures on the page of a real study to each other."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support import loans, quick_fit

from snugfit.report.blocks import TableBlock
from snugfit.report.pages import page_of
from snugfit.report.wording.formatting import number

DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
SEARCH = {"vary": None, "effort": "quick", "independent": True}


@pytest.fixture(scope="module")
def priced():
    return quick_fit(loans(500), cost={"yes": 5}, **SEARCH)


@pytest.fixture(scope="module")
def sales():
    random, rows = np.random.default_rng(0), 900
    day, shop = random.integers(0, 7, rows), random.integers(0, 30, rows)
    is_festival = (np.arange(rows) % 80 == 0).astype(int)
    amount = 1e5 * (day + shop / 4 + 30 * is_festival + random.normal(size=rows))
    columns = {"day": np.array(DAYS)[day], "shop": [f"shop {at}" for at in shop]}
    table = pl.DataFrame({**columns, "festival": is_festival, "amount": amount})
    return quick_fit(table, "amount", **SEARCH)


@pytest.fixture(params=["priced", "sales"])
def page(request):
    return page_of(request.getfixturevalue(request.param).record)


def blocks(page, section):
    found = next(one.blocks for one in page.sections if one.title == section)
    return [inner for block in found for inner in getattr(block, "blocks", [block])]


def rows_of(page, section, title):
    (table,) = (b for b in blocks(page, section) if isinstance(b, TableBlock) and title in b.title)
    return {table.text(row[0]): dict(zip(table.headings, row, strict=True)) for row in table.rows}


def test_an_effect_is_its_runs_figure_or_says_how_it_differs(page):
    runs, plain = rows_of(page, "Runs", "Every run"), 0
    for title in ("With early stopping", "Compared with the baseline", "Step by step"):
        for row in rows_of(page, "What helped", title).values():
            change = float(row["change in loss"].text.replace(",", ""))
            assert row["after"] - row["before"] == pytest.approx(change, rel=0.01)
            note = (row.get("remedy") or row["step"]).note
            if note in runs:
                assert number(row["after"]) == number(runs[note]["validation loss"])
                plain += 1
            elif note:
                figure, name = note.split(" in the table of runs: ")
                assert figure.endswith(number(runs[name]["validation loss"]))
    assert plain


def test_the_advices_share_follows_from_its_table(page):
    row = rows_of(page, "What helped", "The advice")["early stopping"]
    share = 1 - row["after"] / row["before"]
    said = [f"by {share:.0%}", f"by {share:.1%}"] if share > 0 else ["does not lower"]
    assert any(words in page.answers[0].lines[1] for words in said)


def test_a_blend_is_led_by_its_largest_member_and_its_loss_is_the_first_screens(page):
    runs = rows_of(page, "Runs", "Every run")
    *members, (_, whole) = rows_of(page, "Runs", "its members").items()
    assert all(row["validation loss"] == runs[name]["validation loss"] for name, row in members)
    shares = [float(row["share"].text[:-1]) for name, row in members if name != "constant guess"]
    assert shares == sorted(shares, reverse=True)
    assert f"Its leader, with {shares[0]:.0f}%," in page.answers[2].text
    assert members[0][0] in blocks(page, "Repeat it")[2]
    assert f" is {number(whole['validation loss'])} (" in page.answers[1].text


def test_cards_say_what_the_sentences_beside_them_say(page):
    card = page.exhibits[0].facts[0]
    assert f" {card.value} " in page.headline
    assert f" is {card.value} (95% interval" in page.answers[1].lines[0]
    assert page.answers[1].lines[0].endswith(f"has {card.note.split()[-1]}.")
    _, curves, verdict = blocks(page, "Curves")
    last = [fact for fact in curves.frames[curves.start].facts if fact.note == "at the last epoch"]
    assert len(last) == 2
    assert all(fact.value in verdict for fact in last)


def test_the_cost_follows_from_the_prices_and_the_confusions(priced):
    page, scores = page_of(priced.record), priced.record.validation
    counts = rows_of(page, "Predictions", "Confusions")
    costs = np.repeat([5, 1], [counts["yes"]["no"], counts["no"]["yes"]])
    costs = np.pad(costs, (0, scores.rows - len(costs)))
    prices, cost = page.answers[1].lines[0].split(". ")
    assert prices == "Missing 'yes' costs 5 and any other error costs 1"
    assert cost.startswith(f"The cost per row is {costs.mean():.4f} (95% interval")
    reach = 1.96 * costs.std() * (2 / scores.rows) ** 0.5  # Folds can double the variance.
    assert scores.cost_interval.high - scores.cost_interval.low == pytest.approx(2 * reach, rel=0.1)
    guess = scores.constant_metrics  # It flags every row, and so pays 1 for each error.
    assert (guess["recall"], guess["cost"]) == pytest.approx((1, 1 - guess["accuracy"]))


def test_prices_change_no_accuracy_in_the_table_of_runs(priced):
    free = quick_fit(loans(500), **SEARCH)
    one, other = (rows_of(page_of(study.record), "Runs", "Every run") for study in (priced, free))
    assert one["boosted trees"] == other["boosted trees"]
    assert one == other


def test_a_rare_flag_has_a_chart_and_categories_are_in_order_and_counted(sales):
    page = page_of(sales.record)
    charts = {block.title: block for block in blocks(page, "Columns")}
    assert charts["The effect of festival"].series[0].x == [0, 1]
    assert list(rows_of(page, "Columns", "effect of day")) == DAYS
    assert len(charts["The effect of shop"].rows) == 24
    assert "the commonest 24 of 30 values" in charts["The effect of shop"].caption


def test_the_baseline_leads_the_runs_though_it_has_fewer_folds(sales):
    runs = [replace(r, folds=1) if r.role == "baseline" else r for r in sales.record.runs]
    names = list(rows_of(page_of(replace(sales.record, runs=runs)), "Runs", "Every run"))
    assert names[:3] == ["boosted trees", "constant guess", "baseline"]
