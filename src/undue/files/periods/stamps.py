"""Read every cell of one column, or of a year and a part of it, in the way that suits them all."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from undue.files.names import keyword
from undue.files.periods.calendars import MONTHS, PAGUME, YEARS, full_year
from undue.files.periods.cells import Cells
from undue.files.periods.spelling import (
    FINANCIAL,
    QUARTER,
    TOO_LONG,
    WEEK,
    Hints,
    NotAPeriod,
    Stamp,
    read_stamp,
    stamp_if_any,
)

_WEEK_HEADING = re.compile(r"week|wk|semana|semaine|^(se|ew|sem|semepi|semnot|sempri)$")
_QUARTER_HEADING = re.compile(r"quarter|qtr|trimestre|^(q|trim)$")
_YEAR_HEADING = re.compile(r"year|yr|annee|^an[io]")
_MONTH_HEADING = re.compile(r"mon|mth|mes|mois|^mm?$|^mo$")
_FINANCIAL_HEADING = re.compile(r"fiscal|financ|budget|exercice|^e?fy|^finy")
_OTHER_HEADING = re.compile(
    r"semest|half|sixmonth|bimes|bimonth|biweek|fortnight|quin[cz]ena|[cq]ua[dt]rimes"
)
_NUMBERED_QUARTER = re.compile(r"(\d{4})[ ./_-]?0?([1-4])|0?([1-4])[ ./_-](\d{4})")
_LAST = {"week": 52, "month": 12, "quarter": 4}


def readings_of(cells: Cells, date_order: str | None, calendar: str | None) -> list[list[Stamp]]:
    """One reading, or two where both the day and the month could come first."""
    _refuse_long_periods(cells)
    numbered = [match for text in cells.texts if (match := _NUMBERED_QUARTER.fullmatch(text))]
    if headed_quarter(cells) and len(numbered) == len(cells.texts):
        texts = [f"{match[1] or match[4]}q{match[2] or match[3]}" for match in numbered]
        return [cells.each(partial(read_stamp, hints=Hints(calendar=calendar)), texts)]
    weeks = _are_week_numbers(cells)
    orders = [Hints(order, calendar, weeks) for order in ((date_order,) if date_order else ("dmy", "mdy"))]
    readings = [[stamp_if_any(text, hints) for text in cells.texts] for hints in orders]
    whole = [[stamp for stamp in stamps if stamp] for stamps in readings if all(stamps)]
    if whole:
        return whole[:1] if whole[0] == whole[-1] else whole
    # A value that fits no order is at fault by itself.
    for code, stamps in enumerate(zip(*readings, strict=True)):
        if not any(stamps):
            cells.read(code, partial(read_stamp, hints=orders[0]), cells.texts[code])
    month_first, day_first = (stamps.index(None) for stamps in readings)
    raise cells.error(
        day_first, f"has the day first, but {cells.place(month_first)} has the month first. Use one order."
    )


def headed_quarter(cells: Cells) -> bool:
    return _QUARTER_HEADING.search(keyword(cells.heading)) is not None


def restarts(stamps: Sequence[Stamp]) -> list[int]:
    """Where November, December and January follow each other in one year, or weeks or quarters do."""
    return [
        at
        for at, (earlier, last, first) in enumerate(zip(stamps, stamps[1:], stamps[2:], strict=False), 2)
        if earlier[:2] == last[:2] == first[:2] and first.kind in _LAST
        if first.number == 1 and earlier.number + 1 == last.number >= _LAST[first.kind]
    ]


def _refuse_other_lengths(cells: Cells) -> None:
    if _OTHER_HEADING.search(keyword(cells.heading)) and all(
        len(re.findall(r"\d+", text)) < 3 for text in cells.texts
    ):
        raise cells.error(0, TOO_LONG.format("by its heading not a week, a month or a quarter"))


def _refuse_long_periods(cells: Cells) -> None:
    """2012S1 could be a week, and 2012Sep or 2011/12 a month, but not in a column of nothing else."""
    if all(re.fullmatch(r"\d{4}[ -]?s(em)? ?[12]|s(em)? ?[12][ -]\d{4}", text) for text in cells.texts):
        raise cells.error(0, TOO_LONG.format("half a year"))
    _refuse_other_lengths(cells)
    named = [re.fullmatch(r"\d{4}([a-z]+)", text) for text in cells.texts]
    one_month = all(named) and len({match[1] for match in named if match}) == 1
    if one_month and cells.texts[0][4:] in MONTHS:
        raise cells.error(0, FINANCIAL)
    pairs = [re.fullmatch(r"\d\d(\d\d)[/-](\d\d)", text) for text in cells.texts]
    if len(pairs) > 1 and all(pair and (int(pair[1]) + 1) % 100 == int(pair[2]) for pair in pairs):
        raise cells.error(0, FINANCIAL)


def _are_week_numbers(cells: Cells) -> bool:
    """Whether 202401 is a week: the heading says so, or too many numbers for a slip are no month's."""
    if _WEEK_HEADING.search(keyword(cells.heading)):
        return True
    numbers = [int(text[-2:]) for text in cells.texts if re.fullmatch(r"\d{4}[-/_.]?\d\d", text)]
    beyond = sum(PAGUME < number <= 53 for number in numbers)
    return beyond >= max(2, len(cells.texts) / 10)


