"""One partition at given global parameters, and the sums that it adds to Newton's step for them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import TINY, Bools, Floats, Ints, lazy, times
from undue.engine.estimators.absorbed.likelihood import unit_of
from undue.engine.estimators.absorbed.solve import Solution, solve
from undue.engine.estimators.glm.rows import Rows
from undue.engine.likelihood.families import Family
from undue.engine.linalg.factors import Elimination, Factors, level_sums, schur_complement
from undue.engine.run.row_keys import Hashes, RowKeys


@dataclass(frozen=True)
class Panel:
    """Some rows with their levels."""

    rows: Rows
    level: Ints  # in the main factor
    others: Sequence[Ints]  # for each small factor, the row's place among all of their levels
    hashes: Callable[[], Hashes]

    @lazy
    def keys(self) -> Ints:
        """Copies of a row share one. They also share their main level, and so their partition."""
        return RowKeys(self.hashes, 0).contents

    def without(self, keys: Sequence[int]) -> "Panel":
        """As many copies of a row go as the times that its key is given."""
        rows = self.rows
        for key in keys:
            rows = rows.without(np.flatnonzero((self.keys == key) & (rows.prior() > 0))[:1])
        return replace(self, rows=rows)


class Globals(NamedTuple):
    effects: Floats  # of the small factors' levels
    coef: Floats
    nuisance: Floats  # on the working scale
    separated: Bools  # the small factors' levels whose rows are set aside


class Sums(NamedTuple):
    """With the main factor eliminated. The lines are x, any nuisance cross terms, and the score."""

    schur: Floats  # S
    across: Floats  # (lines, levels): the lines' products with the small factors' dummies
    gram: Floats  # (lines, lines)
    level_weights: Floats
    squares: Floats  # of x as given
    nuisance_score: Floats
    nuisance_information: Floats  # what `gram` lacks of it
    value: float  # the log-likelihood
    size: float  # of its terms, and so of its rounding error
    n: int
    levels: int
    pearson: float
    deviance: float
    moments: Floats  # the weighted sums of 1, y and y^2, less any offset in least squares

    def unit(self, family: Family) -> float:
        return unit_of(family, self.moments[0] / self.n, self.moments[1] / self.n, self.pearson / self.n)


def solved(panel: Panel, at: Globals) -> Solution:
    """With the main levels at their best effects."""
    rows, offset = panel.rows, np.zeros(len(panel.level))
    for columns in panel.others:
        rows, offset = rows.without(np.flatnonzero(at.separated[columns])), offset + at.effects[columns]
    held = tuple(rows.family.reported(at.nuisance[None])[0].tolist())
    alone = replace(rows, x=np.zeros((len(rows), 1)), offset=offset + rows.eta(at.coef), fixed=held)
    solution = solve(alone, [panel.level])
    own = rows.take(solution.positions)
    return replace(
        solution, rows=own, coef=at.coef, nuisance=at.nuisance, infinite=np.zeros(len(at.coef), bool)
    )


def factors_of(panel: Panel, solution: Solution, width: int) -> Factors:
    kept = solution.positions
    return Factors.of_part(panel.level[kept], [columns[kept] for columns in panel.others], width)


def working_weights(solution: Solution, observed: bool) -> Floats:
    curvature = solution.likelihood.curvature() if observed else solution.point.expected()
    return np.maximum(curvature.ravel() * solution.rows.prior(), TINY)


def sums_of(
    panel: Panel, at: Globals, observed: bool, columns: Callable[[Floats], Floats] = np.asarray
) -> list[Sums]:
    """Empty for a partition with no row in the fit. `columns` makes other regressors from x."""
    solution, width = solved(panel, at), len(at.effects)
    rows, family = solution.rows, solution.rows.family
    if not len(rows):
        return []
    likelihood, weights = solution.likelihood, working_weights(solution, observed)
    nuisance_score, nuisance_information, cross = likelihood.in_nuisance()
    factors, x = factors_of(panel, solution, width), columns(rows.x.T)
    main = Elimination(Factors([factors.level]), weights)
    lines = main.residuals(np.vstack([x, cross / weights, likelihood.slopes.score / weights]))
    schur, level_weights, across = np.zeros((0, 0)), np.zeros(0), np.zeros((len(lines), 0))
    if factors.others:
        _, schur, level_weights = schur_complement(factors, weights, main.totals)
        across = np.array([level_sums(factors, line * weights) for line in lines])
    y = rows.y - rows.offset if family.linear and rows.offset is not None else rows.y
    deviance = family.deviance(rows.y, solution.point.base.mean, *at.nuisance[:, None])
    found = Sums(
        schur=schur,
        across=across,
        gram=(lines * weights) @ lines.T,
        level_weights=level_weights,
        squares=np.vecdot(x * weights, x),
        nuisance_score=nuisance_score,
        nuisance_information=nuisance_information - (cross / weights) @ cross.T,
        value=likelihood.value,
        size=likelihood.size,
        n=len(rows),
        levels=factors.levels,
        pearson=float(times(solution.point.pearson() ** 2, rows.weights).sum()),
        deviance=float(times(deviance, rows.weights).sum()),
        moments=np.array([rows.prior() @ y**power for power in range(3)]),
    )
    return [found]
