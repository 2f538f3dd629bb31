"""The same count again, and series that are flatter than counts can be."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import chdtr

from undue.surveillance.panel import Bools, Floats, lagged
from undue.surveillance.quality.forecast import unit_mean
from undue.surveillance.quality.incidents.cells import KIND, run_cells
from undue.surveillance.quality.series import run_starts, run_totals

LEAST_COUNT = 5  # smaller counts repeat too often for any run to tell
WINDOWS = (5, 8, 12)  # periods
# Shares of the false-alarm rate.
COPY_SHARE, FLAT_SHARE = 0.5, 0.005
JUMP_PRIOR, USUAL_JUMP = 4.0, 0.3


def repeats(cases: Floats, false_alarms: float) -> pd.DataFrame:
    """A line covers the copies, and not the report that they copy."""
    large = cases >= LEAST_COUNT
    evidence = np.maximum(_copies(cases, large, false_alarms), _flat_spells(cases, large, false_alarms))
    chosen = evidence > 0
    return run_cells(KIND["repeated"], chosen, evidence[chosen], differs=(cases != lagged(cases))[chosen])


def _copies(cases: Floats, large: Bools, false_alarms: float) -> Floats:
    """The evidence of each run of equal counts that is beyond chance, and 0 elsewhere.

    The chance of no change is the height at 0 of a normal curve as wide as the unit's other changes.
    """
    same = np.zeros(cases.shape, bool)
    same[:, 1:] = large[:, 1:] & (cases[:, 1:] == cases[:, :-1])
    jumps = np.minimum(np.abs(np.diff(np.log(np.where(large, cases, 1)))), 1)
    moved = (large[:, 1:] & large[:, :-1] & ~same[:, 1:]).astype(float)
    number = moved.sum(axis=1, keepdims=True)
    usual = (number * unit_mean(jumps, moved) + JUMP_PRIOR * USUAL_JUMP) / (number + JUMP_PRIOR)
    count, relative = cases[same], np.sqrt(np.pi / 2) * usual[np.nonzero(same)[0], 0]
    deviation = np.maximum(relative * count, np.sqrt(2 * count))
    total = run_totals(same, run_starts(same), np.log10(np.sqrt(2 * np.pi) * deviation))
    evidence = np.zeros(cases.shape)
    evidence[same] = total * (total > -np.log10(COPY_SHARE * false_alarms))
    return evidence


def _flat_spells(cases: Floats, large: Bools, false_alarms: float) -> Floats:
    """The evidence of windows that vary less than Poisson counts, by Fisher's index of dispersion."""
    evidence = np.zeros(cases.shape)
    # Only windows whose every change is within Poisson noise are worth the test.
    small = large[:, 1:] & (np.diff(cases) ** 2 <= cases[:, 1:])
    changes = np.pad(small, ((0, 0), (1, 0))).cumsum(axis=1)
    for width in (width for width in WINDOWS if width <= cases.shape[1]):
        unit, first = np.nonzero(changes[:, width - 1 :] - changes[:, : 1 - width] == width - 1)
        counts = sliding_window_view(cases, width, axis=1)[unit, first]
        # Rounding to whole numbers hides a variance of 1/12.
        chance = chdtr(width - 1, width * (counts.var(axis=1) + 1 / 12) / counts.mean(axis=1))
        # A run of exact copies with one other count at its end is left to the test of copies.
        copies = (np.diff(counts) == 0).sum(axis=1) >= width - 2
        flat = (chance < FLAT_SHARE * false_alarms) & ~copies
        cells = unit[flat, None], first[flat, None] + np.arange(1, width)
        np.maximum.at(evidence, cells, -np.log10(chance[flat, None]))
    return evidence
