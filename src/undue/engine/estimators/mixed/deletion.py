"""Delete sets of rows from a nested model without a pass over the data for each.

A set changes only the units that it touches. Those are computed exactly, and the others' sums come from
`undue.engine.deletion.units`. Whatever that leaves in doubt is left for a refit.
"""

from functools import partial
from math import comb
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, spans
from undue.engine.deletion.units import PROBES, SINGULAR, find_roots, solve_deletions, solve_profiled
from undue.engine.estimators.mixed.fit import Fit
from undue.engine.estimators.mixed.gaussian import GaussianLikelihood
from undue.engine.estimators.mixed.layouts import Nested
from undue.engine.estimators.mixed.likelihood import BATCH, Cuts, in_batches
from undue.engine.estimators.mixed.peaks import DISTINCT, FAR, SEARCHED_UP_TO, candidates, is_thin
from undue.engine.linalg.runs import Runs, members_by_set
from undue.engine.run.batches import batch_mapper
from undue.engine.run.threads import in_threads
from undue.engine.solve.quasi_newton import snapped, zero_axes

MOST_SUMS = 8_000_000  # held at once, over all deletions
MOST_TOUCHED = 0.34  # of the work of a pass; a set that touches more is refitted
SHARES = 8  # into which the sets are split for a cluster
MARGIN = 0.5  # in the log-likelihood, that a lower peak may gain by moving
NUDGE = 1e-4  # away from a variance of 0


class Solved(NamedTuple):
    beta: Floats  # the working coefficients without each set
    nuisance: Floats
    settled: Bools


class Removals:
    """The sums of a likelihood, and what each of some sets takes from them."""

    def __init__(self, fit: Fit, sets: Ints) -> None:
        """`sets` has each sorted row's, or -1. Each number up to the largest occurs."""
        self.fit, self.likelihood = fit, fit.likelihood
        rows, data = members_by_set(sets)[0], fit.likelihood.data
        units = data.unit_of_row[rows]
        runs = Runs.of_equal(sets[rows] * data.units.count + units)  # of one set's rows in one unit
        self.cuts, self.sets = Cuts(units[runs.starts], rows, runs), Runs.of_equal(sets[rows[runs.starts]])
        self.costs = self.sets.sum(self.likelihood.costs[self.cuts.units] + runs.lengths)

    def total(self, parameters: Floats) -> Floats:
        return self.likelihood.total(parameters)

    def removed(self, deletions: Ints, parameters: Floats) -> Floats:
        def job(span: slice) -> Floats:
            cuts, runs = self.sets.members(deletions[span])
            sums = self.likelihood.removed(self.cuts.take(cuts), runs.repeat(parameters[span].T).T)
            return runs.sum(sums.T).T

        return in_batches(job, self.costs[deletions])

    def values(self, parameters: Floats) -> Floats:
        """The log-likelihood without each set, all at the same parameters."""
        removed = self.removed(np.arange(self.sets.count), np.tile(parameters, (self.sets.count, 1)))
        return self.likelihood.profile(self.total(parameters[None]) - removed).value

    def gradient(self, sums: Floats) -> Floats:
        return self.likelihood.profile(sums).gradient


class _Gradients(NamedTuple):
    """Of a likelihood whose sums are its value and then its gradient."""

    removals: Removals

    def total(self, theta: Floats) -> Floats:
        return self.removals.total(theta)[:, 1:]

    def removed(self, deletions: Ints, theta: Floats) -> Floats:
        return self.removals.removed(deletions, theta)[:, 1:]


