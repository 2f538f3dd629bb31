"""Dates as numbers: days from 1970, as in R, whether a table stores them as dates or as text."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from undue.engine.arrays import Floats

_CLOCK = r"([ t]\d\d?:\d\d(:\d\d(\.\d+)?)? ?(z|utc|[+-]\d\d(:?\d\d)?)?)?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR = r"(1[89]|2[01])\d\d"  # so that a code such as 1001.02.03 is no date
_YEAR_FIRST = rf"\d{{4}}-\d\d-\d\d|{_YEAR}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = rf"\d\d?[-/.]\d\d?[-/.]{_YEAR}|\d\d?/\d\d?/\d\d"
_NAMED_MONTH = rf"\d\d?[- ]?{_MONTH}[- ]?(\d\d)?\d\d|{_MONTH} \d\d?, \d{{4}}"
DATE = rf"^({_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_MONTH}){_CLOCK}$"  # in lower case


def holds_dates(column: pd.Series) -> bool:
    """Whether the column's own type is a date, a date and time, or a duration."""
    return column.dtype.kind in "mM" or (
        column.dtype == object and pd.api.types.infer_dtype(column) in ("date", "datetime", "timedelta")
    )


def days_in(column: pd.Series) -> Floats:
    if column.dtype.kind == "m" or pd.api.types.infer_dtype(column) == "timedelta":
        elapsed = pd.to_timedelta(column)
    else:
        elapsed = pd.to_datetime(column, utc=True) - pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")
    return (elapsed / pd.Timedelta(days=1).as_unit("s")).to_numpy(np.float64, na_value=np.nan)


def days_written(text: pa.Array) -> tuple[Floats, Floats]:
    """The days that each text means if 01/02/2024 has its day first, and if its month. NaN for no date."""
    year_last = pc.match_substring_regex(text, rf"^({_YEAR_LAST})\b")

    def days(dates: pa.Array, form: str) -> Floats:
        upper = pc.utf8_upper(dates).to_pandas()
        return days_in(pd.to_datetime(upper, format=form, utc=True, errors="coerce"))

    def in_order(order: str) -> Floats:
        full = pc.replace_substring_regex(text, r"^(\d\d?/\d+/)(69|[7-9]\d)\b", r"\119\2")
        full = pc.replace_substring_regex(full, r"^(\d\d?/\d+/)(\d\d)\b", r"\120\2")
        iso = pc.replace_substring_regex(full, r"^(\d+)[-/.](\d+)[-/.](\d{4})", order)
        return days(pc.if_else(year_last, iso, text), "ISO8601")

    named = pc.match_substring_regex(text, _MONTH)
    by_name = days(pc.if_else(named, text, None), "mixed")
    day_first = in_order(r"\3-\2-\1")
    month_first = in_order(r"\3-\1-\2") if pc.any(year_last).as_py() else day_first
    return np.fmax(day_first, by_name), np.fmax(month_first, by_name)
