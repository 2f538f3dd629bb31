"""A scikit-learn estimator as a Design. scikit-learn itself is never imported."""

from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from undue.engine.arrays import Floats
from undue.engine.likelihood.families import Family, family_of
from undue.errors import InputError, in_rows, listing
from undue.files.tables import as_frame, numeric_column
from undue.model.design import Design
from undue.model.diagnostics import Diagnostics
from undue.model.error_choice import Errors
from undue.model.foreign.by_function import UnrepresentedError, for_sklearn, offering
from undue.model.foreign.refit import diagnose_again, rates_as_counts
from undue.model.formula.limits import MOST_CELLS
from undue.model.question import with_question

_FAMILIES = {
    "LinearRegression": ("gaussian", None),
    "Ridge": ("gaussian", None),
    "LogisticRegression": ("binomial", None),
    "PoissonRegressor": ("poisson", None),
    "GammaRegressor": ("gamma", "log"),
}
_CAUSES = "the estimator may have been fitted to other rows or weights, or have stopped before it converged"


def from_sklearn(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    focus: Any = None,
    method: str | None = None,
    cutoffs: Any = "textbook",
) -> Diagnostics:
    """Diagnose a fitted, unpenalised linear, logistic, Poisson or gamma model, alone or ending a pipeline.

    Pass the `X`, `y` and `sample_weight` that it was fitted to. A pipeline's earlier steps are held as
    fitted.
    """
    final, steps = _last_step(estimator)
    with offering(lambda: for_sklearn(estimator, final, {"X": X, "y": y, "sample_weight": sample_weight})):
        family = _family(final)
    x, names = _features(final, steps, X)
    if np.ndim(y) == 2 and np.shape(y)[1] != 1:
        raise InputError(f"y has {np.shape(y)[1]} columns. Diagnose one response at a time.")
    index = _labels({"X": X, "y": y, "sample_weight": sample_weight}, len(x))
    observed = _per_row("y", y, index)
    weights = None
    if sample_weight is not None:
        weights = numeric_column(_per_row("sample_weight", sample_weight, index), "sample_weight")
    if family.name == "binomial":
        response, weights = _classes(final, observed["y"], weights)
    else:
        response = numeric_column(observed, "y")
    theirs = np.ravel(final.coef_)
    if final.fit_intercept:
        x, names = np.hstack([np.ones((len(x), 1)), x]), ["Intercept", *names]
        theirs = np.append(final.intercept_, theirs)
    design = Design(
        x=x,
        y=response,
        family=family,
        columns=names,
        weights=weights,
        index=index,
        response=str(getattr(y, "name", None) or "y"),
        data=X.copy() if isinstance(X, pd.DataFrame) else None,
        notes=["The pipeline's earlier steps are held as fitted when a row is deleted."] if steps else [],
    )
    design = with_question(rates_as_counts(design, weights), Errors(), focus)
    return diagnose_again(design, theirs, _CAUSES, method, cutoffs)


def _last_step(estimator: Any) -> tuple[Any, list[Any]]:
    """The model, and the transformers before it."""
    steps = []
    while hasattr(estimator, "steps"):
        *earlier, estimator = (step for _, step in estimator.steps)
        steps += [step for step in earlier if step not in (None, "passthrough")]
    return estimator, steps


def _family(final: Any) -> Family:
    name = type(final).__name__
    if name not in _FAMILIES:
        raise UnrepresentedError(
            f"undue cannot represent a {name}. It takes these, without a penalty: {', '.join(_FAMILIES)}."
        )
    settings = final.get_params()
    # From scikit-learn 1.10 a logistic model has both settings, and C rules only where it is a number.
    strength, unpenalised = ("C", np.inf) if isinstance(settings.get("C"), Real) else ("alpha", 0)
    has_penalty = settings.get("penalty", "l2") not in (None, "none")
    if has_penalty and np.any(settings.get(strength, 0) != unpenalised):
        raise UnrepresentedError(
            f"undue cannot represent a penalised {name} ({strength}={settings[strength]}). "
            f"Fit it with {strength}={'np.inf' if unpenalised else 0}."
        )
    if settings.get("positive"):
        raise UnrepresentedError(f"undue cannot represent a constrained {name} (positive=True).")
    if not hasattr(final, "coef_"):
        raise InputError(f"The {name} is not fitted. Call its fit() first.")
    if np.ndim(final.coef_) == 2 and len(final.coef_) > 1:
        raise UnrepresentedError(
            f"undue cannot represent a {name} of more than two classes, or of several responses."
        )
    return family_of(*_FAMILIES[name])


