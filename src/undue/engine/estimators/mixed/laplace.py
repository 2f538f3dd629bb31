"""The Laplace approximation to the likelihood of counts or proportions, and its gradient.

    l = sum_i w_i log f(y_i | eta_i) - u'u / 2 - log|H| / 2,    at the conditional modes u.

H holds the expected information, as in lme4, or with a nuisance parameter the observed, as in glmmTMB. The
modes move with the parameters, and one further solve with H accounts for that in every derivative
(Kristensen and others 2016, J. Statistical Software 70). The sums over units are l, its gradient,
and the parameters are theta, the square root of any nuisance parameter, and beta.
"""

from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Floats, Ints, lazy
from undue.engine.estimators.mixed.conditional import Conditional
from undue.engine.estimators.mixed.covariance import Covariance
from undue.engine.estimators.mixed.likelihood import Cuts, Likelihood, Profile, Sorted
from undue.engine.likelihood.derivatives import Point
from undue.engine.likelihood.families import Family
from undue.engine.likelihood.nuisance import Summary
from undue.engine.linalg.runs import Runs, dot
from undue.engine.run.threads import in_threads

SPACING = 1e-4  # of the central differences that give the working weights' derivatives


class Parameters(NamedTuple):
    theta: Floats
    nuisance_root: Floats
    beta: Floats


