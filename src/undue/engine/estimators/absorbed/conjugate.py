"""Exact deletion from a GLM with several large factors, by conjugate gradients in the linear predictor.

The full fit's information is the preconditioner, so nothing is factored again. A deletion changes it in few
directions, and each costs about one step (Nocedal and Wright 2006). A step is a pass.
"""

import numpy as np

from undue.engine.arrays import TINY, Bools, Floats
from undue.engine.deletion.units import LEAST_SHIFT, TOLERANCE
from undue.engine.estimators.absorbed.likelihood import nuisance_sums
from undue.engine.estimators.absorbed.solve import Solution
from undue.engine.likelihood.nuisance import each
from undue.engine.linalg.within import Within

MOST_STEPS = 40
FLAT = 1e-4  # with less than this share of the information left along a step, only a refit will do


def reweighted(
    solution: Solution, within: Within, weights: Floats, free: bool, sd: float
) -> tuple[Floats, Floats, Bools]:
    """Under each line of prior weights: the change in eta, the nuisance parameters, and whether they settled.

    `sd` is the root of the rows' unit. The nuisance parameters are further coordinates after the rows.
    """
    rows, family, n, count = solution.rows, solution.rows.family, len(solution.eta), len(weights)
    m = len(solution.nuisance) * free
    assert within.weights is not None
    state = np.tile(np.append(solution.eta, solution.nuisance), (count, 1))
    settled, active = np.zeros(count, bool), np.arange(count)
    flattest = np.ones(count)  # the least share of the information left along any step so far
    metric = direction = before = np.zeros(0)
    for steps in range(MOST_STEPS):
        now, prior = state[active], weights[active]
        eta = np.where(prior > 0, now[:, :n], solution.eta)
        point = family.at(rows.y, eta, *now[:, n:].T[..., None])
        gradient, curvature = point.score() * prior, point.observed() * prior
        if free:
            terms = point.derivatives(prior).nuisance
            summary = family.summarise(np.tile(rows.y, (len(now), 1, 1)), prior[:, None])
            score, corner = nuisance_sums(terms, summary.derivatives(*each(now[:, n:])))
            gradient = np.hstack([gradient, score])
        if not steps:
            metric = np.append(within.weights, np.abs(np.diag(corner.mean(axis=0))) if free else [])
        ascent = np.hstack([within.response_to(gradient[:, :n]), gradient[:, n:] / metric[n:]])
        length = np.vecdot(ascent * metric, ascent)
        if steps:  # Polak and Ribiere's share of the last direction
            last = np.vecdot(before * metric, before)
            share = np.maximum(length - np.vecdot(ascent * metric, before), 0) / (last + TINY)
        direction = ascent + share[:, None] * direction if steps else ascent
        along, beside = direction[:, :n], direction[:, n:]
        bend = np.vecdot(curvature * along, along)
        if free:
            bend += 2 * np.einsum("jkn,kn,kj->k", np.array(terms.cross), along, beside)
            bend += np.einsum("ki,kij,kj->k", beside, corner, beside)
        left = bend / (np.vecdot(direction * metric, direction) + TINY)
        stride = np.vecdot(ascent * metric, direction) / (bend + TINY)
        reach = np.max(np.abs(along) * (prior > 0) / family.link.scale(eta), axis=1)
        state[active, : n + m] += direction * np.minimum(stride, 0.7 / (reach + TINY))[:, None]
        moved = np.linalg.norm((state[active, :n] - solution.eta) * within.weights @ within.z.T, axis=1)
        allowed = TOLERANCE * np.maximum(moved, LEAST_SHIFT * sd)
        flattest[active] = np.clip(left, FLAT, flattest[active])
        settled[active] = np.sqrt(length) < allowed * flattest[active]
        going = ~settled[active] & (left > FLAT)
        if family.can_separate:  # a score that has all but vanished may be on its way to 0
            faded = np.abs(point.score()) < FLAT * np.abs(solution.point.score())
            settled[active] &= ~(faded & (prior > 0) & family.on_boundary(rows.y)).any(axis=1)
        if not (active := active[going]).size:
            break
        direction, before = direction[going], ascent[going]
    return state[:, :n] - solution.eta, state[:, n:], settled
