"""A last forecast, with the regional events, steps, spells, zeros and copies set aside."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from undue.surveillance.panel import Bools, Floats, Panel
from undue.surveillance.quality.forecast import Forecast, forecast
from undue.surveillance.quality.incidents.borne_out import borne_out_events, borne_out_shifts
from undue.surveillance.quality.incidents.cells import KIND, covered, run_cells
from undue.surveillance.quality.incidents.regional import regional_events
from undue.surveillance.quality.incidents.repeats import repeats
from undue.surveillance.quality.incidents.spells import spells
from undue.surveillance.quality.incidents.steps import find_steps, large_steps
from undue.surveillance.quality.incidents.zeros import ZeroRuns
from undue.surveillance.quality.partial import region_codes
from undue.surveillance.quality.series import last_at
from undue.surveillance.quality.suspicion import Scorer, Workings, critical_score

BORNE_OUT = np.log(1.5)
STAND_IN = 0.25  # the weight, among its neighbours, of a unit that moved with part of its region
APART = np.log(4)  # a report this far above its region's event has a line of its own


@dataclass(frozen=True, eq=False)
class Fit:
    """What a forecast is made from. The grids are (U, T)."""

    scorer: Scorer
    trust: Floats
    movement: Floats
    level: Floats

    def forecast(self) -> Forecast:
        return self.scorer.forecast(self.trust, self.movement, self.level)

    def means_without(self, doubted: Bools) -> tuple[Bools, Floats]:
        """The units that it learnt from a `doubted` report of, and their means from their other reports."""
        scorer, trust = self.scorer, self.trust * ~doubted
        units = np.asarray((trust < self.trust).any(axis=1) & trust.any(axis=1))
        if not units.any():
            return units, trust[units]
        terms = scorer.terms.with_neighbours(self.movement).of(units)
        return units, forecast(
            scorer.counts[units], scorer.exposure, trust[units], terms, self.level[units]
        ).mean


@dataclass(frozen=True, eq=False)
class Expectation:
    """One indicator's reports against what was expected. The grids are (U, T)."""

    cases: Floats
    mean: Floats  # for blanks too; NaN for a unit with fewer than two reports
    z: Floats  # normal scores; 0 where there is no report to judge
    error: Floats  # log(1 + count) less its forecast; 0 likewise
    deviation: Floats  # the standard deviation of that
    baseline: Floats  # the count expected without a look at the periods around it
    free: Bools  # a report that no regional event accounts for
    neighbours_high: Bools
    with_others: Bools  # it moved with a good part of its region
    zeros: pd.DataFrame  # the cells of the incidents that were set aside, like the rest
    repeats: pd.DataFrame
    shifts: pd.DataFrame
    spells: pd.DataFrame
    regions: pd.DataFrame
    fit: Fit | None = None  # None where no unit has two reports

    @cached_property
    def score(self) -> Floats:
        """Unlike `z`, this is not cleared by a rise among the neighbours or by a regional event."""
        return self.error / self.deviation

    def without(self, suspect: Bools) -> Expectation:
        """With a `mean` that leans on no `suspect` report, for the counts that replace them and fill gaps."""
        if self.fit is None:
            return self
        units, refitted = self.fit.means_without(suspect)
        mean = self.mean.copy()
        mean[units] = refitted
        return replace(self, mean=mean)

    @classmethod
    def of_nothing(cls, panel: Panel) -> Expectation:
        unknown, zero, never = (np.full(panel.shape, value) for value in (np.nan, 0.0, False))
        found = [run_cells(KIND["zeros"], never, 0.0)] * 5
        return cls(panel.cases, unknown, zero, zero, zero + 1, unknown, never, never, never, *found)