def _features(final: Any, steps: list[Any], given: Any) -> tuple[Floats, list[str]]:
    """The columns that the model sees, and their names."""
    names = [str(name) for name in given.columns] if hasattr(given, "columns") else None
    for step in steps:
        try:
            given = step.transform(given)
        except (ValueError, KeyError) as error:
            raise InputError(f"The pipeline's {type(step).__name__} refuses X: {error}") from error
        try:
            names = list(step.get_feature_names_out(names))
        except (AttributeError, ValueError):  # a step need not name its output
            names = None
    if np.ndim(given) != 2 or np.shape(given)[1] != final.n_features_in_:
        raise InputError(f"X has shape {np.shape(given)}, and the model has {final.n_features_in_} features.")
    if hasattr(given, "toarray"):
        if np.prod(given.shape) > MOST_CELLS:
            raise InputError(f"X has shape {given.shape}, which is past the limit of {MOST_CELLS:,} cells.")
        given = given.toarray()
    frame = as_frame(given) if hasattr(given, "columns") else pd.DataFrame(given, copy=False)
    if hasattr(given, "columns") and hasattr(final, "feature_names_in_"):
        names = list(final.feature_names_in_)  # in the order of the coefficients
    columns = names if names and not steps else frame.columns
    x = np.array([numeric_column(frame, name) for name in columns]).T
    return x, names or [f"x{at}" for at in range(x.shape[1])]


def _labels(given: dict[str, Any], rows: int) -> pd.Index:
    """scikit-learn pairs rows by position, so labels that would pair them otherwise are refused."""
    counting = pd.RangeIndex(rows)
    indexes = {name: table.index for name, table in given.items() if hasattr(table, "iloc")}
    indexes = {name: index for name, index in indexes.items() if len(index) == rows}
    for (first, ours), (second, theirs) in combinations(indexes.items(), 2):
        # A table made from an array is labelled 0, 1, 2, ..., which says nothing against other labels.
        unlabelled = ours.equals(counting) or theirs.equals(counting)
        if not ours.equals(theirs) and (not unlabelled or set(ours) == set(theirs)):
            raise InputError(
                f"{first} and {second} have different row labels, and scikit-learn pairs rows by position. "
                f"Put them in one order, or pass {second}.to_numpy() if the positions are right."
            )
    return next(iter(indexes.values()), counting)


def _per_row(name: str, values: Any, index: pd.Index) -> pd.DataFrame:
    """By position, as scikit-learn takes them."""
    flat = np.asarray(values).flatten()
    if len(flat) != len(index):
        raise InputError(f"{name} has {len(flat):,} values, and X has {len(index):,} rows.")
    return pd.DataFrame({name: flat}, index=index)


def _classes(final: Any, observed: pd.Series, weights: Floats | None) -> tuple[Floats, Floats | None]:
    """1 for the second class, and the weights with the estimator's class weights in them."""
    strange = observed.notna() & ~observed.isin(final.classes_)
    if strange.any():
        raise InputError(
            f"y is none of the classes {listing(final.classes_)} in {in_rows(observed.index[strange])}."
        )
    second = observed.isin(final.classes_[1:]).to_numpy(np.intp)
    if final.class_weight is not None:
        weights = np.ones(len(second)) if weights is None else weights
        if final.class_weight == "balanced":
            per_class = weights.sum() / (2 * np.bincount(second, weights))
        else:
            per_class = np.array([final.class_weight.get(label, 1.0) for label in final.classes_])
        weights = weights * per_class[second]
    return np.where(observed.isna(), np.nan, second), weights
