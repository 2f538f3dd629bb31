"""Shifts and regional events against the last forecast, whose figures are the ones that their lines print.

The searches find them in rougher residuals, and the last forecast may leave too little of one to list.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from undue.surveillance.panel import Floats
from undue.surveillance.quality.incidents.regional import EVENT, LEAST_BASELINE
from undue.surveillance.quality.incidents.steps import STEP

MOVED = np.log(1.25)  # a unit this far from expected is counted as part of its region's event
LINE = ["owner", "start", "lasting"]


def borne_out_shifts(cells: pd.DataFrame, cases: Floats, mean: Floats) -> pd.DataFrame:
    """The shifts of a factor of 2 or more."""
    if cells.empty:
        return cells
    return _large_enough(_with_baseline(cells, cases, mean), STEP.factors[0])


def borne_out_events(cells: pd.DataFrame, cases: Floats, mean: Floats) -> pd.DataFrame:
    """The events of a factor of 1.6 or more, in which most of the units that expect cases have moved."""
    if cells.empty:
        return cells
    cells = _with_baseline(cells, cases, mean)
    cells["telling"] = np.log1p(cells["expected"]) >= LEAST_BASELINE
    cells["log_ratio"] = cells["log_ratio"].where(cells["telling"])
    cells["with_region"] = cells["log_ratio"] * np.sign(cells["size"]) > MOVED
    counts = cells.groupby(LINE)[["with_region", "telling"]].transform("sum")
    return _large_enough(cells[2 * counts["with_region"] > counts["telling"]], EVENT.factors[0])


def _with_baseline(cells: pd.DataFrame, cases: Floats, mean: Floats) -> pd.DataFrame:
    """The forecast follows a step, and the line compares with the level before it."""
    at = cells["unit"].to_numpy(), cells["period"].to_numpy()
    step = np.where(cells["lasting"], cells["size"], 0)
    expected = np.maximum(np.expm1(np.log1p(mean[at]) - step), 0)
    log_ratio = np.log1p(cases[at]) - np.log1p(expected)
    return cells.reset_index(drop=True).assign(reported=cases[at], expected=expected, log_ratio=log_ratio)


def _large_enough(cells: pd.DataFrame, factor: float) -> pd.DataFrame:
    """The lines that reach `factor` in total, or else in their median report, whose ratio is `typical`.

    One large unit or one gross error can hide from the total what all the other reports show.
    """
    lines, rose = cells.groupby(LINE), cells["size"] > 0
    totals = lines[["reported", "expected"]].transform("sum")
    typical = np.exp(lines["log_ratio"].transform("median"))

    def reaches(ratio: pd.Series) -> pd.Series:
        return (ratio >= factor).where(rose, ratio <= 1 / factor)

    in_total = reaches(totals["reported"] / totals["expected"])
    kept = cells.assign(typical=typical.mask(in_total))[in_total | reaches(typical)]
    return kept.drop(columns=["reported", "log_ratio"])
