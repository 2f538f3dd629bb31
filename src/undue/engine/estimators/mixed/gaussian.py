"""The Gaussian likelihood, with beta and sigma profiled out, from each cell's cross-products.

With V = W^-1 + Z Lambda Lambda'Z' and M = [X y]'V^-1 [X y], whose Schur complement is the penalised residual
sum of squares S (Bates and others 2015):

    ML      -2 l = log|H| + n log S
    REML    -2 l = log|H| + (n - p) log S + log|X'V^-1 X|

The sums over units are n, and then log|H| and M, each with its derivatives in theta.
"""

import numpy as np

from undue.engine.arrays import Floats, Ints
from undue.engine.estimators.mixed.covariance import Covariance
from undue.engine.estimators.mixed.layouts import Crossed, Nested
from undue.engine.estimators.mixed.likelihood import Cuts, Likelihood, Profile, Sorted
from undue.engine.linalg.runs import Runs, product


class GaussianLikelihood(Likelihood):
    def __init__(self, data: Sorted, covariance: Covariance, reml: bool) -> None:
        super().__init__(data, covariance)
        self.reml = reml
        self.costs = data.layout.units.lengths * (len(data.x) + 1)
        root = np.sqrt(data.weights)
        self.z = (data.z * root)[:, None]
        self.xy = (np.vstack([data.x, data.y - data.offset]) * root)[:, None]
        self.zz, self.zxy = data.cells.products(self.z, self.z), data.cells.products(self.z, self.xy)
        self.by_unit = data.units.products(self.xy, self.xy)
        self.overall = self.by_unit.sum(axis=-1, keepdims=True)

    def _total(self, parameters: Floats) -> Floats:
        layout, everything = self.data.layout, self.data.all_cells
        products = self.zz, self.zxy, self.overall, np.array([len(self.data.y)])
        return self._sums(layout, everything, parameters.T[..., None], *products)[..., 0].T

    def of_units(self, units: Ints, parameters: Floats, cuts: Cuts | None) -> Floats:
        data, (cells, layout) = self.data, self.data.copies(units)
        zz, zxy = self.zz.take(cells, axis=-1), self.zxy.take(cells, axis=-1)
        plain, n = self.by_unit.take(units, axis=-1), data.units.lengths[units]
        if cuts is not None:
            z, xy = self.z.take(cuts.rows, axis=-1), self.xy.take(cuts.rows, axis=-1)
            moved = layout.units.starts - data.layout.units.starts[units]
            places = data.cell_of_row[cuts.rows] + cuts.runs.repeat(moved)
            alike = Runs.of_equal(places)
            zz[..., places[alike.starts]] -= alike.products(z, z)
            zxy[..., places[alike.starts]] -= alike.products(z, xy)
            plain, n = plain - cuts.runs.products(xy, xy), n - cuts.runs.lengths
        return self._sums(layout, layout.units, parameters.T[:, None], zz, zxy, plain, n)[:, 0].T

    def _sums(
        self,
        layout: Nested | Crossed,
        owners: Runs,
        theta: Floats,
        zz: Floats,
        zxy: Floats,
        plain: Floats,
        n: Ints,
    ) -> Floats:
        """For each owner, which is a run of cells with parameters of its own: (K, m, owners)."""
        root = self.covariance.root(owners.spread(theta))
        zz_root, right = product(zz, root), product(root.swapaxes(0, 1), zxy)
        factor = layout.factorise(product(root.swapaxes(0, 1), zz_root))
        modes, inverse = factor.solve(right), factor.inverse()
        residual = zxy - product(zz_root, modes)  # Z'V^-1 [X y]
        log_dets = [factor.log_det if owners.count > 1 else factor.log_det.sum(axis=-1, keepdims=True)]
        matrices = [plain - sum(map(owners.products, right, modes))]
        for row, column in zip(self.covariance.rows, self.covariance.columns, strict=True):
            log_dets.append(2 * owners.sum((zz_root[row] * inverse[column]).sum(axis=0)))
            half = owners.products(residual[row], modes[column])
            matrices.append(-half - half.swapaxes(0, 1))
        shape = theta.shape[1:]
        return np.concatenate([np.broadcast_to(n, (1, *shape)), log_dets, np.reshape(matrices, (-1, *shape))])

    def matrices(self, sums: Floats) -> Floats:
        """M and its derivatives, (m, 1 + t, p + 1, p + 1)."""
        return sums[:, len(self.start) + 2 :].reshape(len(sums), -1, len(self.xy), len(self.xy))

    def profile(self, sums: Floats) -> Profile:
        log_dets, matrices = sums[:, 1 : len(self.start) + 2], self.matrices(sums)
        information, p = matrices[:, 0, :-1, :-1], len(self.data.x)
        sign, log_information = np.linalg.slogdet(information)
        inverse = np.linalg.inv(np.where(sign[:, None, None] > 0, information, np.eye(p)))
        beta = np.where(sign[:, None] > 0, np.matvec(inverse, matrices[:, 0, :-1, -1]), np.nan)
        contrast = np.column_stack([-beta, np.ones(len(beta))])[:, None]
        squares, df = np.vecdot(np.matvec(matrices, contrast), contrast), sums[:, 0] - p * self.reml
        deviance = log_dets[:, 0] + df * np.log(squares[:, 0])
        slope = log_dets[:, 1:] + (df / squares[:, 0])[:, None] * squares[:, 1:]
        if self.reml:
            deviance += log_information
            slope += np.einsum("mij,mtij->mt", inverse, matrices[:, 1:, :-1, :-1])
        return Profile(-deviance / 2, -slope / 2, beta, squares[:, 0] / df)

    def modes(self, parameters: Floats) -> Floats:
        contrast = np.append(-self.profile(self.total(parameters[None])).beta, 1)
        root = self.covariance.root(parameters[:, None, None])
        right = product(root.swapaxes(0, 1), np.einsum("rjmc,j->rmc", self.zxy, contrast)[:, None])
        factor = self.data.layout.factorise(product(root.swapaxes(0, 1), product(self.zz, root)))
        return factor.solve(right)[:, 0, 0]
