"""Lay out consecutive weeks, from their numbers or from their dates."""

import re
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from functools import partial
from itertools import pairwise

import numpy as np

from undue.engine.arrays import Ints
from undue.errors import InputError, counted
from undue.files.names import keyword
from undue.files.periods.calendars import gregorian_date
from undue.files.periods.cells import Cells, Units
from undue.files.periods.runs import Period, Run
from undue.files.periods.spelling import Stamp

MONDAY, SATURDAY, SUNDAY = 0, 5, 6
_REGULAR = 2 / 3  # the least share of dates that are whole weeks after the one before

# A year -> the first day of each of its weeks, and of the next year's first.
WeekSystem = Callable[[int], list[date]]


def numbered_weeks(cells: Cells, stamps: Sequence[Stamp], calendar: str) -> Run:
    system, notes = _week_system(cells, stamps, calendar)
    years = range(min(stamp.year for stamp in stamps), max(stamp.year for stamp in stamps) + 1)
    weeks = [
        _week(year, number, start, following - timedelta(1))
        for year in years
        for number, (start, following) in enumerate(pairwise(system(year)), 1)
    ]
    place = {(week.year, week.number): at for at, week in enumerate(weeks)}
    positions = np.array([place[stamp.year, stamp.number] for stamp in stamps])
    return _run(weeks[positions.min() : positions.max() + 1], positions - positions.min(), notes)


def _week_system(cells: Cells, stamps: Sequence[Stamp], calendar: str) -> tuple[WeekSystem, tuple[str, ...]]:
    """Weeks start on the day that their codes or heading name, or on Monday unless a week 53 forbids it."""
    usual = SUNDAY if re.search("mmwr|cdc", keyword(cells.heading)) else MONDAY
    weekdays = [usual if stamp.weekday is None else stamp.weekday for stamp in stamps]
    if other := next((code for code, weekday in enumerate(weekdays) if weekday != weekdays[0]), 0):
        raise cells.error(other, f"starts on another weekday than {cells.place(0)}. Use one kind of week.")
    long_years = {stamp.year for stamp in stamps if stamp.number == 53}

    def lacking(weekday: int) -> list[int]:
        return sorted(year for year in long_years if len(_whole_weeks(calendar, weekday, year)) - 1 < 53)

    if not (odd_years := lacking(weekdays[0])):
        return partial(_whole_weeks, calendar, weekdays[0]), ()
    year, numbers = odd_years[0], [(stamp.year, stamp.number) for stamp in stamps]
    if stamps[0].weekday is not None or not {(year, 52), (year + 1, 1)} & set(numbers):
        raise cells.error(
            numbers.index((year, 53)), f"is not in the calendar: there is no week 53 of {year}. Correct it."
        )
    reason = f"{year} has a week 53, so these are not ISO weeks. They were taken to"
    for weekday, name in (SUNDAY, "Sunday"), (SATURDAY, "Saturday"):
        if not lacking(weekday):
            return partial(_whole_weeks, calendar, weekday), (f"{reason} start on {name}.",)
    return partial(_weeks_from_new_year, calendar, long_years), (f"{reason} count from New Year's Day.",)


def _whole_weeks(calendar: str, weekday: int, year: int) -> list[date]:
    """Week 1 holds the year's fourth day, as in ISO 8601, the CDC's MMWR weeks and DHIS2."""
    held = (gregorian_date(calendar, each, 1, 4) for each in (year, year + 1))
    first, following = (day - timedelta((day.weekday() - weekday) % 7) for day in held)
    return [first + timedelta(days) for days in range(0, (following - first).days + 1, 7)]


def _weeks_from_new_year(calendar: str, long_years: set[int], year: int) -> list[date]:
    """The last week takes the days that are left."""
    first, weeks = gregorian_date(calendar, year, 1), 53 if year in long_years else 52
    return [*(first + timedelta(weeks=week) for week in range(weeks)), gregorian_date(calendar, year + 1, 1)]


