"""Which reports an answer is about, and whether they have changed since it was given.

Its own columns name them. A later search may draw its lines otherwise, and that undoes no answer.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from undue.files.answers import NOT_GIVEN
from undue.files.names import fold
from undue.surveillance.activity import silent_from
from undue.surveillance.panel import Bools, Floats, Ints, Panel
from undue.surveillance.quality.findings import Findings, ids_of_lines
from undue.surveillance.quality.incidents.cells import Vouched
from undue.surveillance.quality.meanings import CLOSED, OTHER, PENDING, RIGHT, WRONG, meaning_of
from undue.surveillance.quality.partial import region_codes

# A line about a region or a step may hold narrower lines, and their answers come first.
BREADTH = {"shift": 1, "region": 2}
PLACES = ["at_indicator", "at_unit", "start", "end"]


@dataclass(frozen=True, eq=False)
class Cells:
    """Some of one indicator's reports or blanks, as positions in its grid."""

    indicator: int
    unit: Ints
    period: Ints

    def of(self, grids: Sequence[Floats]) -> Floats:
        return grids[self.indicator][self.unit, self.period]

    def until(self, end: int) -> Cells:
        return Cells(self.indicator, self.unit[self.period <= end], self.period[self.period <= end])


def same_count(one: float, other: float) -> bool:
    """Two blanks are the same."""
    return bool(one == other or (np.isnan(one) and np.isnan(other)))


def total(counts: Floats) -> float:
    return np.nan if np.isnan(counts).all() else float(np.nansum(counts))


