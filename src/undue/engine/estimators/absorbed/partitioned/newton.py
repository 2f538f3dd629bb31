"""Newton's method for the global parameters. Each step is one pass over the partitions."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from undue.engine.arrays import Bools, Floats
from undue.engine.estimators.absorbed.likelihood import STALLED, is_last_step, profile_step
from undue.engine.estimators.absorbed.partitioned.sums import Globals, Panel, Sums, sums_of
from undue.engine.estimators.absorbed.separation import overlapping
from undue.engine.estimators.interface import Status
from undue.engine.likelihood.families import Family
from undue.engine.linalg.factors import REDUNDANT, Triangle, redundant_by_pivoting
from undue.engine.linalg.least_squares import gram_schmidt
from undue.engine.linalg.within import ALIASED
from undue.engine.solve.halving import halve_step

MOST_STEPS = 60

Passes = Callable[[Callable[[Panel], Any]], list[Any]]  # a job's result for each partition
Step = tuple[Floats, Floats, Floats]  # in the effects, the coefficients and the nuisance parameters


class Reduced(NamedTuple):
    """The whole table's sums, with the small factors eliminated too."""

    sums: Sums
    triangle: Triangle
    through: Floats  # (lines, levels): each line's coefficients on the small factors' dummies
    gram: Floats
    root: Floats  # (p, r): the regressors' bread is root root'
    aliased: Bools

    @property
    def rank(self) -> int:
        return self.sums.levels + int(self.triangle.kept.sum()) + self.root.shape[1]


def total(passes: Passes, at: Globals, **options: Any) -> Sums | None:
    """None if no row is in the fit."""
    found = [sums for part in passes(partial(sums_of, at=at, **options)) for sums in part]
    return Sums(*(reduce(np.add, values) for values in zip(*found, strict=True))) if found else None


def reduced(sums: Sums) -> Reduced:
    triangle = Triangle.of(sums.schur.copy(), redundant_by_pivoting(sums.schur, sums.level_weights))
    through, p = triangle.solve(sums.across), len(sums.squares)
    gram = sums.gram - through @ sums.across.T
    rounding = REDUNDANT * sums.gram.diagonal()[:p] + ALIASED**2 * sums.squares
    root, aliased, _ = gram_schmidt(gram[:p, :p], lambda j, _: rounding[j])
    return Reduced(sums, triangle, through, gram, root, aliased)


def separated_levels(passes: Passes, family: Family, width: int) -> Bools:
    """The small factors' levels that are all 0, or all 1, once such levels of any factor are set aside."""

    def resisting(panel: Panel, separated: Bools) -> Floats:
        live = np.flatnonzero((panel.rows.prior() > 0) & ~np.any([separated[it] for it in panel.others], 0))
        live = live[overlapping(family, panel.rows.y, [panel.level], live)]
        sides = panel.rows.y[live] > 0, (panel.rows.y[live] < 1) | (not family.two_sided)
        return np.sum([[np.bincount(it[live], side, width) for side in sides] for it in panel.others], 0)

    separated = np.zeros(width, bool)
    while width and family.can_separate:
        now = np.sum(passes(partial(resisting, separated=separated)), 0).min(axis=0) == 0
        if (now == separated).all():
            break
        separated = now
    return separated


class _Trial(NamedTuple):
    at: Globals
    sums: Sums | None

    @property
    def value(self) -> float:
        return -np.inf if self.sums is None else self.sums.value


def maximise(passes: Passes, family: Family, at: Globals) -> tuple[Globals, Status]:
    """A likelihood that keeps rising ever more slowly has separated rows."""

    def trial(at: Globals, step: Step, share: float) -> _Trial:
        moved = _moved(at, step, share)
        return _Trial(moved, total(passes, moved, observed=True))

    sums, before = total(passes, at, observed=True), np.inf
    if sums is None:
        return at, Status.SEPARATED if family.can_separate else Status.TOO_FEW_ROWS
    for _ in range(MOST_STEPS if np.isfinite(sums.value) else 0):
        assert sums is not None
        step, length = _step(reduced(sums), family, at)
        unit = sums.unit(family)
        if is_last_step(length, before, unit, 1e-26 * sums.size):
            return _moved(at, step, 1), Status.OK
        if length < STALLED * unit and family.can_separate and family.concave and 0.2 < length / before < 0.6:
            return at, Status.SEPARATED
        if (found := halve_step(partial(trial, at, step), sums.value - 1e-12 * sums.size)) is None:
            break
        (at, sums), before = found[0], length
    return at, Status.NOT_CONVERGED


def _moved(at: Globals, step: Step, share: float) -> Globals:
    effects, coef, nuisance = (share * change for change in step)
    return Globals(at.effects + effects, at.coef + coef, at.nuisance + nuisance, at.separated)


def _step(found: Reduced, family: Family, at: Globals) -> tuple[Step, float]:
    """With its squared length."""
    sums, p = found.sums, len(at.coef)
    slopes = found.gram[p:, :p] @ found.root @ found.root.T  # the later lines' coefficients on x
    left = found.gram[p:, p:] - slopes @ found.gram[:p, p:]  # and the products of what that leaves of them
    slope = sums.nuisance_score - sums.gram[p:-1, -1] + left[:-1, -1]
    information = sums.nuisance_information + left[:-1, :-1]
    change = profile_step(family, at.nuisance, slope, information, sums.moments[1] / sums.moments[0])
    length = found.through[-1] @ sums.across[-1] + slopes[-1] @ found.gram[:p, -1]
    shares = np.append(-change[: len(slope)], 1)
    coef = shares @ slopes
    step = shares @ found.through[p:] - coef @ found.through[:p], coef, change
    return step, float(length + abs(slope @ shares[:-1]))
