"""Parquet, Stata and SPSS, whose columns come with their types."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa

from undue.errors import InputError, import_extra
from undue.files.names import tidy
from undue.files.numbers import cell_text
from undue.files.sources import decoding

MAX_PARQUET_CELLS = 1_000_000_000


def read_parquet(data: bytes) -> pd.DataFrame:
    import pyarrow.parquet

    with decoding("Parquet file"):
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
        cells = file.metadata.num_rows * file.metadata.num_columns
        if cells > MAX_PARQUET_CELLS:
            raise InputError(
                f"it unpacks to {cells:,} cells, past the limit of {MAX_PARQUET_CELLS:,}. "
                "Put it in a folder and name the folder, which is read a part at a time."
            )
        frame = file.read().to_pandas()
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    return _tidied(frame)


def read_stata(data: bytes) -> pd.DataFrame:
    with decoding("Stata file"):
        return _tidied(pd.read_stata(io.BytesIO(data)), labelled=True)


def read_spss(data: bytes) -> pd.DataFrame:
    pyreadstat = import_extra("pyreadstat", "spss")
    with decoding("SPSS file"):
        frame, _ = pyreadstat.read_sav(io.BytesIO(data), apply_value_formats=True)
    return _tidied(frame, labelled=True)


def _tidied(frame: pd.DataFrame, labelled: bool = False) -> pd.DataFrame:
    if frame.empty:
        raise InputError("it has no rows of data.")
    tidied = pd.DataFrame(
        {at: tidy_column(column, labelled) for at, (_, column) in enumerate(frame.items())}, copy=False
    )
    tidied.columns = pd.Index([tidy(name) for name in frame.columns])
    tidied.attrs = {"notes": []}
    return tidied


def tidy_column(column: pd.Series, labelled: bool = False) -> pd.Series:
    """`labelled` marks Stata's and SPSS's categories, which are value labels."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        if not labelled:
            return column
        if all(isinstance(level, str) for level in column.cat.categories):
            return column.cat.as_unordered()
        # Numbers with a few labelled codes, such as 99 for 'Refused', are numbers with stray words.
        return column.astype(object).map(cell_text, na_action="ignore")
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu" and column.dtype.itemsize < 8:
        return column.astype(np.int64)  # a square of a one-byte integer would overflow
    if pd.api.types.infer_dtype(column) == "string":
        text = column.str.strip()
        return text.mask(text == "")  # Stata and SPSS have no other missing text
    return column
