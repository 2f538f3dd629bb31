"""Join tables of population, region, coordinates and quality flags to the reports."""

import os
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from undue.engine.arrays import Bools, Ints
from undue.errors import InputError, counted, listing, located
from undue.files import headings
from undue.files.containers import by_value
from undue.files.headings import usual, usual_time
from undue.files.layouts import lengthen
from undue.files.layouts.columns import is_uid
from undue.files.names import fold, keyword
from undue.files.periods import Periods, ordinals_beside, parse_beside, year_of, years_beside
from undue.files.roles import role_values
from undue.files.sources import describe
from undue.files.tables import as_frame, optional_column, read_table
from undue.notes import detail, prefixed

_YEAR = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)")
_KEY = re.compile(f"(id|code|codigo|^({'|'.join(headings.UNIT)}))$")
_USUAL = {"region": headings.REGION, "quality": headings.QUALITY, "lon": headings.LON, "lat": headings.LAT}
_POINT = r"(?i)^\s*(?:point\s*\(|\[)\s*(-?\d+\.?\d*)[ ,]+(-?\d+\.?\d*)\s*[)\]]\s*$"
USUAL_ROLES = ("population", "unit_id", *_USUAL)


@dataclass(frozen=True)
class UnitsFile:
    title: str
    table: pd.DataFrame

    @classmethod
    def read(cls, source: Any, decimal: str | None, encoding: str | None) -> "UnitsFile":
        if not isinstance(source, str | os.PathLike):
            return cls("the units table", as_frame(source))
        path, mark, sheet = str(source).rpartition("#")
        if not mark or Path(source).exists():
            path, sheet = str(source), ""
        try:
            table = read_table(path, sheet=sheet or None, decimal=decimal, encoding=encoding)
        except InputError as error:
            raise InputError(str(error).replace("--sheet", f"--units '{path}#SHEET'")) from None
        return cls(describe(Path(path).name), table)

    def lists_only_names(self) -> bool:
        return self.table.shape[1] == 1

    def names(self) -> set[str]:
        """Every text in the table, folded: the names of units are among them."""
        texts = (column.dropna().unique() for _, column in self.table.items() if column.dtype.kind == "O")
        return {fold(text) for distinct in texts for text in distinct}


@dataclass(frozen=True)
class Target:
    """The reports that values are joined to."""

    heading: Hashable
    units: pd.Index
    aliases: Mapping[Hashable, Sequence[str]]
    codes: Ints  # each row's unit
    periods: Periods
    wanted: Bools  # the units worth mentioning: not excluded, and with some report
    date_order: str | None


def join_units(
    file: UnitsFile, target: Target, named: Mapping[str, Hashable | None], notes: list[str]
) -> dict[str, pd.Series]:
    """The file's values for each row of the reports, by role. A role named None goes by its usual heading."""
    with located(f"In {file.title}: "):
        return _Join(file, target, notes).values(named)


