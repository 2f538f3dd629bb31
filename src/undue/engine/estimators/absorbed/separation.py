"""Separated rows beside absorbed factors. `solve.separation` defines them, for columns that are all at hand.

Most lie in a level that is all 0 or all 1. Newton's method points to any others, and the iterative rectifier
(Correia, Guimaraes and Zylkin 2019) tests those by least squares alone, so that no dummy is formed.
"""

from collections.abc import Sequence

import numpy as np

from undue.engine.arrays import Bools, Floats, Ints
from undue.engine.likelihood.families import Family
from undue.engine.linalg.factors import Elimination, Factors
from undue.engine.linalg.within import Within

SUSPECT_WEIGHT = 1e-6  # beside 1 for the other rows, which each fit then holds near 0
MOST_ROUNDS = 1000
VIOLATION = 1e-10  # the rounding error allowed in a direction of recession, as a share of its largest value


def overlapping(family: Family, y: Floats, codes: Sequence[Ints], rows: Ints) -> Bools:
    """Which of these rows are left when every level that is all 0, or all 1, has been set aside."""
    kept = np.ones(len(rows), bool)
    if not family.can_separate:
        return kept
    levels = [each[rows].astype(np.intp, copy=False) for each in codes]
    resisting = [y[rows] > 0, *([y[rows] < 1] if family.two_sided else [])]
    while True:
        before = np.count_nonzero(kept)
        for level in levels:
            for side in resisting:
                kept &= (np.bincount(level, side & kept) > 0)[level]
        if np.count_nonzero(kept) == before:
            return kept


def separated_among(suspects: Bools, y: Floats, eta: Floats, x: Floats, factors: Factors) -> Bools:
    """Some of these boundary rows that are separated, if any is.

    Take values of 1 or more for the suspects, signed by the way that they pull, and 0 for the other rows.
    Regress them, cut off the fitted values of the wrong sign, and regress again. No step lessens the product
    with a direction of recession, so values all below 1 prove that there is none. Values that need no cut are
    such a direction. The stalled fit's `eta` is nearly one, and so makes the best start.
    """
    within = Within(Elimination(factors, np.where(suspects, SUSPECT_WEIGHT, 1.0)), x)
    sign = np.where(y > 0, 1.0, -1.0) * suspects
    sizes = np.maximum(np.abs(eta), 1)
    target = last = sign * sizes / sizes[suspects].min()
    run = 0
    for _ in range(MOST_ROUNDS):
        fitted = target - within.regress(target[None])[1][0]
        cut = np.maximum(fitted * sign, 0) * sign
        if (largest := np.abs(cut).max()) < 0.99:
            return np.zeros(len(y), bool)
        if np.abs(fitted - cut).max() < VIOLATION * largest:
            return np.abs(cut) > 0.01 * largest
        # Nesterov's momentum, which starts afresh when it has overshot (O'Donoghue and Candes 2015).
        run = run + 1 if (cut - fitted) @ (cut - last) > 0 else 0
        target, last = cut + run / (run + 3) * (cut - last), cut
    return np.abs(cut) > 0.5 * largest  # too near to separation for the difference to show
