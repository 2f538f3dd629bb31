"""Take from each file of reports the columns that a screening uses."""

import os
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from undue.engine.arrays import Floats, Ints
from undue.errors import InputError, in_rows
from undue.files import headings
from undue.files.containers import by_value
from undue.files.headings import names_of
from undue.files.indicators import Columns
from undue.files.layouts import Identity, Long, lengthen
from undue.files.layouts.categories import categories_in
from undue.files.layouts.columns import hierarchy, is_label
from undue.files.layouts.long import Categories
from undue.files.roles import role_values
from undue.files.tables import optional_column, select_rows
from undue.files.workbooks import OLD_EXCEL_COLUMNS
from undue.notes import detail, warning


class Origin(NamedTuple):
    """Where each count of a table made from several files came from."""

    file: Ints  # -1 where no file has a row for it
    row: Ints  # its position among the rows of all the files


@dataclass
class Extract:
    """Columns of one length, with a row for each report."""

    unit: pd.Series
    time: list[pd.Series]
    period_names: pd.Series | None
    counts: dict[str, Floats]  # by data element
    roles: dict[str, pd.Series]  # the columns that the user named, by role
    region: pd.Series | None  # as the reports give it unasked
    identities: dict[Hashable, Identity]
    headings: list[Hashable]  # every column of the input
    labels: pd.Index  # of the input's rows
    origins: dict[str, Origin] = field(default_factory=dict)  # by data element, if there are several files
    categories: Categories = field(default_factory=dict)


def titles_of(sources: Sequence[Any]) -> list[str]:
    """A short name for each file or table."""
    paths = [Path(source) if isinstance(source, str | os.PathLike) else None for source in sources]
    distinct = {path for path in paths if path is not None}
    short = len({path.name for path in distinct}) == len(distinct)
    return [
        f"table {number}" if path is None else path.name if short else str(path)
        for number, path in enumerate(paths, 1)
    ]


def read_long(
    frame: pd.DataFrame,
    *,
    unit: Hashable | None,
    time: Sequence[Hashable],
    chosen: Collection[str],
    known_units: Collection[str],
    where: Sequence[str],
    accept_cut: bool,
) -> Long:
    """One table in any layout, with a row for each unit and period."""
    if frame.empty:
        raise InputError("The table has no rows of data.")
    notes = [*frame.attrs.get("notes", ()), *_cut_short(frame, accept_cut)]
    early = [text for text in where if optional_column(frame, text.partition("=")[0]) is not None]
    frame = select_rows(frame, early)
    long = lengthen(frame, unit, time, chosen, known_units)
    long.categories = categories_in(frame)
    long.notes[:0] = notes
    if long.unit is None or not long.time:
        what, flag = ("units", "--unit") if long.unit is None else ("periods", "--time")
        raise InputError(f"Name the column of {what} with {flag}. The columns are {names_of(long.table)}.")
    if len(long.time) > 2:
        raise InputError(f"--time takes one column, or a year and a month, and not {names_of(long.time)}.")
    long.table = select_rows(long.table, [text for text in where if text not in early])
    return long


def extract(long: Long, columns: Columns, named: Mapping[str, Hashable | None]) -> Extract:
    """`columns` holds the counts, and `named` gives the column that the user named for each other role."""
    table = long.table
    if not columns:
        offered = names_of(long.elements or table)
        raise InputError(f"none of its counts is among --cases. Leave the file out, or add one of {offered}.")
    _check_units(table[long.unit])
    roles = {}
    for role, name in named.items():
        if name is not None and (label := long.find(name)) is not None:
            roles[role] = pd.Series(role_values(role, table[label]), name=label)
    region = None if named["region"] is not None else _region_column(long)
    return Extract(
        unit=table[long.unit],
        time=[table[label] for label in long.time],
        period_names=headings.period_names(table),
        counts={name: role_values("cases", table[label]) for name, label in columns.items()},
        roles=roles,
        region=None if region is None else pd.Series(role_values("region", table[region]), name=region),
        identities=long.identities,
        headings=list(table),
        labels=table.index,
        categories=long.categories,
    )


def columns_note(long: Long, columns: Columns) -> str:
    return detail(
        f"The columns used are {long.unit!r} for units, {names_of(long.time)} for periods and "
        f"{names_of(columns.values())} for counts."
    )


def _cut_short(frame: pd.DataFrame, accepted: bool) -> list[str]:
    """DHIS2 writes no more columns to a workbook than the oldest Excel could hold, and does not say so."""
    from_dhis2 = any(is_label(label) or headings.is_dhis2_unit(label) for label in frame.columns[:20])
    if frame.attrs.get("sheet_columns") != OLD_EXCEL_COLUMNS or not from_dhis2:
        return []
    said = (
        f"The sheet has exactly {OLD_EXCEL_COLUMNS} columns, which is where DHIS2 cuts an Excel download, so "
        f"any column after {frame.columns[-1]!r} is lost. Download the table as CSV."
    )
    if not accepted:
        raise InputError(f"{said} To go on with these columns, give --accept-cut.")
    return [warning(said)]


def _check_units(column: pd.Series) -> None:
    blank = by_value(column, lambda name: not str(name).strip(), True, bool)
    if blank.any():
        rows = in_rows(column.index[blank])
        raise InputError(f"Column {column.name!r} names no unit in {rows}. Fill it in or remove the row.")


def _region_column(long: Long) -> Hashable | None:
    """The level of DHIS2's hierarchy just above the units, or else a column with a region's usual heading."""
    table = long.table
    levels = hierarchy(table)
    if not levels:
        usual = headings.every(table, (*headings.REGION, "county", "state"))
        usual = (label for label in usual if label != long.unit and table[label].dtype.kind == "O")
        return next(usual, None)
    units = table.drop_duplicates(long.unit)
    names = np.array([long.identities.get(label, Identity(label)).name for label in units[long.unit]], object)
    for label in reversed(levels):
        areas = units[label].to_numpy(object, na_value=None)
        if (pd.notna(areas) & (areas != names)).mean() > 0.5:
            return label
    return None