class LaplaceLikelihood(Likelihood):
    def __init__(self, data: Sorted, covariance: Covariance, family: Family, fixed: Floats) -> None:
        """`fixed` is the nuisance parameters on their working scale, where the user gave them."""
        super().__init__(data, covariance)
        self.family, self.fixed, self.costs = family, fixed, data.units.lengths
        self.t, self.free = len(self.start), len(family.nuisance) - len(fixed)
        self.start = np.concatenate([self.start / 2, np.full(self.free, 0.5), np.zeros(len(data.x))])
        self.folds += [np.array([self.t + j]) for j in range(self.free)]
        self.guess = np.zeros(data.layout.first.shape)  # the modes at nearby parameters

    def split(self, parameters: Floats) -> Parameters:
        """Along the first axis."""
        return Parameters(*np.split(parameters, [self.t, self.t + self.free]))

    def nuisance(self, parameters: Floats) -> Floats:
        if self.free:
            return self.split(parameters).nuisance_root ** 2
        return np.multiply.outer(self.fixed, np.ones(parameters.shape[1:]))

    def at(self, parameters: Floats) -> Conditional:
        """All rows, at each of m parameter vectors."""
        return self._conditional(self.data, self.data.all_cells, parameters.T[..., None], self.guess)

    def _conditional(self, data: Sorted, owners: Runs, parameters: Floats, guess: Floats) -> Conditional:
        theta, _, beta = self.split(parameters)
        root, nuisance = self.covariance.root(theta), self.nuisance(parameters)
        return Conditional(data, self.family, owners, root, beta, nuisance).find_modes(guess[:, None])

    def modes(self, parameters: Floats) -> Floats:
        self.guess = self.at(parameters[None]).u[:, 0]
        return self.guess

    def objective(self, parameters: Floats) -> tuple[Floats, Floats]:
        """A lone parameter vector is a step of the fit, whose modes the next steps start from."""
        if len(parameters) > 1:
            return super().objective(parameters)
        sums = self._total(parameters, modes := np.empty_like(self.guess))
        if np.isfinite(sums).all():
            self.guess = modes
        return self.profile(sums)[:2]

    @lazy
    def _summary(self) -> Summary:
        return self.family.summarise(self.data.y[None, None], self.data.weights[None, None])

    def _total(self, parameters: Floats, modes: Floats | None = None) -> Floats:
        """`modes` is filled with those at the first parameter vector."""

        def job(block: tuple[Sorted, slice]) -> Floats:
            (data, cells), at = block, parameters.T[..., None]
            rows = self._conditional(data, data.all_cells, at, self.guess[:, cells])
            if modes is not None:
                modes[:, cells] = rows.u[:, 0]
            return self._sums(rows, at)[..., 0].T

        sums: Floats = np.sum(list(in_threads(job, self.data.blocks)), axis=0)
        if self.free:
            summary = self._summary.map(lambda part: np.repeat(part, len(parameters), axis=0))
            sums += self._from_summary(summary, parameters[..., None])[..., 0]
        return sums

    def of_units(self, units: Ints, parameters: Floats, cuts: Cuts | None) -> Floats:
        """Without the summary's part, which is the same for a row in both terms of `removed`."""
        whole, (cells, layout) = self.data, self.data.copies(units)
        rows, runs = whole.units.members(units)
        data = whole.take(rows, cells, layout)
        if cuts is not None:
            data.weights[cuts.rows + cuts.runs.repeat(runs.starts - whole.units.starts[units])] = 0
        own = parameters.T[:, None]
        return self._sums(self._conditional(data, layout.units, own, self.guess[:, cells]), own)[:, 0].T

    def removed(self, cuts: Cuts, parameters: Floats) -> Floats:
        sums = super().removed(cuts, parameters)
        if self.free:
            y, weights = (values[None, None, cuts.rows] for values in (self.data.y, self.data.weights))
            summary = self.family.summarise_sets(y, weights)
            by_row = self._from_summary(summary, cuts.runs.repeat(parameters.T)[None])
            sums += cuts.runs.sum(by_row[0]).T
        return sums

    def _from_summary(self, summary: Summary, parameters: Floats) -> Floats:
        """The part of the sums that is free of the mean: (B, q, sets) -> (B, K, sets)."""
        root = parameters[:, self.t, None]
        terms = summary.derivatives(root**2)
        sums = np.zeros((len(parameters), 1 + len(self.start), parameters.shape[2]))
        sums[:, :1], sums[:, 1 + self.t, None] = terms.value, 2 * root * terms.score[0]
        return sums

    def _weight(self, point: Point) -> Floats:
        return point.observed() if self.family.nuisance else point.expected()

    def _sums(self, rows: Conditional, parameters: Floats) -> Floats:
        """(K, m, owners)."""
        data, eta, u, nuisance = rows.data, rows.eta, rows.u, rows.nuisance

        def weight_slope(in_eta: float, in_nuisance: Floats | float) -> Floats:
            ahead, behind = (
                self._weight(self.family.at(data.y, eta + sign * in_eta, *(nuisance + sign * in_nuisance)))
                for sign in (SPACING, -SPACING)
            )
            return data.weights * (ahead - behind) / (2 * SPACING)

        point = self.family.at(data.y, eta, *nuisance)
        terms = point.derivatives(data.weights)
        canonical = point.slope is None
        factor, zz_root = rows.factorise(terms.observed if canonical else data.weights * point.expected())
        inverse = factor.inverse()
        half_variance = rows.variances(inverse) / 2
        # The log determinant's slope in each eta, and what the modes' response to the parameters makes of it.
        pull = -half_variance * weight_slope(1, 0)
        adjoint = rows.solve(factor if canonical else rows.factorise(terms.observed)[0], pull)
        response = rows.along(adjoint)
        residual = terms.score + pull - terms.observed * response

        log_det = factor.log_det if rows.owners.count > 1 else factor.log_det.sum(axis=-1, keepdims=True)
        penalty = rows.owners.sum(dot(data.layout.first[:, None] * u, u))
        sums = [rows.rows.sum(terms.value) - (penalty + log_det) / 2]
        z_residual, z_score = rows.across(residual), rows.across(terms.score)
        for row, column in zip(self.covariance.rows, self.covariance.columns, strict=True):
            through_eta = z_residual[row] * u[column] + z_score[row] * adjoint[column]
            sums.append(rows.owners.sum(through_eta - dot(zz_root[row], inverse[column])))
        if self.free:
            scale = np.minimum(self.family.nuisance[0].scale(nuisance[0], point.base.mean), 1e6)
            slope = terms.nuisance.score[0] - terms.nuisance.cross[0] * response
            slope -= half_variance * weight_slope(0, scale) / scale
            sums.append(2 * parameters[self.t] * rows.rows.sum(slope))
        return np.concatenate([sums, rows.rows.products(data.x[:, None], residual[None])[:, 0]])

    def profile(self, sums: Floats) -> Profile:
        return Profile(sums[:, 0], sums[:, 1:], np.empty((len(sums), 0)), np.ones(len(sums)))
