import csv
import subprocess
import sys
import zipfile
from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from python_calamine import CalamineWorkbook

from snugfit.data import write
from snugfit.data.read.files import open_source
from snugfit.data.read.schema import Dialect, ReadOptions
from snugfit.data.read.table import as_text_table
from snugfit.records.errors import SnugfitError
from snugfit.records.storage import check_may_replace

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1e1+cmd"]
FORMULAS += ["=a", "-$A$1", "-Sheet2!A1", "+cmd|calc", "-A:A", "+1-555-0100", "- see note"]
PLAIN = ["-3.5", "+7", "-1,5", "-1e-3", "a=b", "007"]
PLAIN += ["-ve", "@shop", "@user_12", "-$5.00", "-5 €", "-1,5 kg", "-", "-inf"]
MARKUP = "<r></r></is><f>1+1</f><is><r></r>"
TEXTS = pl.DataFrame({"=name": [*FORMULAS, *PLAIN, MARKUP]})


def write_table(chunks, path, tell=print):
    return write.write_table(chunks, path, Dialect(), tell)


def sheet_rows(path):
    with CalamineWorkbook.from_path(path) as book:
        return book.get_sheet_by_index(0, load_merged_cells=False).to_python()


@pytest.mark.parametrize(("suffix", "delimiter"), [(".csv", ","), (".TSV", "\t")])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_text_files_hold_no_formulas(suffix, delimiter, dtype, tmp_path):
    path = tmp_path / f"out{suffix}"
    notices = []
    assert write_table(TEXTS.cast(dtype).iter_slices(5), path, notices.append) == TEXTS.height
    assert f"run {len(FORMULAS) + 1} cells" in notices[0].message
    with path.open(encoding="utf-8", newline="") as file:
        cells = [cell for (cell,) in csv.reader(file, delimiter=delimiter)]
    assert cells == ["'=name", *(f"'{text}" for text in FORMULAS), *PLAIN, MARKUP]


def test_guarded_text_reads_back_as_it_was(tmp_path):
    write_table([TEXTS.with_row_index("row")], tmp_path / "out.csv")
    cells = as_text_table(open_source(tmp_path / "out.csv", ReadOptions(), ["row"]))
    assert cells["=name"].to_list() == [text.strip() for text in TEXTS["=name"]]


def test_sheets_hold_text_as_text(tmp_path):
    path = tmp_path / "out.xlsx"
    write_table(TEXTS.iter_slices(5), path)
    with zipfile.ZipFile(path) as book:
        assert b"<f>" not in book.read("xl/worksheets/sheet1.xml")
    rows = sheet_rows(path)
    assert [cell for (cell,) in rows] == ["=name", *TEXTS["=name"]]


def test_sheets_keep_values(tmp_path):
    row = [-1.5, True, datetime(2024, 1, 2, 3, 4), 2**60 + 1, None, float("nan"), [1, 2]]
    frame = pl.DataFrame({f"c{place}": [value] for place, value in enumerate(row)})
    write_table([frame], tmp_path / "out.xlsx")
    rows = sheet_rows(tmp_path / "out.xlsx")
    assert rows[1] == [*row[:3], str(2**60 + 1), "", "", "[1, 2]"]


def test_sheets_keep_names_that_differ_only_in_case(tmp_path):
    frame = pl.DataFrame({"probability_a": [0.25], "probability_A": [0.75], MARKUP: ["{=1+1}"]})
    write_table([frame], tmp_path / "out.xlsx")
    assert sheet_rows(tmp_path / "out.xlsx") == [frame.columns, [0.25, 0.75, "{=1+1}"]]


def test_parquet_keeps_everything(tmp_path):
    frame = TEXTS.with_row_index()
    write_table(frame.iter_slices(1), tmp_path / "a[1]" / "out.parquet")
    assert_frame_equal(pl.read_parquet((tmp_path / "a[1]" / "out.parquet").read_bytes()), frame)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_a_failure_leaves_the_old_file_alone(suffix, tmp_path):
    def chunks():
        yield TEXTS
        raise SnugfitError("a bad row")

    path = tmp_path / f"out{suffix}"
    path.write_bytes(b"old")
    with pytest.raises(SnugfitError, match="a bad row"):
        write_table(chunks(), path)
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"old")]


@pytest.mark.parametrize(
    ("frame", "name", "message"),
    [
        (TEXTS, "out.json", "got 'out.json'"),
        (pl.DataFrame({"x": range(1_048_576)}), "out.xlsx", "rows in an xlsx"),
        (pl.DataFrame({"x": ["a" * 40_000]}), "out.xlsx", "characters"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(frame, name, message, tmp_path):
    with pytest.raises(SnugfitError, match=message):
        write_table([frame], tmp_path / name)


def test_only_a_file_that_is_as_it_was_written_may_be_replaced(tmp_path):
    path, scored = tmp_path / "out.csv", pl.DataFrame({"id": [1, 2], "prediction": [0.5, 1.5]})
    scored.write_csv(path)
    with pytest.raises(SnugfitError, match="only a file that it wrote"):
        check_may_replace(path)
    for changed in (scored.with_row_index("checked"), scored.with_columns(prediction=1.5)):
        write_table([scored], path)
        check_may_replace(path)
        changed.write_csv(path)
        with pytest.raises(SnugfitError, match="only a file that it wrote"):
            check_may_replace(path)


FULL_DISK = """
import pathlib, resource, signal, sys
import numpy as np, polars as pl
from snugfit.data.read.files import open_source
from snugfit.data.read.schema import Dialect
from snugfit.data.read.table import as_text_table
from snugfit.data.write import write_table
from snugfit.records.errors import SnugfitError

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
frame = pl.DataFrame(np.random.default_rng(0).random((3000, 4)))
for name in ("out.csv", "out.parquet", "out.xlsx"):
    try:
        write_table(frame.iter_slices(300), pathlib.Path(sys.argv[1], name), Dialect(), print)
    except SnugfitError as error:
        print(error)
"""


def test_a_full_disk_gets_a_message(tmp_path):
    pytest.importorskip("resource")
    command = [sys.executable, "-c", FULL_DISK, tmp_path]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert (done.stdout.count("Could not write"), done.stderr) == (3, "")
    assert not any(tmp_path.iterdir())
