import json

from typer.testing import CliRunner

from snugfit.cli.app import app

NAMES = ["curve", "one-weight", "dropout", "circle", "digits"]


def output_of(*arguments):
    return CliRunner().invoke(app, ["lesson", *map(str, arguments)], catch_exceptions=False).stdout


def test_without_a_name_it_lists_the_lessons():
    assert set(NAMES) <= set(output_of().split())
    assert list(json.loads(output_of("--json"))["lessons"]) == NAMES


def test_it_prints_the_table_and_writes_two_files(tmp_path):
    printed = output_of("one-weight", "--set", "target=6", "--vary", "l2=1,2", "--out", tmp_path)
    assert "2.000 2.000 16.00 8.000 24.00" in " ".join(printed.split())
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"one-weight.csv", "one-weight.html"}


def test_json_is_one_object_that_holds_the_figures(tmp_path):
    found = json.loads(output_of("dropout", "--set", "dropout=0", "--out", tmp_path, "--json"))
    outputs = [row["output"] for row in found["tables"]["The first draw at rate 0"]]
    assert outputs == list(range(1, 11))
    assert found["page"] == str(tmp_path / "dropout.html")
