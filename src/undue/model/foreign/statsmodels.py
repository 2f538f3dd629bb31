"""A statsmodels result as a Design. statsmodels itself is never imported."""

from typing import Any

import numpy as np
import pandas as pd

from undue.engine.likelihood.families import Family, family_of
from undue.errors import InputError, unknown
from undue.model.design import Design
from undue.model.diagnostics import Diagnostics
from undue.model.foreign import two_part
from undue.model.foreign.by_function import UnrepresentedError, for_statsmodels, offering
from undue.model.foreign.mixedlm import with_random_effects
from undue.model.foreign.phreg import with_survival
from undue.model.foreign.refit import (
    FREQUENCY_WEIGHTS,
    diagnose_again,
    left_out_note,
    rates_as_counts,
    unconverged,
    with_errors_checked,
)
from undue.model.foreign.statsmodels_errors import as_given, errors_of
from undue.model.foreign.statsmodels_model import formula_of, is_penalised, rows_left_out, terms_of
from undue.model.question import with_question

_MODELS = {
    "OLS": ("gaussian", None),
    "WLS": ("gaussian", None),
    "Logit": ("binomial", "logit"),
    "Probit": ("binomial", "probit"),
    "Poisson": ("poisson", None),
    "NegativeBinomial": ("negbin", None),
    "NegativeBinomialP": ("negbin", None),
    "MixedLM": ("gaussian", None),
    "PHReg": ("cox", None),
}
_GLM_FAMILIES = {
    "Gaussian": "gaussian",
    "Poisson": "poisson",
    "Binomial": "binomial",
    "Gamma": "gamma",
    "NegativeBinomial": "negbin",
}
_POWER_LINKS = {1.0: "identity", 0.5: "sqrt", -1.0: "inverse"}


def from_statsmodels(
    result: Any, *, focus: Any = None, method: str | None = None, cutoffs: Any = "textbook"
) -> Diagnostics:
    """Diagnose a fitted OLS, WLS, GLM, Logit, Probit, Poisson, NegativeBinomial, MixedLM or PHReg model.

    Zero-inflated and hurdle fits are taken too.

    Its weights, offset, exposure, row labels and standard errors carry over.
    There is one row for each row of the fit.
    """
    with offering(lambda: for_statsmodels(result)):
        _refuse_unsupported(result)
        family, k = _family(result)
    model, notes = result.model, list[str]()
    x = np.array(model.exog, float)  # a copy: statsmodels shares the caller's arrays
    if dropped := len(rows_left_out(model)):
        notes.append(left_out_note("statsmodels", dropped))
    y, trials = np.array(model.endog, float), None
    if np.any(getattr(model, "n_trials", 1) != 1):
        trials = np.array(model.n_trials, float)
        y = np.where(trials > 0, np.asarray(model.data.orig_endog, float)[:, 0], 0.0)
        if family.free_dispersion and not _is_scale(result, model.n_trials):
            notes.append(
                f"statsmodels' scale of {float(result.scale):.3g} ignores the trials. The dispersion here "
                "is Pearson's chi-squared over its degrees of freedom, as in R, so standard errors differ."
            )
    # statsmodels keeps the exposure as its logarithm.
    given = [getattr(model, name, None) for name in ("offset", "exposure")]
    shifts = [np.broadcast_to(np.asarray(shift, float), len(y)) for shift in given if shift is not None]
    index, data = _rows(model)
    design = Design(
        x=x,
        y=y,
        family=family,
        columns=[str(name) for name in model.exog_names[: x.shape[1]]],
        weights=_weights(model, family, notes),
        offset=np.sum(shifts, axis=0) if shifts else None,
        trials=trials,
        k=k,
        index=index,
        response=str(model.endog_names if isinstance(model.endog_names, str) else model.endog_names[0]),
        terms=terms_of(model),
        formula=formula_of(model),
        data=data,
        notes=notes,
    )
    if family.name == "cox":
        design = with_survival(design, model)
    if type(model).__name__ == "MixedLM":
        design = with_random_effects(design, result)
    if hasattr(model, "var_weights"):
        copies = np.array(model.freq_weights, float) if np.any(model.freq_weights != 1) else None
        design = rates_as_counts(design, np.array(model.var_weights, float), copies)
    places = np.arange(x.shape[1])  # of our coefficients among theirs
    if type(model).__name__ in two_part.MODELS:
        design, places = two_part.with_zero_part(design, model)
    theirs = np.asarray(result.params, float)[places]
    design = with_question(design, errors_of(result, places, data), focus)
    found = diagnose_again(design, theirs, unconverged("statsmodels"), method, cutoffs)
    if design.kind == "two_part" and design.errors.classical:
        return two_part.with_errors_noted(found, result, places)
    return found if design.errors.classical else with_errors_checked(found, as_given(result, places))


