"""The maximum of a two-part likelihood, which often lies at a limit.

Rows that a part separates are held at their limit from the start. Others show only as the solver stalls:
those with no more zeros than the count explains, whose chance of an extra zero runs to 0. They are held there
too, and the rest are fitted again. Every estimate that remains is then the limit's own, to full precision.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, inner
from undue.engine.estimators.two_part.rows import Predictor, TwoPartRows
from undue.engine.likelihood.families import Family, family_of
from undue.engine.run.blocks import InMemory, RowBlock, Store
from undue.engine.solve.newton import LogLikelihood, Objective, Optimum, maximise, newton
from undue.engine.solve.separation import separate
from undue.engine.solve.solution import solve

SATURATED = 14.0  # a logit beyond this is tested for running to infinity
FURTHER = 8  # passes after a stall, each of which adds about 1 to a logit that does
SLIGHT = np.array(0.01)  # the chance of an extra zero from which a refit tries again where there was none
LOG_SERIES = 1e8  # an alpha at which the truncated negative binomial is its limit, to eight digits
DISTINCT = 1e-6  # the least difference between two peaks' log-likelihoods, for a row of mean weight


class Start(NamedTuple):
    eta: Floats | float
    zeta: Floats | float
    nuisance: Floats


@dataclass(frozen=True, kw_only=True)
class Peak:
    rows: TwoPartRows  # with those at a limit held there
    theta: Floats
    value: float
    information: Floats
    free: Bools  # the parameters that are neither fixed nor at a bound
    faded: Bools  # the rows held because the solver stalled, and which a deletion may therefore set free
    log_series: bool = False
    several: bool = False

    @property
    def at_limit(self) -> bool:
        return self.log_series or bool(self.faded.any())

    def as_start(self) -> Start:
        return Start(*self.rows.predictors(self.theta), self.theta[self.rows.places[2]])


@dataclass(frozen=True, kw_only=True)
class _Objective(Objective):
    """In log(1 + alpha), which straightens a hurdle's ridge: there the mean falls as 1 / alpha."""

    rows: TwoPartRows

    def log_likelihood(self, entries: Ints, coef: Floats, nuisance: Floats) -> LogLikelihood:
        law, alpha = replace(self.rows.law, family=self.family), np.expm1(nuisance[0])
        value, gradient, information = self.rows.log_likelihood(law, np.append(coef, alpha))
        slopes = np.append(np.ones(coef.size), 1 + alpha)
        gradient, information = gradient * slopes, information * np.outer(slopes, slopes)
        if alpha.size:
            information[-1, -1] -= gradient[-1]
        if self.free and alpha[0] > LOG_SERIES:
            value = np.array(-np.inf)
        return LogLikelihood(np.asarray(value)[None], gradient[None], information[None])


def highest_peak(given: TwoPartRows, near: Peak | None = None) -> tuple[TwoPartRows, Peak | None]:
    """The rows with the separated ones held, and their peak if one is found. `near` is a similar fit's.

    The first start is pscl's. Another's peak replaces it if it is higher, but no limit replaces a finite
    peak: the likelihood can often be raised by giving one remote zero a chance of 1, and all others 0.
    """
    rows, eta, zeta = _without_separated(given)
    if not rows.used.any():
        return rows, None
    warm = None if near is None else _climb_again(rows, near)
    if warm is not None:
        return rows, warm
    level = _level(rows)
    starts = [Start(eta, zeta, level.nuisance)]
    if not rows.law.hurdle:
        less_dispersed = level.nuisance if rows.fixed else level.nuisance / 4
        starts += [Start(eta, np.minimum(level.zeta, 0) - 2, less_dispersed), level]
    peaks = [peak for start in starts if (peak := _climb(rows, start))]
    if not peaks:
        return rows, None
    best, margin = peaks[0], DISTINCT * rows.weights[rows.used].mean()
    for peak in peaks[1:]:
        if peak.value > best.value + margin and (best.at_limit or not peak.at_limit):
            best = peak
    return rows, replace(best, several=any(abs(peak.value - best.value) > margin for peak in peaks))


def _climb_again(rows: TwoPartRows, near: Peak) -> Peak | None:
    """From a similar fit. None if that cannot be a start, or leads to a limit that it was not at."""
    if near.log_series or (near.rows.zero.limit[near.faded] > 0).any():
        return None
    start = near.as_start()
    peak = _climb(rows, start._replace(zeta=np.where(near.faded, rows.law.link.of_mean(SLIGHT), start.zeta)))
    return None if peak is None or (peak.at_limit and not near.at_limit) else peak


def _without_separated(rows: TwoPartRows) -> tuple[TwoPartRows, Floats, Floats]:
    """With the predictors of a Poisson and a logistic fit, which are separated where the two parts are."""
    hurdle, zeros = rows.law.hurdle, rows.y == 0
    event = zeros != hurdle
    while True:
        eta, low = _glm(rows.count, np.maximum(rows.y - hurdle, 0), family_of("poisson"))
        zeta, certain = _glm(rows.zero, event.astype(float), rows.law.binomial)
        if not (low | certain).any():
            return rows, eta, zeta
        count, zero = rows.count.without(low, -1), rows.zero.without(certain, np.where(event, 1, -1))
        # A zero that one part makes certain says nothing about the other.
        rows = replace(rows, count=count.without(certain & zeros, -1), zero=zero.without(low & zeros, -1))


