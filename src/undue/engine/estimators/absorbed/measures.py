"""The row measures of a model with absorbed factors. `glm.measures` defines them, and these are the same.

Only dfbeta, dfbetas and Cook's distance differ from those with dummies: they cover just the regressors.
"""

from abc import abstractmethod

import numpy as np

from undue.engine.arrays import Floats, lazy, times
from undue.engine.estimators.absorbed.leverage import Leverage, leverage, pearson_residuals
from undue.engine.estimators.absorbed.solve import Solution
from undue.engine.estimators.absorbed.within_fit import WithinFit


class RowMeasures(WithinFit):
    """Each measure is an attribute with one entry for each input row."""

    solution: Solution

    @property
    @abstractmethod
    def own_change(self) -> Floats:
        """For each row of the fit, its linear predictor less that without it."""

    def hold(self, solution: Solution) -> None:
        self.solution, self.positions = solution, solution.positions
        if (within := solution.within) is not None:
            self.within, self.root, self.codes = within, within.root, within.effects.factors.codes

    def per_coefficient(self, factor: Floats) -> Floats:
        """C x times each row's factor."""
        changes = self.reported_root @ self.within.z
        changes *= factor
        return self.spread(changes.T)

    @lazy
    def pearson(self) -> Floats:
        return pearson_residuals(self.solution)

    @lazy
    def dispersion(self) -> float:
        return float(self.estimates.dispersion[0])

    @lazy
    def leverage(self) -> Leverage:
        return leverage(self.solution, self.within, self.pearson)

    def score_of(self, pearson: Floats) -> Floats:
        if (weights := self.within.weights) is None:
            return pearson
        if self.rows.family.link.to_base_scale is None:
            return pearson * np.sqrt(weights)
        return pearson * np.sqrt(weights) * np.sign(self.solution.point.along(weights))

    @lazy
    def step_factor(self) -> Floats:
        """The one-step dfbeta is C x times this."""
        return self.score_of(self.leverage.pearson) / self.leverage.one_minus_hat

    @lazy
    def deleted_sd(self) -> Floats:
        if not self.rows.family.free_dispersion:
            return np.ones(1)
        freedom = self.estimates.n[0] - self.within.rank - 1
        return np.sqrt(self.leverage.rest * (1 / freedom if freedom > 0 else np.nan))

    @lazy
    def linear_predictor(self) -> Floats:
        return self.spread(self.solution.eta)

    @lazy
    def fitted(self) -> Floats:
        limit = np.where(self.rows.prior() > 0, self.rows.y, np.nan)  # of a separated row
        limit[self.positions] = self.solution.point.base.mean
        return limit

    @lazy
    def working_weight(self) -> Floats:
        return self.spread(times(np.ones(len(self.pearson)), self.within.weights))

    @lazy
    def hat(self) -> Floats:
        return self.spread(self.leverage.hat)

    @lazy
    def _per_sd(self) -> Floats:
        return self.leverage.pearson / np.sqrt(self.leverage.one_minus_hat)

    @lazy
    def std_resid(self) -> Floats:
        return self.spread(self._per_sd / np.sqrt(self.dispersion))

    @lazy
    def student_resid(self) -> Floats:
        return self.spread(self._per_sd / self.deleted_sd)

    @lazy
    def press_resid(self) -> Floats:
        family, eta = self.rows.family, self.solution.eta - self.own_change
        if family.linear:
            return self.spread(self.step_factor / times(np.ones(1), self.within.weights))
        return self.spread(self.solution.rows.y - family.mean(eta))

    @lazy
    def dffits(self) -> Floats:
        return self.spread(self.own_change / (self.deleted_sd * np.sqrt(self.within.variances)))

    @lazy
    def covratio(self) -> Floats:
        log_ratio = np.log(self.deleted_sd**2 / self.dispersion)
        return self.spread(np.exp(self.within.rank * log_ratio) / self.leverage.one_minus_hat)

    @lazy
    def cooks_d_onestep(self) -> Floats:
        scale = len(self.within.z) * self.dispersion
        return self.spread(self.step_factor**2 * self.within.slope_variances / np.float64(scale))
