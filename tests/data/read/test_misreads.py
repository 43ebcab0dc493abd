"""Files that used to be read in silence as something that they do not say."""

import csv
from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from support import command, quick_fit

import snugfit
from snugfit.data.read.schema import ReadOptions, Roles
from snugfit.data.read.table import read_table

X = np.random.default_rng(0).normal(size=120).round(3)
RATES = np.random.default_rng(1).integers(2, 60, 120)


def read(path, content=None, **options):
    if content is not None:
        path.write_text(content, encoding="utf-8")
    return read_table(path, Roles("y"), ReadOptions(**options))


def model_of(**columns):
    return quick_fit(pl.DataFrame(columns | {"x": X, "y": RATES + X}), "y", independent=True).model


@pytest.mark.parametrize("trained", [RATES, RATES / 100, [f"{rate}%" for rate in RATES]])
def test_a_percent_sign_means_what_the_training_column_meant(trained):
    model = model_of(rate=trained)
    expected = model.predict({"rate": trained[0], "x": 0})
    assert model.predict({"rate": f"{RATES[0]}%", "x": 0}) == pytest.approx(expected, abs=1e-4)


def test_percentage_points_are_refused_where_training_had_the_sign():
    model = model_of(rate=[f"{rate}%" for rate in RATES])
    assert model.predict({"rate": 0.45, "x": 0}) == pytest.approx(
        model.predict({"rate": "45%", "x": 0})
    )
    for rows in (
        {"rate": 45, "x": 0},
        np.array([[45.0, 0]]),
        pl.DataFrame({"rate": RATES, "x": X}),
    ):
        with pytest.raises(snugfit.SnugfitError, match="'rate' was in %.*with its sign"):
            model.predict(rows)


def test_a_column_that_has_moved_is_named_and_one_that_has_not_is_not(recwarn):
    model = model_of(rate=RATES)
    model.predict(pl.DataFrame({"rate": RATES, "x": X}))
    assert not recwarn
    with pytest.warns(
        snugfit.SnugfitWarning,
        match="'rate' has moved: 100% of these rows are below.*unit of 'rate'",
    ):
        model.predict(pl.DataFrame({"rate": RATES / 100, "x": X}))


@pytest.mark.parametrize("growth", [1.1, 1.6])
def test_ordinary_growth_gives_one_warning_that_does_not_speak_of_units(growth):
    columns = dict(zip("abcd", np.random.default_rng(0).normal(100, 2, (4, len(X))), strict=True))
    grown = pl.DataFrame(columns).select(pl.all() * growth).with_columns(x=X)
    model = model_of(**columns)
    with pytest.warns(snugfit.SnugfitWarning, match="'a' has moved.*'b', 'c', 'd'") as warned:
        model.predict(grown)
    assert len(warned) == 1
    assert "unit" not in str(warned[0].message)


@pytest.mark.parametrize(
    ("name", "first", "last"), [("born", 1925, 2005), ("when", 1940, 1965), ("due", 2019, 2075)]
)
def test_two_digit_years_get_the_century_that_fits(name, first, last, tmp_path):
    years = range(first, last + 1)
    rows = "".join(f"06/15/{year % 100:02},{year}\n" for year in years)
    table = read(tmp_path / "a.csv", f"{name},y\n{rows}")
    assert table.frame[name].dt.year().to_list() == list(years)


def test_one_date_predicts_alike_however_it_is_written():
    days = [date(1945, 1, 13) + timedelta(int(rate) * 300) for rate in RATES]
    model = model_of(born=[f"{day:%d/%m/%Y}" for day in days])
    expected = model.predict({"born": "1950-06-05", "x": 0})
    assert model.predict({"born": 18419, "x": 0}) == pytest.approx(expected, abs=1e-4)
    with pytest.warns(snugfit.SnugfitWarning, match="read day-first, as in training"):
        assert model.predict({"born": "05/06/50", "x": 0}) == pytest.approx(expected, abs=1e-4)


def test_truth_values_match_across_spellings():
    model = model_of(member=np.where(RATES > 30, "Y", "N"))
    for rows in (
        [{"member": one, "x": 0} for one in ("Y", True, "yes", 1)],
        pl.DataFrame({"member": ["Y", "TRUE"] * 20, "x": 0.0}),
    ):
        assert np.ptp(model.predict(rows)) < 1e-4


def test_subtotals_and_a_row_of_units_are_not_data(tmp_path):
    text = (
        "region,size,y\n,m2,EUR\nEast,1,2\nEast,3,4\nEast,5,6\nEast Total,9,12\nWest,7,8\n"
        "Total Recall,9,10\nSubtotal,16,18\nGrand Total,25,30\n"
    )
    table = read(tmp_path / "a.csv", text)
    assert table.frame["y"].to_list() == [2, 4, 6, 8, 10]
    assert table.positions.tolist() == [1, 2, 3, 5, 6]
    assert [notice.kind for notice in table.notices] == ["units", "totals", "totals"]


def test_only_a_column_that_counts_up_is_a_counter():
    data = pl.DataFrame({"n": np.arange(120), "rank": np.argsort(X), "y": np.argsort(X) + X})
    assert [column.used for column in quick_fit(data, "y").record.data.columns] == [False, True]


