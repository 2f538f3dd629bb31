"""Fit a GLM with absorbed factors by Newton's method. Its state is the linear predictor, eta.

Separated rows are set aside first, where a whole level lies on one boundary, and otherwise as Newton's method
reveals them: a step that leaves every score its sign proves that no row is separated (Silvapulle 1981).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from undue.engine.arrays import TINY, Bools, Floats, Ints, lazy, times
from undue.engine.estimators.absorbed.separation import overlapping, separated_among
from undue.engine.estimators.glm.rows import Rows
from undue.engine.estimators.interface import Status
from undue.engine.likelihood.derivatives import Derivatives, Point
from undue.engine.likelihood.nuisance import each
from undue.engine.linalg.factors import Elimination, Factors
from undue.engine.linalg.least_squares import involved
from undue.engine.linalg.within import Within

MOST_STEPS = 200
CONVERGED = 1e-19  # the squared length of a step, in standard errors
STALLED = 1e-8  # with steps this short, a score that still halves is on its way to 0
LOST_SCORE = 1e-10  # a smaller score may be lost in rounding, and its sign proves nothing
SUSPECT_SCORE = 1e-5  # once steps have stalled, a row with a larger score is not separated
FAINTEST = 1e-14  # the least working weight, as a share of the mean one


class Start(NamedTuple):
    eta: Floats  # for every input row, from a fit to these rows or more
    nuisance: Floats


@dataclass(frozen=True, kw_only=True)
class Solution:
    """Arrays by row cover only the rows in the fit. Without a fit, `within` is None."""

    status: Status
    positions: Ints  # of those rows in the input
    rows: Rows
    eta: Floats
    coef: Floats  # 0 where aliased
    nuisance: Floats  # on the working scale
    infinite: Bools
    within: Within | None  # under the working weights

    @property
    def free(self) -> bool:
        """Whether the nuisance parameters are estimated."""
        return bool(self.rows.family.nuisance) and not self.rows.fixed

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "point"}

    @lazy
    def point(self) -> Point:
        return self.rows.family.at(self.rows.y, self.eta, *self.nuisance[:, None])


def solve(rows: Rows, codes: Sequence[Ints], start: Start | None = None) -> Solution:
    """`codes` hold each row's level in each factor."""
    given = kept = np.flatnonzero(rows.prior() > 0)
    while True:
        kept = kept[overlapping(rows.family, rows.y, codes, kept)]
        part, factors = _part(rows, codes, kept)
        solution, separated = _fit(part, factors, kept, start)
        if not separated.any():
            break
        kept = kept[~separated]
    if len(kept) == len(given):
        return solution
    if not kept.size:
        return replace(solution, status=Status.SEPARATED, infinite=~solution.infinite)
    if (within := solution.within) is None or not within.aliased.any():
        return solution
    # A column that only the separated rows could determine has no finite estimate.
    part, factors = _part(rows, codes, given)
    whole = Within(Elimination(factors), part.x.T)
    lost = within.null * (within.aliased & ~whole.aliased)
    return replace(solution, infinite=involved(lost[None], whole.lengths[None])[0])


def _part(rows: Rows, codes: Sequence[Ints], kept: Ints) -> tuple[Rows, Factors]:
    if len(kept) == len(rows):
        return rows, Factors(codes)
    return rows.take(kept), Factors([each[kept] for each in codes])


def _fit(rows: Rows, factors: Factors, positions: Ints, start: Start | None) -> tuple[Solution, Bools]:
    """The fit to these rows; or none, and the rows that are separated."""
    family, p = rows.family, rows.x.shape[1]
    nuisance = family.first_nuisance(rows.fixed)
    failed = Solution(
        status=Status.NOT_CONVERGED if len(rows) else Status.TOO_FEW_ROWS,
        positions=positions,
        rows=rows,
        eta=np.full(len(rows), np.nan),
        coef=np.zeros(p),
        nuisance=nuisance,
        infinite=np.zeros(p, bool),
        within=None,
    )
    separated, offset = np.zeros(len(rows), bool), 0 if rows.offset is None else rows.offset
    if not len(rows):
        return failed, separated
    x = np.ascontiguousarray(rows.x.T)
    if family.linear:
        within = Within(Elimination(factors, rows.weights), x)
        coef, residuals = within.regress((rows.y - offset)[None])
        eta = rows.y - residuals[0]
    else:
        newton = _Newton(rows, x, factors)
        try:
            if start is None or np.isnan(eta := start.eta[positions]).any():  # as for a separated row
                eta = newton.first_eta(nuisance)
            eta, nuisance, separated = newton.run(eta, nuisance if start is None else start.nuisance)
            if separated.any() or np.isnan(eta).any():
                return failed, separated
            within = newton.within(family.at(rows.y, eta, *nuisance[:, None]).expected())
        except np.linalg.LinAlgError:
            return failed, separated
        coef = within.regress((eta - offset)[None])[0]
    status = Status.OK if len(rows) > within.rank else Status.TOO_FEW_ROWS
    return replace(failed, status=status, eta=eta, coef=coef[0], nuisance=nuisance, within=within), separated


