"""Layouts with units and periods in rows, and several rows for each report."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from undue.engine.arrays import Ints
from undue.errors import InputError, counted
from undue.files import headings
from undue.files.headings import usual
from undue.files.layouts.categories import check_parts
from undue.files.layouts.columns import category_columns
from undue.files.layouts.long import Long, check_filled, check_size, codes_of, first_rows, summed
from undue.files.layouts.twins import name_units
from undue.files.tables import numbers_in
from undue.notes import detail


def elements_across(long: Long) -> Long:
    """A column for each data element. Only categories give a report more than one row."""
    keys, categories = [long.unit, *long.time], category_columns(long.table)
    name_units(long, [*long.time, *categories])
    cell = codes_of(long.table, keys)
    if cell.max() + 1 == len(cell):
        return long
    check_filled(long.table, keys)
    check_parts(long, keys, categories)
    table, rows = long.table, first_rows(cell)
    long.table = table.iloc[rows].drop(columns=[*categories, *long.elements])
    for label in long.elements:
        _add_sums(long, label, table[label], cell)
    long.table.index = pd.RangeIndex(1, len(rows) + 1)
    return long


def values_in_rows(long: Long, value: Hashable) -> Long:
    """Analytics and dataValueSets: one value in each row, and no row where nothing was stored."""
    _drop_deleted(long)
    element = headings.usual_element(long.table)
    within = [*long.time, *element]
    check_filled(long.table, [long.unit, *within])
    categories = list(dict.fromkeys([*category_columns(long.table), *_other_dimensions(long, value, within)]))
    name_units(long, [*within, *categories])
    table = long.table
    unit, period = codes_of(table, [long.unit]), codes_of(table, long.time)
    periods = table[long.time].iloc[first_rows(period)].reset_index(drop=True)
    if len(long.time) == 1:
        periods = periods.sort_values(long.time)
        period = np.argsort(periods.index.to_numpy())[period]
    kind, names = pd.factorize(table[element[0]]) if element else (np.zeros_like(unit), [value])
    units = int(unit.max()) + 1
    check_size(units * len(periods) * len(names))
    cell = unit * len(periods) + period
    if np.bincount(cell * len(names) + kind).max() > 1:
        check_parts(long, [long.unit, *within], categories)

    long.elements = [str(name) for name in names]
    others = table.drop(columns=[*within, value])
    others = others.loc[:, ~others.columns.duplicated() & ~others.columns.isin(long.elements)]
    long.table = _carried_along(others, unit, cell, len(periods))
    for label in long.time:
        long.table[label] = periods[label].array[np.tile(np.arange(len(periods)), units)]
    order = np.argsort(kind.astype(np.min_scalar_type(len(names))), kind="stable")
    for name, rows in zip(long.elements, np.split(order, np.cumsum(np.bincount(kind))[:-1]), strict=True):
        _add_sums(long, name, table[value].iloc[rows], cell[rows])
    long.table.attrs = table.attrs
    return long


def _drop_deleted(long: Long) -> None:
    if (deleted := usual(long.table, ["deleted"])) is not None:
        gone = long.table[deleted].astype(str).str.lower().eq("true").to_numpy()
        if gone.all():
            raise InputError("DHIS2 marks every value as deleted. Download the data again.")
        if gone.any():
            long.notes.append(detail(f"Left out {counted(gone.sum(), 'value')} that DHIS2 marks as deleted."))
            long.table = long.table[~gone]


def _other_dimensions(long: Long, value: Hashable, within: Sequence[Hashable]) -> list[Hashable]:
    """Analytics puts any other dimension before the value, under its own name."""
    table = long.table
    if not headings.is_dhis2_unit(long.unit) or usual(table, headings.BREAKDOWN) is not None:
        return []
    before = table.columns[: table.columns.get_loc(value)]
    return [
        label
        for label in before
        if label not in (long.unit, *within) and table[label].dtype.kind not in "iuf"
    ]


def _carried_along(others: pd.DataFrame, unit: Ints, cell: Ints, periods: int) -> pd.DataFrame:
    """The other columns on the full grid: by unit where they describe it, or else by report."""
    units = int(unit.max()) + 1
    columns = {}
    for label, column in others.items():
        codes, distinct = pd.factorize(column)
        filled = np.flatnonzero(codes >= 0)[::-1]  # so that the first row is written last
        by_unit, by_cell = np.full(units, -1), np.full(units * periods, -1)
        by_unit[unit[filled]] = codes[filled]
        if (by_unit[unit[filled]] == codes[filled]).all():
            by_cell = by_unit.repeat(periods)
        else:
            by_cell[cell[filled]] = codes[filled]
        columns[label] = pd.Series(distinct).reindex(by_cell).array
    return pd.DataFrame(columns, pd.RangeIndex(1, units * periods + 1))


def _add_sums(long: Long, name: Hashable, values: pd.Series, cell: Ints) -> None:
    try:
        sums = pd.Series(summed(numbers_in(values), cell, len(long.table)), long.table.index, name=name)
    except InputError as error:
        long.unreadable[name] = error
    else:
        long.table = pd.concat([long.table, sums], axis=1)