class _Join:
    def __init__(self, file: UnitsFile, target: Target, notes: list[str]) -> None:
        self.target, self.notes, self.title = target, notes, file.title
        self.notes += [prefixed(f"In {file.title}: ", note) for note in file.table.attrs.get("notes", ())]
        table = file.table
        if usual(table, ["value"]) is not None and usual(table, headings.ELEMENT) is not None:
            table = lengthen(table).table
        self.table = _with_coordinates(table.loc[:, ~table.columns.duplicated()])
        self.repeated = table.columns[table.columns.duplicated()]
        self.key, self.owner = self._match()

    def values(self, named: Mapping[str, Hashable | None]) -> dict[str, pd.Series]:
        joined, used = {}, []
        for role, name in named.items():
            labels = self._columns(role, name)
            if twice := self.repeated.intersection(labels).tolist():
                raise InputError(f"more than one column is called {twice[0]!r}. Rename all but one.")
            if labels:
                joined[role] = self._spread(role, labels).rename(labels[0] if name is None else name)
                used.append(f"{role.partition(':')[0]} from {listing(map(repr, labels), 3)}")
        if joined:
            self.notes.append(detail(f"Joined {self.title} on its column {self.key!r}: {', '.join(used)}."))
        return joined

    def _match(self) -> tuple[Hashable, Ints]:
        """The column that names the most units, and the unit of each of its rows (-1 for none)."""
        target = self.target
        claims = _claims(target)
        owners = {key: codes[0] for key, codes in claims.items() if len(codes) == 1}

        def owner(name: object) -> int:
            return owners.get(_exact(name), owners.get(_loose(name), -1))

        # Numbers such as a row count would match numbered units by accident.
        candidates = {
            label: by_value(column, owner, -1, np.intp)
            for label, column in self.table.items()
            if column.dtype.kind == "O" or _KEY.search(keyword(label)) or fold(label) == fold(target.heading)
        }
        matched = {label: set(found.tolist()) - {-1} for label, found in candidates.items()}
        if not any(matched.values()):
            raise InputError(
                f"no column holds the names of the units ({listing(map(repr, target.units), 3)}). "
                "Add one, spelt as in the reports."
            )
        key = max(
            filter(matched.get, matched),
            key=lambda label: (fold(label) == fold(target.heading), len(matched[label])),
        )
        names = self.table[key].dropna().unique()
        shared = {code for name in names for code in claims.get(_loose(name), ())} - matched[key]
        absent = set(np.flatnonzero(target.wanted).tolist()) - matched[key] - shared
        self._list(target.units[sorted(absent)], "in the reports but not in")
        self._list(target.units[sorted(shared)], "with a shared name, which cannot be told apart in")
        self._list(
            [name for name in names if _loose(name) not in claims], "not in the reports but in", detail
        )
        if nameless := int(self.table[key].isna().sum()):
            self.notes.append(f"Not joined: {counted(nameless, 'row')} of {self.title} with no {key!r}.")
        return key, candidates[key]

    def _list(self, units: Any, problem: str, rank: Callable[[str], str] = str) -> None:
        if len(units):
            names = "; ".join(map(str, units))
            self.notes.append(rank(f"{counted(len(units), 'unit')} {problem} {self.title}: {names}."))

    def _columns(self, role: str, name: Hashable | None) -> list[Hashable]:
        """One column, or one for each year."""
        if name is not None and (label := optional_column(self.table, name)) is not None:
            return [label]
        if role == "unit_id":
            label = usual(self.table, (*headings.UNIT_ID, "id", "uid"))
            holds_ids = label is not None and self.table[label].dropna().map(is_uid).mean() > 0.9
            return [label] if holds_ids else []
        others = self.table.drop(columns=[self.key])
        if role != "population":
            label = usual(others, _USUAL[role]) if name is None else None
            return [] if label is None else [label]
        stems: dict[str, list[Hashable]] = {}
        for label in others.columns:
            stems.setdefault(keyword(_YEAR.sub("", str(label))), []).append(label)
        if name is not None:
            return stems.get(keyword(name), [])
        likely = [
            labels
            for stem, labels in stems.items()
            if re.search(r"^(total|catchment)?pop|popula|^$", stem) and "dens" not in stem
        ]
        if len(likely) > 1:
            choices = listing((repr(labels[0]) for labels in likely), 12)
            raise InputError(f"several columns look like a population: {choices}. Choose with --population.")
        return likely[0] if likely else []

    def _spread(self, role: str, labels: list[Hashable]) -> pd.Series:
        """A value for each row of the reports."""
        target, rows = self.target, self.owner >= 0
        table = self.table[rows]
        lasting = role in USUAL_ROLES
        parts = [
            pd.DataFrame({"unit": self.owner[rows], "value": role_values(role, table[label])})
            for label in labels
        ]
        known, now = pd.concat(parts, ignore_index=True), target.periods.years
        varies = known.dropna().drop_duplicates().duplicated("unit").any()
        if len(labels) > 1:
            years = [_heading_year(label) for label in labels]
            known["time"], now = np.repeat(years, len(table)), years_beside(target.periods, years)
        elif (varies or not lasting) and (time := usual_time(table)):
            known["time"], now = self._times(table, time, lasting)
        else:
            known["time"], now = 0, np.zeros_like(now)
        known = known.dropna().drop_duplicates()
        clash = known["unit"][known.duplicated(["unit", "time"])].unique()
        known = known[~known["unit"].isin(clash)].astype({"time": np.int64, "unit": np.int64})
        self._list(target.units[clash], f"with more than one {labels[0]!r}, so that none was used, in")
        if role in ("population", "lon"):
            blank = np.setdiff1d(self.owner[rows], [*known["unit"], *clash])
            self._list(target.units[blank[target.wanted[blank]]], f"with no {labels[0]!r} in")

        wanted = pd.DataFrame({"unit": target.codes.astype(np.int64), "time": now}).sort_values("time")
        known = known.assign(found=known["time"]).sort_values("time")
        merged = pd.merge_asof(
            wanted, known, on="time", by="unit", direction="nearest", tolerance=None if lasting else 0
        ).set_axis(wanted.index)
        if borrowed := int((merged["found"].notna() & (merged["found"] != merged["time"])).sum()):
            self.notes.append(
                f"For {counted(borrowed, 'report')}, the {role} in {self.title} is that of the nearest time."
            )
        return merged["value"].sort_index()

    def _times(self, table: pd.DataFrame, time: list[Hashable], lasting: bool) -> tuple[Any, Ints]:
        """The times of the file's rows and of the reports: periods if they are of one kind, or else years."""
        reports = self.target.periods
        codes, distinct = pd.factorize(table[time[0]])
        years = [year_of(value) for value in distinct]
        yearly = len(set(years)) == len(years) if lasting else years == distinct.tolist()
        if len(time) == 1 and yearly and None not in years and (codes >= 0).all():
            return np.array(years)[codes], years_beside(reports, np.array(years))
        periods = parse_beside(reports.calendar, [table[label] for label in time], self.target.date_order)
        if {reports.calendar.system, periods.calendar.system} != {"gregorian"}:
            self.notes.append(f"The periods in {self.title} were read as {periods.calendar.system.title()}.")
        if periods.frequency == reports.frequency:
            return ordinals_beside(reports.calendar, periods), reports.ordinals
        if not lasting:
            raise InputError(f"its periods are {periods.frequency}, but the reports are {reports.frequency}.")
        return periods.first_days.astype(np.int64), reports.first_days.astype(np.int64)


