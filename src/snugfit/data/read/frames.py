"""Sources that bring their own dtypes: data frames, arrays and Parquet files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.exceptions import DuplicateError

from snugfit.data.columns.sparse import sparse_column
from snugfit.data.columns.values import builtin
from snugfit.data.forks import require_polars
from snugfit.data.read.cells import Block, Cells, block_height, check_distinct, check_size
from snugfit.records.errors import SnugfitError, counted

_WIDEST_DENSE = 256
"""A sparse matrix with more columns stays sparse, as one column that is named for its width."""
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_SEVERAL = "For several targets, use MultiOutputRegressor(SnugRegressor()), or arrays with model=."


def open_parquet(path: Path) -> Cells:
    """Open a Parquet file, to be read a block at a time."""
    scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    try:
        schema = scan.collect_schema()
    except pl.exceptions.PolarsError as error:
        raise _damaged(path, error) from error

    def blocks() -> Iterator[Block]:
        start = 0
        try:
            for frame in scan.collect_batches(chunk_size=block_height(len(schema))):
                yield Block.at(start, frame)
                start += frame.height
        except pl.exceptions.PolarsError as error:
            raise _damaged(path, error) from error

    return Cells(
        source=path.name,
        names=tuple(schema),
        blocks=blocks,
        reading="Parquet",
        categorical=_categorical(schema),
    )


def _damaged(path: Path, error: Exception) -> SnugfitError:
    cause = str(error).partition("\n")[0]
    return SnugfitError(f"{path.name} could not be read as Parquet ({cause}). Export it again.")


def open_memory(source: Any) -> Cells:
    """Open a data frame or dicts; or a matrix or list of rows, whose columns are x0, x1, ..."""
    require_polars()
    if isinstance(source, list) and source and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        source = {name: [row.get(name) for row in source] for name in names}
    if isinstance(source, Mapping) and not hasattr(source, "tocsr"):
        lists = {str(name): _from_vector(np.atleast_1d(_array(v))) for name, v in source.items()}
        if len(lengths := {len(column) for column in lists.values()}) > 1:
            raise SnugfitError(
                f"A dict holds a value for each column, or equally long lists; got the lengths "
                f"{sorted(lengths)}."
            )
        return _cells(pl.DataFrame(lists), "the dict")
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        return _cells(source, "a polars frame")
    if hasattr(source, "tocsr") and source.shape[-1] > _WIDEST_DENSE:
        return _cells(sparse_column(source).to_frame(), "a sparse matrix")
    if hasattr(source, "tocsr"):
        source = source.toarray()
    try:
        frame = nw.from_native(source, eager_only=True, pass_through=True)
    except DuplicateError:
        check_distinct([str(name) for name in source.columns], "the frame")
        raise
    if not isinstance(frame, nw.DataFrame):
        return replace(_cells(_from_rows(source), "an array"), positional=True)
    check_size(*frame.shape)
    check_distinct([str(name) for name in frame.columns], "the frame")
    columns = {str(column.name): column for column in frame.iter_columns()}
    converted = pl.DataFrame({name: _from_series(column) for name, column in columns.items()})
    categorical = [name for name, c in columns.items() if c.dtype in (nw.Categorical, nw.Enum)]
    cells = _cells(converted, f"a {frame.implementation} frame")
    return replace(cells, categorical=tuple(categorical))


def with_target(cells: Cells, name: str, y: Any) -> Cells:
    """Add the `y` of a pair `(X, y)` as the last column."""
    if not cells.names:
        raise SnugfitError("X needs at least one column to learn from, and it has none.")
    target = _from_vector(y).alias(name)
    rows = sum(block.frame.height for block in cells.blocks())
    if target.len() != rows:
        if target.len() > 1 and set(target) <= set(cells.names):
            raise SnugfitError(f"A table has one target; got {target.len()} names. {_SEVERAL}")
        raise SnugfitError(
            f"y needs one value for each row of X. X has {counted(rows, 'row')} and y has "
            f"{counted(target.len(), 'value')}."
        )

    def blocks() -> Iterator[Block]:
        start = 0
        for block in cells.blocks():
            yield replace(block, frame=block.frame.hstack([target.slice(start, len(block.rows))]))
            start += len(block.rows)

    return replace(cells, names=(*cells.names, name), blocks=blocks)


def _cells(frame: pl.DataFrame, source: str) -> Cells:
    height = block_height(frame.width)
    starts = range(0, frame.height, height)
    return Cells(
        source=source,
        names=tuple(frame.columns),
        blocks=lambda: (Block.at(start, frame.slice(start, height)) for start in starts),
        categorical=_categorical(frame.schema),
    )


def _categorical(schema: pl.Schema) -> tuple[str, ...]:
    return tuple(name for name, dtype in schema.items() if dtype in (pl.Categorical, pl.Enum))


def _from_rows(source: Any) -> pl.DataFrame:
    array = _array(source)
    if array.ndim != 2:
        found = f"{type(source).__name__} of shape {array.shape}"
        raise SnugfitError(
            "A table is a path, a data frame, a dense 2-D array or a list of equally long rows; "
            f"got {found if array.ndim else type(source).__name__}. Write one row as [[1, 2, 3]]."
        )
    check_size(*array.shape)
    return pl.DataFrame({f"x{place}": _from_array(column) for place, column in enumerate(array.T)})


def _from_vector(y: Any) -> pl.Series:
    given = nw.from_native(y, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(given, nw.Series):
        return _from_series(given)
    array = _array(y)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise SnugfitError(f"y must be one column; got the shape {array.shape}. {_SEVERAL}")
    return _from_array(array.reshape(-1))


def _array(source: Any) -> np.ndarray:
    if isinstance(source, np.ma.MaskedArray):
        return source
    # Left to itself, NumPy turns a list that mixes numbers and text into text.
    return np.asarray(source, dtype=object if isinstance(source, list | tuple | str) else None)


def _from_array(values: np.ndarray) -> pl.Series:
    if values.dtype.kind == "c":
        raise SnugfitError("Complex numbers cannot be used. Give their parts as separate columns.")
    if np.ma.isMaskedArray(values) or values.dtype.kind not in "biufMm":
        return series_of(values.tolist())
    if values.dtype.kind in "Mm":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    dtype = np.float64 if values.dtype.kind == "f" else values.dtype.newbyteorder("=")
    return pl.Series(np.ascontiguousarray(values, dtype=dtype))


def _from_series(column: nw.Series[Any]) -> pl.Series:
    """Convert through NumPy or a list, since polars needs pyarrow to convert from pandas."""
    dtype = column.dtype
    if column.implementation.is_polars():
        return column.to_polars()
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype.is_float() or dtype in (nw.Datetime, nw.Duration):
        return _from_array(column.to_numpy())
    if (dtype.is_integer() or dtype == nw.Boolean) and not column.null_count():
        return _from_array(column.to_numpy())
    if column.implementation.is_pandas() and dtype in (nw.String, nw.Categorical, nw.Enum):
        with suppress(TypeError):  # A cell of a column of objects may be a list.
            places, distinct = column.to_native().factorize()
            texts = distinct.tolist()
            # Other values, such as 1 and True, may differ though they count as equal.
            if set(map(type, texts)) == {str}:
                return pl.Series([*texts, None], dtype=pl.String).gather(places)
    return series_of(column.to_list())


def series_of(values: Sequence[object]) -> pl.Series:
    """Python values as a series. Mixed types become text, to be typed as a CSV's cells are."""
    # Long columns are mostly text, which needs no converting.
    plain = [value if type(value) is str else builtin(value) for value in values]
    types = set(map(type, plain)) - {type(None)}
    if types == {int, float}:
        return pl.Series(plain, dtype=pl.Float64, strict=False)
    if types == {date, datetime}:
        return pl.Series([str(value) if value else None for value in plain], dtype=pl.String)
    if len(types) == 1 and types <= {bool, int, float, str, date, datetime, timedelta}:
        return pl.Series(plain, strict=False)
    return pl.Series([None if value is None else _text(value) for value in plain], dtype=pl.String)


def _text(value: object) -> str:
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        # This is known to be a fraction, so it must not look like 1.234 for 1234.
        return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text
    return str(value)
