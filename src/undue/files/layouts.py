"""Bring DHIS2's layouts, and other wide tables, to one row per unit and period."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from undue.errors import InputError, counted, in_rows, listing
from undue.files import headings
from undue.files.crossed import Split, split_period, split_units
from undue.files.headings import usual, usual_time
from undue.files.names import fold, keyword
from undue.files.numbers import MISSING
from undue.files.tables import find_column, numbers_in, optional_column

MAX_REPORTS = 50_000_000
_METADATA = re.compile(
    r"(period|organisationunit|data|categoryoptioncombo)(id|name|code|description)|orgunitlevel\d+"
    r"|periodorganisationunit|column\d+"
)
_BREAKDOWNS = (
    "categoryoptioncombo",
    "attributeoptioncombo",
    "categoryoptioncomboid",
    "attributeoptioncomboid",
)

_INDICATOR_PARTS = ("numerator", "denominator", "factor", "multiplier", "divisor")


@dataclass
class Long:
    table: pd.DataFrame
    unit: Hashable | None
    time: list[Hashable]
    elements: list[Hashable] = field(default_factory=list)  # the columns of values, where the layout tells
    aliases: dict[Hashable, list[str]] = field(default_factory=dict)  # a unit's ID, code and plain name
    notes: list[str] = field(default_factory=list)
    unreadable: dict[Hashable, InputError] = field(default_factory=dict)  # elements that are not numbers

    def find(self, name: Hashable) -> Hashable | None:
        """The column that `name` means, if there is one. An element of text is an error only when used."""
        for element, error in self.unreadable.items():
            if fold(element) == fold(name):
                raise error
        return optional_column(self.table, name)


def lengthen(
    frame: pd.DataFrame,
    unit: Hashable | None = None,
    time: Sequence[Hashable] = (),
    element: str | None = None,
    known_units: Collection[str] = (),
) -> Long:
    """Recognise the layout from the table's own columns. A plain long table is left as it is."""
    unit = usual(frame, headings.UNIT) if unit is None else find_column(frame, unit)
    time = [find_column(frame, name) for name in time] or usual_time(frame)
    if not time:
        return _periods_across(frame, unit) or Long(frame, unit, [])
    if unit is None:
        if keyword(time[0]) in headings.DHIS2_PERIOD:
            return _units_across(frame, time[0], element, known_units)
        return Long(frame, None, list(time))
    if keyword(unit) not in headings.DHIS2_UNIT:
        return Long(frame, unit, list(time))
    long = Long(frame.copy(deep=False), unit, list(time))
    _name_units(long)
    long.elements = [label for label in frame.columns[_value_places(frame)] if label not in (unit, *time)]
    value = usual(frame, ["value"])
    if value is not None and len(time) == 1:
        others = {keyword(label) for label in long.elements} - {"value", *_BREAKDOWNS, *_INDICATOR_PARTS}
        if not others or usual(frame, headings.ELEMENT) is not None:
            return _values_in_rows(long, value)
    return long


def _value_places(frame: pd.DataFrame) -> list[int]:
    """The positions of the columns of values, as against DHIS2's labels and a reader's added remarks."""
    return [
        at
        for at, (label, kind) in enumerate(zip(frame.columns.tolist(), frame.dtypes, strict=True))
        if not _METADATA.fullmatch(keyword(label)) and not (kind.kind == "O" and _is_prose(frame.iloc[:, at]))
    ]


def _is_prose(column: pd.Series) -> bool:
    words = {fold(cell) for cell in column.dropna().unique()} - MISSING
    return bool(words) and not any(re.search(r"\d", word) for word in words)


def _name_units(long: Long) -> None:
    """Keep apart the units that share a name but not an ID, and remember each unit's other names."""
    table = long.table
    identifier, code = usual(table, headings.UNIT_ID), usual(table, headings.UNIT_CODE)
    names = table[long.unit]
    if identifier is not None:
        twins = table[identifier].groupby(names.to_numpy()).transform("nunique") > 1
        if twins.any():
            table[long.unit] = names.mask(
                twins, names.astype(str) + " (" + table[identifier].astype(str) + ")"
            )
            long.notes.append(_twins_note(names[twins].unique()))
    first = ~table[long.unit].duplicated().to_numpy()
    keys = [table[label][first] for label in (identifier, code) if label is not None]
    for label, *others in zip(table[long.unit][first], *keys, names[first], strict=True):
        long.aliases[label] = [str(other) for other in others if pd.notna(other)]


def _twins_note(names: Collection[object]) -> str:
    return f"Units that share a name were kept separate: {listing(names)}."