def _glm(part: Predictor, y: Floats, family: Family) -> tuple[Floats, Bools]:
    """The linear predictor, and the rows that are separated."""
    active = part.weights > 0
    if not len(part.working):
        return part.base, np.zeros_like(active)
    solution = solve(part.blocks(y), family)
    coef = np.nan_to_num(solution.as_start().coef[0])
    return part.x @ coef + part.offset, active & ~_kept(solution.source)


def _kept(blocks: Store[RowBlock]) -> Bools:
    return np.concatenate(blocks.reduce(lambda block: [block.prior()[0, 0] > 0]))


def _level(rows: TwoPartRows) -> Start:
    """A start with no slopes, in which the zero part explains every zero."""
    family, weights, positive = rows.law.family, rows.weights * rows.used, rows.y > 0
    unit = weights[rows.used].mean() / 2
    above, below = weights[positive].sum() + unit, weights[~positive].sum() + unit
    rate = np.log((weights @ rows.y + unit) / (weights @ (positive * np.exp(rows.count.offset)) + unit))
    return Start(
        eta=rows.count.offset + rate,
        zeta=rows.law.link.of_mean((above if rows.law.hurdle else below) / (above + below)),
        nuisance=family.first_nuisance(rows.fixed),
    )


def _climb(rows: TwoPartRows, start: Start) -> Peak | None:
    faded, log_series = np.zeros(len(rows.y), bool), False
    while True:
        objective = _objective(rows, free=not (rows.fixed or log_series))
        optimum = _optimum(objective, start)
        theta = np.append(optimum.coef, optimum.nuisance)
        start = Start(*rows.predictors(theta), optimum.nuisance[0])
        if (leaving := _running_away(rows, np.asarray(start.zeta))).any():
            certain = leaving & (np.asarray(start.zeta) > 0)
            rows = replace(rows, count=rows.count.without(certain, -1))
            rows = replace(rows, zero=rows.zero.without(leaving, np.sign(start.zeta)))
            rows, faded = _without_separated(rows)[0], faded | leaving
        elif rows.law.hurdle and objective.free and start.nuisance[0] > LOG_SERIES / 1000:
            # Only alpha times the mean matters there.
            eta = start.eta + np.log(start.nuisance[0] / LOG_SERIES)
            start, log_series = Start(eta, start.zeta, np.array([LOG_SERIES])), True
        else:
            break
    sums = rows.log_likelihood(rows.law, theta)
    free = np.append(np.ones(optimum.coef.size, bool), (start.nuisance > 0) & objective.free)
    if not (optimum.converged[0] and _is_peak(sums.information[np.ix_(free, free)])):
        return None
    return Peak(
        rows=rows,
        theta=theta,
        value=float(sums.value),
        information=sums.information,
        free=free,
        faded=faded,
        log_series=log_series,
    )


def _objective(rows: TwoPartRows, free: bool) -> _Objective:
    weights, y = rows.weights[rows.used], rows.y[rows.used]
    longest = max(inner(x[None], x[None]).max() for x in (rows.count.working, rows.zero.working))
    return _Objective(
        rows=rows,
        blocks=InMemory([], len(y)),
        family=rows.law.family,
        free=free and bool(rows.law.family.nuisance),
        aliased=np.zeros((1, rows.places[2].start), bool),
        radius=np.sqrt([longest]),
        mean_weight=weights.mean(keepdims=True),
        mean_y=np.array([max(np.average(y, weights=weights), 1e-3)]),
        max_y=np.array([y.max(initial=1)]),
    )


def _optimum(objective: _Objective, start: Start) -> Optimum:
    rows = objective.rows
    coef, anchor = (
        np.append(rows.count.nearest(one.eta), rows.zero.nearest(one.zeta))[None]
        for one in (start, _level(rows))
    )
    nuisance = start.nuisance[None]
    if not (rows.fixed or rows.count.weights.any()):  # with no count to inform it, alpha has no estimate
        objective, nuisance = replace(objective, free=False), np.zeros_like(nuisance)
    optimum = maximise(objective, coef, np.log1p(nuisance), anchor, watch_stall=True)
    if optimum.stalled[0]:
        optimum = newton(objective, optimum.coef, optimum.nuisance, optimum.coef, passes=FURTHER)
    return optimum._replace(nuisance=np.expm1(optimum.nuisance))


def _running_away(rows: TwoPartRows, zeta: Floats) -> Bools:
    """The saturated rows whose logits can go on to infinity while all others stay as they are."""
    active = rows.zero.weights > 0
    logit = rows.law.logit(zeta)
    saturated = active & ((logit < -SATURATED) | (logit > SATURATED) & (rows.y == 0))
    if rows.law.hurdle or not saturated.any():
        return np.zeros_like(active)
    blocks = rows.zero.blocks((zeta > 0).astype(float))
    left, _ = separate(blocks, np.ones(1, bool), lambda block: block.within(saturated[None])[:, None])
    return active & ~_kept(left)


def _is_peak(information: Floats) -> bool:
    scale = np.sqrt(np.diag(information))
    correlations = information / np.outer(scale, scale)
    return bool(np.isfinite(correlations).all() and (np.linalg.eigvalsh(correlations) > 1e-12).all())
