"""Lay out consecutive months or quarters, and place each value of a column among them."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from undue.engine.arrays import Ints
from undue.files.periods.calendars import PAGUME, gregorian_date, last_day
from undue.files.periods.spelling import Stamp
from undue.files.periods.timeline import Frequency, KnownBy


class Period(NamedTuple):
    year: int  # in the file's calendar
    number: int  # within that year
    label: str
    start: date
    end: date
    months: tuple[int, ...] = ()  # the first and last, in the file's calendar


class Run(NamedTuple):
    frequency: Frequency
    per_year: int
    first: int  # the ordinal of the first period
    periods: list[Period]
    positions: Ints  # of each distinct value of the column
    notes: tuple[str, ...] = ()
    known_by: KnownBy = "start"


def months(stamps: Sequence[Stamp], calendar: str) -> Run:
    """DHIS2 gives the Ethiopian year twelve months, so Pagume is a period only where the file has it."""
    per_year = PAGUME if any(stamp.number == PAGUME for stamp in stamps) else 12
    ordinals = np.array([per_year * stamp.year + stamp.number - 1 for stamp in stamps])
    first, periods = int(ordinals.min()), []
    for ordinal in range(first, ordinals.max() + 1):
        year, month = ordinal // per_year, ordinal % per_year + 1
        start, end = gregorian_date(calendar, year, month), last_day(calendar, year, month)
        # One month of each calendar starts in each Gregorian month. Pagume follows the one of August.
        label = f"{start.year}-08P" if month == PAGUME else f"{start:%Y-%m}"
        periods.append(Period(year, month, label, start, end, (month, month)))
    return Run("monthly", per_year, first, periods, ordinals - first)


def quarters(stamps: Sequence[Stamp], calendar: str) -> Run:
    ordinals = np.array([4 * stamp.year + stamp.number - 1 for stamp in stamps])
    first, periods = int(ordinals.min()), []
    for ordinal in range(first, ordinals.max() + 1):
        year, number = ordinal // 4, ordinal % 4 + 1
        opening = 3 * ordinal + stamps[0].shift
        opens, closes = ((month // 12, month % 12 + 1) for month in (opening, opening + 2))
        start, end = gregorian_date(calendar, *opens), last_day(calendar, *closes)
        periods.append(Period(year, number, f"{year}-Q{number}", start, end, (opens[1], closes[1])))
    return Run("quarterly", 4, first, periods, ordinals - first)