@dataclass(frozen=True, eq=False)
class Locator:
    """Finds what the lines of a file of answers are about, in this run's panels and findings."""

    panels: Sequence[Panel]
    findings: Findings

    @cached_property
    def cases(self) -> list[Floats]:
        return [panel.cases for panel in self.panels]

    def place(self, lines: pd.DataFrame) -> pd.DataFrame:
        """Adds to lines `with_places` their `line` among the findings, or -1, and takes its place for theirs.

        The id comes first, since a spreadsheet may have turned a period into a date or a name into a number.
        """
        table = self.findings.table
        line = _positions(table["id"], lines["id"])
        indicator, unit, start = (lines[name].to_numpy(copy=True) for name in PLACES[:3])
        listed = line >= 0
        indicator[listed] = self._own_indicator[line[listed]]
        unit[listed] = self._cells["unit"][self._first_cell[line[listed]]]
        start[listed] = table["start"].to_numpy()[line[listed]]
        return lines.assign(line=line, by_id=listed, at_indicator=indicator, at_unit=unit, start=start)

    def follow(self, answers: pd.DataFrame) -> pd.DataFrame:
        """Where no line has a placed answer's id, it goes with a like line that holds most of its cells."""
        line = answers["line"].to_numpy(copy=True)
        for at, answer in zip(np.flatnonzero(line < 0), answers[line < 0].itertuples(), strict=True):
            if cells := next(_named_cells(answer, self.panels), None):
                lines = self._lines[BREADTH.get(answer.kind, 0), cells.indicator, cells.unit, cells.period]
                if (lines >= 0).any():
                    line[at] = np.bincount(lines[lines >= 0]).argmax()
        return answers.assign(line=line)

    def cells_of(self, line: int) -> Iterator[Cells]:
        """The cells that a finding covers: those of its own indicator, then any of another."""
        rows = slice(self._first_cell[line], self._first_cell[line + 1])
        indicator, unit, period = (self._cells[name][rows] for name in ("indicator", "unit", "period"))
        for at in dict.fromkeys([int(self._own_indicator[line]), *indicator.tolist()]):
            yield Cells(at, unit[indicator == at], period[indicator == at])

    def in_a_line(self, cells: Cells) -> bool:
        """Whether any of these cells is part of some finding."""
        return bool((self._lines[:, cells.indicator, cells.unit, cells.period] >= 0).any())

    def expected(self, cells: Cells, line: int) -> Floats:
        """As the line has them, if there is one: it looks past its own step, which the forecast follows."""
        expected = cells.of(self.findings.expected)
        if line >= 0 and cells.indicator == self._own_indicator[line]:
            rows = slice(self._first_cell[line], self._first_cell[line + 1])
            own, width = self._cells["indicator"][rows] == cells.indicator, self.panels[0].shape[1]
            listed = (self._cells["unit"][rows] * width + self._cells["period"][rows])[own]
            _, here, there = np.intersect1d(cells.unit * width + cells.period, listed, return_indices=True)
            expected[here] = self.findings.cells["expected"].to_numpy()[rows][own][there]
        return expected.round(1)

    def candidates(self, answer: Any) -> Iterator[Cells]:
        """The sets of cells that a placed answer may be about, the likeliest first."""
        yield from _named_cells(answer, self.panels)
        if answer.by_id:
            own = next(self.cells_of(answer.line))
            last = int(own.period.max())
            ends = [answer.end] if answer.end >= answer.start else range(last, answer.start - 1, -1)
            yield from (own.until(end) for end in ends if end <= last)

    def unchanged(self, answer: Any) -> Cells | None:
        """The answer's cells, if they still hold the value that it saw, or the value that it gave."""
        for cells in self.candidates(answer):
            counts = cells.of(self.cases)
            # Sharing a merged count between its periods leaves the sum as it was.
            if answer.kind == "merged" and counts[0] > 0:
                return None
            if _still_about(answer, total(counts)):
                return None if self._put_back(answer, cells) else cells
        return None

    def _put_back(self, answer: Any, cells: Cells) -> bool:
        """Whether two reports that were answered to be in each other's place now fit their own better."""
        if answer.kind != "swapped" or len(cells.period) != 2:
            return False
        if answer.by_id and self.findings.table["kind"].iat[answer.line] == "swapped":
            return False
        (one, other), (due, other_due) = cells.of(self.cases), cells.of(self.findings.expected)
        return meaning_of(answer.answer, answer.corrected) == WRONG and (one > other) == (due > other_due)

    @cached_property
    def _cells(self) -> dict[str, Ints]:
        return {name: self.findings.cells[name].to_numpy() for name in ("indicator", "unit", "period")}

    @cached_property
    def _lines(self) -> Ints:
        """(breadths, indicators, U, T): a finding of that breadth which covers the cell, or -1."""
        lines = np.full((len(BREADTH) + 1, len(self.panels), *self.panels[0].shape), -1, np.intp)
        finding = self.findings.cells["finding"].to_numpy()
        breadth = np.array([BREADTH.get(kind, 0) for kind in self.findings.table["kind"]], np.intp)[finding]
        lines[breadth, self._cells["indicator"], self._cells["unit"], self._cells["period"]] = finding
        return lines

    @cached_property
    def _first_cell(self) -> Ints:
        return np.searchsorted(self.findings.cells["finding"], np.arange(len(self.findings.table) + 1))

    @cached_property
    def _own_indicator(self) -> Ints:
        return pd.Index([one.indicator for one in self.panels]).get_indexer(self.findings.table["indicator"])


def queried_silences(lines: pd.DataFrame, panels: Sequence[Panel]) -> Bools:
    """(indicators, U): the units whose final silence is in any of these lines, answered or not."""
    queried = np.zeros((len(panels), len(panels[0].units)), bool)
    if lines.empty:
        return queried
    silence = np.array([silent_from(panel.reported) for panel in panels])
    indicator, unit, _, end = lines[PLACES].to_numpy().T
    of_unit = (indicator >= 0) & (unit >= 0) & (lines["kind"] != "region").to_numpy()
    reaches = of_unit & (end >= silence[indicator, unit])
    queried[indicator[reaches], unit[reaches]] = True
    for at, panel in enumerate(panels):
        silent = np.flatnonzero(silence[at] < panel.shape[1])
        queried[at, silent] |= pd.Index(ids_of_lines(panel, silent, silence[at, silent])).isin(lines["id"])
    return queried


