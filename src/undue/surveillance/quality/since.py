"""Which periods, and which findings, a round is about."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from undue.files.names import fold
from undue.files.periods import Calendar, first_period
from undue.surveillance.activity import SILENT_YEARS
from undue.surveillance.panel import Bools, Panel
from undue.surveillance.quality.findings import Findings
from undue.surveillance.quality.memory import Memory

LAST = "last"
SETTLING_YEARS = 0.25  # reports still arrive and are revised for this long after their period


def chosen_periods(panels: Sequence[Panel], since: object) -> range:
    """From `since` to the newest period with any report. A download may run on into periods yet to come."""
    newest = max(int(np.flatnonzero(panel.reported.any(axis=0))[-1]) for panel in panels)
    if since is None:
        return range(newest + 1)
    first = newest if fold(since) == LAST else first_period(panels[0].calendar, since)
    return range(first, max(first, newest) + 1)


def notes_on_the_end(calendar: Calendar, stop: int) -> Iterator[str]:
    if len(later := calendar.names[stop:]):
        span = later[0] if len(later) == 1 else f"{later[0]} to {later[-1]}"
        yield (
            f"Nothing is counted as missing for {span}, since no unit has reported that yet. "
            f"The findings and completeness end with {calendar.names[stop - 1]}. "
            f"If those reports are overdue, give --since {calendar.labels[stop]}."
        )


def news_of_stopping(calendar: Calendar) -> int:
    """For how many periods a unit's stopping is news: until it counts as closed, and a while after."""
    return math.ceil((SILENT_YEARS + SETTLING_YEARS) * calendar.per_year)


def old_shifts(lines: pd.DataFrame, first: int) -> pd.Series:
    """A step before period `first` may last until now, but it is no news of the chosen periods."""
    return ((lines["kind"] == "shift") | lines["lasting"]) & (lines["start"] < first)


def listed_lines(findings: Findings, memory: Memory, since: object, first: int, per_year: int) -> Bools:
    """The unanswered findings that reach period `first`. "last" adds recent and followed ones."""
    ends = findings.table["end"].to_numpy()
    if fold(since) == LAST:
        return ((ends >= first - SETTLING_YEARS * per_year) | memory.followed) & ~memory.settled
    return (ends >= first) & ~memory.settled
