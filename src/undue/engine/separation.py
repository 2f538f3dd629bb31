"""Separation: rows that a model fits ever better as some coefficient runs to infinity."""

import numpy as np

from undue.engine.arrays import TINY, Bools, Floats, Ints, inner, times
from undue.engine.blocks import Block, Store
from undue.engine.families import Family
from undue.engine.squares import Squares, Weighted, involved, least_squares


def separate(
    source: Store[Block], family: Family, squares: Squares, coef: Floats, alpha: Floats, fading: Floats
) -> tuple[Store[Block], Bools]:
    """Drop the rows that are fitted exactly in the limit, and name the coefficients that run to infinity.

    A row is separated if its score at the stalled coefficients, (B, 1, p), is below `fading`, and the
    remaining rows do not determine its fit.
    """
    norms = squares.norms

    def faded(block: Block) -> Bools:
        score = times(family.at(block.y, block.eta(coef), alpha[:, None, None]).score(), block.weights)
        return family.on_boundary(block.y) & (np.abs(score) < fading[:, None, None])

    def firm_rows(block: Block) -> Weighted:
        return block.x, np.sqrt(block.prior()) * ~faded(block), block.y[:, :0]

    null = least_squares(source, firm_rows).null
    null *= (~squares.aliased & (fading > 0)[:, None])[:, None]
    scale = np.where(norms > 0, norms, 1)[..., None]
    null /= np.maximum(np.linalg.norm(null * scale, axis=1, keepdims=True), TINY)

    def remainder(block: Block) -> Block:
        loose, unit = null.mT @ block.x, block.x / scale
        return block.keeping(~(faded(block) & (inner(loose, loose) > 1e-14 * inner(unit, unit))))

    return source.derive(remainder), involved(null, norms)


def plainly_separated(source: Store[Block], family: Family, entries: Ints, sets: Ints) -> Bools:
    """Which of these deletions, (m, s), leave a column whose remaining rows all push its coefficient one way.

    Deleting the only case at a factor's level does. This proves it without the long refit that would find it.
    """

    def resisting(x: Floats, y: Floats, weights: Floats) -> Floats:
        """Whether each entry of x resists its coefficient's falling, and its rising."""
        positive, negative = (x > 0) & (weights > 0), (x < 0) & (weights > 0)
        above, below = y > 0, (y < 1) | family.counts
        return np.stack([positive & above | negative & below, positive & below | negative & above])

    def job(block: Block) -> Floats:
        counts = resisting(block.x, block.y, block.prior()).sum(axis=3)[:, entries]
        inside, place = block.locate(sets)
        which = np.nonzero(inside)[0]
        own = resisting(*(array[entries[which], :, place] for array in (block.x, block.y, block.prior())))
        for side in 0, 1:
            np.subtract.at(counts[side], which, own[side])
        return counts

    falling, rising = source.reduce(job) > 0
    return (falling != rising).any(axis=1)
