"""Fit a mixed model: screen its rows and columns with the GLM, then maximise its likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from undue.engine.arrays import Floats, Ints, lazy
from undue.engine.estimators.glm.model import GLM
from undue.engine.estimators.glm.rows import Rows
from undue.engine.estimators.interface import NullSpace, Status
from undue.engine.estimators.mixed.covariance import Covariance, Factor
from undue.engine.estimators.mixed.gaussian import GaussianLikelihood
from undue.engine.estimators.mixed.laplace import LaplaceLikelihood
from undue.engine.estimators.mixed.layouts import Nested, arrange
from undue.engine.estimators.mixed.likelihood import Likelihood, Sorted
from undue.engine.estimators.mixed.peaks import (
    DISTINCT,
    FAR,
    SEARCHED_UP_TO,
    candidates,
    highest_peak,
    is_thin,
    scattered_starts,
)
from undue.engine.likelihood.families import family_of
from undue.engine.solve.quasi_newton import Maximum, information_at, maximise

IDENTIFIED = 1e-7  # the least share of a parameter's information that the others may leave it


@dataclass(frozen=True)
class Problem:
    rows: Rows
    covariance: Covariance
    reml: bool

    def without(self, rows: Ints) -> Self:
        return replace(self, rows=self.rows.without(rows))


class Fit:
    """Unless its `status` is OK, it has only that, `used`, `infinite` and `aliased`."""

    rivals: Sequence[Floats] = ()  # the parameters at lower peaks

    def __init__(self, problem: Problem, near: "Fit | None" = None) -> None:
        """`near` is a fit to much the same rows, from which to start."""
        self.problem, rows = problem, problem.rows
        # The Poisson has the same aliased and infinite coefficients as the negative binomial, and is quicker.
        family = family_of(rows.family.limit) if rows.family.limit else rows.family
        plain = GLM.of(replace(rows, family=family, fixed=()), exact=False)
        self.infinite, self.aliased = plain.estimates.infinite[0], plain.estimates.aliased[0]
        exact_fit = plain.estimates.exact_fit[0] and family.linear
        self.status = Status.EXACT_FIT if exact_fit else Status(plain.status[0])
        self.used = plain.used if self.infinite.any() else rows.prior() > 0
        if self.status == Status.OK and any(self._too_few(factor) for factor in problem.covariance.factors):
            self.status = Status.TOO_FEW_ROWS
        if self.status != Status.OK:
            return
        # beta is the GLM's coefficients, plus `basis` times the working ones.
        self.columns, self.origin, root = plain.covariance_root()
        self.order, self.likelihood = self._likelihood(root)
        self.parameters, converged = self._maximise(near)
        self.status = Status.OK if converged else Status.NOT_CONVERGED

    def _maximise(self, near: "Fit | None") -> Maximum:
        likelihood, starts, afresh = self.likelihood, list[Floats](), True
        found = Maximum(likelihood.start, False)
        if near is not None and np.array_equal(near.columns, self.columns):
            (start, *starts), information = self._starts_near(near)
            found = maximise(likelihood.objective, start, likelihood.folds, information)
            shift = found.parameters - start
            afresh = not found.converged or self._doubts(found, shift @ information @ shift)
            if found.converged and is_thin(likelihood):
                starts.append(likelihood.start)
        if not found.converged:
            found = maximise(likelihood.objective, likelihood.start, likelihood.folds)
        if afresh and len(self.order) <= SEARCHED_UP_TO:
            starts += scattered_starts(likelihood)
        found, self.rivals = highest_peak(likelihood, found, starts)
        return found

    def _doubts(self, found: Maximum, squared_shift: float) -> bool:
        """Whether a refit may have a higher peak than the one next to the full fit's."""
        likelihood = self.likelihood
        if squared_shift > FAR**2 or is_thin(likelihood):
            return True
        if not self.screened:
            return False
        values = likelihood.objective(np.vstack([found.parameters, candidates(likelihood.covariance)]))[0]
        return bool((values > values[0] + DISTINCT).any())

    @property
    def screened(self) -> bool:
        """Whether its refits are compared with many candidates, as is cheap for a small nested Gaussian."""
        nested = isinstance(self.likelihood.data.layout, Nested)
        return nested and self.problem.rows.family.linear and len(self.order) <= SEARCHED_UP_TO

    def _too_few(self, factor: Factor) -> bool:
        levels = factor.levels_in(self.used)
        return bool(levels < 2 or (self.problem.rows.family.linear and levels == self.used.sum()))

    def _likelihood(self, root: Floats) -> tuple[Ints, Likelihood]:
        """With the position of each of its rows in the input."""
        rows, covariance, used = self.problem.rows, self.problem.covariance, np.flatnonzero(self.used)
        codes = [factor.codes[used] for factor in covariance.factors]
        order, cells, layout = arrange(codes, covariance.widths)
        order = used[order]
        x = rows.x[order].T[self.columns]
        whitened = root.T @ x
        size = np.sqrt(np.vecdot(whitened, whitened) / len(order))
        self.basis = root / size
        data = Sorted(
            x=whitened / size[:, None],
            z=covariance.z(order),
            y=rows.y[order],
            weights=rows.prior()[order],
            offset=self.origin @ x + (0 if rows.offset is None else rows.offset[order]),
            cells=cells,
            layout=layout,
        )
        if rows.family.linear:
            return order, GaussianLikelihood(data, covariance, self.problem.reml)
        fixed = rows.family.first_nuisance(rows.fixed) if rows.fixed else np.zeros(0)
        return order, LaplaceLikelihood(data, covariance, rows.family, fixed)

    def _starts_near(self, near: "Fit") -> tuple[Floats, Floats]:
        """Its peaks from the highest, and its information there, with beta in this fit's basis."""
        starts, change = np.array([near.parameters, *near.rivals]), np.eye(len(near.parameters))
        if isinstance(self.likelihood, LaplaceLikelihood):
            beta = slice(-len(self.columns), None)
            coef = near.origin + starts[:, beta] @ near.basis.T
            starts[:, beta] = np.linalg.solve(self.basis, (coef - self.origin).T).T
            change[beta, beta] = np.linalg.solve(near.basis, self.basis)
        return starts, change.T @ near.information @ change

    @lazy
    def sums(self) -> Floats:
        return self.likelihood.total(self.parameters[None])

    @lazy
    def information(self) -> Floats:
        return information_at(self.likelihood.objective, self.parameters)

    @lazy
    def identified(self) -> bool:
        """Whether the likelihood has a peak, and not a ridge."""
        size = np.maximum(np.abs(self.parameters), 1)
        curvatures = np.linalg.eigvalsh(self.information * np.outer(size, size))
        return bool(curvatures[0] > IDENTIFIED * max(curvatures[-1], 1))

    def beta(self, parameters: Floats, sums: Floats) -> Floats:
        """The working coefficients, for each line of parameters and its sums."""
        if isinstance(self.likelihood, LaplaceLikelihood):
            return self.likelihood.split(parameters.T).beta.T
        return self.likelihood.profile(sums).beta

    def reported(self, beta: Floats) -> Floats:
        """Working coefficients or changes in them, (m, columns), as the input's: NaN where there is none."""
        full = np.full((len(beta), len(self.aliased)), np.nan)
        full[:, self.columns] = beta @ self.basis.T
        return np.where(self.infinite, np.nan, full)

    @lazy
    def coef(self) -> Floats:
        coef = self.reported(self.beta(self.parameters[None], self.sums))[0]
        coef[self.columns] += self.origin
        return coef

    def nuisance(self, parameters: Floats, sums: Floats) -> Floats:
        """The variance components, and then the residual standard deviation or the family's k."""
        likelihood, covariance = self.likelihood, self.problem.covariance
        if isinstance(likelihood, LaplaceLikelihood):
            dispersion = np.ones(len(parameters))
            others = likelihood.family.reported(likelihood.nuisance(parameters.T).T)
        else:
            dispersion = likelihood.profile(sums).dispersion
            others = np.sqrt(dispersion)[:, None]
        return np.hstack([covariance.values(parameters[:, : len(covariance.start)], dispersion), others])

    @lazy
    def inverse_information(self) -> Floats:
        """On a ridge, of the directions that the data determine."""
        return np.asarray(np.linalg.pinv(self.information, 0 if self.identified else IDENTIFIED), np.float64)

    @lazy
    def bread(self) -> Floats:
        """Of the working coefficients. As in lme4, only the Laplace likelihood's allows for theta's error."""
        if isinstance(self.likelihood, GaussianLikelihood):
            return np.asarray(np.linalg.inv(self.likelihood.matrices(self.sums)[0, 0, :-1, :-1]))
        return self.inverse_information[-len(self.columns) :, -len(self.columns) :]

    @lazy
    def joint_bread(self) -> Floats:
        """With theta's error allowed for in the Gaussian too, through the slope of beta in theta."""
        if not isinstance(self.likelihood, GaussianLikelihood):
            return self.bread
        profile = self.likelihood.profile(self.sums)
        slope = self.likelihood.matrices(self.sums)[0, 1:, :-1] @ np.append(-profile.beta, 1) @ self.bread
        return self.bread + slope.T @ self.inverse_information @ slope / profile.dispersion

    def null_space(self) -> NullSpace:
        """Each column that was left out, less its regression on those that were kept."""
        x, left_out = self.problem.rows.x[self.used], np.setdiff1d(np.arange(len(self.aliased)), self.columns)
        combinations = np.zeros((len(self.aliased), len(self.aliased)))
        combinations[left_out, left_out] = 1
        combinations[np.ix_(self.columns, left_out)] = -np.linalg.lstsq(x[:, self.columns], x[:, left_out])[0]
        return NullSpace(combinations[None], np.linalg.norm(x, axis=0)[None])
