"""The result of `screen`: the tables of all its indicators, and their summary."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from undue.display import Displayed
from undue.errors import InputError, listing, unknown
from undue.notes import by_importance, prefixed
from undue.surveillance.indicator import ScreenedIndicator
from undue.surveillance.overview import completeness_overview, findings_overview
from undue.surveillance.quality.findings import COLUMNS, Findings
from undue.surveillance.quality.memory import Memory
from undue.surveillance.quality.review import review_list
from undue.surveillance.quality.round import Round
from undue.surveillance.quality.since import chosen_periods, listed_lines, old_shifts
from undue.surveillance.settings import Settings
from undue.surveillance.stages.generating import GeneratingFunction
from undue.surveillance.stages.unit_tables import pooled_table

ROUND_TABLES = ("findings", "completeness", "totals", "trend", "review")
STAGE_TABLES = (
    "units",
    "stationarity",
    "coefficients",
    "thresholds",
    "rules",
    "seasons",
    "regions",
    "quality",
)
LONG_OPENING = 15  # characters
IN_SUMMARY = ("rules", "seasons", "regions", "quality")


@dataclass(frozen=True, eq=False, repr=False)
class Screening(Displayed):
    """Every table is a fresh pandas DataFrame; those with a row for each report are on the input's index."""

    words = "screening"

    parts: tuple[ScreenedIndicator, ...]  # all on the same units and calendar
    round: Round
    settings: Settings
    simulated: bool = False

    @property
    def incidents(self) -> Findings:
        return self.round.incidents

    @property
    def memory(self) -> Memory:
        return self.round.memory

    @property
    def indicators(self) -> list[str]:
        return [part.name for part in self.parts]

    @property
    def short_names(self) -> dict[str, str]:
        """For narrow places: each indicator without a long opening that all share, as DHIS2's often do."""
        opening = os.path.commonprefix(self.indicators).rpartition(" ")[0] + " "  # noqa: RUF071
        cut = len(self.parts) > 1 and len(opening) > LONG_OPENING
        return {name: f"...{name.removeprefix(opening)}" if cut else name for name in self.indicators}

    @property
    def notes(self) -> tuple[str, ...]:
        """Most important first. A note that holds for only some of the indicators names each."""
        shared = set.intersection(*(set(part.notes) for part in self.parts))
        notes = (
            note if note in shared else prefixed(f"{part.name}: ", note)
            for part in self.parts
            for note in part.notes
        )
        return tuple(by_importance([*self.memory.notes, *notes]))

    def part(self, indicator: str | None = None) -> ScreenedIndicator:
        """The indicator of that name, which may be left out where there is only one."""
        if indicator is None and len(self.parts) > 1:
            choices = listing(map(repr, self.indicators))
            raise InputError(f"Several indicators were screened. Give indicator= one of {choices}.")
        if indicator is not None and indicator not in self.indicators:
            raise unknown("indicator", indicator, self.indicators)
        return self.parts[0 if indicator is None else self.indicators.index(indicator)]

    def only(self, indicator: str) -> Screening:
        """The screening of one indicator."""
        return replace(self, parts=(self.part(indicator),))

    def rows(self) -> pd.DataFrame:
        """Every input row, for each indicator, with its status, measures, flags and suspicion."""
        return self._stacked(ScreenedIndicator.rows)

    def units(self) -> pd.DataFrame:
        """Each unit's status, k, counts of flags, and largest distance as a share of each bound."""
        return self._table("units")

    def stationarity(self) -> pd.DataFrame:
        """The ADF and KPSS tests of each unit's covariates, and whether each was differenced."""
        return self._table("stationarity")

    def coefficients(self) -> pd.DataFrame:
        """Each unit's coefficients, with and without the flagged rows."""
        return self._table("coefficients")

    def pooled_coefficients(self) -> pd.DataFrame:
        """The coefficients of one model for all units, with and without the flagged rows."""

        def fitted(part: ScreenedIndicator) -> pd.DataFrame:
            stages = part.stages_for("pooled_coefficients()")
            return pooled_table(part.panel, stages.shared_predictors, stages.grids)

        return self._numbered(fitted)

    def thresholds(self) -> pd.DataFrame:
        """Held-out error after removing the rows above each percentile; 100 removes nothing."""
        return self._table("thresholds")

    def rules(self) -> pd.DataFrame:
        """For each rule, the share of rows flagged and the held-out error before and after removing them."""
        return self._table("rules")

    def seasons(self) -> pd.DataFrame:
        """Mean influence by calendar month."""
        return self._table("seasons")

    def regions(self) -> pd.DataFrame:
        """The wet (or high) season's share of the generalised flags, by region and over all."""
        return self._table("regions")

    def quality(self) -> pd.DataFrame:
        """The share of flagged and of unflagged rows from units with known problems. Needs `quality`."""
        return self._table("quality")

    def findings(self, since: str | None = None) -> pd.DataFrame:
        """One line for each unanswered incident, from the period `since` on. The first matters most."""
        return self.listed(since)[list(COLUMNS)].reset_index(drop=True)

    def completeness(self) -> pd.DataFrame:
        """By region and period: the units that were active, that reported, that are new and that closed."""
        return self._numbered(lambda part: part.completeness)

    def totals(self) -> pd.DataFrame:
        """Each region's year: as reported, with suspect counts replaced, and with the gaps filled too."""
        return self._numbered(lambda part: part.totals)

    def trend(self) -> pd.DataFrame:
        """The totals over all regions, and each whole year's change since the first."""
        return self._numbered(lambda part: part.trend)

    def adjusted(self) -> pd.DataFrame:
        """Every input row's count beside its adjusted value and the reason. These add up to `completed`."""
        return self._stacked(ScreenedIndicator.adjusted)

    def answer_log(self, sent: bool = False) -> pd.DataFrame:
        """Every answer with its status, and the lines that wait for one. It serves as `answers` next time.

        The lines of this list count as waiting if it has a `since`, or has been `sent` to be answered.
        """
        asked = self.incidents.table.index.isin(self.listed().index) & (
            sent or self.settings.since is not None
        )
        return self.memory.log(self.incidents, asked)

    def periods(self, since: str | None = None) -> range:
        """The positions of the chosen periods in the calendar."""
        return chosen_periods([part.panel for part in self.parts], self._since(since))

    def listed(self, since: str | None = None) -> pd.DataFrame:
        """The rows of `incidents.table` that are on the list, with shifts from before its periods last."""
        table, per_year = self.incidents.table, self.parts[0].panel.calendar.per_year
        first = self.periods(since).start
        listed = listed_lines(self.incidents, self.memory, self._since(since), first, per_year)
        lines = table[listed & table["indicator"].isin(self.indicators)]
        return lines.iloc[old_shifts(lines, first).to_numpy().argsort(kind="stable")]

    def review(self, since: str | None = None) -> pd.DataFrame:
        """The suspect reports, worst first, from the period `since` on."""
        first = self.periods(since).start
        listed = self._stacked(lambda part: review_list(part.panel, part.grids, first))
        return listed.sort_values("suspicion", ascending=False, kind="stable", ignore_index=True)

    def influence_function(self, indicator: str | None = None) -> pd.DataFrame:
        """Hampel's empirical influence function: a row for each input row, a column for each term.

        Several indicators, where none is chosen, are told apart by a column `indicator`.
        """
        if indicator is None and len(self.parts) > 1:
            return self._stacked(ScreenedIndicator.influence_function)
        return self.part(indicator).influence_function()

    def critical_values(self) -> pd.DataFrame:
        """The critical value of floor(n D) for each of the three measures, in both forms."""
        return self._stacked(lambda part: part.critical_values(self.settings.level))

    def generating_function(
        self, row: Hashable, measure: str = "generalised", form: str = "exact", indicator: str | None = None
    ) -> GeneratingFunction:
        """G(s) = E[s^floor(n D)] for a row, named by its index label or as (unit, period)."""
        return self.part(indicator).generating_function(row, measure, form)

    def summary(self) -> dict[str, Any]:
        """The findings as plain values, as in summary.json.

        With several indicators, counts are over all of them, the season is the first one's, and
        `by_indicator` holds each one's own summary.
        """
        return deepcopy(self._summary)

    @cached_property
    def _summary(self) -> dict[str, Any]:
        first = self.parts[0]
        calendar, months = first.panel.calendar, first.season.months
        counts = _added([part.counts for part in self.parts])
        counts["suspicion"]["false_alarm_rate"] = self.settings.false_alarms
        own = first.model_facts()
        if len(self.parts) > 1:
            own = {"by_indicator": {name: self.only(name).summary() for name in self.indicators}}
        return {
            "simulated": self.simulated,
            "indicators": self.indicators,
            "units": len(first.panel.units),
            "frequency": calendar.frequency,
            "first_period": calendar.labels[0],
            "first_period_name": calendar.names[0],
            "last_period": calendar.labels[-1],
            "last_period_name": calendar.names[-1],
            "findings": findings_overview(self.listed(), self.parts, self.incidents, self.periods()),
            "completeness": [completeness_overview(part, self.periods()) for part in self.parts],
            "trend": self.trend().to_dict("records"),
            "answers": self.memory.answers["status"].value_counts().to_dict(),
            **counts,
            "wet_months": list(months),
            "season_from": first.season.source,
            **{name: self._table(name).to_dict("records") for name in IN_SUMMARY if first.stages},
            **own,
            "settings": asdict(self.settings) | {"wet_months": months},
            "notes": list(self.notes),
        }

    def _since(self, since: str | None) -> str | None:
        return self.settings.since if since is None else since

    def _table(self, name: str) -> pd.DataFrame:
        return self._numbered(lambda part: part.stage_table(name))

    def _numbered(self, table_of: Callable[[ScreenedIndicator], pd.DataFrame]) -> pd.DataFrame:
        """Copies of tables that the indicators keep, stacked and numbered from 0."""
        return self._stacked(lambda part: table_of(part).copy()).reset_index(drop=True)

    def _stacked(self, table_of: Callable[[ScreenedIndicator], pd.DataFrame]) -> pd.DataFrame:
        """Each indicator's fresh table in turn, with its name in the first column."""
        tables = [table_of(part) for part in self.parts]
        for table, name in zip(tables, self.indicators, strict=True):
            table.insert(0, "indicator", name)
        # An empty table has no types to give its columns.
        return pd.concat([table for table in tables if len(table)] or tables[:1])


def _added(counts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The sum of tallies, which may hold further tallies, key by key."""
    total = {}
    for key in dict.fromkeys(key for tally in counts for key in tally):
        values = [tally[key] for tally in counts if key in tally]
        total[key] = _added(values) if isinstance(values[0], Mapping) else sum(values)
    return total
