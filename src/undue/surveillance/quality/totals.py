"""What the findings, the answers and the gaps do to each report, each region's year and the trend."""

from __future__ import annotations

import numpy as np
import pandas as pd

from undue.surveillance.panel import Bools, Floats, Ints, Panel
from undue.surveillance.quality.completeness import total_by_region
from undue.surveillance.quality.findings import Findings
from undue.surveillance.stages.summaries import share

FILLED = "missing"
TOTALS = ("reported", "without_suspect", "completed")


def changes_to(
    at: int, panel: Panel, active: Bools, findings: Findings, corrections: pd.DataFrame
) -> pd.DataFrame:
    """The `value`, `reason` and `id` of indicator `at`'s adjusted and confirmed cells, by flat position."""
    width, expected = panel.shape[1], findings.expected[at].round(1)
    cells = findings.cells[findings.cells["indicator"] == at]
    lines = findings.table[["kind", "id"]].iloc[cells["finding"]]
    found = pd.DataFrame(
        {
            "value": cells["expected"].to_numpy().round(1),
            "reason": lines["kind"].array,
            "id": lines["id"].array,
        },
        (cells["unit"] * width + cells["period"]).to_numpy(),
    )
    gaps = np.flatnonzero(active & ~panel.reported)
    filled = pd.DataFrame({"value": expected.ravel()[gaps], "reason": FILLED}, gaps)
    replaced = cells["suspect"].to_numpy() | (found["reason"] == FILLED)
    changes = pd.concat([filled, found[replaced]]).dropna(subset="value")
    if len(given := corrections[corrections["indicator"] == at]):
        changes = pd.concat([changes, given.set_index("cell")[["value", "reason", "id"]]])
    return changes[~changes.index.duplicated(keep="last")]


def with_changes(panel: Panel, changes: pd.DataFrame) -> Floats:
    cases = panel.cases.copy()
    cases.flat[changes.index.to_numpy()] = changes["value"].to_numpy()
    return cases


def years_of(panel: Panel) -> Ints:
    """Each period's year, as its label has it."""
    return np.array([int(label.partition("-")[0]) for label in panel.calendar.labels])


def totals_table(panel: Panel, changes: pd.DataFrame) -> pd.DataFrame:
    """A row for each region and year, so that a year's rows add up to the national total."""
    grids = (
        panel.cases,
        with_changes(panel, changes[changes["reason"] != FILLED]),
        with_changes(panel, changes),
    )
    by_year = [total_by_region(panel, grid).T.groupby(years_of(panel)).sum().T for grid in grids]
    regions, years = by_year[0].index.to_numpy(object), by_year[0].columns.to_numpy()
    table = pd.DataFrame({"region": np.repeat(regions, len(years)), "year": np.tile(years, len(regions))})
    for name, totals in zip(TOTALS, by_year, strict=True):
        table[name] = totals.to_numpy().ravel().round(1)
    return table.astype({"reported": np.int64}).infer_objects()


def trend_table(panel: Panel, totals: pd.DataFrame) -> pd.DataFrame:
    """Each year's national totals and, for a whole year, their change since the first whole year."""
    trend = totals.groupby("year")[list(TOTALS)].sum().round(1)
    periods = pd.Series(panel.reported.any(axis=0)).groupby(years_of(panel)).sum()
    whole = periods >= panel.calendar.per_year
    trend.insert(0, "periods", periods)
    for name in TOTALS:
        first = trend[name][whole].iloc[0] if whole.any() else np.nan
        trend[f"change_{name}"] = (share(trend[name], first) - 1).where(whole)
    return trend.reset_index()
