"""Stage 1: from tables of reports, in any order and with gaps, to a checked panel for each indicator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from undue.errors import InputError, counted, in_rows, listing, unknown
from undue.files.periods import Calendar
from undue.files.reports import Indicator, Reports, load_reports
from undue.model.copies import copy_of_index
from undue.notes import warning
from undue.surveillance.activity import blanks_that_are_zeros
from undue.surveillance.panel import Bools, Floats, Ints, Labels, Panel, with_added_rows

BLANKS = ("missing", "zero")
LARGEST_COUNT = 1e15  # beyond it, a float cannot hold every whole number
MOST_FRACTIONS = 0.25  # of the counts above zero; a column with more holds rates, not adjusted counts
# The grid may be this large, or this many times the number of rows.
FREE_CELLS, SPARSEST = 5_000_000, 20


def build_panels(data: Any, *, blank: str = "missing", **reading: Any) -> list[Panel]:
    """A panel for each indicator, all on the same units and calendar.

    `reading` holds the arguments of `load_reports`.
    """
    if blank not in BLANKS:
        raise unknown("meaning of a blank", blank, BLANKS)
    reports = load_reports(data, every_period=blank == "zero", **reading)
    layout = _Layout.of(reports)
    notes = list(reports.notes)
    counts = [_counts(layout, indicator, blank) for indicator in reports.indicators]
    reporting = np.any([~np.isnan(cases).all(axis=1) for cases, _ in counts], axis=0)
    shared = _predictors(layout, reporting, notes)
    return [
        Panel(
            layout.units,
            layout.calendar,
            cases,
            indicator=indicator.name,
            notes=(*notes, *own_notes),
            **_input_rows(layout, indicator, cases),
            **shared,
        )
        for indicator, (cases, own_notes) in zip(reports.indicators, counts, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class _Layout:
    """Where each row of the table of reports goes in the grid."""

    reports: Reports
    units: Labels
    calendar: Calendar
    cell: Ints  # -1 for an excluded row

    @classmethod
    def of(cls, reports: Reports) -> _Layout:
        kept, unit = ~reports.excluded, reports.roles["unit"]
        codes, distinct = pd.factorize(reports.table[unit][kept])
        names, periods = np.asarray(distinct, dtype=object), reports.periods[kept]
        # By name, so that neither the order of the rows nor the column's type can change the folds.
        order = np.argsort([text.zfill(20) if text.isdigit() else text for text in map(str, names)])
        calendar = periods.span
        length = len(calendar.ordinals)
        if len(names) * length > max(FREE_CELLS, SPARSEST * len(codes)):
            first, last = reports.table.index[kept][[periods.ordinals.argmin(), periods.ordinals.argmax()]]
            raise InputError(
                f"{counted(len(codes), 'row')} are spread over {counted(len(names), 'unit')} and "
                f"{counted(length, 'period')}, from {calendar.labels[0]} (row {first}) to "
                f"{calendar.labels[-1]} (row {last}). Check those years, and that {unit!r} names the units."
            )
        cell = np.full(len(kept), -1)
        cell[kept] = np.argsort(order)[codes] * length + periods.ordinals - calendar.ordinals[0]
        return cls(reports, names[order], calendar, cell)

    def numbers(self, column: Any) -> Floats:
        values = self.reports.table[column].to_numpy(float)
        self.refuse(np.isinf(values), values, column, "infinite", "Correct it or leave it blank.")
        return values

    def grid(self, values: Floats) -> Floats:
        cells = np.full(len(self.units) * len(self.calendar.labels) + 1, np.nan)
        cells[self.cell] = values  # the last cell takes the excluded rows
        return cells[:-1].reshape(len(self.units), -1)

    def by_unit(self, column: Any, notes: list[str]) -> Any:
        """Each unit's latest value of a column that should not change."""
        codes, distinct = pd.factorize(self.reports.table[column])
        grid = self.grid(np.where(codes < 0, np.nan, codes))
        if (changing := np.fmax.reduce(grid, axis=1) > np.fmin.reduce(grid, axis=1)).any():
            notes.append(f"{column!r} changes within {self.some(changing)}. Each one's latest value is used.")
        latest = grid[np.arange(len(grid)), -1 - np.isnan(grid[:, ::-1]).argmin(axis=1)]
        choices = np.array([*distinct, np.nan]) if distinct.dtype.kind == "f" else np.array([*distinct, None])
        return choices[np.nan_to_num(latest, nan=-1).astype(int)]

    def refuse(self, bad: Bools, values: Floats, column: Any, fault: str, remedy: str) -> None:
        """Name the first bad value by its row in the input."""
        if not (bad := bad & (self.cell >= 0)).any():
            return
        holders = sorted(self.reports.indicators, key=lambda one: one.name != column)
        holder = next((one for one in holders if bad[one.rows].any()), None)
        where = ""
        if holder is not None:
            among = bad[holder.rows]
            if holder.files is not None:
                among &= holder.files == (file := holder.files[among.argmax()])
                where = f" of {file!r}"
            where = f" in {in_rows(holder.labels[among])}{where}"
        first = int(bad.argmax() if holder is None else holder.rows[among.argmax()])
        raise InputError(
            f"Column {column!r} is {fault}{where}: {values[first]:.15g} for {self.place(first)}. {remedy}"
        )

    def some(self, units: Any) -> str:
        return f"{counted(int(units.sum()), 'unit')} ({listing(self.units[units], 3)})"

    def place(self, row: int | np.intp) -> str:
        unit, period = divmod(self.cell[row], len(self.calendar.labels))
        return f"{self.units[unit]} in {self.calendar.labels[period]}"


