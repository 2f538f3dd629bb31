"""Rises and falls that part of a region shares and most of it does not.

Left in the fits, such units would vouch for each other, and make their ordinary neighbours look odd.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from undue.surveillance.panel import Bools, Floats, Ints, Panel
from undue.surveillance.quality.noise import unit_noise
from undue.surveillance.quality.series import around, median, of_most
from undue.surveillance.quality.surprise import MOST_VOUCHED

FEWEST_UNITS = 3  # for their median to stand for a region
LEAST_MOVE, CLEAR = np.log(1.6), 3.0  # a unit's move, and that in its standard deviations
STEEP = MOST_VOUCHED + np.log(1.25)  # clearly more than neighbours can excuse
WIDE_SHARE = 0.25  # of a region's units
REACH = 6  # periods on each side give a unit's level


@dataclass(frozen=True, eq=False)
class PartialMoves:
    """All are (U, T). The masks mark the reports of passing moves."""

    apart: Floats  # each report's residual less that of most of its region; NaN without a report
    steep: Bools  # further than neighbours can excuse
    wide: Bools  # in a good part of the region, however far


def region_codes(panel: Panel) -> Ints:
    """Each unit's region as a number, or -1. A panel without regions is one region."""
    labels = panel.region_labels
    codes = np.full(len(panel.units), -1) if labels is None else pd.factorize(labels)[0]
    return codes if (codes >= 0).any() else codes + 1


def partial_moves(logs: Floats, baseline: Floats, judged: Bools, region: Ints) -> PartialMoves:
    """`baseline` is each unit's own, which knows nothing of its neighbours."""
    residual = np.where(judged, logs - baseline, np.nan)
    apart = _against_region(residual, region)
    # A unit that holds out while its region moves has not moved.
    size = np.where(apart * residual > 0, np.minimum(np.abs(apart), np.abs(residual)), 0)
    at = np.nonzero(size > LEAST_MOVE)
    rose = apart[at] > 0
    level = median(around(apart, REACH)[at])
    move = np.minimum(size[at], np.sign(apart[at]) * (apart[at] - level))
    # Small counts are noisier on the log scale.
    noise = np.sqrt(unit_noise(apart)[at[0], 0] ** 2 + np.exp(-np.maximum(baseline[at], 0)))
    clear = move > np.maximum(CLEAR * noise, LEAST_MOVE)

    place = (region[:, None] + 1) * logs.shape[1] + np.arange(logs.shape[1])
    units, group = np.bincount(place.ravel(), judged.ravel())[place[at]], 2 * place[at] + rose
    far = clear & (move > STEEP)
    moved, moved_far, total = (np.bincount(group, values)[group] for values in (clear, far, clear * move))
    broad = moved >= np.maximum(WIDE_SHARE * units, 2)
    # Once a wide move is plain, a unit need only be nearer to it than to its usual level.
    along = broad & (move > np.maximum(total / np.maximum(moved, 1) / 2, LEAST_MOVE))
    steep, wide = np.zeros((2, *logs.shape), bool)
    steep[at] = (moved_far >= 2) & ((far & rose) | (along & (2 * moved_far > moved)))
    wide[at] = along | (clear & broad)
    return PartialMoves(apart, steep, wide)


def _against_region(residual: Floats, region: Ints) -> Floats:
    """Each residual less that of most of its region, where enough units report. NaN is not known."""
    apart = residual.copy()
    for code in np.unique(region):
        own = residual[region == code]
        # Nearly half of the units would drag the median to the edge of the others.
        astray = (np.abs(own) > LEAST_MOVE) & (np.abs(own - of_most(own.T)) > LEAST_MOVE / 2)
        centre = of_most(np.where(astray, np.nan, own).T)
        apart[region == code] -= np.where((~np.isnan(own)).sum(axis=0) >= FEWEST_UNITS, centre, 0)
    return apart
