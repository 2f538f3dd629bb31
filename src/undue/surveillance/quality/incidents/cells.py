"""The form in which every search gives its incidents: a table with a row for each cell that they cover."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from undue.surveillance.panel import Bools, Ints, Panel
from undue.surveillance.quality.series import run_starts

KINDS = (
    "high",
    "low",
    "zeros",
    "shift",
    "repeated",
    "merged",
    "swapped",
    "inconsistent",
    "missing",
    "region",
)
KIND = {name: code for code, name in enumerate(KINDS)}


@dataclass(frozen=True, eq=False)
class Vouched:
    """What answers have established, which no search may explain otherwise. Each is (indicators, U, T)."""

    confirmed: Bools  # the count, or the blank, is right
    corrected: Bools  # the right count has been given

    @classmethod
    def nothing(cls, panels: Sequence[Panel]) -> Vouched:
        shape = len(panels), *panels[0].shape
        return cls(np.zeros(shape, bool), np.zeros(shape, bool))


def cell_table(kind: Any, unit: Ints, period: Ints, start: Ints, evidence: Any, **facts: Any) -> pd.DataFrame:
    """Cells with the same `kind`, `owner` and `start` are one incident.

    `kind` is a code from KIND, `evidence` is -log10 of the chance of such a thing in correct reports, and
    the owner is the unit unless `facts` names another. The other facts are for the incident's sentence.
    """
    columns = {"kind": kind, "owner": unit, "start": start, "unit": unit, "period": period}
    return pd.DataFrame(columns | {"evidence": evidence} | facts)


def run_cells(kind: int, chosen: Bools, evidence: Any, **facts: Any) -> pd.DataFrame:
    """The `chosen` cells of a grid, with an incident for each run of them."""
    unit, period = np.nonzero(chosen)
    return cell_table(kind, unit, period, run_starts(chosen), evidence, **facts)


def covered(cells: pd.DataFrame, shape: tuple[int, ...]) -> Bools:
    grid = np.zeros(shape, bool)
    grid[cells["unit"], cells["period"]] = True
    return grid
