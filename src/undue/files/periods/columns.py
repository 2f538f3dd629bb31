"""From a column of periods to the calendar that they lie in."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from functools import partial

import numpy as np
import pandas as pd

from undue.engine.arrays import Ints
from undue.errors import InputError, unknown
from undue.files.names import keyword, unaccented
from undue.files.periods import runs, weeks
from undue.files.periods.calendars import CALENDARS, MONTHS, gregorian_date
from undue.files.periods.cells import Cells, Units
from undue.files.periods.naming import name_all
from undue.files.periods.runs import Run
from undue.files.periods.spelling import FORMS, TOO_LONG, Date, NotAPeriod, Stamp, spelling, written
from undue.files.periods.stamps import from_two_columns, headed_quarter, readings_of
from undue.files.periods.strays import check_years
from undue.files.periods.timeline import Calendar, Periods
from undue.notes import detail

NEPALI_YEARS = range(2050, 2100)  # 1993 to 2042, and too late for Gregorian reports
_ENDING = re.compile(r"(^|week|[^a-z])(end(ing|ed)?|fin|fim)(date|$|[^a-z])")


def parse_periods(
    column: pd.Series,
    within_year: pd.Series | None = None,
    *,
    date_order: str | None = None,
    units: Units = None,
    calendar: str | None = None,
    names: pd.Series | None = None,
) -> Periods:
    """Read one column of periods, or a column of years and one of weeks, months or quarters.

    With each row's code in `units`, dates are monthly if no unit has two in a month, whatever their days.
    `names` is a column that names the same periods in words, as DHIS2's `periodname` does.
    """
    if date_order not in (None, "dmy", "mdy"):
        raise unknown("date order", date_order, ("dmy", "mdy"))
    if calendar is not None and (calendar := str(calendar).lower()) not in CALENDARS:
        raise unknown("calendar", calendar, CALENDARS)
    cells = Cells.of(column)
    words = cells.names if names is None else _names_beside(cells, names)
    calendar = calendar or _calendar_named(words)
    if within_year is None:
        readings = readings_of(cells, date_order, calendar)
    else:
        cells, stamps = from_two_columns(cells, Cells.of(within_year), calendar)
        readings, words = [stamps], cells.names
    calendar = _settle_calendar(cells, readings[0], calendar)
    run = _settle_order(cells, readings, calendar, units)
    notes = cells.notes + run.notes + check_years(cells, run)
    if calendar != "gregorian":
        first = run.periods[0]
        notes += (
            f"The periods are in the {calendar.title()} calendar: "
            f"{words[run.positions.argmin()]} is {first.start} to {first.end}.",
        )
    return Periods((run.first + run.positions)[cells.codes], _calendar(cells, run, words, calendar), notes)


def _names_beside(cells: Cells, names: pd.Series) -> list[str]:
    first = names.groupby(cells.codes).first()
    words = [own if pd.isna(name) else written(name) for own, name in zip(cells.names, first, strict=True)]
    return words if len(set(words)) == len(words) else cells.names


def _calendar_named(names: Sequence[str]) -> str | None:
    words = {word for name in names for word in re.split(r"[\d ,./_'-]+", spelling(name))}
    return min({MONTHS[word][0] for word in words if word in MONTHS} - {"gregorian"}, default=None)


def _settle_calendar(cells: Cells, stamps: Sequence[Stamp], given: str | None) -> str:
    calendar = given or next((stamp.calendar for stamp in stamps if stamp.calendar), None)
    for code, stamp in enumerate(stamps):
        if stamp.calendar not in (None, calendar):
            raise cells.error(
                code,
                f"is in the {str(stamp.calendar).title()} calendar, but the periods are read as "
                f"{str(calendar).title()}. Use one calendar, and check --calendar.",
            )
    if calendar is None and int(np.median([stamp.year for stamp in stamps])) in NEPALI_YEARS:
        raise cells.error(
            next(code for code, stamp in enumerate(stamps) if stamp.year in NEPALI_YEARS),
            "is far in the future. Which calendar is it in? For Bikram Sambat, give --calendar nepali; "
            "if the years are meant as they are, --calendar gregorian.",
        )
    return calendar or "gregorian"


def _settle_order(cells: Cells, readings: list[list[Stamp]], calendar: str, units: Units) -> Run:
    """Where both orders give dates, take the one that gives periods and not a run of days in one month."""
    found, failures = [], []
    for stamps in readings:
        try:
            found.append(_run(cells, stamps, calendar, units))
        except InputError as error:
            failures.append(error)
    if not found:
        raise failures[0]
    if len(found) == 1:
        return found[0]
    code = next(code for code, (one, other) in enumerate(zip(*readings, strict=True)) if one != other)
    either = " or ".join(f"{_first_day(calendar, stamps[code]):%d %B %Y}" for stamps in readings)
    raise cells.error(
        code, f"could be {either}, and no other row settles it. Give --date-order dmy or --date-order mdy."
    )


def _run(cells: Cells, stamps: list[Stamp], calendar: str, units: Units) -> Run:
    kind = _one_kind(cells, stamps)
    days = np.array([day.toordinal() for day in cells.each(partial(_first_day, calendar), stamps)])
    if kind == "quarter":
        return runs.quarters(stamps, calendar)
    if kind != "week":
        return _from_dates(cells, stamps, days, calendar, units)
    if not any(stamp.dates for stamp in stamps):
        run = weeks.numbered_weeks(cells, stamps, calendar)
    else:
        run = _from_named_weeks(cells, stamps, days, calendar, units)
    if not all(stamp.number for stamp in stamps):
        return run
    coded = stamps[0].dates or re.search(r"iso|^\d+-?[a-z]*w\d", f"{cells.texts[0]} {keyword(cells.heading)}")
    return run._replace(known_by="code" if coded else "number")


def _one_kind(cells: Cells, stamps: list[Stamp]) -> str:
    kinds = ["month" if stamp.kind == "day" else stamp.kind for stamp in stamps]
    if "other" in kinds:
        raise cells.error(kinds.index("other"), TOO_LONG.format("a run of months that is not a quarter"))
    for kind in ("week", "quarter"):
        if kind in kinds and len(set(kinds)) > 1:
            other = cells.place([each == kind for each in kinds].index(False))
            raise cells.error(kinds.index(kind), f"is a {kind}, but {other} is not. Use one kind of period.")
    if other_shift := next((code for code, stamp in enumerate(stamps) if stamp.shift != stamps[0].shift), 0):
        raise cells.error(other_shift, f"is out of step with {cells.place(0)}. Use one kind of quarter.")
    return kinds[0]


def _first_day(calendar: str, stamp: Stamp) -> date:
    """Of a numbered week or a quarter, that of its year, if the calendar has the years on both sides."""
    if stamp.kind in ("day", "month"):
        return _date(calendar, (stamp.year, stamp.number, stamp.day or 1))
    _, new_year, _ = (_date(calendar, (stamp.year + step, 1, 1)) for step in (-1, 0, 1))
    if stamp.dates is None:
        return new_year
    first, last = (_date(calendar, day) for day in stamp.dates)
    if not 0 <= (last - first).days < 10:
        raise NotAPeriod(f"is not a week. {FORMS}")
    return first


def _date(calendar: str, day: Date) -> date:
    try:
        return gregorian_date(calendar, *day)
    except (ValueError, OverflowError):
        raise NotAPeriod(f"is not in the calendar. {FORMS}") from None


def _from_named_weeks(cells: Cells, stamps: list[Stamp], days: Ints, calendar: str, units: Units) -> Run:
    """Weeks with their dates, perhaps among others that have only numbers."""
    undated = np.array([stamp.dates is None for stamp in stamps])
    if undated.any():
        numbers = [stamp if stamp.number else stamps[undated.argmax()] for stamp in stamps]
        weekday = stamps[undated.argmax()].weekday
        run = weeks.numbered_weeks(cells, [stamp._replace(weekday=weekday) for stamp in numbers], calendar)
        days = np.where(undated, [run.periods[at].start.toordinal() for at in run.positions], days)
    run = weeks.dated_weeks(cells, days, units)
    for at, stamp in zip(run.positions, stamps, strict=True):
        if stamp.dates is not None:
            run.periods[at] = run.periods[at]._replace(end=_date(calendar, stamp.dates[1]))
    for at in np.setdiff1d(run.positions + 1, [*run.positions, len(run.periods)]):
        run.periods[at] = run.periods[at]._replace(start=run.periods[at - 1].end + timedelta(1))
    return weeks.with_own_numbers(run, stamps)


def _from_dates(cells: Cells, stamps: list[Stamp], days: Ints, calendar: str, units: Units) -> Run:
    """Months, or dates that stand for weeks, months or quarters."""
    months = np.unique([12 * stamp.year + stamp.number for stamp in stamps])
    twice = cells.twice_in_a_period(np.array([100 * each.year + each.number for each in stamps]), days, units)
    step = np.gcd.reduce(np.diff(months))
    quarters = [stamp._replace(number=(stamp.number + 2) // 3) for stamp in stamps]
    if headed_quarter(cells) and not twice and step % 3 == 0:
        return runs.quarters(quarters, calendar)
    if any(stamp.kind == "month" for stamp in stamps):
        if twice:
            raise cells.error(twice[0], f"shares its month with {cells.place(twice[1])}. Give it one date.")
        return runs.months(stamps, calendar)
    if twice or (len(set(days % 7)) == 1 and len(months) < len(set(days))):
        return _from_weekly_dates(cells, days, units)
    if len(months) >= 4 and step == 3:
        return runs.quarters(quarters, calendar)
    return runs.months(stamps, calendar)


def _from_weekly_dates(cells: Cells, days: Ints, units: Units) -> Run:
    heading = unaccented(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(cells.heading)))
    ending = _ENDING.search(heading) is not None
    run = weeks.dated_weeks(cells, days, units, ending=ending)
    if re.search("start|begin", heading) and not ending:
        return run
    run = run._replace(known_by="end" if ending else "date")
    if ending or run.periods[0].start.weekday() == weeks.MONDAY:
        return run
    note = (
        f"Each date in {cells.heading!r} was taken as its week's first day. "
        "If it is the last, name the column 'week_end'."
    )
    return run._replace(notes=(detail(note),))


def _calendar(cells: Cells, run: Run, words: Sequence[str], system: str) -> Calendar:
    commonest_last = np.argsort(cells.counts, kind="stable")
    known = {int(run.positions[code]): words[code] for code in commonest_last}
    return Calendar(
        frequency=run.frequency,
        per_year=run.per_year,
        system=system,
        known_by=run.known_by,
        ordinals=run.first + np.arange(len(run.periods)),
        labels=np.array([period.label for period in run.periods], object),
        names=np.array(name_all(run.periods, known, system), object),
        start=np.array([period.start for period in run.periods], "M8[D]"),
        end=np.array([period.end for period in run.periods], "M8[D]"),
    )
