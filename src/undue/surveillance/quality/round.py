"""The monthly round: the incidents in all indicators, and what the answers make of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from undue.engine.run.threads import in_threads
from undue.surveillance.panel import Panel
from undue.surveillance.quality.findings import Findings, find_incidents
from undue.surveillance.quality.memory import Memory, recall
from undue.surveillance.quality.rules import Rule
from undue.surveillance.quality.suspicion import Suspicion, score_reports
from undue.surveillance.quality.totals import changes_to


@dataclass(frozen=True, eq=False, repr=False)
class Round:
    """Each step is taken when it is first needed. All that it reads has been checked and copied by then."""

    panels: Sequence[Panel]
    rules: Sequence[Rule]
    false_alarms: float
    answers: pd.DataFrame  # the lines of `read_answers`
    notes: Sequence[str]  # on reading those

    @cached_property
    def suspicions(self) -> list[Suspicion]:
        return list(in_threads(lambda panel: score_reports(panel, self.false_alarms), self.panels))

    @cached_property
    def incidents(self) -> Findings:
        return find_incidents(self.panels, self.suspicions, self.rules, self.false_alarms)

    @cached_property
    def memory(self) -> Memory:
        return recall(self.answers, self.panels, self.incidents, self.notes)

    @cached_property
    def changes(self) -> dict[str, pd.DataFrame]:
        """By indicator: see `changes_to`."""
        return {
            panel.indicator: changes_to(at, panel, self.incidents, self.memory.corrections)
            for at, panel in enumerate(self.panels)
        }
