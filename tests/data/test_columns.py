"""Each kind of column reads a value alike from a series, a single cell, an array and ONNX."""

from datetime import datetime, timedelta
from enum import Enum
from functools import cache
from typing import NamedTuple, get_args
from unicodedata import normalize

import msgspec
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper
from onnx.reference import ReferenceEvaluator
from scipy import sparse

from snugfit.data.columns.base import UNLISTED
from snugfit.data.columns.kinds import AnyColumn
from snugfit.data.columns.values import NotPlain
from snugfit.data.features import Features
from snugfit.data.read.schema import ReadOptions, Roles
from snugfit.data.read.table import read_chunks, read_table
from snugfit.data.screening import screen
from snugfit.data.tracing import Graph, Traced
from snugfit.records.errors import SnugfitError

NEW = "a value that training never saw"


class Case(NamedTuple):
    """A training column, and new cells, each paired with what it means: `None` for a blank."""

    trained: list
    everywhere: st.SearchStrategy
    """Cells that every form must read."""
    besides_onnx: st.SearchStrategy = st.nothing()
    """Cells that a series and a single cell must read."""
    in_series: st.SearchStrategy = st.nothing()
    """Cells that a single cell may leave to the table reader, but must not misread."""


def written(values, *ways, meaning=lambda value: value):
    return st.builds(lambda value, way: (way(value), meaning(value)), values, st.sampled_from(ways))


def blanks(*cells):
    return st.sampled_from([(cell, None) for cell in cells])


AMOUNTS = st.integers(-(10**8), 10**8).map(lambda cents: cents / 100)
PERCENTAGES = st.integers(0, 100)
MOMENTS = st.datetimes(datetime(1951, 1, 1), datetime(2049, 1, 1))
MONTHS = MOMENTS.map(lambda moment: moment.replace(day=1))
QUARTERS = MONTHS.filter(lambda moment: moment.month % 3 == 1)
MONDAYS = MOMENTS.map(lambda moment: moment - timedelta(moment.weekday()))
MONTH_FORMS = ("{:%Y-%m}", "{:%m/%Y}", "{:%b %Y}", "{:%B-%Y}", "{:%YM%m}")
QUARTER_FORMS = [
    lambda moment, form=form: pd.Period(moment, "Q").strftime(form)
    for form in ("%YQ%q", "%Y-Q%q", "Q%q %Y")
]
TOWNS = st.sampled_from(["Paris", "New York", "Łódź"])
WORDS = st.lists(st.sampled_from(["good", "Tea", "très", "未见", "new"]), min_size=1).map(" ".join)
AS_DAY = {"meaning": lambda moment: f"{moment:%F}"}
CASES = {
    "number": Case(
        [1.5, 2.25, 7.0],
        written(AMOUNTS, float) | blanks(np.nan),
        written(AMOUNTS, str, " {:+.2f} ".format, np.float64) | blanks(None, "", "N/A", "-"),
        written(AMOUNTS, "{:,.2f}".format, "${:.2f}".format, "{:.10e}".format) | blanks(np.inf),
    ),
    "number with a code": Case(
        [1.5, 2.25, 7.0, 8.0, -999.9],
        written(PERCENTAGES, float) | blanks(-999.9, float(np.float32(-999.9))),
        blanks("-999.9", np.float32(-999.9)),
    ),
    "measure": Case(
        ["5 km/h", "7.5 km/h"],
        written(AMOUNTS, float),
        written(AMOUNTS, "{} km/h".format, "{}km/h".format, str),
        written(AMOUNTS, "{:,.2f} KM/H".format),
    ),
    "decimal comma": Case(
        ["1.234,5", "7,25"],
        written(AMOUNTS, float),
        in_series=st.sampled_from([("2.500", 2500), ("-12.000", -12000), ("2,500", 2.5)]),
    ),
    "share": Case(
        ["5%", "50%", "99%"],
        written(PERCENTAGES.map(lambda whole: whole / 100), float),
        written(PERCENTAGES, "{}%".format, meaning=lambda whole: whole / 100),
    ),
    "code": Case(
        list(range(100, 130)),
        written(st.integers(100, 129), float, meaning=str) | st.just((7.0, NEW)) | blanks(np.nan),
        written(st.integers(100, 129), int, str, "{}.0".format, meaning=str) | blanks("NA"),
    ),
    "boolean": Case(
        [True, False],
        written(st.sampled_from(["yes", "no"]), str, str.upper, " {} ".format, lambda w: w[0])
        | st.just(("yEs", "yes"))
        | blanks("", " ", "n/A"),
        st.sampled_from([(True, "yes"), (0, "no"), (1.0, "yes"), (" False", "no"), (None, None)]),
    ),
    "date": Case(
        ["1990-01-31", "2010-02-01"],
        written(MOMENTS, "{:%F}".format, "{:%F %R}".format, "{:%FT%T}".format, **AS_DAY)
        | written(MOMENTS, "{:%FT%TZ}".format, "{:%F %R+00:00}".format, **AS_DAY)
        | blanks(""),
        written(MOMENTS, datetime.date, lambda m: np.datetime64(m, "m"), **AS_DAY) | blanks("?"),
        written(MOMENTS, "{:%b %d, %Y}".format, "{:%d %B %y}".format, **AS_DAY),
    ),
    "period": Case(
        ["2015Q1", "2015Q2"],
        blanks(""),
        written(QUARTERS, *QUARTER_FORMS, **AS_DAY)
        | written(MONTHS, *(form.format for form in MONTH_FORMS), **AS_DAY)
        | written(MONDAYS, "{:%G-W%V}".format, lambda m: str(pd.Period(m, "W")), **AS_DAY),
        written(QUARTERS, lambda moment: pd.Period(moment, "Q"), **AS_DAY),
    ),
    "category": Case(
        ["Paris", "New York", "Łódź", "paris", "Paris"],
        written(TOWNS, str, str.upper, str.lower, str.swapcase, " {} ".format, "{}.".format)
        | written(TOWNS, lambda town: normalize("NFD", town.replace(" ", "  ")))
        | st.just(("Rome", NEW))
        | blanks("", " "),
        written(TOWNS, lambda town: Enum("Town", {"ONE": town}, type=str).ONE)
        | written(TOWNS, lambda town: Enum("Town", {"ONE": town}).ONE)
        | blanks(None, np.nan),
    ),
    "category of digits": Case(
        ["007", "012", "345"],
        written(st.sampled_from([7, 12, 345]), str, "{}.0".format, meaning="{:03}".format)
        | blanks("NA"),
        written(st.sampled_from([7, 12, 345]), int, float, meaning="{:03}".format),
    ),
    "category of truths": Case(
        ["Y", "N", "?"], st.sampled_from([("yes", "Y"), ("FALSE", "N"), ("?", "?"), ("X", NEW)])
    ),
    "text": Case(
        ["good tea", "très good", "未见"],
        st.nothing(),
        written(WORDS, str, " {} ".format) | blanks(None, ""),
    ),
}


