"""Parquet, Stata and SPSS, whose columns come with their types."""

import io
import re
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from undue.errors import InputError, import_extra
from undue.files.containers import (
    counted_index,
    frame_of,
    from_arrow,
    is_unnamed_index,
    register_pandas_types,
)
from undue.files.labels import Labels, apply_labels
from undue.files.names import tidy
from undue.files.numbers import whole_if_exact
from undue.files.sources import decoding
from undue.files.text import as_utf8, encoding_note

MAX_PARQUET_CELLS = 1_000_000_000
_STATA_IN_UTF8 = rb"<stata_dta><header><release>(?!117)"  # since Stata 14
_DURATION = re.compile("[DM]?TIME")  # SPSS's formats


def read_parquet(data: bytes) -> pd.DataFrame:
    import pyarrow.parquet

    register_pandas_types()
    with decoding("Parquet file"):
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
        cells = file.metadata.num_rows * file.metadata.num_columns
        if cells > MAX_PARQUET_CELLS:
            raise InputError(
                f"it unpacks to {cells:,} cells, past the limit of {MAX_PARQUET_CELLS:,}. "
                "Put it in a folder and name the folder, which is read a part at a time."
            )
        table = file.read()
        frame = from_arrow(table.drop_columns(list(filter(is_unnamed_index, table.column_names))))
    for name, counts in counted_index(table.schema).items():
        if len(counts) == len(frame):
            frame.insert(0, name, counts, allow_duplicates=True)
    return _tidied(frame, [])


def read_stata(data: bytes, encoding: str | None) -> pd.DataFrame:
    """Every missing value, from . to .z, is missing, whatever its label."""
    with decoding("Stata file"), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        reader: Any = pd.read_stata(io.BytesIO(data), convert_categoricals=False, iterator=True)
        with reader:
            frame, sets = reader.read(), reader.value_labels()
        # pandas has no public record of each column's set of labels, or of its display format.
        labels = {name: sets[key] for name, key in zip(frame, reader._lbllist, strict=True) if key in sets}
        for name, form in zip(frame.columns, reader._fmtlist, strict=True):
            if form.startswith("%ty"):
                frame[name] = frame[name].dt.year  # a year is a number, as in any other file
        notes: list[str] = []
        if not re.match(_STATA_IN_UTF8, data):
            frame, labels = _decoded_again(frame, labels, encoding, notes)
        elif any(warning.category is UnicodeWarning for warning in warned):
            notes.append("Some of the file's text is not UTF-8, and was read as Latin-1.")
    return _labelled(frame, labels, notes)


def read_spss(data: bytes, encoding: str | None) -> pd.DataFrame:
    """A value that the file declares as user-missing is missing, whatever its label."""
    pyreadstat = import_extra("pyreadstat", "spss")
    with decoding("SPSS file"):
        frame, about = pyreadstat.read_sav(io.BytesIO(data), encoding=encoding)
        # pyreadstat would give a duration as a time of day, which starts again after 24 hours.
        if spans := [
            name for name, form in about.original_variable_types.items() if _DURATION.match(form or "")
        ]:
            seconds, _ = pyreadstat.read_sav(
                io.BytesIO(data), encoding=encoding, usecols=spans, disable_datetime_conversion=True
            )
            frame[spans] = seconds[spans].apply(pd.to_timedelta, unit="s")
    used = encoding or about.file_encoding or "utf-8"
    notes = [] if used.lower() == "utf-8" else [encoding_note(used, assumed=False)]
    return _labelled(frame, about.variable_value_labels, notes)


def tidy_column(column: pd.Series) -> pd.Series:
    if _is_text(column):
        text = column.str.strip()
        return text.mask(text == "")  # Stata and SPSS have no other missing text
    return column


def _is_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) == "string"


def _tidied(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    if frame.empty:
        raise InputError("it has no rows of data.")
    tidied = frame_of([tidy(name) for name in frame], (tidy_column(column) for _, column in frame.items()))
    tidied.attrs = {"notes": notes}
    return tidied


def _labelled(frame: pd.DataFrame, labels: Mapping[Hashable, Labels], notes: list[str]) -> pd.DataFrame:
    """These formats keep whole numbers in floats or in single bytes. Both become integers, as from a CSV."""
    for name, column in frame.items():
        if column.dtype.kind in "iuf":
            frame[name] = whole_if_exact(column.to_numpy(np.float64))
    frame = _tidied(frame, notes)
    apply_labels(frame, {tidy(name): given for name, given in labels.items()})
    return frame


def _decoded_again(
    frame: pd.DataFrame, labels: Mapping[Hashable, Labels], encoding: str | None, notes: list[str]
) -> tuple[pd.DataFrame, dict[Hashable, Labels]]:
    """An older Stata file states no encoding, and pandas gives its bytes as Latin-1."""
    text = [name for name, column in frame.items() if _is_text(column)]
    found = [*frame.columns, *(label for given in labels.values() for label in given.values())]
    found += [cell for name in text for cell in frame[name].dropna().unique()]
    accented = list(dict.fromkeys(cell for cell in found if not cell.isascii()))
    if not accented:
        return frame, dict(labels)
    decoded = as_utf8(memoryview("\0".join(accented).encode("latin-1")), encoding, notes)
    spelling = dict(zip(accented, str(decoded, "utf-8").split("\0"), strict=True))

    def respelt(cell: Any) -> Any:
        return spelling.get(cell, cell)

    for name in text:
        frame[name] = frame[name].map(respelt)
    return frame.rename(columns=respelt), {
        respelt(name): {code: respelt(label) for code, label in given.items()}
        for name, given in labels.items()
    }