def _refuse_unsupported(result: Any) -> None:
    kind = type(result).__name__
    if not hasattr(result, "model") or not hasattr(result, "params"):
        advice = "Call its fit() first." if hasattr(result, "exog") else "Pass what a model's fit() returns."
        raise InputError(f"{kind} is not a fitted statsmodels result. {advice}")
    # By exact name: GEE and GLMGam, for example, are subclasses of GLM and are other models.
    name = type(result.model).__name__
    if name not in (*_MODELS, *two_part.MODELS, "GLM"):
        raise UnrepresentedError(
            f"undue cannot represent a {name} model. It takes GLM, {', '.join([*_MODELS, *two_part.MODELS])}."
        )
    if is_penalised(result):
        raise UnrepresentedError(
            f"undue cannot represent a penalised {name} fit (fit_regularized). Use fit()."
        )
    if getattr(result, "constraints", None) is not None:
        raise UnrepresentedError(
            f"undue cannot represent a constrained {name} fit (fit_constrained). Use an offset instead."
        )
    if result.model.exog is None or result.model.endog is None:
        raise InputError(
            f"This {name} result no longer holds its rows, as after remove_data(), which strips every result "
            "of the same model. Build and fit the model again."
        )


def _family(result: Any) -> tuple[Family, float | None]:
    """The family, and k where the model fixes it."""
    model = result.model
    name = type(model).__name__
    if name in two_part.MODELS:
        return two_part.count_family(model), None
    if name != "GLM":
        variance = getattr(model, "loglike_method", "nb2") if name == "NegativeBinomial" else "nb2"
        if name == "NegativeBinomialP":
            variance = f"nb{model.parameterization:g}"
        if variance not in ("nb2", "geometric"):
            raise UnrepresentedError(
                f"undue cannot represent the {variance} form of {name}, only nb2 and geometric."
            )
        return family_of(*_MODELS[name]), 1.0 if variance == "geometric" else None
    theirs = type(model.family).__name__
    if theirs not in _GLM_FAMILIES:
        raise UnrepresentedError(
            f"undue cannot represent the {theirs} family. It takes {', '.join(_GLM_FAMILIES)}."
        )
    ours, link = _GLM_FAMILIES[theirs], model.family.link
    # The model remembers only how its latest fit found the scale, so read that off this result's own value.
    fixed = ours in ("poisson", "binomial", "negbin") and result.scale == 1
    if not fixed and (ours == "negbin" or not _has_pearson_scale(result)):
        raise UnrepresentedError(
            f"undue cannot represent a {theirs} GLM with scale={float(result.scale):g}. "
            "Fit it with the default scale."
        )
    if not fixed and ours in ("poisson", "binomial"):
        ours = f"quasi{ours}"
    link_name = type(link).__name__.lower().replace("cauchy", "cauchit")
    if hasattr(link, "power"):
        link_name = _POWER_LINKS.get(float(link.power), f"power {link.power:g}")
    if link_name not in family_of(ours).links:
        raise UnrepresentedError(str(unknown(f"{ours} link", link_name, family_of(ours).links)))
    return family_of(ours, link_name), 1 / model.family.alpha if ours == "negbin" else None


def _has_pearson_scale(result: Any) -> bool:
    """Versions of statsmodels differ in whether the binomial's trials count."""
    return _is_scale(result, 1) or _is_scale(result, result.model.n_trials)


def _is_scale(result: Any, trials: Any) -> bool:
    """Whether the result's scale is Pearson's with these numbers of trials."""
    model = result.model
    squares = trials * model.iweights * (model.endog - result.mu) ** 2 / model.family.variance(result.mu)
    return bool(
        result.df_resid <= 0 or np.isclose(squares.sum() / result.df_resid, result.scale, 1e-4, 1e-20)
    )


def _weights(model: Any, family: Family, notes: list[str]) -> Any:
    name = type(model).__name__
    if name not in ("WLS", "GLM"):
        return None
    weights = model.weights if name == "WLS" else model.var_weights * model.freq_weights
    if name == "GLM" and np.any(model.freq_weights != 1):
        notes.append(FREQUENCY_WEIGHTS)
        if family.free_dispersion:
            notes.append("The dispersion counts each row once, so standard errors differ from statsmodels'.")
    return np.array(weights, float) if np.any(weights != 1) else None


def _rows(model: Any) -> tuple[pd.Index, pd.DataFrame | None]:
    """The labels of the fitted rows, and those rows of the user's table where the model keeps it."""
    dropped = rows_left_out(model)
    kept = np.delete(np.arange(len(model.endog) + len(dropped)), dropped)
    labels = pd.Index(kept) if model.data.row_labels is None else model.data.row_labels
    frame = getattr(model.data, "frame", None)
    if not (isinstance(frame, pd.DataFrame) and len(frame) == len(kept) + len(dropped)):
        return labels, None
    # The table is the caller's own, and may have been sorted or edited since the fit.
    rows = frame.take(kept)
    fitted = zip([model.endog_names, *model.exog_names], [model.endog, *model.exog.T], strict=False)
    same = rows.index.equals(labels) and all(
        np.array_equal(rows[name], values)
        for name, values in fitted
        if isinstance(name, str) and name in rows and pd.api.types.is_numeric_dtype(rows[name])
    )
    return labels, rows if same else None
