"""The monthly round: the incidents in all indicators, and what the answers make of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from undue.engine.run.threads import in_threads
from undue.surveillance.activity import active_periods
from undue.surveillance.panel import Bools, Panel
from undue.surveillance.quality.answers import queried_silences, vouched_for, with_places
from undue.surveillance.quality.corrections import closed_cells
from undue.surveillance.quality.findings import Findings, find_incidents
from undue.surveillance.quality.history import CONFLICT, ENDED, distinct_answers, is_typed
from undue.surveillance.quality.memory import Memory, recall
from undue.surveillance.quality.rules import Rule
from undue.surveillance.quality.suspicion import Suspicion, score_reports
from undue.surveillance.quality.totals import changes_to


@dataclass(frozen=True, eq=False, repr=False)
class Round:
    """Each step is taken when it is first needed. All that it reads has been checked and copied by then."""

    panels: Sequence[Panel]
    stop: int  # the periods from this one on are yet to come
    rules: Sequence[Rule]
    false_alarms: float
    answers: pd.DataFrame  # the lines of `read_answers`
    notes: Sequence[str]  # on reading those, and on the periods

    @cached_property
    def suspicions(self) -> list[Suspicion]:
        return list(in_threads(lambda panel: score_reports(panel, self.false_alarms), self.panels))

    @cached_property
    def placed(self) -> pd.DataFrame:
        """Every line of the files of answers and of the log."""
        return with_places(self.answers, self.panels)

    @cached_property
    def given(self) -> pd.DataFrame:
        """Each answer once."""
        return self.placed if self.placed.empty else distinct_answers(self.placed)

    @cached_property
    def queried(self) -> Bools:
        return queried_silences(self.placed, self.panels)

    @cached_property
    def incidents(self) -> Findings:
        """A silence that has been queried keeps its line, to which any answer then applies."""
        active = [
            active_periods(panel.reported, panel.calendar, self.stop, queried)
            for panel, queried in zip(self.panels, self.queried, strict=True)
        ]
        vouched = vouched_for(self.given[~self.given["status"].isin([*ENDED, CONFLICT])], self.panels)
        return find_incidents(self.panels, self.suspicions, self.rules, self.false_alarms, active, vouched)

    @cached_property
    def memory(self) -> Memory:
        return recall(
            self.given, self.placed[~is_typed(self.placed)], self.panels, self.incidents, self.notes
        )

    @cached_property
    def active(self) -> dict[str, Bools]:
        """By indicator: where a report is due, given the answers."""
        active = {}
        for at, panel in enumerate(self.panels):
            closed = closed_cells(self.memory.corrections, at, panel)
            until_it_closes = active_periods(
                panel.reported, panel.calendar, self.stop, self.queried[at], closed[:, self.stop - 1]
            )
            active[panel.indicator] = until_it_closes & (panel.reported | ~closed)
        return active

    @cached_property
    def changes(self) -> dict[str, pd.DataFrame]:
        """By indicator: see `changes_to`."""
        return {
            panel.indicator: changes_to(
                at, panel, self.active[panel.indicator], self.incidents, self.memory.corrections
            )
            for at, panel in enumerate(self.panels)
        }
