"""The counts that settled answers put in place of the reported ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from undue.surveillance.panel import Bools, Floats, Panel
from undue.surveillance.quality.answers import BREADTH, Cells, total
from undue.surveillance.quality.meanings import CLOSED, OTHER, WRONG

COLUMNS = ["indicator", "cell", "value", "reason", "id"]
ANSWERED_CLOSED, ANSWERED_WRONG, CORRECTED = "answered closed", "answered wrong", "corrected"
FAR = 2.0  # a factor between two counts
BEYOND_CHANCE = 4.0  # Poisson standard deviations

Key = tuple[int, int]  # an indicator, and a flat position in its grid


@dataclass(frozen=True, eq=False)
class Decision:
    """What the answers settle about some cells."""

    id: str
    kind: str
    meaning: str
    reason: str  # for the adjusted counts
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


def corrections(decisions: Sequence[Decision], panels: Sequence[Panel]) -> tuple[pd.DataFrame, set[Decision]]:
    """A row for each answered cell, and the totals that the answers within them rule out."""
    given: dict[Key, tuple[float, str, str]] = {}
    impossible = set()
    # Among lines as broad as each other, corrected values follow words, and longer lines follow shorter.
    ordered = sorted(decisions, key=lambda one: (not np.isnan(one.corrected), len(one.cells.period)))
    for breadth in (0, *BREADTH.values()):
        narrower = set(given)
        for decision in (one for one in ordered if one.breadth == breadth and one.sets_counts):
            cells = decision.cells
            cases, at = panels[cells.indicator].cases, (cells.unit, cells.period)
            keys = [(cells.indicator, cell) for cell in np.ravel_multi_index(at, cases.shape).tolist()]
            before = np.array([given[key][0] if key in given else np.nan for key in keys])
            reasons = np.array([given[key][1] if key in given else "" for key in keys])
            free = _free(decision.corrected, before, reasons, np.array([key in narrower for key in keys]))
            if free is None:
                impossible.add(decision)
            elif free.any():
                left = decision.corrected - np.nansum(before[~free])
                values = _values(decision, cases[at][free], decision.expected[free], left)
                for place, value in zip(np.flatnonzero(free), values.tolist(), strict=True):
                    given[keys[place]] = value, decision.reason, decision.id
    return pd.DataFrame([(*key, *row) for key, row in given.items()], columns=COLUMNS), impossible


def _free(corrected: float, before: Floats, reasons: NDArray[np.str_], narrower: Bools) -> Bools | None:
    """The cells that an answer sets, given the values and reasons `before` it; None if they rule it out.

    A total keeps the counts that have been corrected, and those that were confirmed too if it has room.
    """
    if np.isnan(corrected):
        return ~narrower
    for kept in (~np.isin(reasons, ["", ANSWERED_WRONG]), reasons == CORRECTED):
        free: Bools = ~(kept | narrower)
        left = corrected - np.nansum(before[~free])
        if left > -0.5 and (left < 0.5 or free.any()):
            return free
    return None


def looks_like_a_part(corrected: float, cells: Cells, reported: Floats, expected: Floats) -> bool:
    """Whether a total is far from the reported and the expected one, and of the size of one period's count.

    The parts of a line about one period are its units.
    """
    several = len(np.unique(cells.period)) > 1
    largest = np.bincount(
        cells.period if several else cells.unit, np.fmax(np.fmax(reported, expected), 0)
    ).max()
    usual, seen = np.nansum(expected), total(reported)
    far_below_expected = corrected < min(usual / FAR, usual - BEYOND_CHANCE * np.sqrt(usual))
    near_reported = seen / FAR < corrected < seen * FAR
    return bool(
        len(reported) > 1 and far_below_expected and not near_reported and 0 < corrected < FAR * largest
    )


def closed_cells(given: pd.DataFrame, at: int, panel: Panel) -> Bools:
    """(U, T). By the `given` corrections, where indicator `at`'s units were closed."""
    cells = given["cell"][(given["indicator"] == at) & (given["reason"] == ANSWERED_CLOSED)]
    closed = np.zeros(panel.shape, bool)
    closed.flat[cells.to_numpy(np.intp)] = True
    return closed


def _values(decision: Decision, reported: Floats, expected: Floats, left: float) -> Floats:
    """What is `left` of a corrected total is shared among the cells as their expected counts are."""
    if not np.isnan(left):
        weights = expected if expected.sum() > 0 else np.ones(len(expected))
        shares: Floats = max(left, 0) * (weights / weights.sum())
        return shares
    return np.where(np.isnan(expected), reported, expected) if decision.meaning == WRONG else reported
