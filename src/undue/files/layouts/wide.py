"""Layouts with units, periods, months or years across the columns."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from undue.errors import InputError, counted, listing
from undue.files import headings
from undue.files.header import month_number
from undue.files.headings import usual
from undue.files.layouts.columns import is_label, value_places
from undue.files.layouts.crossed import Split, split_period, split_units
from undue.files.layouts.leftovers import check_leftovers, refuse_one_year_for_two
from undue.files.layouts.long import ONLY_UNIT, Identity, Long, codes_of, repeats
from undue.files.layouts.melt import melt, row_dimensions
from undue.files.layouts.twins import name_units, number_twins, twins_note
from undue.files.layouts.wording import name_indicators
from undue.files.names import keyword, unaccented
from undue.files.periods.spelling import YEAR
from undue.notes import detail

_FEWEST_MONTHS = 3  # fewer headings such as 'May' or 'Mar' may be names


def units_across(
    frame: pd.DataFrame, time: list[Hashable], chosen: Collection[str], known: Collection[str]
) -> Long:
    """Periods in rows, and a column for each unit, or for each indicator of a single unit.

    `chosen` are the data elements that the user asked for, and `known` holds folded names of units.
    """
    labels = frame.columns.tolist()
    places = [at for at in value_places(frame) if labels[at] not in time]
    if not places:
        raise InputError("The table has periods but no column of values.")
    titles = [str(labels[at]) for at in places]
    long = Long(frame, "unit", time)
    if usual(frame, headings.ELEMENT) is not None:
        splits = [("", title) for title in titles]
    else:
        splits = split_units(titles, chosen, known)
        if name_indicators(splits, chosen, known):
            splits, long.all_counts = [(title, "") for title in titles], True
    melt(long, time, "unit", dict(zip(places, _numbered(long, splits), strict=True)))
    if list(long.identities) == [ONLY_UNIT]:
        long.notes.append(
            f"The columns were read as {counted(len(long.elements), 'indicator')} of one unit: "
            f"{listing(map(repr, long.elements))}. If they are units, list them in a --units file."
        )
    else:
        units = f"{counted(len(long.identities), 'unit')} across the columns"
        example = next(iter(long.identities))
        long.notes.append(detail(f"Read as a table with periods in rows and {units}, such as {example!r}."))
    understood = {*time, *row_dimensions(frame)}
    others = [label for label in frame.columns.delete(places) if not (is_label(label) or label in understood)]
    if others:
        long.notes.append(f"Columns with words and no numbers were not read as units: {listing(others)}.")
    return long


def periods_across(frame: pd.DataFrame, unit: Hashable | None) -> Long | None:
    """Units in rows, under headings such as 'Malaria cases January 2015'."""
    found = {at: split for at, label in enumerate(frame.columns) if (split := split_period(str(label)))}
    if len({period for _, period in found.values()}) < 2:
        return None
    refuse_one_year_for_two([period for _, period in found.values()])
    long = _units_down(frame, unit, [], "period", found)
    long.notes.append(detail("Read as a table with units in rows and periods across the columns."))
    return long


def year_by_month(frame: pd.DataFrame, unit: Hashable | None, time: Sequence[Hashable]) -> Long | None:
    """Years in rows and months or weeks across, or the other way round."""
    if len(time) != 1:
        return None
    (down,) = time
    titles = [str(label).strip() for label in frame.columns]
    if keyword(down) in headings.WITHIN_YEAR:
        across, found = "year", _matching(titles, YEAR.pattern)
    elif not frame[down].head(100).dropna().astype(str).str.fullmatch(r"\d{4}(\.0)?").all():
        return None
    else:
        across, found = _parts_of_a_year(titles)
    if not found:
        return None
    long = _units_down(frame, unit, [down], across, found)
    if across == "year":
        long.time.reverse()
    _drop_empty_week_53(long)
    if across == "month":
        _refuse_financial_years(down, [month for _, month in found.values()])
    elif across != "year":
        year = int(float(frame[down].dropna().iloc[0]))
        parts = [f"W{part}" if part.isdigit() else part for _, part in found.values()]
        refuse_one_year_for_two([f"{year} {part}" for part in parts])
    long.notes.append(detail(f"Read as a table with {down!r} in rows and {across}s across the columns."))
    return long


def _drop_empty_week_53(long: Long) -> None:
    """The table has room for it in every year, but most years have no such week."""
    table, (year, within) = long.table, long.time
    last_weeks = [name for name in table[within].unique() if re.fullmatch(r"\D*53", str(name))]
    last = table[within].isin(last_weeks)
    reported = table[year][last & table[long.elements].notna().any(axis=1)]
    table = table[~last | table[year].isin(reported)]
    long.table = table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _matching(titles: Sequence[str], pattern: str) -> dict[int, Split]:
    return {at: ("", title) for at, title in enumerate(titles) if re.fullmatch(pattern, unaccented(title))}


def _parts_of_a_year(titles: Sequence[str]) -> tuple[str, dict[int, Split]]:
    """The headings that are months, weeks or quarters without a year, perhaps beside an element's name."""
    months: dict[int, Split] = {}
    for at, title in enumerate(titles):
        words = re.split(r"[\s_]+", title)
        if month_number(words[-1]):
            months[at] = " ".join(words[:-1]), words[-1]
        elif month_number(words[0]):
            months[at] = " ".join(words[1:]), words[0]
    if len({month for _, month in months.values()}) >= _FEWEST_MONTHS:
        return "month", months
    if len(weeks := _matching(titles, r"(w|wk|week|semana|semaine) ?\d\d?")) >= _FEWEST_MONTHS:
        return "week", weeks
    if len(quarters := _matching(titles, r"(q|t|qtr|quarter|trimestre) ?[1-4]")) == 4:
        return "quarter", quarters
    numbers = _matching(titles, r"\d\d?")
    if len(numbers) in (52, 53):
        return "week", numbers
    return "month", numbers if len(numbers) == 12 else {}


