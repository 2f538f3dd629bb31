"""Maximise a partial likelihood, also where it rises for ever along some direction."""

from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Self

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints
from undue.engine.estimators.cox.likelihood import PartialLikelihood
from undue.engine.estimators.cox.risk_sets import RiskSets
from undue.engine.linalg.least_squares import gram_schmidt, involved
from undue.engine.linalg.runs import Runs
from undue.engine.solve.halving import halve_step

MOST_STEPS = 200
ALIASED = 1e-11  # of a column's sum of squares: less information than this is rounding error
CONVERGED = 1e-7  # the most that a last step moves a linear predictor; the error left is about its square
LONGEST_STEP = 10.0  # in the same units, at first
STALLED = 1e-10  # a gain this small from a long step suggests an infinite coefficient
RUNAWAY = 50.0  # a log hazard ratio between ordinary rows


@dataclass(frozen=True, kw_only=True)
class Spells:
    """Rows at risk in (entry, time], where times are ranks. All have a weight above 0."""

    positions: Ints  # in the input
    x: Floats  # (p, n)
    time: Ints
    entry: Ints | None
    event: Bools
    strata: Ints
    weights: Floats
    offset: Floats | None
    efron: bool

    def take(self, rows: Ints) -> Self:
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **{name: value.take(rows, axis=-1) for name, value in arrays.items()})  # type: ignore[arg-type]

    def sorted(self) -> tuple[Self, RiskSets]:
        sets = RiskSets(self.time, self.entry, self.event, self.strata, self.efron)
        return self.take(sets.order), sets


@dataclass(frozen=True, kw_only=True)
class Solution:
    spells: Spells  # in the order of the risk sets
    at_fit: PartialLikelihood  # in coordinates where the information is the identity
    basis: Floats  # (p, rank), from those coordinates to the given ones
    converged: bool
    aliased: Bools
    null: Floats  # (p, p): in each aliased column, a combination that is constant within every risk set
    infinite: Bools


def solve(spells: Spells, start: Floats | None = None) -> Solution:
    """An infinite coefficient ranks some rows below every event. In the limit, those are strata apart."""
    spells, sets = spells.sorted()
    centred = spells.x - _stratum_medians(spells.x, spells.strata)
    offset = spells.offset
    if offset is not None:
        offset = offset - _stratum_medians(offset[None], spells.strata)[0]
    at = PartialLikelihood(
        sets=sets, x=centred, offset=offset, weights=spells.weights, coef=np.zeros(len(centred))
    )
    squares = np.vecdot(centred * at.expected, centred)
    basis, aliased, null = gram_schmidt(at.information(), lambda _, column: ALIASED * (column**2 @ squares))
    at = replace(at, x=basis.T @ centred, coef=np.zeros(basis.shape[1]))
    if start is not None and not aliased.any():
        at = max(at, replace(at, coef=np.linalg.inv(basis) @ start), key=attrgetter("value"))
    at, converged, ranks = _newton(at, spells)
    if ranks is not None:
        limit = solve(replace(spells, strata=ranks))
        lost = limit.null * (limit.aliased & ~aliased)
        infinite = limit.infinite | involved(lost[None], np.sqrt(squares)[None])[0]
        return replace(limit, aliased=aliased, infinite=infinite & ~aliased)
    if converged:
        root = np.linalg.cholesky(at.information())
        at = replace(at, x=np.linalg.inv(root) @ at.x, coef=at.coef @ root)
        basis = basis @ np.linalg.inv(root).T
    # Where a continuous predictor orders every event, the risks overflow before the gains die away.
    runaway = not converged and np.subtract(*np.percentile(at.eta, [90, 10])) > RUNAWAY
    sizes = np.abs(basis @ at.coef) * np.sqrt(squares)
    infinite = (sizes > 0.01 * sizes.max()) & runaway
    return Solution(
        spells=spells,
        at_fit=at,
        basis=basis,
        converged=converged,
        aliased=aliased,
        null=null,
        infinite=infinite,
    )


def _stratum_medians(x: Floats, strata: Ints) -> Floats:
    """A middling value of each column in each row's stratum. Centring changes nothing, and saves digits."""
    runs = Runs.of_equal(strata)
    probes = runs.starts[:, None] + (np.arange(9) * runs.lengths[:, None]) // 9
    return runs.spread(np.median(x[:, probes], axis=2))


def _newton(at: PartialLikelihood, spells: Spells) -> tuple[PartialLikelihood, bool, Ints | None]:
    """Where it ends, whether that is the maximum, and the limit's strata if the likelihood rises for ever."""
    longest = LONGEST_STEP
    for _ in range(MOST_STEPS):
        score = at.score()
        step = np.asarray(np.linalg.lstsq(at.information(), score, rcond=1e-15)[0], np.float64)
        moves = step @ at.x
        reach, gain = np.abs(moves).max(initial=0), step @ score / spells.weights.mean()
        if reach < CONVERGED or (abs(gain) < 1e-22 and reach < 1e-3):
            return at.moved(step), True, None
        if gain < STALLED and reach > 1e-2 and (ranks := _limit_strata(at, spells, moves)) is not None:
            return at, False, ranks
        floor = at.value - 1e-12 * abs(at.value)
        found = halve_step(partial(at.moved, step), floor, min(longest / reach, 1), CONVERGED / reach)
        if found is None:
            break
        at, share = found
        longest = max(longest, 3 * share * reach)
    return at, False, None


def _limit_strata(at: PartialLikelihood, spells: Spells, moves: Floats) -> Ints | None:
    """Rows that the step moves alike, if parting them from the others leaves the likelihood as it is."""
    order = np.lexsort((moves, spells.strata))
    apart = (np.diff(moves[order]) > 1e-5 * np.ptp(moves)) | (np.diff(spells.strata[order]) != 0)
    ranks = np.empty(len(moves), np.intp)
    ranks[order] = np.r_[0, np.cumsum(apart)]
    sets = RiskSets(spells.time, spells.entry, spells.event, ranks, spells.efron)
    eta, weights = at.eta[sets.order][None], spells.weights[sets.order]
    parted = PartialLikelihood(sets=sets, x=eta, offset=None, weights=weights, coef=np.ones(1))
    more = ranks.max() + 1 > len(np.unique(spells.strata))
    return ranks if more and abs(parted.value - at.value) < 1e-6 * spells.weights.mean() else None
