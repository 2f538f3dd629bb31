"""How many of the units that should have reported did, by region and period."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from undue.surveillance.panel import Bools, Labels, Panel
from undue.surveillance.stages.summaries import ALL_REGIONS, no_region, share


def region_names(panel: Panel) -> Labels:
    """(U,). Without regions, all the units make one."""
    if panel.regions is None:
        return np.full(len(panel.units), ALL_REGIONS, object)
    return np.where(pd.isna(panel.regions), no_region(panel), panel.regions.astype(object))


def total_by_region(panel: Panel, grid: NDArray[Any]) -> pd.DataFrame:
    """Regions by periods, passing over NaN. A region whose units never report is left out."""
    reporting = panel.reported.any(axis=1)
    totals = pd.DataFrame(grid[reporting]).groupby(region_names(panel)[reporting], sort=False).sum()
    return totals.sort_index(key=lambda names: names.astype(str))


def completeness_table(panel: Panel, active: Bools, stop: int) -> pd.DataFrame:
    """A unit is `new` in the period of its first report, and `closed` in the first of its final silence.

    The periods from `stop` on are yet to come, and have no rows.
    """
    labels, names = panel.calendar.labels[:stop], panel.calendar.names[:stop]
    before = np.column_stack([active[:, 0], active[:, :-1]])  # nothing is known to open in the first period
    grids = {
        "active": active,
        "reported": panel.reported,
        "missing": active & ~panel.reported,
        "new": active & ~before,
        "closed": before & ~active,
    }
    totals = {name: total_by_region(panel, grid[:, :stop]) for name, grid in grids.items()}
    regions = totals["active"].index.to_numpy(object)
    counts = {name: table.to_numpy().ravel() for name, table in totals.items()}
    return pd.DataFrame(
        {
            "region": np.repeat(regions, len(labels)),
            "period": np.tile(labels, len(regions)),
            "period_name": np.tile(names, len(regions)),
            **counts,
            "completeness": share(counts["reported"], counts["active"]),
        }
    ).infer_objects()