def _claims(target: Target) -> dict[str, list[int]]:
    """The units that each spelling could mean. A shared name means only those of them that have reports."""
    claims: dict[str, set[int]] = {}
    for code, unit in enumerate(target.units):
        for name in (unit, *target.aliases.get(unit, ())):
            for key in (_exact(name), _loose(name)):
                claims.setdefault(key, set()).add(code)
    return {
        key: [code for code in codes if len(codes) == 1 or target.wanted[code]]
        for key, codes in claims.items()
    }


def _exact(name: object) -> str:
    return f"={name}"


def _loose(name: object) -> str:
    """Folded, without any spaces, and with 7.0 as 7."""
    text = str(name).removesuffix(".0") if isinstance(name, float) else fold(name)
    return text.replace(" ", "")


def _heading_year(label: Hashable) -> int:
    if (year := _YEAR.search(str(label))) is None:
        raise InputError(f"column {label!r} stands beside populations by year. Choose one with --population.")
    return int(year[0])


def _with_coordinates(table: pd.DataFrame) -> pd.DataFrame:
    """Split DHIS2's '[35.05,-15.82]', or 'POINT (35.05 -15.82)', into longitude and latitude."""
    point = usual(table, headings.POINT)
    if point is None or usual(table, headings.LON) is not None:
        return table
    pairs = table[point].astype(str).str.extract(_POINT).astype(float)
    return table.assign(longitude=pairs[0], latitude=pairs[1])
