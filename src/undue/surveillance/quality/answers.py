"""What an answer means, which reports it is about, and whether they have changed since it was given."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from undue.files.answers import NOT_GIVEN
from undue.files.names import fold, keyword
from undue.surveillance.activity import silent_from
from undue.surveillance.panel import Bools, Floats, Ints, Panel
from undue.surveillance.quality.findings import Findings, ids_of_lines
from undue.surveillance.quality.incidents.cells import Vouched

CHOICES = ("correct", "outbreak", "stock-out", "closed", "wrong", "still checking")  # the drop-down
RIGHT, CLOSED, WRONG, PENDING, OTHER = "right", "closed", "wrong", "pending", "other"
_SPELLINGS = {
    RIGHT: "correct outbreak stockout right confirmed verified ok true real realoutbreak valid",
    CLOSED: "closed",
    WRONG: "wrong error incorrect mistake typo corrected dataentryerror",
    PENDING: "stillchecking checking pending open unknown dontknow notsure na",
}
MEANINGS = {word: meaning for meaning, words in _SPELLINGS.items() for word in words.split()}
QUESTION_MARKS = frozenset("?\N{INVERTED QUESTION MARK}\N{FULLWIDTH QUESTION MARK}\N{ARABIC QUESTION MARK}")
PASSING = {"outbreak": "outbreak", "realoutbreak": "outbreak", "stockout": "stock-out"}
WHOLE_TOTAL = "total"  # the answer which insists that a corrected value is for the whole of its line
# A sum does not show whether these kinds' reports are as they were, so an answer needs its line.
ONLY_WITH_A_LINE = ("region", "swapped")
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


def meaning_of(answer: str, corrected: float) -> str:
    """A question is no answer yet. A corrected value without a known word says that the report was wrong."""
    if is_question(answer):
        return PENDING
    word = keyword(answer)
    if word in MEANINGS:
        return MEANINGS[word]
    if not np.isnan(corrected):
        return WRONG
    return OTHER if word else PENDING


def is_question(answer: str) -> bool:
    return not QUESTION_MARKS.isdisjoint(answer)


def passing_cause(answer: str) -> str | None:
    """The cause that an answer names, if it is one that should end, so that its going on is news."""
    return PASSING.get(keyword(answer))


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
        return lines.assign(line=line, at_indicator=indicator, at_unit=unit, start=start)

    def cells_of(self, line: int) -> Iterator[Cells]:
        """The cells that a finding covers: those of its own indicator, then any of another."""
        rows = slice(self._first_cell[line], self._first_cell[line + 1])
        indicator, unit, period = (self._cells[name][rows] for name in ("indicator", "unit", "period"))
        for at in dict.fromkeys([int(self._own_indicator[line]), *indicator.tolist()]):
            yield Cells(at, unit[indicator == at], period[indicator == at])

    def in_a_line(self, cells: Cells) -> bool:
        """Whether any of these cells is part of some finding."""
        return bool(self._covered[cells.indicator, cells.unit, cells.period].any())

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
        if named := _named_cells(answer):
            yield named
        if answer.line >= 0:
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
                return cells
        return None

    @cached_property
    def _cells(self) -> dict[str, Ints]:
        return {name: self.findings.cells[name].to_numpy() for name in ("indicator", "unit", "period")}

    @cached_property
    def _covered(self) -> Bools:
        covered = np.zeros((len(self.panels), *self.panels[0].shape), bool)
        covered[self._cells["indicator"], self._cells["unit"], self._cells["period"]] = True
        return covered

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
    reaches = (indicator >= 0) & (unit >= 0) & (end >= silence[indicator, unit])
    queried[indicator[reaches], unit[reaches]] = True
    for at, panel in enumerate(panels):
        silent = np.flatnonzero(silence[at] < panel.shape[1])
        queried[at, silent] |= pd.Index(ids_of_lines(panel, silent, silence[at, silent])).isin(lines["id"])
    return queried


def vouched_for(answers: pd.DataFrame, panels: Sequence[Panel]) -> Vouched:
    """The reports whose true counts these standing answers give, as far as their own columns tell."""
    vouched, cases = Vouched.nothing(panels), [panel.cases for panel in panels]
    for answer in answers[~answers["kind"].isin(["merged", "shift"])].itertuples():
        cells, meaning = _named_cells(answer), meaning_of(answer.answer, answer.corrected)
        if cells is None or meaning in (PENDING, OTHER) or not _still_about(answer, total(cells.of(cases))):
            continue
        at = cells.indicator, cells.unit, cells.period
        if not np.isnan(answer.corrected) and meaning != CLOSED:
            vouched.corrected[at] = True
        elif meaning == CLOSED or (meaning == RIGHT and answer.kind != "missing"):
            vouched.confirmed[at] = True
    return vouched


def _named_cells(answer: Any) -> Cells | None:
    """The run of one unit's periods that an answer names, if that is what it is about."""
    known = min(answer.at_indicator, answer.at_unit, answer.start) >= 0 and answer.end >= answer.start
    if not known or not answer.kind or answer.kind in ONLY_WITH_A_LINE:
        return None
    periods = np.arange(answer.start, answer.end + 1)
    return Cells(answer.at_indicator, np.full(len(periods), answer.at_unit), periods)


def _still_about(answer: Any, now: float) -> bool:
    return bool(answer.reported == NOT_GIVEN or same_count(now, answer.reported) or now == answer.corrected)


def with_places(lines: pd.DataFrame, panels: Sequence[Panel]) -> pd.DataFrame:
    """Adds PLACES: the indicator, the unit and the first and last period that each line names, or -1."""
    panel = panels[0]
    unit = _positions(panel.units, lines["unit"])
    if panel.unit_ids is not None:
        by_id = _positions(panel.unit_ids, lines["unit_id"])
        unit = np.where(by_id >= 0, by_id, unit)
    indicator = _positions([one.indicator for one in panels], lines["indicator"])
    start, end = (_positions(panel.calendar.labels, lines[name]) for name in ("first", "last"))
    return lines.assign(at_indicator=indicator, at_unit=unit, start=start, end=end)


def _positions(names: Any, wanted: pd.Series) -> Ints:
    """Where each is among the names, whatever its case and spacing; -1 if it is not there exactly once."""
    if wanted.empty:
        return np.zeros(0, np.intp)
    folded = [fold(name) for name in names]
    uses = Counter(folded)
    position = {name: at for at, name in enumerate(folded) if uses[name] == 1}
    codes, distinct = pd.factorize(wanted)
    return np.array([position.get(fold(name), -1) for name in distinct], np.intp)[codes]
