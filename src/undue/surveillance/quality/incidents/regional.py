"""Periods in which most of a region's units rise, fall or report zero together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from undue.engine.arrays import rows_by_code
from undue.surveillance.panel import Bools, Floats, Ints, Panel
from undue.surveillance.quality.forecast import forecast
from undue.surveillance.quality.incidents.bar import Bar
from undue.surveillance.quality.incidents.cells import KIND, run_cells
from undue.surveillance.quality.incidents.steps import find_steps
from undue.surveillance.quality.partial import FEWEST_UNITS, region_codes
from undue.surveillance.quality.series import MAD_TO_SD, around, median, of_most
from undue.surveillance.quality.suspicion import Scorer, Workings
from undue.surveillance.quality.tails import evidence_of, t_to_normal

LEAST_SHARE = 0.4  # of a region's units that report must have cases to speak of
FEWEST_REGIONS = 6  # for their median to stand for the country
LEAST_BASELINE = np.log1p(2)  # a unit that expects fewer cases cannot show a fall
EVENT = Bar(factors=(1.6, 2.75), shares=(0.001, 0.55))
REACHES = (6, 2)  # periods on each side: the first sees an event of several, the second is sharper for one
SCALE_PRIOR, USUAL_SCALE, LEAST_SCALE = 12.0, 0.2, 0.05
ERRATIC = 0.3  # where the scale is larger, a change counts for less
STEP_SHARE = 0.01  # of the false-alarm rate
BENDING = np.log(4)  # a smaller passing event does little to the baselines
FEWEST_YEARS = 4  # to learn a season from


@dataclass(frozen=True, eq=False)
class RegionalEvents:
    tables: list[pd.DataFrame]  # of cells, with a region in place of each unit
    change: Floats  # (U, T), the log factor of a passing event; 0 elsewhere
    usual: Floats  # (U, T), log(1 + count) as it would have been without the passing event
    level: Floats  # (U, T), the lasting changes of the region's log level

    def cells(self, region: Ints, reported: Bools) -> pd.DataFrame:
        """All the reports of the regions' units, so that a line's sum is the one that its region knows."""
        members = pd.DataFrame({"owner": region, "unit": np.arange(len(region))})
        cells = pd.concat(self.tables).drop(columns="unit").merge(members).assign(kind=KIND["region"])
        return cells[reported[cells["unit"], cells["period"]]]


def regional_events(panel: Panel, workings: Workings, false_alarms: float) -> RegionalEvents:
    """A step or a large event bends the baselines that it is measured from, so those are fitted again."""
    scorer, baseline = workings.scorer, workings.own_baseline.copy()
    events = _events(panel, scorer, baseline, false_alarms)
    trust = workings.trust * (np.abs(events.change) < BENDING)
    bent = (events.level.any(axis=1) | (trust < workings.trust).any(axis=1)) & trust.any(axis=1)
    if not bent.any():
        return events
    # The bend can itself look like small steps.
    jumps = np.diff(events.level[bent], prepend=0)
    level = np.cumsum(jumps * (np.abs(jumps) > np.abs(jumps).max(axis=1, keepdims=True) / 2), axis=1)
    refitted = forecast(scorer.counts[bent], scorer.exposure, trust[bent], scorer.terms.of(bent), level)
    baseline[bent] = refitted.baseline - level
    return _events(panel, scorer, baseline, false_alarms)


def _events(panel: Panel, scorer: Scorer, baseline: Floats, false_alarms: float) -> RegionalEvents:
    """Follow each region's median departure from its units' own baselines."""
    region = region_codes(panel)
    telling = scorer.judged & (baseline >= LEAST_BASELINE)
    residual = np.where(telling, scorer.logs - baseline, np.nan)
    members = rows_by_code(region)
    units = np.array([telling[rows].sum(axis=0) for rows in members])
    reporting = np.array([scorer.judged[rows].sum(axis=0) for rows in members])
    enough = (units >= FEWEST_UNITS) & (units >= LEAST_SHARE * reporting)
    series = np.where(enough, [of_most(residual[rows].T) for rows in members], np.nan)

    local = series - _national(series, false_alarms)
    steps, level = find_steps(local, ~np.isnan(local), panel.calendar, STEP_SHARE * false_alarms)
    local -= level
    change, z = _passing_events(local - _season(local, panel.calendar.month), units, false_alarms)

    def by_unit(grid: Floats) -> Floats:
        return np.vstack([np.nan_to_num(grid), np.zeros(grid.shape[1])])[region]

    passing = [
        run_cells(KIND["region"], chosen, evidence_of(z[chosen]), size=change[chosen], lasting=False)
        for chosen in (change > 0, change < 0)
    ]
    return RegionalEvents(
        [steps, *passing], by_unit(change), baseline + by_unit(series - change), by_unit(level)
    )


def _national(series: Floats, false_alarms: float) -> Floats:
    """What the regions share, such as an early season. An event in all of them is not taken out."""
    if len(series) < FEWEST_REGIONS:
        return np.zeros((1, series.shape[1]))
    regions = (~np.isnan(series)).sum(axis=0, keepdims=True)
    shared = np.where(regions >= FEWEST_REGIONS, median(series.T), np.nan)
    return np.nan_to_num(shared - _passing_events(shared, regions, false_alarms)[0])


def _season(series: Floats, month: Ints) -> Floats:
    """What the baselines' smooth season misses: the median of the same month's other periods, shrunk."""
    season = np.zeros(series.shape)
    for at in (month == one for one in np.unique(month)):
        if (number := at.sum()) >= FEWEST_YEARS:
            rest = np.where(np.eye(number, dtype=bool), np.nan, series[:, None, at])
            season[:, at] = np.nan_to_num(median(rest)) * (1 - 2 / number)
    return season


def _passing_events(series: Floats, units: Ints, false_alarms: float) -> tuple[Floats, Floats]:
    """Each event's departure from the running median, and its normal score; both 0 elsewhere."""
    change, score = np.zeros((2, *series.shape))
    # The median of fewer units than the region usually has is noisier.
    usual_units = np.nan_to_num(median(np.where(np.isnan(series), np.nan, units)), nan=1)[:, None]
    thinness = np.sqrt(np.maximum(usual_units / np.maximum(units, 1), 1))
    for reach in REACHES:
        # Twice, since an event pulls on the running median beside it.
        for _ in range(2):
            quiet = np.where(change == 0, series, np.nan)
            departure, z, scale = _departures(series, quiet, reach, thinness)
            # The median of erratic counts has a long lower tail, so its score is discounted too.
            coarse = np.maximum(scale / ERRATIC, 1)
            found = EVENT.cleared(departure / coarse, z / np.sqrt(coarse), false_alarms) & (change == 0)
            found &= _outstanding(np.where(found, z, 0), reach)
            change[found], score[found] = departure[found], z[found]
    return change, score


