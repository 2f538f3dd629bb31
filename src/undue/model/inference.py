"""A fit's standard errors, and the tests and intervals from them. Infinite `df` is the normal reference."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, diagonal, lazy
from undue.engine.estimators.interface import Fitted, Status
from undue.engine.run.threads import serial_blas
from undue.errors import counted
from undue.model.covariance import Lines, cluster_changes, covariance_of, determined_by, jackknife
from undue.model.error_choice import Convention, Errors
from undue.notes import warning

LEVEL = 0.05
FEW_CLUSTERS = 20
WHY_NO_ERROR = {
    "jackknife": "deleting some cluster leaves no estimate",
    **dict.fromkeys(("HC2", "HC3"), "it rests on a row of leverage 1"),
}


def wald_statistic(estimate: Floats, std_error: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.where(std_error > 0, estimate / std_error, np.nan)


def two_sided_p(statistic: Any, df: Any) -> Floats:
    """Of Student's t."""
    from scipy.special import stdtr

    return 2 * stdtr(df, -np.abs(statistic))


def critical_value(df: Any, level: Any = LEVEL) -> Floats:
    """How many standard errors reach each end of an interval."""
    from scipy.special import stdtrit

    return stdtrit(df, 1 - level / 2)


def joint_p(chi_squared: float, coefficients: int, df: float) -> float:
    """Of several coefficients at once: by F where the dispersion is estimated on `df`, else chi-squared."""
    from scipy.special import chdtrc, fdtrc

    if np.isinf(df):
        return float(chdtrc(coefficients, chi_squared))
    return float(fdtrc(coefficients, df, chi_squared / coefficients))


def inverse_root(covariance: Floats, wanted: Bools) -> tuple[Floats, Ints]:
    """R with R R' the inverse of each model's wanted block, within its range, and that block's rank."""
    with np.errstate(all="ignore"):
        scale = np.where(wanted & (diagonal(covariance) > 0), diagonal(covariance) ** -0.5, 0)
    values, vectors = np.linalg.eigh(np.nan_to_num(covariance) * scale[:, None] * scale[..., None])
    kept = values > 1e-13 * values.max(axis=1, keepdims=True, initial=0)
    return scale[..., None] * vectors / np.sqrt(np.where(kept, values, np.inf))[:, None], kept.sum(axis=1)


def reference_df(convention: Convention, usual: Floats, residual: Ints) -> Floats:
    if convention.reference == "normal":
        return np.full(len(usual), np.inf)
    return residual.astype(float) if convention.reference == "residual" else usual


class Inference:
    """A fit under its own errors. Arrays have a first axis of models, and NaN where a value is unknown."""

    def __init__(self, fit: Fitted, errors: Errors, models: Ints | None = None) -> None:
        """`models` holds each row's, where there are several."""
        self.fit, self.errors, self.models = fit, errors, models
        self.label = errors.label
        self.judged = errors.kind != "foreign"  # or else every p-value and interval is NaN

    def without(self, rows: Ints) -> "Inference":
        """That of the refit without the rows at these positions."""
        return Inference(self.fit.refit(rows), self.errors.without(rows), self.models)

    def for_rows_of(self, part: Fitted) -> "Inference":
        """The same numbers, for a view of this fit from some of its rows."""
        view = copy(self)
        view.fit = part
        return view

    @lazy
    def covariance(self) -> Floats:
        known = ~np.isnan(self.fit.estimates.coef)
        return np.where(known[:, None] & known[..., None], self._covariance_and_df[0], np.nan)

    @lazy
    def std_error(self) -> Floats:
        if self.errors.as_fitted:
            return self.fit.estimates.std_error
        with np.errstate(invalid="ignore"):  # clustered in several ways, a variance can be negative
            return np.sqrt(diagonal(self.covariance))

    @lazy
    def df(self) -> Floats:
        estimates = self.fit.estimates
        usual = estimates.df if self.errors.as_fitted else self._covariance_and_df[1]
        df = reference_df(self.errors.convention, usual, estimates.n - estimates.rank)
        return np.where(df > 0, df, np.nan)

    @lazy
    def statistic(self) -> Floats:
        return wald_statistic(self.fit.estimates.coef, self.std_error if self.judged else np.zeros(1))

    @lazy
    def p_value(self) -> Floats:
        return two_sided_p(self.statistic, self.df[:, None])

    def interval(self, level: float = LEVEL) -> tuple[Floats, Floats]:
        """The ends of the intervals that miss with this chance."""
        reach = critical_value(self.df, level)[:, None] * self.std_error
        return self.fit.estimates.coef - reach, self.fit.estimates.coef + reach

    def notes(self, model: int) -> Iterator[str]:
        """On how far that model's errors can be trusted."""
        estimates, kind = self.fit.estimates, self.errors.kind
        if self.errors.classical or not (self.judged and estimates.fitted[model]):
            return
        if kind not in ("HC2", "HC3", "jackknife") and (resting := int(self._resting_on_one[model].sum())):
            yield warning(
                f"For {counted(resting, 'coefficient')} the standard error and p-value are too small to "
                "trust: they rest on a row of leverage 1, whose residual is always 0."
            )
        df, unknown = self._covariance_and_df[1][model], np.isnan(self.std_error[model])
        if self.errors.groupings and not df > 0:
            yield warning(f"There are too few clusters to test anything with standard errors {self.label}.")
        elif kind == "clustered" and df + 1 < FEW_CLUSTERS:
            remedy = " The jackknife (errors jackknife) is safer." if len(self.errors.clusters) == 1 else ""
            yield f"With only {df + 1:.0f} clusters, clustered standard errors tend to be too small.{remedy}"
        if df > 0 and (count := np.count_nonzero(unknown & ~np.isnan(estimates.coef[model]))):
            why = WHY_NO_ERROR.get(kind, "its variance is negative")
            yield f"For {counted(int(count), 'coefficient')} there is no standard error, as {why}."

    @lazy
    def _resting_on_one(self) -> Bools:
        rows = np.flatnonzero(self.fit.measure("status") == Status.LEVERAGE_ONE)
        with np.errstate(all="ignore"):
            return determined_by(self.fit, rows, self.models, np.nan_to_num(self.fit.bread()))

    @lazy
    def _covariance_and_df(self) -> tuple[Floats, Floats]:
        fit, errors, estimates = self.fit, self.errors, self.fit.estimates
        if not (self.judged and estimates.fitted.any()):
            blank = np.full((fit.models, *estimates.coef.shape[1:] * 2), np.nan)
            return blank if errors.given is None else errors.given[None], np.full(fit.models, np.nan)
        with np.errstate(all="ignore"), serial_blas():
            if errors.over_partitions is not None:
                return errors.over_partitions(fit, errors)
            if errors.convention.correction is not None:
                return errors.convention.correction(fit, self.models, errors)
            if errors.kind == "jackknife":
                changes, owners = cluster_changes(fit, errors.clusters[0].codes, self.models)
                return jackknife(changes, None if self.models is None else owners, fit.models)
            bread, scores = fit.observed() if errors.convention.observed else (fit.bread(), None)
            if errors.classical:
                return bread * estimates.dispersion[:, None, None], estimates.df
            lines = Lines(scores or fit.factored_scores(), fit.used, self.models)
            return covariance_of(fit, lines, errors, np.nan_to_num(bread))