def _counts(layout: _Layout, indicator: Indicator, blank: str) -> tuple[Floats, list[str]]:
    """The grid of an indicator's counts, and the notes on it."""
    counts, name, notes = indicator.counts, indicator.name, list(indicator.notes)
    layout.refuse(np.isinf(counts), counts, name, "infinite", "Correct it or leave it blank.")
    layout.refuse(
        counts < 0, counts, name, "negative", "Correct it, or leave it blank if it means not reported."
    )
    layout.refuse(
        counts > LARGEST_COUNT, counts, name, "too large for a count", "Correct it or leave it blank."
    )
    cases = layout.grid(_whole(layout, indicator, notes))
    if np.isnan(cases).all():
        raise InputError(f"Column {name!r} is blank in every row. Choose the column that holds the counts.")
    cells = layout.cell[indicator.rows]
    if blank == "zero":
        _fill_zeros(layout, cases, _covered(layout, indicator), notes)
    elif blanks := int(np.isnan(cases.ravel()[cells[cells >= 0]]).sum()):
        notes.append(
            f"Blank counts ({blanks:,}) are taken as not reported. If a blank means none, use --blank zero."
        )
    return cases, notes


def _whole(layout: _Layout, indicator: Indicator, notes: list[str]) -> Floats:
    counts, kept = indicator.counts, layout.cell >= 0
    whole = counts.round()
    fractions = kept & (np.abs(counts - whole) > 1e-7)
    if fractions.sum() > MOST_FRACTIONS * (kept & (counts > 0)).sum():
        layout.refuse(fractions, counts, indicator.name, "not a whole number", "Give counts, not rates.")
    if fractions.any():
        examples = listing(
            (f"{counts[row]:g} for {layout.place(row)}" for row in np.flatnonzero(fractions)), 3
        )
        notes.append(
            warning(
                f"Rounded {counted(int(fractions.sum()), 'fractional count')} for the models: {examples}."
            )
        )
    return whole


def _covered(layout: _Layout, indicator: Indicator) -> Bools:
    """The periods from the first count to the last in each file. Blanks beyond them may be yet to come."""
    cells, length = layout.cell[indicator.rows], len(layout.calendar.labels)
    files = np.zeros(len(cells)) if indicator.files is None else indicator.files
    filled = (cells >= 0) & ~np.isnan(indicator.counts[indicator.rows])
    spans = pd.Series(cells % length)[filled].groupby(files[filled]).agg(["min", "max"])
    covered = np.zeros(length, bool)
    for first, last in spans.to_numpy():
        covered[first : last + 1] = True
    return covered


