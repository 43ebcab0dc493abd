"""What TensorBoard, MLflow and Weights & Biases store and export, as plain rows for each run.

Rows keep the order in which they were logged, so that `order.py` can find the restarts.
"""

import heapq
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from snugfit.data.read.files import opening
from snugfit.records.errors import SnugfitError

Row = dict[str, Any]

_HELD_OUT = re.compile(r"(?i)(?<![a-z])(e?val|valid|validation|test|testing)(?![a-z])")


class Point(NamedTuple):
    """One value of one curve, and the time at which it was logged."""

    time: float
    step: float
    name: str
    value: str


def event_runs(path: Path) -> dict[str, list[Row]]:
    """The scalars in a TensorBoard event file, or those of each run under a folder."""
    files = [*path.rglob("*tfevents*")] if path.is_dir() else [path]
    root = path if path.is_dir() else path.parent
    read = {file: _events(file) for file in files}
    purges = [(file.parent, purge) for file, (_, own) in read.items() for purge in own]
    # Within a folder, one file follows another even if their runs overlapped in time.
    folders: dict[Path, list[Point]] = defaultdict(list)
    for file, (points, _) in sorted(read.items(), key=lambda item: item[1][0][:1]):
        for folder, purge in purges:
            if file.is_relative_to(folder):
                points = [p for p in points if p.step < purge.step or p.time >= purge.time]
        folders[file.parent] += points
    runs = defaultdict(list)
    for folder, points in folders.items():
        if folder != root and _is_part(folder.name, folder.parent in folders, points):
            names = {tag: _name_in(folder.name, tag) for tag in {p.name for p in points}}
            folder, points = folder.parent, [p._replace(name=names[p.name]) for p in points]
        runs[str(folder.relative_to(root))].append(points)
    return {
        run: _rows_of(heapq.merge(*parts, key=lambda point: point.time))
        for run, parts in sorted(runs.items())
        if any(parts) or len(runs) == 1
    }


def _is_part(folder: str, is_inside_run: bool, points: list[Point]) -> bool:
    """Whether a subfolder holds only part of a run, as those of Keras and `add_scalars` do."""
    tags = {point.name for point in points}
    sides = {bool(_HELD_OUT.search(tag)) for tag in tags if "loss" in tag.lower()}
    # `add_hparams` may write both losses to its subfolder, but only once.
    has_both_curves = len(sides) == 2 and len(points) > len(tags)
    is_one_side = "train" in folder.lower() or bool(_HELD_OUT.search(folder))
    return (is_inside_run or is_one_side) and not has_both_curves


def _name_in(folder: str, tag: str) -> str:
    """A curve's name, with its folder's in front. `add_scalars` names the folder after the tag."""
    return folder if tag.replace("/", "_") in folder else f"{folder}/{tag}"


def _events(file: Path) -> tuple[list[Point], list[Point]]:
    """A file's scalars, and its `purge_step` marks, which void what was logged from a step on."""
    if find_spec("tensorboard") is None:
        raise SnugfitError(
            f'{file.name} needs TensorBoard. Install the extra: pip install "snugfit[tensorboard]"'
        )
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    points, purges = [], []
    with opening(file):
        for event in EventFileLoader(str(file)).Load():
            if event.session_log.status == event.session_log.START:
                purges.append(Point(event.wall_time, event.step, "", ""))
            points += [
                Point(event.wall_time, event.step, one.tag, str(make_ndarray(one.tensor).item()))
                for one in event.summary.value
                if not one.tensor.tensor_shape.dim
            ]
    return points, purges


