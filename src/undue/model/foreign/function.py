"""Deletion for any model, by calling the user's own function."""

import textwrap
import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from undue.engine.arrays import Floats, Ints
from undue.engine.estimators.function import Answer, Caller, FunctionModel
from undue.engine.likelihood.families import family_of
from undue.engine.likelihood.families.gaussian import Gaussian
from undue.errors import InputError
from undue.files.tables import as_frame
from undue.model.copies import copy_of_table
from undue.model.design import Design
from undue.model.diagnostics import Diagnostics
from undue.model.error_choice import NO_ERRORS, Errors
from undue.model.focus import named_terms
from undue.model.foreign.returned import Returned, aligned, read_returned
from undue.model.foreign.statsmodels_model import formula_of, rows_left_out, terms_of
from undue.model.ids import id_columns, labelled
from undue.notes import detail, warning

NO_COVARIANCE = detail(
    "The function returns no covariance, so there are no standard errors, Cook's distances or tests. "
    "dfbeta has each row's change in each coefficient."
)
NOT_REPEATABLE = warning(
    "Two calls of the function on the same rows gave different coefficients, so part of each change is "
    "chance. Fix its random seed."
)


class _Unknown(Gaussian):
    """Stands for a family that only the function knows. It puts no bounds on the response."""


_Unknown.name = "function"  # set here, so that `family=` does not offer it


def from_function(
    fit: Callable[[Any], Any],
    data: Any,
    *,
    ids: Any = None,
    focus: Any = None,
    cutoffs: Any = "textbook",
    scheduler: Any = None,
    workers: int | None = None,
) -> Diagnostics:
    """Diagnose any model by fitting it again without each row or, through `groups`, without each group.

    `fit(table)` returns coefficients (numbers, a Series or a dict), a pair of them and their covariance, a
    result with `params` and `cov_params()`, or a scikit-learn model with `coef_`. Each call gets its own copy
    of the rows, of the same kind as `data`: a pandas, polars or Arrow table, or an array such as `range(n)`.

    The refits run when a measure is first asked for, in `workers` processes (by default one per core) or on
    the Dask cluster at `scheduler`. One that raises has the status `refit_failed`.
    """
    if not callable(fit):
        raise InputError(
            f"The function comes first, as in lambda t: fit_my_model(t). Got a {type(fit).__name__}."
        )
    if workers is not None and (scheduler is not None or not isinstance(workers, Integral) or workers < 1):
        raise InputError(
            f"`workers` is {workers!r}. Give a number of processes, 1 or more, or else a scheduler."
        )
    rows = _rows_of(data)
    table, every = rows.table, np.arange(len(rows.table))
    if len(table) < 2:
        raise InputError(f"The table has {len(table)} rows. Deleting one needs at least two.")
    names = id_columns(table, ids)
    try:
        result = fit(rows.take(every))
    except Exception as error:
        raise InputError(f"The function fails on the whole table, with {_described(error)}") from error
    full = read_returned(result)
    if not np.isfinite(full.coef).any():
        raise InputError("The function returns no finite coefficient for the whole table.")
    model: Any = getattr(result, "model", None)
    frame, (response, y) = labelled(table, names), _response(model, table)
    refitter = _Refitter(fit, rows, full)
    notes = [NO_COVARIANCE] if full.covariance is None else []
    if not np.allclose(refitter(every[:0]).coef, full.coef, rtol=1e-9, atol=1e-12, equal_nan=True):
        notes.append(NOT_REPEATABLE)
    design = Design(
        x=np.broadcast_to(1.0, (len(table), len(full.names))),
        y=y,
        family=_Unknown(family_of("gaussian").link),
        columns=full.names,
        index=frame.index,
        ids=table[names] if names else None,
        response=response,
        terms=terms_of(model) if response and list(model.exog_names) == full.names else None,
        formula=formula_of(model),
        data=frame,
        notes=notes,
        errors=NO_ERRORS if full.covariance is None else Errors(name=_errors_name(result)),
        focus=focus,
    )
    if focus is not None:
        named_terms(design, focus)
    answer = Answer(full.coef, full.covariance, full.df)
    fitted = FunctionModel(Caller(refitter, scheduler, workers), answer, ~np.isnan(y), every[:0])
    return Diagnostics(design, cutoffs=cutoffs, fit=fitted)


