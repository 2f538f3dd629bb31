"""The solver: damped Newton steps in the coefficients and nuisance parameters, for a batch of models.

Each step solves (observed information) step = gradient, and is quartered until it raises the likelihood. Its
size is the most that it moves a linear predictor, or a nuisance parameter, each on its own scale. The shapes
are B models, p coefficients, m nuisance parameters and q = p + m.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from undue.engine.arrays import EPS, TINY, Bools, Floats, Ints, diagonal, products, total
from undue.engine.likelihood.families import Family, family_of
from undue.engine.likelihood.nuisance import each
from undue.engine.run.blocks import RowBlock, Store

CONVERGED = 1e-6  # a last step's size. Convergence is quadratic, so the error left is about 1e-12
TRUSTED = 0.1  # a shorter step is taken untested: its change in the likelihood can be mostly rounding
STALLED = 1e-7  # a gain this small from a step that is still long: rows may be running to the boundary
LEVEL = 1e-15  # a gain of a few EPS: where a peak is known to exist, this is it
# Round figures, well above what an ordinary fit needs: it takes under ten passes, with steps of about 1.
MAX_PASSES = 150
FIRST_STEP_LIMIT = 10.0


@dataclass(frozen=True, kw_only=True)
class Objective:
    """A batch of likelihoods, in coordinates where the starting information is the identity."""

    blocks: Store[RowBlock]
    family: Family
    free: bool  # whether there are nuisance parameters to estimate
    aliased: Bools  # (B, p): coordinates that are 0 in every row
    radius: Floats  # (B,), like the rest: the size of a step of length 1
    mean_weight: Floats
    mean_y: Floats
    max_y: Floats

    def log_likelihood(self, entries: Ints, coef: Floats, nuisance: Floats) -> "LogLikelihood":
        """Of these models. One with a second linear predictor has its own."""
        everything = len(entries) == len(self.radius)

        def job(block: RowBlock) -> tuple[Floats, Floats, Floats]:
            block = block if everything else block.take(entries)
            return block_sums(block, self.family, block.eta(coef[:, None]), nuisance)

        sums = LogLikelihood(*self.blocks.reduce(job))
        diagonal(sums.information)[:, : coef.shape[1]] += self.aliased[entries]
        return sums


class LogLikelihood(NamedTuple):
    """With its derivatives, in which the nuisance parameters come last."""

    value: Floats  # (B,)
    gradient: Floats  # (B, q)
    information: Floats  # (B, q, q), observed


class Optimum(NamedTuple):
    coef: Floats  # (B, p)
    nuisance: Floats  # (B, m)
    value: Floats  # (B,)
    converged: Bools
    stalled: Bools
    information: Floats  # (B, q, q), one step short of the optimum


def block_sums(
    block: RowBlock, family: Family, eta: Floats, nuisance: Floats
) -> tuple[Floats, Floats, Floats]:
    """One block's share of `LogLikelihood`: sum l, sum x dl/deta and -sum x x' d2l/deta2, and so on."""
    x, parameters = block.x, each(nuisance)
    rows = family.at(block.y, eta, *parameters).derivatives(block.weights)
    value, gradient, information = total(rows.value), products(x, rows.score), products(x * rows.observed, x)
    if m := len(family.nuisance):
        summed = block.summary.derivatives(*parameters)
        value += summed.value
        score = [total(a) + b for a, b in zip(rows.nuisance.score, summed.score, strict=True)]
        observed = [total(a) + b for a, b in zip(rows.nuisance.observed, summed.observed, strict=True)]
        cross = np.concatenate([products(x, term) for term in rows.nuisance.cross], axis=2)
        last = np.concatenate([cross, np.concatenate(observed, axis=1).reshape(-1, m, m)], axis=1)
        gradient = np.concatenate([gradient, *score], axis=1)
        information = np.concatenate([np.concatenate([information, cross.mT], axis=1), last], axis=2)
    return value[:, 0, 0], gradient[..., 0], information


def _uphill(information: Floats, vectors: Floats) -> Floats:
    """Solve for these (B, p, m) vectors, the first being the gradient, with any upward curvature reversed."""
    try:
        solved = np.linalg.solve(information, vectors)
        wrong = ~(np.vecdot(solved[..., 0], vectors[..., 0]) >= 0)
    except np.linalg.LinAlgError:
        solved, wrong = np.empty_like(vectors), np.ones(len(vectors), bool)
    if wrong.any():
        values, axes = np.linalg.eigh(information[wrong])
        sizes = np.maximum(np.abs(values), 1e-15 * np.abs(values).max(axis=1, keepdims=True) + TINY)
        solved[wrong] = axes @ (axes.mT @ vectors[wrong] / sizes[..., None])
    return np.asarray(solved, np.float64)


def nuisance_step(
    family: Family, nuisance: Floats, slope: Floats, curvature: Floats, mean_y: Floats
) -> Floats:
    """Newton's step on the profile likelihood, whose curvature is (B, m, m), within the bounds."""

    def allowed(change: Floats) -> Floats:
        for j, parameter in enumerate(family.nuisance):
            change[:, j] = parameter.allowed_step(change[:, j], nuisance[:, j], mean_y)
        return change

    own, m = diagonal(curvature), len(family.nuisance)
    for j, parameter in enumerate(family.nuisance):
        own[:, j] = parameter.step_curvature(own[:, j], slope[:, j], nuisance[:, j], mean_y)
    change = allowed(slope / own)
    # With several, solve jointly for those that no bound holds. Each round can find one more that is held.
    for _ in range(m if m > 1 else 0):
        moving = change != 0
        coupled = (moving[:, :, None] & moving[:, None]) | np.eye(m, dtype=bool)
        change = allowed(_uphill(curvature * coupled, (slope * moving)[..., None])[..., 0])
    return change


