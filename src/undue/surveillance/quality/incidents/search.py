"""All the searches in turn, so that each report goes to the incident that explains it best."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from undue.engine.run.threads import in_threads
from undue.surveillance.panel import Bools, Floats, Panel
from undue.surveillance.quality.incidents import misplaced, together
from undue.surveillance.quality.incidents.cells import KIND, Vouched, covered, run_cells
from undue.surveillance.quality.incidents.expectation import Expectation, expect
from undue.surveillance.quality.rules import Rule
from undue.surveillance.quality.suspicion import Suspicion, critical_score
from undue.surveillance.quality.tails import evidence_of

SINGLE_SHARE = 0.7  # of the false-alarm rate, for high and low reports; the other kinds take about the rest
HUGE, HUGE_SHARE = 15, 4.0  # an excess of this many average reports, and the share for it
MISSING_EVIDENCE = 2.0  # a gap ranks with a report that is just flagged
# Nobody can say from the counts which side of a shift or of a regional event is right.
SUSPECT_KINDS = [KIND[name] for name in ("high", "low", "zeros", "merged", "swapped")]
INCIDENT = ["kind", "owner", "start"]
# What a search may say of a cell, and what stands where it says nothing.
FACTS = {
    "size": 0.0,  # a step's or a regional event's change in log(1 + count)
    "lasting": False,  # it is a step
    "expected": np.nan,  # the count of such a line's own baseline
    "typical": np.nan,  # its median report's ratio to that, where its total would understate the change
    "telling": False,  # the unit expects enough cases to show its region's event
    "with_region": False,  # and does show it
    "differs": False,  # a count of a flat spell is not the same as the one before
    "rule": -1,
    "unusual": False,  # of those that break the rule, this count is out of line
    "under": -1,  # the indicator that the cases seem to have been entered under
    "partner": -1,  # the indicator that usually moves with this one
    "partner_moved": np.nan,
    "partner_steady": False,
    "neighbours_high": False,
    "with_others": False,
}


def search(
    panels: Sequence[Panel],
    suspicions: Sequence[Suspicion],
    rules: Sequence[Rule],
    false_alarms: float,
    active: Sequence[Bools],
    vouched: Vouched,
) -> tuple[pd.DataFrame, list[Floats]]:
    """The cells of all incidents, and each indicator's expected counts.

    A cell's `listed_under` is the indicator of its incident, and `indicator` is its own.
    """
    numbers = range(len(panels))
    alone = list(in_threads(lambda own: expect(panels[own], suspicions[own].workings, false_alarms), numbers))
    partners = together.partners(alone)
    views = _informed(alone, partners)

    moved = together.moved_cases(views, critical_score(false_alarms), vouched.confirmed)
    broken = together.broken_rules(views, rules, moved)

    def claimed(own: int, *first: pd.DataFrame) -> pd.DataFrame:
        claims = _Claims(panels[own].shape, own)
        for cells in (*first, moved):
            claims.add(cells[cells["indicator"] == own])
        blank = active[own] & ~panels[own].reported
        _search_alone(claims, blank, views[own], false_alarms, vouched.confirmed[own], vouched.corrected[own])
        cells = claims.table()
        return cells.assign(suspect=cells["kind"].isin(SUSPECT_KINDS))

    def of_indicator(own: int) -> pd.DataFrame:
        view, partner, cells = views[own], partners[own], claimed(own)
        if broken is not None and (broken["indicator"] == own).any():
            # A broken rule takes a report's line, and leaves it as suspect as it was.
            suspect = covered(cells[cells["suspect"]], view.z.shape)
            cells = claimed(own, broken)
            cells["suspect"] |= (cells["kind"] == KIND["inconsistent"]) & suspect[
                cells["unit"], cells["period"]
            ]
        at = cells["unit"].to_numpy(), cells["period"].to_numpy()
        if partner is not None:
            cells["partner"] = partner
            cells["partner_moved"] = together.partner_moves(view, views[partner], *at)
            cells["partner_steady"] = together.partner_is_steady(view, views[partner], *at)
        lacking = cells["kind"].isin([KIND["low"], KIND["zeros"], KIND["missing"]])
        cells["under"] = cells["under"].mask(lacking, together.entered_under(views, own, *at))
        return cells.assign(
            neighbours_high=view.neighbours_high[at], with_others=view.with_others[at], indicator=own
        )

    cells = pd.concat(list(in_threads(of_indicator, numbers)), ignore_index=True)
    # A report can be found suspect although the last fit learnt from it.
    suspect = cells[cells["suspect"]]
    doubted = [covered(suspect[suspect["indicator"] == own], panels[own].shape) for own in numbers]
    refitted = _informed([view.without(grid) for view, grid in zip(alone, doubted, strict=True)], partners)
    cells = _still_unusual(_with_counts(cells, refitted), views)
    return cells, [view.mean for view in refitted]


def _informed(alone: Sequence[Expectation], partners: Sequence[int | None]) -> list[Expectation]:
    return [
        view if partner is None else together.informed(view, alone[partner])
        for view, partner in zip(alone, partners, strict=True)
    ]


class _Claims:
    """The incidents so far. A report belongs to the first that claims it."""

    def __init__(self, shape: tuple[int, int], indicator: int) -> None:
        self.defaults = FACTS | {"listed_under": indicator}
        self.open: Bools = np.ones(shape, bool)
        self.parts: list[dict[str, np.ndarray]] = []

    def add(self, cells: pd.DataFrame, exclusive: bool = True) -> None:
        if exclusive:
            cells = cells[self.open[cells["unit"], cells["period"]]]
            self.open &= ~covered(cells, self.open.shape)
        absent = {name: np.full(len(cells), none) for name, none in self.defaults.items()}
        self.parts.append(absent | {str(name): values.to_numpy() for name, values in cells.items()})

    def table(self) -> pd.DataFrame:
        names = [name for name in self.parts[0] if name != "indicator"]  # which only the joint searches give
        return pd.DataFrame({name: np.concatenate([part[name] for part in self.parts]) for name in names})


def _search_alone(
    claims: _Claims, blank: Bools, view: Expectation, false_alarms: float, confirmed: Bools, corrected: Bools
) -> None:
    """The incidents within one indicator, from the most specific explanation to the least.

    A `confirmed` report is not half of a pair. A `corrected` gap may still be counted in the next report.
    """
    gaps = MISSING_EVIDENCE * blank.astype(float)
    gaps[view.zeros["unit"], view.zeros["period"]] = view.zeros["evidence"]
    positive = view.free & (view.cases > 0)

    claims.add(view.repeats)
    claims.add(misplaced.merged(view, gaps, claims.open & ~confirmed, false_alarms))
    claims.add(view.zeros)
    claims.add(view.regions, exclusive=False)
    claims.add(view.shifts, exclusive=False)
    claims.open[view.shifts["unit"], view.shifts["start"]] = False
    exchangeable = claims.open & positive & ~view.with_others & ~confirmed & ~corrected
    claims.add(misplaced.swapped(view, exchangeable, false_alarms))

    critical = critical_score(SINGLE_SHARE * false_alarms)
    # Less evidence will do where very many cases are at stake.
    huge = view.cases - view.mean > np.maximum(HUGE * np.nanmean(view.cases), view.mean)
    high = view.z > np.where(huge, critical_score(HUGE_SHARE * false_alarms), critical)
    for kind, chosen in (("high", high), ("low", (view.z < -critical) & positive)):
        claims.add(_runs(view, KIND[kind], chosen, claims.open))
    claims.add(run_cells(KIND["missing"], blank & claims.open, MISSING_EVIDENCE))


def _runs(view: Expectation, kind: int, flagged: Bools, unclaimed: Bools) -> pd.DataFrame:
    """Reports that are `flagged` one by one, joined with each other and with the spells of that kind."""
    # A rise that the neighbours do not excuse is weighed at its full size.
    z = np.where(view.z > 0, np.maximum(view.z, view.score), view.z)
    evidence = np.zeros(flagged.shape)
    evidence[flagged] = evidence_of(z[flagged])
    spells = view.spells[view.spells["kind"] == kind]
    np.maximum.at(evidence, (spells["unit"], spells["period"]), spells["evidence"].to_numpy())
    chosen = (evidence > 0) & unclaimed
    return run_cells(kind, chosen, evidence[chosen])


def _still_unusual(cells: pd.DataFrame, before: Sequence[Expectation]) -> pd.DataFrame:
    """Without the high and low lines that owed most of their distance to another suspect report."""
    line = cells.groupby(["listed_under", *INCIDENT]).ngroup().to_numpy()
    reported, now, earlier = (
        np.log1p(np.bincount(line, np.nan_to_num(counts)))[line]
        for counts in (cells["reported"], cells["expected"], _at(cells, [view.mean for view in before]))
    )
    shrunk = (reported - now) * np.sign(reported - earlier) < np.abs(reported - earlier) / 2
    return cells[~(shrunk & cells["kind"].isin([KIND["high"], KIND["low"]]))].reset_index(drop=True)


def _at(cells: pd.DataFrame, grids: Sequence[Floats]) -> Floats:
    """Each cell's entry in the grid of its indicator."""
    values: Floats = np.stack(grids)[cells["indicator"], cells["unit"], cells["period"]]
    return values


def _with_counts(cells: pd.DataFrame, views: Sequence[Expectation]) -> pd.DataFrame:
    expected = np.where(
        cells["expected"].isna(), _at(cells, [view.mean for view in views]), cells["expected"]
    )
    expected[np.isnan(expected) & (cells["indicator"] != cells["listed_under"])] = 0
    return cells.assign(reported=_at(cells, [view.cases for view in views]), expected=expected)
