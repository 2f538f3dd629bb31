"""The sentence that says why a finding is listed. It describes, and never says that a report is wrong."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from undue.surveillance.activity import SILENT_YEARS
from undue.surveillance.panel import Panel
from undue.surveillance.quality.incidents.cells import KINDS
from undue.surveillance.quality.review import DIGIT_SLACK, size_in_words
from undue.surveillance.quality.rules import Rule

MOSTLY = 2 / 3  # of a run's excess
NOUNS = {"weekly": "week", "monthly": "month", "quarterly": "quarter"}


def sentences(lines: pd.DataFrame, panels: Sequence[Panel], rules: Sequence[Rule]) -> list[str]:
    """`lines` holds each finding's facts."""
    writer = _Writer(panels, rules, NOUNS[panels[0].calendar.frequency])
    of_kind = [getattr(writer, kind) for kind in KINDS]
    return ["; ".join(filter(None, of_kind[line.kind](line))) for line in lines.itertuples()]


@dataclass(frozen=True)
class _Writer:
    """A method for each kind gives the clauses of its sentence, of which some may be empty."""

    panels: Sequence[Panel]
    rules: Sequence[Rule]
    noun: str

    def high(self, line: Any) -> list[str]:
        if line.with_others:
            cause = "other units of the region rose with it; a possible outbreak or a bad import"
        elif line.reports == 1 and _near(line.reported // 10, line.expected):
            cause = "possibly an extra digit"
        elif line.reports > 1 and line.largest_excess > MOSTLY * (line.reported - line.expected):
            counts = self.panels[line.indicator].cases[line.unit, line.start : line.end + 1]
            cause = f"mostly one report, {counts.max():,.0f} for {self._name(line.start + counts.argmax())}"
        elif line.neighbours_high:
            cause = "nearby units are high too, though less so"
        else:
            cause = "possibly a local outbreak" if line.reports > 1 else ""
        return [self._size(line), cause, self._partner(line, "rose")]

    def low(self, line: Any) -> list[str]:
        if line.reported == 0:
            return self.zeros(line)
        lost_digit = line.reports == 1 and _near(10 * line.reported + 5, line.expected)
        cause = "possibly a lost digit" if lost_digit else ""
        cause = self._under(line) or ("other units of the region fell with it" if line.with_others else cause)
        return [self._size(line), cause, self._partner(line, "fell")]

    def zeros(self, line: Any) -> list[str]:
        zero = "zero" if line.reports == 1 else f"zero for {self._periods(line.reports)},"
        return [f"{zero} {_where(line.expected)}", self._under(line), self._partner(line, "fell")]

    def shift(self, line: Any) -> list[str]:
        since = f"from {self._name(line.start)}, for {self._periods(line.end - line.start + 1)}"
        if line.reported == 0:
            return [f"nothing but zeros {since}", "has the unit closed, or stopped this service?"]
        way, verb = ("up", "rose") if line.size > 0 else ("down", "fell")
        return [
            f"a step {way} {since}: {_change(line, self.noun)}",
            self._partner(line, verb),
            "has the catchment, the service or the way of counting changed?",
        ]

    def repeated(self, line: Any) -> list[str]:
        count, periods = line.reported / line.reports, self._periods(line.reports + 1)
        if line.differs:
            return [
                f"about {count:,.0f} for {periods} running, steadier than counts can be",
                "possibly estimated",
            ]
        return [
            f"exactly {count:,.0f} for {periods} running",
            f"possibly copied from {self._name(line.start - 1)}",
        ]

    def merged(self, line: Any) -> list[str]:
        gap = f"{'zero' if line.zero else 'no report'} for {self._name(line.start)}"
        return [
            f"{gap}, then {line.reported:,.0f} for {self._name(line.end)}, about the cases of both",
            f"possibly two {self.noun}s in one report",
        ]

    def swapped(self, line: Any) -> list[str]:
        if line.under >= 0:
            return [self.zeros(line)[0] if line.reported == 0 else self._size(line), self._under(line)]
        one, other = (
            f"{self.panels[line.indicator].cases[line.unit, period]:,.0f} for {self._name(period)}"
            for period in (line.start, line.end)
        )
        return [f"{one} and {other} fit far better the other way round", f"possibly swapped {self.noun}s"]

    def inconsistent(self, line: Any) -> list[str]:
        rule = self.rules[line.rule]
        counts = [
            (self.panels[one].indicator, self.panels[one].cases[line.unit, line.start])
            for one in rule.indicators
        ]
        values = ", ".join(
            f"{name} is {'blank' if isnan(count) else f'{count:,.0f}'}" for name, count in counts
        )
        when = "" if line.reports == 1 else f" for {self._periods(line.reports)}; in {self._name(line.start)}"
        name = self.panels[line.indicator].indicator
        if isnan(line.reported) or isnan(line.expected):
            blame = ""
        elif line.unusual and line.reports > 1 and line.expected / 1.5 < line.reported < 1.5 * line.expected:
            blame = f"{name} is unusual in some of them"
        elif line.unusual:
            blame = f"{name} is the unusual one, at {size_in_words(line.reported, line.expected)}"
        else:
            blame = f"no count is far from expected, though {name} is the most unusual"
        return [f"breaks the rule {rule.text}{when}: {values}", blame]

    def missing(self, line: Any) -> list[str]:
        gap = "no report" if line.reports == 1 else f"no report for {self._periods(line.reports)}"
        panel = self.panels[line.indicator]
        long = line.reports >= SILENT_YEARS * panel.calendar.per_year
        stopped = long and np.isnan(panel.cases[line.unit, line.end :]).all()
        cause = self._under(line) or ("has the unit closed?" if stopped else "")
        return [gap if isnan(line.expected) else f"{gap}, {_where(line.expected)}", cause]

    def region(self, line: Any) -> list[str]:
        periods = line.end - line.start + 1
        things = "units" if periods == 1 else f"reports over {self._periods(periods)}"
        among = f"of {line.telling:,} {things}"
        size = f"{'together ' if isnan(line.typical) else ''}{_change(line, 'one')}"
        rose = line.size > 0
        small = line.reports - line.telling
        left_out = f"this leaves out {small:,} with too few cases to tell" if small else ""
        if not rose and 2 * line.zero > line.reports:
            left_out = ""
            what, cause = (
                f"{line.zero:,} of {line.reports:,} {things} are zero",
                "possibly a stock-out or a bad import",
            )
        elif rose:
            what, cause = f"{line.with_region:,} {among} are high", "a possible outbreak or a bad import"
        else:
            what, cause = (
                f"{line.with_region:,} {among} are low",
                "possibly a stock-out, a disruption or a bad import",
            )
        lasting = "a lasting change" if line.lasting else ""
        return [f"{what}, {size}", lasting, self._partner(line, "rose" if rose else "fell"), cause, left_out]

    def _size(self, line: Any) -> str:
        size = size_in_words(line.reported, line.expected)
        return size if line.reports == 1 else f"{size}, over {self._periods(line.reports)}"

    def _partner(self, line: Any, verb: str) -> str:
        if line.partner_moved >= 0.5:
            return f"{self.panels[line.partner].indicator} {verb} too"
        steady = line.partner_steady and not line.lasting
        return f"{self.panels[line.partner].indicator} is as usual" if steady else ""

    def _under(self, line: Any) -> str:
        if line.under < 0:
            return ""
        other = self.panels[line.under]
        count = f", which has {other.cases[line.unit, line.start]:,.0f}" if line.reports == 1 else ""
        return f"the cases seem to have been entered under {other.indicator}{count}"

    def _periods(self, number: int) -> str:
        return f"{number} {self.noun}{'' if number == 1 else 's'}"

    def _name(self, period: int) -> str:
        return str(self.panels[0].calendar.names[period])


def _change(line: Any, report: str) -> str:
    """The size of a shift or of a regional event, by the measure that it was listed for."""
    if isnan(line.typical):
        return size_in_words(line.reported, line.expected)
    return f"the typical {report} at {size_in_words(line.typical, 1)}"


def _near(count: float, expected: float) -> bool:
    return count < DIGIT_SLACK * expected and expected < DIGIT_SLACK * count


def _where(expected: float) -> str:
    if expected < 1.5:
        return f"where {'few cases were' if expected < 0.5 else 'about 1 case was'} expected"
    return f"where about {expected:,.0f} cases were expected"
