"""Several files of reports as one table, in which each report counts once."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from undue.engine.arrays import Floats, Ints
from undue.errors import InputError, counted, listing, located
from undue.files.extract import Extract, Origin
from undue.files.layouts import Identity
from undue.files.layouts.categories import are_apart, lacking
from undue.files.layouts.long import first_rows, summed
from undue.files.layouts.twins import twins_note
from undue.files.names import fold
from undue.files.periods import Periods
from undue.files.sources import describe
from undue.files.unit_names import refuse_duplicates
from undue.notes import detail, warning

Parse = Callable[[Extract], Periods]


def combine(
    parts: Sequence[Extract], titles: Sequence[str], parse: Parse, notes: list[str]
) -> tuple[Extract, Periods]:
    """One row for each unit and period. Files of different categories add up; of others, the later wins."""
    file = np.repeat(np.arange(len(parts)), [len(part.unit) for part in parts])
    stack = _stacked(parts, parse)
    periods = _periods(stack, parts, titles, parse)
    unit, identities = _match_units(parts, periods.ordinals, notes)
    names = np.array(list(identities), object)
    for at, (part, title) in enumerate(zip(parts, titles, strict=True)):
        with located(f"In {describe(title)}: "):
            refuse_duplicates(unit[file == at], list(names), periods[file == at], part.labels, part.unit.name)
    cell = pd.factorize(unit * len(periods.calendar.ordinals) + periods.positions)[0]
    rows = first_rows(cell)

    def latest(column: pd.Series) -> pd.Series:
        return column.groupby(cell).last()

    def place(row: int) -> str:
        return f"{names[unit[row]]} in {periods[[row]].names[0]}"

    apart = np.array([[are_apart(one.categories, other.categories) for other in parts] for one in parts])
    counts, origins = {}, {}
    for element, values in stack.counts.items():
        held = np.array([element in part.counts for part in parts])[file]
        filled = ~np.isnan(values)
        winner = _last_rows(cell, filled)
        winner = np.where(winner < 0, _last_rows(cell, held), winner)
        standing = _standing(cell, filled, file, apart)
        _refuse_lost_categories(parts, titles, file, standing, filled & (values != values[standing]))
        kept = filled & (standing == np.arange(len(cell)))
        counts[element] = summed(values[kept], cell[kept], len(rows))
        if (added := np.bincount(cell[kept], minlength=len(rows)) > 1).any():
            files = listing(describe(titles[at]) for at in np.unique(file[kept & added[cell]]))
            notes.append(f"The files {files} hold different categories of {element!r}, which were summed.")
        origins[element] = Origin(np.where(winner < 0, -1, file[winner]), winner)
        notes += _overlap_notes(element, values, held, standing, lambda row: titles[file[row]], place)
    combined = replace(
        stack,
        unit=pd.Series(names[unit[rows]], name=stack.unit.name),
        counts=counts,
        roles={role: latest(column) for role, column in stack.roles.items()},
        region=None if stack.region is None else latest(stack.region),
        identities=identities,
        origins=origins,
    )
    return combined, periods[rows]


def _stacked(parts: Sequence[Extract], parse: Parse) -> Extract:
    """The files' rows end to end, blank where a file lacks a column."""

    def join(columns: Sequence[pd.Series | None]) -> pd.Series:
        filled = [
            pd.Series(np.full(len(part.unit), np.nan)) if column is None else column
            for part, column in zip(parts, columns, strict=True)
        ]
        if len({column.dtype for column in filled}) > 1:
            filled = [column.astype(object) for column in filled]  # or 202101 would become 202101.0
        name = next(column.name for column in columns if column is not None)
        return pd.concat(filled, ignore_index=True).rename(name)

    def optional(columns: Sequence[pd.Series | None]) -> pd.Series | None:
        return None if all(column is None for column in columns) else join(columns)

    times = [part.time for part in parts]
    if len(set(map(len, times))) > 1:
        times = [part.time if len(part.time) == 1 else [pd.Series(parse(part).labels)] for part in parts]
    elements = dict.fromkeys(name for part in parts for name in part.counts)
    roles = dict.fromkeys(role for part in parts for role in part.roles)
    return Extract(
        unit=join([part.unit for part in parts]),
        time=[join(columns) for columns in zip(*times, strict=True)],
        period_names=optional([part.period_names for part in parts]),
        counts={
            name: np.concatenate([part.counts.get(name, np.full(len(part.unit), np.nan)) for part in parts])
            for name in elements
        },
        roles={role: join([part.roles.get(role) for part in parts]) for role in roles},
        region=optional([part.region for part in parts]),
        identities={},
        headings=list(dict.fromkeys(label for part in parts for label in part.headings)),
        labels=parts[0].labels.append([part.labels for part in parts[1:]]),
    )


def _periods(stack: Extract, parts: Sequence[Extract], titles: Sequence[str], parse: Parse) -> Periods:
    """The periods are read together, as one file may settle what another leaves open."""
    try:
        return parse(stack)
    except InputError:
        # Only a failure is worth labelling every row with its file.
        places = [
            f"{row} of {describe(t)}" for part, t in zip(parts, titles, strict=True) for row in part.labels
        ]
        return parse(replace(stack, time=[column.set_axis(places) for column in stack.time]))


def _last_rows(cell: Ints, among: np.ndarray) -> Ints:
    """For each cell, the last of these rows that is in it, or -1."""
    last = np.full(cell.max() + 1, -1)
    np.maximum.at(last, cell[among], np.flatnonzero(among))
    return last


