"""The highest peak of a likelihood that is not concave, by Newton's method from many starts.

At each peak some rows are fitted closely and the others are given up as outliers. So each start is a
least-squares fit that a few rows dominate, like the elemental sets of robust regression (Rousseeuw and
Leroy 1987).
"""

from dataclasses import replace
from functools import partial

import numpy as np

from undue.engine.arrays import TINY, Bools, Floats, Ints, diagonal, products, spans
from undue.engine.likelihood.families import Family
from undue.engine.run.blocks import RowBlock, block_rows
from undue.engine.solve.newton import Objective, Optimum, newton

# A search costs about STARTS fits, and rival peaks belong to small samples. Both figures are round ones.
SEARCHED_ROWS = 1000  # a larger model keeps the first peak that it reaches
STARTS = 32
_STEEPNESS = np.repeat([1.0, 5.0], [24, 8])  # the last starts are steep, and give up most of the rows


def searched(family: Family, rows: int) -> bool:
    return not family.concave and rows <= SEARCHED_ROWS


def highest_peak(
    objective: Objective,
    optimum: Optimum,
    anchor: Floats,
    nearby: tuple[Floats, Floats],
    wanted: Bools,
    peak_exists: bool,
) -> Bools:
    """Move each wanted optimum to the highest peak found, in place, and say which models have several.

    `nearby` has the parameters of each model's first start, such as the fit before a deletion.
    """
    models, several = np.flatnonzero(wanted), np.zeros_like(wanted)
    together = block_rows(anchor.shape[1]) // (STARTS * max(objective.blocks.rows, 1))
    for span in spans(len(models), together):
        some = models[span]
        entries, numbers = np.repeat(some, STARTS), np.tile(np.arange(STARTS), len(some))
        copies = _copies(objective, entries)
        nuisance = optimum.nuisance[entries]
        for j, parameter in enumerate(objective.family.nuisance if objective.free else ()):
            nuisance[:, j] = np.take(parameter.starts, numbers, mode="wrap")
        starts = anchor[entries] + (_starts(copies, numbers) - anchor[entries]) * _STEEPNESS[numbers, None]
        starts = _within_range(copies, starts, anchor[entries])
        starts[::STARTS], nuisance[::STARTS] = nearby[0][some], nearby[1][some]
        found = newton(copies, starts, nuisance, anchor[entries], passes=60, peak_exists=peak_exists)
        found.converged[at_bound(copies, found)] = False

        heights = np.column_stack([optimum.value[some], found.value.reshape(-1, STARTS)])
        peak = np.column_stack([optimum.converged[some], found.converged.reshape(-1, STARTS)])
        peaks = np.where(peak, heights, -np.inf)
        top = peaks.max(axis=1, keepdims=True)
        apart = np.abs(heights - top) > 1e-8 * np.abs(top)
        # A search that ended higher without a peak was on its way to the edge of the link's range.
        several[some] = (apart & (peak | (heights > top))).any(axis=1)
        better = np.flatnonzero(peak.any(axis=1) & (apart[:, 0] | ~peak[:, 0]))
        best = better * STARTS + peaks[better].argmax(axis=1) - 1
        for kept, values in zip(optimum, found, strict=True):
            kept[some[better]] = values[best]
    return several


def _copies(objective: Objective, entries: Ints) -> Objective:
    per_model = ("aliased", "radius", "mean_weight", "mean_y", "max_y")
    taken = {name: getattr(objective, name)[entries] for name in per_model}
    blocks = objective.blocks.derive(partial(RowBlock.take, entries=entries))
    return replace(objective, blocks=blocks, **taken)


def _starts(objective: Objective, numbers: Ints) -> Floats:
    """A row's weight in a start is a scrambled function of its values, so row order is immaterial."""
    family, columns = objective.family, objective.aliased.shape[1]
    waves = np.random.default_rng(0).normal(0, 30, (STARTS, 1, columns + 1))[numbers]
    sharpness = (4.0 + 4 * (numbers % 3))[:, None, None]
    favouring = (numbers // 4 % 2 == 1)[:, None, None]

    def normal_equations(block: RowBlock) -> tuple[Floats, Floats]:
        x, y, weights = block.x, block.y, block.prior()
        unit = x / np.sqrt(np.square(x).sum(axis=1, keepdims=True) + TINY)
        phase = waves @ np.concatenate([unit, y / objective.mean_y[:, None, None]], axis=1)
        mean = family.first_guess(y, block.weights)
        if family.proportions:  # heavy tails give up an outlier only where the fit is steep
            mean = 0.02 + 0.96 * y
        eta = family.link.of_mean(mean)
        target = eta if block.offset is None else eta - block.offset
        # Half of the starts favour the rows that the likelihood does, which make its sharpest peaks.
        weights = weights * np.where(favouring, family.at(y, eta, *family.nuisance_start).expected(), 1)
        weighted = x * (weights * np.exp(sharpness * (np.sin(phase) - 1)))
        return products(weighted, x), products(weighted, target)

    gram, moments = objective.blocks.reduce(normal_equations)
    diagonal(gram)[:] += 1e-13 * diagonal(gram).max(axis=1, keepdims=True) + TINY
    return np.asarray(np.linalg.solve(gram, moments)[..., 0], np.float64)


def _within_range(objective: Objective, starts: Floats, anchor: Floats) -> Floats:
    """Draw each start towards the anchor, if need be, until it is just inside the link's range."""
    if not objective.family.link.bounded:
        return starts

    def furthest_fall(block: RowBlock) -> list[Floats]:
        fall = 1 - block.eta(starts[:, None]) / block.eta(anchor[:, None])
        return [np.max(fall, axis=2, initial=0)]

    fall = np.max(objective.blocks.reduce(furthest_fall), axis=0)
    return anchor + (starts - anchor) * np.where(fall < 1, 1, 0.98 / fall)


def at_bound(objective: Objective, optimum: Optimum) -> Bools:
    """Models with a mean at the very end of the link's range, where the likelihood has no peak."""
    family, columns = objective.family, optimum.coef.shape[1]
    ended = np.zeros_like(optimum.converged)
    if family.constant_cv:  # whose likelihood falls to 0 at both ends
        return ended

    def at_zero(block: RowBlock) -> Floats:
        scale = family.link.scale(family.link.of_mean(family.first_guess(block.y, block.weights)))
        return np.vecdot(np.abs(block.eta(optimum.coef[:, None])) < 1e-9 * scale, block.prior())[:, 0]

    if family.link.bounded:
        ended |= objective.blocks.reduce(at_zero) > 0
    if not (family.concave or family.can_separate):
        # Where a coefficient runs to infinity, the steps stop only because the curvature has gone.
        curvatures = np.linalg.eigvalsh(optimum.information[:, :columns, :columns])
        ended |= curvatures[:, 0] < 1e-14 * curvatures[:, -1] + 1e-100
    return ended