def test_durations_times_of_day_and_long_codes_read_alike_from_text_and_parquet(tmp_path):
    codes = [1234567890123456701, 1234567890123456702]
    typed = {
        "wait": [timedelta(hours=26.5), timedelta(seconds=5)],
        "at": [time(21, 15), time(0, 5)],
    }
    pl.DataFrame(typed | {"code": codes, "y": [1.5, 2.5]}).write_parquet(tmp_path / "a.parquet")
    text = "wait,at,code,y\n1 days 02:30:00,9:15 PM,{},1.5\n00:00:05,00:05,{},2.5\n".format(*codes)
    for table in (read(tmp_path / "a.parquet"), read(tmp_path / "a.csv", text)):
        assert table.frame.row(0) == (95_400, datetime(1970, 1, 1, 21, 15), str(codes[0]), 0)


@pytest.mark.parametrize("mark", [",", "   "])
def test_a_file_without_a_header_is_named_and_takes_names(mark, tmp_path):
    text = "55,29.4,y\n43,41.2,n\n40,40.1,y\n".replace(",", mark)
    with pytest.raises(snugfit.SnugfitError, match="no header.*--names"):
        read(tmp_path / "a.data", text)
    assert read(tmp_path / "a.data", names="age,hours,y").frame["age"].to_list() == [55, 43, 40]


def test_many_rows_called_na_are_asked_about(tmp_path):
    with pytest.raises(snugfit.SnugfitError, match="is NA in 10 rows, which may be a class"):
        read(tmp_path / "a.csv", "x,y\n" + "1,Asia\n2,NA\n3,Europe\n" * 10)
    assert read(tmp_path / "a.csv", "x,y\n" + "1,yes\n2,NA\n3,no\n" * 10).frame.height == 20


def test_merged_cells_fill_their_rows_serial_numbers_are_dates_and_a_far_cell_is_named(tmp_path):
    def write(far=None):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            sheet, as_date = book.add_worksheet(), book.add_format({"num_format": 14})
            sheet.write_row(0, 0, ["region", "day", "y"])
            sheet.merge_range("A2:A4", "East")
            sheet.write_column("B2", [45000, 45001], as_date)
            sheet.write_column("B4", [45002])
            sheet.write_column("C2", [1.5, 2.5, 3.5])
            sheet.write_blank("XFD1048575", None, as_date)
            if far:
                sheet.write(far, "x")
        return tmp_path / "a.xlsx"

    assert read(write()).frame.row(2) == ("East", datetime(2023, 3, 17), 3.5)
    for far in ("Z1048576", "XFD1048576"):
        with pytest.raises(snugfit.SnugfitError, match=f"a value in {far}"):
            read(write(far))


def test_predict_reads_and_replaces_its_own_output_and_no_other_file(tmp_path):
    data = pl.DataFrame({"=owed": [f"-${rate}.25" for rate in RATES], "prediction": RATES + X})
    data.write_csv(tmp_path / "train.csv")
    data.drop("prediction").write_csv(tmp_path / "new.csv")
    quick_fit(tmp_path / "train.csv", "prediction", out=tmp_path / "study")
    refused = command("predict", "study", "new.csv", "--out", "train.csv", cwd=tmp_path)
    assert (refused.returncode, "only a file that it wrote" in refused.stderr) == (2, True)
    assert pl.read_csv(tmp_path / "train.csv").equals(data)
    for source, out in (("new.csv", "a.csv"), ("new.csv", "a.csv"), ("a.csv", "b.csv")):
        done = command("predict", "study", source, "--out", out, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    *_, first, again = pl.read_csv(tmp_path / "b.csv")
    assert first.to_list() == again.to_list()


WORDS = st.text("abcé€ ,;|\"'\n", min_size=1, max_size=12).map(lambda text: f"w{text}w")
ROWS = st.tuples(
    st.integers(-(10**8), 10**8).map(lambda cents: cents / 100) | st.none(),
    WORDS,
    st.dates(date(1950, 1, 1), date(2040, 1, 1)),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    rows=st.lists(ROWS, max_size=8),
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    marks=st.sampled_from([",.", ".,", " ,"]),
    order=st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y"]),
    title=st.booleans(),
)
def test_any_table_in_any_dialect_reads_back(
    rows, delimiter, encoding, ending, quoting, marks, order, title, tmp_path_factory
):
    rows = [(12345.67, "www", date(2020, 1, 31)), *rows, (0.5, "www", date(2020, 2, 28))]
    path, local = tmp_path_factory.mktemp("dialect") / "a.csv", str.maketrans(",.", marks)
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator=ending, quoting=quoting)
        writer.writerows([["Export"], []] * title + [["amount", "word", "day", "y"]])
        for at, (amount, word, day) in enumerate(rows):
            written = "" if amount is None else f"{amount:,.2f}".translate(local)
            writer.writerow([written, word, f"{day:{order}}", at % 2])
    found = read(path).frame.select("amount", "word", pl.col("day").dt.date()).rows()
    assert [(a, " ".join(w.split()), d) for a, w, d in found] == [
        (a, " ".join(w.split()), d) for a, w, d in rows
    ]
