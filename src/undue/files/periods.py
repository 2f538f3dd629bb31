"""Months and weeks, from the many ways in which people write them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from undue.errors import InputError, in_rows, unknown
from undue.files.names import keyword, unaccented

Integers = NDArray[np.int64]
_Parsed = TypeVar("_Parsed")

YEARS = range(1800, 2200)
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_UNIX_EPOCH = date(1970, 1, 1).toordinal()
_LANGUAGES = (
    "january february march april may june july august september october november december",
    "janeiro fevereiro marco abril maio junho julho agosto setembro outubro novembro dezembro",
    "janvier fevrier mars avril mai juin juillet aout septembre octobre novembre decembre",
)
_MONTHS = {
    name[:length]: number
    for language in _LANGUAGES
    for number, name in enumerate(language.split(), 1)
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"  # juin or juillet
}
WEEK_HEADINGS = ("week", "wk", "semana", "semaine")
_WEEK = r"(?:week|semana|semaine|wk|w|s) ?"
_CLOCK = re.compile(r"[t ]\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d:?(\d\d)?)?$")
_LONGER = re.compile(
    r"\d{4}(|[ -]?q[1-4]|s[12]|\d\db|biw\d\d?|(april|july|oct|nov)(s[12])?)|q[1-4][ -]\d{4}",
)
_FORMS = "Write months as 2012-01, 201201 or Jan 2012, weeks as 2012W1, or dates as 2012-01-31."


@dataclass(frozen=True)
class Periods:
    """Consecutive periods differ by 1. Months count from year 0; ISO weeks from 1 January of year 1."""

    ordinals: Integers
    frequency: Literal["monthly", "weekly"]

    @property
    def labels(self) -> NDArray[np.object_]:
        """'2012-01' or '2012-W01'."""
        codes, distinct = pd.factorize(self.ordinals)
        if self.frequency == "monthly":
            names = [f"{month // 12}-{month % 12 + 1:02}" for month in distinct.tolist()]
        else:
            weeks = (date.fromordinal(7 * week + 1).isocalendar() for week in distinct.tolist())
            names = [f"{week.year}-W{week.week:02}" for week in weeks]
        return np.array(names, dtype=object)[codes]

    @property
    def first_days(self) -> NDArray[np.datetime64]:
        if self.frequency == "monthly":
            return (self.ordinals - 1970 * 12).astype("M8[M]").astype("M8[D]")
        return self._thursdays - np.timedelta64(3, "D")

    @property
    def years(self) -> Integers:
        return self._month_ordinals // 12

    @property
    def months(self) -> Integers:
        """1 to 12. A week belongs to the month of its Thursday."""
        return self._month_ordinals % 12 + 1

    @property
    def year_fraction(self) -> NDArray[np.float64]:
        """How far through its year the middle of each period is."""
        if self.frequency == "monthly":
            return (self.months - 0.5) / 12
        return ((self._thursdays - self._thursdays.astype("M8[Y]")).astype(np.int64) + 0.5) / 365.2425

    @property
    def _thursdays(self) -> NDArray[np.datetime64]:
        return (7 * self.ordinals + 4 - _UNIX_EPOCH).astype("M8[D]")

    @property
    def _month_ordinals(self) -> Integers:
        if self.frequency == "monthly":
            return self.ordinals
        return self._thursdays.astype("M8[M]").astype(np.int64) + 1970 * 12


class _Stamp(NamedTuple):
    kind: Literal["month", "week", "day"]
    day: date  # the first day of a month or week


class _NotAPeriod(Exception):
    """Carries the rest of a sentence that begins with the value."""


def parse_periods(
    column: pd.Series,
    within_year: pd.Series | None = None,
    *,
    date_order: str | None = None,
    units: NDArray[np.intp] | None = None,
) -> Periods:
    """Read one column of periods, or a column of years and one of months or weeks, in either order.

    With each row's code in `units`, dates are monthly if no unit has two in a month, whatever their days.
    """
    if date_order not in (None, "dmy", "mdy"):
        raise unknown("date order", date_order, ("dmy", "mdy"))
    cells = _Cells.of(column)
    if within_year is not None:
        return _from_two_columns(cells, _Cells.of(within_year))
    readings, failures = [], []
    for order in (date_order,) if date_order else ("dmy", "mdy"):
        try:
            readings.append(cells.each(lambda text, order=order: _stamp(text, order)))  # type: ignore[misc]
        except InputError as error:
            failures.append(error)
    if not readings:
        raise _no_order_fits(cells) if date_order is None else failures[0]
    if readings[0] != readings[-1]:
        readings = [_settle_order(cells, *readings)]
    return _from_stamps(cells, readings[0], units)


def is_period(text: object) -> bool:
    """Whether a heading names a month, a week or a day."""
    return _fits(_spelling(text), "dmy") or _fits(_spelling(text), "mdy")


def year_of(text: object) -> int | None:
    """The year of a period of any length: 2020, 2020Q1, 202001 or a date."""
    spelling = _spelling(text)
    if _LONGER.fullmatch(spelling):
        year = int(re.findall(r"\d{4}", spelling)[0])
        return year if year in YEARS else None
    stamps = [_stamp(spelling, order) for order in ("dmy", "mdy") if _fits(spelling, order)]
    return (stamps[0].day + timedelta(3 * (stamps[0].kind == "week"))).year if stamps else None


@dataclass(frozen=True)
class _Cells:
    """A column's distinct values, so that each is parsed once."""

    column: pd.Series
    codes: NDArray[np.intp]
    texts: list[str]

    @classmethod
    def of(cls, column: pd.Series) -> "_Cells":
        codes, distinct = pd.factorize(column)
        if not len(codes):
            raise InputError(f"Column {column.name!r} has no rows.")
        if (codes < 0).any():
            rows = in_rows(column.index[codes < 0])
            raise InputError(f"Column {column.name!r} has no period in {rows}. Fill it in or remove the row.")
        return cls(column, codes, [_spelling(value) for value in distinct])

    def place(self, code: int) -> str:
        first = int(np.argmax(self.codes == code))
        return f"{str(self.column.iloc[first])[:60]!r} in row {self.column.index[first]}"

    def error(self, code: int, problem: object) -> InputError:
        return InputError(f"Column {self.column.name!r}: {self.place(code)} {problem}")

    def each(self, parse: Callable[[str], _Parsed]) -> list[_Parsed]:
        parsed = []
        for code, text in enumerate(self.texts):
            try:
                parsed.append(parse(text))
            except _NotAPeriod as problem:
                raise self.error(code, problem) from None
        return parsed


