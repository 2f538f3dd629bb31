"""How much the predictors overlap, and what that does to the coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from undue.analysis.centring import Products, centred_geometry, products_of
from undue.analysis.geometry import Geometry, geometry_of
from undue.analysis.result import Finding, check_fitted
from undue.analysis.symptoms import Symptoms, symptoms_of
from undue.engine.arrays import Bools, Floats, Ints
from undue.engine.estimators.capabilities import HasNestedFits
from undue.engine.run.threads import serial_blas
from undue.model.diagnostics import Diagnostics

CONCERNING, SERIOUS = 5, 10  # for the VIF; for a term of several columns, for GVIF^(1/df)
OVERLAPPING = 1.1  # below this VIF, a verdict that changes with the order was borderline anyway


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Inflation(Finding):
    words = "collinearity"
    summarised: ClassVar[Sequence[str]] = ("table",)

    table: pd.DataFrame  # by term: df, vif (generalised where df > 1), sqrt_vif, vif_centred, level
    partly_aliased: Sequence[str] = ()  # the aliased columns of terms that have others left


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Collinearity(Inflation):
    summarised = "table", "correlation", "conditions", "condition_number", "symptoms"

    correlation: pd.DataFrame  # of the columns, under the fit's weights
    conditions: pd.DataFrame  # by dimension: condition_index, and each coefficient's share of its variance
    condition_number: float
    effects: Symptoms
    has_intercept: bool  # or absorbed effects, which hold one

    @property
    def symptoms(self) -> list[str]:
        return self.said("symptom")


def collinearity(d: Diagnostics) -> Collinearity:
    """Variance inflation factors, correlations and condition indices, with the symptoms that they cause.

    `vif` is R's `car::vif`, and `sqrt_vif` is vif^(1 / (2 df)): how many times the overlap widens a standard
    error. `vif_centred` is the VIF once powers and interactions are formed from centred predictors. `level`
    is ok, concerning (above 5), serious (above 10), structural (centring cures it) or aliased.
    """
    check_fitted(d, "collinearity")
    fit = d.require(HasNestedFits, "collinearity")
    with np.errstate(all="ignore"), serial_blas():
        geometry = geometry_of(d, fit)
        table, products = _inflation(fit, d.fit.used, geometry)
        # A term inside a power or an interaction has no effect of its own to test.
        entangled = {at for column, pair in products.items() for at in (column, *pair)}
        overlap, terms = table["sqrt_vif"].to_numpy() ** 2, list(geometry.terms.items())
        ranked = (
            terms[at] for at in np.argsort(-overlap, kind="stable") if OVERLAPPING < overlap[at] < np.inf
        )
        separate = [name for name, columns in ranked if entangled.isdisjoint(columns)]
        symptoms = symptoms_of(fit, d.fit.estimates, geometry, separate)
        if not d.design.errors.classical:  # the other symptoms are classical tests
            symptoms = symptoms._replace(p_together=None, swings=[])
        names = pd.Index([d.design.columns[j] for j in geometry.columns], name="term")
        conditions = _conditions(geometry, names)
        correlation = _correlation(fit, d.fit.used, geometry, names)
    return Collinearity(
        table=table,
        partly_aliased=_partly_aliased(d),
        correlation=correlation,
        conditions=conditions,
        condition_number=float(np.max(conditions.to_numpy()[:, 0], initial=1)),
        effects=symptoms,
        has_intercept=geometry.constant is not None or fit.absorbs,
    )


def serious_collinearity(d: Diagnostics) -> Inflation | None:
    """The terms to mention in a verdict, if any. It reads the data only where the inflation is high."""
    if not isinstance(fit := d.fit, HasNestedFits) or d.groups is not None or d.fit.status[0]:
        return None
    if (
        d.fit.tabled_columns is not None
        and not (_own_inflation(d, fit, d.fit.tabled_columns) > SERIOUS).any()
    ):
        return None
    with np.errstate(all="ignore"), serial_blas():
        geometry = geometry_of(d, fit)
        inflation = geometry.inflation()
        if not (np.isfinite(inflation) & (inflation > SERIOUS)).any():
            return None
        table = _inflation(fit, d.fit.used, geometry)[0]
    return Inflation(table=table[table["level"] == "serious"]) if "serious" in table["level"].array else None


def _own_inflation(d: Diagnostics, fit: HasNestedFits, columns: Ints) -> Floats:
    """The VIF of each of a few columns, which costs nothing like the whole geometry of many dummies."""
    x, weights, estimates = fit.x[:, columns][d.fit.used], fit.working_weights[d.fit.used], d.fit.estimates
    spread = weights @ (x - np.average(x, 0, weights)) ** 2
    with np.errstate(all="ignore"):
        return spread * estimates.std_error[0, columns] ** 2 / estimates.dispersion


def _partly_aliased(d: Diagnostics) -> list[str]:
    aliased, empty = d.fit.estimates.aliased[0], d.fit.estimates.empty[0]
    terms = (columns for columns in (d.design.terms or {}).values() if not aliased[list(columns)].all())
    return [d.design.columns[at] for columns in terms for at in columns if aliased[at] and not empty[at]]


def _inflation(fit: HasNestedFits, used: Bools, geometry: Geometry) -> tuple[pd.DataFrame, Products]:
    df = np.array([len(term) for term in geometry.terms.values()], int)
    vif = centred = geometry.inflation()
    products = products_of(fit.x if used.all() else fit.x[used], geometry) if len(geometry.slopes) > 1 else {}
    if products and (geometry.constant is not None or fit.absorbs):
        centred = centred_geometry(fit, _means(fit, used, geometry), geometry, products).inflation()
    each, each_centred = (values ** (1 / np.maximum(df, 1)) for values in (vif, centred))
    level = np.select(
        [df == 0, each <= CONCERNING, each_centred <= CONCERNING, np.minimum(each, each_centred) <= SERIOUS],
        ["aliased", "ok", "structural", "concerning"],
        "serious",
    )
    columns = {"df": df, "vif": vif, "sqrt_vif": np.sqrt(each), "vif_centred": centred, "level": level}
    return pd.DataFrame(columns, pd.Index(list(geometry.terms), name="term")), products


def _means(fit: HasNestedFits, used: Bools, geometry: Geometry) -> Floats:
    """The columns' means under the working weights."""
    weights = fit.working_weights[used]
    return (weights @ (fit.x if used.all() else fit.x[used]) / weights.sum())[geometry.columns]


def _conditions(geometry: Geometry, names: pd.Index) -> pd.DataFrame:
    """Belsley, Kuh and Welsch's table: columns of unit length, not centred, with the intercept."""
    _, sizes, axes = np.linalg.svd(geometry.vectors / np.linalg.norm(geometry.vectors, axis=0))
    variances = (axes / sizes[:, None]) ** 2
    values = np.column_stack([sizes[:1] / sizes, variances / variances.sum(axis=0)])
    return pd.DataFrame(
        values, pd.RangeIndex(1, len(sizes) + 1, name="dimension"), ["condition_index", *names]
    )


def _correlation(fit: HasNestedFits, used: Bools, geometry: Geometry, names: pd.Index) -> pd.DataFrame:
    slopes = geometry.slopes
    vectors = geometry.centred()[:, slopes]
    products = vectors.T @ vectors
    if geometry.constant is None and not fit.absorbs:
        means = _means(fit, used, geometry)
        products -= np.outer(means, means) * fit.working_weights[used].sum()
    lengths = np.sqrt(np.diag(products))
    return pd.DataFrame(products / np.outer(lengths, lengths), names[slopes], names[slopes].rename(None))