def _standing(cell: Ints, filled: np.ndarray, file: Ints, apart: np.ndarray) -> Ints:
    """For each row, the last filled one of its report and categories, or else itself."""
    standing = np.arange(len(cell))
    for others in np.unique(apart, axis=0):
        last = _last_rows(cell, filled & ~others[file])[cell]
        standing = np.where((apart == others).all(axis=1)[file] & (last >= 0), last, standing)
    return standing


def _refuse_lost_categories(
    parts: Sequence[Extract], titles: Sequence[str], file: Ints, standing: Ints, revised: np.ndarray
) -> None:
    for pair in np.unique(file[revised] * len(parts) + file[standing[revised]]):
        earlier, later = divmod(int(pair), len(parts))
        if lost := lacking(parts[earlier].categories, parts[later].categories):
            raise InputError(
                f"{describe(titles[later])} repeats reports of {describe(titles[earlier])} without its "
                f"categories {listing(map(repr, lost))}, so it can neither replace them nor be added. "
                "Download both with the same categories, or select one with --where."
            )


def _overlap_notes(
    element: str,
    values: Floats,
    held: np.ndarray,
    winner: Ints,
    title: Callable[[int], str],
    place: Callable[[int], str],
) -> list[str]:
    """`winner` is the row that stands for each row's report."""
    rows = np.arange(len(values))
    replaced = ~np.isnan(values) & (winner != rows)
    revised = np.flatnonzero(replaced & (values != values[winner]))
    revised = revised[~pd.Index(winner[revised]).duplicated()]
    agreed = len(np.setdiff1d(winner[replaced], winner[revised]))
    emptied = np.flatnonzero(held & np.isnan(values) & (winner < rows) & ~np.isnan(values[winner]))
    notes: list[str] = []
    if len(revised):
        changes = (f"{place(row)} from {values[row]:,.10g} to {values[winner[row]]:,.10g}" for row in revised)
        said = (
            f"A later file revised {counted(len(revised), 'report')} of {element!r}, and its values are used"
        )
        doubt = " If the files count different things, name their columns differently."
        notes.append(warning(f"{said}: {listing(changes, 3)}.{doubt if len(revised) > 10 + agreed else ''}"))
    if len(emptied):
        first = emptied[0]
        notes.append(
            f"A later file is blank for {counted(len(emptied), 'report')} of {element!r}, such as "
            f"{place(first)} in {describe(title(first))}. The earlier counts are kept."
        )
    if agreed:
        notes.append(detail(f"The files agree on {counted(agreed, 'report')} of {element!r}, counted once."))
    return notes


def _match_units(
    parts: Sequence[Extract], ordinals: Ints, notes: list[str]
) -> tuple[Ints, dict[Hashable, Identity]]:
    """Each row's unit, and each unit's label. Units match by ID, or else by name and, if need be, place."""
    codes: list[Ints] = []
    records: list[tuple[object, ...]] = []
    for file, part in enumerate(parts):
        own, labels = pd.factorize(part.unit)
        codes.append(own + len(records))
        records += [(file, label, *part.identities.get(label, Identity(label))) for label in labels]
    entry = np.concatenate(codes)  # each row's place in `units`, which has a line for each unit of each file
    units = pd.DataFrame(records, columns=["file", "label", *Identity._fields], dtype=object)
    folded = units["name"].map(fold)
    by_name = partial(pd.Series.groupby, by=folded)

    # A name is shared if a file has it twice, or if it reports from two places in one period.
    twice = by_name(units.assign(name=folded).duplicated(["file", "name"])).transform("any")
    name, place = pd.factorize(folded)[0], pd.factorize(units["place"].map(fold, na_action="ignore"))[0]
    moved = (by_name(units["place"]).transform("nunique") > 1).to_numpy() & (place >= 0)
    reports = pd.DataFrame({"name": name[entry], "place": place[entry], "period": ordinals})[moved[entry]]
    reports = reports.drop_duplicates()
    shared = twice | np.isin(name, reports["name"][reports.duplicated(["name", "period"])])

    only_id = by_name(units["id"]).transform("first").where(by_name(units["id"]).transform("nunique") == 1)
    key = folded.where(~shared, folded + "\n" + place.astype(str))
    key = ("\n" + units["id"].where(units["id"].notna() | shared, only_id).astype("string")).fillna(key)
    alike = units.assign(key=key).duplicated(["file", "key"], keep=False).groupby(key).transform("any")
    unit = pd.factorize(key.where(~alike, key + "\n" + units["label"].astype(str)))[0]
    return unit[entry], _labelled(units.groupby(unit).last(), notes)


def _labelled(units: pd.DataFrame, notes: list[str]) -> dict[Hashable, Identity]:
    """Each unit goes by its label in the latest file, with its ID or place where that is another's too."""
    records = units[["label", *Identity._fields]].astype(object)
    records = records.where(records.notna(), None).to_numpy().tolist()
    times = Counter(label for label, *_ in records)
    identities: dict[Hashable, Identity] = {}
    for number, (label, *fields) in enumerate(records, 1):
        identity = Identity(*fields)
        marked = label if times[label] == 1 else f"{label} ({identity.id or identity.place or number})"
        identities[f"{marked} ({number})" if marked in identities else marked] = identity
    if twins := [label for label, number in times.items() if number > 1]:
        notes.append(twins_note(twins))
    return identities
