"""Fit a GLM with absorbed factors, and set aside its separated rows as they come to light."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, lazy
from undue.engine.estimators.absorbed.likelihood import LogLikelihood
from undue.engine.estimators.absorbed.newton import Newton
from undue.engine.estimators.absorbed.separation import overlapping
from undue.engine.estimators.glm.model import GLM
from undue.engine.estimators.glm.rows import Rows
from undue.engine.estimators.interface import Status
from undue.engine.likelihood.derivatives import Point
from undue.engine.linalg.factors import Elimination, Factors
from undue.engine.linalg.least_squares import involved
from undue.engine.linalg.within import Within
from undue.engine.solve.peaks import searched

MOST_SEARCHED_LEVELS = 200  # the search for peaks forms their dummies


class Start(NamedTuple):
    eta: Floats  # for every input row, from a fit to these rows or more; NaN where separated
    nuisance: Floats
    several_peaks: bool = False  # and this is the highest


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
        return {name: value for name, value in vars(self).items() if name != "likelihood"}

    @lazy
    def likelihood(self) -> LogLikelihood:
        return LogLikelihood(self.rows, self.eta, self.nuisance)

    @property
    def point(self) -> Point:
        return self.likelihood.point


def highest_peak(rows: Rows, codes: Sequence[Ints]) -> Start | None:
    """Where the fit with dummies would search for it, and those are few."""
    if not searched(rows.family, len(rows)):
        return None
    dummies = [level[:, None] == np.unique(level[rows.prior() > 0]) for level in codes]
    if sum(it.shape[1] for it in dummies) > MOST_SEARCHED_LEVELS:
        return None
    dense = GLM.of(replace(rows, x=np.hstack([*dummies, rows.x])), exact=False)
    if not dense.estimates.fitted[0]:
        return None
    return Start(dense.linear_predictor, dense.solved.nuisance[0], bool(dense.estimates.several_peaks[0]))


def solve(rows: Rows, codes: Sequence[Ints], start: Start | None = None) -> Solution:
    """`codes` hold each row's level in each factor."""
    given = kept = np.flatnonzero(rows.prior() > 0)
    if start is not None:  # a row that is separated stays so without any others
        kept = kept[~np.isnan(start.eta[kept])]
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
        newton = Newton(rows, x, factors)
        try:
            if start is None:
                peak = newton.peak(newton.first_guess(nuisance))
            else:
                peak = newton.peak(newton.at(start.eta[positions], start.nuisance))
            if peak is None:
                return failed, newton.separated
            eta, nuisance, within = peak.eta, peak.nuisance, newton.within(peak.point.expected())
        except np.linalg.LinAlgError:
            return failed, separated
        coef = within.regress((eta - offset)[None])[0]
    status = Status.OK if len(rows) > within.rank else Status.TOO_FEW_ROWS
    return replace(failed, status=status, eta=eta, coef=coef[0], nuisance=nuisance, within=within), separated
