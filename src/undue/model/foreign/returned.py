"""What a user's function returns, as coefficients by name, and how a refit's line up with the full fit's."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from undue.engine.arrays import Bools, Floats
from undue.errors import InputError, listing

_LEVEL = re.compile(r"([^:]+)\[T\.(.*?)\](?=:|$)")  # a factor and its level, in a dummy's name


class Returned(NamedTuple):
    names: list[str]
    named: bool  # or else the names are only positions
    coef: Floats
    covariance: Floats | None
    df: float
    unscaled: Floats | None  # a covariance that is singular only where the columns are dependent


def read_returned(result: Any) -> Returned:
    values, covariance = result, None
    if isinstance(result, tuple) and len(result) == 2 and np.ndim(result[1]) == 2:
        values, covariance = result
    elif not isinstance(result, pd.Series | pd.DataFrame) and hasattr(result, "params"):
        values, covariance = _params(result), _covariance(result)
    elif hasattr(result, "steps") or hasattr(result, "coef_"):
        values = _of_estimator(result)
    given = _flat(values)
    named = given.index.dtype.kind not in "iu" or not given.index.equals(pd.RangeIndex(len(given)))
    names = [str(name) if named else f"b{name}" for name in given.index]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"The function returns several coefficients called {listing(repeated)}. Name each once."
        )
    df = np.inf
    if getattr(result, "use_t", False) is True:
        df = float(getattr(result, "df_resid_inference", None) or result.df_resid)
    unscaled: Any = getattr(result, "normalized_cov_params", None)
    return Returned(
        names=names,
        named=named,
        coef=given.to_numpy() + 0.0,  # a copy, with no -0
        covariance=None if covariance is None else _square(covariance, given.index),
        df=df,
        unscaled=np.array(unscaled, float) if np.shape(unscaled) == (len(names),) * 2 else None,
    )


def _params(result: Any) -> Any:
    """Some statsmodels results have plain arrays, and leave the names to their model."""
    params, names = result.params, getattr(getattr(result, "model", None), "exog_names", None)
    if isinstance(params, np.ndarray) and names is not None and params.shape == (len(names),):
        return pd.Series(params, names)
    return params


def _covariance(result: Any) -> Any:
    try:
        return result.cov_params() if hasattr(result, "cov_params") else getattr(result, "cov", None)
    except (ValueError, NotImplementedError, AttributeError):  # as a penalised fit says that it has none
        return None


def _of_estimator(estimator: Any) -> pd.Series | pd.DataFrame:
    """The intercept and coefficients of a scikit-learn model, alone or ending a pipeline."""
    final = estimator[-1] if hasattr(estimator, "steps") else estimator
    if not hasattr(final, "coef_"):
        raise InputError(
            f"The {type(final).__name__} that the function returns has no coef_. Return numbers."
        )
    coef, names = np.atleast_2d(final.coef_), getattr(final, "feature_names_in_", None)
    if names is None and final is not estimator:
        try:
            names = estimator[:-1].get_feature_names_out()
        except (AttributeError, ValueError):  # a step need not name its output
            names = None
    table = pd.DataFrame(coef.T, [f"x{at}" for at in range(coef.shape[1])] if names is None else names)
    if getattr(final, "fit_intercept", True) and hasattr(final, "intercept_"):
        table = pd.concat([pd.DataFrame([np.ravel(final.intercept_)], ["Intercept"]), table])
    if len(coef) > 1 and len(classes := getattr(final, "classes_", ())) == len(coef):
        table.columns = classes
    return table


def _flat(values: Any) -> pd.Series:
    """A table of coefficients, as of a multinomial model, is taken column by column."""
    if isinstance(values, pd.DataFrame):
        names = [f"{name} ({column})" for column in values.columns for name in values.index]
        values = pd.Series(values.to_numpy().ravel("F"), values.index if values.shape[1] == 1 else names)
    try:
        if values is not None and not isinstance(values, str):
            named = isinstance(values, pd.Series | Mapping)
            flat = pd.Series(values if named else np.ravel(values, "F")).astype(float)
            if len(flat):
                return flat
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"The function returned a {type(values).__name__} with no coefficients in it. Return numbers, "
        "a Series or dict of them, or a fitted result with `params` or `coef_`."
    )


def _square(covariance: Any, names: pd.Index) -> Floats:
    if isinstance(covariance, pd.DataFrame) and names.isin(covariance.index).all():
        covariance = covariance.loc[names, names]
    if np.shape(covariance) != (len(names),) * 2:
        raise InputError(
            f"The function returns {len(names)} coefficients, and a covariance of shape "
            f"{np.shape(covariance)}."
        )
    return np.array(covariance, float)


def aligned(
    refit: Returned, full: Returned, table: Callable[[], pd.DataFrame]
) -> tuple[Floats, Floats | None]:
    """The refit's coefficients and covariance in the full fit's order. `table` gives its rows."""
    if not (refit.named and full.named) and refit.names != full.names:
        raise InputError(
            f"It returned {len(refit.names)} coefficients in place of {len(full.names)}. Return them "
            "by name, as a Series, so that they can be matched."
        )
    places = pd.Index(refit.names).get_indexer(full.names)
    known = places >= 0
    if not known.all():
        known &= ~_rebased(full.names, known, table())
    if refit.unscaled is not None and full.unscaled is not None:
        known &= ~(_undetermined(refit.unscaled)[places] & ~_undetermined(full.unscaled))
    covariance = None if refit.covariance is None else refit.covariance[np.ix_(places, places)]
    return np.where(known, refit.coef[places], np.nan), covariance


def _rebased(names: Sequence[str], present: Bools, table: pd.DataFrame) -> Bools:
    """The coefficients that mean something else, since a level that had a dummy is now the baseline."""
    rebased = np.zeros(len(names), bool)
    for name in np.array(names, object)[~present]:
        if ":" in name:
            continue
        for column, values in table.items():
            # As a formula names a dummy, and as pandas' get_dummies does.
            word = re.compile(rf"(?<!\w){re.escape(str(column))}(?!\w)")
            dummies = [
                (f"{factor}[T.", level) for factor, level in _LEVEL.findall(name) if word.search(factor)
            ]
            if name.startswith(f"{column}_"):
                dummies.append((f"{column}_", name.removeprefix(f"{column}_")))
            for start, level in dummies:
                if level in set(map(str, values.unique())):
                    rebased |= _depends_on_baseline(names, start)
    return rebased


def _depends_on_baseline(names: Sequence[str], start: str) -> Bools:
    """A factor's dummies, whose names have this start, and whatever they are differences from."""
    parts = [name.split(":") for name in names]
    own = np.array([any(part.startswith(start) for part in name) for name in parts])
    bases = {":".join(part for part in parts[at] if not part.startswith(start)) for at in np.flatnonzero(own)}
    return own | np.isin(names, [*bases, "Intercept", "const"])


def _undetermined(unscaled: Floats) -> Bools:
    """The coefficients of dependent columns, among which a pseudo-inverse has shared one estimate."""
    variances = np.nan_to_num(np.diag(unscaled))
    absent = variances <= 1e-26 * variances.max()
    scale = np.sqrt(np.where(absent, np.inf, variances))
    values, axes = np.linalg.eigh(np.nan_to_num(unscaled) / np.outer(scale, scale) + np.diag(absent))
    return absent | (np.abs(axes[:, values < 1e-14 * len(values)]) > 1e-6).any(axis=1)