def _values_in_rows(long: Long, value: Hashable) -> Long:
    """Analytics and dataValueSets: one value in each row, and no row where nothing was stored."""
    table, (period,) = long.table, long.time
    if (deleted := usual(table, ["deleted"])) is not None:
        gone = table[deleted].astype(str).str.lower().eq("true").to_numpy()
        if gone.any():
            long.notes.append(f"Left out {counted(int(gone.sum()), 'value')} that DHIS2 marks as deleted.")
            table = table[~gone]
    element = usual(table, headings.ELEMENT)
    keys = [label for label in (long.unit, period, element) if label is not None]
    for label in keys:
        if (blank := table[label].isna()).any():
            raise InputError(f"Column {label!r} is empty in {in_rows(table.index[blank])}. Fill it in.")
    _check_parts(table, keys, value, long.notes)
    names = table[element].astype(str) if element is not None else pd.Series(str(value), table.index)
    unit_codes, units = pd.factorize(table[long.unit])
    period_codes, periods = pd.factorize(table[period], sort=True)
    _check_size(len(units) * len(periods) * names.nunique())
    cell = unit_codes * len(periods) + period_codes
    index = pd.RangeIndex(1, len(units) * len(periods) + 1)
    # Other columns come along: by unit where they describe it, as its district does, or else by report.
    others = table.drop(columns=[period, value, *keys[2:]])
    others = others.loc[:, ~others.columns.duplicated() & ~others.columns.isin(names.unique())]
    by_unit = others.groupby(unit_codes)
    steady = by_unit.nunique().max() <= 1
    grid = by_unit.first().loc[:, steady].iloc[np.arange(len(units)).repeat(len(periods))].set_axis(index)
    grid = grid.join(others.loc[:, ~steady].groupby(cell + 1).first())
    columns: dict[Hashable, object] = {period: np.tile(periods.to_numpy(), len(units))}
    for name, rows in names.groupby(names.to_numpy(), sort=False).indices.items():
        try:
            columns[name] = _summed(numbers_in(table[value].iloc[rows]), cell[rows], len(grid))
        except InputError as error:
            long.unreadable[name] = error
    long.table = pd.concat([grid, pd.DataFrame(columns, grid.index)], axis=1)
    long.table.attrs = table.attrs
    long.elements = [*list(columns)[1:], *long.unreadable]
    return long


def _summed(numbers: np.ndarray, cells: np.ndarray, size: int) -> np.ndarray:
    present = ~np.isnan(numbers)
    sums = np.bincount(cells[present], numbers[present], size)
    return np.where(np.bincount(cells[present], minlength=size) > 0, sums, np.nan)


def _check_parts(table: pd.DataFrame, keys: list[Hashable], value: Hashable, notes: list[str]) -> None:
    """Rows are summed only where a category tells them apart: a pasted copy would double the count."""
    if not table.duplicated(keys).any():
        return
    parts = [label for label in table.columns if keyword(label) in _BREAKDOWNS]
    if not parts:  # analytics puts its other dimensions before the value
        parts = [label for label in table.columns[: table.columns.get_loc(value)] if label not in keys]
        parts = [label for label in parts if table[label].dtype.kind not in "iuf"]
    if (copies := table.duplicated([*keys, *parts])).any():
        row = table[copies].iloc[0]
        raise InputError(
            f"The value for {listing(row[keys])} is given more than once, and so is any other in "
            f"{in_rows(table.index[copies])}. Remove the copies."
        )
    notes.append(
        "Values were summed over the categories of each unit and period. --where selects a category."
    )


def _units_across(frame: pd.DataFrame, period: Hashable, element: str | None, known: Collection[str]) -> Long:
    places = _value_places(frame)
    if not places:
        raise InputError("The table has periods but no column of values.")
    titles = [str(frame.columns[at]) for at in places]
    in_rows_too = usual(frame, headings.ELEMENT) is not None
    splits = [("", title) for title in titles] if in_rows_too else split_units(titles, element, known)
    seen, totals = Counter[Split](), Counter(splits)
    long = Long(frame, "unit", ["period"])
    labelled = []
    for name, unit in splits:
        seen[name, unit] += 1
        label = f"{unit} ({seen[name, unit]})" if totals[name, unit] > 1 else unit or "all"
        long.aliases[label] = [unit]
        labelled.append((name, label))
    _melt(long, period, ("period", "unit"), places, labelled)
    long.notes.append(
        f"Read as a DHIS2 table with periods in rows and {counted(len(long.aliases), 'unit')} across the "
        f"columns, such as {labelled[0][1]!r}."
    )
    others = frame.columns.delete(places)
    if remarks := [label for label in others if not _METADATA.fullmatch(keyword(label))]:
        long.notes.append(f"Columns with words and no numbers were not read as units: {listing(remarks)}.")
    if twins := dict.fromkeys(unit for (_, unit), number in totals.items() if number > 1):
        long.notes.append(_twins_note(twins))
    return long


