"""The one table reader, and access to columns by name."""

import os
import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from undue.engine.arrays import Bools, Floats
from undue.errors import InputError, listing, unknown
from undue.files.containers import as_list, from_container
from undue.files.dates import days_in, holds_dates
from undue.files.delimited import DELIMITERS, read_delimited
from undue.files.dhis2_json import read_json
from undue.files.grid import to_frame
from undue.files.labels import codes_behind
from undue.files.names import fold
from undue.files.numbers import (
    Spellings,
    as_text,
    cell_text,
    is_mixed,
    is_number_column,
    looks_numeric,
    read_numbers,
)
from undue.files.sources import Location, is_workbook, read_bytes, reading, unpacked
from undue.files.text import as_utf8, known_encoding
from undue.files.typed_formats import read_parquet, read_spss, read_stata

_PARQUET = rb"PAR1\x15"
_LABELLED = {rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01": read_stata, rb"\$FL[23]": read_spss}
_NOT_TABLES = {
    rb"%PDF": "it is a PDF. Download the table as CSV or Excel.",
    rb"\x89PNG|\xff\xd8\xff": "it is a picture. Download the table as CSV or Excel.",
    rb"CDF[\x01\x02\x05]|\x89HDF|GRIB\0": "it is gridded data. Give it to `undue screen` with --era5.",
    rb"RD[XA][23]\n|X\n\0\0": "it is in R's own format. Save the table with write.csv.",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table|head|meta)": (
        "it is a web page or XML, such as a login page. Download the table as CSV, Excel or JSON."
    ),
}


