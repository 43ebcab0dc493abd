"""Rows to predict are typed as the training table was, whatever form they come in."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from snugfit.data.read.schema import ReadOptions
from snugfit.data.read.table import read_chunks
from snugfit.records.errors import SnugfitError


@pytest.mark.parametrize(
    ("trained", "given", "values"),
    [
        (["1", "2", "a", "b"], [1, 2], ["1", "2"]),
        (["1", "2", "a", "b"], [1.0, np.nan], ["1", None]),
        (["00123", "10456"], [123], ["00123"]),
        (["yes", "no"], [True], [True]),
        (["true", "false"], ["N", "1", "?"], [False, True, None]),
        (["true", "false"], [1.0, 0.0], [True, False]),
        (["1", "0"], ["TRUE", "0"], [1, 0]),
        (["1.5", "2"], ["007", "$3"], [7, 3]),
        (["1.5", "2"], [None], [None]),
        (["2024-01-31", ""], [np.nan], [None]),
        (["2024-01-31", ""], ["5 Feb 2024"], [datetime(2024, 2, 5)]),
        (["31/01/2024", ""], ["01/02/2024"], [datetime(2024, 2, 1)]),
        (["01/31/2024", ""], ["01/02/2024"], [datetime(2024, 1, 2)]),
        (["01/31/2024", ""], ["01/02/2024", "13/02/2024"], [datetime(2024, 2, d) for d in (1, 13)]),
        (["", ""], ["late"], [None]),
    ],
)
def test_values_are_typed_as_in_training(trained, given, values, read_column, typed_like):
    table = read_column(trained)
    typed = typed_like(table, pd.DataFrame({"x": given}))["x"]
    assert (typed.to_list(), typed.dtype) == (values, table.frame["x"].dtype)


@pytest.mark.parametrize(
    ("trained", "given", "message"),
    [
        (["1", "2"], "many", "must hold numbers, but has 'many' in row 1"),
        (["yes", "no"], "maybe", "true or false"),
        (["2024-01-31", ""], 306, "must hold dates"),
        (["2024-01-31", ""], "01/02/2024", "day or the month"),
        (["5 kg", "6 kg"], "12 lb", "was in kg"),
    ],
)
def test_values_that_do_not_fit_are_named(trained, given, message, read_column, typed_like):
    with pytest.raises(SnugfitError, match=message):
        typed_like(read_column(trained), pl.DataFrame({"x": [given]}))


def test_training_settles_a_number_only_in_its_own_dialect(saved, read_column, typed_like):
    european, american = read_column(["1,5", "2"], ";"), read_column(["1.5", "2"])
    assert typed_like(european, saved("id;x\na;1.234\n"))["x"][0] == 1234
    assert typed_like(european, saved("id,x\na,1.234\n"))["x"][0] == 1.234
    assert typed_like(american, saved("id;x\na;1,25\n"))["x"][0] == 1.25
    with pytest.raises(SnugfitError, match="decimals or thousands"):
        typed_like(american, saved("id;x\na;1,234\n"))


def test_columns_match_by_name(saved, read, typed_like):
    table = read(saved("age,net pay,y\n1,2,0\n3,4,1\n"))
    (chunk,) = read_chunks(
        saved("NET_PAY,id,Age\n6.50,007,5\n"), table.columns, ReadOptions(), print
    )
    assert chunk.typed.rows(named=True) == [{"age": 5, "net pay": 6.5}]
    assert chunk.original.rows(named=True) == [{"NET_PAY": "6.50", "id": "007", "Age": "5"}]
    with pytest.raises(SnugfitError, match=r"no column 'net pay' .* training used"):
        typed_like(table, saved("id,age\n1,5\n"))


def test_an_array_matches_by_position(saved, read, typed_like):
    table = read(saved("a,id,b,y\n1,1,2,0\n3,2,4,1\n"), ignore=("id",))
    assert typed_like(table, [[5, 0, 6]], ["a", "id", "b"]).rows() == [(5, 6)]
    with pytest.raises(SnugfitError, match=r"needs the 3 columns .* has 2"):
        typed_like(table, [[5, 6]], ["a", "id", "b"])


def test_a_blank_in_a_lone_column_is_a_row(saved, read_column, typed_like):
    table = read_column(["1", "2"])
    assert typed_like(table, saved("x\n1,5\n\n2\n\n"))["x"].to_list() == [1.5, None, 2]


@pytest.mark.parametrize("first", ["a", "brand"])
def test_every_row_is_predicted(first, small_blocks, saved, workbook, read, typed_like):
    table = read(saved("a,brand,y\n1,Shell,0\n2,BP,1\n"))
    rows = [[None, None], [1, "BP"], [2, "BP Total"]] * 100 + [[None, None], [3, "Total"]]
    names = ["a", "brand"]
    if first == "brand":
        names, rows = names[::-1], [row[::-1] for row in rows]
    frame = pl.DataFrame(rows, names, orient="row")
    for source in (saved(frame.write_csv() + "\n\n"), workbook(data=[names, *rows])):
        assert typed_like(table, source).select(names).equals(frame)
    assert typed_like(table, saved("a,brand\n1,BP\nTotal,\n,\n"))["a"].to_list() == [1, None, None]


def test_a_few_words_are_read_in_the_training_encoding(saved, read):
    table = read(saved("x,y\nŁódź,0\nBiałystok,1\nGdańsk,0\nKraków,1\n", encoding="cp1250"))
    for encoding in ("cp1250", "utf-8", "utf-16"):
        path = saved("x,z\nPłock,1\n", encoding=encoding)
        (chunk,) = read_chunks(path, table.columns, ReadOptions(), print, (), table.encoding)
        assert chunk.typed["x"][0] == "Płock"


def test_rows_are_counted_without_any_column():
    (chunk,) = read_chunks([[1], [2]], [], ReadOptions(), print)
    assert chunk.typed.height == 2


def test_a_long_source_comes_in_order_a_chunk_at_a_time(small_blocks, tmp_path, read_column):
    columns, frame = read_column(["1", "2"]).columns, pl.DataFrame({"x": range(700)})
    frame.write_csv(tmp_path / "new.csv")
    frame.write_parquet(tmp_path / "new.parquet")
    for source in (frame, tmp_path / "new.csv", tmp_path / "new.parquet"):
        chunks = list(read_chunks(source, columns, ReadOptions(), print))
        assert max(chunk.original.height for chunk in chunks) == 200
        assert pl.concat(chunk.typed for chunk in chunks)["x"].to_list() == list(range(700))
