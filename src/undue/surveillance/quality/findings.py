"""The list to check: one line for each incident, with what matters most on top."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import pandas as pd

from undue.surveillance.activity import active_periods
from undue.surveillance.keys import report_keys
from undue.surveillance.panel import Bools, Floats, Ints, Labels, Panel
from undue.surveillance.quality.incidents.cells import KIND, KINDS, Vouched
from undue.surveillance.quality.incidents.search import INCIDENT, search
from undue.surveillance.quality.review import rounded
from undue.surveillance.quality.rules import Rule
from undue.surveillance.quality.suspicion import FALSE_ALARM_RATE, Suspicion
from undue.surveillance.quality.wording import sentences

COLUMNS = (
    "id", "kind", "indicator", "region", "unit", "unit_id", "first", "last", "period_name",
    "reported", "expected", "at_stake", "why",
)  # fmt: skip
CELL_COLUMNS = ("finding", "indicator", "unit", "period", "reported", "expected", "suspect")
ENOUGH_EVIDENCE = 8.0  # beyond it an incident is as good as certain, and the cases at stake set the order
FULL_FACTOR = 3.0  # a count nearer than this to the expected one has only part of its difference weighed
STAKE_WEIGHT = 0.7
ID_KEY = "{}\n{}\n{}"  # the indicator, the owner and the first period


@dataclass(frozen=True, eq=False)
class Findings:
    """`table` has COLUMNS, then `evidence`, `reports`, `lasting`, and the positions `start` and `end`.

    `cells` has a row for each report or blank that a finding covers. Its `finding` is a row of the table, and
    its `indicator`, `unit` and `period` are positions. Only shifts and regional events overlap others.
    The totals replace a `suspect` cell by its expected count.
    """

    table: pd.DataFrame
    cells: pd.DataFrame
    expected: tuple[Floats, ...]  # (U, T) for each indicator; NaN for a unit with fewer than two reports
    false_alarms: float
    indicators: tuple[str, ...]

    def by_chance(self, reports: int) -> float:
        """About how many lines, missing reports apart, so many correct reports would give."""
        return self.false_alarms * reports


def find_incidents(
    panels: Sequence[Panel],
    suspicions: Sequence[Suspicion],
    rules: Sequence[Rule] = (),
    false_alarms: float = FALSE_ALARM_RATE,
    active: Sequence[Bools] | None = None,
    vouched: Vouched | None = None,
) -> Findings:
    """`active` says for each indicator where a blank is a missing report."""
    active = active or [active_periods(panel.reported, panel.calendar) for panel in panels]
    cells, expected = search(
        panels, suspicions, rules, false_alarms, active, vouched or Vouched.nothing(panels)
    )
    cells["finding"] = cells.groupby(["listed_under", *INCIDENT]).ngroup()
    lines = _lines(cells[cells["indicator"] == cells["listed_under"]])
    lines = lines.iloc[np.argsort(-_priority(lines, panels), kind="stable")]
    cells["finding"] = np.argsort(lines.index)[cells["finding"]]
    lines = lines.reset_index(drop=True)

    table = _named(lines, panels)
    table["id"] = pd.Series(_ids(table, lines, panels[0]), dtype=str)
    table["why"] = pd.Series(sentences(lines, panels, rules), dtype=str)
    table = pd.concat(
        [table[list(COLUMNS)], lines[["evidence", "reports", "lasting", "start", "end"]]], axis=1
    )
    cells = cells[list(CELL_COLUMNS)].sort_values("finding", kind="stable", ignore_index=True)
    indicators = tuple(panel.indicator for panel in panels)
    return Findings(table.infer_objects(), cells, tuple(expected), false_alarms, indicators)


def _lines(cells: pd.DataFrame) -> pd.DataFrame:
    """Each incident's facts, gathered from its cells."""
    reported = cells["reported"].fillna(0)
    off, log_ratio = reported - cells["expected"], np.log1p(reported) - np.log1p(cells["expected"])
    doubt = np.minimum((log_ratio / np.log(FULL_FACTOR)) ** 2, 1)
    cells = cells.assign(square=(doubt * off) ** 2, zero=cells["reported"] == 0, largest_excess=off)
    same = ("kind", "indicator", "unit", "rule", "lasting", "typical", "partner")
    any_cell = ("evidence", "differs", "unusual", "under", "neighbours_high", "with_others", "largest_excess")
    groups = cells.groupby("finding")
    return pd.concat(
        [
            groups[list(same)].first(),
            groups[list(any_cell)].max(),
            groups[["reported", "expected", "square"]].sum(min_count=1),
            groups[["zero", "telling", "with_region"]].sum(),
            groups[["size", "partner_moved"]].mean(),
            groups["partner_steady"].all(),
            groups["period"].agg(start="min", end="max", reports="size"),
        ],
        axis=1,
    )


