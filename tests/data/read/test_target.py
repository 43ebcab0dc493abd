"""Tasks, labels and the other roles that a column can have."""

from datetime import datetime

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest

from snugfit.data.columns.kinds import AnyColumn
from snugfit.data.read.schema import ReadOptions, Roles, Target
from snugfit.data.read.table import read_like
from snugfit.records.errors import SnugfitError


@pytest.fixture
def labelled(saved):
    def save(labels):
        return saved("x,y\n" + "".join(f"{row},{label}\n" for row, label in enumerate(labels)))

    return save


def exactly(labels):
    return [(type(label), label) for label in labels]


def labels_of(table):
    return [table.target.classes[int(index)] for index in table.frame[table.target.name]]


@pytest.mark.parametrize(
    "labels",
    [[True, False], [10, -2], [1.0, 0.0], [2.5, 0.5], ["b", "a", "NA"], ["10", "9"], ["no", "YES"]],
)
@pytest.mark.parametrize("holder", [list, np.array, pd.Series, pl.Series, pd.Categorical])
def test_labels_from_memory_come_back_as_given(labels, holder, read):
    table = read((np.zeros((len(labels), 1)), holder(labels)))
    assert exactly(table.target.classes) == exactly(sorted(labels))
    assert labels_of(table) == labels


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        (["10", "9.0"], [10, 9]),
        (["TRUE", "FALSE"], ["TRUE", "FALSE"]),
        (["007", "120"], ["007", "120"]),
        (["0.50", "1.5"], ["0.50", "1.5"]),
        (["+", "-"], ["+", "-"]),
        (["EU", "NA", "APAC"], ["EU", "NA", "APAC"]),
        (["yes", "no", "unknown"], ["yes", "no", "unknown"]),
    ],
)
def test_labels_from_text_come_back_as_typed(texts, labels, labelled, read):
    assert exactly(labels_of(read(labelled(texts)))) == exactly(labels)


@pytest.mark.parametrize(
    ("usual", "slip", "other"), [("good", "Good", "bad"), ("No", "no", "Yes"), ("a b", "A  b", "c")]
)
def test_labels_that_differ_in_case_or_spaces_are_one_class(usual, slip, other, labelled, read):
    table = read(labelled([usual, f" {usual} ", slip, other]))
    assert labels_of(table) == [usual, usual, usual, other]
    assert repr(slip) in table.notices[0].message


def test_lookalikes_that_stay_apart_are_reported(labelled, read):
    for source in (labelled("aAb"), ([[1], [2], [3]], ["good", "Good ", "bad"])):
        table = read(source)
        assert len(table.target.classes) == 3
        assert table.notices[0].kind == "similar-classes"


@pytest.mark.parametrize("labels", [["good", "bad"], [1, 0], ["yes", "no"]])
def test_rows_without_a_target_are_dropped_and_counted(labels, labelled, read):
    table = read(labelled(["", labels[0], "?", "NA", labels[1]]))
    assert table.frame["x"].to_list() == [1, 4]
    assert labels_of(table) == labels
    assert table.notices[0].message == "Left out 3 rows with no value for 'y'."


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([1, 2, 3, 4, 5] * 2, "classification"),
        ([0.5, 1.5], "classification"),
        ([1, 2, 3, 4, 5], "regression"),
        ([0.5, 1.5, 2.5] * 5, "regression"),
        (list(range(11)) * 5, "regression"),
    ],
)
def test_the_task_is_inferred_and_can_be_overridden(labels, task, labelled, read):
    target = read(labelled(labels)).target
    assert target.task == task
    assert "--task" in target.task_reason
    assert read(labelled(labels), task="regression").frame["y"].to_list() == labels
    assert len(read(labelled(labels), task="classification").target.classes) == len(set(labels))


@pytest.mark.parametrize(
    ("labels", "task", "message"),
    [
        (["a", "a"], None, "only one class, 'a'"),
        ([1.5, 1.5], "regression", "only one value"),
        (["", ""], None, "blank in every row"),
        (["a", "b"], "regression", "must hold numbers, but has 'a' in row 2"),
        (["1.5", "2.5", "3.S"], None, "'3.S' in row 4"),
        (["2024-01-01", "2024-01-02"], None, "holds dates"),
        (range(2001), "classification", "at most 2,000 classes"),
        ([0, 1], "ranking", "got 'ranking'"),
    ],
)
def test_impossible_targets_are_refused(labels, task, message, labelled, read):
    with pytest.raises(SnugfitError, match=message):
        read(labelled(labels), task=task)


