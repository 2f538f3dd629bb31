"""Refit a negative binomial model, with the log link, to long series of subsets of its rows.

In a series each subset is much like the one before. So a few are fitted first, and the others start between
those, where a rough pass over the data and an exact one usually suffice; a fit from scratch takes eight. A
pass serves all the subsets at once.
The shapes are F series, S subsets in each, p coefficients and n rows.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from undue.engine.arrays import Bools, Floats, spans
from undue.engine.likelihood.families import family_of
from undue.engine.run.blocks import InMemory, RowBlock, block_rows, cut
from undue.engine.run.threads import serial_blas
from undue.engine.solve.newton import Objective, maximise, newton
from undue.engine.solve.solution import Solution, coefficients, solve
from undue.engine.solve.subset_sums import Subsets, repeated

CONVERGED = 1e-3  # a last step's size; the error left after it is well below its square
VANISHED = 1e-7  # this share of the starting information, in some direction, may be none at all
CLOSE = 0.04  # the same for a start, which single precision will do for
MOST_ROUGH = 1e6  # a larger count would swamp the others in single precision
PATIENCE = 25  # passes
STRIDE = 7  # one subset in so many is fitted first


def refit_subsets(x: Floats, y: Floats, offset: Floats, kept: Bools) -> Floats:
    """Coefficients (F, S, p) on the rows that are `kept`, (F, S, n); NaN where there are none.

    A series should end with its least dispersed rows, since the Poisson limit is tried there.
    """
    whole = RowBlock(np.ascontiguousarray(x.T)[None], y[None, None], None, offset[None, None])
    with serial_blas(), np.errstate(all="ignore"):
        full = solve(InMemory(cut(whole), len(y)), family_of("negbin"))
        found, sound = _from_nearby(full, kept)

        # Where a subset loses rank, separates or does not converge, it is fitted from scratch.
        series, subset = np.nonzero(~sound)
        for span in spans(len(series), block_rows(x.shape[1]) // len(y)):
            at = series[span], subset[span]
            rest = full.source.derive(partial(RowBlock.subset, entries=0 * at[0], masks=kept[at]))
            found[at] = coefficients(solve(rest, full.family))
    # Equal subsets must tie exactly, though they were reached from different starts.
    for place in range(1, kept.shape[1]):
        same = (kept[:, place] == kept[:, place - 1]).all(axis=1)
        found[same, place] = found[same, place - 1]
    return found


def _from_nearby(full: Solution, kept: Bools) -> tuple[Floats, Bools]:
    """The coefficients, and which of them can be trusted."""
    shape, p = kept.shape[:2], full.coef.shape[1]
    if full.objective is None or not full.converged.all() or full.infinite.any():
        return np.empty((*shape, p)), np.zeros(shape, bool)
    exact = Subsets.of(full.objective, kept)
    rough = replace(exact, precision=np.float32) if exact.max_y[0] < MOST_ROUGH else exact

    def fit(objective: Subsets, start: Floats, wanted: Bools, tolerance: float) -> tuple[Floats, Bools]:
        """The coefficients and then alpha, (F, S, p + 1), and whether each is plainly a peak."""
        coef, alpha = np.split(start.reshape(-1, p + 1), [p], axis=1)
        optimum = newton(
            objective,
            coef,
            alpha,
            coef,
            wanted=wanted.ravel(),
            watch_stall=True,
            tolerance=tolerance,
            passes=PATIENCE,
        )
        sound = optimum.converged
        sound[sound] = np.linalg.eigvalsh(optimum.information[sound, :p, :p])[:, 0] > VANISHED
        return np.hstack([optimum.coef, optimum.nuisance]).reshape(start.shape), sound.reshape(shape)

    place = np.arange(shape[1])
    first = (place == 0) | (place[::-1] % STRIDE == 0)
    whole = np.tile(np.append(full.coef, full.nuisance), (*shape, 1))
    found, sound = fit(rough, whole, np.tile(first, (shape[0], 1)), CLOSE)

    between = np.column_stack([np.interp(place, place[first], one) for one in np.eye(first.sum())])
    # Beside a failure a subset would most likely fail too, and a failure is far slower than a fresh fit.
    hopeful = ~sound[:, first] @ between.T == 0
    found, sound = fit(rough, between @ np.nan_to_num(found[:, first]), hopeful & ~first, CLOSE)
    found, sound = fit(exact, found, sound | (hopeful & first), CONVERGED)

    # A series keeps to one peak. Where the Poisson has overtaken it, there is no telling when.
    series = np.flatnonzero(sound.any(axis=1))
    last = series, (place * sound)[series].argmax(axis=1)
    if len(series):
        sound[series[_overtaken(full.objective, kept[last], found[last])]] = False
    coef = full.given(found[..., :p].mT).mT
    return np.where(full.squares.aliased, np.nan, coef), sound


def _overtaken(whole: Objective, kept: Bools, peaks: Floats) -> Bools:
    """For each mask, whether the highest peak is across the Poisson limit from this one."""

    def subsets(block: RowBlock) -> RowBlock:
        block = block.subset(np.zeros(len(kept), np.intp), kept)
        return replace(block, summary=whole.family.summarise(block.y, block.weights))

    objective = replace(whole, blocks=whole.blocks.derive(subsets), **repeated(whole, len(kept)))
    coef, alpha = peaks[:, :-1], peaks[:, -1:]
    highest = maximise(objective, coef, alpha, coef, tolerance=CONVERGED)
    return ((highest.nuisance > 0) != (alpha > 0))[:, 0]
