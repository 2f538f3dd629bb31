"""The one table reader, and access to columns by name."""

import sys
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from undue.errors import InputError, unknown


def read_table(
    source: Any, *, sheet: Any = None, delimiter: Any = None, decimal: Any = None, header_row: Any = None
) -> pd.DataFrame:
    try:
        frame = (
            pd.read_parquet(source)
            if str(source).endswith(".parquet")
            else pd.read_csv(sys.stdin if source == "-" else source)
        )
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    frame.attrs["notes"] = []
    return frame


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, dict):
        return pd.DataFrame(data)
    return data.to_pandas() if hasattr(data, "to_pandas") else read_table(data)


def find_column(frame: pd.DataFrame, name: Hashable) -> Hashable:
    if name in frame.columns:
        return name
    for label in frame.columns:
        if str(label).casefold().split() == str(name).casefold().split():
            return label
    raise unknown("column", name, frame.columns)


def numeric_column(frame: pd.DataFrame, name: Hashable) -> Any:
    return frame[find_column(frame, name)].to_numpy(float, na_value=np.nan)


def typed_column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    return frame[find_column(frame, name)]


def select_rows(frame: pd.DataFrame, where: Iterable[str] | None) -> pd.DataFrame:
    for condition in where or ():
        name, _, value = condition.partition("=")
        frame = frame[typed_column(frame, name).astype(str) == value]
    return frame
