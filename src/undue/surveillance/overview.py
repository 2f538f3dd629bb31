"""The round's part of the summary: what there is to check, and how complete the chosen periods are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from undue.surveillance.activity import silent_from
from undue.surveillance.indicator import ScreenedIndicator
from undue.surveillance.quality.completeness import region_names
from undue.surveillance.quality.findings import Findings
from undue.surveillance.quality.since import news_of_stopping, old_shifts
from undue.surveillance.stages.summaries import share

COUNTS = ["active", "reported", "missing", "new", "closed"]


def findings_overview(
    listed: pd.DataFrame, parts: Sequence[ScreenedIndicator], findings: Findings, periods: range
) -> dict[str, Any]:
    """`listed` are rows of the findings' table. `kinds` counts those of the chosen periods."""
    calendar = parts[0].panel.calendar
    current = (listed["end"] >= periods.start) & ~old_shifts(listed, periods.start)
    reports = sum(int(part.panel.reported[:, periods.start :].sum()) for part in parts)
    return {
        "first_period_name": calendar.names[periods[0]],
        "last_period_name": calendar.names[periods[-1]],
        "lines": len(listed),
        "kinds": listed["kind"][current].value_counts().to_dict(),
        "from_before": int((~current).sum()),
        "reports": reports,
        "by_chance": findings.by_chance(reports),
    }


def completeness_overview(part: ScreenedIndicator, periods: range) -> dict[str, Any]:
    table = part.completeness
    chosen = table[table["period"].isin(part.panel.calendar.labels[periods.start : periods.stop])]
    by_region = chosen.groupby("region", sort=False)[COUNTS].sum()
    overall = by_region.sum()
    shares = (by_region["reported"] / by_region["active"]).dropna()
    return {
        "indicator": part.name,
        **overall.to_dict(),
        "completeness": float(share(overall["reported"], overall["active"])),
        "lowest_region": shares.idxmin() if len(shares) > 1 else None,
        "lowest_completeness": shares.min() if len(shares) > 1 else None,
        "nothing_due": by_region.index[by_region["active"] == 0].tolist(),
        "no_longer_due": _no_longer_due(part, periods),
    }


def _no_longer_due(part: ScreenedIndicator, periods: range) -> list[dict[str, Any]]:
    """The units that stopped in these periods or shortly before and count as closed, the latest first."""
    panel = part.panel
    silence, regions = silent_from(panel.reported), region_names(panel)
    recent = silence > periods.start - news_of_stopping(panel.calendar)
    stopped = np.flatnonzero(recent & (silence < part.round.stop) & ~part.active[:, part.round.stop - 1])
    return [
        {"unit": panel.units[at], "region": regions[at], "last_report": panel.calendar.names[silence[at] - 1]}
        for at in stopped[np.argsort(-silence[stopped], kind="stable")]
    ]
