import polars as pl
import pytest
import xlsxwriter

from snugfit.data.read import cells
from snugfit.data.read.schema import ReadOptions, Roles
from snugfit.data.read.table import read_chunks, read_table


@pytest.fixture
def saved(tmp_path):
    """Save text as a file, byte for byte."""

    def save(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def workbook(tmp_path):
    """Save lists of rows as the sheets of a workbook."""

    def save(**sheets):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for index, row in enumerate(rows):
                    sheet.write_row(index, 0, row)
        return path

    return save


@pytest.fixture
def read():
    """Read a training table whose target is `y`."""

    def read(source, target="y", sheet=None, encoding=None, **roles):
        return read_table(source, Roles(target, **roles), ReadOptions(sheet, encoding))

    return read


@pytest.fixture
def read_column(saved, read):
    """Read a file in which the column `x` has these cells."""

    def read_column(texts, delimiter=",", **roles):
        rows = [f'"{text}"{delimiter}{index % 2}\n' for index, text in enumerate(texts)]
        return read(saved("".join([f"x{delimiter}y\n", *rows])), **roles)

    return read_column


@pytest.fixture
def typed_like():
    """Type rows for prediction by a model of this table."""

    def typed_like(table, source, positional=()):
        chunks = read_chunks(source, table.columns, ReadOptions(), print, positional)
        return pl.concat(chunk.typed for chunk in chunks)

    return typed_like


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of 200 rows."""
    monkeypatch.setattr(cells, "BLOCK_CELLS", 1)
