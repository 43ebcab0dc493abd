"""What a column of cells becomes."""

from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from snugfit.records.errors import SnugfitError


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1", "2.5", "1e3", ".5", "+4"], [1, 2.5, 1000, 0.5, 4]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234", "0,125"], [1234.5, 1234, 0.125]),
        (["1\u00a0234,5", "12 000"], [1234.5, 12000]),
        (["1'234.5", "7"], [1234.5, 7]),
        (["(3.5)", "4-", "\u22125"], [-3.5, -4, -5]),
        (["$1,200.50", "-$3", "7"], [1200.5, -3, 7]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["50%", "12.5 %"], [0.5, 0.125]),
        (["1", "?", "NA", "n/a", "-", "None", "#DIV/0!", "NaN", " "], [1] + [None] * 8),
    ],
)
@pytest.mark.parametrize("delimiter", ",;")
def test_numbers(texts, values, delimiter, read_column):
    assert read_column(texts, delimiter).frame["x"].to_list() == values


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-14", "2024/3/14", "14/03/2024", "3/14/24", "14.3.2024", "14-Mar-24"),
        *("14 March 2024", "Thursday, March 14th, 2024", "2024-03-14 00:00:00.000"),
        *("3/14/2024 12:00 AM", "2024-03-14T05:30:00+05:30", "2024-03-13T20:00-0400"),
    ],
)
def test_dates(text, read_column):
    assert read_column([text, "NA"]).frame["x"].to_list() == [datetime(2024, 3, 14), None]


def test_one_cell_settles_the_order_of_dates(read_column):
    assert read_column(["01/02/2024 3:04 pm", "13/02/2024"]).frame["x"][0] == datetime(
        2024, 2, 1, 15, 4
    )
    assert read_column(["01/02/2024", "02/13/2024"]).frame["x"][0] == datetime(2024, 1, 2)


def test_other_columns_settle_an_ambiguous_one(saved, read):
    text = "a;b;c;d;y\n1.234;0,5;01/02/2024;31/01/2024;0\n2.000;1;02/02/2024;;1\n"
    assert read(saved(text)).frame.row(0)[:3] == (1234, 0.5, datetime(2024, 2, 1))


def test_commas_between_cells_mean_a_decimal_point(read_column):
    assert read_column(["1.234", "2,500"]).frame["x"].to_list() == [1.234, 2500]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1.234", "7"], "'1.234' in row 2.* decimals or thousands"),
        (["01/02/2024", "03/04/2024"], "'01/02/2024' in row 2.* day or the month"),
        (["1.5", "2,5"], "two ways: '1.5' in row 2 and '2,5' in row 3"),
        (["13/01/2024", "01/13/2024"], "two ways"),
        (["$5", "€5"], "mixes units"),
        (["5%", "5"], "mixes units"),
        (["2024-01-01", "2024-02-30", "2024-03-01"], "holds dates, but has '2024-02-30' in row 3"),
    ],
)
def test_what_is_ambiguous_is_refused(texts, message, read_column):
    with pytest.raises(SnugfitError, match=message):
        read_column(texts, ";")


@pytest.mark.parametrize(("late", "value"), [("2.5", 2.5), ("NA", None)])
def test_types_come_from_the_whole_column(late, value, saved, read):
    x = read(saved("x,y\n" + "1,0\n" * 260_000 + f"{late},1\n")).frame["x"]
    assert (x[0], x[-1]) == (1.0, value)


def test_a_late_cell_changes_how_early_ones_are_read(small_blocks, read_column):
    assert read_column(["1.234"] * 500 + ["2,5"], ";").frame["x"][0] == 1234
    assert read_column(["123"] * 500 + ["007"]).frame["x"][0] == "123"


@pytest.mark.parametrize(
    "texts",
    [
        ["NA", "ZA", "None", "?"],
        ["00123", "10456"],
        ["yes", "no", "None"],
        ["1.2.10", "2.0.11"],
        ["AA", "Aa", "aa"],
        ["F", "F"],
    ],
)
def test_text_is_kept(texts, read_column):
    assert read_column(texts).frame["x"].to_list() == texts


