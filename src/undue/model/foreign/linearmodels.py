"""A linearmodels result as a Design. linearmodels itself is never imported."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from undue.engine.likelihood.families import family_of
from undue.errors import InputError
from undue.model.design import Design
from undue.model.diagnostics import Diagnostics
from undue.model.error_choice import Convention, Errors, Grouping
from undue.model.foreign.by_function import UnrepresentedError, offering
from undue.model.foreign.corrections import AsLinearmodels
from undue.model.foreign.refit import ONLY_EFFECTS, diagnose_with_own_errors, left_out_note, with_instruments
from undue.model.foreign.statsmodels_errors import named_after_column
from undue.model.structure import Structure

_MODELS = "PanelOLS", "PooledOLS", "IV2SLS", "AbsorbingLS"
_KINDS = {
    "HomoskedasticCovariance": "classical",
    "HeteroskedasticCovariance": "HC1",
    "ClusteredCovariance": "clustered",
}


def from_linearmodels(
    result: Any, *, focus: Any = None, method: str | None = None, cutoffs: Any = "textbook"
) -> Diagnostics:
    """Diagnose a fitted PanelOLS, PooledOLS, IV2SLS or AbsorbingLS model.

    Its effects, instruments, weights, row labels and standard errors carry over. There is one row for each
    row of the fit. A constant beside effects is absorbed with them.
    """
    with offering(lambda: _by_function(result.model)):
        _refuse_unsupported(result)
    model = result.model
    response, effects = _frame(model.dependent), _effects(model)
    endogenous = [str(name) for name in model.endog.cols] if hasattr(model, "endog") else []
    regressors = [_frame(model.exog), *([_frame(model.endog)] if endogenous else [])]
    # A part without columns has row labels of its own.
    x = pd.concat([part for part in regressors if part.shape[1]], axis=1)[result.params.index]
    places = np.flatnonzero((x.min() != x.max()) | (not effects))
    if not places.size:
        raise InputError(ONLY_EFFECTS)
    x, weights = x.iloc[:, places].rename(columns=str), _frame(model.weights).to_numpy(float)[:, 0]
    table = _table([response, x], effects)
    design = Design(
        x=np.array(x, float),
        y=np.array(response, float)[:, 0],
        family=family_of("gaussian"),
        columns=list(x),
        weights=weights.copy() if np.any(weights != 1) else None,
        index=table.index,
        response=str(response.columns[0]),
        terms=_terms(x),
        formula=getattr(model, "formula", None) or None,
        data=table,
        notes=_notes(result),
        groupings={
            name: pd.Categorical(levels).remove_unused_categories() for name, levels in effects.items()
        },
        structure=Structure(absorbed=list(effects)),
    )
    if endogenous:
        design = with_instruments(design, endogenous, _frame(model.instruments))
    covariance = np.array(result.cov, float)[np.ix_(places, places)]
    estimator = getattr(result, "_cov_estimator", None) or result._deferred_cov.__self__
    theirs = Errors(
        kind="foreign", name=type(estimator).__name__.removesuffix("Covariance"), given=covariance
    )
    ours = _errors(estimator, design, len(result.params), _drops_singletons(model)) or theirs
    coef = result.params.to_numpy(float)[places]
    return diagnose_with_own_errors(design, "linearmodels", coef, ours, theirs, focus, method, cutoffs)


def _refuse_unsupported(result: Any) -> None:
    if not type(getattr(result, "model", None)).__module__.startswith("linearmodels"):
        is_model = type(result).__module__.startswith("linearmodels") and hasattr(result, "fit")
        advice = "Call its fit() first." if is_model else "Pass what a model's fit() returns."
        raise InputError(f"{type(result).__name__} is not a fitted linearmodels result. {advice}")
    if (name := type(result.model).__name__) not in _MODELS:
        raise UnrepresentedError(f"undue cannot represent a {name} model. It takes {', '.join(_MODELS)}.")
    if name == "AbsorbingLS" and (result.model._interaction_list or result.model._absorb_inter.cont.shape[1]):
        raise UnrepresentedError(
            "undue cannot represent absorbed slopes or continuous variables, only factors."
        )


def _by_function(model: Any) -> str:
    name, formula = type(model).__name__, getattr(model, "formula", None)
    build = f"{name}.from_formula({formula!r}, t)" if formula else f"{name}(...)"
    own = "any other arguments that you gave" if formula else "your own columns of `t` in place of the dots"
    return (
        f"To diagnose it by refits, where `data` is your table, run this with {own}:\n"
        f"undue.from_function(lambda t: {build}.fit(), data)"
    )


def _frame(held: Any) -> pd.DataFrame:
    """Of a panel's data, or of those of any other model."""
    return held.dataframe if hasattr(held, "dataframe") else held.pandas


