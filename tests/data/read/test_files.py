"""However a table was saved, it is read as the clean one or refused with the cause."""

import csv
import gzip
import io
import random
from datetime import date, datetime

import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from snugfit.data.read.files import open_source
from snugfit.data.read.schema import ReadOptions, Roles
from snugfit.data.read.table import as_text_table, read_chunks, read_like
from snugfit.records import limits
from snugfit.records.errors import SnugfitError

CLEAN = """\
city,day,amount,paid,zip,y
Köln,2024-01-15,1234.5,true,00123,good
Besançon,2024-02-03,-20,false,10456,bad
Köln,2024-11-20,,true,00123,good
"""
NAMES = ["city", "day", "amount", "paid", "zip", "y"]
ROWS = [
    ["Köln", date(2024, 1, 15), 1234.5, True, "00123", "good"],
    ["Besançon", date(2024, 2, 3), -20.0, False, "10456", "bad"],
    ["Köln", date(2024, 11, 20), None, True, "00123", "good"],
]
EXPECTED = pl.DataFrame(
    {
        "city": ["Köln", "Besançon", "Köln"],
        "day": [datetime(2024, 1, 15), datetime(2024, 2, 3), datetime(2024, 11, 20)],
        "amount": [1234.5, -20.0, None],
        "paid": [True, False, True],
        "zip": ["00123", "10456", "00123"],
        "y": [1.0, 0.0, 1.0],
    }
)
SEMICOLONS = CLEAN.replace(",", ";")
SAVINGS = {
    "clean": CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal comma": SEMICOLONS.replace("1234.5", "1.234,5"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "titles": "Sales, by city\n\n# Exported 2024\n" + CLEAN,
    "title that names the target": "y,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("bad\n", "bad\n\n  \n,,,,,\n") + ",,,,,\n\n",
    "spaces": CLEAN.replace(",", " , ").replace("Köln", '"Köln"'),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,,1214.5,,,\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "separate accents": CLEAN.replace("ö", "o\u0308", 1),
    "other spellings": CLEAN.replace("true", "YES").replace(",,", ",#N/A,"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_text_files_read_as_the_clean_one(saving, saved, read, typed_like):
    path = saved(SAVINGS[saving])
    assert_frame_equal(read(path).frame, EXPECTED)
    rows = typed_like(read(saved(CLEAN, "clean.csv")), path)
    assert rows.height == {"empty rows": 5, "totals": 4}.get(saving, 3)
    assert_frame_equal(rows.drop_nulls("day"), EXPECTED.drop("y"))


@pytest.mark.parametrize("repeats", [1, 1500])
@pytest.mark.parametrize(
    ("encoding", "mark", "shown"),
    [
        ("utf-8", "", "UTF-8"),
        ("utf-8", "\ufeff", "UTF-8"),
        ("utf-16-le", "\ufeff", "UTF-16"),
        ("utf-16-be", "\ufeff", "UTF-16"),
        ("cp1252", "", "Windows-1252"),
    ],
)
def test_encodings(encoding, mark, shown, repeats, saved, read):
    header, rows = CLEAN.split("\n", 1)
    table = read(saved(f"{mark}{header}\n{rows * repeats}", encoding=encoding))
    assert_frame_equal(table.frame, pl.concat([EXPECTED] * repeats))
    assert table.reading == f"{shown} text, split at commas, header in row 1"


def test_a_late_first_accent_decides_the_encoding(saved, read):
    path = saved("x,y\n" + "a,0\n" * 40_000 + "é,1\n", encoding="cp1252")
    assert read(path).frame["x"][-1] == "é"


CITIES = [
    ("cp1252", "München Köln Gießen Berlin"),
    ("cp1252", "Orléans Sète Nîmes Châlons Évry Paris"),
    ("cp1252", "Málaga Logroño Jaén Almería Madrid"),
    ("cp1250", "Łódź Kraków Gdańsk Białystok Warszawa"),
    ("cp1250", "Plzeň Třebíč Děčín Přerov Praha"),
    ("cp1250", "Plzeň Český Těšín"),
    ("cp1250", "Bucureşti Iaşi"),
    ("cp1252", "Hafnarfjörður Garðabær"),
    ("cp1254", "İstanbul Muğla Eskişehir"),
    ("cp1251", "Москва Казань Пермь"),
    ("cp1253", "Αθήνα Πάτρα Θεσσαλονίκη"),
    ("cp1254", "İstanbul Eskişehir Muğla Diyarbakır Şanlıurfa"),  # noqa: RUF001
    ("shift_jis", "東京 大阪 さいたま"),
    ("gbk", "北京 上海 广州 深圳 成都"),
    *((wide, "Łódź 12€ Gießen 東京 🙂") for wide in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le")),
]


@pytest.mark.parametrize(("plain_rows", "repeats"), [(0, 1), (0, 2_000), (20_000, 1)])
@pytest.mark.parametrize(("encoding", "cities"), CITIES)
def test_the_encoding_is_detected(encoding, cities, plain_rows, repeats, saved):
    cells = ["Oslo"] * plain_rows + cities.split() * repeats
    rows = "".join(f"{at / 8},{cell},yes\r\n" for at, cell in enumerate(cells))
    path = saved(f"amount,city,y\r\n{rows}", encoding=encoding)
    assert read_cells(path, ReadOptions(), ["y"])["city"].to_list() == cells


@pytest.mark.parametrize(
    "towns",
    ["Łódź", "Łódź Kraków Gdańsk Poznań", "Plzeň Třebíč Žďár Łódź", "Košice Prešov Trenčín"],
)
def test_a_doubtful_encoding_is_refused_with_both_readings(towns, saved):
    path = saved("x,y\n" + "".join(f"{town},1\n" for town in towns.split()), encoding="cp1250")
    with pytest.raises(SnugfitError, match="Give --encoding Windows-1250 if it has '[ŁPT]"):
        read_cells(path, ReadOptions(), ["y"])
    cells = read_cells(path, ReadOptions(encoding="Windows-1250"), ["y"])
    assert cells["x"].to_list() == towns.split()


@pytest.mark.parametrize(
    "cell", ["Hélène", "Muñoz", "Noël", "Tromsø", "Città", "KÖLN", "à la", "5 µg", "£5", "±3 °C"]
)
def test_a_lone_western_cell_is_not_taken_for_another_language(cell, saved):
    path = saved(f"x,y\nplain,0\n{cell},1\n", encoding="cp1252")
    assert read_cells(path, ReadOptions(), ["y"])["x"][1] == cell


@pytest.mark.parametrize("kind", ["gzip", "parquet", "xlsx", "noise"])
def test_a_file_that_is_not_text_is_refused(kind, tmp_path, read):
    frame = pl.DataFrame({"x": range(500), "y": range(500)})
    writers = {
        "gzip": lambda file: file.write(gzip.compress(frame.write_csv().encode(), mtime=0)),
        "parquet": frame.write_parquet,
        "xlsx": frame.write_excel,
        "noise": lambda file: file.write(random.Random(0).randbytes(5_000)),
    }
    with (tmp_path / "table.csv").open("wb") as file:
        writers[kind](file)
    with pytest.raises(SnugfitError, match="table.csv is not text. Save it as"):
        read(tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("text", "expected", "names", "first_row"),
    [
        ("y\n1,5\n2,5\n", ["y"], (), ("1,5",)),
        ("x,y\na;y;b,1\nc,2\n", ["y"], (), ("a;y;b", "1")),
        ("x, y\n1, 2\n3, 4\n", ["y"], (), ("1", "2")),
        ("1,5;2,5;a\n3,5;4,5;b\n", [], ("p", "q", "y"), ("1,5", "2,5", "a")),
        ("p|q\nSmith, J|1\nLee|2\n", [], (), ("Smith, J", "1")),
        ("p,q\na;b;c,1\nd,2\n", [], (), ("a;b;c", "1")),
    ],
)
def test_the_delimiter_is_found_when_cells_hold_another(text, expected, names, first_row, saved):
    assert read_cells(saved(text), ReadOptions(names=names), expected).row(0) == first_row


def test_a_named_encoding_is_used(saved, read):
    path = saved("x,y\nŁódź,0\nb,1\n", encoding="cp1250")
    assert read(path, encoding="cp1250").frame["x"][0] == "Łódź"
    with pytest.raises(SnugfitError, match="is not utf-8 text"):
        read(path, encoding="utf-8")
    with pytest.raises(SnugfitError, match="got 'polish'"):
        read(path, encoding="polish")


def test_every_kind_of_source_gives_the_same_frame(tmp_path, workbook, read):
    frame = pl.DataFrame(ROWS, schema=NAMES, orient="row")
    frame.write_parquet(tmp_path / "t.parquet")
    pandas = pd.DataFrame(ROWS, columns=NAMES)
    sheet = workbook(data=[["Sales"], [], NAMES, *ROWS, ["Total", None, 1214.5]])
    for source in (frame, pandas, pandas.convert_dtypes(), tmp_path / "t.parquet", sheet):
        assert_frame_equal(read(source).frame, EXPECTED)


def test_the_sheet_with_the_names_is_chosen(workbook, read):
    path = workbook(blank=[], notes=[["Read me"]], data=[NAMES, *ROWS], old=[NAMES, *ROWS[:2]])
    table = read(path)
    assert table.reading == "sheet 'data', header in row 1"
    assert "'old'" in table.notices[0].message
    assert read(path, sheet="old").frame.height == 2
    with pytest.raises(SnugfitError, match="Did you mean 'data'"):
        read(path, sheet="dat")
    with pytest.raises(SnugfitError, match="is empty"):
        read(path, sheet="blank")


def test_a_sheets_own_numbers_are_not_taken_for_thousands(workbook, read):
    path = workbook(data=[["x", "z", "y"], [1.234, "2,5", 0], ["n/a", "3,5", 1]])
    assert read(path).frame.rows() == [(1.234, 2.5, 0), (None, 3.5, 1)]


def test_a_path_is_not_a_pattern(tmp_path, saved, read):
    saved("x,y\n9,0\n9,1\n", "d1.csv")
    assert read(saved("x,y\n1,0\n2,1\n", "d[1].csv")).frame["x"].to_list() == [1, 2]
    for name, x in (("d1.parquet", 9), ("d[1].parquet", 1)):
        with (tmp_path / name).open("wb") as file:
            pl.DataFrame({"x": [x, x], "y": [0, 1]}).write_parquet(file)
    assert read(tmp_path / "d[1].parquet").frame["x"][0] == 1


def test_a_name_is_not_a_pattern(saved, read):
    assert read(saved("*,a.*,ab,y\n1,p,3,0\n4,q,6,1\n")).frame.row(0) == (1, "p", 3, 0)
    with pytest.raises(SnugfitError, match="Rename the column"):
        read(saved("^a$,y\n1,0\n2,1\n"))


def test_a_column_without_a_header_is_left_out_and_reported(saved, read):
    table = read(saved(",x,y\n7,1,0\n3,2,1\n"))
    assert table.frame.columns == ["x", "y"]
    assert "'column 1'" in table.notices[0].message


def test_a_last_row_of_data_is_not_taken_for_totals(saved, read):
    assert read(saved("firm,x,y\nShell,1,good\nBP,2,bad\nTotal,3,good\n")).frame.height == 3


def test_a_label_that_equals_the_targets_name(saved, read):
    assert read(saved("x,spam\n1,spam\n2,ham\n"), "spam").frame["x"].to_list() == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,x,y\n1,2,0\n", "repeats 'x'"),
        ("x,y\n1,0\n1,5,1\n", "Row 3 .* 3 cells and the header has 2"),
        ("x,z,y\n1,2,0\n\n12,1\n", "Row 4 .* 2 cells and the header has 3"),
        ('x,y\n1,0\n"a,1\nb,0\n', "Row 3 .* quote"),
        ("x,,y\n" + "1,,0\n" * 200 + "1,late,1\n", "Row 202 .* 'late' in column 2"),
        ("a;b;z\n1,5;2;y\n2,5;3;n\n", "no column 'y' .* 'a', 'b', 'z'"),
        ("x\0,\0y\0\n", "--encoding"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_text_files_are_refused(text, message, saved, read):
    with pytest.raises(SnugfitError, match=message):
        read(saved(text))


def test_what_is_not_a_table_is_refused(tmp_path, saved, read):
    for source, message in (
        (tmp_path, "is a folder"),
        (tmp_path / "absent.csv", "no file"),
        (saved("text", "a.xlsx"), "as a spreadsheet"),
        (saved("text", "a.parquet"), "as Parquet"),
    ):
        with pytest.raises(SnugfitError, match=message):
            read(source)


def test_limits_hold(monkeypatch, saved, read):
    with pytest.raises(SnugfitError, match="at most 50,000 columns"):
        read(saved("y," + ",".join(map(str, range(50_000)))))
    monkeypatch.setattr(limits, "ROWS", limits.Limit("rows", 2, ""))
    with pytest.raises(SnugfitError, match="at most 2 rows"):
        read(saved(CLEAN))


def read_cells(*arguments):
    return as_text_table(open_source(*arguments))


def test_cells_come_as_text(saved, workbook):
    for path in (
        saved("Run 1\nepoch; loss\n1; 0.5\n2;\n"),
        workbook(log=[["epoch", "loss"], [1, 0.5], [2]]),
    ):
        cells = read_cells(path, ReadOptions(), ["loss"])
        assert cells.to_dict(as_series=False) == {"epoch": ["1", "2"], "loss": ["0.5", None]}


def test_a_cell_with_line_breaks_may_span_blocks(small_blocks, saved, read):
    table = read(saved("x,y\n" + "a,0\n" * 199 + '"b\nc\nd",1\n5" nail,0\n'))
    assert table.frame["x"].to_list() == ["a"] * 199 + ["b\nc\nd", '5" nail']


def test_a_very_long_cell_is_read(saved, read):
    long = "word, " * 100_000 + "\nend"
    assert read(saved(f'x,y\na,0\n"{long}",1\n')).frame["x"].to_list() == ["a", long]


def test_spaces_are_dropped_around_quotes_but_not_inside_them(saved):
    path = saved('p,q\n "a"" ,\n"" , b" , "c, d" \n5" x, "e,f"\n')
    cells = read_cells(path, ReadOptions(), ["p", "q"])
    assert cells.rows() == [('a" ,\n" , b', "c, d"), ('5" x', "e,f")]


def test_a_text_file_is_parsed_once(small_blocks, saved, read, monkeypatch):
    path, heights = saved("x,y\n" + "".join(f"{row}.5,{row}\n" for row in range(900))), []
    parse = pl.read_csv

    def counting(*arguments, **options):
        heights.append((frame := parse(*arguments, **options)).height)
        return frame

    monkeypatch.setattr(pl, "read_csv", counting)
    table = read(path)
    assert table.frame["x"].to_list() == [row + 0.5 for row in range(900)]
    assert sum(heights) == 900
    assert len(list(read_chunks(path, table.columns, ReadOptions(), print))) == 5
    assert sum(heights) == 1800


@pytest.mark.parametrize(
    ("late", "value"),
    [("NA", None), ("nan", None), ("?", None), ('" 2.5 "', 2.5), ("$7", 7), ("1e2", 100)],
)
def test_a_late_cell_among_decimals_reads_as_an_early_one(late, value, small_blocks, saved, read):
    table = read(saved("x,y\n" + "1.5,0\n" * 900 + f"{late},1\n" + "1.5,0\n" * 900))
    assert table.frame["x"].to_list() == [1.5] * 900 + [value] + [1.5] * 900


def test_late_words_make_categories_of_the_numbers_as_they_were_typed(small_blocks, saved, read):
    table = read(saved("x,y\n" + "1.50,0\n" * 900 + "low,1\n" * 900))
    assert table.frame["x"].to_list() == ["1.50"] * 900 + ["low"] * 900


def test_a_late_row_settles_how_the_first_rows_to_predict_are_read(
    small_blocks, saved, read, typed_like
):
    table = read(saved("day,x,y\n13/02/2024,1.5,0\n14/02/2024,2.5,1\n"))
    path = saved("day,x\n" + '01/02/2024,"1,250"\n' * 900 + '02/13/2024,"1,5"\n', "new.csv")
    assert typed_like(table, path).row(0) == (datetime(2024, 1, 2), 1.25)


def test_a_first_cell_is_never_taken_for_compressed_data(saved, read):
    assert read(saved("x,y\nx^2,0\nb,1\n")).frame["x"].to_list() == ["x^2", "b"]


@pytest.mark.parametrize("delimiter", ",\t")
def test_positions_join_to_what_pandas_reads(delimiter, small_blocks, saved, read):
    odd = ["", "  ", ",,", "-1,a,", '""', '-2,"b\n\nc",1']
    lines = [line for row in range(150) for line in (f"{row},d,{row % 2}", odd[row % len(odd)])]
    path = saved("\n".join(["Sales", "", "x,z,y", *lines]).replace(",", delimiter))
    table, theirs = read(path), pd.read_csv(path, sep=delimiter, skiprows=2)
    assert table.positions.tolist() == theirs.index[theirs["y"].notna()].tolist()
    assert theirs["x"][table.positions].tolist() == table.frame["x"].to_list()


def test_positions_in_other_sources(small_blocks, tmp_path, workbook, read):
    frame = pl.DataFrame({"x": range(500), "y": [0, None, 1, 1, None] * 100})
    frame.write_parquet(tmp_path / "t.parquet")
    sheet = workbook(data=[["Sales"], [], ["x", "y"], *frame.rows(), ["Total", 200]])
    for source in (frame, frame.to_pandas(), tmp_path / "t.parquet", sheet):
        table = read(source)
        assert table.positions.tolist() == frame.drop_nulls()["x"].to_list()
    later = read_like(frame.tail(4), table, Roles("y"), ReadOptions())
    assert later.positions.tolist() == [1, 2]


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(st.lists(st.text('a1,;"\n\t é', max_size=5), min_size=2, max_size=2), min_size=1),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_cells_survive_a_round_trip(rows, delimiter, quoting, saved):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([["n", "p", "q"], *([7, *row] for row in rows)])
    cells = read_cells(saved(text.getvalue()), ReadOptions(), ["p", "q"])
    assert cells.rows() == [("7", *(cell.strip() or None for cell in row)) for row in rows]