def _departures(series: Floats, quiet: Floats, reach: int, thinness: Floats) -> tuple[Floats, Floats, Floats]:
    """The distance from the median of the quiet periods around, that as a normal score, and its scale."""
    near = np.delete(around(quiet, reach), reach, axis=2)
    support = (~np.isnan(near)).sum(axis=2)
    departure = np.where(support >= 2, series - median(near), np.nan)
    standard = departure / thinness / np.sqrt(1 + 1.5 / np.maximum(support, 1))

    periods = (~np.isnan(standard)).sum(axis=1, keepdims=True)
    own = MAD_TO_SD * np.nan_to_num(median(np.abs(standard)))[:, None]
    usual = np.median(own[periods > 0]) if (periods > 0).sum() > 1 else USUAL_SCALE
    scale = np.sqrt((periods * own**2 + SCALE_PRIOR * usual**2) / (periods + SCALE_PRIOR))
    # A scale from the median absolute deviation has under half the degrees of freedom of a variance.
    df = 0.5 * (periods + SCALE_PRIOR)
    return departure, np.nan_to_num(t_to_normal(standard / np.maximum(scale, LEAST_SCALE), df)), scale


def _outstanding(z: Floats, reach: int) -> Bools:
    """The scores with no larger one of the other sign within reach, of which they might be the echo."""
    near = around(z, reach, 0)
    return np.where(z > 0, z >= -near.min(axis=2), -z >= near.max(axis=2))
