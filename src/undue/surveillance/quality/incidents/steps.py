"""Lasting steps in the level of a series: a moving comparison of the periods before and after each."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.ndimage import correlate1d, maximum_filter1d, uniform_filter1d

from undue.files.periods import Calendar
from undue.surveillance.panel import Bools, Floats, Ints
from undue.surveillance.quality.incidents.bar import Bar
from undue.surveillance.quality.incidents.cells import KIND, cell_table
from undue.surveillance.quality.noise import coarseness, standardised, unit_noise, without_spikes
from undue.surveillance.quality.series import around, last_at, median
from undue.surveillance.quality.tails import evidence_of

# Real levels often drift by a small factor, so a smaller step needs more evidence.
STEP = Bar(factors=(2.0, 2.75), shares=(0.02, 2.0))
NEAREST_WEIGHT, FADING = 5.0, 0.5  # a report's weight is 1 + 5 * 0.5 ^ (its distance from the step)
JUMP = 2.5  # in placing a step, a jump of its full size counts as this many reports on the right side
LEAST_T = 3.5  # of the two windows, by their own scatter
FEWEST = 4  # reports on each side
LEAST_LASTING = np.log(1.7)  # what a step must still measure over its whole length
LARGE, LARGE_SHARE = np.log(2.5), 0.02  # a step that is found in a first pass, at this share of the rate
RETURNS_WITHIN = 2  # years; a later step back is an incident of its own


def find_steps(
    residual: Floats, known: Bools, calendar: Calendar, false_alarms: float
) -> tuple[pd.DataFrame, Floats]:
    """The cells of the steps in each row of `residual`, which is on the log scale, and the changes of level.

    A step has a cell for each period, `known` or not. A step back has none. The levels are measured from
    each row's first stretch.
    """
    window = int(np.clip(calendar.per_year, 6, 13))
    # Each series is closed up, so that gaps take no room in a window.
    periods, length = np.argsort(~known, axis=1, kind="stable"), known.sum(axis=1, keepdims=True)
    inside = np.arange(known.shape[1]) < length
    values = np.where(inside, np.take_along_axis(residual, periods, 1), np.nan)
    calm = without_spikes(values)

    noise = unit_noise(values)
    z = _difference_scores(calm / noise, length, window)
    critical = STEP.lowest(false_alarms)
    peak = (z > critical) & (z == maximum_filter1d(z, window))
    peak |= (-z > critical) & (-z == maximum_filter1d(-z, window))
    series, place = np.nonzero(peak)
    place, old, size, distinct = _located(values, series, place, window)
    # A change in the first or the newest few reports may yet pass, and is left to the search for spells.
    kept = distinct & (place >= FEWEST) & (place <= length[series, 0] - FEWEST)
    kept &= STEP.cleared(size / coarseness(noise), z[peak], false_alarms)
    _, in_order = np.unique((series * known.shape[1] + place)[kept], return_index=True)
    chosen = np.flatnonzero(kept)[in_order]
    series, place, old, size, z = series[chosen], place[chosen], old[chosen], size[chosen], z[peak][chosen]

    follows = np.diff(series, prepend=-1) == 0  # another step of the same series
    following = np.where(np.roll(follows, -1), np.roll(place, -1), known.shape[1])
    last = _last_place(_side(calm[series], old, old + size), place, following)
    start, end = periods[series, place], periods[series, last]
    undone = follows & (np.abs(size + np.roll(size, 1)) < 0.5 * np.abs(np.roll(size, 1)))
    undone &= start - np.roll(start, 1) <= RETURNS_WITHIN * calendar.per_year
    # Of a row of steps that undo each other, every second one opens a new spell.
    returns = (np.arange(len(undone)) - last_at(~undone[None])[0]) % 2 == 1
    size = _lasting_size(values[series], place, last, np.sign(size), window)

    listed, every = ~returns & (np.abs(size) > LEAST_LASTING), np.arange(known.shape[1])
    step, period = np.nonzero(listed[:, None] & (start[:, None] <= every) & (every <= end[:, None]))
    evidence = evidence_of(z)[step]
    cells = cell_table(
        KIND["shift"], series[step], period, start[step], evidence, size=size[step], lasting=True
    )
    return cells, _levels(calm, periods, known, series, start)


def large_steps(residual: Floats, known: Bools, calendar: Calendar, false_alarms: float) -> Floats:
    """The changes of level that are beyond doubt. Only the series that range so far are searched."""
    calm = np.nan_to_num(without_spikes(np.where(known, residual, np.nan)))
    ranging = np.ptp(uniform_filter1d(calm, FEWEST), axis=1) > LARGE
    level = np.zeros(known.shape)
    if ranging.any():
        _, found = find_steps(residual[ranging], known[ranging], calendar, LARGE_SHARE * false_alarms)
        level[ranging] = found * (np.abs(np.diff(found)).max(axis=1, keepdims=True, initial=0) > LARGE)
    return level


def _difference_scores(calm: Floats, length: Ints, window: int) -> Floats:
    """The mean of the window from each place on, less that of the window before, as a normal score."""
    place = np.arange(calm.shape[1])
    before, after = np.minimum(place, window), np.minimum(length - place, window)
    tested = (before >= FEWEST) & (after >= FEWEST)
    if not tested.any():
        return np.zeros(calm.shape)
    # Levels drift, so the reports nearest a step say most about it, as in generalised least squares.
    weights = 1 + NEAREST_WEIGHT * FADING ** np.arange(window)
    kernels = np.pad(weights[::-1], (0, window + 1)), np.pad(weights, (window, 1))
    earlier, later = (correlate1d(np.nan_to_num(calm), kernel, mode="constant") for kernel in kernels)
    before, after = np.maximum(before, 1), np.maximum(after, 1)
    difference = later / weights.cumsum()[after - 1] - earlier / weights.cumsum()[before - 1]

    return standardised(np.where(tested, difference, np.nan), 1 / before + 1 / after)


def _located(values: Floats, series: Ints, place: Ints, window: int) -> tuple[Ints, Floats, Floats, Bools]:
    """Each candidate's best split between the two levels, the old level, the step, and if it is clear."""
    near = around(values, window)[series, place, :-1]
    old, new = median(near[:, :window]), median(near[:, window:])
    side = _side(near, old, new)
    scatter = np.sqrt(np.pi / 2) * np.nanmean(
        np.abs(near - np.column_stack([old, new]).repeat(window, 1)), axis=1
    )
    distinct = np.abs(new - old) > LEAST_T * scatter * np.sqrt(2 / window)
    jump = np.nan_to_num(np.diff(near, prepend=np.nan) / np.where(new == old, 1, new - old)[:, None])
    split = side[:, ::-1].cumsum(axis=1)[:, ::-1] + JUMP * np.clip(jump, -1, 1.2)
    split = split[:, window // 2 : -(window // 2)]
    possible = ~np.isnan(near[:, window // 2 : -(window // 2)])
    place = place - window + window // 2 + np.where(possible, split, -np.inf).argmax(axis=1)
    return place, old, new - old, distinct


def _side(values: Floats, old: Floats, new: Floats) -> Floats:
    """From -1 at the old level or beyond it to 1 at the new; 0 for NaN."""
    half = np.where(new == old, 1, new - old)[:, None] / 2
    return np.nan_to_num(np.clip((values - old[:, None]) / half - 1, -1, 1))


def _last_place(side: Floats, place: Ints, following: Ints) -> Ints:
    """Where each new level ends: at the `following` step, or where the series has gone back."""
    places = np.arange(side.shape[1])
    within = (place[:, None] <= places) & (places < following[:, None])
    return np.where(within, (side * within).cumsum(axis=1), -np.inf).argmax(axis=1)


def _lasting_size(values: Floats, place: Ints, last: Ints, way: Floats, window: int) -> Floats:
    """Each new level against as long a stretch before it, or 0 if that turns the step round.

    The year before may have been an epidemic, which is no baseline for the many years after it.
    """
    since, length = np.arange(values.shape[1]) - place[:, None], (last - place + 1)[:, None]
    new = median(np.where((since >= 0) & (since < length), values, np.nan))
    old = [
        median(np.where((since < 0) & (since >= -reach), values, np.nan))
        for reach in (window, np.maximum(length, window))
    ]
    return way * np.maximum(np.min(way * (new - np.array(old)), axis=0), 0)


def _levels(calm: Floats, periods: Ints, known: Bools, series: Ints, start: Ints) -> Floats:
    """The mean of each stretch between steps, less that of the first."""
    opens = np.zeros(known.shape, bool)
    opens[:, 0] = opens[series, start] = True
    stretch = opens.cumsum().reshape(known.shape) - 1
    total = np.bincount(np.take_along_axis(stretch, periods, 1).ravel(), np.nan_to_num(calm).ravel())
    level = (total / np.maximum(np.bincount(stretch.ravel(), known.ravel()), 1))[stretch]
    return level - level[:, :1]