def vouched_for(answers: pd.DataFrame, panels: Sequence[Panel]) -> Vouched:
    """The reports whose true counts these standing answers give, as far as their own columns tell."""
    vouched, cases = Vouched.nothing(panels), [panel.cases for panel in panels]
    for answer in answers[~answers["kind"].isin(["merged", "swapped", *BREADTH])].itertuples():
        cells, meaning = next(_named_cells(answer, panels), None), meaning_of(answer.answer, answer.corrected)
        if cells is None or meaning in (PENDING, OTHER) or not _still_about(answer, total(cells.of(cases))):
            continue
        at = cells.indicator, cells.unit, cells.period
        if not np.isnan(answer.corrected) and meaning != CLOSED:
            vouched.corrected[at] = True
        elif meaning == CLOSED or (meaning == RIGHT and answer.kind != "missing"):
            vouched.confirmed[at] = True
    return vouched


def _named_cells(answer: Any, panels: Sequence[Panel]) -> Iterator[Cells]:
    """What an answer's own columns name: a unit's run of periods, a swapped pair, or a region's reports."""
    known = min(answer.at_indicator, answer.at_unit, answer.start) >= 0 and answer.end >= answer.start
    if not (known and answer.kind):
        return
    periods = np.arange(answer.start, answer.end + 1)
    if answer.kind == "region":
        panel = panels[answer.at_indicator]
        regions = region_codes(panel)
        units = np.flatnonzero(regions == regions[answer.at_unit])
        unit, period = np.nonzero(panel.reported[np.ix_(units, periods)])
        if len(unit):
            yield Cells(answer.at_indicator, units[unit], periods[period])
        return
    if answer.kind == "swapped" and len(periods) > 2:
        # Only its sum tells a pair from a run that was entered under another indicator.
        if answer.reported == NOT_GIVEN:
            return
        yield Cells(answer.at_indicator, np.full(2, answer.at_unit), periods[[0, -1]])
    yield Cells(answer.at_indicator, np.full(len(periods), answer.at_unit), periods)


def _still_about(answer: Any, now: float) -> bool:
    return bool(answer.reported == NOT_GIVEN or same_count(now, answer.reported) or now == answer.corrected)


def with_places(lines: pd.DataFrame, panels: Sequence[Panel]) -> pd.DataFrame:
    """Adds PLACES: the indicator, the unit and the first and last period that each line names, or -1.

    A region's first unit stands for it.
    """
    panel = panels[0]
    unit = _positions(panel.units, lines["unit"])
    if panel.unit_ids is not None:
        by_id = _positions(panel.unit_ids, lines["unit_id"])
        unit = np.where(by_id >= 0, by_id, unit)
    unit = np.where(lines["kind"] == "region", _first_units(panel, lines["region"]), unit)
    indicator = _positions([one.indicator for one in panels], lines["indicator"])
    start, end = (_positions(panel.calendar.labels, lines[name]) for name in ("first", "last"))
    return lines.assign(at_indicator=indicator, at_unit=unit, start=start, end=end)


def _first_units(panel: Panel, regions: pd.Series) -> Ints:
    codes, first = np.unique(region_codes(panel), return_index=True)
    first, labels = first[codes >= 0], panel.region_labels
    if labels is None or pd.isna(labels[first[0]]):  # a panel without regions is one region
        return np.zeros(len(regions), np.intp)
    return np.append(first, -1)[_positions(labels[first], regions)]


def _positions(names: Any, wanted: pd.Series) -> Ints:
    """Where each is among the names, whatever its case and spacing; -1 if it is not there exactly once."""
    if wanted.empty:
        return np.zeros(0, np.intp)
    folded = [fold(name) for name in names]
    uses = Counter(folded)
    position = {name: at for at, name in enumerate(folded) if uses[name] == 1}
    codes, distinct = pd.factorize(wanted)
    return np.array([position.get(fold(name), -1) for name in distinct], np.intp)[codes]