def test_a_blank_word_among_codes_is_blank(read_column):
    assert read_column(["007", "NA", "123"]).frame["x"].to_list() == ["007", None, "123"]


def test_a_typo_is_named_and_has_two_ways_out(small_blocks, read_column):
    texts = [*map(str, range(1000)), "1O5"]
    with pytest.raises(SnugfitError, match=r"Column 'x' .* '1O5' in row 1002"):
        read_column(texts)
    assert read_column(texts, categorical=("x",)).frame["x"].to_list() == texts
    table = read_column(texts, numeric=("x",))
    assert table.frame["x"].to_list() == [*range(1000), None]
    assert "'x' has 1 non-numeric value" in table.notices[0].message


@pytest.mark.parametrize(
    ("texts", "kind", "quoted"),
    [
        (["1", "2", "3", "4", "5+", "5+"], "mixed-column", "'5+' in row 6"),
        (["1", "inf", "-Infinity"], "infinite", "2 infinite values"),
        (["5 kg", "6 kg"], "unit", "kg"),
    ],
)
def test_surprises_are_reported(texts, kind, quoted, read_column):
    (notice,) = read_column(texts).notices
    assert notice.kind == kind
    assert quoted in notice.message


def test_dates_that_lost_their_format_are_reported(saved, read):
    (notice,) = read(saved("due date,pay,y\n45306,45000,0\n45325,46000,1\n")).notices
    assert "'due date'" in notice.message


def test_spellings_of_a_category_are_merged_also_for_prediction(read_column, typed_like):
    table = read_column(["Paris", "PARIS", "Paris", "paris.", "Rome"])
    assert table.frame["x"].to_list() == ["Paris"] * 4 + ["Rome"]
    assert "'PARIS'" in table.notices[0].message
    assert typed_like(table, pl.DataFrame({"x": ["PARIS", "Oslo"]}))["x"].to_list() == [
        "Paris",
        "Oslo",
    ]


def test_pandas_dtypes(read):
    zone = timezone(timedelta(hours=2))
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None], dtype="Int64"),
            "flag": pd.array([True, None], dtype="boolean"),
            "grade": pd.Categorical([3, None]),
            "seen": pd.to_datetime([datetime(2024, 1, 1, 12, tzinfo=zone), None]),
            "wait": pd.to_timedelta(["90s", None]),
            "mixed": [1, "n/a"],
            "money": [Decimal("1.50"), None],
            "small": np.array([0.5, np.nan], dtype=np.float16),
            7: [np.nan, np.nan],
            "y": [0, 1],
        }
    )
    table = read(frame)
    assert table.frame.row(0) == (1, True, "3", datetime(2024, 1, 1, 10), 90, 1, 1.5, 0.5, None, 0)
    assert table.frame.row(1) == (*[None] * 9, 1)
    assert (table.columns[-1].name, table.columns[-1].kind) == ("7", "empty")
    assert table.source == "a pandas frame"


def test_polars_dtypes(read):
    seen = pl.Series([datetime(2024, 1, 1, 10, tzinfo=UTC)] * 2).dt.convert_time_zone("Asia/Tokyo")
    grade = pl.Series(["1", "2"], dtype=pl.Categorical)
    frame = pl.DataFrame({"seen": seen, "grade": grade, "tags": [[1], [2]], "y": [0, 1]})
    assert read(frame, ignore=("tags",)).frame.row(0) == (datetime(2024, 1, 1, 10), "1", 0)
    with pytest.raises(SnugfitError, match="column 'tags'"):
        read(frame)


@pytest.mark.parametrize(
    ("X", "values"),
    [
        (np.array([[1], [2]], dtype=np.longdouble), [1, 2]),
        (np.array([[1], [2]], dtype=">i4"), [1, 2]),
        (np.array([[b"a"], [b"b"]]), ["a", "b"]),
        (np.ma.array([[1], [2]], mask=[[True], [False]]), [None, 2]),
    ],
)
def test_unusual_arrays(X, values, read):
    assert read((X, [0, 1])).frame["x0"].to_list() == values