def _index_columns(index: pd.Index) -> dict[str, Any]:
    """A panel's entity and time."""
    names = zip(index.names, ("entity", "time"), strict=True) if index.nlevels == 2 else ()
    return {str(name or usual): index.get_level_values(at) for at, (name, usual) in enumerate(names)}


def _effects(model: Any) -> dict[str, Any]:
    """Each row's level in each absorbed factor."""
    if type(model).__name__ == "AbsorbingLS":
        return {str(name): levels.array for name, levels in model._absorb_inter.cat.items()}
    if type(model).__name__ != "PanelOLS":
        return {}
    both = _index_columns(model.dependent.index).items()
    effects = dict(
        pair for pair, used in zip(both, (model.entity_effects, model.time_effects), strict=True) if used
    )
    for name, codes in _frame(model._other_effect_cats).items() if model.other_effects else ():
        effects[str(name)] = codes.to_numpy(np.intp)
    return effects


def _table(parts: Sequence[pd.DataFrame], effects: Mapping[str, Any]) -> pd.DataFrame:
    """What the model keeps of the user's table, for `groups` and `explain`."""
    columns = {str(name): values.to_numpy() for part in parts for name, values in part.items()}
    return pd.DataFrame({**columns, **effects, **_index_columns(parts[0].index)}, parts[0].index, copy=True)


def _terms(x: pd.DataFrame) -> dict[str, list[int]]:
    """The dummies of a factor show in their names."""
    terms: dict[str, list[int]] = {}
    for at in np.flatnonzero(x.min() != x.max()).tolist():
        terms.setdefault(re.sub(r"\[[^]]*\]", "", x.columns[at]), []).append(at)
    return terms


def _drops_singletons(model: Any) -> bool:
    return not getattr(model, "_singletons", True)


def _notes(result: Any) -> list[str]:
    model = result.model
    if not (dropped := len(model._original_index) - result.nobs):
        return []
    return [left_out_note("linearmodels", int(dropped), _drops_singletons(model))]


def _errors(estimator: Any, design: Design, reported: int, drops_singletons: bool) -> Errors | None:
    """None for a kind that cannot be computed again. `reported` is its number of coefficients."""
    if (kind := _KINDS.get(type(estimator).__name__)) is None:
        return None
    n, debiased = len(design.y), bool(estimator._debiased)
    ways: Any = np.asarray(estimator._clusters).reshape(n, -1).T if kind == "clustered" else []
    names = ["the given clusters"] if len(ways) == 1 else ["the first clusters", "the second clusters"]
    clusters = (
        named_after_column(Grouping.of(*pair), design.data) for pair in zip(names, ways, strict=False)
    )
    correction = AsLinearmodels(
        factors=tuple(levels.codes.astype(np.intp) for levels in design.groupings.values()),
        drops_singletons=drops_singletons,
        each_way=kind == "clustered" and getattr(estimator, "_group_debias", debiased),
        debiased=debiased,
        counts_effects=round(n - n / estimator._scale) > reported * debiased,
        constant=reported > len(design.columns),
    )
    return Errors(
        kind="HC0" if kind == "HC1" and estimator._scale == 1 else kind,
        clusters=tuple(clusters),
        convention=Convention(correction=correction),
    )