def newton_step(
    objective: Objective, sums: LogLikelihood, nuisance: Floats, mean_y: Floats
) -> tuple[Floats, Floats, Floats]:
    """The next step in the coefficients and in the nuisance parameters, and twice the gain that it promises.

    Eliminating the coefficients leaves the profile likelihood, whose curvature is the Schur complement.
    """
    p = objective.aliased.shape[1]
    gradient, information = sums.gradient[:, :p], sums.information[:, :p, :p]
    if not objective.free:
        step = _uphill(information, gradient[..., None])[..., 0]
        return step, np.zeros_like(nuisance), np.vecdot(step, gradient)
    cross = sums.information[:, :p, p:]
    solved = _uphill(information, np.concatenate([gradient[..., None], cross], axis=2))
    step, adjustment = solved[..., 0], solved[..., 1:]
    slope = sums.gradient[:, p:] - np.vecdot(cross.mT, step[:, None])
    curvature = sums.information[:, p:, p:] - cross.mT @ adjustment
    change = nuisance_step(objective.family, nuisance, slope, curvature, mean_y)
    gain = np.vecdot(step, gradient) + np.vecdot(slope, change)
    return step - np.vecdot(adjustment, change[:, None]), change, gain


def newton(
    objective: Objective,
    coef: Floats,
    nuisance: Floats,
    anchor: Floats,
    *,
    watch_stall: bool = False,
    rival: Floats | None = None,
    tolerance: float = CONVERGED,
    wanted: Bools | None = None,
    passes: int = MAX_PASSES,
    peak_exists: bool = False,
) -> Optimum:
    """Maximise each likelihood from this start, retreating towards `anchor` if it is infeasible.

    An entry also counts as stalled once it plainly cannot reach its `rival`'s likelihood. Where a
    `peak_exists`, it may be level to the last digit in some direction, and any point of that ridge will do.
    """
    size, columns = coef.shape
    step, change = coef - anchor, np.zeros_like(nuisance)
    coef, nuisance = anchor.copy(), nuisance.copy()
    value, step_size = np.full(size, -np.inf), np.full(size, np.inf)
    converged, stalled = np.zeros((2, size), bool)
    active = np.ones(size, bool) if wanted is None else wanted.copy()
    information = np.zeros((size, *[columns + len(objective.family.nuisance)] * 2))
    for _ in range(passes):
        if not (tried := np.flatnonzero(active)).size:
            break
        sums = objective.log_likelihood(tried, coef[tried] + step[tried], nuisance[tried] + change[tried])
        feasible = np.isfinite(sums.value + sums.gradient.sum(axis=1) + sums.information.sum(axis=(1, 2)))
        rounding = 1e-13 * np.abs(value[tried]) if peak_exists else 0
        better = feasible & ((sums.value >= value[tried] - rounding) | (step_size[tried] < TRUSTED))
        back, on = tried[~better], tried[better]
        for array in step, change, step_size:
            array[back] /= 4
        active[back[step_size[back] < 1e-12]] = False

        coef[on] += step[on]
        nuisance[on] += change[on]
        sums = LogLikelihood(*(array[better] for array in sums))
        value[on], information[on] = sums.value, sums.information
        if peak_exists:  # Levenberg's damping, which only a ridge feels, keeps rounding from steering
            curvature = diagonal(sums.information)[:, :columns]
            curvature += 4 * EPS * np.abs(curvature).max(axis=1, keepdims=True, initial=0)
        step[on], change[on], gain = newton_step(objective, sums, nuisance[on], objective.mean_y[on])
        before = step_size[on]
        moved = np.hypot.reduce(step[on], axis=1, initial=0) * objective.radius[on]
        # Where the likelihood is nearly linear, Newton's step is far too long. Allow one beyond the first
        # limit only if it is at most three times the last step that raised the likelihood.
        limit = np.maximum(FIRST_STEP_LIMIT, 3 * np.where(np.isfinite(before), before, 0))
        if (moved > limit).any():
            share = np.minimum(limit / moved, 1)
            step[on] = step[on] * share[:, None]
            change[on] = change[on] * share[:, None]
            moved = moved * share
        now = moved
        for j, parameter in enumerate(objective.family.nuisance if objective.free else ()):
            scale = parameter.scale(nuisance[on, j], objective.max_y[on])
            now = np.maximum(now, np.abs(change[on, j]) / scale)
        step_size[on] = now
        # A short step that fails to shrink is rounding noise, unless it is a creep along a bound.
        noise = (now < 1e-4) & (now > before / 2) & (gain < 1e-8 * objective.mean_weight[on])
        if peak_exists:
            noise |= gain < LEVEL * objective.mean_weight[on] * np.minimum(objective.mean_y[on], 1)
        converged[on] = done = (now < tolerance) | noise
        stalled[on] = watch_stall & ~done & (now > 1e-2) & (gain < STALLED * objective.mean_weight[on])
        if rival is not None:
            stalled[on] = value[on] + 4 * gain < rival[on]
        active[on] = ~done & ~stalled[on]
    coef, nuisance = coef + step * converged[:, None], nuisance + change * converged[:, None]
    return Optimum(coef, nuisance, value, converged, stalled, information)


