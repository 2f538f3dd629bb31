"""Every row measure, for one block. Arrays are (B, 1, n), or (B, p, n) with a value per coefficient.

With r a row's Pearson residual, h its leverage, C = (X'WX)^-1, s^2 the dispersion and (i) for "without it":

    one-step dfbeta   b - b(i) = C x score / (1 - h)              Pregibon 1981, Annals of Statistics 9
    cooks_d           dfbeta' X'WX dfbeta / (rank s^2)            Cook 1977, Technometrics 19
    cooks_d_onestep   r^2 h / ((1 - h)^2 rank s^2)
    std_resid         r / (s sqrt(1 - h)), and student_resid with s(i)
    dfbetas           dfbeta_j / (s(i) sqrt(C_jj))                Belsley, Kuh and Welsch 1980
    dffits            x' dfbeta / (s(i) sqrt(x'Cx))               the same
    covratio          (s(i) / s)^(2 rank) / (1 - h)               the same
"""

import numpy as np
from numpy.typing import NDArray

from undue.engine.arrays import TINY, Bools, Floats, Ints, inner, lazy, products, times
from undue.engine.deletion.routes import Deleted
from undue.engine.estimators.interface import Status
from undue.engine.likelihood.derivatives import Point
from undue.engine.solve.leverage import ModelFit, RowFit


class ModelTerms:
    """What the measures need from the models as wholes."""

    def __init__(self, fit: ModelFit) -> None:
        self.fit = fit

    @lazy
    def usable(self) -> Bools:
        """Models that have diagnostics: (B, 1, 1)."""
        fit, solution = self.fit, self.fit.solution
        # Once separated rows are set aside, those left may be few. They are then of leverage 1.
        enough = (fit.n > fit.rank) | np.logical_or.reduce(solution.infinite, axis=1)[:, None, None]
        return np.logical_and(fit.rank, enough & solution.converged[:, None, None])

    @lazy
    def status(self) -> Ints:
        fit, solution = self.fit, self.fit.solution
        status = np.where(self.usable[:, 0, 0], Status.OK, Status.TOO_FEW_ROWS)
        status[~solution.converged] = Status.NOT_CONVERGED
        if solution.free and solution.family.counts and solution.objective:  # every count may be 0
            status[~solution.converged & (solution.objective.mean_y <= TINY**0.5)] = Status.SEPARATED
        nothing_left = fit.rank[:, 0, 0] == 0
        status[nothing_left & (fit.n[:, 0, 0] > 0)] = Status.NO_PREDICTORS
        status[nothing_left & solution.infinite.any(axis=1)] = Status.SEPARATED
        return status

    @lazy
    def covariance_root(self) -> Floats:
        """(B, p, p), from whitened to given coordinates; NaN for the coefficients without an estimate."""
        solution = self.fit.solution
        absent = (solution.squares.aliased | solution.infinite)[..., None]
        root = solution.given(self.fit.whitener)
        return np.where(absent, np.nan, root) if np.count_nonzero(absent) else root

    @lazy
    def correlation_root(self) -> Floats:
        """The same, in units of each coefficient's unscaled standard error."""
        return self.covariance_root / np.hypot.reduce(self.covariance_root, axis=2, keepdims=True, initial=0)

    @lazy
    def unweighted(self) -> bool:
        return self.fit.solution.source.reduce(lambda block: block.weights is None, min)

    @lazy
    def response_metric(self) -> Floats | None:
        """The fitted values' sum of squared changes, as a form in whitened ones; None for the identity."""
        if self.fit.solution.family.linear and self.unweighted:
            return None

        def job(rows: RowFit) -> Floats:
            point = self.fit.solution.at(rows.block, rows.eta)
            mean_slope = point.along(point.base.mean_slope()) * np.sign(rows.block.prior())
            slopes = (self.fit.whitener.mT @ rows.block.x) * mean_slope
            return products(slopes, slopes)

        return self.fit.rows.reduce(job)


