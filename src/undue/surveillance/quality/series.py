"""Windows, medians and runs along the last axis of a grid."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from undue.surveillance.panel import Bools, Floats, Ints

MAD_TO_SD = 1.4826


def around(values: Floats, reach: int, beyond: float = np.nan) -> Floats:
    """(U, T, 2 reach + 1): the periods centred on each, with the value `beyond` past the ends."""
    padded = np.pad(values, ((0, 0), (reach, reach)), constant_values=beyond)
    return sliding_window_view(padded, 2 * reach + 1, axis=1)


def middle_pair(values: Floats) -> tuple[Floats, Floats]:
    """The lower and upper median over the last axis, passing over NaN; NaN where there is nothing else."""
    ordered, known = np.sort(values), (~np.isnan(values)).sum(axis=-1, keepdims=True)
    lower, upper = (np.take_along_axis(ordered, place, -1) for place in ((known - 1) // 2, known // 2))
    return lower[..., 0], upper[..., 0]


def median(values: Floats) -> Floats:
    lower, upper = middle_pair(values)
    return (lower + upper) / 2


def of_most(values: Floats) -> Floats:
    """The median; of an even number the one of the middle two that is nearer 0, since half are not most."""
    lower, upper = middle_pair(values)
    return np.where(np.abs(lower) < np.abs(upper), lower, upper)


def last_at(chosen: Bools) -> Ints:
    """The latest chosen period up to and including each; -1 if there is none."""
    return np.maximum.accumulate(np.where(chosen, np.arange(chosen.shape[1]), -1), axis=1)


def next_at(chosen: Bools) -> Ints:
    """The first chosen period from each on; T if there is none."""
    return chosen.shape[1] - 1 - last_at(chosen[:, ::-1])[:, ::-1]


def run_starts(chosen: Bools, bridged: Bools | None = None) -> Ints:
    """For each chosen cell, the first period of its run. A run goes on across `bridged` cells."""
    breaks = ~chosen if bridged is None else ~chosen & ~bridged
    unit, period = np.nonzero(chosen)
    stretch = unit * (chosen.shape[1] + 1) + np.cumsum(breaks, axis=1)[chosen]
    opens = np.diff(stretch, prepend=-1) != 0
    starts: Ints = period[opens][np.cumsum(opens) - 1]
    return starts


def run_totals(chosen: Bools, starts: Ints, values: Floats) -> Floats:
    """For each chosen cell, the sum over its run of `values`, which has an entry for each such cell."""
    run = np.cumsum(np.nonzero(chosen)[1] == starts) - 1
    return np.bincount(run, values)[run].astype(float)