def test_arrays_and_lists(read):
    rows = [[1.5, "a", True, 10**40], [None, "b", False, 1]]
    for X in (rows, np.array(rows, dtype=object)):
        frame = read((X, [0, 1])).frame
        assert frame.columns == ["x0", "x1", "x2", "x3", "y"]
        assert frame.rows() == [(1.5, "a", True, str(10**40), 0), (None, "b", False, "1", 1)]


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ((np.ones(2), [0, 1]), "2-D array"),
        ((np.ones((2, 0)), [0, 1]), "at least one column"),
        (([[1, 2], [3]], [0, 1]), "equally long"),
        ((np.ones((3, 1)), [0, 1]), "3 rows and y has 2"),
        ((np.ones((2, 1)), np.ones((2, 2))), "one column"),
        ((np.ones((3, 2)), ["x0", "x1"]), "one target; got 2 names"),
        ((np.ones((2, 1), dtype=complex), [0, 1]), "Complex"),
        ((pd.DataFrame([[1, 2]], columns=["a", "a"]), [0]), "repeats 'a'"),
    ],
)
def test_misshapen_pairs_are_refused(pair, message, read):
    with pytest.raises(SnugfitError, match=message):
        read(pair)


def test_a_late_cell_counts_after_many_plain_decimals(small_blocks, read_column):
    plain = ["1.5"] * 200 + ["2", "007", "1.234"] * 200
    assert read_column(plain).frame["x"].to_list() == list(map(float, plain))
    # 30 cells are a typo's share of all the rows, though not of the first block's.
    with pytest.raises(SnugfitError, match="holds numbers, but has 'oops' in row 802"):
        read_column(plain + ["oops"] * 30)
    with pytest.raises(SnugfitError, match="written in two ways"):
        read_column([*plain, "1,5"])


@pytest.mark.parametrize(
    ("texts", "second"),
    [
        (["2015Q1", "2015Q2"], datetime(2015, 4, 1)),
        (["Q4 2015", "Q1 2016", "NA"], datetime(2016, 1, 1)),
        (["2010-10", "2010-11"], datetime(2010, 11, 1)),
        (["Feb 2021", "Mar 2021"], datetime(2021, 3, 1)),
        (["Dec-99", "Jan-19"], datetime(2019, 1, 1)),
        (["Jan-00", "Dec-99"], datetime(1999, 12, 1)),
        (["FY1974", "FY1975"], datetime(1975, 1, 1)),
        (["2020-W53", "2021-W07"], datetime(2021, 2, 15)),
    ],
)
def test_a_period_is_its_first_day(texts, second, read_column):
    assert read_column(texts).frame["x"][1] == second


@pytest.mark.parametrize("step", ["Q", "M", "W", "D"])
def test_pandas_periods_are_their_first_days(step, read):
    periods = pd.period_range("2020-11-05", periods=6, freq=step)
    table = read(pd.DataFrame({"x": periods, "y": range(6)}))
    assert table.frame["x"].to_list() == periods.start_time.to_list()


@pytest.mark.parametrize(
    "texts",
    [
        ["1234-05", "2021-05"],
        ["2009-10", "2010-11", "2011-12"],
        ["2009-10", "2010-11", "2011-12", "2012-13"],
        ["2021-W01", "2021-W53"],
    ],
)
def test_codes_and_seasons_that_look_like_periods_stay_categories(texts, read_column):
    table = read_column(texts)
    assert (table.frame["x"].to_list(), table.notices) == (texts, ())


def test_periods_stay_text_as_a_target_and_for_a_model_of_categories(read, read_column, typed_like):
    rows = pl.DataFrame({"x": ["2015Q1", "2015Q2"], "y": ["2016Q1", "2016Q2"]})
    assert read(rows).target.classes == ("2016Q1", "2016Q2")
    table = read_column(rows["x"], categorical="x")
    assert typed_like(table, rows)["x"].to_list() == ["2015Q1", "2015Q2"]
