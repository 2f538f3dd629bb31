"""For a model that undue cannot represent, the line of code that diagnoses it with `from_function`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from undue.errors import InputError
from undue.model.foreign.statsmodels_model import formula_of, is_penalised, rows_left_out

_NOT_SETTINGS = ("missing", "missing_idx", "hasconst", "formula", "design_info", "model_spec")


class UnrepresentedError(InputError):
    """A sound model of another library, of a kind that undue does not fit."""


@contextmanager
def offering(advice: Callable[[], str]) -> Iterator[None]:
    """Add this advice to such a refusal."""
    try:
        yield
    except UnrepresentedError as error:
        raise UnrepresentedError(f"{error} {advice()}".strip()) from None


def for_statsmodels(result: Any) -> str:
    model = result.model
    if getattr(model, "exog", None) is None or not hasattr(model, "_get_init_kwds"):
        return "from_function diagnoses any model that you can refit."
    settings = _settings(model)
    by_row = {name: it for name, it in settings.items() if np.shape(it)[:1] == np.shape(model.endog)[:1]}
    same = [f"{name}={_code_for(name, it)}" for name, it in settings.items() if name not in by_row]
    by_row = {name: it for name, it in by_row.items() if "weights" not in name or np.any(it != 1)}
    columns = {name: _column_with(model, values) for name, values in by_row.items()}
    if formula_of(model) and hasattr(model.data, "frame") and all(columns.values()):
        given = [repr(model.formula), "data=t", *(f"{name}={column}" for name, column in columns.items())]
        build, data = "m.from_formula", "result.model.data.frame"
    else:
        given = [
            _rows(f"m.data.orig_{name}", getattr(model.data, f"orig_{name}")) for name in ("endog", "exog")
        ]
        given += [
            f"{name}=m._get_init_kwds()[{name!r}][t]"
            if name == "exposure"
            else f"{name}={_rows(f'm.{name}', it)}"
            for name, it in by_row.items()
        ]
        build, data = "type(m)", f"range({len(model.endog)})"
    call, caution = _fitting(result)
    line = f"undue.from_function(lambda t, m=result.model: {build}({', '.join(given + same)}).{call}, {data})"
    return f"To diagnose it by refits, where `result` is your fit, run this with {caution}:\n{line}"


def _settings(model: Any) -> dict[str, Any]:
    """What the model was built with, beside its rows. statsmodels' own list leaves a few out."""
    settings = model._get_init_kwds() | {name: getattr(model, name, None) for name in ("M", "distr")}
    if hasattr(model, "model2"):  # a hurdle
        for name, part in ("dist", model.model2), ("zerodist", model.model1):
            settings[name] = "negbin" if hasattr(part.model_main, "parameterization") else "poisson"
        settings["p"] = getattr(model.model2.model_main, "parameterization", None)
    if type(settings.get("cov_struct")).__name__ in ("Independence", "Exchangeable"):
        settings |= {"time": None, "update_dep": None}
    return {
        name: value for name, value in settings.items() if value is not None and name not in _NOT_SETTINGS
    }


def _code_for(name: str, value: Any) -> str:
    if isinstance(value, str | int | float):
        return repr(value)
    # A working correlation remembers its last fit, so each refit needs its own.
    return f"type(m.{name})()" if name == "cov_struct" else f"m.{name}"


def _column_with(model: Any, values: Any) -> str | None:
    """The code for the column of the user's table that holds these values."""
    frame = getattr(model.data, "frame", None)
    if isinstance(frame, pd.DataFrame) and np.ndim(values) == 1:
        rows = frame.take(np.delete(np.arange(len(frame)), rows_left_out(model)))
        for name, column in rows.items():
            if len(column) == len(values) and _same(column.to_numpy(), np.asarray(values)):
                return f"t[{name!r}]"
    return None


def _same(column: NDArray[Any], values: NDArray[Any]) -> bool:
    """An exposure has been through its logarithm."""
    if column.dtype.kind in "iuf" and values.dtype.kind == "f":
        return np.allclose(column, values, rtol=1e-14, atol=0)
    return np.array_equal(column, values)


def _rows(code: str, values: Any) -> str:
    return f"{code}.iloc[t]" if hasattr(values, "iloc") else f"{code}[t]"


def _fitting(result: Any) -> tuple[str, str]:
    """The call that fits the model, and what the user must check in it."""
    usual = "any other arguments that you gave to fit()"
    if is_penalised(result):
        return "fit_regularized(alpha=0.1)", "your own penalty in place of alpha=0.1"
    if getattr(result, "constraints", None) is not None:
        return "fit_constrained((result.constraints.coefs, result.constraints.constants))", usual
    if hasattr(result, "q"):
        return f"fit(q={result.q:g})", usual
    method = result.mle_settings.get("optimizer") if hasattr(result, "mle_settings") else None
    if method not in (None, "IRLS"):
        return f"fit(method={method!r}, maxiter=1000, disp=0)", usual
    return "fit()", usual


def for_sklearn(estimator: Any, final: Any, given: dict[str, Any]) -> str:
    """`given` holds the X, y and sample_weight that were passed."""
    if not hasattr(final, "coef_"):
        return "from_function diagnoses any numbers that your own function computes from a fit."
    weight, fresh = "sample_weight", "type(estimator)(**estimator.get_params(deep=False))"
    if estimator is not final:
        weight, fresh = f"{estimator.steps[-1][0]}__sample_weight", "estimator.__sklearn_clone__()"
    parts = {name: _rows(name, it) for name, it in given.items() if it is not None}
    parts |= {name: f"[{name}[at] for at in t]" for name, it in given.items() if isinstance(it, list | tuple)}
    arguments = [f"{weight}={code}" if name == "sample_weight" else code for name, code in parts.items()]
    rows = np.shape(given["X"])[0]
    line = f"undue.from_function(lambda t: {fresh}.fit({', '.join(arguments)}), range({rows}))"
    return f"To diagnose it by refits, with your own `estimator`, `X` and `y`, run:\n{line}"
