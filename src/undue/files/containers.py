"""Arrow, polars and plain Python columns as pandas holds them, with every digit and the same types."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from undue.errors import InputError

# NumPy has no missing integer or truth value, and a float holds only 15 digits of an ID.
_WITH_NULLS = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.bool_(): pd.BooleanDtype()}
_INT64_DIGITS = 18


def from_container(data: Any) -> pd.DataFrame:
    """A pandas table from a pandas, polars or Arrow table, or a mapping of columns."""
    if isinstance(data, pd.DataFrame):
        return _with_usual_types(data)
    if isinstance(data, Mapping):
        try:
            return pd.DataFrame({name: _exact(values) for name, values in data.items()})
        except ValueError as error:
            raise InputError(f"The columns do not form a table: {error}.") from error
    if not isinstance(data, pa.Table | pa.RecordBatch):
        return _from_other_library(data)
    table = pa.table(data)
    labels = [name for name in _from_pandas(table.schema, "index_columns") if name in table.column_names]
    # What pandas recorded of a column's type outlives any later cast, so only the row labels are taken.
    frame = from_arrow(table.drop_columns(labels).replace_schema_metadata())
    return frame.set_axis(table.select(labels).to_pandas().index)


def as_column(values: Any) -> pd.Series:
    """A pandas column from a list, or from a NumPy, polars or Arrow one."""
    return pd.Series(_exact(values))


def as_list(given: Any) -> list[Any]:
    """From one item, several, or None."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def frame_of(names: Sequence[str], columns: Iterable[Any], index: pd.Index | None = None) -> pd.DataFrame:
    """A table that shares the columns' memory. Two columns may have one name."""
    frame = pd.DataFrame(dict(enumerate(columns)), index=index, copy=False)
    frame.columns = pd.Index(names)
    return frame


def by_value(column: pd.Series, function: Callable[[Any], Any], blank: Any, dtype: Any) -> Any:
    """`function` of each cell, worked out once for each distinct value."""
    codes, distinct = pd.factorize(column)
    return np.array([*map(function, distinct), blank], dtype)[codes]


def from_arrow(table: pa.Table, read_only: bool = False) -> pd.DataFrame:
    """The one conversion for tables in memory, Parquet files and the parts of a folder.

    A table that may be `read_only` shares Arrow's memory for its plain numbers.
    """
    categorical = {name for name, kind in pandas_types(table.schema).items() if kind == "categorical"}
    columns = []
    for field, values in zip(table.schema, table.columns, strict=True):
        column = _from_arrow_column(values, read_only)
        if field.name in categorical:  # Parquet gives categories of numbers back as plain numbers
            column = column.astype("category")
        if any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ()):
            # polars sorts such categories by alphabet, but stores them as it met them.
            column = column.cat.reorder_categories(column.cat.categories.sort_values())
        columns.append(column)
    return frame_of(table.column_names, columns, pd.RangeIndex(table.num_rows))


def pandas_types(schema: pa.Schema) -> dict[str, str]:
    """Each column's type in the pandas table that the data was saved from, if it was."""
    return {str(column["name"]): column["pandas_type"] for column in _from_pandas(schema, "columns")}


def counted_index(schema: pa.Schema) -> dict[str, range]:
    """A named index that only counts, which pandas saves as a description and not as a column."""
    return {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in _from_pandas(schema, "index_columns")
        if isinstance(index, dict) and index["name"] is not None
    }


def is_unnamed_index(name: str) -> bool:
    return name.startswith("__index_level_") or name == "__null_dask_index__"


def register_pandas_types() -> None:
    """Arrow reads periods and intervals as their bare storage until pandas has first converted one."""
    pa.array(pd.period_range("2000", periods=0, freq="M").array)


def _from_other_library(data: Any) -> pd.DataFrame:
    import narwhals

    table = narwhals.from_native(data, pass_through=True)
    if isinstance(table, narwhals.LazyFrame):
        table = table.collect()
    if not isinstance(table, narwhals.DataFrame):
        raise InputError(
            f"The data is a {type(data).__name__}. Give a pandas, polars or Arrow table, or a file's path."
        )
    not_in_arrow = (narwhals.Object, narwhals.Int128, narwhals.UInt128)
    apart = [name for name, kind in table.schema.items() if kind in not_in_arrow]
    frame = from_arrow(table.drop(apart).to_arrow()).reindex(pd.RangeIndex(len(table)))
    for name in apart:
        frame.insert(table.columns.index(name), name, as_column(table[name].to_list()))
    return frame


def _with_usual_types(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas can hold Arrow's categories, periods and lists, but does not treat them as it does its own."""
    for at, kind in enumerate(frame.dtypes):
        if isinstance(kind, pd.ArrowDtype) and kind.kind in "OV":
            frame = frame.copy(deep=False)
            frame.isetitem(at, _exact(pa.array(frame.iloc[:, at].array)))
    return frame


def _from_pandas(schema: pa.Schema, part: str) -> list[Any]:
    return list((schema.pandas_metadata or {}).get(part, ()))


def _from_arrow_column(values: pa.ChunkedArray, read_only: bool) -> pd.Series:
    kind = values.type
    if pa.types.is_decimal(kind) and kind.scale > 0:
        values = values.cast(pa.string()).cast(pa.float64())  # a direct cast may miss the nearest float
    elif pa.types.is_decimal(kind) and kind.precision <= _INT64_DIGITS:
        values = values.cast(pa.int64())
    elif pa.types.is_integer(kind) and kind.bit_width < 64:
        values = values.cast(pa.int64())  # a square of a one-byte integer would overflow
    if read_only and not values.null_count and (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
        return pd.Series(values.to_numpy(), copy=False)
    # A table's conversion, unlike a column's, gives arrays that can be written to.
    mapper = _WITH_NULLS.get if values.null_count else None
    return pa.table({"values": values}).to_pandas(types_mapper=mapper, use_threads=False)["values"]


def _exact(values: Any) -> Any:
    if isinstance(values, list | tuple):
        whole = pd.api.types.infer_dtype(values, skipna=True) == "integer"
        return _whole_numbers(values) if whole else values
    if hasattr(values, "to_arrow"):
        values = values.to_arrow()
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return from_arrow(pa.table({"values": values}))["values"].array
    return values


def _whole_numbers(values: Any) -> Any:
    """Beside a blank, pandas would make floats of them."""
    cells = np.array(values, object)
    blank = pd.isna(cells)
    if not blank.any() or (largest := np.abs(cells[~blank]).max()) < 2**53:
        return values
    return pd.array(cells, "Int64") if largest < 2**63 else cells