def delete_quickly(fit: Fit, sets: Ints, count: int) -> Solved:
    """`sets` has the set of each input row, or -1. Each of `count` holds a row of the fit."""
    width = fit.nuisance(fit.parameters[None], fit.sums).shape[1]
    found = Solved(
        np.full((count, len(fit.columns)), np.nan), np.full((count, width), np.nan), np.zeros(count, bool)
    )
    sets, likelihood = sets[fit.order], fit.likelihood
    if not (isinstance(likelihood.data.layout, Nested) and fit.identified) or is_thin(likelihood):
        return found
    every = Removals(fit, sets)
    touched = every.sets.sum(likelihood.costs[every.cuts.units])
    light = np.flatnonzero(touched < MOST_TOUCHED * likelihood.costs.sum())
    mapper, most = batch_mapper.get(), max(MOST_SUMS // fit.sums.size, 500)
    if mapper is not in_threads:
        most = min(most, max(len(light) // SHARES, 4 * PROBES))
    parts = [light[span] for span in spans(len(light), most)]
    solved = (mapper if len(parts) > 1 else map)(partial(_solve, fit, sets), parts)
    for part, values in zip(parts, solved, strict=True):
        for whole, own in zip(found, values, strict=True):
            whole[part] = own
    return found


def _numbered(sets: Ints, chosen: Ints) -> Ints:
    numbers = np.full(sets.max() + 2, -1)
    numbers[chosen] = np.arange(len(chosen))
    return numbers[sets]


def _solve(fit: Fit, sets: Ints, chosen: Ints) -> Solved:
    removals, likelihood, count = Removals(fit, _numbered(sets, chosen)), fit.likelihood, len(chosen)
    parameters, sums = np.tile(fit.parameters, (count, 1)), np.tile(fit.sums, (count, 1))
    settled = np.zeros(count, bool)
    if count * likelihood.costs.sum() <= BATCH:
        parameters, settled, sums = _solve_directly(removals)
    elif not isinstance(likelihood, GaussianLikelihood):
        parameters, settled = solve_deletions(_Gradients(removals), fit.parameters, fit.information, count)
    elif count >= comb(len(fit.parameters) + 1, 2):
        parameters, settled, sums = solve_profiled(removals, fit.parameters, fit.information, count)
    sums[~settled] = fit.sums
    if isinstance(likelihood, GaussianLikelihood):
        settled &= _well_determined(likelihood, sums, fit.sums)
    parameters = snapped(np.where(settled[:, None], parameters, fit.parameters), likelihood.folds)
    settled &= _keep_enough_levels(fit, removals)
    if len(fit.order) <= SEARCHED_UP_TO:
        settled &= _squared_shifts(fit, parameters) < FAR**2
    if fit.screened:
        heights = likelihood.profile(sums).value
        settled &= ~_beaten(removals, heights + DISTINCT, candidates(likelihood.covariance))
    if len(fit.rivals):
        settled &= ~_beaten(removals, removals.values(fit.parameters) - MARGIN, np.array(fit.rivals))
    settled[settled] = _peaks(removals, np.flatnonzero(settled), parameters[settled])
    return Solved(fit.beta(parameters, sums), fit.nuisance(parameters, sums), settled)


def _solve_directly(removals: Removals) -> tuple[Floats, Bools, Floats]:
    """In a small table, a true pass for every deletion costs no more than a polynomial would."""
    fit, every = removals.fit, np.arange(removals.sets.count)
    root = np.linalg.inv(np.linalg.cholesky(fit.information))

    def left(deletions: Ints, shift: Floats) -> Floats:
        parameters = fit.parameters + shift @ root
        return removals.total(parameters) - removals.removed(deletions, parameters)

    start = np.zeros((len(every), len(root)))
    shift, settled = find_roots(lambda *at: removals.gradient(left(*at)) @ root.T, every, start)
    return fit.parameters + shift @ root, settled, left(every, shift)


def _well_determined(likelihood: GaussianLikelihood, sums: Floats, full: Floats) -> Bools:
    """Subtraction loses its digits where a set has nearly all of a column, or of the residual."""
    left, whole = likelihood.matrices(sums)[:, 0], likelihood.matrices(full)[0, 0]
    scale = np.sqrt(whole.diagonal())
    sign, log_left = np.linalg.slogdet(left / np.outer(scale, scale))
    log_whole = np.linalg.slogdet(whole / np.outer(scale, scale)).logabsdet
    return (sign > 0) & (log_left > log_whole + np.log(100 * SINGULAR))


def _keep_enough_levels(fit: Fit, removals: Removals) -> Bools:
    """The sets that surely leave a Gaussian model some cell of two rows."""
    data = fit.likelihood.data
    spare = len(data.y) - data.cells.count
    return (removals.sets.sum(removals.cuts.runs.lengths) < spare) | (not fit.problem.rows.family.linear)


def _squared_shifts(fit: Fit, parameters: Floats) -> Floats:
    shift = parameters - fit.parameters
    return np.vecdot(shift @ fit.information, shift)


def _beaten(removals: Removals, values: Floats, others: Floats) -> Bools:
    """The deletions whose log-likelihood is above these values at any of the other parameters."""
    return np.logical_or.reduce([removals.values(parameters) > values for parameters in others])


def _peaks(removals: Removals, deletions: Ints, parameters: Floats) -> Bools:
    """Where the full fit has a variance of 0, so has each root. Which of them are peaks, and not saddles?

    Their curvature is first judged at the full fit's parameters, and then truly, from the most doubtful on.
    """
    fit, peaks = removals.fit, np.ones(len(deletions), bool)
    axes = zero_axes(fit.parameters, fit.likelihood.folds)
    if not (axes.size and deletions.size):
        return peaks
    root = np.linalg.inv(np.linalg.cholesky(fit.information[np.ix_(axes, axes)]))

    def curvature_left(some: Ints, at: Floats) -> Floats:
        slopes = []
        for nudge in NUDGE * np.eye(len(fit.parameters))[axes]:
            removed = removals.removed(some, np.broadcast_to(at + nudge, (len(some), len(nudge))))
            slopes.append(removals.gradient(removals.total(at + nudge) - removed)[:, axes])
        curvature = root @ np.nan_to_num(np.stack(slopes, axis=2) / -NUDGE) @ root.T
        return np.linalg.eigvalsh(curvature + curvature.mT)[:, 0] / 2

    at_full_fit = curvature_left(deletions, fit.parameters[None])
    order = np.argsort(at_full_fit - np.sqrt(_squared_shifts(fit, parameters)))
    for span in spans(len(order), 2 * PROBES):
        left = curvature_left(deletions[order[span]], parameters[order[span]])
        peaks[order[span]] = left > 0
        if left.min() > 0.25:
            break
    return peaks
