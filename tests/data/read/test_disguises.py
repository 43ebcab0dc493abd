"""Numbers that look like text, and text or blanks that look like numbers."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest

from snugfit.data.read.disguises import unknown_codes
from snugfit.records.errors import SnugfitError

RANDOM = np.random.default_rng(0)
AMOUNTS = (np.arange(40) * 7.5 + 1).tolist()


@pytest.mark.parametrize(
    "form",
    [
        *("{} CC", "{}bhp", "{} km/h", "{} m²", "{} m2", "{} sq. ft.", "{} µg/m3", "{} l/100km"),
        *("{}°C", "{} zł", "{} кг", "{}円", "{} €/kg", "{}g", "₩{}", "US$ {}", "{} ft-lb"),
        *("${}/hr", "£{} per week", "{} miles per hour", "{} m/s^2", "{} W/(m·K)", "{} किलो"),
        *("Rs. {}", "{}/day", "{}″"),
    ],
)
def test_any_unit_that_the_numbers_share_is_read(form, read_column, typed_like):
    table = read_column([*map(form.format, AMOUNTS), "n/a"])
    assert table.frame["x"].to_list() == [*AMOUNTS, None]
    assert typed_like(table, {"x": [form.format("1,200.5"), "3"]})["x"].to_list() == [1200.5, 3]
    with pytest.raises(SnugfitError, match="must keep its unit.*'3 furlongs'"):
        typed_like(table, {"x": "3 furlongs"})


def test_a_unit_may_be_spelled_in_several_ways_but_not_mixed(read_column):
    assert read_column(["1 year", "2 Years", "3,5 years"]).frame["x"].to_list() == [1, 2, 3.5]
    for other in ("ms", "ft"):
        with pytest.raises(SnugfitError, match=f"mixes units: '1.0 m' in row 2 and '9 {other}'"):
            read_column([*map("{} m".format, AMOUNTS), f"9 {other}"])


@pytest.mark.parametrize(
    "texts",
    [
        [f"{row}{seat}" for row in range(1, 30) for seat in "AB"],
        [f"{day} {month}" for day in range(1, 29) for month in ("Jan", "Feb")],
        [f"{at} {chr(65 + at)}ville Road" for at in range(26)],
        [f"Store {at}" for at in range(30)],
        [*map("{}k".format, AMOUNTS), "900"],
        ["1st", "2nd", "3rd"] * 9,
        ["1 day", "2 weeks"] * 9,
        ["1 BHK", "2 BHK"] * 20 + ["Studio"],
        ["1", "2", "3", "4 or more"] * 9,
    ],
    ids=lambda texts: texts[-1],
)
def test_labels_that_start_or_end_with_a_number_stay_text(texts, read_column):
    assert read_column(texts).frame["x"].to_list() == texts


def test_other_words_are_blanks_in_a_column_of_numbers_by_request(read_column):
    table = read_column(["1", "2", "3", "4 or more"], numeric="x")
    assert table.frame["x"].to_list() == [1, 2, 3, None]


def test_classes_with_a_unit_come_back_with_it(saved, read):
    table = read(saved("x,y\n1,36 months\n2,60 months\n"))
    assert table.target.classes == ("36 months", "60 months")


@pytest.mark.parametrize(
    ("real", "codes", "repeats"),
    [
        (RANDOM.normal(15, 8, 500), [-999], 2),
        (RANDOM.normal(3, 1, 500), [-200], 30),
        (RANDOM.normal(1100, 200, 500), [-200], 30),
        (RANDOM.lognormal(10, 1, 500), [-999], 30),
        (RANDOM.normal(0, 1, 500), [-32768, 32767], 5),
        (RANDOM.normal(50, 5, 500), [-999.25, 8888], 5),
        (RANDOM.integers(0, 28, 50), [999], 900),
        (RANDOM.integers(1, 6, 500), [97, 98, 99], 9),
        (RANDOM.integers(1, 6, 500), [-9, -8], 9),
        (RANDOM.integers(0, 2, 500), [-99], 9),
        (RANDOM.lognormal(5, 0.7, 500), [-200], 30),
        (RANDOM.normal(100, 20, 500), [-9999, -99, 999, 99999], 4),
        (RANDOM.integers(1, 6, 500), [-99, -88, -77], 9),
        (RANDOM.integers(1, 6, 500), [77, 88, 99], 9),
        (RANDOM.integers(1, 6, 500), [8888], 9),
    ],
)
def test_codes_are_found(real, codes, repeats):
    assert unknown_codes(np.concatenate([real, codes * repeats, [np.nan]])) == tuple(codes)


@pytest.mark.parametrize(
    "values",
    [
        [0] * 400 + list(RANDOM.normal(5000, 100, 100)),
        [0] * 20 + list(RANDOM.normal(5000, 100, 400)),
        [*RANDOM.normal(15, 8, 500), -999],
        [*RANDOM.lognormal(8, 1.3, 500), *[5e6] * 4],
        [*RANDOM.integers(0, 100, 500), 99],
        [*RANDOM.integers(-9, 30, 500)],
        [9, 19, 29, 99] * 30,
        [9.99, 19.99, 99.99] * 30,
        [10.0**power for power in range(-6, 6)] * 5,
        [-1, 0, 1] * 30,
        [0, 1, 2, 3] * 90 + [20] * 3,
    ],
)
def test_real_values_are_no_codes(values):
    assert unknown_codes(np.array(values, float)) == ()


@pytest.mark.parametrize("draw", ["lognormal", "standard_cauchy", "exponential", "normal"])
def test_no_codes_are_found_in_rounded_samples(draw):
    generator = np.random.default_rng(0)
    for rows in [30, 300, 3000] * 50:
        assert unknown_codes((getattr(generator, draw)(size=rows) * 5).round()) == ()


def test_a_code_is_a_blank_in_training_and_after_it_unless_it_is_kept(read_column, typed_like):
    table = read_column(texts := [*AMOUNTS, -9999, -9999])
    assert table.frame["x"].to_list() == [*AMOUNTS, None, None]
    assert "-9999 in 2 rows" in table.notices[0].message
    assert typed_like(table, {"x": [-9999, -5]})["x"].to_list() == [None, -5]
    assert read_column(texts, numeric="x").frame["x"].to_list() == texts


def ticks(most):
    chosen = (one for size in range(1, most + 1) for one in combinations("12345", size))
    return [",".join(one) for one in chosen]


@pytest.mark.parametrize("answers", [ticks(2) * 3, ticks(2) * 9 + ["1,2,4"], ticks(4)])
def test_ticked_boxes_are_categories_and_prove_no_decimal_comma(answers, saved, read, typed_like):
    rows = pl.DataFrame({"x": answers, "z": "1.250", "y": range(len(answers))})
    table = read(saved(rows.write_csv()))
    assert table.frame.select("x", "z").rows() == [(one, 1.25) for one in answers]
    assert typed_like(table, saved('x,z\n"1,4",2.500\n')).rows() == [("1,4", 2.5)]


@pytest.mark.parametrize(
    "texts", ["1 1,5 2 2,5 3 3,5 4 4,5 5", "1 1,3 1,7 2 2,3 2,7 3", "1,2 1,3 2,1 2,3 3"]
)
def test_decimal_commas_are_no_ticks(texts, read_column):
    found = read_column(texts.split() * 5, ";").frame["x"].to_list()
    assert found == [float(one) for one in texts.replace(",", ".").split()] * 5


@pytest.mark.parametrize(
    "headers",
    [
        ["Start,1. How old are you?,Come back?"],
        [",Open-Ended Response,Response"],
        ["Start,How old?,Come back?", "date,years,Response"],
        ["Start,How old?,Come back?", ",".join(['"{""ImportId"":""QID1""}"'] * 3)],
    ],
)
def test_a_surveys_further_headers_are_no_rows(headers, saved, read, typed_like):
    rows = [f"2024-03-0{at} 08:56,{at if at != 2 else ''},{'NY'[at % 2]}" for at in range(1, 9)]
    table = read(path := saved("\n".join(["when,Q1,y", *headers, *rows])))
    assert (table.frame.height, table.target.classes) == (8, ("N", "Y"))
    assert typed_like(table, path).equals(table.frame.drop("y"))


def test_a_line_break_may_follow_a_doubled_quote(saved, read):
    table = read(saved('y,x\r\n0,a\r\n1,"He said ""hi""\nthen left"\r\n0,b\r\n'))
    assert table.frame["x"].to_list() == ["a", 'He said "hi"\nthen left', "b"]