def fitted(X, **roles):
    roles = Roles("y", **roles)
    table = read_table((X, np.arange(X.shape[0]) % 2), roles, ReadOptions())
    frame, rows = table.frame, np.arange(table.frame.height)
    (column,) = screen(frame, table.columns, roles, frame, rows, None, ()).features.inputs
    # As a model file gives it back.
    return msgspec.json.decode(msgspec.json.encode(column), type=AnyColumn)


@cache
def column_of(name):
    header = "shop_id" if name == "code" else "x"
    frame = pl.DataFrame({header: CASES[name].trained * 3})
    return fitted(frame, text=[header] * (name == "text"))


def from_series(column, source):
    (chunk,) = read_chunks(source, [column], ReadOptions(), lambda _: None)
    return Features((column,)).matrix(chunk.typed)


@cache
def runtimes_of(column):
    graph, code = Graph(), helper.np_dtype_to_tensor_dtype(np.dtype(column.onnx_type))
    source = Traced(graph, "x", np.dtype(column.onnx_type))
    outputs = [
        helper.make_empty_tensor_value_info(p.onnx_feature(source).name) for p in column.parts
    ]
    inputs = [helper.make_tensor_value_info("x", code, ["rows"])]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "column", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 4)],
        ir_version=9,
    )
    return onnxruntime.InferenceSession(model.SerializeToString()), ReferenceEvaluator(model)


def in_onnx(column, cells):
    return [one.run(None, {"x": np.array(cells, column.onnx_type)}) for one in runtimes_of(column)]


