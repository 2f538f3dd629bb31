"""What the text of one cell says about time, before the rest of its column is known."""

import re
from datetime import date, timedelta
from typing import Literal, NamedTuple

import numpy as np

from undue.files.names import tidy, unaccented
from undue.files.periods.calendars import MONTHS, PAGUME, YEARS, full_year

FORMS = "Write months as 2012-01 or Jan 2012, weeks as 2012W1, quarters as 2012Q1, or dates as 2012-01-31."
TOO_LONG = "is {}. Use weekly, monthly or quarterly reports."
FINANCIAL = TOO_LONG.format("a financial year")
WEEK = r"(?:(?:epi|iso)[ -]?)?(?:week|semana|semaine|sem|wk|ew|se|w|s)\.? ?"
QUARTER = r"(?:quarter|trimestre|trim|qtr|q|t)\.? ?"
YEAR = re.compile(r"(19|20)\d\d")
PART_OF_A_YEAR = re.compile(rf"(?:{WEEK}|{QUARTER})?([0-9]{{1,2}})")
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
SPREADSHEET_EPOCH = date(1899, 12, 30)

_WEEKDAY = "|".join(WEEKDAYS)
_CLOCK = re.compile(r"[t ]\d\d?:\d\d(:\d\d(\.\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d:?(\d\d)?)?$", re.IGNORECASE)
_LONGER = re.compile(r"\d{4}(|\d\db|biw\d\d?|(april|july|oct|nov)s[12])")
_TWO_YEARS = re.compile(r"e?fy ?\d{2,4}([/-]\d{2,4})?|\d{4} ?[/-] ?\d{4}")
_TO = r" ?(?:-|/| to | a | au | al ) ?"
_FULL_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"

Date = tuple[int, int, int]  # year, month and day, in the file's calendar


class Stamp(NamedTuple):
    kind: Literal["day", "week", "month", "quarter", "other"]  # "other" is a run of 2, 6 or 12 months
    year: int
    number: int  # of the week, month or quarter in its year; a day's month; 0 for a week with only dates
    day: int = 0
    calendar: str | None = None  # where a month's name tells
    weekday: int | None = None  # on which a week starts, where its code tells; 0 is Monday
    dates: tuple[Date, Date] | None = None  # a week's first and last day, where its name tells
    shift: int = 0  # the months from the start of the year to that of its first quarter


class Hints(NamedTuple):
    """What the column and the user say about how to read a cell."""

    order: str = "dmy"
    calendar: str | None = None
    weeks: bool = False  # 202401 is a week


class NotAPeriod(Exception):
    """Carries the rest of a sentence that begins with the value."""


