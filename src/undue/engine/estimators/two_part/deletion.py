"""Exact deletion from a two-part model: its equations, and the limits that a deletion may leave."""

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints
from undue.engine.deletion.units import solve_deletions
from undue.engine.estimators.two_part.peak import Peak
from undue.engine.estimators.two_part.rows import Predictor
from undue.engine.linalg.runs import Runs

FEW_CELLS = 200  # distinct rows of the zero part's design that are each watched for leaving a limit
NEARLY = 0.8  # a deletion that goes this share of the way to leaving a limit, to first order, is refitted
LONG = 2.0  # standard errors. The root after a longer shift need not be the peak that a refit finds


class SetEquations:
    """In the free parameters alone. `members` lists the rows of each set in turn, in the runs `sets`."""

    def __init__(self, peak: Peak, members: Ints, sets: Runs) -> None:
        self.peak, self.members, self.sets = peak, members, sets

    def whole(self, free: Floats) -> Floats:
        theta = np.tile(self.peak.theta, (len(free), 1))
        theta[:, self.peak.free] = free
        return theta

    def total(self, theta: Floats) -> Floats:
        return self.peak.rows.total_scores(self.whole(theta))[:, self.peak.free]

    def removed(self, deletions: Ints, theta: Floats) -> Floats:
        places, runs = self.sets.members(deletions)
        scores = self.peak.rows.row_scores(self.members[places], runs.repeat(self.whole(theta).T).T)
        return runs.sum(scores.T).T[:, self.peak.free]


def leverage_in(part: Predictor) -> Floats:
    """In that part's design, under the prior weights."""
    return part.weights * np.einsum("pn,pn->n", part.working, part.working)


def delete_sets(peak: Peak, members: Ints, sets: Runs) -> tuple[Floats, Bools]:
    """Theta without each set, and which are settled. The others need a refit."""
    equations, free = SetEquations(peak, members, sets), peak.free
    information = peak.information[np.ix_(free, free)]
    found, settled = solve_deletions(equations, peak.theta[free], information, sets.count)
    theta, shift = equations.whole(found), found - peak.theta[free]
    settled &= (theta[:, peak.rows.places[2]] >= 0).all(axis=1)
    settled &= np.vecdot(shift @ information, shift) < LONG**2
    # A set that has all of a part's information in some direction leaves a ridge of roots.
    for part in peak.rows.count, peak.rows.zero:
        for at in np.flatnonzero(settled & (sets.sum(leverage_in(part)[members]) > 0.999)):
            rows = members[sets.span(slice(at, at + 1))]
            settled[at] = np.linalg.norm(part.working[:, rows] * np.sqrt(part.weights[rows]), 2) < 0.9995
    return theta, settled & ~_may_leave_limit(equations, shift)


def _may_leave_limit(equations: SetEquations, shift: Floats) -> Bools:
    """A limit stays the peak while the likelihood falls on every way in from it."""
    peak = equations.peak
    cells = _faded_cells(peak)
    slopes = _inward_slopes(peak, peak.theta, cells)
    if not slopes.size:
        return np.zeros(len(shift), bool)
    total, errors = slopes.sum(axis=0), 1e-4 / np.sqrt(np.diag(peak.information)[peak.free])
    nearby = equations.whole(peak.theta[peak.free] + np.diag(errors))
    changes = [_inward_slopes(peak, theta, cells).sum(axis=0) - total for theta in nearby]
    own = equations.sets.sum(slopes[equations.members].T).T
    return ((shift / errors) @ np.reshape(changes, (-1, len(total))) - own > -NEARLY * total).any(axis=1)


def _faded_cells(peak: Peak) -> Floats:
    """Which of the rows that have no chance of an extra zero would regain one together, (n, cells)."""
    zero = peak.rows.zero
    rows = np.flatnonzero(peak.faded & (zero.limit < 0))
    patterns, cell = np.unique(zero.x[rows], axis=0, return_inverse=True)
    if len(patterns) > FEW_CELLS:
        cell = np.zeros_like(cell)
    cells = np.zeros((len(zero.x), cell.max(initial=-1) + 1))
    cells[rows, cell] = np.exp(zero.offset[rows])
    # A cell that cannot leave the limit by itself, as along a continuous predictor, may have a rising slope.
    falling = _inward_slopes(peak, peak.theta, cells)[:, : cells.shape[1]].sum(axis=0) < 0
    return cells if falling.all() else cells.sum(axis=1, keepdims=True)


def _inward_slopes(peak: Peak, theta: Floats, cells: Floats) -> Floats:
    """Each row's share of the log-likelihood's slope on each way in from a limit, (n, ways)."""
    rows, ways = peak.rows, []
    nuisance, used = theta[rows.places[2]], np.flatnonzero(rows.used)
    if cells.size:  # in pi, at 0
        log_chance = rows.law.of_no_count(rows.predictors(theta)[0], *nuisance[:, None]).value
        ways += list(cells.T * rows.weights * np.where(rows.y == 0, np.expm1(-log_chance), -1))
    if nuisance.size and not (peak.free[-1] or rows.fixed) and rows.count.weights.any():
        scores, slope = rows.row_scores(used, np.tile(theta, (len(used), 1))), np.zeros(len(rows.y))
        slope[used] = scores[:, -1]  # in alpha, at 0
        if peak.log_series:  # in 1 / alpha, at 0, with alpha times the mean held
            level = scores[:, rows.places[0]] @ rows.count.nearest(rows.count.offset + 1)
            slope[used] = nuisance * (level - nuisance * scores[:, -1])
        ways.append(slope)
    return np.reshape(ways, (-1, len(rows.y))).T