@dataclass(frozen=True)
class _Rows:
    table: pd.DataFrame
    native: Any = None  # the rows as the user has them, where that is not as a pandas table

    def take(self, kept: Ints) -> Any:
        """A copy, which the function may alter as it likes."""
        if self.native is None:
            return self.table.take(kept) if len(kept) < len(self.table) else copy_of_table(self.table)
        if isinstance(self.native, np.ndarray) or not hasattr(self.native, "take"):
            return self.native[kept]
        return deepcopy(self.native.take(kept))


def _rows_of(data: Any) -> _Rows:
    if hasattr(data, "to_delayed"):
        raise InputError("from_function needs a table in memory, not a Dask table. Give data.compute().")
    if isinstance(data, range | list | np.ndarray) and np.ndim(data) and np.asarray(data).dtype != object:
        array = np.array(data)
        return _Rows(pd.DataFrame(index=pd.RangeIndex(len(array))), array)
    if isinstance(data, pd.Series):
        return _Rows(copy_of_table(data.to_frame()), data.copy())
    table = copy_of_table(data if isinstance(data, pd.DataFrame) else as_frame(data))
    is_native = hasattr(data, "schema") and hasattr(data, "shape") and not isinstance(data, pd.DataFrame)
    return _Rows(table, deepcopy(data) if is_native else None)


@dataclass(frozen=True)
class _Refitter:
    fit: Callable[[Any], Any]
    rows: _Rows
    full: Returned

    def __call__(self, dropped: Ints) -> Answer:
        kept = np.delete(np.arange(len(self.rows.table)), dropped)
        with warnings.catch_warnings(record=True) as caught, np.errstate(all="warn", under="ignore"):
            warnings.simplefilter("default")
            for harmless in DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning:
                warnings.simplefilter("ignore", harmless)
            try:
                refit = read_returned(self.fit(self.rows.take(kept)))
                coef, covariance = aligned(refit, self.full, lambda: self.rows.table.take(kept))
                if np.isnan(coef).all():
                    raise InputError("It returned no coefficient of the full fit.")
            except Exception as error:
                return Answer(np.full(len(self.full.coef), np.nan), error=_described(error))
        return Answer(coef, covariance, refit.df, warning=_described(caught[0].message) if caught else "")


def _errors_name(result: Any) -> str:
    """Some robust fits, such as a quantile regression's, call themselves "nonrobust" too."""
    kind = getattr(result, "cov_type", "nonrobust")
    return "as the function returns them" if kind == "nonrobust" else f"{kind}, as the function returns them"


def _described(raised: object) -> str:
    return f"{type(raised).__name__}: {textwrap.shorten(str(raised), 300)}".removesuffix(": ")


def _response(model: Any, table: pd.DataFrame) -> tuple[str, Floats]:
    """The response's name and values, with NaN where a row was left out, if a statsmodels model shows them.

    Otherwise it has no name, and every row counts as fitted.
    """
    held, y = getattr(model, "data", None), np.zeros(len(table))
    endog, labels = getattr(model, "endog", None), getattr(held, "row_labels", None)
    dropped = rows_left_out(model)
    if getattr(endog, "ndim", 0) != 1 or labels is None or len(labels) + len(dropped) != len(table):
        return "", y
    if not table.index.delete(dropped).equals(labels) or not isinstance(model.endog_names, str):
        return "", y
    y[dropped] = np.nan
    y[~np.isnan(y)] = endog
    return model.endog_names, y