def _newton_with_restart(
    attempt: Callable[..., Optimum], coef: Floats, anchor: Floats, wanted: Bools, patience: int
) -> Optimum:
    """A start far up an exponential wall descends one unit a pass. From a constant mean, none is that far."""
    optimum = attempt(coef, wanted=wanted, passes=patience)
    if (again := wanted & ~optimum.converged & ~optimum.stalled).any():
        for first, second in zip(optimum, attempt(anchor, wanted=again), strict=True):
            first[again] = second[again]
    return optimum


def maximise(objective: Objective, coef: Floats, nuisance: Floats, anchor: Floats, **options: Any) -> Optimum:
    """The higher of two peaks: one inside the nuisance parameters' bounds, and one at the family's limit."""
    family = objective.family
    attempt = partial(newton, objective, nuisance=nuisance, anchor=anchor, **options)
    optimum = _newton_with_restart(attempt, coef, anchor, np.ones(len(coef), bool), patience=50)
    if not objective.free or family.limit is None:
        return optimum
    lower = np.array([parameter.lower for parameter in family.nuisance])
    if not (inside := optimum.converged & (optimum.nuisance > lower).any(axis=1)).any():
        return optimum
    simpler = replace(objective, family=family_of(family.limit, family.link.name), free=False)
    attempt = partial(
        newton, simpler, nuisance=nuisance[:, :0], anchor=anchor, rival=optimum.value, **options
    )
    limit = _newton_with_restart(attempt, optimum.coef, anchor, inside, patience=5)
    higher = limit.converged & (limit.value > optimum.value + 1e-9 * objective.mean_weight)
    optimum.coef[higher], optimum.nuisance[higher] = limit.coef[higher], lower
    optimum.value[higher] = limit.value[higher]
    return optimum


def proves_overlap(objective: Objective, optimum: Optimum) -> Bools:
    """Whether each optimum is itself a proof that no row is separated.

    By Stiemke's lemma none is, if some weights with the signs of the rows' scores sum the rows of x to 0. The
    scores after a last, short Newton step are such weights, unless rounding could have hidden a long one.
    """
    columns = optimum.coef.shape[1]
    margin = np.where(
        optimum.converged[:, None, None], optimum.information[:, :columns, :columns], np.eye(columns)
    )
    size = np.maximum(diagonal(margin).max(axis=1), objective.radius**2 * objective.mean_weight)
    diagonal(margin)[:] -= 1e-8 * size[:, None]
    try:
        np.linalg.cholesky(margin)
    except np.linalg.LinAlgError:
        return optimum.converged & (np.linalg.eigvalsh(np.nan_to_num(margin))[:, 0] > 0)
    return optimum.converged.copy()
