"""The counts that settled answers put in place of the reported ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from undue.surveillance.panel import Bools, Floats, Panel
from undue.surveillance.quality.answers import CLOSED, OTHER, WRONG, Cells

# A line about a region or a step may hold narrower lines, and their answers come first.
BREADTH = {"shift": 1, "region": 2}
COLUMNS = ["indicator", "cell", "value", "reason", "id"]
ANSWERED_CLOSED = "answered closed"


@dataclass(frozen=True, eq=False)
class Decision:
    """What the answers settle about some cells."""

    id: str
    kind: str
    meaning: str
    corrected: float  # the right total over the cells; NaN if none was given
    cells: Cells
    expected: Floats  # for each cell
    lasting: bool  # its line is a step

    @property
    def breadth(self) -> int:
        return BREADTH.get(self.kind, 0)

    @property
    def sets_counts(self) -> bool:
        """That a region's total is right says nothing of one odd report in it, and a gap stays a gap."""
        if not np.isnan(self.corrected):
            return True
        if self.breadth:
            return self.meaning == WRONG
        return self.meaning == CLOSED if self.kind == "missing" else self.meaning != OTHER


def corrections(decisions: Sequence[Decision], panels: Sequence[Panel]) -> tuple[pd.DataFrame, set[str]]:
    """A row for each answered cell, and the ids of totals that the answers within them rule out."""
    given: dict[tuple[int, int], tuple[float, str, str]] = {}
    impossible = set()
    # Among lines as broad as each other, a corrected value stands over a word, and a longer over a shorter.
    ordered = sorted(decisions, key=lambda one: (not np.isnan(one.corrected), len(one.cells.period)))
    for breadth in (0, *BREADTH.values()):
        narrower = {key: value for key, (value, _, _) in given.items()}
        for decision in (one for one in ordered if one.breadth == breadth and one.sets_counts):
            cells = decision.cells
            cases, at = panels[cells.indicator].cases, (cells.unit, cells.period)
            keys = [(cells.indicator, cell) for cell in np.ravel_multi_index(at, cases.shape).tolist()]
            free = np.array([key not in narrower for key in keys])
            left = decision.corrected - np.nansum([narrower.get(key, 0) for key in keys])
            if left <= -0.5 or (left >= 0.5 and not free.any()):
                impossible.add(decision.id)
            elif free.any():
                values, reason = _values(decision, cases[at][free], decision.expected[free], left)
                for place, value in zip(np.flatnonzero(free), values.tolist(), strict=True):
                    given[keys[place]] = value, reason, decision.id
    return pd.DataFrame([(*key, *row) for key, row in given.items()], columns=COLUMNS), impossible


def closed_units(given: pd.DataFrame, at: int, panel: Panel, newest: int) -> Bools:
    """(U,). By the `given` corrections, indicator `at`'s units that are closed in the period `newest`."""
    cells = given["cell"][(given["indicator"] == at) & (given["reason"] == ANSWERED_CLOSED)]
    return np.isin(np.arange(newest, panel.cases.size, panel.shape[1]), cells.to_numpy(np.intp))


def _values(decision: Decision, reported: Floats, expected: Floats, total: float) -> tuple[Floats, str]:
    """A corrected `total` is shared among the cells as their expected counts are."""
    if not np.isnan(total):
        weights = expected if expected.sum() > 0 else np.ones(len(expected))
        return max(total, 0) * (weights / weights.sum()), "corrected"
    if decision.meaning == WRONG:
        return np.where(np.isnan(expected), reported, expected), "answered wrong"
    return reported, ANSWERED_CLOSED if decision.meaning == CLOSED else "answered correct"
