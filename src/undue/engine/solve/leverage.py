"""A solved batch of models, with each row's leverage and residual and each model's dispersion.

With W the working weights and C = (X'WX)^-1, a row's leverage is h = w x'Cx (Pregibon 1981, Annals of
Statistics 9). A free dispersion is the sum of squared Pearson residuals over n - rank, as in R.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import (
    EPS,
    Bools,
    Floats,
    Ints,
    diagonal,
    inner,
    place_in_run,
    products,
    times,
    total,
)
from undue.engine.linalg.least_squares import Weighted, least_squares
from undue.engine.run.blocks import RowBlock, Store
from undue.engine.solve.solution import Solution, above_underflow

# A difference that cancels to less than this share of its terms has under 11 digits left, and is recomputed.
FRAGILE = 1e-5
REFINED = 5e-12  # the most error left in a residual, in standard deviations


@dataclass(frozen=True, kw_only=True)
class RowFit:
    """A block at the fit. Arrays are (B, 1, n)."""

    block: RowBlock
    eta: Floats
    eta_variance: Floats  # x' C x
    hat: Floats
    pearson: Floats
    one_minus_hat: Floats  # 0 where a row has a coefficient to itself
    rest: Floats | None = None  # the Pearson sum without the row, where subtraction would lose it; else NaN


class Totals(NamedTuple):
    n: Floats  # (B, 1, 1), like the next two
    pearson: Floats
    size: Floats  # of the terms whose differences are the residuals, as a sum of squares
    gradient: Floats | None  # (B, p, 1), whitened; least squares only
    extremes: list[Floats]  # per block, (2, B, 1, 1): the largest hat, and the largest drop in the sum

    def largest(self) -> Floats:
        return self.extremes[0] if len(self.extremes) == 1 else np.max(self.extremes, axis=0)


@dataclass(frozen=True, kw_only=True)
class ModelFit:
    solution: Solution
    whitener: Floats  # (B, p, p), in working coordinates: C = whitener whitener'
    rows: Store[RowFit]
    n: Floats  # (B, 1, 1), like all that follow
    rank: Floats
    pearson: Floats
    dispersion: Floats
    perfect: Bools  # the residuals are rounding noise, and have been set to 0


def evaluate(solution: Solution) -> ModelFit:
    family, squares = solution.family, solution.squares
    whitener, precision = squares.inverse_r, squares.precision
    if not family.linear:
        whitened = least_squares(solution.blocks, partial(_working_weights, solution=solution))
        whitener, precision = whitened.inverse_r, precision + whitened.precision
    rank = (~squares.aliased).sum(axis=1, dtype=np.float64)[:, None, None]
    rows, totals = _row_pass(solution, whitener, solution.blocks)
    noise = 1e-22 * totals.size
    if totals.gradient is not None:
        if not solution.polished:
            # One round of refinement. It moves no residual by more than sqrt(h) times the gradient's length,
            # and they are redone only if that is more than rounding.
            solution = replace(solution, coef=solution.coef + (whitener @ totals.gradient)[..., 0])
            moved = totals.gradient.mT @ totals.gradient * totals.largest()[0]
            if np.count_nonzero(moved * totals.n > REFINED**2 * totals.pearson):
                rows, totals = _row_pass(solution, whitener, rows)
        terms = solution.coef * squares.norms
        noise = (16 * EPS) ** 2 * (totals.size + np.vecdot(terms, terms)[:, None, None])
    perfect = totals.pearson <= noise
    pearson = totals.pearson
    if np.count_nonzero(perfect):
        pearson = pearson * ~perfect
        rows = rows.derive(lambda fitted: replace(fitted, pearson=fitted.pearson * ~perfect))
    most_hat, most_drop = totals.largest()
    dominant = np.where(perfect | (not family.free_dispersion), np.inf, (1 - FRAGILE) * pearson)
    if np.count_nonzero((most_hat > 1 - FRAGILE) | (most_drop > dominant)):
        rows = _repair(rows, solution, whitener, dominant, 100 * precision * np.sqrt(rank[:, 0, 0]), noise)
    dispersion = pearson / (totals.n - rank) if family.free_dispersion else np.ones_like(pearson)
    return ModelFit(
        solution=solution,
        whitener=whitener,
        rows=rows,
        n=totals.n,
        rank=rank,
        pearson=pearson,
        dispersion=dispersion,
        perfect=perfect,
    )


def _working_weights(block: RowBlock, solution: Solution) -> Weighted:
    point = solution.at(block, block.eta(solution.coef[:, None]))
    expected = above_underflow(point.expected(), block, solution.family)
    weights = np.where(solution.converged[:, None, None], times(expected, block.weights), 0)
    return block.x, np.sqrt(weights), block.y[:, :0]


def _row_pass(
    solution: Solution, whitener: Floats, blocks: Store[RowBlock | RowFit]
) -> tuple[Store[RowFit], Totals]:
    """Given the rows of an earlier pass with the same whitener, it keeps their variances."""
    family, coef = solution.family, solution.coef[:, None]
    maps = np.concatenate([whitener.mT, coef], axis=1)  # so that one product with x gives both z and x'b

    def job(item: RowBlock | RowFit) -> tuple[RowFit, tuple[object, ...]]:
        if isinstance(item, RowFit):
            block, z, eta, variance = item.block, None, item.block.eta(coef), item.eta_variance
        else:
            block, mapped = item, maps @ item.x
            z, eta = mapped[:, :-1], mapped[:, -1:] + (0 if block.offset is None else block.offset)
            variance = inner(z, z)
        y, weights = block.y, block.weights
        if family.linear:
            pearson, hat = y - eta, times(variance, weights)
            size = total(y, times(y, weights))
            gradient = None if z is None else products(z, times(pearson, weights))
        else:
            point = solution.at(block, eta)
            pearson, hat = point.pearson(), variance * times(point.expected(), weights)
            size, gradient = total(point.base.expected(), weights), None
        if weights is None:
            n = np.full(size.shape, float(y.shape[-1]))
        else:
            n, pearson = total(np.sign(weights)), pearson * np.sqrt(weights)
        one_minus_hat, square = 1 - hat, pearson * pearson
        most_hat = hat.max(axis=2, keepdims=True, initial=0)
        most_drop = (square / one_minus_hat).max(axis=2, keepdims=True, initial=0)
        fitted = RowFit(
            block=block, eta=eta, eta_variance=variance, hat=hat, pearson=pearson, one_minus_hat=one_minus_hat
        )
        return fitted, (n, total(square), size, gradient, [np.array([most_hat, most_drop])])

    both = blocks.derive(job)
    return both.derive(lambda item: item[0]), Totals(*both.reduce(lambda item: item[1]))  # type: ignore[arg-type]


def _repair(
    rows: Store[RowFit],
    solution: Solution,
    whitener: Floats,
    dominant: Floats,
    precision: Floats,
    noise: Floats,
) -> Store[RowFit]:
    """Recompute what cancels for the few rows with leverage near 1, or with nearly all of the residual sum.

    With H the hat matrix, h (1 - h) is the sum of H_ij^2 over the other rows j, and the score equations
    give h r as minus the sum of H_ij r_j. Neither sum cancels, however extreme the row.
    """

    def weighted(fitted: RowFit) -> Floats:
        """Whitened rows, signed so that their products with the Pearson residuals sum to 0."""
        point = solution.at(fitted.block, fitted.eta)
        root_weights = point.along(np.sqrt(times(point.base.expected(), fitted.block.weights)))
        return (whitener.mT @ fitted.block.x) * root_weights

    def find(fitted: RowFit) -> list[tuple[Ints, Ints, Ints, Floats, Floats, Floats]]:
        fragile = (fitted.one_minus_hat < FRAGILE) | (fitted.pearson**2 > dominant * fitted.one_minus_hat)
        entry, place = np.nonzero(fragile[:, 0] & solution.converged[:, None])
        number, content, at = fitted.block.numbers(place), fitted.block.contents(place), (entry, 0, place)
        z = weighted(fitted)[entry, :, place]
        return [(entry, number, content, z, fitted.hat[at], fitted.pearson[at])]

    found = [np.concatenate(parts) for parts in zip(*rows.reduce(find), strict=True)]
    if not found[0].size:
        return rows
    by_model = np.argsort(found[0], kind="stable")
    entry, number, content, z, hat, pearson = (array[by_model] for array in found)
    slot = place_in_run(entry)
    chosen = np.zeros((len(whitener), slot.max() + 1, whitener.shape[2]))
    chosen[entry, slot] = z

    def with_others(fitted: RowFit, factor: Floats, share: float) -> tuple[Floats, Floats]:
        """Over the other rows j, the sums of v_j^2 and of v_j r_j, where v_j = factor H_ij + share r_j."""
        values = (chosen * factor) @ weighted(fitted) + share * fitted.pearson
        inside, place = fitted.block.locate(number)
        values[entry[inside], slot[inside], place] = 0
        return np.vecdot(values, values)[entry, slot], np.vecdot(values, fitted.pearson)[entry, slot]

    square, product = rows.reduce(partial(with_others, factor=np.ones(1), share=0))
    near_one = hat > 0.5
    one_minus_hat = np.where(near_one, square / hat, 1 - hat) * (~near_one | (square > precision[entry] ** 2))
    pearson = np.where(near_one, -product / hat, pearson) * (one_minus_hat > 0)
    factor = np.zeros((*chosen.shape[:2], 1))
    factor[entry, slot, 0] = np.where(one_minus_hat > 0, pearson / one_minus_hat, 0)
    rest = rows.reduce(partial(with_others, factor=factor, share=1))[0]
    rest *= rest > noise[entry, 0, 0]

    hat = np.where(near_one, 1 - one_minus_hat, hat)
    repaired = {"hat": hat, "pearson": pearson, "one_minus_hat": one_minus_hat, "rest": rest}

    def patch(fitted: RowFit) -> RowFit:
        which, place = fitted.block.copies(content)
        if not which.size:
            return fitted
        fitted = replace(fitted, rest=np.full_like(fitted.hat, np.nan))
        arrays = {name: getattr(fitted, name).copy() for name in repaired}
        for name, values in repaired.items():
            arrays[name][entry[which], 0, place] = values[which]
        return replace(fitted, **arrays)

    return rows.derive(patch)


def whitened(fit: ModelFit, entries: Ints, given: Floats) -> Floats:
    """Columns of coefficient changes, (B, p, m), in the coordinates whose squared length is the X'WX norm."""
    whitener = fit.solution.given(fit.whitener)[entries]
    diagonal(whitener)[fit.solution.squares.aliased[entries]] = 1
    return np.asarray(np.linalg.solve(whitener, given), np.float64)
