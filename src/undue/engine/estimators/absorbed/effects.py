"""How deletions move the effects of a single absorbed factor, which its dummies' measures need.

A deletion takes z'c + u[g] from the linear predictor of a row of level g, where c is its whitened dfbeta. In
least squares u is 0 in every level that the deletion does not touch. In a GLM it is a smooth function of the
global parameters there, which a polynomial gives for all but the largest deletions.
"""

import numpy as np

from undue.engine.arrays import Floats, Ints, lazy, spans, times
from undue.engine.deletion.units import PROBES, TOLERANCE, monomials_of
from undue.engine.estimators.absorbed.deletion import has_few_global
from undue.engine.estimators.absorbed.levels import Levels, SetEquations, level_totals
from undue.engine.estimators.absorbed.model import Absorbed
from undue.engine.linalg.factors import BLOCK_CELLS


class LevelShifts:
    """u, for the deletion of each row of the fit. A row that cannot be deleted has NaN."""

    def __init__(self, core: Absorbed, exact: bool) -> None:
        within, fitted = core.within, core.solution.positions
        self.core, self.level, self.totals = core, within.effects.factors.level, within.effects.totals
        if not exact or core.rows.family.linear or core.dispersion == 0:
            self.change = (within.z * core.step_factor).T
            self.own = core.step_factor / self.totals[self.level]
            self.powers, self.polynomial = np.zeros((len(fitted), 0)), np.zeros((0, len(self.totals)))
            self.large, self.large_lines = np.zeros(0, np.intp), self.polynomial
            return
        self.change = self.whitened(core.measure("dfbeta")[fitted])
        self.own = core.own_change - np.vecdot(self.change, within.z.T)
        self.change[~np.isfinite(self.own)] = self.own[~np.isfinite(self.own)] = np.nan
        self._interpolate(self._theta(self.change, core.deleted[0].nuisance[fitted]))

    def whitened(self, dfbeta: Floats) -> Floats:
        return dfbeta @ np.linalg.inv(self.core.within.root).T

    @lazy
    def _levels(self) -> Levels:
        return Levels(self.core.solution, self.core.within, self.core.solution.free)

    @lazy
    def _centres(self) -> Floats:
        """`Levels` centres z under the observed weights, and these are the means that it takes off."""
        return level_totals(self.level, self.core.within.z - self._levels.z) / np.bincount(self.level)

    def _theta(self, change: Floats, nuisance: Floats) -> Floats:
        solution = self.core.solution
        if not solution.free:
            return -change
        return np.hstack([-change, solution.rows.family.working(nuisance) - solution.nuisance])

    def _untouched(self, theta: Floats) -> Floats:
        """u by true passes, if every level kept its rows."""
        return theta[:, : len(self._centres)] @ self._centres - self._levels.passes(theta)[1]

    def _interpolate(self, theta: Floats) -> None:
        """Fit a polynomial. Then take true passes from the largest deletion down, until it is good enough."""
        known = np.nan_to_num(theta) * ~np.isnan(self.own[:, None])
        scale = np.maximum(np.abs(known).mean(axis=0), 1e-12)
        degree = 2 if has_few_global(self.core.within) else 1
        self.powers = np.hstack(monomials_of(known / scale, degree))
        points = np.random.default_rng(0).normal(size=(self.powers.shape[1] + PROBES, len(scale)))
        points = np.vstack([points, -points])
        found = self._untouched(points * scale)
        self.polynomial = np.linalg.lstsq(np.hstack(monomials_of(points, degree)), np.nan_to_num(found))[0]
        length = np.sqrt(np.vecdot(self.change, self.change) + self.totals[self.level] * self.own**2)
        order = np.argsort(-(np.linalg.norm(known / scale, axis=1) ** 3) / length)
        order, lines, done = order[: np.count_nonzero(~np.isnan(length))], [self.polynomial[:0]], 0
        while done < len(order):
            batch = order[done : done + max(PROBES, done // 4)]
            lines.append(self._untouched(known[batch]))
            done += len(batch)
            misses = np.sqrt((lines[-1] - self.powers[batch] @ self.polynomial) ** 2 @ self.totals)
            if (misses <= TOLERANCE * length[batch]).all():
                break
        self.large, self.large_lines = order[:done], np.vstack(lines)

    @lazy
    def _place_among_large(self) -> Ints:
        places = np.full(len(self.level), -1)
        places[self.large] = np.arange(len(self.large))
        return places

    def lines(self, rows: Ints) -> Floats:
        """(rows, levels)."""
        lines, places = self.powers[rows] @ self.polynomial, self._place_among_large[rows]
        lines[places >= 0] = self.large_lines[places[places >= 0]]
        lines[np.arange(len(rows)), self.level[rows]] = self.own[rows]
        return lines

    def at_level(self, level: int) -> Floats:
        values = self.powers @ self.polynomial[:, level]
        values[self.large] = self.large_lines[:, level]
        return np.where(self.level == level, self.own, values)

    def sum_of_squares(self, weights: Floats) -> Floats:
        """For each deletion, the sum over the rows of these weights times (z'c + u)^2."""
        z, c, polynomial = self.core.within.z, self.change, self.polynomial
        totals = np.bincount(self.level, weights)
        sums = level_totals(self.level, z * weights)
        form = self.powers @ ((polynomial * totals) @ polynomial.T) + 2 * c @ (sums @ polynomial.T)
        # The polynomial's value at the row's own level gives way to the true one.
        guess, cross = np.vecdot(self.powers, polynomial.T[self.level]), np.vecdot(c, sums.T[self.level])
        own = (self.own - guess) * (totals[self.level] * (self.own + guess) + 2 * cross)
        of_levels = np.vecdot(form, self.powers) + own
        for span in spans(len(self.large), BLOCK_CELLS // len(totals)):
            lines = self.lines(rows := self.large[span])
            of_levels[rows] = np.vecdot(lines, lines * totals + 2 * c[rows] @ sums)
        return np.maximum(np.vecdot(c @ ((z * weights) @ z.T), c) + of_levels, 0)

    def of_sets(self, sets: Ints, change: Floats, nuisance: Floats) -> Floats:
        """u for sets of the fit's rows, (sets, levels): NaN in a level that goes; inf in one separated."""
        core, chosen, shape = self.core, sets >= 0, (len(change), len(self.totals))
        cells = (sets * shape[1] + self.level)[chosen]

        def by_cell(values: Floats) -> Floats:
            return np.bincount(cells, values, shape[0] * shape[1]).reshape(shape).astype(float, copy=False)

        if core.rows.family.linear:
            weights = times(np.ones(len(sets)), core.within.weights)[chosen]
            moved = np.vecdot(core.within.z.T[chosen], change[sets[chosen]]) * weights
            lines = by_cell(core.score_of(core.pearson)[chosen] + moved) / (self.totals - by_cell(weights))
        else:
            theta = np.nan_to_num(self._theta(change, nuisance))
            lines = self._untouched(theta)
            owner, level, effect = SetEquations(self._levels, sets).effects(theta)
            lines[owner, level] = np.vecdot(-change[owner], self._centres.T[level]) - effect
        return np.where(by_cell(np.ones(len(cells))) == np.bincount(self.level), np.nan, lines)
