"""The data from which the browser lists, ranks and draws a screening.

A series is one unit's counts of one indicator. On a page, they run through the units for each indicator in
turn, and a cell is a series' position times the number of periods, plus the period's.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from undue.engine.arrays import Floats, Ints
from undue.show.report.packing import pack
from undue.show.words.answers import earlier_answers
from undue.show.words.round import BESIDE_CHANCE
from undue.surveillance.indicator import ScreenedIndicator
from undue.surveillance.quality.incidents.cells import KINDS
from undue.surveillance.quality.review import rounded
from undue.surveillance.quality.since import news_of_stopping
from undue.surveillance.quality.totals import FILLED, with_changes, years_of
from undue.surveillance.screening import Screening
from undue.surveillance.stages.summaries import no_region
from undue.terminal import number, printable

MOST_IN_DETAIL = 1_000_000  # cells; a larger page has every count and finding, but no expected ranges


class Explorer:
    """Does once the work that all of a screening's pages share. `data` then cuts out one page's part."""

    def __init__(self, s: Screening) -> None:
        self.s, self.panel = s, s.parts[0].panel
        labels = self.panel.region_labels
        self.has_regions = labels is not None
        regions = pd.Series(labels, range(len(self.panel.units)), object)
        self.regions = regions.fillna(no_region(self.panel) if self.has_regions else "").to_numpy()
        self.years = years_of(self.panel)
        self.lines = s.listed()
        # A regional event has one of its units as its owner.
        owners = s.incidents.cells.drop_duplicates("finding").set_index("finding")["unit"]
        self._owners = owners.reindex(self.lines.index).to_numpy(np.intp)
        earlier = earlier_answers(s).astype(str).reindex(self.lines.index)
        self.lines = self.lines.assign(why=self.lines["why"] + (" [Answered for " + earlier + "]").fillna(""))
        self._why, reasons = pd.factorize(self.lines["why"])
        self._reasons = np.array(_texts(reasons.tolist()), object)
        self._of_series = [self._series_facts(part) for part in s.parts]

    def in_detail(self, units: Ints) -> bool:
        return len(units) * len(self.years) * len(self.s.parts) <= MOST_IN_DETAIL

    def lines_of(self, units: Ints) -> Ints:
        """The positions in `lines` of those about these units."""
        return np.flatnonzero(np.isin(np.arange(len(self.regions)), units)[self._owners])

    def data(self, units: Ints) -> dict[str, Any]:
        """All that a page knows. It holds nothing of any unit but these, whose positions are in order."""
        s, panel = self.s, self.panel
        region, regions = pd.factorize(self.regions[units])
        facts = {name: _cut([own[name] for own in self._of_series], units) for name in self._of_series[0]}
        adjusted = np.flatnonzero(facts["adjusted"])
        unknown = np.full(len(panel.units), None)
        return {
            **self._shared,
            "regions": _texts(regions),
            "units": {
                "name": _texts(panel.units[units]),
                "id": _texts((unknown if panel.unit_ids is None else panel.unit_ids)[units]),
                "region": region.tolist(),
                "lon": _degrees(panel.lon, units),
                "lat": _degrees(panel.lat, units),
            },
            "lines": self._lines(units),
            "cases": pack(_cut([part.panel.cases for part in s.parts], units)),
            "due": {name: pack(facts[name]) for name in ("opens", "periods")},
            "closed": pack(np.flatnonzero(facts["closed"])),
            "adjusted": {
                "at": pack(adjusted),
                **{name: pack(facts[name].flat[adjusted], 1) for name in ("cleaned", "completed")},
            },
            "detail": self._detail(units) if self.in_detail(units) else None,
        }

    @cached_property
    def _shared(self) -> dict[str, Any]:
        s, calendar, chosen = self.s, self.panel.calendar, self.s.periods()
        trends = [part.trend for part in s.parts]
        return {
            "periods": _texts(calendar.names),
            "labels": _texts(calendar.labels),
            "years": self.years.tolist(),
            "wholeYears": [own["year"][own["periods"] >= calendar.per_year].tolist() for own in trends],
            "firstReports": [int(part.panel.reported.any(axis=0).argmax()) for part in s.parts],
            "perYear": calendar.per_year,
            "besideChance": BESIDE_CHANCE,
            "chosen": [chosen.start, chosen.stop],
            "newsOfStopping": news_of_stopping(calendar),
            "indicators": _texts(s.short_names.values()),
            "kinds": KINDS,
            "falseAlarms": s.incidents.false_alarms,
        }

    def _series_facts(self, part: ScreenedIndicator) -> dict[str, NDArray[Any]]:
        """Each unit's periods from its first due report to its last, any closure within, and its totals."""
        panel, changes, active = part.panel, part.changes, part.active
        starts = np.unique(self.years, return_index=True)[1]

        def by_year(grid: Floats) -> Floats:
            return np.add.reduceat(np.fmax(grid, 0), starts, axis=1)

        reported, completed = by_year(panel.cases), by_year(with_changes(panel, changes))
        cleaned = by_year(with_changes(panel, changes[changes["reason"] != FILLED]))
        begun = np.logical_or.accumulate(active, axis=1)
        spanned = begun & np.logical_or.accumulate(active[:, ::-1], axis=1)[:, ::-1]
        return {
            "opens": active.argmax(axis=1),
            "periods": spanned.sum(axis=1),
            "closed": spanned & ~active,
            "adjusted": (cleaned != reported) | (completed != reported),
            "cleaned": cleaned,
            "completed": completed,
        }

    @cached_property
    def _line_numbers(self) -> dict[str, NDArray[Any]]:
        lines = self.lines
        return {
            "indicator": pd.Index(self.s.indicators).get_indexer(lines["indicator"]),
            "kind": pd.Index(KINDS).get_indexer(lines["kind"]),
            **{
                name: lines[name].to_numpy(float)
                for name in ("start", "end", "reports", "reported", "expected", "lasting")
            },
        }

    def _lines(self, units: Ints) -> dict[str, Any]:
        own = self.lines_of(units)
        why, reasons = pd.factorize(self._why[own])
        return {
            **{
                name: pack(values[own], 2 if name == "expected" else 0)
                for name, values in self._line_numbers.items()
            },
            "owner": pack(np.searchsorted(units, self._owners[own])),
            "why": pack(why),
            "reasons": self._reasons[reasons].tolist(),
        }

    def _detail(self, units: Ints) -> dict[str, Any]:
        """What was expected of every cell, the single reports that stand out, and the units' models."""
        parts, influence = self.s.parts, self.s.settings.influence

        def grid(name: str) -> NDArray[Any]:
            return _cut([part.grids[name] for part in parts], units).ravel()

        suspect = grid("flag_suspect")
        influential = grid("flag_generalised") if influence else np.zeros_like(suspect)
        flagged = np.flatnonzero(suspect | influential)
        distances = grid("cooks_d_report")[flagged].tolist() if influence else []
        return {
            "expected": pack(_cut(self._expected, units), 1),
            "low": pack(grid("expected_low")),
            "high": pack(grid("expected_high")),
            "flagged": {
                "at": pack(flagged),
                "suspect": pack(suspect[flagged]),
                "influential": pack(influential[flagged]),
                "suspicion": pack(grid("suspicion")[flagged], 1),
            },
            "distances": [number(distance, 2) for distance in distances],
            "models": [own[at] for own in self._models for at in units.tolist()],
        }

    @cached_property
    def _expected(self) -> list[Floats]:
        """Where a line of the list covers a cell, its own expected count stands, so that the two agree.

        Of lines that overlap, the shortest has the cell, since a reader compares its figure with the chart's.
        """
        incidents = self.s.incidents
        names = incidents.table["indicator"].to_numpy(object)
        cells = incidents.cells.dropna(subset="expected")
        spans = (incidents.table["end"] - incidents.table["start"]).to_numpy()
        cells = cells.iloc[np.argsort(spans[cells["finding"]], kind="stable")[::-1]]
        grids = []
        for part in self.s.parts:
            at = incidents.indicators.index(part.name)
            own = cells[(cells["indicator"] == at) & (names == part.name)[cells["finding"]]]
            expected = incidents.expected[at].copy()
            expected[own["unit"], own["period"]] = own["expected"]
            grids.append(rounded(expected))
        return grids

    @cached_property
    def _models(self) -> list[list[dict[str, Any]]]:
        """For each indicator that has been through the five stages, each unit's status and coefficients."""
        models = []
        for stages in filter(None, (part.stages for part in self.s.parts)):
            terms = coefficient_lines(stages.tables["coefficients"])
            statuses = zip(self.panel.units, stages.tables["units"]["status"], strict=True)
            models.append([{"status": status, "terms": terms.get(unit, [])} for unit, status in statuses])
        return models


def _cut(grids: Iterable[NDArray[Any]], units: Ints) -> NDArray[Any]:
    return np.concatenate([grid[units] for grid in grids])


def _texts(values: Iterable[object]) -> list[str]:
    return ["" if value is None else printable(value) for value in values]


def _degrees(values: Floats | None, units: Ints) -> list[float | None]:
    return [] if values is None else [None if np.isnan(x) else x for x in values[units].round(5).tolist()]


def coefficient_lines(table: pd.DataFrame) -> dict[Any, list[list[str]]]:
    """For each unit: the term, its estimate, and its estimate without the influential reports."""
    lines = defaultdict(list)
    for row in table.itertuples():
        pairs = (row.estimate, row.std_error), (row.estimate_without, row.std_error_without)
        lines[row.unit].append([printable(row.term), *(_with_error(*pair) for pair in pairs)])
    return lines


def _with_error(estimate: float, error: float) -> str:
    return "-" if np.isnan(estimate) else f"{number(estimate)} ({number(error, 2)})"