class RowMeasures:
    """Each measure is an attribute, computed on first use. `deleted` is None for one-step values."""

    def __init__(self, terms: ModelTerms, rows: RowFit, deleted: Deleted | None) -> None:
        self.terms, self.fit, self.rows, self.deleted = terms, terms.fit, rows, deleted
        self.family, self.weights = self.fit.solution.family, rows.block.weights

    @lazy
    def _point(self) -> Point:
        return self.fit.solution.at(self.rows.block, self.rows.eta)

    @lazy
    def _absent(self) -> Bools | None:
        absent = ~self.terms.usable if self.weights is None else ~self.terms.usable | (self.weights == 0)
        return absent if np.count_nonzero(absent) else None

    def _present(self, values: Floats) -> Floats:
        return values if self._absent is None else np.where(self._absent, np.nan, values)

    @lazy
    def _one_minus_hat(self) -> Floats:
        """1 - hat, and NaN where a row cannot be deleted, which then spreads to its measures."""
        values = self.rows.one_minus_hat
        return self._present(values if values.min(initial=1) > 0 else np.where(values > 0, values, np.nan))

    @lazy
    def score(self) -> Floats:
        """The derivative of the row's log-likelihood in its linear predictor, at a dispersion of 1."""
        if self.family.linear:
            return self.rows.pearson if self.weights is None else self.rows.pearson * np.sqrt(self.weights)
        root_weights = np.sqrt(times(self._point.base.expected(), self.weights))
        return self._point.along(self.rows.pearson * root_weights)

    @lazy
    def _one_step_factor(self) -> Floats:
        """The one-step dfbeta is C x times this."""
        return self.score / self._one_minus_hat

    @lazy
    def _drop(self) -> Floats:
        """What deleting the row takes from the Pearson sum."""
        return self.rows.pearson * self.rows.pearson / self._one_minus_hat

    @lazy
    def _deleted_dispersion(self) -> Floats:
        if not self.family.free_dispersion:
            return self.fit.dispersion
        rest = self.fit.pearson - self._drop
        if self.rows.rest is not None:
            rest = np.where(np.isnan(self.rows.rest), rest, self.rows.rest)
        freedom = self.fit.n - self.fit.rank - 1
        return rest * np.where(freedom > 0, 1 / freedom, np.nan)

    @lazy
    def _deleted_sd(self) -> Floats:
        return np.sqrt(self._deleted_dispersion)

    @lazy
    def change(self) -> Floats:
        """dfbeta, whitened."""
        if self.deleted is None:
            return (self.fit.whitener.mT @ self.rows.block.x) * self._one_step_factor
        return self.deleted.change

    @lazy
    def _defined(self) -> Floats:
        """1, or NaN where the row cannot be deleted."""
        return np.where(np.isnan(self._one_minus_hat), np.nan, 1.0)

    @lazy
    def _own_change(self) -> Floats:
        """x' dfbeta."""
        if self.deleted is None:
            return self.rows.eta_variance * self._one_step_factor
        return inner(self.fit.whitener.mT @ self.rows.block.x, self.change) * self._defined

    @lazy
    def _scaled_change(self) -> Floats:
        """x' dfbeta / sqrt(x'Cx). A row whose x is 0 has a fitted value that nothing moves."""
        return self._own_change / np.sqrt(self.rows.eta_variance + TINY)

    @lazy
    def _scaled_resid(self) -> Floats:
        return self.rows.pearson / np.sqrt(self._one_minus_hat)

    def _coefficients(self, basis: Floats, factor: Floats) -> Floats:
        """`basis` times the whitened change, times a factor for each row."""
        if self.deleted is None:
            return self._along_x(basis, self._one_step_factor * factor)
        return (basis @ self.change) * (factor * self._defined)

    def _along_x(self, basis: Floats, factor: Floats) -> Floats:
        values = (basis @ self.fit.whitener.mT) @ self.rows.block.x
        values *= factor
        return values

    @lazy
    def linear_predictor(self) -> Floats:
        return self._present(self.rows.eta)

    @lazy
    def fitted(self) -> Floats:
        mean = self._point.base.mean
        if self.weights is not None:
            mean = np.where(self.weights > 0, mean, self.rows.block.y)  # a separated row's limit
        return mean if self.terms.usable.all() else np.where(self.terms.usable, mean, np.nan)

    @lazy
    def working_weight(self) -> Floats:
        return self._present(self._point.expected() * self.rows.block.prior())

    @lazy
    def pearson_resid(self) -> Floats:
        return self._present(self.rows.pearson)

    @lazy
    def hat(self) -> Floats:
        return self._present(self.rows.hat)

    @lazy
    def std_resid(self) -> Floats:
        return self._scaled_resid / np.sqrt(self.fit.dispersion)

    @lazy
    def student_resid(self) -> Floats:
        return self._scaled_resid / self._deleted_sd

    @lazy
    def press_resid(self) -> Floats:
        if self.family.linear:
            return self._one_step_factor if self.weights is None else self._one_step_factor / self.weights
        return self.rows.block.y - self.family.mean(self.rows.eta - self._own_change)

    @lazy
    def dfbeta(self) -> Floats:
        return self._coefficients(self.terms.covariance_root, np.ones(1))

    @lazy
    def dfbetas(self) -> Floats:
        return self._coefficients(self.terms.correlation_root, 1 / self._deleted_sd)

    @lazy
    def dffits(self) -> Floats:
        return self._scaled_change / self._deleted_sd

    @lazy
    def cooks_d_onestep(self) -> Floats:
        return self._drop * self.rows.hat / (self._one_minus_hat * (self.fit.rank * self.fit.dispersion))

    @lazy
    def cooks_d(self) -> Floats:
        if self.deleted is None:
            return self.cooks_d_onestep
        distance = inner(self.change, self.change) * self._defined / (self.fit.rank * self.fit.dispersion)
        return np.where(self.deleted.failed, np.inf, distance)

    @lazy
    def covratio(self) -> Floats:
        log_ratio = np.log(self._deleted_dispersion / self.fit.dispersion)
        return np.exp(self.fit.rank * log_ratio) / self._one_minus_hat

    @lazy
    def rms_change(self) -> Floats:
        if (metric := self.terms.response_metric) is None:
            return np.abs(self._scaled_change) / np.sqrt(self.fit.n)
        return np.sqrt(np.abs(inner(self.change, metric @ self.change)) * self._defined / self.fit.n)

    @lazy
    def influence_function(self) -> Floats:
        return self._along_x(self.terms.covariance_root, self.score * self._defined * self.fit.n)

    @lazy
    def deleted_k(self) -> Floats:
        """The first nuisance parameter, as reported; infinite where there is none."""
        nuisance = self.fit.solution.nuisance[..., None] if self.deleted is None else self.deleted.nuisance
        return self._defined * (self.family.reported(nuisance)[:, :1] if self.family.nuisance else np.inf)

    @lazy
    def status(self) -> NDArray[np.int8]:
        status = np.zeros(self.rows.eta.shape, np.int8)
        reasons = (
            (Status.EXACT_FIT, self.fit.perfect & self.family.free_dispersion),
            (Status.NO_REFIT, self.deleted is not None and self.deleted.failed),
            (Status.LEVERAGE_ONE, self.rows.one_minus_hat <= 0),
            (Status.SEPARATED, self.weights is not None and self.weights == 0),
            (self.terms.status[:, None, None], ~self.terms.usable),
        )
        for reason, where in reasons:
            np.copyto(status, reason, "unsafe", where)
        return status