def _positions(cells: Cells, days: Ints, units: Units) -> Ints:
    """Each date's week, counted from the first. The dates must be about whole weeks apart."""
    distinct, which = np.unique(days, return_inverse=True)
    gaps = np.diff(distinct)
    steps = np.rint(gaps / 7).astype(np.int64)
    # Where weeks count from 1 January, the 365th day starts a week of its own.
    day_of_year = np.array([date.fromordinal(day).timetuple().tm_yday for day in distinct])
    steps[(day_of_year[:-1] == 365) & (day_of_year[1:] == 1) & (steps == 0) & (gaps < 3)] = 1
    positions = np.concatenate([[0], np.cumsum(steps)])[which]
    usual = _usual_days(cells, days, positions)
    regular = np.diff(list(usual.values())) % 7 == 0
    drifting = (~regular).sum() > max(2, (1 - _REGULAR) * len(regular)) or (
        len(regular) and not regular.any()
    )
    if drifting or cells.twice_in_a_period(positions, days, units):
        raise _uneven(cells, days)
    return positions


def _uneven(cells: Cells, days: Ints) -> InputError:
    """Name the two dates that are furthest from being whole weeks apart."""
    _, codes = np.unique(days, return_index=True)
    gaps = np.diff(days[codes])
    worst = int(np.abs(gaps - 7 * np.maximum(np.rint(gaps / 7), 1)).argmax())
    return cells.error(
        int(codes[worst + 1]),
        f"is {counted(int(gaps[worst]), 'day')} after {cells.place(codes[worst])}, so the dates "
        "are neither weekly nor monthly. Sum daily reports by week or month, and give each period one date.",
    )


def _usual_days(cells: Cells, days: Ints, positions: Ints) -> dict[int, int]:
    """The date that most rows give for each week, in order."""
    order = np.lexsort((cells.counts, positions))
    return dict(zip(positions[order].tolist(), days[order].tolist(), strict=True))


def dated_weeks(cells: Cells, days: Ints, units: Units, *, ending: bool = False) -> Run:
    """`days` are first days, or last days if `ending`. Each week runs up to the next."""
    positions = _positions(cells, days, units)
    usual = _usual_days(cells, days, positions)
    known = np.array(list(usual))
    every = np.arange(known[-1] + 1)
    before = known[np.searchsorted(known, every, side="right") - 1]
    marks = [usual[at] + 7 * weeks for at, weeks in zip(before, every - before, strict=True)]
    edges = [marks[0] - 6, *(mark + 1 for mark in marks)] if ending else [*marks, marks[-1] + 7]
    weeks: list[Period] = []
    for start, following in pairwise(map(date.fromordinal, edges)):
        # A week belongs to the year that holds most of it, as in `_whole_weeks`.
        middle = start + timedelta(((following - start).days - 1) // 2)
        if weeks:
            number = weeks[-1].number + 1 if middle.year == weeks[-1].year else 1
        else:
            number = (middle.timetuple().tm_yday + 6) // 7
        weeks.append(_week(middle.year, number, start, following - timedelta(1)))
    return _run(weeks, positions)


def with_own_numbers(run: Run, stamps: Sequence[Stamp]) -> Run:
    """Number dated weeks as their names do, and count on through those that no row has."""
    own = {
        at: (stamp.year, stamp.number)
        for at, stamp in zip(run.positions, stamps, strict=True)
        if stamp.number
    }
    if all(run.periods[at][:2] == numbers for at, numbers in own.items()):
        return run
    weeks: list[Period] = []
    for at, week in enumerate(run.periods):
        year, number = weeks[-1][:2] if weeks else (week.year, week.number - 1)
        last = 53 if own.get(at + 1) == (year + 1, 1) else 52
        following = (year, number + 1) if number < last else (year + 1, 1)
        weeks.append(_week(*own.get(at, following), week.start, week.end))
    return run._replace(periods=weeks) if len({week.label for week in weeks}) == len(weeks) else run


def _week(year: int, number: int, start: date, end: date) -> Period:
    return Period(year, number, f"{year}-W{number:02}", start, end)


def _run(weeks: list[Period], positions: Ints, notes: tuple[str, ...] = ()) -> Run:
    return Run("weekly", 52, (weeks[0].start.toordinal() + 2) // 7, weeks, positions, notes)
