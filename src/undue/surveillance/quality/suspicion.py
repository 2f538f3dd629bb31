"""How surprising each report is, given the unit's other periods and its neighbours in the same period."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import ndtri

from undue.surveillance.neighbours import SOURCES, Neighbours, find_neighbours
from undue.surveillance.panel import Bools, Floats, Ints, Panel
from undue.surveillance.quality.forecast import Forecast, ForecastTerms, forecast, own_terms, unit_mean
from undue.surveillance.quality.partial import PartialMoves, partial_moves, region_codes
from undue.surveillance.quality.series import around, middle_pair
from undue.surveillance.quality.surprise import Surprise, shared_rises, surprises
from undue.surveillance.quality.tails import evidence_of

FALSE_ALARM_RATE = 0.01
WIDE, NEAR = 30, 6  # how many neighbours set the expected count, and how many can vouch for a rise
DISTRUSTED = 2.5  # a report with a larger normal score is left out of the next fit


@dataclass(frozen=True, eq=False)
class Scorer:
    """A panel made ready to be forecast from any choice of trusted reports."""

    judged: Bools  # reported, by a unit that has other reports
    counts: Floats  # 0 where not judged
    exposure: Floats
    logs: Floats  # log(1 + counts / exposure)
    terms: ForecastTerms
    wide: Neighbours
    near: Neighbours

    @classmethod
    def of(cls, panel: Panel) -> Scorer:
        judged = panel.reported & (panel.reported.sum(axis=1, keepdims=True) > 1)
        counts, exposure = np.where(judged, panel.cases, 0), panel.calendar.exposure
        wide, near = find_neighbours(panel, WIDE, fading=True), find_neighbours(panel, NEAR)
        return cls(judged, counts, exposure, np.log1p(counts / exposure), own_terms(panel), wide, near)

    def movement(self, logs: Floats, trust: Floats) -> Floats:
        """How far each unit's trusted neighbours are from their own levels."""
        return self.wide.total(trust * (logs - unit_mean(logs, trust))) / (self.wide.total(trust) + 0.1)

    def forecast(self, trust: Floats, movement: Floats, steps: Floats | float = 0.0) -> Forecast:
        return forecast(self.counts, self.exposure, trust, self.terms.with_neighbours(movement), steps)

    def surprises(self, expected: Forecast, seen: Bools, in_part: Bools) -> Surprise:
        return surprises(self.counts, seen.astype(float), expected, self.wide, self.near, in_part)


@dataclass(frozen=True, eq=False)
class Workings:
    """What the search for incidents starts from."""

    scorer: Scorer
    trust: Floats  # 1 for the reports that the last fit gave no reason to doubt
    own_baseline: Floats  # log(1 + count) from the unit's season and covariates
    partial: PartialMoves


@dataclass(frozen=True, eq=False)
class Suspicion:
    """Grids of units by periods, NaN or False where nothing was reported."""

    score: Floats  # -log10 of the two-sided tail area; 0 for a unit's only report
    expected: Floats  # NaN for a unit's only report
    low: Floats  # the least and the greatest count that would not be flagged
    high: Floats
    too_high: Bools
    too_low: Bools
    neighbours_high: Bools  # high for this unit, as are several of its nearest neighbours
    source: Ints  # (U,), where each unit's neighbours come from, as a position in SOURCES
    workings: Workings | None  # None where no unit has two reports

    @property
    def flagged(self) -> Bools:
        return self.too_high | self.too_low

    def counts(self) -> dict[str, Any]:
        scored = ~np.isnan(self.score)
        sources = np.bincount(self.source[scored.any(axis=1)], minlength=len(SOURCES))
        return {
            "reports": int(scored.sum()),
            "flagged": int(self.flagged.sum()),
            "high": int(self.too_high.sum()),
            "low": int(self.too_low.sum()),
            "neighbours": dict(zip(SOURCES, sources.tolist(), strict=True)),
        }


def score_reports(panel: Panel, false_alarms: float = FALSE_ALARM_RATE) -> Suspicion:
    """Forecast every report from the others, drop the surprises from the fits, and forecast again."""
    scorer = Scorer.of(panel)
    judged, source = scorer.judged, scorer.wide.source
    if not judged.any():
        nothing, never = np.full(panel.shape, np.nan), np.zeros(panel.shape, bool)
        return Suspicion(0 * panel.cases, nothing, nothing, nothing, never, never, never, source, None)

    # A rise that neighbours share stays in the fits. Only a forecast that ignores them can see it.
    trust = _first_trust(scorer.logs, judged)
    own = forecast(scorer.counts, scorer.exposure, trust, scorer.terms)
    shared = shared_rises(scorer.counts, judged.astype(float), own, scorer.near)
    partial = partial_moves(scorer.logs, own.baseline, judged, region_codes(panel))
    trust = np.maximum(trust, shared)
    trust = np.where((trust * ~partial.steep).any(axis=1, keepdims=True), trust * ~partial.steep, trust)
    for _ in range(2):
        expected = scorer.forecast(trust, scorer.movement(scorer.logs, trust))
        surprise = scorer.surprises(expected, judged, partial.steep)
        trust = next_trust(surprise.z(critical_score(FALSE_ALARM_RATE)), trust, judged & ~partial.steep)

    critical = critical_score(false_alarms)
    z, (low, high) = surprise.z(critical), surprise.usual_range(critical)
    return Suspicion(
        score=np.where(panel.reported, evidence_of(z), np.nan),
        expected=np.where(judged, expected.mean, np.nan),
        low=np.where(judged, low, np.nan),
        high=np.where(judged, high, np.nan),
        too_high=z > critical,
        too_low=z < -critical,
        neighbours_high=shared | surprise.shared,
        source=source,
        workings=Workings(scorer, trust, own.baseline, partial),
    )


def critical_score(chance: float) -> float:
    """The normal score with that two-sided tail area."""
    return -float(ndtri(chance / 2))


def _first_trust(logs: Floats, judged: Bools) -> Floats:
    """Leave out, to begin with, reports far from their running median and zeros from busy units."""
    median = np.nan_to_num(middle_pair(np.where(judged, logs, np.nan))[1])[:, None]
    plausible = judged & ((logs > 0) | (median < np.log(20)))
    running = median_filter(np.where(plausible, logs, median), (1, 5), mode="mirror")
    jump = np.abs(logs - running)
    usual = unit_mean(np.minimum(jump, 2), plausible * 1.0)
    return (plausible & (jump < np.maximum(3.75 * usual, 1))).astype(float)


def next_trust(z: Floats, trust: Floats, judged: Bools) -> Floats:
    """A bad report in the fit makes those beside it look bad too, so only the worst of them is dropped."""
    size = np.abs(z)
    beside = around(size * trust, 1, 0)
    worst = size >= np.maximum(beside[..., 0], beside[..., 2])
    kept = judged & ~((size > DISTRUSTED) & (worst | (trust == 0)))
    return np.where(kept.any(axis=1, keepdims=True), kept, trust)