def written(value: object) -> str:
    """A cell as its file shows it, without a time of day."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return _CLOCK.sub("", tidy(str(value)[:100]))


def spelling(value: object) -> str:
    """`written`, in lower case, without accents, and with plain digits and dashes."""
    text = unaccented(written(value))
    if text.isascii():
        return text
    return re.sub(r"\d", lambda digit: str(int(digit[0])), re.sub("[\u2010-\u2015]", "-", text))


def is_period(text: object) -> bool:
    """Whether a heading names a day, a week, a month or a run of months."""
    return any_reading(spelling(text)) is not None


def year_of(text: object) -> int | None:
    """The year of a period of any length: 2020, 2020Q1, 202001 or a date."""
    plain = spelling(text)
    if _LONGER.fullmatch(plain):
        return int(plain[:4]) if int(plain[:4]) in YEARS else None
    stamp = any_reading(plain)
    return None if stamp is None else stamp.year


def any_reading(text: str) -> Stamp | None:
    readings = [Hints("dmy"), Hints("mdy")]
    if text.isdigit() and len(text) == 6:
        readings.append(Hints(weeks=True))
    return next((stamp for hints in readings if (stamp := stamp_if_any(text, hints))), None)


def stamp_if_any(text: str, hints: Hints) -> Stamp | None:
    try:
        return read_stamp(text, hints)
    except NotAPeriod:
        return None


def read_stamp(text: str, hints: Hints) -> Stamp:
    if _TWO_YEARS.fullmatch(text):
        raise NotAPeriod(FINANCIAL)
    if _LONGER.fullmatch(text) and not (hints.weeks and text.isdigit()):
        raise NotAPeriod(
            "is not a week, a month or a quarter. Use reports of one of those; "
            "if it has a column of its own beside the year, give --time twice."
        )
    if text in MONTHS or PART_OF_A_YEAR.fullmatch(text):
        raise NotAPeriod("has no year. If the year has a column of its own, give --time twice.")
    stamp = _week(text, hints) or _quarter(text, hints) or _month_or_day(text, hints) or _months(text, hints)
    if stamp is None or stamp.year not in YEARS:
        raise NotAPeriod(f"is not a month, a week, a quarter or a date. {FORMS}")
    if not _in_range(stamp, stamp.calendar or hints.calendar):
        pagume = stamp.kind == "month" and stamp.number == PAGUME
        raise NotAPeriod(
            f"is not in the calendar. {FORMS}"
            + (" For Ethiopian months, give --calendar ethiopian." if pagume else "")
        )
    return stamp


def _in_range(stamp: Stamp, calendar: str | None) -> bool:
    if stamp.kind == "week":
        return stamp.dates is not None or 1 <= stamp.number <= 53
    last = 4 if stamp.kind == "quarter" else PAGUME if calendar == "ethiopian" else 12
    return 1 <= stamp.number <= last and (stamp.kind != "day" or 1 <= stamp.day <= 32)


def _week(text: str, hints: Hints) -> Stamp | None:
    year, number, gap = r"(?P<year>\d{4}|\d\d)", r"(?P<number>\d\d?)", "[ ,./_-]"
    weekday = rf"(?:(?P<weekday>{_WEEKDAY})[a-z]* ?)?"
    forms = [
        rf"{year}{gap}*{weekday}{WEEK}{number}",  # 2012W1, and DHIS2's 2012SunW1
        rf"{weekday}{WEEK}{number}(?:{gap}|de|of)+{year}",
    ]
    if hints.weeks:
        forms += [rf"(?P<year>\d{{4}}){gap}{number}", rf"{year}(?P<number>\d\d)"]
        forms += [rf"{number}{gap}(?P<year>\d{{4}})"]
    for form in forms:
        if match := re.fullmatch(form, text):
            day = match.groupdict().get("weekday")
            starts_on = None if day is None else WEEKDAYS.index(day)
            return Stamp(
                "week", full_year(match["year"], hints.calendar), int(match["number"]), weekday=starts_on
            )
    return _week_with_dates(text, hints)


def _week_with_dates(text: str, hints: Hints) -> Stamp | None:
    """The first and last day, as DHIS2 names a week and pandas prints one."""
    title = rf"(?:(?:\d{{4}}[ -]?)?(?:(?:{_WEEKDAY})[a-z]* ?)?{WEEK}(\d\d?)(?: \d{{4}})?[ :,(-]+)?"
    match = re.fullmatch(rf"{title}({_FULL_DATE})(?:{_TO}| )({_FULL_DATE})\)?", text)
    if match is None:
        return None
    first, last = (_month_or_day(day, hints) for day in (match[2], match[3]))
    if first is None or last is None or not all(_in_range(day, hints.calendar) for day in (first, last)):
        return None
    number = int(match[1] or 0)
    year = first.year
    if number in (1, 2) and first.number >= 12:  # week 1 may start in the year before its own
        year += 1
    elif number >= 52 and first.number == 1:  # and week 52 in the year after
        year -= 1
    dates = (first.year, first.number, first.day), (last.year, last.number, last.day)
    return Stamp("week", year, number, dates=dates)


def _quarter(text: str, hints: Hints) -> Stamp | None:
    year, gap = r"(?P<year>\d{4}|\d\d)", "(?:[ ,./_-]|de|of)*"
    for form in (
        rf"{year}{gap}(?P<november>nov)?{QUARTER}(?P<number>\d)",
        rf"{QUARTER}(?P<number>\d){gap}{year}",
        rf"(?P<number>\d)\.?(?:st|nd|rd|th|er|eme|e|o|do|ro|to|°)? ?{QUARTER}{gap}{year}",
    ):
        if match := re.fullmatch(form, text):
            # DHIS2's 2012NovQ1 starts in November 2011.
            shift = -2 if match.groupdict().get("november") else 0
            return Stamp(
                "quarter", full_year(match["year"], hints.calendar), int(match["number"]), shift=shift
            )
    return None


def _months(text: str, hints: Hints) -> Stamp | None:
    """'January - March 2012' or 'November 2011 - January 2012', as DHIS2 names a run of months."""
    match = re.fullmatch(rf"([^\d .-]+)\.?(?: \d{{4}})?{_TO}([^\d .-]+)\.?(?: de)?[ ,-]+(\d{{4}})", text)
    if match is None or match[1] not in MONTHS or match[2] not in MONTHS:
        return None
    (calendar, first), (_, last), year = MONTHS[match[1]], MONTHS[match[2]], int(match[3])
    last = min(last, 12)
    if (last - first) % 12 != 2:
        return Stamp("other", year, first, calendar=calendar)
    return Stamp("quarter", year, (last - 1) // 3 + 1, calendar=calendar, shift=-(-last % 3))


def _month_or_day(text: str, hints: Hints) -> Stamp | None:
    if re.fullmatch(r"\d{5}", text):  # a spreadsheet's day number, in a cell that lost its date format
        when = SPREADSHEET_EPOCH + timedelta(int(text))
        return Stamp("day", when.year, when.month, when.day) if 1970 <= when.year <= 2050 else None
    if re.fullmatch(r"\d{4}\.\d", text):  # 2012.1 is January, or October without its zero
        return None
    compact = re.fullmatch(r"(\d{4})m?(\d\d)(\d\d)?|(\d{4})m(\d)", text)
    parts = [part for part in compact.groups() if part] if compact else _parts(text)
    match "".join("m" if part in MONTHS else "y" if len(part) == 4 else "n" for part in parts):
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
            day, month, year = parts if hints.order == "dmy" else (parts[1], parts[0], parts[2])
        case _:
            return None
    if len(year) not in (2, 4):
        return None
    calendar, number = MONTHS.get(month) or (None, int(month))
    kind: Literal["day", "month"] = "day" if day else "month"
    return Stamp(kind, full_year(year, calendar or hints.calendar), number, int(day or 0), calendar)


def _parts(text: str) -> list[str]:
    """The numbers and month names of a date; nothing if it holds anything else."""
    text = re.sub(r"(?<=\d)(st|nd|rd|th|er)\b|\b(del?|of)\b", " ", text)
    parts: list[str] = re.findall(r"[0-9]+|[^0-9 ,./_'-]+", text)
    plain = all(part in MONTHS or re.fullmatch(r"[0-9]{1,2}|[0-9]{4}", part) for part in parts)
    return parts if plain else []