def expect(panel: Panel, workings: Workings | None, false_alarms: float) -> Expectation:
    if workings is None:
        return Expectation.of_nothing(panel)
    scorer, calendar = workings.scorer, panel.calendar
    events = regional_events(panel, workings, false_alarms)
    in_event = scorer.judged & (events.change != 0)
    seen = scorer.judged & ~in_event
    # A region's fall stands for the zeros that began with it, but not for those of a unit that held out.
    falling = events.change < 0
    with_region = falling & (last_at(scorer.logs > 0) <= last_at(~falling))
    zeros, copies = ZeroRuns.of(scorer.logs, scorer.judged & ~with_region), repeats(panel.cases, false_alarms)
    partial = workings.partial
    in_part = seen & (partial.steep | partial.wide)
    sound = seen & ~zeros.doubtful()
    believed = sound & ~in_part
    # The units in an event give their neighbours the movement that they would have had without it.
    logs = np.select([in_event, in_part], [events.usual, scorer.logs - partial.apart], scorer.logs)

    def refit(trusted: Bools, level: Floats) -> Fit:
        trust = np.where(trusted.any(axis=1, keepdims=True), trusted, workings.trust)
        movement = scorer.movement(logs - level, np.maximum(trust, in_event + STAND_IN * in_part))
        return Fit(scorer, trust, movement, level)

    # Large steps would bend the fit that measures them, and hide among neighbours that step too.
    rough = large_steps(partial.apart, sound, calendar, false_alarms)
    baseline = refit(believed & (workings.trust > 0), events.level + rough).forecast().baseline - rough
    shifts, level = find_steps(scorer.logs - baseline, sound, calendar, false_alarms)
    runs = spells(np.where(sound, scorer.logs - baseline - level, np.nan), baseline + level, false_alarms)
    level += events.level

    # The first reports after a step were doubted only because the step was not known.
    stepped = np.pad(np.diff(level) != 0, ((0, 0), (1, 1)))
    set_aside = covered(pd.concat([copies, runs]), panel.shape)
    fit = refit(believed & ~set_aside & ((workings.trust > 0) | stepped[:, 1:] | stepped[:, :-1]), level)
    expected = fit.forecast()
    means = np.where(scorer.judged, expected.mean, panel.cases)  # a unit's only report has no forecast
    regions = borne_out_events(events.cells(region_codes(panel), panel.reported), panel.cases, means)
    # Where an event has come to nothing, its reports are judged one by one after all.
    released = in_event & ~covered(regions[~regions["lasting"]], panel.shape)
    if released.any():
        in_event, seen = in_event & ~released, seen | released
        zeros = ZeroRuns.of(scorer.logs, scorer.judged & (released | ~with_region))
    surprise = scorer.surprises(expected, seen, in_part)

    error = scorer.judged * (scorer.logs - expected.centre)
    variance = (expected.spread + 1 / (expected.mean + 1)) * expected.inflation
    deviation = np.sqrt(variance) * surprise.scale
    z = surprise.z(critical_score(false_alarms))
    excess = error - np.maximum(events.change, 0)
    apart = in_event & (excess > APART)
    z[apart] = (excess / deviation)[apart]
    zero_runs = zeros.incidents(expected, calendar, false_alarms)
    # A fall to nothing has its line from the zeros, and the last forecast must bear a spell out.
    closed = covered(zero_runs[zero_runs["kind"] == KIND["shift"]], panel.shape)
    shifts = shifts[~closed[shifts["unit"], shifts["start"]]]
    shifts = shifts[panel.reported[shifts["unit"], shifts["period"]]]
    direction = np.where(runs["kind"] == KIND["high"], 1, -1)
    runs = runs[direction * error[runs["unit"], runs["period"]] > BORNE_OUT]
    return Expectation(
        cases=panel.cases,
        mean=np.where(scorer.judged.any(axis=1, keepdims=True), expected.mean, np.nan),
        z=z,
        error=error,
        deviation=deviation,
        baseline=scorer.exposure * np.expm1(np.clip(expected.baseline, 0.05, 40)),
        free=seen | apart,
        neighbours_high=surprise.shared,
        with_others=in_part & partial.wide,
        zeros=zero_runs,
        repeats=copies,
        shifts=borne_out_shifts(shifts, panel.cases, expected.mean),
        spells=runs,
        regions=regions,
        fit=fit,
    )
