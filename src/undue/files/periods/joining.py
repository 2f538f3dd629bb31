"""Place other times, such as `since` or those of a units file, among the periods of the reports."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from undue.engine.arrays import Bools, Ints
from undue.errors import InputError
from undue.files.periods.calendars import gregorian_date, month_names
from undue.files.periods.columns import parse_periods
from undue.files.periods.spelling import any_reading, spelling
from undue.files.periods.timeline import DAY, Calendar, Periods

_COVERED = 0.9  # the share of the reports that a file of theirs is expected to span


def parse_beside(reports: Calendar, columns: Sequence[pd.Series], date_order: str | None = None) -> Periods:
    """Read periods in the reports' calendar or as Gregorian, whichever fits the reports. Ask if both do."""
    readings = _readings(reports, columns, date_order)
    if len(readings) > 1:
        readings = [one for one in readings if _share_spanned(reports, one) >= _COVERED] or readings
        readings = [one for one in readings if one.calendar.start[-1] <= np.datetime64("today")] or readings
    if len(readings) > 1:
        name, own = readings[0].calendar.names[0], reports.system
        raise InputError(
            f"{name!r} could be {own.title()}, like the reports, or Gregorian. Write the months by name, "
            f"such as {month_names(own)[0][0]} or January."
        )
    return readings[0]


def _readings(reports: Calendar, columns: Sequence[pd.Series], date_order: str | None) -> list[Periods]:
    """Those that meet the reports, in their own calendar first. Failing any, the Gregorian one."""
    found = []
    if reports.system != "gregorian":
        for system in (reports.system, "gregorian"):
            with suppress(InputError):
                found.append(parse_periods(*columns, date_order=date_order, calendar=system))
    meeting = [periods for periods in found if _share_spanned(reports, periods)]
    return meeting or [parse_periods(*columns, date_order=date_order)]


def _share_spanned(reports: Calendar, periods: Periods) -> float:
    return float(
        np.mean((reports.end >= periods.calendar.start[0]) & (reports.start <= periods.calendar.end[-1]))
    )


def ordinals_beside(reports: Calendar, periods: Periods) -> Ints:
    """Ordinals of the reports' calendar for periods of the same length.

    A bare week number or date is the week that has the same one. Other periods match where they overlap most.
    """
    own = periods.calendar
    kinds = {own.known_by, reports.known_by}
    if own.system == reports.system and kinds in ({"number"}, {"number", "code"}, {"date", "end"}):
        places = pd.Index(_as_given(reports)).get_indexer(pd.Index(_as_given(own)))
        if len(shared := np.flatnonzero(places >= 0)):
            shifts = reports.ordinals[places[shared]] - own.ordinals[shared]
            nearest = np.searchsorted(shared, np.arange(len(places))).clip(max=len(shared) - 1)
            ordinals = own.ordinals + shifts[nearest]
            # A week 53 that the reports lack is put far from them all.
            extra = (places < 0) & (ordinals >= reports.ordinals[0]) & (ordinals <= reports.ordinals[-1])
            return np.where(extra, -own.ordinals, ordinals)[periods.positions]
    first_here = int(np.abs(own.middle - reports.middle[0]).argmin())
    first_there = int(np.abs(reports.middle - own.middle[first_here]).argmin())
    days = (own.middle[first_here] - reports.middle[first_there]) / DAY
    shift = reports.ordinals[first_there] + round(days * reports.per_year / 365.25) - own.ordinals[first_here]
    return periods.ordinals + shift


def _as_given(weeks: Calendar) -> NDArray[Any]:
    if weeks.known_by in ("code", "number"):
        return weeks.labels
    return weeks.end if weeks.known_by == "end" else weeks.start


def years_beside(reports: Periods, years: ArrayLike) -> Ints:
    """Each report's year, in the reports' calendar if `years` are nearer to those than to Gregorian ones."""
    calendar = reports.calendar
    new_year = gregorian_date(calendar.system, 2020, 1)
    since_new_year = calendar.middle - np.datetime64(new_year)
    own = 2020 + np.floor(since_new_year.astype(np.int64) / 365.25).astype(np.int64)
    nearer = min(
        calendar.year, own, key=lambda each: np.abs(np.subtract.outer(each, years)).min(axis=1).sum()
    )
    return nearer[reports.positions]


def first_period(calendar: Calendar, since: object) -> int:
    """The position of the period that `since` names or falls in, or of the first one after it."""
    text = spelling(since)
    for spellings in (calendar.names, calendar.labels):
        if text in (known := [spelling(name) for name in spellings]):
            return known.index(text)
    advice = f"Give a period from {calendar.names[0]} to {calendar.names[-1]}, written like those."
    try:
        later = _from(calendar, text)
    except InputError:
        raise InputError(f"since is {since!r}, which is not a period. {advice}") from None
    if not later.any():
        raise InputError(f"since is {since!r}, which is after the last report. {advice}")
    return int(later.argmax())


def _from(calendar: Calendar, text: str) -> Bools:
    stamp = any_reading(text)
    if stamp is not None and stamp.kind == "week" and stamp.number and calendar.frequency == "weekly":
        return calendar.labels >= f"{stamp.year}-W{stamp.number:02}"  # in the reports' own numbering
    given = _readings(calendar, [pd.Series([text], name="since")], None)[0].calendar
    if stamp is not None and stamp.kind == "day":
        return calendar.end >= np.datetime64(
            gregorian_date(given.system, stamp.year, stamp.number, stamp.day)
        )
    # A longer period counts if it holds the start of `since`, and a shorter one if most of it is later.
    longer = calendar.per_year < given.per_year
    return calendar.end >= given.middle[0] if longer else calendar.middle >= given.start[0]