def test_unlabelled_totals_are_left_out(labelled, read):
    table = read(labelled([*range(20), 190]))
    assert table.frame["y"].to_list() == list(range(20))
    assert "Row 22" in table.notices[0].message
    assert read(labelled([*range(20), 191])).frame.height == 21


def test_months_can_be_the_time(read_column):
    table = read_column(["2024-01", "Feb 2024"], time="x")
    assert table.frame["x"].to_list() == [datetime(2024, 1, 1), datetime(2024, 2, 1)]


def test_y_gets_a_free_name(read):
    table = read((pd.DataFrame({"y": [5, 6]}), [0, 1]))
    assert table.frame.to_dict(as_series=False) == {"y": [5, 6], table.target.name: [0, 1]}


def test_roles_are_applied(saved, read):
    text = "Note,W,Patient,y\nx,1,9007199254740993,0\n,,,\nz,,1,\n2,0,9007199254740992,1\n"
    table = read(saved(text), ignore=("note",), weight="w", group="patient")
    assert table.frame.to_dict(as_series=False) == {
        "w": [1, 0],
        "patient": ["9007199254740993", "9007199254740992"],
        "y": [0, 1],
    }


@pytest.mark.parametrize(
    ("texts", "roles", "message"),
    [
        ("12", {"ignore": ("xx",)}, "no column 'xx' .* Did you mean 'x'"),
        ("12", {"ignore": ("x",), "weight": "x"}, "both --weight and --ignore"),
        ("12", {"group": "y"}, "both --target and --group"),
        (["1", "-2"], {"weight": "x"}, "-2 in row 3"),
        (["1", "inf"], {"weight": "x"}, "needs a weight.* row 3"),
        ("00", {"weight": "x"}, "all zeros"),
        ("ab", {"weight": "x"}, "must hold numbers"),
        (["2024-01-01", ""], {"time": "x"}, "needs a time.* row 3"),
        (["spring", "fall"], {"time": "x"}, "'spring' in row 2"),
    ],
)
def test_impossible_roles_are_refused(texts, roles, message, read_column):
    with pytest.raises(SnugfitError, match=message):
        read_column(texts, **roles)


@pytest.mark.parametrize(
    ("trained", "given", "classes", "indices"),
    [
        (["good", "bad"], ["GOOD", "awful"], ("bad", "good", "awful"), [1, 2]),
        ([1, 2], ["2.0"], (1, 2), [1]),
        ([False, True], ["yes", "no"], (False, True), [1, 0]),
        (["007", "120"], ["120"], ("007", "120"), [1]),
        (["None", "low"], ["None"], ("None", "low"), [0]),
        ([0.5, 1.5], ["1.5"], (0.5, 1.5), [1]),
    ],
)
def test_another_table_keeps_the_class_indices(trained, given, classes, indices, labelled, read):
    table = read(pl.DataFrame({"x": [1, 2], "y": trained}))
    other = read_like(labelled(given), table, Roles("y"), ReadOptions())
    assert exactly(other.target.classes) == exactly(classes)
    assert other.frame["y"].to_list() == indices


def test_another_pair_is_typed_like_the_first(read):
    table = read((pd.DataFrame({"a": ["1", "p"], "b": [1, 2]}), [0.5, 1.5]), task="regression")
    for X in (np.array([[1, 3]]), pd.DataFrame({"b": [3], "y": [0], "a": [1]})):
        other = read_like((X, [9.5]), table, Roles("y"), ReadOptions())
        assert other.frame.to_dict(as_series=False) == {"a": ["1"], "b": [3], "y": [9.5]}


def test_the_schema_survives_json(saved, read):
    table = read(saved("a;b;y\n1,5 €;007;TRUE\n2 €;123;FALSE\n"))
    stored = (table.columns, table.target)
    kind = tuple[tuple[AnyColumn, ...], Target]
    assert msgspec.json.decode(msgspec.json.encode(stored), type=kind) == stored
