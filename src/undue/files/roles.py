"""A column's values, checked for the part that it plays in the reports."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from undue.errors import InputError
from undue.files.containers import by_value
from undue.files.labels import codes_behind
from undue.files.names import fold, tidy, unaccented
from undue.files.numbers import MISSING, cell_text, first_cell
from undue.files.tables import numbers_in

_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x", "sim", "oui", "poor", "bad", "problem"), 1.0),
    **dict.fromkeys(("0", "false", "no", "n", "nao", "non", "good", "ok"), 0.0),
    **dict.fromkeys(MISSING, np.nan),
}
_DEGREES = {"lon": ("longitude", -180, 360), "lat": ("latitude", -90, 90)}


def role_values(role: str, column: pd.Series) -> Any:
    """Text for an ID or a region, 1 or 0 for a quality flag and floats for the rest, with NaN for a blank."""
    if role == "unit_id":
        return column.to_numpy(object, na_value=np.nan)
    if role == "region":
        first: dict[str, str] = {}  # the spelling that stands for the others

        def region(value: object) -> object:
            return first.setdefault(fold(cell_text(value)), tidy(cell_text(value))) or np.nan

        return by_value(column, region, np.nan, object)
    if role == "quality":
        flags = by_value(column, partial(_flag, codes_behind(column)), np.nan, float)
        _refuse(column, flags < 0, "is not a quality flag. Write 1 or yes for a known problem, else 0 or no")
        return flags
    values = numbers_in(column)
    if role in _DEGREES:
        name, least, most = _DEGREES[role]
        _refuse(column, (values < least) | (values > most), f"is not a {name}. Give decimal degrees")
    return values


def _flag(codes: dict[str, float], value: Any) -> float:
    """-1 for what is no flag. A label such as 'None' is a value, and its code says which."""
    given = codes.get(value, value) if fold(value) in MISSING else value
    return _FLAGS.get(unaccented(cell_text(given)), -1.0)


def _refuse(column: pd.Series, bad: np.ndarray, problem: str) -> None:
    if bad.any():
        raise InputError(f"Column {column.name!r}: {first_cell(column, bad)} {problem}.")
