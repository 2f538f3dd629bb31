"""Each row's leverage and residual in a fit with absorbed factors, as they would be with dummies."""

from typing import NamedTuple

import numpy as np

from undue.engine.arrays import EPS, Floats, Ints, times
from undue.engine.estimators.absorbed.solve import Solution
from undue.engine.linalg.factors import Elimination
from undue.engine.linalg.within import Within
from undue.engine.solve.leverage import FRAGILE

ALONE = 1e-10  # a row whose leverage is this near 1 by the factors alone has an effect to itself
UNEQUAL = 1e-6  # or, where weights differ by this ratio, may only outweigh the others


class Leverage(NamedTuple):
    hat: Floats
    one_minus_hat: Floats  # NaN where the leverage is 1
    pearson: Floats
    rest: Floats  # the sum of squared Pearson residuals without the row, after one step


def pearson_residuals(solution: Solution) -> Floats:
    """They are 0 where the model fits exactly, and they would be rounding noise."""
    rows = solution.rows
    if rows.family.linear:
        pearson = rows.y - solution.eta
        assert solution.within is not None
        terms = solution.coef * solution.within.lengths
        noise = (64 * EPS) ** 2 * (times(rows.y, rows.weights) @ rows.y + terms @ terms)
    else:
        pearson = solution.point.pearson()
        noise = 1e-22 * times(solution.point.base.expected(), rows.weights).sum()
    pearson = times(pearson, None if rows.weights is None else np.sqrt(rows.weights))
    return pearson if pearson @ pearson > noise else np.zeros(len(pearson))


def _alone(within: Within, rows: Ints) -> Ints:
    """Those of these rows that have an effect to themselves."""
    weights = 1.0 if within.weights is None else within.weights[rows]
    rows = rows[within.effect_variances[rows] * weights > 1 - ALONE]
    if rows.size and within.weights is not None and within.weights.min() < UNEQUAL * within.weights.max():
        rows = rows[Elimination(within.effects.factors).variances()[rows] > 1 - ALONE]
    return rows


def leverage(solution: Solution, within: Within, pearson: Floats) -> Leverage:
    hat = times(within.variances, within.weights)
    left, total = 1 - hat, pearson @ pearson
    left[_alone(within, np.flatnonzero(left < FRAGILE))] = np.nan
    rest = total - pearson * pearson / left
    fragile = np.flatnonzero((left < FRAGILE) | (rest < FRAGILE * total))
    if fragile.size:
        hat, pearson = hat.copy(), pearson.copy()
        sign = np.sign(solution.point.along(np.ones(len(hat))))
    # These few differences cancel. Column i of I - H has the squared length 1 - h, and does not.
    for row in fragile[: 10 * (len(within.z) + 1)].tolist():
        column = within.annihilated(np.eye(1, len(hat), row))[0] * sign * sign[row]
        column[row] = 0
        others = column @ column  # h (1 - h)
        if hat[row] > 0.5:
            left[row] = others / hat[row] if others > 1e-24 else np.nan
            pearson[row] = column @ pearson / hat[row]
        residuals = pearson - column * (pearson[row] / left[row])
        residuals[row] = 0
        rest[row] = residuals @ residuals
    return Leverage(np.where(left > 0, hat, 1), np.where(left > 0, left, np.nan), pearson, rest)
