"""From the files that an analyst has to one tidy table of reports."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from undue.engine.arrays import Bools, Floats, Ints
from undue.errors import InputError, counted, located
from undue.files.combine import combine
from undue.files.containers import as_list
from undue.files.extract import Extract, columns_note, extract, read_long, titles_of
from undue.files.indicators import choose_indicators, possible_parts
from undue.files.layouts import check_size
from undue.files.periods import Periods, parse_periods
from undue.files.predictors import join_predictors
from undue.files.sources import Location, describe
from undue.files.tables import as_frame, conditions_of, read_table
from undue.files.totals import totals_note
from undue.files.unit_names import excluded_units, merge_spellings, refuse_duplicates
from undue.files.units import Target, UnitsFile
from undue.notes import prefixed, warning


@dataclass(frozen=True)
class Indicator:
    """One thing that is counted, and the n rows of the input that hold it."""

    name: str
    counts: Floats  # for each row of the table of reports; NaN where there is none
    rows: Ints  # (n,), positions in that table
    labels: pd.Index  # (n,), in the input, or from 1 if that had to be reshaped
    files: NDArray[np.object_] | None  # (n,), where there are several
    notes: list[str]


@dataclass(frozen=True)
class Reports:
    table: pd.DataFrame  # a row for each unit and period, on the input's index if it has the same rows
    roles: dict[str, Hashable]  # the column that holds each of "unit", "unit_id", "population", ...
    covariates: tuple[Hashable, ...]
    indicators: list[Indicator]
    periods: Periods
    excluded: Bools
    notes: list[str]


def load_reports(
    data: Any,
    *,
    unit: Hashable | None = None,
    time: Hashable | Sequence[Hashable] | None = None,
    cases: Hashable | Sequence[Hashable] | None = None,
    population: Hashable | None = None,
    temperature: Hashable | None = None,
    rainfall: Hashable | None = None,
    covariates: Iterable[Hashable] | None = None,
    region: Hashable | None = None,
    quality: Hashable | None = None,
    lon: Hashable | None = None,
    lat: Hashable | None = None,
    units: Any = None,
    era5: Location | Iterable[Location] | None = None,
    exclude: Iterable[object] | None = None,
    where: Iterable[str] | None = None,
    date_order: str | None = None,
    calendar: str | None = None,
    accept_cut: bool = False,
    every_period: bool = False,
    sheet: str | int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
) -> Reports:
    """Read reports in any known layout, and join what is known of their units and their climate.

    `data` is a file or table, or a list of them. A role names a column of the reports or of a `units`
    table. `every_period` adds a row wherever a unit lacks one.
    """
    unit_files = [UnitsFile.read(one, decimal, encoding) for one in _tables(units)]
    named = {"population": population, "temperature": temperature, "rainfall": rainfall}
    named |= {"region": region, "quality": quality, "lon": lon, "lat": lat}
    named |= {f"covariate:{at}": name for at, name in enumerate(as_list(covariates))}
    sources, asked = _tables(data), as_list(cases)
    if not sources:
        raise InputError("There are no reports to read. Give a file or a table.")
    titles, several = titles_of(sources), len(sources) > 1
    places = [f"In {describe(title)}: " if several else "" for title in titles]

    known = {name for file in unit_files for name in file.names()}
    layout: dict[str, Any] = {"unit": unit, "time": as_list(time), "where": conditions_of(where)}
    layout |= {"chosen": possible_parts(asked), "known_units": known, "accept_cut": accept_cut}
    longs = []
    for source, place in zip(sources, places, strict=True):
        if isinstance(source, str | os.PathLike):
            source = read_table(
                source,
                sheet=sheet,
                delimiter=delimiter,
                decimal=decimal,
                header_row=header_row,
                encoding=encoding,
            )
        with located(place):
            longs.append(read_long(as_frame(source), **layout))
    terms, counted_in = choose_indicators(asked, longs)
    parts = []
    for long, columns, place in zip(longs, counted_in, places, strict=True):
        with located(place):
            parts.append(extract(long, columns, named))
        if not long.elements and None in (unit, time, cases):
            long.notes.append(columns_note(long, columns))
    notes = _file_notes([long.notes for long in longs], places)

    def parse(part: Extract) -> Periods:
        codes = pd.factorize(part.unit)[0]
        return parse_periods(
            *part.time, date_order=date_order, units=codes, calendar=calendar, names=part.period_names
        )

    reports, periods = combine(parts, titles, parse, notes) if several else (parts[0], parse(parts[0]))
    notes += periods.notes
    indicators = [_indicator(name, elements, reports, titles) for name, elements in terms.items()]
    target, excluded = _units(reports, periods, as_list(exclude), date_order, notes)
    notes += totals_note(target, max((one.counts for one in indicators), key=np.nansum))
    if every_period:
        target = _with_every_period(target, excluded)
        indicators = [replace(one, counts=_padded(one.counts, len(target.codes))) for one in indicators]
    columns_by_role = join_predictors(reports, target, unit_files, named, as_list(era5), notes)
    same_rows = not several and len(target.codes) == len(reports.labels)
    table, roles = _assemble(
        columns_by_role, reports.labels if same_rows else pd.RangeIndex(len(target.codes))
    )
    extra = tuple(roles.pop(role) for role in list(roles) if role.startswith("covariate:"))
    return Reports(table, roles, extra, indicators, target.periods, excluded[target.codes], notes)


def _tables(given: Any) -> list[Any]:
    """A list of records is one table, and any other list is several."""
    if not isinstance(given, list | tuple):
        return [] if given is None else [given]
    records = any(isinstance(item, Mapping) and any(map(np.isscalar, item.values())) for item in given[:1])
    return [given] if records else list(given)


def _file_notes(notes: Sequence[list[str]], places: Sequence[str]) -> list[str]:
    """What holds for every file is said once, and the rest with its file's name."""
    common = set(notes[0]).intersection(*notes)
    own = (
        note if note in common else prefixed(place, note)
        for said, place in zip(notes, places, strict=True)
        for note in said
    )
    return list(dict.fromkeys(own))


