"""Each row of a fitted mixed model, given the random effects. Arrays here follow the fit's sorted rows."""

import numpy as np

from undue.engine.arrays import Floats, lazy
from undue.engine.estimators.capabilities import RandomEffects
from undue.engine.estimators.mixed.conditional import Conditional
from undue.engine.estimators.mixed.fit import Fit
from undue.engine.estimators.mixed.laplace import LaplaceLikelihood
from undue.engine.linalg.runs import product

SPACING = 1e-5


class ConditionalRows:
    def __init__(self, fit: Fit) -> None:
        self.fit, likelihood, family = fit, fit.likelihood, fit.problem.rows.family
        self.data, self.nuisance = likelihood.data, likelihood.nuisance(fit.parameters)
        theta = fit.parameters[: len(likelihood.covariance.start)]
        root, nuisance = likelihood.covariance.root(theta[:, None, None]), self.nuisance[:, None, None]
        beta = fit.beta(fit.parameters[None], fit.sums).T[..., None]
        self.given = Conditional(self.data, family, self.data.all_cells, root, beta, nuisance)
        self.u = likelihood.modes(fit.parameters)[:, None]
        self.random = self.given.along(self.u)[0]
        self.eta = self.given.fixed[0] + self.random
        self.point = family.at(self.data.y, self.eta, *self.nuisance)
        self.weights = (self.data.weights * self.point.expected()).ravel()
        self.pearson = np.sqrt(self.data.weights) * self.point.pearson().ravel()
        self.deviance = self.data.weights * family.deviance(self.data.y, self.point.base.mean, *self.nuisance)
        self.factor = self.given.factorise(self.weights[None])[0]

    @lazy
    def adjusted_x(self) -> Floats:
        """x less what the random effects would take up of it: W^-1 V^-1 X, as (p, n)."""
        given = self.given
        return np.vstack(
            [x - given.along(given.solve(self.factor, (self.weights * x)[None])) for x in self.data.x]
        )

    @lazy
    def eta_variances(self) -> Floats:
        """What the random effects' errors give them, at fixed coefficients."""
        return self.given.variances(self.factor.inverse())[0]

    @lazy
    def hat(self) -> Floats:
        """The diagonal of the map from the working response to the fitted eta, random effects included."""
        x = self.adjusted_x
        of_beta = (np.linalg.inv((x * self.weights) @ self.data.x.T) @ x * x).sum(axis=0)
        return self.weights * (self.eta_variances + of_beta)

    @lazy
    def influence(self) -> Floats:
        """The derivative of the working coefficients in each row's weight, at fixed variances: (n, p)."""
        return (self.adjusted_x * self.data.weights * self.point.score()).T @ self.fit.bread

    def one_step(self) -> Floats:
        """The working dfbeta, (n, p). For the Gaussian at fixed variances, it is exact."""
        fit, likelihood = self.fit, self.fit.likelihood
        if not isinstance(likelihood, LaplaceLikelihood):
            return self.influence / (1 - self.hat[:, None])
        # Here the variances move beta, so each row's gradient is taken in all the parameters.
        steps = SPACING * np.eye(len(fit.parameters))
        slopes = [
            _log_predictive(likelihood, fit.parameters + step)
            - _log_predictive(likelihood, fit.parameters - step)
            for step in steps
        ]
        own = self.weights * self.eta_variances
        shift = np.transpose(slopes) @ fit.inverse_information[:, -len(fit.columns) :] / (2 * SPACING)
        return shift * ((1 - own) / (1 - self.hat))[:, None]

    def random_effects(self, dispersion: float) -> dict[str, RandomEffects]:
        covariance, found, end = self.fit.problem.covariance, {}, 0
        root = product(covariance.basis[..., None, None], self.given.root)
        modes = product(root, self.u[:, None])[:, 0, 0]
        errors = np.sqrt(dispersion * (product(root, self.factor.inverse()) * root).sum(axis=1)[:, 0])
        for factor in covariance.factors:
            own, end = slice(end, end + len(factor.effects)), end + len(factor.effects)
            values = np.full((2, factor.levels, len(factor.effects)), np.nan)
            values[:, factor.codes[self.fit.order[self.data.cells.starts]]] = modes[own].T, errors[own].T
            found[factor.name] = RandomEffects(factor.effects, *values)
        return {name: found[name] for name in covariance.as_written}


def _log_predictive(likelihood: LaplaceLikelihood, parameters: Floats) -> Floats:
    """About what each row adds to the log-likelihood: its density given the others, by one step."""
    rows, data = likelihood.at(parameters[None]), likelihood.data
    terms = likelihood.family.at(data.y, rows.eta, *rows.nuisance).derivatives(data.weights)
    variance = rows.variances(rows.factorise(terms.observed)[0].inverse())
    rest, value = 1 - terms.observed * variance, terms.value
    if likelihood.free:
        summary = likelihood.family.summarise_sets(data.y[None, None], data.weights[None, None])
        value = value + summary.derivatives(rows.nuisance).value[0]
    return (value - terms.score**2 * variance / rest / 2 + np.log(rest) / 2)[0]
