"""Diagnose a regression given as arrays."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from undue.engine.arrays import Floats
from undue.engine.families import family_of
from undue.errors import InputError, counted
from undue.model.cutoffs import Cutoffs
from undue.model.design import Design
from undue.model.diagnostics import Diagnostics

if TYPE_CHECKING:
    import pandas as pd

LARGEST_COPY = 4_000_000  # entries of X


def from_arrays(
    X: Any,
    y: Any,
    family: str = "gaussian",
    *,
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    trials: Any = None,
    k: float | None = None,
    by: Any = None,
    method: str = "exact",
    cutoffs: Cutoffs = "textbook",
) -> Diagnostics:
    """Diagnose the regression of y on the columns of X, as given: no intercept is added.

    The other arrays have one entry per row, matched by position, and NaN marks a row as missing. `by` holds
    group labels, for one model per group. A data frame's column names and index are kept.
    """
    x = _numbers(X.toarray() if hasattr(X, "toarray") else X, "X")
    x = x[:, None] if x.ndim == 1 else x
    if x.ndim != 2:
        raise InputError(
            f"X has {counted(x.ndim, 'dimension')}. It needs a row per observation and a column per term."
        )
    borrowed = x.size > LARGEST_COPY
    if not (borrowed and x.flags.forc):
        x, borrowed = x.copy("K"), False
    index = _index(X, y)
    weights, offset, exposure, trials = (
        None if values is None else _vector(values, name, len(x))
        for name, values in (
            ("weights", weights),
            ("offset", offset),
            ("exposure", exposure),
            ("trials", trials),
        )
    )
    design = Design(
        x,
        _vector(y, "y", len(x)),
        family_of(family, link),
        _column_names(X, x.shape[1]),
        weights,
        offset,
        exposure,
        trials,
        k,
        None if by is None else _groups(by, len(x)),
        index,
        response=str(getattr(y, "name", None) or "y"),
        borrowed=borrowed,
    )
    return Diagnostics(design, method, cutoffs)


def _numbers(values: Any, name: str) -> Floats:
    try:
        if hasattr(values, "iloc"):
            return values.to_numpy(np.float64, na_value=np.nan)
        if hasattr(values, "filled"):
            return np.ma.filled(values.astype(np.float64), np.nan)
        array = np.asarray(values)
        if array.dtype.kind in "cMm":
            raise TypeError(f"its type is {array.dtype}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must hold numbers only: {error}. For factors, use diagnose with a formula."
        ) from None


def _vector(values: Any, name: str, rows: int) -> Floats:
    vector = _numbers(values, name)
    if vector.ndim == 0 and name != "y":
        return np.full(rows, vector)
    if vector.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"{name} has shape {vector.shape}, and X has {counted(rows, 'row')}. Give one value per row."
        )
    return vector.flatten()


def _index(*tables: Any) -> pd.Index | None:
    indexes = [table.index for table in tables if hasattr(table, "iloc")]
    if len(indexes) == 2 and len(indexes[0]) == len(indexes[1]) and not indexes[0].equals(indexes[1]):
        raise InputError(
            "X and y have different row labels. Align them, or pass y.to_numpy() to match by position."
        )
    return indexes[0] if indexes else None


def _column_names(table: Any, count: int) -> list[str]:
    names = getattr(table, "column_names", getattr(table, "columns", None))
    if names is None:
        return [f"x{j}" for j in range(count)]
    uses = Counter(map(str, names))
    return [str(name) if uses[str(name)] == 1 else f"{name}.{j}" for j, name in enumerate(names)]


def _groups(by: Any, rows: int) -> pd.DataFrame:
    import pandas as pd

    if np.ndim(by) not in (1, 2) or len(by) != rows:
        raise InputError(f"by must hold a group label for each of the {counted(rows, 'row')} of X.")
    if np.ndim(by) == 2:
        return pd.DataFrame(by, copy=True)
    return pd.Series(by, copy=True).to_frame(getattr(by, "name", None) or "group")