def read_table(
    source: Location,
    *,
    sheet: str | int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table from a file, or from standard input for "-". The content decides the format.

    The index counts data rows from 1, and `attrs["notes"]` says what was assumed or left out. A column of
    numbers with a stray word stays text here, and raises an error only if it is used. Without `encoding`,
    text may be UTF-8, UTF-16 with a byte-order mark, or Windows-1252.
    """
    delimiter = None if delimiter is None else DELIMITERS[_choice("delimiter", delimiter, DELIMITERS)]
    decimal = None if decimal is None else _choice("decimal mark", decimal, {"point": ".", "comma": ","})
    if header_row is not None and header_row < 1:
        raise InputError(f"--header-row is {header_row}, but lines count from 1.")
    encoding = None if encoding is None else known_encoding(encoding)
    data = read_bytes(source)
    notes: list[str] = []
    with reading(source):
        data = unpacked(data)
        for magic, problem in _NOT_TABLES.items():
            if re.match(magic, data):
                raise InputError(problem)
        if is_workbook(data):
            from undue.files.workbooks import read_workbook

            frame = to_frame(read_workbook(data, sheet, header_row), decimal)
        elif sheet is not None:
            raise InputError("it is not a workbook, so it has no sheets. Leave out --sheet.")
        elif re.match(_PARQUET, data):
            frame = read_parquet(bytes(data))
        elif reader := next((reader for magic, reader in _LABELLED.items() if re.match(magic, data)), None):
            frame = reader(bytes(data), encoding)
        elif re.match(rb'\s*(\{\s*["}]|\[\s*[{\[\]])', data := as_utf8(data, encoding, notes)):
            frame = to_frame(read_json(bytes(data)), "point")
        else:
            frame = to_frame(read_delimited(data, delimiter, header_row), decimal)
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    frame.attrs["notes"] = notes + frame.attrs["notes"]
    return frame


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas table from a pandas, polars or Arrow table, a mapping of columns, or a path."""
    return read_table(data) if isinstance(data, str | os.PathLike) else from_container(data)


def find_column(frame: pd.DataFrame, name: Hashable) -> Hashable:
    """The label of the column that `name` means, whatever its letter case and spacing."""
    labels = frame.columns.tolist()
    matches = [label for label in labels if label == name] or [
        label for label in labels if fold(label) == fold(name)
    ]
    if not matches:
        raise unknown("column", name, labels)
    if len(matches) > 1:
        places = listing(at for at, label in enumerate(labels, 1) if label in matches)
        raise InputError(
            f"{len(matches)} columns are called {name!r} (columns {places}). Rename all but one."
        )
    return matches[0]


def optional_column(frame: pd.DataFrame, name: Hashable) -> Hashable | None:
    return find_column(frame, name) if fold(name) in map(fold, frame.columns) else None


def numeric_column(frame: pd.DataFrame, name: Hashable) -> Floats:
    """A column as floats, NaN where it is missing. A stray word is an error that names its row.

    Dates count days from 1970, as in R.
    """
    return numeric_values(frame[find_column(frame, name)])


def numeric_values(column: pd.Series) -> Floats:
    if codes := codes_behind(column):
        return column.map(codes).to_numpy(np.float64, na_value=np.nan)
    return days_in(column) if holds_dates(column) else numbers_in(column, dates=True)


def numbers_in(column: pd.Series, dates: bool = False) -> Floats:
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind in "mMc":
        raise InputError(f"Column {column.name!r} should hold numbers, but holds {column.dtype} values.")
    # In a report, labels that are all numbers are the counts themselves, which Stata's `encode` has numbered.
    if not all(map(looks_numeric, codes_behind(column))):
        return numeric_values(column)
    if pd.api.types.infer_dtype(column) == "boolean":
        return column.astype("boolean").to_numpy(np.float64, na_value=np.nan)
    return read_numbers(column, column.attrs.get("unread", {}).get(column.name), dates)


def is_date_column(column: pd.Series) -> bool:
    """Whether the column holds dates, stored as such or written as text."""
    if holds_dates(column):
        return True
    if column.dtype.kind not in "OU" or isinstance(column.dtype, pd.CategoricalDtype) or is_mixed(column):
        return False
    counts = column.value_counts()
    return Spellings(as_text(counts.index)).mostly_dates(counts.to_numpy(np.int64))


def typed_column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """A column as a formula should see it: numbers or categories, and never numbers taken for categories."""
    column = frame[find_column(frame, name)]
    if holds_dates(column):
        return pd.Series(days_in(column), index=column.index, name=column.name)
    if column.dtype.kind not in "OU" or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if column.name not in frame.attrs.get("unread", {}):
        if is_mixed(column):
            column = column.map(lambda cell: cell if np.isscalar(cell) else str(cell), na_action="ignore")
        counts = column.value_counts()
        if not is_number_column(counts.index, counts):
            return column
    try:
        return pd.Series(numeric_column(frame, name), index=column.index, name=column.name)
    except InputError as error:
        term = column.name if str(column.name).isidentifier() else f"`{column.name}`"
        raise InputError(f"{error} If the column holds categories, write C({term}).") from None


def conditions_of(where: Any) -> list[str]:
    """As `COLUMN=VALUE`, from one or several such texts, or a dict of each column's value or values."""
    if isinstance(where, Mapping):
        if empty := [name for name, values in where.items() if not as_list(values)]:
            raise InputError(f"`where` gives no value for {empty[0]!r}.")
        return [f"{name}={value}" for name, values in where.items() for value in as_list(values)]
    conditions = as_list(where)
    if not all(isinstance(condition, str) for condition in conditions):
        raise InputError(
            '`where` takes text such as "region=North", or a dict such as {"region": "North"}. '
            "For any other condition, select the table's rows first."
        )
    return conditions


def values_by_column(frame: pd.DataFrame, where: Any) -> dict[Any, list[str]]:
    wanted: dict[Any, list[str]] = {}
    for condition in conditions_of(where):
        name, equals, value = condition.partition("=")
        if not equals or name.endswith(("!", "<", ">")) or value.startswith("="):
            raise InputError(f"--where takes COLUMN=VALUE, such as region=North, and not {condition!r}.")
        wanted.setdefault(find_column(frame, name), []).append(value)
    return wanted


def select_rows(frame: pd.DataFrame, where: Any) -> pd.DataFrame:
    """The rows that meet each `COLUMN=VALUE`. Values given for the same column are alternatives."""
    if not (wanted := values_by_column(frame, where)):
        return frame
    meeting = [np.any([_rows_with(frame[name], it) for it in own], axis=0) for name, own in wanted.items()]
    selected = frame[np.logical_and.reduce(meeting)]
    if selected.empty:
        raise InputError(f"No row meets all of the --where conditions on {listing(map(repr, wanted))}.")
    return selected


def _rows_with(column: pd.Series, value: str) -> Bools:
    codes, distinct = pd.factorize(column)
    texts = [
        str(item).removesuffix(".0") if isinstance(item, float) else cell_text(item) for item in distinct
    ]
    texts.append("")  # a missing value's code is -1
    matches = [text == value for text in texts]
    if not any(matches):
        matches = [fold(text) == fold(value) for text in texts]
    if not any(matches) and column.dtype.kind in "biuf":
        matches = [*(distinct == pd.to_numeric(value, errors="coerce")), False]
    if not (rows := np.array(matches, dtype=bool)[codes]).any():
        raise unknown(f"row whose {column.name!r} is", value, texts[:-1])
    return rows


def _choice(kind: str, given: str, choices: Mapping[str, str]) -> str:
    """The name of an option's value, given by name or as the character itself."""
    for name, character in choices.items():
        if given.lower().replace("\\t", "\t") in (name, character):
            return name
    raise unknown(kind, given, choices)
