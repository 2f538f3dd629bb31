"""A folder of Parquet files as one table, whose rows count from 1 as those of a single file do.

A partition is a note of which rows to read. Each task reads its own, so no data passes between workers.
"""

import os
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from undue.errors import InputError
from undue.files.tables import find_column, select_rows
from undue.files.typed_formats import tidy_column
from undue.model.partitioned.table import PartitionedTable

PARTITION_ROWS = 500_000  # a larger file is split between its row groups


class Folder:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        paths = _parquet_files(Path(folder))
        with _reading(f"the Parquet files in {os.fspath(folder)!r}"):
            dataset = pyarrow.dataset.dataset(
                paths, format="parquet", partitioning="hive", partition_base_dir=Path(folder).as_posix()
            )
            self._files = list(dataset.get_fragments())
            schemas = [file.physical_schema for file in self._files]
            self._schema = pa.unify_schemas([dataset.schema, *schemas], promote_options="permissive")
        stored = [set(schema.names) for schema in schemas]
        self._lacking = {
            name: next(path for path, names in zip(paths, stored, strict=True) if name not in names)
            for name in set.union(*stored) - set.intersection(*stored)
        }
        names = [name for name in self._schema.names if not name.startswith("__")]  # pandas' unnamed index
        self.empty = _as_frame(self._schema.empty_table().select(names), 1)

    def table(self, columns: Sequence[Hashable], where: Sequence[str] = ()) -> PartitionedTable:
        """These columns, of the rows that meet each `COLUMN=VALUE`."""
        keys = list(
            dict.fromkeys(find_column(self.empty, condition.partition("=")[0]) for condition in where)
        )
        names = list(dict.fromkeys([*columns, *keys]))
        for name in self._lacking.keys() & names:
            raise InputError(
                f"{self._lacking[name]!r} has no column {name!r}, unlike other files in its folder."
            )
        partitions = list(self._partitions())
        if not partitions:
            raise InputError("The files in the folder have no rows.")
        table = PartitionedTable(partitions, partial(_read, self._schema, names), self.empty[names])
        if not keys:
            return table
        distinct = pd.concat(table.each(lambda rows: rows.frame[keys].drop_duplicates()))
        selected = select_rows(distinct, where)
        return table.map(partial(_selected, {name: selected[name].drop_duplicates() for name in keys}))

    def _partitions(self) -> Iterator[tuple[Any, int]]:
        """Runs of row groups, each with the number of its first row."""
        start = 1
        for file in self._files:
            runs: list[list[Any]] = []
            for group in (group for group in file.row_groups if group.num_rows):
                if not runs or sum(each.num_rows for each in runs[-1]) + group.num_rows > PARTITION_ROWS:
                    runs.append([])
                runs[-1].append(group)
            for run in runs:
                yield file.subset(row_group_ids=[group.id for group in run]), start
                start += sum(group.num_rows for group in run)


def _parquet_files(folder: Path) -> list[str]:
    """In the order of their names, with part9 before part10. Hidden files and _metadata are passed over."""
    paths = [
        path.as_posix()
        for path in folder.rglob("*")
        if path.suffix.lower() in (".parquet", ".parq", ".pq")
        and path.is_file()
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]
    if not paths:
        raise InputError(
            f"{str(folder)!r} holds no Parquet files. Name one table, or a folder of Parquet files."
        )
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path))


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {what}: {error}") from None


def _read(schema: pa.Schema, names: Sequence[Hashable], partition: tuple[Any, int]) -> pd.DataFrame:
    file, start = partition
    with _reading(repr(file.path)):
        table = file.to_table(schema=schema, columns=names, batch_size=2**30, use_threads=False)
    return _as_frame(table, start)


def _as_frame(table: pa.Table, start: int) -> pd.DataFrame:
    frame = table.to_pandas(
        ignore_metadata=True, split_blocks=True, types_mapper={pa.bool_(): pd.BooleanDtype()}.get
    )
    frame.index = pd.RangeIndex(start, start + len(frame))
    return pd.DataFrame({name: tidy_column(column) for name, column in frame.items()}, copy=False)


def _selected(wanted: Mapping[Hashable, pd.Series], frame: pd.DataFrame) -> pd.DataFrame:
    for name, values in wanted.items():
        frame = frame[frame[name].isin(values)]
    return frame
