"""The report on a screening: one page for all the units, or for one region's."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from undue.engine.arrays import Ints
from undue.errors import counted, listing
from undue.notes import MOST_SHOWN, Importance, importance_of
from undue.show.report.explorer import MOST_IN_DETAIL, Explorer
from undue.show.report.parts import Column, figures, render, words
from undue.show.report.screen_stages import described_settings, five_stages
from undue.show.words.round import context, to_check
from undue.show.words.screening import SIMULATED, coverage
from undue.surveillance.screening import Screening
from undue.terminal import printable

WITHOUT_SCRIPT = 30  # lines that the page shows where it cannot run its script


class ScreenPages:
    def __init__(self, s: Screening) -> None:
        self.s, self.explorer = s, Explorer(s)

    def whole(self) -> str:
        s, summary = self.s, self.s.summary()
        own = summary.get("by_indicator", {s.indicators[0]: summary})
        return self._page(
            np.arange(summary["units"]),
            place="",
            findings=[to_check(summary["findings"]), *context(s, summary)],
            stages=list(five_stages(s, own)),
            coverage=[coverage(one) for one in own.values()],
            notes=s.notes,
            settings=described_settings(s, own),
        )

    def of_region(self, region: object) -> str:
        """The five stages, the notes and the settings tell of every region, so this page has none of them."""
        units = np.flatnonzero(self.explorer.regions == region)
        nothing: dict[str, Any] = {"findings": [], "stages": [], "coverage": [], "notes": [], "settings": {}}
        return self._page(units, place=printable(region), **nothing)

    def _page(self, units: Ints, place: str, **content: Any) -> str:
        s, explorer = self.s, self.explorer
        lines, periods = explorer.lines_of(units), explorer.panel.calendar.names
        where = f" in {place}" if place else ""
        extent = f"{counted(len(units), 'unit')}{where}, {periods[0]} to {periods[-1]}"
        count = counted(len(lines), "finding") if len(lines) else "No findings"
        cautions = [note for note in content["notes"] if importance_of(note) == Importance.WARNING]
        return render(
            "screen.html",
            subject=f"{listing(s.indicators)}; {extent}",
            warning=SIMULATED if s.simulated else None,
            cautions=cautions[:MOST_SHOWN],
            headline=f"{place}: {count} to check" if place else f"{count} to check",
            first_lines=self._columns(explorer.lines.iloc[lines[:WITHOUT_SCRIPT]]),
            data=explorer.data(units) | {"place": place},
            has_regions=explorer.has_regions and not place,
            several=len(s.parts) > 1,
            influence=s.settings.influence,
            since=s.settings.since and periods[s.periods().start],
            answered=len(s.memory.answers) > 0,
            limit=None if explorer.in_detail(units) else MOST_IN_DETAIL,
            pictures=[],
            **content,
        )

    def _columns(self, lines: pd.DataFrame) -> list[Column]:
        names = lines["unit"].astype(object).fillna(lines["region"].astype(object)).fillna("All units")
        return [
            words("Where", names, "name"),
            *([words("Indicator", lines["indicator"])] if len(self.s.parts) > 1 else []),
            words("When", lines["period_name"]),
            figures("Reported", lines["reported"], digits=1),
            figures("Expected", lines["expected"], digits=2),
            words("Why", lines["why"], "why"),
        ]