def _indicator(name: str, elements: list[str], reports: Extract, titles: Sequence[str]) -> Indicator:
    """A sum is blank only where all its parts are, as DHIS2 leaves a zero blank."""
    parts = np.array([reports.counts[element] for element in elements])
    blanks = np.isnan(parts).sum(axis=0)
    counts = np.where(blanks == len(parts), np.nan, np.nansum(parts, axis=0))
    counts = np.where((parts < 0).any(axis=0), np.fmin.reduce(parts), counts)  # not to be hidden in a sum
    notes: list[str] = []
    if partial := int(((blanks > 0) & (blanks < len(parts))).sum()):
        notes.append(warning(f"In {counted(partial, 'report')}, a blank part of the sum was taken as 0."))
    if not reports.origins:
        return Indicator(name, counts, np.arange(len(counts)), reports.labels, None, notes)
    file, row = np.max([reports.origins[element] for element in elements], axis=0)
    rows = np.flatnonzero(file >= 0)
    files = np.array(titles, object)[file[rows]]
    return Indicator(name, counts, rows, reports.labels[row[rows]], files, notes)


def _units(
    reports: Extract, periods: Periods, exclude: list[object], date_order: str | None, notes: list[str]
) -> tuple[Target, Bools]:
    """The units that other tables are joined to, and which of them are excluded."""
    codes, distinct = pd.factorize(reports.unit)
    codes, names = merge_spellings(codes, pd.Index(distinct.to_numpy(object)), periods, notes)
    aliases = {
        label: [str(text) for text in (unit.id, unit.code, unit.name) if text is not None]
        for label, unit in reports.identities.items()
    }
    excluded = excluded_units(names, aliases, exclude, notes)
    if not reports.origins:  # several files are checked one by one
        kept = ~excluded[codes]
        refuse_duplicates(codes[kept], names.tolist(), periods[kept], reports.labels[kept], reports.unit.name)
    filled = ~np.isnan(list(reports.counts.values())).all(axis=0)
    wanted = ~excluded & (np.bincount(codes, filled, len(names)) > 0)
    return Target(reports.unit.name, names, aliases, codes, periods, wanted, date_order), excluded


def _with_every_period(target: Target, excluded: Bools) -> Target:
    """The rows that are absent go after the others."""
    kept = ~excluded[target.codes]
    ordinals = target.periods[kept].span.ordinals
    check_size(len(target.units) * len(ordinals))
    absent = np.repeat(~excluded[:, None], len(ordinals), axis=1)
    absent[target.codes[kept], target.periods.ordinals[kept] - ordinals[0]] = False
    unit, period = np.nonzero(absent)
    periods = target.periods.at(np.append(target.periods.ordinals, ordinals[period]))
    return replace(target, codes=np.append(target.codes, unit), periods=periods)


def _padded(values: Floats, length: int) -> Floats:
    return np.pad(values, (0, length - len(values)), constant_values=np.nan)


def _assemble(columns: dict[str, pd.Series], index: pd.Index) -> tuple[pd.DataFrame, dict[str, Hashable]]:
    table: dict[Hashable, Any] = {}
    roles = {}
    for role, column in columns.items():
        # One column may play two parts, and two files may use one heading.
        label = column.name if column.name not in table else f"{column.name} ({role.partition(':')[0]})"
        table[label], roles[role] = column.array, label
    return pd.DataFrame(table, index=index, copy=False), roles
