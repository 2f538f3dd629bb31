"""A folder of Parquet files as one table, whose rows count from 1 as those of a single file do.

A partition is a note of which rows to read. Each task reads its own, so no data passes between workers.
"""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.fs

from undue.errors import InputError
from undue.files.containers import from_arrow, is_unnamed_index, pandas_types, register_pandas_types
from undue.files.parquet_folder import hive_columns, parquet_files
from undue.files.tables import find_column, select_rows
from undue.files.typed_formats import tidy_column
from undue.model.partitioned.table import PartitionedTable

PARTITION_ROWS = 500_000  # a larger file is split between its row groups


class _Part(NamedTuple):
    file: Any  # some of a file's row groups
    first_row: int
    constants: Mapping[str, pa.Scalar]  # the columns that its subfolders' names give


class Folder:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.notes: list[str] = []
        paths = parquet_files(Path(folder), self.notes)
        register_pandas_types()
        self._files = [_opened(path) for path in paths]
        saved = self._files[0].physical_schema
        text = [name for name, kind in pandas_types(saved).items() if kind in ("unicode", "object")]
        self._constants = hive_columns(Path(folder), paths, text)

        found: dict[str, dict[str, pa.Field]] = {}  # each column's field in each file
        for file, constants in zip(self._files, self._constants, strict=True):
            stored = file.physical_schema
            named = [
                pa.field(name, value.type) for name, value in constants.items() if name not in stored.names
            ]
            for field in (*stored, *named):
                if not is_unnamed_index(field.name):
                    found.setdefault(field.name, {})[file.path] = field
        self._faults: dict[Hashable, InputError] = {}  # raised only if the column is used
        self._schema = pa.schema(map(self._common_field, found.values()), saved.metadata)
        self.empty = _as_frame(self._schema.empty_table(), 1)

    def table(
        self, columns: Sequence[Hashable], where: Sequence[str] = (), client: Any = None
    ) -> PartitionedTable:
        """These columns, of the rows that meet each `COLUMN=VALUE`."""
        named = [find_column(self.empty, condition.partition("=")[0]) for condition in where]
        keys = list(dict.fromkeys(named))
        names = list(dict.fromkeys([*columns, *keys]))
        if faults := [self._faults[name] for name in names if name in self._faults]:
            raise faults[0]
        partitions = list(self._partitions())
        if not partitions:
            raise InputError("The files in the folder have no rows.")
        table = PartitionedTable(
            partitions, partial(_read, self._schema, names), self.empty[names], client=client
        )
        if not keys:
            return table
        distinct = pd.concat(table.each(lambda rows: rows.frame[keys].drop_duplicates()))
        selected = select_rows(distinct, where)
        return table.map(partial(_selected, {name: selected[name].drop_duplicates() for name in keys}))

    def _common_field(self, fields: Mapping[str, pa.Field]) -> pa.Field:
        """The type that holds a column's values in every file."""
        first, common = next(iter(fields.items()))
        name = common.name
        for file in self._files:
            if file.path not in fields:
                fault = f"{file.path!r} has no column {name!r}, unlike other files in its folder."
            elif len(file.physical_schema.get_all_field_indices(name)) > 1:
                fault = f"{file.path!r} has several columns called {name!r}. Rename all but one."
            elif pa.types.is_nested(fields[file.path].type):
                fault = f"Column {name!r} in {file.path!r} holds lists or the like, not single values."
            elif (wider := _holding_both(common, fields[file.path])) is not None:
                first, common = file.path if pa.types.is_null(common.type) else first, wider
                continue
            else:
                fault = (
                    f"Column {name!r} is {fields[first].type} in {first!r}, but {fields[file.path].type} in "
                    f"{file.path!r}. Save it with one type in every file."
                )
            self._faults[name] = InputError(fault)
            break
        return common.with_nullable(True)

    def _partitions(self) -> Iterator[_Part]:
        """Runs of row groups, each with the number of its first row."""
        start = 1
        for file, constants in zip(self._files, self._constants, strict=True):
            runs: list[list[Any]] = []
            for group in (group for group in file.row_groups if group.num_rows):
                if not runs or sum(each.num_rows for each in runs[-1]) + group.num_rows > PARTITION_ROWS:
                    runs.append([])
                runs[-1].append(group)
            for run in runs:
                yield _Part(file.subset(row_group_ids=[group.id for group in run]), start, constants)
                start += sum(group.num_rows for group in run)


def files_read(folder: Path) -> list[str]:
    return [path.as_posix() for path in parquet_files(folder, [])]


def _opened(path: Path) -> Any:
    with _reading(name := path.as_posix()):
        file = pyarrow.dataset.ParquetFileFormat().make_fragment(name, pyarrow.fs.LocalFileSystem())
        file.ensure_complete_metadata()
    return file


def _holding_both(one: pa.Field, other: pa.Field) -> pa.Field | None:
    if one.type == other.type:
        return one
    for pair in ((one, other), map(_plain, (one, other))):
        with suppress(pa.ArrowException):
            return pa.unify_schemas([pa.schema([field]) for field in pair], promote_options="permissive")[0]
    return None


def _plain(field: pa.Field) -> pa.Field:
    """Categories as their values and dates as times, for a column that other files store in that way."""
    if pa.types.is_dictionary(field.type):
        return pa.field(field.name, field.type.value_type)
    return field.with_type(pa.timestamp("ms")) if pa.types.is_date(field.type) else field


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path!r}: {error}") from None


def _read(schema: pa.Schema, names: Sequence[Hashable], part: _Part) -> pd.DataFrame:
    fields = [schema.field(name) for name in names]
    with _reading(part.file.path):
        stored = [name for name in names if name in part.file.physical_schema.names]
        table = part.file.to_table(columns=stored, batch_size=2**30, use_threads=False)
        columns = [
            table[name] if name in stored else pa.repeat(part.constants[str(name)], len(table))
            for name in names
        ]
        table = pa.Table.from_arrays(columns, schema=pa.schema(fields, schema.metadata)) if names else table
    return _as_frame(table, part.first_row)


def _as_frame(table: pa.Table, start: int) -> pd.DataFrame:
    frame = from_arrow(table, read_only=True)
    frame.index = pd.RangeIndex(start, start + len(frame))
    return pd.DataFrame({name: tidy_column(column) for name, column in frame.items()}, copy=False)


def _selected(wanted: Mapping[Hashable, pd.Series], frame: pd.DataFrame) -> pd.DataFrame:
    for name, values in wanted.items():
        frame = frame[frame[name].isin(values)]
    return frame
