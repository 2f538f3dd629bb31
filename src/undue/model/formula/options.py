"""The options that stand beside a formula, each given as a column, an expression or an array."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from undue.errors import InputError
from undue.files.containers import as_column
from undue.files.tables import find_column, numeric_column, optional_column
from undue.model.alignment import aligned, in_memory
from undue.model.copies import PICKLED, copy_of_table
from undue.model.formula.expressions import Column, Given, Variable
from undue.model.formula.terms import Formula, read_formula
from undue.model.formula.variables import read_expression

SECOND_PARTS = ("zero", "hurdle")  # options that are a right-hand side


def read_model(
    text: str, frame: pd.DataFrame, options: Mapping[str, Any], reserved: Iterable[Hashable] = ()
) -> tuple[Formula, dict[str, Variable]]:
    """The formula and the options that are set. A column that an option uses is no part of `.`."""
    given = {name: value for name, value in options.items() if value is not None}
    parts = {name: _read_side(name, given.pop(name)) for name in SECOND_PARTS if name in given}
    read = {name: _read_option(name, value, frame) for name, value in given.items()}
    reserved = {*reserved, *(column for variable in read.values() for column in variable.columns)}
    return read_formula(text, frame, reserved, parts), read


def _read_side(option: str, value: Any) -> str:
    if not isinstance(value, str | int) or isinstance(value, bool) or not str(value).strip():
        raise InputError(
            f'`{option}` takes predictors as text, such as "rain + C(district)", or "1" for a constant. '
            f"Got {value if isinstance(value, str | bool) else type(value).__name__!r}."
        )
    return str(value).strip()


def _read_option(option: str, value: Any, frame: pd.DataFrame) -> Variable:
    if not isinstance(value, str):
        if not is_list_like(value):
            value = np.full(len(frame), value)
        column = _aligned(option, value, frame).to_frame(option)
        return Variable(Given(numeric_column(column, option)), option)
    try:
        return Variable(Column(label := find_column(frame, value)), str(label))
    except InputError as not_a_column:
        try:
            return read_expression(value, frame)
        except InputError as error:
            raise InputError(f"In `{option}`: {error if '(' in value else not_a_column}") from None


def read_by(by: Any, frame: pd.DataFrame, option: str = "by") -> pd.DataFrame | None:
    """The columns whose distinct rows make the groups."""
    if by is None or (isinstance(by, list | tuple) and not by):
        return None
    if isinstance(by := in_memory(by), pd.DataFrame):
        keys = [_aligned(option, column, frame) for _, column in by.items()]
    elif isinstance(by, list | tuple) and len(by) != len(frame):
        keys = [_key(option, item, frame) for item in by]
    else:
        keys = [_key(option, by, frame)]
    columns: dict[Hashable, Any] = {}
    unnamed = "group" if option == "by" else option
    for at, key in enumerate(keys):
        columns[f"{unnamed}{at or ''}" if key.name is None or key.name in columns else key.name] = key.array
    return copy_of_table(pd.DataFrame(columns, copy=False))


def _key(option: str, given: Any, frame: pd.DataFrame) -> pd.Series:
    if is_list_like(given):
        return _aligned(option, given, frame)
    if frame.attrs.get(PICKLED) and optional_column(frame, given) is None:
        raise InputError(
            f"This result was pickled, so it holds only the columns of its model, and {given!r} is not one. "
            f"Give `{option}` the column itself, or diagnose the table again."
        )
    return frame[find_column(frame, given)]


def _aligned(option: str, values: Any, frame: pd.DataFrame) -> pd.Series:
    """A Series is matched by its labels, and anything else by position."""
    values = in_memory(values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if not isinstance(values, pd.Series):
        array = (
            values
            if np.ma.isMaskedArray(values)
            else np.asarray(values, object if isinstance(values, list | tuple) else None)
        )
        if array.shape not in ((array.size,), (array.size, 1)):
            raise InputError(
                f"`{option}` needs a column's name or one value per row, not shape {array.shape}."
            )
        values = as_column(values if array.ndim == 1 else array.ravel()).infer_objects()
    else:
        values = aligned(f"`{option}`", values, frame.index)
    if len(values) != len(frame):
        raise InputError(f"`{option}` has {len(values):,} values, and the table has {len(frame):,} rows.")
    return values.set_axis(frame.index)