def from_two_columns(first: Cells, second: Cells, calendar: str | None) -> tuple[Cells, list[Stamp]]:
    """Years beside weeks, months or quarters, in either order, as if they were one column."""
    years, parts = sorted((first, second), key=_like_years, reverse=True)
    heading = keyword(parts.heading)
    _refuse_other_lengths(parts)
    if _FINANCIAL_HEADING.search(keyword(years.heading)):
        raise years.error(0, "is a financial year. Give each row's calendar year, in a column headed 'year'.")
    unnamed = not (_MONTH_HEADING.search(heading) or _WEEK_HEADING.search(heading) or headed_quarter(parts))
    if unnamed and len(years.texts) > 1 and all(re.fullmatch("[s0]?[1-4]", text) for text in parts.texts):
        raise parts.error(
            0, "may be a month, a quarter or half a year. Head the column 'month' or 'quarter'."
        )
    if _WEEK_HEADING.search(heading) or re.match(rf"{WEEK}\d", parts.texts[0]):
        within = parts.each(partial(_numbered, "week", WEEK, 53), parts.texts)
    elif headed_quarter(parts) or re.match(rf"{QUARTER}\d", parts.texts[0]):
        within = parts.each(partial(_numbered, "quarter", QUARTER, 4), parts.texts)
    else:
        within = parts.each(partial(_month, calendar=calendar), parts.texts)
    year_numbers = years.each(partial(_year, calendar=calendar or within[0].calendar), years.texts)

    codes, pairs = pd.factorize(years.codes * len(within) + parts.codes)
    stamps, names = [], []
    for year, part in zip(*np.divmod(pairs, len(within)), strict=True):
        stamps.append(within[part]._replace(year=year_numbers[year]))
        kind = f"{within[part].kind} " if parts.texts[part].isdigit() else ""
        names.append(f"{years.names[year]} {kind}{parts.names[part]}")
    cells = Cells(parts.heading, parts.rows, codes, names, names)
    if len(places := restarts(stamps)) > 1:  # once may be where the next unit's rows begin
        raise cells.error(
            places[0],
            f"follows {names[places[0] - 1]!r}, as in a financial year. Give each row's calendar year; "
            "if these are calendar years, sort the rows by date.",
        )
    return cells, stamps


def _like_years(cells: Cells) -> tuple[bool, bool, bool]:
    heading = keyword(cells.heading)
    return (
        re.match(r"\d{4}", cells.texts[0]) is not None,
        cells.texts[0].isdigit() and not _WEEK_HEADING.search(heading),
        _YEAR_HEADING.search(heading) is not None,
    )


def _year(text: str, calendar: str | None) -> int:
    if re.fullmatch(r"\d{4} ?[/-] ?\d{2,4}", text):
        raise NotAPeriod("is a financial year. Give the calendar year of each row.")
    if not re.fullmatch(r"[0-9]{1,2}|[0-9]{4}", text) or full_year(text, calendar) not in YEARS:
        raise NotAPeriod("is not a year. Write it in four digits.")
    return full_year(text, calendar)


def _month(text: str, calendar: str | None) -> Stamp:
    if named := MONTHS.get(text.rstrip(".")):
        return Stamp("month", 0, named[1], calendar=named[0])
    last = PAGUME if calendar == "ethiopian" else 12
    if not re.fullmatch(r"[0-9]{1,2}", text) or not 1 <= int(text) <= last:
        raise NotAPeriod("is not a month. Write 1 to 12 or its name; a column of weeks is headed 'week'.")
    return Stamp("month", 0, int(text))


def _numbered(kind: Literal["week", "quarter"], word: str, last: int, text: str) -> Stamp:
    match = re.fullmatch(rf"(?:{word})?([0-9]{{1,2}})", text)
    if match is None or not 1 <= int(match[1]) <= last:
        raise NotAPeriod(f"is not a {kind}. Write 1 to {last}.")
    return Stamp(kind, 0, int(match[1]))
