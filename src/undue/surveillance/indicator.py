"""One indicator's part of a screening: a record of grids and tables."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from undue.errors import InputError, UnsupportedError, unknown
from undue.surveillance.keys import report_keys
from undue.surveillance.panel import Bools, Panel, with_added_rows
from undue.surveillance.quality.completeness import completeness_table
from undue.surveillance.quality.round import Round
from undue.surveillance.quality.suspicion import Suspicion
from undue.surveillance.quality.totals import totals_table, trend_table, with_changes
from undue.surveillance.season import Season
from undue.surveillance.stages.generating import GeneratingFunction, critical_values
from undue.surveillance.stages.influence import FORMS, MEASURES
from undue.surveillance.stages.run import Stages

EXCLUDED = "excluded"
_NOTHING_KNOWN = {"b": False, "f": np.nan, "O": "", "U": ""}


@dataclass(frozen=True, eq=False, repr=False)
class ScreenedIndicator:
    panel: Panel
    season: Season
    grids: Mapping[str, NDArray[Any]]  # the columns of rows(), each as units by periods
    suspicion: Suspicion
    round: Round  # of all the indicators
    stages: Stages | None  # None with influence=False

    @property
    def name(self) -> str:
        return self.panel.indicator

    @property
    def active(self) -> Bools:
        """Where a report is due."""
        return self.round.active[self.name]

    @property
    def changes(self) -> pd.DataFrame:
        """The adjusted and the confirmed cells."""
        return self.round.changes[self.name]

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.panel.notes, *(self.stages.notes if self.stages else ()))

    def stages_for(self, wanted: str) -> Stages:
        """The five stages' results, or a refusal that names what is `wanted` of them."""
        if self.stages is None:
            raise UnsupportedError(
                f"{wanted} needs the five stages, which influence=False (--no-influence) skipped. "
                "Screen again without it."
            )
        return self.stages

    def rows(self) -> pd.DataFrame:
        columns = {}
        for name, grid in self.grids.items():
            fill = EXCLUDED if name == "status" else _NOTHING_KNOWN[grid.dtype.kind]
            columns[name] = self.panel.to_rows(grid, fill)
        return self._by_row({"cases": self._cases_by_row(), **columns})

    @cached_property
    def completeness(self) -> pd.DataFrame:
        return completeness_table(self.panel, self.active, self.round.stop)

    @cached_property
    def totals(self) -> pd.DataFrame:
        return totals_table(self.panel, self.changes)

    @cached_property
    def trend(self) -> pd.DataFrame:
        return trend_table(self.panel, self.totals)

    def stage_table(self, name: str) -> pd.DataFrame:
        """One of the five stages' tables. That of the units counts the suspect reports too."""
        table = self.stages_for(f"{name}()").tables[name].copy()
        if name == "units":
            after = list(table.columns).index("flagged_cv") + 1
            table.insert(after, "flagged_suspect", self.suspicion.flagged.sum(axis=1))
        return table

    def adjusted(self) -> pd.DataFrame:
        """The input's rows, and then a row for each missing report that had none."""
        panel, cases = self.panel, with_changes(self.panel, self.changes)
        panel = replace(panel, **with_added_rows(panel.cell, panel.index, panel.files, ~np.isnan(cases)))
        whole = replace(self, panel=panel)
        change = self.changes.index.get_indexer(panel.cell)
        columns = {"reported": whole._cases_by_row(), "adjusted": panel.to_rows(cases)}
        for name, unchanged in ("reason", ""), ("id", np.nan):
            columns[name] = np.append(self.changes[name].to_numpy(object), [unchanged])[change]
        columns["reason"][panel.cell < 0] = EXCLUDED
        return whole._by_row(columns)

    def influence_function(self) -> pd.DataFrame:
        stages = self.stages_for("influence_function()")
        by_term = np.moveaxis(stages.influence.influence_function, -1, 0)
        values = [self.panel.to_rows(grid) for grid in by_term]
        return pd.DataFrame(np.column_stack(values), self.panel.index.copy(), stages.terms)

    def critical_values(self, level: float) -> pd.DataFrame:
        columns = {}
        for (measure, form), law in self.stages_for("critical_values()").influence.laws.items():
            grid = critical_values(law, level).reshape(self.panel.shape)
            columns[f"{measure}_{form}"] = self.panel.to_rows(grid)
        return self._by_row(columns)

    def generating_function(self, row: Hashable, measure: str, form: str) -> GeneratingFunction:
        if measure not in MEASURES:
            raise unknown("measure", measure, MEASURES)
        if form not in FORMS:
            raise unknown("form", form, FORMS)
        cell = self._cell(row)
        law = self.stages_for("generating_function()").influence.laws[measure, form][[cell]]
        if cell < 0 or np.isnan(law.typical()[0]):
            status = EXCLUDED if cell < 0 else self.grids["status"].flat[cell]
            raise InputError(f"Row {row!r} has no {measure} distance: its status is {status!r}.")
        return GeneratingFunction(law)

    @cached_property
    def counts(self) -> dict[str, Any]:
        """The entries of the summary that add up over indicators."""
        status = pd.Series(self.panel.to_rows(self.grids["status"], EXCLUDED), dtype=object)
        counts = {
            "rows": len(status),
            "reports": int(self.panel.reported.sum()),
            "status": status.value_counts().to_dict(),
            "suspicion": self.suspicion.counts(),
        }
        if self.stages is None:
            return counts
        return counts | {
            "n": int(np.isfinite(self.grids["score"]).sum()),
            "unit_status": self.stages.tables["units"]["status"].value_counts().to_dict(),
            "differenced": int(self.stages.tables["stationarity"]["differenced"].sum()),
        }

    def model_facts(self) -> dict[str, Any]:
        """The entries of the summary that belong to this indicator alone."""
        if self.stages is None:
            return {"indicator": self.name}
        thresholds, units = self.stages.tables["thresholds"], self.stages.tables["units"]
        return {
            "indicator": self.name,
            "terms": list(self.stages.terms),
            "offset": self.panel.population is not None,
            "bounds": {
                **units[["valuation_ratio", "projection_ratio"]].max().to_dict(),
                "violations": int((units["status"] == "internal_error").sum()),
            },
            "folds": self.stages.folds,
            "threshold": thresholds[thresholds["chosen"]].drop(columns="chosen").to_dict("records")[0],
            "morans_i": self.stages.morans_i,
        }

    def _by_row(self, columns: dict[str, Any]) -> pd.DataFrame:
        """The columns on the input's index, after those that say which report each row is."""
        keys = {name: self._key(name, grid) for name, grid in report_keys(self.panel).items()}
        source = {} if self.panel.files is None else {"file": self.panel.files}
        return pd.DataFrame(source | keys | columns, self.panel.index.copy(), copy=False).infer_objects()

    def _key(self, name: str, grid: NDArray[Any]) -> Any:
        """A key for each input row. Typing the few distinct values is far quicker than typing the column."""
        unit, period = np.divmod(self.panel.cell, self.panel.shape[1])
        distinct, at = (grid[0], period) if name in ("period", "period_name") else (grid[:, 0], unit)
        excluded = self.panel.excluded[name]
        at[self.panel.cell < 0] = len(distinct) + np.arange(len(excluded))
        typed = pd.Series(np.concatenate([distinct, excluded], dtype=object), dtype=object).infer_objects()
        return typed.array.take(at)

    def _cases_by_row(self) -> NDArray[Any]:
        values = self.panel.to_rows(self.panel.cases)
        values[self.panel.cell < 0] = self.panel.excluded["cases"]
        return values

    def _cell(self, row: Hashable) -> int:
        panel = self.panel
        if row in panel.index:
            cells = np.atleast_1d(panel.cell[panel.index.get_loc(row)])
            if len(cells) > 1:
                raise InputError(f"{len(cells)} rows have the label {row!r}. Give (unit, period) instead.")
            return int(cells[0])
        if not (isinstance(row, tuple) and len(row) == 2):
            raise InputError(
                f"There is no row {row!r}. Give a label of the table's index, or (unit, period)."
            )
        unit, period = row
        units, periods = list(panel.units), [*panel.calendar.labels, *panel.calendar.names]
        if unit not in units:
            raise unknown("unit", unit, units)
        if period not in periods:
            raise unknown("period", period, periods)
        return units.index(unit) * panel.shape[1] + periods.index(period) % panel.shape[1]