class _Newton:
    def __init__(self, rows: Rows, x: Floats, factors: Factors) -> None:
        self.rows, self.x, self.factors, self.family = rows, x, factors, rows.family
        self.free = bool(rows.family.nuisance) and not rows.fixed
        self.summary = rows.family.summarise(rows.y[None, None], rows.prior()[None, None])
        self.mean_y = np.average(rows.y, weights=rows.weights, keepdims=True)

    def within(self, curvature: Floats) -> Within:
        weights = times(np.maximum(curvature, FAINTEST * np.median(curvature[::17])), self.rows.weights)
        if not np.isfinite(weights).all():
            raise np.linalg.LinAlgError
        return Within(Elimination(self.factors, np.maximum(weights, TINY)), self.x)

    def first_eta(self, nuisance: Floats) -> Floats:
        """The fit to a guess near each response, drawn towards a constant mean until it is in range."""
        rows, family = self.rows, self.family
        offset = np.zeros(len(rows)) if rows.offset is None else rows.offset
        guess = family.link.of_mean(family.first_guess(rows.y, rows.weights))
        within = self.within(family.at(rows.y, guess, *nuisance[:, None]).expected())
        eta = guess - within.regress((guess - offset)[None])[1][0]
        constant = family.link.of_mean(family.first_guess(self.mean_y, None)) + offset - offset.mean()
        for _ in range(30):
            if np.isfinite(self._at(eta, nuisance)[2]):
                break
            eta = (eta + constant) / 2
        return eta

    def _at(self, eta: Floats, nuisance: Floats) -> tuple[Point, Derivatives, float]:
        point = self.family.at(self.rows.y, eta, *nuisance[:, None])
        slopes = point.derivatives(self.rows.weights)
        rest = self.summary.derivatives(*each(nuisance[None])).value.sum() if self.free else 0.0
        return point, slopes, float(slopes.value.sum() + rest)

    def run(self, eta: Floats, nuisance: Floats) -> tuple[Floats, Floats, Bools]:
        """The peak, with NaN if none was found; and the separated rows, if any were found instead."""
        rows, family, last = self.rows, self.family, np.inf
        boundary = family.on_boundary(rows.y) & family.can_separate
        point, slopes, value = self._at(eta, nuisance)
        for _ in range(MOST_STEPS if np.isfinite(value) else 0):
            curvature = np.maximum(point.observed(), 1e-3 * point.expected())
            step, change, length = self._step(within := self.within(curvature), slopes, nuisance)
            unit = np.mean(
                times(point.pearson() ** 2 if family.free_dispersion else np.ones(1), rows.weights)
            )
            rounding = 1e-28 * np.sum(times(curvature * (1 + eta * eta), rows.weights))
            if length < STALLED * unit + rounding:
                fading = boundary & (step * within.weights / slopes.score > 0.5)
                if (fading | boundary & (np.abs(point.score()) < LOST_SCORE)).any():
                    suspects = fading | boundary & (np.abs(point.score()) < SUSPECT_SCORE)
                    separated = separated_among(suspects, rows.y, eta, self.x, self.factors)
                    if separated.any():
                        return eta, nuisance, separated
                    boundary = separated
                # Newton's method squares the length at each step, so the next one can be foreseen.
                coming = length * min(length / last, 1) if np.isfinite(last) else length
                if coming < CONVERGED * unit + rounding or last <= length < 1e-14 * unit:
                    return eta + step, nuisance + change, np.zeros(len(eta), bool)
            share, last = min(1.0, 1 / np.max(np.abs(step) / (4 + np.abs(eta)), initial=TINY)), length
            least = value - 1e-13 * np.abs(slopes.value).sum()
            while not (trial := self._at(eta + share * step, nuisance + share * change))[2] >= least:
                if (share := share / 2) < 1e-9:
                    return eta * np.nan, nuisance, np.zeros(len(eta), bool)
            eta, nuisance = eta + share * step, nuisance + share * change
            point, slopes, value = trial
        return eta * np.nan, nuisance, np.zeros(len(eta), bool)

    def _step(self, within: Within, slopes: Derivatives, nuisance: Floats) -> tuple[Floats, Floats, float]:
        """In eta and in the nuisance parameters, each along its profile; and the step's squared length."""
        cross = slopes.nuisance.cross if self.free else ()
        step, *follow = within.response_to(np.array([slopes.score, *cross]))
        change, length = np.zeros(len(nuisance)), float(slopes.score @ step)
        rest = self.summary.derivatives(*each(nuisance[None]))
        for j, along in enumerate(follow):
            parameter, own, value = self.family.nuisance[j], j * (len(nuisance) + 1), nuisance[j : j + 1]
            slope = slopes.nuisance.score[j].sum() + rest.score[j].sum() - slopes.score @ along
            curvature = slopes.nuisance.observed[own].sum() + rest.observed[own].sum() - cross[j] @ along
            wanted = slope / parameter.step_curvature(curvature, slope, value, self.mean_y)
            change[j] = parameter.allowed_step(wanted, value, self.mean_y)[0]
            step, length = step - change[j] * along, length + abs(slope * change[j])
        return step, change, length