def _fill_zeros(layout: _Layout, cases: Floats, covered: Bools, notes: list[str]) -> None:
    zeros = blanks_that_are_zeros(cases, layout.calendar, covered)
    cases[zeros] = 0
    if zeros.any():
        notes.append(f"Blank and absent counts ({int(zeros.sum()):,}) are taken as zero cases.")
    left = np.isnan(cases)
    if (units := left.any(axis=1) & ~left.all(axis=1)).any():
        notes.append(
            f"For {layout.some(units)}, the periods before the first report, after the last or between the "
            f"files ({int(left[units].sum()):,}) stay blank, as the counts are too large for so many zeros."
        )


def _input_rows(layout: _Layout, indicator: Indicator, cases: Floats) -> dict[str, Any]:
    """The panel's record of the input's rows, followed by a row for each zero that had none."""
    cell, index, files = layout.cell[indicator.rows], copy_of_index(indicator.labels), indicator.files
    excluded = _excluded(layout.reports, indicator, indicator.rows[cell < 0])
    return with_added_rows(cell, index, files, ~np.isnan(cases)) | {"excluded": excluded}


def _excluded(reports: Reports, indicator: Indicator, rows: Ints) -> dict[str, NDArray[Any]]:
    periods = reports.periods[rows]
    about = {"period": periods.labels, "period_name": periods.names, "cases": indicator.counts[rows]}
    roles = {"region": reports.roles.get("guessed_region"), **reports.roles}
    for role in ("unit", "unit_id", "region"):
        column = None if roles.get(role) is None else reports.table[roles[role]].iloc[rows]
        about[role] = np.full(len(rows), None) if column is None else column.to_numpy(object, na_value=None)
    return about


def _predictors(layout: _Layout, reporting: Bools, notes: list[str]) -> dict[str, Any]:
    """The parts of a panel that all indicators share."""
    roles: dict[str, Any] = layout.reports.roles
    climate = {role: roles[role] for role in ("temperature", "rainfall") if role in roles}
    covariates = [*climate.values(), *layout.reports.covariates]
    fields = {"unit_id": "unit_ids", "lon": "lon", "lat": "lat"}
    fields |= {"region": "regions", "guessed_region": "guessed_regions"}
    shared = {field: layout.by_unit(roles[role], notes) for role, field in fields.items() if role in roles}
    shared["covariates"] = {name: layout.grid(layout.numbers(name)) for name in covariates}
    if "quality" in roles:
        shared["quality"] = np.fmax.reduce(layout.grid(layout.numbers(roles["quality"])), axis=1)
    if "population" in roles:
        shared["population"] = _population(layout, roles["population"], reporting, notes)
    return shared | climate


def _population(layout: _Layout, column: Any, reporting: Bools, notes: list[str]) -> Floats | None:
    values = layout.numbers(column)
    layout.refuse(values <= 0, values, column, "zero or negative", "Give the population, or leave it blank.")
    grid = layout.grid(values)
    without = np.isnan(grid).all(axis=1)
    if without.all():
        notes.append(f"{column!r} is blank for every unit, so the models have no population.")
        return None
    # A row that was added for a zero takes the population of the row before, or else the row after.
    added = np.ones(len(values))
    for indicator in layout.reports.indicators:
        added[indicator.rows] = 0
    if added.any():
        nearest = pd.DataFrame(grid).ffill(axis=1).bfill(axis=1).to_numpy()
        grid = np.where(layout.grid(added) == 1, nearest, grid)
    # Any constant gives a unit's own model the same fitted values; a typical one suits a pooled model.
    grid[without] = typical = np.median(np.nanmean(grid[~without], axis=1))
    if (borrowing := without & reporting).any():
        notes.append(
            f"The median population, {typical:,.0f}, stands in for {layout.some(borrowing)}. "
            "That affects pooled fits, but no unit's own flags."
        )
    return grid