def _periods_across(frame: pd.DataFrame, unit: Hashable | None) -> Long | None:
    found = {at: split for at, label in enumerate(frame.columns) if (split := split_period(str(label)))}
    if len({period for _, period in found.values()}) < 2:
        return None
    about = frame.iloc[:, [at for at in range(frame.shape[1]) if at not in found]]
    if unit is None:
        words = [label for label, column in about.items() if column.dtype.kind == "O" and column.is_unique]
        if len(words) != 1:
            raise InputError(
                f"The periods run across the columns. Name the column of units with --unit: "
                f"{listing(map(repr, about.columns), 12)}."
            )
        unit = words[0]
    if copies := [split for split, number in Counter(found.values()).items() if number > 1]:
        raise InputError(
            f"More than one column is headed {' '.join(copies[0]).strip()!r}. Remove the copies."
        )
    long = Long(frame.copy(deep=False), unit, ["period"])
    _name_units(long)
    if usual(frame, headings.ELEMENT) is None:
        _number_twins(long)
    _melt(long, unit, (unit, "period"), list(found), list(found.values()))
    long.notes.append("Read as a table with units in rows and periods across the columns.")
    return long


def _number_twins(long: Long) -> None:
    """In a table with one row for each unit, two rows with the same name are two units."""
    names = long.table[long.unit]
    twins = (names.duplicated(keep=False) & names.notna()).to_numpy()
    if twins.any():
        numbers = names.groupby(names.to_numpy(), dropna=False).cumcount() + 1
        labels = names.astype(object).mask(twins, names.astype(str) + " (" + numbers.astype(str) + ")")
        long.aliases |= {label: [str(name)] for label, name in zip(labels[twins], names[twins], strict=True)}
        long.table[long.unit] = labels
        long.notes.append(_twins_note(names[twins].unique()))


def _melt(
    long: Long, down: Hashable, names: tuple[Hashable, str], places: list[int], splits: Sequence[Split]
) -> None:
    """Turn the columns at `places`, each an element and an item of the other dimension, into rows."""
    frame = long.table
    if (blank := frame[down].isna()).any():
        raise InputError(f"Column {down!r} is empty in {in_rows(frame.index[blank])}. Fill it in.")
    element = usual(frame, headings.ELEMENT)
    if element is None:
        line, first_rows = np.arange(len(frame)), np.arange(len(frame))
        groups = {"": line}
    else:
        if (copies := frame.duplicated([down, element])).any():
            raise InputError(
                f"The same {down!r} and {element!r} come again in {in_rows(frame.index[copies])}. "
                "Remove the copies, or select one category with --where."
            )
        line = pd.factorize(frame[down])[0]
        first_rows = np.unique(line, return_index=True)[1]
        groups = frame.groupby(frame[element].astype(str).to_numpy(), sort=False).indices
    items = {item: at for at, item in enumerate(dict.fromkeys(item for _, item in splits))}
    _check_size(len(first_rows) * len(items) * len(groups))
    values: dict[Hashable, np.ndarray] = {}
    columns = [column for _, column in frame.iloc[:, places].items()]
    for column, (name, item) in zip(columns, splits, strict=True):
        for group, rows in groups.items():
            title = f"{group} {name}".strip() or "cases"
            if title not in values:
                values[title] = np.full((len(items), len(first_rows)), np.nan)
            values[title][items[item], line[rows]] = numbers_in(
                column if element is None else column.iloc[rows]
            )
    about = frame.drop(columns=frame.columns[places]).rename(columns={down: names[0]})
    about = about.loc[:, ~about.columns.isin([names[1], *values])]
    table = about.iloc[np.tile(first_rows, len(items))].set_axis(
        pd.RangeIndex(1, len(first_rows) * len(items) + 1)
    )
    added: dict[Hashable, np.ndarray] = {names[1]: np.repeat(np.array(list(items), object), len(first_rows))}
    added |= {title: grid.ravel() for title, grid in values.items()}
    long.table = pd.concat([table, pd.DataFrame(added, table.index)], axis=1)
    long.table.attrs = frame.attrs
    long.elements = list(values)


def _check_size(reports: int) -> None:
    if reports > MAX_REPORTS:
        raise InputError(
            f"The units, periods and data elements make {reports:,} combinations, past the limit of "
            f"{MAX_REPORTS:,}. Select a part with --where."
        )