def stored_runs(path: Path) -> dict[str, list[Row]]:
    """The runs under a folder of MLflow's file store, which has a file for each curve."""
    runs = {}
    for folder in sorted([path.resolve(), *path.resolve().rglob("metrics")]):
        run = folder.parent
        # Deleted runs wait in `.trash`, and each of the `models` repeats its run's metrics.
        is_spare = {".trash", "models"} & {*folder.relative_to(path.resolve()).parts}
        if folder.name != "metrics" or is_spare or not (run / "meta.yaml").is_file():
            continue
        cells = [
            (*line.split(" ")[:3], file.relative_to(folder).as_posix())
            for file in sorted(folder.rglob("[!.]*"))
            if file.is_file()
            for line in file.read_text("utf-8", "replace").splitlines()
            if line.count(" ") >= 2
        ]
        name = "".join(file.read_text("utf-8") for file in run.glob("tags/mlflow.runName"))
        table = pl.DataFrame(cells, ["timestamp", "value", "step", "key"], orient="row")
        runs[_run_name(name, run.name)] = _pivoted(table)
    return runs


def database_cells(path: Path) -> pl.DataFrame:
    """The metrics in MLflow's SQLite store, laid out as in its downloads."""
    query = (
        "SELECT name AS Run, run_uuid AS run_id, key, step, timestamp, "
        "CASE WHEN is_nan THEN 'nan' ELSE value || '' END AS value "
        "FROM metrics JOIN runs USING (run_uuid) WHERE lifecycle_stage = 'active'"
    )
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            return pl.read_database(query, database)
    except sqlite3.Error as error:
        raise SnugfitError(
            f"{path.name} could not be read as MLflow's database ({error}). Export it as CSV."
        ) from error


def downloaded_runs(cells: pl.DataFrame) -> dict[str, list[Row]]:
    """The runs in either of MLflow's downloads, which have a row for each value; else none."""
    aliases = {"Run ID": "run_id", "Group": "Run", "metric": "key"}
    cells = cells.rename({a: b for a, b in aliases.items() if b not in cells}, strict=False)
    if not {"key", "value", "step", "timestamp"} <= {*cells.columns}:
        return {}
    names = [pl.col(n).fill_null("") if n in cells else pl.lit("") for n in ("Run", "run_id")]
    runs = cells.group_by(name=names[0], run_id=names[1], maintain_order=True)
    return {_run_name(*run): _pivoted(own) for run, own in runs}


def _run_name(name: str, run_id: str) -> str:
    """MLflow's runs may share a name, so the start of the ID follows it."""
    return f"{name} ({run_id[:8]})" if name and run_id else name or run_id


def _pivoted(cells: pl.DataFrame) -> list[Row]:
    """Rows from MLflow's list of values, which holds one curve after another."""
    counts = pl.col("timestamp", "step").cast(pl.Float64, strict=False)
    points = cells.select(counts, "key", "value").drop_nulls(["step", "key"])
    return _rows_of(map(Point._make, points.sort("timestamp", "step", maintain_order=True).rows()))


def charted_runs(cells: pl.DataFrame, named: Sequence[str]) -> dict[str, pl.DataFrame]:
    """The runs in the export of a Weights & Biases chart, if the table is one.

    Its first column is the chart's axis. Each other is `RUN - NAME`, with a `__MIN` and a `__MAX`.
    If the user `named` some of those in full, they alone are the run.
    """
    runs: dict[str, dict[str, str]] = defaultdict(dict)
    curves = [column for column in cells.columns[1:] if f"{column}__MIN" in cells]
    chosen = [column for column in curves if column in named and " - " in column]
    for column in chosen or curves:
        run, _, name = ("", "", column) if chosen else column.rpartition(" - ")
        runs[run][name] = column
    # A run is blank at the steps that only the others reached.
    return {
        run: cells.filter(pl.any_horizontal(pl.col(*own.values()).is_not_null())).select(
            **{cells.columns[0]: pl.nth(0)} | own
        )
        for run, own in runs.items()
    }


def _rows_of(points: Iterable[Point]) -> list[Row]:
    """Join neighbouring points of one step into a row. A name that repeats starts a new one."""
    rows: list[Row] = []
    last = None
    for _, step, name, value in points:
        # Hugging Face's closing summary needs a row of its own, as in its JSON.
        group = step, name.endswith("train_runtime")
        if group != last or name in rows[-1]:
            rows.append({"step": step})
        rows[-1][name], last = value, group
    return rows
