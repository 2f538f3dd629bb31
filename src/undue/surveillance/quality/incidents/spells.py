"""Short runs of high or low reports, in which each makes the next look ordinary."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.ndimage import correlate1d

from undue.surveillance.panel import Floats, Ints
from undue.surveillance.quality.incidents.bar import Bar
from undue.surveillance.quality.incidents.cells import KIND, cell_table
from undue.surveillance.quality.noise import coarseness, standardised, unit_noise, without_spikes
from undue.surveillance.quality.tails import evidence_of, t_to_normal

SPELL = Bar(factors=(2.0, 3.2), shares=(0.002, 0.2))
LONGEST = 7  # periods; a longer spell is a step
FLANK, FEWEST = 4, 3  # periods on each side, and how many of them all must have a report
TAILS_DF = 12.0  # real series have heavy tails, so a spell is ranked by a t distribution
LEAST_EACH = np.log(1.7)
MOST_UNEVEN = 1.5  # a spell counts as at most this many times its mildest report, so one error makes none


def spells(residual: Floats, baseline: Floats, false_alarms: float) -> pd.DataFrame:
    """Compare each run of 2 or more periods with those on both sides. `residual` is NaN where not known."""
    periods, known = residual.shape[1], ~np.isnan(residual)
    earlier, later = _flank_totals(np.nan_to_num(without_spikes(residual)))
    number_earlier, number_later = _flank_totals(known.astype(float))
    usual = unit_noise(residual)
    # Small counts are noisier on the log scale.
    noise, coarse = np.sqrt(usual**2 + np.exp(-np.maximum(baseline, 0))), coarseness(usual)

    found, total, least, most = [np.empty((5, 0))], residual, residual, residual
    for length in range(2, min(LONGEST, periods - FEWEST) + 1):
        newest, first, last = residual[:, length - 1 :], np.s_[:, : 1 - length], np.s_[:, length - 1 :]
        total = total[:, :-1] + newest
        least, most = np.minimum(least[:, :-1], newest), np.maximum(most[:, :-1], newest)
        number = number_earlier[first] + number_later[last]
        level = (earlier[first] + later[last]) / np.where(number >= FEWEST, number, np.nan)
        size = total / length - level
        z = standardised(size / noise[first], 1 / length + 1 / np.maximum(number, 1))

        unit, start = at = np.nonzero(np.abs(z) > SPELL.lowest(false_alarms))
        mildest = np.where(size[at] > 0, least[at] - level[at], level[at] - most[at])
        counted = np.clip(MOST_UNEVEN * mildest / np.abs(size[at]), 0, 1)
        kept = SPELL.cleared(counted * size[at] / coarse, counted * z[at], false_alarms)
        kept &= mildest > LEAST_EACH * coarse
        found.append(np.array([unit, start, np.full(len(unit), length), counted * z[at], size[at]])[:, kept])
    *places, z, size = np.hstack(found)
    unit, start, lengths = np.array(places, np.intp)

    chosen = _best_apart(unit, start, lengths, np.abs(size) * np.sqrt(lengths), residual.shape)
    spell, offset = np.nonzero(np.arange(LONGEST) < lengths[chosen, None])
    unit, start, z = unit[chosen][spell], start[chosen][spell], z[chosen][spell]
    evidence = evidence_of(t_to_normal(z, np.full(len(z), TAILS_DF)))
    return cell_table(np.where(z > 0, KIND["high"], KIND["low"]), unit, start + offset, start, evidence)


def _flank_totals(values: Floats) -> tuple[Floats, Floats]:
    """The sums over the periods just before each, and just after it."""
    before = 1.0 * (np.arange(-FLANK, FLANK + 1) < 0)
    return correlate1d(values, before, mode="constant"), correlate1d(values, before[::-1], mode="constant")


def _best_apart(unit: Ints, start: Ints, length: Ints, clarity: Floats, shape: tuple[int, ...]) -> list[int]:
    """The clearest first. One that reaches into a chosen spell or its flanks is an echo of it."""
    taken, chosen = np.zeros(shape, bool), []
    for one in np.argsort(-clarity, kind="stable").tolist():
        first, end = start[one], start[one] + length[one]
        if not taken[unit[one], first:end].any():
            taken[unit[one], max(first - 2, 0) : end + 2] = True
            chosen.append(one)
    return chosen
