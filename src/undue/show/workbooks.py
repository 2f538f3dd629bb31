"""A workbook for each region: its own lines to check, with room for the answers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from undue.errors import InputError, listing
from undue.files.answers import VERSION, WORKBOOKS
from undue.files.writing.sheets import Form, as_workbooks, safe_stem
from undue.show.words.answers import earlier_answers
from undue.surveillance.quality.completeness import region_names
from undue.surveillance.quality.meanings import CHOICES
from undue.surveillance.screening import Screening
from undue.surveillance.stages.summaries import no_region

BEFORE, AFTER = {"2 before": -2, "1 before": -1}, {"1 after": 1, "2 after": 2}
MOST_SPELLED_OUT = 6  # periods
WIDTHS = {
    "unit": 28, "indicator": 26, "period_name": 22, "kind": 15, "each period": 22, "why": 56, "answer": 15,
    "corrected": 11, "comment": 30, "earlier": 44, "id": 18, "unit_id": 16, "region": 20, "first": 12,
    "last": 12, **dict.fromkeys([*BEFORE, *AFTER, "version"], 9),
}  # fmt: skip
TO_FILL: dict[str, dict[str, Any]] = {
    "answer": {"validate": "list", "source": list(CHOICES), "show_error": False},
    "corrected": {
        "validate": "integer",
        "criteria": ">=",
        "value": 0,
        "error_message": "Give a whole number of cases. Words go under comment.",
    },
    "comment": {},
}
GUIDE = (
    "Each line is about a report, or a run of them, that is unusual or missing. It may well be right. "
    "The lines that matter most come first. Compare each with the register, and fill in the yellow columns.",
    "answer: choose 'correct' if the register agrees, or 'outbreak' or 'stock-out' if it agrees and that is "
    "why; 'closed' if the unit gave no service; 'wrong' if the register differs; or 'still checking'.",
    "corrected: the right count, or the count of a missing report. For a line about several periods, give "
    "their total, as 'reported' and 'expected' do. Include any period that you have corrected before.",
    "earlier: what was answered before, and why the line is back. To take back an answer, change it to "
    "'still checking' in the workbook where you typed it, and send that again.",
    "'1 before' and '1 after' are the counts of the periods on either side. A blank means no report.",
    "You may sort, filter and delete lines, and move columns. Type only in the yellow ones.",
)


def workbook_names(s: Screening) -> dict[Any, str]:
    """By region. The newest period is in the name, so that no month's workbook needs another's place."""
    panel = s.parts[0].panel
    if panel.regions is None:
        raise InputError("--split-by region needs each unit's region. Name its column with --region.")
    reporting = np.any([part.panel.reported.any(axis=1) for part in s.parts], axis=0)
    regions = sorted(pd.unique(region_names(panel)[reporting]), key=str)
    newest = panel.calendar.labels[s.periods()[-1]]
    return {region: f"{WORKBOOKS}/{safe_stem(region)}_{newest}.xlsx" for region in regions}


def workbooks(s: Screening) -> Iterator[tuple[Any, bytes]]:
    """Each region, and its workbook."""
    lines = _lines(s)
    rows = lines.groupby("region", sort=False).indices
    regions, tables = list(workbook_names(s)), []
    for region in regions:
        own = lines.iloc[rows.get(region, [])]
        opening = f"{region}: {'reports to check' if len(own) else 'there is nothing to check'}."
        guide = [opening + (" SIMULATED DATA." if s.simulated else ""), *GUIDE]
        tables.append((own, Form("To check", WIDTHS, TO_FILL, guide)))
    return ((regions[at], book) for at, book in as_workbooks(tables))


def _lines(s: Screening) -> pd.DataFrame:
    lines = s.listed()
    cells = _own_cells(s, lines)
    lines = lines.assign(
        **_either_side(s, cells),
        **{"each period": _each_period(lines, cells)},
        region=lines["region"].astype(object).fillna(no_region(s.parts[0].panel)),
        unit=lines["unit"].astype(object).fillna("(the whole region)"),
        answer=None,
        corrected=np.nan,
        comment=None,
        earlier=earlier_answers(s).reindex(lines.index),
        version=VERSION,
    )
    if s.parts[0].panel.unit_ids is None:
        lines = lines.drop(columns="unit_id")
    if lines["earlier"].isna().all():
        lines = lines.drop(columns="earlier")
    order = (
        "unit", "indicator", "period_name", "kind", *BEFORE, "reported", *AFTER, "expected", "each period",
        "why", "earlier", *TO_FILL, "id", "unit_id", "region", "first", "last", "version",
    )  # fmt: skip
    return lines[[name for name in order if name in lines]]


def _own_cells(s: Screening, lines: pd.DataFrame) -> pd.DataFrame:
    """The cells that the lines cover, without those of a second indicator."""
    cells = s.incidents.cells
    own = pd.Index(s.indicators).get_indexer(s.incidents.table["indicator"])
    return cells[cells["finding"].isin(lines.index) & (cells["indicator"] == own[cells["finding"]])]


def _either_side(s: Screening, cells: pd.DataFrame) -> dict[str, pd.Series]:
    """The counts before each line's first period and after its last, summed over its units."""
    finding, indicator, unit = cells[["finding", "indicator", "unit"]].drop_duplicates().to_numpy().T
    margin = max(AFTER.values())
    grids = [part.panel.cases for part in s.parts]
    cases = np.pad(grids, [(0, 0), (0, 0), (margin, margin)], constant_values=np.nan)
    columns = {}
    for name, step in (BEFORE | AFTER).items():
        edge = s.incidents.table["start" if step < 0 else "end"].to_numpy()[finding]
        counts = pd.Series(cases[indicator, unit, edge + step + margin])
        columns[name] = counts.groupby(finding).sum(min_count=1)
    return columns


def _each_period(lines: pd.DataFrame, cells: pd.DataFrame) -> pd.Series:
    """The counts behind the total of a line about several periods."""
    several = lines.index[(lines["end"] > lines["start"]) & lines["reported"].notna()]
    by_period = (
        cells[cells["finding"].isin(several)].groupby(["finding", "period"])["reported"].sum(min_count=1)
    )
    counts: dict[int, list[str]] = {}
    for (line, _), count in by_period.items():
        counts.setdefault(line, []).append("blank" if np.isnan(count) else f"{count:.0f}")
    return pd.Series({line: listing(own, MOST_SPELLED_OUT) for line, own in counts.items()}, dtype=object)