def _refuse_financial_years(years: Hashable, months: Sequence[str]) -> None:
    """Where a row runs from July to June, its year is the calendar year of only some of its months."""
    names = list(dict.fromkeys(months))
    steps = np.diff([month_number(name) or int(name) for name in names])
    if (steps < 0).any() and ((steps == 1) | (steps <= -11)).all():
        raise InputError(
            f"The months run from {names[0]} to {names[-1]}, so each row of {years!r} spans two calendar "
            "years. Give each calendar year a row, with its months in order."
        )


def _units_down(
    frame: pd.DataFrame, unit: Hashable | None, time: list[Hashable], across: str, found: Mapping[int, Split]
) -> Long:
    if copies := [split for split, number in Counter(found.values()).items() if number > 1]:
        raise InputError(
            f"More than one column is headed {' '.join(copies[0]).strip()!r}. Remove the copies."
        )
    about = frame.iloc[:, [at for at in range(frame.shape[1]) if at not in found]]
    within = [*time, *row_dimensions(about)]
    notes = check_leftovers(frame, found, [unit, *within], across)
    if unit is None and time and about.shape[1] == len(within):
        frame, unit = frame.assign(unit=ONLY_UNIT), "unit"
    unit = _unit_of_rows(about, within) if unit is None else unit
    long = Long(frame, unit, [*time, across], notes=notes)
    name_units(long, within)
    if len(within) == len(time):
        number_twins(long, time)
    melt(long, [long.unit, *time], across, found)
    return long


def _unit_of_rows(about: pd.DataFrame, within: Sequence[Hashable]) -> Hashable:
    """The only column of text that names each row, or else the smallest kind of area."""
    words = [
        label
        for label, column in about.loc[:, ~about.columns.duplicated(keep=False)].items()
        if column.dtype.kind == "O" and label not in within
        if not repeats(codes_of(about, [label, *within])).any()
    ]
    area = headings.usual_area(about)
    if len(words) == 1:
        return words[0]
    if area is not None and (area in words or not words):
        return area
    raise InputError(
        f"The periods run across the columns. Name the column of units with --unit: "
        f"{listing(map(repr, about.columns), 12)}."
    )


def _numbered(long: Long, splits: Sequence[Split]) -> list[Split]:
    """Two columns with one heading are two units of one name."""
    seen, totals = Counter[Split](), Counter(splits)
    labelled = []
    for element, unit in splits:
        seen[element, unit] += 1
        if totals[element, unit] > 1 and not unit:
            raise InputError(f"More than one column is headed {element!r}. Remove the copies.")
        label = f"{unit} ({seen[element, unit]})" if totals[element, unit] > 1 else unit or ONLY_UNIT
        long.identities[label] = Identity(unit or ONLY_UNIT)
        labelled.append((element, label))
    if twins := dict.fromkeys(unit for (_, unit), number in totals.items() if number > 1):
        long.notes.append(twins_note(twins))
    return labelled
