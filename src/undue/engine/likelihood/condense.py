"""Stand a few weighted nodes in for many counts, in sums of a function that is smooth in log(count).

Within a factor of ten either way, such a function equals its interpolant at Chebyshev's points (Trefethen
2013, Approximation Theory and Approximation Practice, chapter 8). The interpolant is linear in the values at
those points, so a weighted sum over the counts is a weighted sum over the points.
"""

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from undue.engine.arrays import Floats

REACH = np.log(10)
# log(1 + alpha count) is analytic within pi of the real axis of log(count). So each node cuts the error by
# pi / REACH + sqrt((pi / REACH)^2 + 1), about 3, and these leave 1e-14.
NODES = 29
_POINTS = chebpts1(NODES)
_TO_COEFFICIENTS = np.linalg.inv(chebvander(_POINTS, NODES - 1))


def condensed(counts: Floats, frequency: Floats, least: float) -> tuple[Floats, Floats]:
    """Nodes (B, N) and weights (B, S, N), for counts (B, D) with S sets of frequencies (B, S, D).

    No count, and no node, is below `least`.
    """
    if counts.shape[1] <= 2 * NODES:
        return counts, frequency
    logs, present, model = np.log(counts), frequency.any(axis=1), np.arange(len(counts))[:, None]
    middle = (present.cumsum(axis=1) < present.sum(axis=1, keepdims=True) / 2).sum(axis=1, keepdims=True)
    centre = np.maximum(logs[model, middle], np.log(least) + REACH)
    place = (logs - centre) / REACH
    within = np.abs(place) <= 1
    moments = (frequency * within[:, None]) @ chebvander(place * within, NODES - 1)

    beyond = present & ~within
    rest = np.argsort(~beyond, axis=1, kind="stable")[:, : beyond.sum(axis=1).max()]
    left = np.take_along_axis(frequency * beyond[:, None], rest[:, None], axis=2)
    more_nodes, more_weights = condensed(counts[model, rest], left, least)
    nodes = np.hstack([np.exp(centre + REACH * _POINTS), more_nodes])
    return nodes, np.concatenate([moments @ _TO_COEFFICIENTS, more_weights], axis=2)
