"""A folder of Parquet files as one table, whose rows count from 1 as those of a single file do."""

import os
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import pandas as pd
import pyarrow as pa

from undue.errors import InputError, import_extra
from undue.files.tables import find_column, select_rows
from undue.files.typed_formats import tidy_column
from undue.model.partitioned.table import PartitionedTable, partitions_of

PARTITION_BYTES = "64MiB"  # a larger file is split between its row groups


def open_folder(folder: str | os.PathLike[str]) -> Any:
    dataframe = import_extra("dask.dataframe", "dask")
    try:
        data = dataframe.read_parquet(
            os.fspath(folder), index=False, split_row_groups="adaptive", blocksize=PARTITION_BYTES
        )
    except (ValueError, OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {os.fspath(folder)!r} as a folder of Parquet files: {error}") from None
    if data.columns.empty:
        raise InputError(f"{os.fspath(folder)!r} holds no Parquet files. Name a file, or a folder of them.")
    return data


def numbered_rows(data: Any, columns: Sequence[Hashable], where: Sequence[str] = ()) -> PartitionedTable:
    """The rows that meet each `COLUMN=VALUE`, labelled by their place among all the rows."""
    names = list(dict.fromkeys(find_column(data._meta, condition.partition("=")[0]) for condition in where))
    table = partitions_of(data, list(dict.fromkeys([*columns, *names]))).map(_tidied)
    try:
        found = table.each(
            lambda rows: (len(rows.frame), rows.frame[names].drop_duplicates() if names else None)
        )
    except InputError:
        raise
    except (ValueError, KeyError, OSError, pa.ArrowException) as error:
        raise InputError(
            f"A file in the folder is damaged, or has other columns than the first: {error}"
        ) from None
    wanted = {}
    if names:
        selected = select_rows(pd.concat([distinct for _, distinct in found], ignore_index=True), where)
        wanted = {name: selected[name].drop_duplicates() for name in names}
    starts = list(accumulate((length for length, _ in found), initial=1))[:-1]
    table = table.map(partial(_numbered, wanted), starts)
    return PartitionedTable(table.partitions, table.empty)


def _tidied(frame: pd.DataFrame) -> pd.DataFrame:
    """Text as the reader of a single file leaves it."""
    return pd.DataFrame({name: tidy_column(column) for name, column in frame.items()}, copy=False)


def _numbered(wanted: Mapping[Hashable, pd.Series], frame: pd.DataFrame, start: int) -> pd.DataFrame:
    frame = frame.set_axis(pd.RangeIndex(start, start + len(frame)))
    for name, values in wanted.items():
        frame = frame[frame[name].isin(values)]
    return frame
