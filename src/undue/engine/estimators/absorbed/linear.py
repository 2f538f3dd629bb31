"""Deleting sets of rows from least squares with absorbed factors, in closed form. For a GLM it is one step.

With the main factor eliminated, a set's rows V and residuals e are first inflated for their share of their
main levels. In whitened coordinates the estimates then lose (Cook and Weisberg 1982)

    V'(I - VV')^-1 e.

That is singular where the set holds whole levels, which does no harm unless a
reported coefficient goes with them.
"""

from collections.abc import Callable

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints, diagonal, spans
from undue.engine.linalg.factors import BLOCK_CELLS, Elimination
from undue.engine.linalg.within import Within
from undue.engine.run.batches import by_size
from undue.engine.run.threads import in_threads

RIDGE = 1e-13  # makes those singular systems solvable
MOST_INFLATION = 1e4  # of a coefficient's variance; past it the formula loses digits, and a refit is needed


def downdate(within: Within, scores: Floats, sets: Ints, count: int) -> tuple[Floats, Bools]:
    """Each set's whitened dfbeta, (count, r), and whether it can be trusted."""
    change, sound = np.zeros((count, len(within.z))), np.zeros(count, bool)
    lines = np.vstack([scores if within.weights is None else scores / within.weights, within.z])

    def job(numbers: Ints, table: Ints) -> None:
        rows = inflated(within.effects, lines, table)
        # The first columns are e and the reported coordinates, whose variances grow by the rest of this.
        products = lost(rows[..., 1:], rows[..., : len(lines)])[:, 1:]
        change[numbers] = products[..., 0]
        sound[numbers] = np.abs(diagonal(products[..., 1:])).max(axis=1) < MOST_INFLATION

    for_sets(job, sets, len(within.z) + within.effects.factors.width)
    return change, sound


def for_sets(job: Callable[[Ints, Ints], None], sets: Ints, width: int) -> None:
    """`job` gets some sets' numbers and a table of their rows, for each of which it holds `width` values."""
    parts = [
        (numbers[span], table[span])
        for numbers, table in by_size(sets, len(sets))
        for span in spans(len(numbers), BLOCK_CELLS // 4 // (table.shape[1] * width))
    ]
    list(in_threads(lambda part: job(*part), parts))


def lost(v: Floats, residuals: Floats) -> Floats:
    """r'(I - VV')^-1 r for each set, which is r'r + r'V (I - V'V)^-1 V'r if that is the smaller system."""
    by_rows = v.shape[1] < v.shape[2]
    system, right = (-v @ v.mT, residuals) if by_rows else (-v.mT @ v, v.mT @ residuals)
    diagonal(system)[:] += 1 + RIDGE
    products = right.mT @ np.linalg.solve(system, right)
    return products if by_rows else products + residuals.mT @ residuals


def inflated(effects: Elimination, variables: Floats, table: Ints) -> Floats:
    """These sets' rows, padded with -1: the variables less their effects, then the other factors."""
    from scipy.sparse import csr_array

    (owner, _), rows = np.nonzero(table >= 0), table[table >= 0]
    weights = np.ones(len(rows)) if effects.weights is None else effects.weights[rows]
    lines = np.column_stack([variables[:, rows].T, effects.whitened(rows)])
    pairs, piece = np.unique(
        owner * effects.factors.levels + effects.factors.level[rows], return_inverse=True
    )
    held, whole = np.bincount(piece, weights), effects.totals[pairs % effects.factors.levels]
    means = csr_array((weights / held[piece], (piece, np.arange(len(rows))))) @ lines
    # A whole level has means of 0, and needs no inflation.
    inflation = np.where(held < whole * (1 - 1e-12), np.sqrt(whole / (whole - held)) - 1, -1)
    padded = np.zeros((*table.shape, lines.shape[1]))
    padded[table >= 0] = (lines + (means * inflation[:, None])[piece]) * np.sqrt(weights)[:, None]
    return padded