def _spelling(value: object) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return _CLOCK.sub("", unaccented(str(value)[:100]))


def _fits(text: str, order: str) -> bool:
    try:
        _stamp(text, order)
    except _NotAPeriod:
        return False
    return True


def _stamp(text: str, order: str) -> _Stamp:
    if _LONGER.fullmatch(text):
        raise _NotAPeriod(
            "is a period longer than a month. Use monthly or weekly reports; "
            "if the month has a column of its own, give --time twice."
        )
    if text in _MONTHS or re.fullmatch(r"[0-9]{1,2}", text):
        raise _NotAPeriod("has no year. If the year has a column of its own, give --time twice.")
    try:
        stamp = _week(text) or _month_or_day(text, order)
    except (ValueError, OverflowError):
        raise _NotAPeriod(f"is not in the calendar. {_FORMS}") from None
    if stamp is None or stamp.day.year not in YEARS:
        raise _NotAPeriod(f"is not a month, a week or a date. {_FORMS}")
    return stamp


def _week(text: str) -> _Stamp | None:
    if match := re.fullmatch(r"(\d{4})[ /-]?w(\d\d?)", text):
        return _Stamp("week", date.fromisocalendar(int(match[1]), int(match[2]), 1))
    if match := re.fullmatch(rf"{_WEEK}(\d\d?)[ ,/-]+(\d{{4}})", text):
        return _Stamp("week", date.fromisocalendar(int(match[2]), int(match[1]), 1))
    if match := re.fullmatch(r"(\d{4})(wed|thu|sat|sun)w(\d\d?)", text):
        # DHIS2's weeks that start on another day: week 1 holds 4 January, as in ISO 8601.
        fourth, weekday = date(int(match[1]), 1, 4), {"wed": 2, "thu": 3, "sat": 5, "sun": 6}[match[2]]
        middle = fourth + timedelta(7 * (int(match[3]) - 1) - (fourth.weekday() - weekday) % 7 + 3)
        if middle.year != fourth.year:
            raise ValueError(text)
        return _Stamp("week", middle - timedelta(middle.weekday()))
    # The first and last day, as DHIS2 names a week and pandas prints one.
    if match := re.fullmatch(rf"(?:{_WEEK}\d\d? )?(\d{{4}}-\d\d-\d\d) ?[/-] ?(\d{{4}}-\d\d-\d\d)", text):
        first, last = date.fromisoformat(match[1]), date.fromisoformat(match[2])
        middle = first + timedelta(3)
        return _Stamp("week", middle - timedelta(middle.weekday())) if (last - first).days == 6 else None
    return None