def test_every_kind_has_a_case():
    tested = {type(column_of(name)).__name__ for name in CASES} | {"Sparse", "Empty"}
    assert tested == {kind.__name__ for kind in get_args(AnyColumn)}


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_every_form_gives_the_feature_that_the_value_means(name, data):
    column, (_, *tiers) = column_of(name), CASES[name]
    tier = data.draw(st.sampled_from([at for at, one in enumerate(tiers) if not one.is_empty]))
    cells, meanings = zip(*data.draw(st.lists(tiers[tier], min_size=1, max_size=6)), strict=True)
    matrix = from_series(column, [{column.name: cell} for cell in cells])
    if column.is_bag:
        for other in (cells, meanings):
            assert (column.bag(0, other).matrix != matrix.bags[0].matrix).nnz == 0
        return

    expected = matrix.values.T[: len(column.parts)]
    shown = [None if np.isnan(x) else x if x == UNLISTED else column.shown(x) for x in expected[0]]
    assert shown == pytest.approx([UNLISTED if one == NEW else one for one in meanings])
    forms = []
    try:
        forms.append([list(map(part.cell_feature, cells)) for part in column.parts])
        is_plain = len(set(map(type, cells))) == 1 and not isinstance(cells[0], Enum)
        array = np.array(cells, None if is_plain else object)
        forms.append([part.array_feature(array) for part in column.parts])
    except NotPlain:
        assert tier == 2
    if tier == 0:
        forms += in_onnx(column, cells)
    for found in forms:
        np.testing.assert_allclose(np.where(np.isinf(found), np.nan, found), expected, rtol=1e-12)


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"text"}))
def test_onnx_takes_a_batch_of_no_rows(name):
    assert np.size(in_onnx(column_of(name), [])) == 0


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("boolean", "maybe"),
        ("share", 45.0),
        *(("date", day) for day in ("2021-13-45", "2021-02-29", "2021-04-31", "2021-01-01 25:00")),
    ],
)
def test_onnx_fails_where_predict_refuses(name, cell):
    column = column_of(name)
    with pytest.raises(SnugfitError):
        from_series(column, {"x": cell})
    session, reference = runtimes_of(column)
    with pytest.raises(Exception, match="x must be"):
        session.run(None, {"x": np.array([cell], column.onnx_type)})
    with pytest.raises(IndexError):
        reference.run(None, {"x": np.array([cell], column.onnx_type)})


RESPELLINGS = [
    *(str.upper, str.lower, str.title, str.swapcase, "{}.".format, "{}.0".format, "0{}".format),
    *(" {}".format, "{}\u00a0".format, "\ufeff{}\t".format, "{},00".format, "{}x".format),
    lambda text: text.replace(" ", " \u2003"),
    lambda text: text.replace(".", ","),
    lambda text: text.lstrip("0"),
    lambda text: text.replace("a", "\uff41"),
    lambda text: text.replace("fi", "\ufb01"),
    lambda text: normalize("NFD", text),
]


@pytest.mark.parametrize(
    "trained",
    [
        ["Gold plan", "gold plan.", "Gold plan", "fine", "a+b (c)", "Łódź", "İzmir", "Straße"],
        ["A", "a", "Aa", "AA", "NY", "no", "é", "7", "1.5", "n/a", "TRUE", "Οδος", "Việt", "한국"],
        ["007", "000", "120", "NA"],
        ["007", "7", "-3", "1234"],
        ["Y", "N", "?"],
    ],
    ids=lambda trained: trained[-1],
)
@given(data=st.data())
def test_onnx_agrees_on_any_spelling_of_a_category_or_fails(trained, data):
    column, cells = category_of(tuple(trained)), [*trained, "yes", "1", "", "None"]
    for respell in data.draw(st.lists(st.sampled_from(RESPELLINGS), max_size=3)):
        cells = list(map(respell, cells))
    for cell, expected in zip(cells, from_series(column, {"x": cells}).values[:, 0], strict=True):
        np.testing.assert_equal(column.cell_feature(cell), expected, cell)
        try:
            (found,) = runtimes_of(column)[0].run(None, {"x": np.array([cell], object)})
        except onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument:
            assert normalize("NFKC", cell) != cell
        else:
            np.testing.assert_equal(found[0], expected, cell)


@cache
def category_of(trained):
    return fitted(pl.DataFrame({"x": trained * 3}))


@pytest.mark.parametrize(("dtype", "form"), [("f4", "csr"), ("i4", "coo"), (bool, "dok")])
@given(rows=st.integers(1, 30), density=st.sampled_from([0, 0.002, 0.1]))
def test_a_sparse_matrix_comes_back_as_it_was_given(rows, density, dtype, form):
    column = fitted(sparse.eye_array(4, 300))
    matrix = (99 * sparse.random_array((rows, 300), density=density, rng=0, format=form)).astype(
        dtype
    )
    (chunk,) = read_chunks(matrix, [column], ReadOptions(), print)
    for cells in (chunk.typed.to_series(), [row[column.name] for row in chunk.typed.to_dicts()]):
        np.testing.assert_array_equal(column.bag(0, cells).matrix.toarray(), matrix.toarray())
