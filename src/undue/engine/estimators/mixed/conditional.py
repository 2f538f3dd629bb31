"""The random effects given the data and the parameters: their modes, and the variance that is left."""

from typing import Self

import numpy as np

from undue.engine.arrays import Floats
from undue.engine.estimators.mixed.layouts import Factorisation
from undue.engine.estimators.mixed.likelihood import Sorted
from undue.engine.likelihood.families import Family
from undue.engine.linalg.runs import Runs, dot, product

MOST_STEPS = 200
FULL_STEP = 0.5  # in eta; a longer one is damped
SETTLED = 1e-6  # a Newton step this short in eta leaves an error of its square


class Conditional:
    """The rows of some owners, each a run of whole units with its own parameters."""

    def __init__(
        self, data: Sorted, family: Family, owners: Runs, root: Floats, beta: Floats, nuisance: Floats
    ) -> None:
        """`owners` are runs of cells, and the parameters end in (m, owners)."""
        self.data, self.family, self.owners = data, family, owners
        self.rows = Runs(owners.sum(data.cells.lengths))
        self.root, self.nuisance = owners.spread(root), self.rows.spread(nuisance)
        self.zz = data.z[:, None, None] * data.z[:, None]
        if owners.count == 1:
            self.fixed = beta[..., 0].T @ data.x + data.offset
        else:
            self.fixed = (self.rows.repeat(beta) * data.x[:, None]).sum(axis=0) + data.offset

    def along(self, u: Floats) -> Floats:
        """Z Lambda u: (r, m, cells) -> (m, n)."""
        return dot(self.data.cells.repeat(product(self.root, u[:, None])[:, 0]), self.data.z[:, None])

    def across(self, values: Floats) -> Floats:
        """Each cell's share of Z'values: (m, n) -> (r, m, cells)."""
        return self.data.cells.sum(self.data.z[:, None] * values)

    def factorise(self, weights: Floats) -> tuple[Factorisation, Floats]:
        """H, and each cell's Z'WZ Lambda."""
        zz_root = product(self.data.cells.sum(self.zz * weights), self.root)
        return self.data.layout.factorise(product(self.root.swapaxes(0, 1), zz_root)), zz_root

    def solve(self, factor: Factorisation, values: Floats, less: Floats | float = 0) -> Floats:
        """H^-1 (Lambda'Z'values - less)."""
        right = product(self.root.swapaxes(0, 1), self.across(values)[:, None])[:, 0] - less
        return factor.solve(right[:, None])[:, 0]

    def variances(self, inverse: Floats) -> Floats:
        """Of each row's eta, given the data and the parameters."""
        of_effects = product(product(self.root, inverse), self.root.swapaxes(0, 1))
        return dot(dot(self.data.cells.repeat(of_effects), self.data.z[:, None, None]), self.data.z[:, None])

    def find_modes(self, u: Floats) -> Self:
        """From a guess, (r, 1, cells), by Newton's method. A long step is damped in place of a search."""
        data, first = self.data, self.data.layout.first[:, None]
        eta, length = self.fixed + self.along(u), np.ones((1, 1))
        for _ in range(MOST_STEPS):
            point = self.family.at(data.y, eta, *self.nuisance)
            factor = self.factorise(data.weights * point.observed())[0]
            step = self.solve(factor, data.weights * point.score(), first * u)
            change = self.along(step)
            length = data.units.max(np.abs(change))
            if (length > FULL_STEP).any():
                share = np.where(length > FULL_STEP, np.log1p(length) / length, 1)
                step, change = step * data.layout.units.spread(share), change * data.units.spread(share)
            u, eta = u + step, eta + change
            if not (length > SETTLED).any():
                break
        else:
            eta = np.where(data.units.spread(length) > SETTLED, np.nan, eta)
        self.u, self.eta = u, eta
        return self