def _month_or_day(text: str, order: str) -> _Stamp | None:
    if re.fullmatch(r"\d{5}", text):  # a spreadsheet's day number, in a cell that lost its date format
        return (
            _Stamp("day", _SPREADSHEET_EPOCH + timedelta(int(text))) if 25569 <= int(text) < 55154 else None
        )
    if re.fullmatch(r"\d{4}\.\d", text):  # 2012.1 is January, or October without its zero
        return None
    compact = re.fullmatch(r"(\d{4})m?(\d\d)(\d\d)?|(\d{4})m(\d)", text)
    parts = [part for part in compact.groups() if part] if compact else _parts(text)
    match "".join("m" if part in _MONTHS else "y" if len(part) == 4 else "n" for part in parts):
        case "yn" | "ym":
            year, month, day = parts[0], parts[1], ""
        case "ny" | "my" | "mn":
            month, year, day = parts[0], parts[1], ""
        case "ynn" | "ymn":
            year, month, day = parts
        case "nmy" | "nmn":
            day, month, year = parts
        case "mny" | "mnn":
            month, day, year = parts
        case "nny" | "nnn":
            day, month, year = parts if order == "dmy" else (parts[1], parts[0], parts[2])
        case _:
            return None
    if len(year) not in (2, 4):
        return None
    full_year = int(year) if len(year) == 4 else int(year) + (2000 if int(year) < 69 else 1900)
    first = date(full_year, _MONTHS.get(month) or int(month), int(day or 1))
    return _Stamp("day" if day else "month", first)


def _parts(text: str) -> list[str]:
    """The numbers and month names of a date; nothing if it holds anything else."""
    text = re.sub(r"(?<=\d)(st|nd|rd|th|er)\b|\b(de|of)\b", " ", text)
    parts: list[str] = re.findall(r"[0-9]+|[a-z]+|[^ ,./_'-]", text)
    plain = all(part in _MONTHS or re.fullmatch(r"[0-9]{1,2}|[0-9]{4}", part) for part in parts)
    return parts if plain else []


def _no_order_fits(cells: _Cells) -> InputError:
    fits = np.array([[_fits(text, order) for order in ("dmy", "mdy")] for text in cells.texts])
    for code in np.flatnonzero(~fits.any(axis=1)):
        try:
            _stamp(cells.texts[code], "dmy")
        except _NotAPeriod as problem:
            return cells.error(int(code), problem)
    month_first, day_first = fits.argmin(axis=0).tolist()
    return cells.error(
        day_first, f"has the day first, but {cells.place(month_first)} has the month first. Use one order."
    )


def _settle_order(cells: _Cells, day_first: list[_Stamp], month_first: list[_Stamp]) -> list[_Stamp]:
    """Both orders give dates. Reports are monthly or weekly, so a run of days in one month is not them."""
    plausible = [stamps for stamps in (day_first, month_first) if _frequency(stamps)]
    if len(plausible) == 1:
        return plausible[0]
    code = next(code for code, stamp in enumerate(day_first) if stamp != month_first[code])
    raise cells.error(
        code,
        f"could be {day_first[code].day:%d %B %Y} or {month_first[code].day:%d %B %Y}, and no other row "
        "settles it. Give --date-order dmy or --date-order mdy.",
    )