def _priority(lines: pd.DataFrame, panels: Sequence[Panel]) -> Floats:
    """Evidence orders the small incidents, and the cases at stake raise those above an average report.

    The cases are the root of the sum of squared differences, discounted for the number of periods, so that
    years of a small shift or of silence do not outrank one huge error.
    """
    usual = 1 + max(np.nanmean(panel.cases) for panel in panels)
    periods = np.minimum(lines["end"] - lines["start"] + 1, lines["reports"])
    cases = np.sqrt(lines["square"].fillna(0) / np.sqrt(periods)) / usual
    evidence = 1 / (1 / lines["evidence"] + 1 / ENOUGH_EVIDENCE)
    priority: Floats = (np.log(evidence) + STAKE_WEIGHT * np.log1p(cases)).to_numpy()
    return priority


def _named(lines: pd.DataFrame, panels: Sequence[Panel]) -> pd.DataFrame:
    keys, regional = report_keys(panels[0]), lines["kind"] == KIND["region"]
    first, last = (lines["unit"], lines["start"]), (lines["unit"], lines["end"])
    opening, closing = keys["period_name"][first], keys["period_name"][last]
    spans = [
        one if one == other else f"{one} to {other}" for one, other in zip(opening, closing, strict=True)
    ]
    expected = rounded(lines["expected"].to_numpy())
    return pd.DataFrame(
        {
            "kind": np.array(KINDS, object)[lines["kind"]],
            "indicator": np.array([panel.indicator for panel in panels], object)[lines["indicator"]],
            "region": keys["region"][first],
            **{name: np.where(regional, None, keys[name][first]) for name in ("unit", "unit_id")},
            "first": keys["period"][first],
            "last": keys["period"][last],
            "period_name": np.array(spans, object),
            "reported": lines["reported"],
            "expected": expected,
            "at_stake": (lines["reported"].fillna(0) - expected).round(2),
        }
    )


def _ids(table: pd.DataFrame, lines: pd.DataFrame, panel: Panel) -> list[str]:
    """A hash of the indicator, the unit or region, and the first period.

    Users' answers hold these, so the recipe must not change. The kind is left out, since a low report can
    become a run of zeros and then a shift. The letter stops a spreadsheet from reading an id as a number.
    """
    regions = "region " + report_keys(panel)["region"][lines["unit"], 0].astype(str).astype(object)
    owners = np.where(lines["kind"] == KIND["region"], regions, _unit_owners(panel)[lines["unit"]])
    keys = pd.Series(map(ID_KEY.format, table["indicator"].tolist(), owners, table["first"].tolist()))
    # A step can start with another incident, which then keeps the plain key.
    clashes = keys.duplicated(keep=False) & lines["lasting"]
    return [
        _hashed(f"{key}\nstep" if clash else key)
        for key, clash in zip(keys.tolist(), clashes.tolist(), strict=True)
    ]


def ids_of_lines(panel: Panel, units: Ints, starts: Ints) -> list[str]:
    """The ids that these units' lines would have, if they began in these periods."""
    places = zip(_unit_owners(panel)[units], panel.calendar.labels[starts], strict=True)
    return [_hashed(ID_KEY.format(panel.indicator, owner, first)) for owner, first in places]


def _unit_owners(panel: Panel) -> Labels:
    codes = [None] * len(panel.units) if panel.unit_ids is None else panel.unit_ids.tolist()
    uses = Counter(codes)
    owners = [
        f"unit {name if code is None or uses[code] > 1 else code}"
        for name, code in zip(panel.units, codes, strict=True)
    ]
    return np.array(owners, object)


def _hashed(key: str) -> str:
    return "F" + blake2b(key.encode(), digest_size=6).hexdigest()