def _frequency(stamps: list[_Stamp]) -> Literal["monthly", "weekly"] | None:
    days = sorted({stamp.day for stamp in stamps})
    months = {(day.year, day.month) for day in days}
    if len(months) == len(days) or all(stamp.kind == "month" for stamp in stamps):
        return "monthly"
    if all(stamp.kind == "day" for stamp in stamps) and len({day.weekday() for day in days}) == 1:
        return "weekly"
    return None


def _from_stamps(cells: _Cells, stamps: list[_Stamp], units: NDArray[np.intp] | None) -> Periods:
    weeks = [stamp.kind == "week" for stamp in stamps]
    if any(weeks) and not all(weeks):
        other = cells.place(weeks.index(False))
        raise cells.error(weeks.index(True), f"is a week, but {other} is not. Use one kind of period.")
    frequency = "weekly" if all(weeks) else _frequency(stamps)
    if frequency == "weekly":
        ordinals = np.array([(day.toordinal() - 1) // 7 for _, day in stamps], dtype=np.int64)
        return Periods(ordinals[cells.codes], "weekly")
    months = np.array([12 * day.year + day.month - 1 for _, day in stamps], dtype=np.int64)[cells.codes]
    if frequency is None:
        days = np.array([day.toordinal() for _, day in stamps])[cells.codes]
        rows = pd.DataFrame({"unit": 0 if units is None else units, "month": months, "day": days})
        first = rows.groupby(["unit", "month"])["day"].transform("first").to_numpy()
        if (days != first).any():
            # A date on an odd weekday is the likeliest culprit in a weekly column.
            row = int(np.argmax((days != first) * (1 + ((days - first) % 7 != 0))))
            raise cells.error(
                int(cells.codes[row]),
                f"shares its month with {date.fromordinal(first[row])}, and the dates are not all whole "
                "weeks apart. Sum daily reports by week or month, and give each period one date.",
            )
    return Periods(months, "monthly")


def _from_two_columns(years: _Cells, parts: _Cells) -> Periods:
    if len(parts.texts[0]) == 4 and parts.texts[0].isdigit():
        years, parts = parts, years
    year = np.array(years.each(_year), dtype=np.int64)[years.codes]
    heading = keyword(parts.column.name)
    if not any(word in heading for word in WEEK_HEADINGS) and not re.match(r"w\d", parts.texts[0]):
        return Periods(12 * year + np.array(parts.each(_month_number))[parts.codes] - 1, "monthly")
    week = np.array(parts.each(_week_number), dtype=np.int64)[parts.codes]
    first, following = (_first_week(year + step) for step in (0, 1))
    if (beyond := first + week > following).any():
        row = int(beyond.argmax())
        raise InputError(
            f"Column {parts.column.name!r}: row {parts.column.index[row]} is week 53 of {year[row]}, which "
            "has 52 ISO weeks. For weeks that start on another day, give a column of their first dates."
        )
    return Periods(first + week - 1, "weekly")


def _first_week(years: Integers) -> Integers:
    fourth_of_january = (years - 1970).astype("M8[Y]").astype("M8[D]").astype(np.int64) + 3
    return (fourth_of_january + _UNIX_EPOCH - 1) // 7


def _year(text: str) -> int:
    if not re.fullmatch(r"[0-9]{4}", text) or int(text) not in YEARS:
        raise _NotAPeriod("is not a year. Write it in four digits.")
    return int(text)


def _month_number(text: str) -> int:
    number = int(text) if re.fullmatch(r"[0-9]{1,2}", text) else _MONTHS.get(text.rstrip("."), 0)
    if not 1 <= number <= 12:
        raise _NotAPeriod("is not a month. Write 1 to 12 or its name; a column of weeks is headed 'week'.")
    return number


def _week_number(text: str) -> int:
    match = re.fullmatch(rf"(?:{_WEEK})?([0-9]{{1,2}})", text)
    if match is None or not 1 <= int(match[1]) <= 53:
        raise _NotAPeriod("is not a week. Write 1 to 53.")
    return int(match[1])
